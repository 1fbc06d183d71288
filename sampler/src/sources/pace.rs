//! Slows the POSIX timer while a thread only computes. Its signals then have no system time to
//! place, yet they would be half of all that the thread takes.
//!
//! perf sends no signal for a period that ends in the kernel, so the first gap in its beat brings
//! the full rate back. Only the call that made that gap is sampled more coarsely.

const SLOWER: u64 = 4;
/// The timer fires once a tick at most, so a shorter interval would save little.
const SHORTEST_SLOW_INTERVAL_NS: u64 = 16_000_000;
/// The beat must hold for so many slow intervals, which keeps such calls under 1% of the time.
const STEADY_INTERVALS: u64 = 32;

#[derive(Default)]
pub(super) struct TimerPace {
    steady_ns: u64,
}

impl TimerPace {
    /// Takes the time between two of perf's signals. Returns the timer's interval if it changes.
    #[inline]
    pub fn after_gap(&mut self, gap_ns: u64, period_ns: u64) -> Option<u64> {
        let slow_ns = (SLOWER * period_ns).max(SHORTEST_SLOW_INTERVAL_NS);
        let is_slow = |steady_ns| steady_ns >= STEADY_INTERVALS * slow_ns;
        let was_slow = is_slow(self.steady_ns);
        self.steady_ns = match gap_ns < period_ns + period_ns / 2 {
            true => self.steady_ns + period_ns,
            false => 0,
        };
        (is_slow(self.steady_ns) != was_slow).then_some(if was_slow { period_ns } else { slow_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD_NS: u64 = 5_000_000;

    #[test]
    fn the_timer_slows_after_a_steady_beat_and_is_back_at_the_first_gap() {
        let mut pace = TimerPace::default();
        for _ in 0..2 {
            for signal in 1..=300 {
                let expected = (signal == 128).then_some(4 * PERIOD_NS);
                assert_eq!(pace.after_gap(PERIOD_NS + 40_000, PERIOD_NS), expected);
            }
            assert_eq!(pace.after_gap(2 * PERIOD_NS, PERIOD_NS), Some(PERIOD_NS));
        }
    }

    #[test]
    fn a_thread_with_one_percent_of_system_time_keeps_the_full_rate() {
        let mut pace = TimerPace::default();
        for signal in 1..1000 {
            let periods = if signal % 100 == 0 { 2 } else { 1 };
            assert_eq!(pace.after_gap(periods * PERIOD_NS, PERIOD_NS), None);
        }
    }
}
