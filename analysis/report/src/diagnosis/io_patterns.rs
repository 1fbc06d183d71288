//! Bad habits that `hprun -e IO` shows: tiny requests, storms of opens and stats, and one rank that
//! does all the I/O.

use anyhow::Result;
use hpprof_model::Unit;
use itertools::Itertools;

use super::Finding;
use super::evidence::Evidence;
use crate::output::numbers::{amount, count, counted, duration, percent};
use crate::views::callers::Callers;
use crate::views::io::traffic::{Access, Counts};
use crate::views::options::ViewOptions;
use crate::views::summary;

/// Below a page, a request costs about as much as an empty one.
const TINY_BYTES: f64 = 4096.0;
/// Fewer calls than this in a process are no habit, however slow they are.
const LEAST_CALLS: u64 = 1000;
const ONE_RANK_PERCENT: f64 = 90.0;

/// The process in which some accesses take longest, with those accesses.
struct Worst<'a, 'j> {
    process: usize,
    accesses: Vec<&'a Access<'j>>,
    counts: Counts,
}

pub(super) fn find(evidence: &Evidence) -> Result<Vec<Finding>> {
    let Some(traffic) = &evidence.traffic else {
        return Ok(Vec::new());
    };
    let (job, options) = (evidence.job, ViewOptions::default());
    let callers = Callers::of(job, &options);
    let worst = |is_guilty: fn(&Counts) -> bool| {
        let guilty = traffic.on_files().filter(|it| is_guilty(&it.counts));
        let by_process = guilty.into_group_map_by(|it| it.process).into_iter();
        let all = by_process.map(|(process, accesses)| Worst {
            process,
            counts: accesses.iter().map(|it| it.counts).sum(),
            accesses,
        });
        all.max_by_key(|it| (it.counts, it.process))
    };
    let who = |worst: &Worst| job.processes[worst.process].label();
    let source = |worst: &Worst| {
        let times = worst.accesses.iter();
        let times = times.filter_map(|it| Some((callers.at(it.call)?, it.counts.ns())));
        let by_line = times.into_grouping_map().sum().into_iter();
        let largest = by_line.max_by_key(|&(caller, ns)| (ns, caller));
        let described = largest.map(|(caller, _)| caller.describe(job, &options));
        described.map_or(String::new(), |it| format!(", mostly from {it}"))
    };
    // Threads may do I/O at the same time.
    let wall_ns = |worst: &Worst| worst.counts.ns().min(summary::wall_ns(job)) as f64;
    let mut findings = Vec::new();

    let tiny = worst(|it| it.mean_request().is_some_and(|bytes| bytes < TINY_BYTES));
    if let Some(tiny) = tiny.filter(|it| it.counts.calls() >= LEAST_CALLS) {
        let text = format!(
            "{} makes {} tiny reads and writes, of {} on average, in {}{}. Buffer them, and flush less often.",
            who(&tiny),
            count(tiny.counts.calls()),
            amount(tiny.counts.mean_request().unwrap_or(0.0), Unit::Bytes),
            duration(tiny.counts.ns()),
            source(&tiny),
        );
        findings.push(Finding::new("io_small_requests", wall_ns(&tiny), text));
    }

    let storm = worst(|it| it.opens() + it.stats() > 0);
    if let Some(storm) = storm.filter(|it| it.counts.opens() + it.counts.stats() >= LEAST_CALLS) {
        let text = format!(
            "{} makes {} and {} in {}{}. Keep files open, use fewer, or shorten search paths.",
            who(&storm),
            counted(storm.counts.opens(), "open"),
            counted(storm.counts.stats(), "stat"),
            duration(storm.counts.ns()),
            source(&storm),
        );
        findings.push(Finding::new("io_metadata", wall_ns(&storm), text));
    }

    // Of a few measured ranks, one may do nearly all without being alone in the job.
    let ranks = evidence.rank_count;
    let sizes = job.worlds.iter().filter_map(|world| world.size);
    let has_all_ranks = ranks > 1 && ranks >= sizes.sum::<u32>() as usize;
    if let Some(busiest) = worst(|it| it.calls() + it.syncs() > 0).filter(|_| has_all_ranks) {
        let all: Counts = traffic.on_files().map(|it| it.counts).sum();
        let share = percent(busiest.counts.bytes() as f64, all.bytes() as f64);
        if share >= ONE_RANK_PERCENT {
            let text = format!(
                "{} does {share:.0}% of the I/O of {ranks} ranks, {} in {}{}. Let each rank read and write its part, as with MPI-IO.",
                who(&busiest),
                amount(busiest.counts.bytes() as f64, Unit::Bytes),
                duration(busiest.counts.ns()),
                source(&busiest),
            );
            let saving_ns = wall_ns(&busiest) * (1.0 - 1.0 / ranks as f64);
            findings.push(Finding::new("io_one_rank", saving_ns, text));
        }
    }
    Ok(findings)
}
