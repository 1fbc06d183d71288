//! Where compilers' call-frame information is known to be wrong.

use core::ops::Range;

use super::patterns::word;
use super::{BLOCK_BYTES, decode};
use crate::cfi::Entry;
use crate::code::Code;
use crate::row::{Cfa, Row};

/// How long a prologue or an epilogue can go on after it has moved the stack.
const REACH_BYTES: u64 = 96;
/// `stp x8, x9, [sp, #-208]!`. Before it, the table of glibc's resolver of lazy binding knows
/// nothing of what the PLT pushed.
const RESOLVER_PROLOGUE: u32 = 0xa9b3_27e8;

/// Whether a row with no expression can be believed at every instruction.
pub(crate) const TABLES_COVER_PROLOGUES: bool = false;

/// One bit for each register whose saving calls for the checks below.
pub(crate) const UNUSUAL_SAVES: u64 = 0;

/// The instructions around `pc` at which `entry` can be believed, if it can at `pc`.
///
/// LLVM before 15 describes a prologue only at its end, and an epilogue not at all. That shows as an
/// instruction that changes the frame's register without ending the row.
pub(crate) fn trusted_range(entry: &Entry, code: Code, pc: u64) -> Option<Range<u64>> {
    if word(code, pc, 1) == Some(RESOLVER_PROLOGUE) {
        return None;
    }
    let (Cfa::RegisterPlus(base, _), Range { start, end }) = (entry.row.cfa, &entry.range) else {
        return Some(entry.range.clone());
    };
    let block_start = pc - pc % BLOCK_BYTES;
    let block = block_start.max(*start)..block_start.saturating_add(BLOCK_BYTES).min(*end);
    let earlier = block.start.saturating_sub(REACH_BYTES).max(*start)..block.end.saturating_sub(4);
    let mut instructions = earlier
        .step_by(4)
        .filter_map(|address| decode(code, address));
    let is_stale = instructions.any(|instruction| instruction.registers_written() & 1 << base != 0);
    (!is_stale).then_some(block)
}

/// libgcc's way into an exception's handler shares its epilogue with a plain return here, and is not
/// recognised.
pub(crate) fn is_entering_handler(_row: &Row, _code: Code, _pc: u64) -> Option<bool> {
    None
}
