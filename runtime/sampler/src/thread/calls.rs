//! A thread's wrapped calls, as far as they can be followed without a lock.
//!
//! A program may make a million such calls a second, and most never leave the CPU. Walking the stack
//! means blocking signals, which costs several times as much as such a call. So a call is only
//! timed here, and gets a walk when it has waited enough to be worth one.
//!
//! Only the thread itself writes these fields, but a signal handler may come between any two steps.
//! At worst that leaves one wait unplaced.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use hprun_profile::ThreadRecord;

use super::callers::Callers;
use crate::StackBounds;
use crate::pause::{active_ns, is_paused};
use crate::stack::python_position;
use crate::sys::{self, CpuClock};

pub(super) const SITES: usize = 64;
/// So many sites can serve the callers of one function at one depth.
const WAYS: usize = 8;
/// How long a walk stands for later calls from its site, should one of them never return.
const SITE_LIFE_NS: u64 = 1_000_000;
/// No thread leaves the CPU and comes back in less.
const SHORTEST_WAIT_NS: u64 = 1_500;
/// Shorter waits are sampled: each time that they add up to this, the latest one is charged it.
const BRIEF_WAIT_NS: u64 = 100_000;

/// All-zero bytes are a valid one.
pub(super) struct Calls {
    /// One more than the site of the call that the thread is in, or zero.
    open: AtomicUsize,
    /// When that call began, on the clock that stops with sampling.
    since_ns: AtomicU64,
    callee: AtomicU64,
    /// The thread's lag when it was last looked at.
    seen_lag_ns: AtomicU64,
    /// Brief waits that have not added up yet.
    brief_ns: AtomicU64,
    /// What `close` has returned, until it is charged.
    promised_ns: AtomicU64,
    record: AtomicPtr<ThreadRecord>,
    sites: [Site; SITES],
}

/// The calls of one function from the same callers.
struct Site {
    key: AtomicU64,
    expires_ns: AtomicU64,
    node: AtomicU32,
    callers: Callers,
}

/// A call that is beginning.
#[derive(Clone, Copy)]
pub(super) struct Call {
    key: u64,
    callee: u64,
    stack_pointer: u64,
}

impl Call {
    /// # Safety
    /// The stack pointer is that of a frame of the calling thread, which outlives the result.
    #[inline]
    pub unsafe fn new(callee: u64, stack_pointer: u64) -> Self {
        let key = (callee ^ stack_pointer.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self {
            key: key ^ python_position(stack_pointer),
            callee,
            stack_pointer,
        }
    }

    #[inline]
    fn possible_sites(self) -> impl Iterator<Item = usize> {
        let first = (self.key >> (u64::BITS - SITES.ilog2())) as usize;
        (first..first + WAYS).map(|site| site % SITES)
    }
}

/// The monotonic clock less a thread's CPU clock, which grows only while it is off the CPU.
/// `None` if `tid` is not in this process, as in the child of a vfork.
#[inline]
pub(super) fn lag_ns(tid: u32, monotonic_ns: u64) -> Option<u64> {
    let cpu_ns = CpuClock::Exact.read(tid);
    (cpu_ns != 0).then(|| monotonic_ns.saturating_sub(cpu_ns))
}

impl Calls {
    /// Forgets the thread that had this memory before.
    pub fn reset(&self, lag_ns: u64) {
        self.open.store(0, Relaxed);
        self.seen_lag_ns.store(lag_ns, Relaxed);
        self.brief_ns.store(0, Relaxed);
        self.promised_ns.store(0, Relaxed);
        self.record.store(ptr::null_mut(), Relaxed);
        self.sites
            .iter()
            .for_each(|site| site.expires_ns.store(0, Relaxed));
    }

    /// The call's site, if that was walked recently.
    #[inline]
    pub fn site_of(&self, call: Call, monotonic_ns: u64) -> Option<usize> {
        call.possible_sites().find(|&index| {
            let site = &self.sites[index];
            site.key.load(Relaxed) == call.key
                && monotonic_ns < site.expires_ns.load(Relaxed)
                // SAFETY: an equal key means an equal stack pointer, and the call's frame is live.
                && unsafe { site.callers.are_unchanged() }
        })
    }

    /// Keeps what a walk from `call` has found. Returns its site.
    pub fn learn(
        &self,
        call: Call,
        node: u32,
        record: &'static ThreadRecord,
        callers: &[u64],
        bounds: StackBounds,
    ) -> usize {
        // Of those that have expired, the first, since it is found soonest.
        let now_ns = sys::monotonic_ns();
        let life = |&index: &usize| self.sites[index].expires_ns.load(Relaxed).max(now_ns);
        let index = call.possible_sites().min_by_key(life).unwrap_or(0);
        let site = &self.sites[index];
        // SAFETY: the call's frame is live, and the bounds are this thread's.
        unsafe { site.callers.note(call.stack_pointer, bounds, callers) };
        site.key.store(call.key, Relaxed);
        site.node.store(node, Relaxed);
        site.expires_ns.store(now_ns + SITE_LIFE_NS, Relaxed);
        self.record.store(ptr::from_ref(record).cast_mut(), Relaxed);
        index
    }

    /// Returns the instant that `close` takes.
    #[inline]
    pub fn open(&self, call: Call, site: usize, monotonic_ns: u64, wall_ns: u64) -> u64 {
        let since_ns = active_ns(monotonic_ns);
        self.since_ns.store(since_ns, Relaxed);
        self.callee.store(call.callee, Relaxed);
        self.open.store(site + 1, Relaxed);
        self.publish(site, wall_ns, wall_ns);
        since_ns
    }

    /// Shows the wait in the profile, where it counts even if the process is killed during it.
    #[inline]
    pub fn publish(&self, site: usize, waiting_since_ns: u64, wall_ns: u64) {
        if let Some(record) = self.record().filter(|_| !is_paused()) {
            record
                .latest_node
                .store(self.sites[site % SITES].node.load(Relaxed), Relaxed);
            record.latest_ns.store(wall_ns, Relaxed);
            record.waiting_since_ns.store(waiting_since_ns, Relaxed);
        }
    }

    /// The site and the start of the call that the thread is in, or has left without a word.
    #[inline]
    pub fn current(&self) -> Option<(usize, u64)> {
        let site = self.open.load(Relaxed).checked_sub(1)?;
        Some((site % SITES, self.since_ns.load(Relaxed)))
    }

    /// The function that does the current call's waiting.
    pub fn callee(&self) -> u64 {
        self.callee.load(Relaxed)
    }

    /// Ends a call. Returns the time to charge to its stack, which is usually none.
    #[inline]
    pub fn close(&self, since_ns: u64, tid: u32, monotonic_ns: u64) -> u64 {
        let elapsed_ns = active_ns(monotonic_ns).saturating_sub(since_ns);
        let mut due_ns = 0;
        if elapsed_ns >= SHORTEST_WAIT_NS
            && let Some(lag_ns) = lag_ns(tid, monotonic_ns)
        {
            due_ns = self.look_at(lag_ns).min(elapsed_ns);
            if due_ns < BRIEF_WAIT_NS {
                let brief_ns = self.brief_ns.load(Relaxed) + due_ns;
                self.brief_ns.store(brief_ns % BRIEF_WAIT_NS, Relaxed);
                due_ns = brief_ns - brief_ns % BRIEF_WAIT_NS;
            }
            self.promised_ns.store(due_ns, Relaxed);
        }
        // Last, since a sample leaves the lag alone while a call is open.
        self.open.store(0, Relaxed);
        if let Some(record) = self.record() {
            record.waiting_since_ns.store(0, Relaxed);
        }
        due_ns
    }

    pub fn forget_promised(&self) {
        self.promised_ns.store(0, Relaxed);
    }

    /// Returns how much the lag has grown since the last look.
    pub fn look_at(&self, lag_ns: u64) -> u64 {
        let growth_ns = self.growth_of(lag_ns);
        self.seen_lag_ns.store(lag_ns, Relaxed);
        growth_ns
    }

    pub fn growth_of(&self, lag_ns: u64) -> u64 {
        lag_ns.saturating_sub(self.seen_lag_ns.load(Relaxed))
    }

    /// The part of the lag that is known to belong to calls, and has not been charged yet.
    pub fn reserved_ns(&self) -> u64 {
        self.brief_ns.load(Relaxed) + self.promised_ns.load(Relaxed)
    }

    #[inline]
    fn record(&self) -> Option<&'static ThreadRecord> {
        // SAFETY: it is null, or the reference that `learn` was given.
        unsafe { self.record.load(Relaxed).as_ref() }
    }
}
