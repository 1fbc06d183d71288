//! The registers of one frame.

use crate::arch::{CALLEE_SAVED, REGISTER_COUNT, STACK_POINTER};
use crate::row::Register;

/// A thread's integer registers, where a walk starts.
#[derive(Clone, Debug)]
pub struct Registers {
    pc: u64,
    /// Whether `pc` is the next instruction of interrupted code, and not a return address.
    interrupted: bool,
    /// One bit for each of `values` that holds what the frame had.
    known: u64,
    values: [u64; REGISTER_COUNT],
}

impl Registers {
    /// The registers of code that was stopped before the instruction at `pc`, in DWARF's order.
    #[inline]
    pub fn interrupted_at(pc: u64, values: [u64; REGISTER_COUNT]) -> Self {
        Self {
            pc,
            interrupted: true,
            known: u64::MAX,
            values,
        }
    }

    /// The registers of a frame whose call is to return to `pc`. Only those that a call keeps count.
    #[inline]
    pub fn returning_to(pc: u64, values: [u64; REGISTER_COUNT]) -> Self {
        Self {
            pc,
            interrupted: false,
            known: CALLEE_SAVED.into(),
            values,
        }
    }

    /// A frame of which only the program counter is known.
    pub(crate) fn unknown_at(pc: u64, interrupted: bool) -> Self {
        Self {
            pc,
            interrupted,
            known: 0,
            values: [0; REGISTER_COUNT],
        }
    }

    /// The program counter.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// The stack pointer.
    #[inline]
    pub fn sp(&self) -> u64 {
        self.values[usize::from(STACK_POINTER)]
    }

    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// An address inside the instruction that the frame is executing. A return address may belong
    /// to the next function or line, so it is moved back into its call.
    #[inline]
    pub(crate) fn lookup_address(&self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.interrupted))
    }

    #[inline]
    pub(crate) fn get(&self, register: Register) -> Option<u64> {
        let value = self.values.get(usize::from(register))?;
        (self.known & (1 << register) != 0).then_some(*value)
    }

    #[inline]
    pub(crate) fn set(&mut self, register: Register, value: u64) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value;
            self.known |= 1 << register;
        }
    }
}
