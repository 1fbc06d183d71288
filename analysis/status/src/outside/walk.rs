//! Unwinds another process's stack with framehop, and does what framehop leaves out: it crosses
//! signal frames, finds a frame pointer that the kernel did not tell, and notices guesses.

use std::sync::Arc;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};
use itertools::Itertools;

use super::arch;
use super::space::Space;
use hpprof_model::{ModuleId, Place};

/// Stands for a register that is not known. No memory is there, so a rule that needs it fails.
pub const UNKNOWN: u64 = 0x00ff_ffff_ffff_0000;

const MAX_DEPTH: usize = 4096;
/// How far above a frame's stack pointer its frame record is looked for.
const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// Only aarch64 has it.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code))]
    pub link: u64,
}

impl Registers {
    pub fn of_blocked(pc: u64, sp: u64) -> Self {
        let (fp, link) = (UNKNOWN, UNKNOWN);
        Self { pc, sp, fp, link }
    }
}

/// What the instruction before a return address is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    To(u64),
    Indirect,
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Innermost first. Modules are numbered as the process's space has loaded them.
    pub places: Vec<Place>,
    pub is_whole: bool,
    /// A frame may be missing.
    pub is_guessed: bool,
}

pub struct Walker<'b> {
    pub space: Space<'b>,
    unwinder: UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

/// The part of a running thread's stack that the kernel copied.
#[derive(Clone, Copy)]
struct Copied<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Copied<'_> {
    fn word(self, address: u64, space: &Space) -> Option<u64> {
        let copied = || {
            self.bytes
                .get(address.checked_sub(self.start)? as usize..)?
                .first_chunk()
        };
        (copied().map(|&bytes| u64::from_ne_bytes(bytes))).or_else(|| space.word(address))
    }
}

impl<'b> Walker<'b> {
    pub fn new(space: Space<'b>) -> Self {
        Self {
            space,
            unwinder: Default::default(),
            cache: Default::default(),
        }
    }

    /// `copy` is the memory at the stack pointer as it was, or empty for a thread that stands still.
    pub fn walk(&mut self, registers: Registers, copy: &[u8]) -> Stack {
        let copied = Copied {
            start: registers.sp,
            bytes: copy,
        };
        self.walk_from(registers, true, copied)
    }

    fn walk_from(&mut self, mut frame: Registers, mut interrupted: bool, copied: Copied) -> Stack {
        let mut stack = Stack::default();
        while stack.places.len() < MAX_DEPTH {
            let read = |address| copied.word(address, &self.space);
            if self.is_signal_return(frame.pc)
                && let Some(saved) = arch::interrupted_by_signal(frame.sp, read)
            {
                (frame, interrupted) = (saved, true);
            }
            let address = match FrameAddress::from_return_address(frame.pc) {
                Some(address) if !interrupted => address,
                _ => FrameAddress::from_instruction_pointer(frame.pc),
            };
            let Some((place, function)) = self.locate(address.address_for_lookup()) else {
                break;
            };
            stack.places.push(place);
            // The dynamic linker's entry point has no unwind information.
            if (self.space.first_sp).is_some_and(|first| frame.sp.abs_diff(first) <= 16) {
                stack.is_whole = true;
                break;
            }
            stack.is_guessed |= function.is_none();

            let mut registers = arch::for_framehop(frame);
            let mut read = |address| copied.word(address, &self.space).ok_or(());
            let caller =
                (self.unwinder).unwind_frame(address, &mut registers, &mut self.cache, &mut read);
            match caller {
                Ok(None) => {
                    stack.is_whole = function.is_some();
                    break;
                }
                Ok(Some(pc)) if self.space.is_code(pc) => {
                    (frame, interrupted) = (arch::from_framehop(pc, &registers), false);
                }
                _ => {
                    let outer = function.filter(|_| frame.fp == UNKNOWN);
                    if let Some(outer) = outer.and_then(|it| self.find_callers(it, frame, copied)) {
                        stack.places.extend(outer.places);
                        stack.is_whole = outer.is_whole;
                        stack.is_guessed |= outer.is_guessed;
                    }
                    break;
                }
            }
        }
        stack
    }

    /// The place of `address`, and the start of its function if an unwind table covers it.
    fn locate(&mut self, address: u64) -> Option<(Place, Option<u64>)> {
        let known = self.space.loaded.len();
        let index = self.space.load(address)?;
        let loaded = &self.space.loaded[index];
        if index == known {
            self.unwinder.add_module(loaded.for_framehop());
        }
        let place = Place::Code {
            module: ModuleId::new(index),
            address: address.wrapping_sub(loaded.bias),
        };
        Some((place, loaded.function_start(address)))
    }

    fn is_signal_return(&self, address: u64) -> bool {
        self.space.bytes(address, arch::SIGNAL_RETURN.len()) == arch::SIGNAL_RETURN
    }

    /// Unwinds past `function`, whose frame pointer no callee has saved, by finding the pair of a
    /// frame pointer and a return address that it pushed. Earlier calls have left such pairs in its
    /// locals. So the pair must be where the prologue put it, or else follow a call to `function`;
    /// any other is a guess.
    fn find_callers(&mut self, function: u64, frame: Registers, copied: Copied) -> Option<Stack> {
        let code_bytes = (frame.pc.saturating_sub(function) as usize).min(SEARCHED_BYTES);
        let fixed_size = arch::bytes_below_frame_record(&self.space.bytes(function, code_bytes));
        let start = frame.sp.checked_add(fixed_size.unwrap_or(0))?;
        let bytes = self.space.bytes(start, SEARCHED_BYTES);
        let words = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        let mut guesses = Vec::new();
        for (record, (saved_fp, pc)) in (start..).step_by(8).zip(words.tuple_windows()) {
            let caller = arch::above_frame_record(record, saved_fp, pc);
            let call = self.call_before(caller.pc);
            let is_expected = record == start && fixed_size.is_some() && call.is_some();
            if is_expected || call == Some(Call::To(function)) {
                return Some(self.walk_from(caller, false, copied));
            }
            guesses.extend((call == Some(Call::Indirect)).then_some(caller));
        }
        let mut stacks = guesses
            .into_iter()
            .map(|it| self.walk_from(it, false, copied));
        let stack = stacks.find(|stack| stack.is_whole)?;
        Some(Stack {
            is_guessed: true,
            ..stack
        })
    }

    /// Looks through a stub of the procedure linkage table.
    fn call_before(&self, address: u64) -> Option<Call> {
        if !self.space.is_code(address) {
            return None;
        }
        if self.is_signal_return(address) {
            return Some(Call::Indirect);
        }
        let before = self.space.bytes(address.checked_sub(8)?, 8);
        let Call::To(target) = arch::call_before(address, before.try_into().ok()?)? else {
            return Some(Call::Indirect);
        };
        let slot = hpprof_symbols::code::stub_slot(
            arch::ARCHITECTURE,
            target,
            &self.space.bytes(target, 24),
        );
        Some(Call::To(
            slot.and_then(|it| self.space.word(it)).unwrap_or(target),
        ))
    }
}
