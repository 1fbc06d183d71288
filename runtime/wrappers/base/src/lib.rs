//! What every library of wrappers is built on. Such a library is preloaded
//! only for its own event: see `LIBRARIES` in `hprun_settings`.
//!
//! A wrapper may run in a signal handler, inside an allocator, or before any constructor, so it
//! never calls `malloc` or `dlsym`, nor waits long for a lock. Cancellation and C++ exceptions unwind through it, so it
//! holds nothing that needs dropping and calls only through `extern "C"` pointers: those get no
//! landing pad, where `extern "C-unwind"` would get one that aborts.

#![no_std]

// Only the `preload` profile makes the real libraries. Others, as for clippy, need std's panics.
#[cfg(not(panic = "abort"))]
extern crate std;

mod imports;
mod lock;
#[cfg(panic = "abort")]
mod memory_functions;
mod module;
mod per_thread;
pub mod runtime;
mod slots;
mod stdio;
mod stopwatch;
mod table;
mod wrap;

pub use imports::{Definition, Import, Importer};
pub use lock::Lock;
pub use module::Module;
pub use slots::{Segments, modules_ever_loaded};
pub use stdio::redirect_stdio;
pub use stopwatch::Stopwatch;
pub use table::{Pages, Table, mix};
pub use wrap::{Arguments, Function, Symbol};

#[cfg(panic = "abort")]
mod personality;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort takes nothing and is safe in a signal handler.
    unsafe { libc::abort() }
}
