//! Where compilers' call-frame information is known to be wrong.

use core::ops::Range;

use super::{FRAME_POINTER, decode};
use crate::cfi::Entry;
use crate::code::Code;
use crate::instruction::Flow;
use crate::row::{Cfa, Location, Row};

/// `rax` and `rdx`, which carry an exception to its handler.
const EXCEPTION_REGISTERS: [usize; 2] = [0, 1];
/// `mov rsp, rcx`, with which libgcc moves to the handler's frame.
const STACK_SWITCH: &[u8] = &[0x48, 0x89, 0xcc];
const HAND_OVER_INSTRUCTIONS: usize = 48;

/// Whether a row with no expression can be believed at every instruction.
pub(crate) const TABLES_COVER_PROLOGUES: bool = true;

/// One bit for each register whose saving calls for the checks below.
pub(crate) const UNUSUAL_SAVES: u64 = 1 << EXCEPTION_REGISTERS[0] | 1 << EXCEPTION_REGISTERS[1];

/// The instructions around `pc` at which `entry` can be believed, if it can at `pc`.
///
/// At the end of a function that realigns its stack, gcc's table still finds the saved frame
/// pointer through the frame pointer after that has been restored.
pub(crate) fn trusted_range(entry: &Entry, _code: Code, _pc: u64) -> Option<Range<u64>> {
    match (
        entry.row.cfa,
        entry.row.registers[usize::from(FRAME_POINTER)],
    ) {
        (Cfa::RegisterPlus(..), Location::AtExpression(_)) => None,
        _ => Some(entry.range.clone()),
    }
}

/// Whether the frame at `pc` is being overwritten on the way to an exception's handler. `None` if
/// that can happen nowhere in `row`.
pub(crate) fn is_entering_handler(row: &Row, code: Code, pc: u64) -> Option<bool> {
    can_enter_handler(row).then(|| has_begun_hand_over(code, pc))
}

/// Whether this is the body of a function of libgcc's that may end in an exception's handler. Only
/// those save the registers that carry an exception.
fn can_enter_handler(row: &Row) -> bool {
    let is_saved = |register: usize| matches!(row.registers[register], Location::AtCfa(_));
    matches!(row.cfa, Cfa::RegisterPlus(FRAME_POINTER, _))
        && EXCEPTION_REGISTERS.into_iter().all(is_saved)
}

/// Whether such a function has begun to copy the handler's registers and return address over those
/// that it saved. Between that call and the switch of stacks it makes one more, to a debugger's hook.
fn has_begun_hand_over(code: Code, mut pc: u64) -> bool {
    let mut calls = 0;
    for _ in 0..HAND_OVER_INSTRUCTIONS {
        if code.from(pc).starts_with(STACK_SWITCH) {
            return calls <= 1;
        }
        match decode(code, pc) {
            Some(instruction) if instruction.flow != Flow::Return => {
                calls += u32::from(matches!(instruction.flow, Flow::Call(_)));
                pc = instruction.next;
            }
            _ => break,
        }
    }
    false
}
