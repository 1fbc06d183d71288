//! Narrowing a job to some ranks, threads, times and one event.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use hprun_settings::{COUNTED_EVENTS, CountedEvent, RankList};
use itertools::Itertools;

use super::{
    Detail, Job, Measure, Metric, Process, Quantity, ThreadProfile, Totals, Unit, rank_ranges,
};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A list such as `0,5,8-11`.
    pub ranks: Option<String>,
    pub world: Option<u32>,
    /// The number or name of one of [`Job::programs`].
    pub program: Option<String>,
    /// A list of numbers or tids.
    pub threads: Option<String>,
    pub event: Option<String>,
    /// Counted from the job's start.
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    pub under: Option<super::Pattern>,
    pub exclude: Option<super::Pattern>,
    /// Keeps the launcher's daemons, and the sleep of MPI's own threads.
    pub daemons: bool,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        matches!(
            self,
            Self {
                ranks: None,
                world: None,
                program: None,
                threads: None,
                event: None,
                from: None,
                to: None,
                under: None,
                exclude: None,
                daemons: _
            }
        )
    }
}

/// Instants, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from_ns: u64,
    pub to_ns: u64,
}

impl Window {
    /// Rebuilds a thread's values from the part of its trace that lies inside.
    pub(super) fn cut(self, thread: &mut ThreadProfile, metrics: &[Metric]) {
        thread
            .trace
            .retain_mut(|entry| match metrics[entry.cost.metric.index()].unit() {
                Unit::Events | Unit::Bytes => {
                    self.from_ns < entry.time_ns && entry.time_ns <= self.to_ns
                }
                Unit::Nanoseconds => {
                    let start = entry
                        .time_ns
                        .saturating_sub(entry.cost.value)
                        .max(self.from_ns);
                    entry.time_ns = entry.time_ns.min(self.to_ns);
                    entry.cost.value = entry.time_ns.saturating_sub(start);
                    entry.cost.value > 0
                }
            });
        let costs = thread.trace.iter().map(|entry| entry.cost);
        thread.costs = costs
            .filter(|cost| metrics[cost.metric.index()].counted.is_none())
            .collect();
        thread.traffic.clear();
        let sampled = thread
            .costs
            .iter()
            .filter(|cost| metrics[cost.metric.index()].quantity != Quantity::OffCpuTime);
        thread.samples = sampled.map(|cost| (cost.node, 1)).collect();
        thread.tidy();
    }
}

impl Job {
    pub fn select(&mut self, selection: &Selection) -> Result<()> {
        if let Some(name) = &selection.event {
            self.measure = self.find_measure(name)?;
        }
        let sampled = |job: &Self| {
            job.processes
                .iter()
                .map(|process| process.threads.len())
                .sum::<usize>()
        };
        let before = sampled(self);
        if !selection.daemons && self.processes.iter().any(|process| !process.is_daemon) {
            self.record.processes.retain(|process| !process.is_daemon);
        }
        if let Some(text) = &selection.program {
            self.keep_program(&self.find_program(text)?);
        }
        if let Some(world) = selection.world {
            self.keep_world(world)?;
        }
        if let Some(list) = &selection.ranks {
            self.keep_ranks(list)?;
        }
        if let Some(list) = &selection.threads {
            self.keep_threads(list)?;
        }
        if selection.from.is_some() || selection.to.is_some() {
            self.keep_window(selection.from.unwrap_or_default(), selection.to)?;
        }
        if let Some(event) = self.measure.counted_event(&self.metrics) {
            self.require_counted(event)?;
        }
        if sampled(self) != before || self.window.is_some() {
            self.record.totals = self.add_up()?;
        }
        self.drop_empty_programs();
        self.filter_stacks(selection)
    }

    pub(super) fn find_measure(&self, name: &str) -> Result<Measure> {
        let plain = |name: &str| {
            let name = name.split('@').next().unwrap_or(name).to_lowercase();
            name.trim()
                .trim_start_matches("perf::")
                .replace(['-', '_', ' ', '.', ':'], "")
        };
        let measures = Measure::all(&self.metrics);
        let requested = |measure: &Measure| {
            measure
                .metrics
                .iter()
                .find_map(|id| self.metrics[id.index()].requested.as_deref())
        };
        let by_name = measures
            .iter()
            .find(|measure| plain(&measure.name) == plain(name));
        let is_of_event = |measure: &&Measure| {
            let is_its = |it: &&CountedEvent| Some(it.name) == measure.counted_event(&self.metrics);
            let event = COUNTED_EVENTS.iter().filter(is_its);
            let mut names = event.flat_map(|it| it.synonyms.iter().chain([&it.name]));
            names.any(|known| plain(known) == plain(name))
        };
        let by_name = by_name.or_else(|| measures.iter().find(is_of_event));
        let found = by_name.or_else(|| {
            measures
                .iter()
                .find(|measure| requested(measure).map(plain) == Some(plain(name)))
        });
        match found {
            Some(measure) => Ok(measure.clone()),
            None if measures.is_empty() => {
                bail!("--event {name}: this profile has no events, as nothing was measured")
            }
            None => {
                let names = measures.iter().map(|measure| &measure.name).join(", ");
                bail!(
                    "--event {name}: this profile has only {names}; name one of those, or measure again with hprun -e {name}"
                )
            }
        }
    }

    fn keep_world(&mut self, world: u32) -> Result<()> {
        self.record
            .processes
            .retain(|process| process.rank.map_or(0, |rank| rank.world) == world);
        ensure!(
            !self.processes.is_empty(),
            "--world {world}: the job has no such world; hpprof info lists those that it has"
        );
        self.narrowed_by.push(format!("--world {world}"));
        Ok(())
    }

    fn keep_ranks(&mut self, text: &str) -> Result<()> {
        let list = parse_list(text)?;
        let is_mpi = !self.worlds.is_empty();
        // As in `hprun --ranks`, a job outside MPI counts as rank 0.
        let number = |process: &Process| {
            process
                .rank
                .map(|rank| rank.number)
                .or((!is_mpi).then_some(0))
        };
        let present = rank_ranges(
            self.processes.iter().filter_map(number).sorted().dedup(),
            12,
        );
        self.record
            .processes
            .retain(|process| number(process).is_some_and(|number| list.contains(number)));
        ensure!(
            !self.processes.is_empty(),
            "--ranks {text} matches none of this profile's ranks, which are {present}"
        );
        self.narrowed_by.push(format!("--ranks {text}"));
        Ok(())
    }

    fn keep_threads(&mut self, text: &str) -> Result<()> {
        let list = parse_list(text)?;
        // An open range such as `1-` would otherwise take in every tid.
        let takes_tids = !list.contains(u32::MAX) && !list.contains(u32::MAX - 1);
        for process in &mut self.record.processes {
            let count = process.threads.len() as u32;
            process.unlisted_threads = 0;
            process.threads.retain(|thread| {
                list.contains(thread.number)
                    || takes_tids && thread.tid >= count && list.contains(thread.tid)
            });
        }
        self.record
            .processes
            .retain(|process| !process.threads.is_empty());
        ensure!(
            !self.processes.is_empty(),
            "--threads {text} matches no thread; hpprof info lists their numbers and tids"
        );
        self.narrowed_by.push(format!("--threads {text}"));
        Ok(())
    }

    fn keep_window(&mut self, from: Duration, to: Option<Duration>) -> Result<()> {
        let is_traced = self.processes.iter().any(|process| process.traced);
        ensure!(
            is_traced,
            "--from and --to need a trace, and this profile has none; measure again with hprun -t"
        );
        ensure!(
            to.is_none_or(|to| from < to),
            "--to must be later than --from"
        );
        let length = Duration::from_nanos(self.last_seen_ns.saturating_sub(self.started_ns));
        ensure!(
            from <= length,
            "--from {from:?} is after the job's end; it ran for {length:.2?}"
        );
        let instant = |after: Duration| {
            self.started_ns
                .saturating_add(after.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        self.window = Some(Window {
            from_ns: instant(from),
            to_ns: to.map_or(u64::MAX, instant),
        });
        self.narrowed_by
            .extend((!from.is_zero()).then(|| format!("--from {from:?}")));
        self.narrowed_by.extend(to.map(|to| format!("--to {to:?}")));
        Ok(())
    }

    pub(crate) fn add_up(&self) -> Result<Totals> {
        let zeros = || {
            let mut totals = Totals::default();
            totals.grow(self.tree.nodes.len(), self.metrics.len());
            totals
        };
        let parts = self.fold(&self.processes, zeros, |totals, process| {
            self.read(process, Detail::Values)?
                .iter()
                .for_each(|(_, thread)| totals.add(thread, &self.metrics));
            Ok(())
        })?;
        let mut totals = zeros();
        for part in &parts {
            totals.absorb(part, |node| node, |metric| metric, &self.metrics);
        }
        Ok(totals)
    }
}

fn parse_list(text: &str) -> Result<RankList<'_>> {
    RankList::parse(text).map_err(|error| anyhow::anyhow!("{error}"))
}
