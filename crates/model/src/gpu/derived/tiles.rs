//! The summary of a launch of the ONF over tiles, whose threads a compiler places.
//!
//! It is taken to divide each tile evenly, to move up to 16 bytes at once along a lane that lies in
//! memory, and to pass the factors of a product through shared memory.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::{Expr, Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, BufferId, Launch, Space, Stmt, Tiled, lanes};

use super::walk::Counts;
use super::{ArrayUse, EVEN, Walked};
use crate::gpu::slots::slots;
use crate::sample::strata;
use crate::values;

/// The blocks that stand for all.
const SAMPLES: i64 = 5;
/// The least that is moved between L2 and a core.
const SECTOR_BYTES: f64 = 32.0;
/// The registers of a thread that hold no tile.
const SPARE_REGISTERS: f64 = 40.0;
/// The instructions of one iteration of a loop.
const LOOP_INSTRUCTIONS: f64 = 4.0;
/// The FLOP of a lane in one instruction of a matrix unit, at the least.
const INSTRUCTION_FLOPS: f64 = 128.0;
/// The most blocks whose offsets are worked out.
const MOST_TRIED: i64 = 256;

struct Walker<'a> {
    tiled: &'a Tiled,
    launch: &'a Launch,
    shape: &'a GpuShape,
    threads: f64,
    values: Vec<i64>,
    names: Vec<(Var, &'a Index)>,
    /// The blocks for which this one stands.
    weight: f64,
    is_loading: bool,
    counts: Counts,
    /// The bytes of the largest tile of the compute type, and of the factors of the largest product.
    largest: [f64; 2],
    arrays: BTreeMap<BufferId, ArrayUse>,
}

impl Walked {
    pub fn of_tiles(tiled: &Tiled, launch: &Launch, shape: &GpuShape, integers: &[i64]) -> Walked {
        let threads = (launch.warps * shape.lanes) as f64;
        let (names, counts, largest, arrays) = Default::default();
        let values = values(&tiled.vars, &tiled.integers, integers);
        let mut walker = Walker {
            tiled,
            launch,
            shape,
            threads,
            values,
            names,
            weight: 0.0,
            is_loading: false,
            counts,
            largest,
            arrays,
        };
        let (mut counts, mut most) = (Counts::default(), 0f64);
        for stratum in strata(0, launch.blocks, SAMPLES) {
            let (block, weight) = (stratum.at, stratum.count as f64);
            (walker.values[launch.block.0 as usize], walker.weight) = (block, weight);
            walker.body(&launch.body, 1.0, 1.0);
            walker.wait(1.0);
            let own = std::mem::take(&mut walker.counts);
            counts.add(&own, weight / launch.blocks as f64);
            most = most.max(own.instructions);
        }
        let [tile, factors] = walker.largest;
        let registers = (SPARE_REGISTERS + 2.0 * tile / 4.0 / threads).min(shape.registers as f64);
        let limits = [
            shape.core_blocks as f64,
            shape.core_threads as f64 / threads,
            shape.core_registers as f64 / (registers * threads),
            shape.core_shared as f64 / factors.max(1.0),
        ];
        let longest = most / counts.instructions;
        Walked {
            blocks: launch.blocks as f64,
            threads,
            resident: limits.into_iter().fold(f64::INFINITY, f64::min).floor().max(1.0),
            longest: if longest > EVEN { longest } else { 1.0 },
            compute: tiled.compute,
            arrays: walker.arrays.into_values().collect(),
            footprint: tiled.memory_bytes() as f64,
            is_tiled: true,
            counts,
        }
    }
}

impl<'a> Walker<'a> {
    /// The statements run so many `times`, in groups of so many that are written out together.
    fn body(&mut self, body: &'a [Stmt], times: f64, together: f64) {
        let outer = self.names.len();
        for stmt in body {
            match stmt {
                Stmt::For { var, start, stop, unrolled, body } => {
                    let (start, stop) = (start.eval(&self.values), stop.eval(&self.values));
                    let trips = (stop - start).max(0) as f64;
                    self.values[var.0 as usize] = start + (stop - start).max(0) / 2;
                    if *unrolled {
                        self.body(body, times * trips, trips);
                    } else if trips > 0.0 {
                        self.wait(times);
                        self.body(body, times * trips, 1.0);
                        self.counts.instructions += times * trips * LOOP_INSTRUCTIONS;
                        self.wait(times * trips);
                    }
                }
                Stmt::Let { var, value } => {
                    self.values[var.0 as usize] = value.eval(&self.values);
                    self.names.push((*var, value));
                }
                Stmt::Load { to, from, .. } => self.touch(from, &lanes(to), false, times, together),
                Stmt::Set { to, value } => self.compute(value, &lanes(to), times),
                Stmt::Store { to, value, lanes, .. } => {
                    self.compute(value, lanes, times);
                    self.touch(to, lanes, true, times, together);
                }
                Stmt::Dot { sum, left, right } => self.multiply([sum, left, right], times),
                Stmt::Join { from, .. } => {
                    let (own, all) = (self.each(&lanes(from)), lanes(from));
                    let last = all.last().map_or(1, |lane| self.tiled.vars.extent(*lane));
                    let halvings = f64::from(last.min(self.shape.lanes).ilog2());
                    self.counts.slots += times * (own + halvings);
                    self.counts.instructions += times * (own + 2.0 * halvings);
                    self.counts.exchanges += times * halvings;
                }
                Stmt::IfNan { tile, .. } => {
                    self.counts.instructions += times * self.each(&lanes(tile));
                    self.counts.exchanges += times;
                }
                Stmt::Barrier => {
                    self.wait(times);
                    self.counts.exchanges += times;
                }
            }
        }
        self.names.truncate(outer);
    }

    fn elements(&self, lanes: &[Var]) -> f64 {
        lanes.iter().map(|lane| self.tiled.vars.extent(*lane) as f64).product()
    }

    /// The elements of a tile that a thread has. Threads that have none repeat the others' work.
    fn each(&self, lanes: &[Var]) -> f64 {
        (self.elements(lanes) / self.threads).max(1.0)
    }

    fn wait(&mut self, times: f64) {
        if std::mem::take(&mut self.is_loading) {
            self.counts.round_trips += times;
        }
    }

    fn compute(&mut self, value: &Expr<Access>, own: &[Var], times: f64) {
        let (compute, each) = (self.tiled.compute, self.each(own));
        let slots = times * each * slots(value, compute, self.launch.approximate);
        self.counts.slots += slots;
        self.counts.instructions += slots;
        self.largest[0] = self.largest[0].max(self.elements(own) * compute.bytes() as f64);
        // A thread fetches its own copy of each operand that lies along only some of its lanes.
        let partial = value
            .reads()
            .into_iter()
            .filter(|tile| self.tiled[tile.buffer].len < self.elements(own) as i64);
        let fetched = partial.count() as f64 * each.sqrt();
        self.counts.instructions += times * fetched;
        self.counts.shared_bytes += times * fetched * compute.bytes() as f64;
    }

    fn multiply(&mut self, tiles: [&Access; 3], times: f64) {
        let [sum, left, right] = tiles.map(|tile| &self.tiled[tile.buffer]);
        let depth = lanes(tiles[1]).last().map_or(1, |lane| self.tiled.vars.extent(*lane));
        let (flops, factors) =
            ((2 * sum.len * depth) as f64 / self.threads, (left.bytes() + right.bytes()) as f64);
        self.largest[1] = self.largest[1].max(factors);
        // The factors are written once. Each is read by a row or a column of warps, or else of threads.
        let readers = if left.dtype == self.tiled.compute {
            self.counts.slots += times * flops / 2.0;
            self.counts.instructions += times * flops / 2.0;
            self.threads.sqrt()
        } else {
            self.counts.matrix_flops += times * flops;
            self.counts.matrix_type = Some(left.dtype);
            self.counts.instructions += times * flops / INSTRUCTION_FLOPS;
            (self.launch.warps as f64).sqrt()
        };
        let moved = times * factors * (1.0 + readers) / self.threads;
        self.counts.shared_bytes += moved;
        self.counts.instructions += moved / VECTOR_BYTES as f64;
        self.counts.exchanges += 2.0 * times;
        self.wait(times);
    }

    fn touch(&mut self, access: &Access, own: &[Var], writes: bool, times: f64, together: f64) {
        let buffer = &self.tiled[access.buffer];
        let (element, elements) = (buffer.dtype.bytes() as f64, self.elements(own));
        let pace = |lane: &Var| {
            let at = |value| {
                access.offset.fix(&|var| {
                    Some(if var == *lane { value } else { self.values[var.0 as usize] })
                })
            };
            (at(1) - at(0)).constant().abs()
        };
        let along =
            own.iter().filter(|lane| pace(lane) == 1).map(|lane| self.tiled.vars.extent(*lane));
        let run = along.max().unwrap_or(1) as f64 * element;
        let each = self.each(own);
        self.counts.instructions +=
            times * each / (run.min(VECTOR_BYTES as f64) / element).min(each);
        self.counts.shared_bytes += times * each * element * (SECTOR_BYTES / run).max(1.0);
        self.is_loading |= !writes;

        // Steps that are written out together find the rest of their sectors in L1.
        let bytes =
            times * self.weight * elements * element * (SECTOR_BYTES / (run * together)).max(1.0);
        let apart = self.apart(&access.offset);
        let array =
            self.arrays.entry(access.buffer).or_insert_with(|| ArrayUse::of(access.buffer, buffer));
        if writes {
            array.written += bytes;
        } else {
            // A block finds its own scratch in the caches.
            let is_own = array.written > 0.0 && matches!(buffer.space, Space::Global { .. });
            array.read += bytes;
            array.by_waves += if is_own { 0.0 } else { bytes * apart };
            array.is_shared |= apart < 1.0;
        }
    }

    /// The fraction of the first blocks that touch elements of their own.
    fn apart(&self, offset: &Index) -> f64 {
        let (mut values, blocks) = (self.values.clone(), self.launch.blocks.min(MOST_TRIED));
        let first = |block| {
            values[self.launch.block.0 as usize] = block;
            self.names
                .iter()
                .for_each(|(name, index)| values[name.0 as usize] = index.eval(&values));
            offset.eval(&values)
        };
        (0..blocks).map(first).collect::<BTreeSet<i64>>().len() as f64 / blocks as f64
    }
}
