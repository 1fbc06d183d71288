//! The part of a process's CPU time that no followed thread has: the work of starting the process
//! and of starting and ending its threads, and threads that passed our `pthread_create` by.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sys::{self, CpuClock, THIS_THREAD};
use crate::warning::has_warned;
use crate::{FILE, Problem, pause};

/// What a followed thread may spend after we have last read its clock.
const THREAD_EXIT_NS: u64 = 500_000;
const NOTABLE_NS: u64 = 20_000_000;
/// Coarse, so that the ranks of a job say the same.
const STEP_PERCENT: u64 = 10;

static STARTED_NS: AtomicU64 = AtomicU64::new(0);
/// What the process's clock has kept of threads from before an exec.
static OF_EARLIER_THREADS_NS: AtomicU64 = AtomicU64::new(0);
static OF_ENDED_THREADS_NS: AtomicU64 = AtomicU64::new(0);
/// What new threads have spent before their start functions, and is still to be charged.
static OF_STARTS_NS: AtomicU64 = AtomicU64::new(0);
/// The most that can be due to the ends of threads, and is still to be charged.
static OF_EXITS_NS: AtomicU64 = AtomicU64::new(0);
/// What `settle` has found so far: in the ends of threads, and in threads that we never saw.
static IN_EXITS_NS: AtomicU64 = AtomicU64::new(0);
static UNSEEN_NS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Unfollowed {
    pub start_and_exit_ns: u64,
    pub unseen_threads_ns: u64,
}

/// Returns the CPU time that it took to start this program, or this child of a fork.
pub(super) fn begin_process(thread_ns: u64) -> u64 {
    let process_ns = sys::process_cpu_ns();
    STARTED_NS.store(sys::monotonic_ns(), Relaxed);
    OF_EARLIER_THREADS_NS.store(process_ns.saturating_sub(thread_ns), Relaxed);
    let sums = [&OF_ENDED_THREADS_NS, &OF_STARTS_NS, &OF_EXITS_NS];
    for sum in sums.into_iter().chain([&IN_EXITS_NS, &UNSEEN_NS]) {
        sum.store(0, Relaxed);
    }
    let Some(header) = FILE.header() else {
        return 0;
    };
    if header.threads_started.load(Relaxed) == 0 {
        (header.earlier_children_cpu_ns).store(sys::children_cpu_ns(), Relaxed);
    }
    process_ns.saturating_sub(header.charged_cpu_ns.swap(process_ns, Relaxed))
}

pub(super) fn begin_thread(thread_ns: u64) {
    OF_STARTS_NS.fetch_add(thread_ns, Relaxed);
}

pub(super) fn end_thread() {
    OF_ENDED_THREADS_NS.fetch_add(CpuClock::Exact.read(THIS_THREAD), SeqCst);
    OF_EXITS_NS.fetch_add(THREAD_EXIT_NS, Relaxed);
}

/// The rest of its time will pass for that of a thread that we never saw.
pub(super) fn give_up_thread(accounted_ns: u64) {
    OF_ENDED_THREADS_NS.fetch_add(accounted_ns, SeqCst);
}

/// How long threads that are gone have been sampled, one after another. Without it, a long run of
/// threads that each last seconds would never lower its rate.
pub(super) fn inherited_ns() -> u64 {
    let age_ns = sys::monotonic_ns().saturating_sub(STARTED_NS.load(Relaxed));
    OF_ENDED_THREADS_NS.load(Relaxed).min(age_ns)
}

/// Returns what has come about since the last call. `of_live_threads_ns` sums their clocks.
pub(super) fn settle(of_live_threads_ns: impl FnOnce() -> u64) -> Option<Unfollowed> {
    // In this order, a thread that runs or ends meanwhile is not taken for one that we never saw.
    let process_ns = sys::process_cpu_ns();
    let live_ns = of_live_threads_ns();
    let known = [&OF_ENDED_THREADS_NS, &OF_EARLIER_THREADS_NS];
    let known = known.into_iter().chain([&IN_EXITS_NS, &UNSEEN_NS]);
    let known_ns = live_ns + known.map(|sum| sum.load(SeqCst)).sum::<u64>();
    let rest_ns = process_ns.saturating_sub(known_ns);
    let exits_ns = rest_ns.min(OF_EXITS_NS.swap(0, Relaxed));
    IN_EXITS_NS.fetch_add(exits_ns, Relaxed);
    UNSEEN_NS.fetch_add(rest_ns - exits_ns, Relaxed);

    let header = FILE.header()?;
    header.charged_cpu_ns.store(known_ns + rest_ns, Relaxed);
    // Nothing tells how much of either came while sampling was on.
    if pause::has_been_paused() {
        header.children_cpu_ns.store(0, Relaxed);
        return None;
    }
    (header.children_cpu_ns).store(sys::children_cpu_ns(), Relaxed);
    Some(Unfollowed {
        start_and_exit_ns: exits_ns + OF_STARTS_NS.swap(0, Relaxed),
        unseen_threads_ns: rest_ns - exits_ns,
    })
}

/// The share of the process's CPU time that `settle` has found in threads that we never saw, if it
/// is worth a warning of its own.
pub fn unfollowed_percent() -> Option<u64> {
    let unseen_ns = UNSEEN_NS.load(Relaxed);
    if unseen_ns < NOTABLE_NS || has_warned(Problem::NoMemory) {
        return None;
    }
    let steps = (100 * unseen_ns / sys::process_cpu_ns().max(1) + STEP_PERCENT / 2) / STEP_PERCENT;
    (steps > 0).then_some(steps * STEP_PERCENT)
}
