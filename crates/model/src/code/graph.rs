//! The instructions of one block, with equal values numbered once.

use smallvec::SmallVec;

use super::hash::Map;
use super::ports::Ports;
use crate::Bound;
use crate::rates::Core;

/// A position in a [`Graph`].
pub(super) type Value = usize;

/// What an instruction needs from the core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    /// A value that is already in a register.
    None,
    /// No instruction, but the wait of a load for a store that is still on its way.
    Forward,
    /// Arithmetic on addresses and conditions.
    Integer,
    /// A test with its branch.
    Branch,
    Fma,
    Multiply,
    Add,
    /// Maxima and minima, which go to the ports that add.
    Extreme,
    /// Comparisons, blends, and operations on bits.
    Logic,
    Shuffle,
    Permute,
    Divide,
    Root,
    /// `folds` if it can be an operand of the instruction that uses it.
    Load {
        access: Access,
        folds: bool,
    },
    /// A load of one element into every lane.
    Broadcast,
    Store(Access),
}

/// How a load or a store meets the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Access {
    /// The fraction of its executions in which it spans two lines.
    pub split: f64,
    pub masked: bool,
    /// Whether it is a store that goes on where the last one ended. Their parts of a line leave as one.
    pub adjoins: bool,
}

struct Instruction {
    unit: Unit,
    operands: SmallVec<[Value; 3]>,
    /// Whether it is the same in every iteration, and so computed before the loop.
    invariant: bool,
    /// The fraction of a whole vector that it works on: 0 for one element.
    width: f64,
    /// Whether it is a load that a broadcast has replaced, unless it has other users.
    replaced: bool,
}

/// Instructions in order, each after its operands.
#[derive(Default)]
pub(super) struct Graph {
    instructions: Vec<Instruction>,
    numbers: Map<(u64, SmallVec<[Value; 3]>), Value>,
}

/// Instructions that wait for each other from one iteration of a loop to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chain {
    pub cycles: f64,
    /// The depth of the outermost loop that carries it.
    pub depth: usize,
    /// The instructions for floats that wait for it, or for a shorter one beside it.
    pub waiting: f64,
}

/// One execution of a block, with its data in L1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// Cycles of its busiest resource, and which that is.
    pub busy: f64,
    pub bound: Bound,
    pub ports: Ports,
    /// Cycles of its longest chain of instructions.
    pub latency: f64,
    pub chain: Chain,
}

/// A register that a block reads and then writes.
pub(super) struct Carried {
    pub before: Value,
    pub after: Value,
    /// The iterations from the write to the read.
    pub every: f64,
    pub depth: usize,
}

impl Graph {
    fn push(&mut self, unit: Unit, operands: &[Value], invariant: bool, width: f64) -> Value {
        let operands = operands.into();
        self.instructions.push(Instruction { unit, operands, invariant, width, replaced: false });
        self.instructions.len() - 1
    }

    /// A value that is in a register already.
    pub fn leaf(&mut self, invariant: bool, width: f64) -> Value {
        self.push(Unit::None, &[], invariant, width)
    }

    /// An instruction that runs in every execution, even if an equal one has.
    pub fn effect(&mut self, unit: Unit, operands: &[Value], width: f64) -> Value {
        self.push(unit, operands, false, width)
    }

    /// The result of an operation, which `name` tells from others on the same operands.
    pub fn apply(&mut self, name: u64, unit: Unit, operands: &[Value]) -> Value {
        let width = operands.iter().map(|operand| self.width(*operand)).fold(0.0, f64::max);
        self.sized(name, unit, operands, width)
    }

    /// The same, for an operation that is not as wide as its operands.
    pub fn sized(&mut self, name: u64, unit: Unit, operands: &[Value], width: f64) -> Value {
        let next = self.instructions.len();
        let value = *self.numbers.entry((name, operands.into())).or_insert(next);
        if value == next {
            let invariant = operands.iter().all(|operand| self.instructions[*operand].invariant);
            self.push(unit, operands, invariant, width);
        }
        value
    }

    pub fn width(&self, value: Value) -> f64 {
        self.instructions[value].width
    }

    /// A value in every lane of a vector of this width. A load does that at no cost of its own.
    pub fn broadcast(&mut self, value: Value, width: f64) -> Value {
        let name = (value as u64).rotate_right(20) ^ width.to_bits();
        let scalar = &mut self.instructions[value];
        match scalar.unit {
            _ if scalar.width > 0.0 || width == 0.0 || scalar.invariant => value,
            Unit::Load { .. } => {
                scalar.replaced = true;
                let address = scalar.operands.clone();
                self.sized(name, Unit::Broadcast, &address, width)
            }
            _ => self.sized(name, Unit::Permute, &[value], width),
        }
    }

    /// Prices it, with the `ports` of the control around it. `loops` if it is a whole loop body.
    pub fn cost(
        &self,
        core: &Core,
        carried: &[Carried],
        (mut ports, loops): (Ports, bool),
    ) -> Cost {
        let mut uses = vec![0; self.instructions.len()];
        self.instructions
            .iter()
            .flat_map(|user| &user.operands)
            .for_each(|value| uses[*value] += 1);
        let mut held = vec![false; self.instructions.len()];
        for (instruction, uses) in self.instructions.iter().zip(&uses) {
            if instruction.invariant || (instruction.replaced && *uses == 0) {
                continue;
            }
            ports.add(instruction.unit, instruction.width, core);
            if instruction.unit.is_vector() || matches!(instruction.unit, Unit::Store(_)) {
                let operands = instruction.operands.iter();
                let operands =
                    operands.take(if instruction.unit.is_vector() { usize::MAX } else { 1 });
                operands.for_each(|operand| held[*operand] = self.instructions[*operand].invariant);
            }
        }
        ports.instructions -= self.folded_loads(&uses);
        // Invariants that find no register are loaded again in each iteration.
        let widest = self.instructions.iter().map(|one| one.width).fold(0.0, f64::max);
        let wanted = held.iter().filter(|held| **held).count() + carried.len() + SCRATCH_REGISTERS;
        let spilled = wanted
            .saturating_sub(core.registers as usize)
            .min(wanted - SCRATCH_REGISTERS - carried.len());
        ports.loads += spilled as f64 * core.load.plain.cycles(widest);

        let ports = if loops { ports.rounded(core) } else { ports };
        let mut waits = vec![false; self.instructions.len()];
        let mut chain = Chain::default();
        for Carried { before, after, every, depth } in carried {
            let ready = self.finishes(core, Some(*before));
            waits.iter_mut().zip(&ready).for_each(|(waits, at)| *waits |= at.is_finite());
            if ready[*after] / every >= chain.cycles {
                (chain.cycles, chain.depth) = (ready[*after] / every, *depth);
            }
        }
        let waiting = self
            .instructions
            .iter()
            .zip(waits)
            .filter(|(one, waits)| *waits && one.unit.is_vector());
        chain.waiting = waiting.count() as f64;
        let (busy, bound) = ports.busiest(core);
        let latency = self.finishes(core, None).into_iter().fold(0.0, f64::max);
        Cost { busy, bound, ports, latency, chain }
    }

    /// The loads that become an operand of their only user, which takes one at most.
    fn folded_loads(&self, uses: &[u32]) -> f64 {
        let folds = |value: &Value| {
            let Instruction { unit, invariant, .. } = &self.instructions[*value];
            matches!(unit, Unit::Load { folds: true, .. }) && !invariant && uses[*value] == 1
        };
        let computes = |user: &&Instruction| !matches!(user.unit, Unit::None | Unit::Store(_));
        self.instructions
            .iter()
            .filter(computes)
            .filter(|user| user.operands.iter().any(folds))
            .count() as f64
    }

    /// When each value is ready, counted from the block's start, or only along paths from `origin`.
    fn finishes(&self, core: &Core, origin: Option<Value>) -> Vec<f64> {
        let unreached = if origin.is_some() { f64::NEG_INFINITY } else { 0.0 };
        let mut ready = vec![unreached; self.instructions.len()];
        for (at, instruction) in self.instructions.iter().enumerate().skip(origin.unwrap_or(0)) {
            let start = if origin == Some(at) { 0.0 } else { unreached };
            let start =
                instruction.operands.iter().map(|operand| ready[*operand]).fold(start, f64::max);
            ready[at] =
                start + if instruction.invariant { 0.0 } else { instruction.unit.latency(core) };
        }
        ready
    }
}

/// Registers that a block needs for values in flight.
const SCRATCH_REGISTERS: usize = 2;

impl Unit {
    /// Whether it takes one of the ports that compute with floats.
    pub(super) fn is_vector(self) -> bool {
        use Unit::{Branch, Broadcast, Forward, Integer, Load, None, Store};
        !matches!(self, None | Forward | Integer | Branch | Load { .. } | Broadcast | Store(_))
    }

    fn latency(self, core: &Core) -> f64 {
        match self {
            Unit::None | Unit::Store(_) => 0.0,
            Unit::Integer | Unit::Branch | Unit::Logic | Unit::Shuffle => 1.0,
            Unit::Forward => (core.forward_latency - core.load_latency).max(0.0),
            Unit::Fma => core.fma_latency,
            Unit::Multiply | Unit::Add => core.add_latency,
            Unit::Extreme => core.max_latency,
            Unit::Permute => core.permute_latency,
            Unit::Divide => core.divide_latency,
            Unit::Root => core.divide_latency * core.root.whole / core.divide.whole,
            Unit::Load { .. } | Unit::Broadcast => core.load_latency,
        }
    }
}
