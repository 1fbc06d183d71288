//! 64-bit Arm, with the AAPCS64 calling convention.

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
pub(crate) const REGISTER_COUNT: usize = 32;
pub(crate) const FRAME_POINTER: Register = 29;
pub(crate) const STACK_POINTER: Register = 31;
const X30: Register = 30;
/// The register in which a call leaves its return address.
pub(crate) const LINK_REGISTER: Option<Register> = Some(X30);
/// The number under which tables describe the return address.
pub(crate) const RETURN_ADDRESS_COLUMN: u8 = X30;
/// One bit for each register that a call keeps: `x19` to `x29`, and `sp`.
pub(crate) const CALLEE_SAVED: u32 = 0xbff8_0000;
/// How much a call puts on the stack.
pub(crate) const CALL_PUSHES_BYTES: i32 = 0;
/// The most code that one cached rule can serve. All of it is decoded to check the table.
pub(crate) const BLOCK_BYTES: u64 = 64;
/// The length of a direct call.
pub(crate) const DIRECT_CALL_BYTES: u64 = 4;
pub(crate) const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// Whether a frame's caller starts right above the pair to which the frame pointer points.
pub(crate) const FRAME_RECORD_ENDS_FRAME: bool = false;

/// The tracked register that DWARF calls `register`.
pub(crate) fn tracked_register(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < REGISTER_COUNT).then_some(register.0 as Register)
}

/// The value of a register that is not tracked, but that an expression may name.
pub(crate) fn special_register(register: gimli::Register, frame: &Registers) -> Option<u64> {
    match register {
        gimli::AArch64::PC => Some(frame.pc()),
        gimli::AArch64::VG => Some(vector_length_bytes()? / 8),
        _ => None,
    }
}

/// The size of a frame with SVE registers depends on this. It is asked of the kernel because the
/// instruction that reads it faults on a processor without SVE.
fn vector_length_bytes() -> Option<u64> {
    const PR_SVE_GET_VL: i64 = 51;
    const PR_SVE_VL_LEN_MASK: u64 = 0xffff;
    let result: i64;
    // SAFETY: this request takes no pointer and changes nothing.
    unsafe {
        asm!("svc 0", in("x8") libc::SYS_prctl, inout("x0") PR_SVE_GET_VL => result, options(nostack));
    }
    Some(u64::try_from(result).ok()? & PR_SVE_VL_LEN_MASK)
}

/// A return address without the signature that pointer authentication put in its high bits.
#[inline(always)]
pub(crate) fn strip_signature(mut return_address: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes only x30, and is a no-op on older processors.
    unsafe {
        asm!("hint 7", inout("x30") return_address, options(pure, nomem, nostack, preserves_flags));
    }
    return_address
}

/// Starts to load a cache line, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) place, options(nostack, readonly, preserves_flags))
    };
}
