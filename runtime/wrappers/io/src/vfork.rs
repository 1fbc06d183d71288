//! Tells whether this is a child that has its parent's memory, and so our tables, but descriptors and
//! a working directory of its own. Asking the kernel every time would cost as much as a small call.

use core::arch::naked_asm;
use core::cell::Cell;

use hprun_wrappers::{Symbol, runtime};
use rustix::process::getpid;

// From just before such a child starts until its parent is seen again: the parent's pid.
per_thread!(fn parent() -> &Cell<i32>);

pub fn is_measured_and_no_child() -> bool {
    if !runtime::is_measured() {
        return false;
    }
    if parent().get() != 0 && parent().get() == getpid().as_raw_pid() {
        parent().set(0);
    }
    parent().get() == 0
}

pub fn reset_after_fork() {
    parent().set(0);
}

fn expect_child() {
    if is_measured_and_no_child() {
        parent().set(getpid().as_raw_pid());
    }
}

/// It must leave no frame, since the child returns first and overwrites it.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn vfork() {
    extern "C" fn prepare() -> usize {
        static NEXT: Symbol = Symbol::new("vfork");
        expect_child();
        NEXT.next() as usize
    }
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rax; .cfi_adjust_cfa_offset 8",
        "call {}",
        "pop rcx; .cfi_adjust_cfa_offset -8",
        "jmp rax",
        ".cfi_endproc",
        sym prepare,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "str x30, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x30, -16",
        "bl {}",
        "ldr x30, [sp], 16; .cfi_adjust_cfa_offset -16; .cfi_restore x30",
        "mov x16, x0",
        "br x16",
        ".cfi_endproc",
        sym prepare,
    );
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    a: usize,
    b: usize,
    flags: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) -> usize {
    type Clone = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
    static NEXT: Symbol = Symbol::new("clone");
    if flags as libc::c_int & (libc::CLONE_VM | libc::CLONE_FILES) == libc::CLONE_VM {
        expect_child();
    }
    // SAFETY: libc's function reads all seven arguments, however many it was given.
    unsafe {
        core::mem::transmute::<hprun_wrappers::Function, Clone>(NEXT.next())(
            a, b, flags, d, e, f, g,
        )
    }
}
