//! The answer for scripts, on one line.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::groups::Group;
use super::mpi_waits::MpiWait;
use super::position::Position;
use super::view::{ProcessView, ThreadView};
use super::{Status, phase_name, verdict};

pub fn write(status: &Status, out: &mut dyn Write) -> Result<()> {
    let Status { picture, .. } = status;
    let groups = |groups: &[Group]| groups.iter().map(group).collect_vec();
    let processes = status.processes().map(|it| process(it, status));
    let missing = picture.worlds.iter().filter(|world| world.number == 0);
    let answer = json!({
        "groups": groups(&picture.groups),
        "helpers": groups(&picture.helpers),
        "processes": processes.collect_vec(),
        "missing_ranks": missing.flat_map(|world| &world.missing).filter(|rank| status.wants(**rank)).collect_vec(),
        "conclusion": status.conclusion(),
        "profiler": status.overhead,
    });
    serde_json::to_writer(&mut *out, &answer)?;
    Ok(writeln!(out)?)
}

pub fn seconds(nanoseconds: u64) -> f64 {
    (nanoseconds / 1_000_000) as f64 / 1e3
}

fn names(position: &Position) -> Vec<&str> {
    position.frames.iter().map(|frame| &*frame.name).collect()
}

fn lines(position: &Position) -> Vec<Option<&str>> {
    position
        .frames
        .iter()
        .map(|it| it.line.as_deref())
        .collect()
}

fn group(group: &Group) -> Value {
    let speaker = group.speaker();
    let ranks = group.members.iter().filter_map(|member| member.rank());
    let pids = group.members.iter().map(|it| it.process.about.facts.pid);
    json!({
        "ranks": ranks.map(|rank| rank.number).sorted().dedup().collect_vec(),
        "frames": names(&group.position),
        "lines": lines(&group.position),
        "pids": pids.collect_vec(),
        "seconds": speaker.thread.map(|thread| seconds(thread.proven_stay_ns())),
        "seconds_at_most": speaker.thread.map(|thread| seconds(thread.stay_ns())),
        "verdict": speaker.verdict.motion,
        "confidence": speaker.verdict.confidence,
        "reason": speaker.verdict.reason,
    })
}

fn process(process: &ProcessView, status: &Status) -> Value {
    let (about, facts) = (&process.about, &process.about.facts);
    let age = |instant_ns| seconds(status.now_ns.saturating_sub(instant_ns));
    let mut answer = json!({
        "rank": facts.rank.map(|rank| rank.number),
        "host": facts.host,
        "pid": facts.pid,
        "phase": phase_name(process),
        "samples": facts.samples(),
        "last_sample_age_seconds": about.last_sample_ns.map(age),
        "stale": process.staleness_ns(status.now_ns).is_some(),
    });
    if let Some(wait) = process
        .main_thread()
        .and_then(|it| MpiWait::of(process, it))
    {
        answer["mpi"] = wait.json();
    }
    if status.options.threads {
        answer["threads"] = process.threads.iter().map(thread).collect();
    }
    answer
}

fn thread(thread: &ThreadView) -> Value {
    json!({
        "tid": thread.tid,
        "name": thread.name,
        "frames": names(&thread.spot.position),
        "lines": lines(&thread.spot.position),
        "source": thread.evidence,
        "seconds": seconds(thread.proven_stay_ns()),
        "seconds_at_most": seconds(thread.stay_ns()),
        "waits_for_tid": verdict::lock_holder(thread),
    })
}
