//! What is kept of one job. Its arguments are not, as they may hold passwords.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hpprof_model::{Activity, Job, Process, Quantity, SearchPaths, Selection, State, World};
use hpprof_report::diagnosis::Diagnosis;
use hpprof_report::output::numbers::percent;
use hpprof_report::views::summary::{Summary, activities};
use hprun_profile::wall_clock_ns;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::search::FoundJob;

/// The others are kept as one.
const MOST_LIBRARIES: usize = 16;
/// A job on other nodes is taken to be running for so long after its last write.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);

/// Released files hold these, so a new field must have a default, and none may change its meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSummary {
    /// From the root.
    pub directory: String,
    pub(crate) id: String,
    pub(crate) changed_ns: u64,
    pub(crate) files: usize,
    pub user: u32,
    pub program: String,
    pub started_ns: u64,
    pub ranks: usize,
    /// Where these are fewer, the times are scaled up to all ranks.
    pub measured_ranks: usize,
    pub hosts: usize,
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub core_seconds: f64,
    pub efficiency_percent: Option<f64>,
    pub mpi_percent: f64,
    pub io_percent: f64,
    pub peak_rss_bytes: Option<u64>,
    pub ending: String,
    pub finding: Option<TopFinding>,
    /// The seconds of CPU time in each one's own code.
    pub libraries: Vec<(String, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopFinding {
    pub kind: String,
    pub text: String,
    pub saving_seconds: f64,
}

impl JobSummary {
    pub(crate) fn of(found: &FoundJob, search: &SearchPaths) -> Result<Self> {
        let files = found.count_profiles();
        ensure!(files > 0, "it holds no profile");
        let mut job = hpprof_store::open(&found.directory, None, search, |_, _| Box::new(|| ()))?;
        let unread = job.unread.iter().map(|it| (&it.file, &it.reason));
        let damaged = (job.processes.iter()).filter_map(|it| Some((&it.file, it.damage.as_ref()?)));
        if let Some((file, reason)) = unread.chain(damaged).next() {
            bail!("{file}: {reason}");
        }
        job.select(&Selection::default())?;
        let (whole, diagnosis) = (Summary::of(&job), Diagnosis::of(&job)?);
        let times = activities(&job);
        let share = |activity: Activity| {
            percent(
                times[activity as usize] as f64,
                times.iter().sum::<u64>() as f64,
            )
        };
        // A rank holds a core while it sleeps, unless it has to share one.
        let cores = whole.ranks.max(1);
        let cores = cores.min(diagnosis.placement.cores_given.unwrap_or(cores));
        let size = |world: &World| match world.size.filter(|_| world.is_subset) {
            Some(size) => size as usize,
            None => world.present.len(),
        };
        let ranks = job.worlds.iter().map(size).sum::<usize>().max(whole.ranks);
        let scale = ranks.max(1) as f64 / whole.ranks.max(1) as f64;
        let cpu_seconds = whole.cpu_seconds.unwrap_or_default();
        Ok(Self {
            directory: found.name(),
            id: found.id.clone(),
            changed_ns: found.changed_ns(),
            files,
            user: found.owner,
            program: program(&job),
            started_ns: job.started_ns,
            ranks,
            measured_ranks: whole.ranks,
            hosts: whole.hosts,
            wall_seconds: whole.wall_seconds,
            cpu_seconds: scale * cpu_seconds,
            core_seconds: scale * cpu_seconds.max(cores as f64 * whole.wall_seconds),
            efficiency_percent: diagnosis.efficiency.parallel,
            mpi_percent: share(Activity::Mpi),
            io_percent: share(Activity::Io),
            peak_rss_bytes: diagnosis.peak_rss_bytes,
            ending: ending(&job),
            finding: diagnosis.findings.into_iter().next().map(|it| TopFinding {
                kind: it.kind.to_owned(),
                text: it.text,
                saving_seconds: it.saving_seconds,
            }),
            libraries: libraries(&job, scale),
        })
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ending != RUNNING
    }

    /// The core time that its inefficiency costs, or that its top finding could save if that is more.
    pub fn wasted_core_seconds(&self) -> f64 {
        let lost = self.efficiency_percent.map_or(0.0, |it| 1.0 - it / 100.0);
        let saving = self.finding.as_ref().map_or(0.0, |it| it.saving_seconds);
        let saved = saving / self.wall_seconds.max(f64::MIN_POSITIVE);
        self.core_seconds * lost.max(saved).clamp(0.0, 1.0)
    }
}

const RUNNING: &str = "running";

/// The worst end of any rank.
fn ending(job: &Job) -> String {
    let silence = Duration::from_nanos(wall_clock_ns().saturating_sub(job.last_seen_ns));
    let is_live = |process: &Process| match process.state {
        State::Running => true,
        State::Unknown => silence < LONGEST_SILENCE,
        _ => false,
    };
    if job.processes.iter().any(is_live) {
        return RUNNING.to_owned();
    }
    // What a rank's script ran last may have failed after its main program had done well.
    let by_rank = job.processes.iter().into_grouping_map_by(|it| it.rank);
    let last = by_rank.max_by_key(|_, process| process.last_seen_ns);
    let main = job.processes.iter().filter(|process| !process.is_helper);
    let ranks = main.chain(last.into_values());
    let gravity = |state: &State| match state {
        State::Exited(Some(1..)) => 3,
        State::Dead => 2,
        State::Unknown | State::Unmeasured => 1,
        _ => 0,
    };
    match ranks.map(|process| process.state).max_by_key(gravity) {
        Some(State::Exited(Some(status @ 1..))) => format!("exit {status}"),
        Some(State::Exited(_)) => "completed".to_owned(),
        Some(State::Dead) => "killed".to_owned(),
        _ => "unknown".to_owned(),
    }
}

/// The base name of the executable that had most CPU time.
fn program(job: &Job) -> String {
    let times = job.processes.iter().filter_map(|process| {
        let cpu_ns: u64 = process.threads.iter().map(|thread| thread.cpu_ns).sum();
        Some((process.command.first()?.rsplit('/').next()?, cpu_ns))
    });
    let times = times.into_grouping_map().sum().into_iter();
    let busiest = times.max_by_key(|&(name, cpu_ns)| (cpu_ns, Reverse(name)));
    busiest.map_or("[unknown]", |(name, _)| name).to_owned()
}

fn libraries(job: &Job, scale: f64) -> Vec<(String, f64)> {
    let is_cpu_time = |it: Quantity| matches!(it, Quantity::CpuTime | Quantity::OnCpuTime);
    let column = job.metrics.iter().position(|it| is_cpu_time(it.quantity));
    let values = column.map_or(&[][..], |column| &job.totals.columns[column]);
    let times = job
        .tree
        .iter()
        .map(|(node, _)| (node, values.get(node.index())));
    let times = times.filter_map(|(node, ns)| Some((node, ns.filter(|ns| **ns > 0)?)));
    let times = times.map(|(node, ns)| {
        let module = job.function_at(node).module;
        (module.map(|it| job.symbols[it].key.name()), *ns)
    });
    let times = times.into_grouping_map().sum().into_iter();
    let times = times
        .sorted_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)))
        .enumerate();
    let named = times.map(|(place, (name, ns))| match name {
        Some(name) if place < MOST_LIBRARIES => (name.to_string(), ns),
        _ => ("[other]".to_owned(), ns),
    });
    let sums = named.into_grouping_map().sum().into_iter().sorted();
    sums.map(|(name, ns)| (name, scale * ns as f64 / 1e9))
        .collect()
}
