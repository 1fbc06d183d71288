//! A graph of memory over time, as plain markup.

use std::cmp::Reverse;
use std::fmt::Write;

use hpprof_model::{Job, MemoryLevel, Process, Unit};
use itertools::Itertools;
use maud::{Markup, html};

use crate::output::numbers::{amount, duration};
use crate::views::summary::span_ns;

/// The largest is drawn in full, and of the others only what they allocated.
const MOST_PROCESSES: usize = 16;
const SIZE: f64 = 1000.0;

pub fn graph(job: &Job) -> Option<Markup> {
    let highest = |process: &Process| {
        let levels = process.memory_trace.iter();
        levels.map(|it| it.live_bytes.max(it.resident_bytes)).max()
    };
    let traced = job.processes.iter().filter(|it| highest(it).is_some());
    let drawn = traced.k_smallest_by_key(MOST_PROCESSES, |it| Reverse(highest(it)));
    let drawn = drawn.collect_vec();
    let (largest, others) = drawn.split_first()?;
    let (top, (start_ns, end_ns)) = (highest(largest)?.max(1), span_ns(job));
    let length_ns = end_ns.saturating_sub(start_ns).max(1);
    let x = |time_ns: u64| SIZE * time_ns.saturating_sub(start_ns) as f64 / length_ns as f64;
    let steps = |process: &Process, bytes: fn(&MemoryLevel) -> u64| {
        let mut path = format!("M{:.1} {SIZE}", x(process.started_ns));
        for level in &process.memory_trace {
            let y = SIZE * (1.0 - bytes(level) as f64 / top as f64);
            let _ = write!(path, "H{:.1}V{y:.0}", x(level.time_ns));
        }
        format!("{path}H{:.1}V{SIZE}", x(process.last_seen_ns))
    };
    Some(html! {
        article.memory {
            h2 { "Memory over time" }
            ul.legend {
                li { i.live {} "allocated by " (largest.label()) }
                li { i.resident {} "resident" }
                @if !others.is_empty() { li { i.other {} "allocated by the next " (others.len()) } }
            }
            p.axis { (amount(top as f64, Unit::Bytes)) }
            svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" role="img" aria-label="Memory over time" {
                path.live d=(steps(largest, |it| it.live_bytes)) {}
                @for process in others {
                    path.other d=(steps(process, |it| it.live_bytes)) { title { (process.label()) } }
                }
                path.resident d=(steps(largest, |it| it.resident_bytes)) {}
            }
            p.axis {
                span { (duration(start_ns.saturating_sub(job.started_ns))) }
                span { (duration(end_ns.saturating_sub(job.started_ns))) }
            }
        }
    })
}
