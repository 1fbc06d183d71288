//! Gathering what the modules said into tables, with one number for each function and file.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::described::{DescribedFrame, DescribedFunction, DescribedRun};
use super::roles::Classifier;
use crate::model::{
    CodeId, FileId, Frame, Function, FunctionId, LineRange, Loop, Module, ModuleId, ModuleKind,
    Role, SourceFile, SourceLine, Symbols,
};

#[derive(Default)]
pub struct Numbering {
    pub symbols: Symbols,
    files: FxHashMap<String, FileId>,
    /// A function's copies, parts and inlined instances are all one function.
    functions: FxHashMap<(Option<ModuleId>, String, Option<SourceLine>), FunctionId>,
    /// The first of each set of modules that are one: a file under two paths, or all generated code.
    representatives: FxHashMap<(ModuleKind, Vec<u8>, PathBuf), ModuleId>,
}

impl Numbering {
    pub fn new(modules: Vec<Module>) -> Self {
        let mut numbering = Self::default();
        numbering.symbols.modules = modules;
        let waiting = numbering.marker("[OpenMP waiting]").function;
        debug_assert_eq!(waiting, FunctionId::OPENMP_WAITING);
        numbering
    }

    /// Returns the frames and the code of each of the module's addresses. hprun's own modules must
    /// come last, when the functions that they wrap are known.
    pub fn add_module(
        &mut self,
        id: ModuleId,
        runs: Vec<DescribedRun>,
    ) -> Vec<(Vec<Frame>, Option<CodeId>)> {
        let key = &self.symbols[id].key.clone();
        if key.kind == ModuleKind::Runtime {
            let sites = runs.into_iter().flat_map(|run| run.sites);
            return sites
                .map(|frames| (vec![self.wrapper(&frames[0].function.name.bare)], None))
                .collect();
        }
        let known_by_path = key.kind != ModuleKind::Generated && key.build_id.is_empty();
        let path = if known_by_path {
            key.path.clone()
        } else {
            key.name().into()
        };
        let module = *self
            .representatives
            .entry((key.kind, key.build_id.clone(), path))
            .or_insert(id);
        let classifier = Classifier::new(key);

        let mut sites = Vec::new();
        for run in runs {
            let code = run.code.map(|code| {
                self.symbols.code.push(code);
                CodeId::new(self.symbols.code.len() - 1)
            });
            for frames in run.sites {
                let frames = frames
                    .into_iter()
                    .enumerate()
                    .map(|(depth, frame)| self.frame(frame, depth > 0, module, &classifier));
                sites.push((frames.collect(), code));
            }
        }
        sites
    }

    pub fn marker(&mut self, name: &str) -> Frame {
        bare_frame(self.number(bare_function(name, None, Role::Marker)))
    }

    /// One of hprun's frames that ends a stack: it stands for the C library's function that it wraps.
    fn wrapper(&mut self, name: &str) -> Frame {
        // The wrappers of stdio's and libgomp's inner calls are not exported, so they have paths.
        let is_inner = ["hprun_waits::stdio::", "hprun_waits::openmp::"]
            .iter()
            .any(|path| name.starts_with(path));
        let name = match name.rsplit_once("::") {
            Some((_, function)) if is_inner => function,
            _ => name,
        };
        if is_inner && (name.starts_with("GOMP_") || name.starts_with("omp_")) {
            return bare_frame(self.number(bare_function(name, None, Role::OpenMpRuntime)));
        }
        let is_wrapper = !name.contains("hprun")
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_wrapper {
            return bare_frame(self.number(bare_function("[hprun]", None, Role::Profiler)));
        }
        let is_libc = |module: &Module| {
            ["libc.so", "libc-2."]
                .iter()
                .any(|start| module.key.name().starts_with(start))
        };
        let libc = self
            .symbols
            .modules
            .iter()
            .position(is_libc)
            .map(ModuleId::new);
        let known = self
            .symbols
            .functions
            .iter()
            .position(|function| function.module == libc && function.name == name);
        bare_frame(
            known.map(FunctionId::new).unwrap_or_else(|| {
                self.number(bare_function(name, libc, Classifier::LIBC.role(name)))
            }),
        )
    }

    fn frame(
        &mut self,
        frame: DescribedFrame,
        inlined: bool,
        module: ModuleId,
        classifier: &Classifier,
    ) -> Frame {
        let loops = frame.loops.into_iter().map(|found| Loop {
            address: found.address,
            lines: found.lines.map(|(path, first, last)| LineRange {
                file: self.file(&path),
                first,
                last,
            }),
        });
        Frame {
            loops: loops.collect(),
            function: self.function(&frame.function, module, classifier),
            inlined,
            line: frame.line.map(|line| self.line(&line)),
        }
    }

    fn function(
        &mut self,
        described: &DescribedFunction,
        module: ModuleId,
        classifier: &Classifier,
    ) -> FunctionId {
        let source = described.source.as_ref().map(|line| self.line(line));
        let name = &described.name;
        if let Some(&known) = self.functions.get(&(
            Some(module),
            identity(&name.bare, &name.signature, source),
            source,
        )) {
            return known;
        }
        let mut function = Function {
            name: name.bare.clone(),
            signature: name.signature.clone(),
            module: Some(module),
            source,
            role: classifier.role(&name.bare),
            region_of: name.region_of.clone(),
        };
        if let Some(standard) = classifier.mpi_call(&name.bare) {
            function.signature.clone_from(&standard);
            function.name = standard;
            function.role = Role::MpiCall;
        }
        self.number(function)
    }

    fn number(&mut self, function: Function) -> FunctionId {
        let key = match function.role {
            // The C function and its Fortran wrappers live in different libraries.
            Role::MpiCall => (None, function.name.clone(), None),
            _ => (
                function.module,
                identity(&function.name, &function.signature, function.source),
                function.source,
            ),
        };
        *self.functions.entry(key).or_insert_with(|| {
            self.symbols.functions.push(function);
            FunctionId::new(self.symbols.functions.len() - 1)
        })
    }

    fn line(&mut self, (path, line): &(String, u32)) -> SourceLine {
        SourceLine {
            file: self.file(path),
            line: *line,
        }
    }

    fn file(&mut self, path: &str) -> FileId {
        if let Some(&known) = self.files.get(path) {
            return known;
        }
        let tidy: PathBuf = Path::new(path).components().collect();
        let id = *self
            .files
            .entry(tidy.to_string_lossy().into_owned())
            .or_insert_with_key(|tidy| {
                self.symbols.files.push(SourceFile {
                    path: tidy.clone(),
                    text: None,
                });
                FileId::new(self.symbols.files.len() - 1)
            });
        self.files.insert(path.to_owned(), id);
        id
    }
}

fn bare_function(name: &str, module: Option<ModuleId>, role: Role) -> Function {
    Function {
        name: name.to_owned(),
        signature: name.to_owned(),
        module,
        source: None,
        role,
        region_of: None,
    }
}

fn bare_frame(function: FunctionId) -> Frame {
    Frame {
        function,
        inlined: false,
        line: None,
        loops: Vec::new(),
    }
}

/// DWARF may name an inlined instance without its parameters. Its line tells overloads apart then.
fn identity(name: &str, signature: &str, source: Option<SourceLine>) -> String {
    if source.is_some() { name } else { signature }.to_owned()
}
