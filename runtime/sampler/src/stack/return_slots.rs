//! Finds where in the stack each return address lies, by watching what a walk reads.

use hprun_unwind::{Memory, Module, Registers};

use super::memory::ProcessMemory;
use super::{StackBounds, Walker};

const MOST_READS: usize = 256;
/// A return address may be signed in its top bits.
const ADDRESS_BITS: u64 = u64::MAX >> 16;

struct Watched<'a> {
    memory: ProcessMemory<'a>,
    count: usize,
    /// Addresses and what they held.
    reads: [(u64, u64); MOST_READS],
}

impl Memory for Watched<'_> {
    fn read_word(&mut self, address: u64) -> Option<u64> {
        let word = self.memory.read_word(address)?;
        if let Some(read) = self.reads.get_mut(self.count) {
            *read = (address, word & ADDRESS_BITS);
            self.count += 1;
        }
        Some(word)
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.memory.module(address)
    }

    fn module_file(&mut self, module: &Module) -> Option<&[u8]> {
        self.memory.module_file(module)
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.memory.read_code(address, buffer)
    }
}

impl Walker {
    /// The innermost of them, as far as they lie in the thread's own stack and fit into `room`, and
    /// whether those are all. It follows a walk from the same registers.
    #[inline(never)]
    pub fn return_slots<'a>(
        &mut self,
        registers: &Registers,
        bounds: StackBounds,
        room: &'a mut [u64],
    ) -> (&'a [u64], bool) {
        let sp = registers.sp();
        if bounds.readable_above(sp) != bounds.bytes_above(sp) {
            return (&[], false);
        }
        let mut watched = Watched {
            memory: ProcessMemory::new(bounds, sp, &mut self.modules),
            count: 0,
            reads: [(0, 0); MOST_READS],
        };
        let mut depth = 0usize;
        self.unwinder.walk(registers, &mut watched, |address| {
            if let Some(place) = room.get_mut(depth.wrapping_sub(1)) {
                *place = address + 1;
            }
            depth += 1;
        });
        let is_in_stack =
            |at: u64| at.is_multiple_of(8) && at.wrapping_sub(sp) < bounds.bytes_above(sp);
        let mut reads = watched.reads[..watched.count].iter();
        let mut count = 0;
        for place in room.iter_mut().take(depth - 1) {
            match reads.find(|(at, word)| word == place && is_in_stack(*at)) {
                Some((slot, _)) => *place = *slot,
                None => break,
            }
            count += 1;
        }
        (&room[..count], count == depth - 1)
    }
}
