//! Collections in memory that comes straight from the kernel.

use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use rustix::mm::{self, MapFlags, ProtFlags};

/// Spreads a word's bits over all of the result. No two words give the same one.
#[inline]
pub const fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let word = (word ^ word >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    word ^ word >> 32
}

/// Cheaper than `mix`, as an MPI call waits for several look-ups in a row.
#[inline(always)]
fn first_choice(key: u64) -> usize {
    ((key ^ key >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

/// A slice whose pages take memory only once they are touched.
pub struct Pages<T: Copy>(NonNull<[T]>);

impl<T: Copy> Pages<T> {
    pub const EMPTY: Self = Self(NonNull::slice_from_raw_parts(NonNull::dangling(), 0));

    /// # Safety
    /// All-zero bytes are a valid `T`.
    pub unsafe fn zeroed(count: usize) -> Option<Self> {
        let (bytes, protection) = (count * size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel picks an unused address, and unlocking changes no contents.
        let start = unsafe {
            let start = mm::mmap_anonymous(ptr::null_mut(), bytes, protection, flags).ok()?;
            // After `mlockall`, it would use up the program's allowance of locked memory.
            let _ = mm::munlock(start, bytes);
            NonNull::new(start.cast())?
        };
        Some(Self(NonNull::slice_from_raw_parts(start, count)))
    }

    pub fn leak(self) -> &'static mut [T] {
        // SAFETY: the pages are never unmapped, and their only owner is gone.
        unsafe { core::mem::ManuallyDrop::new(self).0.as_mut() }
    }
}

impl<T: Copy> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the pages are this value's own.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Copy> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the pages are this value's own.
        unsafe { self.0.as_mut() }
    }
}

impl<T: Copy> Drop for Pages<T> {
    fn drop(&mut self) {
        if !self.is_empty() {
            // SAFETY: `zeroed` made this mapping, and the only pointer to it is going.
            let _ = unsafe { mm::munmap(self.0.as_ptr().cast(), size_of_val(&**self)) };
        }
    }
}

/// A hash table with open addressing, at most half full. No key is zero.
pub struct Table<V: Copy> {
    entries: Pages<(u64, core::mem::MaybeUninit<V>)>,
    count: usize,
}

impl<V: Copy> Default for Table<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: Copy> Table<V> {
    pub const fn new() -> Self {
        Self {
            entries: Pages::EMPTY,
            count: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The entry that has the key, or else the empty one where it belongs.
    #[inline(always)]
    fn place_of(&self, key: u64) -> Option<usize> {
        let mask = self.entries.len().checked_sub(1).filter(|_| key != 0)?;
        let mut place = first_choice(key) & mask;
        while ![0, key].contains(&self.entries[place].0) {
            place = (place + 1) & mask;
        }
        Some(place)
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<V> {
        let (found, value) = self.entries[self.place_of(key)?];
        // SAFETY: an entry that has a key has a value.
        (found != 0).then(|| unsafe { value.assume_init() })
    }

    /// `None` if there is no memory for it.
    pub fn insert(&mut self, key: u64, value: V) -> Option<()> {
        if 2 * (self.count + 1) > self.entries.len() {
            self.grow()?;
        }
        let place = self.place_of(key)?;
        self.count += usize::from(self.entries[place].0 == 0);
        self.entries[place] = (key, core::mem::MaybeUninit::new(value));
        Some(())
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        let value = self.get(key)?;
        let (mut hole, mask) = (self.place_of(key)?, self.entries.len() - 1);
        let mut place = (hole + 1) & mask;
        // Each later entry of the run moves up, unless that would put it before its first choice.
        while let moved @ (1.., _) = self.entries[place] {
            let distance_from = |start: usize| place.wrapping_sub(start) & mask;
            if distance_from(first_choice(moved.0)) >= distance_from(hole) {
                self.entries[hole] = moved;
                hole = place;
            }
            place = (place + 1) & mask;
        }
        self.entries[hole].0 = 0;
        self.count -= 1;
        Some(value)
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        // SAFETY: zeros are an empty entry.
        let larger = unsafe { Pages::zeroed((2 * self.entries.len()).max(128))? };
        let old = core::mem::replace(&mut self.entries, larger);
        for entry in old.iter() {
            if let Some(place) = self.place_of(entry.0) {
                self.entries[place] = *entry;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_agrees_with_the_standard_one() {
        let (mut ours, mut standard) = (Table::new(), std::collections::HashMap::new());
        for step in 0..50_000 {
            let key = mix(step) % 1000 + 1;
            if mix(!step) % 5 < 3 {
                ours.insert(key, step).unwrap();
                standard.insert(key, step);
            } else {
                assert_eq!(ours.remove(key), standard.remove(&key));
            }
            assert_eq!(ours.count(), standard.len());
        }
        assert!((0..=1000).all(|key| ours.get(key) == standard.get(&key).copied()));
    }
}
