//! perf's task clock runs on while a hypervisor has the CPU, and the thread's CPU clock does not. So
//! on a crowded host there are too many signals, and they must be worth less than a period each.
//!
//! Reading the CPU clock costs more than a whole sample. But a signal that falls due in stolen time
//! comes late, so the clock is read seldom while signals keep their beat.

const MOST_JITTER_NS: u64 = 100_000;
/// The clock is read once doubts add up to this: one for a sample, and more if it is off the beat.
const MOST_DOUBT: u32 = 128;
const OFF_BEAT_DOUBT: u32 = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct StealCheck {
    doubt: u32,
}

impl StealCheck {
    /// What a sample that claims `claimed_ns`, `gap_ns` after the one before, is worth. `owed_ns`
    /// reads how far the CPU clock is ahead of all that has been charged.
    #[inline]
    pub fn worth_ns(
        &mut self,
        claimed_ns: u64,
        period_ns: u64,
        gap_ns: u64,
        owed_ns: impl FnOnce() -> i64,
    ) -> u64 {
        let is_on_beat = gap_ns.abs_diff(period_ns) <= MOST_JITTER_NS.min(period_ns / 2);
        self.doubt = MOST_DOUBT.min(self.doubt + if is_on_beat { 1 } else { OFF_BEAT_DOUBT });
        if self.doubt < MOST_DOUBT {
            return claimed_ns;
        }
        // The first period may have begun before its time was counted.
        let most_ns = period_ns.saturating_add_signed(owed_ns());
        if claimed_ns <= most_ns {
            self.doubt = 0;
        }
        claimed_ns.min(most_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD_NS: u64 = 1_000_000;

    /// Takes 1,024 samples, of which every other one is `late_ns` late. Returns the most by which the
    /// charges were ever ahead of the CPU clock, their sum, and how often the clock was read.
    fn charge(cpu_ns_a_sample: u64, late_ns: u64) -> (u64, u64, u32) {
        let mut check = StealCheck::default();
        let (mut excess_ns, mut charged_ns, mut readings) = (0, 0, 0);
        for sample in 1..=1024 {
            let gap_ns = PERIOD_NS + late_ns - sample % 2 * 2 * late_ns;
            let cpu_ns = sample * cpu_ns_a_sample;
            charged_ns += check.worth_ns(PERIOD_NS, PERIOD_NS, gap_ns, || {
                readings += 1;
                cpu_ns as i64 - charged_ns as i64
            });
            excess_ns = excess_ns.max(charged_ns.saturating_sub(cpu_ns));
        }
        (excess_ns, charged_ns, readings)
    }

    #[test]
    fn stolen_time_is_not_charged() {
        for (cpu_ns, late_ns) in [(100_000, 800_000), (570_000, 400_000), (970_000, 0)] {
            let (excess_ns, charged_ns, _) = charge(cpu_ns, late_ns);
            assert!(excess_ns < 8 * PERIOD_NS, "{excess_ns}");
            assert_eq!(charged_ns, 1024 * cpu_ns + PERIOD_NS);
        }
    }

    #[test]
    fn without_theft_a_sample_is_worth_a_period_and_the_clock_is_seldom_read() {
        assert_eq!(charge(PERIOD_NS, 20_000), (0, 1024 * PERIOD_NS, 8));
        assert_eq!(charge(3 * PERIOD_NS, 0), (0, 1024 * PERIOD_NS, 8));
    }
}
