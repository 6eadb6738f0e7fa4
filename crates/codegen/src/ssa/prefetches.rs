//! Spreads each burst of prefetches evenly over the straight-line code after it. In a burst they
//! would take all the miss buffers, and the loads that are needed now would wait.

use super::{Function, Node, Value};
use crate::instruction::Instruction;
use crate::x86::Unit;

pub fn spread_prefetches(function: &mut Function) {
    spread(&mut function.body, &function.instructions);
}

fn spread(nodes: &mut Vec<Node>, instructions: &[Instruction<Value>]) {
    for node in nodes.iter_mut() {
        match node {
            Node::Loop(inner) => spread(&mut inner.body, instructions),
            Node::Branch(branch) => {
                branch.arms.iter_mut().for_each(|arm| spread(arm, instructions))
            }
            _ => {}
        }
    }
    let is_prefetch = |node: &Node| matches!(node, Node::Instruction(at) if instructions[*at].unit() == Unit::Prefetch);
    let (mut places, mut start): (Vec<usize>, _) = ((0..nodes.len()).collect(), 0);
    for block in nodes.split(|node| matches!(node, Node::Loop(_) | Node::Title(_))) {
        let (prefetches, others): (Vec<usize>, Vec<usize>) =
            (start..start + block.len()).partition(|at| is_prefetch(&nodes[*at]));
        for (number, at) in prefetches.iter().enumerate() {
            let beside = others.get(number * others.len() / prefetches.len());
            places[*at] = beside.map_or(*at, |beside| *beside.max(at));
        }
        start += block.len() + 1;
    }
    super::reorder(nodes, places);
}
