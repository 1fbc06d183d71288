//! What a cache miss does: find the best row for an address, from the best source that has one.

use core::ops::Range;

use crate::code::Code;
use crate::row::{Origin, Row};
use crate::{Memory, Module, arch, cfi};

/// The longest call instruction on any architecture, prefixes aside.
const CALL_LENGTH: usize = 8;

/// A place in the code at which a frame stands.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// See [`Registers::lookup_address`](crate::Registers::lookup_address).
    pub address: u64,
    pub interrupted: bool,
}

impl Place {
    /// The instruction at which the frame will go on.
    pub fn pc(self) -> u64 {
        self.address.wrapping_add(u64::from(!self.interrupted))
    }
}

#[derive(Clone)]
pub(crate) struct Description {
    pub row: Row,
    /// The addresses for which `row` may be cached. Empty for code that may be rewritten.
    pub range: Range<u64>,
    /// Whether the return address was put on the stack without a call, so that the frame is at
    /// that address and not before it.
    pub planted: bool,
}

impl Description {
    fn only_at(place: Place, row: Row) -> Self {
        Self {
            row,
            range: place.address..place.address.saturating_add(1),
            planted: false,
        }
    }
}

/// How to leave the frame at `place`, or `None` if no frame can be there.
#[inline(never)]
pub(crate) fn describe(place: Place, memory: &mut impl Memory) -> Option<Description> {
    if let Some(module) = memory.module(place.pc())
        && let Some(code) = module.code_around(place.address)
    {
        return in_module(place, &module, code, memory);
    }
    outside_modules(place, memory)
}

fn in_module(
    place: Place,
    module: &Module,
    code: Code,
    memory: &mut impl Memory,
) -> Option<Description> {
    if let Some(description) = signal_trampoline(place, code) {
        return Some(description);
    }
    if !place.interrupted && !arch::ends_with_call(code.before(place.pc())) {
        return planted_return(place, module, memory);
    }
    if let Some(entry) = search_tables(place.address, module, memory) {
        return Some(Description {
            row: entry.row,
            range: entry.range,
            planted: false,
        });
    }
    let row = if place.address.wrapping_sub(module.entry_point()) < 96 && !place.interrupted {
        Row::root()
    } else {
        Row::frame_pointer(Origin::GuessInModule)
    };
    Some(Description::only_at(place, row))
}

fn search_tables(address: u64, module: &Module, memory: &mut impl Memory) -> Option<cfi::Entry> {
    cfi::search_index(module, address)
        .or_else(|| cfi::search_file(module, memory.module_file(module)?, address))
}

/// The kernel's frame is read directly, as not every trampoline has a table that describes it.
fn signal_trampoline(place: Place, code: Code) -> Option<Description> {
    arch::is_signal_return(code.from(place.pc())).then(|| Description {
        planted: !place.interrupted,
        ..Description::only_at(place, arch::signal_frame_row())
    })
}

/// A return address that no call left is real only if it was planted: `makecontext` points it to
/// the start of the function that ends the coroutine, and the kernel to a signal trampoline.
fn planted_return(place: Place, module: &Module, memory: &mut impl Memory) -> Option<Description> {
    let entry = search_tables(place.pc(), module, memory)?;
    let row = match entry.row.origin {
        Origin::SignalFrame => entry.row,
        _ if entry.function_start == place.pc() => Row::root(),
        _ => return None,
    };
    Some(Description {
        planted: true,
        ..Description::only_at(place, row)
    })
}

fn outside_modules(place: Place, memory: &mut impl Memory) -> Option<Description> {
    if !place.interrupted {
        let mut call = [0; CALL_LENGTH];
        let length = memory.read_code(place.pc().wrapping_sub(CALL_LENGTH as u64), &mut call);
        if length != CALL_LENGTH || !arch::ends_with_call(&call) {
            return None;
        }
    }
    Some(Description {
        row: Row::frame_pointer(Origin::GuessElsewhere),
        range: 0..0,
        planted: false,
    })
}
