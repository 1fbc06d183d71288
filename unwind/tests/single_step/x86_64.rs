//! Stepping by the processor's trap flag.

use libc::ucontext_t;

const TRAP_FLAG: i64 = 0x100;

/// Flags that add what this architecture has against attacks on return addresses.
pub const HARDENING: &str = "-fcf-protection=full";

pub fn suits_framehop(_build: &str) -> bool {
    true
}

#[inline(always)]
pub fn trap() {
    // SAFETY: this only raises SIGTRAP, which has a handler.
    unsafe { std::arch::asm!("int3") };
}

#[derive(Default)]
pub struct Stepper {
    previous_pc: u64,
    previous_sp: u64,
}

impl Stepper {
    /// Takes a trap. Gives the return address if the instruction that was stepped made a call.
    pub fn arrive(&mut self, context: &mut ucontext_t) -> Option<u64> {
        let saved = &mut context.uc_mcontext.gregs;
        saved[libc::REG_EFL as usize] &= !TRAP_FLAG;
        let [pc, sp] = [libc::REG_RIP, libc::REG_RSP].map(|index| saved[index as usize] as u64);
        // SAFETY: this is the top of a live stack.
        let top = unsafe { *(sp as *const u64) };
        let follows = (1..=15).contains(&top.wrapping_sub(self.previous_pc));
        let is_call = sp + 8 == self.previous_sp && follows && pc != top;
        (self.previous_pc, self.previous_sp) = (pc, sp);
        is_call.then_some(top)
    }

    /// Asks for a trap after the next instruction.
    pub fn step(&mut self, context: &mut ucontext_t) {
        context.uc_mcontext.gregs[libc::REG_EFL as usize] |= TRAP_FLAG;
    }
}
