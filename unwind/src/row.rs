//! The general form of a rule: how to get all of a caller's registers from its callee's.
//!
//! A row refers to no memory of its module, so one that outlives the module can do no harm.

use crate::arch::{self, FRAME_POINTER, REGISTER_COUNT, STACK_POINTER};
use crate::expression::{Expression, Expressions};
use crate::{Break, Memory, Registers};

/// An index into [`Registers`].
pub(crate) type Register = u8;

/// Where a row came from, which says how far it can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Origin {
    /// The module's call-frame information.
    Table,
    /// The instructions that lead to a return.
    Instructions,
    /// The layout of a signal frame. The caller was interrupted, and made no call.
    SignalFrame,
    /// A guess, in a module, at where the function starts or that it keeps a frame pointer.
    GuessInModule,
    /// A guess in code that belongs to no module.
    GuessElsewhere,
    /// A table, for a frame that may no longer hold what it saved.
    Overwritten,
}

/// The canonical frame address: the stack pointer of the caller.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Cfa {
    RegisterPlus(Register, i32),
    /// The word at a register plus an offset, plus a second offset.
    Loaded(Register, i32, i32),
    Expression(Expression),
}

/// Where a value of the caller is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Location {
    Undefined,
    AtCfa(i32),
    CfaPlus(i32),
    AtRegister(Register, i32),
    RegisterPlus(Register, i32),
    AtExpression(Expression),
    Expression(Expression),
}

impl Location {
    pub const fn unchanged(register: Register) -> Self {
        Self::RegisterPlus(register, 0)
    }
}

#[derive(Clone)]
pub(crate) struct Row {
    pub origin: Origin,
    pub cfa: Cfa,
    /// `Undefined` in the first frame of a thread.
    pub return_address: Location,
    pub registers: [Location; REGISTER_COUNT],
    pub expressions: Expressions,
}

impl Row {
    /// A row that changes no register but the stack pointer.
    pub fn new(origin: Origin, cfa: Cfa, return_address: Location) -> Self {
        let mut registers = core::array::from_fn(|index| Location::unchanged(index as Register));
        registers[usize::from(STACK_POINTER)] = Location::CfaPlus(0);
        if let Some(link_register) = arch::LINK_REGISTER {
            registers[usize::from(link_register)] = Location::Undefined;
        }
        Self {
            origin,
            cfa,
            return_address,
            registers,
            expressions: Expressions::EMPTY,
        }
    }

    /// A row that has the registers that a call keeps where `saved` says, and loses the others.
    pub fn with_saved(
        origin: Origin,
        cfa: Cfa,
        return_address: Location,
        saved: impl Fn(Register) -> Location,
    ) -> Self {
        let registers = core::array::from_fn(|index| match index as Register {
            STACK_POINTER => Location::CfaPlus(0),
            register if arch::CALLEE_SAVED & 1 << register != 0 => saved(register),
            _ => Location::Undefined,
        });
        Self {
            registers,
            ..Self::new(origin, cfa, return_address)
        }
    }

    /// The row of a frame that has no caller.
    pub fn root() -> Self {
        let cfa = Cfa::RegisterPlus(STACK_POINTER, 0);
        Self::new(Origin::Table, cfa, Location::Undefined)
    }

    /// The row of a function that keeps a frame pointer. Where it saved other registers is unknown.
    pub fn frame_pointer(origin: Origin) -> Self {
        let cfa = Cfa::RegisterPlus(FRAME_POINTER, 16);
        let mut row = Self::new(origin, cfa, Location::AtCfa(-8));
        row.registers = [Location::Undefined; REGISTER_COUNT];
        row.registers[usize::from(FRAME_POINTER)] = Location::AtCfa(-16);
        if arch::FRAME_RECORD_ENDS_FRAME {
            row.registers[usize::from(STACK_POINTER)] = Location::CfaPlus(0);
        }
        row
    }

    pub fn is_root(&self) -> bool {
        self.return_address == Location::Undefined
    }

    /// One bit for each register that the row may read, the expressions of saved values aside.
    pub fn registers_read(&self) -> u32 {
        let cfa = match self.cfa {
            Cfa::RegisterPlus(base, _) | Cfa::Loaded(base, ..) => 1 << base,
            Cfa::Expression(_) => u32::MAX,
        };
        let locations = self.registers.iter().chain([&self.return_address]);
        locations.fold(cfa, |read, location| match location {
            Location::AtRegister(base, _) | Location::RegisterPlus(base, _) => read | 1 << base,
            _ => read,
        })
    }

    /// The reason to give if this row is a guess and leads nowhere.
    pub fn reason_for_guess(&self) -> Option<Break> {
        match self.origin {
            Origin::GuessInModule => Some(Break::NoUnwindInfo),
            Origin::GuessElsewhere => Some(Break::UnknownCode),
            _ => None,
        }
    }

    /// The registers of the caller of the frame that has `callee`.
    pub fn apply(&self, callee: &Registers, memory: &mut impl Memory) -> Result<Registers, Break> {
        let cfa = match self.cfa {
            _ if self.origin == Origin::Overwritten => return Err(Break::BadRule),
            Cfa::RegisterPlus(STACK_POINTER, _) if callee.get(STACK_POINTER).is_none() => {
                let record = self.frame_record().ok_or(Break::BadRule)?;
                register_plus(callee, FRAME_POINTER, record.wrapping_neg())?
            }
            Cfa::RegisterPlus(register, offset) => register_plus(callee, register, offset)?,
            Cfa::Loaded(register, offset, addend) => {
                let address = register_plus(callee, register, offset)?;
                plus(load(memory, address)?, addend)
            }
            Cfa::Expression(expression) => self
                .expressions
                .evaluate(expression, None, callee, memory)?,
        };
        let pc = self.locate(self.return_address, cfa, callee, memory)?;
        let interrupted = self.origin == Origin::SignalFrame;
        let mut caller = Registers::unknown_at(arch::strip_signature(pc), interrupted);
        for (register, &location) in self.registers.iter().enumerate() {
            // A register that cannot be recovered matters only if a later row needs it.
            if let Ok(value) = self.locate(location, cfa, callee, memory) {
                caller.set(register as Register, value);
            }
        }
        Ok(caller)
    }

    /// Where, from the CFA, the function keeps the pair to which its frame pointer points. That
    /// finds a frame again after a step by frame pointer has lost the stack pointer.
    fn frame_record(&self) -> Option<i32> {
        let Location::AtCfa(record) = self.registers[usize::from(FRAME_POINTER)] else {
            return None;
        };
        (self.return_address == Location::AtCfa(record.checked_add(8)?)).then_some(record)
    }

    fn locate(
        &self,
        location: Location,
        cfa: u64,
        callee: &Registers,
        memory: &mut impl Memory,
    ) -> Result<u64, Break> {
        let address = match location {
            Location::Undefined => return Err(Break::BadRule),
            Location::CfaPlus(offset) => return Ok(plus(cfa, offset)),
            Location::RegisterPlus(base, offset) => return register_plus(callee, base, offset),
            Location::Expression(code) => {
                return self.expressions.evaluate(code, Some(cfa), callee, memory);
            }
            Location::AtCfa(offset) => plus(cfa, offset),
            Location::AtRegister(base, offset) => register_plus(callee, base, offset)?,
            Location::AtExpression(code) => {
                self.expressions.evaluate(code, Some(cfa), callee, memory)?
            }
        };
        load(memory, address)
    }
}

#[inline(always)]
pub(crate) fn plus(value: u64, offset: i32) -> u64 {
    value.wrapping_add_signed(offset.into())
}

fn register_plus(registers: &Registers, register: Register, offset: i32) -> Result<u64, Break> {
    Ok(plus(registers.get(register).ok_or(Break::BadRule)?, offset))
}

#[inline(always)]
pub(crate) fn load(memory: &mut impl Memory, address: u64) -> Result<u64, Break> {
    memory.read_word(address).ok_or(Break::UnreadableStack)
}
