//! x86-64, with the System V ABI.

mod context;
mod patterns;

pub(crate) use context::signal_frame_row;
pub(crate) use patterns::{ends_with_call, is_signal_return};

use crate::row::Register;

/// How many registers are tracked. They have DWARF's numbers.
pub(crate) const REGISTER_COUNT: usize = 16;
pub(crate) const FRAME_POINTER: Register = 6;
pub(crate) const STACK_POINTER: Register = 7;
/// The register in which a call leaves its return address.
pub(crate) const LINK_REGISTER: Option<Register> = None;
/// DWARF's number for the program counter, as expressions use it.
pub(crate) const DWARF_PROGRAM_COUNTER: u16 = 16;
pub(crate) const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// Whether a frame's caller starts right above the pair to which the frame pointer points.
pub(crate) const FRAME_RECORD_ENDS_FRAME: bool = true;

/// The tracked register that DWARF calls `register`.
pub(crate) fn tracked_register(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < REGISTER_COUNT).then_some(register.0 as Register)
}

/// A return address without its signature, of which there is none here.
#[inline(always)]
pub(crate) fn strip_signature(return_address: u64) -> u64 {
    return_address
}
