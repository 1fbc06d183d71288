//! From registers to a list of addresses, and from an address to its module.

mod code_names;
mod loaded;
mod maps;
mod memory;
mod modules;
mod python;
mod regions;
mod registry;
mod return_slots;
mod skid;

use hprun_profile::{Break, Location};
use hprun_unwind::{Registers, Unwinder};

use crate::arch::prefetch_lines;
use crate::openmp::Member;
pub(crate) use code_names::forget_code_names;
pub use code_names::keep_code_names;
use memory::ProcessMemory;
pub use memory::StackBounds;
pub(crate) use memory::read_code;
pub(crate) use modules::ModuleCache;
pub use modules::Unloading;
use python::{Python, Walked};
pub(crate) use python::{forget_python_functions, python_position};
use regions::Joined;
pub(crate) use registry::forget_recorded_modules;

/// A deeper stack keeps half this many frames from each end.
pub(crate) const MAX_DEPTH: usize = 16_384;
const HALF: usize = MAX_DEPTH / 2;

/// No code lies this high, so these can stand among the addresses of a stack.
pub(crate) const ELIDED: u64 = u64::MAX - 256;
const FIRST_BREAK: u64 = ELIDED + 1;
const FIRST_NAMED: u64 = 0b10 << 62;
const AFTER_NAMED: u64 = 0b11 << 62;

/// What stands among the addresses for a line of a frame that the profile names.
pub(crate) fn named(frame: u32, line: u32) -> u64 {
    FIRST_NAMED | u64::from(frame) << 32 | u64::from(line)
}

/// One thread's means to walk its stack. All-zero bytes are a valid one.
#[repr(C)]
pub(crate) struct Walker {
    pub modules: ModuleCache,
    python: Python,
    unwinder: Unwinder,
    frames: [u64; MAX_DEPTH + 1],
}

pub(crate) struct Walk<'a> {
    /// Innermost first.
    pub frames: &'a [u64],
    pub modules: &'a mut ModuleCache,
    /// How many frames were walked, with those that were elided.
    pub depth: usize,
    pub is_partial: bool,
    pub is_guessed: bool,
    /// An address may now mean other code than it did in the last walk.
    pub follows_unloading: bool,
}

impl Walker {
    #[inline(always)]
    pub fn prefetch(&self, pc: u64) {
        self.modules.prefetch();
        prefetch_lines(&self.frames, 4);
        self.unwinder.prefetch(pc);
    }

    /// The innermost `count` frames of the latest walk, which had at least so many.
    pub fn innermost(&self, count: usize) -> &[u64] {
        &self.frames[..count.min(HALF)]
    }

    /// Finds an address's module outside a walk.
    pub fn locate(&mut self, address: u64) -> Option<Location> {
        self.modules.locate_afresh(address)
    }

    /// `precise` is the instruction that a counter blames for the sample, if one does.
    #[inline]
    pub fn walk(
        &mut self,
        registers: &Registers,
        precise: Option<u64>,
        bounds: StackBounds,
        is_sample: bool,
    ) -> Walk<'_> {
        let follows_unloading = self.modules.forget_if_stale();
        if follows_unloading {
            self.unwinder.forget();
            self.python.forget();
        }
        let mut memory = ProcessMemory::new(bounds, registers.sp(), &mut self.modules);
        let frames = &mut self.frames;
        let mut depth = 0;
        // Past the limit, the outer half is a ring that keeps the last frames to be found.
        let index_of = |depth| match depth < MAX_DEPTH {
            true => depth,
            false => HALF + depth % HALF,
        };
        let (outcome, outer) = self.unwinder.walk_again(registers, &mut memory, |address| {
            frames[index_of(depth)] = address;
            depth += 1;
        });
        if !outer.is_empty() {
            match frames[..MAX_DEPTH].get_mut(depth..depth + outer.len()) {
                Some(room) => room.copy_from_slice(outer),
                None => (depth..)
                    .zip(outer)
                    .for_each(|(at, it)| frames[index_of(at)] = *it),
            }
            depth += outer.len();
        }
        let mut count = depth.min(MAX_DEPTH);
        if depth > MAX_DEPTH {
            frames[HALF..MAX_DEPTH].rotate_left(depth % HALF);
            frames[HALF] = ELIDED;
        }
        if self.modules.python_landmark != 0 {
            let stack = Walked {
                registers,
                bounds,
                // SAFETY: it only reads the thread pointer.
                pthread: unsafe { libc::pthread_self() },
                is_whole: outcome.broken.is_none(),
                frames: &mut frames[..MAX_DEPTH],
                count,
            };
            let spliced = (self.python).splice(stack, &mut self.unwinder, &mut self.modules);
            let added = spliced.map_or(0, |spliced| spliced - count);
            (count, depth) = (count + added, depth + added);
        }
        let mut is_guessed = outcome.guessed;
        if let Some(precise) = precise.filter(|precise| *precise != frames[0]) {
            let function_of = |address| self.modules.find(address)?.module.function_start(address);
            if let Some(corrected) =
                skid::correct(&mut frames[..MAX_DEPTH], count, precise, function_of)
            {
                count = corrected.count;
                is_guessed |= corrected.is_guessed;
            }
        }
        if let Some(reason) = outcome.broken {
            frames[count] = FIRST_BREAK + stored_reason(reason) as u64;
            count += 1;
        }
        let mut joined = Joined {
            count,
            depth,
            is_partial: outcome.broken.is_some(),
            is_guessed,
        };
        if let Some(member) = Member::current() {
            self.join_regions(member, is_sample, &mut joined);
        }
        Walk {
            frames: &self.frames[..joined.count],
            modules: &mut self.modules,
            depth: joined.depth,
            is_partial: joined.is_partial,
            is_guessed: joined.is_guessed,
            follows_unloading,
        }
    }
}

/// What one of a walk's `frames` stands for. `None` if its module could not be recorded.
#[inline]
pub(crate) fn locate(frame: u64, modules: &mut ModuleCache) -> Option<Location> {
    match frame {
        ELIDED => Some(Location::Elided),
        FIRST_BREAK.. => Break::from_code((frame - FIRST_BREAK) as u32).map(Location::Partial),
        FIRST_NAMED..AFTER_NAMED => Some(Location::Named {
            frame: ((frame - FIRST_NAMED) >> 32) as u32,
            line: frame as u32,
        }),
        address => modules.locate(address),
    }
}

fn stored_reason(reason: hprun_unwind::Break) -> Break {
    use hprun_unwind::Break::*;
    match reason {
        NoUnwindInfo => Break::NoUnwindInfo,
        UnknownCode => Break::NoModule,
        BadRule => Break::BadUnwindInfo,
        UnreadableStack => Break::UnreadableStack,
        BadReturnAddress => Break::BadReturnAddress,
        NoProgress => Break::NoProgress,
    }
}
