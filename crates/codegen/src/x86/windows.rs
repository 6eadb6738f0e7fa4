//! Sliding windows, as in stencils and filters: a vector that lies between two others which are
//! loaded anyway is cut out of those.
//!
//! A load of 64 bytes at such a place spans two cache lines, and so takes both load ports for a
//! cycle. The shuffle takes one port of another kind.

use iced_x86::Mnemonic::{Valignd, Vmovups};
use rustc_hash::FxHashMap;

use super::{Target, Unit, WIDEST_BYTES};
use crate::instruction::{Address, Instruction, Operand};
use crate::ssa::{Function, Node, Value, reorder};

const WIDTH: i32 = WIDEST_BYTES as i32;

/// The load of a whole vector.
#[derive(Clone, Copy)]
struct Load {
    /// Its place among the nodes, and among the function's instructions.
    node: usize,
    at: usize,
    value: Value,
    displacement: i32,
}

pub fn slide_windows(function: &mut Function, target: Target) {
    if target.masks {
        slide(&mut function.body, &mut function.instructions);
    }
}

fn slide(nodes: &mut Vec<Node>, instructions: &mut [Instruction<Value>]) {
    // Loads of one row, between which no store can have changed it.
    let mut rows: FxHashMap<(Address<Value>, usize), Vec<Load>> = FxHashMap::default();
    let mut barriers = 0;
    for (node, own) in nodes.iter_mut().enumerate() {
        let at = match own {
            Node::Instruction(at) => *at,
            Node::Loop(inner) => {
                slide(&mut inner.body, instructions);
                barriers += 1;
                continue;
            }
            Node::Branch(branch) => {
                branch.arms.iter_mut().for_each(|arm| slide(arm, instructions));
                barriers += 1;
                continue;
            }
            Node::Title(_) => continue,
        };
        let instruction = &instructions[at];
        match (instruction.result, instruction.memory()) {
            (None, _) => barriers += usize::from(instruction.unit() != Unit::Prefetch),
            (Some((value, _)), Some((address, WIDEST_BYTES)))
                if instruction.opcode == Vmovups && instruction.mask.is_none() =>
            {
                let (row, displacement) =
                    (Address { displacement: 0, ..address }, address.displacement);
                rows.entry((row, barriers)).or_default().push(Load {
                    node,
                    at,
                    value,
                    displacement,
                });
            }
            _ => {}
        }
    }
    // Each load that is cut from moves up to its first window, if it comes later.
    let mut order: Vec<usize> = (0..nodes.len()).map(|node| 2 * node + 1).collect();
    for [window, low, high] in rows.into_values().flat_map(|row| windows(&row)) {
        let words = Operand::Immediate(((window.displacement - low.displacement) / 4).into());
        let [high_part, low_part] =
            [high, low].map(|load| Operand::Value(load.value, WIDEST_BYTES));
        let cut = Instruction::new(Valignd, &[high_part, low_part, words]);
        instructions[window.at] = cut.writing(window.value, WIDEST_BYTES);
        [low, high]
            .iter()
            .for_each(|load| order[load.node] = order[load.node].min(2 * window.node));
    }
    reorder(nodes, order);
}

/// Each load that lies between two adjacent ones, with those. They all start at one place in a
/// vector, the one that has most windows.
fn windows(row: &[Load]) -> Vec<[Load; 3]> {
    let by_start: FxHashMap<i32, Load> =
        row.iter().map(|load| (load.displacement, *load)).collect();
    let mut places: Vec<i32> = row.iter().map(|load| load.displacement.rem_euclid(WIDTH)).collect();
    places.sort_unstable();
    places.dedup();
    let between = |place: i32| {
        let window = |load: &Load| {
            let past = Some((load.displacement - place).rem_euclid(WIDTH))
                .filter(|past| *past != 0 && past % 4 == 0)?;
            let low = load.displacement - past;
            Some([*load, *by_start.get(&low)?, *by_start.get(&(low + WIDTH))?])
        };
        row.iter().filter_map(window).collect::<Vec<_>>()
    };
    places.into_iter().map(between).max_by_key(Vec::len).unwrap_or_default()
}
