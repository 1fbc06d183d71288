//! Laying a thread's samples along the time axis.

use anyhow::Result;
pub use hpprof_model::Stretch;
use hpprof_model::{Cost, Job, Rate, Thread, ThreadProfile, TraceEntry, Unit};
use itertools::Itertools;

use super::stacks::Stacks;

pub fn stack(stretch: &Stretch, job: &Job, stacks: &Stacks) -> Vec<usize> {
    let mut stack = stacks.at(stretch.cost.node);
    stack.extend(stretch.is_off_cpu(job).then_some(stacks.off_cpu()));
    stack
}

/// Whether the chosen measure has a trace.
pub fn is_traced(job: &Job) -> bool {
    !job.is_measure_counted() && job.processes.iter().any(|process| process.traced)
}

/// What to add to the title of a timeline whose order means nothing.
pub fn caveat(job: &Job) -> &'static str {
    if is_traced(job) {
        ""
    } else {
        " [no trace: ordered by call path]"
    }
}

/// The chosen measure, by the trace if the job has one and otherwise in the order of the tree.
pub fn stretches(job: &Job, thread: &Thread, profile: &ThreadProfile) -> Vec<Stretch> {
    let is_chosen = |cost: &Cost| job.measure.metrics.contains(&cost.metric);
    if !is_traced(job) {
        let costs = profile.costs.iter().copied().filter(is_chosen);
        return end_to_end(&costs.collect_vec(), job.measure.unit, thread);
    }
    let entries = profile
        .trace
        .iter()
        .copied()
        .filter(|entry| is_chosen(&entry.cost))
        .collect_vec();
    match job.measure.unit {
        Unit::Nanoseconds => Stretch::of_timer(&entries, interval_ns(job)),
        Unit::Events | Unit::Bytes => of_counter(&entries),
    }
}

/// With their true starts and ends.
pub fn mpi_calls(job: &Job, profile: &ThreadProfile) -> Vec<Stretch> {
    let stretch = |TraceEntry { time_ns, cost }| Stretch {
        start_ns: time_ns.saturating_sub(cost.value),
        end_ns: time_ns,
        cost,
    };
    profile.mpi_calls(job).map(stretch).collect()
}

/// The time between two samples of the chosen measure, or a millisecond if it varies.
pub fn interval_ns(job: &Job) -> u64 {
    let rate = job
        .measure
        .metrics
        .first()
        .map(|metric| job.metrics[metric.index()].rate);
    match (rate, job.measure.unit) {
        (Some(Rate::Frequency(frequency)), _) => 1_000_000_000 / frequency.max(1),
        (Some(Rate::Period(period)), Unit::Nanoseconds) => period,
        _ => 1_000_000,
    }
}

/// The threads that have something to show.
pub fn of_threads<'a>(
    job: &Job,
    threads: &[(&'a Thread, ThreadProfile)],
) -> Vec<(&'a Thread, Vec<Stretch>)> {
    let threads = threads
        .iter()
        .map(|(thread, profile)| (*thread, stretches(job, thread, profile)));
    threads
        .filter(|(_, stretches)| !stretches.is_empty())
        .collect()
}

/// A counter's sample has no length. It reaches back to the one before, unless that is more than
/// four usual intervals away.
fn of_counter(entries: &[TraceEntry]) -> Vec<Stretch> {
    const LONE_SAMPLE_NS: u64 = 1_000_000;
    let intervals = entries
        .iter()
        .tuple_windows()
        .map(|(a, b)| b.time_ns.saturating_sub(a.time_ns));
    let intervals = intervals.sorted_unstable().collect_vec();
    let usual_ns = intervals
        .get(intervals.len() / 2)
        .map_or(LONE_SAMPLE_NS, |&median| median.max(1));
    let mut last_end_ns = 0;
    let stretches = entries.iter().map(|&TraceEntry { time_ns, cost }| {
        let follows_gap = time_ns.saturating_sub(last_end_ns) / 4 > usual_ns;
        let start_ns = if follows_gap {
            time_ns - usual_ns
        } else {
            last_end_ns
        };
        last_end_ns = time_ns.max(start_ns + 1);
        Stretch {
            start_ns,
            end_ns: last_end_ns,
            cost,
        }
    });
    stretches.collect()
}

/// A counter's values share out the thread's CPU time.
fn end_to_end(costs: &[Cost], unit: Unit, thread: &Thread) -> Vec<Stretch> {
    let total: u64 = costs.iter().map(|cost| cost.value).sum();
    let mut end_ns = thread.started_ns;
    let stretches = costs.iter().map(|&cost| {
        let start_ns = end_ns;
        end_ns = start_ns.saturating_add(match unit {
            Unit::Nanoseconds => cost.value,
            Unit::Events | Unit::Bytes => {
                ((cost.value as f64 / total as f64 * thread.cpu_ns as f64) as u64).max(1)
            }
        });
        Stretch {
            start_ns,
            end_ns,
            cost,
        }
    });
    stretches.collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Open,
    Close,
}

/// Joins stretches into nested slices, and passes on each edge with its instant and label.
pub fn for_each_edge(
    job: &Job,
    stacks: &Stacks,
    stretches: &[Stretch],
    mut visit: impl FnMut(Edge, u64, usize) -> Result<()>,
) -> Result<()> {
    let mut open: Vec<usize> = Vec::new();
    let mut change_to = |stack: Vec<usize>, time_ns: u64| -> Result<()> {
        let shared = open.iter().zip(&stack).take_while(|(a, b)| a == b).count();
        for &label in open[shared..].iter().rev() {
            visit(Edge::Close, time_ns, label)?;
        }
        for &label in &stack[shared..] {
            visit(Edge::Open, time_ns, label)?;
        }
        open = stack;
        Ok(())
    };
    for run in unbroken_runs(stretches) {
        for stretch in run {
            change_to(stack(stretch, job, stacks), stretch.start_ns)?;
        }
        change_to(Vec::new(), run[run.len() - 1].end_ns)?;
    }
    Ok(())
}

/// The parts between the gaps.
pub fn unbroken_runs(stretches: &[Stretch]) -> impl Iterator<Item = &[Stretch]> {
    stretches.chunk_by(|a, b| a.end_ns == b.start_ns)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hpprof_model::{MetricId, NodeId};

    fn entries(samples: &[(u64, u64)]) -> Vec<TraceEntry> {
        let cost = |value| Cost {
            node: NodeId::ROOT,
            metric: MetricId(0),
            value,
        };
        samples
            .iter()
            .map(|&(time_ns, value)| TraceEntry {
                time_ns,
                cost: cost(value),
            })
            .collect()
    }

    fn spans(stretches: Vec<Stretch>) -> Vec<(u64, u64)> {
        stretches
            .iter()
            .map(|stretch| (stretch.start_ns, stretch.end_ns))
            .collect()
    }

    #[test]
    fn jitter_is_closed_and_idle_time_is_kept() {
        let samples = entries(&[(110, 10), (123, 10), (131, 10), (500, 10)]);
        assert_eq!(
            spans(Stretch::of_timer(&samples, 10)),
            [(101, 111), (111, 121), (121, 131), (490, 500)]
        );
    }

    #[test]
    fn time_charged_late_pushes_earlier_samples_back() {
        let samples = entries(&[(190, 10), (200, 10), (200, 50)]);
        assert_eq!(
            spans(Stretch::of_timer(&samples, 10)),
            [(130, 140), (140, 150), (150, 200)]
        );
    }

    #[test]
    fn a_counter_leaves_a_gap_where_its_samples_pause() {
        let samples = entries(&[(110, 7), (120, 7), (120, 7), (130, 7), (900, 7)]);
        assert_eq!(
            spans(of_counter(&samples)),
            [(100, 110), (110, 120), (120, 121), (121, 130), (890, 900)]
        );
    }
}
