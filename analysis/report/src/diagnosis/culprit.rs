//! Naming the function of the program that holds most of a loss.

use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::scopes::ScopeTree;
use hpprof_model::{Activity, Cost, Detail, FunctionId, NodeId, Process, Thread};

use super::evidence::Evidence;
use crate::views::balance::authors;
use crate::views::options::ViewOptions;

const LONGEST_NAME: usize = 60;

/// Time by the nearest function on the stack that is not a library's.
#[derive(Default)]
pub struct Suspects(BTreeMap<FunctionId, f64>);

impl Evidence<'_> {
    /// `weight` says how much of a thread's time in an activity counts, and may be negative.
    pub fn suspects(
        &self,
        process: &Process,
        weight: impl Fn(&Thread, NodeId, Activity) -> f64,
    ) -> Result<Suspects> {
        let mut suspects = Suspects::default();
        for (thread, profile) in self.job.read(process, Detail::Values)? {
            for cost in &profile.costs {
                self.accuse(&mut suspects, cost, |activity| {
                    weight(thread, cost.node, activity)
                });
            }
        }
        Ok(suspects)
    }

    /// Adds the time of all the job's threads.
    pub fn add_totals(&self, suspects: &mut Suspects, weight: impl Fn(Activity) -> f64) {
        for metric in [self.clock.on_cpu, self.clock.off_cpu]
            .into_iter()
            .flatten()
        {
            let values = self.job.totals.columns[metric.index()].iter().enumerate();
            for (node, &value) in values.filter(|(_, value)| **value > 0) {
                let node = NodeId::new(node);
                self.accuse(
                    suspects,
                    &Cost {
                        node,
                        metric,
                        value,
                    },
                    &weight,
                );
            }
        }
    }

    fn accuse(&self, suspects: &mut Suspects, cost: &Cost, weight: impl Fn(Activity) -> f64) {
        let authors = self.authors.get_or_init(|| {
            let options = ViewOptions::default();
            let tree = ScopeTree::new(self.job, &options.shape());
            let authors = authors(self.job, &tree, &options);
            let scopes =
                (0..self.job.tree.nodes.len()).map(|node| tree.ends.main(NodeId::new(node)));
            scopes
                .map(|scope| authors[scope.index()].or(tree.function(scope)))
                .collect()
        });
        if let Some((function, activity)) =
            authors[cost.node.index()].zip(self.clock.activity(self.job, cost))
        {
            *suspects.0.entry(function).or_default() += weight(activity) * cost.value as f64;
        }
    }

    /// `, mostly in solve` or `, 30% of it in solve`, of a loss that the suspects add up to.
    pub fn culprit(&self, suspects: &Suspects, preposition: &str) -> String {
        let sum: f64 = suspects.0.values().sum();
        let largest = suspects.0.iter().max_by(|a, b| a.1.total_cmp(b.1));
        match largest
            .filter(|_| sum > 0.0)
            .map(|(function, value)| (self.name(*function), value / sum))
        {
            Some((name, 0.5..)) => format!(", mostly {preposition} {name}"),
            Some((name, part)) => format!(", {:.0}% of it {preposition} {name}", 100.0 * part),
            None => String::new(),
        }
    }

    pub fn name(&self, function: FunctionId) -> String {
        let label = self.job.symbols.function_label(function, false);
        console::truncate_str(&label, LONGEST_NAME, "…").into_owned()
    }
}
