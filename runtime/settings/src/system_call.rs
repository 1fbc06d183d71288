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

/// Runs `function` in a child that shares our memory, and returns its pid when it has called exec or
/// ended. Its end sends `signal`. Before glibc 2.25, libc's `clone` would overwrite this thread's id.
///
/// # Safety
/// Every signal is blocked, and `function` makes only system calls. `top` ends an unused stack that
/// is aligned to 16 bytes and large enough.
pub unsafe fn vfork_on<T>(
    top: *mut u8,
    signal: i32,
    function: unsafe extern "C" fn(*mut T) -> !,
    argument: *mut T,
) -> isize {
    let flags = (libc::CLONE_VM | libc::CLONE_VFORK | signal) as isize;
    let result;
    // SAFETY: for the parent this is a system call. The child never leaves the block.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r12",
            "call r13",
            "2:",
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") flags, in("rsi") top, in("r12") argument, in("r13") function,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            "cbnz x0, 2f",
            "mov x0, x9",
            "blr x10",
            "2:",
            in("x8") libc::SYS_clone,
            inlateout("x0") flags => result,
            in("x1") top, in("x9") argument, in("x10") function,
            options(nostack),
        );
    }
    result
}
