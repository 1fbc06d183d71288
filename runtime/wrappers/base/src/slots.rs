//! Overwrites function pointers in other modules, including those that the loader has protected.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

use libc::{Elf64_Phdr, PF_W, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

use crate::wrap::Function;

/// Where a module's segments lie.
pub struct Segments {
    bias: usize,
    headers: &'static [Elf64_Phdr],
}

impl Segments {
    /// Those of the module that holds `address`.
    pub fn around(address: usize) -> Option<Self> {
        type Search = (usize, Option<Segments>);
        unsafe extern "C" fn visit(
            info: *mut dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a module, and passes on the pointer that we gave it.
            let ((address, found), segments) = unsafe {
                let info = &*info;
                let segments = Segments {
                    bias: info.dlpi_addr as usize,
                    headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                };
                (&mut *search.cast::<Search>(), segments)
            };
            if segments
                .of_type(PT_LOAD, 0)
                .any(|range| range.contains(address))
            {
                *found = Some(segments);
            }
            found.is_some().into()
        }
        let mut search: Search = (address, None);
        // SAFETY: `search` outlives the call, and has the type that `visit` expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    fn of_type(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let is_wanted = move |h: &&Elf64_Phdr| h.p_type == kind && h.p_flags & flags == flags;
        self.headers.iter().filter(is_wanted).map(move |header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            let bytes = if kind == PT_LOAD {
                header.p_filesz
            } else {
                header.p_memsz
            };
            start..start + bytes as usize
        })
    }

    /// Every aligned word of the module's initialised data.
    pub fn data_words(&self) -> impl Iterator<Item = *mut usize> {
        const WORD: usize = size_of::<usize>();
        let words = |bytes: Range<usize>| bytes.start.div_ceil(WORD)..bytes.end / WORD;
        let indices = self.of_type(PT_LOAD, PF_W).flat_map(words);
        indices.map(|index| (index * WORD) as *mut usize)
    }

    /// Does nothing if the slot cannot be written: the calls through it then go unseen.
    ///
    /// # Safety
    /// The slot is in this module, and `function` does what the one in it does.
    pub unsafe fn replace(&self, slot: *mut usize, function: Function) {
        let address = slot as usize;
        let is_data = self
            .of_type(PT_LOAD, PF_W)
            .any(|range| range.contains(&address));
        if !is_data || !slot.is_aligned() {
            return;
        }
        // SAFETY: the page is the module's data, and gets back the protection that the loader gave
        // it: read-only from the page where RELRO starts to the last one that it fills.
        unsafe {
            let page_bytes = libc::getauxval(libc::AT_PAGESZ) as usize;
            let page_of = |address: usize| address & !(page_bytes - 1);
            let is_protected = (self.of_type(PT_GNU_RELRO, 0))
                .any(|range| (page_of(range.start)..page_of(range.end)).contains(&address));
            let protect = |mode| libc::mprotect(page_of(address) as *mut c_void, page_bytes, mode);
            if is_protected && protect(PROT_READ | PROT_WRITE) != 0 {
                return;
            }
            AtomicUsize::from_ptr(slot).store(function as usize, Release);
            if is_protected {
                protect(PROT_READ);
            }
        }
    }
}
