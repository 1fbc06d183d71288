//! `libhprun-waits.so`: says where threads wait, without ever signalling one that sleeps.
//!
//! It is preloaded after the runtime, and only for REALTIME. Each wrapper tells the runtime before
//! and after a call that may block, and the runtime charges the time off the CPU to that stack.
//!
//! A wrapper may run in a signal handler, inside an allocator, or before any constructor, so it
//! never allocates, locks or calls `dlsym`. Cancellation and C++ exceptions unwind through it, so it
//! holds nothing that needs dropping and calls only through `extern "C"` pointers: those get no
//! landing pad, where `extern "C-unwind"` would get one that aborts.

#![no_std]

// Only the `preload` profile makes the real library. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

#[macro_use]
mod wrap;

mod calls;
mod hooks;
mod module;
mod openmp;
mod slots;
mod stdio;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = redirect_inner_calls;

/// Catches the waits that no exported name leads to.
extern "C" fn redirect_inner_calls() {
    stdio::redirect();
    openmp::redirect();
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort takes nothing and is safe in a signal handler.
    unsafe { libc::abort() }
}
