/// FNV-1a. Ranks on different hosts compare these values, so the algorithm must never vary.
#[derive(Clone, Copy, Debug)]
pub struct StableHash(u64);

impl Default for StableHash {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl StableHash {
    /// Adds one field. A zero byte ends it, so that `ab`, `c` differs from `a`, `bc`.
    #[must_use]
    pub fn with(mut self, field: &[u8]) -> Self {
        for byte in field.iter().chain(&[0]) {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        }
        self
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

/// Identifies a module by its readable segments that cannot be written. Never zero.
pub fn hash_of_loaded<'a>(segments: impl Iterator<Item = &'a [u8]>) -> u32 {
    const HASHED_BYTES: usize = 256 << 10;
    let starts = segments.map(|bytes| bytes.get(..HASHED_BYTES).unwrap_or(bytes));
    let hash = starts.fold(StableHash::default(), StableHash::with);
    (hash.value() >> 32) as u32 | 1
}
