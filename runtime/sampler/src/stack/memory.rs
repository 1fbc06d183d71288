//! Reads the program's memory without ever faulting.

use core::mem::MaybeUninit;
use core::ops::Range;

use hprun_unwind::{Memory, Module};

use super::{ModuleCache, registry};
use crate::sys;

/// The smallest page of any system.
const PAGE: u64 = 4096;

/// Where a thread's own stack lies. All between its stack pointer and `top` can be read.
#[derive(Clone, Copy, Default)]
pub struct StackBounds {
    top: u64,
    trusted_bytes: u64,
}

impl StackBounds {
    /// `top` is above every frame, and `size` is what the stack was given.
    pub fn new(top: u64, size: u64) -> Self {
        // Thread-local storage takes an unknown part of `size`, and another mapping may lie below.
        let trusted_bytes = size - (size / 2).min(256 << 10);
        Self { top, trusted_bytes }
    }

    /// How much of the stack is in use. It means nothing for a pointer into another stack.
    #[inline]
    pub(crate) fn bytes_above(self, sp: u64) -> u64 {
        self.top.wrapping_sub(sp)
    }

    /// How many bytes from a live stack pointer on can be read without asking the kernel.
    pub(crate) fn readable_above(self, sp: u64) -> u64 {
        match self.bytes_above(sp) {
            own if own <= self.trusted_bytes => own,
            _ => PAGE - sp % PAGE,
        }
    }
}

pub(super) struct ProcessMemory<'a> {
    /// A word can be read at each of the `readable_span` addresses from `readable_start`.
    readable_start: u64,
    readable_span: u64,
    modules: &'a mut ModuleCache,
}

impl<'a> ProcessMemory<'a> {
    #[inline]
    pub fn new(bounds: StackBounds, sp: u64, modules: &'a mut ModuleCache) -> Self {
        let used_bytes = bounds.bytes_above(sp);
        let is_own_stack = used_bytes <= bounds.trusted_bytes;
        Self {
            readable_start: sp,
            readable_span: if is_own_stack {
                used_bytes.saturating_sub(7)
            } else {
                0
            },
            modules,
        }
    }

    /// For coroutines, signal stacks and garbage, the kernel is asked once for each page.
    #[cold]
    fn probe(&mut self, address: u64) -> bool {
        let is_just_below = self.readable_start.wrapping_sub(address) <= PAGE;
        let start = address & !(PAGE - 1);
        if is_just_below && self.readable_span > 0 {
            // The red zone. Keep what is known above it.
            let is_readable = self.readable_start - start < PAGE || sys::is_readable(address);
            if is_readable {
                self.readable_span += self.readable_start - address;
                self.readable_start = address;
            }
            return is_readable;
        }
        let is_readable = sys::is_readable(address);
        if is_readable {
            (self.readable_start, self.readable_span) = (start, PAGE - 7);
        }
        is_readable
    }
}

impl Memory for ProcessMemory<'_> {
    #[inline(always)]
    fn read_word(&mut self, address: u64) -> Option<u64> {
        let is_known = address.wrapping_sub(self.readable_start) < self.readable_span;
        // SAFETY: the word is in the thread's own stack, or the kernel has just read its page.
        let read = || unsafe { (address as *const u64).read_unaligned() };
        (is_known || self.probe(address)).then(read)
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.modules.find(address).map(|loaded| loaded.module)
    }

    fn module_file(&mut self, module: &Module) -> Option<&[u8]> {
        registry::file_of(&self.modules.find(module.header_address())?)
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        read_code(address, buffer)
    }
}

/// For objects that lie here and there. The kernel is asked once a sample for each page.
pub(super) struct HeapMemory<'c> {
    stack: Range<u64>,
    /// One more than the number of each page that can be read, or of each block in `copies`.
    pages: [u64; 32],
    /// Set if the objects are another thread's, which may unmap them at any moment.
    pub copies: Option<&'c mut Copies>,
}

const BLOCK_WORDS: usize = 64;
pub(super) type Copies = MaybeUninit<[[u64; BLOCK_WORDS]; 32]>;

impl HeapMemory<'_> {
    #[inline]
    pub fn new(bounds: StackBounds, sp: u64) -> Self {
        Self {
            stack: sp..sp + bounds.readable_above(sp),
            pages: [0; _],
            copies: None,
        }
    }

    /// Has the kernel copy the block around an aligned address, once a sample.
    #[inline(never)]
    fn read_foreign_word(&mut self, address: u64) -> Option<u64> {
        const BYTES: usize = 8 * BLOCK_WORDS;
        let number = address / BYTES as u64;
        let blocks = self.copies.as_mut()?.as_mut_ptr();
        let block = blocks
            .cast::<[u64; BLOCK_WORDS]>()
            .wrapping_add(number as usize % 32);
        let known = &mut self.pages[number as usize % 32];
        if *known != number + 1 {
            *known = 0;
            let [to, from] = [block as usize, number as usize * BYTES].map(|at| [at, BYTES]);
            let (to, from) = (sys::address(&raw const to), sys::address(&raw const from));
            let arguments = [sys::tid() as usize, to, 1, from, 1];
            // SAFETY: the kernel writes one block of `copies`.
            let copied = unsafe { sys::call(libc::SYS_process_vm_readv, arguments) };
            *known = (copied == Ok(BYTES)).then_some(number + 1)?;
        }
        // SAFETY: the kernel has filled that block.
        Some(unsafe { (*block)[address as usize % BYTES / 8] })
    }
}

impl Memory for HeapMemory<'_> {
    #[inline]
    fn read_word(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            return None;
        }
        if self.copies.is_some() && !self.stack.contains(&address) {
            return self.read_foreign_word(address);
        }
        let page = address / PAGE;
        let known = &mut self.pages[page as usize % 32];
        if *known != page + 1 && !self.stack.contains(&address) {
            *known = sys::is_readable(address).then_some(page + 1)?;
        }
        // SAFETY: the word is aligned. It is in a live stack, or the kernel has just read its page.
        Some(unsafe { (address as *const u64).read_volatile() })
    }

    #[inline(always)]
    fn read_live_word(&mut self, address: u64) -> Option<u64> {
        if self.copies.is_some() {
            return self.read_word(address);
        }
        // SAFETY: the word is aligned, and in an object that is alive.
        Some(unsafe { (address as *const u64).read_volatile() })
    }

    fn module(&mut self, _: u64) -> Option<Module> {
        None
    }

    fn module_file(&mut self, _: &Module) -> Option<&[u8]> {
        None
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        read_code(address, buffer)
    }
}

/// Copies as much as can be read from `address` on, and returns how much that is.
pub(crate) fn read_code(address: u64, buffer: &mut [u8]) -> usize {
    for (index, byte) in buffer.iter_mut().enumerate() {
        let address = address.wrapping_add(index as u64);
        if (index == 0 || address.is_multiple_of(PAGE)) && !sys::is_readable(address & !7) {
            return index;
        }
        // SAFETY: the kernel has just read this page.
        *byte = unsafe { (address as *const u8).read_volatile() };
    }
    buffer.len()
}
