use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec};

use super::{Flow, Instruction};

/// The decoder takes it for a `nop` with a prefix.
const PAUSE: [u8; 2] = [0xf3, 0x90];

fn read(bytes: &[u8]) -> Option<(long_mode::Instruction, u8)> {
    let instruction = InstDecoder::default().decode_slice(bytes).ok()?;
    Some((instruction, instruction.len().to_const() as u8))
}

pub fn decode(address: u64, bytes: &[u8]) -> Instruction {
    let (length, flow) = match read(bytes) {
        _ if bytes.starts_with(&PAUSE) => (PAUSE.len() as u8, Flow::Pause),
        Some((found, length)) => (length, flow(&found, address.wrapping_add(length.into()))),
        None => (1, Flow::Next),
    };
    Instruction {
        address,
        length,
        flow,
    }
}

fn flow(instruction: &long_mode::Instruction, next: u64) -> Flow {
    let target = || match instruction.operand(0) {
        Operand::ImmediateI8 { imm } => Some(next.wrapping_add_signed(imm.into())),
        Operand::ImmediateI32 { imm } => Some(next.wrapping_add_signed(imm.into())),
        _ => None,
    };
    match instruction.opcode() {
        Opcode::NOP | Opcode::INT => Flow::Padding,
        Opcode::TPAUSE | Opcode::UMWAIT | Opcode::MWAITX => Flow::Pause,
        Opcode::RETURN | Opcode::UD2 | Opcode::HLT => Flow::Stop,
        Opcode::CALL => target().map_or(Flow::Next, Flow::Call),
        Opcode::JMP => target().map_or(Flow::IndirectJump, Flow::Jump),
        Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ | Opcode::JRCXZ => {
            target().map_or(Flow::Next, Flow::Branch)
        }
        opcode if opcode.is_jcc() => target().map_or(Flow::Next, Flow::Branch),
        _ => Flow::Next,
    }
}

pub fn disassemble(bytes: &[u8]) -> Option<String> {
    read(bytes).map(|(instruction, _)| instruction.to_string())
}

pub fn stub_slot(address: u64, bytes: &[u8]) -> Option<u64> {
    let mut offset = 0;
    loop {
        let (instruction, length) = read(bytes.get(offset..)?)?;
        offset += usize::from(length);
        match (instruction.opcode(), instruction.operand(0)) {
            (Opcode::ENDBR64, _) => {}
            (
                Opcode::JMP,
                Operand::Disp {
                    base: RegSpec::RIP,
                    disp,
                },
            ) => {
                let next = address.wrapping_add(offset as u64);
                return Some(next.wrapping_add_signed(disp.into()));
            }
            _ => return None,
        }
    }
}
