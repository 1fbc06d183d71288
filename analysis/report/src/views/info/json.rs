//! `hpprof info --json`.

use std::io::Write;

use anyhow::Result;
use hpprof_model::{Job, Metric, Process, State};
use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::quality::{Breaks, Handler};
use crate::views::summary::{Summary, command_line};

#[derive(Serialize)]
struct Info<'j> {
    #[serde(serialize_with = "one_at_a_time")]
    processes: &'j [Process],
    #[serde(flatten)]
    job: Value,
}

pub fn write(job: &Job, out: &mut dyn Write) -> Result<()> {
    let launched = job.worlds.iter().filter(|world| world.number == 0);
    let worlds = job.worlds.iter().map(|world| json!({"world": world.number, "size": world.size, "ranks": world.present.len(), "missing": world.missing}));
    let rest = json!({
        "experiment": hex::encode(job.experiment),
        "summary": Summary::of(job),
        "events": job.metrics.iter().map(event).collect_vec(),
        "missing_ranks": launched.flat_map(|world| &world.missing).collect_vec(),
        "worlds": worlds.collect_vec(),
        "handler": Handler::of(job),
        "broken_stacks": Breaks::of(job).table(job, usize::MAX),
        "modules": super::modules(job),
        "unread": job.unread,
        "other_jobs": job.other_jobs,
    });
    serde_json::to_writer_pretty(
        &mut *out,
        &Info {
            processes: &job.processes,
            job: rest,
        },
    )?;
    Ok(writeln!(out)?)
}

fn event(metric: &Metric) -> Value {
    json!({
        "name": metric.name,
        "column": metric.label(),
        "requested": metric.requested,
        "rate": super::rate(metric),
        "flags": metric.flags.iter_names().map(|(name, _)| name.to_lowercase()).collect_vec(),
    })
}

fn one_at_a_time<S: Serializer>(processes: &&[Process], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(processes.iter().map(|process| {
        json!({
            "rank": process.rank.map(|rank| rank.number),
            "world": process.rank.map(|rank| rank.world),
            "helper": process.is_helper,
            "host": process.host,
            "pid": process.pid,
            "parent": process.parent_pid,
            "command": command_line(process),
            "arguments": process.command,
            "state": process.state.name(),
            "exit_status": if let State::Exited(status) = process.state { status } else { None },
            "started_ns": process.started_ns,
            "last_seen_ns": process.last_seen_ns,
            "file": process.file,
            "damage": process.damage,
            "notes": process.notes.iter().map(|note| &note.text).collect_vec(),
            "threads_started": process.threads_started,
            "lost_samples": process.lost_samples,
            "peak_rss_bytes": Some(process.peak_rss_bytes).filter(|bytes| *bytes > 0),
            "threads": process.threads,
        })
    }))
}
