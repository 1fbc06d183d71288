//! How far sampling alone can move a figure.

use itertools::Itertools;

/// With the allowance for the greatest of many, chance passes this in under one job of 200.
const DEVIATIONS: f64 = 1.8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Estimate {
    /// A part of a thread's time. The whole is read from a clock, so only its division is sampled.
    /// Samples differ in weight, and the part may have had the heaviest.
    pub fn of_part(part: f64, whole: f64, heaviest_sample: f64) -> Self {
        let rest = (1.0 - part / whole.max(1.0)).max(0.0);
        Self {
            value: part,
            variance: heaviest_sample * (part * rest + heaviest_sample),
        }
    }
}

/// How far the greatest of several values lies above their mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Excess {
    /// The place of the greatest.
    pub holder: usize,
    pub value: f64,
    pub mean: f64,
    /// Sampling explains an excess up to this.
    pub margin: f64,
}

impl Excess {
    /// The values are shared among `members`, of whom some may have none.
    pub fn of(values: &[Estimate], members: usize) -> Self {
        let by_value = |a: &&Estimate, b: &&Estimate| b.value.total_cmp(&a.value);
        let Some(holder) = values.iter().position_min_by(by_value) else {
            return Self::default();
        };
        let count = members.max(1) as f64;
        let mean = values.iter().map(|it| it.value).sum::<f64>() / count;
        let variance = values.iter().map(|it| it.variance).sum::<f64>() / values.len() as f64;
        let variance =
            variance.max(values[holder].variance) * (1.0 - 2.0 / count).max(0.0) + variance / count;
        Self {
            holder,
            value: (values[holder].value - mean).max(0.0),
            mean,
            margin: variance.sqrt() * ((2.0 * count.ln()).sqrt() + DEVIATIONS),
        }
    }

    pub fn is_real(&self) -> bool {
        self.value > self.margin
    }

    /// In percent of the mean.
    pub fn percent(&self) -> f64 {
        crate::output::numbers::percent(self.value, self.mean)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rank works for `shares` of a run whose samples grow to eight times their first weight.
    fn excess(shares: &[f64], state: &mut u64) -> Excess {
        let weights = (0..400).map(|sample| f64::from(1 + sample / 50));
        let mut draw = || {
            *state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (*state >> 11) as f64 / (1u64 << 53) as f64
        };
        let work = |share: &f64| {
            let part = weights.clone().filter(|_| draw() < *share).sum();
            Estimate::of_part(part, weights.clone().sum(), 8.0)
        };
        Excess::of(&shares.iter().map(work).collect_vec(), shares.len())
    }

    #[test]
    fn chance_is_seldom_taken_for_imbalance_and_imbalance_is_seen() {
        let mut state = 1;
        let mut count = |shares: &[f64], runs| {
            let real = (0..runs).filter(|_| excess(shares, &mut state).is_real());
            real.count()
        };
        assert!(count(&[0.8; 2], 1000) <= 5);
        assert!(count(&[0.5; 32], 200) <= 1);
        assert_eq!(count(&[0.6, 0.9], 100), 100);
    }
}
