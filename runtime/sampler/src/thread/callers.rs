//! Tells, without a walk, whether a call has the same callers as one that was walked.
//!
//! Two functions may call `read` with the same stack pointer. They differ in their return addresses,
//! so the places of the innermost few are kept, with a hash of what they held.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::StackBounds;

pub(super) const MOST_CALLERS: usize = 10;
/// How far up the stack return addresses are looked for.
const SEARCHED_BYTES: u64 = 16 << 10;
/// A return address may be signed in its top bits.
const ADDRESS_BITS: u64 = u64::MAX >> 16;

/// All-zero bytes are a valid one.
pub(super) struct Callers {
    hash: AtomicU64,
    /// Addresses in the stack, up to the first zero.
    slots: [AtomicU64; MOST_CALLERS],
}

impl Callers {
    /// `frames` are the callers of the frame at `sp`, innermost first, as a walk gives them.
    ///
    /// # Safety
    /// `sp` is that of a live frame of the calling thread, whose stack has these `bounds`.
    pub unsafe fn note(&self, sp: u64, bounds: StackBounds, frames: &[u64]) {
        let end = sp + bounds.readable_above(sp).min(SEARCHED_BYTES);
        let mut slots = self.slots.iter();
        // A stale copy of a return address may lie below the real one, so every copy counts.
        for address in (sp..end.saturating_sub(7)).step_by(8) {
            // SAFETY: the word is in the readable part of the stack.
            let frame = (unsafe { read(address) } & ADDRESS_BITS).wrapping_sub(1);
            if frames.contains(&frame) {
                let Some(slot) = slots.next() else { break };
                slot.store(address, Relaxed);
                if frames.last() == Some(&frame) {
                    break;
                }
            }
        }
        slots.for_each(|slot| slot.store(0, Relaxed));
        // SAFETY: each slot has just been read.
        self.hash.store(unsafe { self.present_hash() }, Relaxed);
    }

    /// # Safety
    /// The calling thread has a live frame at the `sp` that was noted.
    #[inline]
    pub unsafe fn are_unchanged(&self) -> bool {
        // SAFETY: what could be read above that frame then can be read now.
        self.hash.load(Relaxed) == unsafe { self.present_hash() }
    }

    /// # Safety
    /// Every slot can be read.
    #[inline]
    unsafe fn present_hash(&self) -> u64 {
        let slots = self.slots.iter().map(|slot| slot.load(Relaxed));
        slots.take_while(|&slot| slot != 0).fold(0, |hash, slot| {
            // SAFETY: as the caller promises.
            hash.rotate_left(19).wrapping_add(unsafe { read(slot) })
        })
    }
}

/// # Safety
/// The address is aligned and can be read.
#[inline]
unsafe fn read(address: u64) -> u64 {
    // SAFETY: as the caller promises.
    unsafe { (address as *const u64).read_volatile() }
}
