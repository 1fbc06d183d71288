//! What only all of a job's processes together can say about their CPU time.
//!
//! - A process that is shorter than a period may get no sample, or one that stands for more time
//!   than it had. Among the runs of one program the two cancel, which leaves totals exact and
//!   shares unbiased.
//! - The kernel tells each process that `hprun` started how much CPU time its descendants had. What
//!   their profiles lack of that was spent in exiting, or in children that were not measured.

use std::mem::take;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Cost, Marker, MetricId, NodeId, Place, Process, Quantity, Record, ThreadProfile};

/// What the kernel may spend on ending a process, after that has last read its clock.
const EXIT_NS: u64 = 2_000_000;
/// Less than this may be due to hprun's own helpers.
const LEAST_MISSING_NS: u64 = 5_000_000;

/// Changes to the CPU time of a process's first thread.
#[derive(Clone, Copy, Default)]
struct Correction {
    to_samples_ns: u64,
    from_unsampled_ns: u64,
    exits_ns: u64,
    unmeasured_ns: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Corrections {
    by_slot: FxHashMap<usize, Correction>,
    start_and_exit: Option<NodeId>,
    unmeasured: Option<NodeId>,
}

fn part(amount: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(amount) * u128::from(numerator) / u128::from(denominator.max(1))) as u64
}

fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

impl Corrections {
    /// Takes the facts that it uses out of the record, so that they are not applied again to values
    /// that are saved from here on.
    pub fn take_from(record: &mut Record) -> Self {
        let mut corrections = Self::default();
        corrections.balance_brief_runs(&record.processes);
        corrections.find_missing_children(&record.processes);
        if !corrections.by_slot.is_empty() {
            let find = |marker| {
                let mut outermost = record.tree.iter().filter(|it| it.1.parent == NodeId::ROOT);
                let place = Place::Marker(marker);
                Some(
                    outermost
                        .find(|it| record.symbols[it.1.site].place == place)?
                        .0,
                )
            };
            corrections.start_and_exit = find(Marker::StartAndExit);
            corrections.unmeasured = find(Marker::UnmeasuredChildren);
        }
        for process in &mut record.processes {
            take(&mut process.surplus_ns);
            take(&mut process.shortfall_ns);
            take(&mut process.children_cpu_ns);
        }
        corrections
    }

    fn balance_brief_runs(&mut self, processes: &[Process]) {
        let brief = (processes.iter()).filter(|it| it.surplus_ns > 0 || it.shortfall_ns > 0);
        for runs in brief.into_group_map_by(|it| it.command.first()).values() {
            let surplus_ns = sum(runs.iter().map(|run| run.surplus_ns));
            let shortfall_ns = sum(runs.iter().map(|run| run.shortfall_ns));
            let moved_ns = surplus_ns.min(shortfall_ns);
            for run in runs.iter().filter(|_| moved_ns > 0) {
                let correction = self.by_slot.entry(run.slot).or_default();
                correction.to_samples_ns = part(moved_ns, run.shortfall_ns, shortfall_ns);
                correction.from_unsampled_ns = part(moved_ns, run.surplus_ns, surplus_ns);
            }
        }
    }

    /// A process's parent need not have a profile, so all of a host's are taken together.
    fn find_missing_children(&mut self, processes: &[Process]) {
        if processes
            .iter()
            .all(|it| it.children_cpu_ns.unwrap_or(0) == 0)
        {
            return;
        }
        for on_host in processes.iter().into_group_map_by(|it| &it.host).values() {
            let kernels_ns = sum(on_host.iter().filter_map(|it| it.children_cpu_ns));
            let children = on_host.iter().filter(|it| it.children_cpu_ns.is_none());
            let threads = children.clone().flat_map(|child| &child.threads);
            let missing_ns = kernels_ns.saturating_sub(sum(threads.map(|thread| thread.cpu_ns)));
            let exits_ns = missing_ns.min(EXIT_NS * children.count() as u64);
            for parent in on_host {
                let share = |ns| part(ns, parent.children_cpu_ns.unwrap_or(0), kernels_ns);
                if share(missing_ns) >= LEAST_MISSING_NS {
                    let correction = self.by_slot.entry(parent.slot).or_default();
                    correction.exits_ns = share(exits_ns);
                    correction.unmeasured_ns = share(missing_ns - exits_ns);
                }
            }
        }
    }

    pub fn concern(&self, process: &Process) -> bool {
        self.by_slot.contains_key(&process.slot)
    }

    pub fn apply(&self, record: &Record, process: &Process, first_thread: &mut ThreadProfile) {
        let Some(correction) = self.by_slot.get(&process.slot) else {
            return;
        };
        let place = |cost: &Cost| record.symbols[record.tree[cost.node].site].place;
        let is_sampled = |cost: &Cost| !matches!(place(cost), Place::Marker(_));
        let is_unsampled = |cost: &Cost| place(cost) == Place::Marker(Marker::Unsampled);
        let costs = &mut first_thread.costs;
        for (index, metric) in record.metrics.iter().enumerate() {
            if !matches!(metric.quantity, Quantity::CpuTime | Quantity::OnCpuTime) {
                continue;
            }
            let metric = MetricId::new(index);
            let total = |test: &dyn Fn(&Cost) -> bool| {
                let chosen = costs.iter().filter(|it| it.metric == metric && test(it));
                sum(chosen.map(|cost| cost.value))
            };
            let (sampled_ns, unsampled_ns) = (total(&is_sampled), total(&is_unsampled));
            for cost in costs.iter_mut().filter(|cost| cost.metric == metric) {
                if is_sampled(cost) {
                    cost.value += part(correction.to_samples_ns, cost.value, sampled_ns);
                } else if is_unsampled(cost) {
                    let taken_ns = correction.from_unsampled_ns.min(unsampled_ns);
                    cost.value -= part(taken_ns, cost.value, unsampled_ns);
                }
            }
            let added = [
                (self.start_and_exit, correction.exits_ns),
                (self.unmeasured, correction.unmeasured_ns),
            ];
            costs.extend(added.into_iter().filter_map(|(node, value)| {
                let node = node?;
                Some(Cost {
                    node,
                    metric,
                    value,
                })
            }));
        }
        costs.retain(|cost| cost.value > 0);
        first_thread.tidy();
    }
}
