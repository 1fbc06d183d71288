//! Tells `free`, in one load, that a block was not sampled.
//!
//! Both levels count the sampled blocks that hash to each place. The first goes by the page, so the
//! frees of a compact heap read a few cache lines. The second clears a sampled block's neighbours.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

const PAGES: usize = 1 << 20;
const BLOCK_BITS: u32 = 18;

static BY_PAGE: [AtomicU8; PAGES] = [const { AtomicU8::new(0) }; PAGES];
static BY_BLOCK: [AtomicU8; 1 << BLOCK_BITS] = [const { AtomicU8::new(0) }; 1 << BLOCK_BITS];

#[inline(always)]
fn counts(address: usize) -> [&'static AtomicU8; 2] {
    let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BLOCK_BITS);
    [&BY_PAGE[(address >> 12) % PAGES], &BY_BLOCK[hash]]
}

#[inline(always)]
pub fn may_hold(address: usize) -> bool {
    counts(address)[0].load(Relaxed) != 0 && counts(address)[1].load(Relaxed) != 0
}

/// For one thread at a time. A count that has reached its limit stays there.
pub fn change(address: usize, by: i8) {
    for count in counts(address) {
        let old = count.load(Relaxed);
        if old != u8::MAX {
            count.store(old.saturating_add_signed(by), Relaxed);
        }
    }
}
