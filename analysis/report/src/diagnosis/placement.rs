//! The cores that a job was given, those that it used, and its threads' waits for one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use hpprof_model::{Job, Process, Thread, Unit, rank_ranges};
use itertools::Itertools;
use serde::Serialize;

use super::evidence::Evidence;
use super::{Finding, most_at_once};
use crate::output::numbers::{amount, count, counted, percent};
use crate::views::warnings;

/// Starting a job always takes some CPU time from it, so others are blamed only for this much.
const CROWDED_PART: f64 = 0.1;
const LEAST_CROWDED_NS: f64 = 100e6;
/// A thread competes for a CPU if it wants one for this part of its life and of its process's.
const BUSY_PART: f64 = 0.1;
/// Fewer cores than this may be left idle on purpose, for the system or for memory.
const IDLE_PART: f64 = 0.25;
const MOST_RANGES: usize = 4;

/// From the kernel's counts for each thread's whole life, whatever part of the samples is selected.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Placement {
    /// CPU time over wall time.
    pub cores_used: f64,
    /// Those that any thread may run on, or the batch system's allocation if that is more.
    pub cores_given: Option<usize>,
    /// The sum over threads, and its share of the time that they were running or ready to.
    pub run_queue_seconds: Option<f64>,
    pub run_queue_percent: Option<f64>,
    /// The kernel did not count run-queue time, so there may have been more.
    pub run_queue_is_partial: bool,
}

fn threads(job: &Job) -> impl Iterator<Item = (&Process, &Thread)> {
    (job.processes.iter()).flat_map(|process| process.threads.iter().map(move |it| (process, it)))
}

fn by_host(job: &Job) -> BTreeMap<&str, Vec<&Process>> {
    let hosts = (job.processes.iter()).into_group_map_by(|process| process.host.as_str());
    hosts.into_iter().collect()
}

pub(super) fn allowed<'t>(threads: impl Iterator<Item = &'t Thread>) -> BTreeSet<u32> {
    threads
        .unique_by(|thread| &thread.cpu_mask)
        .flat_map(Thread::cpus)
        .collect()
}

/// `0-3,8`: the CPUs that any of the threads may run on.
pub fn cpu_list<'t>(threads: impl Iterator<Item = &'t Thread>) -> Option<String> {
    Some(rank_ranges(allowed(threads), usize::MAX)).filter(|list| !list.is_empty())
}

fn allocated(on_host: &[&Process]) -> usize {
    (on_host.iter().map(|it| it.allocated_cores as usize)).fold(0, usize::max)
}

impl Placement {
    pub(super) fn of(job: &Job) -> Self {
        let given = |on_host: &Vec<&Process>| {
            let threads = on_host.iter().flat_map(|process| &process.threads);
            allowed(threads).len().max(allocated(on_host))
        };
        let cpu_ns = threads(job).map(|(_, it)| it.cpu_ns as f64).sum::<f64>();
        let queues = threads(job).filter_map(|(process, thread)| thread.queued_ns(process));
        let queued_ns = queues.map(|ns| ns as f64).reduce(|a, b| a + b);
        let started_ns = job.processes.iter().map(|it| it.started_ns).min();
        let ended_ns = job.processes.iter().map(|it| it.last_seen_ns).max();
        let wall_ns = ended_ns
            .unwrap_or(0)
            .saturating_sub(started_ns.unwrap_or(0))
            .max(1) as f64;
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        Self {
            cores_used: rounded(cpu_ns / wall_ns),
            cores_given: Some(by_host(job).values().map(given).sum()).filter(|cores| *cores > 0),
            run_queue_seconds: queued_ns.map(|ns| rounded(ns / 1e9)),
            run_queue_percent: queued_ns.map(|ns| rounded(percent(ns, ns + cpu_ns))),
            run_queue_is_partial: threads(job).any(|(_, thread)| thread.is_run_queue_partial),
        }
    }

    /// What the waits for a CPU cost processes that do not wait for each other.
    pub(super) fn delay_ns(&self, wall_ns: f64) -> f64 {
        let by_share = wall_ns * self.run_queue_percent.unwrap_or(0.0) / 100.0;
        by_share.min(self.run_queue_seconds.unwrap_or(0.0) * 1e9)
    }

    pub fn queued_share(&self) -> Option<String> {
        let bound = if self.run_queue_is_partial {
            "at least "
        } else {
            ""
        };
        Some(format!("{bound}{:.0}%", self.run_queue_percent?))
    }

    /// `Cores: 1.9 used of 2; 3% waiting for a CPU; peak memory 45.00 MB`
    pub fn describe(&self, peak_rss_bytes: Option<u64>) -> Option<String> {
        let cores = format!(
            "Cores: {:.1} used of {}",
            self.cores_used,
            count(self.cores_given? as u64)
        );
        let queue = self
            .queued_share()
            .map(|share| format!("{share} waiting for a CPU"));
        let memory = peak_rss_bytes.map(|bytes| {
            format!(
                "peak memory {} a process",
                amount(bytes as f64, Unit::Bytes)
            )
        });
        Some(
            [Some(cores), queue, memory]
                .into_iter()
                .flatten()
                .join("; "),
        )
    }
}

/// More busy threads than the CPUs that they are confined to.
struct Crowd<'j> {
    host: &'j str,
    cpus: Vec<u32>,
    threads: usize,
    processes: Vec<&'j Process>,
}

/// The most crowded set of CPUs.
fn worst_crowd(job: &Job) -> Option<Crowd<'_>> {
    let mut crowds = Vec::new();
    for (host, processes) in by_host(job) {
        let busy = processes.iter().flat_map(|&process| {
            let is_busy = move |thread: &&Thread| {
                let ready_ns = thread.cpu_ns + thread.queued_ns(process).unwrap_or(0);
                let life_ns = process.last_seen_ns.saturating_sub(process.started_ns);
                !thread.cpu_mask.is_empty()
                    && ready_ns as f64 > BUSY_PART * life_ns as f64
                    && (process.rank.is_none() || !process.is_helper)
            };
            process
                .threads
                .iter()
                .filter(is_busy)
                .map(move |thread| (process, thread))
        });
        let by_mask = busy.into_group_map_by(|(_, thread)| &thread.cpu_mask);
        for (mask, members) in by_mask.iter().sorted_by_key(|(mask, _)| *mask) {
            let is_within = |other: &[u8]| {
                other.len() <= mask.len() && other.iter().zip(*mask).all(|(a, b)| a & !b == 0)
            };
            let inside = by_mask.iter().filter(|(other, _)| is_within(other));
            let inside = inside.flat_map(|(_, members)| members).collect_vec();
            let owners = inside.iter().map(|(process, _)| *process);
            crowds.push(Crowd {
                host,
                cpus: members[0].1.cpus().collect(),
                threads: most_at_once(inside.iter().map(|(process, thread)| thread.life(process))),
                processes: owners
                    .sorted_by_key(|it| it.slot)
                    .dedup_by(|a, b| a.slot == b.slot)
                    .collect(),
            });
        }
    }
    crowds.retain(|crowd| crowd.threads > crowd.cpus.len());
    crowds
        .into_iter()
        .min_by(|a, b| (b.threads * a.cpus.len()).cmp(&(a.threads * b.cpus.len())))
}

pub(super) fn oversubscription(evidence: &Evidence) -> Result<Vec<Finding>> {
    let (job, queued_ns) = (evidence.job, evidence.queued_ns);
    let Some(share) = (evidence.placement.queued_share()).filter(|_| evidence.matters(queued_ns))
    else {
        return Ok(Vec::new());
    };
    let cause = match worst_crowd(job) {
        Some(crowd) => describe_crowd(job, &crowd),
        None if queued_ns < LEAST_CROWDED_NS.max(CROWDED_PART * evidence.elapsed_ns) => return Ok(Vec::new()),
        None => "The job has a CPU for each busy thread, so look for other processes on them, or a CPU quota.".to_owned(),
    };
    let text = format!("Threads spend {share} of their time waiting for a CPU. {cause}");
    Ok(vec![Finding::new("oversubscribed", queued_ns, text)])
}

fn describe_crowd(job: &Job, crowd: &Crowd) -> String {
    let list = rank_ranges(crowd.cpus.iter().copied(), MOST_RANGES);
    let host = match job.processes.iter().all(|it| it.host == crowd.host) {
        true => String::new(),
        false => format!(" on {}", crowd.host),
    };
    let cpus = match crowd.cpus.len() {
        1 => format!("are bound to one core (CPU {list}{host})"),
        count => format!("share {count} cores (CPUs {list}{host})"),
    };
    let is_ranked = crowd.processes.iter().all(|it| it.rank.is_some());
    let owners = match (is_ranked, crowd.processes.len()) {
        (false, 1) => String::new(),
        _ => format!(" of {}", warnings::who(&crowd.processes)),
    };
    let next = match (is_ranked, crowd.threads > crowd.processes.len()) {
        (true, true) => {
            "Use fewer threads, or give each rank more cores (mpiexec --map-by slot:PE=N, srun -c N)."
        }
        (true, false) => "Start fewer ranks on a node, or change their binding.",
        (false, _) => "Use fewer threads, or allow more cores.",
    };
    format!("{} busy threads{owners} {cpus}. {next}", crowd.threads)
}

/// Only a batch system gives cores to a job. On a workstation, all may run on every core.
pub(super) fn idle_cores(evidence: &Evidence) -> Result<Vec<Finding>> {
    let job = evidence.job;
    let is_whole =
        job.narrowed_by.iter().all(|it| it.starts_with("--program")) && evidence.part_of.is_none();
    if !is_whole {
        return Ok(Vec::new());
    }
    let hosts = by_host(job);
    let given: usize = hosts.values().map(|on_host| allocated(on_host)).sum();
    let workers: usize = evidence.ranks.iter().map(|rank| rank.width).sum();
    // Workers that are bound together use no more than they are allowed.
    let usable = |on_host: &Vec<&Process>| allowed(on_host.iter().flat_map(|it| &it.threads)).len();
    let usable: usize = hosts.values().map(usable).sum();
    let used = workers
        .min(usable)
        .max(evidence.placement.cores_used.round() as usize);
    let idle = given.saturating_sub(used);
    if workers == 0 || given == 0 || (idle as f64) < IDLE_PART * given as f64 {
        return Ok(Vec::new());
    }
    let text = format!(
        "{} of the {} allocated {} idle: the job works on {used}. Start more {}, if it scales, or ask for fewer cores.",
        count(idle as u64),
        counted(given, "core"),
        if idle == 1 { "is" } else { "are" },
        if evidence.rank_count > 0 {
            "ranks or threads"
        } else {
            "threads"
        }
    );
    let work_ns = evidence
        .ranks
        .iter()
        .map(|rank| rank.work_sum_ns)
        .sum::<f64>();
    let saving_ns =
        (work_ns / used as f64).min(evidence.longest_work_ns()) * idle as f64 / given as f64;
    Ok(vec![Finding::new("idle_cores", saving_ns, text)])
}
