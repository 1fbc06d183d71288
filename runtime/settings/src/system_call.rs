//! The system call instruction itself. libc's `syscall` sets `errno`, and the runtime wraps it.

use core::arch::asm;

/// Returns a negated `errno` on failure.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn syscall<const N: usize>(number: libc::c_long, given: [usize; N]) -> isize {
    let [a, b, c, d, e, f] = core::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    let result;
    // SAFETY: the kernel changes only the registers named here; the rest is the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
            options(nostack),
        );
    }
    result
}
