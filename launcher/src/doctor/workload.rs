//! The program that the doctor profiles: one thread computes deep in a recursion, and one sleeps.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub const CPU_TIME: Duration = Duration::from_millis(300);
pub const SLEEP: Duration = Duration::from_millis(300);
pub const DEPTH: usize = 100;
pub const COMPUTER: &str = "computer";
pub const SLEEPER: &str = "sleeper";

/// Returns an exit status, which is not 0 if the sleep was interrupted.
pub fn run() -> i32 {
    let spawn =
        |name: &str, work: fn() -> bool| thread::Builder::new().name(name.into()).spawn(work);
    let threads = [spawn(COMPUTER, || descend(DEPTH)), spawn(SLEEPER, sleep)];
    let succeeded = threads.map(|thread| thread.is_ok_and(|thread| thread.join().unwrap_or(false)));
    i32::from(succeeded.contains(&false))
}

#[inline(never)]
fn descend(levels: usize) -> bool {
    if levels > 0 {
        return black_box(descend(black_box(levels - 1)));
    }
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    while cpu_time().is_ok_and(|spent| spent < CPU_TIME) {
        for step in 0..100_000 {
            black_box(step);
        }
    }
    true
}

/// `thread::sleep` would hide an EINTR.
fn sleep() -> bool {
    // SAFETY: usleep takes no pointer.
    unsafe { libc::usleep(SLEEP.as_micros() as u32) == 0 }
}
