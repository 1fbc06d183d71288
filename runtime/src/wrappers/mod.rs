//! The functions that the library exports. Each takes and returns what libc's of that name does,
//! and its caller keeps the promises that libc asks for.

mod actions;
mod confinement;
pub mod control;
mod exec;
mod lifetime;
mod masks;
mod notifications;
mod signal_waits;
pub mod threads;

use hprun_sampler::sys::SignalSet;
use libc::{c_int, sigset_t};

fn errno() -> c_int {
    // SAFETY: libc gives the address of this thread's `errno`.
    unsafe { *libc::__errno_location() }
}

/// Sets `errno` and returns -1.
pub fn fail(errno: c_int) -> c_int {
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    -1
}

/// The word of a `sigset_t` that the kernel uses.
fn word_of(set: &sigset_t) -> SignalSet {
    // SAFETY: a `sigset_t` is an array of words.
    unsafe { *core::ptr::from_ref(set).cast() }
}

fn set_word(set: &mut sigset_t, word: SignalSet) {
    // SAFETY: as above.
    unsafe { *core::ptr::from_mut(set).cast() = word };
}

fn sigset_of(word: SignalSet) -> sigset_t {
    // SAFETY: as above, so zero is valid.
    let mut set = unsafe { core::mem::zeroed() };
    set_word(&mut set, word);
    set
}
