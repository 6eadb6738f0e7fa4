//! The stack slots of spilled values. A slot has its value's number, and those whose values are never
//! live together get the same bytes.

use rustc_hash::FxHashMap;

use super::live::Liveness;
use crate::code::{Node, Register};
use crate::instruction::Address;
use crate::ssa::{Function, Value};
use crate::x86::{Unit, WIDEST_BYTES};

/// The slots after the values', which any sequence of moves may use.
const SCRATCH: usize = 2;

pub struct Slots {
    /// For each slot, whether it needs bytes.
    used: Vec<bool>,
    /// The values that lie in another's slot.
    shared: FxHashMap<Value, u32>,
    /// The slots that are in use before their value is defined, or after its last use, with that position.
    stretched: Vec<(u32, u32)>,
}

impl Slots {
    pub fn new(function: &Function) -> Slots {
        let used = vec![false; function.values.len() + SCRATCH];
        Slots { used, shared: FxHashMap::default(), stretched: Vec::new() }
    }

    pub fn number(&self, value: Value) -> u32 {
        self.shared.get(&value).copied().unwrap_or(value.0)
    }

    pub fn mark_read(&mut self, slot: u32) {
        self.used[slot as usize] = true;
    }

    pub fn is_read(&self, value: Value) -> bool {
        self.used[self.number(value) as usize]
    }

    pub fn read(&mut self, value: Value) -> Address<Register> {
        let slot = self.number(value);
        self.mark_read(slot);
        Address::of_slot(slot)
    }

    /// The slot of a value that is defined in it, by moves from this position on.
    pub fn write(&mut self, value: Value, from: u32) -> u32 {
        self.mark_read(value.0);
        self.stretched.push((value.0, from));
        value.0
    }

    /// `heir` is what the slot of `value` holds at this position.
    pub fn share(&mut self, value: Value, heir: Value, position: u32) {
        self.shared.insert(heir, value.0);
        self.stretched.push((value.0, position));
    }

    pub fn scratch(&mut self, which: usize) -> u32 {
        let slot = (self.used.len() - SCRATCH + which) as u32;
        self.mark_read(slot);
        slot
    }

    /// Drops the stores that nothing reads. Gives the start of each slot, and the bytes of the frame.
    pub fn place(
        self,
        body: &mut Vec<Node>,
        function: &Function,
        live: &Liveness,
    ) -> (Vec<i32>, i32) {
        self.drop_stores(body);
        let mut spans: FxHashMap<u32, (u32, u32)> = FxHashMap::default();
        let values = (0..function.values.len() as u32).map(Value).filter(|it| self.is_read(*it));
        let ends = values.flat_map(|it| {
            [live.born[it.0 as usize], live.end(it)].map(|end| (self.number(it), end))
        });
        for (slot, position) in ends.chain(self.stretched.iter().copied()) {
            let span = spans.entry(slot).or_insert((position, position));
            *span = (span.0.min(position), span.1.max(position));
        }
        let bytes =
            |slot: u32| function.values.get(slot as usize).map_or(WIDEST_BYTES, |it| it.ty.bytes);
        let scratch = (function.values.len()..self.used.len()).filter(|slot| self.used[*slot]);
        let scratch = scratch.map(|slot| (slot as u32, (0, u32::MAX)));
        let mut spans: Vec<_> = spans.into_iter().chain(scratch).collect();
        spans.sort_unstable_by_key(|(slot, span)| (*span, *slot));

        let (mut starts, mut frame) = (vec![0; self.used.len()], function.frame);
        // The bytes given out so far: their start, their number, and the last position at which they are in use.
        let mut given: Vec<(i32, i32, u32)> = Vec::new();
        for (slot, (first, last)) in spans {
            let size = i32::from(bytes(slot));
            let at = given.iter().position(|(_, own, until)| *own == size && *until < first);
            let at = at.unwrap_or_else(|| {
                frame = (frame + size - 1) / size * size + size;
                given.push((frame - size, size, 0));
                given.len() - 1
            });
            (starts[slot as usize], given[at].2) = (given[at].0, last);
        }
        (starts, frame)
    }

    fn drop_stores(&self, body: &mut Vec<Node>) {
        body.retain_mut(|node| {
            match node {
                Node::Line(line) if line.instruction.unit() == Unit::Store => {
                    return line.instruction.slot().is_none_or(|slot| self.used[slot as usize]);
                }
                Node::Loop { body, .. } => self.drop_stores(body),
                Node::Branch { arms, .. } => arms.iter_mut().for_each(|arm| self.drop_stores(arm)),
                _ => {}
            }
            true
        });
    }
}
