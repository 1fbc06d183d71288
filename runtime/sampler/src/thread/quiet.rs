//! Waits until no other thread has a sample on its way.
//!
//! Even the return from a handler is a system call, and a thread may be preempted just before it.

use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::Stat;

use super::placement::read_task_file;
use super::{Thread, pool};
use crate::sys::{self, CpuClock, SignalsBlocked};

/// Far more than a handler needs when there is no measurement.
const HANDLER_CPU_NS: u64 = 200_000;
const PAUSE_NS: u64 = 1_000_000;
/// Without `/proc`, a thread that sleeps cannot be told from one that waits for a CPU.
const PATIENCE_NS: u64 = 500_000_000;

impl Thread {
    /// For a measurement that has ended. Each thread has then been seen to sleep, or to run on.
    pub fn quiet_all(blocked: &SignalsBlocked) {
        // A sample that was late for an earlier call may have started its thread's perf event.
        Self::disarm_all(blocked);
        let deadline_ns = sys::monotonic_ns() + PATIENCE_NS;
        let tids = pool::all().map(|thread| thread.tid.load(Relaxed));
        for tid in tids.filter(|tid| ![0, sys::tid()].contains(tid)) {
            let start_ns = CpuClock::Exact.read(tid);
            while !is_at_rest(tid)
                && CpuClock::Exact.read(tid).wrapping_sub(start_ns) < HANDLER_CPU_NS
                && sys::monotonic_ns() < deadline_ns
            {
                let _ = rustix::thread::nanosleep(&sys::timespec(PAUSE_NS));
            }
        }
    }
}

fn is_at_rest(tid: u32) -> bool {
    let mut line = [0; 320];
    let stat = read_task_file(tid, "stat", &mut line).and_then(Stat::parse);
    stat.is_some_and(|it| it.state == b'S')
}
