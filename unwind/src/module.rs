//! A loaded executable or library, seen through its program headers.
//!
//! Every slice that comes from here lies inside a readable `PT_LOAD` segment, whatever the module's
//! other contents claim.

use core::ops::Range;

use libc::{Elf64_Phdr, PF_R, PF_W, PF_X, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};

use crate::code::Code;
use crate::elf;
use crate::index::Index;

/// How much is certain to be mapped behind an ELF header: the smallest page.
const FIRST_PAGE: usize = 4096;

/// A module in this process's memory, or a copy there of another process's.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    header_address: u64,
    /// No byte at or past this address is read.
    limit: u64,
    bias: u64,
    /// From where the module runs to where its bytes can be read here.
    displacement: u64,
    entry_point: u64,
    program_headers: &'static [u8],
    /// What nearly every miss needs, so that it reads no header: the largest executable segment,
    /// and the index of `.eh_frame`.
    main_code: &'static [u8],
    index: Option<Index<'static>>,
}

impl Module {
    /// The module whose ELF header is mapped at `header_address`, or `None` if that is no such
    /// header. The load bias follows from the first segment. BOLT and patchelf move the program
    /// headers to a later segment, so `is_readable` tells whether the page of an address can be read.
    ///
    /// # Safety
    /// `is_readable` must be right. If `header_address` starts an ELF file, that file's segments
    /// must be mapped as its program headers say for as long as the value is used.
    pub unsafe fn loaded_at(
        header_address: u64,
        is_readable: impl Fn(u64) -> bool,
    ) -> Option<Self> {
        // SAFETY: callers below pass only bytes that are known to be readable.
        let bytes =
            |start, length| unsafe { core::slice::from_raw_parts(start as *const u8, length) };
        let page = is_readable(header_address).then(|| bytes(header_address, FIRST_PAGE))?;
        let header = elf::header(page)?;
        let length = usize::from(header.e_phnum) * size_of::<Elf64_Phdr>();
        let table = header_address.checked_add(header.e_phoff)?;
        let end = table.checked_add(length as u64)?;
        let is_moved = end > header_address + FIRST_PAGE as u64;
        if is_moved && (length > FIRST_PAGE || !is_readable(table) || !is_readable(end - 8)) {
            return None;
        }
        let program_headers = bytes(table, length);
        let module = Self::new(header_address, header.e_entry, program_headers, u64::MAX)?;
        // The table is where we looked only if its segment is as far into memory as into the file.
        let maps_table = |segment: Elf64_Phdr| {
            let inside = header.e_phoff.wrapping_sub(segment.p_offset);
            inside < segment.p_filesz && module.start_of(&segment).wrapping_add(inside) == table
        };
        let is_the_table = !is_moved || module.segments(PT_LOAD).any(maps_table);
        is_the_table.then(|| module.with_shortcuts())
    }

    /// A module that is laid out in `image` as if loaded there. Nothing outside `image` is read.
    pub fn from_image(image: &'static [u8]) -> Option<Self> {
        Self::of_other_process(image.as_ptr() as u64, image, image)
    }

    /// The module that another process has loaded from `file` at `header_address`. Its segments
    /// are laid out in `image` as they are there. Nothing outside the two is read.
    pub fn of_other_process(
        header_address: u64,
        file: &'static [u8],
        image: &'static [u8],
    ) -> Option<Self> {
        let header = elf::header(file)?;
        let table_length = u64::from(header.e_phnum) * size_of::<Elf64_Phdr>() as u64;
        let table = elf::slice(file, header.e_phoff, table_length)?;
        let limit = header_address.checked_add(image.len() as u64)?;
        let mut module = Self::new(header_address, header.e_entry, table, limit)?;
        module.displacement = (image.as_ptr() as u64).wrapping_sub(header_address);
        Some(module.with_shortcuts())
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
            displacement: 0,
            entry_point,
            program_headers,
            main_code: &[],
            index: None,
        };
        let first = module.segments(PT_LOAD).next()?;
        let linked_header_address = first.p_vaddr.wrapping_sub(first.p_offset);
        module.bias = module.header_address.wrapping_sub(linked_header_address);
        Some(module)
    }

    fn with_shortcuts(mut self) -> Self {
        let code = (self.segments(PT_LOAD))
            .filter_map(|segment| self.segment_around(self.start_of(&segment), PF_R | PF_X));
        self.main_code = code.max_by_key(|bytes| bytes.len()).unwrap_or_default();
        let bytes_from = |local| self.bytes_from(self.run_time_address(local));
        self.index = (self.segments(PT_GNU_EH_FRAME).next())
            .and_then(|segment| self.contents(&segment))
            .and_then(|bytes| Index::parse(bytes, bytes_from));
        self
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

    /// The segment that holds `address`. Other code may lie in the gaps between segments.
    #[inline]
    pub fn segment_range(&self, address: u64) -> Option<Range<u64>> {
        let code = self.run_time_address(self.main_code.as_ptr() as u64);
        let code = code..code.wrapping_add(self.main_code.len() as u64);
        let others = self.segments(PT_LOAD).map(|segment| {
            let start = self.start_of(&segment);
            start..start.saturating_add(segment.p_memsz)
        });
        ([code].into_iter().chain(others)).find(|range| range.contains(&address))
    }

    /// Where the function that holds `address` starts, if the module's index covers it.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        Some(crate::cfi::search_index(self, address)?.function_start)
    }

    /// The segments that are in memory as they are in the file.
    pub fn read_only_segments(&self) -> impl Iterator<Item = &[u8]> {
        self.segments(PT_LOAD)
            .filter(|segment| segment.p_flags & (PF_R | PF_W) == PF_R)
            .map(|segment| self.contents(&segment).unwrap_or_default())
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

    /// Where the byte at a run-time address can be read. Tables refer to code by its distance, so
    /// they are searched with such an address.
    #[inline(always)]
    pub(crate) fn local_address(&self, address: u64) -> u64 {
        address.wrapping_add(self.displacement)
    }

    #[inline(always)]
    pub(crate) fn run_time_address(&self, local: u64) -> u64 {
        local.wrapping_sub(self.displacement)
    }

    pub(crate) fn index(&self) -> Option<&Index<'_>> {
        self.index.as_ref()
    }

    /// The executable segment that holds `address`.
    #[inline(always)]
    pub(crate) fn code_around(&self, address: u64) -> Option<Code<'_>> {
        let bytes = match self
            .main_code
            .as_ptr_range()
            .contains(&(self.local_address(address) as *const u8))
        {
            true => self.main_code,
            false => self.segment_around(address, PF_R | PF_X)?,
        };
        let start = self.run_time_address(bytes.as_ptr() as u64);
        Some(Code { start, bytes })
    }

    /// The bytes from `address` to the end of its segment.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&'static [u8]> {
        let bytes = self.segment_around(address, PF_R)?;
        bytes.get((self.local_address(address) - bytes.as_ptr() as u64) as usize..)
    }

    pub(crate) fn contents(&self, segment: &Elf64_Phdr) -> Option<&'static [u8]> {
        elf::slice(
            self.bytes_from(self.start_of(segment))?,
            0,
            segment.p_filesz,
        )
    }

    #[inline(never)]
    fn segment_around(&self, address: u64, flags: u32) -> Option<&'static [u8]> {
        self.segments(PT_LOAD).find_map(|segment| {
            let start = self.start_of(&segment);
            let end = start.checked_add(segment.p_filesz)?.min(self.limit);
            let is_match = segment.p_flags & flags == flags && (start..end).contains(&address);
            (is_match && start >= self.header_address).then(|| {
                let local = self.local_address(start) as *const u8;
                // SAFETY: this is a readable segment, which `loaded_at` requires to be mapped, or
                // it lies within the image that `of_other_process` was given.
                unsafe { core::slice::from_raw_parts(local, (end - start) as usize) }
            })
        })
    }

    fn start_of(&self, segment: &Elf64_Phdr) -> u64 {
        segment.p_vaddr.wrapping_add(self.bias)
    }

    pub(crate) fn segments(&self, kind: u32) -> impl Iterator<Item = Elf64_Phdr> + use<> {
        self.program_headers
            .chunks_exact(size_of::<Elf64_Phdr>())
            .filter_map(|bytes| elf::read::<Elf64_Phdr>(bytes, 0))
            .filter(move |segment| segment.p_type == kind)
    }
}
