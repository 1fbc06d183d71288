//! Machine code to [`Instruction`]s.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{DecodeError, InstDecoder, Opcode, Operand, SizeCode};

use super::patterns::word;
use super::{STACK_POINTER, X30};
use crate::code::Code;
use crate::instruction::{Effect, Flow, Instruction};
use crate::row::Register;

/// `stp x16, x30, [sp, #-16]!`, with which the head of a PLT starts.
const PLT_HEAD: u32 = 0xa9bf_7bf0;

pub(crate) fn decode(code: Code, address: u64) -> Option<Instruction> {
    let bits = word(code, address, 0)?;
    let mut result = Instruction::before(address.wrapping_add(4));
    let decoded = match InstDecoder::default().decode(&mut U8Reader::new(&bits.to_le_bytes())) {
        Ok(decoded) => decoded,
        Err(DecodeError::IncompleteDecoder) => {
            // Of SVE's instructions, only `addvl` and `addpl` can move the stack pointer.
            if bits & 0xffa0_f800 == 0x0420_5000 {
                result.clobbered = 1 << (bits & 31);
            }
            return Some(result);
        }
        Err(_) => return None,
    };
    let operands = &decoded.operands;
    let target = operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(offset) => Some(address.wrapping_add_signed(*offset)),
        _ => None,
    });
    use Opcode::*;
    match decoded.opcode {
        RET => {
            result.add(Effect::Copy {
                to: X30,
                from: whole(operands[0])?,
                offset: 0,
            });
            result.flow = Flow::Return;
        }
        RETAA | RETAB => result.flow = Flow::Return,
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => result.flow = Flow::Call(target),
        B => result.flow = Flow::Jump(target?),
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => result.flow = Flow::Branch(target?),
        // PLT stubs and the linker's veneers use the two registers that are set aside for them.
        BR if matches!(whole(operands[0]), Some(16 | 17)) => {
            if word(code, address, -4) == Some(PLT_HEAD) {
                result.adjust(STACK_POINTER, 16);
            }
            result.flow = Flow::TailCall;
        }
        BR | BRAA | BRAAZ | BRAB | BRABZ => result.flow = Flow::ComputedJump,
        BRK | HLT | UDF => result.flow = Flow::Trap,
        LDR | LDUR | LDP | LDNP => transfer(&mut result, operands, true),
        STR | STUR | STP | STNP => transfer(&mut result, operands, false),
        opcode => match arithmetic(opcode, operands) {
            Some(effect) => result.add(effect),
            None => clobber(&mut result, opcode, operands),
        },
    }
    Some(result)
}

/// The whole integer register that `operand` names, unless that is the zero register.
fn whole(operand: Operand) -> Option<Register> {
    match operand {
        Operand::Register(SizeCode::X, number @ 0..31)
        | Operand::RegisterOrSP(SizeCode::X, number @ 0..32) => Some(number as Register),
        _ => None,
    }
}

/// One bit for the integer register of which `operand` is all or half.
fn bit(operand: Operand) -> u32 {
    match operand {
        Operand::Register(_, number @ 0..31) | Operand::RegisterOrSP(_, number @ 0..32) => {
            1 << number
        }
        _ => 0,
    }
}

/// The register that a shifted or extended operand leaves as it is.
fn unshifted(operand: Operand) -> Option<Register> {
    match operand {
        Operand::RegShift(_, 0, SizeCode::X, number @ 0..31) => Some(number as Register),
        _ => whole(operand),
    }
}

fn immediate(operand: Operand) -> Option<i32> {
    match operand {
        Operand::Immediate(value) => value.try_into().ok(),
        Operand::ImmShift(value, shift @ 0..32) => (u64::from(value) << shift).try_into().ok(),
        _ => None,
    }
}

fn arithmetic(opcode: Opcode, &[first, second, third, _]: &[Operand; 4]) -> Option<Effect> {
    let is_zero = |operand| matches!(operand, Operand::Register(_, 31));
    Some(match opcode {
        Opcode::ADD | Opcode::SUB => {
            let (to, from) = (whole(first)?, whole(second)?);
            let sign = if opcode == Opcode::ADD { 1 } else { -1 };
            match immediate(third) {
                Some(value) => Effect::Copy {
                    to,
                    from,
                    offset: sign * value,
                },
                None => Effect::Sum {
                    to,
                    left: from,
                    right: unshifted(third)?,
                    sign,
                },
            }
        }
        Opcode::ORR if is_zero(second) => Effect::Copy {
            to: whole(first)?,
            from: unshifted(third)?,
            offset: 0,
        },
        Opcode::MOVZ => Effect::Constant {
            to: whole(first)?,
            value: immediate(second)?,
        },
        // A loop that probes a large frame ends when the stack pointer has reached a register.
        Opcode::SUBS if is_zero(first) && whole(second) == Some(STACK_POINTER) => Effect::Copy {
            to: STACK_POINTER,
            from: unshifted(third)?,
            offset: 0,
        },
        _ => return None,
    })
}

/// A load or a store of one register or two, which may also move its base.
fn transfer(result: &mut Instruction, operands: &[Operand; 4], is_load: bool) {
    let count = if matches!(
        operands[1],
        Operand::Register(..) | Operand::SIMDRegister(..)
    ) {
        2
    } else {
        1
    };
    let (base, offset, step) = match operands[count] {
        Operand::RegPreIndex(base, offset, moves) => (base, offset, if moves { offset } else { 0 }),
        Operand::RegPostIndex(base, step) => (base, 0, step),
        _ => {
            result.clobbered = if is_load { bit(operands[0]) } else { 0 };
            return;
        }
    };
    let base = (base % 32) as Register;
    // A load into the base itself must come last.
    let order = if whole(operands[0]) == Some(base) {
        [1, 0]
    } else {
        [0, 1]
    };
    for index in order.into_iter().filter(|&index| index < count) {
        let offset = offset.wrapping_add(8 * index as i32);
        match (whole(operands[index]), is_load) {
            (Some(to), true) => result.add(Effect::Load { to, base, offset }),
            (None, true) => result.clobbered |= bit(operands[index]),
            (from @ Some(_), false) => result.add(Effect::Store { from, base, offset }),
            (None, false) => {}
        }
    }
    if step != 0 {
        result.adjust(base, step);
    }
}

/// Any other instruction writes its first operand, unless it stores or compares it.
fn clobber(result: &mut Instruction, opcode: Opcode, operands: &[Operand; 4]) {
    use Opcode::*;
    let keeps_first = matches!(
        opcode,
        STRB | STRH | STRW | STURB | STURH | STLR | STLRB | STLRH | CCMP | CCMN
            // These change only the signature, which is stripped in any case.
            | PACIA | PACIB | AUTIA | AUTIB | XPACI
    );
    if !keeps_first {
        result.clobbered = bit(operands[0]);
    }
    for operand in operands {
        if let Operand::RegPreIndex(base, step, true) | Operand::RegPostIndex(base, step) = *operand
        {
            result.adjust((base % 32) as Register, step);
        }
    }
}
