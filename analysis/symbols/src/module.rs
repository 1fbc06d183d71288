//! Describing the sampled addresses of one ELF module.

use std::sync::{Arc, OnceLock};

use hpprof_model::names::Name;
use hpprof_model::{Code, ModuleKey, SearchPaths};
use itertools::Itertools;
use object::Object;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::calls::Callee;
use super::described::{
    DescribedFrame, DescribedFunction, DescribedModule, DescribedRun, DescribedSite,
};
use super::dwarf::{DebugInfo, DwarfFrame, Sections, SplitFiles};
use super::elf::{ElfFile, Text};
use super::extents::{Extent, Extents};
use super::search::{self, ModuleFiles};
use super::source_loops::FunctionLoops;

/// Each thread indexes the module's DWARF anew, which pays only for this many functions.
const FUNCTIONS_PER_THREAD: usize = 200;

/// `addresses` is sorted.
pub fn describe(module: &ModuleKey, addresses: &[u64], search: &SearchPaths) -> DescribedModule {
    let files = ModuleFiles::find(search, module);
    let (binary, separate) = (files.binary.as_ref(), files.separate.as_ref());
    let text = binary.and_then(ElfFile::text);
    let (sections, extents) = rayon::join(
        || Sections::load(files.with_dwarf()?, files.supplement.as_ref()),
        || Extents::read(binary, separate, text.as_ref()),
    );

    let by_extent = addresses
        .iter()
        .map(|&address| (extents.find(address), address));
    let functions: Vec<(Option<Extent>, Vec<u64>)> = by_extent
        .chunk_by(|(extent, address)| {
            extent
                .as_ref()
                .map_or(*address, |extent| extent.addresses.start)
        })
        .into_iter()
        .map(|(_, members)| {
            let (mut extents, addresses): (Vec<_>, Vec<_>) = members.unzip();
            (extents.swap_remove(0), addresses)
        })
        .collect();

    let path = binary.map_or(&module.path, |file| &file.path);
    let name = module.name();
    let entry = binary
        .map(|file| file.object().entry())
        .filter(|&entry| entry != 0);
    let links_fortran = binary.is_some_and(links_fortran);
    let share = functions
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(FUNCTIONS_PER_THREAD);
    let missing_split_file = OnceLock::new();
    let runs = functions.par_chunks(share).flat_map_iter(|functions| {
        let split_files = SplitFiles::default();
        let debug = sections
            .as_ref()
            .and_then(|sections| DebugInfo::new(sections, path, search, &split_files));
        let reader = ModuleReader {
            name: &name,
            entry,
            links_fortran,
            extents: &extents,
            text: text.as_ref(),
            debug: debug.as_ref(),
        };
        let runs = functions
            .iter()
            .map(|(extent, addresses)| reader.describe(extent.as_ref(), addresses));
        let runs = runs.collect::<Vec<_>>();
        if let Some(name) = split_files.missing.get() {
            missing_split_file.get_or_init(|| name.clone());
        }
        runs
    });
    let runs = runs.collect();
    let missing = missing_split_file.into_inner();
    DescribedModule {
        found: files.found(),
        obstacle: (files.obstacle.clone()).or(missing.as_deref().map(search::missing_part)),
        runs,
    }
}

fn links_fortran(file: &ElfFile) -> bool {
    let object = file.object();
    let mut libraries = object
        .import_libraries()
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    libraries.any(|library| {
        let runtimes: [&[u8]; 4] = [b"libgfortran", b"libifcore", b"libflang", b"libnvf"];
        runtimes
            .iter()
            .any(|runtime| library.name().starts_with(runtime))
    })
}

struct ModuleReader<'a, 'data> {
    name: &'a str,
    entry: Option<u64>,
    links_fortran: bool,
    extents: &'a Extents<'a>,
    text: Option<&'a Text<'a>>,
    debug: Option<&'a DebugInfo<'data>>,
}

impl ModuleReader<'_, '_> {
    fn frames(&self, address: u64) -> Vec<DwarfFrame<'_>> {
        self.debug
            .map(|debug| debug.frames(address))
            .unwrap_or_default()
    }

    /// Describes addresses that lie in one function.
    fn describe(&self, extent: Option<&Extent>, addresses: &[u64]) -> DescribedRun {
        let outermost = Arc::new(self.outermost_function(extent, addresses[0]));
        let code = self.text.zip(extent).and_then(|(text, extent)| {
            let bytes = text.get(&extent.addresses)?.to_vec();
            Some(Code {
                architecture: text.architecture,
                address: extent.addresses.start,
                bytes,
            })
        });
        let directive = outermost
            .name
            .region_of
            .as_ref()
            .and(outermost.source.as_ref());
        let mut loops = code.as_ref().map(|code| {
            FunctionLoops::find(code, self.extents, self.debug, directive.map(|at| at.1))
        });
        let (mut inlined, mut callees) = (FxHashMap::default(), FxHashMap::default());

        let sites = addresses.iter().map(|&address| {
            let found = self.frames(address);
            let mut site = DescribedSite {
                frames: self.describe_frames(&outermost, address, &found, &mut inlined),
                is_pausing: loops.as_ref().is_some_and(|it| it.is_pausing(address)),
                ..DescribedSite::default()
            };
            for (depth, described) in loops
                .iter_mut()
                .flat_map(|loops| loops.around(address, &found))
            {
                site.frames[depth].loops.push(described);
            }
            // Clang moves a region's body into a second function, and inlines that again.
            while (site.frames.get(1))
                .is_some_and(|body| body.function.name.is_body_of(&outermost.name))
            {
                site.frames[1].function = Arc::clone(&outermost);
                site.frames.remove(0);
            }
            // This address stands for the whole region, where a stack has lost its frame.
            if directive.is_some() && extent.is_some_and(|it| it.addresses.start == address) {
                site.frames = vec![frame(&outermost, None)];
                site.frames[0].line = directive.cloned();
            }
            let target = loops
                .as_ref()
                .and_then(|loops| loops.call_target(address))
                .zip(self.text);
            // GCC inlines the start of a function and calls the rest, which is no recursion.
            if let [_, .., start] = &site.frames[..]
                && target.is_some_and(|(target, _)| self.is_rest_of(&start.function, target))
            {
                site.frames.pop();
            }
            if let Some(callee) = target.and_then(|(target, text)| {
                callees
                    .entry(target)
                    .or_insert_with(|| Callee::at(target, self.extents, text))
                    .as_ref()
            }) {
                site.import.clone_from(&callee.import);
                site.passed = self.passed_frames(callee);
            }
            site
        });
        DescribedRun {
            sites: sites.collect(),
            code,
        }
    }

    fn is_rest_of(&self, function: &DescribedFunction, address: u64) -> bool {
        let extent = self.extents.find(address);
        let part = extent
            .as_ref()
            .and_then(Extent::name)
            .filter(|name| name.contains(".part."));
        part.is_some_and(|part| {
            Name::demangle(&part, self.links_fortran).bare == function.name.bare
        })
    }

    fn describe_frames(
        &self,
        outermost: &Arc<DescribedFunction>,
        address: u64,
        found: &[DwarfFrame],
        inlined: &mut FxHashMap<Option<gimli::UnitOffset>, Arc<DescribedFunction>>,
    ) -> Vec<DescribedFrame> {
        let inner = found.iter().skip(1).map(|inner| {
            let function = inlined
                .entry(inner.entry)
                .or_insert_with(|| Arc::new(self.inlined_function(address, inner)));
            frame(function, Some(inner))
        });
        [frame(outermost, found.first())]
            .into_iter()
            .chain(inner)
            .collect()
    }

    fn passed_frames(&self, callee: &Callee) -> Vec<DescribedFrame> {
        let Some((extent, jump)) = &callee.passed else {
            return Vec::new();
        };
        let function = Arc::new(self.outermost_function(Some(extent), extent.addresses.start));
        match *jump {
            Some(jump) => self.describe_frames(
                &function,
                jump,
                &self.frames(jump),
                &mut FxHashMap::default(),
            ),
            None => vec![frame(&function, None)],
        }
    }

    fn outermost_function(&self, extent: Option<&Extent>, address: u64) -> DescribedFunction {
        let start = extent.map_or(address, |extent| extent.addresses.start);
        let frame = self.frames(start).first().copied();
        let fortran = frame
            .filter(|frame| frame.entry.is_some())
            .map_or(self.links_fortran, |frame| frame.is_fortran);
        let symbol = extent
            .and_then(Extent::name)
            .or_else(|| frame.as_ref()?.name());
        let mut name = match symbol {
            Some(symbol) => Name::demangle(&symbol, fortran),
            None => Name::plain(format!("{}+{start:#x}", self.name)),
        };
        if extent.is_some_and(|extent| extent.is_stub) {
            name = Name::plain(name.bare + hpprof_model::STUB_SUFFIX);
        }
        let source = frame.and_then(|frame| {
            // An OpenMP region has no definition; its first instruction stands at its directive.
            let first_line = || frame.line.map(|(file, line)| (file.to_owned(), line));
            self.debug?.definition(start, &frame).or_else(first_line)
        });
        if name.is_task_entry()
            && let Some((debug, (file, line))) = self.debug.zip(source.as_ref())
            && let Some(parent) = debug.function_around(start, file, *line)
        {
            name.region_of = Some(Name::demangle(&parent, fortran).bare);
        }
        let others = extent
            .into_iter()
            .flat_map(|extent| self.extents.folded_with(extent, fortran));
        let alternative = match &others.take(2).collect_vec()[..] {
            [] => None,
            [other] => Some(format!("or {other}")),
            [other, ..] => Some(format!("or {other} and others")),
        };
        let by_symbol = extent.filter(|_| source.is_none());
        DescribedFunction {
            is_entry: self.entry == Some(start),
            local: by_symbol.and_then(|extent| self.extents.local_function(extent)),
            alternative,
            ..DescribedFunction::new(name, source)
        }
    }

    fn inlined_function(&self, address: u64, frame: &DwarfFrame) -> DescribedFunction {
        let qualified = self.debug.and_then(|it| it.qualified_name(address, frame));
        let name = qualified.map(Name::plain).unwrap_or_else(|| {
            let name = frame.name().unwrap_or("[unnamed]".into());
            // Julia ends each with a semicolon.
            Name::demangle(name.trim_end_matches(';'), frame.is_fortran)
        });
        let source = self.debug.and_then(|it| it.definition(address, frame));
        DescribedFunction::new(name, source)
    }
}

fn frame(function: &Arc<DescribedFunction>, found: Option<&DwarfFrame>) -> DescribedFrame {
    let line = found
        .and_then(|found| found.line)
        .map(|(file, line)| (file.to_owned(), line));
    DescribedFrame {
        function: Arc::clone(function),
        line,
        loops: Vec::new(),
    }
}
