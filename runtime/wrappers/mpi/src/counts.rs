//! What is counted for each call path and function.

use hprun_profile::mpi::{self, SIZE_CLASSES, size_class};
use hprun_wrappers::runtime::{self, Cell, Frame, Metric, Path, Unit};

const TIME: usize = 0;
const CALLS: usize = 1;
const BYTES: usize = 2;
const SHORTEST: usize = 3;
const TRACED: usize = 4;
const FIRST_CLASS: usize = 5;
const COUNT: usize = FIRST_CLASS + SIZE_CLASSES.len();

static METRICS: [Metric; COUNT] = {
    let mut metrics = [const { Metric::new("", Unit::Events) }; COUNT];
    metrics[TIME] = Metric::new(mpi::TIME, Unit::Nanoseconds);
    metrics[CALLS] = Metric::new(mpi::CALLS, Unit::Events);
    metrics[BYTES] = Metric::new(mpi::BYTES, Unit::Bytes);
    metrics[SHORTEST] = Metric::auxiliary(mpi::SHORTEST, Unit::Nanoseconds);
    metrics[TRACED] = Metric::auxiliary(mpi::TRACED, Unit::Nanoseconds);
    let mut class = 0;
    while class < SIZE_CLASSES.len() {
        metrics[FIRST_CLASS + class] = Metric::auxiliary(SIZE_CLASSES[class], Unit::Events);
        class += 1;
    }
    metrics
};

pub fn declare() {
    runtime::declare(&METRICS);
}

#[derive(Clone, Copy)]
pub struct Counts(&'static [Cell; COUNT]);

impl Counts {
    /// Counts a call as it begins, since it may never end.
    #[inline(always)]
    pub fn begin(function: &'static Frame) -> Option<Self> {
        let cells = runtime::cells(&METRICS, Path::Recent, Some(function))?;
        cells[CALLS].add(1);
        Some(Self(cells))
    }

    #[inline(always)]
    pub fn node(self) -> u32 {
        self.0[TIME].node()
    }

    #[inline(always)]
    pub fn add_time(self, ns: u64, is_traced: bool) {
        self.0[TIME].add(ns);
        if ns <= self.0[SHORTEST].get().wrapping_sub(1) {
            self.0[SHORTEST].set(ns.max(1));
        }
        if is_traced {
            self.0[TRACED].add(ns);
        }
    }

    /// Another thread may complete a request. So where one is involved, the caller has `Shared`.
    #[inline(always)]
    pub fn add_message(self, bytes: u64) {
        self.0[BYTES].add(bytes);
        self.0[FIRST_CLASS + size_class(bytes)].add(1);
    }
}
