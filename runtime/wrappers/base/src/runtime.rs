//! The door from a library of wrappers into the runtime, by which every counted event is recorded.
//!
//! All of it keeps `errno`, needs little stack, and may be called in a signal handler.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use hprun_profile::MOST_VALUES;
pub use hprun_profile::{ChunkKind, Unit, ValueRecord as Cell};

use crate::{Module, Symbol};

/// A column of counted values, which is added to each profile at its first use there.
pub struct Metric {
    /// `EVENT.part`
    pub name: &'static str,
    pub unit: Unit,
    pub is_auxiliary: bool,
    /// The runtime's.
    pub id: AtomicU64,
}

impl Metric {
    pub const fn new(name: &'static str, unit: Unit) -> Self {
        Self {
            name,
            unit,
            is_auxiliary: false,
            id: AtomicU64::new(0),
        }
    }

    /// One that serves a view, and is no event to choose or export.
    pub const fn auxiliary(name: &'static str, unit: Unit) -> Self {
        Self {
            is_auxiliary: true,
            ..Self::new(name, unit)
        }
    }
}

/// A name to end a call path with, such as a function's or a file's.
pub struct Frame {
    pub name: &'static [u8],
    /// The runtime's.
    pub id: AtomicU64,
}

impl Frame {
    pub const fn new(name: &'static [u8]) -> Self {
        let id = AtomicU64::new(0);
        Self { name, id }
    }
}

/// Which call path values belong to. The first two differ only where the native stack does not
/// decide the path: below an interpreter's frames, on an OpenMP worker, or in a very deep stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Path {
    /// There the stack is walked at every call.
    Current,
    /// There it is walked for 2% of the time at most, and otherwise the latest walk serves.
    Recent,
    /// The values describe the process.
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Moment {
    /// A profile has begun.
    Begin,
    /// This is the child of a fork, and every cell and chunk so far is the parent's.
    Fork,
    /// The process exits or calls exec. It may yet go on.
    End,
}

#[derive(Clone, Copy)]
pub enum Owner {
    Image,
    Thread,
}

pub type Watcher = extern "C" fn(Moment);

/// What the runtime exports as `hprun_door`. Both sides come from one build, and so share its ABI.
pub struct Door {
    pub is_active: &'static AtomicBool,
    pub cycle_counter_faults: &'static AtomicBool,
    pub cells: fn(&'static [Metric], Path, Option<&'static Frame>) -> *const Cell,
    pub declare: fn(&'static [Metric]),
    pub add_chunk: fn(ChunkKind, usize, Owner) -> Option<&'static [AtomicU64]>,
    pub watch: fn(Watcher),
    pub note: fn(&str),
    pub is_measured: fn() -> bool,
    pub period: fn(&str) -> Option<u64>,
    pub is_traced: fn() -> bool,
    pub now_ns: fn() -> u64,
    pub trace_heap: fn(u64),
}

#[inline(always)]
pub(crate) fn door() -> Option<&'static Door> {
    static DOOR: Symbol = Symbol::new("hprun_door");
    // SAFETY: this is the type of the runtime's static.
    unsafe { DOOR.find(Module::all) }
}

/// The calling thread's values of these metrics, for a call path and a frame below it. `None` if
/// the thread is not measured, sampling is paused, or the profile is full.
#[inline(always)]
pub fn cells<const N: usize>(
    metrics: &'static [Metric; N],
    path: Path,
    below: Option<&'static Frame>,
) -> Option<&'static [Cell; N]> {
    const { assert!(N <= MOST_VALUES) };
    let first = (door()?.cells)(metrics, path, below);
    // SAFETY: it is null, or the first of a cell for each metric, which stay writable for good.
    unsafe { first.cast::<[Cell; N]>().as_ref() }
}

/// Lists the metrics in the profile, even if nothing will be counted. The first that an event
/// lists is what `hpprof --event` shows for it.
pub fn declare(metrics: &'static [Metric]) {
    door().inspect(|door| (door.declare)(metrics));
}

/// A published chunk, whose payload is all zeros.
pub fn add_chunk(kind: ChunkKind, bytes: usize, owner: Owner) -> Option<&'static [AtomicU64]> {
    (door()?.add_chunk)(kind, bytes.div_ceil(size_of::<u64>()), owner)
}

/// Each library may call this once. If a profile has begun, the watcher hears so at once.
pub fn watch(watcher: Watcher) {
    door().inspect(|door| (door.watch)(watcher));
}

/// Warns the user that the counts are incomplete.
pub fn note(text: &str) {
    door().inspect(|door| (door.note)(text));
}

/// Whether there is a profile. A child of `vfork` or of a raw `clone` sees its parent's.
#[inline(always)]
pub fn is_active() -> bool {
    door().is_some_and(|door| door.is_active.load(Relaxed))
}

/// Whether this memory belongs to the process that has the profile, as it does in a child of `vfork`
/// too, and the thread may make system calls of ours.
pub fn is_measured() -> bool {
    door().is_some_and(|door| (door.is_measured)())
}

/// An event's period, if it is being counted.
pub fn period(event: &str) -> Option<u64> {
    (door()?.period)(event)
}

pub fn is_traced() -> bool {
    door().is_some_and(|door| (door.is_traced)())
}

/// The profile's clock. Zero if there is no profile.
pub fn now_ns() -> u64 {
    door().map_or(0, |door| (door.now_ns)())
}

/// Says how many bytes are live now, for the trace of memory if there is one.
pub fn trace_heap(live_bytes: u64) {
    door().inspect(|door| (door.trace_heap)(live_bytes));
}
