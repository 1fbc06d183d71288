//! Code that belongs to no module. It can vanish at any time, so only copies of it are read.

use core::ops::Range;

use crate::cache::mix;
use crate::code::{Code, Text};
use crate::describe::{CodeAddress, Description, signal_trampoline};
use crate::row::{Origin, Row};
use crate::{Memory, analyze, arch};

const WINDOW_BYTES: usize = 512;
/// Room for an instruction on either side of those that a window serves.
const MARGIN_BYTES: u64 = 16;
const PAGE_BYTES: u64 = 4096;
const FINGERPRINT_BYTES: usize = 256;
/// Lower than in a module, as each window costs a system call.
const ANALYSIS_BUDGET: u32 = 1024;

pub(crate) struct Generated<'a, M> {
    memory: &'a mut M,
    window: [u8; WINDOW_BYTES],
    start: u64,
    length: usize,
    /// The addresses of the instructions that `window` serves.
    served: Range<u64>,
}

impl<'a, M: Memory> Generated<'a, M> {
    pub fn new(memory: &'a mut M) -> Self {
        Self {
            memory,
            window: [0; WINDOW_BYTES],
            start: 0,
            length: 0,
            served: 0..0,
        }
    }

    /// A hash of `place` and of the instructions that follow it.
    pub fn fingerprint(&mut self, place: CodeAddress) -> u64 {
        let bytes = self.around(place.pc()).from(place.pc());
        let bytes = bytes.get(..FINGERPRINT_BYTES).unwrap_or(bytes);
        let (words, rest) = bytes.as_chunks();
        let words = words.iter().map(|&word| u64::from_le_bytes(word));
        let parts = words.chain(rest.iter().map(|&byte| byte.into()));
        parts.fold(mix(place.address), |hash, part| {
            mix(hash.rotate_left(29) ^ part)
        })
    }

    /// How to leave the frame at `place`, or `None` if no frame can be there.
    #[inline(never)]
    pub fn describe(&mut self, place: CodeAddress, may_analyze: bool) -> Option<Description> {
        let code = self.around(place.pc());
        if let Some(description) = signal_trampoline(place, code) {
            return Some(description);
        }
        if !place.interrupted && !arch::ends_with_call(code.before(place.pc())) {
            return None;
        }
        let row = may_analyze
            .then(|| analyze::row_from_return(self, place, ANALYSIS_BUDGET))
            .flatten()
            .unwrap_or_else(|| Row::frame_pointer(Origin::GuessElsewhere));
        Some(Description::only_at(place, row))
    }

    fn fill(&mut self, start: u64) {
        self.start = start;
        self.length = self.memory.read_code(start, &mut self.window);
    }
}

impl<M: Memory> Text for Generated<'_, M> {
    fn around(&mut self, address: u64) -> Code<'_> {
        if !self.served.contains(&address) {
            self.fill(address.wrapping_sub(MARGIN_BYTES));
            // The page before may not be mapped.
            if self.length == 0 && address % PAGE_BYTES < MARGIN_BYTES {
                self.fill(address - address % PAGE_BYTES);
            }
            self.served = address
                ..self
                    .start
                    .saturating_add(WINDOW_BYTES as u64 - MARGIN_BYTES);
        }
        let bytes = self.window.get(..self.length).unwrap_or_default();
        Code {
            start: self.start,
            bytes,
        }
    }
}
