//! The operations of one block, and which waits for which.

use rhocast_codegen::Unit;
use smallvec::SmallVec;

use super::ports::Ports;
use crate::Bound;
use crate::rates::Core;

/// A position in a [`Graph`].
pub(super) type Value = usize;

/// How a load or a store meets the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Access {
    /// The fraction of its executions in which it spans two lines.
    pub split: f64,
    pub masked: bool,
    /// Whether it is a store that goes on where the last one ended. Their parts of a line leave as one.
    pub adjoins: bool,
}

struct Operation {
    operands: SmallVec<[Value; 4]>,
    latency: f64,
    /// Whether it takes one of the ports that compute with floats.
    is_vector: bool,
}

/// Operations in order, each after its operands.
#[derive(Default)]
pub(super) struct Graph(Vec<Operation>);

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

/// A register or an address that a block reads and then writes.
pub(super) struct Carried {
    pub before: Value,
    pub after: Value,
    /// The iterations from the write to the read.
    pub every: f64,
    pub depth: usize,
}

impl Graph {
    /// A value that is ready so many cycles after some others, and needs no port for that.
    pub fn wait(&mut self, operands: &[Value], latency: f64) -> Value {
        self.0.push(Operation { operands: operands.into(), latency, is_vector: false });
        self.0.len() - 1
    }

    pub fn run(&mut self, unit: Unit, operands: &[Value], core: &Core) -> Value {
        let (latency, is_vector) = (latency(unit, core), is_vector(unit));
        self.0.push(Operation { operands: operands.into(), latency, is_vector });
        self.0.len() - 1
    }

    /// Prices it, given what it takes of the ports.
    pub fn cost(&self, core: &Core, carried: &[Carried], ports: Ports) -> Cost {
        let mut waits = vec![false; self.0.len()];
        let mut chain = Chain::default();
        for Carried { before, after, every, depth } in carried {
            let ready = self.finishes(Some(*before));
            waits.iter_mut().zip(&ready).for_each(|(waits, at)| *waits |= at.is_finite());
            if ready[*after] / every >= chain.cycles {
                (chain.cycles, chain.depth) = (ready[*after] / every, *depth);
            }
        }
        let waiting = self.0.iter().zip(waits).filter(|(one, waits)| *waits && one.is_vector);
        chain.waiting = waiting.count() as f64;
        let (busy, bound) = ports.busiest(core);
        let latency = self.finishes(None).into_iter().fold(0.0, f64::max);
        Cost { busy, bound, ports, latency, chain }
    }

    /// When each value is ready, counted from the block's start, or only along paths from `origin`.
    fn finishes(&self, origin: Option<Value>) -> Vec<f64> {
        let unreached = if origin.is_some() { f64::NEG_INFINITY } else { 0.0 };
        let mut ready = vec![unreached; self.0.len()];
        for (at, operation) in self.0.iter().enumerate().skip(origin.unwrap_or(0)) {
            let start = if origin == Some(at) { 0.0 } else { unreached };
            let start =
                operation.operands.iter().map(|operand| ready[*operand]).fold(start, f64::max);
            ready[at] = start + operation.latency;
        }
        ready
    }
}

/// Whether a unit is one of the ports that compute with floats.
pub(super) fn is_vector(unit: Unit) -> bool {
    use Unit::{Call, Integer, Load, Prefetch, Rename, Store, Test};
    !matches!(unit, Rename | Integer | Test | Load | Store | Prefetch | Call)
}

fn latency(unit: Unit, core: &Core) -> f64 {
    match unit {
        Unit::Rename | Unit::Store | Unit::Prefetch | Unit::Call => 0.0,
        Unit::Integer | Unit::Test | Unit::Logic | Unit::Shuffle => 1.0,
        Unit::Fma => core.fma_latency,
        Unit::Multiply | Unit::Add => core.add_latency,
        Unit::Extreme => core.max_latency,
        Unit::Permute => core.permute_latency,
        Unit::Divide => core.divide_latency,
        Unit::Root => core.divide_latency * core.root.whole / core.divide.whole,
        Unit::Load => core.load_latency,
    }
}
