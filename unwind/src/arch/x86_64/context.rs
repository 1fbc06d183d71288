//! Where registers come from: a signal's context, or the calling thread.

use core::mem::offset_of;

use super::{REGISTER_COUNT, STACK_POINTER};
use crate::Registers;
use crate::row::{Cfa, Location, Origin, Row};

/// Each register's index in `mcontext_t::gregs`, in DWARF's order.
const CONTEXT_INDEX: [libc::c_int; REGISTER_COUNT] = [
    libc::REG_RAX,
    libc::REG_RDX,
    libc::REG_RCX,
    libc::REG_RBX,
    libc::REG_RSI,
    libc::REG_RDI,
    libc::REG_RBP,
    libc::REG_RSP,
    libc::REG_R8,
    libc::REG_R9,
    libc::REG_R10,
    libc::REG_R11,
    libc::REG_R12,
    libc::REG_R13,
    libc::REG_R14,
    libc::REG_R15,
];
const RCX: u8 = 2;

impl Registers {
    /// The registers of the code that a signal interrupted.
    #[inline]
    pub fn from_context(context: &libc::ucontext_t) -> Self {
        let saved = |index: libc::c_int| context.uc_mcontext.gregs[index as usize] as u64;
        Self::interrupted_at(saved(libc::REG_RIP), CONTEXT_INDEX.map(saved))
    }

    /// The registers of the calling function, which must not return before they are walked.
    #[inline(always)]
    pub fn current() -> Self {
        let mut values = [0; REGISTER_COUNT];
        let pc;
        // SAFETY: this only stores the callee-saved registers into `values`, which has room.
        unsafe {
            core::arch::asm!(
                "mov [rdi + 8 * 3], rbx",
                "mov [rdi + 8 * 6], rbp",
                "mov [rdi + 8 * 7], rsp",
                "mov [rdi + 8 * 12], r12",
                "mov [rdi + 8 * 13], r13",
                "mov [rdi + 8 * 14], r14",
                "2: mov [rdi + 8 * 15], r15",
                "lea rax, [rip + 2b]",
                in("rdi") values.as_mut_ptr(),
                out("rax") pc,
                options(nostack, preserves_flags),
            );
        }
        Self::interrupted_at(pc, values)
    }

    /// Whether the thread was interrupted as it came back from a system call.
    ///
    /// `read_code` is [`Memory::read_code`](crate::Memory::read_code), which x86-64 does not need:
    /// `syscall` leaves the address of the next instruction in `rcx`.
    #[inline]
    pub fn follows_system_call(&self, _read_code: impl FnOnce(u64, &mut [u8]) -> usize) -> bool {
        // A call that is to be restarted has been wound back by the length of `syscall`.
        self.get(RCX)
            .is_some_and(|next| matches!(next.wrapping_sub(self.pc()), 0 | 2))
    }
}

/// The way out of a signal trampoline, whose stack pointer points to the kernel's `ucontext_t`.
pub(crate) fn signal_frame_row() -> Row {
    let offset = |index| offset_of!(libc::ucontext_t, uc_mcontext) as i32 + 8 * index;
    let saved = |index| Location::AtRegister(STACK_POINTER, offset(index));
    let cfa = Cfa::Loaded(STACK_POINTER, offset(libc::REG_RSP), 0);
    let mut row = Row::new(Origin::SignalFrame, cfa, saved(libc::REG_RIP));
    row.registers = CONTEXT_INDEX.map(saved);
    row
}
