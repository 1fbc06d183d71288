//! Rust's precompiled libraries name a personality routine, which nothing defines without std, and
//! the loader refuses a library that lacks it. Ours is hidden, so that it replaces no program's.

extern "C" fn continue_unwinding() -> libc::c_int {
    const URC_CONTINUE_UNWIND: libc::c_int = 8;
    URC_CONTINUE_UNWIND
}

core::arch::global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    ".set rust_eh_personality, {}",
    sym continue_unwinding,
);
