//! The file's records, exactly as they lie on disk. A field that changes while others may be
//! reading is atomic. Change `FORMAT.md` with this file.

use crate::stored_types::stored_enum;
use crate::{Identity, MetricFlags, Phase, Rank};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

pub const MAGIC: [u8; 8] = *b"\x89HPRUN\r\n";

/// Chunks start on cache lines, so that no two threads write to one.
pub const CHUNK_ALIGNMENT: usize = 64;

/// The unit of `NodeRecord::entered`.
pub const ENTERED_UNIT_NS: u64 = 10_000_000;

/// Stands for a rank, size or local rank that is not known.
const UNKNOWN: u32 = u32::MAX;

/// The flags of `Header::outside`.
pub(crate) const SAMPLED_FROM_OUTSIDE: u32 = 1;
pub(crate) const DETACHED: u32 = 2;

/// A record that may be read from any bytes.
///
/// # Safety
/// The type is `repr(C)` and made of integers alone, with no padding.
pub unsafe trait Record: Sized {
    /// Copies the record from the start of `bytes`, and returns what follows it.
    fn split_from(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (record, rest) = bytes.split_at_checked(size_of::<Self>())?;
        // SAFETY: `record` is as long as `Self`, for which every bit pattern is valid.
        let record = unsafe { record.as_ptr().cast::<Self>().read_unaligned() };
        Some((record, rest))
    }
}

macro_rules! records {
    ($($record:ty: $size:literal,)*) => {$(
        const _: () = assert!(size_of::<$record>() == $size);
        // SAFETY: each is declared in this file as `repr(C)` integers that add up to its size.
        unsafe impl Record for $record {}
    )*};
}

records! {
    Header: 256,
    ChunkHeader: 16,
    ImageRecord: 16,
    MetricRecord: 24,
    ModuleRecord: 48,
    NoteRecord: 16,
    ThreadRecord: 176,
    NodeRecord: 24,
    TraceStart: 8,
    FrameRecord: 8,
    ValueRecord: 16,
    MemoryRecord: 32,
}

/// The start of the file: what belongs to the process whichever program it runs.
#[repr(C)]
pub struct Header {
    pub(crate) magic: [u8; 8],
    pub(crate) version: u32,
    pub(crate) phase: AtomicU32,
    pub(crate) length: AtomicU64,
    pub(crate) identity: Identity,
    pub(crate) parent_pid: u32,
    pub(crate) exit_status: AtomicI32,
    pub(crate) experiment: [u8; 16],
    pub(crate) started_ns: u64,
    pub(crate) ended_ns: AtomicU64,
    pub(crate) written_ns: AtomicU64,
    pub(crate) write_interval_ms: AtomicU32,
    /// Not zero if the program exits in a way that the runtime cannot see.
    pub may_end_unseen: AtomicU32,
    pub(crate) rank: AtomicU32,
    pub(crate) size: AtomicU32,
    pub(crate) local_rank: AtomicU32,
    pub(crate) world: AtomicU32,
    pub(crate) host: [u8; 64],
    /// Threads that the runtime followed, including those too short to get a record.
    pub threads_started: AtomicU64,
    /// Samples of threads for whose record there was no room.
    pub lost_samples: AtomicU64,
    /// The process's CPU clock as far as earlier programs have accounted for it. It outlasts exec.
    pub charged_cpu_ns: AtomicU64,
    /// The kernel's CPU time of the children that it waited for: at its end, and before its start.
    pub children_cpu_ns: AtomicU64,
    pub earlier_children_cpu_ns: AtomicU64,
    /// The most resident memory that it has had.
    pub peak_rss_bytes: AtomicU64,
    /// The cores that a batch system gave the job on this host, or zero.
    pub allocated_cores: AtomicU32,
    /// Flags, for a profile that another process writes.
    pub(crate) outside: AtomicU32,
    /// How much of `length` is chunks of trace.
    pub(crate) trace_bytes: AtomicU64,
}

impl Header {
    pub fn identity(&self) -> Identity {
        self.identity
    }

    pub fn started_ns(&self) -> u64 {
        self.started_ns
    }

    pub fn parent_pid(&self) -> u32 {
        self.parent_pid
    }

    pub fn host(&self) -> &[u8] {
        let mut parts = self.host.split(|&byte| byte == 0);
        parts.next().unwrap_or_default()
    }

    pub fn phase(&self) -> Option<Phase> {
        Phase::from_code(self.phase.load(Acquire))
    }

    pub fn set_phase(&self, phase: Phase) {
        self.phase.store(phase as u32, Release);
    }

    pub fn set_exited(&self, status: i32, now_ns: u64) {
        self.exit_status.store(status & 0xff, Relaxed);
        self.ended_ns.store(now_ns, Relaxed);
        self.set_phase(Phase::Exited);
    }

    pub fn set_sampled_from_outside(&self) {
        self.may_end_unseen.store(1, Relaxed);
        self.outside.fetch_or(SAMPLED_FROM_OUTSIDE, Relaxed);
    }

    /// The sampler has finished the profile, and the process runs on.
    pub fn set_detached(&self) {
        self.outside.fetch_or(DETACHED, Release);
    }

    /// The sampler has seen the process end, but not how.
    pub fn set_ended(&self, now_ns: u64) {
        self.ended_ns.store(now_ns, Release);
    }

    pub fn rank(&self) -> Option<Rank> {
        let known = |field: &AtomicU32| Some(field.load(Acquire)).filter(|&n| n != UNKNOWN);
        Some(Rank {
            rank: known(&self.rank)?,
            size: known(&self.size),
            local_rank: known(&self.local_rank),
            world: self.world.load(Relaxed),
        })
    }

    pub fn set_rank(&self, rank: Option<Rank>) {
        let store = |field: &AtomicU32, value: Option<u32>| {
            field.store(value.unwrap_or(UNKNOWN), Release);
        };
        self.world.store(rank.map_or(0, |r| r.world), Relaxed);
        store(&self.size, rank.and_then(|r| r.size));
        store(&self.local_rank, rank.and_then(|r| r.local_rank));
        store(&self.rank, rank.map(|r| r.rank));
    }
}

stored_enum! {
    /// Zero, which is none of these, ends the list of chunks.
    ChunkKind {
        Image = 1,
        Metric = 2,
        Module = 3,
        Note = 4,
        Thread = 5,
        Nodes = 6,
        Trace = 7,
        Frame = 8,
        Values = 9,
        CodeNames = 256,
        Cpus = 270,
        MemoryTrace = 310,
        MpiCall = 300,
        MpiOperations = 301,
        MpiCommunicators = 302,
        MpiPeers = 303,
        MpiTrace = 304,
    }
}

/// A reader passes over a chunk that it does not know, from this kind on.
#[cfg(feature = "std")]
pub const FIRST_OPTIONAL_KIND: u32 = 256;

#[repr(C)]
pub struct ChunkHeader {
    /// Stored last, which publishes the chunk.
    pub kind: AtomicU32,
    /// In bytes, with this header.
    pub length: u32,
    /// The id of the image or thread that it belongs to. An id is a chunk's offset over 64.
    pub owner: u32,
    /// How many nodes, values or bytes of trace are published. The top bit is `SEALED`.
    pub filled: AtomicU32,
}

/// The chunk will never change again.
pub const SEALED: u32 = 1 << 31;
/// The bits of `filled` that count.
#[cfg(feature = "std")]
pub const FILLED_MASK: u32 = (1 << 30) - 1;

/// Followed by the executable's path, the working directory, the arguments and the settings.
#[repr(C)]
pub struct ImageRecord {
    pub started_ns: u64,
    pub argument_count: u32,
    pub flags: u32,
}

pub const IMAGE_FROM_LAUNCHER: u32 = 1;
pub const IMAGE_TRACED: u32 = 2;

/// Followed by the event's name and the name that was asked for.
#[repr(C)]
pub struct MetricRecord {
    pub(crate) period: u64,
    pub(crate) frequency: u64,
    pub(crate) quantity: u8,
    /// Zero in version 1, where the quantity implies it.
    pub(crate) unit: u8,
    pub(crate) combine: u8,
    pub(crate) reserved: u8,
    pub(crate) flags: AtomicU32,
}

impl MetricRecord {
    pub fn add_flags(&self, flags: MetricFlags) {
        // Every thread comes here, so write only when there is news.
        if self.flags.load(Relaxed) & flags.bits() != flags.bits() {
            self.flags.fetch_or(flags.bits(), Relaxed);
        }
    }

    pub fn remove_flags(&self, flags: MetricFlags) {
        self.flags.fetch_and(!flags.bits(), Relaxed);
    }
}

/// Followed by the path and the build id.
#[repr(C)]
pub struct ModuleRecord {
    pub load_bias: u64,
    pub start: u64,
    pub end: u64,
    pub file_size: u64,
    pub modified_ns: u64,
    pub flags: u32,
    pub loaded_hash: u32,
}

/// Followed by the text.
#[repr(C)]
pub struct NoteRecord {
    pub time_ns: u64,
    pub kind: u32,
    pub reserved: u32,
}

/// One thread's counters. `Thread`, which the reader makes of it, describes each.
#[derive(Default)]
#[repr(C)]
pub struct ThreadRecord {
    pub samples: AtomicU64,
    pub handler_ns: AtomicU64,
    pub longest_handler_ns: AtomicU64,
    pub in_handler_since_ns: AtomicU64,
    pub latest_ns: AtomicU64,
    pub latest_node: AtomicU32,
    pub(crate) tid: u32,
    pub cpu_ns: AtomicU64,
    pub signals: AtomicU64,
    pub waiting_since_ns: AtomicU64,
    pub partial: AtomicU64,
    pub guessed: AtomicU64,
    pub skipped: AtomicU64,
    pub lost: AtomicU64,
    pub(crate) started_ns: u64,
    pub ended_ns: AtomicU64,
    pub(crate) name: [AtomicU64; 2],
    pub surplus_ns: AtomicU64,
    pub shortfall_ns: AtomicU64,
    pub run_queue_ns: AtomicU64,
    pub(crate) run_queue_source: AtomicU32,
    pub openmp_workers: AtomicU32,
    pub(crate) spare: [u32; 2],
}

stored_enum! {
    /// How a thread's time in the run queue is known.
    RunQueueSource {
        Schedstat = 1,
        /// From the stretches in which it never blocked, so there may have been more.
        Switches = 2,
    }
}

impl ThreadRecord {
    pub fn set_run_queue_source(&self, source: RunQueueSource) {
        self.run_queue_source.store(source as u32, Relaxed);
    }

    /// Takes the kernel's form of a name: at most 15 bytes, padded with zeros.
    pub fn set_name(&self, name: [u8; 16]) {
        let name = u128::from_le_bytes(name);
        self.name[0].store(name as u64, Relaxed);
        self.name[1].store((name >> 64) as u64, Relaxed);
    }
}

/// Followed by a `u64` for each of the image's metrics.
#[repr(C)]
pub struct NodeRecord {
    pub address: u64,
    pub module: u32,
    pub parent: u32,
    pub samples: AtomicU32,
    /// When it last joined the thread's current path, counted from the thread's start.
    pub entered: AtomicU32,
}

/// Followed by encoded trace records.
#[repr(C)]
pub struct TraceStart {
    pub time_us: u64,
}

/// Followed by the function's name and its source file.
#[repr(C)]
pub struct FrameRecord {
    pub first_line: u32,
    pub flags: u32,
}

pub const FRAME_OF_PYTHON: u32 = 1;

/// What one node has of one counted metric.
#[repr(C)]
pub struct ValueRecord {
    pub(crate) value: AtomicU64,
    pub(crate) node: u32,
    pub(crate) metric: u32,
}

impl ValueRecord {
    #[inline]
    pub fn node(&self) -> u32 {
        self.node
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.value.store(value, Relaxed);
    }

    /// For one writer at a time.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub fn add_shared(&self, amount: u64) {
        self.value.fetch_add(amount, Relaxed);
    }
}

/// A process's memory from one instant until the next record's.
#[repr(C)]
pub struct MemoryRecord {
    /// Stored last.
    pub time_ns: AtomicU64,
    pub resident_bytes: AtomicU64,
    /// Live allocations, at their highest and at the end of that time.
    pub most_bytes: AtomicU64,
    pub last_bytes: AtomicU64,
}

// SAFETY: it has no bytes. It is the record of a chunk that holds only strings.
unsafe impl Record for () {}
