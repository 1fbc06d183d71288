//! The CPU time that the handler takes.
//!
//! The CPU clock costs too much to read at every signal, and the wall clock runs on while the thread
//! is preempted. So the wall clock serves while it shows little. Once it shows much, the CPU clock
//! times the next signals, and goes on doing so for as long as they really are slow.

use crate::sys::{CpuClock, THIS_THREAD};

const SLOW_NS: u64 = 100_000;
const CLOCKED_SIGNALS: u32 = 4;

pub(super) struct HandlerTime {
    signals_to_clock: u32,
}

impl HandlerTime {
    /// A thread's first signals are slow.
    pub fn new() -> Self {
        Self {
            signals_to_clock: CLOCKED_SIGNALS,
        }
    }

    #[inline]
    pub fn begin(&self) -> Option<u64> {
        (self.signals_to_clock != 0).then(|| CpuClock::Exact.read(THIS_THREAD))
    }

    /// Takes what `begin` returned, and the wall time since.
    #[inline]
    pub fn end(&mut self, begun_ns: Option<u64>, wall_ns: u64) -> u64 {
        let cpu_ns = begun_ns.map(|ns| CpuClock::Exact.read(THIS_THREAD).saturating_sub(ns));
        self.signals_to_clock = match cpu_ns.unwrap_or(wall_ns) {
            SLOW_NS.. => CLOCKED_SIGNALS,
            _ => self.signals_to_clock.saturating_sub(1),
        };
        wall_ns.min(cpu_ns.unwrap_or(SLOW_NS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preemption_is_not_counted_and_slow_work_is() {
        let mut time = HandlerTime {
            signals_to_clock: 0,
        };
        assert_eq!(time.end(time.begin(), 2_000), 2_000);
        assert_eq!(time.end(time.begin(), 50_000_000), SLOW_NS);
        assert!(time.end(time.begin(), 50_000_000) < 5_000_000);
        let begun_ns = time.begin();
        while CpuClock::Exact.read(THIS_THREAD) < begun_ns.unwrap() + 1_000_000 {}
        assert!(time.end(begun_ns, 50_000_000) >= 1_000_000);
    }
}
