//! The calling-context tree that all threads of a job share.

use std::ops::Index;

use super::{NodeId, SiteId};

/// The root is first and a parent comes before its children. The numbering depends only on what
/// was sampled, not on the order in which files were read.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub nodes: Vec<Node>,
}

/// A call that was in progress, or the instruction that was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The root is its own parent.
    pub parent: NodeId,
    pub site: SiteId,
}

impl NodeId {
    pub const ROOT: Self = Self(0);
}

impl Tree {
    /// Every node but the root, parents first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, Node)> {
        let nodes = self.nodes.iter().enumerate().skip(1);
        nodes.map(|(index, node)| (NodeId::new(index), *node))
    }

    /// Each node's value with those of all below it.
    pub fn inclusive(&self, mut values: Vec<u64>) -> Vec<u64> {
        for (id, node) in self.iter().rev() {
            values[node.parent.index()] += values[id.index()];
        }
        values
    }

    /// A state for each node, made from its parent's.
    pub fn descend<S: Copy>(&self, root: S, step: impl Fn(S, NodeId) -> S) -> Vec<S> {
        let mut states = vec![root];
        for (id, node) in self.iter() {
            states.push(step(states[node.parent.index()], id));
        }
        states
    }

    /// From `node` outwards, without the root.
    pub fn path_to_root(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self[node].parent))
            .take_while(|&node| node != NodeId::ROOT)
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}
