//! A seccomp filter may answer `perf_event_open` by killing the caller.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use rustix::process::DumpableBehavior;

use crate::sys::{self, address};

const UNKNOWN: u8 = 0;
const NO_FILTER: u8 = 1;
const UNTRIED_FILTER: u8 = 2;
const HARMLESS_FILTER: u8 = 3;
const DEADLY_FILTER: u8 = 4;

static AT_START: AtomicU8 = AtomicU8::new(UNKNOWN);

pub(super) fn note_filter_at_start() {
    if AT_START.load(Relaxed) == UNKNOWN {
        let state = if has_filter() {
            UNTRIED_FILTER
        } else {
            NO_FILTER
        };
        AT_START.store(state, Relaxed);
    }
}

/// A filter that the process inherited, as in a container, is tried once in a child. One that the
/// program has installed since makes a sandbox, in which even that child might be fatal.
pub(super) fn is_perf_event_safe_to_try() -> bool {
    match AT_START.load(Relaxed) {
        UNTRIED_FILTER => {
            let survives = child_survives_the_call();
            let state = if survives {
                HARMLESS_FILTER
            } else {
                DEADLY_FILTER
            };
            AT_START.store(state, Relaxed);
            survives
        }
        HARMLESS_FILTER => true,
        DEADLY_FILTER => false,
        _ => !has_filter(),
    }
}

fn has_filter() -> bool {
    // SAFETY: the call takes no pointer.
    let mode = unsafe { sys::call(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) };
    mode.is_ok_and(|mode| mode != 0)
}

/// The child sends no SIGCHLD, which also hides it from the program's `wait`.
fn child_survives_the_call() -> bool {
    let mut status = -1;
    // SAFETY: the child has its own copy of memory and only makes system calls until it exits.
    // The kernel refuses the null attributes, and `status` is a live `int`.
    unsafe {
        let Ok(child) = sys::call(libc::SYS_clone, [libc::CLONE_UNTRACED as usize]) else {
            return false;
        };
        if child == 0 {
            let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
            let _ = sys::call(libc::SYS_perf_event_open, [0]);
            let _ = sys::call(libc::SYS_exit, [0]);
        }
        let flags = libc::__WCLONE as u32 as usize;
        let _ = sys::call(libc::SYS_wait4, [child, address(&raw mut status), flags]);
    }
    status == 0
}
