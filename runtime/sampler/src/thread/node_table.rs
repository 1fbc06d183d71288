//! A hash table of one thread's nodes, in private memory: open addressing, at most half full.
//!
//! A new path adds its nodes one after another, so most follow their parent in the profile and are
//! found there. The table holds only the others, where paths branch.

use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use hprun_profile::{Location, ThreadWriter, WriteError};

use super::size_limit::{TABLE_BYTES, Usage};
use super::tree::Node;
use crate::arch::prefetch;
use crate::sys;

const FIRST_CAPACITY: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PathHash(u64);

impl PathHash {
    pub const ROOT: Self = Self(0);

    /// Each step can be undone, so two addresses under one parent and in one module never collide.
    #[inline]
    pub fn then(self, location: Location) -> Self {
        let (module, address) = location.encode();
        let mixed = self
            .0
            .rotate_left(29)
            .wrapping_add(address ^ u64::from(module) << 32);
        Self(mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// `capacity` is a power of two.
    #[inline]
    fn slot(self, capacity: usize) -> usize {
        (self.0 >> (u64::BITS - capacity.trailing_zeros())) as usize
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
    hash: PathHash,
    /// No location has module 0, so that marks an empty entry.
    module: u32,
    parent: u32,
}

/// All-zero bytes are a valid, empty one.
#[repr(C)]
pub(super) struct NodeTable {
    /// The process has used half of its size limit.
    pub is_short_of_room: bool,
    /// Nodes may be added although they are rationed.
    pub is_admitting: bool,
    pub has_added: bool,
    count: usize,
    /// Replaces `first` once that is outgrown.
    grown: Option<NonNull<Entry>>,
    grown_capacity: usize,
    first: [Entry; FIRST_CAPACITY],
}

impl NodeTable {
    pub fn clear(&mut self) {
        if core::mem::take(&mut self.count) != 0 {
            self.first.iter_mut().for_each(|entry| entry.key.module = 0);
            self.replace_grown(None, 0);
        }
    }

    #[inline]
    pub fn prefetch(&mut self, hash: PathHash) {
        let entries = self.entries();
        prefetch(entries.as_ptr().wrapping_add(hash.slot(entries.len())));
    }

    /// Finds or adds a node. `hash` is that of `parent`, and then `location`.
    #[inline]
    pub fn child(
        &mut self,
        parent: Option<Node>,
        location: Location,
        hash: PathHash,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        let key = Key {
            hash,
            module: location.encode().0,
            parent: parent.map_or(0, Node::index),
        };
        let entry = place_of(key, self.entries());
        if entry.key.module != 0 {
            // SAFETY: an entry that is not empty has its node.
            return Ok(unsafe { entry.node.assume_init() });
        }
        match parent.and_then(|parent| parent.adjacent_child(location)) {
            Some(node) => Ok(node),
            None => self.add(key, parent, location, writer),
        }
    }

    #[inline(never)]
    fn add(
        &mut self,
        key: Key,
        parent: Option<Node>,
        location: Location,
        writer: &mut ThreadWriter<'static>,
    ) -> Result<Node, WriteError> {
        let (capacity, usage) = (self.entries().len(), Usage::after(0));
        self.is_short_of_room |= usage >= Usage::FOLDING;
        // Time that has no stack must always have a place.
        let is_essential = parent.is_none() && location.is_marker();
        let mut has_room = self.is_admitting || usage < Usage::RATIONING;
        if has_room && 2 * self.count >= capacity {
            match Usage::after(bytes_for(2 * capacity)) < Usage::FULL {
                true => self.grow()?,
                false => has_room = 4 * self.count < 3 * capacity,
            }
        }
        if !has_room && !is_essential {
            return Err(WriteError::SizeLimit);
        }
        self.has_added = true;
        let node = writer.add_node(key.parent, location)?;
        if parent.is_none_or(|parent| parent.adjacent_child(location).is_none()) {
            *place_of(key, self.entries()) = Entry {
                key,
                node: MaybeUninit::new(node),
            };
            self.count += 1;
        }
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

    /// A slot comes from a hash's top bits, so this reads and writes both tables in order.
    #[cold]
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
        let growth = bytes_for(capacity).wrapping_sub(bytes_for(self.grown_capacity));
        TABLE_BYTES.fetch_add(growth, Relaxed);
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

fn bytes_for(capacity: usize) -> u64 {
    (capacity * size_of::<Entry>()) as u64
}

/// The entry that has `key`, or the empty one where it belongs.
#[inline]
fn place_of(key: Key, entries: &mut [Entry]) -> &mut Entry {
    let mut slot = key.hash.slot(entries.len());
    while entries[slot].key.module != 0 && entries[slot].key != key {
        slot = (slot + 1) & (entries.len() - 1);
    }
    &mut entries[slot]
}
