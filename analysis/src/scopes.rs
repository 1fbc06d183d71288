//! The job's tree of addresses, regrouped as a person reads a program: functions, loops and lines.

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::model::{FunctionId, Job, Loop, NodeId, Site, SourceLine};

/// What a tree tells apart. The default is functions alone, inlined ones included.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Loops are nodes.
    pub loops: bool,
    /// Calls from two lines are two nodes.
    pub call_lines: bool,
    /// Values sit on a node for their source line, under their function or loop.
    pub leaf_lines: bool,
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
}

impl ScopeTree {
    pub fn new(job: &Job, shape: &Shape) -> Self {
        let mut tree = Self {
            scopes: IndexSet::from_iter([(ScopeId::ROOT, Scope::Root)]),
            children: vec![Vec::new()],
            of_node: vec![ScopeId::ROOT],
        };
        let mut inside = vec![ScopeId::ROOT];
        for (id, node) in job.tree.iter() {
            let site = job.site(id);
            let scope = tree.enter(
                inside[node.parent.index()],
                job.site(node.parent).innermost().line,
                site,
                shape,
            );
            inside.push(scope);
            let has_values = job
                .totals
                .columns
                .iter()
                .any(|column| column[id.index()] > 0);
            let line = site
                .innermost()
                .line
                .filter(|_| shape.leaf_lines && has_values);
            let scope = line.map_or(scope, |line| tree.child(scope, Scope::Line(line)));
            tree.of_node.push(scope);
        }
        tree
    }

    fn enter(
        &mut self,
        mut scope: ScopeId,
        mut called_at: Option<SourceLine>,
        site: &Site,
        shape: &Shape,
    ) -> ScopeId {
        for frame in &site.frames {
            let call = Scope::Function {
                function: frame.function,
                inlined: frame.inlined,
                called_at: called_at.filter(|_| shape.call_lines),
            };
            scope = self.child(scope, call);
            for &found in frame.loops.iter().filter(|_| shape.loops) {
                scope = self.child(scope, Scope::Loop(found));
            }
            called_at = frame.line;
        }
        scope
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
        own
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
