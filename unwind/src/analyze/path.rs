//! Paths through a function, without a list of what has been visited.

use crate::arch;
use crate::code::Text;
use crate::instruction::{Flow, Instruction};

/// A path that has gone back this often is taken to be in a loop that it cannot leave.
const MAX_BACKWARD_JUMPS: u32 = 24;

/// Decodes a limited number of instructions, which bounds the time that an analysis takes.
pub(super) struct Reader<'a> {
    pub text: &'a mut dyn Text,
    pub budget: u32,
}

impl Reader<'_> {
    pub fn decode(&mut self, address: u64) -> Option<Instruction> {
        self.budget = self.budget.checked_sub(1)?;
        arch::decode(self.text.around(address), address)
    }
}

/// Chooses the way at each branch: first the way that leads towards a goal, and then the two ways
/// in turn. So a path leaves every loop that has an exit, and each new path from the same start
/// differs from the one before.
pub(super) struct Router {
    goal: u64,
    /// One bit for each hash of a branch's address.
    flipped: [u64; 16],
    backward_jumps: u32,
    has_branched: bool,
}

impl Router {
    pub fn towards(goal: u64) -> Self {
        Self {
            goal,
            flipped: [0; 16],
            backward_jumps: 0,
            has_branched: true,
        }
    }

    /// Starts a path, unless it would be the same as the last.
    pub fn start_path(&mut self) -> bool {
        self.backward_jumps = 0;
        core::mem::take(&mut self.has_branched)
    }

    /// Where the path goes after `instruction`, or `None` if it ends.
    pub fn follow(&mut self, instruction: &Instruction) -> Option<u64> {
        let next = instruction.next;
        let target = match instruction.flow {
            Flow::Next | Flow::Call(_) => next,
            // What follows is a case of this `switch`, or the function after this tail call. Either has the frame that the real target has.
            Flow::ComputedJump => next,
            Flow::Jump(target) => target,
            Flow::Branch(target) => {
                let leads_to_goal =
                    (next..=self.goal).contains(&target) || (target..next).contains(&self.goal);
                if leads_to_goal != self.flip(next) {
                    target
                } else {
                    next
                }
            }
            Flow::Return | Flow::TailCall | Flow::Trap => return None,
        };
        self.backward_jumps += u32::from(target < next);
        (self.backward_jumps <= MAX_BACKWARD_JUMPS).then_some(target)
    }

    fn flip(&mut self, branch: u64) -> bool {
        self.has_branched = true;
        let hash = crate::cache::mix(branch) >> 54;
        let (word, bit) = (&mut self.flipped[(hash / 64) as usize], 1 << (hash % 64));
        *word ^= bit;
        *word & bit == 0
    }
}
