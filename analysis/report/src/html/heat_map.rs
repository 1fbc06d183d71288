//! Each rank's or thread's value in the functions that are largest or most uneven.

use std::cmp::Reverse;

use anyhow::Result;
use hpprof_model::{Activity, FunctionId, Job};
use itertools::Itertools;
use serde::Serialize;

use super::calls::Profile;
use super::clipped;
use super::payload::Size;
use crate::views::balance::{Balance, Compared, Distribution, Member};
use crate::views::options::ViewOptions;

/// In columns.
pub const SIZE: Size = Size {
    bytes: 550_000,
    items: 16_384,
};
/// So many are chosen for their size, and so many for their imbalance.
const FUNCTIONS: usize = 30;

/// A thread with a few samples, or with one in so many of its process's, is no peer. MPI's are such.
const FEW_SAMPLES: u64 = 3;
const BUSY_PART: u64 = 2000;

pub struct HeatMap {
    verdict: String,
    noun: &'static str,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Shown<'a> {
    verdict: &'a str,
    noun: &'a str,
    members: usize,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Clone, Serialize)]
struct Column {
    name: String,
    tick: String,
}

#[derive(Clone, Serialize)]
struct Row {
    name: String,
    group: &'static str,
    function: Option<usize>,
    least: u64,
    mean: f64,
    greatest: u64,
    /// Who has the greatest.
    holder: String,
    values: Vec<u64>,
}

impl HeatMap {
    /// `None` if there is nobody to compare.
    pub fn of(
        job: &Job,
        options: &ViewOptions,
        compared: Compared,
        profile: &Profile,
    ) -> Result<Option<Self>> {
        let has_peers = match compared {
            Compared::Ranks => job.processes.len() > 1,
            Compared::Threads => job.processes.iter().any(|process| {
                let least = (process.samples() / BUSY_PART).max(FEW_SAMPLES);
                process
                    .threads
                    .iter()
                    .filter(|thread| thread.samples > least)
                    .count()
                    > 1
            }),
        };
        let balance = has_peers
            .then(|| Balance::of(job, options, compared))
            .transpose()?;
        let Some(balance) = balance.filter(|balance| balance.distribution.members.len() > 1) else {
            return Ok(None);
        };
        // A second reading keeps memory small: the first only finds out which functions matter.
        let chosen = choose(&balance.distribution, &options.wanted(job));

        let distribution = Distribution::of(job, options, compared, &chosen)?;

        let row = |name: &str, group, function, value: &dyn Fn(&Member) -> u64| {
            let spread = distribution.spread(value);
            Row {
                name: clipped(name),
                group,
                function,
                least: spread.least.0,
                mean: spread.mean(),
                greatest: spread.greatest.0,
                holder: distribution.short_name(spread.greatest.1),
                values: distribution.members.iter().map(value).collect(),
            }
        };
        let activities = Activity::ALL.iter().map(|&activity| {
            row(activity.name(), "activity", None, &|member| {
                member.activities[activity as usize]
            })
        });
        let functions = chosen.iter().enumerate().map(|(place, &function)| {
            row(
                &job.symbols.function_label(function, options.full_names),
                "function",
                profile.function(function),
                &|member| member.watched[place],
            )
        });
        let rows = activities.chain(functions).filter(|row| row.greatest > 0);
        let columns = distribution
            .members
            .iter()
            .enumerate()
            .map(|(index, member)| Column {
                name: clipped(&format!(
                    "{} on {}",
                    distribution.name(index),
                    member.process.host
                )),
                tick: distribution.short_name(index),
            });
        Ok(Some(Self {
            verdict: clipped(&balance.verdict()?),
            noun: balance.noun,
            columns: columns.collect(),
            rows: rows.collect(),
        }))
    }

    /// At most so many columns. One that stands for several members has their greatest value, so
    /// that a straggler stays in sight.
    pub fn cut(&self, most: usize) -> Shown<'_> {
        let width = self.columns.len().div_ceil(most);
        let columns = self.columns.chunks(width).map(|group| match group {
            [first, .., last] => Column {
                name: format!("The greatest of {} to {}", first.name, last.name),
                tick: first.tick.clone(),
            },
            _ => group[0].clone(),
        });
        let rows = self.rows.iter().map(|row| Row {
            values: row
                .values
                .chunks(width)
                .filter_map(|group| group.iter().max())
                .copied()
                .collect(),
            ..row.clone()
        });
        Shown {
            verdict: &self.verdict,
            noun: self.noun,
            members: self.columns.len(),
            columns: columns.collect(),
            rows: rows.collect(),
        }
    }
}

fn choose(distribution: &Distribution, wanted: &[bool]) -> Vec<FunctionId> {
    let candidates = distribution
        .functions
        .iter()
        .filter(|((function, _), _)| wanted[function.index()]);
    let mut candidates = candidates
        .sorted_by_key(|(_, spread)| Reverse(spread.total.sum))
        .collect_vec();
    let largest = FUNCTIONS.min(candidates.len());
    candidates[largest..].sort_by(|(_, a), (_, b)| b.wall.excess().total_cmp(&a.wall.excess()));
    let chosen = candidates
        .into_iter()
        .take(2 * FUNCTIONS)
        .map(|(&(function, _), _)| function);
    chosen.unique().collect()
}
