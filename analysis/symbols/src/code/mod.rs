//! Machine code: decoding it, and finding its loops.

mod aarch64;
mod graph;
mod loops;
mod x86_64;

use hpprof_model::Architecture;

pub use loops::{LoopForest, MachineLoop};

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Does nothing; compilers put it between blocks.
    Padding,
    /// Tells the CPU that the thread spins, and goes on.
    Pause,
    Call(u64),
    Jump(u64),
    /// To the address, or on to the next instruction.
    Branch(u64),
    /// Through a register or a table, as a `switch` does.
    IndirectJump,
    /// A return or a trap.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
}

/// Decodes `bytes` from end to end. What cannot be decoded counts as an instruction that goes on.
pub fn decode(architecture: Architecture, address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    let mut offset = 0;
    while offset < bytes.len() {
        let at = address.wrapping_add(offset as u64);
        let instruction = match architecture {
            Architecture::X86_64 => x86_64::decode(at, &bytes[offset..]),
            Architecture::Aarch64 => aarch64::decode(at, &bytes[offset..]),
        };
        offset += usize::from(instruction.length);
        instructions.push(instruction);
    }
    instructions
}

/// The first instruction of `bytes`, in assembly language.
pub fn disassemble(architecture: Architecture, bytes: &[u8]) -> Option<String> {
    match architecture {
        Architecture::X86_64 => x86_64::disassemble(bytes),
        Architecture::Aarch64 => aarch64::disassemble(bytes),
    }
}

/// The slot of the global offset table through which the linker's stub at `address` jumps.
pub fn stub_slot(architecture: Architecture, address: u64, bytes: &[u8]) -> Option<u64> {
    match architecture {
        Architecture::X86_64 => x86_64::stub_slot(address, bytes),
        Architecture::Aarch64 => aarch64::stub_slot(address, bytes),
    }
}
