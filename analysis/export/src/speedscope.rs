//! speedscope's JSON. A traced thread is a list of events in time; all else is weighted stacks.

use std::io::Write;

use anyhow::Result;
use hpprof_model::{Detail, Job, Thread, ThreadProfile, Unit};
use itertools::Itertools;
use serde::Serialize;

use super::portions::{Per, Portion, for_each_portion, process_title, thread_title};
use super::stacks::Stacks;
use super::timeline::{self, Edge};
use crate::Style;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Body {
    Sampled {
        samples: Vec<Vec<usize>>,
        weights: Vec<u64>,
    },
    Evented {
        events: Vec<Event>,
    },
}

#[derive(Serialize)]
struct Event {
    r#type: char,
    at: u64,
    frame: usize,
}

pub fn write(job: &Job, per: Per, style: Style, out: &mut dyn Write) -> Result<()> {
    let stacks = Stacks::new(job, style);
    let frames = stacks.labels.iter().map(|label| Frame {
        name: &label.name,
        file: label
            .source
            .map(|source| job.symbols[source.file].path.as_str()),
        line: label.source.map(|source| source.line),
    });
    // The profiles are written one by one, so the object around them is too.
    write!(
        out,
        r#"{{"$schema":"{SCHEMA}","exporter":"hpprof {}","name":{},"shared":{{"frames":{}}},"profiles":["#,
        env!("CARGO_PKG_VERSION"),
        serde_json::to_string(&super::command(job).join(" "))?,
        serde_json::to_string(&frames.collect_vec())?,
    )?;
    let is_timeline = timeline::is_traced(job) && job.measure.unit == Unit::Nanoseconds;
    let detail = if is_timeline {
        Detail::WithTraces
    } else {
        Detail::Values
    };
    let mut separator = "";
    for_each_portion(job, per, detail, |portion| {
        let (body, end_value) = match portion.thread {
            Some(thread) if is_timeline => evented(job, &stacks, thread, &portion.profile)?,
            _ => sampled(job, &stacks, &portion.profile),
        };
        if end_value == 0 {
            return Ok(());
        }
        let unit = match job.measure.unit {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Events => "none",
            Unit::Bytes => "bytes",
        };
        let profile = Profile {
            name: title(job, &portion),
            unit,
            start_value: 0,
            end_value,
            body,
        };
        out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
        Ok(serde_json::to_writer(&mut *out, &profile)?)
    })?;
    Ok(writeln!(out, "]}}")?)
}

fn title(job: &Job, portion: &Portion) -> String {
    let owner = portion
        .process
        .map(process_title)
        .into_iter()
        .chain(portion.thread.map(thread_title));
    owner.chain([job.measure.name.clone()]).join(", ")
}

/// Also gives the sum of the weights.
fn sampled(job: &Job, stacks: &Stacks, profile: &ThreadProfile) -> (Body, u64) {
    let (samples, weights): (_, Vec<u64>) = stacks.weighed(job, profile).unzip();
    let total = weights.iter().sum();
    (Body::Sampled { samples, weights }, total)
}

/// Also gives the last event's time.
fn evented(
    job: &Job,
    stacks: &Stacks,
    thread: &Thread,
    profile: &ThreadProfile,
) -> Result<(Body, u64)> {
    let stretches = timeline::stretches(job, thread, profile);
    // A first sample may stand for a little more time than had passed.
    let origin_ns = stretches
        .first()
        .map_or(0, |first| first.start_ns.min(job.started_ns));
    let mut events = Vec::new();
    timeline::for_each_edge(job, stacks, &stretches, |edge, time_ns, frame| {
        let r#type = match edge {
            Edge::Open => 'O',
            Edge::Close => 'C',
        };
        events.push(Event {
            r#type,
            at: time_ns - origin_ns,
            frame,
        });
        Ok(())
    })?;
    let end = events.last().map_or(0, |last| last.at);
    Ok((Body::Evented { events }, end))
}
