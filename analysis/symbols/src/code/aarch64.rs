use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand};

use super::{Flow, Instruction};

const LENGTH: u8 = 4;
const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
const YIELD: [u8; 4] = 0xd503_203f_u32.to_le_bytes();
const WFE: [u8; 4] = 0xd503_205f_u32.to_le_bytes();

fn read(bytes: &[u8]) -> Option<a64::Instruction> {
    InstDecoder::default()
        .decode(&mut U8Reader::new(bytes))
        .ok()
}

fn pc_offset(instruction: &a64::Instruction) -> Option<i64> {
    instruction
        .operands
        .iter()
        .find_map(|operand| match operand {
            Operand::PCOffset(offset) => Some(*offset),
            _ => None,
        })
}

pub fn decode(address: u64, bytes: &[u8]) -> Instruction {
    let flow = if bytes.starts_with(&NOP) {
        Flow::Padding
    } else if bytes.starts_with(&YIELD) || bytes.starts_with(&WFE) {
        Flow::Pause
    } else {
        read(bytes).map_or(Flow::Next, |found| flow(&found, address))
    };
    Instruction {
        address,
        length: LENGTH,
        flow,
    }
}

fn flow(instruction: &a64::Instruction, address: u64) -> Flow {
    let target = pc_offset(instruction).map(|offset| address.wrapping_add_signed(offset));
    match instruction.opcode {
        Opcode::RET | Opcode::RETAA | Opcode::RETAB | Opcode::BRK | Opcode::UDF => Flow::Stop,
        Opcode::BR | Opcode::BRAA | Opcode::BRAAZ | Opcode::BRAB | Opcode::BRABZ => {
            Flow::IndirectJump
        }
        Opcode::BL => target.map_or(Flow::Next, Flow::Call),
        Opcode::B => target.map_or(Flow::Stop, Flow::Jump),
        Opcode::Bcc(_)
        | Opcode::BCcc(_)
        | Opcode::CBZ
        | Opcode::CBNZ
        | Opcode::TBZ
        | Opcode::TBNZ => target.map_or(Flow::Next, Flow::Branch),
        _ => Flow::Next,
    }
}

pub fn disassemble(bytes: &[u8]) -> Option<String> {
    read(bytes).map(|instruction| instruction.to_string())
}

/// A stub begins `adrp x16, PAGE; ldr x17, [x16, OFFSET]`.
pub fn stub_slot(address: u64, bytes: &[u8]) -> Option<u64> {
    let page = read(bytes).filter(|found| found.opcode == Opcode::ADRP)?;
    let load =
        read(bytes.get(usize::from(LENGTH)..)?).filter(|found| found.opcode == Opcode::LDR)?;
    let Operand::RegPreIndex(_, offset, false) = load.operands[1] else {
        return None;
    };
    let page = (address & !0xfff).wrapping_add_signed(pc_offset(&page)?);
    Some(page.wrapping_add_signed(offset.into()))
}
