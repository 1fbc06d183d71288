//! Placing the loops of machine code in the source: in which inlined function, and on which lines.

use hpprof_model::Code;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::described::DescribedLoop;
use super::dwarf::{DebugInfo, DwarfFrame};
use super::extents::Extents;
use crate::code::{Flow, Instruction, LoopForest, MachineLoop};

/// What follows a call to one of these is some other path's code, and linking the two would invent a loop.
const NEVER_RETURN: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "err",
    "errx",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_throw_bad_array_new_length",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__clang_call_terminate",
];
const NEVER_RETURN_FAMILIES: &[&str] = &[
    "__throw_",
    "_gfortran_stop_",
    "_gfortran_error_stop",
    "_gfortran_runtime_error",
    "_gfortran_os_error",
    "9panicking",
];

/// A loop with the inlined calls that lead to the function that it was written in.
struct PlacedLoop<'a> {
    scope: Vec<DwarfFrame<'a>>,
    described: DescribedLoop,
}

pub struct FunctionLoops<'a, 'data> {
    instructions: Vec<Instruction>,
    forest: LoopForest,
    debug: Option<&'a DebugInfo<'data>>,
    /// For an OpenMP region, the line of its directive.
    directive: Option<u32>,
    /// Only the loops that were sampled are ever placed.
    placed: FxHashMap<usize, PlacedLoop<'a>>,
}

impl<'a, 'data> FunctionLoops<'a, 'data> {
    pub fn find(
        code: &Code,
        extents: &Extents,
        debug: Option<&'a DebugInfo<'data>>,
        directive: Option<u32>,
    ) -> Self {
        let mut instructions = crate::code::decode(code.architecture, code.address, &code.bytes);
        let mut verdicts = FxHashMap::default();
        for instruction in &mut instructions {
            if let Flow::Call(target) = instruction.flow
                && *verdicts
                    .entry(target)
                    .or_insert_with(|| never_returns(target, extents))
            {
                instruction.flow = Flow::Stop;
            }
        }
        let forest = LoopForest::find(&instructions);
        Self {
            instructions,
            forest,
            debug,
            directive,
            placed: FxHashMap::default(),
        }
    }

    fn index_of(&self, address: u64) -> usize {
        self.instructions
            .partition_point(|found| found.address <= address)
            - 1
    }

    /// Where the instruction at `address` leads, if it is a direct call that returns.
    pub fn call_target(&self, address: u64) -> Option<u64> {
        match self.instructions[self.index_of(address)].flow {
            Flow::Call(target) => Some(target),
            _ => None,
        }
    }

    /// A sample that is due during a pause is mostly taken at the next instruction.
    pub fn is_pausing(&self, address: u64) -> bool {
        let index = self.index_of(address);
        let flow = |index: usize| self.instructions[index].flow;
        let is_call = matches!(flow(index), Flow::Call(_));
        flow(index) == Flow::Pause || !is_call && flow(index.saturating_sub(1)) == Flow::Pause
    }

    /// The loops around `address`, outermost first, each with the index of the frame that owns it.
    pub fn around(&mut self, address: u64, frames: &[DwarfFrame]) -> Vec<(usize, DescribedLoop)> {
        let instruction = self.index_of(address);
        let mut loops: Vec<(usize, DescribedLoop)> = Vec::new();
        for index in self.forest.around(instruction) {
            if !self.placed.contains_key(&index) {
                self.placed.insert(index, self.place_in_region(index));
            }
            let placed = &self.placed[&index];
            // An instruction that the compiler moved in from elsewhere is not of this source loop.
            if shared_depth(&placed.scope, frames) < placed.scope.len() {
                continue;
            }
            let depth = placed.scope.len().saturating_sub(1);
            // One source loop may become two nested ones, as with `continue`.
            let repeats = loops.last().is_some_and(|(outer_depth, outer)| {
                *outer_depth == depth
                    && outer.lines.is_some()
                    && outer.first_line() == placed.described.first_line()
            });
            if !repeats {
                loops.push((depth, placed.described.clone()));
            }
        }
        loops
    }

    /// GCC gives no line to the loop that a directive shares out, which then seems to start where
    /// the loop inside it does. It is made to start at the directive.
    fn place_in_region(&self, index: usize) -> PlacedLoop<'a> {
        let loops = &self.forest.loops;
        let locate = |found| place(found, &self.instructions, self.debug);
        let mut placed = locate(&loops[index]);
        if let Some(directive) = self.directive
            && loops[index].parent.is_none()
            && placed.scope.len() == 1
            && let Some((_, first, _)) = &mut placed.described.lines
            && loops
                .iter()
                .filter(|inner| inner.parent == Some(index))
                .any(|inner| locate(inner).described.first_line() == Some(*first))
        {
            *first = directive.min(*first);
        }
        placed
    }
}

fn never_returns(address: u64, extents: &Extents) -> bool {
    extents.find(address).is_some_and(|extent| {
        extent.name().is_some_and(|name| {
            NEVER_RETURN.contains(&name.as_ref())
                || NEVER_RETURN_FAMILIES
                    .iter()
                    .any(|family| name.contains(family))
        })
    })
}

fn shared_depth(a: &[DwarfFrame], b: &[DwarfFrame]) -> usize {
    a.iter()
        .zip(b)
        .take_while(|(a, b)| a.entry == b.entry)
        .count()
}

/// Optimisers move ordinary instructions across loops but leave the controlling branches in place,
/// so those say whose loop it is and where it starts.
fn place<'a>(
    found: &MachineLoop,
    instructions: &[Instruction],
    debug: Option<&'a DebugInfo>,
) -> PlacedLoop<'a> {
    let mut placed = PlacedLoop {
        scope: Vec::new(),
        described: DescribedLoop {
            address: found.head_address,
            lines: None,
        },
    };
    let Some(debug) = debug else { return placed };
    let frames_of = |&index: &usize| debug.frames(instructions[index].address);
    let is_branch = |&&index: &&usize| matches!(instructions[index].flow, Flow::Branch(_));
    let has_line =
        |frames: &Vec<DwarfFrame>| frames.last().is_some_and(|frame| frame.line.is_some());
    let mut controls = found
        .controls
        .iter()
        .filter(is_branch)
        .map(frames_of)
        .filter(has_line)
        .collect_vec();
    let body = found
        .instructions
        .iter()
        .map(frames_of)
        .filter(has_line)
        .collect_vec();
    if controls.is_empty() {
        controls.clone_from(&body);
    }
    let Some(first) = controls.first() else {
        return placed;
    };
    let mut depth = controls
        .iter()
        .map(|other| shared_depth(first, other))
        .min()
        .unwrap_or(0);
    // The branch of `while (!done())` may be charged to `done`, which holds little of the body.
    while depth > 1
        && 2 * body
            .iter()
            .filter(|other| shared_depth(first, other) >= depth)
            .count()
            < body.len()
    {
        depth -= 1;
    }
    placed.scope = first[..depth].to_vec();

    let Some((file, _)) = placed.scope.last().and_then(|frame| frame.line) else {
        return placed;
    };
    let lines = |stacks: &[Vec<DwarfFrame>]| {
        let own = stacks
            .iter()
            .filter(|frames| shared_depth(&placed.scope, frames) == depth);
        let lines = own
            .filter_map(|frames| frames[depth - 1].line)
            .filter(|line| line.0 == file);
        lines.map(|line| line.1).minmax().into_option()
    };
    if let (Some((control, _)), Some((first, last))) = (lines(&controls), lines(&body)) {
        // A loop that is tested on its last line, as `do … while` is, starts where its body does.
        let first = if control == last { first } else { control };
        placed.described.lines = Some((file.to_owned(), first, last));
    }
    placed
}
