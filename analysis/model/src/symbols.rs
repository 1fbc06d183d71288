//! What is known about each sampled address. Nothing here refers back to a binary.

use std::ops::Index;
use std::path::{Path, PathBuf};

pub use hprun_profile::NamedFrame;

use super::{CodeId, FileId, FunctionId, ModuleId, SiteId};
use crate::names::shorten_templates;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Symbols {
    pub modules: Vec<Module>,
    pub files: Vec<SourceFile>,
    pub functions: Vec<Function>,
    pub sites: Vec<Site>,
    pub code: Vec<Code>,
}

/// A module as a profile names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleKey {
    /// For generated code with no name, the `perf-PID.map` that a search directory may hold.
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub kind: ModuleKind,
    /// For a file with no build id, its size and the time of its last change in nanoseconds.
    pub stamp: Option<(u64, u64)>,
    /// In place of that, if the file was deleted while it ran: a hash of what was loaded.
    pub loaded_hash: Option<u32>,
    /// Set where the profile itself names a function. That is then the whole module, and its
    /// addresses are lines, so that it is one and the same in every process.
    pub function: Option<NamedFrame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ModuleKind {
    Elf,
    /// hprun's own preloaded library.
    Runtime,
    /// Code outside every file, such as a JIT compiler's. Its addresses are run-time addresses.
    Generated,
}

impl ModuleKey {
    pub fn is_python(&self) -> bool {
        self.function.as_ref().is_some_and(|it| it.is_python)
    }

    /// It was loaded from memory, or through a descriptor.
    pub fn is_pathless(&self) -> bool {
        hprun_profile::is_pathless(self.path.as_os_str().as_encoded_bytes())
    }

    /// The file's name without its directory.
    pub fn name(&self) -> String {
        match self.kind {
            ModuleKind::Generated if self.is_python() => "[Python]".to_owned(),
            ModuleKind::Generated => "[generated]".to_owned(),
            _ if self.is_pathless() => self.path.display().to_string(),
            ModuleKind::Elf | ModuleKind::Runtime => base_name(&self.path),
        }
    }
}

fn base_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub key: ModuleKey,
    pub found: Found,
    /// A clause that says why more could not be read, where `found` does not.
    pub obstacle: Option<String>,
}

/// How much could be read of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// Names and source lines.
    Lines,
    /// Names only.
    Names,
    /// The file at its path has another build id, and was not used.
    Changed,
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    /// As the compiler recorded it.
    pub path: String,
    /// Present in a merged file. Read it with [`super::Job::source_text`].
    pub text: Option<String>,
    /// `text` was written after the job began.
    pub is_newer: bool,
}

impl SourceFile {
    pub fn name(&self) -> String {
        base_name(Path::new(&self.path))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub file: FileId,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// Demangled, with template arguments and without parameters.
    pub name: String,
    /// The name with its parameters, where the language mangles them in.
    pub signature: String,
    /// `None` for a marker.
    pub module: Option<ModuleId>,
    /// Where it is defined.
    pub source: Option<SourceLine>,
    pub role: Role,
    /// For an outlined OpenMP region or task, the name of the function that it was written in.
    pub region_of: Option<String>,
    /// For an unnamed function, what its callers tell of it: `main`, or `via memcpy`. For
    /// another, the file that tells it from its namesakes, or what else it may be: `or omega`.
    pub hint: Option<String>,
}

impl FunctionId {
    /// Every job has this marker, which stands for the frames in which an OpenMP runtime waits.
    pub const OPENMP_WAITING: Self = Self(0);
}

impl Function {
    /// One of which only a name is known.
    pub fn bare(name: &str, module: Option<ModuleId>, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            signature: name.to_owned(),
            module,
            source: None,
            role,
            region_of: None,
            hint: None,
        }
    }

    /// Whether it is known only as `module+0xOFFSET`.
    pub fn is_unnamed(&self) -> bool {
        self.name.contains("+0x")
    }

    /// The name with no line or mark. Long template arguments are left out unless `full`.
    pub fn bare_name(&self, full: bool) -> String {
        if full {
            self.signature.clone()
        } else {
            shorten_templates(&self.name)
        }
    }
}

/// Whose code a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The program, or a library that is none of the following.
    Program,
    /// A function of the MPI standard, under its C name.
    MpiCall,
    /// The rest of an MPI library, and the communication libraries beneath it.
    MpiInternal,
    /// An OpenMP runtime's function that hands out work or starts threads.
    OpenMpScheduling,
    /// The rest of an OpenMP runtime, where threads wait for work or for each other.
    OpenMpRuntime,
    /// A call that reads or writes files.
    Io,
    /// The C library, the dynamic linker and the languages' own runtimes.
    System,
    /// hprun's preloaded library.
    Profiler,
    /// No code: a name in brackets, such as `[partial]`.
    Marker,
    /// CPython's own, with its import system and mpi4py's glue, in a job that has Python's frames.
    Interpreter,
}

impl Role {
    pub fn is_mpi(self) -> bool {
        matches!(self, Role::MpiCall | Role::MpiInternal)
    }

    pub fn is_openmp(self) -> bool {
        matches!(self, Role::OpenMpScheduling | Role::OpenMpRuntime)
    }
}

/// What a node of a call tree stands for, before it is symbolised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Marker(Marker),
    /// A link-time address inside an instruction.
    Code {
        module: ModuleId,
        address: u64,
    },
}

/// A node that is no code. [`hprun_profile::Location`] says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Marker {
    Root,
    /// With the code of its [`hprun_profile::Break`].
    Partial(u32),
    Elided,
    Unsampled,
    UnplacedSystemTime,
    UnplacedWait,
    StartAndExit,
    /// CPU time that the kernel counted for descendants, and that is in no profile.
    UnmeasuredChildren,
}

impl Marker {
    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "[root]",
            Self::Partial(_) => "[partial]",
            Self::Elided => "[elided frames]",
            Self::Unsampled => "[unsampled]",
            Self::UnplacedSystemTime => "[unplaced system time]",
            Self::UnplacedWait => "[unplaced wait]",
            Self::StartAndExit => "[start and exit]",
            Self::UnmeasuredChildren => "[unmeasured children]",
        }
    }

    /// Why the stacks below a `[partial]` broke.
    pub fn break_reason(self) -> Option<&'static str> {
        use hprun_profile::Break;
        let Self::Partial(code) = self else {
            return None;
        };
        Some(Break::from_code(code).unwrap_or(Break::Unknown).describe())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub place: Place,
    /// The function that holds the instruction, then those inlined there, outermost first. Never empty.
    pub frames: Vec<Frame>,
    pub code: Option<CodeId>,
    /// For a call, the symbol of another module that it leads to.
    pub import: Option<String>,
    /// For a call to a function that ends by jumping into MPI or OpenMP: the frames at that jump,
    /// which no stack has.
    pub passed: Vec<Frame>,
    /// The MPI function that `import` is.
    pub mpi_call: Option<FunctionId>,
    /// It is, or follows, the instruction that tells the CPU of a spin-wait.
    pub is_pausing: bool,
    /// What the interpreter does here, such as `[import]`, which is shown in place of its frames.
    pub stands_for: Option<FunctionId>,
}

impl Site {
    pub fn new(place: Place, frames: Vec<Frame>) -> Self {
        Self {
            place,
            frames,
            code: None,
            import: None,
            passed: Vec::new(),
            mpi_call: None,
            is_pausing: false,
            stands_for: None,
        }
    }

    /// The frame that entered MPI or OpenMP, if this call leads there.
    pub fn last_caller(&self) -> &Frame {
        self.passed.last().unwrap_or(self.innermost())
    }

    /// The function that was really called.
    pub fn outermost(&self) -> &Frame {
        &self.frames[0]
    }

    pub fn innermost(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub function: FunctionId,
    pub inlined: bool,
    /// The line of `function` that is running: for all but the innermost frame, a call.
    pub line: Option<SourceLine>,
    /// The loops of `function` around that line, outermost first.
    pub loops: Vec<Loop>,
}

impl Frame {
    pub fn bare(function: FunctionId) -> Self {
        Self {
            function,
            inlined: false,
            line: None,
            loops: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// The link-time address of the loop's head.
    pub address: u64,
    pub lines: Option<LineRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineRange {
    pub file: FileId,
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

/// A function's instructions.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    pub architecture: Architecture,
    pub address: u64,
    pub bytes: Vec<u8>,
}

macro_rules! index {
    ($id:ty, $table:ident, $entry:ty) => {
        impl Index<$id> for Symbols {
            type Output = $entry;

            fn index(&self, id: $id) -> &$entry {
                &self.$table[id.index()]
            }
        }
    };
}

index!(ModuleId, modules, Module);
index!(FileId, files, SourceFile);
index!(FunctionId, functions, Function);
index!(SiteId, sites, Site);
index!(CodeId, code, Code);
