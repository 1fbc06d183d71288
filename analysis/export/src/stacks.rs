//! Whole stacks of functions, for formats that know neither lines nor loops.

use std::collections::BTreeMap;

use hpprof_model::scopes::{ScopeId, ScopeTree, Shape};
use hpprof_model::{FunctionId, Job, Marker, NodeId, Role, SourceLine, ThreadProfile};

pub struct Label {
    pub name: String,
    pub source: Option<SourceLine>,
    pub role: Role,
}

impl Label {
    fn marker(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            source: None,
            role: Role::Marker,
        }
    }
}

/// A stack is a list of indices into `labels`, outermost first, and is never empty.
pub struct Stacks {
    tree: ScopeTree,
    /// One for each of the job's functions, then two markers.
    pub labels: Vec<Label>,
}

impl Stacks {
    pub fn new(job: &Job, full_names: bool) -> Self {
        let functions = job.symbols.functions.iter().enumerate();
        let labels = functions.map(|(index, function)| Label {
            name: job
                .symbols
                .function_label(FunctionId::new(index), full_names),
            source: function.source,
            role: function.role,
        });
        let markers = [Marker::Root.name(), "[off CPU]"].map(Label::marker);
        Self {
            tree: ScopeTree::new(job, &Shape::default()),
            labels: labels.chain(markers).collect(),
        }
    }

    /// The label of a value that has no frame at all.
    pub fn root(&self) -> usize {
        self.labels.len() - 2
    }

    /// The label with which a timeline ends the stack of a thread that waits.
    pub fn off_cpu(&self) -> usize {
        self.labels.len() - 1
    }

    pub fn at(&self, node: NodeId) -> Vec<usize> {
        let functions = self
            .tree
            .path_to_root(self.tree.scope_of(node))
            .filter_map(|id| self.tree.function(id));
        let mut stack: Vec<usize> = functions.map(FunctionId::index).collect();
        stack.extend(stack.is_empty().then_some(self.root()));
        stack.reverse();
        stack
    }

    /// Each stack that has a value of the chosen measure.
    pub fn weighed(
        &self,
        job: &Job,
        profile: &ThreadProfile,
    ) -> impl Iterator<Item = (Vec<usize>, u64)> {
        let mut sums: BTreeMap<ScopeId, (NodeId, u64)> = BTreeMap::new();
        for (node, value) in profile.values(&job.measure) {
            sums.entry(self.tree.scope_of(node)).or_insert((node, 0)).1 += value;
        }
        sums.into_values()
            .map(|(node, value)| (self.at(node), value))
    }
}
