//! The rules of the previous walk, in order. Empty when all bytes are zero.
//!
//! Between samples the program pushes both the rule cache and its outer frames out of the
//! processor's caches, and a plain walk waits for each in turn: the return address leads to the
//! rule, and the rule to the next return address. But most frames are as they were last time. With
//! the rule already at hand, the return address only confirms it, and the processor fetches many
//! frames at once.

use crate::arch::prefetch;
use crate::cache::RuleCache;
use crate::rule::{Frame, Kind, Rule};

/// Frames beyond this many are looked up in the rule cache alone.
const MAX_FRAMES: usize = 320;
const PREFETCHED_FRAMES: usize = 64;

#[derive(Clone, Copy)]
struct Visit {
    sp: u64,
    address: u64,
    rule: Rule,
}

#[repr(C)]
pub(crate) struct PreviousWalk {
    length: usize,
    /// Whether the previous walk wrote the second of `visits`.
    is_swapped: bool,
    visits: [[Visit; MAX_FRAMES]; 2],
}

/// Follows the previous walk, and records this one for the next.
pub(crate) struct Follower<'a> {
    ahead: &'a [Visit],
    free: core::slice::IterMut<'a, Visit>,
    length: &'a mut usize,
}

impl PreviousWalk {
    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Starts to load the stack where the previous walk found return addresses.
    #[inline(always)]
    pub fn prefetch(&self) {
        let previous = &self.visits[usize::from(self.is_swapped)];
        for visit in &previous[..self.length.min(PREFETCHED_FRAMES)] {
            prefetch(visit.sp.wrapping_sub(8) as *const u64);
        }
    }

    #[inline(always)]
    pub fn follow(&mut self) -> Follower<'_> {
        let [first, second] = &mut self.visits;
        let (previous, next) = if self.is_swapped {
            (second, first)
        } else {
            (first, second)
        };
        self.is_swapped = !self.is_swapped;
        Follower {
            ahead: previous.get(..self.length).unwrap_or_default(),
            free: next.iter_mut(),
            length: &mut self.length,
        }
    }
}

impl Follower<'_> {
    /// The rule for `frame`, which has made a call.
    #[inline(always)]
    pub fn rule(&mut self, frame: Frame, cache: &RuleCache) -> Rule {
        let rule = loop {
            match self.ahead {
                [visit, rest @ ..] if visit.address == frame.address => {
                    self.ahead = rest;
                    break visit.rule;
                }
                [visit, rest @ ..] if visit.sp <= frame.sp => self.ahead = rest,
                _ => break cache.get(frame.address),
            }
        };
        if rule.kind != Kind::Missing
            && let Some(visit) = self.free.next()
        {
            *visit = Visit {
                sp: frame.sp,
                address: frame.address,
                rule,
            };
        }
        rule
    }
}

impl Drop for Follower<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.length = MAX_FRAMES - self.free.len();
    }
}
