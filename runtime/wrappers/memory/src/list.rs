//! A vector that needs no allocator.

use core::mem::MaybeUninit;

use hprun_wrappers::Pages;

pub struct List<T: Copy> {
    pages: Pages<MaybeUninit<T>>,
    count: usize,
}

impl<T: Copy> List<T> {
    pub const fn new() -> Self {
        Self {
            pages: Pages::EMPTY,
            count: 0,
        }
    }

    pub fn as_slice(&self) -> &[T] {
        // SAFETY: the first `count` are initialised.
        unsafe { core::slice::from_raw_parts(self.pages.as_ptr().cast(), self.count) }
    }

    /// `None` if there is no memory for it.
    pub fn insert(&mut self, index: usize, item: T) -> Option<()> {
        if self.count == self.pages.len() {
            // SAFETY: any bytes are a `MaybeUninit`.
            let mut larger = unsafe { Pages::zeroed((2 * self.count).max(128))? };
            larger[..self.count].copy_from_slice(&self.pages);
            self.pages = larger;
        }
        self.pages.copy_within(index..self.count, index + 1);
        self.pages[index].write(item);
        self.count += 1;
        Some(())
    }

    pub fn remove(&mut self, index: usize) -> T {
        let item = self.as_slice()[index];
        self.pages.copy_within(index + 1..self.count, index);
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
