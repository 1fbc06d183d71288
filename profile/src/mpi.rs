//! What `hprun -e MPI` records: its metrics, and the records of its chunks.
//!
//! Each record is declared once, over the types of its words. Its writer shares it with readers as
//! atomics, and a reader gets plain integers. A record of zeros is not in use.

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::layout::Record;
use crate::stored_types::stored_enum;

pub const EVENT: &str = "MPI";
pub const TIME: &str = "MPI.time";
pub const CALLS: &str = "MPI.calls";
pub const BYTES: &str = "MPI.bytes";
/// The shortest call. It means nothing once it is summed over threads.
pub const SHORTEST: &str = "MPI.shortest";
/// The time of the calls that are in the trace.
pub const TRACED: &str = "MPI.traced";
/// How many messages had each size. From 16 bytes on, each class reaches eight times as far.
pub const SIZE_CLASSES: [&str; 10] = [
    "MPI.empty",
    "MPI.to_16B",
    "MPI.to_128B",
    "MPI.to_1KiB",
    "MPI.to_8KiB",
    "MPI.to_64KiB",
    "MPI.to_512KiB",
    "MPI.to_4MiB",
    "MPI.to_32MiB",
    "MPI.larger",
];

#[inline]
pub fn size_class(bytes: u64) -> usize {
    let Some(below) = bytes.checked_sub(1) else {
        return 0;
    };
    let bits = (below | 0xf).ilog2() as usize + 1;
    ((bits + 1) / 3).min(SIZE_CLASSES.len() - 1)
}

/// `None` for the last.
pub fn largest_in_class(class: usize) -> Option<u64> {
    (class < SIZE_CLASSES.len() - 1).then_some(if class == 0 { 0 } else { 2 << (3 * class) })
}

/// A thread's trace has so many of its first calls, and from then on those that take so long.
pub const WHOLLY_TRACED_CALLS: u64 = 50_000;
pub const LEAST_TRACED_NS: u64 = 1_000_000;

/// As a peer or a tag.
pub const ANY: u32 = u32::MAX;
pub const UNKNOWN_PEER: u32 = u32::MAX - 1;

/// Flags of a process, in the call record of any of its threads.
pub const THREADS_CALL_AT_ONCE: u32 = 1;
pub const HAS_UNSEEN_TRANSFERS: u32 = 2;

/// The low bits of a call's id count its thread's calls.
pub const CALL_COUNT_BITS: u32 = 48;
const NAME_WORDS: usize = 5;

stored_enum! {
    OperationKind {
        Send = 1,
        Receive = 2,
        Collective = 3,
        /// Nothing is known of what it depends on.
        Other = 4,
    }
}

stored_enum! {
    /// How a thread is in its latest call. Zero says that it has left.
    Presence {
        /// Nothing is known of what it waits for.
        Inside = 1,
        /// It waits for the operations of its own record.
        Transferring = 2,
        /// It waits for the open operations that have its call's id.
        Awaiting = 3,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Operation<Half = u32> {
    pub kind: Half,
    /// Its number in this process, or 0 if it is not known.
    pub communicator: Half,
    /// A world rank.
    pub peer: Half,
    /// For a collective, its place among those of its communicator.
    pub tag: Half,
}

/// An active request.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct OpenOperation<Half = u32, Word = u64> {
    pub operation: Operation<Half>,
    /// The id of the latest call that waited for it.
    pub awaiter: Word,
}

/// A thread's latest call, apart from those that only poll.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct LatestCall<Half = u32, Word = u64> {
    pub since_ns: Word,
    pub call_id: Word,
    pub presence: Half,
    /// Its function's node in the thread's tree, or 0.
    pub node: Half,
    pub operations: [Operation<Half>; 2],
    pub flags: Half,
    /// Of all the thread's sends, rounded down.
    pub largest_send_mib: Half,
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Communicator<Half = u32, Word = u64> {
    pub number: Half,
    pub size: Half,
    /// The same in all of its members, or 0 if they could not agree on one without a message.
    pub id: Word,
    /// How many collectives this rank has entered on it.
    pub collectives: Word,
    /// A code for the function of each of the last eight, with the latest in the low byte.
    pub history: Word,
    /// Its name, or else the function that made it. Padded with zeros.
    pub name: [Word; NAME_WORDS],
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Peer<Half = u32, Word = u64> {
    pub own_rank: Half,
    pub rank: Half,
    /// Messages, and their bytes.
    pub sent: [Word; 2],
    /// The same, for what `MPI_Get` took from the peer.
    pub fetched: [Word; 2],
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TracedCall<Half = u32, Word = u64> {
    pub start_ns: Word,
    pub node: Half,
    pub(crate) spare: Half,
    /// Stored last.
    pub end_ns: Word,
}

/// # Safety
/// It is made of atomic integers, and aligned to at most 8 bytes.
pub unsafe trait SharedRecord {}

macro_rules! records {
    ($($shared:ident = $record:ident: $size:literal,)+) => {$(
        pub type $shared = $record<AtomicU32, AtomicU64>;
        const _: () = assert!(size_of::<$shared>() == $size && size_of::<$record>() == $size);
        // SAFETY: each is declared above as `repr(C)` words that add up to its size.
        unsafe impl SharedRecord for $shared {}
        // SAFETY: likewise.
        unsafe impl Record for $record {}
    )+};
}

records! {
    SharedOperation = OpenOperation: 24,
    SharedCall = LatestCall: 64,
    SharedCommunicator = Communicator: 72,
    SharedPeer = Peer: 40,
    SharedTracedCall = TracedCall: 24,
}

/// Only one thread writes a record at a time.
#[inline]
fn increase(word: &AtomicU64, amount: u64) -> u64 {
    let sum = word.load(Relaxed).wrapping_add(amount);
    word.store(sum, Relaxed);
    sum
}

impl Operation {
    pub const NONE: Self = Self {
        kind: 0,
        communicator: 0,
        peer: 0,
        tag: 0,
    };
    pub const UNKNOWN: Self = Self::new(OperationKind::Other, 0, UNKNOWN_PEER, ANY);

    #[inline]
    pub const fn new(kind: OperationKind, communicator: u32, peer: u32, tag: u32) -> Self {
        Self {
            kind: kind as u32,
            communicator,
            peer,
            tag,
        }
    }
}

impl Operation<AtomicU32> {
    #[inline]
    pub fn set(&self, operation: Operation) {
        self.communicator.store(operation.communicator, Relaxed);
        self.peer.store(operation.peer, Relaxed);
        self.tag.store(operation.tag, Relaxed);
        self.kind.store(operation.kind, Release);
    }
}

impl SharedOperation {
    #[inline]
    pub fn set(&self, operation: Operation) {
        self.operation.set(operation);
    }
}

impl SharedCall {
    /// For a thread that has no room in the profile.
    pub const fn unshared() -> Self {
        // SAFETY: it is made of integers.
        unsafe { core::mem::zeroed() }
    }

    pub fn set_thread(&self, number: u16) {
        self.call_id
            .store(u64::from(number) << CALL_COUNT_BITS, Relaxed);
    }

    #[inline]
    pub fn begin(&self) {
        increase(&self.call_id, 1);
    }

    #[inline]
    pub fn enter(&self, presence: Presence, now_ns: u64, node: u32) {
        self.since_ns.store(now_ns, Relaxed);
        self.node.store(node, Relaxed);
        self.presence.store(presence as u32, Release);
    }

    #[inline]
    pub fn note_send(&self, bytes: u64) {
        if bytes >> 20 > self.largest_send_mib.load(Relaxed).into() {
            let mib = u32::try_from(bytes >> 20).unwrap_or(u32::MAX);
            self.largest_send_mib.store(mib, Relaxed);
        }
    }

    #[inline]
    pub fn leave(&self) {
        self.presence.store(0, Relaxed);
    }
}

impl SharedCommunicator {
    pub fn reuse(&self, number: u32, id: u64, size: u32, name: &[u8]) {
        self.id.store(id, Relaxed);
        self.size.store(size, Relaxed);
        self.collectives.store(0, Relaxed);
        self.history.store(0, Relaxed);
        self.set_name(name);
        self.number.store(number, Release);
    }

    pub fn set_name(&self, name: &[u8]) {
        for (index, word) in self.name.iter().enumerate() {
            let bytes = core::array::from_fn(|at| name.get(8 * index + at).copied().unwrap_or(0));
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
    }

    /// Returns its place among them.
    #[inline]
    pub fn enter_collective(&self, function: u8) -> u32 {
        let history = self.history.load(Relaxed) << 8 | u64::from(function);
        self.history.store(history, Relaxed);
        increase(&self.collectives, 1) as u32
    }

    /// A collective has failed, perhaps on this rank alone.
    pub fn lose_count(&self) {
        self.id.store(0, Relaxed);
    }
}

impl SharedPeer {
    #[inline]
    pub fn add_message(&self, is_fetched: bool, bytes: u64) {
        let [messages, total] = if is_fetched {
            &self.fetched
        } else {
            &self.sent
        };
        increase(messages, 1);
        increase(total, bytes);
    }
}

impl SharedTracedCall {
    pub fn set(&self, start_ns: u64, end_ns: u64, node: u32) {
        self.start_ns.store(start_ns, Relaxed);
        self.node.store(node, Relaxed);
        self.end_ns.store(end_ns, Release);
    }
}

/// The records of an image that are in use.
#[cfg(feature = "std")]
#[derive(Clone, Debug, Default)]
pub struct ImageRecords {
    pub operations: Vec<OpenOperation>,
    pub communicators: Vec<Communicator>,
    pub peers: Vec<Peer>,
}

#[cfg(feature = "std")]
#[derive(Clone, Debug, Default)]
pub struct ThreadRecords {
    pub latest: Option<LatestCall>,
    pub trace: Vec<TracedCall>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_class_ends_where_it_says() {
        for class in 0..SIZE_CLASSES.len() - 1 {
            let largest = largest_in_class(class).unwrap();
            assert_eq!(
                [size_class(largest), size_class(largest + 1)],
                [class, class + 1]
            );
        }
        assert_eq!(largest_in_class(3), Some(1024));
        assert_eq!(size_class(u64::MAX), SIZE_CLASSES.len() - 1);
    }
}
