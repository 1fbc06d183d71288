//! What an instruction does to the stack and the integer registers, on any architecture.

use crate::row::Register;

/// Where control goes after an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// To this address or to the next instruction.
    Branch(u64),
    Jump(u64),
    /// The callee is known if the call is direct.
    Call(Option<u64>),
    Return,
    /// To another function, which will return in this one's place.
    TailCall,
    /// Through a register or a table: a `switch` or a tail call.
    ComputedJump,
    /// Nowhere.
    Trap,
}

/// A move of all 64 bits of a register. What narrower moves and arithmetic write is just unknown.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Copy {
        to: Register,
        from: Register,
        offset: i32,
    },
    Constant {
        to: Register,
        value: i32,
    },
    /// `to = left + sign * right`
    Sum {
        to: Register,
        left: Register,
        right: Register,
        sign: i32,
    },
    Load {
        to: Register,
        base: Register,
        offset: i32,
    },
    /// `to -= *(base + offset)`
    #[cfg_attr(
        target_arch = "aarch64",
        expect(dead_code, reason = "no such instruction")
    )]
    SubtractLoaded {
        to: Register,
        base: Register,
        offset: i32,
    },
    /// `from` is `None` for a value that is in no register.
    Store {
        from: Option<Register>,
        base: Register,
        offset: i32,
    },
}

pub(crate) struct Instruction {
    /// The address of the following instruction.
    pub next: u64,
    pub flow: Flow,
    /// In the order in which they happen.
    effects: [Option<Effect>; 3],
    /// One bit for each register that gets an unknown value after the effects.
    pub clobbered: u32,
}

impl Instruction {
    /// An instruction that does nothing, so far.
    pub fn before(next: u64) -> Self {
        Self {
            next,
            flow: Flow::Next,
            effects: [None; 3],
            clobbered: 0,
        }
    }

    pub fn add(&mut self, effect: Effect) {
        if let Some(free) = self.effects.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(effect);
        }
    }

    /// Adds `offset` to `register`.
    pub fn adjust(&mut self, register: Register, offset: i32) {
        self.add(Effect::Copy {
            to: register,
            from: register,
            offset,
        });
    }

    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        self.effects.iter().map_while(|effect| *effect)
    }

    /// One bit for each register that is changed.
    pub fn registers_written(&self) -> u32 {
        self.effects()
            .fold(self.clobbered, |written, effect| match effect {
                Effect::Copy { to, .. }
                | Effect::Constant { to, .. }
                | Effect::Sum { to, .. }
                | Effect::SubtractLoaded { to, .. }
                | Effect::Load { to, .. } => written | 1 << to,
                Effect::Store { .. } => written,
            })
    }

    /// The same, and one for each whose value is put elsewhere.
    pub fn registers_moved(&self) -> u32 {
        self.effects()
            .fold(self.registers_written(), |moved, effect| match effect {
                Effect::Copy { from, .. }
                | Effect::Sum { left: from, .. }
                | Effect::Store {
                    from: Some(from), ..
                } => moved | 1 << from,
                _ => moved,
            })
    }
}
