//! Picks allocations in proportion to their bytes.
//!
//! Think of a thread's small allocations as lying end to end, with marks between a half and one and
//! a half periods apart. One that holds a mark stands for a period. Every byte has the same chance
//! of a mark, so the estimate has no bias, and the random gaps keep a loop from falling into step.
//! An allocation of half a period or more takes no part in this, and stands for itself.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use hprun_wrappers::{mix, runtime};

/// Zero while nothing is measured.
static PERIOD: AtomicU64 = AtomicU64::new(0);
/// How often a thread looks again meanwhile.
const IDLE_BYTES: u64 = 16 << 10;

pub struct Countdown {
    /// Bytes that can be allocated with no further thought. Never more than half a period.
    free: Cell<u64>,
    /// The rest of the way to the next mark.
    beyond: Cell<u64>,
    /// Zero until the first mark has been drawn.
    random: Cell<u64>,
}

per_thread!(pub fn countdown() -> &Countdown);

#[derive(Clone, Copy)]
pub struct Weight {
    pub bytes: u64,
    pub is_estimate: bool,
}

impl Weight {
    pub fn exact(bytes: usize) -> Self {
        Self {
            bytes: bytes as u64,
            is_estimate: false,
        }
    }
}

pub fn set_period(bytes: u64) {
    PERIOD.store(bytes, Relaxed);
    let own = countdown();
    own.free.set(0);
    own.random.set(0);
}

impl Countdown {
    /// If this is false, `weigh` must follow.
    #[inline(always)]
    pub fn passes(&self, bytes: usize) -> bool {
        let passes = (bytes as u64) < self.free.get();
        if passes {
            self.free.set(self.free.get() - bytes as u64);
        }
        passes
    }

    /// Changes with every allocation that is counted, which shows whether a call has made one.
    #[inline(always)]
    pub fn state(&self) -> (u64, u64) {
        (self.free.get(), self.random.get())
    }

    pub fn weigh(&self, size: usize) -> Option<Weight> {
        let (bytes, period) = (size as u64, PERIOD.load(Relaxed));
        if period == 0 {
            self.free.set(IDLE_BYTES);
            return None;
        }
        let mut to_mark = match self.random.get() {
            0 => self.first_gap(period),
            _ => self.free.get() + self.beyond.get(),
        };
        let (shortest, random) = (period / 2, self.draw());
        let weight = if bytes >= shortest {
            Some(Weight::exact(size)).filter(|_| bytes != 0)
        } else if bytes <= to_mark {
            to_mark -= bytes;
            None
        } else {
            to_mark = to_mark + shortest + random % (2 * (period - shortest) + 1) - bytes;
            Some(Weight {
                bytes: period,
                is_estimate: true,
            })
        };
        self.free.set(to_mark.min(shortest));
        self.beyond.set(to_mark - self.free.get());
        weight
    }

    /// The way to the next mark from a random place among endless ones. With a whole gap, a brief
    /// thread would never be sampled.
    fn first_gap(&self, period: u64) -> u64 {
        let seed = runtime::now_ns() ^ mix(core::ptr::from_ref(self).addr() as u64);
        self.random.set(seed | 1);
        match self.draw() % 2 {
            0 => self.draw() % period.div_ceil(2),
            _ => period / 2 + (self.draw() % period).min(self.draw() % period),
        }
    }

    fn draw(&self) -> u64 {
        // An even step keeps it odd.
        let state = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c16);
        self.random.set(state);
        mix(state)
    }
}
