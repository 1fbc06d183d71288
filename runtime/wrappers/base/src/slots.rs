//! Overwrites function pointers in other modules, including those that the loader has protected.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

use libc::{Elf64_Phdr, PF_W, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use rustix::mm::{MprotectFlags, mprotect};

use crate::{Module, Symbol};

/// The first answer that `ask` has for a module. It takes the lock on the loader's list.
fn find_in_modules<T>(ask: impl Fn(&dl_phdr_info) -> Option<T>) -> Option<T> {
    type Ask<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> bool;
    type Visit = extern "C" fn(&dl_phdr_info, usize, &mut Ask) -> c_int;
    extern "C" fn visit(module: &dl_phdr_info, _: usize, ask: &mut Ask) -> c_int {
        ask(module).into()
    }
    static ITERATE: Symbol = Symbol::new("dl_iterate_phdr");
    // SAFETY: this is the function's type, with what its untyped pointer will be.
    let iterate = unsafe { ITERATE.find::<extern "C" fn(Visit, &mut Ask)>(Module::from_libc_on) }?;
    let mut answer = None;
    let mut has_answer = |module: &dl_phdr_info| {
        answer = ask(module);
        answer.is_some()
    };
    iterate(visit, &mut (&mut has_answer as Ask));
    answer
}

/// It counts those too that have been unloaded since.
pub fn modules_ever_loaded() -> u64 {
    find_in_modules(|module| Some(module.dlpi_adds)).unwrap_or(0)
}

/// Where a module's segments lie.
pub struct Segments {
    bias: usize,
    headers: &'static [Elf64_Phdr],
}

impl Segments {
    /// Those of the module that holds `address`.
    pub fn around(address: usize) -> Option<Self> {
        find_in_modules(|it| {
            let segments = Self {
                bias: it.dlpi_addr as usize,
                // SAFETY: the loader gives so many headers, which last as long as the module.
                headers: unsafe { slice::from_raw_parts(it.dlpi_phdr, it.dlpi_phnum.into()) },
            };
            segments.contains(address).then_some(segments)
        })
    }

    /// Whether the address is in what the module's file gave: its code or initialised data.
    pub fn contains(&self, address: usize) -> bool {
        (self.of_type(PT_LOAD, 0)).any(|range| range.contains(&address))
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

    /// Returns false if the slot cannot be written: the calls through it then go unseen.
    ///
    /// # Safety
    /// The slot is in this module, and `function` does what the one in it does.
    pub unsafe fn replace(&self, slot: *mut usize, function: usize) -> bool {
        let address = slot as usize;
        let is_data = self
            .of_type(PT_LOAD, PF_W)
            .any(|range| range.contains(&address));
        if !is_data || !slot.is_aligned() {
            return false;
        }
        // SAFETY: the page is the module's data, and gets back the protection that the loader gave
        // it: read-only from the page where RELRO starts to the last one that it fills.
        unsafe {
            let page_bytes = libc::getauxval(libc::AT_PAGESZ) as usize;
            let page_of = |address: usize| address & !(page_bytes - 1);
            let is_protected = (self.of_type(PT_GNU_RELRO, 0))
                .any(|range| (page_of(range.start)..page_of(range.end)).contains(&address));
            let protect = |mode| mprotect(page_of(address) as *mut c_void, page_bytes, mode);
            if is_protected && protect(MprotectFlags::READ | MprotectFlags::WRITE).is_err() {
                return false;
            }
            AtomicUsize::from_ptr(slot).store(function, Release);
            if is_protected {
                let _ = protect(MprotectFlags::READ);
            }
        }
        true
    }
}
