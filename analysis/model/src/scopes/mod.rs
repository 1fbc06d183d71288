//! The job's tree of addresses, regrouped as a person reads a program: functions, loops and lines.

mod build;
mod regions;

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{FunctionId, Job, Loop, NodeId, SourceLine};

/// What a tree tells apart. The default is functions alone, inlined ones included.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Loops are nodes.
    pub loops: bool,
    /// Calls from two lines are two nodes.
    pub call_lines: bool,
    /// Values sit on a node for their source line, under their function or loop.
    pub leaf_lines: bool,
    /// Inlined code belongs to the function that it was inlined into.
    pub hide_inlined: bool,
    /// Leaves out what runs before `main`, the insides of MPI and OpenMP, and the loops, lines and
    /// inlined or unnamed helpers of the system's and the standard libraries. Moves the work of
    /// OpenMP's threads under the call path that opened their region.
    pub fold_runtimes: bool,
    /// A function that is already on the path continues its first node.
    pub fold_recursion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Root,
    Function {
        function: FunctionId,
        inlined: bool,
        called_at: Option<SourceLine>,
    },
    Loop(Loop),
    Line(SourceLine),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub u32);

impl ScopeId {
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The root is first, and a parent comes before its children.
pub struct ScopeTree {
    scopes: IndexSet<(ScopeId, Scope), FxBuildHasher>,
    children: Vec<Vec<ScopeId>>,
    /// Where the values of each of the job's nodes belong.
    of_node: Vec<ScopeId>,
    /// For a node in an OpenMP region that several call paths opened: the share that moves from
    /// its main scope to each other one.
    shared: FxHashMap<NodeId, Vec<(ScopeId, f64)>>,
}

impl ScopeTree {
    pub fn new(job: &Job, shape: &Shape) -> Self {
        let mut tree = Self {
            scopes: IndexSet::from_iter([(ScopeId::ROOT, Scope::Root)]),
            children: vec![Vec::new()],
            of_node: vec![ScopeId::ROOT; job.tree.nodes.len()],
            shared: FxHashMap::default(),
        };
        build::place_nodes(&mut tree, job, shape);
        tree
    }

    fn child(&mut self, parent: ScopeId, scope: Scope) -> ScopeId {
        let (index, is_new) = self.scopes.insert_full((parent, scope));
        let id = ScopeId(index as u32);
        if is_new {
            self.children.push(Vec::new());
            self.children[parent.index()].push(id);
        }
        id
    }

    /// Every scope, the root and other parents first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ScopeId> + ExactSizeIterator + use<> {
        (0..self.scopes.len() as u32).map(ScopeId)
    }

    /// The root is its own parent.
    pub fn parent(&self, id: ScopeId) -> ScopeId {
        self.scopes[id.index()].0
    }

    pub fn children(&self, id: ScopeId) -> &[ScopeId] {
        &self.children[id.index()]
    }

    /// From `id` outwards, without the root.
    pub fn path_to_root(&self, id: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(id), |&id| Some(self.parent(id)))
            .take_while(|&id| id != ScopeId::ROOT)
    }

    pub fn function(&self, id: ScopeId) -> Option<FunctionId> {
        match self[id] {
            Scope::Function { function, .. } => Some(function),
            Scope::Root | Scope::Loop(_) | Scope::Line(_) => None,
        }
    }

    pub fn scope_of(&self, node: NodeId) -> ScopeId {
        self.of_node[node.index()]
    }

    /// Each scope's own value, from the value at each of the job's nodes.
    pub fn own(&self, by_node: &[u64]) -> Vec<u64> {
        let mut own = vec![0; self.scopes.len()];
        for (scope, value) in self.of_node.iter().zip(by_node) {
            own[scope.index()] += value;
        }
        for (node, others) in &self.shared {
            for &(scope, share) in others {
                let part = (by_node[node.index()] as f64 * share) as u64;
                own[self.scope_of(*node).index()] -= part;
                own[scope.index()] += part;
            }
        }
        own
    }

    /// Whether any OpenMP region's time was divided among call paths by estimate.
    pub fn has_estimates(&self) -> bool {
        !self.shared.is_empty()
    }

    /// The function that a scope is, or lies in.
    pub fn owner(&self, id: ScopeId) -> Option<FunctionId> {
        self.path_to_root(id).find_map(|id| self.function(id))
    }

    /// The scopes that have a key which no scope above them has. Adding their inclusive values by
    /// key counts recursion once.
    pub fn outermost_by<K: Copy + Eq + std::hash::Hash>(
        &self,
        key: impl Fn(ScopeId) -> Option<K>,
    ) -> Vec<(K, ScopeId)> {
        enum Step<K> {
            Enter(ScopeId),
            Leave(K),
        }
        let (mut found, mut open) = (Vec::new(), FxHashSet::default());
        let mut pending = vec![Step::Enter(ScopeId::ROOT)];
        while let Some(step) = pending.pop() {
            match step {
                Step::Leave(key) => drop(open.remove(&key)),
                Step::Enter(id) => {
                    if let Some(key) = key(id).filter(|&key| open.insert(key)) {
                        found.push((key, id));
                        pending.push(Step::Leave(key));
                    }
                    pending.extend(self.children(id).iter().copied().map(Step::Enter));
                }
            }
        }
        found
    }

    /// Each scope's value with all that it holds and calls.
    pub fn inclusive(&self, own: &[u64]) -> Vec<u64> {
        let mut total = own.to_vec();
        for id in self.ids().skip(1).rev() {
            total[self.parent(id).index()] += total[id.index()];
        }
        total
    }
}

impl Index<ScopeId> for ScopeTree {
    type Output = Scope;

    fn index(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.index()].1
    }
}
