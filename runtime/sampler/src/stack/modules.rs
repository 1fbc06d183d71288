//! The modules that one thread has met, which it forgets when any is unloaded.

use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use hprun_profile::{Location, ModuleFlags};
use hprun_python::Interpreter;

use super::loaded::{self, Loaded, Placement};
use super::{maps, registry};
use crate::arch::prefetch_lines;

/// Counts the unloadings that are under way in its low half, and those done in its high half.
static UNLOADINGS: AtomicU64 = AtomicU64::new(0);
const ONE_DONE: u64 = 1 << 32;

/// While one of these lives, no thread trusts what it has cached about an address.
pub struct Unloading(());

impl Unloading {
    pub fn begin() -> Self {
        UNLOADINGS.fetch_add(1, SeqCst);
        Self(())
    }

    /// Changes whenever an address may have come to mean other code.
    #[inline(always)]
    pub(crate) fn count() -> u64 {
        UNLOADINGS.load(Relaxed)
    }

    /// Other threads' calls will never finish here, and module ids belong to the parent's profile.
    pub fn reset_after_fork() {
        let done = UNLOADINGS.load(Relaxed) & !(ONE_DONE - 1);
        UNLOADINGS.store(done.wrapping_add(ONE_DONE), Relaxed);
    }
}

impl Drop for Unloading {
    fn drop(&mut self) {
        let finish =
            |n: u64| Some(n.wrapping_add(ONE_DONE) - u64::from(!n.is_multiple_of(ONE_DONE)));
        let _ = UNLOADINGS.fetch_update(SeqCst, SeqCst, finish);
    }
}

const CAPACITY: usize = 64;
const PARSED_CAPACITY: usize = 8;

/// All-zero bytes are a valid, empty one.
#[repr(C)]
pub(crate) struct ModuleCache {
    unloadings: u64,
    added: usize,
    latest: usize,
    /// An address in CPython once that has been met, or else zero.
    pub(super) python_landmark: u64,
    entries: [Entry; CAPACITY],
    /// The addresses of the program itself once it has been met. It is never unloaded.
    program_range: Range<u64>,
    program: MaybeUninit<Loaded>,
    /// The other modules of the latest misses, whose headers need not be read again.
    parsed_count: usize,
    placements: [Placement; PARSED_CAPACITY],
    parsed: [MaybeUninit<Loaded>; PARSED_CAPACITY],
}

/// One segment. The kernel leaves the gaps between those of a module free for any other use.
#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    length: u64,
    bias: u64,
    /// Zero for executable memory that belongs to no module.
    id: u32,
    /// How far below `start` the ELF header lies.
    header_distance: u32,
}

impl ModuleCache {
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch_lines(&UNLOADINGS, 1);
        prefetch_lines(self, 4);
    }

    #[inline]
    pub(super) fn forget_if_stale(&mut self) -> bool {
        let now = UNLOADINGS.load(Acquire);
        let is_stale = now != self.unloadings || !now.is_multiple_of(ONE_DONE);
        if is_stale {
            (self.unloadings, self.added, self.parsed_count) = (now, 0, 0);
            if !self.program_range.contains(&self.python_landmark) {
                self.python_landmark = 0;
            }
        }
        is_stale
    }

    #[inline]
    pub(super) fn locate(&mut self, address: u64) -> Option<Location> {
        let Some(entry) = self.cached(address) else {
            return self.locate_new(address);
        };
        Some(entry.location(address))
    }

    /// Passes by what is cached, which only a walk knows to be current.
    pub(super) fn locate_afresh(&mut self, address: u64) -> Option<Location> {
        (self.added, self.parsed_count) = (0, 0);
        self.locate_new(address)
    }

    pub fn are_in_one_module(&mut self, first: u64, second: u64) -> bool {
        let mut module_of = |address| match self.locate(address)? {
            Location::Code { module, .. } => Some(module),
            _ => None,
        };
        module_of(first).is_some_and(|module| module_of(second) == Some(module))
    }

    #[cold]
    fn locate_new(&mut self, address: u64) -> Option<Location> {
        match self.find(address) {
            Some(loaded) => Some(self.add_segment(&loaded, address)?.location(address)),
            None => Some(generated_code(address)),
        }
    }

    /// Asks afresh whether the module is there, because not every unloading passes a wrapper.
    #[inline]
    pub(super) fn find(&mut self, address: u64) -> Option<Loaded> {
        if self.program_range.contains(&address) {
            // SAFETY: it was written with its range, below.
            return Some(unsafe { self.program.assume_init() });
        }
        if !loaded::can_ask_loader() {
            return self.find_in_maps(address);
        }
        let loaded = self.ask_loader(address)?;
        match loaded.module.segment_range(address) {
            Some(_) => Some(loaded),
            // The loader takes its own gaps for part of itself.
            None => self.find_in_maps(address),
        }
    }

    #[inline]
    fn ask_loader(&mut self, address: u64) -> Option<Loaded> {
        let placement = Placement::of(address)?;
        let mut known = self.placements.iter().take(self.parsed_count);
        if let Some(index) = known.position(|known| *known == placement) {
            // SAFETY: it was written with its placement, below.
            return Some(unsafe { self.parsed[index].assume_init() });
        }
        let loaded = Loaded::placed(placement, address)?;
        self.look_for_python(&loaded);
        if loaded.flags() == ModuleFlags::EXECUTABLE {
            // Only this stretch: another module may lie in a gap between the segments.
            self.program_range = placement.range();
            return Some(*self.program.write(loaded));
        }
        let index = self.parsed_count % PARSED_CAPACITY;
        self.parsed_count += 1;
        self.placements[index] = placement;
        Some(*self.parsed[index].write(loaded))
    }

    #[inline(never)]
    fn find_in_maps(&mut self, address: u64) -> Option<Loaded> {
        if let Some(entry) = self.cached(address) {
            let header_address = entry.start - u64::from(entry.header_distance);
            return (entry.id != 0).then(|| Loaded::at(header_address))?;
        }
        let mapping = maps::mapping_at(address).filter(|mapping| mapping.is_executable)?;
        let loaded = mapping.header_address.and_then(Loaded::at);
        let loaded = loaded.filter(|loaded| loaded.module.segment_range(address).is_some());
        loaded.inspect(|loaded| self.look_for_python(loaded));
        match &loaded {
            Some(loaded) => self.add_segment(loaded, address),
            None => Some(self.add(Entry {
                start: mapping.range.start,
                length: mapping.range.end - mapping.range.start,
                bias: 0,
                id: 0,
                header_distance: 0,
            })),
        };
        loaded
    }

    #[inline(never)]
    fn look_for_python(&mut self, loaded: &Loaded) {
        if self.python_landmark == 0 {
            self.python_landmark = Interpreter::landmark(&loaded.module).unwrap_or(0);
        }
    }

    #[inline]
    fn cached(&mut self, address: u64) -> Option<Entry> {
        let entries = &self.entries[..self.added.min(CAPACITY)];
        let holds = |entry: &Entry| address.wrapping_sub(entry.start) < entry.length;
        if !entries.get(self.latest).is_some_and(holds) {
            self.latest = entries.iter().position(holds)?;
        }
        entries.get(self.latest).copied()
    }

    fn add_segment(&mut self, loaded: &Loaded, address: u64) -> Option<Entry> {
        // The program's stretch, as the loader gives it, includes the padding of its pages.
        let range = (loaded.module.segment_range(address)).unwrap_or(address..address + 1);
        let header_distance = range.start.wrapping_sub(loaded.module.header_address());
        Some(self.add(Entry {
            start: range.start,
            length: range.end - range.start,
            bias: loaded.module.bias(),
            id: registry::id_of(loaded)?,
            header_distance: header_distance.try_into().unwrap_or(0),
        }))
    }

    fn add(&mut self, entry: Entry) -> Entry {
        self.entries[self.added % CAPACITY] = entry;
        self.added += 1;
        entry
    }
}

fn generated_code(address: u64) -> Location {
    super::code_names::meet_generated_code(address);
    Location::Unmapped { address }
}

impl Entry {
    #[inline]
    fn location(&self, address: u64) -> Location {
        match self.id {
            0 => generated_code(address),
            module => Location::Code {
                module,
                address: address.wrapping_sub(self.bias),
            },
        }
    }
}
