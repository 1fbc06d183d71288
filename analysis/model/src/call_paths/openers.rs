//! Which call paths opened each OpenMP region, in a profile of version 1.
//!
//! There, a worker's stack begins in the runtime and does not say who opened its region. But the
//! thread that did runs the same outlined function, with the whole path above it. Where several
//! paths opened one region, the workers' time is divided as the openers' own was.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::{FunctionId, Job, NodeId, Role};

/// Each further path copies the region's part of the tree once more.
const MOST_OPENERS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    ThreadStart,
    WorkerRuntime,
    /// The first frame of the program's on a worker's stack.
    WorkerEntry,
    Worker,
    Program,
    /// In the runtime, which the program called at this node.
    Opening(NodeId),
    OpenerEntry(NodeId),
    /// Inside an opener's region, or on a stack whose start is not known.
    Elsewhere,
}

pub struct Regions {
    positions: Vec<Position>,
    openers: FxHashMap<FunctionId, Vec<(NodeId, f64)>>,
}

impl Regions {
    pub fn find(job: &Job) -> Self {
        use Position::*;
        let positions = job.tree.descend(ThreadStart, |outer, node| {
            match (outer, job.function_at(node).role) {
                (WorkerEntry | Worker, _) => Worker,
                (OpenerEntry(_) | Elsewhere, _) | (ThreadStart, Role::Marker) => Elsewhere,
                (ThreadStart, role) if role.is_openmp() => WorkerRuntime,
                (Program, role) if role.is_openmp() => Opening(job.tree[node].parent),
                (ThreadStart, Role::Program) => Program,
                (WorkerRuntime, Role::Program) => WorkerEntry,
                (Opening(call), Role::Program) => OpenerEntry(call),
                _ => outer,
            }
        });
        let mut regions = Self {
            positions,
            openers: FxHashMap::default(),
        };
        if regions.positions.contains(&WorkerEntry) {
            regions.find_openers(job);
        }
        regions
    }

    fn find_openers(&mut self, job: &Job) {
        let mut by_region: FxHashMap<FunctionId, Vec<NodeId>> = FxHashMap::default();
        let mut by_parent: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
        for (node, _) in job.tree.iter() {
            match self.positions[node.index()] {
                Position::OpenerEntry(call) => by_region
                    .entry(job.site(node).outermost().function)
                    .or_default()
                    .push(call),
                Position::Opening(call) => by_parent
                    .entry(&job.symbols[job.site(call).last_caller().function].name)
                    .or_default()
                    .push(call),
                _ => {}
            }
        }
        let inclusive = job.tree.inclusive(job.values());
        for (node, _) in job
            .tree
            .iter()
            .filter(|(node, _)| self.positions[node.index()] == Position::WorkerEntry)
        {
            let region = job.site(node).outermost().function;
            // The opener may never have been sampled in a task, or in a region that gave it no work.
            let calls = by_region
                .get(&region)
                .or_else(|| by_parent.get(job.symbols[region].region_of.as_deref()?));
            if let Some(calls) = calls {
                self.openers
                    .entry(region)
                    .or_insert_with(|| shares(calls, &inclusive));
            }
        }
    }

    pub fn is_on_worker(&self, node: NodeId) -> bool {
        matches!(
            self.positions[node.index()],
            Position::WorkerEntry | Position::Worker
        )
    }

    /// For a worker's first frame, the calls that opened its region, the largest share first.
    pub fn openers(&self, job: &Job, node: NodeId) -> Option<&[(NodeId, f64)]> {
        let is_entry = self.positions[node.index()] == Position::WorkerEntry;
        is_entry
            .then(|| self.openers.get(&job.site(node).outermost().function))?
            .map(Vec::as_slice)
    }
}

fn shares(calls: &[NodeId], inclusive: &[u64]) -> Vec<(NodeId, f64)> {
    let weighed = calls
        .iter()
        .unique()
        .map(|&call| (call, inclusive[call.index()].max(1)));
    let largest = weighed
        .sorted_by_key(|&(call, weight)| (Reverse(weight), call))
        .take(MOST_OPENERS)
        .collect_vec();
    let sum: u64 = largest.iter().map(|(_, weight)| weight).sum();
    largest
        .into_iter()
        .map(|(call, weight)| (call, weight as f64 / sum as f64))
        .collect()
}
