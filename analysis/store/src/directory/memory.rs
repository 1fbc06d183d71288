//! Makes one account of a process's memory from those of the programs that it ran.

use hpprof_model::MemoryLevel;
use hprun_profile::{Image, Metric, Process};
use itertools::Itertools;

/// Enough for a graph, and few enough to keep for every process of a large job.
const MOST_LEVELS: u64 = 256;

/// An exec frees everything, and a process has one peak.
pub fn is_superseded(process: &Process, image: &Image, metric: &Metric) -> bool {
    let peak = |image: &&Image| {
        let values = image.threads.iter().flat_map(|thread| &thread.counted);
        let peaks = values.filter(|it| image.metrics[it.metric].name == "MEMORY.peak");
        peaks.fold(0, |sum: u64, it| sum.saturating_add(it.value))
    };
    let counting = match metric.name.trim_end_matches("_sampled") {
        "MEMORY.peak" => process.images.iter().max_by_key(peak),
        "MEMORY.unfreed" => process.images.last(),
        _ => None,
    };
    counting.is_some_and(|counting| !std::ptr::eq(counting, image))
}

pub fn levels(process: &Process) -> Vec<MemoryLevel> {
    let points = process.images.iter().flat_map(|image| &image.memory_trace);
    let span_ns = process.last_seen_ns.saturating_sub(process.started_ns);
    let step_ns = span_ns / MOST_LEVELS + 1;
    let step_of =
        |time_ns: u64| (time_ns.saturating_sub(process.started_ns) / step_ns).min(MOST_LEVELS);
    let (mut levels, mut before) = (Vec::new(), None);
    for (step, points) in &points.chunk_by(|point| step_of(point.time_ns)) {
        // What the last step ended with has lasted until this one.
        levels.extend(
            before
                .take()
                .filter(|(next, _)| *next < step)
                .map(|it| it.1),
        );
        let mut level = MemoryLevel {
            time_ns: process.started_ns.saturating_add(step * step_ns),
            live_bytes: 0,
            resident_bytes: 0,
        };
        for point in points {
            level.live_bytes = level.live_bytes.max(point.most_bytes);
            level.resident_bytes = level.resident_bytes.max(point.resident_bytes);
            let after = MemoryLevel {
                time_ns: level.time_ns.saturating_add(step_ns),
                live_bytes: point.last_bytes,
                resident_bytes: point.resident_bytes,
            };
            before = Some((step + 1, after));
        }
        levels.push(level);
    }
    levels.extend(before.map(|(_, level)| level));
    levels.sort_by_key(|level| level.time_ns);
    levels.dedup_by_key(|level| (level.live_bytes, level.resident_bytes));
    levels.shrink_to_fit();
    levels
}
