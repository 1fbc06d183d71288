//! Keeps a process's profile and its trees' tables under the size limit, by giving up detail in
//! stages. Time is never given up.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::stack::ELIDED;
use crate::{FILE, Problem, warn};

/// The private memory of every thread's table of nodes.
pub(super) static TABLE_BYTES: AtomicU64 = AtomicU64::new(0);

/// A stack that is deeper even when folded stays as it is.
pub(super) const MOST_FOLDED_FRAMES: usize = 1024;

/// How much of the limit is used, in 256ths.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Usage(u64);

impl Usage {
    /// From here on, a stack keeps only the first of each call that it repeats.
    pub const FOLDING: Self = Self(128);
    /// Most new paths end at their nearest known caller.
    pub const RATIONING: Self = Self(160);
    /// Only those near the root are still marked as cut.
    pub const FEW_MARKERS: Self = Self(168);
    /// No path or thread is added.
    pub const FULL: Self = Self(224);

    /// That of the process, were it to take `more` bytes.
    pub fn after(more: u64) -> Self {
        let used = FILE.bytes_without_traces() + TABLE_BYTES.load(Relaxed) + more;
        Self(used * 256 / FILE.size_limit())
    }

    /// One new path or thread in so many samples is still added, so that a hot one gets in however late it comes.
    pub fn ration(self) -> u64 {
        match self < Self::FULL {
            true => 1 << (self.0.saturating_sub(Self::RATIONING.0) / 3),
            false => u64::MAX,
        }
    }
}

#[cold]
pub(super) fn tell_of_folding() {
    let text = "a profile is near its size limit, so recursion is folded into [elided frames] from \
                here on; no time is lost (raise --size-limit)";
    warn(Problem::FoldingRecursion, format_args!("{text}"));
}

#[cold]
pub fn tell_of_size_limit() {
    let text = "a profile is at its size limit, so new call paths are charged to their nearest \
                known caller, and brief new threads to [elided frames]; no time is lost (raise --size-limit)";
    warn(Problem::SizeLimit, format_args!("{text}"));
}

/// Keeps the outermost of each frame that repeats, and the innermost frame, with `ELIDED` in each
/// gap. Every function so keeps its inclusive and exclusive time. Both stacks are innermost first.
pub(super) fn fold_recursion<'f>(frames: &[u64], space: &'f mut [u64]) -> Option<&'f [u64]> {
    let mut start = space.len();
    let mut seen = [0u64; 32];
    for (depth, frame) in frames.iter().enumerate().rev() {
        let hash = frame.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53;
        let (word, bit) = (&mut seen[hash as usize / 64], 1 << (hash % 64));
        let kept = space.get(start..)?;
        let repeats = depth > 0 && *word & bit != 0 && kept.contains(frame);
        *word |= bit;
        if !(repeats && kept.first() == Some(&ELIDED)) {
            start = start.checked_sub(1)?;
            *space.get_mut(start)? = if repeats { ELIDED } else { *frame };
        }
    }
    space.get(start..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_keeps_each_call_once_and_marks_the_gaps() {
        let mut space = [0; 8];
        let folded = fold_recursion(&[2, 4, 3, 2, 3, 3, 2, 2, 1], &mut space);
        assert_eq!(folded.unwrap(), [2, 4, ELIDED, 3, ELIDED, 2, 1]);
        assert_eq!(fold_recursion(&[3, 2, 1], &mut space).unwrap(), [3, 2, 1]);
        assert_eq!(fold_recursion(&[3, 2, 1], &mut space[..2]), None);
    }
}
