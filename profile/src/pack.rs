//! Packs: files that hold the whole profiles of many brief processes, end to end.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use crate::{Header, Phase};

/// How a pack's name ends. `PACK/OFFSET` then names one profile in it.
pub const PACK_SUFFIX: &str = ".pack.hprun";

const LONGEST_BRIEF_NS: u64 = 10_000_000_000;
const MOST_BRIEF_BYTES: u64 = 1 << 20;

impl Header {
    /// Whether the process has exited, and did so soon.
    pub fn is_brief(&self) -> bool {
        self.phase() == Some(Phase::Exited)
            && self.ended_ns.load(Relaxed).saturating_sub(self.started_ns) < LONGEST_BRIEF_NS
            && self.length() <= MOST_BRIEF_BYTES
    }

    /// Of the header and the published chunks.
    pub fn length(&self) -> u64 {
        self.length.load(Relaxed)
    }

    /// Each node has its own pack, since appending from several is not atomic on NFS.
    pub fn pack_name(&self) -> impl fmt::Display {
        fmt::from_fn(|out| write!(out, "brief-{}{PACK_SUFFIX}", self.identity.node()))
    }
}
