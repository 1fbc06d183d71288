//! Thread-local storage. Rust's own may allocate on its first use in a shared library, and
//! initial-exec storage cannot.

/// Defines a function that gives the calling thread's own value. It starts as all-zero bytes, which
/// must be a valid one, and takes its room from every thread's stack.
#[macro_export]
macro_rules! per_thread {
    ($visibility:vis fn $name:ident() -> &$type:ty) => {
        core::arch::global_asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            concat!(".globl hprun_", stringify!($name)),
            concat!(".hidden hprun_", stringify!($name)),
            concat!(".type hprun_", stringify!($name), ", @tls_object"),
            ".balign {alignment}",
            concat!("hprun_", stringify!($name), ": .zero {size}"),
            ".popsection",
            alignment = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );

        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            let address: *const $type;
            // SAFETY: this reads only the thread pointer and the offset that the loader filled in.
            // The loader gives each thread those bytes for as long as it lives.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                core::arch::asm!(
                    "mov {0}, fs:[0]",
                    concat!("add {0}, [rip + hprun_", stringify!($name), "@gottpoff]"),
                    out(reg) address,
                    options(nostack, pure, readonly),
                );
                #[cfg(target_arch = "aarch64")]
                core::arch::asm!(
                    concat!("adrp {0}, :gottprel:hprun_", stringify!($name)),
                    concat!("ldr {0}, [{0}, :gottprel_lo12:hprun_", stringify!($name), "]"),
                    "mrs {1}, tpidr_el0",
                    "add {0}, {0}, {1}",
                    out(reg) address,
                    out(reg) _,
                    options(nostack, pure, readonly),
                );
                &*address
            }
        }
    };
}
