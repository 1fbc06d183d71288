//! Keeps with the profile the names that a JIT compiler gives its code, since they are on no other
//! node and end with the process.
//!
//! A compiler tells them in a perf map, a jitdump or the list that it keeps for gdb. All become lines
//! of a perf map. What is new is copied when a sample meets generated code that none has met before,
//! so a kill loses next to nothing, and code that has settled costs next to nothing.
//!
//! Memory is read only through `/proc/self/mem`, where what the compiler has just freed is an error
//! and no fault.

mod gdb_list;
mod jitdump;
mod object;
mod perf_map;
mod writer;

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};

use super::maps;
use crate::Measurement;
use crate::sys::{self, CpuClock, THIS_THREAD};
use gdb_list::GdbLists;
use jitdump::Jitdump;
use perf_map::PerfMap;
use writer::{NameWriter, Owner};

/// For names that come late, or for code that has replaced other code.
const LONGEST_INTERVAL_NS: u64 = 1_000_000_000;
const SHORTEST_INTERVAL_NS: u64 = 1_000_000;
/// Bounds the pause of one sample.
const MOST_BYTES_A_SAMPLE: u64 = 128 << 10;
/// Searches for a jitdump or a list take at most one part in this many of the time.
const SEARCH_SHARE: u64 = 200;
const STRETCH_BYTES: u64 = 64;

/// A bit for each stretch of generated code that had been met by the latest copy. Far ones share one.
static MET: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
/// Zero until a sample has met generated code.
static LAST_COPY_NS: AtomicU64 = AtomicU64::new(0);
static NEXT_COPY_NS: AtomicU64 = AtomicU64::new(0);
static SHARED: Shared = Shared {
    is_busy: AtomicBool::new(false),
    sources: UnsafeCell::new(Sources::new()),
};

struct Shared {
    is_busy: AtomicBool,
    sources: UnsafeCell<Sources>,
}

// SAFETY: only `with_sources` reaches `sources`, for the one thread that has set `is_busy`.
unsafe impl Sync for Shared {}

/// Does nothing while another thread is at it.
fn with_sources(action: impl FnOnce(&mut Sources)) {
    if !SHARED.is_busy.swap(true, Acquire) {
        // SAFETY: this thread has set `is_busy`.
        action(unsafe { &mut *SHARED.sources.get() });
        SHARED.is_busy.store(false, Release);
    }
}

/// The child of a fork has a profile and a pid of its own.
pub(crate) fn forget_code_names() {
    writer::forget_kept_bytes();
    if LAST_COPY_NS.swap(0, Relaxed) != 0 {
        MET.iter().for_each(|word| word.store(0, Relaxed));
        SHARED.is_busy.store(false, Relaxed);
        with_sources(|sources| *sources = Sources::new());
    }
}

#[cold]
#[inline(never)]
pub(super) fn meet_generated_code(address: u64) {
    let stretch = address / STRETCH_BYTES;
    let word = &MET[(stretch / 64 + (stretch >> 16) * 37) as usize % MET.len()];
    let bit = 1 << (stretch % 64);
    let (is_new, now_ns) = (word.load(Relaxed) & bit == 0, sys::monotonic_ns());
    let due_ns = match is_new {
        true => LAST_COPY_NS.load(Relaxed) + SHORTEST_INTERVAL_NS,
        false => NEXT_COPY_NS.load(Relaxed),
    };
    if now_ns < due_ns {
        return;
    }
    LAST_COPY_NS.store(now_ns, Relaxed);
    with_sources(|sources| {
        word.fetch_or(bit, Relaxed);
        sources.wants_search |= is_new;
        let is_done = sources.copy(now_ns, MOST_BYTES_A_SAMPLE) == Some(true);
        let next_ns = match (is_done, sources.wants_search) {
            (false, _) => now_ns + 10 * SHORTEST_INTERVAL_NS,
            (true, true) => sources.next_search_ns.min(now_ns + LONGEST_INTERVAL_NS),
            (true, false) => now_ns + LONGEST_INTERVAL_NS,
        };
        NEXT_COPY_NS.store(next_ns, Relaxed);
    });
}

/// For when the process exits or calls exec.
pub fn keep_code_names() {
    if LAST_COPY_NS.load(Relaxed) != 0 {
        with_sources(|sources| _ = sources.copy(u64::MAX, u64::MAX));
    }
}

/// Keeps the symbols of a module whose file `hpprof` will not be able to open.
#[inline(never)]
pub(super) fn keep_module_names(module: u32, file: &OwnedFd, bytes: u64) {
    let mut names = NameWriter::new(Owner::Module(module), u64::MAX);
    object::copy_symbols(file, 0, bytes, &mut names);
}

struct Sources {
    perf_map: PerfMap,
    jitdump: Jitdump,
    gdb_lists: GdbLists,
    /// New code has been met since the last search.
    wants_search: bool,
    next_search_ns: u64,
}

impl Sources {
    const fn new() -> Self {
        Self {
            perf_map: PerfMap::new(),
            jitdump: Jitdump::new(),
            gdb_lists: GdbLists::new(),
            wants_search: false,
            next_search_ns: 0,
        }
    }

    /// Returns whether all that is new was copied.
    #[inline(never)]
    fn copy(&mut self, now_ns: u64, most_bytes: u64) -> Option<bool> {
        if self.wants_search && now_ns >= self.next_search_ns {
            let before_ns = CpuClock::Exact.read(THIS_THREAD);
            self.search();
            let cost_ns = CpuClock::Exact.read(THIS_THREAD).saturating_sub(before_ns);
            self.next_search_ns = sys::monotonic_ns() + SEARCH_SHARE * cost_ns;
            self.wants_search = false;
        }
        let mut names = NameWriter::new(Owner::Image(Measurement::current()?.image), most_bytes);
        // Of two names for one function the later counts, and a jitdump's has a line.
        self.gdb_lists.copy(&mut names);
        self.perf_map.copy(&mut names);
        self.jitdump.copy(&mut names);
        Some(!names.has_had_its_turn())
    }

    #[inline(never)]
    fn search(&mut self) {
        let mut search = gdb_list::Search::begin();
        maps::visit(&mut |mapping| {
            self.jitdump.consider(mapping.path);
            if let Some(search) = &mut search {
                search.consider(mapping, &mut self.gdb_lists);
            }
            true
        });
    }
}

/// `None` unless it is a regular file. Returns its status too.
fn open_regular(path: &core::ffi::CStr) -> Option<(OwnedFd, rustix::fs::Stat)> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = rustix::fs::open(path, flags, Mode::empty()).ok()?;
    let status = rustix::fs::fstat(&file).ok()?;
    let kind = rustix::fs::FileType::from_raw_mode(status.st_mode);
    kind.is_file().then_some((file, status))
}

/// As much as is there.
fn read_at<'b>(file: &OwnedFd, offset: u64, buffer: &'b mut [u8]) -> &'b [u8] {
    let length = rustix::io::pread(file, &mut *buffer, offset).unwrap_or(0);
    buffer.get(..length).unwrap_or_default()
}

fn words_at<const N: usize>(file: &OwnedFd, offset: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    let is_whole = read_at(file, offset, bytes.as_flattened_mut()).len() == 8 * N;
    is_whole.then(|| bytes.map(u64::from_le_bytes))
}

/// A C string, or as much of it as fits.
fn string_at<'b>(file: &OwnedFd, offset: u64, buffer: &'b mut [u8]) -> &'b [u8] {
    let mut parts = read_at(file, offset, buffer).split(|byte| *byte == 0);
    parts.next().unwrap_or_default()
}
