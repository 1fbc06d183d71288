//! What the counts of `hprun -e MPI` show: many small messages, and waiting in collectives.

use std::cmp::Reverse;

use anyhow::Result;
use hpprof_model::mpi::{self, largest_in_class};
use hpprof_model::{Detail, Job, NodeId, Role};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Finding;
use super::evidence::Evidence;
use crate::output::numbers::{count, duration};
use crate::views::mpi_counts::MpiCounts;

const SMALL_BYTES: u64 = 1024;
/// For each rank.
const MANY_MESSAGES: f64 = 5_000.0;
/// A small message's own cost. A call that takes longer has waited, which fewer calls would not mend.
const SMALL_CALL_NS: u64 = 10_000;

/// In these, every rank moves about as much as its own bytes say.
const EVEN_COLLECTIVES: &[&str] = &[
    "MPI_Barrier",
    "MPI_Bcast",
    "MPI_Reduce",
    "MPI_Allreduce",
    "MPI_Allgather",
    "MPI_Alltoall",
];
/// Only what even a poor network would not need is called waiting.
const POOR_LATENCY_NS: u64 = 100_000;
const POOR_NS_FOR_EACH_BYTE: u64 = 10;

fn counts(job: &Job) -> Vec<(NodeId, MpiCounts)> {
    match job.has_counted(mpi::EVENT) {
        true => MpiCounts::of_nodes(job),
        false => Vec::new(),
    }
}

/// `MPI_Send from exchange (halo.c:12)`
fn call_site(job: &Job, node: NodeId) -> String {
    let function = &job.function_at(node).name;
    let sites = job.tree.path_to_root(node).map(|node| job.site(node));
    let frames = sites.flat_map(|site| site.frames.iter().chain(&site.passed).rev());
    let mut callers = frames.filter(|frame| job.symbols[frame.function].role == Role::Program);
    let Some(caller) = callers.find(|frame| job.symbols[frame.function].name != *function) else {
        return function.clone();
    };
    let line = caller
        .line
        .map(|line| format!(" ({})", job.symbols.line_label(line)));
    format!(
        "{function} from {}{}",
        job.symbols.function_label(caller.function, false),
        line.unwrap_or_default()
    )
}

pub(super) fn small_messages(evidence: &Evidence) -> Result<Vec<Finding>> {
    let (job, all) = (evidence.job, counts(evidence.job));
    let is_small = |class: usize| largest_in_class(class).is_some_and(|bytes| bytes <= SMALL_BYTES);
    let small = |it: &MpiCounts| -> u64 {
        (0..it.sizes.len())
            .filter(|&class| is_small(class))
            .map(|class| it.sizes[class])
            .sum()
    };
    let name = |node: NodeId| job.function_at(node).name.as_str();
    let is_message = |node| !name(node).starts_with("MPI_File_");
    let is_receive =
        |node| name(node).to_lowercase().contains("recv") && !name(node).contains("endrecv");
    let sites = all
        .iter()
        .filter(|(node, it)| is_message(*node) && 2 * small(it) > it.messages());
    let sent = sites.clone().filter(|(node, _)| !is_receive(*node));
    let messages: u64 = sent.clone().map(|(_, it)| small(it)).sum();
    let by_site = sent.into_grouping_map_by(|(node, _)| call_site(job, *node));
    let by_site = by_site.fold(MpiCounts::default(), |sum, _, (_, it)| {
        [sum, *it].into_iter().sum()
    });
    let Some((site, most)) = by_site
        .into_iter()
        .max_by_key(|(site, it)| (small(it), Reverse(site.clone())))
    else {
        return Ok(Vec::new());
    };
    if evidence.wall_share(messages as f64) < MANY_MESSAGES {
        return Ok(Vec::new());
    }
    // Requests of every size share the calls that complete them.
    let is_request = |node| name(node).starts_with("MPI_I") || name(node).starts_with("MPI_Start");
    let requests: MpiCounts = all
        .iter()
        .filter(|(node, _)| is_request(*node))
        .map(|it| it.1)
        .sum();
    let waits = all
        .iter()
        .filter(|(node, _)| name(*node).starts_with("MPI_Wait"));
    let waits_ns: u64 = waits.map(|(_, it)| it.time_ns).sum();
    let waits_ns = waits_ns as f64 * small(&requests) as f64 / requests.messages().max(1) as f64;
    let calls_ns: u64 = sites
        .map(|(_, it)| it.time_ns.min(small(it).saturating_mul(SMALL_CALL_NS)))
        .sum();
    let cost_ns = calls_ns as f64 + waits_ns.min(small(&requests) as f64 * SMALL_CALL_NS as f64);
    let text = format!(
        "Many small messages: {} of 1 KiB or less, most by {site}, at {:.0} bytes each. Gather them into fewer, larger ones.",
        count(messages),
        most.mean_bytes().unwrap_or(0.0)
    );
    Ok(vec![Finding::new(
        "small_messages",
        evidence.wall_share(cost_ns),
        text,
    )])
}

/// The rank that comes last to a collective waits for nobody. So the shortest call of any rank shows
/// what the transfer takes, as in Mao et al., "Catching idlers with ease" (2014).
pub(super) fn collective_waiting(evidence: &Evidence) -> Result<Vec<Finding>> {
    let job = evidence.job;
    let is_even = |node: NodeId| {
        EVEN_COLLECTIVES
            .iter()
            .any(|it| job.function_at(node).name.starts_with(it))
    };
    let mut sites = counts(job);
    sites.retain(|(node, _)| is_even(*node));
    let poor_ns = |it: &MpiCounts| {
        (it.calls.saturating_mul(POOR_LATENCY_NS))
            .saturating_add(it.bytes.saturating_mul(POOR_NS_FOR_EACH_BYTE))
    };
    let most_ns: u64 = sites
        .iter()
        .map(|(_, it)| it.time_ns.saturating_sub(poor_ns(it)))
        .sum();
    let metric = job.counted(mpi::SHORTEST);
    if evidence.ranks.len() < 2 || !evidence.matters(evidence.wall_share(most_ns as f64)) {
        return Ok(Vec::new());
    }
    let parts = job.fold(
        &evidence.ranks,
        FxHashMap::<NodeId, u64>::default,
        |shortest, rank| {
            for (_, thread) in job.read(rank.process, Detail::Values)? {
                for cost in thread
                    .costs
                    .iter()
                    .filter(|cost| Some(cost.metric) == metric)
                {
                    let least = shortest.entry(cost.node).or_insert(cost.value);
                    *least = cost.value.min(*least);
                }
            }
            Ok(())
        },
    )?;
    let shortest = parts.into_iter().flatten().into_grouping_map().min();
    let waits = sites.iter().filter_map(|(node, it)| {
        let transfer_ns = poor_ns(it).max(shortest.get(node)?.saturating_mul(2 * it.calls));
        Some((
            call_site(job, *node),
            (it.time_ns.saturating_sub(transfer_ns), it.time_ns),
        ))
    });
    let waits = waits
        .into_grouping_map()
        .reduce(|a, _, b| (a.0 + b.0, a.1 + b.1));
    let Some((site, (waiting_ns, time_ns))) = waits
        .into_iter()
        .max_by_key(|(site, times)| (*times, Reverse(site.clone())))
    else {
        return Ok(Vec::new());
    };
    // Time in the queue for a CPU is another finding's.
    let saving_ns = evidence.wall_share(waiting_ns as f64) - evidence.queued_ns;
    let text = format!(
        "At least {:.0}% of the {} in {site} is waiting for other ranks, not transfer. Even out the work before it; see --view ranks.",
        (100.0 * waiting_ns as f64 / time_ns.max(1) as f64).floor(),
        duration(time_ns)
    );
    Ok(Vec::from_iter((2 * waiting_ns > time_ns).then(|| {
        Finding::new("collective_waiting", saving_ns, text)
    })))
}
