use std::mem::offset_of;

use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

use super::walk::{Call, Registers};
use hpprof_model::Architecture;

pub const ARCHITECTURE: Architecture = Architecture::Aarch64;

/// `mov x8, #139; svc #0`
pub const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

/// In the numbering of `asm/perf_regs.h`: x0 to x30, sp and pc.
pub const PERF_REGISTERS: u64 = (1 << 33) - 1;

/// A return address may be signed in its top bits.
const ADDRESS_BITS: u64 = u64::MAX >> 16;

pub fn from_perf(values: &[u64]) -> Option<Registers> {
    let [fp, link, sp, pc] = *values.get(29..)?.first_chunk()?;
    Some(Registers { pc, sp, fp, link })
}

pub fn from_ptrace(saved: &libc::user_regs_struct) -> Registers {
    let (pc, sp, [.., fp, link]) = (saved.pc, saved.sp, saved.regs);
    Registers { pc, sp, fp, link }
}

pub fn for_framehop(frame: Registers) -> UnwindRegsAarch64 {
    let mask = PtrAuthMask(ADDRESS_BITS);
    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, frame.link, frame.sp, frame.fp)
}

pub fn from_framehop(pc: u64, unwound: &UnwindRegsAarch64) -> Registers {
    let (sp, fp, link) = (unwound.sp(), unwound.fp(), unwound.lr());
    Registers { pc, sp, fp, link }
}

/// `sp` is the stack pointer after a handler has returned.
pub fn interrupted_by_signal(sp: u64, read: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let offset = size_of::<libc::siginfo_t>()
        + offset_of!(libc::ucontext_t, uc_mcontext)
        + offset_of!(libc::mcontext_t, regs);
    let saved = (0..33).map(|index| read(sp.checked_add(offset as u64 + 8 * index)?));
    from_perf(&saved.collect::<Option<Vec<_>>>()?)
}

/// GCC puts the record at the bottom of a frame, so the caller's is where its stack pointer is.
pub fn above_frame_record(_record: u64, saved_fp: u64, return_address: u64) -> Registers {
    let pc = return_address & ADDRESS_BITS;
    let (sp, fp, link) = (saved_fp, saved_fp, pc);
    Registers { pc, sp, fp, link }
}

/// A function that needs searching for is a leaf, which has no record of its own.
pub fn bytes_below_frame_record(_code: &[u8]) -> Option<u64> {
    None
}

/// `before` is the memory that ends at `return_address`. The record that is found is that of the
/// leaf's caller, whose address is not known, so the call's target says nothing.
pub fn call_before(_return_address: u64, before: [u8; 8]) -> Option<Call> {
    let instruction = (u64::from_le_bytes(before) >> 32) as u32;
    let (is_bl, is_blr) = (
        instruction >> 26 == 0b100101,
        instruction & 0xffff_fc1f == 0xd63f_0000,
    );
    (is_bl || is_blr).then_some(Call::Indirect)
}
