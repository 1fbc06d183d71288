//! Keeps the walks of a thread's stack within a tenth of its time.
//!
//! After slow walks, samples are skipped until the thread has earned the time back, and the last
//! slow walk stands for them. A much shallower stack is still walked: it is quick, and elsewhere.

/// Slightly less than a tenth, since the signals that are skipped cost something too.
const SHARE: u64 = 11;
/// Lets a slow walk now and then, as when the profile grows, pass without a skip.
const CREDIT_NS: u64 = 2_000_000;
const MUCH_SHALLOWER: u64 = 8;

#[derive(Default)]
pub(super) struct Budget {
    debt_ns: u64,
    /// What the latest signal earned. A walk that costs more is slow.
    income_ns: u64,
    slow_stack_bytes: u64,
}

impl Budget {
    #[inline]
    pub fn earn(&mut self, thread_time_ns: u64) {
        self.income_ns = thread_time_ns / SHARE;
        self.debt_ns = self.debt_ns.saturating_sub(self.income_ns);
    }

    #[inline]
    pub fn allows_walk(&self, stack_bytes: u64) -> bool {
        self.debt_ns <= CREDIT_NS || stack_bytes < self.slow_stack_bytes / MUCH_SHALLOWER
    }

    /// Returns whether the walk was slow.
    #[inline]
    pub fn spend(&mut self, elapsed_ns: u64, depth: usize, stack_bytes: u64) -> bool {
        // No walk of this depth takes longer, so any more was spent off the CPU.
        let cost_ns = elapsed_ns.min(1_000_000 + 200 * depth as u64);
        self.debt_ns += cost_ns;
        let is_slow = cost_ns > self.income_ns;
        if is_slow {
            self.slow_stack_bytes = stack_bytes;
        }
        is_slow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many of 10,000 samples get a walk. A frame takes 8 ns and 32 bytes.
    fn count_walks(budget: &mut Budget, period_ns: u64, depth: usize) -> u64 {
        let (cost_ns, bytes) = (8 * depth as u64, 32 * depth as u64);
        let mut walks = 0;
        for _ in 0..10_000 {
            budget.earn(period_ns);
            if budget.allows_walk(bytes) {
                budget.spend(cost_ns, depth, bytes);
                walks += 1;
            }
        }
        walks
    }

    #[test]
    fn slow_walks_take_at_most_a_tenth() {
        let walks = count_walks(&mut Budget::default(), 500_000, 100_000);
        let share = (walks * 800_000) as f64 / (10_000 * 500_000u64) as f64;
        assert!((0.08..0.1).contains(&share), "{share}");
    }

    #[test]
    fn quick_walks_are_not_skipped_even_after_a_slow_one() {
        let mut budget = Budget::default();
        assert!(budget.spend(20_000_000, 100_000, 3_200_000));
        assert!(!budget.allows_walk(3_000_000));
        assert_eq!(count_walks(&mut budget, 100_000, 200), 10_000);
    }

    #[test]
    fn being_preempted_in_the_handler_skips_nothing() {
        let mut budget = Budget::default();
        budget.spend(500_000_000, 30, 1000);
        assert!(budget.allows_walk(1000));
    }
}
