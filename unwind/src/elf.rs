//! The few ELF structures that the unwinder reads. The usual crates for this link `alloc`.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const SHT_NOBITS: u32 = 8;
const SHF_COMPRESSED: u64 = 0x800;
const NT_GNU_BUILD_ID: u32 = 3;

/// A type for which any bytes are a valid value.
///
/// # Safety
/// The type must be made of integers alone.
pub(crate) unsafe trait Plain: Copy {}
// SAFETY: a C structure of integers.
unsafe impl Plain for Elf64_Ehdr {}
// SAFETY: a C structure of integers.
unsafe impl Plain for Elf64_Phdr {}
// SAFETY: a C structure of integers.
unsafe impl Plain for Elf64_Shdr {}
// SAFETY: a C structure of integers.
unsafe impl Plain for Elf64_Sym {}
// SAFETY: an integer.
unsafe impl Plain for u32 {}
// SAFETY: the two integers of an entry of the dynamic section.
unsafe impl Plain for [u64; 2] {}
// SAFETY: the three integers that start a note.
unsafe impl Plain for [u32; 3] {}

pub(crate) fn read<T: Plain>(bytes: &[u8], offset: u64) -> Option<T> {
    let bytes = slice(bytes, offset, size_of::<T>() as u64)?;
    // SAFETY: `bytes` is as long as a `T`, for which any bytes are valid.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

pub(crate) fn slice(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..length as usize)
}

/// The header of a 64-bit, little-endian ELF file.
pub(crate) fn header(file: &[u8]) -> Option<Elf64_Ehdr> {
    read(file, 0).filter(|header: &Elf64_Ehdr| header.e_ident.starts_with(b"\x7fELF\x02\x01"))
}

/// The GNU build id among `notes`, whose parts are padded to `alignment`.
pub(crate) fn build_id(mut notes: &[u8], alignment: u64) -> Option<&[u8]> {
    let padded = |length: u64| length.next_multiple_of(if alignment == 8 { 8 } else { 4 });
    loop {
        let [name_length, length, kind] = read::<[u32; 3]>(notes, 0)?;
        let start = padded(12 + u64::from(name_length));
        if kind == NT_GNU_BUILD_ID && slice(notes, 12, name_length.into())? == b"GNU\0" {
            return slice(notes, start, length.into());
        }
        notes = notes.get(padded(start + u64::from(length)) as usize..)?;
    }
}

/// The link-time address and the contents of the section called `name`, unless it is compressed.
pub(crate) fn section<'a>(file: &'a [u8], name: &[u8]) -> Option<(u64, &'a [u8])> {
    let header = header(file)?;
    let table = file.get(header.e_shoff as usize..)?;
    let entry =
        |index| read::<Elf64_Shdr>(table, u64::from(index) * size_of::<Elf64_Shdr>() as u64);
    let contents = |section: &Elf64_Shdr| slice(file, section.sh_offset, section.sh_size);
    let names = contents(&entry(header.e_shstrndx)?)?;
    let section = (0..header.e_shnum).map_while(entry).find(|section| {
        let rest = names.get(section.sh_name as usize..).unwrap_or_default();
        matches!(rest.strip_prefix(name), Some([0, ..]))
    })?;
    if section.sh_type == SHT_NOBITS || section.sh_flags & SHF_COMPRESSED != 0 {
        return None;
    }
    Some((section.sh_addr, contents(&section)?))
}
