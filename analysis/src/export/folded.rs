//! Folded stacks: `outermost;…;innermost VALUE`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use crate::model::{Detail, Job, Marker, NodeId, Unit};
use crate::output::terminal::harmless;
use crate::scopes::{ScopeId, ScopeTree, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Per {
    Rank,
    Thread,
}

pub fn write(job: &Job, per: Option<Per>, full_names: bool, out: &mut dyn Write) -> Result<()> {
    let names = job
        .symbols
        .functions
        .iter()
        .map(|function| harmless(&function.bare_name(full_names)).replace(';', ":"));
    let stacks = Stacks {
        tree: ScopeTree::new(job, &Shape::default()),
        names: names.collect(),
        unit: job.measure.unit,
    };
    let Some(per) = per else {
        let values = job
            .values()
            .into_iter()
            .enumerate()
            .map(|(node, value)| (NodeId::new(node), value));
        return stacks.write("", values, out);
    };
    for process in &job.processes {
        let threads = job.read(process, Detail::Values)?;
        if per == Per::Rank {
            let values = threads
                .iter()
                .flat_map(|(_, profile)| profile.values(&job.measure));
            stacks.write(&format!("{};", process.label()), values, out)?;
            continue;
        }
        for (thread, profile) in &threads {
            stacks.write(
                &format!("{};thread {};", process.label(), thread.number),
                profile.values(&job.measure),
                out,
            )?;
        }
    }
    Ok(())
}

struct Stacks {
    tree: ScopeTree,
    names: Vec<String>,
    unit: Unit,
}

impl Stacks {
    fn write(
        &self,
        prefix: &str,
        values: impl Iterator<Item = (NodeId, u64)>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let by_scope = values
            .filter(|&(_, value)| value > 0)
            .map(|(node, value)| (self.tree.scope_of(node), value));
        // Two functions may have one name, and their stacks are then one line.
        let mut lines: BTreeMap<Vec<&str>, u64> = BTreeMap::new();
        for (scope, value) in by_scope.into_grouping_map().sum() {
            *lines.entry(self.stack(scope)).or_default() += value;
        }
        for (stack, value) in lines {
            let value = match self.unit {
                Unit::Nanoseconds => (value + 500) / 1000,
                Unit::Events => value,
            };
            if value > 0 {
                writeln!(out, "{prefix}{} {value}", stack.iter().format(";"))?;
            }
        }
        Ok(())
    }

    fn stack(&self, scope: ScopeId) -> Vec<&str> {
        let functions = self
            .tree
            .path_to_root(scope)
            .filter_map(|id| self.tree.function(id));
        let mut stack = functions
            .map(|function| self.names[function.index()].as_str())
            .collect_vec();
        stack.extend(stack.is_empty().then_some(Marker::Root.name()));
        stack.reverse();
        stack
    }
}
