//! The quick way from `.eh_frame` to a [`Rule`], for the entries that compilers write for plain
//! functions. Whatever it does not know, it leaves to gimli.
//!
//! A miss runs on cold caches, so its cost is the amount of code and data that it touches. This
//! follows two registers in one short loop, where the general way builds a whole row.

use core::ops::Range;

use crate::Module;
use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::describe::CodeAddress;
use crate::index::Hints;
use crate::row::{Cfa, Location, Register};
use crate::rule::Rule;

/// A signed offset of 32 bits from its own place.
const RELATIVE_32: u8 = 0x1b;
const INDIRECT: u8 = 0x80;

/// The rule at `place`, and the addresses that share it.
#[inline(always)]
pub(crate) fn rule(
    place: CodeAddress,
    module: &Module,
    hints: &mut Hints,
) -> Option<(Rule, Range<u64>)> {
    // Another process's modules take the general way, so that this need translate no address.
    let is_copy = module.local_address(0) != 0;
    if is_copy || place.interrupted && !arch::TABLES_COVER_PROLOGUES {
        return None;
    }
    let code = module.code_around(place.address)?;
    let index = module.index()?;
    let function = Function::parse(index.eh_frame, index.search_near(place.address, hints)?)?;
    let (state, range) = function.state_at(place.address)?;
    let is_frame = place.interrupted || arch::ends_with_call(code.before(place.pc()));
    if !is_frame || arch::is_signal_return(code, place.pc()) {
        return None;
    }
    Some((state.rule()?, range))
}

/// As much of a row as a rule needs. An offset from the CFA is 0 for a register that is not saved.
#[derive(Clone, Copy, Default)]
struct State {
    cfa_register: Option<Register>,
    cfa_offset: i32,
    frame_pointer_offset: i32,
    return_address_offset: i32,
}

impl State {
    #[inline(always)]
    fn rule(self) -> Option<Rule> {
        let return_address = match self.return_address_offset {
            0 => Location::unchanged(arch::LINK_REGISTER?),
            offset => Location::AtCfa(offset),
        };
        let frame_pointer = match self.frame_pointer_offset {
            0 => Location::unchanged(FRAME_POINTER),
            offset => Location::AtCfa(offset),
        };
        let cfa = Cfa::RegisterPlus(self.cfa_register?, self.cfa_offset);
        Rule::from_parts(cfa, return_address, frame_pointer)
    }

    /// The field for a register's offset, if it is followed.
    #[inline(always)]
    fn offset_of(&mut self, register: u8) -> Option<&mut i32> {
        match register {
            FRAME_POINTER => Some(&mut self.frame_pointer_offset),
            arch::RETURN_ADDRESS_COLUMN => Some(&mut self.return_address_offset),
            _ => None,
        }
    }
}

/// A function's entry, with what it needs of the common entry that it refers to.
struct Function<'a> {
    addresses: Range<u64>,
    code_alignment: u32,
    data_alignment: i32,
    /// The common entry's, and then the function's own.
    programs: [Reader<'a>; 2],
}

impl<'a> Function<'a> {
    #[inline(always)]
    fn parse(eh_frame: &'a [u8], offset: usize) -> Option<Self> {
        let mut own = Reader::of_entry(eh_frame, offset)?;
        let distance = u32::from_le_bytes(own.bytes()?) as usize;
        let mut common = Reader::of_entry(eh_frame, (offset + 4).checked_sub(distance)?)?;
        let [0, 0, 0, 0, 1, b'z'] = common.bytes()? else {
            return None;
        };
        let has_handlers = common.0.starts_with(b"PL");
        common.take(2 * usize::from(has_handlers))?;
        let [
            b'R',
            0,
            code_alignment @ ..0x80,
            data_alignment @ 0x40..0x80,
        ] = common.bytes()?
        else {
            return None;
        };
        let [arch::RETURN_ADDRESS_COLUMN, length @ ..0x80] = common.bytes()? else {
            return None;
        };
        match (has_handlers, common.take(length.into())?) {
            (false, [RELATIVE_32]) => {}
            // The personality routine's address, and the encoding of the handlers' table.
            (true, [encoding, _, _, _, _, _, RELATIVE_32])
                if encoding & !INDIRECT <= RELATIVE_32 => {}
            _ => return None,
        }

        let place = own.0.as_ptr() as u64;
        let start = place.wrapping_add_signed(i32::from_le_bytes(own.bytes()?).into());
        let length = u64::try_from(i32::from_le_bytes(own.bytes()?)).ok()?;
        let augmentation_length = own.number()?;
        own.take(augmentation_length as usize)?;
        Some(Self {
            addresses: start..start.checked_add(length)?,
            code_alignment: code_alignment.into(),
            data_alignment: i32::from(data_alignment) - 0x80,
            programs: [common, own],
        })
    }

    /// Runs the programs up to `address`. The instructions are those of DWARF 5, section 6.4.2.
    #[inline(always)]
    fn state_at(self, address: u64) -> Option<(State, Range<u64>)> {
        const ADVANCE: u8 = 0x40;
        const OFFSET: u8 = 0x80;
        const RESTORE: u8 = 0xc0;
        const NOP: u8 = 0;
        const ADVANCE_1: u8 = 2;
        const ADVANCE_2: u8 = 3;
        const ADVANCE_4: u8 = 4;
        const REMEMBER_STATE: u8 = 0x0a;
        const RESTORE_STATE: u8 = 0x0b;
        const DEFINE_CFA: u8 = 0x0c;
        const DEFINE_CFA_REGISTER: u8 = 0x0d;
        const DEFINE_CFA_OFFSET: u8 = 0x0e;
        const NEGATE_SIGNING: u8 = 0x2d;
        const ARGUMENTS_SIZE: u8 = 0x2e;

        if !self.addresses.contains(&address) {
            return None;
        }
        let Range { mut start, end } = self.addresses;
        let (mut state, mut remembered) = (State::default(), None);
        for mut program in self.programs {
            let mut initial = state;
            while let Some([operation]) = program.bytes() {
                let operand = operation & 0x3f;
                let mut steps = 0;
                match operation {
                    ADVANCE..OFFSET => steps = operand.into(),
                    ADVANCE_1 => steps = u8::from_le_bytes(program.bytes()?).into(),
                    ADVANCE_2 => steps = u16::from_le_bytes(program.bytes()?).into(),
                    ADVANCE_4 => steps = u32::from_le_bytes(program.bytes()?),
                    OFFSET..RESTORE => {
                        let offset = program.number()?.checked_mul(self.data_alignment)?;
                        let unusual = arch::UNUSUAL_SAVES | 1 << STACK_POINTER;
                        if offset == 0 || unusual & 1 << operand != 0 {
                            return None;
                        }
                        if let Some(field) = state.offset_of(operand) {
                            *field = offset;
                        }
                    }
                    RESTORE.. => {
                        if let Some(field) = state.offset_of(operand) {
                            *field = *initial.offset_of(operand)?;
                        }
                    }
                    DEFINE_CFA | DEFINE_CFA_REGISTER => {
                        state.cfa_register = Some(program.number()?.try_into().ok()?);
                        if operation == DEFINE_CFA {
                            state.cfa_offset = program.number()?;
                        }
                    }
                    DEFINE_CFA_OFFSET => state.cfa_offset = program.number()?,
                    REMEMBER_STATE if remembered.is_none() => remembered = Some(state),
                    RESTORE_STATE => state = remembered.take()?,
                    ARGUMENTS_SIZE => _ = program.number()?,
                    NEGATE_SIGNING if arch::DWARF_VENDOR == gimli::Vendor::AArch64 => {}
                    NOP => {}
                    _ => return None,
                }
                let next = start.checked_add(u64::from(steps) * u64::from(self.code_alignment))?;
                if next > address {
                    return Some((state, start..next.min(end)));
                }
                start = next;
            }
        }
        Some((state, start..end))
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// What follows the length of the entry at `offset`.
    #[inline(always)]
    fn of_entry(eh_frame: &'a [u8], offset: usize) -> Option<Self> {
        let mut reader = Self(eh_frame.get(offset..)?);
        let length = u32::from_le_bytes(reader.bytes()?);
        reader.take(length as usize).map(Self)
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline(always)]
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    /// An unsigned LEB128 number of up to 28 bits.
    #[inline(always)]
    fn number(&mut self) -> Option<i32> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let [byte] = self.bytes()?;
            value |= i32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cfi;
    use crate::describe::Description;
    use crate::real_libraries::{load, places};

    #[test]
    fn nearly_every_place_is_served_and_as_gimli_would() {
        // Each library starts with hints that another has left, or that are far out of range.
        let mut hints = Hints::all(u32::MAX);
        for (name, function) in [(c"libc.so.6", c"qsort"), (c"libstdc++.so.6", c"_Znwm")] {
            let (module, address) = load(name, function);
            let (mut served, mut total) = (0, 0);
            for (place, row) in places(&module, address) {
                total += usize::from(arch::TABLES_COVER_PROLOGUES || !place.interrupted);
                let Some((rule, range)) = rule(place, &module, &mut hints) else {
                    continue;
                };
                served += 1;
                let expected = Rule::summarize(&Description::only_at(place, row));
                let entry = cfi::search_index(&module, place.address).unwrap();
                let offset = place.address - module.bias();
                assert!(
                    rule == expected && range == entry.range,
                    "{name:?} at {offset:#x}"
                );
            }
            assert!(
                total > 500 && served * 100 > total * 98,
                "{name:?}: {served} of {total}"
            );
        }
    }
}
