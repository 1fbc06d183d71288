//! Why the kernel will not sample an event.

use std::{fmt, io};

pub enum Refusal {
    NoPerfEvent,
    Paranoid(i64),
    Filtered,
    NoCounters,
    NotOnThisCpu,
    CannotSample,
    TooFrequent(i64),
    Other(io::Error),
}

impl Refusal {
    pub fn fix(&self) -> &'static str {
        match self {
            Self::NoPerfEvent => "use CPUTIME, or a kernel built with CONFIG_PERF_EVENTS",
            Self::Paranoid(_) => "use CPUTIME, or ask for sysctl kernel.perf_event_paranoid=2",
            Self::Filtered => "use CPUTIME, or allow that call in the container's seccomp profile",
            Self::NoCounters => "use CPUTIME, or have the hypervisor expose the CPU's counters",
            Self::TooFrequent(_) => "ask for a lower rate",
            _ => "hprun -L lists the events that work here",
        }
    }

    pub fn with_fix(&self) -> String {
        format!("{self}; {}", self.fix())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoPerfEvent => write!(out, "this kernel has no perf_event"),
            Self::Paranoid(level) => write!(out, "kernel.perf_event_paranoid is {level}"),
            Self::Filtered => write!(out, "a security policy denies perf_event_open"),
            Self::NoCounters => write!(out, "this machine has no hardware counters"),
            Self::NotOnThisCpu => write!(out, "this CPU does not count it"),
            Self::CannotSample => write!(out, "its counter cannot interrupt a thread"),
            Self::TooFrequent(limit) => write!(out, "kernel.perf_event_max_sample_rate is {limit}"),
            Self::Other(error) => write!(out, "perf_event_open failed: {error}"),
        }
    }
}
