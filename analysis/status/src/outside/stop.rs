//! Stops one thread for a moment with ptrace, to read all its registers.

use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::arch;
use super::walk::Registers;

/// A thread in an uninterruptible sleep does not stop until it wakes.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn while_stopped<T: Send>(
    tid: u32,
    action: impl FnOnce(Registers) -> T + Send,
) -> nix::Result<T> {
    // The kernel lets a thread go when its tracer ends, whether or not it ever stopped.
    let tracer = || trace(Pid::from_raw(tid as i32), action);
    thread::scope(|scope| scope.spawn(tracer).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn trace<T>(tid: Pid, action: impl FnOnce(Registers) -> T) -> nix::Result<T> {
    ptrace::seize(tid, ptrace::Options::empty())?;
    ptrace::interrupt(tid)?;
    let started = Instant::now();
    // A signal of the program's may stop the thread first. The stop is not waited for, since that
    // would take the signal from it: this way the tracer's end lets the signal through.
    loop {
        match ptrace::getregs(tid) {
            Ok(saved) => return Ok(action(arch::from_ptrace(&saved))),
            Err(Errno::ESRCH) if started.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_micros(200));
            }
            Err(errno) => return Err(errno),
        }
    }
}
