//! DWARF expressions, copied out of their module and evaluated against a frame.

use gimli::{EndianSlice, Evaluation, EvaluationResult, LittleEndian, Piece, Value};

use crate::row::load;
use crate::{Break, Memory, Registers, arch};

pub(crate) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Room for the expressions of one row. The longest known, for a signal frame, take about 70 bytes.
const CAPACITY: usize = 127;
/// Expressions can loop, though none that a compiler writes does.
const MAX_OPERATIONS: u32 = 128;
const ENCODING: gimli::Encoding = gimli::Encoding {
    address_size: 8,
    format: gimli::Format::Dwarf32,
    version: 4,
};

/// Where an expression lies in its row's [`Expressions`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Expression {
    start: u8,
    end: u8,
}

/// The byte code of all the expressions of one row.
#[derive(Clone)]
pub(crate) struct Expressions {
    length: u8,
    bytes: [u8; CAPACITY],
}

struct FixedStorage;

impl<'a> gimli::EvaluationStorage<Bytes<'a>> for FixedStorage {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 0];
    type Result = [Piece<Bytes<'a>>; 1];
}

impl Expressions {
    pub const EMPTY: Self = Self {
        length: 0,
        bytes: [0; CAPACITY],
    };

    /// Stores `code`, if there is room.
    pub fn add(&mut self, code: &[u8]) -> Option<Expression> {
        let start = self.length;
        let free = self.bytes.get_mut(usize::from(start)..)?;
        free.get_mut(..code.len())?.copy_from_slice(code);
        self.length += code.len() as u8;
        let end = self.length;
        Some(Expression { start, end })
    }

    /// The value of `expression`, which starts with `initial` on its stack.
    #[inline(never)]
    pub fn evaluate(
        &self,
        expression: Expression,
        initial: Option<u64>,
        registers: &Registers,
        memory: &mut impl Memory,
    ) -> Result<u64, Break> {
        let range = usize::from(expression.start)..usize::from(expression.end);
        let code = Bytes::new(self.bytes.get(range).ok_or(Break::BadRule)?, LittleEndian);
        let mut evaluation = Evaluation::<_, FixedStorage>::new_in(code, ENCODING);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(value) = initial {
            evaluation.set_initial_value(value);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| Break::BadRule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory {
                    address,
                    size: size @ 1..=8,
                    ..
                } => {
                    let value = load(memory, address)? & (u64::MAX >> (64 - 8 * size));
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = dwarf_register(registers, register).ok_or(Break::BadRule)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                _ => return Err(Break::BadRule),
            };
        }
        let value = evaluation.value_result().ok_or(Break::BadRule)?;
        value.to_u64(u64::MAX).map_err(|_| Break::BadRule)
    }
}

fn dwarf_register(registers: &Registers, register: gimli::Register) -> Option<u64> {
    match arch::tracked_register(register) {
        Some(tracked) => registers.get(tracked),
        None => arch::special_register(register, registers),
    }
}
