//! Stops one thread for a moment with ptrace, to read all its registers.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use hprun_unwind::Registers;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::arch;

/// A thread in an uninterruptible sleep does not stop until it wakes.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn while_stopped<T>(tid: u32, action: impl FnOnce(Registers) -> T) -> nix::Result<T> {
    let (answer, answered) = mpsc::channel();
    thread::scope(|scope| {
        // The kernel lets a thread go when its tracer ends, whether or not it ever stopped. The
        // tracer ends when this sender is dropped.
        let (_hold, released) = mpsc::channel::<()>();
        scope.spawn(move || {
            _ = answer.send(stop(Pid::from_raw(tid as i32)));
            _ = released.recv();
        });
        answered.recv().unwrap_or(Err(Errno::ESRCH)).map(action)
    })
}

fn stop(tid: Pid) -> nix::Result<Registers> {
    ptrace::seize(tid, ptrace::Options::empty())?;
    ptrace::interrupt(tid)?;
    let started = Instant::now();
    // A signal of the program's may stop the thread first. The stop is not waited for, since that
    // would take the signal from it: this way the tracer's end lets the signal through.
    loop {
        match ptrace::getregs(tid) {
            Ok(saved) => return Ok(arch::from_ptrace(&saved)),
            Err(Errno::ESRCH) if started.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_micros(200));
            }
            Err(errno) => return Err(errno),
        }
    }
}
