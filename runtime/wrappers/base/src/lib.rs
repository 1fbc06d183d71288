//! What every library of wrappers is built on. Such a library is preloaded after the runtime, and
//! only for its own event: see `LIBRARIES` in `hprun_settings`.
//!
//! A wrapper may run in a signal handler, inside an allocator, or before any constructor, so it
//! never allocates, locks or calls `dlsym`. Cancellation and C++ exceptions unwind through it, so it
//! holds nothing that needs dropping and calls only through `extern "C"` pointers: those get no
//! landing pad, where `extern "C-unwind"` would get one that aborts.

#![no_std]

// Only the `preload` profile makes the real libraries. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

mod imports;
mod module;
mod slots;
mod wrap;

pub use imports::{Definition, Import, Importer};
pub use module::Module;
pub use slots::{Segments, modules_ever_loaded};
pub use wrap::{Arguments, Function, Symbol};

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort takes nothing and is safe in a signal handler.
    unsafe { libc::abort() }
}
