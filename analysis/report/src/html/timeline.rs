//! What each thread was doing at evenly spaced instants.
//!
//! Looking at instants, and not for the commonest function of each interval, keeps every function's
//! share of the picture true: a short call that comes often does not vanish.

use anyhow::Result;
use hpprof_model::{
    Detail, FunctionId, Job, NodeId, Process, Quantity, Role, Stretch, Thread, TraceEntry, Unit,
    mpi,
};
use itertools::Itertools;
use serde::Serialize;

use super::clipped;
use super::payload::Size;

/// In instants, over all rows.
pub const SIZE: Size = Size {
    bytes: 2_200_000,
    items: 3_000_000,
};
const MOST_ROWS: usize = 4096;
const SHORTEST_STEP_NS: u64 = 100_000;
/// A counter's sample reaches back to the one before, if that is at most so many usual intervals away.
const SLACK: u64 = 2;
/// A thread is idle if another of its process uses so many times its CPU time.
const IDLE_RATIO: u64 = 50;

/// Nothing was recorded. Any other cell is one more than twice a node, and two more off the CPU.
const NOTHING: u32 = 0;

pub struct Timeline {
    start_ns: u64,
    step_ns: u64,
    instants: usize,
    /// How many threads there were to show.
    threads: usize,
    rows: Vec<(Name, Vec<u32>)>,
    /// The MPI functions that rows of calls refer to.
    calls: Vec<String>,
}

#[derive(Clone, Serialize)]
struct Name {
    #[serde(rename = "isIdle")]
    is_idle: bool,
    name: String,
    detail: String,
    /// It shows a thread's counted MPI calls. A cell is one more than an index into `calls`.
    #[serde(rename = "hasCalls")]
    has_calls: bool,
}

#[derive(Serialize)]
pub struct Shown<'a> {
    start: u64,
    step: u64,
    instants: usize,
    threads: usize,
    rows: Vec<Row<'a>>,
    calls: &'a [String],
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    name: &'a Name,
    cells: Vec<u32>,
    repeats: Vec<usize>,
}

impl Timeline {
    /// `None` without a trace. `place` gives the page's node for one of the job's.
    pub fn of(job: &Job, place: impl Fn(NodeId) -> u32 + Sync) -> Result<Option<Self>> {
        let (threads, chosen) = choose_threads(job);
        let (from_ns, to_ns) = crate::views::summary::span_ns(job);
        if chosen.is_empty() || to_ns <= from_ns {
            return Ok(None);
        }
        let functions = (0..job.symbols.functions.len()).map(FunctionId::new);
        let has_calls = job.counted(mpi::TRACED).is_some();
        let calls = functions
            .filter(|&it| has_calls && job.symbols[it].role == Role::MpiCall)
            .collect_vec();
        let most_instants = (SIZE.items / chosen.len() / (1 + usize::from(has_calls))) as u64;
        let step_ns = (to_ns - from_ns)
            .div_ceil(most_instants)
            .max(SHORTEST_STEP_NS);
        let instants = (to_ns - from_ns).div_ceil(step_ns) as usize;
        let first_instant_from = |time_ns: u64| {
            let since = time_ns.saturating_sub(from_ns + step_ns / 2);
            (since.div_ceil(step_ns) as usize).min(instants)
        };

        let period_ns = crate::views::summary::sample_weight(job) as u64;
        let processes = chosen.chunk_by(|a, b| a.0.slot == b.0.slot).collect_vec();
        let parts = job.fold(&processes, Vec::new, |rows, &chosen| {
            let process = chosen[0].0;
            for (thread, profile) in job.read(process, Detail::WithTraces)? {
                if !chosen
                    .iter()
                    .any(|(_, wanted)| wanted.number == thread.number)
                {
                    continue;
                }
                let mut call_cells = Vec::new();
                for call in profile.mpi_calls(job) {
                    let function = job.site(call.cost.node).outermost().function;
                    let start_ns = call.time_ns.saturating_sub(call.cost.value);
                    call_cells.resize(instants, NOTHING);
                    call_cells[first_instant_from(start_ns)..first_instant_from(call.time_ns)]
                        .fill(
                            calls
                                .binary_search(&function)
                                .map_or(NOTHING, |it| it as u32 + 1),
                        );
                }
                let mut cells = vec![NOTHING; instants];
                for stretch in stretches(job, profile.trace, period_ns) {
                    let cell =
                        1 + 2 * place(stretch.cost.node) + u32::from(stretch.is_off_cpu(job));
                    cells[first_instant_from(stretch.start_ns)..first_instant_from(stretch.end_ns)]
                        .fill(cell);
                }
                let name = name(job, process, thread, chosen.len() > 1);
                let of_calls = Name {
                    name: format!("{} MPI", name.name),
                    has_calls: true,
                    ..name.clone()
                };
                rows.push((name, cells));
                rows.extend((!call_cells.is_empty()).then_some((of_calls, call_cells)));
            }
            Ok(())
        })?;
        Ok(Some(Self {
            start_ns: from_ns.saturating_sub(job.started_ns),
            step_ns,
            instants,
            threads,
            rows: parts.into_iter().flatten().collect(),
            calls: calls
                .iter()
                .map(|&it| clipped(&job.symbols[it].name))
                .collect(),
        }))
    }

    /// About so many instants in all.
    pub fn cut(&self, most: usize) -> Shown<'_> {
        let stride = (self.instants * self.rows.len())
            .div_ceil(most)
            .clamp(1, self.instants);
        let rows = self.rows.iter().map(|(name, cells)| {
            let middles = cells.chunks(stride).map(|cells| cells[cells.len() / 2]);
            let (repeats, cells) = middles.dedup_with_count().unzip();
            Row {
                name,
                cells,
                repeats,
            }
        });
        Shown {
            start: self.start_ns,
            step: self.step_ns * stride as u64,
            instants: self.instants.div_ceil(stride),
            threads: self.threads,
            rows: rows.collect(),
            calls: &self.calls,
        }
    }
}

/// How many threads have a trace, and those that get a row. Of too many, each process keeps its
/// first, and then the busiest of each few neighbours stays, so that one which lags is not lost.
fn choose_threads(job: &Job) -> (usize, Vec<(&Process, &Thread)>) {
    let has_waits = job
        .measure
        .metrics
        .iter()
        .any(|metric| job.metrics[metric.index()].quantity == Quantity::OffCpuTime);
    let has_calls = job.counted(mpi::TRACED).is_some();
    let traced = job
        .processes
        .iter()
        .filter(|process| process.traced && !job.is_measure_counted());
    let threads =
        traced.flat_map(|process| process.threads.iter().map(move |thread| (process, thread)));
    let mut threads = threads
        .filter(|(_, thread)| has_waits || thread.samples > 0 || thread.number == 0 && has_calls)
        .collect_vec();
    let count = threads.len();
    if count > MOST_ROWS {
        let processes = threads.chunk_by(|a, b| a.0.slot == b.0.slot);
        let each = (MOST_ROWS / processes.clone().count()).max(1);
        threads = processes
            .flat_map(|threads| threads.iter().take(each))
            .copied()
            .collect();
    }
    let stride = threads.len().div_ceil(MOST_ROWS).max(1);
    let busiest = threads.chunks(stride).filter_map(|neighbours| {
        let neighbours = neighbours.iter().copied();
        neighbours.min_by_key(|(_, thread)| std::cmp::Reverse(thread.cpu_ns))
    });
    (count, busiest.collect())
}

/// The chosen event's entries, laid along the time axis so that none covers another.
fn stretches(job: &Job, mut trace: Vec<TraceEntry>, period_ns: u64) -> Vec<Stretch> {
    trace.retain(|entry| job.measure.metrics.contains(&entry.cost.metric));
    if job.measure.unit == Unit::Nanoseconds {
        return Stretch::of_timer(&trace, period_ns);
    }
    // A count of events says nothing of time, so its samples last as long as they mostly do.
    let gaps = trace
        .iter()
        .tuple_windows()
        .map(|(a, b)| b.time_ns.saturating_sub(a.time_ns));
    let median = trace.len().saturating_sub(1) / 2;
    let usual_ns = gaps.sorted_unstable().nth(median).unwrap_or(0);
    let mut previous_ns = 0;
    let stretches = trace.into_iter().map(|TraceEntry { time_ns, cost }| {
        let gap_ns = time_ns.saturating_sub(std::mem::replace(&mut previous_ns, time_ns));
        let follows_pause = gap_ns > SLACK * usual_ns;
        Stretch {
            start_ns: time_ns - if follows_pause { usual_ns } else { gap_ns },
            end_ns: time_ns,
            cost,
        }
    });
    stretches.collect()
}

fn name(job: &Job, process: &Process, thread: &Thread, has_siblings: bool) -> Name {
    let name = match (job.processes.len() > 1, has_siblings) {
        (true, true) => format!("{} thread {}", process.label(), thread.number),
        (true, false) => process.label(),
        (false, _) => format!("thread {}", thread.number),
    };
    let detail = format!("{}, tid {} on {}", thread.name, thread.tid, process.host);
    let is_far_busier = |other: &Thread| other.cpu_ns / IDLE_RATIO > thread.cpu_ns;
    Name {
        is_idle: thread.number > 0 && process.threads.iter().any(is_far_busier),
        name,
        detail: clipped(&detail),
        has_calls: false,
    }
}
