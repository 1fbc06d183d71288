//! A calling-context tree of addresses that processes are merged into.

use hpprof_model::{
    Detail, Marker, Metric, MetricId, ModuleId, ModuleKey, Node, NodeId, Place, Progress,
    SearchPaths, SiteId, Symbols, ThreadProfile, Tree,
};
use hpprof_symbols as symbols;
use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::translate::translate;

/// Gives a process's modules, metrics and call paths the job's numbers.
pub trait Numbers {
    fn module(&mut self, key: ModuleKey) -> Option<ModuleId>;
    fn metric(&mut self, metric: Metric) -> Option<MetricId>;
    fn child(&mut self, parent: NodeId, place: Place) -> Option<NodeId>;
}

pub struct AddressTree {
    pub modules: IndexSet<ModuleKey, FxBuildHasher>,
    pub metrics: Vec<Metric>,
    /// Each node's parent and place. The root is first, and a parent comes before its children.
    pub nodes: IndexSet<(NodeId, Place), FxBuildHasher>,
}

/// The numbers in one tree of another's nodes and metrics.
pub struct Renumbering {
    pub nodes: Vec<NodeId>,
    pub metrics: Vec<MetricId>,
}

impl Default for AddressTree {
    fn default() -> Self {
        let nodes = IndexSet::from_iter([(NodeId::ROOT, Place::Marker(Marker::Root))]);
        Self {
            modules: IndexSet::default(),
            metrics: Vec::new(),
            nodes,
        }
    }
}

impl AddressTree {
    fn find_metric(&self, metric: &Metric) -> Option<usize> {
        self.metrics
            .iter()
            .position(|known| (&known.name, known.quantity) == (&metric.name, metric.quantity))
    }

    fn add_metric(&mut self, metric: Metric) -> MetricId {
        let Some(index) = self.find_metric(&metric) else {
            self.metrics.push(metric);
            return MetricId::new(self.metrics.len() - 1);
        };
        // Whichever process comes first, the outcome is the same.
        let known = &mut self.metrics[index];
        known.flags |= metric.flags;
        known.position = known.position.min(metric.position);
        known.rate = known.rate.min(metric.rate);
        known.requested = known.requested.take().max(metric.requested);
        MetricId::new(index)
    }

    /// Adds `other`'s nodes depth first, and all else in sorted order. Absorbing into an empty
    /// tree thus gives numbers that do not depend on how `other` was built.
    pub fn absorb(&mut self, other: &Self) -> Renumbering {
        let mut metrics = vec![MetricId(0); other.metrics.len()];
        let ordered = other
            .metrics
            .iter()
            .enumerate()
            .sorted_by_key(|(_, metric)| (metric.position, metric.quantity, &metric.name));
        for (index, metric) in ordered {
            metrics[index] = self.add_metric(metric.clone());
        }
        self.modules.extend(other.modules.iter().sorted().cloned());
        let modules = other
            .modules
            .iter()
            .filter_map(|key| self.modules.get_index_of(key))
            .map(ModuleId::new)
            .collect_vec();

        let mut children = other
            .nodes
            .iter()
            .enumerate()
            .skip(1)
            .map(|(index, &(parent, place))| match place {
                Place::Code { module, address } => (
                    parent.index(),
                    Place::Code {
                        module: modules[module.index()],
                        address,
                    },
                    index,
                ),
                Place::Marker(_) => (parent.index(), place, index),
            })
            .collect_vec();
        children.sort_unstable();
        let children_of = |node: usize| {
            let first = children.partition_point(|child| child.0 < node);
            let count = children[first..]
                .iter()
                .take_while(|child| child.0 == node)
                .count();
            children[first..first + count].iter().rev()
        };
        let mut nodes = vec![NodeId::ROOT; other.nodes.len()];
        let mut pending = children_of(0).collect_vec();
        while let Some(&(parent, place, index)) = pending.pop() {
            nodes[index] = NodeId::new(self.nodes.insert_full((nodes[parent], place)).0);
            pending.extend(children_of(index));
        }
        Renumbering { nodes, metrics }
    }

    /// The tidy profiles of a process that was merged into this tree, by thread number.
    pub fn profiles(&self, found: &hprun_profile::Process, detail: Detail) -> Vec<ThreadProfile> {
        let mut threads = translate(found, self, detail);
        threads.iter_mut().for_each(ThreadProfile::tidy);
        threads
    }

    /// Looks each address up once. The nodes keep their numbers.
    pub fn symbolise(&self, search: &SearchPaths, progress: Progress) -> (Symbols, Tree) {
        let places = self
            .nodes
            .iter()
            .map(|&(_, place)| place)
            .sorted_unstable()
            .dedup()
            .collect_vec();
        let site = |place| SiteId::new(places.partition_point(|&other| other < place));
        let nodes = self.nodes.iter().map(|&(parent, place)| Node {
            parent,
            site: site(place),
        });
        let tree = Tree {
            nodes: nodes.collect(),
        };
        let modules = self.modules.iter().cloned().collect_vec();
        let mut symbols = symbols::resolve(&modules, &places, search, progress);
        symbols::learn_from_callers(&mut symbols, &tree);
        (symbols, tree)
    }
}

/// Adds what it has not seen.
impl Numbers for &mut AddressTree {
    fn module(&mut self, key: ModuleKey) -> Option<ModuleId> {
        Some(ModuleId::new(self.modules.insert_full(key).0))
    }

    fn metric(&mut self, metric: Metric) -> Option<MetricId> {
        Some(self.add_metric(metric))
    }

    fn child(&mut self, parent: NodeId, place: Place) -> Option<NodeId> {
        Some(NodeId::new(self.nodes.insert_full((parent, place)).0))
    }
}

/// Only looks up.
impl Numbers for &AddressTree {
    fn module(&mut self, key: ModuleKey) -> Option<ModuleId> {
        self.modules.get_index_of(&key).map(ModuleId::new)
    }

    fn metric(&mut self, metric: Metric) -> Option<MetricId> {
        self.find_metric(&metric).map(MetricId::new)
    }

    fn child(&mut self, parent: NodeId, place: Place) -> Option<NodeId> {
        self.nodes.get_index_of(&(parent, place)).map(NodeId::new)
    }
}
