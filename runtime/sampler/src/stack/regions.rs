//! Continues an OpenMP worker's stack with that of the thread that opened its region, and so on
//! outwards, and makes sure that each region's own function is on the way.

use super::memory::ProcessMemory;
use super::{ELIDED, FIRST_BREAK, FIRST_NAMED, MAX_DEPTH, Walked, Walker, stored_reason};
use crate::openmp::{Member, Region, Stack, Team};

/// Bounds a ring of links, which threads that have passed from one team to another can form.
const MOST_OPENERS: usize = 16;
/// A region's two frames, and a marker.
const ADDED_FRAMES: usize = 3;

/// The state of `Walker::frames`.
pub(super) struct Joined {
    pub count: usize,
    /// How many frames were walked.
    pub depth: usize,
    pub is_partial: bool,
    pub is_guessed: bool,
}

impl Walker {
    /// `joined` describes the walk of the calling thread, which is `member`.
    #[inline(never)]
    pub(super) fn join_regions(&mut self, member: &Member, is_sample: bool, joined: &mut Joined) {
        self.name_regions(member.open_teams(), 0, joined);
        if !is_sample && member.is_between_regions() {
            return;
        }
        // Each thread's frames begin at `start`.
        let (mut worker, mut start) = (member, 0);
        // The outer regions cannot close before the innermost, so its pin serves for them too.
        let mut innermost = None;
        for _ in 0..MOST_OPENERS {
            let pin = worker.joined_team().and_then(Team::pin);
            let Some(pin) = pin.filter(|_| joined.count + ADDED_FRAMES < MAX_DEPTH) else {
                return;
            };
            self.drop_start_up(worker.stack(), start, joined);
            self.name_region(pin.region(), start..joined.count, joined);
            (worker, start) = (pin.opener(), joined.count);
            self.append(pin.region(), worker.stack(), joined);
            self.name_regions(pin.outer_teams(), start + 1, joined);
            innermost.get_or_insert(pin);
        }
    }

    /// Leaves out what leads up to the runtime's function with which a worker starts.
    fn drop_start_up(&mut self, stack: Stack, start: usize, joined: &mut Joined) {
        let frames = &self.frames[start..joined.count];
        let is_runtime = |&frame: &u64| {
            frame >= FIRST_NAMED || self.modules.are_in_one_module(stack.start_function, frame)
        };
        if let Some(outermost) = frames.iter().rposition(is_runtime) {
            joined.count = start + outermost + 1;
        }
    }

    fn append(&mut self, region: &Region, stack: Stack, joined: &mut Joined) {
        let mut memory = ProcessMemory::new(stack.bounds, region.caller.sp(), &mut self.modules);
        let mut free = self.frames[joined.count..MAX_DEPTH].iter_mut();
        let (room, mut depth) = (free.len(), 0);
        let outcome = self.unwinder.walk(&region.caller, &mut memory, |address| {
            depth += 1;
            if let Some(frame) = free.next() {
                *frame = address;
            }
        });
        let mut count = depth.min(room);
        if self.modules.python_landmark != 0 {
            let walked = Walked {
                registers: &region.caller,
                bounds: stack.bounds,
                pthread: stack.pthread,
                is_whole: outcome.broken.is_none(),
                frames: &mut self.frames[joined.count..MAX_DEPTH],
                count,
            };
            let spliced = (self.python).splice(walked, &mut self.unwinder, &mut self.modules);
            count = spliced.unwrap_or(count);
        }
        joined.count += count;
        joined.depth += depth;
        joined.is_guessed |= outcome.guessed;
        joined.is_partial |= outcome.broken.is_some();
        let broken = (outcome.broken).map(|reason| FIRST_BREAK + stored_reason(reason) as u64);
        if let Some(marker) = broken.or((depth > room).then_some(ELIDED)) {
            self.frames[joined.count] = marker;
            joined.count += 1;
        }
    }

    /// `teams` are those that one thread has open, and its frames begin at `start`.
    fn name_regions(
        &mut self,
        teams: impl Iterator<Item = &'static Team>,
        mut start: usize,
        joined: &mut Joined,
    ) {
        for pin in teams.filter_map(Team::pin) {
            let call = pin.region().caller.pc() - 1;
            let frames = self.frames.get(start..joined.count).unwrap_or_default();
            // A body that ends by opening another region seems to do so from our wrapper.
            if let Some(inner) = frames.iter().position(|frame| *frame == call)
                && !self.is_ours(call)
            {
                let added = self.name_region(pin.region(), start..start + inner, joined);
                start += inner + added + 1;
            }
        }
    }

    /// The region's function is missing from the frames `inside` it once it has jumped to another,
    /// and in the closing barrier, where tasks run. Puts it back, and returns how many frames that took.
    fn name_region(
        &mut self,
        region: &Region,
        inside: core::ops::Range<usize>,
        joined: &mut Joined,
    ) -> usize {
        let added = [region.body as u64, region.opening_function as u64];
        let first_called = inside.clone().rev().find_map(|index| {
            let frame = self.frames[index];
            let is_runtime = frame < FIRST_NAMED
                && (self.modules.are_in_one_module(added[1], frame) || self.is_ours(frame));
            (!is_runtime).then_some(frame)
        });
        let is_missing = first_called.is_none_or(|frame| {
            let module = (frame < FIRST_NAMED)
                .then(|| self.modules.find(frame))
                .flatten();
            match module.and_then(|it| it.module.function_start(frame)) {
                Some(function) => function != added[0],
                // With no table to say, it may well be the body.
                None => frame >= FIRST_NAMED || !self.modules.are_in_one_module(added[0], frame),
            }
        });
        if !is_missing || joined.count + ADDED_FRAMES > MAX_DEPTH {
            return 0;
        }
        (self.frames).copy_within(inside.end..joined.count, inside.end + added.len());
        self.frames[inside.end..][..added.len()].copy_from_slice(&added);
        joined.count += added.len();
        added.len()
    }

    fn is_ours(&mut self, frame: u64) -> bool {
        (self.modules).are_in_one_module(Self::join_regions as *const () as u64, frame)
    }
}
