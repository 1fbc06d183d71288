//! The compact form of a row, for the frames that need only the stack and frame pointers.

use core::hint::select_unpredictable;

use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::describe::Description;
use crate::row::{Cfa, Location, Origin, Row, plus};
use crate::{Memory, Registers};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// Nothing is cached.
    Missing,
    /// The caller's stack pointer is an offset from the stack pointer.
    FromStackPointer,
    /// The caller's stack pointer is an offset from the frame pointer.
    FromFramePointer,
    /// As `FromStackPointer`, but the return address is still in the link register.
    Leaf,
    /// There is no caller.
    Root,
    /// The frame needs its whole [`Row`].
    General,
}

/// One word, so that it moves as one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(8))]
pub(crate) struct Rule {
    pub kind: Kind,
    /// In words from the return address to the saved frame pointer, or 0 if it was not saved.
    frame_pointer_slot: i8,
    /// In words from the caller's stack pointer to the return address.
    return_address_slot: i16,
    cfa_offset: i32,
}

/// As much of a frame as a [`Rule`] needs. A register whose value is lost holds 0.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// See [`Registers::lookup_address`](crate::Registers::lookup_address).
    pub address: u64,
    pub sp: u64,
    pub fp: u64,
}

impl Rule {
    pub const MISSING: Self = Self::of_kind(Kind::Missing);
    pub const GENERAL: Self = Self::of_kind(Kind::General);

    const fn of_kind(kind: Kind) -> Self {
        Self {
            kind,
            frame_pointer_slot: 0,
            return_address_slot: 0,
            cfa_offset: 0,
        }
    }

    pub fn summarize(description: &Description) -> Self {
        if description.planted {
            Self::GENERAL
        } else if description.row.is_root() {
            Self::of_kind(Kind::Root)
        } else {
            Self::compact(&description.row).unwrap_or(Self::GENERAL)
        }
    }

    fn compact(row: &Row) -> Option<Self> {
        let restores_sp = row.registers[usize::from(STACK_POINTER)] == Location::CfaPlus(0);
        if !matches!(row.origin, Origin::Table | Origin::Instructions) || !restores_sp {
            return None;
        }
        let frame_pointer = row.registers[usize::from(FRAME_POINTER)];
        Self::from_parts(row.cfa, row.return_address, frame_pointer)
    }

    #[inline(always)]
    pub fn from_parts(cfa: Cfa, return_address: Location, frame_pointer: Location) -> Option<Self> {
        let (kind, cfa_offset) = match cfa {
            Cfa::RegisterPlus(STACK_POINTER, offset) => (Kind::FromStackPointer, offset),
            Cfa::RegisterPlus(FRAME_POINTER, offset) => (Kind::FromFramePointer, offset),
            _ => return None,
        };
        let mut rule = Self::of_kind(kind);
        rule.cfa_offset = cfa_offset;
        let keeps_frame_pointer = frame_pointer == Location::unchanged(FRAME_POINTER);
        if Some(return_address) == arch::LINK_REGISTER.map(Location::unchanged) {
            rule.kind = Kind::Leaf;
            return (kind == Kind::FromStackPointer && keeps_frame_pointer).then_some(rule);
        }
        let return_address_slot = slot(return_address)?;
        rule.return_address_slot = return_address_slot.try_into().ok()?;
        if !keeps_frame_pointer {
            let distance = slot(frame_pointer)? - return_address_slot;
            rule.frame_pointer_slot = distance.try_into().ok().filter(|&words| words != 0)?;
        }
        Some(rule)
    }

    /// The caller of `frame`, if this rule finds it further up a readable stack.
    #[inline(always)]
    pub fn caller(self, frame: Frame, memory: &mut impl Memory) -> Option<Frame> {
        if !matches!(self.kind, Kind::FromStackPointer | Kind::FromFramePointer) {
            return None;
        }
        let base = select_unpredictable(self.kind == Kind::FromStackPointer, frame.sp, frame.fp);
        let sp = plus(base, self.cfa_offset);
        if frame.sp == 0 || sp <= frame.sp {
            return None;
        }
        let slot = plus(sp, 8 * i32::from(self.return_address_slot));
        let return_address = memory.read_word(slot)?;
        let saved_fp = memory.read_word(plus(slot, 8 * i32::from(self.frame_pointer_slot)))?;
        let fp = select_unpredictable(self.frame_pointer_slot == 0, frame.fp, saved_fp);
        Some(Frame::returning_to(return_address, sp, fp))
    }

    /// Where `caller` read the return address, and the frame pointer if it was saved.
    pub fn places(self, callers_sp: u64) -> (u64, Option<u64>) {
        let slot = plus(callers_sp, 8 * i32::from(self.return_address_slot));
        let saved_fp = plus(slot, 8 * i32::from(self.frame_pointer_slot));
        (slot, (self.frame_pointer_slot != 0).then_some(saved_fp))
    }

    /// The caller of a frame whose rule is a [`Kind::Leaf`].
    #[inline(always)]
    pub fn caller_of_leaf(self, frame: Frame, link_register: u64) -> Frame {
        Frame::returning_to(link_register, plus(frame.sp, self.cfa_offset), frame.fp)
    }
}

impl Frame {
    #[inline(always)]
    pub fn of(registers: &Registers) -> Self {
        Self {
            address: registers.lookup_address(),
            sp: registers.sp(),
            fp: registers.get(FRAME_POINTER).unwrap_or(0),
        }
    }

    /// The registers of this frame, which must have made a call.
    pub fn registers(self) -> Registers {
        let mut registers = Registers::unknown_at(self.address.wrapping_add(1), false);
        if self.sp != 0 {
            registers.set(STACK_POINTER, self.sp);
        }
        registers.set(FRAME_POINTER, self.fp);
        registers
    }

    #[inline(always)]
    fn returning_to(return_address: u64, sp: u64, fp: u64) -> Self {
        let address = arch::strip_signature(return_address).wrapping_sub(1);
        Self { address, sp, fp }
    }
}

/// How many words from the caller's stack pointer a value is saved.
fn slot(location: Location) -> Option<i32> {
    match location {
        Location::AtCfa(offset) if offset % 8 == 0 => Some(offset / 8),
        _ => None,
    }
}
