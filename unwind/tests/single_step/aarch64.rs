//! Stepping by breakpoints, as a program here cannot step itself and qemu has no ptrace.

use libc::ucontext_t;

const BREAKPOINT: u32 = 0xd420_0000;

/// Flags that add what this architecture has against attacks on return addresses.
pub const HARDENING: &str = "-mbranch-protection=pac-ret+leaf+bti";

/// framehop believes the wrong tables of clang's prologues and epilogues and of lazy binding.
pub fn suits_framehop(build: &str) -> bool {
    build.starts_with("gcc") && build.contains("-fno-plt")
}

#[inline(always)]
pub fn trap() {
    // SAFETY: this only raises SIGTRAP, whose handler moves past it.
    unsafe { std::arch::asm!("brk 1") };
}

#[derive(Default)]
pub struct Stepper {
    /// The addresses of the breakpoints, or 0, and the instructions that they replaced.
    planted: [(u64, u32); 2],
    return_address: Option<u64>,
}

impl Stepper {
    /// Takes a trap. Gives the return address if the instruction that was stepped made a call.
    pub fn arrive(&mut self, context: &mut ucontext_t) -> Option<u64> {
        if self.planted[0].0 == 0 {
            context.uc_mcontext.pc += 4;
        }
        for (address, original) in &mut self.planted {
            if *address != 0 {
                patch(std::mem::take(address), *original);
            }
        }
        self.return_address.take()
    }

    /// Asks for a trap after the next instruction.
    pub fn step(&mut self, context: &mut ucontext_t) {
        let saved = &context.uc_mcontext;
        // SAFETY: this is the instruction that is about to run.
        let word = unsafe { *(saved.pc as *const u32) };
        let relative = |low: u32, bits: u32| {
            let offset = ((word << (32 - low - bits)) as i32) >> (32 - bits);
            saved.pc.wrapping_add_signed(4 * i64::from(offset))
        };
        let next = saved.pc + 4;
        let (first, second) = match word >> 24 {
            0x14..=0x17 | 0x94..=0x97 => (relative(0, 26), 0),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => (next, relative(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => (next, relative(5, 14)),
            0xd6 => (
                saved.regs[((word >> 5) as usize % 32).min(30)] & (u64::MAX >> 16),
                0,
            ),
            _ => (next, 0),
        };
        let is_call = word >> 26 == 0b100101 || word >> 16 == 0xd63f;
        self.return_address = is_call.then_some(next);
        let targets = [first, if second == first { 0 } else { second }];
        for address in targets.into_iter().filter(|&address| address != 0) {
            make_writable(address);
        }
        self.planted = targets.map(|address| {
            (
                address,
                if address == 0 {
                    0
                } else {
                    patch(address, BREAKPOINT)
                },
            )
        });
    }
}

fn make_writable(address: u64) {
    // SAFETY: this only adds a permission to a page of code.
    unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as u64 - 1);
        let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        assert_eq!(libc::mprotect(page as *mut _, 4, all), 0);
    }
}

fn patch(address: u64, instruction: u32) -> u32 {
    // SAFETY: `make_writable` was called for the address, and no other thread is running.
    unsafe {
        let original = (address as *mut u32).replace(instruction);
        std::arch::asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", "dsb ish", "isb", in(reg) address);
        original
    }
}
