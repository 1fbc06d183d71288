//! What differs between processors. Each file has the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

pub use hprun_unwind::prefetch;
pub use processor::*;

/// Starts to load so many cache lines from the start of `place`.
#[inline(always)]
pub fn prefetch_lines<T>(place: *const T, lines: usize) {
    (0..lines).for_each(|line| prefetch(place.wrapping_byte_add(64 * line)));
}

// `thread_local!` may allocate on its first use in a shared library. Initial-exec storage cannot.
core::arch::global_asm!(
    ".pushsection .tbss.hprun_local, \"awT\", @nobits",
    ".globl hprun_local",
    ".hidden hprun_local",
    ".type hprun_local, @tls_object",
    ".balign 8",
    "hprun_local: .zero {size}",
    ".popsection",
    size = const size_of::<crate::Local>(),
);

// A weak reference, because a `dlsym` that fails allocates and leaves an error for `dlerror`.
core::arch::global_asm!(
    ".pushsection .data.rel.ro.hprun_optional, \"aw\"",
    ".weak _dl_find_object",
    ".globl hprun_dl_find_object",
    ".hidden hprun_dl_find_object",
    ".balign 8",
    "hprun_dl_find_object: .quad _dl_find_object",
    ".popsection",
);
