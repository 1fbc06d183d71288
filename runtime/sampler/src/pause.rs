//! Whether sampling is on, and a clock that runs only while it is.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys;

/// One word, so that any thread may switch at any time. With `PAUSED` set, the rest is what the
/// clock stopped at; without, it is how far the clock is behind the monotonic one.
static STATE: AtomicU64 = AtomicU64::new(0);
const PAUSED: u64 = 1 << 63;

#[inline]
pub fn is_paused() -> bool {
    STATE.load(Relaxed) & PAUSED != 0
}

pub(crate) fn has_been_paused() -> bool {
    STATE.load(Relaxed) != 0
}

#[inline(always)]
pub(crate) fn prefetch() {
    crate::arch::prefetch(&STATE);
}

/// Turns sampling off or on, for every thread.
pub fn set_paused(paused: bool) {
    let _ = STATE.fetch_update(Relaxed, Relaxed, |state| {
        let other = sys::monotonic_ns().saturating_sub(state & !PAUSED);
        (paused != (state & PAUSED != 0)).then_some(other | if paused { PAUSED } else { 0 })
    });
}

/// The monotonic clock, less the time for which sampling has been off.
#[inline]
pub(crate) fn active_ns(monotonic_ns: u64) -> u64 {
    match STATE.load(Relaxed) {
        state if state & PAUSED != 0 => state & !PAUSED,
        behind_ns => monotonic_ns.saturating_sub(behind_ns),
    }
}
