//! From the stores of a block to instructions, and to the memory that they touch.

mod arithmetic;
mod indices;
mod reads;

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::index::gcd;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::{Access, BufferId, Onf, Space};
use smallvec::SmallVec;

use super::graph::{self, Carried, Cost, Graph, Unit, Value};
use super::hash::{Map, name};
use super::lanes::Lanes;
use super::ports::Ports;
use crate::rates::Core;
use crate::traffic::Touch;

/// Instructions that put one lane's test into a mask, or a mask's lane into an address.
const LANE_TEST_INSTRUCTIONS: usize = 4;
/// Those that round a vector to bf16.
const ROUNDING_INSTRUCTIONS: usize = 8;

/// Where a block stands.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// The counters of the unrolled loops around it, with their values.
    pub unrolled: Vec<(Var, i64)>,
    /// The counter of the innermost serial loop, if no other loop is inside that one.
    pub innermost: Option<Var>,
    /// The counter of the nearest serial loop around it.
    pub nearest: Option<Var>,
    /// The buffers that this loop stores to.
    pub stored: Vec<BufferId>,
    /// The number of serial loops around it.
    pub depth: usize,
    /// The registers that are alive, each with the number of serial loops around its `Alloc`.
    pub registers: Vec<(BufferId, usize)>,
}

impl Scope {
    /// An index with the unrolled counters put in.
    pub fn resolve(&self, index: &Index) -> Index {
        index.fix(&|var| self.unrolled.iter().rfind(|(v, _)| *v == var).map(|(_, n)| *n))
    }

    /// The value of an index that uses only unrolled counters and the lane.
    fn number(&self, index: &Index, lane: Option<(Var, i64)>, values: &mut [i64]) -> i64 {
        self.unrolled.iter().copied().chain(lane).for_each(|(var, n)| values[var.0 as usize] = n);
        index.eval(values)
    }

    fn is_invariant(&self, index: &Index) -> bool {
        self.innermost.is_some_and(|var| !index.uses(var))
    }
}

/// A register, or an address that the loop does not move and so keeps in one.
type Place = (BufferId, Index);

/// Collects one block.
pub(crate) struct Selector<'a> {
    onf: &'a Onf,
    core: &'a Core,
    graph: Graph,
    /// The latest value of each place, and of each address that has been loaded or stored.
    latest: Map<(BufferId, Index), Value>,
    /// What reads gave since the last store to memory, by their place in the ONF and the unrolled
    /// counters that they use. Most reads of a tile are repeats, and need not work out an address.
    repeats: Map<(*const Access, SmallVec<[i64; 4]>), Value>,
    /// The values with which the block found its places, and the depth from which they live.
    inherited: Vec<(Place, Value, usize)>,
    touches: BTreeMap<(BufferId, Index), Touch>,
    /// The iterations after which the loop comes back to an address, where that is not the next.
    periods: BTreeMap<Place, f64>,
    /// Where the last store to each buffer ended.
    ends: BTreeMap<BufferId, Index>,
    /// Bytes of its non-temporal stores.
    nontemporal_bytes: i64,
    /// Room for a value of each variable.
    values: Vec<i64>,
}

impl<'a> Selector<'a> {
    pub fn new(onf: &'a Onf, core: &'a Core) -> Self {
        Selector {
            onf,
            core,
            graph: Graph::default(),
            latest: Map::default(),
            repeats: Map::default(),
            inherited: Vec::new(),
            touches: BTreeMap::new(),
            periods: BTreeMap::new(),
            ends: BTreeMap::new(),
            nontemporal_bytes: 0,
            values: vec![0; onf.vars.len()],
        }
    }

    /// Its cost with the tests before it, and with the end of the loop that it `closes`, if any.
    /// Also what it touches, and its non-temporal bytes.
    pub fn finish(
        self,
        tests: usize,
        closes: Option<Var>,
        is_all: bool,
    ) -> (Cost, Vec<Touch>, i64) {
        // Addresses that move alike share a pointer.
        let moved = |var| self.touches.keys().filter_map(move |(_, offset)| offset.stride(var));
        let strides: BTreeSet<i64> =
            closes.into_iter().flat_map(moved).filter(|k| *k != 0).collect();
        let end = Ports::loop_end(strides.len().max(1) as f64, self.core);
        let overhead = Ports::tests(tests, self.core).plus(end, f64::from(closes.is_some()));
        let changed = |(place, before, depth): &(Place, Value, usize)| {
            let after = *self.latest.get(place).filter(|after| *after != before)?;
            Some(Carried {
                before: *before,
                after,
                every: self.periods.get(place).copied().unwrap_or(1.0),
                depth: *depth,
            })
        };
        let carried: Vec<_> = self.inherited.iter().filter_map(changed).collect();
        let cost = self.graph.cost(self.core, &carried, (overhead, is_all && closes.is_some()));
        (cost, self.touches.into_values().collect(), self.nontemporal_bytes)
    }

    pub fn prefetch(&mut self, scope: &Scope, access: &Access) {
        let address = self.counters(scope, &scope.resolve(&access.offset));
        let unit = Unit::Load { access: graph::Access::default(), folds: false };
        self.graph.effect(unit, &[address], 0.0);
    }

    /// Adds a store, of one element or of the first `count` lanes of `size`.
    pub fn store(
        &mut self,
        scope: &Scope,
        (to, value, nontemporal): (&Access, &Expr<Access>, bool),
        lanes: Option<(Var, i64, i64)>,
    ) {
        let (var, count, size) = lanes.map_or((None, 1, 1), |(var, n, size)| (Some(var), n, size));
        let lanes = Lanes { var, count, size, width: self.width(size), masked: false, mask: None };
        let value = self.expr(scope, value, lanes);
        let mut value = self.graph.broadcast(value, lanes.width);
        let buffer = to.buffer;
        if let Space::Register { lanes: per } = self.onf[buffer].space {
            let first = scope.number(&to.offset, var.map(|var| (var, 0)), &mut self.values);
            self.latest.insert((buffer, (first / per).into()), value);
            return;
        }
        self.repeats.clear();
        let offset = scope.resolve(&to.offset);
        if self.onf[buffer].dtype == DType::Bf16 {
            let step = |before, _| self.graph.apply(name("round"), Unit::Logic, &[before]);
            value = (0..ROUNDING_INSTRUCTIONS).fold(value, step);
        }
        if self.onf[buffer].dtype != self.onf.compute {
            value = self.graph.apply(name("narrow"), Unit::Permute, &[value]);
        }
        if nontemporal {
            // The vector is joined with the end of the one before, so that the store is aligned.
            let joined = self.graph.effect(Unit::Logic, &[value], lanes.width);
            value = self.graph.effect(Unit::Permute, &[joined], lanes.width);
        }
        let pieces = lanes.stores(&offset);
        for (at, (start, count)) in pieces.iter().enumerate() {
            if nontemporal {
                self.nontemporal_bytes += count * self.onf[buffer].dtype.bytes();
            } else {
                self.touch(buffer, start, *count, true);
            }
            if !scope.is_invariant(start) {
                let width = self.width(*count);
                let part = match at {
                    0 => value,
                    _ => self.graph.effect(Unit::Permute, &[value], width),
                };
                let address = self.counters(scope, start);
                let end = self.ends.insert(buffer, start.clone() + *count);
                let adjoins = match end {
                    Some(end) => end == *start,
                    None => scope
                        .nearest
                        .and_then(|var| start.stride(var))
                        .is_some_and(|step| (1..=8 * lanes.size).contains(&step)),
                };
                let access = match nontemporal {
                    true => graph::Access::default(),
                    false => graph::Access { adjoins, ..self.access(buffer, start, *count, lanes) },
                };
                self.graph.effect(Unit::Store(access), &[part, address], width);
            }
        }
        self.latest.insert((buffer, lanes.key(&offset)), value);
    }

    /// The fraction of the widest vector that so many elements are, or 0 for one.
    fn width(&self, elements: i64) -> f64 {
        let bytes = elements * self.onf.compute.bytes();
        if elements > 1 { bytes as f64 / self.core.vector_bytes as f64 } else { 0.0 }
    }

    fn place(&mut self, scope: &Scope, place: Place, depth: usize, width: f64) -> Value {
        if let Some(value) = self.latest.get(&place) {
            return *value;
        }
        let invariant = scope.innermost.is_some() && !scope.stored.contains(&place.0);
        let value = self.graph.leaf(invariant, width);
        self.latest.insert(place.clone(), value);
        self.inherited.push((place, value, depth));
        value
    }

    /// How an access of `count` elements from `start` meets the cache. Arrays are taken to start on a line.
    fn access(&self, buffer: BufferId, start: &Index, count: i64, lanes: Lanes) -> graph::Access {
        let split = self.split(buffer, start, count);
        graph::Access { split, masked: lanes.masked && count > 1, adjoins: false }
    }

    /// The fraction of its executions in which it spans two lines.
    fn split(&self, buffer: BufferId, start: &Index, count: i64) -> f64 {
        let (element, line) = (self.onf[buffer].dtype.bytes(), self.core.line);
        let align = start.terms().iter().fold(line, |g, (_, k)| gcd(k.saturating_mul(element), g));
        let phase = start.constant().saturating_mul(element).rem_euclid(align);
        // A unit that takes a vector in pieces does not mind the end of a line between two of them.
        let splits = |at: &i64| at + count * element > line && (line - at) % self.core.piece != 0;
        let places = (phase..line).step_by(align as usize);
        (places.filter(splits).count() as i64 * align) as f64 / line as f64
    }

    fn touch(&mut self, buffer: BufferId, start: &Index, count: i64, written: bool) {
        let offset = start.clone() - start.constant();
        let new = |(_, offset): &(BufferId, Index)| Touch {
            buffer,
            offset: offset.clone(),
            pieces: Vec::new(),
            written,
            split: 0.0,
        };
        let split = if written { self.split(buffer, start, count) } else { 0.0 };
        let touch = self.touches.entry((buffer, offset)).or_insert_with_key(new);
        touch.pieces.push((start.constant(), count));
        touch.written |= written;
        touch.split = touch.split.max(split);
    }
}
