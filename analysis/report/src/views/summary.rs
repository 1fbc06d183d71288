//! The job in a few lines: what ran, for how long, doing what, and how far to trust the figures.

use hprun_profile::MetricFlags;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::warnings::{self, Warning};
use crate::diagnosis::Diagnosis;
use crate::output::numbers::{amount, counted, duration, percent};
use crate::output::{Answer, Cell, Tone};
use hpprof_model::{
    Activity, Job, Measure, Metric, MetricId, NodeId, Process, Quantity, Rate, Unit,
};

const LONGEST_COMMAND: usize = 150;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub command: String,
    pub ranks: usize,
    pub processes: usize,
    pub threads: usize,
    pub hosts: usize,
    pub wall_seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub samples: u64,
    /// The chosen event, its unit in CSV and JSON, and its total.
    pub event: String,
    /// The PAPI preset that the chosen event counts.
    #[serde(skip)]
    preset: Option<String>,
    pub unit: &'static str,
    pub total: Cell,
    pub events: IndexMap<String, Cell>,
    /// Percentages of the total, by [`Activity::key`].
    pub shares: IndexMap<String, Cell>,
    /// The options that narrowed the job.
    pub selection: Vec<String>,
    #[serde(rename = "doubts")]
    pub warnings: Vec<Warning>,
    /// It takes a reading of each rank, so only a caller that shows it asks for it.
    #[serde(flatten)]
    pub diagnosis: Option<Diagnosis>,
}

/// The chosen measure's total in each of [`Activity::ALL`].
pub fn activities(job: &Job) -> [u64; Activity::ALL.len()] {
    let (nodes, mut sums) = (Activity::of_nodes(job), [0; Activity::ALL.len()]);
    for &metric in &job.measure.metrics {
        for (node, value) in job.totals.columns[metric.index()].iter().enumerate() {
            sums[nodes[node].of_cost(job, NodeId::new(node), metric) as usize] += value;
        }
    }
    sums
}

/// What the first rank ran; outside MPI, what the first process did; of several programs, their script.
pub fn command(job: &Job) -> String {
    let first = match job.programs[..] {
        [] => job.processes.iter().find(|process| !process.is_helper),
        _ => job.processes.iter().min_by_key(|it| it.started_ns),
    };
    first.map(command_line).unwrap_or_default()
}

/// The arguments as they could be typed.
pub fn command_line(process: &Process) -> String {
    typed(&process.command)
}

pub fn typed(command: &[String]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c))
    };
    let quote = |word: &String| {
        if is_plain(word) {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    command.iter().map(quote).join(" ")
}

pub fn wall_ns(job: &Job) -> u64 {
    let (start, end) = span_ns(job);
    end.saturating_sub(start)
}

/// When the selected part of the job began and ended.
pub fn span_ns(job: &Job) -> (u64, u64) {
    let start = job
        .processes
        .iter()
        .map(|process| process.started_ns)
        .min()
        .unwrap_or(0);
    let end = job
        .processes
        .iter()
        .map(|process| process.last_seen_ns)
        .max()
        .unwrap_or(0);
    job.window.map_or((start, end), |window| {
        (start.max(window.from_ns), end.min(window.to_ns))
    })
}

pub fn rank_count(job: &Job) -> usize {
    job.processes
        .iter()
        .filter_map(|process| process.rank)
        .dedup()
        .count()
}

fn total_of(job: &Job, measure: &Measure) -> u64 {
    measure
        .metrics
        .iter()
        .flat_map(|metric| &job.totals.columns[metric.index()])
        .sum()
}

/// From the samples where they measure it, so that it follows the selection; else from the clocks,
/// which know nothing of a window.
fn cpu_ns(job: &Job) -> Option<u64> {
    let column = job
        .metrics
        .iter()
        .position(|metric| matches!(metric.quantity, Quantity::CpuTime | Quantity::OnCpuTime));
    let sampled = column.map(|column| job.totals.columns[column].iter().sum());
    let threads = job.processes.iter().flat_map(|process| &process.threads);
    if sampled > Some(0) || job.window.is_some() {
        sampled
    } else {
        Some(threads.map(|thread| thread.cpu_ns).sum())
    }
}

impl Summary {
    pub fn of(job: &Job) -> Self {
        let whole = total_of(job, &job.measure) as f64;
        let shares = Activity::ALL
            .iter()
            .zip(activities(job))
            .map(|(activity, value)| (activity.key(), Cell::Percent(percent(value as f64, whole))));
        let events = job
            .measure
            .with_its_kind(&job.metrics)
            .into_iter()
            .map(|measure| {
                (
                    measure.name.clone(),
                    Cell::Amount(total_of(job, &measure) as f64, measure.unit),
                )
            });
        Self {
            command: command(job),
            ranks: rank_count(job),
            processes: job.processes.len(),
            threads: job
                .processes
                .iter()
                .map(|process| process.threads.len() + process.unlisted_threads as usize)
                .sum(),
            hosts: job
                .processes
                .iter()
                .map(|process| &process.host)
                .unique()
                .count(),
            wall_seconds: wall_ns(job) as f64 / 1e9,
            cpu_seconds: cpu_ns(job).map(|ns| ns as f64 / 1e9),
            samples: job.totals.samples.iter().sum(),
            event: job.measure.name.clone(),
            preset: (job.measure.metrics.iter())
                .map(|id| &job.metrics[id.index()])
                .filter(|metric| metric.quantity == Quantity::Events)
                .find_map(|metric| metric.requested.clone()),
            unit: match job.measure.unit {
                Unit::Nanoseconds => "seconds",
                Unit::Events => "events",
                Unit::Bytes => "bytes",
            },
            total: Cell::Amount(whole, job.measure.unit),
            events: events.collect(),
            shares: shares.collect(),
            selection: job.narrowed_by.clone(),
            warnings: warnings::of(job),
            diagnosis: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.total, Cell::Amount(0.0, _))
    }

    /// `2 ranks, 4 threads, 1 host`
    pub fn size(&self) -> String {
        let ranks = (self.ranks > 0).then(|| counted(self.ranks, "rank"));
        let processes = (self.processes != self.ranks).then(|| counted(self.processes, "process"));
        ranks
            .into_iter()
            .chain(processes)
            .chain([counted(self.threads, "thread"), counted(self.hosts, "host")])
            .join(", ")
    }

    pub fn times(&self) -> String {
        let time = |seconds: f64| duration((seconds * 1e9) as u64);
        let cpu = self.cpu_seconds.map(|it| format!(", {} CPU", time(it)));
        format!(
            "{} wall{}",
            time(self.wall_seconds),
            cpu.unwrap_or_default()
        )
    }

    pub fn short_command(&self) -> String {
        console::truncate_str(&self.command, LONGEST_COMMAND, "…").into_owned()
    }

    /// Opens an answer.
    pub fn write(&self, answer: &mut Answer) {
        answer.fact("summary", self);
        answer.say(Tone::Heading, self.short_command());
        answer.say(
            Tone::Plain,
            format!(
                "{}; {}; {}{}",
                self.size(),
                self.times(),
                counted(self.samples, "sample"),
                self.sampled()
            ),
        );
        if self.events.len() > 1 || self.unit == "events" {
            let totals = self.events.iter().filter_map(|(name, total)| match *total {
                Cell::Amount(value, unit) => Some(format!("{name} {}", amount(value, unit))),
                _ => None,
            });
            let ranked = if self.events.len() > 1 {
                format!("; ranked by {}", self.event)
            } else {
                String::new()
            };
            answer.say(Tone::Plain, format!("{}{ranked}", totals.format(", ")));
        }
        if !self.is_empty() {
            let shares =
                Activity::ALL
                    .iter()
                    .zip(self.shares.values())
                    .filter_map(|(activity, share)| match *share {
                        Cell::Percent(share)
                            if share > 0.0
                                || !matches!(
                                    activity,
                                    Activity::OtherWaiting
                                        | Activity::CpuWaiting
                                        | Activity::Unplaced
                                ) =>
                        {
                            Some(format!("{} {share:.1}%", activity.name()))
                        }
                        _ => None,
                    });
            answer.say(
                Tone::Plain,
                shares
                    .format(", ")
                    .to_string()
                    .replacen("computing", "Computing", 1),
            );
        }
        if !self.selection.is_empty() {
            answer.say(Tone::Plain, format!("Only {}", self.selection.join(" ")));
        }
        // A finding says more of the time off the CPU than the warning does.
        let mut findings = self.diagnosis.iter().flat_map(|it| &it.findings);
        let is_explained = findings.any(|it| ["blocked", "oversubscribed"].contains(&it.kind));
        for warning in (self.warnings.iter()).filter(|it| !is_explained || it.kind != "off_cpu") {
            answer.say(Tone::Warning, &warning.text);
        }
    }

    /// ` of CPUTIME`, if there is one event.
    pub fn sampled(&self) -> String {
        let events = self.events.keys().filter(|name| !name.ends_with("-CPU"));
        match (events.exactly_one(), &self.preset) {
            (Ok(name), Some(preset)) => format!(" of {name} ({preset})"),
            (Ok(name), None) => format!(" of {name}"),
            _ => String::new(),
        }
    }
}

/// The value that one sample stands for: the mean, or where the rate fell the most, since any
/// function may have run at the end. Waits are timed and not sampled, and do not count.
pub fn sample_weight(job: &Job) -> f64 {
    if job.is_measure_counted() {
        return match job.metrics[job.measure.metrics[0].index()].rate {
            Rate::Period(period @ 2..) => period as f64,
            _ => 0.0,
        };
    }
    sample_weight_of(job, &job.measure.metrics)
}

pub fn sample_weight_of(job: &Job, metrics: &[MetricId]) -> f64 {
    let sampled = metrics
        .iter()
        .filter(|metric| job.metrics[metric.index()].quantity != Quantity::OffCpuTime);
    let weights = sampled.map(|metric| {
        let column = &job.totals.columns[metric.index()];
        let samples = column
            .iter()
            .zip(&job.totals.samples)
            .filter(|(value, _)| **value > 0)
            .map(|(_, samples)| samples);
        let mean = column.iter().sum::<u64>() as f64 / samples.sum::<u64>().max(1) as f64;
        // With several events, the count of samples is that of them all.
        let metric = &job.metrics[metric.index()];
        match metric.rate {
            hpprof_model::Rate::Period(period) => mean.max(period as f64),
            hpprof_model::Rate::Frequency(_) => mean.max(slowest_period_ns(job, metric) as f64),
        }
    });
    weights.fold(0.0, f64::max)
}

/// Zero for a metric whose rate stayed as it began.
fn slowest_period_ns(job: &Job, metric: &Metric) -> u64 {
    let (Rate::Frequency(first), true) = (metric.rate, metric.flags.contains(MetricFlags::SLOWED))
    else {
        return 0;
    };
    // A thread's rate follows its own CPU time and that of the threads that ran before it.
    let age_ns = |process: &Process| {
        let cpu_ns = process.threads.iter().map(|thread| thread.cpu_ns).sum();
        (process.last_seen_ns.saturating_sub(process.started_ns)).min(cpu_ns)
    };
    let oldest_ns = job.processes.iter().map(age_ns).max().unwrap_or(0);
    hprun_settings::slowed_period_ns(1_000_000_000 / first.max(1), oldest_ns)
}

pub fn why_empty(job: &Job) -> String {
    if !job.narrowed_by.is_empty() {
        "There are no samples in this part of the job.".to_owned()
    } else if job.metrics.is_empty() {
        "There are no samples: the program was not measured.".to_owned()
    } else if job.totals.samples.iter().any(|&count| count > 0) {
        format!(
            "There are no samples of {}; choose another event with --event.",
            job.measure.name
        )
    } else {
        "There are no samples: the program ended before the first was due, or hardly ran on a CPU."
            .to_owned()
    }
}
