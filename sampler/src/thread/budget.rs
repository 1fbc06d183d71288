//! Keeps the walks of a thread's stack within a tenth of its time.

/// Slightly less than a tenth, since the signals that are skipped cost something too.
const SHARE: u64 = 11;
/// Lets a slow walk now and then, as when the profile grows, pass without a skip.
const CREDIT_NS: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct Budget {
    debt_ns: u64,
}

impl Budget {
    #[inline]
    pub fn earn(&mut self, thread_time_ns: u64) {
        self.debt_ns = self.debt_ns.saturating_sub(thread_time_ns / SHARE);
    }

    #[inline]
    pub fn allows_walk(&self) -> bool {
        self.debt_ns <= CREDIT_NS
    }

    /// No walk of this depth takes longer than the bound, so any more was spent off the CPU.
    #[inline]
    pub fn spend(&mut self, elapsed_ns: u64, depth: usize) {
        self.debt_ns += elapsed_ns.min(1_000_000 + 200 * depth as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a thread's time that goes to walks, and how many of 10,000 samples get one.
    fn simulate(period_ns: u64, walk_ns: u64, depth: usize) -> (f64, u64) {
        let (mut budget, mut walks) = (Budget::default(), 0);
        for _ in 0..10_000 {
            budget.earn(period_ns);
            if budget.allows_walk() {
                budget.spend(walk_ns, depth);
                walks += 1;
            }
        }
        (
            (walks * walk_ns) as f64 / (10_000 * period_ns) as f64,
            walks,
        )
    }

    #[test]
    fn slow_walks_take_at_most_a_tenth_and_quick_ones_are_never_skipped() {
        let (share, _) = simulate(500_000, 760_000, 100_000);
        assert!((0.08..0.1).contains(&share), "{share}");
        assert_eq!(simulate(100_000, 5_000, 200).1, 10_000);
    }

    #[test]
    fn being_preempted_in_the_handler_skips_nothing() {
        let mut budget = Budget::default();
        budget.spend(500_000_000, 30);
        assert!(budget.allows_walk());
    }
}
