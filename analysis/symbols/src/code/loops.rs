//! Loops and their nesting, from the control-flow graph.
//!
//! A loop is a set of blocks that can all reach each other. Its heads are the blocks at which it
//! is entered; taking away the edges that return to them leaves the loops nested inside. Unlike
//! dominators, this also finds the loops with several entries that unrolling leaves behind.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Instruction;
use super::graph::{self, Block};

/// No source nests loops deeper, and each level costs a pass over the function.
const MAX_DEPTH: usize = 16;

pub struct MachineLoop {
    pub head_address: u64,
    pub parent: Option<usize>,
    /// Indices of all its instructions, with those of the loops inside it.
    pub instructions: Vec<usize>,
    /// Indices of the instructions that decide whether it goes round again.
    pub controls: Vec<usize>,
}

pub struct LoopForest {
    pub loops: Vec<MachineLoop>,
    /// For each instruction, the innermost loop that holds it.
    innermost: Vec<Option<usize>>,
}

impl LoopForest {
    pub fn find(instructions: &[Instruction]) -> Self {
        let mut forest = Self {
            loops: Vec::new(),
            innermost: vec![None; instructions.len()],
        };
        let mut blocks = graph::blocks(instructions);
        let reachable = reachable(&blocks);
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for &block in &reachable {
            for &successor in &blocks[block].successors {
                predecessors[successor].push(block);
            }
        }

        let mut pending = vec![(reachable, None, 0)];
        while let Some((region, parent, depth)) = pending.pop() {
            for members in cycles(&blocks, &region) {
                let outside = |block: &usize| members.binary_search(block).is_err();
                let is_head =
                    |&block: &usize| block == 0 || predecessors[block].iter().any(outside);
                let heads: Vec<usize> = members.iter().copied().filter(is_head).collect();
                let mut found = MachineLoop {
                    head_address: instructions[blocks[heads[0]].instructions.start].address,
                    parent,
                    instructions: Vec::new(),
                    controls: Vec::new(),
                };
                for &member in &members {
                    let block = &mut blocks[member];
                    let returns = |to: &usize| heads.binary_search(to).is_ok();
                    if block.successors.iter().any(|to| returns(to) || outside(to)) {
                        found.controls.push(block.instructions.end - 1);
                    }
                    block.successors.retain(|to| !returns(to));
                    found.instructions.extend(block.instructions.clone());
                    forest.innermost[block.instructions.clone()].fill(Some(forest.loops.len()));
                }
                if depth < MAX_DEPTH {
                    pending.push((members, Some(forest.loops.len()), depth + 1));
                }
                forest.loops.push(found);
            }
        }
        forest
    }

    /// Indices of the loops that hold an instruction, outermost first.
    pub fn around(&self, instruction: usize) -> Vec<usize> {
        let outwards = |&inner: &usize| self.loops[inner].parent;
        let mut chain: Vec<usize> =
            std::iter::successors(self.innermost[instruction], outwards).collect();
        chain.reverse();
        chain
    }
}

/// The blocks that the entry leads to, in order.
fn reachable(blocks: &[Block]) -> Vec<usize> {
    let mut seen = vec![false; blocks.len()];
    let mut pending = Vec::from_iter((!blocks.is_empty()).then_some(0));
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut seen[block], true) {
            pending.extend(&blocks[block].successors);
        }
    }
    (0..blocks.len()).filter(|&block| seen[block]).collect()
}

/// The strongly connected parts of the sorted `region` that hold a cycle, each sorted.
fn cycles(blocks: &[Block], region: &[usize]) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<usize, ()>::with_capacity(region.len(), 2 * region.len());
    for &block in region {
        graph.add_node(block);
    }
    for (from, &block) in region.iter().enumerate() {
        for successor in &blocks[block].successors {
            if let Ok(to) = region.binary_search(successor) {
                graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
    }
    kosaraju_scc(&graph)
        .into_iter()
        .filter(|part| part.len() > 1 || graph.contains_edge(part[0], part[0]))
        .map(|part| {
            let mut members: Vec<usize> = part.into_iter().map(|node| graph[node]).collect();
            members.sort_unstable();
            members
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use hpprof_model::Architecture;

    fn depths(architecture: Architecture, bytes: &[u8]) -> Vec<usize> {
        let instructions = crate::code::decode(architecture, 0x1000, bytes);
        let forest = LoopForest::find(&instructions);
        (0..instructions.len())
            .map(|index| forest.around(index).len())
            .collect()
    }

    #[test]
    fn nested_x86_loops() {
        let code = [
            0x31, 0xc0, // xor eax, eax
            0x31, 0xc9, // outer: xor ecx, ecx
            0xff, 0xc1, // inner: inc ecx
            0x75, 0xfc, // jne inner
            0xff, 0xc0, // inc eax
            0x75, 0xf6, // jne outer
            0xc3, // ret
        ];
        assert_eq!(depths(Architecture::X86_64, &code), [0, 1, 2, 2, 1, 1, 0]);
    }

    #[test]
    fn a_jump_back_from_a_rare_path_is_no_loop() {
        let code = [
            0x75, 0x03, // jne rare
            0xff, 0xc0, // join: inc eax
            0xc3, // ret
            0xff, 0xc1, // rare: inc ecx
            0xeb, 0xf9, // jmp join
        ];
        assert_eq!(depths(Architecture::X86_64, &code), [0; 5]);
    }

    #[test]
    fn the_cases_of_a_switch_are_inside_its_loop() {
        let code = [
            0xff, 0xe0, // top: jmp rax
            0xff, 0xc1, // inc ecx
            0xeb, 0xfa, // jmp top
            0xc3, // ret
        ];
        assert_eq!(depths(Architecture::X86_64, &code), [1, 1, 1, 0]);
    }

    #[test]
    fn nested_aarch64_loops() {
        let words: [u32; 7] = [
            0xd280_0000, // mov x0, #0
            0xd280_0001, // outer: mov x1, #0
            0xf100_0421, // inner: subs x1, x1, #1
            0x54ff_ffe1, // b.ne inner
            0xd100_0400, // sub x0, x0, #1
            0xb5ff_ff80, // cbnz x0, outer
            0xd65f_03c0, // ret
        ];
        let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(depths(Architecture::Aarch64, &code), [0, 1, 2, 2, 1, 1, 0]);
    }

    #[test]
    fn any_bytes_can_be_analysed() {
        let mut state = 1_u64;
        for length in 0..300 {
            let bytes: Vec<u8> = (0..length)
                .map(|_| {
                    state = state
                        .wrapping_mul(6_364_136_223_846_793_005)
                        .wrapping_add(1);
                    (state >> 56) as u8
                })
                .collect();
            for architecture in [Architecture::X86_64, Architecture::Aarch64] {
                assert!(depths(architecture, &bytes).len() <= length);
            }
        }
    }
}
