//! Work that some ranks or threads have more of than the others.

use anyhow::Result;

use super::Finding;
use super::evidence::{Evidence, Part};
use super::noise::{Estimate, Excess};
use super::rank_times::{Lag, RankTimes};
use crate::output::numbers::{counted, duration};

pub(super) fn among_ranks(evidence: &Evidence) -> Result<Vec<Finding>> {
    let excess = evidence.rank_excess();
    // An excess of I/O is no fault of how the work is divided, and has its own finding.
    let without_io = |rank: &RankTimes| Estimate {
        value: rank.work.value - rank.io_ns,
        ..rank.work
    };
    let computing: Vec<_> = evidence.ranks.iter().map(without_io).collect();
    let is_io = 2.0 * Excess::of(&computing, computing.len()).value < excess.value
        && evidence.ranks.iter().all(|rank| rank.io_ns > 0.0);
    if !excess.is_real() || !evidence.matters(excess.value) || is_io {
        return Ok(Vec::new());
    }
    let slowest = evidence.ranks[excess.holder].process;
    let mut suspects = evidence.suspects(slowest, |_, _, activity| activity.is_work().into())?;
    evidence.add_totals(&mut suspects, |activity| {
        -evidence.wall_share(activity.is_work().into())
    });
    let text = format!(
        "{} lags: it does {:.0}% more work than the mean{}. Divide the work more evenly; --view ranks compares the ranks.",
        slowest.label(),
        excess.percent(),
        evidence.culprit(&suspects, "in")
    );
    Ok(vec![Finding::new("load_imbalance", excess.value, text)])
}

fn lags<'r, 'j>(rank: &'r RankTimes<'j>, is_serial: bool) -> impl Iterator<Item = &'r Lag<'j>> {
    (rank.lags.iter()).filter(move |lag| (lag.part == Some(Part::Serial)) == is_serial)
}

/// The saving if such lags were gone, and the largest of them.
fn worst<'e, 'j>(
    evidence: &'e Evidence<'j>,
    is_serial: bool,
) -> Option<(f64, &'e RankTimes<'j>, &'e Lag<'j>)> {
    let (saving_ns, rank) =
        evidence.saving(|rank| lags(rank, is_serial).map(|lag| lag.excess.value).sum())?;
    Some((saving_ns, rank, lags(rank, is_serial).next()?))
}

pub(super) fn among_threads(evidence: &Evidence) -> Result<Vec<Finding>> {
    let Some((saving_ns, rank, lag)) = worst(evidence, false) else {
        return Ok(Vec::new());
    };
    let who = format!("thread {}{}", lag.thread.number, evidence.on(rank));
    let more = lag.excess.percent();
    let text = if let Some(Part::Region(region)) = lag.part {
        let others = match lags(rank, false).count() - 1 {
            0 => String::new(),
            count => format!(", and threads lag in {}", counted(count, "other region")),
        };
        format!(
            "In {}, {who} does {more:.0}% more work than the mean{others}. Try schedule(dynamic), or divide the work more evenly.",
            evidence.name(region)
        )
    } else {
        let suspects = evidence.suspects(rank.process, |thread, _, activity| {
            let own = f64::from(thread.number == lag.thread.number);
            f64::from(activity.is_work()) * (own - 1.0 / rank.width as f64)
        })?;
        format!(
            "{who} lags: it does {more:.0}% more work than the mean{}. Divide the work more evenly; --view threads compares the threads.",
            evidence.culprit(&suspects, "in")
        )
    };
    Ok(vec![Finding::new("load_imbalance", saving_ns, text)])
}

pub(super) fn serial_code(evidence: &Evidence) -> Result<Vec<Finding>> {
    let Some((saving_ns, rank, lag)) = worst(evidence, true) else {
        return Ok(Vec::new());
    };
    let suspects = evidence.suspects(rank.process, |_, node, activity| {
        (activity.is_work() && evidence.clock.nodes[node.index()].part == Part::Serial).into()
    })?;
    let text = format!(
        "Serial code leaves {} of {} threads idle for {}{}{}. Make it parallel, or use fewer threads.",
        rank.width - 1,
        rank.width,
        duration((lag.excess.mean + lag.excess.value) as u64),
        evidence.on(rank),
        evidence.culprit(&suspects, "in")
    );
    Ok(vec![Finding::new("serial", saving_ns, text)])
}
