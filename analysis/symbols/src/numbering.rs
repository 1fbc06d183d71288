//! Gathering what the modules said into tables, with one number for each function and file.

use std::path::PathBuf;

use hpprof_model::{
    CodeId, FileId, Frame, Function, FunctionId, LineRange, Loop, Module, ModuleId, ModuleKind,
    Place, Role, STUB_SUFFIX, Site, SourceFile, SourceLine, Symbols,
};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::described::{DescribedFrame, DescribedFunction, DescribedRun, LocalFunction};
use super::roles::Classifier;
use super::source_paths;

/// A function's copies, parts and inlined instances are all one function.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    module: Option<ModuleId>,
    name: String,
    source: Option<SourceLine>,
    local_address: Option<u64>,
}

impl Identity {
    fn of(function: &Function, local: Option<&LocalFunction>) -> Self {
        // The C function and its Fortran wrappers live in different libraries.
        let is_placed = function.role != Role::MpiCall;
        Self {
            module: function.module.filter(|_| is_placed),
            // DWARF may name an inlined instance without its parameters. Its line tells overloads apart.
            name: match function.source {
                Some(_) => function.name.clone(),
                None => function.signature.clone(),
            },
            source: function.source.filter(|_| is_placed),
            local_address: local.filter(|_| is_placed).map(|local| local.address),
        }
    }
}

#[derive(Default)]
pub struct Numbering {
    pub symbols: Symbols,
    files: FxHashMap<PathBuf, FileId>,
    /// By the paths that the current module has for them, which may be relative to its binary.
    recorded_files: FxHashMap<String, FileId>,
    binary: Option<PathBuf>,
    functions: FxHashMap<Identity, FunctionId>,
    locals: FxHashMap<FunctionId, LocalFunction>,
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

    /// Returns a site for each of the module's addresses. hprun's own modules must come last, when
    /// the functions that they wrap are known.
    pub fn add_module(
        &mut self,
        id: ModuleId,
        addresses: &[u64],
        runs: Vec<DescribedRun>,
    ) -> Vec<Site> {
        let key = &self.symbols[id].key.clone();
        let mut places = addresses.iter().map(|&address| Place::Code {
            module: id,
            address,
        });
        if key.kind == ModuleKind::Runtime {
            let sites = runs.into_iter().flat_map(|run| run.sites).zip(places);
            return sites
                .map(|(site, place)| {
                    Site::new(
                        place,
                        vec![self.wrapper(&site.frames[0].function.name.bare)],
                    )
                })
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
        self.binary = (key.kind == ModuleKind::Elf).then(|| key.path.clone());
        self.recorded_files = FxHashMap::default();

        let mut sites = Vec::new();
        for run in runs {
            let code = run.code.map(|code| {
                self.symbols.code.push(code);
                CodeId::new(self.symbols.code.len() - 1)
            });
            for (site, place) in run.sites.into_iter().zip(&mut places) {
                let [frames, passed] = [site.frames, site.passed].map(|frames| {
                    let frames = frames.into_iter().enumerate();
                    frames
                        .map(|(depth, frame)| self.frame(frame, depth > 0, module, &classifier))
                        .collect()
                });
                let mpi_call = site
                    .import
                    .as_ref()
                    .and_then(|name| Classifier::MPI.mpi_call(name));
                let mpi_call =
                    mpi_call.map(|name| self.number(Function::bare(&name, None, Role::MpiCall)));
                sites.push(Site {
                    place,
                    frames,
                    code,
                    import: site.import,
                    passed,
                    mpi_call,
                    is_pausing: site.is_pausing,
                    stands_for: None,
                });
            }
        }
        sites
    }

    /// Makes each linker's stub in the program count as the call that it leads to. Call it once all
    /// sites are there.
    pub fn follow_stubs(&mut self) {
        let functions = self.symbols.functions.iter();
        let sampled = functions
            .clone()
            .filter(|function| function.module.is_some());
        let roles: FxHashMap<_, _> = sampled.map(|it| (&*it.name, it.role)).collect();
        let stubs = functions
            .enumerate()
            .filter(|(_, it)| it.role == Role::Program);
        let stubs = stubs.filter_map(|(index, stub)| {
            let target = stub.name.strip_suffix(STUB_SUFFIX)?;
            let role = roles.get(target).copied();
            let mpi_call = Classifier::MPI
                .mpi_call(target)
                .filter(|_| role != Some(Role::Program));
            Some((
                index,
                role.unwrap_or_else(|| Classifier::LIBC.role(target)),
                mpi_call,
            ))
        });
        let mut mpi_calls = FxHashMap::default();
        for (index, role, mpi_call) in stubs.collect::<Vec<_>>() {
            match mpi_call {
                Some(name) => {
                    let call = self.number(Function::bare(&name, None, Role::MpiCall));
                    mpi_calls.insert(FunctionId::new(index), call);
                }
                None => self.symbols.functions[index].role = role,
            }
        }
        for frame in self
            .symbols
            .sites
            .iter_mut()
            .flat_map(|site| &mut site.frames)
        {
            frame.function = *mpi_calls.get(&frame.function).unwrap_or(&frame.function);
        }
    }

    /// Gives a hint to each function that has no source line and shares its name with another.
    pub fn tell_namesakes_apart(&mut self) {
        let functions = self.symbols.functions.iter().enumerate();
        let by_name = functions
            .filter(|(_, it)| it.source.is_none() && it.role == Role::Program)
            .map(|(index, it)| ((it.module, it.signature.clone()), FunctionId::new(index)))
            .into_group_map();
        for namesakes in by_name.into_values().filter(|ids| ids.len() > 1) {
            let locals = || {
                namesakes
                    .iter()
                    .filter_map(|id| Some((id, self.locals.get(id)?)))
            };
            let in_file = locals().counts_by(|(_, local)| &local.file);
            for (id, LocalFunction { address, file }) in locals() {
                let place = match file {
                    Some(name) if in_file[file] == 1 => name.clone(),
                    _ => format!("at {address:#x}"),
                };
                let hint = &mut self.symbols.functions[id.index()].hint;
                *hint = Some([place].into_iter().chain(hint.take()).join("; "));
            }
        }
    }

    pub fn marker(&mut self, name: &str) -> Frame {
        Frame::bare(self.number(Function::bare(name, None, Role::Marker)))
    }

    /// One of hprun's frames that ends a stack: it stands for the C library's function that it wraps.
    fn wrapper(&mut self, name: &str) -> Frame {
        // A wrapper that is put into a table is not exported, so a Rust path precedes its C name.
        let last = name.rsplit("::").next().unwrap_or(name);
        let name = if last.starts_with("_IO_") { last } else { name };
        if last.starts_with("GOMP_") || last.starts_with("omp_") {
            return Frame::bare(self.number(Function::bare(last, None, Role::OpenMpRuntime)));
        }
        let is_wrapper = !name.contains("hprun")
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_wrapper {
            return Frame::bare(self.number(Function::bare("[hprun]", None, Role::Profiler)));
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
        Frame::bare(known.map(FunctionId::new).unwrap_or_else(|| {
            self.number(Function::bare(name, libc, Classifier::LIBC.role(name)))
        }))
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
        // The frame under which `hprun -e MPI` counts is the very function that samples fall in.
        if self.symbols[module].key.function.is_some()
            && source.is_none()
            && name.bare.starts_with("MPI_")
        {
            return self.number(Function::bare(&name.bare, None, Role::MpiCall));
        }
        let local = described.local.as_ref();
        let mut function = Function {
            name: name.bare.clone(),
            signature: name.signature.clone(),
            module: Some(module),
            source,
            role: Role::Program,
            hint: None,
            region_of: name.region_of.clone(),
        };
        if let Some(&known) = self.functions.get(&Identity::of(&function, local)) {
            return known;
        }
        function.role = match described.is_entry {
            true => Role::System,
            false => classifier.role(name.bare.trim_end_matches(STUB_SUFFIX)),
        };
        if let Some(standard) = classifier.mpi_call(&name.bare) {
            function.signature.clone_from(&standard);
            function.name = standard;
            function.role = Role::MpiCall;
        }
        // The system's libraries are full of second names.
        if function.role == Role::Program {
            function.hint.clone_from(&described.alternative);
        }
        let id = self.number_as(Identity::of(&function, local), function);
        self.locals.extend(local.map(|local| (id, local.clone())));
        id
    }

    fn number(&mut self, function: Function) -> FunctionId {
        self.number_as(Identity::of(&function, None), function)
    }

    fn number_as(&mut self, key: Identity, function: Function) -> FunctionId {
        let id = *self
            .functions
            .entry(key)
            .or_insert(FunctionId::new(self.symbols.functions.len()));
        match self.symbols.functions.get_mut(id.index()) {
            None => self.symbols.functions.push(function),
            // So far it was known from a call alone.
            Some(known) if known.module.is_none() => *known = function,
            Some(_) => {}
        }
        id
    }

    fn line(&mut self, (path, line): &(String, u32)) -> SourceLine {
        SourceLine {
            file: self.file(path),
            line: *line,
        }
    }

    fn file(&mut self, path: &str) -> FileId {
        if let Some(&known) = self.recorded_files.get(path) {
            return known;
        }
        let tidy = source_paths::tidy(path, self.binary.as_deref());
        let id = *self.files.entry(tidy).or_insert_with_key(|tidy| {
            self.symbols.files.push(SourceFile {
                path: tidy.to_string_lossy().into_owned(),
                text: None,
                is_newer: false,
            });
            FileId::new(self.symbols.files.len() - 1)
        });
        self.recorded_files.insert(path.to_owned(), id);
        id
    }
}
