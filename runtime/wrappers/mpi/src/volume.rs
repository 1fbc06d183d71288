//! The bytes of a collective: what this rank contributes, or for a scatter what it gets.
//!
//! MPI ignores some arguments on ranks other than the root, on one side of an intercommunicator, and
//! beside `MPI_IN_PLACE`. Those may hold anything, so they are not read.

use crate::call::Call;
use crate::functions::{Layout, Volume};
use crate::library::Membership;

/// `None` if this rank moves no data of its own.
///
/// # Safety
/// The call is a collective of this volume, and has succeeded.
pub unsafe fn bytes(call: &Call, volume: Volume, members: Membership) -> Option<u64> {
    let root = call.int(call.arity().saturating_sub(2));
    let is_in_place = |buffer: usize| call.arguments[buffer] == call.abi().in_place;
    let own_block = members.rank as usize..members.rank as usize + 1;
    let first_blocks = |count: i32| 0..count.max(0) as usize;
    // SAFETY: each arm reads only what the standard says that this rank's call uses.
    unsafe {
        Some(match volume {
            Volume::Nothing => return None,
            Volume::Elements { has_root: true, .. } if root == call.abi().null_rank => return None,
            Volume::Elements { count, .. } => call.buffer_bytes(count),
            Volume::Gather { has_root: true, .. } | Volume::Scatter(_) if root < 0 => return None,
            Volume::Gather { layout, has_root } => match is_in_place(0) {
                true if has_root && root != members.rank => return None,
                true => blocks(call, 4, layout, own_block),
                false => call.buffer_bytes(1),
            },
            Volume::Scatter(layout) => {
                let received = 3 + usize::from(layout != Layout::Uniform);
                match is_in_place(received) {
                    true if root != members.rank => return None,
                    true => blocks(call, 1, layout, own_block),
                    false => call.buffer_bytes(received + 1),
                }
            }
            Volume::AllToAll(layout) => {
                let received = 4 + usize::from(layout != Layout::Uniform);
                let counts = if is_in_place(0) { received } else { 1 };
                blocks(call, counts, layout, first_blocks(members.peers))
            }
            Volume::ToNeighbors(layout) => {
                let communicator = call.handle(call.arity() - 1);
                let neighbors = call.library().neighbors(communicator, members.rank);
                neighbors.fold(0, |sum: u64, block| {
                    sum.saturating_add(blocks(call, 1, layout, block..block + 1))
                })
            }
            Volume::ReduceScatter(Layout::Uniform) => {
                call.buffer_bytes(2).saturating_mul(members.size as u64)
            }
            Volume::ReduceScatter(_) => {
                call.bytes(sum(call, 2, first_blocks(members.size)), call.handle(3))
            }
        })
    }
}

/// # Safety
/// The call has used these blocks of the buffer whose count or counts are at `position`.
unsafe fn blocks(
    call: &Call,
    position: usize,
    layout: Layout,
    blocks: core::ops::Range<usize>,
) -> u64 {
    let datatype = position + 2;
    // SAFETY: the caller's promise.
    unsafe {
        match layout {
            _ if blocks.is_empty() => 0,
            Layout::Uniform => call
                .buffer_bytes(position)
                .saturating_mul(blocks.len() as u64),
            Layout::Vector => call.bytes(sum(call, position, blocks), call.handle(datatype)),
            Layout::Typed => blocks.fold(0, |bytes: u64, index| {
                let datatype = call.abi().handle_in(call.arguments[datatype], index);
                bytes.saturating_add(call.bytes(call.count_in(position, index), datatype))
            }),
        }
    }
}

/// # Safety
/// The argument points to counts with these indices.
unsafe fn sum(call: &Call, position: usize, indices: core::ops::Range<usize>) -> i64 {
    indices.fold(0, |sum, index| {
        // SAFETY: the caller's promise.
        sum.saturating_add(unsafe { call.count_in(position, index) })
    })
}
