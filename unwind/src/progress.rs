//! The state of a walk that its fast loop does not need, and the checks on its unusual steps.

use crate::arch::FRAME_POINTER;
use crate::describe::CodeAddress;
use crate::row::{Cfa, Location, Origin, Row};
use crate::rule::Frame;
use crate::{Break, Registers};

/// How many steps of a walk may fail to move up a stack, as a change to another stack may. Every
/// other step reads a higher word than the one before, so a walk always ends.
const MAX_IRREGULAR_STEPS: u32 = 32;
/// A frame pointer that is further than this above the stack pointer is taken for garbage.
const MAX_GUESSED_FRAME_BYTES: u64 = 1 << 20;
/// The lookup address of the return address 0, with which some runtimes mark a first frame.
const NULL_RETURN: u64 = u64::MAX;

pub(crate) struct Progress<'a> {
    /// Borrowed, since a copy would call libc's `memcpy`, which is seldom in the caches.
    innermost: &'a Registers,
    moved_anchor: Option<Registers>,
    pub anchor_depth: usize,
    pub has_second_opinion: bool,
    irregular_steps: u32,
    /// The depth of the latest frame that was reached by a guess, and the reason to give if it is bad.
    latest_guess: Option<(usize, Break)>,
    guessed: bool,
}

impl<'a> Progress<'a> {
    #[inline(always)]
    pub fn new(registers: &'a Registers) -> Self {
        Self {
            innermost: registers,
            moved_anchor: None,
            anchor_depth: 0,
            irregular_steps: 0,
            latest_guess: None,
            guessed: false,
            has_second_opinion: false,
        }
    }

    /// The latest frame for which all registers were recovered.
    #[inline(always)]
    pub fn anchor(&self) -> &Registers {
        self.moved_anchor.as_ref().unwrap_or(self.innermost)
    }

    /// Where `frame`, which is at `depth`, stands.
    #[inline(always)]
    pub fn place_of(&self, frame: Frame, depth: usize) -> CodeAddress {
        CodeAddress {
            address: frame.address,
            interrupted: depth == self.anchor_depth && self.anchor().is_interrupted(),
        }
    }

    pub fn move_anchor(&mut self, registers: Registers, depth: usize) {
        self.moved_anchor = Some(registers);
        self.anchor_depth = depth;
    }

    /// Checks the step by `row` from `frame`, which is at `depth`, to `caller`.
    pub fn accept(
        &mut self,
        row: &Row,
        frame: Frame,
        depth: usize,
        caller: &Registers,
    ) -> Result<Frame, Break> {
        let next = Frame::of(caller);
        if let Some(reason) = row.reason_for_guess() {
            let is_near =
                frame.sp == 0 || frame.fp.wrapping_sub(frame.sp) < MAX_GUESSED_FRAME_BYTES;
            let uses_frame_pointer = matches!(row.cfa, Cfa::RegisterPlus(FRAME_POINTER, _));
            if uses_frame_pointer && !(is_near && frame.fp.is_multiple_of(8)) {
                return Err(reason);
            }
            self.guessed |= self.latest_guess.is_some();
            self.latest_guess = Some((depth + 1, reason));
        }
        let moves_up = if next.sp == 0 {
            next.fp > frame.fp
        } else {
            next.sp > frame.sp
        };
        let reads_stack =
            row.origin == Origin::SignalFrame || matches!(row.return_address, Location::AtCfa(_));
        if !(moves_up && reads_stack) {
            self.irregular_steps += 1;
        }
        if self.irregular_steps > MAX_IRREGULAR_STEPS {
            return Err(Break::NoProgress);
        }
        Ok(next)
    }

    /// How the walk ends when `frame` turns out not to be one.
    pub fn reject(&mut self, frame: Frame, depth: usize) -> Option<Break> {
        match self.latest_guess.take_if(|guess| guess.0 == depth) {
            Some((_, reason)) => Some(reason),
            // A wrong table for the innermost frame finds a 0 more often than anything else.
            None if frame.address == NULL_RETURN && (depth > 1 || frame.fp == 0) => None,
            None => Some(Break::BadReturnAddress),
        }
    }

    #[inline(always)]
    pub fn guessed(&self) -> bool {
        self.guessed || self.latest_guess.is_some()
    }
}
