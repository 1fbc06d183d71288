//! Keeps the books for brief threads, whose samples stand for more or less time than they had.
//!
//! A thread of a tenth of a period has one chance in ten of a sample, which then stands for a whole
//! period. So time for which no sample stands goes to an `[unsampled]` node under the thread's start
//! function, and a sample's claim is met from the same node. Over many threads the two cancel, and
//! the start function's total is always exact. Threads that end with no sample need no record.
//!
//! They fail to cancel on a busy CPU, which is mostly handed to a new thread just after a tick, so
//! that the next one misses it. The function's later threads are then worth a perf event each.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use hprun_profile::ThreadRecord;

use super::recorder::Recorder;
use super::tree::Node;
use crate::sources::TimePlan;

const MOST_FUNCTIONS: usize = 64;
/// Opening a perf event takes about as long as this.
const WORTH_PERF_NS: u64 = 100_000;

static ACCOUNTS: [Slot; MOST_FUNCTIONS] = [const { Slot::new() }; MOST_FUNCTIONS];

struct Slot {
    /// Zero if the slot is free. Slots are taken in order.
    start_function: AtomicU64,
    wants_perf: AtomicBool,
    is_locked: AtomicBool,
    account: UnsafeCell<Option<SharedAccount>>,
}

// SAFETY: `account` is used only under `is_locked`.
unsafe impl Sync for Slot {}

/// It lies in the tree of the first such thread to end, which nothing else writes to any more.
struct SharedAccount {
    node: Node,
    record: &'static ThreadRecord,
    balance_ns: u64,
    threads: u64,
    paid_in_ns: u64,
    has_been_missed: bool,
}

impl SharedAccount {
    /// Returns what is paid of the claim.
    fn exchange(&mut self, plan: &TimePlan, surplus_ns: u64, claim_ns: u64) -> u64 {
        let paid_ns = claim_ns.min(self.balance_ns);
        self.balance_ns = self.balance_ns + surplus_ns - paid_ns;
        for metric in plan.metrics() {
            self.node.add(metric, surplus_ns);
            self.node.subtract(metric, paid_ns);
        }
        self.threads += 1;
        self.paid_in_ns += surplus_ns;
        // Chance leaves less than two standard deviations.
        let variance = u128::from(self.paid_in_ns) * u128::from(plan.tick_ns);
        self.has_been_missed |= u128::from(self.balance_ns).pow(2) > 4 * variance;
        paid_ns
    }

    fn wants_perf(&self) -> bool {
        self.has_been_missed && self.paid_in_ns >= self.threads * WORTH_PERF_NS
    }
}

impl Slot {
    const fn new() -> Self {
        Self {
            start_function: AtomicU64::new(0),
            wants_perf: AtomicBool::new(false),
            is_locked: AtomicBool::new(false),
            account: UnsafeCell::new(None),
        }
    }

    fn serves(&self, start_function: u64) -> bool {
        let take = || (self.start_function).compare_exchange(0, start_function, Relaxed, Relaxed);
        match self.start_function.load(Relaxed) {
            0 => take().is_ok() || take() == Err(start_function),
            function => function == start_function,
        }
    }
}

/// For a thread that is ending. Pays in `surplus_ns` and returns what it can of `claim_ns`. `None`
/// if the account cannot be had at once, so that the thread must keep its own.
pub(super) fn exchange(
    recorder: &mut Recorder,
    plan: &TimePlan,
    surplus_ns: u64,
    claim_ns: u64,
) -> Option<u64> {
    let start_function = recorder.start_function()?;
    let slot = ACCOUNTS.iter().find(|slot| slot.serves(start_function))?;
    if slot.is_locked.swap(true, Acquire) {
        return None;
    }
    // SAFETY: the lock is held.
    let account = unsafe { &mut *slot.account.get() };
    if account.is_none() && surplus_ns != 0 {
        *account = (recorder.unsampled_in_start_function())
            .zip(recorder.record())
            .map(|(node, record)| SharedAccount {
                node,
                record,
                balance_ns: 0,
                threads: 0,
                paid_in_ns: 0,
                has_been_missed: false,
            });
    }
    let paid_ns = account.as_mut().map(|account| {
        let paid_ns = account.exchange(plan, surplus_ns, claim_ns);
        slot.wants_perf.store(account.wants_perf(), Relaxed);
        if recorder.record().is_none() {
            account.record.cpu_ns.fetch_add(surplus_ns, Relaxed);
        }
        paid_ns
    });
    slot.is_locked.store(false, Release);
    paid_ns
}

/// Whether the kernel's ticks have been missing the threads that start in this function.
pub(super) fn wants_perf(start_function: u64) -> bool {
    let is_its = |slot: &&Slot| slot.start_function.load(Relaxed) == start_function;
    (taken().find(is_its)).is_some_and(|slot| slot.wants_perf.load(Relaxed))
}

fn taken() -> impl Iterator<Item = &'static Slot> {
    (ACCOUNTS.iter()).take_while(|slot| slot.start_function.load(Relaxed) != 0)
}

/// The nodes are in the parent's profile.
///
/// # Safety
/// The caller is the only thread of a fork's child.
pub(super) unsafe fn reset_after_fork() {
    for slot in taken() {
        slot.wants_perf.store(false, Relaxed);
        slot.start_function.store(0, Relaxed);
        slot.is_locked.store(false, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { *slot.account.get() = None };
    }
}
