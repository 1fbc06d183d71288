//! x86-64, with the System V ABI.

mod context;
mod decode;
mod patterns;
mod tables;

pub(crate) use context::signal_frame_row;
pub(crate) use decode::decode;
pub(crate) use patterns::{
    ends_with_call, is_end_of_context, is_signal_return, long_branch, may_start_function, stub_slot,
};
pub(crate) use tables::{
    TABLES_COVER_PROLOGUES, UNUSUAL_SAVES, is_entering_handler, trusted_range,
};

use core::arch::asm;

use crate::Registers;
use crate::row::Register;

/// How many registers are tracked. They have DWARF's numbers.
pub(crate) const REGISTER_COUNT: usize = 16;
pub(crate) const FRAME_POINTER: Register = 6;
pub(crate) const STACK_POINTER: Register = 7;
/// The register in which a call leaves its return address.
pub(crate) const LINK_REGISTER: Option<Register> = None;
/// The number under which tables describe the return address.
pub(crate) const RETURN_ADDRESS_COLUMN: u8 = 16;
/// One bit for each register that a call keeps: `rbx`, `rbp`, `rsp` and `r12` to `r15`.
pub(crate) const CALLEE_SAVED: u32 = 0xf0c8;
/// How much a call puts on the stack.
pub(crate) const CALL_PUSHES_BYTES: i32 = 8;
/// The most code that one cached rule can serve.
pub(crate) const BLOCK_BYTES: u64 = 256;
/// The length of a direct call.
pub(crate) const DIRECT_CALL_BYTES: u64 = 5;
pub(crate) const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// Whether a frame's caller starts right above the pair to which the frame pointer points.
pub(crate) const FRAME_RECORD_ENDS_FRAME: bool = true;

/// The tracked register that DWARF calls `register`.
pub(crate) fn tracked_register(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < REGISTER_COUNT).then_some(register.0 as Register)
}

/// The value of a register that is not tracked, but that an expression may name.
pub(crate) fn special_register(register: gimli::Register, frame: &Registers) -> Option<u64> {
    (register == gimli::X86_64::RA).then(|| frame.pc())
}

/// A return address without its signature, of which there is none here.
#[inline(always)]
pub(crate) fn strip_signature(return_address: u64) -> u64 {
    return_address
}

/// Starts to load a cache line, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe { asm!("prefetcht0 [{}]", in(reg) place, options(nostack, readonly, preserves_flags)) };
}
