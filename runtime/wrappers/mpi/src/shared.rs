//! What all threads of the process share, and the room that it takes in the profile.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use hprun_profile::mpi::{HAS_UNSEEN_TRANSFERS, SharedCall, SharedRecord, THREADS_CALL_AT_ONCE};
use hprun_wrappers::Lock;
use hprun_wrappers::runtime::{self, ChunkKind, Owner};

use crate::communicators::Communicators;
use crate::datatypes::Datatypes;
use crate::requests::Requests;

pub struct Shared {
    pub communicators: Communicators,
    pub datatypes: Datatypes,
    pub requests: Requests,
    thread_count: u16,
    /// It holds the flags that describe the process.
    first_thread: Option<&'static SharedCall>,
    flags: u32,
}

impl Shared {
    const fn new() -> Self {
        Self {
            communicators: Communicators::new(),
            datatypes: Datatypes::new(),
            requests: Requests::new(),
            thread_count: 0,
            first_thread: None,
            flags: 0,
        }
    }

    fn add_flags(&mut self, flags: u32) {
        self.flags |= flags;
        self.first_thread
            .inspect(|it| it.flags.store(self.flags, Relaxed));
    }

    /// From now on, the open requests do not tell all that is on its way to or from this rank.
    pub fn lose_sight(&mut self) {
        self.add_flags(HAS_UNSEEN_TRANSFERS);
    }

    /// Until it is told, it assumes that they may.
    pub fn set_threads_call_at_once(&mut self, they_may: bool) {
        self.add_flags(if they_may { THREADS_CALL_AT_ONCE } else { 0 });
        let is_alone = self.flags & THREADS_CALL_AT_ONCE == 0 && self.thread_count <= 1;
        IS_ALONE.store(is_alone, Relaxed);
    }
}

static SHARED: Lock<Shared> = Lock::new(Shared::new());
/// Only one thread has called MPI, and MPI lets no other call while it does.
static IS_ALONE: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn with<R>(action: impl FnOnce(&mut Shared) -> R) -> Option<R> {
    // SAFETY: see `IS_ALONE`. No action calls MPI, and so none comes here again.
    let result = unsafe { SHARED.with_unless_alone(IS_ALONE.load(Relaxed), action) };
    result.or_else(miss)
}

/// For `or_else`, where there is no memory, room or lock to be had.
#[cold]
pub fn miss<R>() -> Option<R> {
    note!("some MPI bytes and peers are not counted, as there was no room to record them");
    None
}

/// # Safety
/// The caller is the only thread of a fork's child.
pub unsafe fn reset_after_fork() {
    IS_ALONE.store(false, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { SHARED.reset_after_fork(Shared::new()) };
}

/// A thread that is not measured has no record.
pub fn add_thread(record: Option<&'static SharedCall>) {
    IS_ALONE.store(false, Relaxed);
    with(|shared| {
        shared.thread_count = shared.thread_count.checked_add(1).unwrap_or(2);
        shared.first_thread = shared.first_thread.or(record);
        shared.add_flags(if record.is_some() {
            0
        } else {
            HAS_UNSEEN_TRANSFERS
        });
        record.inspect(|record| record.set_thread(shared.thread_count));
    });
}

pub fn records<T: SharedRecord>(
    kind: ChunkKind,
    count: usize,
    owner: Owner,
) -> Option<&'static [T]> {
    let words: &[AtomicU64] = runtime::add_chunk(kind, count * size_of::<T>(), owner)?;
    // SAFETY: there is room for so many, and a `SharedRecord` is made of atomic integers.
    Some(unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), count) })
}

/// Hands out records, from chunks that grow with the number taken. All-zero bytes are an empty one.
pub struct Supply<T: 'static> {
    chunk: Option<&'static [T]>,
    taken: usize,
}

impl<T> Clone for Supply<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Supply<T> {}

impl<T: SharedRecord> Supply<T> {
    pub const EMPTY: Self = Self {
        chunk: None,
        taken: 0,
    };

    pub fn take(&mut self, kind: ChunkKind, owner: Owner) -> Option<&'static T> {
        const CHUNK_RECORDS: core::ops::Range<usize> = 8..4096;
        let length = self.chunk.map_or(0, <[T]>::len);
        if self.taken == length {
            let count = (2 * length).clamp(CHUNK_RECORDS.start, CHUNK_RECORDS.end);
            self.chunk = Some(records(kind, count, owner).or_else(miss)?);
            self.taken = 0;
        }
        self.taken += 1;
        self.chunk?.get(self.taken - 1)
    }

    /// For records that never change once they are written, which then need take no memory.
    pub fn seal_if_used_up(&self) {
        if let Some(chunk) = self.chunk.filter(|chunk| chunk.len() == self.taken) {
            // SAFETY: `records` made it of a whole payload, to which nothing will write again.
            unsafe { hprun_profile::seal_payload(chunk.as_ptr().cast()) };
        }
    }
}
