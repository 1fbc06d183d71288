//! perf's task clock runs on while a hypervisor has the CPU, and the thread's CPU clock does not. So
//! on a crowded host there are too many signals, and each must be worth less than a period.

/// Reading the CPU clock is a system call, which a quiet machine should seldom pay for.
const UNCHECKED_SAMPLES: u8 = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct StealCheck {
    unchecked_left: u8,
}

impl StealCheck {
    /// What a sample that claims `claimed_ns` is worth. `unaccounted_ns` reads how far the CPU clock
    /// is ahead of all that has been charged.
    #[inline]
    pub fn worth_ns(
        &mut self,
        claimed_ns: u64,
        period_ns: u64,
        unaccounted_ns: impl FnOnce() -> i64,
    ) -> u64 {
        if claimed_ns == 0 {
            return 0;
        }
        if let Some(left) = self.unchecked_left.checked_sub(1) {
            self.unchecked_left = left;
            return claimed_ns;
        }
        // The first period may have begun before its time was counted.
        let most_ns = period_ns.saturating_add_signed(unaccounted_ns());
        if claimed_ns <= most_ns {
            self.unchecked_left = UNCHECKED_SAMPLES;
        }
        claimed_ns.min(most_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD_NS: u64 = 1_000_000;

    /// The time charged for 1,000 samples, and how often the clock was read.
    fn charge(cpu_ns_a_sample: u64) -> (u64, u32) {
        let mut check = StealCheck::default();
        let (mut charged_ns, mut readings) = (0, 0);
        for sample in 1..=1000 {
            charged_ns += check.worth_ns(PERIOD_NS, PERIOD_NS, || {
                readings += 1;
                (sample * cpu_ns_a_sample) as i64 - charged_ns as i64
            });
        }
        (charged_ns, readings)
    }

    #[test]
    fn stolen_time_is_not_charged() {
        for cpu_ns in [100_000, 570_000, 990_000] {
            assert_eq!(charge(cpu_ns).0, 1000 * cpu_ns + PERIOD_NS);
        }
    }

    #[test]
    fn without_theft_a_sample_is_worth_a_period_and_the_clock_is_seldom_read() {
        assert_eq!(charge(PERIOD_NS), (1000 * PERIOD_NS, 125));
        assert_eq!(charge(3 * PERIOD_NS), (1000 * PERIOD_NS, 125));
    }
}
