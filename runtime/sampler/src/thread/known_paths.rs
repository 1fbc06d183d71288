//! Tells, with no walk, lock or system call, that a wrapper is on a call path that was walked before.
//!
//! A walk leaves a *shape*: the stack pointer, and where each return address lay. A later call with
//! that stack pointer reads those words again, and looks up their hash. Only a walk adds a hash, so
//! one that is found stands for the very same return addresses.
//!
//! Only the thread itself comes here, but a signal handler may come between any two steps.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};

use hprun_wrappers::mix;

pub(super) const MOST_SLOTS: usize = 62;
const WAYS: usize = 4;
const SHAPE_SETS: usize = 32;
const PATH_SETS: usize = 256;

/// A product for each word, where a chain of them would make each wait for the one before.
const FACTORS: [u64; MOST_SLOTS] = {
    let (mut factors, mut index) = ([0; MOST_SLOTS], 0);
    while index < MOST_SLOTS {
        factors[index] = mix(index as u64 + 1) | 1;
        index += 1;
    }
    factors
};

/// All-zero bytes are a valid, empty one.
#[repr(C, align(64))]
pub(super) struct KnownPaths {
    /// Hashes, each with what it stands for.
    paths: [[(AtomicU64, AtomicUsize); WAYS]; PATH_SETS],
    stack_pointers: [[AtomicU64; WAYS]; SHAPE_SETS],
    /// Differs for each thread that has this memory, so that the hashes need no clearing.
    salt: AtomicU64,
    turn: AtomicU64,
    shapes: [[Shape; WAYS]; SHAPE_SETS],
}

struct Shape {
    /// A hash of the slots.
    seed: AtomicU64,
    count: AtomicUsize,
    /// Addresses in the thread's own stack, which therefore stay readable.
    slots: [AtomicU64; MOST_SLOTS],
}

impl Shape {
    #[inline(always)]
    fn hash(&self, key: u64) -> u64 {
        let slots = self.slots.iter().zip(&FACTORS);
        let words = slots.take(self.count.load(Relaxed)).map(|(slot, factor)| {
            // SAFETY: see `slots`.
            unsafe { (slot.load(Relaxed) as *const u64).read_volatile() }.wrapping_mul(*factor)
        });
        words.fold(key ^ self.seed.load(Relaxed), u64::wrapping_add)
    }
}

#[inline(always)]
fn set_of(word: u64, sets: usize) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - sets.ilog2())) as usize
}

impl KnownPaths {
    pub fn clear(&self) {
        let stack_pointers = self.stack_pointers.as_flattened().iter();
        stack_pointers.for_each(|it| it.store(0, Relaxed));
        self.salt.store(self.next_turn(), Relaxed);
    }

    fn next_turn(&self) -> u64 {
        mix(self.turn.fetch_add(1, Relaxed) + 1)
    }

    /// The value that was kept with `key` on the calling thread's present path.
    #[inline(always)]
    pub fn find(&self, stack_pointer: u64, key: u64) -> Option<usize> {
        let set = set_of(stack_pointer, SHAPE_SETS);
        let shapes = self.stack_pointers[set].iter().zip(&self.shapes[set]);
        for (_, shape) in shapes.filter(|(it, _)| it.load(Relaxed) == stack_pointer) {
            let hash = shape.hash(key);
            for (known, value) in &self.paths[set_of(hash, PATH_SETS)] {
                if known.load(Relaxed) == hash {
                    compiler_fence(core::sync::atomic::Ordering::SeqCst);
                    let value = value.load(Relaxed);
                    compiler_fence(core::sync::atomic::Ordering::SeqCst);
                    return (known.load(Relaxed) == hash).then_some(value);
                }
            }
        }
        None
    }

    /// # Safety
    /// Signals are blocked, and the slots are aligned addresses in the calling thread's own stack.
    pub unsafe fn keep(&self, stack_pointer: u64, slots: &[u64], key: u64, value: usize) {
        let seed = (slots.iter()).fold(self.salt.load(Relaxed) ^ stack_pointer, |seed, slot| {
            mix(seed).wrapping_add(*slot)
        });
        let (seed, set) = (mix(seed), set_of(stack_pointer, SHAPE_SETS));
        let (stack_pointers, shapes) = (&self.stack_pointers[set], &self.shapes[set]);
        let is_free = |way: usize| stack_pointers[way].load(Relaxed) == 0;
        let is_same = |way: usize| !is_free(way) && shapes[way].seed.load(Relaxed) == seed;
        let way = self.choose(is_same, is_free);
        let shape = &shapes[way];
        for (place, slot) in shape.slots.iter().zip(slots) {
            place.store(*slot, Relaxed);
        }
        shape.count.store(slots.len().min(MOST_SLOTS), Relaxed);
        shape.seed.store(seed, Relaxed);
        stack_pointers[way].store(stack_pointer, Relaxed);

        let hash = shape.hash(key);
        let paths = &self.paths[set_of(hash, PATH_SETS)];
        let holds = |hash| move |way: usize| paths[way].0.load(Relaxed) == hash;
        let (known, kept) = &paths[self.choose(holds(hash), holds(0))];
        known.store(hash, Relaxed);
        kept.store(value, Relaxed);
    }

    fn choose(&self, is_same: impl Fn(usize) -> bool, is_free: impl Fn(usize) -> bool) -> usize {
        ((0..WAYS).find(|way| is_same(*way)))
            .or_else(|| (0..WAYS).find(|way| is_free(*way)))
            .unwrap_or_else(|| self.next_turn() as usize % WAYS)
    }
}
