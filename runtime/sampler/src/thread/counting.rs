//! Finds the cells in which wrappers count, for the call path that the thread is on.

use core::cell::UnsafeCell;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use hprun_profile::{ChunkKind, CountedMetricId, Location, MOST_VALUES};
use hprun_unwind::Registers;
use hprun_wrappers::runtime::{Cell, Frame, Metric, Path};
use hprun_wrappers::{Table, mix};

use super::Thread;
use super::known_paths::{KnownPaths, MOST_SLOTS};
use super::recorder::{Recorder, Visit};
use super::tree::Node;
use crate::stack::python_position;
use crate::sys::{self, SignalsBlocked};
use crate::{Measurement, Unloading, cannot_write, door};

/// Set in a known path's pointer to its cells if other paths have the same return addresses.
const AMBIGUOUS: usize = 1;
/// Walks of those take one part in so many of the time, after a head start.
const WALK_SHARE: u64 = 50;
const HEAD_START_NS: u64 = 1_000_000_000;

/// Mapped when a thread first counts something.
#[repr(C)]
pub(super) struct Counting {
    known_paths: KnownPaths,
    /// When the walks so far will have been paid for.
    paid_ns: AtomicU64,
    /// Used under the thread's `is_busy`. Keyed by node, frame and metrics.
    cells: UnsafeCell<Table<*const Cell>>,
}

/// All-zero bytes are a valid one.
pub(super) struct LazyCounting(AtomicPtr<Counting>);

impl LazyCounting {
    #[inline(always)]
    fn get(&self) -> Option<&Counting> {
        // SAFETY: it is null, or what `get_or_map` made, which is never unmapped.
        unsafe { self.0.load(Relaxed).as_ref() }
    }

    fn get_or_map(&self) -> Option<&Counting> {
        if self.get().is_none() {
            let new = sys::map_sparse(size_of::<Counting>())?.cast::<Counting>();
            // SAFETY: the pages are new, and zeros are valid for the other fields.
            unsafe { (&raw mut (*new.as_ptr()).cells).write(UnsafeCell::default()) };
            self.0.store(new.as_ptr(), Relaxed);
        }
        self.get()
    }

    /// Forgets the thread that had this memory before.
    ///
    /// # Safety
    /// The thread's `is_busy` is held.
    pub unsafe fn clear(&self) {
        if let Some(counting) = self.get() {
            counting.known_paths.clear();
            counting.paid_ns.store(0, Relaxed);
            // SAFETY: the caller's promise.
            unsafe { *counting.cells.get() = Table::new() };
        }
    }
}

impl Counting {
    fn can_afford_walk(&self) -> bool {
        let now_ns = Measurement::current().map_or(0, Measurement::now_ns);
        self.paid_ns.load(Relaxed) < now_ns + HEAD_START_NS
    }

    fn pay_for_walk(&self, start_ns: u64, end_ns: u64) {
        /// Blocking signals is not in the time that is measured, and being preempted is.
        const WALK_NS: core::ops::Range<u64> = 1_000..50_000;
        let cost_ns = (WALK_NS.start + end_ns.saturating_sub(start_ns)).min(WALK_NS.end);
        let paid_ns = self.paid_ns.load(Relaxed).max(end_ns) + WALK_SHARE * cost_ns;
        self.paid_ns.store(paid_ns, Relaxed);
    }
}

#[inline(always)]
fn key_of(metrics: &[Metric], below: Option<&Frame>, sp: u64) -> u64 {
    let frame = below.map_or(0, |frame| ptr::from_ref(frame).addr() as u64);
    (metrics.as_ptr().addr() as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
        ^ frame.wrapping_mul(0xa076_1d64_78bd_642f)
        ^ Unloading::count().wrapping_mul(0xe703_7ed1_a0b4_28db)
        ^ python_position(sp)
}

impl Thread {
    /// For the calling thread, which this is. Returns the first cell, or null.
    #[inline(always)]
    pub(crate) fn cells(
        &self,
        metrics: &'static [Metric],
        path: Path,
        below: Option<&'static Frame>,
    ) -> *const Cell {
        // Saving all the registers would take as long as the rest of a call on a known path.
        let sp = crate::arch::stack_pointer();
        if let Some(counting) = self.counting.get()
            && path != Path::None
            && let Some(known) = counting.known_paths.find(sp, key_of(metrics, below, sp))
            && (known & AMBIGUOUS == 0 || path == Path::Recent && !counting.can_afford_walk())
        {
            return (known & !AMBIGUOUS) as *const Cell;
        }
        let cells = self.walk_to_cells(metrics, path, below, &Registers::current());
        cells.unwrap_or(ptr::null())
    }

    #[inline(never)]
    fn walk_to_cells(
        &self,
        metrics: &'static [Metric],
        path: Path,
        below: Option<&'static Frame>,
        at: &Registers,
    ) -> Option<*const Cell> {
        let measurement = Measurement::of_this_process()?;
        self.with_sampling(&SignalsBlocked::begin(), |sampling| {
            let (recorder, counting) = (&mut sampling.recorder, self.counting.get_or_map()?);
            // SAFETY: `is_busy` is held.
            let table = unsafe { &mut *counting.cells.get() };
            if path == Path::None {
                return cells_at(0, metrics, below, table, recorder);
            }
            let start_ns = measurement.now_ns();
            let node = recorder.visit(at, start_ns, Visit::Call)?;
            let cells = cells_at(node.index(), metrics, below, table, recorder)?;
            let mut slots = [0; MOST_SLOTS];
            let (slots, decide_path) = recorder.return_slots(at, &mut slots);
            if !slots.is_empty() {
                let value = cells as usize | if decide_path { 0 } else { AMBIGUOUS };
                // SAFETY: signals are blocked, and those are slots of this thread's stack.
                unsafe {
                    (counting.known_paths).keep(
                        at.sp(),
                        slots,
                        key_of(metrics, below, at.sp()),
                        value,
                    )
                };
            }
            if !decide_path && path == Path::Recent {
                counting.pay_for_walk(start_ns, measurement.now_ns());
            }
            Some(cells)
        })?
    }

    /// Adds to counted metrics at a node that is known already. `recorder` is this thread's.
    pub(super) fn count_at<const N: usize>(
        &self,
        node: Node,
        metrics: &'static [Metric; N],
        values: [u64; N],
        recorder: &mut Recorder,
    ) -> Option<()> {
        // SAFETY: `is_busy` is held, since the recorder is borrowed.
        let table = unsafe { &mut *self.counting.get_or_map()?.cells.get() };
        let cells = cells_at(node.index(), metrics, None, table, recorder)?;
        // SAFETY: there is a cell for each metric.
        let cells = unsafe { &*cells.cast::<[Cell; N]>() };
        (cells.iter().zip(values)).for_each(|(cell, value)| cell.add(value));
        Some(())
    }

    /// For the calling thread, which this is.
    pub(crate) fn add_chunk(&self, kind: ChunkKind, words: usize) -> Option<&'static [AtomicU64]> {
        Measurement::of_this_process()?;
        self.with_sampling(&SignalsBlocked::begin(), |sampling| {
            let words = sampling.recorder.writer()?.add_words(kind, words);
            words.map_err(cannot_write).ok()
        })?
    }
}

fn cells_at(
    mut node: u32,
    metrics: &[Metric],
    below: Option<&Frame>,
    table: &mut Table<*const Cell>,
    recorder: &mut Recorder,
) -> Option<*const Cell> {
    let frame = match below {
        Some(frame) => door::frame_id(frame)?,
        None => 0,
    };
    let key = mix(metrics.as_ptr().addr() as u64) ^ (u64::from(node) << 32 | u64::from(frame));
    if let Some(cells) = table.get(key) {
        return Some(cells);
    }
    let mut ids = [CountedMetricId(0); MOST_VALUES];
    for (id, metric) in ids.iter_mut().zip(metrics) {
        *id = door::metric_id(metric)?;
    }
    let writer = recorder.writer()?;
    if below.is_some() {
        let child = writer.add_node(node, Location::Named { frame, line: 0 });
        node = child.map_err(cannot_write).ok()?.index();
    }
    let cells = writer.add_values(node, ids.get(..metrics.len())?);
    let cells = cells.map_err(cannot_write).ok()?.as_ptr();
    table.insert(key, cells);
    Some(cells)
}
