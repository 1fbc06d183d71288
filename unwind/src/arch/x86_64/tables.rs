//! Where compilers' call-frame information is known to be wrong.

use core::ops::Range;

use super::FRAME_POINTER;
use crate::cfi::Entry;
use crate::code::Code;
use crate::row::{Cfa, Location};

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
