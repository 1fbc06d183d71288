//! Machine code to [`Instruction`]s.

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec, register_class};

use super::{FRAME_POINTER, STACK_POINTER};
use crate::code::Code;
use crate::instruction::{Effect, Flow, Instruction};
use crate::row::Register;

const LONGEST_INSTRUCTION: usize = 15;
/// DWARF's number for each register, in the processor's order.
const DWARF_NUMBER: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// The operands that matter to a stack.
#[derive(Clone, Copy)]
enum Argument {
    /// A whole integer register.
    Whole(Register),
    /// The low half of one. Writing it clears the rest.
    Half(Register),
    Immediate(i32),
    Memory(Register, i32),
    /// Memory at a fixed address, such as a slot of the global offset table.
    Global,
    Other,
}

pub(crate) fn decode(code: Code, address: u64) -> Option<Instruction> {
    use Argument::{Global, Half, Immediate, Memory, Whole};

    let bytes = code.from(address);
    let bytes = bytes.get(..LONGEST_INSTRUCTION).unwrap_or(bytes);
    let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
    let next = address.wrapping_add(decoded.len().to_const());
    let target = |offset: i32| next.wrapping_add_signed(offset.into());
    let mut result = Instruction::before(next);
    match (
        decoded.opcode(),
        argument(&decoded, 0),
        argument(&decoded, 1),
    ) {
        (Opcode::RETURN, ..) => result.flow = Flow::Return,
        (Opcode::CALL, Immediate(offset), _) => result.flow = Flow::Call(Some(target(offset))),
        (Opcode::CALL, ..) => result.flow = Flow::Call(None),
        (Opcode::JMP, Immediate(offset), _) => result.flow = Flow::Jump(target(offset)),
        (Opcode::JMP, Global, _) => {
            // The head of a PLT pushes a word, after a stub pushed one. The resolver drops both.
            if let [.., 0xff, 0x35, _, _, _, _] = code.before(address) {
                result.adjust(STACK_POINTER, 16);
            }
            result.flow = Flow::TailCall;
        }
        (Opcode::JMP, ..) => result.flow = Flow::ComputedJump,
        (opcode, Immediate(offset), _) if is_branch(opcode) => {
            result.flow = Flow::Branch(target(offset));
        }
        (Opcode::HLT | Opcode::INT | Opcode::UD0 | Opcode::UD1 | Opcode::UD2, ..) => {
            result.flow = Flow::Trap;
        }
        (Opcode::PUSH, Whole(from), _) => push(&mut result, Some(from)),
        (Opcode::PUSH | Opcode::PUSHF, ..) => push(&mut result, None),
        (Opcode::POP, Whole(to), _) => pop(&mut result, to),
        (Opcode::POP | Opcode::POPF, ..) => result.adjust(STACK_POINTER, 8),
        (Opcode::LEAVE, ..) => {
            result.add(Effect::Copy {
                to: STACK_POINTER,
                from: FRAME_POINTER,
                offset: 0,
            });
            pop(&mut result, FRAME_POINTER);
        }
        (Opcode::ENTER, ..) => {
            push(&mut result, Some(FRAME_POINTER));
            result.add(Effect::Copy {
                to: FRAME_POINTER,
                from: STACK_POINTER,
                offset: 0,
            });
            result.clobbered = 1 << STACK_POINTER;
        }
        // A loop that probes a large frame ends when the stack pointer has reached a register.
        (Opcode::CMP, Whole(to @ STACK_POINTER), Whole(from))
        | (Opcode::MOV, Whole(to), Whole(from)) => result.add(Effect::Copy {
            to,
            from,
            offset: 0,
        }),
        (Opcode::LEA, Whole(to), Memory(from, offset)) => {
            result.add(Effect::Copy { to, from, offset });
        }
        (Opcode::MOV, Whole(to) | Half(to), Immediate(value @ 0..)) => {
            result.add(Effect::Constant { to, value });
        }
        (Opcode::MOV, Whole(to), Memory(base, offset)) => {
            result.add(Effect::Load { to, base, offset });
        }
        (Opcode::MOV, Memory(base, offset), Whole(from)) => {
            result.add(Effect::Store {
                from: Some(from),
                base,
                offset,
            });
        }
        (Opcode::ADD, Whole(to), Immediate(offset)) => result.adjust(to, offset),
        (Opcode::SUB, Whole(to), Immediate(offset)) => result.adjust(to, offset.wrapping_neg()),
        (Opcode::SUB, Whole(to), Memory(base, offset)) => {
            result.add(Effect::SubtractLoaded { to, base, offset });
        }
        (opcode @ (Opcode::ADD | Opcode::SUB), Whole(to), Whole(right)) => {
            let sign = if opcode == Opcode::ADD { 1 } else { -1 };
            result.add(Effect::Sum {
                to,
                left: to,
                right,
                sign,
            });
        }
        _ => result.clobbered = written_registers(&decoded),
    }
    Some(result)
}

fn is_branch(opcode: Opcode) -> bool {
    opcode.is_jcc()
        || matches!(
            opcode,
            Opcode::JRCXZ | Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ
        )
}

fn push(result: &mut Instruction, from: Option<Register>) {
    result.add(Effect::Store {
        from,
        base: STACK_POINTER,
        offset: -8,
    });
    result.adjust(STACK_POINTER, -8);
}

fn pop(result: &mut Instruction, to: Register) {
    result.adjust(STACK_POINTER, 8);
    result.add(Effect::Load {
        to,
        base: STACK_POINTER,
        offset: -8,
    });
}

/// Implicit operands are left out: a program does not lose a value that it needs to return.
fn written_registers(decoded: &long_mode::Instruction) -> u32 {
    let behavior = decoded.behavior();
    (0..2).fold(0, |written, index| match argument(decoded, index) {
        Argument::Whole(register) | Argument::Half(register)
            if behavior
                .operand_access(index)
                .is_some_and(|access| access.is_write()) =>
        {
            written | 1 << register
        }
        _ => written,
    })
}

#[inline(never)]
fn argument(decoded: &long_mode::Instruction, index: u8) -> Argument {
    if !decoded.operand_present(index) {
        return Argument::Other;
    }
    let number = |register: RegSpec| DWARF_NUMBER[usize::from(register.num() % 16)];
    let memory = |base: RegSpec, offset| match base.class() {
        _ if decoded.prefixes.fs() || decoded.prefixes.gs() => Argument::Other,
        register_class::Q => Argument::Memory(number(base), offset),
        register_class::RIP => Argument::Global,
        _ => Argument::Other,
    };
    match decoded.operand(index) {
        Operand::Register { reg } => match reg.class() {
            register_class::Q => Argument::Whole(number(reg)),
            register_class::D => Argument::Half(number(reg)),
            _ => Argument::Other,
        },
        Operand::ImmediateI8 { imm } => Argument::Immediate(imm.into()),
        Operand::ImmediateI32 { imm } => Argument::Immediate(imm),
        Operand::ImmediateI64 { imm } => {
            imm.try_into().map_or(Argument::Other, Argument::Immediate)
        }
        Operand::MemDeref { base } => memory(base, 0),
        Operand::Disp { base, disp } => memory(base, disp),
        _ => Argument::Other,
    }
}
