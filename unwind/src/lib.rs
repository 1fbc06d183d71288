//! Registers in, frames and the reason for stopping out.
//!
//! The stack may be this process's or, through `hprun-remote`, another's. The former is walked in a
//! signal handler, so this crate allocates nothing, calls nothing in libc and treats every byte
//! that it reads as possibly wrong. `unwind/README.md` describes the method.

#![no_std]

mod analyze;
mod arch;
mod blocked;
mod cache;
mod cfi;
mod code;
mod describe;
mod elf;
mod expression;
mod fast_cfi;
mod generated;
mod index;
mod instruction;
mod landmarks;
mod module;
mod outer_frames;
mod previous_walk;
mod progress;
#[cfg(test)]
mod real_libraries;
mod registers;
mod row;
mod rule;
mod slow_path;
mod walk;

pub use arch::prefetch;
pub use module::Module;
pub use registers::Registers;
pub use walk::Unwinder;

/// What the unwinder needs from the process whose stack it walks.
pub trait Memory {
    /// The 8 bytes at `address`, or `None` if they cannot be read.
    ///
    /// Nearly every address is on the stack, at most 128 bytes below the stack pointer. But it can
    /// be any value at all, aligned or not.
    fn read_word(&mut self, address: u64) -> Option<u64>;

    /// As `read_word`, for an aligned word of an object that is known to be alive.
    #[inline]
    fn read_live_word(&mut self, address: u64) -> Option<u64> {
        self.read_word(address)
    }

    /// The loaded module that holds `address`. Asked only when no rule is cached for it.
    fn module(&mut self, address: u64) -> Option<Module>;

    /// The whole file from which `module` was loaded. Asked only for an address that the module's
    /// `.eh_frame_hdr` does not cover, and only when no rule is cached for it.
    fn module_file(&mut self, module: &Module) -> Option<&[u8]>;

    /// Copies memory that belongs to no module, such as generated code, from `address` into
    /// `buffer`. Returns how many bytes could be read from its start.
    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize;
}

/// A frame with its place on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    /// As [`Unwinder::walk`] gives it.
    pub address: u64,
    /// Zero if it is lost.
    pub sp: u64,
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Why the walk stopped short, or `None` if it reached the first frame of a thread or coroutine.
    pub broken: Option<Break>,
    /// Whether a caller was guessed, as from a frame pointer, so that a frame may be missing.
    pub guessed: bool,
}

/// Why the caller of the last frame could not be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Break {
    /// The code is in a module, but no table, instruction or frame pointer leads out of it.
    NoUnwindInfo,
    /// The code is in no module, and no instruction or frame pointer leads out of it.
    UnknownCode,
    /// The rule cannot be evaluated, or needs a register whose value is lost.
    BadRule,
    /// The rule leads to memory that cannot be read.
    UnreadableStack,
    /// The rule leads to a word that is not a return address.
    BadReturnAddress,
    /// The rules go round in a circle.
    NoProgress,
}
