//! One rank's time, from that of its threads.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use hpprof_model::{Activity, Detail, Job, Process, Thread, ThreadProfile};
use itertools::Itertools;

use super::evidence::{Clock, Part};
use super::noise::{Estimate, Excess};
use super::placement::allowed;

/// A thread that is not OpenMP's only helps, as MPI's own do, if it works for less of its life.
const WORKER_PART: f64 = 0.05;
/// A thread that ends with this part of its process's life to go has left its pool.
const DISMISSED_PART: f64 = 0.5;
/// An OpenMP worker has less than this part of its work outside regions.
const OPENER_PART: f64 = 0.01;
/// Samples with less than this part of the CPU clock mean that sampling was paused.
const WHOLE_PART: f64 = 0.9;
/// The options that keep all of a process or none of it.
const WHOLE_PROCESSES: [&str; 3] = ["--ranks", "--world", "--program"];

/// Nanoseconds of wall time, unless a field says that it is a sum over threads.
pub struct RankTimes<'j> {
    pub process: &'j Process,
    /// The threads that share its work.
    pub workers: Vec<&'j Thread>,
    /// How many of them run at once.
    pub width: usize,
    /// They belong to OpenMP, or to a library in which they wait for each other.
    pub is_team: bool,
    /// How long its work takes, which is as long as the slowest thread's in each region.
    pub work: Estimate,
    /// The sum of its threads' work, and the most that one has.
    pub work_sum_ns: f64,
    pub busiest_thread: Estimate,
    pub io_ns: f64,
    /// In MPI, with the waits for a CPU and the sleeps there.
    pub mpi_wall_ns: f64,
    /// The longest wait of a thread for a CPU, and the sums of those waits and of CPU time.
    queued_ns: f64,
    queued_sum_ns: f64,
    cpu_sum_ns: f64,
    /// The time for which some thread of a team was running or ready to.
    ready_ns: f64,
    /// The time that its samples and its waits for a CPU account for.
    pub seen_ns: f64,
    /// All of its time but the start and the end. `None` if the samples cover only a part.
    pub lifetime_ns: Option<f64>,
    /// The sum of the time that its threads were running or ready to, or were seen to wait in MPI or I/O.
    pub active_sum_ns: f64,
    /// Where some thread does more than the mean, beyond doubt. The largest is first.
    pub lags: Vec<Lag<'j>>,
}

pub struct Lag<'j> {
    /// `None` where the threads' work cannot be divided into parts.
    pub part: Option<Part>,
    pub thread: &'j Thread,
    pub excess: Excess,
}

struct ThreadTimes<'j> {
    thread: &'j Thread,
    on_cpu: [f64; Activity::ALL.len()],
    off_cpu: [f64; Activity::ALL.len()],
    start_and_end_ns: f64,
    /// With the start and the end.
    sampled_cpu_ns: f64,
    work: BTreeMap<Part, f64>,
    /// The time for which it kept the others of its team idle.
    idleness_caused: BTreeMap<Part, f64>,
    is_openmp: bool,
    queued_ns: f64,
    heaviest_sample_ns: f64,
}

impl<'j> ThreadTimes<'j> {
    fn of(
        job: &Job,
        clock: &Clock,
        process: &Process,
        thread: &'j Thread,
        profile: &ThreadProfile,
    ) -> Self {
        let mut times = Self {
            thread,
            on_cpu: Default::default(),
            off_cpu: Default::default(),
            start_and_end_ns: 0.0,
            sampled_cpu_ns: 0.0,
            work: BTreeMap::new(),
            idleness_caused: BTreeMap::new(),
            is_openmp: false,
            queued_ns: 0.0,
            heaviest_sample_ns: clock.heaviest_sample_ns,
        };
        for cost in &profile.costs {
            let (facts, value) = (&clock.nodes[cost.node.index()], cost.value as f64);
            if Some(cost.metric) == clock.idleness {
                *times.idleness_caused.entry(facts.part).or_default() += value;
            }
            let is_on_cpu = Some(cost.metric) == clock.on_cpu;
            if !is_on_cpu && Some(cost.metric) != clock.off_cpu {
                continue;
            }
            times.sampled_cpu_ns += if is_on_cpu { value } else { 0.0 };
            times.is_openmp |= facts.is_in_openmp;
            let Some(activity) = clock.activity(job, cost) else {
                times.start_and_end_ns += value;
                continue;
            };
            let sums = if is_on_cpu {
                &mut times.on_cpu
            } else {
                &mut times.off_cpu
            };
            sums[activity as usize] += value;
            if activity.is_work() {
                *times.work.entry(facts.part).or_default() += value;
            }
        }
        // The kernel gives one figure for the thread's life, of which the samples may be a part.
        let part = times.cpu_ns() / (thread.cpu_ns as f64).max(times.sampled_cpu_ns).max(1.0);
        times.queued_ns = part * thread.queued_ns(process).unwrap_or(0) as f64;
        // Where samples were skipped, or came only at the kernel's ticks, each stands for more.
        if thread.samples > 0 {
            let mean_ns = times.sampled_cpu_ns / thread.samples as f64;
            times.heaviest_sample_ns = times.heaviest_sample_ns.max(mean_ns);
        }
        times
    }

    fn cpu_ns(&self) -> f64 {
        self.on_cpu.iter().sum()
    }

    fn work_ns(&self) -> f64 {
        self.work.values().sum()
    }

    fn total(&self, activity: Activity) -> f64 {
        self.on_cpu[activity as usize] + self.off_cpu[activity as usize]
    }

    fn seen_ns(&self) -> f64 {
        self.cpu_ns() + self.queued_ns.max(self.off_cpu.iter().sum())
    }

    fn active_ns(&self) -> f64 {
        let placed = [Activity::Mpi, Activity::Io, Activity::CpuWaiting];
        let placed_ns = placed.map(|it| self.off_cpu[it as usize]).iter().sum();
        self.cpu_ns() + self.queued_ns.max(placed_ns)
    }

    fn mpi_wall_ns(&self) -> f64 {
        let spinning_ns = self.on_cpu[Activity::Mpi as usize];
        let queued_ns = self.queued_ns * spinning_ns / self.cpu_ns().max(1.0);
        spinning_ns + queued_ns.max(self.off_cpu[Activity::Mpi as usize])
    }

    fn estimate(&self, part_ns: f64) -> Estimate {
        Estimate::of_part(
            part_ns,
            self.cpu_ns().max(self.work_ns()),
            self.heaviest_sample_ns,
        )
    }

    fn spins(&self) -> bool {
        self.on_cpu[Activity::OtherWaiting as usize] > 0.0
    }
}

impl<'j> RankTimes<'j> {
    /// `None` if the process has no thread.
    pub fn of(job: &Job, clock: &Clock, process: &'j Process) -> Result<Option<Self>> {
        let profiles = job.read(process, Detail::Values)?;
        let threads = (profiles.iter())
            .map(|(thread, profile)| ThreadTimes::of(job, clock, process, thread, profile))
            .collect_vec();
        let by = |value: fn(&ThreadTimes<'j>) -> f64| {
            (threads.iter().rev()).max_by(|a, b| value(a).total_cmp(&value(b)))
        };
        let Some(busiest) = by(ThreadTimes::work_ns) else {
            return Ok(None);
        };
        let is_worker = |times: &&ThreadTimes| {
            let life_ns = times.thread.lifetime_ns(process) as f64;
            times.is_openmp
                || times.work_ns() >= WORKER_PART * life_ns.min(busiest.work_ns()).max(1.0)
                || times.thread.number == busiest.thread.number
        };
        let workers = threads.iter().filter(is_worker).collect_vec();
        let width = width(process, &workers);
        let is_team = width > 1
            && (workers.iter().any(|it| it.is_openmp)
                || workers.iter().filter(|it| it.spins()).count() > 1);

        // The thread that calls MPI need not be one that works.
        let leaders = workers.iter().copied().chain(threads.first());
        let most =
            |value: fn(&ThreadTimes<'j>) -> f64| leaders.clone().map(value).fold(0.0, f64::max);
        let lags = if is_team {
            lags(&workers, width)
        } else {
            Vec::new()
        };
        let work_sum_ns = workers.iter().map(|it| it.work_ns()).sum::<f64>();
        let lag_ns = lags.iter().map(|lag| lag.excess.value).sum::<f64>();
        let process_ns = process.last_seen_ns.saturating_sub(process.started_ns) as f64;
        let work_ns = (work_sum_ns / width as f64 + lag_ns)
            .min(process_ns)
            .max(busiest.work_ns());

        let (mpi_wall_ns, queued_ns) = (most(ThreadTimes::mpi_wall_ns), most(|it| it.queued_ns));
        // A thread that sleeps until the others are done has no samples of that time.
        let least_ns =
            (work_ns + most(|it| it.on_cpu[Activity::Mpi as usize]) + queued_ns).min(process_ns);
        let first = &threads[0];
        let slowdown = first.queued_ns / first.cpu_ns().max(1.0);
        let start_and_end_ns = first.start_and_end_ns
            * if clock.off_cpu.is_some() {
                1.0
            } else {
                1.0 + slowdown
            };
        let mut options = job.narrowed_by.iter();
        let is_whole = options
            .all(|it| WHOLE_PROCESSES.iter().any(|option| it.starts_with(option)))
            && busiest.sampled_cpu_ns >= WHOLE_PART * busiest.thread.cpu_ns as f64;
        let busiest_thread = busiest.estimate(busiest.work_ns());
        Ok(Some(Self {
            process,
            width,
            is_team,
            work: Estimate {
                value: work_ns,
                ..busiest_thread
            },
            work_sum_ns,
            busiest_thread,
            io_ns: most(|it| it.total(Activity::Io)),
            mpi_wall_ns,
            queued_ns,
            queued_sum_ns: workers.iter().map(|it| it.queued_ns).sum(),
            cpu_sum_ns: workers.iter().map(|it| it.cpu_ns()).sum(),
            ready_ns: most(ThreadTimes::active_ns).max(least_ns),
            seen_ns: most(ThreadTimes::seen_ns).max(least_ns),
            lifetime_ns: is_whole.then(|| {
                (process.last_seen_ns.saturating_sub(first.thread.started_ns)) as f64
                    - start_and_end_ns
            }),
            active_sum_ns: leaders
                .unique_by(|it| it.thread.number)
                .map(ThreadTimes::active_ns)
                .sum(),
            workers: workers.iter().map(|it| it.thread).collect(),
            lags,
        }))
    }

    /// What is known of its time off the CPU beyond the waits for one that were counted.
    pub fn off_cpu_state(&self) -> &'static str {
        let is_counted = |it: &&Thread| it.run_queue_ns.is_some() && !it.is_run_queue_partial;
        match self.workers.iter().any(is_counted) {
            true => "blocked",
            false => "off the CPU",
        }
    }

    /// How much of `span_ns` went to waits for a CPU. Those of threads that run side by side
    /// overlap, and those of threads that take turns add up.
    pub fn delay_ns(&self, span_ns: f64) -> f64 {
        let part = self.queued_sum_ns / (self.queued_sum_ns + self.cpu_sum_ns).max(1.0);
        let span_ns = if self.is_team {
            span_ns.min(self.ready_ns)
        } else {
            span_ns
        };
        (part * span_ns).min(self.queued_sum_ns).max(self.queued_ns)
    }
}

/// A pool's threads count in full, since they could have worked. Others count while they live.
fn width(process: &Process, workers: &[&ThreadTimes]) -> usize {
    let process_ns = (process.last_seen_ns.saturating_sub(process.started_ns)).max(1) as f64;
    let is_pooled = |times: &&ThreadTimes| {
        // libgomp ends the threads that a narrower region does not need.
        let left_ns = process
            .last_seen_ns
            .saturating_sub(times.thread.life(process).end);
        (times.is_openmp || times.spins()) && (left_ns as f64) < DISMISSED_PART * process_ns
    };
    let (pooled, others): (Vec<&ThreadTimes>, Vec<_>) =
        workers.iter().copied().partition(is_pooled);
    let lives = (others.iter()).map(|it| it.thread.lifetime_ns(process) as f64 / process_ns);
    let mut pooled_width = most_at_once(pooled.iter().map(|it| it.thread.life(process)));
    let work = || workers.iter().map(|it| it.work_ns());
    let busiest_ns = work().fold(1.0, f64::max);
    // The pools of several runtimes take turns under one thread, unless the work says otherwise.
    let teams = pooled.iter().map(|it| it.thread.openmp_workers as usize);
    let in_teams: usize = teams.filter(|it| *it > 0).map(|it| 1 + it).sum();
    if in_teams > 0 && !pooled.iter().any(|it| it.spins()) {
        let at_work = pooled.iter().map(|it| it.work_ns()).sum::<f64>() / busiest_ns;
        pooled_width = pooled_width.min(in_teams.max(at_work.round() as usize));
    }
    let width = pooled_width + lives.sum::<f64>().round() as usize;
    // A thread that hardly works wastes no core unless there is one for it.
    let busy = work().filter(|ns| *ns >= WORKER_PART * busiest_ns).count();
    match allowed(workers.iter().map(|it| it.thread)).len() {
        0 => width.max(1),
        cores => width.min(cores.max(busy).max(2)).max(1),
    }
}

/// How many threads a region had: those that worked in it, and those that it kept idle.
fn team_size(workers: &[&ThreadTimes], region: Part) -> Option<usize> {
    // Profiles of version 1 do not say who was idle.
    workers.iter().find(|it| it.thread.openmp_workers > 0)?;
    let work = || {
        workers
            .iter()
            .filter_map(|it| it.work.get(&region).copied())
    };
    let idle = workers
        .iter()
        .filter_map(|it| it.idleness_caused.get(&region));
    let seats = (work().sum::<f64>() + idle.sum::<f64>()) / work().fold(1.0, f64::max);
    Some(work().count().max(seats.round() as usize))
}

/// The most of these lives that overlap.
pub fn most_at_once(lives: impl Iterator<Item = Range<u64>>) -> usize {
    let changes = lives.flat_map(|life| [(life.start, 1), (life.end, -1)]);
    let counts = changes
        .sorted()
        .scan(0, |alive, (_, change): (u64, isize)| {
            *alive += change;
            Some(*alive)
        });
    counts.fold(0, isize::max) as usize
}

/// Regions follow one another, so their lags add up. That holds only if one thread opens them all.
fn lags<'j>(workers: &[&ThreadTimes<'j>], width: usize) -> Vec<Lag<'j>> {
    let work_in = |times: &ThreadTimes, part: Option<Part>| match part {
        Some(part) => times.work.get(&part).copied().unwrap_or(0.0),
        None => times.work_ns(),
    };
    let is_opener =
        |it: &&&ThreadTimes| work_in(it, Some(Part::Serial)) > OPENER_PART * it.work_ns();
    // Thread-MPI's ranks, which spin for each other, each open regions of their own.
    let has_one_opener = workers.iter().any(|it| it.is_openmp)
        && workers.iter().filter(is_opener).count() <= 1
        && workers.iter().filter(|it| it.spins()).count() <= 1;
    let parts = match has_one_opener {
        true => (workers.iter().flat_map(|it| it.work.keys()))
            .unique()
            .map(|part| Some(*part))
            .collect(),
        false => vec![None],
    };
    let lag = |part| {
        let values = workers
            .iter()
            .map(|it| it.estimate(work_in(it, part)))
            .collect_vec();
        let team = part.filter(|it| matches!(it, Part::Region(_)));
        let team = team.and_then(|region| team_size(workers, region));
        let excess = Excess::of(&values, team.map_or(width, |team| team.min(width)));
        let thread = workers[excess.holder].thread;
        excess.is_real().then_some(Lag {
            part,
            thread,
            excess,
        })
    };
    let lags = parts.into_iter().filter_map(lag);
    lags.sorted_by(|a, b| b.excess.value.total_cmp(&a.excess.value))
        .collect()
}
