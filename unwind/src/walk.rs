//! The walk from frame to frame.
//!
//! Nearly every frame takes the fast loop, which follows only the stack and frame pointers. A frame
//! that needs another register has it recovered late: the walk keeps the last frame whose registers
//! were all known, its *anchor*, and replays the frames since then with their whole rows. The anchor
//! then moves up, so no frame is replayed twice.

use crate::arch::{self, FRAME_POINTER, STACK_POINTER};
use crate::cache::{RowCache, RuleCache};
use crate::describe::{Description, Place, describe};
use crate::row::{Location, Origin, Row};
use crate::rule::{Frame, Kind, Rule};
use crate::{Break, Memory, Outcome, Registers};

/// How many steps of a walk may fail to move up a stack, as a change to another stack may. Every
/// other step reads a higher word than the one before, so a walk always ends.
const MAX_IRREGULAR_STEPS: u32 = 32;
/// A frame pointer that is further than this above the stack pointer is taken for garbage.
const MAX_GUESSED_FRAME_BYTES: u64 = 1 << 20;
/// The lookup address of the return address 0, with which some runtimes mark a first frame.
const NULL_RETURN: u64 = u64::MAX;

/// One thread's unwinder. All-zero bytes are a valid, empty one, so it can live in fresh pages,
/// which it touches only as it needs them.
#[repr(C)]
pub struct Unwinder {
    rules: RuleCache,
    rows: RowCache,
}

/// The state of a walk that the fast loop does not need.
struct Progress {
    anchor: Registers,
    anchor_depth: usize,
    irregular_steps: u32,
    /// The depth of the latest frame that was reached by a guess, and the reason to give if it is bad.
    latest_guess: Option<(usize, Break)>,
    guessed: bool,
}

/// What the slow path found out about a frame.
enum Step {
    /// The frame has a compact rule after all.
    Retry(Rule),
    /// The address to report for the frame, and its caller if it has one.
    Done(u64, Result<Option<Frame>, Break>),
    /// There is no such frame, and the walk ends this way.
    Invalid(Option<Break>),
}

impl Unwinder {
    /// Drops all that is cached. Call it once a module has been unloaded.
    pub fn forget(&mut self) {
        self.rules.clear();
        self.rows.clear();
    }

    /// Hands each frame to `sink`, innermost first, as an address inside the instruction that it is
    /// executing: an interrupted one as it is, a return address less 1. There is always one frame.
    #[inline(always)]
    pub fn walk(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        mut sink: impl FnMut(u64),
    ) -> Outcome {
        let mut progress = Progress::new(registers);
        let mut frame = frame_of(registers);
        let mut rule = self.rules.get_interrupted(frame.address);
        let mut depth = 0;
        let broken = loop {
            let (address, caller) = if let Some(sp) = rule.caller_sp(frame) {
                (frame.address, rule.caller(frame, sp, memory).map(Some))
            } else if rule.kind == Kind::Root {
                (frame.address, Ok(None))
            } else if let (Kind::Leaf, 0, Some(link)) = (rule.kind, depth, arch::LINK_REGISTER) {
                let link = registers.get(link).unwrap_or(0);
                (frame.address, Ok(Some(rule.caller_of_leaf(frame, link))))
            } else {
                match self.step_slowly(&mut progress, frame, depth, rule, memory) {
                    Step::Retry(found) => {
                        rule = found;
                        continue;
                    }
                    Step::Done(address, caller) => (address, caller),
                    Step::Invalid(broken) => break broken,
                }
            };
            sink(address);
            frame = match caller {
                Ok(Some(caller)) => caller,
                Ok(None) => break None,
                Err(reason) => break Some(reason),
            };
            depth += 1;
            rule = self.rules.get(frame.address);
        };
        let guessed = progress.guessed();
        Outcome { broken, guessed }
    }

    #[inline(never)]
    fn step_slowly(
        &mut self,
        progress: &mut Progress,
        frame: Frame,
        depth: usize,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Step {
        let place = Place {
            address: frame.address,
            interrupted: depth == progress.anchor_depth && progress.anchor.is_interrupted(),
        };
        let is_miss = rule.kind == Kind::Missing;
        if is_miss && place.interrupted && depth > 0 {
            let found = self.rules.get_interrupted(place.address);
            if found.kind != Kind::Missing {
                return Step::Retry(found);
            }
        }
        // Only `describe` checks a return address, so a new one cannot use a neighbour's row.
        let may_use_rows = !is_miss;
        let Some(description) = self.description(place, may_use_rows, memory) else {
            return Step::Invalid(progress.reject(frame, depth));
        };
        if is_miss && !description.range.is_empty() {
            let found = Rule::summarize(&description);
            self.rules.insert(place, &description.range, found);
            if found.kind != Kind::General {
                return Step::Retry(found);
            }
            if self.rows.get(place.address).is_none() {
                self.rows.insert(&description);
            }
        }
        let address = if description.planted {
            place.pc()
        } else {
            place.address
        };
        let row = &description.row;
        if row.return_address == Location::Undefined {
            return Step::Done(address, Ok(None));
        }
        let caller = self.apply(row, progress, frame, depth, memory);
        let caller = caller.map_err(|reason| row.reason_for_guess().unwrap_or(reason));
        Step::Done(address, caller.map(Some))
    }

    fn description(
        &mut self,
        place: Place,
        may_use_rows: bool,
        memory: &mut impl Memory,
    ) -> Option<Description> {
        if may_use_rows && let Some(description) = self.rows.get(place.address) {
            return Some(description.clone());
        }
        let description = describe(place, memory)?;
        if may_use_rows && !description.range.is_empty() {
            self.rows.insert(&description);
        }
        Some(description)
    }

    /// Leaves `frame` by its whole `row`.
    fn apply(
        &mut self,
        row: &Row,
        progress: &mut Progress,
        frame: Frame,
        depth: usize,
        memory: &mut impl Memory,
    ) -> Result<Frame, Break> {
        if depth != progress.anchor_depth {
            match row.apply(&registers_of(frame), memory) {
                Ok(caller) if caller.get(FRAME_POINTER).is_some() => {
                    let caller_frame = progress.accept(row, frame, depth, &caller)?;
                    if row.origin == Origin::SignalFrame {
                        progress.move_anchor(caller, depth + 1);
                    }
                    return Ok(caller_frame);
                }
                Ok(_) | Err(Break::BadRule) => self.replay(progress, depth, memory)?,
                Err(reason) => return Err(reason),
            }
        }
        let caller = row.apply(&progress.anchor, memory)?;
        let caller_frame = progress.accept(row, frame, depth, &caller)?;
        progress.move_anchor(caller, depth + 1);
        Ok(caller_frame)
    }

    /// Moves the anchor up to the frame at `depth`.
    fn replay(
        &mut self,
        progress: &mut Progress,
        depth: usize,
        memory: &mut impl Memory,
    ) -> Result<(), Break> {
        while progress.anchor_depth < depth {
            let place = Place {
                address: progress.anchor.lookup_address(),
                interrupted: progress.anchor.is_interrupted(),
            };
            let description = self.description(place, true, memory);
            let row = &description.as_ref().ok_or(Break::BadRule)?.row;
            let caller = row.apply(&progress.anchor, memory)?;
            progress.move_anchor(caller, progress.anchor_depth + 1);
        }
        Ok(())
    }
}

impl Progress {
    #[inline(always)]
    fn new(registers: &Registers) -> Self {
        Self {
            anchor: registers.clone(),
            anchor_depth: 0,
            irregular_steps: 0,
            latest_guess: None,
            guessed: false,
        }
    }

    fn move_anchor(&mut self, registers: Registers, depth: usize) {
        self.anchor = registers;
        self.anchor_depth = depth;
    }

    /// Checks the step by `row` from `frame`, which is at `depth`, to `caller`.
    fn accept(
        &mut self,
        row: &Row,
        frame: Frame,
        depth: usize,
        caller: &Registers,
    ) -> Result<Frame, Break> {
        let next = frame_of(caller);
        if let Some(reason) = row.reason_for_guess() {
            let is_near =
                frame.sp == 0 || frame.fp.wrapping_sub(frame.sp) < MAX_GUESSED_FRAME_BYTES;
            if !is_near || !frame.fp.is_multiple_of(8) {
                return Err(reason);
            }
            self.guessed |= self.latest_guess.is_some();
            self.latest_guess = Some((depth + 1, reason));
        }
        let moves_up = if next.sp == 0 {
            next.fp > frame.fp
        } else {
            next.sp > frame.sp
        };
        let reads_stack =
            row.origin == Origin::SignalFrame || matches!(row.return_address, Location::AtCfa(_));
        if !(moves_up && reads_stack) {
            self.irregular_steps += 1;
        }
        if self.irregular_steps > MAX_IRREGULAR_STEPS {
            return Err(Break::NoProgress);
        }
        Ok(next)
    }

    /// How the walk ends when `frame` turns out not to be one.
    fn reject(&mut self, frame: Frame, depth: usize) -> Option<Break> {
        match self.latest_guess.take_if(|guess| guess.0 == depth) {
            Some((_, reason)) => Some(reason),
            None if frame.address == NULL_RETURN => None,
            None => Some(Break::BadReturnAddress),
        }
    }

    #[inline(always)]
    fn guessed(&self) -> bool {
        self.guessed || self.latest_guess.is_some()
    }
}

#[inline(always)]
fn frame_of(registers: &Registers) -> Frame {
    Frame {
        address: registers.lookup_address(),
        sp: registers.sp(),
        fp: registers.get(FRAME_POINTER).unwrap_or(0),
    }
}

fn registers_of(frame: Frame) -> Registers {
    let mut registers = Registers::unknown_at(frame.address.wrapping_add(1), false);
    if frame.sp != 0 {
        registers.set(STACK_POINTER, frame.sp);
    }
    registers.set(FRAME_POINTER, frame.fp);
    registers
}
