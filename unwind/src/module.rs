//! A loaded executable or library, seen through its program headers.
//!
//! Every slice that comes from here lies inside a readable `PT_LOAD` segment, whatever the module's
//! other contents claim.

use core::ops::Range;

use libc::{Elf64_Phdr, PF_R, PF_X, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};

use crate::code::Code;
use crate::elf;

/// How much is certain to be mapped behind an ELF header: the smallest page.
const FIRST_PAGE: usize = 4096;

/// A module in this process's memory.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    header_address: u64,
    /// No byte at or past this address is read.
    limit: u64,
    bias: u64,
    entry_point: u64,
    program_headers: &'static [u8],
}

impl Module {
    /// The module whose ELF header is mapped at `header_address`, or `None` if that is no such
    /// header. The load bias follows from the first segment.
    ///
    /// # Safety
    /// The page at `header_address` must be readable. If it starts an ELF file, that file's
    /// segments must be mapped as its program headers say for as long as the value is used.
    pub unsafe fn loaded_at(header_address: u64) -> Option<Self> {
        // SAFETY: the caller vouches for the page.
        let page = unsafe { core::slice::from_raw_parts(header_address as *const u8, FIRST_PAGE) };
        Self::parse(page, u64::MAX)
    }

    /// As `loaded_at`, for a module whose program headers have been moved to a later segment, as
    /// BOLT and patchelf do. `is_readable` tells whether the page of an address can be read.
    ///
    /// # Safety
    /// As for `loaded_at`, and `is_readable` must be right.
    pub unsafe fn loaded_with_moved_headers(
        header_address: u64,
        is_readable: impl Fn(u64) -> bool,
    ) -> Option<Self> {
        // SAFETY: callers below pass only bytes that are known to be readable.
        let bytes =
            |start, length| unsafe { core::slice::from_raw_parts(start as *const u8, length) };
        let header = elf::header(bytes(header_address, FIRST_PAGE))?;
        let table = header_address.checked_add(header.e_phoff)?;
        let length = usize::from(header.e_phnum) * size_of::<Elf64_Phdr>();
        let last_word = table.checked_add(length as u64)?.checked_sub(8)?;
        if length > FIRST_PAGE || !is_readable(table) || !is_readable(last_word) {
            return None;
        }
        let module = Self::new(
            header_address,
            header.e_entry,
            bytes(table, length),
            u64::MAX,
        )?;
        // The table is where we looked only if its segment is as far into memory as into the file.
        let maps_table = |segment: Elf64_Phdr| {
            let inside = header.e_phoff.wrapping_sub(segment.p_offset);
            inside < segment.p_filesz && module.start_of(&segment).wrapping_add(inside) == table
        };
        let is_the_table = module.segments(PT_LOAD).any(maps_table);
        is_the_table.then_some(module)
    }

    /// A module that is laid out in `image` as if loaded there. Nothing outside `image` is read.
    pub fn from_image(image: &'static [u8]) -> Option<Self> {
        Self::parse(image, image.as_ptr_range().end as u64)
    }

    fn parse(start: &'static [u8], limit: u64) -> Option<Self> {
        let header = elf::header(start)?;
        let table_length = u64::from(header.e_phnum) * size_of::<Elf64_Phdr>() as u64;
        let table = elf::slice(start, header.e_phoff, table_length)?;
        Self::new(start.as_ptr() as u64, header.e_entry, table, limit)
    }

    fn new(
        header_address: u64,
        entry_point: u64,
        program_headers: &'static [u8],
        limit: u64,
    ) -> Option<Self> {
        let mut module = Self {
            header_address,
            limit,
            bias: 0,
            entry_point,
            program_headers,
        };
        let first = module.segments(PT_LOAD).next()?;
        let linked_header_address = first.p_vaddr.wrapping_sub(first.p_offset);
        module.bias = module.header_address.wrapping_sub(linked_header_address);
        Some(module)
    }

    /// Where the ELF header is mapped.
    pub fn header_address(&self) -> u64 {
        self.header_address
    }

    /// What is added to a link-time address to give a run-time address.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// The run-time addresses from the ELF header to the end of the last segment.
    pub fn address_range(&self) -> Range<u64> {
        let ends = self
            .segments(PT_LOAD)
            .map(|segment| self.start_of(&segment).saturating_add(segment.p_memsz));
        self.header_address..ends.fold(self.header_address, u64::max)
    }

    /// Where the function that holds `address` starts, if the module's index covers it.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        Some(crate::cfi::search_index(self, address)?.function_start)
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.segments(PT_NOTE)
            .find_map(|notes| elf::build_id(self.contents(&notes)?, notes.p_align))
    }

    /// The run-time address at which the module starts when it is run as a program.
    pub(crate) fn entry_point(&self) -> u64 {
        self.entry_point.wrapping_add(self.bias)
    }

    pub(crate) fn eh_frame_hdr(&self) -> Option<&[u8]> {
        self.contents(&self.segments(PT_GNU_EH_FRAME).next()?)
    }

    /// The executable segment that holds `address`.
    pub(crate) fn code_around(&self, address: u64) -> Option<Code<'_>> {
        let bytes = self.segment_around(address, PF_R | PF_X)?;
        let start = bytes.as_ptr() as u64;
        Some(Code { start, bytes })
    }

    /// The bytes from `address` to the end of its segment.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let bytes = self.segment_around(address, PF_R)?;
        bytes.get((address - bytes.as_ptr() as u64) as usize..)
    }

    fn contents(&self, segment: &Elf64_Phdr) -> Option<&[u8]> {
        elf::slice(
            self.bytes_from(self.start_of(segment))?,
            0,
            segment.p_filesz,
        )
    }

    fn segment_around(&self, address: u64, flags: u32) -> Option<&[u8]> {
        self.segments(PT_LOAD).find_map(|segment| {
            let start = self.start_of(&segment);
            let end = start.checked_add(segment.p_filesz)?.min(self.limit);
            let is_match = segment.p_flags & flags == flags && (start..end).contains(&address);
            (is_match && start >= self.header_address).then(|| {
                // SAFETY: this is a readable segment, which `loaded_at` requires to be mapped, or
                // it lies within the slice that `from_image` was given.
                unsafe { core::slice::from_raw_parts(start as *const u8, (end - start) as usize) }
            })
        })
    }

    fn start_of(&self, segment: &Elf64_Phdr) -> u64 {
        segment.p_vaddr.wrapping_add(self.bias)
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Elf64_Phdr> {
        self.program_headers
            .chunks_exact(size_of::<Elf64_Phdr>())
            .filter_map(|bytes| elf::read::<Elf64_Phdr>(bytes, 0))
            .filter(move |segment| segment.p_type == kind)
    }
}
