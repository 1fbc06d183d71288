//! What a cache miss does: find the best row for an address, from the best source that has one.

use core::ops::Range;

use crate::code::Code;
use crate::instruction::Flow;
use crate::row::{Cfa, Origin, Row};
use crate::{Memory, Module, analyze, arch, cfi};

/// How many instructions one analysis may decode, which takes some tenths of a millisecond.
pub(crate) const ANALYSIS_BUDGET: u32 = 8192;

/// A place in the code at which a frame stands.
#[derive(Clone, Copy)]
pub(crate) struct CodeAddress {
    /// See [`Registers::lookup_address`](crate::Registers::lookup_address).
    pub address: u64,
    pub interrupted: bool,
}

impl CodeAddress {
    /// The instruction at which the frame will go on.
    pub fn pc(self) -> u64 {
        self.address.wrapping_add(u64::from(!self.interrupted))
    }
}

#[derive(Clone)]
pub(crate) struct Description {
    pub row: Row,
    /// The addresses for which `row` holds.
    pub range: Range<u64>,
    /// Whether the return address was put on the stack without a call, so that the frame is at
    /// that address and not before it.
    pub planted: bool,
}

impl Description {
    pub fn only_at(place: CodeAddress, row: Row) -> Self {
        Self {
            row,
            range: place.address..place.address.saturating_add(1),
            planted: false,
        }
    }
}

/// How to leave the frame at `place` in `module`, or `None` if no frame can be there.
#[inline(never)]
pub(crate) fn describe(
    place: CodeAddress,
    module: &Module,
    memory: &mut impl Memory,
) -> Option<Description> {
    let code = module.code_around(place.address)?;
    if let Some(description) = signal_trampoline(place, code) {
        return Some(description);
    }
    if !place.interrupted && !arch::ends_with_call(code.before(place.pc())) {
        let row = planted_return(place, module, code, memory)?;
        return Some(Description {
            planted: true,
            ..Description::only_at(place, row)
        });
    }
    let Some(mut entry) = search_tables(place.address, module, memory) else {
        return Some(without_tables(place, module, code));
    };
    if let Some(is_overwritten) = arch::is_entering_handler(&entry.row, code, place.pc()) {
        if is_overwritten {
            entry.row.origin = Origin::Overwritten;
        }
        return Some(Description::only_at(place, entry.row));
    }
    let range = if place.interrupted {
        arch::trusted_range(&entry, code, place.address)
    } else {
        Some(entry.range.clone())
    };
    Some(match range {
        Some(range) => Description {
            row: entry.row,
            range,
            planted: false,
        },
        None => despite_table(place, entry, code),
    })
}

#[inline(never)]
fn despite_table(place: CodeAddress, entry: cfi::Entry, mut code: Code) -> Description {
    let is_in_prologue = entry.range.start == entry.function_start
        && entry.row.cfa == Cfa::RegisterPlus(arch::STACK_POINTER, arch::CALL_PUSHES_BYTES);
    let row = analyze::row_from_return(&mut code, place, ANALYSIS_BUDGET).or_else(|| {
        let starts = is_in_prologue.then_some(entry.function_start);
        analyze::row_from_start(code, place, &mut starts.into_iter())
    });
    Description::only_at(place, row.unwrap_or(entry.row))
}

fn search_tables(address: u64, module: &Module, memory: &mut impl Memory) -> Option<cfi::Entry> {
    cfi::search_index(module, address)
        .or_else(|| cfi::search_file(module, memory.module_file(module)?, address))
}

#[inline(never)]
fn without_tables(place: CodeAddress, module: &Module, mut code: Code) -> Description {
    let start_up = analyze::bottom_stub(code, module.entry_point());
    if start_up.is_some_and(|(range, _)| range.contains(&place.address)) {
        return Description::only_at(place, Row::root());
    }
    let row = analyze::row_from_return(&mut code, place, ANALYSIS_BUDGET)
        .or_else(|| {
            analyze::row_from_start(code, place, &mut analyze::possible_starts(code, place))
        })
        .unwrap_or_else(|| Row::frame_pointer(Origin::GuessInModule));
    let mut description = Description::only_at(place, row);
    if place.interrupted {
        description.range = analyze::extent(&description.row, code, place.address);
    }
    description
}

/// The kernel's frame is read directly, as not every trampoline has a table that describes it.
pub(crate) fn signal_trampoline(place: CodeAddress, code: Code) -> Option<Description> {
    arch::is_signal_return(code, place.pc()).then(|| Description {
        planted: !place.interrupted,
        ..Description::only_at(place, arch::signal_frame_row())
    })
}

/// A return address that no call left is real only if it was planted. The kernel points it to a
/// signal trampoline, and a library of coroutines to code that ends one and cannot return.
#[inline(never)]
fn planted_return(
    place: CodeAddress,
    module: &Module,
    mut code: Code,
    memory: &mut impl Memory,
) -> Option<Row> {
    if arch::is_end_of_context(code, place.pc()) {
        return Some(Row::root());
    }
    let start = CodeAddress {
        address: place.pc(),
        interrupted: true,
    };
    let ends_coroutine = match search_tables(start.address, module, memory) {
        Some(entry) if entry.row.origin == Origin::SignalFrame => return Some(entry.row),
        Some(entry) if entry.row.is_root() => true,
        Some(entry) if entry.function_start == start.address => {
            analyze::row_from_return(&mut code, start, ANALYSIS_BUDGET).is_none()
        }
        _ => matches!(
            analyze::bottom_stub(code, start.address),
            Some((_, Flow::Trap))
        ),
    };
    ends_coroutine.then(Row::root)
}

/// The module that has code at `place`.
pub(crate) fn module_at(place: CodeAddress, memory: &mut impl Memory) -> Option<Module> {
    let module = memory.module(place.address)?;
    module
        .code_around(place.address)
        .is_some()
        .then_some(module)
}
