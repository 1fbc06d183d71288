//! The runtime's side of [`hprun_wrappers::runtime`], which describes each call.

use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use hprun_profile::{
    CYCLE_COUNTER_FAULTS, Combine, CountedMetricId, NewCountedMetric, NewFrame, NoteKind,
    WriteError,
};
use hprun_settings::{LIBRARIES, Rate};
use hprun_wrappers::runtime::{Cell, ChunkKind, Door, Frame, Metric, Moment, Owner, Path, Watcher};
use rustix::mm::{Advice, madvise};

use crate::confinement;
use crate::measurement::IS_ACTIVE;
use crate::sys::{self, SignalsBlocked};
use crate::warning::has_warned;
use crate::{FILE, Local, Measurement, Problem, cannot_write, is_paused, memory_trace, warn};

pub const fn new() -> Door {
    Door {
        is_active: IS_ACTIVE,
        cycle_counter_faults: &CYCLE_COUNTER_FAULTS,
        cells,
        declare,
        add_chunk,
        watch,
        note,
        is_measured,
        period,
        is_traced: || Measurement::current().is_some_and(|it| it.trace),
        now_ns: || Measurement::current().map_or(0, Measurement::now_ns),
        trace_heap,
    }
}

static WATCHERS: [AtomicPtr<()>; LIBRARIES.len()] =
    [const { AtomicPtr::new(ptr::null_mut()) }; LIBRARIES.len()];
/// Counts the profiles that this memory has served. An id is kept with it, in the high half.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A flag in a page that the kernel clears in the child of any fork. Null before Linux 4.14.
static IS_OWN_MEMORY: AtomicPtr<AtomicBool> = AtomicPtr::new(ptr::null_mut());

fn is_measured() -> bool {
    // SAFETY: it is null, or a page that is never unmapped.
    match unsafe { IS_OWN_MEMORY.load(Acquire).as_ref() } {
        Some(is_own) => {
            is_own.load(Relaxed) && IS_ACTIVE.load(Acquire) && !confinement::forbids_system_calls()
        }
        None => Measurement::of_this_process().is_some(),
    }
}

fn mark_own_memory() {
    let new_page = || {
        let page = sys::map_sparse(1)?.as_ptr();
        // SAFETY: the page is new, and holds only the flag.
        unsafe { madvise(page.cast(), 1, Advice::LinuxWipeOnFork) }.ok()?;
        NonNull::new(page.cast::<AtomicBool>())
    };
    if let Some(flag) = NonNull::new(IS_OWN_MEMORY.load(Acquire)).or_else(new_page) {
        // SAFETY: the page is never unmapped.
        unsafe { flag.as_ref() }.store(true, Relaxed);
        IS_OWN_MEMORY.store(flag.as_ptr(), Release);
    }
}

pub(crate) fn forget_ids() {
    GENERATION.fetch_add(1, Relaxed);
}

/// Returns whether any library is watching.
pub fn tell(moment: Moment) -> bool {
    let watchers = WATCHERS.iter().map(|place| place.load(Acquire));
    let mut is_watched = false;
    for watcher in watchers.take_while(|watcher| !watcher.is_null()) {
        // SAFETY: `watch` stored a function of this type.
        let watcher = unsafe { core::mem::transmute::<*mut (), Watcher>(watcher) };
        if moment == Moment::Begin {
            mark_own_memory();
        }
        watcher(moment);
        is_watched = true;
    }
    is_watched
}

fn watch(watcher: Watcher) {
    let take = |place: &AtomicPtr<()>| {
        (place.compare_exchange(ptr::null_mut(), watcher as *mut (), Release, Relaxed)).is_ok()
    };
    if WATCHERS.iter().any(take) && Measurement::of_this_process().is_some() {
        mark_own_memory();
        watcher(Moment::Begin);
    }
}

fn cells(metrics: &'static [Metric], path: Path, below: Option<&'static Frame>) -> *const Cell {
    let thread = (Local::get().thread()).filter(|_| path == Path::None || !is_paused());
    thread.map_or(ptr::null(), |it| it.cells(metrics, path, below))
}

/// Two threads may add the same thing at once, which costs only a second record.
fn id_in_profile(kept: &AtomicU64, add: impl FnOnce() -> Result<u32, WriteError>) -> Option<u32> {
    let generation = u64::from(GENERATION.load(Relaxed));
    if kept.load(Acquire) >> 32 != generation {
        let id = add().map_err(cannot_write).ok()?;
        kept.store(generation << 32 | u64::from(id), Release);
    }
    Some(kept.load(Acquire) as u32)
}

pub(crate) fn metric_id(metric: &Metric) -> Option<CountedMetricId> {
    let image = Measurement::current()?.image;
    let add = || {
        let new = NewCountedMetric {
            name: metric.name,
            unit: metric.unit,
            combine: Combine::Sum,
            period: metric.name.split('.').next().and_then(period).unwrap_or(1),
            is_auxiliary: metric.is_auxiliary,
        };
        Ok(FILE.add_counted_metric(image, &new)?.0)
    };
    id_in_profile(&metric.id, add).map(CountedMetricId)
}

pub(crate) fn frame_id(frame: &Frame) -> Option<u32> {
    let image = Measurement::current()?.image;
    let new = NewFrame {
        name: frame.name,
        file: b"",
        first_line: 0,
    };
    id_in_profile(&frame.id, || FILE.add_frame(image, &new))
}

/// Runs something that writes to the profile, on the work stack if there is one.
fn write<T>(action: impl Fn(&'static Measurement) -> Option<T>) -> Option<T> {
    let measurement = Measurement::of_this_process()?;
    let (blocked, action) = (SignalsBlocked::begin(), || action(measurement));
    let thread = Local::get().thread();
    (thread.and_then(|thread| thread.on_work_stack(&blocked, action))).unwrap_or_else(action)
}

fn declare(metrics: &'static [Metric]) {
    write(|_| metrics.iter().try_for_each(|it| metric_id(it).map(drop)));
}

fn add_chunk(kind: ChunkKind, words: usize, owner: Owner) -> Option<&'static [AtomicU64]> {
    match owner {
        Owner::Image => write(|it| {
            FILE.add_words(kind, it.image, words)
                .map_err(cannot_write)
                .ok()
        }),
        Owner::Thread => Local::get().thread()?.add_chunk(kind, words),
    }
}

fn note(text: &str) {
    write(|_| {
        match has_warned(Problem::Uncounted) {
            true => drop(FILE.add_note(NoteKind::Degraded, text.as_bytes())),
            false => warn(Problem::Uncounted, format_args!("{text}")),
        }
        Some(())
    });
}

fn period(name: &str) -> Option<u64> {
    let mut events = Measurement::current()?.events.iter();
    match events.find(|event| event.name == name)?.rate {
        Rate::Period(period) => Some(period),
        Rate::Frequency(_) => None,
    }
}

fn trace_heap(live_bytes: u64) {
    let Some(measurement) = Measurement::current().filter(|it| it.traces_memory) else {
        return;
    };
    let now_ns = measurement.now_ns();
    if memory_trace::is_due(now_ns) {
        write(|it| {
            memory_trace::add_point_if_due(it, now_ns);
            Some(())
        });
    }
    memory_trace::set_live(live_bytes);
}
