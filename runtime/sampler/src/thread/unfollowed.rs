//! Notices CPU time in threads that we never saw start, since our `pthread_create` was passed by.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::pool;
use crate::Problem;
use crate::sys::{self, CpuClock, THIS_THREAD};
use crate::warning::has_warned;

/// What a followed thread may spend after we have last read its clock.
const THREAD_EXIT_NS: u64 = 500_000;
const NOTABLE_NS: u64 = 20_000_000;
/// Coarse, so that the ranks of a job say the same.
const STEP_PERCENT: u64 = 10;

/// The part of the process's clock that is due to threads that are gone, and that is no loss.
static OF_ENDED_THREADS_NS: AtomicU64 = AtomicU64::new(0);

/// The process's clock keeps the time of threads from before an exec.
pub(super) fn begin_process() {
    let of_others_ns = sys::process_cpu_ns().saturating_sub(CpuClock::Exact.read(THIS_THREAD));
    OF_ENDED_THREADS_NS.store(of_others_ns, Relaxed);
}

pub(super) fn end_thread() {
    OF_ENDED_THREADS_NS.fetch_add(CpuClock::Exact.read(THIS_THREAD) + THREAD_EXIT_NS, SeqCst);
}

/// Their share of the process's CPU time, if it is worth a warning of its own.
pub fn unfollowed_percent() -> Option<u64> {
    let process_ns = sys::process_cpu_ns();
    if process_ns < NOTABLE_NS || has_warned(Problem::NoMemory) {
        return None;
    }
    // In this order, a thread that ends meanwhile counts twice rather than not at all.
    let tids = pool::all()
        .map(|thread| thread.tid.load(Relaxed))
        .filter(|tid| *tid != 0);
    let live_ns: u64 = tids.map(|tid| CpuClock::Exact.read(tid)).sum();
    let missing_ns = process_ns.checked_sub(live_ns + OF_ENDED_THREADS_NS.load(SeqCst))?;
    let steps = (100 * missing_ns / process_ns + STEP_PERCENT / 2) / STEP_PERCENT;
    (missing_ns >= NOTABLE_NS && steps > 0).then_some(steps * STEP_PERCENT)
}
