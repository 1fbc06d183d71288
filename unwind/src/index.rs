//! `.eh_frame_hdr`, in the one encoding that linkers write.
//!
//! gimli can search it too, but a miss spends most of its time here, waiting for memory. This search
//! starts where one for nearby code ended, and asks for several entries at once.
//!
//! Its addresses are local ones: see [`Module::local_address`](crate::Module::local_address).

use core::ops::Range;

use crate::arch::prefetch;

/// Version 1; a relative pointer to `.eh_frame`, a count, and a table of offsets, 32 bits each.
const ENCODINGS: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const WAYS: usize = 8;

const HINT_COUNT: usize = 1024;
/// One hint serves this much code, which seldom holds more than `REACH` functions.
const HINTED_BYTES: u64 = 64 << 10;
const REACH: usize = 256;
const ENTRIES_A_LINE: usize = 8;

/// Where in its index each stretch of code was last found. A hint is checked, so any value is valid.
pub(crate) struct Hints([u32; HINT_COUNT]);

#[cfg(test)]
impl Hints {
    pub fn all(position: u32) -> Self {
        Self([position; HINT_COUNT])
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Index<'a> {
    /// Where the index is, which is what its offsets count from.
    base: u64,
    /// From the start of `.eh_frame` to the end of its segment.
    pub eh_frame: &'a [u8],
    /// The offsets of each function and of its entry in `.eh_frame`, in order of address.
    table: &'a [[[u8; 4]; 2]],
}

impl<'a> Index<'a> {
    /// `bytes_from` gives the module's memory from an address on.
    pub fn parse(
        bytes: &'a [u8],
        bytes_from: impl FnOnce(u64) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let [ENCODINGS, eh_frame, count, table @ ..] = bytes.as_chunks().0 else {
            return None;
        };
        let base = bytes.as_ptr() as u64;
        Some(Self {
            base,
            eh_frame: bytes_from(address(base + 4, *eh_frame))?,
            table: table
                .as_chunks()
                .0
                .get(..u32::from_le_bytes(*count) as usize)?,
        })
    }

    /// The offset in `.eh_frame` of the only entry that can cover `pc`.
    pub fn search(&self, pc: u64) -> Option<usize> {
        self.offset_at(self.position(pc, 0..self.table.len()))
    }

    /// As `search`, and quicker for code near some that was searched for before.
    #[inline(always)]
    pub fn search_near(&self, pc: u64, hints: &mut Hints) -> Option<usize> {
        let hint = &mut hints.0[(pc / HINTED_BYTES) as usize % HINT_COUNT];
        let near = (*hint as usize).saturating_sub(REACH)..*hint as usize + REACH;
        let closest = self
            .table
            .as_ptr()
            .wrapping_add(*hint as usize)
            .wrapping_sub(REACH / 4);
        (0..REACH / 2)
            .step_by(ENTRIES_A_LINE)
            .for_each(|entry| prefetch(closest.wrapping_add(entry)));
        let holds_pc = self.is_reached(near.start, pc) & !self.is_reached(near.end, pc);
        let position = self.position(pc, if holds_pc { near } else { 0..self.table.len() });
        *hint = position as u32;
        self.offset_at(position)
    }

    /// The last of `candidates` whose function starts at or before `pc`, or else the first.
    #[inline(always)]
    fn position(&self, pc: u64, candidates: Range<usize>) -> usize {
        let (mut first, mut step) = (candidates.start, candidates.len());
        while step > 1 {
            step = step.div_ceil(WAYS);
            let passed = (1..WAYS).filter(|way| self.is_reached(first + way * step, pc));
            first += passed.count() * step;
        }
        first
    }

    #[inline(always)]
    fn is_reached(&self, position: usize, pc: u64) -> bool {
        (self.table.get(position)).is_some_and(|[start, _]| address(self.base, *start) <= pc)
    }

    #[inline(always)]
    fn offset_at(&self, position: usize) -> Option<usize> {
        let [_, entry] = self.table.get(position)?;
        Some(address(self.base, *entry).wrapping_sub(self.eh_frame.as_ptr() as u64) as usize)
    }
}

fn address(base: u64, offset: [u8; 4]) -> u64 {
    base.wrapping_add_signed(i32::from_le_bytes(offset).into())
}
