//! What the rules reason from: each rank's times, and how long the job took.
//!
//! A rank's times leave out its waits for a CPU, so they are those of a machine with a core for
//! each thread. The time that the lack of cores cost is kept apart, in `queued_ns`. As in the POP
//! metrics, `MPI_Init` and `MPI_Finalize` are left out.

use std::sync::OnceLock;

use anyhow::Result;
use hpprof_model::{
    Activity, Cost, FunctionId, Job, Marker, MetricId, NodeId, Place, Process, Quantity, Role,
};
use itertools::Itertools;

use super::culprit::Suspect;
use super::noise::{Estimate, Excess};
use super::placement::Placement;
use super::rank_times::RankTimes;
use super::{LEAST_PART, LEAST_SAVING_NS};
use crate::views::balance::outermost_regions;
use crate::views::io::{self, traffic::Traffic};
use crate::views::summary;

/// Starting and ending MPI may block every rank for so long, which CPUTIME cannot place.
const MPI_START_NS: f64 = 1e9;
/// So may the opening of a machine's first perf event.
const START_NS: f64 = 100e6;
/// Outside MPI, a process with this part of the CPU time is the job.
const DOMINANT_PART: f64 = 0.8;

/// The part of a threaded program that a stack lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Serial,
    Region(FunctionId),
    Unknown,
}

#[derive(Clone, Copy)]
pub struct NodeFacts {
    pub activity: Activity,
    pub part: Part,
    pub is_in_openmp: bool,
    /// Before or after the stretch that efficiency is about.
    pub is_start_or_end: bool,
}

/// The metrics that measure time, and what each stack means.
pub struct Clock {
    pub on_cpu: Option<MetricId>,
    pub off_cpu: Option<MetricId>,
    /// What OpenMP threads that work are charged for those that are idle.
    pub idleness: Option<MetricId>,
    pub heaviest_sample_ns: f64,
    pub nodes: Vec<NodeFacts>,
}

pub struct Evidence<'j> {
    pub job: &'j Job,
    pub clock: Clock,
    /// Outside MPI, the one process that did most of the work, if there is one.
    pub ranks: Vec<RankTimes<'j>>,
    /// Those that have a profile, whether or not it was read.
    pub rank_count: usize,
    /// How many ranks the job had, where some were not measured or not read.
    pub part_of: Option<usize>,
    /// It is one program, and no profile is cut short, which would make its rank seem to do less.
    pub is_admissible: bool,
    /// The job's length if every thread had had a CPU.
    pub elapsed_ns: f64,
    /// How much longer it took because they had not.
    pub queued_ns: f64,
    pub placement: Placement,
    /// With `hprun -e IO`, if the rules are to run.
    pub traffic: Option<Traffic<'j>>,
    pub(super) suspects: OnceLock<Vec<Option<Suspect>>>,
}

impl Clock {
    fn of(job: &Job) -> Self {
        let find = |quantities: &[Quantity]| {
            let mut metrics = job.metrics.iter();
            (metrics.position(|metric| quantities.contains(&metric.quantity))).map(MetricId::new)
        };
        let on_cpu = find(&[Quantity::CpuTime, Quantity::OnCpuTime]);
        let (activities, regions) = (Activity::of_nodes(job), outermost_regions(job));
        let root = NodeFacts {
            activity: Activity::Computing,
            part: Part::Serial,
            is_in_openmp: false,
            is_start_or_end: false,
        };
        let nodes = job.tree.descend(root, |outer, node| {
            let role = job.function_at(node).role;
            let region = regions.as_ref().and_then(|regions| regions[node.index()]);
            NodeFacts {
                activity: activities[node.index()],
                part: match region {
                    Some(region) => Part::Region(region),
                    None if role == Role::Marker || role.is_openmp() => Part::Unknown,
                    None => outer.part,
                },
                is_in_openmp: outer.is_in_openmp || role.is_openmp(),
                is_start_or_end: outer.is_start_or_end || is_start_or_end(job, node),
            }
        });
        Self {
            on_cpu,
            off_cpu: find(&[Quantity::OffCpuTime]),
            idleness: job.counted("OPENMP.idle"),
            heaviest_sample_ns: summary::sample_weight_of(job, on_cpu.as_slice()),
            nodes,
        }
    }

    /// `None` for a cost that is no time, or that efficiency leaves out.
    pub fn activity(&self, job: &Job, cost: &Cost) -> Option<Activity> {
        let facts = &self.nodes[cost.node.index()];
        let is_time = [self.on_cpu, self.off_cpu].contains(&Some(cost.metric));
        (is_time && !facts.is_start_or_end)
            .then(|| facts.activity.of_cost(job, cost.node, cost.metric))
    }
}

fn is_start_or_end(job: &Job, node: NodeId) -> bool {
    let site = job.site(node);
    let called = site.mpi_call.unwrap_or(site.outermost().function);
    let called = &job.symbols[called];
    match site.place {
        Place::Marker(marker) => {
            [Marker::StartAndExit, Marker::UnmeasuredChildren].contains(&marker)
        }
        Place::Code { .. } => {
            called.role == Role::MpiCall
                && ["MPI_Init", "MPI_Init_thread", "MPI_Finalize"].contains(&called.name.as_str())
        }
    }
}

impl<'j> Evidence<'j> {
    pub fn of(job: &'j Job, most_ranks: usize) -> Result<Self> {
        let clock = Clock::of(job);
        let is_admissible =
            job.programs.is_empty() && !job.processes.iter().any(Process::is_cut_short);
        let peers = peers(job).filter(|_| is_admissible && clock.on_cpu.is_some());
        let peers = peers.unwrap_or_default();
        let step = peers.len().div_ceil(most_ranks).max(1);
        let read = peers.iter().copied().step_by(step).collect_vec();
        let ranks = job.fold(&read, Vec::new, |ranks, process| {
            ranks.extend(RankTimes::of(job, &clock, process)?);
            Ok(())
        })?;
        let ranks = ranks.into_iter().flatten().collect_vec();
        let world = peers.first().and_then(|process| process.world_size);
        let size = world.map_or(0, |size| size as usize).max(peers.len());
        let traffic = (is_admissible && job.has_counted(io::EVENT)).then(|| Traffic::of(job));
        let mut evidence = Self {
            job,
            clock,
            rank_count: summary::rank_count(job),
            part_of: Some(size).filter(|size| *size > ranks.len()),
            ranks,
            is_admissible,
            elapsed_ns: 0.0,
            queued_ns: 0.0,
            placement: Placement::of(job),
            traffic: traffic.transpose()?,
            suspects: OnceLock::new(),
        };
        (evidence.elapsed_ns, evidence.queued_ns) = evidence.durations();
        Ok(evidence)
    }

    fn durations(&self) -> (f64, f64) {
        let Some(pacer) = self.pacer() else {
            let wall_ns = summary::wall_ns(self.job) as f64;
            let queued_ns = self.placement.delay_ns(wall_ns);
            return (wall_ns - queued_ns, queued_ns);
        };
        let seen_ns = self.greatest(|rank| rank.seen_ns);
        let unseen_ns = self.greatest(|rank| rank.lifetime_ns.unwrap_or(0.0)) - seen_ns;
        let has_mpi = (self.job.symbols.functions.iter()).any(|function| function.role.is_mpi());
        let start_ns = if has_mpi || pacer.process.rank.is_some() {
            MPI_START_NS
        } else {
            START_NS
        };
        let span_ns = seen_ns + if unseen_ns < start_ns { 0.0 } else { unseen_ns };
        let elapsed_ns = (span_ns - pacer.delay_ns(span_ns)).max(self.longest_work_ns());
        (elapsed_ns, (span_ns - elapsed_ns).max(0.0))
    }

    /// The rank that waits least in MPI. What delays it delays the job.
    pub fn pacer(&self) -> Option<&RankTimes<'j>> {
        (self.ranks.iter()).min_by(|a, b| a.mpi_wall_ns.total_cmp(&b.mpi_wall_ns))
    }

    pub fn greatest(&self, value: impl Fn(&RankTimes) -> f64) -> f64 {
        self.ranks.iter().map(value).fold(0.0, f64::max)
    }

    pub fn longest_work_ns(&self) -> f64 {
        self.greatest(|rank| rank.work.value)
    }

    pub fn rank_excess(&self) -> Excess {
        let work: Vec<Estimate> = self.ranks.iter().map(|rank| rank.work).collect();
        Excess::of(&work, work.len())
    }

    /// What the job gains if each rank's work shrinks so, and the rank that gains most of those
    /// that hold it up.
    pub fn saving(&self, gain: impl Fn(&RankTimes) -> f64) -> Option<(f64, &RankTimes<'j>)> {
        let after_ns = self.greatest(|rank| rank.work.value - gain(rank));
        let saving_ns = self.longest_work_ns() - after_ns;
        let slow = self.ranks.iter().filter(|rank| rank.work.value > after_ns);
        let rank = slow.max_by(|a, b| gain(a).total_cmp(&gain(b)))?;
        self.matters(saving_ns).then_some((saving_ns, rank))
    }

    /// The wall time that a sum over all the job's ranks stands for.
    pub fn wall_share(&self, sum_ns: f64) -> f64 {
        sum_ns / self.rank_count.max(1) as f64
    }

    pub fn matters(&self, saving_ns: f64) -> bool {
        saving_ns >= LEAST_SAVING_NS.max(LEAST_PART * self.elapsed_ns)
    }

    /// ` on rank 3`, where there are several.
    pub fn on(&self, rank: &RankTimes) -> String {
        match self.ranks.len() {
            1 => String::new(),
            _ => format!(" on {}", rank.process.label()),
        }
    }
}

/// The processes that should all take equally long. Spawned worlds start at different times.
fn peers(job: &Job) -> Option<Vec<&Process>> {
    let ranks = (job.processes.iter()).filter(|it| it.rank.is_some() && !it.is_helper);
    let ranks = ranks.collect_vec();
    if !ranks.is_empty() {
        let mut worlds = ranks.iter().map(|it| it.rank.map(|rank| rank.world));
        return worlds.all_equal().then_some(ranks);
    }
    let cpu_ns = |process: &Process| process.threads.iter().map(|it| it.cpu_ns).sum::<u64>();
    let all_ns: u64 = job.processes.iter().map(cpu_ns).sum();
    let busiest = job.processes.iter().max_by_key(|process| cpu_ns(process))?;
    (cpu_ns(busiest) as f64 >= DOMINANT_PART * all_ns as f64).then(|| vec![busiest])
}
