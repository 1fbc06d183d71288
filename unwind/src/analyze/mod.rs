//! Rows for code that has no call-frame information, from its instructions.
//!
//! The instructions are run on symbolic values. Whichever way a function goes from a place, its
//! return must find the same frame, so one path is enough and no data is needed to choose it.
//! Unlike a reading of the prologue, this needs no symbols, and is right inside prologues and
//! epilogues too.

mod epilogue;
mod machine;
mod path;
mod prologue;
mod stack_switch;
#[cfg(test)]
mod tests;

use core::ops::Range;

pub(crate) use epilogue::row_from_return;
pub(crate) use prologue::{frame_pointer_offset, possible_starts, reaches, row_from_start};

use crate::arch;
use crate::code::Code;
use crate::instruction::{Flow, Instruction};
use crate::row::Row;

/// In instructions. The unrolled loops of a numerical kernel take thousands.
const MAX_EXTENT: usize = 4096;
const MAX_STUB: usize = 64;

/// The instructions from `address` on, without taking any branch.
fn straight_line(code: Code, mut address: u64) -> impl Iterator<Item = Instruction> {
    let next = move || {
        let instruction = arch::decode(code, address)?;
        address = instruction.next;
        Some(instruction)
    };
    core::iter::from_fn(next)
}

/// The instructions from `pc` on to which its `row` applies as well.
pub(crate) fn extent(row: &Row, code: Code, pc: u64) -> Range<u64> {
    let read = row.registers_read();
    let last = straight_line(code, pc)
        .take(MAX_EXTENT)
        .take_while(|instruction| {
            matches!(instruction.flow, Flow::Next | Flow::Branch(_))
                && instruction.registers_moved() & read == 0
        })
        .last();
    pc..last.map_or(pc, |last| last.next).saturating_add(1)
}

/// The code at `start`, if it is a stub at the bottom of a stack, which makes a call at once and
/// has no return. Also gives the way in which it ends.
pub(crate) fn bottom_stub(code: Code, start: u64) -> Option<(Range<u64>, Flow)> {
    let mut has_called = false;
    for instruction in straight_line(code, start).take(MAX_STUB) {
        match instruction.flow {
            Flow::Call(_) => has_called = true,
            Flow::Next => {}
            Flow::Branch(_) if has_called => {}
            Flow::Branch(_) | Flow::Return => return None,
            end => return has_called.then_some((start..instruction.next, end)),
        }
    }
    None
}
