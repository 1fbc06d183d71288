//! A function's control-flow graph.

use std::ops::Range;

use super::{Flow, Instruction};

pub struct Block {
    /// Indices of its instructions.
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
}

/// The basic blocks in order of address. The first is the function's entry.
pub fn blocks(instructions: &[Instruction]) -> Vec<Block> {
    let index_of = |address| {
        instructions
            .binary_search_by_key(&address, |found| found.address)
            .ok()
    };
    let mut starts = vec![0, instructions.len()];
    for (index, instruction) in instructions.iter().enumerate() {
        match instruction.flow {
            Flow::Next | Flow::Padding | Flow::Pause | Flow::Call(_) => {}
            Flow::Jump(target) | Flow::Branch(target) => {
                starts.push(index + 1);
                starts.extend(index_of(target));
            }
            Flow::IndirectJump | Flow::Stop => starts.push(index + 1),
        }
    }
    starts.sort_unstable();
    starts.dedup();

    let count = starts.len() - 1;
    let block_at = |address| starts.binary_search(&index_of(address)?).ok();
    let mut blocks: Vec<Block> = (0..count)
        .map(|block| {
            let next = Some(block + 1).filter(|&next| next < count);
            let successors = match instructions[starts[block + 1] - 1].flow {
                Flow::Next | Flow::Padding | Flow::Pause | Flow::Call(_) => [next, None],
                Flow::Branch(target) => [next, block_at(target)],
                Flow::Jump(target) => [block_at(target), None],
                Flow::IndirectJump | Flow::Stop => [None, None],
            };
            Block {
                instructions: starts[block]..starts[block + 1],
                successors: successors.into_iter().flatten().collect(),
            }
        })
        .collect();
    link_switch_cases(instructions, &mut blocks);
    blocks
}

/// Jump tables are not read. A block that nothing leads to is taken for a case of the nearest
/// indirect jump before it.
fn link_switch_cases(instructions: &[Instruction], blocks: &mut [Block]) {
    let is_padding = |block: &Block| {
        let own = &instructions[block.instructions.clone()];
        own.iter().all(|found| found.flow == Flow::Padding)
    };
    let mut entered = vec![false; blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        let is_dead_padding = index > 0 && !entered[index] && is_padding(block);
        for &successor in block.successors.iter().filter(|_| !is_dead_padding) {
            entered[successor] = true;
        }
    }
    let mut switch = None;
    for index in 0..blocks.len() {
        if let Some(switch) = switch.filter(|_| !entered[index] && !is_padding(&blocks[index])) {
            let switch: &mut Block = &mut blocks[switch];
            switch.successors.push(index);
        }
        if instructions[blocks[index].instructions.end - 1].flow == Flow::IndirectJump {
            switch = Some(index);
        }
    }
}
