//! Gives each wrapped function an address of its own.
//!
//! One wrapper serves every function of its kind, in every copy of a runtime, and every task's. So
//! a call goes to one of a row of stubs, which tells the wrapper where the call is to go on.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arch;
use super::entry_points::Kind;
use super::wrappers::{self, Wrapper};

pub const ROUTE_COUNT: usize = 1024;
/// A function for which none of so many routes is free goes unwrapped.
const MOST_TRIES: usize = 16;
const FREE: usize = 0;
const CLAIMED: usize = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub function: usize,
    /// The same for all functions of one copy of a runtime.
    pub runtime: usize,
    pub kind: Kind,
    pub sleeps_unseen: bool,
}

/// The machine code reads the first two fields. Once set, none changes.
#[repr(C)]
pub struct Route {
    entry: AtomicUsize,
    wrapper: AtomicUsize,
    target: UnsafeCell<MaybeUninit<Target>>,
}

// SAFETY: `target` is written once, by the thread that claims the route, before `entry` is.
unsafe impl Sync for Route {}

pub static ROUTES: [Route; ROUTE_COUNT] = [const {
    Route {
        entry: AtomicUsize::new(FREE),
        wrapper: AtomicUsize::new(0),
        target: UnsafeCell::new(MaybeUninit::zeroed()),
    }
}; ROUTE_COUNT];

impl Route {
    /// # Safety
    /// It has been claimed and filled in, as it has if a call came through its stub.
    #[inline(always)]
    pub unsafe fn target(&self) -> &Target {
        // SAFETY: as the caller promises.
        unsafe { (*self.target.get()).assume_init_ref() }
    }

    #[inline(always)]
    fn known_target(&self) -> Option<&Target> {
        // SAFETY: `entry` is set after it.
        (self.entry.load(Acquire) > CLAIMED).then(|| unsafe { self.target() })
    }

    fn claim(&self, target: &Target) -> bool {
        if (self.entry.compare_exchange(FREE, CLAIMED, Acquire, Relaxed)).is_err() {
            return false;
        }
        let (entry, wrapper) = match wrappers::of(target.kind) {
            Wrapper::Short(it) => (arch::pass_route as *const (), it as *const ()),
            Wrapper::Full(it) => (arch::save_call as *const (), it as *const ()),
        };
        // SAFETY: no other thread looks at a route that is only claimed.
        unsafe { (*self.target.get()).write(*target) };
        self.wrapper.store(wrapper as usize, Relaxed);
        self.entry.store(entry as usize, Release);
        true
    }
}

#[inline(always)]
fn first_index(function: usize) -> usize {
    function.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - ROUTE_COUNT.ilog2())
}

#[inline(always)]
fn stub_at(index: usize) -> usize {
    arch::stubs as *const () as usize + index * arch::STUB_BYTES
}

impl Target {
    /// What to call in place of the function.
    #[cold]
    pub fn stub(&self) -> Option<usize> {
        let first = first_index(self.function);
        let mut indices = (first..first + MOST_TRIES).map(|index| index % ROUTE_COUNT);
        let index = indices.find(|&index| match ROUTES[index].known_target() {
            Some(target) => target == self,
            None => ROUTES[index].claim(self),
        });
        index.map(stub_at)
    }
}

/// As `Target::stub`, for a body that the program hands to a runtime, as it may each microsecond.
#[inline(always)]
pub fn stub_of_body(function: usize, kind: Kind) -> Option<usize> {
    let index = first_index(function);
    match ROUTES[index].known_target() {
        Some(it) if it.function == function && it.kind == kind => Some(stub_at(index)),
        _ => Target::stub(&Target {
            function,
            runtime: 0,
            kind,
            sleeps_unseen: false,
        }),
    }
}
