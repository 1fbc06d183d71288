//! A thread's period for CPU time, which changes from one stretch of samples to the next.
//!
//! A fixed period can equal the program's step, and then every sample finds the same code. A new
//! period takes a new perf event, which costs more than a sample, so it is kept for a stretch. That
//! is about a sixteenth of the time so far, which is all that one unlucky period can misplace.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// Adding this to a fraction of 2^32 again and again spreads the results as evenly as can be.
const GOLDEN_RATIO: u32 = 0x9e37_79b9;
const FEWEST_SAMPLES: u64 = 32;
const MOST_SAMPLES: u64 = 1024;
const SHORTEST_STRETCH_NS: u64 = 100_000_000;
/// A first period repeats until its signal is handled, as through a long system call.
const SHORTEST_FIRST_NS: u64 = 100_000;

static LATEST_DRAW: AtomicU32 = AtomicU32::new(0);

/// Makes this process's draws unlike those of any other.
pub(super) fn seed(entropy: u64) {
    LATEST_DRAW.store((entropy as u32).wrapping_mul(GOLDEN_RATIO), Relaxed);
}

#[derive(Clone, Copy, Default)]
pub(super) struct Period {
    pub ns: u64,
    /// The thread's CPU time at which the stretch ends.
    pub until_ns: u64,
    draw: u32,
}

impl Period {
    pub fn of_new_thread() -> Self {
        Self {
            draw: LATEST_DRAW.fetch_add(GOLDEN_RATIO, Relaxed),
            ..Self::default()
        }
    }

    /// Evenly spread from zero to just under `limit`.
    pub fn draw_below(&self, limit: u64) -> u64 {
        ((u128::from(self.draw) * u128::from(limit)) >> 32) as u64
    }

    /// Begins a stretch, with a period that is within a sixth of `mean_ns`.
    pub fn vary(&mut self, mean_ns: u64, cpu_ns: u64) {
        self.draw = self.draw.wrapping_add(GOLDEN_RATIO);
        self.ns = mean_ns - mean_ns / 6 + self.draw_below(mean_ns / 3);
        let stretch_ns = (cpu_ns / 16).clamp(FEWEST_SAMPLES * mean_ns, MOST_SAMPLES * mean_ns);
        self.until_ns = cpu_ns + stretch_ns.max(SHORTEST_STRETCH_NS);
    }

    /// Begins a stretch of one sample, which is as likely at any point of a period as at any other.
    /// Returns the time that the sample will stand for.
    pub fn begin_at_random(&mut self, mean_ns: u64) -> u64 {
        if mean_ns <= 2 * SHORTEST_FIRST_NS {
            return self.ns;
        }
        self.ns = SHORTEST_FIRST_NS + self.draw_below(mean_ns);
        self.until_ns = 0;
        // No sample comes in the very first moments, so those in the next count twice.
        mean_ns << u32::from(self.ns < 2 * SHORTEST_FIRST_NS)
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::vec::Vec;

    use hprun_settings::slowed_period_ns;

    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const MEAN_NS: u64 = 5_000_000;

    /// The time and the weight of each sample.
    fn samples(seed: u32, run_ns: u64, mean_ns: impl Fn(u64) -> u64) -> Vec<(u64, u64)> {
        let mut period = Period {
            draw: seed.wrapping_mul(0x2545_f491),
            ..Period::default()
        };
        let (mut cpu_ns, mut samples) = (0, Vec::new());
        while cpu_ns < run_ns {
            if cpu_ns >= period.until_ns {
                period.vary(mean_ns(cpu_ns), cpu_ns);
            }
            cpu_ns += period.ns;
            samples.push((cpu_ns, period.ns));
        }
        samples
    }

    fn share(samples: &[(u64, u64)], is_inside: impl Fn(u64) -> bool) -> f64 {
        let inside = samples.iter().filter(|(time_ns, _)| is_inside(*time_ns));
        inside.map(|(_, weight)| *weight as f64).sum::<f64>() / samples.last().unwrap().0 as f64
    }

    #[test]
    fn no_step_of_a_program_aliases() {
        let mut squares = Vec::new();
        for seed in 0..100 {
            let samples = samples(seed, 3 * SECOND, |_| MEAN_NS);
            for step_ns in [MEAN_NS / 2, 4_500_000, MEAN_NS, 5_065_000, 2 * MEAN_NS] {
                let error = share(&samples, |time_ns| time_ns % step_ns < step_ns / 2) - 0.5;
                assert!(error.abs() < 0.08, "{error} for a step of {step_ns}");
                squares.push(error * error);
            }
        }
        // These steps are the worst, and their standard error is 1.4 times that of random samples.
        let of_independent_samples = 0.25 / 600.0;
        let variance = squares.iter().sum::<f64>() / squares.len() as f64;
        assert!(variance < 2.0 * of_independent_samples);
    }

    #[test]
    fn a_named_rate_is_kept() {
        for seed in 0..10 {
            let rate = samples(seed, 120 * SECOND, |_| MEAN_NS).len() as f64 / 120.0;
            assert!((rate / 200.0 - 1.0).abs() < 0.03, "{rate}");
        }
    }

    #[test]
    fn the_default_rate_falls_and_late_phases_keep_their_share() {
        for (seconds, most_signals) in [(120, 120), (3600, 30)] {
            for seed in 0..10 {
                let run_ns = seconds * SECOND;
                let samples = samples(seed, run_ns, |cpu_ns| slowed_period_ns(MEAN_NS, cpu_ns));
                // The POSIX timer signals as often as perf does.
                assert!(2 * samples.len() as u64 <= most_signals * seconds);
                assert!(samples.iter().all(|(_, weight)| *weight < SECOND / 6));
                let late = share(&samples, |time_ns| time_ns > run_ns / 10 * 9);
                assert!((late - 0.1).abs() < 0.002, "{late}");
            }
        }
    }

    #[test]
    fn a_first_sample_is_as_likely_early_as_late() {
        let mut counts = [0; 10];
        for _ in 0..1000 {
            let mut period = Period::of_new_thread();
            period.begin_at_random(MEAN_NS);
            counts[((period.ns - SHORTEST_FIRST_NS) * 10 / MEAN_NS) as usize] += 1;
        }
        assert!(counts.iter().all(|n| (95..=105).contains(n)), "{counts:?}");
    }
}
