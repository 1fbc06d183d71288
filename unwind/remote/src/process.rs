//! Unwinds the stacks of another process.

use std::io;
use std::path::Path;

use hprun_unwind::{Break, NativeFrame, Outcome, Registers, Unwinder};

use crate::memory::{CodeMap, RemoteMemory, read_memory};
use crate::python::Python;
use crate::{Binaries, MappedModule, Sample, Stack, StackFrame};

/// The outer frames of a deeper stack are left out, and it counts as partial.
const MAX_DEPTH: usize = 4096;

/// A process with the modules that it had when this was made.
pub struct RemoteProcess {
    code: CodeMap,
    unwinder: Box<Unwinder>,
    /// The frames of the latest walk.
    walked: Vec<NativeFrame>,
    broken: Option<Break>,
    python: Python,
}

impl RemoteProcess {
    /// `tid` is any live thread, since the first one has no memory once it has ended.
    pub fn open(tid: u32, binaries: &Binaries) -> io::Result<Self> {
        Ok(Self {
            code: CodeMap::of(tid, binaries)?,
            // SAFETY: all-zero bytes are an empty unwinder.
            unwinder: unsafe { Box::new_zeroed().assume_init() },
            walked: Vec::new(),
            broken: None,
            python: Python::default(),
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
        self.walked.clear();
        let outcome = (self.unwinder)
            .walk_with_stack_pointers(registers, &mut memory, &mut |it| self.walked.push(it));
        self.stack(outcome)
    }

    /// A path that thread `tid` really had: the stack is partial where the sample's copy ends.
    pub(crate) fn walk_sample(&mut self, tid: u32, sample: &Sample) -> Stack {
        let mut memory = RemoteMemory::new(&mut self.code, sample.registers.sp(), &sample.stack);
        memory.is_copy_only = true;
        self.walked.clear();
        let visit = &mut |it| self.walked.push(it);
        let outcome =
            (self.unwinder).walk_with_stack_pointers(&sample.registers, &mut memory, visit);
        let mut stack = self.stack(outcome);
        self.add_python_frames(tid, &mut stack);
        // Python's frames are of a later moment, to which the sample's native calls may not belong.
        if let Some(interpreter) = stack.python.first().map(|it| it.outside)
            && !self.is_still_in_call(tid, sample, interpreter)
        {
            let outermost = stack.python.last().map_or(interpreter, |it| it.outside);
            stack.frames.drain(..outermost);
            stack.python.iter_mut().for_each(|it| it.outside = 0);
        }
        stack
    }

    /// Whether frame `caller` of the latest walk, and its callee's, are byte for byte as sampled.
    fn is_still_in_call(&self, tid: u32, sample: &Sample, caller: usize) -> bool {
        let sp = sample.registers.sp();
        let offset = |index: usize| Some(self.walked.get(index)?.sp.checked_sub(sp)? as usize);
        let compare = || {
            let start = offset(caller.checked_sub(1)?)?;
            let then = sample.stack.get(start..offset(caller + 1)?)?;
            let mut now = vec![0; then.len()];
            read_memory(tid, sp + start as u64, &mut now);
            Some(now == then)
        };
        compare().unwrap_or(false)
    }

    /// Why the latest walk is partial.
    pub(crate) fn latest_break(&self) -> hprun_profile::Break {
        use hprun_profile::Break as Stored;
        self.broken.map_or(Stored::Unknown, |reason| match reason {
            Break::NoUnwindInfo => Stored::NoUnwindInfo,
            Break::UnknownCode => Stored::NoModule,
            Break::BadRule => Stored::BadUnwindInfo,
            Break::UnreadableStack => Stored::UnreadableStack,
            Break::BadReturnAddress => Stored::BadReturnAddress,
            Break::NoProgress => Stored::NoProgress,
        })
    }

    pub(crate) fn has_dormant_python(&mut self) -> bool {
        crate::python::is_dormant(&mut self.code)
    }

    pub(crate) fn mapped_files(&self) -> impl Iterator<Item = &Path> {
        self.code.mappings.iter().map(|it| it.path())
    }

    pub(crate) fn walk_blocked(&mut self, pc: u64, sp: u64) -> Stack {
        let mut memory = RemoteMemory::new(&mut self.code, sp, &[]);
        self.walked.clear();
        let outcome = (self.unwinder).walk_blocked(pc, sp, &mut memory, |it| self.walked.push(it));
        self.stack(outcome)
    }

    /// Completes the `stack` of the latest walk, which was of thread `tid`. Python's frames are read
    /// as they are now, so they are exact only if the thread has not run Python since.
    pub fn add_python_frames(&mut self, tid: u32, stack: &mut Stack) {
        let walked = &self.walked[..stack.frames.len().min(self.walked.len())];
        stack.python = self
            .python
            .frames(&mut self.code, tid, walked, stack.is_whole);
    }

    fn stack(&mut self, outcome: Outcome) -> Stack {
        self.broken = outcome.broken;
        let frames = self
            .walked
            .iter()
            .take(MAX_DEPTH)
            .map(|&NativeFrame { address, .. }| {
                let module = self.code.load(address);
                let bias = module.map_or(0, |index| self.code.loaded[index].module.bias());
                StackFrame {
                    module: module.map(|index| index as u32),
                    address: address.wrapping_sub(bias),
                }
            });
        Stack {
            frames: frames.collect(),
            is_whole: outcome.broken.is_none() && self.walked.len() <= MAX_DEPTH,
            is_guessed: outcome.guessed,
            python: Vec::new(),
        }
    }
}
