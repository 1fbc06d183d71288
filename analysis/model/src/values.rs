//! What was charged to the tree's nodes, by one thread and by all.

use super::{Combine, Measure, Metric, MetricId, NodeId};

/// How much of a process to read from a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Values,
    WithTraces,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadProfile {
    /// Sorted, with one entry for each node and metric that has a value.
    pub costs: Vec<Cost>,
    /// How many samples ended at each node, sorted likewise.
    pub samples: Vec<(NodeId, u64)>,
    /// In order of time. Empty unless it was recorded and [`Detail::WithTraces`] was asked for.
    pub trace: Vec<TraceEntry>,
    pub latest: Option<Latest>,
    /// A process's first thread has the MPI traffic of all. A pair of ranks may come twice.
    pub traffic: Vec<crate::mpi::Traffic>,
}

/// Nanoseconds or events spent at a node itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub node: NodeId,
    pub metric: MetricId,
    pub value: u64,
}

/// At `time_ns`, counted from 1970, a cost was charged. For a time, it is the stretch that ended then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceEntry {
    pub time_ns: u64,
    pub cost: Cost,
}

/// Where a thread was last seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latest {
    pub node: NodeId,
    pub time_ns: u64,
    /// For each node of `Tree::path_to_root(node)`: every sample since then has passed through it.
    pub entered_ns: Vec<u64>,
}

impl ThreadProfile {
    /// The measure's values. A node may come more than once.
    pub fn values(&self, measure: &Measure) -> impl Iterator<Item = (NodeId, u64)> {
        let costs = self
            .costs
            .iter()
            .filter(|cost| measure.metrics.contains(&cost.metric));
        costs.map(|cost| (cost.node, cost.value))
    }

    /// Sorts the values and adds up those of one node.
    pub fn tidy(&mut self) {
        self.costs
            .sort_unstable_by_key(|cost| (cost.node, cost.metric));
        self.costs.dedup_by(|next, kept| {
            let same = (next.node, next.metric) == (kept.node, kept.metric);
            kept.value += if same { next.value } else { 0 };
            same
        });
        self.samples.sort_unstable();
        self.samples.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
    }
}

/// All threads' values together, each indexed by node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub samples: Vec<u64>,
    /// One column for each metric.
    pub columns: Vec<Vec<u64>>,
}

impl Totals {
    /// Makes room for so many nodes and metrics.
    pub fn grow(&mut self, nodes: usize, metrics: usize) {
        self.columns.resize(metrics, Vec::new());
        for column in self.columns.iter_mut().chain([&mut self.samples]) {
            column.resize(nodes, 0);
        }
    }

    pub fn has_values(&self, node: NodeId) -> bool {
        self.columns.iter().any(|column| column[node.index()] > 0)
    }

    pub fn add(&mut self, thread: &ThreadProfile, metrics: &[Metric]) {
        for cost in &thread.costs {
            let total = &mut self.columns[cost.metric.index()][cost.node.index()];
            *total = metrics[cost.metric.index()]
                .combine()
                .of(*total, cost.value);
        }
        for &(node, count) in &thread.samples {
            self.samples[node.index()] += count;
        }
    }

    /// Adds totals whose nodes and metrics are numbered differently.
    pub fn absorb(
        &mut self,
        other: &Self,
        node: impl Fn(usize) -> usize,
        metric: impl Fn(usize) -> usize,
        metrics: &[Metric],
    ) {
        let add = |into: &mut [u64], from: &[u64], combine: Combine| {
            for (index, value) in from.iter().enumerate() {
                let total = &mut into[node(index)];
                *total = combine.of(*total, *value);
            }
        };
        add(&mut self.samples, &other.samples, Combine::Sum);
        for (index, column) in other.columns.iter().enumerate() {
            let index = metric(index);
            add(&mut self.columns[index], column, metrics[index].combine());
        }
    }

    /// The measure's value at each node itself.
    pub fn values(&self, measure: &Measure) -> Vec<u64> {
        let at = |node: usize| {
            measure
                .metrics
                .iter()
                .map(|metric| self.columns[metric.index()][node])
                .sum()
        };
        (0..self.samples.len()).map(at).collect()
    }
}
