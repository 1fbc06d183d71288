//! A program may forbid itself things that a sample needs. We hear of it just before, and step back.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use crate::Local;
use crate::sys::SignalsBlocked;

/// A seccomp filter would kill the process for our system calls. Its children inherit that.
static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);

pub fn is_sandboxed() -> bool {
    IS_SANDBOXED.load(Relaxed)
}

pub fn set_sandboxed() {
    IS_SANDBOXED.store(true, Relaxed);
}

/// Whether this thread must make no system call that the program did not ask for.
#[inline]
pub fn forbids_system_calls() -> bool {
    // SAFETY: the kernel reads the selector too, at each system call.
    let selector = unsafe { Local::get().dispatch_selector.load(Relaxed).as_ref() };
    is_sandboxed() || selector.is_some_and(|selector| selector.load(Relaxed) != 0)
}

/// With syscall user dispatch, each of the thread's system calls may raise SIGSYS, even the return
/// from a handler. So it takes no samples from just before until it has no selector again.
pub fn disarm_for_dispatch() {
    set_armed(false);
}

/// # Safety
/// The selector lasts until it is replaced, or the thread ends.
pub unsafe fn set_dispatch_selector(selector: *const AtomicU8) {
    Local::get()
        .dispatch_selector
        .store(selector.cast_mut(), Relaxed);
    if selector.is_null() {
        set_armed(true);
    }
}

fn set_armed(is_armed: bool) {
    if let Some(thread) = Local::get().thread() {
        thread.set_armed(is_armed, &SignalsBlocked::begin());
    }
}

#[inline]
pub fn dispatch_selector() -> *const AtomicU8 {
    Local::get().dispatch_selector.load(Relaxed)
}

/// The child of a fork starts without.
pub fn reset_after_fork() {
    Local::get()
        .dispatch_selector
        .store(ptr::null_mut(), Relaxed);
}
