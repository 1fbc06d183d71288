//! Where registers come from: a signal's context, or the calling thread.

use core::mem::offset_of;

use super::patterns::SVC_0;
use super::{REGISTER_COUNT, STACK_POINTER};
use crate::Registers;
use crate::row::{Cfa, Location, Origin, Row};

impl Registers {
    /// The registers of the code that a signal interrupted.
    #[inline]
    pub fn from_context(context: &libc::ucontext_t) -> Self {
        let saved = &context.uc_mcontext;
        let values = core::array::from_fn(|index| *saved.regs.get(index).unwrap_or(&saved.sp));
        Self::interrupted_at(saved.pc, values)
    }

    /// The registers of the calling function, which must not return before they are walked.
    #[inline(always)]
    pub fn current() -> Self {
        let mut values = [0; REGISTER_COUNT];
        let pc;
        // SAFETY: this only stores the callee-saved registers into `values`, which has room.
        unsafe {
            core::arch::asm!(
                "stp x19, x20, [x0, 8 * 19]",
                "stp x21, x22, [x0, 8 * 21]",
                "stp x23, x24, [x0, 8 * 23]",
                "stp x25, x26, [x0, 8 * 25]",
                "stp x27, x28, [x0, 8 * 27]",
                "stp x29, x30, [x0, 8 * 29]",
                "mov x1, sp",
                "str x1, [x0, 8 * 31]",
                "adr x1, .",
                in("x0") values.as_mut_ptr(),
                out("x1") pc,
                options(nostack, preserves_flags),
            );
        }
        Self::interrupted_at(pc, values)
    }

    /// Whether the thread was interrupted as it came back from a system call.
    ///
    /// `read_code` is [`Memory::read_code`](crate::Memory::read_code).
    #[inline]
    pub fn follows_system_call(&self, read_code: impl FnOnce(u64, &mut [u8]) -> usize) -> bool {
        // A call that is to be restarted has been wound back to its `svc`.
        let mut words = [[0; 4]; 2];
        read_code(self.pc().wrapping_sub(4), words.as_flattened_mut());
        words.map(u32::from_le_bytes).contains(&SVC_0)
    }
}

/// The way out of a signal trampoline, whose stack pointer points to the kernel's `siginfo_t` and
/// `ucontext_t`. There, `sp` and `pc` follow `x30`.
pub(crate) fn signal_frame_row() -> Row {
    const X0: usize = size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext.regs);
    let offset = |index: usize| (X0 + 8 * index) as i32;
    let saved = |index| Location::AtRegister(STACK_POINTER, offset(index));
    let cfa = Cfa::Loaded(STACK_POINTER, offset(STACK_POINTER.into()), 0);
    let mut row = Row::new(Origin::SignalFrame, cfa, saved(REGISTER_COUNT));
    row.registers = core::array::from_fn(saved);
    row
}
