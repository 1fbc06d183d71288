//! The sampled blocks and the mappings that are live, and what each call path holds.
//!
//! At every new peak, each call path's live bytes become its bytes at the peak. Only those that have
//! changed since the last one need that, so it costs no more than the changes did.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::runtime::{self, Cell, Metric, Path, Unit::Bytes};
use hprun_wrappers::{Lock, Table};

use crate::filter;
use crate::list::List;
use crate::sampling::Weight;

pub static METRICS: [Metric; 6] = [
    Metric::new("MEMORY.peak", Bytes),
    Metric::new("MEMORY.allocated", Bytes),
    Metric::new("MEMORY.unfreed", Bytes),
    Metric::auxiliary("MEMORY.peak_sampled", Bytes),
    Metric::auxiliary("MEMORY.allocated_sampled", Bytes),
    Metric::auxiliary("MEMORY.unfreed_sampled", Bytes),
];
const PEAK: usize = 0;
const ALLOCATED: usize = 1;
const LIVE: usize = 2;
/// How far on each one's estimated part lies.
const SAMPLED: usize = 3;

/// A call path's values. Any thread may change them, under the lock.
type Site = &'static [Cell; 6];

#[derive(Clone, Copy)]
pub struct Block {
    site: Site,
    weight: Weight,
}

#[derive(Clone, Copy)]
struct Mapping {
    start: usize,
    end: usize,
    /// `None` for a reservation of addresses, which cannot be written yet.
    site: Option<Site>,
}

struct LiveMemory {
    blocks: Table<Block>,
    /// The highest first, since the kernel hands out addresses downwards.
    mappings: List<Mapping>,
    live_bytes: u64,
    peak_bytes: u64,
    /// The sites that have changed since the peak, as a list and as a set.
    changed: List<Site>,
    is_changed: Table<()>,
}

static LIVE_MEMORY: Lock<LiveMemory> = Lock::new(LiveMemory::new());

/// What a child inherits stays its parent's, so that nothing counts twice.
///
/// # Safety
/// The caller is the only thread of a fork's child.
pub unsafe fn reset_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { LIVE_MEMORY.reset_after_fork(LiveMemory::new()) };
}

fn change<T>(action: impl FnOnce(&mut LiveMemory) -> Option<T>) -> Option<T> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !runtime::is_measured() {
        return None;
    }
    let result = LIVE_MEMORY.with(|live| {
        let result = action(live);
        runtime::trace_heap(live.live_bytes);
        result
    });
    if result.is_none() && !HAS_WARNED.swap(true, Relaxed) {
        runtime::note("MEMORY misses a call that came while a signal had interrupted another");
    }
    result?
}

pub fn trace() {
    LIVE_MEMORY.with(|live| runtime::trace_heap(live.live_bytes));
}

/// Charges the calling thread's path.
pub fn add_block(address: usize, weight: Weight) {
    if let Some(site) = runtime::cells(&METRICS, Path::Current, None) {
        change(|live| {
            add(site, ALLOCATED, weight);
            live.hold_block(address, Block { site, weight })
        });
    }
}

/// It must come before the allocator can give the address to another thread.
pub fn take_block(address: usize) -> Option<Block> {
    change(|live| live.release_block(address))
}

pub fn restore_block(address: usize, block: Block) {
    change(|live| live.hold_block(address, block));
}

/// Charges the calling thread's path.
pub fn add_mapping(range: Range<usize>) {
    if let Some(site) = runtime::cells(&METRICS, Path::Current, None) {
        change(|live| {
            add(site, ALLOCATED, Weight::exact(range.len()));
            live.hold_mapping(range, site)
        });
    }
}

pub fn add_reservation(range: Range<usize>) {
    change(|live| {
        live.release_mappings(range.clone());
        live.list_mapping(range, None)
    });
}

/// The highest part of the range that is reserved.
pub fn reservation_in(range: Range<usize>) -> Option<Range<usize>> {
    change(|live| {
        let below = (live.mappings.as_slice()).get(live.mapping_below(range.end)..)?;
        let mut overlapping = below.iter().take_while(|it| it.end > range.start);
        let found = overlapping.find(|it| it.site.is_none())?;
        Some(found.start.max(range.start)..found.end.min(range.end)).filter(|it| !it.is_empty())
    })
}

/// Forgets whatever lies in the range, and returns a way to restore it if anything did.
pub fn take_mappings(range: Range<usize>) -> Option<impl FnOnce()> {
    let site = change(|live| live.release_mappings(range.clone()))?;
    Some(move || {
        change(|live| live.hold_mapping(range, site));
    })
}

fn add(site: Site, metric: usize, weight: Weight) {
    site[metric].add(weight.bytes);
    if weight.is_estimate {
        site[metric + SAMPLED].add(weight.bytes);
    }
}

impl LiveMemory {
    const fn new() -> Self {
        Self {
            blocks: Table::new(),
            mappings: List::new(),
            live_bytes: 0,
            peak_bytes: 0,
            changed: List::new(),
            is_changed: Table::new(),
        }
    }

    fn hold_block(&mut self, address: usize, block: Block) -> Option<()> {
        // One that is still here was freed in a way that no wrapper sees.
        self.release_block(address);
        self.blocks.insert(address as u64, block)?;
        filter::change(address, 1);
        self.hold(block.site, block.weight);
        Some(())
    }

    fn release_block(&mut self, address: usize) -> Option<Block> {
        let block = self.blocks.remove(address as u64)?;
        filter::change(address, -1);
        self.release(block.site, block.weight);
        Some(block)
    }

    /// The index of the highest mapping that starts below the address.
    fn mapping_below(&self, address: usize) -> usize {
        (self.mappings.as_slice()).partition_point(|mapping| mapping.start >= address)
    }

    fn list_mapping(
        &mut self,
        Range { start, end }: Range<usize>,
        site: Option<Site>,
    ) -> Option<()> {
        (self.mappings).insert(self.mapping_below(start), Mapping { start, end, site })
    }

    fn hold_mapping(&mut self, range: Range<usize>, site: Site) -> Option<()> {
        self.release_mappings(range.clone());
        self.list_mapping(range.clone(), Some(site))?;
        self.hold(site, Weight::exact(range.len()));
        Some(())
    }

    /// Returns the site of the lowest.
    fn release_mappings(&mut self, range: Range<usize>) -> Option<Site> {
        let mut lowest = None;
        loop {
            let index = self.mapping_below(range.end);
            let next = self.mappings.as_slice().get(index);
            if range.is_empty() || next.is_none_or(|it| it.end <= range.start) {
                return lowest;
            }
            let Mapping { start, end, site } = self.mappings.remove(index);
            let mut bytes = end - start;
            for rest in [start..range.start, range.end..end] {
                if !rest.is_empty() && self.list_mapping(rest.clone(), site).is_some() {
                    bytes -= rest.len();
                }
            }
            if let Some(site) = site {
                self.release(site, Weight::exact(bytes));
                lowest = Some(site);
            }
        }
    }

    fn hold(&mut self, site: Site, weight: Weight) {
        self.change_live(site, weight);
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            while let Some(site) = self.changed.pop() {
                self.is_changed.remove(key_of(site));
                for part in [0, SAMPLED] {
                    site[PEAK + part].set(site[LIVE + part].get());
                }
            }
        }
    }

    fn release(&mut self, site: Site, weight: Weight) {
        let bytes = weight.bytes.wrapping_neg();
        self.change_live(site, Weight { bytes, ..weight });
    }

    fn change_live(&mut self, site: Site, by: Weight) {
        add(site, LIVE, by);
        self.live_bytes = self.live_bytes.wrapping_add(by.bytes);
        if self.is_changed.get(key_of(site)).is_none() && self.changed.push(site).is_some() {
            self.is_changed.insert(key_of(site), ());
        }
    }
}

fn key_of(site: Site) -> u64 {
    site.as_ptr().addr() as u64
}
