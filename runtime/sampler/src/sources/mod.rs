//! The timers and counters that signal a thread, and what each signal is worth.

mod counter;
mod cpu_time;
mod crowding;
mod pending;
mod perf;
mod period;
mod plan;
mod seccomp;
mod steal;
mod timer;

use hprun_unwind::Registers;

use crate::arch;
use crate::stack::read_code;
pub(crate) use counter::Counters;
pub(crate) use cpu_time::{CpuTime, Tail};
pub(crate) use pending::{Account, Pending};
pub use perf::has_perf_events;
pub(crate) use plan::{Plan, TimePlan};

/// What a thread was doing at the tick that sent the timer's signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tick {
    InSystemCall,
    InFault,
    InUserCode,
    Unknown,
}

impl Tick {
    #[inline]
    pub fn of(context: &libc::ucontext_t, registers: &Registers) -> Self {
        match arch::follows_fault(context) {
            _ if registers.follows_system_call(read_code) => Self::InSystemCall,
            Some(true) => Self::InFault,
            Some(false) => Self::InUserCode,
            None => Self::Unknown,
        }
    }
}

/// What sent a sample's signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Timer,
    PerfEvent,
}
