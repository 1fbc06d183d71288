//! A return to a stack that may have moved, as from Go's `asmcgocall`. Such code keeps no stack
//! pointer, but where the stack's top is recorded, and how far below that it was.

use super::machine::{Symbol, Value};
use crate::arch::STACK_POINTER;
use crate::expression::{Expression, Expressions};

/// `*(*(sp + descriptor) + top) - *(sp + depth)`
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StackSwitch {
    descriptor: i16,
    top: i16,
    depth: i16,
}

impl StackSwitch {
    /// `left - right`, if it has that form.
    pub fn difference(left: Value, right: Value) -> Option<Self> {
        let (
            (Symbol::LoadedTwice(STACK_POINTER, descriptor, top), 0),
            (Symbol::Loaded(STACK_POINTER, depth), 0),
        ) = ((left.symbol, left.offset), (right.symbol, right.offset))
        else {
            return None;
        };
        Some(Self {
            descriptor: descriptor.try_into().ok()?,
            top: top.try_into().ok()?,
            depth: depth.try_into().ok()?,
        })
    }

    /// Adds to `expressions` one that gives this plus `offset`.
    pub fn plus(self, offset: i32, expressions: &mut Expressions) -> Option<Expression> {
        const SP: u8 = gimli::DW_OP_breg0.0 + STACK_POINTER;
        const CONSTANT: u8 = gimli::DW_OP_const2s.0;
        const PLUS: u8 = gimli::DW_OP_plus.0;
        const MINUS: u8 = gimli::DW_OP_minus.0;
        const LOAD: u8 = gimli::DW_OP_deref.0;
        let add_then = |addend: i16, next| {
            let [low, high] = addend.to_le_bytes();
            [CONSTANT, low, high, PLUS, next]
        };
        let push_sp = [
            SP,
            0,
            gimli::DW_OP_nop.0,
            gimli::DW_OP_nop.0,
            gimli::DW_OP_nop.0,
        ];
        let negated = i16::try_from(offset).ok()?.checked_neg()?;
        let steps = [
            push_sp,
            add_then(self.descriptor, LOAD),
            add_then(self.top, LOAD),
            push_sp,
            add_then(self.depth, LOAD),
            add_then(negated, MINUS),
        ];
        expressions.add(steps.as_flattened())
    }
}
