//! A lock that gives up rather than hang the program. Its holder may have been interrupted by a
//! signal handler, stopped by a garbage collector, or left behind by `longjmp`.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::thread::{Timespec, nanosleep};

const SPINS: u32 = 400;
/// With the kernel's slack, about a second in all.
const SLEEPS: u32 = 10_000;
const SLEEP: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000,
};
/// Set in `holder` by a thread that has given up, so that no other waits as long again.
const STUCK: usize = 1;

pub struct Lock<T> {
    /// A `pthread_t`, or zero.
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only while the lock is held.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            holder: AtomicUsize::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// `None` if this thread holds the lock already, or another has held it for a second.
    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: it takes the lock.
        unsafe { self.with_unless_alone(false, action) }
    }

    /// As `with`, but it spares a thread that is alone the cost of the lock.
    ///
    /// # Safety
    /// If `is_alone`, nothing else uses the value meanwhile.
    #[inline(always)]
    pub unsafe fn with_unless_alone<R>(
        &self,
        is_alone: bool,
        action: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        if !is_alone {
            self.acquire()?;
        }
        // SAFETY: the lock is held, or the caller vouches that none is needed.
        let result = action(unsafe { &mut *self.value.get() });
        if !is_alone {
            self.holder.store(0, Release);
        }
        Some(result)
    }

    #[inline]
    fn acquire(&self) -> Option<()> {
        // SAFETY: it takes nothing, and only reads the thread pointer.
        let own = unsafe { libc::pthread_self() } as usize;
        self.take(own).map_or_else(|_| self.wait(own), |_| Some(()))
    }

    #[inline]
    fn take(&self, own: usize) -> Result<usize, usize> {
        self.holder.compare_exchange(0, own, Acquire, Relaxed)
    }

    #[cold]
    fn wait(&self, own: usize) -> Option<()> {
        for attempt in 0..SPINS + SLEEPS {
            match self.holder.load(Relaxed) {
                0 if self.take(own).is_ok() => return Some(()),
                holder if holder == own || holder & STUCK != 0 => return None,
                _ if attempt < SPINS => core::hint::spin_loop(),
                _ => drop(nanosleep(&SLEEP)),
            }
        }
        let mark = |holder| (holder != 0).then_some(holder | STUCK);
        let _ = self.holder.fetch_update(Relaxed, Relaxed, mark);
        None
    }

    /// Starts again with a new value. The old one is leaked if it may be half changed.
    ///
    /// # Safety
    /// The caller is the only thread of a fork's child.
    pub unsafe fn reset_after_fork(&self, value: T) {
        // SAFETY: the caller's promise.
        let old = unsafe { self.value.get().replace(value) };
        if self.holder.swap(0, Relaxed) != 0 {
            core::mem::forget(old);
        }
    }
}
