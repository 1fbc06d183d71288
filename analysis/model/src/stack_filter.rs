//! Narrowing a job to some of its stacks.

use anyhow::{Result, ensure};

use super::call_paths::{CallPaths, Folding};
use super::{Cost, Job, Metric, Pattern, Quantity, Role, Selection, ThreadProfile};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kept {
    Nothing,
    OnCpu,
    All,
}

impl Kept {
    fn keeps(self, metric: &Metric) -> bool {
        self == Self::All || self == Self::OnCpu && metric.quantity != Quantity::OffCpuTime
    }

    pub(super) fn apply(kept: &[Self], thread: &mut ThreadProfile, metrics: &[Metric]) {
        let keeps = |cost: &Cost| kept[cost.node.index()].keeps(&metrics[cost.metric.index()]);
        thread.costs.retain(keeps);
        thread.trace.retain(|entry| keeps(&entry.cost));
        thread
            .samples
            .retain(|(node, _)| kept[node.index()] != Self::Nothing);
    }
}

impl Job {
    pub(super) fn filter_stacks(&mut self, selection: &Selection) -> Result<()> {
        let mut kept = vec![Kept::All; self.tree.nodes.len()];
        let mut limit = |nodes: Vec<bool>, when: bool, to: Kept| {
            for (kept, _) in kept
                .iter_mut()
                .zip(nodes)
                .filter(|(_, found)| *found == when)
            {
                *kept = to.min(*kept);
            }
        };
        // MPI's progress threads sleep all through a job, and would outweigh the program.
        if !selection.daemons
            && self
                .metrics
                .iter()
                .any(|metric| metric.quantity == Quantity::OffCpuTime)
        {
            limit(self.in_mpi_threads(), true, Kept::OnCpu);
        }
        if let Some(pattern) = &selection.under {
            let below = self.below(pattern);
            ensure!(
                below.contains(&true),
                "--under {pattern} matches no sampled function; hpprof report --view flat lists them"
            );
            limit(below, false, Kept::Nothing);
            self.narrowed_by.push(format!("--under {pattern}"));
        }
        if let Some(pattern) = &selection.exclude {
            limit(self.below(pattern), true, Kept::Nothing);
            self.narrowed_by.push(format!("--exclude {pattern}"));
        }
        if kept.iter().all(|&kept| kept == Kept::All) {
            return Ok(());
        }
        let record = &mut self.record;
        for (node, kept) in kept.iter().enumerate() {
            for (column, metric) in record.totals.columns.iter_mut().zip(&record.metrics) {
                column[node] *= u64::from(kept.keeps(metric));
            }
            record.totals.samples[node] *= u64::from(*kept != Kept::Nothing);
        }
        self.kept = Some(kept);
        Ok(())
    }

    /// The nodes with a match on their stack, as it was sampled or as the views show it.
    fn below(&self, pattern: &Pattern) -> Vec<bool> {
        let matches = pattern.functions(&self.symbols);
        let mut below = self.tree.descend(false, |above, node| {
            let mut frames = self.site(node).frames.iter();
            above || frames.any(|frame| matches[frame.function.index()])
        });
        let paths = CallPaths::new(self, Folding::default());
        let mut is_shown_below = vec![false; paths.count()];
        for (path, frame) in paths.iter() {
            is_shown_below[path.index()] =
                is_shown_below[frame.caller.index()] || matches[frame.function.index()];
        }
        for (node, _) in self.tree.iter() {
            let mut ends = paths.ends.others(node).chain([paths.ends.main(node)]);
            below[node.index()] |= ends.all(|path| is_shown_below[path.index()]);
        }
        below
    }

    /// Whether a node's first frame outside the system's libraries is inside MPI.
    fn in_mpi_threads(&self) -> Vec<bool> {
        let first_roles = self.tree.descend(Role::System, |first, node| match first {
            Role::System => self.function_at(node).role,
            first => first,
        });
        first_roles
            .into_iter()
            .map(|role| role == Role::MpiInternal)
            .collect()
    }
}
