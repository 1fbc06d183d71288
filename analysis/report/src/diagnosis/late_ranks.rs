//! What a trace says of the time in MPI that totals leave unexplained.

use anyhow::Result;
use hpprof_model::Activity;

use super::Finding;
use super::evidence::Evidence;
use crate::output::numbers::percent;
use crate::views::causes::{self, Cause, Subject};
use crate::views::options::ViewOptions;

/// `None` without a trace of every rank, or where it is not clear.
pub(super) fn explain(evidence: &Evidence, rest_ns: f64) -> Result<Option<Finding>> {
    if evidence.part_of.is_some() {
        return Ok(None);
    }
    let (job, options) = (evidence.job, &ViewOptions::default());
    let causes = causes::of_ranks(job, options)?;
    let whole_ns: f64 = causes.iter().map(|cause| cause.total_ns).sum();
    let (together, late): (Vec<&Cause>, Vec<&Cause>) =
        causes.iter().partition(|it| it.subject == Subject::Mpi);
    let share = |cause: &Cause| percent(cause.total_ns, whole_ns);

    // The trace also holds the waiting for a rank that does more work in all.
    let mean_wait_ns = rest_ns + evidence.rank_excess().value;
    if let [transfers] = together[..] {
        let transfer_ns = (mean_wait_ns * share(transfers) / 100.0).min(rest_ns);
        if 2.0 * transfer_ns > rest_ns {
            let text = format!(
                "For {:.0}% of the time in MPI no rank is late, as all are in it at once. Send less or in fewer messages; --view mpi shows the calls.",
                share(transfers)
            );
            let finding = Finding::new("communication", transfer_ns, text);
            return Ok(transfers.is_sure().then_some(finding));
        }
    }
    let largest = late.iter().max_by(|a, b| a.total_ns.total_cmp(&b.total_ns));
    let is_named = |cause: &&&Cause| matches!(cause.subject, Subject::Function(_));
    let Some(cause) = largest.filter(is_named).filter(|cause| cause.is_sure()) else {
        return Ok(None);
    };
    let line = cause.whereabouts(job).map(|line| format!(" ({line})"));
    let who = match cause.rank {
        Some(rank) => format!("on rank {rank}"),
        None => "on different ranks in turn".to_owned(),
    };
    let advice = match cause.activity {
        Some(Activity::Computing) => "Share it evenly in each step",
        _ => "Shorten it, or overlap it with work",
    };
    let text = format!(
        "Ranks wait in MPI for {}{} {who}, which causes {:.0}% of their waiting. {advice}; see --view causes.",
        cause.name(job, options),
        line.unwrap_or_default(),
        share(cause)
    );
    let late_ns = mean_wait_ns * late.iter().map(|it| share(it)).sum::<f64>() / 100.0;
    let saving_ns = late_ns - evidence.rank_excess().value;
    Ok(Some(Finding::new("late_ranks", saving_ns, text)))
}
