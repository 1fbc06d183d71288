//! Keeps with the profile the names that a JIT compiler gives its code in `/tmp/perf-PID.map`, since
//! that file is on no other node, and its pid will be another process's.
//!
//! What is new in it is copied when a sample meets generated code, and when the process ends.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use hprun_profile::NoteKind;
use hprun_settings::StableHash;
use rustix::fd::OwnedFd;
use rustix::fs::{FileType, Mode, OFlags};

use crate::{FILE, Measurement, Text, sys, warning};

/// A kill loses the names of this much of the run.
const LOOK_INTERVAL_NS: u64 = 50_000_000;
const PART_BYTES: usize = 8 << 10;
/// Bounds the pause of one sample.
const MOST_PARTS_A_SAMPLE: usize = 32;
const MOST_BYTES: u64 = 32 << 20;
/// A file's time is coarser than the clock.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;

static IS_BUSY: AtomicBool = AtomicBool::new(false);
/// Zero until a sample has met generated code.
static NEXT_LOOK_NS: AtomicU64 = AtomicU64::new(0);
/// How far the file is copied, and a hash of the bytes just before there.
static OFFSET: AtomicU64 = AtomicU64::new(0);
static TAIL_HASH: AtomicU64 = AtomicU64::new(0);
static KEPT_BYTES: AtomicU64 = AtomicU64::new(0);

/// The child of a fork has a profile and a pid of its own.
pub(crate) fn forget_code_names() {
    IS_BUSY.store(false, Relaxed);
    for counter in [&NEXT_LOOK_NS, &OFFSET, &KEPT_BYTES] {
        counter.store(0, Relaxed);
    }
}

#[cold]
#[inline(never)]
pub(super) fn meet_generated_code() {
    let now_ns = sys::monotonic_ns();
    if now_ns >= NEXT_LOOK_NS.load(Relaxed) {
        NEXT_LOOK_NS.store(now_ns + LOOK_INTERVAL_NS, Relaxed);
        copy(MOST_PARTS_A_SAMPLE);
    }
}

/// For when the process exits or calls exec.
pub fn keep_code_names() {
    if NEXT_LOOK_NS.load(Relaxed) != 0 {
        copy(usize::MAX);
    }
}

fn copy(most_parts: usize) {
    if !IS_BUSY.swap(true, Acquire) {
        copy_alone(most_parts);
        IS_BUSY.store(false, Release);
    }
}

#[inline(never)]
fn copy_alone(most_parts: usize) -> Option<()> {
    let (image, file) = (Measurement::current()?.image, open()?);
    let mut offset = OFFSET.load(Relaxed);
    // The JVM writes the whole file anew.
    if offset != 0 && tail_hash(&file, offset) != TAIL_HASH.load(Relaxed) {
        FILE.add_code_names(image, b"\n").ok()?;
        offset = 0;
    }
    let mut buffer = [0; PART_BYTES];
    for _ in 0..most_parts {
        let length = rustix::io::pread(&file, &mut buffer, offset).unwrap_or(0);
        if length == 0 || KEPT_BYTES.load(Relaxed) >= MOST_BYTES {
            break;
        }
        if let Err(error) = FILE.add_code_names(image, &buffer[..length]) {
            warning::cannot_write(error);
            break;
        }
        offset += length as u64;
        if KEPT_BYTES.fetch_add(length as u64, Relaxed) + length as u64 >= MOST_BYTES {
            let text = b"only the first 32 MB of names of generated code are kept, so later code may be misnamed";
            let _ = FILE.add_note(NoteKind::Loss, text);
        }
    }
    OFFSET.store(offset, Relaxed);
    TAIL_HASH.store(tail_hash(&file, offset), Relaxed);
    Some(())
}

/// `None` as well for a file that another user or an earlier process left there.
fn open() -> Option<OwnedFd> {
    let path = Text::<32>::of(b"", format_args!("/tmp/perf-{}.map", sys::pid()));
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = rustix::fs::open(path.as_c_str(), flags, Mode::empty()).ok()?;
    let status = rustix::fs::fstat(&file).ok()?;
    let written_ns = status.st_mtime as u64 * 1_000_000_000 + status.st_mtime_nsec;
    let is_ours = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
        && status.st_uid == rustix::process::geteuid().as_raw()
        && written_ns + CLOCK_SLACK_NS >= FILE.header()?.started_ns();
    is_ours.then_some(file)
}

fn tail_hash(file: &OwnedFd, end: u64) -> u64 {
    let mut tail = [0; 256];
    let wanted = end.min(tail.len() as u64);
    let length = rustix::io::pread(file, &mut tail[..wanted as usize], end - wanted);
    StableHash::default()
        .with(&tail[..length.unwrap_or(0)])
        .value()
}
