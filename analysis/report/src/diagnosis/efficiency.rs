//! The POP metrics, in their multiplicative form for MPI with threads.

use serde::Serialize;

use super::evidence::Evidence;
use super::rank_times::RankTimes;
use crate::output::numbers::{count, percent};

/// A smaller margin is left out of the text.
const NOTABLE_POINTS: f64 = 3.0;

/// Percentages, which are `None` for a job that is not parallel or whose data is cut short.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Efficiency {
    /// The threads' mean useful time over the elapsed time, and so the product of the next two.
    pub parallel: Option<f64>,
    /// The mean useful time over the greatest.
    pub load_balance: Option<f64>,
    /// The greatest useful time over the elapsed time.
    pub communication: Option<f64>,
    /// How many points sampling may have moved the load balance.
    pub margin: Option<f64>,
    /// The factors that are due to the ranks, and to the threads within them.
    pub mpi: Option<Factors>,
    pub openmp: Option<Factors>,
    /// How many ranks the figures are from, if that is not all.
    pub from_ranks: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Factors {
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
}

fn rounded_percent(part: f64, whole: f64) -> f64 {
    (percent(part, whole) * 100.0).round() / 100.0
}

impl Factors {
    fn of(mean_ns: f64, greatest_ns: f64, elapsed_ns: f64) -> Self {
        Self {
            parallel: rounded_percent(mean_ns, elapsed_ns),
            load_balance: rounded_percent(mean_ns, greatest_ns),
            communication: rounded_percent(greatest_ns, elapsed_ns),
        }
    }

    fn without(self, other: Self) -> Self {
        Self {
            parallel: rounded_percent(self.parallel, other.parallel),
            load_balance: rounded_percent(self.load_balance, other.load_balance),
            communication: rounded_percent(self.communication, other.communication),
        }
    }
}

impl Efficiency {
    pub(super) fn of(evidence: &Evidence) -> Self {
        let ranks = &evidence.ranks;
        let (has_ranks, has_teams) = (ranks.len() > 1, ranks.iter().any(|rank| rank.is_team));
        if !(has_ranks || has_teams) || evidence.longest_work_ns() == 0.0 {
            return Self::default();
        }
        let sum = |value: fn(&RankTimes) -> f64| ranks.iter().map(value).sum::<f64>();
        let mean_ns = sum(|rank| rank.work_sum_ns) / sum(|rank| rank.width as f64);
        let greatest_ns = evidence.greatest(|rank| {
            rank.busiest_thread
                .value
                .max(rank.work_sum_ns / rank.width as f64)
        });
        let all = Factors::of(mean_ns, greatest_ns, evidence.elapsed_ns);
        let excess = evidence.rank_excess();
        let mpi = has_ranks
            .then(|| Factors::of(excess.mean, evidence.longest_work_ns(), evidence.elapsed_ns));
        Self {
            parallel: Some(all.parallel),
            load_balance: Some(all.load_balance),
            communication: Some(all.communication),
            margin: Some(rounded_percent(excess.margin, greatest_ns).min(all.load_balance)),
            mpi,
            openmp: has_teams.then(|| mpi.map_or(all, |mpi| all.without(mpi))),
            from_ranks: evidence.part_of.filter(|_| has_ranks).map(|_| ranks.len()),
        }
    }

    /// `Parallel efficiency 58%: load balance 58%, communication 100%`
    pub fn describe(&self) -> Option<String> {
        let levels = self.mpi.zip(self.openmp).map(|(mpi, threads)| {
            format!(
                " (MPI {:.0}%, threads {:.0}%)",
                mpi.parallel, threads.parallel
            )
        });
        let margin = (self.margin.filter(|points| *points >= NOTABLE_POINTS))
            .map(|points| format!(" ±{points:.0}"));
        let ranks = self
            .from_ranks
            .map(|ranks| format!("; from {} ranks", count(ranks as u64)));
        Some(format!(
            "Parallel efficiency {:.0}%{}: load balance {:.0}%{}, communication {:.0}%{}",
            self.parallel?,
            levels.unwrap_or_default(),
            self.load_balance?,
            margin.unwrap_or_default(),
            self.communication?,
            ranks.unwrap_or_default()
        ))
    }
}
