//! On what terms two runs are compared: what is expected of B, and what is only noise.

use hpprof_model::{Activity, Job};

use crate::views::summary;

/// Sampling alone puts a difference further from zero once in a hundred times.
const DEVIATIONS: f64 = 2.58;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    /// The same problem: the sum over ranks should stay the same
    Strong,
    /// The same problem for each rank: the mean over ranks should stay the same
    Weak,
    /// Compare the sums, and say nothing of scaling
    None,
}

pub struct Terms {
    pub scaling: Scaling,
    pub wholes: [u64; 2],
    is_judged: bool,
    /// How many ranks each run has; or threads, if they have equally many ranks.
    counts: [usize; 2],
    noun: &'static str,
    sample_weights: [f64; 2],
}

impl Terms {
    pub fn new(jobs: [&Job; 2], asked: Option<Scaling>) -> Self {
        let ranks = jobs.map(|job| summary::rank_count(job).max(1));
        let by_threads =
            ranks[0] == ranks[1] && matches!(asked, Some(Scaling::Strong | Scaling::Weak));
        let counts = if by_threads {
            jobs.map(busy_threads)
        } else {
            ranks
        };
        let activities = jobs.map(summary::activities);
        let work = activities.map(|values| values[Activity::Computing as usize].max(1) as f64);
        // The work stays the same in strong scaling and grows with the ranks in weak scaling.
        let (growth, ratio) = (
            (work[1] / work[0]).ln(),
            (counts[1] as f64 / counts[0] as f64).ln(),
        );
        let judged = match counts {
            [a, b] if a == b => Scaling::None,
            _ if growth / ratio > 0.5 => Scaling::Weak,
            _ => Scaling::Strong,
        };
        Self {
            scaling: asked.unwrap_or(judged),
            wholes: activities.map(|values| values.iter().sum()),
            is_judged: asked.is_none(),
            counts,
            noun: if by_threads && counts[0] != counts[1] {
                "threads"
            } else {
                "ranks"
            },
            sample_weights: jobs.map(summary::sample_weight),
        }
    }

    fn factors(&self) -> [f64; 2] {
        self.counts.map(|count| {
            if self.scaling == Scaling::Weak {
                1.0 / count as f64
            } else {
                1.0
            }
        })
    }

    /// Sums, or for weak scaling means, so that perfect scaling makes the two equal.
    pub fn scaled(&self, values: [u64; 2]) -> [f64; 2] {
        [0, 1].map(|side| values[side] as f64 * self.factors()[side])
    }

    pub fn change(&self, values: [u64; 2]) -> f64 {
        let [before, after] = self.scaled(values);
        after - before
    }

    pub fn larger_whole(&self) -> f64 {
        let [before, after] = self.scaled(self.wholes);
        before.max(after)
    }

    /// A count of n samples varies by about √n from run to run.
    pub fn is_noise(&self, values: [u64; 2]) -> bool {
        let variance = |side: usize| {
            (values[side] as f64).max(self.sample_weights[side])
                * self.sample_weights[side]
                * self.factors()[side].powi(2)
        };
        self.change(values).abs() <= DEVIATIONS * (variance(0) + variance(1)).sqrt()
    }

    pub fn efficiency(&self) -> Option<f64> {
        let [before, after] = self.scaled(self.wholes);
        (self.scaling != Scaling::None && before > 0.0 && after > 0.0)
            .then(|| 100.0 * before / after)
    }

    pub fn description(&self) -> Option<String> {
        let kind = match self.scaling {
            Scaling::Strong => "Strong",
            Scaling::Weak => "Weak",
            Scaling::None => return None,
        };
        Some(format!(
            "{kind} scaling from {} to {} {}",
            self.counts[0], self.counts[1], self.noun
        ))
    }

    pub fn hint(&self) -> Option<String> {
        let (figures, other) = match self.scaling {
            Scaling::Strong => ("sums", "If the problem grew too, give --scaling weak."),
            Scaling::Weak => (
                "means",
                "If the problem stayed the same, give --scaling strong.",
            ),
            Scaling::None => return None,
        };
        let hint = format!(
            "Figures are {figures} over {}, and loss is the part of B that perfect scaling would not spend.",
            self.noun
        );
        Some(if self.is_judged {
            format!("{hint} {other}")
        } else {
            hint
        })
    }
}

/// The threads with at least a hundredth of the busiest one's samples.
fn busy_threads(job: &Job) -> usize {
    let samples = || {
        job.processes
            .iter()
            .flat_map(|process| &process.threads)
            .map(|thread| thread.samples)
    };
    let most = samples().max().unwrap_or(0);
    samples()
        .filter(|&count| count >= most.div_ceil(100))
        .count()
        .max(1)
}
