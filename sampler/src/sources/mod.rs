//! The timers and counters that signal a thread, and what each signal is worth.

mod counter;
mod cpu_time;
mod ledger;
mod perf;
mod plan;
mod seccomp;
mod timer;

pub(crate) use counter::Counters;
pub(crate) use cpu_time::CpuTime;
pub(crate) use ledger::{Account, Ledger};
pub(crate) use plan::{Plan, TimePlan};

/// What sent a sample's signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Timer,
    PerfEvent,
}
