//! Reads the instructions of one block: what they take of the ports, which waits for which, and the
//! memory that they touch.

use std::collections::BTreeMap;

use rhocast_algebra::index::{Atom, gcd};
use rhocast_algebra::{Index, Var};
use rhocast_codegen::{self as codegen, Bank, Instruction, Line, Operand, Register, Unit};
use rhocast_onf::{BufferId, Onf};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::graph::{Access, Carried, Cost, Graph, Value};
use super::ports::Ports;
use crate::rates::Core;
use crate::traffic::Touch;

/// Stores that a loop moves by at most so many of their lengths are taken to fill their lines.
const ADJOINING_STORES: i64 = 8;

/// Where a block stands.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope {
    /// The counter of the nearest serial loop around it, and whether no other loop is inside that.
    pub nearest: Option<Var>,
    pub is_innermost: bool,
    /// The number of serial loops around it.
    pub depth: usize,
}

/// A register or an address.
#[derive(Clone, Copy, Default)]
struct Place {
    /// What the block found in it, if it read that.
    found: Option<Value>,
    /// What it last wrote to it.
    written: Option<Value>,
    /// If that is a value of one of the ONF's registers, the loops around its `Alloc`.
    declared: Option<u16>,
}

impl Place {
    fn read(&mut self, graph: &mut Graph) -> Value {
        self.written.unwrap_or_else(|| *self.found.get_or_insert_with(|| graph.wait(&[], 0.0)))
    }
}

pub(crate) struct Reader<'a> {
    onf: &'a Onf,
    core: &'a Core,
    scope: Scope,
    graph: Graph,
    ports: Ports,
    registers: [[Place; 32]; 3],
    /// The addresses that an innermost loop comes back to, each with the iterations until it does.
    addresses: FxHashMap<(BufferId, Index), (Place, f64)>,
    touches: BTreeMap<(BufferId, Index), Touch>,
    /// Where the last store to each buffer ended.
    ends: BTreeMap<BufferId, Index>,
    nontemporal_bytes: i64,
}

impl<'a> Reader<'a> {
    pub fn new(onf: &'a Onf, core: &'a Core, scope: Scope) -> Self {
        Reader {
            onf,
            core,
            scope,
            graph: Graph::default(),
            ports: Ports::default(),
            registers: [[Place::default(); 32]; 3],
            addresses: FxHashMap::default(),
            touches: BTreeMap::new(),
            ends: BTreeMap::new(),
            nontemporal_bytes: 0,
        }
    }

    /// Adds the branch after a test, which is taken in this fraction of its executions.
    pub fn branch(&mut self, taken: f64) {
        self.ports = self.ports.plus(Ports::taken_branch(self.core), taken);
    }

    /// Its cost, what it touches, and its non-temporal bytes. It may be the whole body of a loop.
    pub fn finish(self, is_loop: bool) -> (Cost, Vec<Touch>, i64) {
        let carried = |place: &Place, every, depth| {
            Some(Carried { before: place.found?, after: place.written?, every, depth })
        };
        let vectors = self.registers[Bank::Vector as usize].iter();
        let mut all: Vec<Carried> =
            vectors.filter_map(|it| carried(it, 1.0, it.declared?.into())).collect();
        all.extend(
            self.addresses
                .values()
                .filter_map(|(it, every)| carried(it, *every, self.scope.depth - 1)),
        );
        all.sort_by_key(|carried| carried.before);
        let ports = if is_loop { self.ports.rounded(self.core) } else { self.ports };
        (
            self.graph.cost(self.core, &all, ports),
            self.touches.into_values().collect(),
            self.nontemporal_bytes,
        )
    }

    fn place(&mut self, register: Register) -> &mut Place {
        &mut self.registers[register.bank as usize][usize::from(register.number)]
    }

    fn values(&mut self, registers: impl Iterator<Item = Register>) -> SmallVec<[Value; 4]> {
        let read = |it: Register| {
            self.registers[it.bank as usize][usize::from(it.number)].read(&mut self.graph)
        };
        registers.map(read).collect()
    }

    /// Adds an instruction, whose operand in memory may stand for elements of a buffer.
    pub fn line(&mut self, line: &Line, touch: Option<&codegen::Touch>) {
        let (instruction, unit) = (&line.instruction, line.instruction.unit());
        let mut operands = self.values(instruction.sources());
        if let Some((address, bytes)) = instruction.memory() {
            let parts = self.values(address.parts());
            match (unit, bytes) {
                (_, 0) => operands.extend(parts),
                (Unit::Prefetch, _) => self.ports.load(Access::default(), 0.0, self.core),
                (Unit::Store, _) => {
                    self.store(instruction, touch, operands.first().copied(), bytes)
                }
                _ => operands.push(self.load(instruction, touch, &parts, bytes)),
            }
        }
        self.ports.add(unit, self.width_of(instruction), self.core);
        if let Some((register, _)) = instruction.result {
            let value = self.graph.run(
                if unit == Unit::Load { Unit::Rename } else { unit },
                &operands,
                self.core,
            );
            *self.place(register) =
                Place { written: Some(value), declared: line.declared, ..*self.place(register) };
        }
    }

    /// The fraction of the widest vector that so many bytes of the compute type are, or 0 for one element.
    fn width(&self, bytes: i64) -> f64 {
        let is_scalar = bytes <= self.onf.compute.bytes();
        if is_scalar { 0.0 } else { (bytes as f64 / self.core.vector_bytes as f64).min(1.0) }
    }

    fn width_of(&self, instruction: &Instruction<Register>) -> f64 {
        let of_vector = |operand: &Operand<Register>| match operand {
            Operand::Value(Register { bank: Bank::Vector, .. }, bytes) => Some(*bytes),
            _ => None,
        };
        let operand = instruction.operands.iter().rev().find_map(of_vector).unwrap_or(0);
        // The result of an operation on one element is a whole register too.
        let result = instruction
            .result
            .filter(|(register, bytes)| register.bank == Bank::Vector && *bytes > 16);
        self.width(result.map_or(operand, |(_, bytes)| bytes.max(operand)).into())
    }

    /// How an access meets the cache, and its width.
    fn access(
        &self,
        instruction: &Instruction<Register>,
        touch: Option<&codegen::Touch>,
        bytes: u16,
    ) -> (Access, f64) {
        let masked = instruction.is_masked_access();
        let split =
            touch.filter(|_| !instruction.is_nontemporal()).map_or(0.0, |touch| self.split(touch));
        let bytes = touch.map_or(bytes.into(), |touch| touch.count * self.onf.compute.bytes());
        (Access { split, masked, adjoins: false }, self.width(bytes))
    }

    /// The address of a touch, if an innermost loop comes back to it.
    fn revisited(&mut self, touch: &codegen::Touch) -> Option<(&mut Place, &mut Graph)> {
        let every = period(&touch.offset, self.scope.nearest.filter(|_| self.scope.is_innermost)?)?;
        let (place, _) = self
            .addresses
            .entry((touch.buffer, touch.offset.clone()))
            .or_insert((Place::default(), every as f64));
        Some((place, &mut self.graph))
    }

    fn load(
        &mut self,
        instruction: &Instruction<Register>,
        touch: Option<&codegen::Touch>,
        address: &[Value],
        bytes: u16,
    ) -> Value {
        let ((access, width), core) = (self.access(instruction, touch, bytes), self.core);
        self.ports.load(access, width, core);
        let mut operands: SmallVec<[Value; 4]> = address.into();
        if let Some(touch) = touch {
            self.touch(touch, false);
            if let Some((place, graph)) = self.revisited(touch) {
                let stored = place.read(graph);
                operands.push(
                    graph.wait(&[stored], (core.forward_latency - core.load_latency).max(0.0)),
                );
            }
        }
        self.graph.run(Unit::Load, &operands, core)
    }

    fn store(
        &mut self,
        instruction: &Instruction<Register>,
        touch: Option<&codegen::Touch>,
        value: Option<Value>,
        bytes: u16,
    ) {
        let (mut access, width) = self.access(instruction, touch, bytes);
        if let Some(touch) = touch.filter(|_| instruction.is_nontemporal()) {
            self.nontemporal_bytes += touch.count * self.onf[touch.buffer].dtype.bytes();
        } else if let Some(touch) = touch {
            let codegen::Touch { buffer, offset, count } = touch;
            let step = self.scope.nearest.and_then(|var| offset.stride(var));
            access.adjoins = match self.ends.insert(*buffer, offset.clone() + *count) {
                Some(end) => end == *offset,
                None => step.is_some_and(|step| (1..=ADJOINING_STORES * count).contains(&step)),
            };
            self.touch(touch, true);
            self.revisited(touch).into_iter().for_each(|(place, _)| place.written = value);
        }
        self.ports.store(access, width, self.core);
    }

    /// The fraction of its executions in which it spans two lines. Arrays are taken to start on a line.
    fn split(&self, codegen::Touch { buffer, offset, count }: &codegen::Touch) -> f64 {
        let (element, line) = (self.onf[*buffer].dtype.bytes(), self.core.line);
        if *count == 1 {
            return 0.0;
        }
        let align = offset.terms().iter().fold(line, |g, (_, k)| gcd(k.saturating_mul(element), g));
        let phase = offset.constant().saturating_mul(element).rem_euclid(align);
        // A unit that takes a vector in pieces does not mind the end of a line between two of them.
        let splits = |at: &i64| at + count * element > line && (line - at) % self.core.piece != 0;
        let places = (phase..line).step_by(align as usize);
        (places.filter(splits).count() as i64 * align) as f64 / line as f64
    }

    pub fn touch(&mut self, one: &codegen::Touch, written: bool) {
        let (buffer, start) = (one.buffer, one.offset.constant());
        let new = |(_, offset): &(BufferId, Index)| Touch {
            buffer,
            offset: offset.clone(),
            pieces: Vec::new(),
            written,
            split: 0.0,
        };
        let split = if written { self.split(one) } else { 0.0 };
        let touch =
            self.touches.entry((buffer, one.offset.clone() - start)).or_insert_with_key(new);
        touch.pieces.push((start, one.count));
        touch.written |= written;
        touch.split = touch.split.max(split);
    }
}

/// The iterations after which an offset repeats, if a counter moves it only through a remainder, or not at all.
fn period(offset: &Index, var: Var) -> Option<i64> {
    let mut moving = offset.terms().iter().filter(|(atom, _)| atom.uses(var));
    match (moving.next(), moving.next()) {
        (None, _) => Some(1),
        (Some((Atom::Mod(inner, by), _)), None) => Some(by / gcd(inner.stride(var)?, *by)),
        _ => None,
    }
}
