//! Where a module's functions begin and end, and what the linker calls them.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
};
use rustc_hash::FxHashMap;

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

/// Both lists are sorted by address.
pub struct Extents<'a> {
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
}

impl Candidate<'_> {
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
        candidates.dedup_by_key(|candidate| candidate.address);

        let mut named: Vec<Extent> = candidates
            .iter()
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
            named,
            unwindable,
            imports_a_runtime,
        }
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

fn function_symbols(file: &ElfFile) -> Vec<Candidate<'_>> {
    let object = file.object();
    let symbols = object.symbols().chain(object.dynamic_symbols());
    symbols
        .filter(|symbol| !symbol.is_undefined())
        .filter(|symbol| {
            symbol.kind() == SymbolKind::Text
                || symbol.kind() == SymbolKind::Unknown && symbol.size() > 0
        })
        .filter_map(|symbol| {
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
