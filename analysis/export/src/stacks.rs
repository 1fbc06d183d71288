//! Whole stacks of functions, for formats that know neither lines nor loops.

use std::collections::BTreeMap;
use std::iter::zip;

use crate::Style;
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
    /// One for each of the job's functions, then three markers.
    pub labels: Vec<Label>,
}

impl Stacks {
    pub fn new(job: &Job, style: Style) -> Self {
        let functions = job.symbols.functions.iter().enumerate();
        let labels = functions.map(|(index, function)| Label {
            name: job
                .symbols
                .function_label(FunctionId::new(index), style.full_names),
            source: function.source,
            role: function.role,
        });
        let markers =
            [Marker::Root.name(), "[off CPU]", "[one of several callers]"].map(Label::marker);
        Self {
            tree: ScopeTree::new(
                job,
                &Shape {
                    folding: style.folding,
                    ..Shape::default()
                },
            ),
            labels: labels.chain(markers).collect(),
        }
    }

    /// The label of a value that has no frame at all.
    pub fn root(&self) -> usize {
        self.labels.len() - 3
    }

    /// The label with which a timeline ends the stack of a thread that waits.
    pub fn off_cpu(&self) -> usize {
        self.labels.len() - 2
    }

    /// The stack at one instant, which cannot be divided among the paths that opened an OpenMP
    /// region. A marker stands for the frames in which those differ.
    pub fn at(&self, node: NodeId) -> Vec<usize> {
        let mut stack = self.of(self.tree.ends.main(node));
        let others = self.tree.ends.others(node).map(|scope| self.of(scope));
        let common = others.map(|other| {
            let outer = zip(&stack, &other).take_while(|(a, b)| a == b).count();
            let inner = zip(stack[outer..].iter().rev(), other[outer..].iter().rev());
            (outer, inner.take_while(|(a, b)| a == b).count())
        });
        if let Some((outer, inner)) = common.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))) {
            stack.splice(outer..stack.len() - inner, [self.labels.len() - 1]);
        }
        stack
    }

    fn of(&self, scope: ScopeId) -> Vec<usize> {
        let functions = self
            .tree
            .path_to_root(scope)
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
        let mut sums: BTreeMap<ScopeId, u64> = BTreeMap::new();
        for (node, value) in profile.values(&job.measure) {
            for (scope, part) in self.tree.ends.divide(node, value) {
                *sums.entry(scope).or_default() += part;
            }
        }
        let sums = sums.into_iter().filter(|&(_, value)| value > 0);
        sums.map(|(scope, value)| (self.of(scope), value))
    }
}
