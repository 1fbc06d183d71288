//! Room for one of the program's signals. As in the kernel, a second merges with the first.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::SignalInfo;

const EMPTY: u32 = 0;
const CHANGING: u32 = 1;
const FULL: u32 = 2;

/// All-zero bytes are an empty one.
#[repr(C)]
pub struct Held {
    state: AtomicU32,
    info: UnsafeCell<SignalInfo>,
}

// SAFETY: `info` is used only by the thread that has set `state` to `CHANGING`.
unsafe impl Sync for Held {}

impl Held {
    pub(super) const fn empty() -> Self {
        // SAFETY: it is made of integers.
        unsafe { core::mem::zeroed() }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.state.load(Relaxed) == FULL
    }

    pub fn put(&self, info: &SignalInfo) {
        if self.begin_change(EMPTY) {
            // SAFETY: this thread has set `CHANGING`.
            unsafe { *self.info.get() = *info };
            self.state.store(FULL, Release);
        }
    }

    pub fn take(&self) -> Option<SignalInfo> {
        // SAFETY: this thread has set `CHANGING`.
        let info = self
            .begin_change(FULL)
            .then(|| unsafe { *self.info.get() })?;
        self.state.store(EMPTY, Release);
        Some(info)
    }

    pub(super) fn clear(&self) {
        self.state.store(EMPTY, Relaxed);
    }

    fn begin_change(&self, from: u32) -> bool {
        self.state
            .compare_exchange(from, CHANGING, Acquire, Relaxed)
            .is_ok()
    }
}
