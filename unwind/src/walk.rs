//! The walk from frame to frame.
//!
//! Nearly every frame takes the fast loop, which follows only the stack and frame pointers. A frame
//! that needs another register has it recovered late: the walk keeps the last frame whose registers
//! were all known, its *anchor*, and replays the frames since then with their whole rows. The anchor
//! then moves up, so no frame is replayed twice.

use crate::arch::{self, FRAME_POINTER};
use crate::cache::{RowCache, RuleCache};
use crate::describe::{ANALYSIS_BUDGET, Description, Place, describe};
use crate::generated::Generated;
use crate::progress::Progress;
use crate::row::{Origin, Row};
use crate::rule::{Frame, Kind, Rule};
use crate::{Break, Memory, Module, Outcome, Registers, analyze};

/// One thread's unwinder. All-zero bytes are a valid, empty one, so it can live in fresh pages,
/// which it touches only as it needs them.
#[repr(C)]
pub struct Unwinder {
    rules: RuleCache,
    rows: RowCache,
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

/// What is known of a place that has no usable rule in the cache.
#[expect(clippy::large_enum_variant, reason = "nothing can be allocated")]
enum Found {
    Rule(Rule),
    Description(Description),
    Nothing,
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
        let mut frame = Frame::of(registers);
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
                    Step::Invalid(Some(reason)) if depth == 1 => {
                        let Some(caller) = second_opinion(registers, &mut progress, memory) else {
                            break Some(reason);
                        };
                        (frame, rule) = (caller, self.rules.get(caller.address));
                        continue;
                    }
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
        let found = if rule.kind == Kind::Missing {
            self.learn(place, memory)
        } else {
            self.description(place, memory)
                .map_or(Found::Nothing, Found::Description)
        };
        let description = match &found {
            Found::Rule(rule) => return Step::Retry(*rule),
            Found::Description(description) => description,
            Found::Nothing => return Step::Invalid(progress.reject(frame, depth)),
        };
        let address = if description.planted {
            place.pc()
        } else {
            place.address
        };
        let row = &description.row;
        if row.is_root() {
            return Step::Done(address, Ok(None));
        }
        let caller = self.apply(row, progress, frame, depth, memory);
        let caller = caller.map_err(|reason| row.reason_for_guess().unwrap_or(reason));
        Step::Done(address, caller.map(Some))
    }

    /// Serves a miss of the rule cache.
    fn learn(&mut self, place: Place, memory: &mut impl Memory) -> Found {
        // Only `describe` checks a return address, so a new one cannot use a neighbour's row.
        if place.interrupted {
            let rule = self.rules.get_interrupted(place.address);
            if rule.kind != Kind::Missing {
                return Found::Rule(rule);
            }
            if let Some(description) = self.rows.get(place) {
                return Found::Description(description.clone());
            }
        }
        let Some(module) = module_at(place, memory) else {
            return self.learn_generated(place, memory);
        };
        let Some(description) = describe(place, &module, memory) else {
            return Found::Nothing;
        };
        let rule = Rule::summarize(&description);
        self.rules.insert(place, &description.range, rule);
        if rule.kind != Kind::General {
            return Found::Rule(rule);
        }
        if self.rows.get(place).is_none() {
            self.rows.insert(place, &description);
        }
        Found::Description(description)
    }

    /// Generated code can be rewritten unseen, so its rules are cached by the bytes at the place.
    #[inline(never)]
    fn learn_generated(&mut self, place: Place, memory: &mut impl Memory) -> Found {
        let mut code = Generated::new(memory);
        let fingerprint = code.fingerprint(place);
        let cached = self.rules.get_generated(fingerprint);
        if !matches!(cached.kind, Kind::Missing | Kind::General) {
            return Found::Rule(cached);
        }
        let analysis_failed = cached.kind == Kind::General;
        let Some(description) = code.describe(place, !analysis_failed) else {
            return Found::Nothing;
        };
        let rule = Rule::summarize(&description);
        let is_guess = description.row.reason_for_guess().is_some();
        if !analysis_failed && (rule.kind != Kind::General || is_guess) {
            self.rules.insert_generated(fingerprint, rule);
        }
        Found::Description(description)
    }

    /// The whole description of a place that has been seen before.
    fn description(&mut self, place: Place, memory: &mut impl Memory) -> Option<Description> {
        if let Some(description) = self.rows.get(place) {
            return Some(description.clone());
        }
        let Some(module) = module_at(place, memory) else {
            return Generated::new(memory).describe(place, true);
        };
        let description = describe(place, &module, memory)?;
        self.rows.insert(place, &description);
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
            match row.apply(&frame.registers(), memory) {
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
            let description = self.description(place, memory);
            let row = &description.as_ref().ok_or(Break::BadRule)?.row;
            let caller = row.apply(&progress.anchor, memory)?;
            progress.move_anchor(caller, progress.anchor_depth + 1);
        }
        Ok(())
    }
}

/// The module that has code at `place`.
fn module_at(place: Place, memory: &mut impl Memory) -> Option<Module> {
    let module = memory.module(place.address)?;
    module
        .code_around(place.address)
        .is_some()
        .then_some(module)
}

/// The caller of the interrupted frame by its instructions alone, once its table has led nowhere.
/// Tables are wrong where assembly pushes without saying so, and while a context is being switched.
#[inline(never)]
fn second_opinion(
    registers: &Registers,
    progress: &mut Progress,
    memory: &mut impl Memory,
) -> Option<Frame> {
    if core::mem::replace(&mut progress.has_second_opinion, true) {
        return None;
    }
    let place = Place {
        address: registers.pc(),
        interrupted: true,
    };
    let module = module_at(place, memory)?;
    let row = analyze::row_from_return(
        &mut module.code_around(place.address)?,
        place,
        ANALYSIS_BUDGET,
    )?;
    let caller = row.apply(registers, memory).ok()?;
    let frame = Frame::of(&caller);
    progress.move_anchor(caller, 1);
    Some(frame)
}
