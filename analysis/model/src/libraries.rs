//! Telling the code that a program's author wrote from the code that they only call.

use super::{Function, FunctionId, Role, SourceFile, Symbols};

/// Follows the name of the function to which a stub of the procedure linkage table leads.
pub const STUB_SUFFIX: &str = "@plt";

impl SourceFile {
    /// Whether it is of the C++ or Rust standard library, or one of a compiler's own headers.
    fn is_standard_library(&self) -> bool {
        let folders = [
            "/include/c++/",
            "-linux-gnu/c++/",
            "/lib/gcc/",
            "/lib/clang/",
            "/lib/rustlib/",
        ];
        let roots = ["/rustc/", "/rust/deps/"];
        folders.iter().any(|folder| self.path.contains(folder))
            || roots.iter().any(|root| self.path.starts_with(root))
    }
}

impl Symbols {
    /// Whether it is a function of Python's, or a phase of the interpreter.
    pub fn is_python(&self, function: FunctionId) -> bool {
        (self[function].module).is_some_and(|module| self[module].key.is_python())
    }

    /// For each function, whether it is standard library code that was compiled into the program.
    pub fn standard_library(&self) -> Vec<bool> {
        let is_standard = |function: &Function| {
            function.role == Role::Program
                && function
                    .source
                    .is_some_and(|line| self[line.file].is_standard_library())
        };
        self.functions.iter().map(is_standard).collect()
    }

    /// For each function, whether it is code that a program's author only calls: MPI's, OpenMP's,
    /// the system's, a standard library's or a linker's stub.
    pub fn libraries(&self) -> Vec<bool> {
        let functions = self.functions.iter().zip(self.standard_library());
        functions
            .map(|(function, is_standard)| {
                is_standard
                    || function.role != Role::Program
                    || function.name.ends_with(STUB_SUFFIX)
            })
            .collect()
    }
}
