//! Finds a stack's node in the thread's calling-context tree, adding the nodes that are missing.
//!
//! A stack mostly shares its outer frames with the one before, and those cost one comparison each.
//! The others are looked up in a hash table, which stays in private memory.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use hprun_profile::{Location, NodeRef, ThreadWriter, WriteError};

use crate::stack::{MAX_DEPTH, Walk, locate};
use crate::sys;

pub(super) type Node = NodeRef<'static>;
const ROOT: u32 = 0;
const FIRST_CAPACITY: usize = 128;

/// All-zero bytes are a valid, empty one.
#[repr(C)]
pub(super) struct Tree {
    /// The length of the latest stack, which is in `frames` and `nodes`, outermost first.
    depth: usize,
    table: Table,
    frames: [u64; MAX_DEPTH + 1],
    nodes: [MaybeUninit<Node>; MAX_DEPTH + 1],
}

impl Tree {
    pub fn clear(&mut self) {
        self.depth = 0;
        self.table.clear();
    }

    #[inline]
    pub fn node_of(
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
        self.depth = pairs.take_while(|(new, old)| new == old).count();
        for &frame in walk.frames.iter().rev().skip(self.depth) {
            let location = locate(frame, walk.modules).ok_or(WriteError::Busy)?;
            let parent = self.innermost().map_or(ROOT, Node::index);
            let node = self.table.child(parent, location, writer)?;
            writer.enter(node, now_ns);
            self.frames[self.depth] = frame;
            self.nodes[self.depth].write(node);
            self.depth += 1;
        }
        self.innermost().ok_or(WriteError::Closed)
    }

    #[inline]
    fn innermost(&self) -> Option<Node> {
        let node = self.nodes.get(self.depth.checked_sub(1)?)?;
        // SAFETY: the first `depth` nodes have been written.
        Some(unsafe { node.assume_init() })
    }

    /// The node for time that has no stack.
    pub fn marker(
        &mut self,
        location: Location,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        self.table.child(ROOT, location, writer)
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Entry {
    key: Key,
    node: MaybeUninit<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    address: u64,
    /// No location has module 0, so that marks an empty entry.
    module: u32,
    parent: u32,
}

/// Open addressing, at most half full.
#[repr(C)]
struct Table {
    count: usize,
    /// Replaces `first` once that is outgrown.
    grown: Option<NonNull<Entry>>,
    grown_capacity: usize,
    first: [Entry; FIRST_CAPACITY],
}

impl Table {
    fn clear(&mut self) {
        if core::mem::take(&mut self.count) != 0 {
            self.first.iter_mut().for_each(|entry| entry.key.module = 0);
            self.replace_grown(None, 0);
        }
    }

    #[inline]
    fn child(
        &mut self,
        parent: u32,
        location: Location,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        let (module, address) = location.encode();
        let key = Key {
            address,
            module,
            parent,
        };
        let entry = place_of(key, self.entries());
        if entry.key.module == 0 {
            return self.add(key, location, writer);
        }
        // SAFETY: an entry that is not empty has its node.
        Ok(unsafe { entry.node.assume_init() })
    }

    #[inline(never)]
    fn add(
        &mut self,
        key: Key,
        location: Location,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        if 2 * self.count >= self.entries().len() {
            self.grow()?;
        }
        let node = writer.add_node(key.parent, location)?;
        *place_of(key, self.entries()) = Entry {
            key,
            node: MaybeUninit::new(node),
        };
        self.count += 1;
        Ok(node)
    }

    #[inline]
    fn entries(&mut self) -> &mut [Entry] {
        let Some(start) = self.grown else {
            return &mut self.first;
        };
        // SAFETY: `grow` mapped that many entries, for this table alone.
        unsafe { NonNull::slice_from_raw_parts(start, self.grown_capacity).as_mut() }
    }

    fn grow(&mut self) -> Result<(), WriteError> {
        let capacity = 2 * self.entries().len();
        let pages = sys::map_zeroed(capacity * size_of::<Entry>());
        let start = pages.ok_or(WriteError::NoMemory)?.cast();
        // SAFETY: the pages are new and large enough, and zero bytes are an empty entry.
        let larger = unsafe { NonNull::slice_from_raw_parts(start, capacity).as_mut() };
        for entry in self.entries().iter().filter(|entry| entry.key.module != 0) {
            *place_of(entry.key, larger) = *entry;
        }
        self.replace_grown(Some(start), capacity);
        Ok(())
    }

    fn replace_grown(&mut self, start: Option<NonNull<Entry>>, capacity: usize) {
        if let Some(old) = core::mem::replace(&mut self.grown, start) {
            // SAFETY: `grow` made this mapping, and the only pointer to it is gone.
            unsafe {
                sys::unmap(
                    old.as_ptr().cast(),
                    self.grown_capacity * size_of::<Entry>(),
                )
            };
        }
        self.grown_capacity = capacity;
    }
}

/// The entry that has `key`, or the empty one where it belongs.
#[inline]
fn place_of(key: Key, entries: &mut [Entry]) -> &mut Entry {
    const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
    let ids = u64::from(key.parent) << 32 | u64::from(key.module);
    let hash = (key.address ^ ids.wrapping_mul(MIXER)).wrapping_mul(MIXER);
    let mask = entries.len() - 1;
    let mut index = (hash >> 32) as usize & mask;
    while entries[index].key.module != 0 && entries[index].key != key {
        index = (index + 1) & mask;
    }
    &mut entries[index]
}
