//! The outer frames of a deep stack, which seldom change from one sample to the next.
//!
//! They are remembered from an anchor frame to the root, with every word of the stack that led from
//! one to the next. When a walk meets the anchor again and those words are as they were, the rules
//! must give the same frames, so one comparison replaces each step.

use crate::Memory;
use crate::describe::CodeAddress;
use crate::rule::{Frame, Kind};
use crate::slow_path::SlowPath;

const MOST_OUTER_FRAMES: usize = 2048;
/// A shorter walk is not worth it.
const LEAST_DEPTH: usize = 48;
/// The frames inside the anchor may come and go.
pub(crate) const ANCHOR_DEPTH: usize = 8;
/// Remembering costs a second walk, so a stack that keeps changing has one in at most so many.
const MOST_WAITS: u32 = 256;

/// All-zero bytes are a valid, empty one.
#[repr(C)]
pub(crate) struct OuterFrames {
    /// Its `sp` is zero if nothing is remembered.
    anchor: Frame,
    /// A frame's rule uses the frame pointer as the anchor has it.
    needs_anchor_fp: bool,
    waits: u32,
    patience: u32,
    frame_count: usize,
    word_count: usize,
    addresses: [u64; MOST_OUTER_FRAMES],
    /// Each place on the stack, and what it held.
    words: [(u64, u64); 2 * MOST_OUTER_FRAMES],
}

impl OuterFrames {
    pub fn clear(&mut self) {
        self.anchor.sp = 0;
    }

    /// Whether the stack from `frame` to the root is the remembered one.
    #[inline(always)]
    pub fn start_at(&self, frame: Frame, memory: &mut impl Memory) -> bool {
        frame.sp == self.anchor.sp && self.are_unchanged(frame, memory)
    }

    #[inline(never)]
    fn are_unchanged(&self, frame: Frame, memory: &mut impl Memory) -> bool {
        let words = self.words.get(..self.word_count).unwrap_or_default();
        frame.sp != 0
            && frame.address == self.anchor.address
            && (frame.fp == self.anchor.fp || !self.needs_anchor_fp)
            && (words.iter()).all(|(place, word)| memory.read_word(*place) == Some(*word))
    }

    /// The anchor's comes first.
    pub fn addresses(&self) -> &[u64] {
        self.addresses.get(..self.frame_count).unwrap_or_default()
    }

    /// Whether to remember a stack of which `depth` frames had to be walked.
    #[inline(always)]
    pub fn are_due(&mut self, depth: usize) -> bool {
        if depth < LEAST_DEPTH {
            return false;
        }
        self.waits += 1;
        let is_due = self.waits > self.patience;
        if is_due {
            (self.waits, self.patience) = (0, (2 * self.patience + 1).min(MOST_WAITS));
        }
        is_due
    }

    /// Remembers nothing unless compact rules lead all the way from `anchor` to the root.
    pub fn remember(
        &mut self,
        anchor: Frame,
        slow_path: &mut SlowPath,
        memory: &mut impl Memory,
    ) -> Option<()> {
        self.clear();
        (self.frame_count, self.word_count, self.needs_anchor_fp) = (0, 0, false);
        let mut frame = anchor;
        // Where the frame pointer was last restored from. It matters only if a rule uses it.
        let (mut saved_fp, mut has_anchor_fp) = (None, true);
        loop {
            *self.addresses.get_mut(self.frame_count)? = frame.address;
            self.frame_count += 1;
            let mut rule = slow_path.rules.get(frame.address);
            if rule.kind == Kind::Missing {
                let (address, interrupted) = (frame.address, false);
                rule = slow_path.learn_quickly(
                    CodeAddress {
                        address,
                        interrupted,
                    },
                    memory,
                )?;
            }
            if rule.kind == Kind::Root {
                self.anchor = anchor;
                return Some(());
            }
            if rule.kind == Kind::FromFramePointer {
                self.needs_anchor_fp |= has_anchor_fp;
                if let Some(place) = saved_fp.take() {
                    self.add_word(place, memory)?;
                }
            }
            frame = rule.caller(frame, memory)?;
            let (return_address, frame_pointer) = rule.places(frame.sp);
            self.add_word(return_address, memory)?;
            if frame_pointer.is_some() {
                (saved_fp, has_anchor_fp) = (frame_pointer, false);
            }
        }
    }

    fn add_word(&mut self, place: u64, memory: &mut impl Memory) -> Option<()> {
        *self.words.get_mut(self.word_count)? = (place, memory.read_word(place)?);
        self.word_count += 1;
        Some(())
    }
}
