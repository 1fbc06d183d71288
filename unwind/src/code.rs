//! A stretch of machine code.

/// Instructions, and the run-time address of the first.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl<'a> Code<'a> {
    /// The bytes from `address` on, or none if it lies outside.
    pub fn from(&self, address: u64) -> &'a [u8] {
        self.split(address).1
    }

    /// The bytes before `address`, or none if it lies outside.
    pub fn before(&self, address: u64) -> &'a [u8] {
        self.split(address).0
    }

    fn split(&self, address: u64) -> (&'a [u8], &'a [u8]) {
        let offset = address.wrapping_sub(self.start) as usize;
        self.bytes.split_at_checked(offset).unwrap_or_default()
    }
}

/// Where an analysis gets its instructions.
pub(crate) trait Text {
    /// The instruction at `address` and the one before it, as far as they can be read.
    fn around(&mut self, address: u64) -> Code<'_>;
}

impl Text for Code<'_> {
    fn around(&mut self, _address: u64) -> Code<'_> {
        *self
    }
}
