//! Where a module's functions begin and end, and what the linker calls them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use hpprof_model::names::{Name, original_symbol};
use itertools::Itertools;
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
};
use rustc_hash::FxHashMap;

use super::described::LocalFunction;
use super::elf::{ElfFile, Text};
use super::roles::is_runtime_entry;

#[derive(Clone)]
pub struct Extent<'a> {
    pub addresses: Range<u64>,
    /// `None` for a function that only the unwind tables tell of.
    pub symbol: Option<&'a [u8]>,
    /// A linker's stub that leads to `symbol`.
    pub is_stub: bool,
}

impl Extent<'_> {
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.symbol.map(String::from_utf8_lossy)
    }
}

/// The lists are sorted by address.
pub struct Extents<'a> {
    /// Of those at one address, the preferred one is first.
    symbols: Vec<Candidate<'a>>,
    /// Indices of `symbols`, in an order that puts each function's next to those of its parts and copies.
    families: OnceLock<Vec<usize>>,
    named: Vec<Extent<'a>>,
    unwindable: Vec<Range<u64>>,
    /// It has a stub that leads into MPI or OpenMP.
    pub imports_a_runtime: bool,
}

struct Candidate<'a> {
    address: u64,
    size: u64,
    name: &'a [u8],
    is_local: bool,
    is_weak: bool,
    /// For a local symbol, the index and the name of the symbol for its source file.
    file: Option<(usize, &'a [u8])>,
}

impl<'a> Candidate<'a> {
    fn family(&self) -> &'a [u8] {
        str::from_utf8(self.name).map_or(self.name, |name| original_symbol(name).as_bytes())
    }

    /// Of several names for one function, the least is the one that callers write. `PMPI_` comes
    /// first because it proves that a function is MPI's.
    fn preference(&self) -> impl Ord {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        let is_mpi = self
            .name
            .get(..5)
            .is_some_and(|start| start.eq_ignore_ascii_case(b"pmpi_"));
        (
            self.size == 0,
            !is_mpi,
            self.is_local,
            underscores,
            self.name.len(),
            self.name,
            self.file.is_none(),
        )
    }
}

impl<'a> Extents<'a> {
    pub fn read(
        binary: Option<&'a ElfFile>,
        debug: Option<&'a ElfFile>,
        text: Option<&Text>,
    ) -> Self {
        let mut unwindable = binary.map(unwindable_ranges).unwrap_or_default();
        unwindable.sort_unstable_by_key(|range| range.start);

        let mut candidates: Vec<Candidate> = binary
            .into_iter()
            .chain(debug)
            .flat_map(function_symbols)
            .collect();
        candidates.sort_unstable_by(|a, b| {
            a.address
                .cmp(&b.address)
                .then_with(|| a.preference().cmp(&b.preference()))
        });
        candidates.dedup_by_key(|candidate| (candidate.address, candidate.name));

        let mut named: Vec<Extent> = candidates
            .iter()
            .dedup_by(|a, b| a.address == b.address)
            .filter_map(|candidate| {
                // Assembly may give no size. Guessing one would lend the name to what follows.
                let end = match candidate.size {
                    0 => {
                        unwindable[unwindable
                            .binary_search_by_key(&candidate.address, |range| range.start)
                            .ok()?]
                        .end
                    }
                    size => candidate.address.checked_add(size)?,
                };
                Some(Extent {
                    addresses: candidate.address..end,
                    symbol: Some(candidate.name),
                    is_stub: false,
                })
            })
            .collect();
        if let (Some(binary), Some(text)) = (binary, text) {
            named.extend(stubs(binary, text));
            named.sort_by_key(|extent| extent.addresses.start);
        }
        let imports_a_runtime = named.iter().any(|extent| {
            extent.is_stub && extent.name().is_some_and(|name| is_runtime_entry(&name))
        });
        Self {
            symbols: candidates,
            families: OnceLock::new(),
            named,
            unwindable,
            imports_a_runtime,
        }
    }

    fn symbols_of(&self, extent: &Extent) -> &[Candidate<'a>] {
        let start = extent.addresses.start;
        let first = self.symbols.partition_point(|it| it.address < start);
        let after = self.symbols.partition_point(|it| it.address <= start);
        let is_named = extent.symbol.is_some() && !extent.is_stub;
        &self.symbols[first..if is_named { after } else { first }]
    }

    /// The other functions whose code a linker or a compiler has found equal, and made one with this.
    /// The usual aliases, such as `__write` and `write`, do not count.
    pub fn folded_with(&self, extent: &Extent, fortran: bool) -> impl Iterator<Item = String> {
        let symbols = self.symbols_of(extent);
        let name =
            move |it: &Candidate| Name::demangle(&String::from_utf8_lossy(it.name), fortran).bare;
        let is_alias = |it: &Candidate| it.is_weak && !it.name.starts_with(b"_Z");
        let others = symbols.iter().skip(1);
        others
            .filter(move |it| it.size == symbols[0].size && !is_alias(it) && !is_alias(&symbols[0]))
            .map(name)
            .filter(move |other| !are_spellings_of_one(other, &name(&symbols[0])))
            .unique()
    }

    /// `None` if the extent is of a function that the whole module knows by its name.
    pub fn local_function(&self, extent: &Extent) -> Option<LocalFunction> {
        let symbol = self.symbols_of(extent).first().filter(|it| it.is_local)?;
        let whole = match symbol.family() == symbol.name {
            true => symbol,
            false => self.original_of(symbol)?,
        };
        Some(LocalFunction {
            address: whole.address,
            file: (whole.file).map(|(_, name)| String::from_utf8_lossy(name).into_owned()),
        })
    }

    /// The local symbol that stands for the function of which this is a part or a copy.
    fn original_of<'s>(&'s self, part: &'s Candidate<'a>) -> Option<&'s Candidate<'a>> {
        let family_of = |&index: &usize| self.symbols[index].family();
        let order = (self.families).get_or_init(|| {
            (0..self.symbols.len())
                .sorted_by_cached_key(family_of)
                .collect()
        });
        let name = part.family();
        let members = order[order.partition_point(|it| family_of(it) < name)..].iter();
        let members = members.take_while(|it| family_of(it) == name);
        let family = members.map(|&index| &self.symbols[index]);
        let wholes = family.clone().filter(|it| it.name == name);
        let in_its_file = |it: &&Candidate| it.is_local && it.file == part.file;
        match wholes.clone().filter(in_its_file).at_most_one() {
            Ok(Some(whole)) => return Some(whole),
            // The symbols of files are stripped, so it could be of either.
            Err(_) => return Some(part),
            Ok(None) => {}
        }
        // A linker makes a hidden function local, in no file.
        if let Some(whole) = wholes.into_iter().find(|it| it.file.is_none()) {
            return whole.is_local.then_some(whole);
        }
        // Each file may have its own copy of a template or an inline function.
        let is_shared = name.starts_with(b"_Z")
            && !name.starts_with(b"_ZL")
            && !name.windows(10).any(|part| part == b"_GLOBAL__N");
        family.into_iter().find(in_its_file).filter(|_| !is_shared)
    }

    pub fn find(&self, address: u64) -> Option<Extent<'a>> {
        // A function may hold a few smaller ones, such as second entry points.
        let after = self
            .named
            .partition_point(|extent| extent.addresses.start <= address);
        let mut nearest = self.named[..after].iter().rev().take(8);
        if let Some(extent) = nearest.find(|extent| extent.addresses.contains(&address)) {
            return Some(extent.clone());
        }
        let after = self
            .unwindable
            .partition_point(|range| range.start <= address);
        let range = self.unwindable[..after]
            .last()
            .filter(|range| range.contains(&address))?;
        Some(Extent {
            addresses: range.clone(),
            symbol: None,
            is_stub: false,
        })
    }
}

/// As `dgemm_` and `DGEMM` are, or `malloc` and `je_malloc`.
fn are_spellings_of_one(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| format!("_{}", name.trim_matches('_').to_lowercase()));
    a.ends_with(&b) || b.ends_with(&a)
}

fn function_symbols(file: &ElfFile) -> Vec<Candidate<'_>> {
    let object = file.object();
    let symbols = object.symbols().chain(object.dynamic_symbols());
    // A file's local symbols follow the symbol that names it.
    let symbols = symbols.scan(None, |file, symbol| {
        if symbol.kind() == SymbolKind::File {
            let name = symbol.name_bytes().ok().filter(|name| !name.is_empty());
            *file = name.map(|name| (symbol.index().0, name));
        }
        Some((file.filter(|_| symbol.is_local()), symbol))
    });
    symbols
        .filter(|(_, symbol)| !symbol.is_undefined())
        .filter(|(_, symbol)| {
            symbol.kind() == SymbolKind::Text
                || symbol.kind() == SymbolKind::Unknown && symbol.size() > 0
        })
        .filter_map(|(file, symbol)| {
            let versioned = symbol.name_bytes().ok()?;
            let name = versioned
                .split(|&byte| byte == b'@')
                .next()
                .filter(|name| !name.is_empty())?;
            Some(Candidate {
                address: symbol.address(),
                size: symbol.size(),
                name,
                is_local: symbol.is_local(),
                is_weak: symbol.is_weak(),
                file,
            })
        })
        .collect()
}

/// A stripped file still has an entry in `.eh_frame` for each function.
fn unwindable_ranges(file: &ElfFile) -> Vec<Range<u64>> {
    let object = file.object();
    let Some(section) = object.section_by_name(".eh_frame") else {
        return Vec::new();
    };
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let frames = EhFrame::new(section.data().unwrap_or_default(), LittleEndian);
    let mut common = FxHashMap::default();
    let mut entries = frames.entries(&bases);
    let mut ranges = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else {
            continue;
        };
        let parsed = partial.parse(|frames, bases, offset| {
            common
                .entry(offset.0)
                .or_insert_with(|| frames.cie_from_offset(bases, offset))
                .clone()
        });
        ranges.extend(parsed.map(|entry| entry.initial_address()..entry.end_address()));
    }
    ranges
}

/// The stubs of the procedure linkage table, each named after the function that it leads to.
fn stubs<'a>(file: &'a ElfFile, text: &Text) -> Vec<Extent<'a>> {
    let object = file.object();
    let (Some(table), Some(relocations)) =
        (object.dynamic_symbol_table(), object.dynamic_relocations())
    else {
        return Vec::new();
    };
    let slots: FxHashMap<u64, _> = relocations
        .filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => Some((slot, index)),
            _ => None,
        })
        .collect();
    let mut stubs = Vec::new();
    for section in [".plt", ".plt.sec", ".plt.got"]
        .iter()
        .filter_map(|name| object.section_by_name(name))
    {
        let size = section.align().clamp(8, 16);
        let length = section.data().map_or(0, <[u8]>::len) as u64;
        for start in
            (section.address()..section.address().saturating_add(length)).step_by(size as usize)
        {
            let addresses = start..start.saturating_add(size);
            let slot = text
                .get(&addresses)
                .and_then(|bytes| crate::code::stub_slot(text.architecture, start, bytes));
            let symbol = slot.and_then(|slot| {
                table
                    .symbol_by_index(*slots.get(&slot)?)
                    .ok()?
                    .name_bytes()
                    .ok()
            });
            if symbol.is_some() {
                stubs.push(Extent {
                    addresses,
                    symbol,
                    is_stub: true,
                });
            }
        }
    }
    stubs
}
