//! The functions of an ELF object that is read piece by piece, and trusted in nothing.

use rustix::fd::OwnedFd;

use super::writer::{NAME_BYTES, NameWriter};
use super::{string_at, words_at};

/// The first bytes of a 64-bit, little-endian ELF file.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";
const SECTION_BYTES: u64 = 64;
const SYMBOL_BYTES: u64 = 24;
const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const SHF_EXECINSTR: u64 = 4;
const STT_FUNC: u64 = 2;
/// Bounds the pause of one sample.
const MOST_SYMBOLS: u64 = 1 << 16;

struct Section {
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u32,
}

pub fn is_at(file: &OwnedFd, start: u64) -> bool {
    words_at(file, start).is_some_and(|[word]| word.to_le_bytes().starts_with(MAGIC))
}

/// The object is the `bytes` of `file` from `start` on.
#[inline(never)]
pub fn copy_symbols(file: &OwnedFd, start: u64, bytes: u64, names: &mut NameWriter) -> Option<()> {
    let within = |offset: u64| start.checked_add(offset).filter(|_| offset < bytes);
    let [_, _, kind, _, _, table, _, counts] = words_at(file, start)?;
    let section_count = (counts >> 32) as u16;
    let section = |index: u64| {
        let at = within(table.checked_add(index * SECTION_BYTES)?)?;
        let [kind, flags, address, offset, size, link] = words_at(file, at)?;
        (index < section_count.into()).then_some(Section {
            kind: (kind >> 32) as u32,
            flags,
            address,
            offset,
            size,
            link: link as u32,
        })
    };
    let of_kind = |kind| (0..).map_while(section).find(|it| it.kind == kind);
    let symbols = of_kind(SHT_SYMTAB).or_else(|| of_kind(SHT_DYNSYM))?;
    let strings = section(symbols.link.into())?;

    let mut name = [0; NAME_BYTES];
    for index in 0..(symbols.size / SYMBOL_BYTES).min(MOST_SYMBOLS) {
        let at = within(symbols.offset.checked_add(index * SYMBOL_BYTES)?)?;
        let [head, value, size] = words_at(file, at)?;
        let is_function = (head >> 32) & 0xf == STT_FUNC && size > 0;
        let Some(code) = is_function.then(|| section(head >> 48)).flatten() else {
            continue;
        };
        // A compiler that links in memory writes into each section's header where it has put it.
        let offset = match kind as u16 {
            libc::ET_REL => value,
            _ => value.wrapping_sub(code.address),
        };
        if code.flags & SHF_EXECINSTR != 0 && offset.saturating_add(size) <= code.size {
            let name_at = within(strings.offset.checked_add((head as u32).into())?)?;
            let name = string_at(file, name_at, &mut name);
            names.add(code.address.wrapping_add(offset), size, name, None);
        }
    }
    Some(())
}
