//! `/tmp/perf-PID.map`, which Node.js and the JVM write when asked.

use hprun_settings::StableHash;
use rustix::fd::OwnedFd;

use super::writer::{NameWriter, PART_BYTES};
use super::{open_regular, read_at};
use crate::{FILE, Text, sys};

/// A file's time is coarser than the clock.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;

pub struct PerfMap {
    /// How far the file is copied, and a hash of the bytes just before there.
    offset: u64,
    tail_hash: u64,
}

impl PerfMap {
    pub const fn new() -> Self {
        Self {
            offset: 0,
            tail_hash: 0,
        }
    }

    #[inline(never)]
    pub fn copy(&mut self, names: &mut NameWriter) -> Option<()> {
        let file = open()?;
        // The JVM writes the whole file anew.
        if tail_hash(&file, self.offset) != self.tail_hash {
            self.offset = 0;
        }
        let mut buffer = [0; PART_BYTES];
        while names.wants_more() {
            let part = read_at(&file, self.offset, &mut buffer);
            // The compiler may be in the middle of the last line.
            let lines = match part.iter().rposition(|byte| *byte == b'\n') {
                Some(last) => &part[..=last],
                None if part.len() == PART_BYTES => part,
                None => break,
            };
            names.add_lines(lines);
            self.offset += lines.len() as u64;
        }
        self.tail_hash = tail_hash(&file, self.offset);
        Some(())
    }
}

/// `None` as well for a file that another user or an earlier process left there.
fn open() -> Option<OwnedFd> {
    let path = Text::<32>::of(b"", format_args!("/tmp/perf-{}.map", sys::pid()));
    let (file, status) = open_regular(path.as_c_str())?;
    let written_ns = status.st_mtime as u64 * 1_000_000_000 + status.st_mtime_nsec;
    let is_ours = status.st_uid == rustix::process::geteuid().as_raw()
        && written_ns + CLOCK_SLACK_NS >= FILE.header()?.started_ns();
    is_ours.then_some(file)
}

fn tail_hash(file: &OwnedFd, end: u64) -> u64 {
    let mut buffer = [0; 256];
    let wanted = end.min(buffer.len() as u64);
    let tail = read_at(file, end - wanted, &mut buffer[..wanted as usize]);
    StableHash::default().with(tail).value()
}
