//! An open region, as its workers see it.
//!
//! The frames above the call that opens a region stay as they are until it closes. So the opener
//! saves its registers and walks nothing, and a worker's sample walks the opener's stack from them.
//! A worker in the closing barrier does not keep the region open, so each such walk pins the team,
//! and the opener waits for it before it returns into those frames.

use core::cell::{Cell, UnsafeCell};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use hprun_unwind::Registers;

use super::{Member, State, follow, point};
use crate::{confinement, sys};

const OPEN: u32 = 1 << 31;
const ASSIGNMENTS: usize = 32;
/// Deeper regions, as in a recursion with nesting turned off, belong to the one around them.
const MOST_LEVELS: u32 = 64;
/// A pin that outlasts so many belongs to a thread that is stopped, or that a raw fork left behind.
const MOST_YIELDS: u32 = 1 << 20;

pub struct Region {
    /// The frame that opens it.
    pub caller: Registers,
    /// The OpenMP runtime's function that is called for that.
    pub opening_function: usize,
    pub body: usize,
}

/// What the runtime hands each thread in place of the body's data.
///
/// One that is the same as in an earlier region is not written again. It then stays in the workers'
/// caches, where a miss would cost more than all the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct Assignment {
    /// In a region with task reductions, the runtime reads the data's first word.
    pub first_word: usize,
    pub body: usize,
    pub data: usize,
    pub argument_count: usize,
    pub runtime: usize,
    /// A function of a runtime that sleeps unseen by libc's wrappers, if waits are measured; or zero.
    pub sleeps_in: usize,
    team: *const Team,
    leader: *const Member,
}

impl Assignment {
    pub const EMPTY: Self = Self {
        first_word: 0,
        body: 0,
        data: 0,
        argument_count: 0,
        runtime: 0,
        sleeps_in: 0,
        team: ptr::null(),
        leader: ptr::null(),
    };
}

/// Serves each region that one member opens at one level of nesting.
#[repr(C)]
pub struct Team {
    /// `OPEN`, and the number of pins.
    pins: AtomicU32,
    level: u32,
    opener: &'static Member,
    outer: Option<&'static Team>,
    inner: AtomicPtr<Team>,
    state_before: Cell<State>,
    /// The opener's wait in the closing barrier, as `Thread::begin_wait` gave it.
    pub closing_wait: Cell<Option<u64>>,
    region: UnsafeCell<Region>,
    assignments: [Cell<Assignment>; ASSIGNMENTS],
}

/// Keeps a region's opener inside the call that opened it.
pub(crate) struct Pin(&'static Team);

impl Member {
    /// Returns what the region's threads are to be given. `close` must follow, even after `None`.
    #[inline(always)]
    pub fn open(&'static self, region: Region, work: Assignment) -> Option<*const Assignment> {
        let outer = follow(&self.opened);
        let place = outer.map_or(&self.outermost, |outer| &outer.inner);
        let team = (self.unfollowed.load(Relaxed) == 0)
            .then(|| follow(place).or_else(|| Team::map(self, outer, place)));
        let Some(team) = team.flatten() else {
            self.unfollowed.fetch_add(1, Relaxed);
            return None;
        };
        if outer.is_none() && self.joined_team().is_none() {
            self.runtime.store(work.runtime, Relaxed);
        }
        let work = Assignment {
            team,
            leader: self.leader.load(Relaxed),
            ..work
        };
        let hash = (work.body ^ work.data).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let kept = &team.assignments[hash >> (usize::BITS - ASSIGNMENTS.ilog2())];
        if kept.get() != work {
            kept.set(work);
        }
        team.state_before.set(self.state());
        // SAFETY: the team is closed, so nothing reads its region.
        unsafe { team.region.get().write(region) };
        team.pins.store(OPEN, Release);
        point(&self.opened, Some(team));
        Some(kept.as_ptr().cast_const())
    }

    /// The team of the innermost region that this thread has opened.
    #[inline(always)]
    pub fn innermost(&self) -> Option<&'static Team> {
        follow(&self.opened).filter(|_| self.unfollowed.load(Relaxed) == 0)
    }

    #[inline(always)]
    pub fn close(&self) {
        if let Some(team) = self.innermost() {
            team.close();
            self.set_state(team.state_before.get());
            point(&self.opened, team.outer);
        } else if self.unfollowed.load(Relaxed) != 0 {
            self.unfollowed.fetch_sub(1, Relaxed);
        }
    }

    /// The thread starts on a region's body. Returns the team, if it opened the region itself.
    #[inline(always)]
    pub fn begin(&self, work: &Assignment) -> Option<&'static Team> {
        self.set_state(State::WORKING);
        let own = follow(&self.opened).filter(|team| ptr::eq(*team, work.team));
        if own.is_none() {
            self.joined.store(work.team.cast_mut(), Relaxed);
            self.leader.store(work.leader.cast_mut(), Relaxed);
            self.runtime.store(work.runtime, Relaxed);
        }
        own
    }
}

impl Team {
    #[cold]
    #[inline(never)]
    fn map(
        opener: &'static Member,
        outer: Option<&'static Self>,
        place: &AtomicPtr<Self>,
    ) -> Option<&'static Self> {
        let level = outer.map_or(0, |outer| outer.level + 1);
        if level == MOST_LEVELS || confinement::forbids_system_calls() {
            return None;
        }
        let team = sys::map_zeroed(size_of::<Self>())?.cast::<Self>().as_ptr();
        // SAFETY: the pages are new, and zero bytes are valid for every other field.
        unsafe {
            (&raw mut (*team).level).write(level);
            (&raw mut (*team).opener).write(opener);
            (&raw mut (*team).outer).write(outer);
        }
        place.store(team, Relaxed);
        follow(place)
    }

    pub(super) fn outer(&self) -> Option<&'static Self> {
        self.outer
    }

    #[inline(always)]
    pub(super) fn close(&self) {
        if self.pins.fetch_and(!OPEN, Acquire) & !OPEN != 0 {
            self.await_unpinned();
        }
    }

    #[cold]
    #[inline(never)]
    fn await_unpinned(&self) {
        for _ in (0..MOST_YIELDS).take_while(|_| self.pins.load(Acquire) != 0) {
            if !confinement::forbids_system_calls() {
                rustix::thread::sched_yield();
            }
        }
    }

    pub(super) fn reset(&self, stays_open: bool) {
        self.pins.fetch_and(u32::from(stays_open) * OPEN, Relaxed);
    }

    /// `None` if no region is open.
    pub(crate) fn pin(&'static self) -> Option<Pin> {
        let add = |pins| (pins & OPEN != 0).then_some(pins + 1);
        self.pins.fetch_update(Acquire, Relaxed, add).ok()?;
        Some(Pin(self))
    }
}

impl Pin {
    pub fn region(&self) -> &Region {
        // SAFETY: it is written only while the team is closed and has no pin.
        unsafe { &*self.0.region.get() }
    }

    pub fn opener(&self) -> &'static Member {
        self.0.opener
    }

    /// The teams of the regions around this one that its opener has opened, innermost first.
    pub fn outer_teams(&self) -> impl Iterator<Item = &'static Team> + use<> {
        core::iter::successors(self.0.outer, |team| team.outer)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let remove = |pins| (pins & !OPEN != 0).then(|| pins - 1);
        let _ = self.0.pins.fetch_update(Release, Relaxed, remove);
    }
}
