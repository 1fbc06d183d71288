//! Logical call paths, grouped as a person reads a program: by function, loop and line.

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::call_paths::{CallPaths, Ends, Folding};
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
    pub folding: Folding,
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

impl Scope {
    fn function(self) -> Option<FunctionId> {
        match self {
            Self::Function { function, .. } => Some(function),
            Self::Root | Self::Loop(_) | Self::Line(_) => None,
        }
    }
}

crate::ids::id!(ScopeId);

impl ScopeId {
    pub const ROOT: Self = Self(0);
}

/// The root is first, and a parent comes before its children.
pub struct ScopeTree {
    scopes: IndexSet<(ScopeId, Scope), FxBuildHasher>,
    children: Vec<Vec<ScopeId>>,
    pub ends: Ends<ScopeId>,
}

impl ScopeTree {
    pub fn new(job: &Job, shape: &Shape) -> Self {
        let paths = CallPaths::new(job, shape.folding);
        let mut scopes: IndexSet<_, _> = IndexSet::from_iter([(ScopeId::ROOT, Scope::Root)]);
        let mut of_path = vec![ScopeId::ROOT];
        for (_, frame) in paths.iter() {
            let (caller, function) = (of_path[frame.caller.index()], frame.function);
            let outer =
                std::iter::successors(Some(caller), |id: &ScopeId| Some(scopes[id.index()].0));
            let earlier = outer
                .take_while(|&id| shape.fold_recursion && id != ScopeId::ROOT)
                .find(|id| Scope::function(scopes[id.index()].1) == Some(function));
            let mut child = |parent, scope| ScopeId::new(scopes.insert_full((parent, scope)).0);
            let call = Scope::Function {
                function,
                inlined: frame.inlined,
                called_at: paths[frame.caller].line.filter(|_| shape.call_lines),
            };
            let call = earlier.unwrap_or_else(|| child(caller, call));
            let loops = frame.loops.iter().filter(|_| shape.loops);
            of_path.push(loops.fold(call, |outer, &found| child(outer, Scope::Loop(found))));
        }
        if shape.leaf_lines {
            let sampled = job
                .tree
                .iter()
                .filter(|&(node, _)| job.totals.has_values(node));
            let ends = sampled.flat_map(|(node, _)| paths.ends.divide(node, 0));
            let callers = of_path.clone();
            for (path, line) in ends.filter_map(|(path, _)| Some((path, paths[path].line?))) {
                let scope = (callers[path.index()], Scope::Line(line));
                of_path[path.index()] = ScopeId::new(scopes.insert_full(scope).0);
            }
        }
        let mut children = vec![Vec::new(); scopes.len()];
        for (index, (parent, _)) in scopes.iter().enumerate().skip(1) {
            children[parent.index()].push(ScopeId::new(index));
        }
        Self {
            scopes,
            children,
            ends: paths.ends.map(|path| of_path[path.index()]),
        }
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
        self[id].function()
    }

    /// Each scope's own value, from the value at each of the job's nodes.
    pub fn own(&self, by_node: &[u64]) -> Vec<u64> {
        let mut own = vec![0; self.scopes.len()];
        for (node, &value) in by_node.iter().enumerate().filter(|(_, value)| **value > 0) {
            for (scope, part) in self.ends.divide(NodeId::new(node), value) {
                own[scope.index()] += part;
            }
        }
        own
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
