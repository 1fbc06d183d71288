//! What is being measured in this process, and where it goes.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use hprun_profile::{ImageId, ProfileFile, WriteError, wall_clock_ns};
use hprun_settings::Events;

use crate::confinement;
use crate::sources::Plan;
use crate::sys;

pub static FILE: ProfileFile = ProfileFile::closed();

static CURRENT: Slot = Slot {
    active: AtomicBool::new(false),
    measurement: UnsafeCell::new(None),
};

pub(crate) static IS_ACTIVE: &AtomicBool = &CURRENT.active;

/// Every sample reads this, so it has its cache lines to itself.
#[repr(C, align(64))]
struct Slot {
    active: AtomicBool,
    measurement: UnsafeCell<Option<Measurement>>,
}

// SAFETY: `measurement` is written only by `begin`, while no other thread can be reading it.
unsafe impl Sync for Slot {}

pub struct NewMeasurement {
    /// Already in `FILE`.
    pub image: ImageId,
    pub events: Events<'static>,
    pub executable: &'static [u8],
    pub trace: bool,
}

#[repr(C)]
pub struct Measurement {
    wall_minus_monotonic_ns: u64,
    pub(crate) trace: bool,
    pub(crate) traces_memory: bool,
    pid: u32,
    pub(crate) image: ImageId,
    pub(crate) executable: &'static [u8],
    pub(crate) plan: Plan,
    pub(crate) events: Events<'static>,
}

impl Measurement {
    /// # Safety
    /// No thread is being measured: this is the first call, or the first since a fork.
    pub unsafe fn begin(new: NewMeasurement) -> Result<&'static Self, WriteError> {
        let measurement = Self {
            wall_minus_monotonic_ns: wall_clock_ns().wrapping_sub(sys::monotonic_ns()),
            trace: new.trace,
            traces_memory: new.trace && new.events.iter().any(|it| it.name == "MEMORY"),
            pid: sys::pid(),
            image: new.image,
            executable: new.executable,
            plan: Plan::record(&new.events, new.image)?,
            events: new.events,
        };
        crate::stack::forget_recorded_modules();
        crate::thread::forget_overflow_thread();
        crate::stack::forget_code_names();
        crate::door::forget_ids();
        crate::stack::forget_python_functions();
        if measurement.traces_memory {
            crate::memory_trace::begin(measurement.now_ns());
        }
        // SAFETY: readers wait for `active`, and the caller says that no earlier one is left.
        let measurement = unsafe { (*CURRENT.measurement.get()).insert(measurement) };
        CURRENT.active.store(true, Release);
        Ok(measurement)
    }

    /// From now on, samples are ignored and new threads are not followed.
    pub fn end() {
        CURRENT.active.store(false, Release);
    }

    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: once `active` is set, the measurement changes only in the child of a fork.
        let read = || unsafe { (*CURRENT.measurement.get()).as_ref() };
        CURRENT.active.load(Acquire).then(read)?
    }

    /// `None` as well in a child that vfork or a raw `clone` made, which sees its parent's.
    pub fn of_this_process() -> Option<&'static Self> {
        Self::current().filter(|it| !confinement::forbids_system_calls() && it.pid == sys::pid())
    }

    /// Whether REALTIME is among the events.
    #[inline]
    pub fn places_waits(&self) -> bool {
        (self.plan.time.as_ref()).is_some_and(|time| time.off_cpu.is_some())
    }

    pub fn has_counters() -> bool {
        Self::current().is_some_and(|it| it.plan.counters[0].is_some())
    }

    /// The wall clock, without the steps that an administrator may give it.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        self.wall_ns(sys::monotonic_ns())
    }

    #[inline]
    pub(crate) fn wall_ns(&self, monotonic_ns: u64) -> u64 {
        monotonic_ns.wrapping_add(self.wall_minus_monotonic_ns)
    }
}
