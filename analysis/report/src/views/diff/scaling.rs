//! On what terms two runs are compared: what is expected of B, and what is only noise.

use anyhow::Result;
use hpprof_model::{Activity, Job, Quantity};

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

/// What is compared of one run.
pub struct Run<'j> {
    pub job: &'j Job,
    pub ranks: usize,
    /// The threads that computed, over all ranks.
    pub workers: usize,
    /// `None` if only some of the stacks are selected, of whose wall time nothing is known.
    pub wall_ns: Option<u64>,
    pub activities: [u64; Activity::ALL.len()],
}

impl<'j> Run<'j> {
    pub fn of(job: &'j Job) -> Result<Self> {
        Ok(Self {
            job,
            ranks: summary::rank_count(job),
            workers: super::workers::count(job)?,
            wall_ns: job.has_every_stack().then(|| summary::wall_ns(job)),
            activities: summary::activities(job),
        })
    }

    fn whole(&self) -> u64 {
        self.activities.iter().sum()
    }

    /// Its wall time, or else a worker's mean share of the measure.
    pub fn time(&self) -> u64 {
        self.wall_ns.unwrap_or(self.whole() / self.workers as u64)
    }

    /// The workers' time that a timer of CPU time did not see.
    pub fn off_cpu(&self) -> u64 {
        let metrics = self.job.measure.metrics.iter();
        let quantities = metrics.map(|id| self.job.metrics[id.index()].quantity);
        let wall_ns = self.wall_ns.filter(|_| quantities.eq([Quantity::CpuTime]));
        (wall_ns.unwrap_or(0).saturating_mul(self.workers as u64)).saturating_sub(self.whole())
    }

    pub fn capacity(&self) -> u64 {
        self.whole() + self.off_cpu()
    }
}

pub struct Terms {
    pub scaling: Scaling,
    pub wholes: [u64; 2],
    /// With the time off the CPU.
    pub capacities: [u64; 2],
    times: [u64; 2],
    is_judged: bool,
    /// How many ranks each run has; or threads, unless a rank has equally many in both.
    counts: [usize; 2],
    noun: &'static str,
    sample_weights: [f64; 2],
}

impl Terms {
    pub fn new(runs: [&Run; 2], asked: Option<Scaling>) -> Self {
        let (ranks, workers) = (
            runs.map(|run| run.ranks.max(1)),
            runs.map(|run| run.workers),
        );
        let (counts, noun) = if ranks[0] * workers[1] == ranks[1] * workers[0] {
            (ranks, "ranks")
        } else {
            (workers, "threads")
        };
        let work = runs.map(|run| run.activities[Activity::Computing as usize].max(1) as f64);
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
            wholes: runs.map(Run::whole),
            capacities: runs.map(Run::capacity),
            times: runs.map(Run::time),
            is_judged: asked.is_none(),
            counts,
            noun,
            sample_weights: runs.map(|run| summary::sample_weight(run.job)),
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

    /// How many times faster B is.
    pub fn speedup(&self) -> Option<f64> {
        let [before, after] = self.times;
        (before > 0 && after > 0).then(|| before as f64 / after as f64)
    }

    pub fn efficiency(&self) -> Option<f64> {
        let ideal = match self.scaling {
            Scaling::Strong => self.counts[1] as f64 / self.counts[0] as f64,
            Scaling::Weak => 1.0,
            Scaling::None => return None,
        };
        Some(100.0 * self.speedup()? / ideal)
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
        let figures = match self.scaling {
            Scaling::Strong => "sums",
            Scaling::Weak => "means",
            Scaling::None => return None,
        };
        let hint = format!(
            "Figures are {figures} over {}, and loss is the part of B that perfect scaling would not spend.",
            self.noun
        );
        let sentences = [hint.as_str()].into_iter().chain(self.other_kind());
        Some(itertools::join(sentences, " "))
    }

    /// How to overrule the kind of scaling, if it was judged.
    pub fn other_kind(&self) -> Option<&'static str> {
        match self.scaling {
            _ if !self.is_judged => None,
            Scaling::Strong => Some("If the problem grew too, give --scaling weak."),
            Scaling::Weak => Some("If the problem stayed the same, give --scaling strong."),
            Scaling::None => None,
        }
    }
}
