//! The slow path of a walk: misses, and frames that need their whole rows.
//!
//! A frame that needs a register other than the stack and frame pointers has it recovered late: the
//! walk keeps the last frame whose registers were all known, its *anchor*, and replays the frames
//! since then with their whole rows. The anchor then moves up, so no frame is replayed twice.

use crate::arch::FRAME_POINTER;
use crate::cache::{RowCache, RuleCache};
use crate::describe::{CodeAddress, Description, describe, module_at};
use crate::generated::Generated;
use crate::index::Hints;
use crate::progress::Progress;
use crate::row::{Origin, Row};
use crate::rule::{Frame, Kind, Rule};
use crate::{Break, Memory, fast_cfi};

/// What a thread has learnt about the code that it was seen in.
#[repr(C)]
pub(crate) struct SlowPath {
    hints: Hints,
    pub rules: RuleCache,
    rows: RowCache,
}

/// What the slow path found out about a frame.
pub(crate) enum Step {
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

impl SlowPath {
    pub fn clear(&mut self) {
        self.rules.clear();
        self.rows.clear();
    }

    /// Serves nearly every miss of the rule cache.
    #[inline(never)]
    pub fn learn_quickly(&mut self, place: CodeAddress, memory: &mut impl Memory) -> Option<Rule> {
        // Past a signal frame, the walk has looked only among return addresses.
        if place.interrupted {
            let rule = self.rules.get_interrupted(place.address);
            if rule.kind != Kind::Missing {
                return Some(rule);
            }
        }
        let module = memory.module(place.address)?;
        let (rule, range) = fast_cfi::rule(place, &module, &mut self.hints)?;
        self.rules.insert(place, &range, rule);
        Some(rule)
    }

    #[inline(never)]
    pub fn step_slowly(
        &mut self,
        progress: &mut Progress,
        frame: Frame,
        depth: usize,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Step {
        let place = progress.place_of(frame, depth);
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

    /// Serves any miss of the rule cache.
    fn learn(&mut self, place: CodeAddress, memory: &mut impl Memory) -> Found {
        // Only `describe` checks a return address, so a new one cannot use a neighbour's row.
        let cached = place.interrupted.then(|| self.rows.get(place));
        let mut known = cached.flatten().cloned();
        let is_new = known.is_none();
        if is_new {
            let Some(module) = module_at(place, memory) else {
                return self.learn_generated(place, memory);
            };
            known = describe(place, &module, memory);
        }
        let Some(description) = known else {
            return Found::Nothing;
        };
        let rule = Rule::summarize(&description);
        self.rules.insert(place, &description.range, rule);
        let was_analyzed = place.interrupted && description.row.origin == Origin::Instructions;
        if is_new && (rule.kind == Kind::General || was_analyzed) {
            self.rows.insert(place, &description);
        }
        match rule.kind {
            Kind::General => Found::Description(description),
            _ => Found::Rule(rule),
        }
    }

    /// Generated code can be rewritten unseen, so its rules are cached by the bytes at the place.
    #[inline(never)]
    fn learn_generated(&mut self, place: CodeAddress, memory: &mut impl Memory) -> Found {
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
    fn description(&mut self, place: CodeAddress, memory: &mut impl Memory) -> Option<Description> {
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
        let caller = row.apply(progress.anchor(), memory)?;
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
            let place = CodeAddress {
                address: progress.anchor().lookup_address(),
                interrupted: progress.anchor().is_interrupted(),
            };
            let description = self.description(place, memory);
            let row = &description.as_ref().ok_or(Break::BadRule)?.row;
            let caller = row.apply(progress.anchor(), memory)?;
            progress.move_anchor(caller, progress.anchor_depth + 1);
        }
        Ok(())
    }
}
