//! What every thread has, measured or not. It comes out of the thread's stack, so it is small.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};

use crate::Thread;
use crate::arch::thread_local_address;
use crate::openmp::Member;
use crate::signal::Held;

/// All zero in a new thread.
#[repr(C)]
pub struct Local {
    thread: AtomicPtr<Thread>,
    pub(crate) openmp: AtomicPtr<Member>,
    /// A signal that the program sent to this thread, and has not yet been given.
    pub held: Held,
    /// A mapping that a vfork child may leave behind when it calls exec.
    pub exec_scratch: AtomicPtr<u8>,
    pub exec_scratch_bytes: AtomicUsize,
    /// See `stack::python_position`.
    pub(crate) python_bookmark: AtomicU64,
    /// See `confinement`.
    pub(crate) dispatch_selector: AtomicPtr<AtomicU8>,
    /// See `signal::mask`.
    pub(crate) stand_in_meaning: AtomicU8,
    /// The signal is really blocked, and sampling has stopped, until a signalfd is read.
    pub(crate) parked: AtomicBool,
    /// One of our signals, and none of the program's, ended a `sigsuspend` or the like.
    pub woken_for_nothing: AtomicBool,
}

impl Local {
    #[inline(always)]
    pub fn get() -> &'static Self {
        // SAFETY: the loader gives each thread these zeroed bytes for as long as it lives, and
        // every field is atomic.
        unsafe { &*(thread_local_address() as *const Self) }
    }

    /// Another thread's, which lies as far from its `pthread_t` as this thread's does.
    ///
    /// # Safety
    /// `other` has not been joined or, if detached, ended. `own` is `pthread_self()`.
    pub unsafe fn of(other: libc::pthread_t, own: libc::pthread_t) -> &'static Self {
        let address = thread_local_address().wrapping_add(other.wrapping_sub(own) as usize);
        // SAFETY: as in `get`, and the caller vouches for the thread.
        unsafe { &*(address as *const Self) }
    }

    #[inline(always)]
    pub fn thread(&self) -> Option<&'static Thread> {
        // SAFETY: a `Thread` is never unmapped.
        unsafe { self.thread.load(Relaxed).as_ref() }
    }

    pub(crate) fn set_thread(&self, thread: Option<&'static Thread>) {
        let pointer = thread.map_or(ptr::null(), ptr::from_ref);
        self.thread.store(pointer.cast_mut(), Relaxed);
    }
}
