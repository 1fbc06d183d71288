//! A vector that needs no allocator, and is quick to change near either end.

use core::mem::MaybeUninit;

use hprun_wrappers::Pages;

pub struct List<T: Copy> {
    pages: Pages<MaybeUninit<T>>,
    start: usize,
    count: usize,
}

impl<T: Copy> List<T> {
    pub const fn new() -> Self {
        Self {
            pages: Pages::EMPTY,
            start: 0,
            count: 0,
        }
    }

    pub fn as_slice(&self) -> &[T] {
        // SAFETY: `count` are initialised from `start` on.
        unsafe {
            core::slice::from_raw_parts(self.pages.as_ptr().add(self.start).cast(), self.count)
        }
    }

    /// `None` if there is no memory for it.
    pub fn insert(&mut self, index: usize, item: T) -> Option<()> {
        if self.start == 0 || self.start + self.count == self.pages.len() {
            let room = self.count.max(64);
            // SAFETY: any bytes are a `MaybeUninit`.
            let mut larger = unsafe { Pages::zeroed(self.count + 2 * room)? };
            larger[room..][..self.count].copy_from_slice(&self.pages[self.start..][..self.count]);
            (self.pages, self.start) = (larger, room);
        }
        let Self { start, count, .. } = *self;
        if index < count / 2 {
            self.pages.copy_within(start..start + index, start - 1);
            self.start -= 1;
        } else {
            self.pages
                .copy_within(start + index..start + count, start + index + 1);
        }
        self.pages[self.start + index].write(item);
        self.count += 1;
        Some(())
    }

    pub fn remove(&mut self, index: usize) -> T {
        let (item, start, count) = (self.as_slice()[index], self.start, self.count);
        if index < count / 2 {
            self.pages.copy_within(start..start + index, start + 1);
            self.start += 1;
        } else {
            self.pages
                .copy_within(start + index + 1..start + count, start + index);
        }
        self.count -= 1;
        item
    }

    pub fn push(&mut self, item: T) -> Option<()> {
        self.insert(self.count, item)
    }

    pub fn pop(&mut self) -> Option<T> {
        Some(self.remove(self.count.checked_sub(1)?))
    }
}
