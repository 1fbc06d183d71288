//! One thread in the profile that takes the time of all those for which the size limit has no room.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hprun_profile::{Location, ThreadRecord};

use super::size_limit::tell_of_size_limit;
use super::tree::Node;
use crate::sources::Account;
use crate::{FILE, Measurement};

static OVERFLOW: Slot = Slot {
    is_claimed: AtomicBool::new(false),
    is_ready: AtomicBool::new(false),
    thread: UnsafeCell::new(None),
};

struct Slot {
    is_claimed: AtomicBool,
    is_ready: AtomicBool,
    thread: UnsafeCell<Option<(&'static ThreadRecord, Node)>>,
}

// SAFETY: `thread` is written by whoever sets `is_claimed`, before `is_ready` lets others read it.
unsafe impl Sync for Slot {}

/// For a new profile, while no thread is being measured.
pub(crate) fn forget_overflow_thread() {
    OVERFLOW.is_ready.store(false, Relaxed);
    OVERFLOW.is_claimed.store(false, Relaxed);
}

/// The node that such threads share. `None` for the moment in which another is making it.
#[cold]
pub(super) fn node(measurement: &Measurement) -> Option<Node> {
    if !OVERFLOW.is_claimed.swap(true, Relaxed) {
        tell_of_size_limit();
        // SAFETY: see `Slot`.
        unsafe { *OVERFLOW.thread.get() = add_thread(measurement) };
        OVERFLOW.is_ready.store(true, Release);
    }
    thread().map(|(_, node)| node)
}

/// Empties `account` into that node, which other threads may be adding to.
#[cold]
pub(super) fn charge(measurement: &Measurement, account: &mut Account) {
    let time = measurement.plan.time.as_ref();
    let cpu_time = time.and_then(|time| time.metrics().next());
    while let Some(((metric, value), (record, node))) = account.pop().zip(thread()) {
        node.add_shared(metric, value);
        if Some(metric) == cpu_time {
            record.cpu_ns.fetch_add(value, Relaxed);
        }
    }
}

fn thread() -> Option<(&'static ThreadRecord, Node)> {
    // SAFETY: see `Slot`.
    let read = || unsafe { *OVERFLOW.thread.get() };
    OVERFLOW.is_ready.load(Acquire).then(read)?
}

fn add_thread(measurement: &Measurement) -> Option<(&'static ThreadRecord, Node)> {
    let Measurement { image, plan, .. } = measurement;
    let now_ns = measurement.now_ns();
    let mut writer = FILE.add_thread(*image, plan.metric_count, 0, now_ns).ok()?;
    writer.record().set_name(*b"[size limit]\0\0\0\0");
    // No live thread is behind it.
    writer.record().ended_ns.store(now_ns, Relaxed);
    Some((writer.record(), writer.add_node(0, Location::Elided).ok()?))
}
