use std::mem::offset_of;

use framehop::x86_64::UnwindRegsX86_64;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Opcode, Operand, RegSpec};

use super::walk::{Call, Registers};
use hpprof_model::Architecture;

pub const ARCHITECTURE: Architecture = Architecture::X86_64;

/// `mov $15, %rax; syscall`
pub const SIGNAL_RETURN: &[u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];

/// In the numbering of `asm/perf_regs.h`: ax to ip, and r8 to r15.
pub const PERF_REGISTERS: u64 = 0x00ff_01ff;

pub fn from_perf(values: &[u64]) -> Option<Registers> {
    let [fp, sp, pc] = *values.get(6..)?.first_chunk()?;
    Some(registers(pc, sp, fp))
}

pub fn from_ptrace(saved: &libc::user_regs_struct) -> Registers {
    registers(saved.rip, saved.rsp, saved.rbp)
}

pub fn for_framehop(frame: Registers) -> UnwindRegsX86_64 {
    UnwindRegsX86_64::new(frame.pc, frame.sp, frame.fp)
}

pub fn from_framehop(pc: u64, unwound: &UnwindRegsX86_64) -> Registers {
    registers(pc, unwound.sp(), unwound.bp())
}

fn registers(pc: u64, sp: u64, fp: u64) -> Registers {
    let link = super::walk::UNKNOWN;
    Registers { pc, sp, fp, link }
}

/// `sp` is the stack pointer after a handler has returned.
pub fn interrupted_by_signal(sp: u64, read: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let saved = sp.checked_add(offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
    let [pc, sp, fp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
        .map(|index| read(saved.checked_add(8 * index as u64)?));
    Some(registers(pc?, sp?, fp?))
}

pub fn above_frame_record(record: u64, saved_fp: u64, return_address: u64) -> Registers {
    registers(return_address, record + 16, saved_fp)
}

/// What a function's prologue takes from the stack after it has set its frame pointer. `None` if
/// `code` also realigns the stack, or takes an amount that is not fixed.
pub fn bytes_below_frame_record(mut code: &[u8]) -> Option<u64> {
    let is = |operand, register| operand == Operand::Register { reg: register };
    let (mut size, mut is_prologue) = (None, true);
    while let Ok(instruction) = InstDecoder::default().decode_slice(code) {
        code = &code[instruction.len().to_const() as usize..];
        let operand = |index| instruction.operand(index);
        match instruction.opcode() {
            Opcode::MOV if is(operand(0), RegSpec::rbp()) && is(operand(1), RegSpec::rsp()) => {
                size.get_or_insert(0);
            }
            Opcode::PUSH if is_prologue => size = size.map(|size| size + 8),
            Opcode::AND | Opcode::MOV if is(operand(0), RegSpec::rsp()) => return None,
            Opcode::SUB if is(operand(0), RegSpec::rsp()) => {
                let taken = match operand(1) {
                    Operand::ImmediateI8 { imm } => u64::try_from(imm).ok()?,
                    Operand::ImmediateI32 { imm } => u64::try_from(imm).ok()?,
                    _ => return None,
                };
                if std::mem::take(&mut is_prologue) {
                    size = Some(size? + taken);
                }
            }
            Opcode::CALL => is_prologue = false,
            _ => {}
        }
    }
    size
}

/// `before` is the memory that ends at `return_address`.
pub fn call_before(return_address: u64, before: [u8; 8]) -> Option<Call> {
    if let [.., 0xe8, a, b, c, d] = before {
        let distance = i32::from_le_bytes([a, b, c, d]);
        return Some(Call::To(
            return_address.wrapping_add_signed(distance.into()),
        ));
    }
    let is_call = |length: usize| {
        let decoded = InstDecoder::default().decode_slice(&before[8 - length..]);
        decoded.is_ok_and(|it| it.opcode() == Opcode::CALL && it.len().to_const() == length as u64)
    };
    (2..=8).any(is_call).then_some(Call::Indirect)
}
