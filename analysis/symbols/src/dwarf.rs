//! Source lines and inlined calls, from DWARF that may be compressed, shared or split.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, DwarfSections, EndianSlice, LittleEndian, UnitOffset};
use hpprof_model::SearchPaths;
use typed_arena::Arena;

use super::declarations::{Declarations, Entry};
use super::elf::ElfFile;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A module's debug sections, decompressed.
pub struct Sections<'a> {
    own: DwarfSections<Cow<'a, [u8]>>,
    supplement: Option<DwarfSections<Cow<'a, [u8]>>>,
}

impl<'a> Sections<'a> {
    pub fn load(file: &'a ElfFile, supplement: Option<&'a ElfFile>) -> Option<Self> {
        Some(Self {
            own: load_sections(file)?,
            supplement: supplement.and_then(load_sections),
        })
    }
}

fn load_sections(file: &ElfFile) -> Option<DwarfSections<Cow<'_, [u8]>>> {
    use gimli::SectionId::{
        DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes,
    };
    DwarfSections::load(|id| match id {
        // Large, and of no use for finding lines.
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes => {
            Ok::<_, ()>(Cow::default())
        }
        _ => Ok(file.section(id.name())),
    })
    .ok()
}

/// Keeps split-DWARF files for as long as a [`DebugInfo`] refers to them.
#[derive(Default)]
pub struct SplitFiles {
    sections: Arena<Vec<u8>>,
    /// The first that could not be found.
    pub missing: OnceCell<PathBuf>,
}

impl SplitFiles {
    fn keep(&self, file: &ElfFile, id: gimli::SectionId) -> gimli::Result<Reader<'_>> {
        let data = id.dwo_name().map(|name| file.section(name).into_owned());
        Ok(Reader::new(
            self.sections.alloc(data.unwrap_or_default()),
            LittleEndian,
        ))
    }
}

/// One function of an address's stack of inlined calls.
#[derive(Clone, Copy)]
pub struct DwarfFrame<'a> {
    /// The entry that describes this very instance of the function.
    pub entry: Option<UnitOffset>,
    name: Option<Reader<'a>>,
    pub is_fortran: bool,
    pub line: Option<(&'a str, u32)>,
}

impl DwarfFrame<'_> {
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.name.as_ref().map(Reader::to_string_lossy)
    }
}

pub struct DebugInfo<'a> {
    context: Context<Reader<'a>>,
    declarations: Declarations<'a>,
    binary: &'a Path,
    search: &'a SearchPaths,
    split_files: &'a SplitFiles,
    /// Loaded when the first split unit is needed.
    package: RefCell<Option<Option<DwarfPackage<Reader<'a>>>>>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(
        sections: &'a Sections,
        binary: &'a Path,
        search: &'a SearchPaths,
        split_files: &'a SplitFiles,
    ) -> Option<Self> {
        let mut dwarf = sections
            .own
            .borrow_with_sup(sections.supplement.as_ref(), |data| {
                Reader::new(data, LittleEndian)
            });
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let context = Context::from_dwarf(dwarf).ok()?;
        Some(Self {
            context,
            declarations: Declarations::default(),
            binary,
            search,
            split_files,
            package: RefCell::default(),
        })
    }

    /// Outermost first. Empty where DWARF says nothing of `address`.
    pub fn frames(&self, address: u64) -> Vec<DwarfFrame<'_>> {
        let mut frames = Vec::new();
        let Ok(mut found) = self.finish(self.context.find_frames(address)) else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let language = frame
                .function
                .as_ref()
                .and_then(|function| function.language?.static_string());
            frames.push(DwarfFrame {
                entry: frame.dw_die_offset,
                name: frame.function.map(|function| function.name),
                is_fortran: language.is_some_and(|language| language.contains("Fortran")),
                line: frame
                    .location
                    .and_then(|at| Some((at.file?, at.line.filter(|&line| line > 0)?))),
            });
        }
        frames.reverse();
        frames
    }

    /// Where the function of one of `address`'s frames is defined.
    pub fn definition(&self, address: u64, frame: &DwarfFrame) -> Option<(String, u32)> {
        let (file, line) = self.declarations.place(self.entry(address, frame)?);
        // A split unit has no table of files.
        Some((file.or_else(|| Some(frame.line?.0.to_owned()))?, line?))
    }

    /// The symbol of the function in which a line was written: the last to be defined before it in
    /// `address`'s unit, other than a lambda or what the compiler made up.
    pub fn function_around(&self, address: u64, file: &str, line: u32) -> Option<String> {
        let unit = self.finish(self.context.find_dwarf_and_unit(address))?;
        let (mut entries, mut last) = (unit.entries(), None);
        while let Ok(Some(entry)) = entries.next_dfs() {
            let has = |name| entry.attr(name).is_some();
            if entry.tag() == gimli::DW_TAG_subprogram
                && !has(gimli::DW_AT_artificial)
                && !has(gimli::DW_AT_declaration)
                && let Some(symbol) = (entry.attr_value(gimli::DW_AT_linkage_name))
                    .or_else(|| entry.attr_value(gimli::DW_AT_name))
                && let Ok(symbol) = unit.attr_string(symbol)
                && !symbol.starts_with(b"_ZZ")
                && !symbol.starts_with(b".")
                && let offset = entry.offset()
                && let (its_file, Some(first)) = self.declarations.place(Entry { unit, offset })
                && its_file.is_none_or(|its_file| its_file == file)
                && first <= line
            {
                last = last.max(Some((first, symbol.slice())));
            }
        }
        Some(String::from_utf8_lossy(last?.1).into_owned())
    }

    /// The name with its scopes, of a C++ function for which DWARF has no symbol.
    pub fn qualified_name(&self, address: u64, frame: &DwarfFrame) -> Option<String> {
        (!frame.name?.starts_with(b"_Z")).then_some(())?;
        self.declarations
            .qualified_name(self.entry(address, frame)?)
    }

    fn entry(&self, address: u64, frame: &DwarfFrame) -> Option<Entry<'_, 'a>> {
        let unit = self.finish(self.context.find_dwarf_and_unit(address))?;
        Some(Entry {
            unit,
            offset: frame.entry?,
        })
    }

    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self
                        .packaged_unit(&load)
                        .or_else(|| self.separate_unit(&load));
                    if unit.is_none()
                        && let Some(name) = load.path
                    {
                        self.split_files.missing.get_or_init(|| path_of(name));
                    }
                    lookup = continuation.resume(unit.map(Arc::new));
                }
            }
        }
    }

    fn packaged_unit(&self, load: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let mut package = self.package.borrow_mut();
        let package = package.get_or_insert_with(|| {
            let candidates = self
                .search
                .candidates(&self.binary.with_added_extension("dwp"));
            let file = candidates.iter().find_map(|path| ElfFile::open(path))?;
            DwarfPackage::load(
                |id| self.split_files.keep(&file, id),
                Reader::new(&[], LittleEndian),
            )
            .ok()
        });
        package.as_ref()?.find_cu(load.dwo_id, &load.parent).ok()?
    }

    fn separate_unit(&self, load: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let name = path_of(load.path?);
        let mut candidates = self
            .search
            .candidates(&load.comp_dir.map(path_of).unwrap_or_default().join(&name));
        candidates.push(self.binary.with_file_name(name.file_name()?));
        candidates.iter().find_map(|path| {
            let file = ElfFile::open(path)?;
            let mut dwarf = Dwarf::load(|id| self.split_files.keep(&file, id)).ok()?;
            dwarf.make_dwo(&load.parent);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        })
    }
}

pub fn path_of(text: Reader) -> PathBuf {
    PathBuf::from(text.to_string_lossy().as_ref())
}
