//! What is known of each OpenMP thread: whose regions it runs, and whether it works or waits.
//!
//! The runtime's wrappers keep this up to date, at a few stores a call. Samples read it: a worker's
//! to continue its stack with its opener's, and any working thread's to count those that it keeps idle.

mod blame;
mod team;

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use crate::{Local, Measurement, StackBounds, confinement, sys};
pub(crate) use blame::{WAITING_CAUSED, workers_of};
pub use team::{Assignment, Region, Team};

/// Further threads are sampled like any other, and are linked to no region.
const MOST_MEMBERS: usize = 4096;
/// A thread that holds more locks at once is not blamed for the innermost.
const MOST_LOCKS: usize = 4;
/// The wrappers take stack for each task that a thread is in, so they stand aside in deeper ones.
const MOST_NESTED_TASKS: u32 = 64;

static MEMBERS: AtomicPtr<Member> = AtomicPtr::new(ptr::null_mut());
/// No member from this one on has ever been used.
static MEMBER_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What a thread does. Any other value is the lock that it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct State(usize);

impl State {
    const FREE: Self = Self(0);
    /// It is being set up, or has ended inside a region that other threads may still be in.
    const RESERVED: Self = Self(1);
    pub const WORKING: Self = Self(2);
    /// At a barrier or the like, inside a region's body or a task.
    pub const WAITING: Self = Self(3);
    /// Past the end of a region's body: in its closing barrier, or between regions.
    pub const FINISHED: Self = Self(4);

    /// `lock` is an address, or any other number from 8 on.
    pub const fn awaiting(lock: usize) -> Self {
        Self(lock)
    }
}

/// A thread that has opened or run a region. All-zero bytes are a free one.
#[repr(C, align(128))]
pub struct Member {
    state: AtomicUsize,
    /// The thread that opened the outermost region around this one's latest, which may be itself.
    leader: AtomicPtr<Member>,
    /// Which of the process's OpenMP runtimes it last served.
    runtime: AtomicUsize,
    tid: AtomicU32,
    /// Regions that it has open beyond `opened`, for which there was no team.
    unfollowed: AtomicU32,
    nested_tasks: AtomicU32,
    /// The team in which it last was a worker.
    joined: AtomicPtr<Team>,
    /// The team of the innermost region that it has open.
    opened: AtomicPtr<Team>,
    outermost: AtomicPtr<Team>,
    locks: [AtomicUsize; MOST_LOCKS],
    stack: Cell<Stack>,
}

/// What another thread needs to walk a member's stack.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub bounds: StackBounds,
    pub start_function: u64,
    pub pthread: u64,
}

// SAFETY: `stack` is written only while the member is reserved, and has no region open.
unsafe impl Sync for Member {}

fn members() -> &'static [Member] {
    match MEMBER_COUNT.load(Acquire) {
        0 => &[],
        // SAFETY: the count grows only once `MEMBERS` is mapped, which it then stays.
        count => unsafe { core::slice::from_raw_parts(MEMBERS.load(Acquire), count) },
    }
}

/// The members and teams that these point to are never unmapped.
#[inline(always)]
fn follow<T>(pointer: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: as above.
    unsafe { pointer.load(Relaxed).as_ref() }
}

#[inline(always)]
fn point<T>(pointer: &AtomicPtr<T>, target: Option<&T>) {
    let target = target.map_or(ptr::null(), ptr::from_ref);
    pointer.store(target.cast_mut(), Relaxed);
}

impl Member {
    /// The calling thread's.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        follow(&Local::get().openmp)
    }

    /// `None` if the calling thread is not measured.
    #[inline(always)]
    pub fn current_or_new() -> Option<&'static Self> {
        Self::current().or_else(Self::enrol)
    }

    #[cold]
    #[inline(never)]
    fn enrol() -> Option<&'static Self> {
        let thread = Local::get().thread()?;
        Measurement::current().filter(|_| !confinement::forbids_system_calls())?;
        let (tid, stack) = thread.describe_stack()?;
        let member = Self::reserve()?;
        member.stack.set(stack);
        member.tid.store(tid, Relaxed);
        member.unfollowed.store(0, Relaxed);
        member.nested_tasks.store(0, Relaxed);
        member.locks.iter().for_each(|it| it.store(0, Relaxed));
        point(&member.leader, Some(member));
        point(&member.joined, None);
        member.state.store(State::WORKING.0, Release);
        point(&Local::get().openmp, Some(member));
        Some(member)
    }

    fn reserve() -> Option<&'static Self> {
        const BYTES: usize = MOST_MEMBERS * size_of::<Member>();
        if MEMBERS.load(Acquire).is_null() {
            let new = sys::map_sparse(BYTES)?.as_ptr();
            if (MEMBERS.compare_exchange(ptr::null_mut(), new.cast(), AcqRel, Acquire)).is_err() {
                // SAFETY: no other thread has seen the mapping.
                unsafe { sys::unmap(new.cast(), BYTES) };
            }
        }
        // SAFETY: that many are mapped, for good.
        let all = unsafe { core::slice::from_raw_parts(MEMBERS.load(Acquire), MOST_MEMBERS) };
        let index = all.iter().position(|member| {
            let (free, reserved) = (State::FREE.0, State::RESERVED.0);
            member.state() == State::FREE
                && (member
                    .state
                    .compare_exchange(free, reserved, Acquire, Relaxed))
                .is_ok()
        })?;
        MEMBER_COUNT.fetch_max(index + 1, AcqRel);
        all.get(index)
    }

    /// The calling thread is no longer measured.
    pub(crate) fn leave() {
        let Some(member) = Self::current() else {
            return;
        };
        point(&Local::get().openmp, None);
        member.open_teams().for_each(Team::close);
        let state = match member.open_teams().next() {
            Some(_) => State::RESERVED,
            None => State::FREE,
        };
        member.state.store(state.0, Release);
    }

    /// The child of a fork has only the calling thread.
    pub(crate) fn reset_after_fork() {
        for member in members() {
            let is_own = Self::current().is_some_and(|own| ptr::eq(own, member));
            member.open_teams().for_each(|it| it.reset(is_own));
            point(&member.joined, None);
            if is_own {
                member.tid.store(sys::tid(), Relaxed);
                point(&member.leader, Some(member));
            } else {
                point(&member.opened, None);
                member.set_state(State::FREE);
            }
        }
    }

    #[inline(always)]
    fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    /// Returns the state before.
    #[inline(always)]
    pub fn set_state(&self, state: State) -> State {
        let before = self.state();
        self.state.store(state.0, Relaxed);
        before
    }

    #[inline(always)]
    pub fn follows_tasks(&self) -> bool {
        self.nested_tasks.load(Relaxed) < MOST_NESTED_TASKS
    }

    #[inline(always)]
    pub fn in_task<T>(&self, run: impl FnOnce() -> T) -> T {
        let outer = self.nested_tasks.load(Relaxed);
        self.nested_tasks.store(outer + 1, Relaxed);
        let result = run();
        self.nested_tasks.store(outer, Relaxed);
        result
    }

    #[inline(always)]
    pub fn hold(&self, lock: usize) {
        self.replace_lock(0, lock);
    }

    #[inline(always)]
    pub fn release(&self, lock: usize) {
        self.replace_lock(lock, 0);
    }

    #[inline(always)]
    fn replace_lock(&self, old: usize, new: usize) {
        if let Some(place) = self.locks.iter().find(|it| it.load(Relaxed) == old) {
            place.store(new, Relaxed);
        }
    }

    /// Innermost first.
    pub(crate) fn open_teams(&self) -> impl Iterator<Item = &'static Team> + use<> {
        core::iter::successors(follow(&self.opened), |team| team.outer())
    }

    pub(crate) fn joined_team(&self) -> Option<&'static Team> {
        follow(&self.joined)
    }

    /// Whether it is a worker with no work: its wait may outlast the region, or have begun before it.
    pub(crate) fn is_between_regions(&self) -> bool {
        self.state() == State::FINISHED && follow(&self.opened).is_none()
    }

    pub(crate) fn stack(&self) -> Stack {
        self.stack.get()
    }
}
