//! The time that is left when even the busiest rank's work is done.
//!
//! Totals cannot say why it passed: a load that moves from rank to rank, a late sender and a slow
//! network all look the same. So without a trace a finding claims no cause, and names the run that
//! would show one.

use anyhow::Result;
use hpprof_model::Activity;

use super::culprit::Suspects;
use super::evidence::Evidence;
use super::rank_times::RankTimes;
use super::{Finding, late_ranks};
use crate::output::numbers::duration;

pub(super) fn find(evidence: &Evidence) -> Result<Vec<Finding>> {
    let rest_ns = evidence.elapsed_ns - evidence.longest_work_ns();
    let is_real = evidence.matters(rest_ns) && rest_ns > evidence.rank_excess().margin;
    let Some(pacer) = evidence.pacer().filter(|_| is_real) else {
        return Ok(Vec::new());
    };
    let span_ns = evidence.elapsed_ns + evidence.queued_ns;
    let blocked_ns =
        (pacer.lifetime_ns).map_or(0.0, |life_ns| life_ns.min(span_ns) - pacer.active_sum_ns);
    let blocked_ns = Some(blocked_ns.min(rest_ns)).filter(|ns| 2.0 * ns >= rest_ns);
    let in_mpi = 2.0 * evidence.greatest(|rank| rank.mpi_wall_ns) >= rest_ns
        && (!pacer.is_team || blocked_ns.is_some() || 2.0 * pacer.mpi_wall_ns >= rest_ns);
    let files_ns = blocked_ns.and_then(|ns| on_files(evidence, pacer, ns));
    let finding = match blocked_ns {
        Some(blocked_ns) if evidence.clock.off_cpu.is_some() || files_ns.is_some() || !in_mpi => {
            Some(blocked(evidence, pacer, blocked_ns, files_ns)?)
        }
        _ if in_mpi => late_ranks::explain(evidence, rest_ns)?.or_else(|| {
            let blocked = blocked_ns.map(|ns| (pacer, ns));
            Some(in_mpi_calls(evidence, rest_ns, blocked))
        }),
        _ if pacer.is_team => {
            Some(for_locks(evidence, pacer, rest_ns).unwrap_or_else(|| in_teams(evidence, rest_ns)))
        }
        _ => None,
    };
    Ok(finding.into_iter().collect())
}

fn next_step(evidence: &Evidence) -> &'static str {
    match evidence.job.processes.iter().any(|process| process.traced) {
        true => "See --view causes.",
        false => "For the cause, run hprun -t -e REALTIME, then --view causes.",
    }
}

fn in_mpi_calls(evidence: &Evidence, rest_ns: f64, blocked: Option<(&RankTimes, f64)>) -> Finding {
    let mut suspects = Suspects::default();
    evidence.add_totals(&mut suspects, |activity| (activity == Activity::Mpi).into());
    let clue = match blocked {
        Some((rank, ns)) => {
            let (state, time) = (rank.off_cpu_state(), duration(ns as u64));
            format!("{} is {state} for {time}", rank.process.label())
        }
        None if is_crowded(evidence, rest_ns) => {
            "they may be waiting for ranks that have no CPU".to_owned()
        }
        None if evidence.part_of.is_some() => {
            "they may be waiting for ranks that are not counted here".to_owned()
        }
        None => "it may be transfers, a load that moves or a late sender".to_owned(),
    };
    let text = format!(
        "Ranks spend unexplained time in MPI{}: {clue}. {}",
        evidence.culprit(&suspects, "from"),
        next_step(evidence)
    );
    Finding::new("unexplained_waiting", rest_ns, text)
}

/// Those who lose their CPUs by turns spin for each other.
fn is_crowded(evidence: &Evidence, rest_ns: f64) -> bool {
    evidence.queued_ns >= rest_ns
}

fn for_locks(evidence: &Evidence, pacer: &RankTimes, rest_ns: f64) -> Option<Finding> {
    let job = evidence.job;
    let waits = &job.totals.columns[job.counted("OPENMP.lock")?.index()];
    let lost_ns = evidence.wall_share(waits.iter().sum::<u64>() as f64) / pacer.width as f64;
    let text = format!(
        "Threads wait for a lock or a critical section{}. Hold it for less time, or use a reduction; --view causes has the lines.",
        evidence.culprit(&evidence.suspects_of(waits), "held in")
    );
    // A holder that waits for a CPU keeps the others waiting for longer than it runs.
    (evidence.matters(lost_ns) && 3.0 * lost_ns >= rest_ns - evidence.queued_ns)
        .then(|| Finding::new("lock_contention", lost_ns.min(rest_ns), text))
}

fn in_teams(evidence: &Evidence, rest_ns: f64) -> Finding {
    let clue = match is_crowded(evidence, rest_ns) {
        true => "they may be waiting for threads that have no CPU",
        false => "it may be locks, barriers, a load that moves or a blocked thread",
    };
    let text = format!(
        "Threads spend unexplained time waiting: {clue}. {}",
        next_step(evidence)
    );
    Finding::new("unexplained_waiting", rest_ns, text)
}

/// The time that `hprun -e IO` counted on the rank's files, if that could be most of its blocking.
fn on_files(evidence: &Evidence, rank: &RankTimes, blocked_ns: f64) -> Option<u64> {
    let (job, traffic) = (evidence.job, evidence.traffic.as_ref()?);
    let own = (traffic.on_files()).filter(|it| job.processes[it.process].slot == rank.process.slot);
    let files_ns: u64 = own.map(|it| it.counts.ns()).sum();
    (2.0 * (files_ns as f64 - rank.io_ns) >= blocked_ns).then_some(files_ns)
}

fn blocked(
    evidence: &Evidence,
    rank: &RankTimes,
    blocked_ns: f64,
    files_ns: Option<u64>,
) -> Result<Finding> {
    let who = match rank.process.rank {
        Some(_) => rank.process.label(),
        None => "the program".to_owned(),
    };
    let (state, time) = (rank.off_cpu_state(), duration(blocked_ns as u64));
    let text = if evidence.clock.off_cpu.is_some() {
        let suspects = evidence.suspects(rank.process, |thread, _, activity| {
            let is_worker = rank.workers.iter().any(|it| it.number == thread.number);
            (is_worker && activity == Activity::OtherWaiting).into()
        })?;
        let culprit = evidence.culprit(&suspects, "in");
        format!(
            "{who} is {state} for {time}{culprit}. --event off-CPU --view bottom-up shows the calls."
        )
    } else if let Some(files) = files_ns.map(duration) {
        format!(
            "{who} is {state} for {time}, and its calls on files take {files}. --view io shows the files."
        )
    } else {
        format!(
            "{who} is {state} for {time}, as in I/O or a sleep, which CPUTIME does not see. hprun -e REALTIME shows where."
        )
    };
    Ok(Finding::new("blocked", blocked_ns, text))
}
