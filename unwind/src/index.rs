//! `.eh_frame_hdr`, in the one encoding that linkers write.
//!
//! gimli can search it too, but a miss spends most of its time here, waiting for memory. This search
//! asks for several entries at once.

/// Version 1; a relative pointer to `.eh_frame`, a count, and a table of offsets, 32 bits each.
const ENCODINGS: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const WAYS: usize = 8;

pub(crate) struct Index<'a> {
    /// Where the index is, which is what its offsets count from.
    base: u64,
    pub eh_frame_address: u64,
    /// The offsets of each function and of its entry in `.eh_frame`, in order of address.
    table: &'a [[[u8; 4]; 2]],
}

impl<'a> Index<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let [ENCODINGS, eh_frame, count, table @ ..] = bytes.as_chunks().0 else {
            return None;
        };
        let base = bytes.as_ptr() as u64;
        Some(Self {
            base,
            eh_frame_address: address(base + 4, *eh_frame),
            table: table
                .as_chunks()
                .0
                .get(..u32::from_le_bytes(*count) as usize)?,
        })
    }

    /// The offset in `.eh_frame` of the only entry that can cover `pc`.
    pub fn search(&self, pc: u64) -> Option<usize> {
        let mut candidates = self.table;
        while candidates.len() > 1 {
            let step = candidates.len().div_ceil(WAYS);
            let pivots = candidates.iter().step_by(step).skip(1);
            let passed = pivots
                .filter(|[function, _]| address(self.base, *function) <= pc)
                .count();
            candidates = candidates.chunks(step).nth(passed)?;
        }
        let [_, entry] = candidates.first()?;
        Some(address(self.base, *entry).wrapping_sub(self.eh_frame_address) as usize)
    }
}

fn address(base: u64, offset: [u8; 4]) -> u64 {
    base.wrapping_add_signed(i32::from_le_bytes(offset).into())
}
