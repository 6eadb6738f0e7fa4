//! Where each value is needed, and how many registers each loop needs for its own values.
//!
//! Nodes are numbered in order, two apart. A value that a loop uses and does not define also counts
//! as used at that loop's exit, since the next iteration needs it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::instruction::{Bank, Cause, Instruction};
use crate::ssa::{Branch, Function, Loop, Node, Value};
use crate::x86::{self, Unit};

/// From one node's position to the next. The odd positions are for what is loaded just before a node.
pub const STEP: u32 = 2;
/// A use in a loop is taken to run this many times as often as one outside it.
const ITERATIONS: f32 = 8.0;

pub struct Liveness {
    /// For each value, the positions of its uses, in order.
    pub uses: Vec<SmallVec<[u32; 4]>>,
    /// For each value, the position of its definition.
    pub born: Vec<u32>,
    /// For each value, whether it is a load that can be put off until it is used, and be repeated.
    pub lazy: Vec<bool>,
    /// The loops, outer ones first.
    pub loops: Vec<Demand>,
    /// For each branch, outer ones first, the position at the end of each arm.
    pub arm_ends: Vec<[u32; 2]>,
}

/// What a loop asks of the registers.
#[derive(Default)]
pub struct Demand {
    /// The position after it.
    pub exit: u32,
    /// The values from outside that it uses, most used first.
    pub wanted: Vec<Value>,
    /// For each bank, the most values of its own that are live at once.
    pub pressure: [u32; 3],
}

struct Open {
    entry: u32,
    weights: FxHashMap<Value, f32>,
}

struct Walk<'a> {
    function: &'a Function,
    live: Liveness,
    position: u32,
    open: Vec<Open>,
    /// Whether the nodes at hand seldom run.
    rare: bool,
    /// The values in the order of their definitions.
    order: Vec<Value>,
    /// For each loop, its entry and its values in `order`.
    spans: Vec<(u32, Range<usize>)>,
    /// The positions of stores and of calls.
    stores: Vec<u32>,
    calls: Vec<u32>,
    /// For each value, whether it must have a place of its own, since a loop or a branch moves it.
    moved: Vec<bool>,
    /// For each value, whether it is an operand that could stay in memory.
    foldable: Vec<bool>,
}

impl Liveness {
    pub fn of(function: &Function) -> Liveness {
        let count = function.values.len();
        let mut walk = Walk {
            function,
            live: Liveness {
                uses: vec![SmallVec::new(); count],
                born: vec![0; count],
                lazy: vec![false; count],
                loops: Vec::new(),
                arm_ends: Vec::new(),
            },
            position: 0,
            open: Vec::new(),
            rare: false,
            order: Vec::new(),
            spans: Vec::new(),
            stores: Vec::new(),
            calls: Vec::new(),
            moved: vec![false; count],
            foldable: vec![false; count],
        };
        walk.nodes(&function.body);
        walk.put_off_loads();
        (0..walk.spans.len()).for_each(|at| walk.live.loops[at].pressure = walk.pressure(at));
        walk.live
    }

    /// The position of a value's last use.
    pub fn end(&self, value: Value) -> u32 {
        self.uses[value.0 as usize].last().copied().unwrap_or(self.born[value.0 as usize])
    }
}

impl Walk<'_> {
    fn advance(&mut self) -> u32 {
        self.position += STEP;
        self.position
    }

    fn define(&mut self, value: Value) {
        self.live.born[value.0 as usize] = self.position;
        self.order.push(value);
    }

    fn read(&mut self, value: Value) {
        self.live.uses[value.0 as usize].push(self.position);
        let born = self.live.born[value.0 as usize];
        if let Some(open) = self.open.last_mut().filter(|open| born < open.entry) {
            *open.weights.entry(value).or_default() += if self.rare { 0.0 } else { 1.0 };
        }
    }

    fn moves(&mut self, value: Value) {
        self.moved[value.0 as usize] = true;
        self.read(value);
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Instruction(at) => self.instruction(&self.function.instructions[*at]),
                Node::Loop(inner) => self.repeat(inner),
                Node::Branch(branch) => self.branch(branch),
                Node::Title(_) => {}
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction<Value>) {
        let position = self.advance();
        instruction.reads().for_each(|value| self.read(value));
        // Of two operands that could stay in memory, the later load is the likelier to be used once.
        let places = x86::foldable(instruction);
        let latest = places.filter_map(|at| instruction.operands[at].value()).max_by_key(|value| {
            let is_load = self.function.instruction(*value).is_some_and(x86::is_plain_load);
            (is_load, self.live.born[value.0 as usize])
        });
        latest.inspect(|value| self.foldable[value.0 as usize] = true);
        instruction.result.inspect(|(value, _)| self.define(*value));
        match instruction.unit() {
            Unit::Store => self.stores.push(position),
            Unit::Call => {
                [&mut self.stores, &mut self.calls].iter_mut().for_each(|all| all.push(position))
            }
            _ => {}
        }
    }

    fn repeat(&mut self, inner: &Loop) {
        let (at, first) = (self.spans.len(), self.order.len());
        self.spans.push((0, 0..0));
        self.live.loops.push(Demand::default());
        let entry = self.advance();
        inner.carried.iter().for_each(|carried| self.moves(carried.first));
        inner.carried.iter().for_each(|carried| self.define(carried.inside));
        self.open.push(Open { entry, weights: FxHashMap::default() });
        self.nodes(&inner.body);
        self.advance();
        inner.carried.iter().for_each(|carried| self.moves(carried.next));
        inner.limit.value().inspect(|limit| self.read(*limit));
        self.spans[at] = (entry, first..self.order.len());

        let exit = self.advance();
        let mut weights: Vec<_> = self.open.pop().into_iter().flat_map(|it| it.weights).collect();
        weights.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.0.cmp(&b.0.0)));
        for (value, weight) in &weights {
            self.moved[value.0 as usize] = true;
            let born = self.live.born[value.0 as usize];
            match self.open.last_mut().filter(|outer| born < outer.entry) {
                Some(outer) => *outer.weights.entry(*value).or_default() += ITERATIONS * weight,
                None => self.live.uses[value.0 as usize].push(exit),
            }
        }
        let wanted = weights.iter().filter(|(_, weight)| *weight > 0.0).map(|(value, _)| *value);
        self.live.loops[at] = Demand { exit, wanted: wanted.collect(), pressure: [0; 3] };
        inner.carried.iter().for_each(|carried| self.define(carried.after));
    }

    fn branch(&mut self, branch: &Branch) {
        self.instruction(&self.function.instructions[branch.test]);
        let (at, rare) = (self.live.arm_ends.len(), self.rare);
        self.live.arm_ends.push([0; 2]);
        for (side, arm) in branch.arms.iter().enumerate() {
            self.rare = rare || (side == 0 && branch.cause == Cause::Rare);
            self.nodes(arm);
            self.live.arm_ends[at][side] = self.advance();
            branch.joined.iter().for_each(|(_, pair)| self.moves(pair[side]));
        }
        branch.joined.iter().for_each(|(value, _)| self.define(*value));
    }

    /// A load can wait for its uses if memory stays as it is until the last. They then use its address.
    fn put_off_loads(&mut self) {
        let mut extended = Vec::new();
        for &value in &self.order {
            let Some(load) = self.function.instruction(value) else { continue };
            let at = value.0 as usize;
            let next_store = self.stores.partition_point(|store| *store < self.live.born[at]);
            let stays = self.function[value].immutable
                || self.stores.get(next_store).is_none_or(|store| *store >= self.live.end(value));
            if x86::is_plain_load(load) && stays && !self.moved[at] {
                self.live.lazy[at] = true;
                for part in load.reads() {
                    let uses = self.live.uses[at].clone();
                    self.live.uses[part.0 as usize].extend(uses);
                    extended.push(part.0);
                }
            }
        }
        extended.sort_unstable();
        extended.dedup();
        extended.into_iter().for_each(|part| self.live.uses[part as usize].sort_unstable());
    }

    fn pressure(&self, at: usize) -> [u32; 3] {
        let ((entry, values), exit) = (&self.spans[at], self.live.loops[at].exit);
        let next_call = self.calls.get(self.calls.partition_point(|call| call < entry));
        if next_call.is_some_and(|call| *call < exit) {
            return [u32::from(u8::MAX); 3];
        }
        let mut changes = vec![[0i32; 3]; (exit - entry) as usize + 1];
        for &value in &self.order[values.clone()] {
            let at = value.0 as usize;
            let start = match self.live.uses[at][..] {
                [_] if self.live.lazy[at] && self.foldable[at] => continue,
                [first, ..] if self.live.lazy[at] => first - 1,
                _ => self.live.born[at],
            };
            let bank = self.function[value].ty.bank as usize;
            changes[(start - entry) as usize][bank] += 1;
            changes[(self.live.end(value).max(start + 1) - entry) as usize][bank] -= 1;
        }
        Bank::ALL.map(|bank| {
            let live = changes.iter().scan(0, |live, change| {
                *live += change[bank as usize];
                Some(*live)
            });
            live.max().unwrap_or(0) as u32
        })
    }
}
