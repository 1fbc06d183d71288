//! Text that is built with no allocator.

use core::ffi::CStr;
use core::fmt::{self, Write};

/// Holds fewer than `N` bytes, and drops what does not fit.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

/// As long as the kernel takes.
pub type PathText = Text<4096>;

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self {
            bytes: [0; N],
            length: 0,
        }
    }

    /// `bytes` followed by `rest`.
    pub fn of(bytes: &[u8], rest: fmt::Arguments) -> Self {
        let mut text = Self::new();
        text.push(bytes);
        text.add(rest);
        text
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for (place, byte) in self.bytes[self.length..N - 1].iter_mut().zip(bytes) {
            *place = *byte;
            self.length += 1;
        }
    }

    pub fn add(&mut self, text: fmt::Arguments) {
        let _ = self.write_fmt(text);
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
