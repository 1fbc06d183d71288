//! Logical call paths: stacks as the program's author thinks of them. Every view and export reads
//! these, so this is the only place that hides, replaces or adds a frame.
//!
//! The [`walk`] passes each sampled node once and decides two things. Where does the node continue?
//! Under its caller, unless [`openers`] names the paths that handed its thread the work. And which
//! frames stand for it? Those of its site, unless it lies inside a runtime.

mod openers;
mod walk;

use std::ops::{Index, Range};

use crate::{FunctionId, Job, Loop, NodeId, SiteId, SourceLine};

/// The default leaves out what runs before `main`, the insides of MPI and OpenMP, and the loops,
/// lines and inlined or unnamed helpers of the system's and the standard libraries. It moves the
/// work of OpenMP's threads under the call path that opened their region.
#[derive(Clone, Copy, Debug, Default)]
pub struct Folding {
    /// None of that: stacks are as they were sampled.
    pub internals: bool,
    /// Inlined code belongs to the function that it was inlined into.
    pub hide_inlined: bool,
}

/// The last frame of a logical call path.
#[derive(Clone, Copy, Debug)]
pub struct PathFrame<'a> {
    /// The root is its own caller.
    pub caller: PathId,
    /// The instruction that it was made from.
    pub site: SiteId,
    pub function: FunctionId,
    pub inlined: bool,
    pub line: Option<SourceLine>,
    /// Outermost first.
    pub loops: &'a [Loop],
}

crate::ids::id!(
    /// One logical call path. Two may have equal frames.
    PathId
);

/// The root is first, and a caller comes before what it calls.
pub struct CallPaths<'a> {
    frames: Vec<PathFrame<'a>>,
    pub ends: Ends<PathId>,
}

impl<'a> CallPaths<'a> {
    pub fn new(job: &'a Job, folding: Folding) -> Self {
        walk::walk(job, folding)
    }

    /// Every path but the root, callers first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (PathId, &PathFrame<'a>)> {
        let frames = self.frames.iter().enumerate().skip(1);
        frames.map(|(index, frame)| (PathId::new(index), frame))
    }

    pub fn count(&self) -> usize {
        self.frames.len()
    }
}

impl<'a> Index<PathId> for CallPaths<'a> {
    type Output = PathFrame<'a>;

    fn index(&self, id: PathId) -> &PathFrame<'a> {
        &self.frames[id.index()]
    }
}

/// Where the values of each sampled node belong: in one place, or for a profile of version 1, in
/// one for each call path that may have opened its OpenMP region.
pub struct Ends<T> {
    /// Each with its share. A node's first takes whatever the others leave.
    places: Vec<(T, f64)>,
    of_node: Vec<Range<u32>>,
}

impl<T: Copy + PartialEq> Ends<T> {
    fn shares(&self, node: NodeId) -> &[(T, f64)] {
        let range = &self.of_node[node.index()];
        &self.places[range.start as usize..range.end as usize]
    }

    /// The place with the largest share.
    pub fn main(&self, node: NodeId) -> T {
        self.shares(node)[0].0
    }

    pub fn others(&self, node: NodeId) -> impl Iterator<Item = T> {
        let places = self.shares(node).iter().map(|share| share.0);
        places.filter(move |&place| place != self.main(node))
    }

    /// Parts that add up to `value`.
    pub fn divide(&self, node: NodeId, value: u64) -> impl Iterator<Item = (T, u64)> {
        let others = self.shares(node)[1..].iter();
        let others = others.map(move |&(place, share)| (place, (value as f64 * share) as u64));
        let rest = value - others.clone().map(|part| part.1).sum::<u64>();
        [(self.main(node), rest)].into_iter().chain(others)
    }

    /// Whether any node's values are divided by estimate.
    pub fn has_estimates(&self) -> bool {
        (0..self.of_node.len()).any(|node| self.others(NodeId::new(node)).next().is_some())
    }

    /// The same ends, in a tree that was made from these paths.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Ends<U> {
        let places = self.places.into_iter();
        Ends {
            places: places.map(|(it, share)| (convert(it), share)).collect(),
            of_node: self.of_node,
        }
    }
}
