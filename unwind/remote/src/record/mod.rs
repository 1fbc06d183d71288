//! Samples processes from outside, and writes each an ordinary profile.
//!
//! Every thread has a perf event, into whose ring the kernel copies its registers and stack. Each
//! sample is unwound at once, from that copy alone. What the thread's clock shows beyond its
//! samples goes to a marker, so that totals are exact.

mod plan;
mod process;
mod stacks;
mod thread;

use std::time::{Duration, Instant};

pub use plan::{OutsideProfile, Plan, Purpose};
use process::ProcessRecorder;

use crate::Binaries;

/// How often new threads are looked for, and blocked ones sampled.
const ROUND: Duration = Duration::from_millis(20);

/// Returns when every process has ended, or once `is_over`.
pub fn record(profiles: &[OutsideProfile], plan: &Plan, mut is_over: impl FnMut() -> bool) {
    raise_limit(libc::RLIMIT_NOFILE as _);
    let ring_bytes = ring_bytes(profiles, plan);
    let binaries = Binaries::default();
    let start = |profile| ProcessRecorder::start(profile, plan, &binaries, ring_bytes);
    let mut processes: Vec<_> = profiles.iter().map(start).collect();
    let mut round = Instant::now();
    while !processes.is_empty() && !is_over() {
        let descriptors = processes.iter().flat_map(ProcessRecorder::descriptors);
        let request = |fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        };
        let mut requests: Vec<_> = descriptors.map(request).collect();
        let patience_ms = ROUND.saturating_sub(round.elapsed()).as_millis() as i32 + 1;
        // SAFETY: the list has that length, and outlives the call.
        unsafe { libc::poll(requests.as_mut_ptr(), requests.len() as _, patience_ms) };
        let ended = requests.iter().filter(|it| it.revents & libc::POLLHUP != 0);
        let ended: Vec<_> = ended.map(|it| it.fd).collect();
        for process in &mut processes {
            process.take_samples(&ended);
        }
        if round.elapsed() >= ROUND {
            round = Instant::now();
            processes.retain_mut(ProcessRecorder::make_round);
        }
    }
    processes.iter_mut().for_each(ProcessRecorder::finish);
}

/// Rings are locked memory. Half of what we may lock is left for threads that are yet to start.
fn ring_bytes(profiles: &[OutsideProfile], plan: &Plan) -> usize {
    /// The default of `kernel.perf_event_mlock_kb`, which each CPU adds to the limit.
    const FREE_BYTES: u64 = 512 << 10;
    // SAFETY: this takes no pointer.
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u64;
    let allowed = raise_limit(libc::RLIMIT_MEMLOCK as _).min(256 << 20) + cpus * FREE_BYTES;
    let threads = profiles.iter().map(|it| process::tids(it.target.pid).len());
    let rings = threads.sum::<usize>().max(8) * plan.events.iter().count().max(1);
    let share = (allowed as usize / 2 / rings).clamp(thread::LEAST_RING_BYTES, 2 << 20);
    1 << share.ilog2()
}

/// Returns the new limit.
fn raise_limit(resource: u32) -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the structure outlives both calls.
    unsafe {
        if libc::getrlimit(resource as _, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(resource as _, &limit);
        }
    }
    limit.rlim_cur
}
