//! A thread's tree, varied.

use fastrand::Rng;
use hprun_profile::Thread;

/// How often a sampled instruction is left out.
const DROPPED: f32 = 0.15;
/// How often it moves under the caller of another sample.
const MOVED: f32 = 0.05;

pub struct Varied {
    pub parent: usize,
    /// The real node that it stands for.
    pub real: usize,
}

/// The root is first, and a parent comes before its children.
pub fn vary(thread: &Thread, random: &mut Rng) -> Vec<Varied> {
    let mut is_leaf = vec![true; thread.nodes.len()];
    for node in &thread.nodes {
        is_leaf[node.parent as usize] = false;
    }
    let mut varied = Vec::new();
    let mut new_index = vec![0; thread.nodes.len()];
    let mut leaves = Vec::new();
    for (index, node) in thread.nodes.iter().enumerate() {
        if is_leaf[index] && node.samples > 0 {
            leaves.push(index);
        } else {
            new_index[index] = varied.len();
            varied.push(Varied {
                parent: new_index[node.parent as usize],
                real: index,
            });
        }
    }
    for &leaf in &leaves {
        let caller_of = match random.f32() {
            chance if chance < DROPPED => continue,
            chance if chance < DROPPED + MOVED => leaves[random.usize(..leaves.len())],
            _ => leaf,
        };
        let parent = new_index[thread.nodes[caller_of].parent as usize];
        varied.push(Varied { parent, real: leaf });
    }
    varied
}
