//! The heap and the resident memory over time, for a traced run with MEMORY.
//!
//! Samples add points too, since a program touches its memory long after it has allocated it. Points
//! lie further apart as the run goes on, so that a week takes about 2,000.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use hprun_profile::{ChunkKind, MemoryRecord};

use crate::thread::resident_bytes;
use crate::{FILE, Measurement, cannot_write};

const SHORTEST_INTERVAL_NS: u64 = 2_000_000;
const POINTS_IN_AGE: u64 = 128;
const POINTS_IN_CHUNK: usize = 31;

static LIVE_BYTES: AtomicU64 = AtomicU64::new(0);
static STARTED_NS: AtomicU64 = AtomicU64::new(0);
/// When the next point is due. Never, while one is being added.
static DUE_NS: AtomicU64 = AtomicU64::new(0);
static LATEST: AtomicPtr<MemoryRecord> = AtomicPtr::new(ptr::null_mut());
/// How many more fit in the latest one's chunk.
static ROOM: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn begin(now_ns: u64) {
    LIVE_BYTES.store(0, Relaxed);
    STARTED_NS.store(now_ns, Relaxed);
    DUE_NS.store(0, Relaxed);
    LATEST.store(ptr::null_mut(), Relaxed);
    ROOM.store(0, Relaxed);
}

pub(crate) fn is_due(now_ns: u64) -> bool {
    now_ns >= DUE_NS.load(Relaxed)
}

pub(crate) fn set_live(bytes: u64) {
    LIVE_BYTES.store(bytes, Relaxed);
    // SAFETY: it is null, or a record of the current profile.
    if let Some(point) = unsafe { LATEST.load(Acquire).as_ref() } {
        point.most_bytes.fetch_max(bytes, Relaxed);
        point.last_bytes.store(bytes, Relaxed);
    }
}

/// Signals are blocked.
#[cold]
#[inline(never)]
pub(crate) fn add_point_if_due(measurement: &Measurement, now_ns: u64) {
    let take = |due_ns| (now_ns >= due_ns).then_some(u64::MAX);
    if DUE_NS.fetch_update(Acquire, Relaxed, take).is_err() {
        return;
    }
    if let Some(place) = next_place(measurement) {
        // SAFETY: the record lies in a chunk of the current profile, and zeros are a valid one.
        let point = unsafe { &*place };
        let live_bytes = LIVE_BYTES.load(Relaxed);
        point.most_bytes.store(live_bytes, Relaxed);
        point.last_bytes.store(live_bytes, Relaxed);
        point.resident_bytes.store(resident_bytes(), Relaxed);
        point.time_ns.store(now_ns, Release);
        LATEST.store(place, Release);
    }
    let age_ns = now_ns.saturating_sub(STARTED_NS.load(Relaxed));
    let interval_ns = SHORTEST_INTERVAL_NS.max(age_ns / POINTS_IN_AGE);
    DUE_NS.store(now_ns + interval_ns, Release);
}

fn next_place(measurement: &Measurement) -> Option<*mut MemoryRecord> {
    if let Some(room) = ROOM.load(Relaxed).checked_sub(1) {
        ROOM.store(room, Relaxed);
        return Some(LATEST.load(Relaxed).wrapping_add(1));
    }
    let words = POINTS_IN_CHUNK * size_of::<MemoryRecord>() / size_of::<u64>();
    let chunk = FILE.add_words(ChunkKind::MemoryTrace, measurement.image, words);
    let first = chunk.map_err(cannot_write).ok()?.as_ptr();
    ROOM.store(POINTS_IN_CHUNK - 1, Relaxed);
    Some(first.cast_mut().cast())
}
