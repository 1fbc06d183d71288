//! The walk of a thread that is blocked in another process. The kernel shows only its program
//! counter and stack pointer, so a frame may need a frame pointer that no callee has saved.
//!
//! That points to a *record* of the caller's frame pointer and a return address. Earlier calls have
//! left such records among the locals, so the one that is taken must be where the prologue put it,
//! or follow a call to that very function. Any other is a guess.

use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::rule::Frame;
use crate::{Memory, NativeFrame, Outcome, Registers, Unwinder, analyze, instruction::Flow};

/// How far above a frame's stack pointer its record is looked for.
const SEARCHED_BYTES: u64 = 1 << 20;

/// What led to a return address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    To(u64),
    /// An indirect call, or a signal.
    Unknown,
}

impl Unwinder {
    /// As [`walk`](Self::walk), for a thread of which only `pc` and `sp` are known.
    pub fn walk_blocked(
        &mut self,
        pc: u64,
        sp: u64,
        memory: &mut impl Memory,
        mut sink: impl FnMut(NativeFrame),
    ) -> Outcome {
        let mut known = Registers::unknown_at(pc, true);
        known.set(STACK_POINTER, sp);
        let mut last = Frame::of(&known);
        let outcome = self.try_walk(&known, memory, &mut |frame| last = frame);
        let found = (outcome.broken.is_some() && last.fp == 0)
            .then(|| self.recover(&known, last, memory))
            .flatten();
        let (registers, is_guess) = found.unwrap_or((known, false));
        if !registers.is_interrupted() {
            sink(NativeFrame { address: pc, sp });
        }
        let mut outcome = self.walk_with_stack_pointers(&registers, memory, &mut sink);
        outcome.guessed |= is_guess;
        outcome
    }

    fn try_walk(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        sink: &mut dyn FnMut(Frame),
    ) -> Outcome {
        self.walk_frames(registers, memory, sink)
    }

    /// Registers with which a walk gets past `stuck`, and whether they are a guess.
    fn recover(
        &mut self,
        known: &Registers,
        stuck: Frame,
        memory: &mut impl Memory,
    ) -> Option<(Registers, bool)> {
        let with_frame_pointer = |record| {
            let mut registers = known.clone();
            registers.set(FRAME_POINTER, record);
            registers
        };
        let is_innermost = stuck.address == known.pc();
        let pc = stuck.address.wrapping_add(u64::from(!is_innermost));
        let records = (stuck.sp..stuck.sp.saturating_add(SEARCHED_BYTES)).step_by(8);
        if let Some(record) = own_record(stuck, pc, records.clone(), memory) {
            return Some((with_frame_pointer(record), false));
        }
        for record in records {
            let return_address = arch::strip_signature(memory.read_word(record + 8)?);
            let guess = match call_before(return_address, memory) {
                // A leaf's return address is lost with the link register, and so is its caller.
                // The record is that caller's, and leads on from there.
                Some(_) if arch::LINK_REGISTER.is_some() && is_innermost => {
                    let mut registers = Registers::unknown_at(return_address, false);
                    registers.set(FRAME_POINTER, memory.read_word(record)?);
                    registers
                }
                Some(Call::Unknown) => with_frame_pointer(record),
                _ => continue,
            };
            if self.try_walk(&guess, memory, &mut |_| {}).broken.is_none() {
                return Some((guess, true));
            }
        }
        None
    }
}

/// The one of `records` that `frame` is known to have made. It will go on at `pc`.
fn own_record(
    frame: Frame,
    pc: u64,
    records: impl Iterator<Item = u64>,
    memory: &mut impl Memory,
) -> Option<u64> {
    let module = memory.module(frame.address)?;
    let code = module.code_around(frame.address)?;
    let start = module.function_start(frame.address);
    let mut call_in = |record: u64| {
        let return_address = memory.read_word(record.checked_add(8)?)?;
        Some(call_before(arch::strip_signature(return_address), memory))
    };
    let offset = start.and_then(|start| analyze::frame_pointer_offset(code, start, pc));
    if let Some(record) = offset.map(|offset| crate::row::plus(frame.sp, offset))
        && call_in(record)?.is_some()
    {
        return Some(record);
    }
    let is_this_function = |target| match start {
        Some(start) => target == start,
        None => analyze::reaches(code, target, pc),
    };
    let mut calls = records.map_while(|record| Some((record, call_in(record)?)));
    let found = calls.find(|(_, call)| matches!(call, Some(Call::To(it)) if is_this_function(*it)));
    Some(found?.0)
}

/// `None` if this is no return address. A call to a stub counts as one to where that leads.
fn call_before(return_address: u64, memory: &mut impl Memory) -> Option<Call> {
    let module = memory.module(return_address)?;
    let code = module.code_around(return_address)?;
    if arch::is_signal_return(code, return_address) {
        return Some(Call::Unknown);
    }
    let direct = arch::decode(code, return_address.wrapping_sub(arch::DIRECT_CALL_BYTES));
    match direct.map(|instruction| (instruction.flow, instruction.next)) {
        Some((Flow::Call(Some(target)), next)) if next == return_address => {
            let slot = arch::stub_slot(code, target);
            Some(Call::To(
                slot.and_then(|slot| memory.read_word(slot))
                    .unwrap_or(target),
            ))
        }
        _ => arch::ends_with_call(code.before(return_address)).then_some(Call::Unknown),
    }
}
