//! The on-disk format of a profile: one file for each process. `FORMAT.md` specifies it.
//!
//! The writer runs inside a signal handler, so it never allocates and makes only raw system calls.
//! The reader, behind the `std` feature, trusts nothing in the file.

#![cfg_attr(not(feature = "std"), no_std)]

mod identity;
mod layout;
pub mod mpi;
mod pack;
#[cfg(feature = "std")]
mod read;
mod stored_types;
mod text;
mod trace;
mod write;

pub use identity::{Identity, Stat};
pub use layout::{
    ChunkKind, Header, MemoryRecord, MetricRecord, RunQueueSource, ThreadRecord, ValueRecord,
};
#[cfg(feature = "std")]
pub use read::{
    CountedValue, Image, Liveness, MemoryPoint, Metric, Module, NamedFrame, Node, Note, Process,
    ReadError, Thread, is_pack, pack_members,
};
pub use stored_types::{
    Break, Combine, Location, MetricFlags, ModuleFlags, NoteKind, Phase, Quantity, Rank, Rate,
    Unit, is_pathless,
};
pub use text::{PathText, Text};
pub use trace::TraceRecord;
pub use write::{
    CountedMetricId, ImageId, MOST_FILE_BYTES, MOST_VALUES, NewCountedMetric, NewFrame, NewImage,
    NewMetric, NewModule, NewProcess, NodeRef, PRIVATE_FILE_MODE, ProfileFile, ThreadWriter,
    WriteError, add_to_pack, seal_payload,
};
#[cfg(feature = "std")]
pub use write::{Mirror, Outlook, Unsynced};

/// The version that this crate writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// Every profile's name ends in a dot and this.
pub const FILE_EXTENSION: &str = "hprun";

/// The most metrics that are sampled, and so have a value in every node. Counted ones have no limit.
pub const MAX_METRICS: usize = 16;

/// The program has asked for a fault on reading the cycle counter, as the vDSO's fine clocks do.
pub static CYCLE_COUNTER_FAULTS: core::sync::atomic::AtomicBool =
    core::sync::atomic::AtomicBool::new(false);

/// The wall clock, in nanoseconds since 1970: the axis of every time in a profile.
pub fn wall_clock_ns() -> u64 {
    let now = rustix::time::clock_gettime(
        match CYCLE_COUNTER_FAULTS.load(core::sync::atomic::Ordering::Relaxed) {
            true => rustix::time::ClockId::RealtimeCoarse,
            false => rustix::time::ClockId::Realtime,
        },
    );
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
