//! Unwinds the stacks of another process.

use std::io;

use hprun_unwind::{Outcome, Registers, Unwinder};

use crate::memory::{CodeMap, RemoteMemory};
use crate::{Binaries, MappedModule, Stack, StackFrame};

/// The outer frames of a deeper stack are left out, and it counts as partial.
const MAX_DEPTH: usize = 4096;

/// A process with the modules that it had when this was made.
pub struct RemoteProcess {
    code: CodeMap,
    unwinder: Box<Unwinder>,
}

impl RemoteProcess {
    /// `tid` is any live thread, since the first one has no memory once it has ended.
    pub fn open(tid: u32, binaries: &Binaries) -> io::Result<Self> {
        Ok(Self {
            code: CodeMap::of(tid, binaries)?,
            // SAFETY: all-zero bytes are an empty unwinder.
            unwinder: unsafe { Box::new_zeroed().assume_init() },
        })
    }

    /// The modules that the stacks so far refer to. Later walks only add to them.
    pub fn modules(&self) -> impl Iterator<Item = &MappedModule> {
        self.code.loaded.iter().map(|loaded| &loaded.record)
    }

    /// `copy` is the memory at the stack pointer as it was, or empty for a thread that stands still.
    /// What lies beyond it is read as it is now.
    pub fn walk(&mut self, registers: &Registers, copy: &[u8]) -> Stack {
        let mut memory = RemoteMemory::new(&mut self.code, registers.sp(), copy);
        let mut addresses = Vec::new();
        let outcome = (self.unwinder).walk(registers, &mut memory, |it| addresses.push(it));
        self.stack(&addresses, outcome)
    }

    pub(crate) fn walk_blocked(&mut self, pc: u64, sp: u64) -> Stack {
        let mut memory = RemoteMemory::new(&mut self.code, sp, &[]);
        let mut addresses = Vec::new();
        let outcome = (self.unwinder).walk_blocked(pc, sp, &mut memory, |it| addresses.push(it));
        self.stack(&addresses, outcome)
    }

    fn stack(&mut self, addresses: &[u64], outcome: Outcome) -> Stack {
        let frames = addresses.iter().take(MAX_DEPTH).map(|&address| {
            let module = self.code.load(address);
            let bias = module.map_or(0, |index| self.code.loaded[index].module.bias());
            StackFrame {
                module: module.map(|index| index as u32),
                address: address.wrapping_sub(bias),
            }
        });
        Stack {
            frames: frames.collect(),
            is_whole: outcome.broken.is_none() && addresses.len() <= MAX_DEPTH,
            is_guessed: outcome.guessed,
        }
    }
}
