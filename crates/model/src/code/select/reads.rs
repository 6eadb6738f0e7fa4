//! The instructions of a read: loads from memory, and shuffles of registers.

use rhocast_algebra::index::{Atom, gcd};
use rhocast_algebra::{Index, Var};
use rhocast_onf::{Access, BufferId, Space};

use super::{LANE_TEST_INSTRUCTIONS, Scope, Selector};
use crate::code::graph::{Unit, Value};
use crate::code::hash::name;
use crate::code::lanes::{Lanes, MOST_WAYS};

/// Bytes within which a shuffle is cheap, on every instruction set.
const SHUFFLE_BYTES: i64 = 16;
/// Bytes of a vector whose instruction set shuffles any lanes of two vectors at once.
const FREE_SHUFFLE_BYTES: i64 = 64;

impl Selector<'_> {
    pub(super) fn read(&mut self, scope: &Scope, read: &Access, lanes: Lanes) -> Value {
        let buffer = read.buffer;
        if let Space::Register { lanes: per } = self.onf[buffer].space {
            return self.read_registers(scope, buffer, &read.offset, per, lanes);
        }
        let used = scope.unrolled.iter().filter(|(var, _)| read.offset.uses(*var));
        let key = (std::ptr::from_ref(read), used.map(|(_, value)| *value).collect());
        if let Some(value) = self.repeats.get(&key) {
            return *value;
        }
        let value = self.load(scope, read, lanes);
        self.repeats.insert(key, value);
        value
    }

    fn load(&mut self, scope: &Scope, read: &Access, lanes: Lanes) -> Value {
        let (buffer, offset) = (read.buffer, self.plain(scope.resolve(&read.offset)));
        let key = (buffer, lanes.key(&offset));
        if let Some(value) = self.latest.get(&key) {
            return *value;
        }
        let (low, high) = offset.range(&self.onf.vars);
        let masked = lanes.masked && (low < 0 || high >= self.onf[buffer].len);
        let lanes = Lanes { masked, ..lanes };
        let stride = lanes.var.map_or(Some(1), |var| offset.stride(var));
        // Only consecutive lanes can be loaded under a mask that the compiler does not know.
        let stride =
            stride.filter(|stride| !masked || lanes.mask.is_none() || matches!(stride, 0 | 1));
        let pieces = lanes.loads(&offset, stride);
        pieces.iter().for_each(|(start, count)| self.touch(buffer, start, *count, false));
        let stored = scope.stored.contains(&buffer);
        if stored && scope.is_invariant(&offset) {
            return self.place(scope, key, scope.depth - 1, lanes.width);
        }
        if let Some(mask) =
            lanes.mask.filter(|_| masked && self.has_mask_registers(lanes.mask.unwrap_or(0)))
        {
            // The mask goes from its register to a vector and back.
            let step = |before, _| self.graph.apply(name("mask"), Unit::Logic, &[before]);
            (0..2).fold(mask, step);
        }
        if let Some(mask) = lanes.mask.filter(|_| masked && stride != Some(1)) {
            for lane in 0..pieces.len() {
                let shifted = self.graph.apply(name(("shift", lane)), Unit::Permute, &[mask]);
                let own = self.graph.sized(name("extract"), Unit::Permute, &[shifted], 0.0);
                let step = |before, _| self.graph.apply(name(&key), Unit::Integer, &[before]);
                (0..LANE_TEST_INSTRUCTIONS).fold(own, step);
            }
        }
        // A loop that goes round a few addresses reads what it stored a round before.
        let round = scope.innermost.filter(|_| stored).and_then(|var| period(&offset, var));
        let earlier = round.map(|period| {
            self.periods.insert(key.clone(), period as f64);
            self.place(scope, key.clone(), scope.depth - 1, 0.0)
        });
        let load = |(start, count): &(Index, i64)| {
            // A mask does not make a load any narrower.
            let span = if stride == Some(1) { lanes.size } else { *count };
            let (access, address) =
                (self.access(buffer, start, span, lanes), self.counters(scope, start));
            let operands: Vec<Value> = earlier.into_iter().chain([address]).collect();
            let address = match stored {
                true => self.graph.apply(name("forward"), Unit::Forward, &operands),
                false => address,
            };
            let unit = Unit::Load { access, folds: stride != Some(0) };
            let width = if *count > 1 || (stride == Some(1)) { lanes.width } else { 0.0 };
            self.graph.sized(name((buffer, start, count)), unit, &[address], width)
        };
        let parts: Vec<Value> = pieces.iter().map(load).collect();
        let mut value = match stride {
            Some(0 | 1) => parts[0],
            Some(-1 | 2..=MOST_WAYS) => self.shuffled(name(stride), Unit::Permute, false, &parts),
            _ => self.gathered(parts, lanes),
        };
        if self.onf[buffer].dtype != self.onf.compute {
            value = self.graph.apply(name("widen"), Unit::Permute, &[value]);
        }
        self.latest.insert(key, value);
        value
    }

    /// Elements put together in pairs, and then pairs of those.
    pub(super) fn gathered(&mut self, mut parts: Vec<Value>, lanes: Lanes) -> Value {
        let mut size = 1;
        while parts.len() > 1 {
            size *= 2;
            let width = self.width(size);
            let join = |pair: &[Value]| self.graph.sized(name("join"), Unit::Shuffle, pair, width);
            parts = parts.chunks(2).map(join).collect();
        }
        self.graph.sized(name("gathered"), Unit::None, &parts, lanes.width)
    }

    /// Lanes of some vectors, of which an instruction takes two. Some instruction sets move only
    /// `whole` groups of lanes across two vectors, and need two instructions for anything else.
    fn shuffled(&mut self, label: u64, unit: Unit, whole: bool, sources: &[Value]) -> Value {
        let twice = unit == Unit::Permute && !whole && self.core.vector_bytes < FREE_SHUFFLE_BYTES;
        let Some((first, rest)) = sources.split_first().filter(|(_, rest)| !rest.is_empty()) else {
            return self.graph.apply(label, unit, sources);
        };
        rest.iter().fold(*first, |so_far, next| {
            let next = if twice { self.graph.apply(label, unit, &[*next]) } else { *next };
            self.graph.apply(label, unit, &[so_far, next])
        })
    }

    fn read_registers(
        &mut self,
        scope: &Scope,
        buffer: BufferId,
        offset: &Index,
        per: i64,
        lanes: Lanes,
    ) -> Value {
        let depth = scope.registers.iter().rfind(|(id, _)| *id == buffer).map_or(0, |(_, d)| *d);
        let first = scope.number(offset, lanes.var.map(|var| (var, 0)), &mut self.values);
        let in_order = lanes.count == 1 || lanes.var.and_then(|var| offset.stride(var)) == Some(1);
        let width = self.width(per);
        let scalar = lanes.var.is_none_or(|var| !offset.uses(var));
        if scalar || (in_order && first % per == 0 && lanes.count <= per) {
            let whole = self.place(scope, (buffer, (first / per).into()), depth, width);
            return match first % per {
                _ if per == 1 || !scalar => whole,
                0 => self.graph.sized(name("first"), Unit::None, &[whole], 0.0),
                lane => self.graph.sized(name(("lane", lane)), Unit::Permute, &[whole], 0.0),
            };
        }
        let element =
            |lane| scope.number(offset, lanes.var.map(|var| (var, lane)), &mut self.values);
        let elements: Vec<i64> = (0..lanes.count).map(element).collect();
        let mut sources: Vec<i64> = elements.iter().map(|element| element / per).collect();
        sources.sort_unstable();
        sources.dedup();
        let group = (SHUFFLE_BYTES / self.onf.compute.bytes()).max(1);
        let crosses =
            (0..).zip(&elements).any(|(lane, element)| element % per / group != lane / group);
        let unit = if crosses { Unit::Permute } else { Unit::Shuffle };
        let label = name(elements.iter().map(|element| element % per).collect::<Vec<_>>());
        let place = |at: i64| self.place(scope, (buffer, at.into()), depth, width);
        let sources: Vec<Value> = sources.into_iter().map(place).collect();
        if per == 1 {
            return self.gathered(sources, lanes);
        }
        if in_order && sources.len() == 1 {
            return self.graph.sized(label, Unit::Permute, &sources, lanes.width);
        }
        let whole = (0..).zip(&elements).all(|(lane, element)| element % group == lane % group);
        self.shuffled(label, unit, whole, &sources)
    }
}

/// The iterations after which an offset repeats, if a counter moves it only through a remainder.
fn period(offset: &Index, var: Var) -> Option<i64> {
    let mut moving = offset.terms().iter().filter(|(atom, _)| atom.uses(var));
    match (moving.next()?, moving.next()) {
        ((Atom::Mod(inner, by), _), None) => Some(by / gcd(inner.stride(var)?, *by)),
        _ => None,
    }
}
