//! Finds a stack's node in the thread's calling-context tree, adding the nodes that are missing.
//!
//! A stack mostly shares its outer frames with the one before, and those cost one comparison each.
//! The others are looked up by a hash of their whole path. That hash needs no earlier lookup, so
//! the processor fetches all their entries at once.

use core::mem::MaybeUninit;

use hprun_profile::{Location, NodeRef, ThreadWriter, WriteError};

use super::node_table::{NodeTable, PathHash};
use super::size_limit::{
    MOST_FOLDED_FRAMES, Usage, fold_recursion, tell_of_folding, tell_of_size_limit,
};
use crate::arch::{prefetch, prefetch_lines};
use crate::stack::{MAX_DEPTH, Walk, locate};

/// Few paths are this short, and their frames, which are libc's and ours, must never look busy.
const SHALLOW: usize = 6;

pub(super) type Node = NodeRef<'static>;

/// All-zero bytes are a valid, empty one.
#[repr(C)]
pub(super) struct Tree {
    /// The length of the latest stack, which is in `frames` and `steps`, outermost first.
    depth: usize,
    /// How many new paths have been refused since one was admitted.
    refusals: u64,
    table: NodeTable,
    frames: [u64; MAX_DEPTH + 1],
    steps: [Step; MAX_DEPTH + 1],
}

struct Step {
    hash: PathHash,
    location: MaybeUninit<Location>,
    node: MaybeUninit<Node>,
}

impl Tree {
    pub fn clear(&mut self) {
        self.depth = 0;
        self.table.clear();
        // A thread that has waited for its record does not wait again for its first path.
        self.refusals = u64::MAX / 2;
        self.table.is_short_of_room = Usage::after(0) >= Usage::FOLDING;
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(self);
        prefetch_lines(&self.frames, 4);
    }

    #[inline]
    pub fn node_of(
        &mut self,
        walk: Walk,
        writer: &mut ThreadWriter<'static>,
        now_ns: u64,
    ) -> Result<Node, WriteError> {
        let found = match self.table.is_short_of_room {
            true => self.node_of_folded(walk, writer, now_ns),
            false => self.node_of_whole(walk, writer, now_ns),
        };
        match found {
            Err(WriteError::SizeLimit) => self.nearest_known_caller(writer),
            found => found,
        }
    }

    #[cold]
    #[inline(never)]
    fn node_of_folded(
        &mut self,
        walk: Walk,
        writer: &mut ThreadWriter<'static>,
        now_ns: u64,
    ) -> Result<Node, WriteError> {
        let mut space = [0; MOST_FOLDED_FRAMES];
        let frames = fold_recursion(walk.frames, &mut space).unwrap_or(walk.frames);
        if frames != walk.frames {
            tell_of_folding();
        }
        self.table.is_admitting = self.refusals >= Usage::after(0).ration();
        self.table.has_added = false;
        let found = self.node_of_whole(Walk { frames, ..walk }, writer, now_ns);
        if core::mem::take(&mut self.table.is_admitting) && self.table.has_added {
            self.refusals = 0;
        }
        found
    }

    /// For a stack of which only the first `depth` frames have nodes, and the rest have no room.
    #[cold]
    #[inline(never)]
    fn nearest_known_caller(
        &mut self,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        tell_of_size_limit();
        let step = self.steps.get(..self.depth).and_then(<[Step]>::last);
        // SAFETY: the first `depth` steps are whole.
        let caller = step.map(|step| unsafe { step.node.assume_init() });
        let hash = step.map_or(PathHash::ROOT, |step| step.hash);
        let elided = Location::Elided;
        self.refusals += 1;
        self.table.is_admitting = self.depth <= SHALLOW || Usage::after(0) < Usage::FEW_MARKERS;
        let marker = self.table.child(caller, elided, hash.then(elided), writer);
        self.table.is_admitting = false;
        marker.or_else(|error| caller.ok_or(error))
    }

    #[inline(always)]
    fn node_of_whole(
        &mut self,
        walk: Walk,
        writer: &mut ThreadWriter<'static>,
        now_ns: u64,
    ) -> Result<Node, WriteError> {
        let reusable = if walk.follows_unloading {
            0
        } else {
            self.depth
        };
        let pairs = walk.frames.iter().rev().zip(&self.frames[..reusable]);
        let shared = pairs.take_while(|(new, old)| new == old).count();
        self.depth = shared;
        let (old, new) = self.steps[..walk.frames.len()].split_at_mut(shared);
        // SAFETY: the first `depth` steps are whole.
        let mut node = old.last().map(|step| unsafe { step.node.assume_init() });
        let mut hash = old.last().map_or(PathHash::ROOT, |step| step.hash);

        let frames = walk.frames.iter().rev().skip(shared);
        for ((frame, kept), step) in frames.zip(&mut self.frames[shared..]).zip(&mut *new) {
            let location = locate(*frame, walk.modules).ok_or(WriteError::Busy)?;
            hash = hash.then(location);
            self.table.prefetch(hash);
            *kept = *frame;
            step.hash = hash;
            step.location.write(location);
        }
        for step in new {
            // SAFETY: the loop above wrote it.
            let location = unsafe { step.location.assume_init() };
            let child = self.table.child(node, location, step.hash, writer)?;
            prefetch_lines(child.as_ptr(), 3);
            if self.depth == shared {
                writer.enter(child, now_ns);
            }
            node = Some(*step.node.write(child));
            self.depth += 1;
        }
        node.ok_or(WriteError::Closed)
    }

    /// Whether the latest path has nothing but addresses: no interpreter's frame, and no link.
    pub fn is_latest_native(&self) -> bool {
        self.steps[..self.depth].iter().all(|step| {
            // SAFETY: the first `depth` steps are whole.
            let location = unsafe { step.location.assume_init() };
            !matches!(location, Location::Named { .. } | Location::Link { .. })
        })
    }

    /// The node for time that has no stack, under `outer` if that is all that is known of one.
    pub fn marker(
        &mut self,
        outer: Option<Location>,
        location: Location,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        let (mut parent, mut hash) = (None, PathHash::ROOT);
        if let Some(outer) = outer {
            match self.table.child(None, outer, hash.then(outer), writer) {
                Err(WriteError::SizeLimit) => {}
                node => (parent, hash) = (Some(node?), hash.then(outer)),
            }
        }
        self.table
            .child(parent, location, hash.then(location), writer)
    }
}
