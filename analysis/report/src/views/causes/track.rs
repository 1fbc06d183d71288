//! One rank along the time axis: when it was in MPI, and where it was otherwise.

use anyhow::Result;
use hpprof_model::{
    Activity, Cost, Detail, Job, MetricId, NodeId, Process, Quantity, Role, Stretch, Thread,
    ThreadProfile,
};
use itertools::Itertools;

use crate::views::summary;

/// A wait is long if so small a part of a rank's samples in MPI would form such runs by chance.
const CHANCE: f64 = 0.05;
/// In samples. A rank that is nearly always in MPI forms runs of any length, and then waits for
/// whatever the others do.
const LONG_RUNS: std::ops::RangeInclusive<i32> = 3..=12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    InMpi {
        is_long: bool,
    },
    At(NodeId, Activity),
    /// With the node of the sample before.
    Unsampled(Option<NodeId>),
}

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub start_ns: u64,
    pub end_ns: u64,
    pub state: State,
}

pub struct Tracks<'j> {
    job: &'j Job,
    activities: Vec<Activity>,
    /// For each node, whether the program called MPI there, as it does not on MPI's own threads.
    in_call: Vec<bool>,
    /// Likewise, whether it is in `MPI_Init`, before which no rank can be said to be late.
    in_start: Vec<bool>,
    period_ns: u64,
}

impl<'j> Tracks<'j> {
    pub fn new(job: &'j Job) -> Self {
        let step = |above: bool, node| above || job.function_at(node).role == Role::MpiCall;
        let starts = |above: bool, node| {
            let site = job.site(node);
            let called = &job.symbols[site.mpi_call.unwrap_or(site.outermost().function)];
            above || ["MPI_Init", "MPI_Init_thread"].contains(&called.name.as_str())
        };
        Self {
            job,
            in_start: job.tree.descend(false, starts),
            activities: Activity::of_nodes(job),
            in_call: job.tree.descend(false, step),
            period_ns: summary::sample_weight(job) as u64,
        }
    }

    /// That of the thread that spends most time in MPI calls, or else of the first.
    pub fn read(&self, process: &Process) -> Result<Vec<Interval>> {
        let job = self.job;
        let in_calls = |profile: &ThreadProfile| {
            let values = profile.values(&job.measure);
            let inside = values.filter(|(node, _)| self.in_call[node.index()]);
            inside.map(|(_, value)| value).sum::<u64>()
        };
        let threads = job.read(process, Detail::WithTraces)?.into_iter().rev();
        let Some((thread, mut profile)) = threads.max_by_key(|(_, profile)| in_calls(profile))
        else {
            return Ok(Vec::new());
        };
        let is_chosen = |cost: &Cost| job.measure.metrics.contains(&cost.metric);
        profile.trace.retain(|entry| is_chosen(&entry.cost));

        let (mut track, mut reached_ns, mut latest) = (Vec::new(), thread.started_ns, None);
        let gap = |start_ns: u64, end_ns: u64, latest| {
            (start_ns < end_ns).then_some(Interval {
                start_ns,
                end_ns,
                state: State::Unsampled(latest),
            })
        };
        for stretch in Stretch::of_timer(&profile.trace, self.period_ns) {
            let Cost { node, metric, .. } = stretch.cost;
            if self.in_start[node.index()] {
                track.clear();
                reached_ns = stretch.end_ns;
                continue;
            }
            track.extend(gap(reached_ns, stretch.start_ns, latest));
            track.push(Interval {
                start_ns: stretch.start_ns,
                end_ns: stretch.end_ns,
                state: match self.activities[node.index()].of_cost(job, node, metric) {
                    Activity::Mpi => State::InMpi { is_long: false },
                    activity => State::At(node, activity),
                },
            });
            (reached_ns, latest) = (stretch.end_ns, Some(node));
        }
        track.extend(gap(reached_ns, thread.life(process).end, latest));
        mark_long_waits(&mut track, self.period_ns);
        fill_preemptions(&mut track, self.unsampled_queue_ns(process, thread));
        Ok(track)
    }

    /// The thread's time in the run queue, where the trace has gaps for it and for little else.
    fn unsampled_queue_ns(&self, process: &Process, thread: &Thread) -> u64 {
        let job = self.job;
        let is_off_cpu = |id: &MetricId| job.metrics[id.index()].quantity == Quantity::OffCpuTime;
        if !job.has_every_stack() || job.measure.metrics.iter().any(is_off_cpu) {
            return 0;
        }
        let selected = summary::wall_ns(job) as f64 / thread.lifetime_ns(process).max(1) as f64;
        (thread.queued_ns(process).unwrap_or(0) as f64 * selected.min(1.0)) as u64
    }
}

/// A preempted thread goes on where it was, which its next sample shows. The trace does not say which
/// gaps those are, so they are taken to be the shortest, up to the time that the kernel counted.
fn fill_preemptions(track: &mut [Interval], mut queued_ns: u64) {
    let is_gap = |&index: &usize| matches!(track[index].state, State::Unsampled(_));
    let gaps = (0..track.len().saturating_sub(1)).filter(is_gap);
    let gaps = gaps.map(|index| (track[index].end_ns - track[index].start_ns, index));
    for (length_ns, index) in gaps.sorted_unstable() {
        let Some(left_ns) = queued_ns.checked_sub(length_ns) else {
            return;
        };
        (queued_ns, track[index].state) = (left_ns, track[index + 1].state);
    }
}

fn mark_long_waits(track: &mut [Interval], period_ns: u64) {
    let is_in_mpi = |it: &Interval| matches!(it.state, State::InMpi { .. });
    let is_working = |it: &Interval| matches!(it.state, State::At(..));
    let time_ns = |intervals: &[Interval], test: &dyn Fn(&Interval) -> bool| {
        let chosen = intervals.iter().filter(|it| test(it));
        chosen.map(|it| it.end_ns - it.start_ns).sum::<u64>()
    };
    let (in_mpi_ns, working_ns) = (time_ns(track, &is_in_mpi), time_ns(track, &is_working));
    let share = in_mpi_ns as f64 / (in_mpi_ns + working_ns).max(1) as f64;
    let by_chance = |run: i32| share.powi(run - 1) * (f64::from(run) * (1.0 - share) + share);
    let samples = LONG_RUNS.find_or_last(|&run| by_chance(run) <= CHANCE);
    let least_ns = (f64::from(samples.unwrap_or(0)) - 0.5) * period_ns as f64;
    for run in track.split_mut(is_working) {
        if time_ns(run, &is_in_mpi) as f64 >= least_ns {
            for interval in run.iter_mut().filter(|it| is_in_mpi(it)) {
                interval.state = State::InMpi { is_long: true };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_as_many_gaps_are_filled_as_the_run_queue_explains() {
        let (work, gap) = (
            State::At(NodeId::ROOT, Activity::Computing),
            State::Unsampled(None),
        );
        let mut end_ns = 0;
        let lengths = [
            (gap, 4),
            (work, 5),
            (gap, 400),
            (work, 5),
            (gap, 8),
            (work, 5),
        ];
        let mut track = lengths.map(|(state, length_ns)| {
            end_ns += length_ns;
            Interval {
                start_ns: end_ns - length_ns,
                end_ns,
                state,
            }
        });
        fill_preemptions(&mut track, 100);
        assert_eq!(
            track.map(|it| it.state),
            [work, work, gap, work, work, work]
        );
    }
}
