//! Registers and stack slots, as functions of what they were where an analysis started.

use super::stack_switch::StackSwitch;
use crate::arch::{self, FRAME_POINTER, REGISTER_COUNT, STACK_POINTER};
use crate::instruction::{Effect, Flow, Instruction};
use crate::row::Register;

/// How many stores are remembered. Those of a prologue come first, and only they matter.
const MAX_SLOTS: usize = 32;

/// A value that is known by name only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symbol {
    Zero,
    /// What a register held at the start.
    Initial(Register),
    /// The word that lay at an offset from that.
    Loaded(Register, i32),
    /// The word that lay at an offset from that in turn.
    LoadedTwice(Register, i32, i32),
    /// The stack pointer on another stack.
    OtherStack(StackSwitch),
    /// The word that lay at an offset from that.
    OnOtherStack(StackSwitch, i32),
    /// The numbered result of a computation, such as an aligned stack pointer.
    Opaque(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Value {
    pub symbol: Symbol,
    pub offset: i32,
}

impl Value {
    const fn of(symbol: Symbol) -> Self {
        Self { symbol, offset: 0 }
    }

    pub const fn initial(register: Register) -> Self {
        Self::of(Symbol::Initial(register))
    }

    pub fn plus(self, offset: i32) -> Self {
        Self {
            offset: self.offset.wrapping_add(offset),
            ..self
        }
    }

    /// How far this is above `other`, if that can be told.
    pub fn above(self, other: Self) -> Option<i32> {
        (self.symbol == other.symbol).then(|| self.offset.wrapping_sub(other.offset))
    }

    /// The address from which this value was loaded, if it was there at the start.
    pub fn source(self) -> Option<Self> {
        match (self.symbol, self.offset) {
            (Symbol::Loaded(base, offset), 0) => Some(Self::initial(base).plus(offset)),
            (Symbol::LoadedTwice(base, first, second), 0) => {
                Some(Self::of(Symbol::Loaded(base, first)).plus(second))
            }
            (Symbol::OnOtherStack(switch, offset), 0) => {
                Some(Self::of(Symbol::OtherStack(switch)).plus(offset))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Slot {
    address: Value,
    value: Value,
}

pub(super) struct Machine {
    registers: [Value; REGISTER_COUNT],
    slots: [Slot; MAX_SLOTS],
    slot_count: usize,
    opaque_count: u32,
}

impl Machine {
    pub fn new() -> Self {
        let zero = Value::of(Symbol::Zero);
        Self {
            registers: core::array::from_fn(|index| Value::initial(index as Register)),
            slots: [Slot {
                address: zero,
                value: zero,
            }; MAX_SLOTS],
            slot_count: 0,
            opaque_count: 0,
        }
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register) % REGISTER_COUNT]
    }

    pub fn sp(&self) -> Value {
        self.get(STACK_POINTER)
    }

    /// The first address at which `value` was stored, and still is.
    pub fn address_of(&self, value: Value) -> Option<Value> {
        let mut slots = self.slots.iter().take(self.slot_count);
        Some(slots.find(|slot| slot.value == value)?.address)
    }

    pub fn execute(&mut self, instruction: &Instruction) {
        for effect in instruction.effects() {
            self.apply(effect);
        }
        self.clobber(instruction.clobbered);
        if let Flow::Call(_) = instruction.flow {
            self.return_from_call();
        }
    }

    pub fn return_from_call(&mut self) {
        self.clobber(!arch::CALLEE_SAVED & (u32::MAX >> (32 - REGISTER_COUNT)));
    }

    pub fn load(&mut self, address: Value) -> Value {
        if let Some(slot) = self.slot(address) {
            return slot.value;
        }
        match address.symbol {
            Symbol::Initial(base) => Value::of(Symbol::Loaded(base, address.offset)),
            Symbol::Loaded(base, first) => {
                Value::of(Symbol::LoadedTwice(base, first, address.offset))
            }
            Symbol::OtherStack(switch) => Value::of(Symbol::OnOtherStack(switch, address.offset)),
            _ => self.opaque(),
        }
    }

    fn apply(&mut self, effect: Effect) {
        let (to, value) = match effect {
            Effect::Copy { to, from, offset } => (to, self.get(from).plus(offset)),
            Effect::Constant { to, value } => (to, Value::of(Symbol::Zero).plus(value)),
            Effect::Sum {
                to,
                left,
                right,
                sign,
            } => match self.get(right) {
                Value {
                    symbol: Symbol::Zero,
                    offset,
                } => (to, self.get(left).plus(offset.wrapping_mul(sign))),
                right if sign < 0 => (to, self.difference(self.get(left), right)),
                _ => (to, self.opaque()),
            },
            Effect::SubtractLoaded { to, base, offset } => {
                let loaded = self.load(self.get(base).plus(offset));
                (to, self.difference(self.get(to), loaded))
            }
            Effect::Load { to, base, offset } => {
                (to, self.restore(to, self.get(base).plus(offset)))
            }
            Effect::Store { from, base, offset } => {
                let value = from
                    .map(|from| self.get(from))
                    .unwrap_or_else(|| self.opaque());
                return self.store(self.get(base).plus(offset), value);
            }
        };
        self.set(to, value);
    }

    fn difference(&mut self, left: Value, right: Value) -> Value {
        let switch = StackSwitch::difference(left, right);
        switch.map_or_else(|| self.opaque(), |it| Value::of(Symbol::OtherStack(it)))
    }

    /// Loads `register`. From inside a prologue, a path can save a register through the stack
    /// pointer and restore it through the frame pointer, with no way to see that the slot is one.
    fn restore(&mut self, register: Register, address: Value) -> Value {
        let is_below = |address: Value, pointer| {
            address
                .above(Value::initial(pointer))
                .is_some_and(|offset| offset < 0)
        };
        let initial = Value::initial(register);
        if is_below(address, FRAME_POINTER)
            && self
                .address_of(initial)
                .is_some_and(|saved| is_below(saved, STACK_POINTER))
        {
            return initial;
        }
        self.load(address)
    }

    fn store(&mut self, address: Value, value: Value) {
        let is_on_stack = [STACK_POINTER, FRAME_POINTER]
            .into_iter()
            .any(|pointer| self.get(pointer).symbol == address.symbol);
        if let Some(slot) = self.slot(address) {
            slot.value = value;
        } else if is_on_stack && let Some(free) = self.slots.get_mut(self.slot_count) {
            *free = Slot { address, value };
            self.slot_count += 1;
        }
    }

    fn slot(&mut self, address: Value) -> Option<&mut Slot> {
        let mut slots = self.slots.iter_mut().take(self.slot_count);
        slots.find(|slot| slot.address == address)
    }

    fn clobber(&mut self, mut registers: u32) {
        while registers != 0 {
            let value = self.opaque();
            self.set(registers.trailing_zeros() as Register, value);
            registers &= registers - 1;
        }
    }

    fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register) % REGISTER_COUNT] = value;
    }

    fn opaque(&mut self) -> Value {
        self.opaque_count += 1;
        Value::of(Symbol::Opaque(self.opaque_count))
    }
}
