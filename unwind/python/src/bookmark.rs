//! Tells, with no walk, whether a thread is where it was in its Python code.

use hprun_unwind::Memory;

use crate::layout::{Chain, Layout};
use crate::layouts::LAYOUTS;
use crate::objects::{Objects, mix};

const HASHED_FRAMES: usize = 64;
const LAYOUT_SHIFT: u32 = 56;

/// A thread's state and its layout, in one word. Zero stands for none.
#[derive(Clone, Copy)]
pub struct Bookmark(pub u64);

impl Bookmark {
    pub(crate) fn new(layout: &'static Layout, state: u64) -> Self {
        let index = LAYOUTS.iter().position(|it| core::ptr::eq(it, layout));
        let index = index.filter(|_| state != 0 && state >> LAYOUT_SHIFT == 0);
        Self(index.map_or(0, |index| (index as u64) << LAYOUT_SHIFT | state))
    }

    /// A hash of the instructions at which the thread's innermost frames stand.
    pub fn position(self, memory: &mut impl Memory) -> u64 {
        let mut hash = 0;
        self.hash_frames(&mut hash, memory);
        hash
    }

    fn hash_frames(self, hash: &mut u64, memory: &mut impl Memory) -> Option<()> {
        let layout = LAYOUTS.get((self.0 >> LAYOUT_SHIFT) as usize)?;
        let mut objects = Objects::new(layout, memory);
        let mut frame = objects.word(self.0 & ((1 << LAYOUT_SHIFT) - 1), layout.thread_frame)?;
        if let Chain::CFrames(innermost, _) = layout.chain {
            frame = objects.word(frame, innermost)?;
        }
        // The state may have been freed since, so nothing that it leads to is taken for alive.
        for _ in 0..HASHED_FRAMES {
            *hash = mix(
                mix(*hash, objects.code_of(frame)?),
                objects.instruction_of(frame)?,
            );
            frame = objects.word(frame, layout.frame_previous)?;
        }
        Some(())
    }
}
