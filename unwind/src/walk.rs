//! The walk from frame to frame. Nearly every frame takes its fast loop, which follows only the stack
//! and frame pointers.

use crate::describe::{ANALYSIS_BUDGET, CodeAddress, module_at};
use crate::outer_frames::{ANCHOR_DEPTH, OuterFrames};
use crate::previous_walk::PreviousWalk;
use crate::progress::Progress;
use crate::rule::{Frame, Kind};
use crate::slow_path::{SlowPath, Step};
use crate::{Memory, NativeFrame, Outcome, Registers, analyze, arch};

/// One thread's unwinder. All-zero bytes are a valid, empty one, so it can live in fresh pages,
/// which it touches only as it needs them.
#[repr(C)]
pub struct Unwinder {
    previous_walk: PreviousWalk,
    slow_path: SlowPath,
    outer_frames: OuterFrames,
}

impl Unwinder {
    /// Drops all that is cached. Call it once a module has been unloaded.
    pub fn forget(&mut self) {
        self.previous_walk.clear();
        self.slow_path.clear();
        self.outer_frames.clear();
    }

    /// Starts to load what a walk from `pc` needs first.
    #[inline(always)]
    pub fn prefetch(&self, pc: u64) {
        self.slow_path.rules.prefetch_interrupted(pc);
        self.previous_walk.prefetch();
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
        self.walk_frames(registers, memory, |frame| sink(frame.address))
    }

    /// As [`walk`](Self::walk), for a thread that is walked again and again. The frames that `sink`
    /// gets are followed by those that are returned, which an earlier walk found.
    #[inline(always)]
    pub fn walk_again(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        mut sink: impl FnMut(u64),
    ) -> (Outcome, &[u64]) {
        let sink = |frame: Frame| sink(frame.address);
        let walked = self.walk_until::<true>(registers, memory, sink);
        let is_due = self.outer_frames.are_due(walked.depth);
        if !walked.has_met_outer_frames {
            if is_due && walked.outcome.broken.is_none() {
                self.remember_outer_frames(registers, memory);
            }
            return (walked.outcome, &[]);
        }
        // The stack has grown far past the anchor, so a later walk picks another.
        if is_due {
            self.outer_frames.clear();
        }
        (walked.outcome, self.outer_frames.addresses())
    }

    #[cold]
    #[inline(never)]
    fn remember_outer_frames(&mut self, registers: &Registers, memory: &mut impl Memory) {
        let (mut depth, mut anchor) = (0, None);
        self.walk_frames(registers, memory, |frame| {
            if depth == ANCHOR_DEPTH {
                anchor = Some(frame);
            }
            depth += 1;
        });
        if let Some(anchor) = anchor {
            self.outer_frames
                .remember(anchor, &mut self.slow_path, memory);
        }
    }

    /// As [`walk`](Self::walk), for a caller that must tell which frame holds an object.
    #[inline]
    pub fn walk_with_stack_pointers(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        sink: &mut impl FnMut(NativeFrame),
    ) -> Outcome {
        self.walk_frames(registers, memory, |Frame { address, sp, .. }| {
            sink(NativeFrame { address, sp })
        })
    }

    #[inline(always)]
    pub(crate) fn walk_frames(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        sink: impl FnMut(Frame),
    ) -> Outcome {
        self.walk_until::<false>(registers, memory, sink).outcome
    }

    #[inline(always)]
    fn walk_until<const STOPS_AT_OUTER_FRAMES: bool>(
        &mut self,
        registers: &Registers,
        memory: &mut impl Memory,
        mut sink: impl FnMut(Frame),
    ) -> Walked {
        let Self {
            previous_walk,
            slow_path,
            outer_frames,
        } = self;
        let mut has_met_outer_frames = false;
        let mut previous_walk = previous_walk.follow();
        let mut progress = Progress::new(registers);
        let mut frame = Frame::of(registers);
        let mut rule = slow_path.rules.get_interrupted(frame.address);
        let mut depth = 0;
        let broken = 'walk: loop {
            while let Some(caller) = rule.caller(frame, memory) {
                sink(frame);
                frame = caller;
                depth += 1;
                if STOPS_AT_OUTER_FRAMES && outer_frames.start_at(frame, memory) {
                    has_met_outer_frames = true;
                    break 'walk None;
                }
                rule = previous_walk.rule(frame, &slow_path.rules);
            }
            if rule.kind == Kind::Missing
                && let Some(found) =
                    slow_path.learn_quickly(progress.place_of(frame, depth), memory)
            {
                rule = found;
                continue;
            }
            let (address, caller) = if rule.kind == Kind::Root {
                (frame.address, Ok(None))
            } else if let (Kind::Leaf, 0, Some(link)) = (rule.kind, depth, arch::LINK_REGISTER) {
                // A lost one must not be 0, which would mark the first frame.
                let link = registers.get(link).unwrap_or(1);
                (frame.address, Ok(Some(rule.caller_of_leaf(frame, link))))
            } else {
                match slow_path.step_slowly(&mut progress, frame, depth, rule, memory) {
                    Step::Retry(found) => {
                        rule = found;
                        continue;
                    }
                    Step::Done(address, caller) => (address, caller),
                    Step::Invalid(Some(reason)) if depth == 1 => {
                        let Some(caller) = second_opinion(registers, &mut progress, memory) else {
                            break Some(reason);
                        };
                        (frame, rule) = (caller, slow_path.rules.get(caller.address));
                        continue;
                    }
                    Step::Invalid(broken) => break broken,
                }
            };
            sink(Frame { address, ..frame });
            frame = match caller {
                Ok(Some(caller)) => caller,
                Ok(None) => break None,
                Err(reason) => break Some(reason),
            };
            depth += 1;
            rule = previous_walk.rule(frame, &slow_path.rules);
        };
        let guessed = progress.guessed();
        Walked {
            outcome: Outcome { broken, guessed },
            depth,
            has_met_outer_frames,
        }
    }
}

struct Walked {
    outcome: Outcome,
    depth: usize,
    has_met_outer_frames: bool,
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
    let place = CodeAddress {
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
