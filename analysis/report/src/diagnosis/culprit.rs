//! Naming the function of the program that holds most of a loss.

use std::collections::BTreeMap;

use anyhow::Result;
use hpprof_model::scopes::{Scope, ScopeTree};
use hpprof_model::{Activity, Cost, Detail, FunctionId, Job, NodeId, Process, Thread};

use super::evidence::Evidence;
use crate::views::balance::authors;
use crate::views::options::ViewOptions;

const LONGEST_NAME: usize = 60;

/// The nearest function on a stack that is not a library's, and the one that holds its code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    function: FunctionId,
    host: FunctionId,
}

/// The time of each.
#[derive(Default)]
pub struct Suspects(BTreeMap<Suspect, f64>);

fn suspects_of_nodes(job: &Job) -> Vec<Option<Suspect>> {
    let options = ViewOptions::default();
    let tree = ScopeTree::new(job, &options.shape());
    let authors = authors(job, &tree, &options);
    let mut suspects: Vec<Option<Suspect>> = vec![None; tree.ids().len()];
    for id in tree.ids() {
        let Scope::Function {
            function, inlined, ..
        } = tree[id]
        else {
            continue;
        };
        let outer = suspects[tree.parent(id).index()];
        suspects[id.index()] = if authors[id.index()].is_some_and(|author| author != function) {
            outer
        } else {
            let host = outer.filter(|_| inlined).map_or(function, |it| it.host);
            Some(Suspect { function, host })
        };
    }
    let nodes = (0..job.tree.nodes.len()).map(NodeId::new);
    nodes
        .map(|node| suspects[tree.ends.main(node).index()])
        .collect()
}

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

    /// From a value for each node.
    pub fn suspects_of(&self, values: &[u64]) -> Suspects {
        let of_nodes = self.suspects.get_or_init(|| suspects_of_nodes(self.job));
        let mut suspects = Suspects::default();
        for (suspect, value) in of_nodes.iter().zip(values).filter(|(_, value)| **value > 0) {
            if let Some(suspect) = suspect {
                *suspects.0.entry(*suspect).or_default() += *value as f64;
            }
        }
        suspects
    }

    fn accuse(&self, suspects: &mut Suspects, cost: &Cost, weight: impl Fn(Activity) -> f64) {
        let of_nodes = self.suspects.get_or_init(|| suspects_of_nodes(self.job));
        let activity = self.clock.activity(self.job, cost);
        if let Some((suspect, activity)) = of_nodes[cost.node.index()].zip(activity) {
            *suspects.0.entry(suspect).or_default() += weight(activity) * cost.value as f64;
        }
    }

    /// `, mostly in solve` or `, 30% of it in solve`, of a loss that the suspects add up to.
    pub fn culprit(&self, suspects: &Suspects, preposition: &str) -> String {
        let sum: f64 = suspects.0.values().sum();
        let largest = suspects.0.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let name = |&Suspect { function, host }| match function == host {
            true => self.name(function),
            false => format!("{} (inlined in {})", self.name(function), self.name(host)),
        };
        let largest = largest.filter(|_| sum > 0.0);
        match largest.map(|(suspect, value)| (name(suspect), value / sum)) {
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
