//! One rank along the time axis: when it was in MPI, and where it was otherwise.

use anyhow::Result;
use hpprof_model::{Activity, Cost, Detail, Job, NodeId, Process, Role, Stretch, ThreadProfile};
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
    period_ns: u64,
}

impl<'j> Tracks<'j> {
    pub fn new(job: &'j Job) -> Self {
        let step = |above: bool, node| above || job.function_at(node).role == Role::MpiCall;
        Self {
            job,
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
        let ended_ns = thread.ended_ns.unwrap_or(process.last_seen_ns);
        track.extend(gap(reached_ns, ended_ns, latest));
        mark_long_waits(&mut track, self.period_ns);
        Ok(track)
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
