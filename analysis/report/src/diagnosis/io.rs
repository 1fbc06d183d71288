//! Reading and writing that holds the job up.

use anyhow::Result;
use hpprof_model::Activity;

use super::Finding;
use super::evidence::Evidence;
use super::noise::Estimate;
use crate::output::numbers::duration;

pub(super) fn find(evidence: &Evidence) -> Result<Vec<Finding>> {
    let Some((saving_ns, rank)) = evidence.saving(|rank| rank.io_ns) else {
        return Ok(Vec::new());
    };
    let io = Estimate::of_part(rank.io_ns, rank.seen_ns, evidence.clock.heaviest_sample_ns);
    if io.value < 3.0 * io.variance.sqrt() {
        return Ok(Vec::new());
    }
    let suspects = evidence.suspects(rank.process, |_, _, activity| {
        (activity == Activity::Io).into()
    })?;
    let (unit, next) = match evidence.clock.off_cpu {
        Some(_) => ("", ""),
        None => (
            " of CPU time",
            "; hprun -e REALTIME adds the time that it blocks",
        ),
    };
    let text = format!(
        "I/O takes {}{unit}{}{}. Read or write less often, in larger pieces{next}.",
        duration(rank.io_ns as u64),
        evidence.on(rank),
        evidence.culprit(&suspects, "from")
    );
    Ok(vec![Finding::new("io", saving_ns, text)])
}
