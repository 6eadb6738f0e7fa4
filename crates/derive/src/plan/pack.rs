//! The register pack (BLIS's MR × NR): a grid of accumulators whose rows and columns share loads.

use rhocast_algebra::dnf::Fold;
use rhocast_algebra::index::Atom;
use rhocast_algebra::{Expr, Var};
use rhocast_onf::Access;

use super::registers::Demand;
use super::{Note, Planner, Sizes, Tile, distinct_reads, slides, usual_stride};
use crate::pins;
use crate::target::{ceil_div, operations};

/// More rows or columns than this save no more loads.
const LONGEST_SIDE: i64 = 8;
/// The most operations that are unrolled in a pack. More gain nothing, and are slow to compile.
pub(crate) const MOST_OPERATIONS: i64 = 96;
/// An axis of a fold may be written out up to this many steps.
pub(crate) const SHORT_STEPS: i64 = 12;

/// One side of a pack.
#[derive(Clone, Copy)]
struct Side {
    axis: Option<Var>,
    /// In rows, or in vectors.
    extent: i64,
    /// Whether some operand is the same all along it. If none is, it only adds chains.
    shares: bool,
    /// How far it departs from the plainest choice.
    departure: f64,
    /// The most rows that it can have without losing their lines to each other.
    most: i64,
}

const NO_SIDE: Side = Side { axis: None, extent: 1, shares: true, departure: 0.0, most: i64::MAX };

/// The loads of one step, by the sides along which they change.
#[derive(Default)]
struct Loads {
    row: i64,
    column: i64,
    both: i64,
    neither: i64,
    /// How many of `row`, `column` and `both` are vectors, and not broadcasts.
    vectors: [i64; 3],
    /// How many of `both` are windows that slide along the rows.
    sliding: i64,
}

/// The packs that have one pair of sides.
struct Packs<'a> {
    planner: &'a Planner<'a>,
    row: Side,
    column: Side,
    loads: Loads,
    demand: Demand,
    /// Operations in a step, and vectors of strands, for each result.
    operations: i64,
    depth: i64,
    stranded: bool,
    /// Whether strands read more than L2 holds.
    far: bool,
    window: Option<Window>,
}

/// A short fold whose outermost axis steps through some operands as the rows of a pack do.
#[derive(Clone, Copy)]
struct Window {
    reads: i64,
    /// The steps of that axis, and of the whole fold.
    height: i64,
    terms: i64,
}

impl Planner<'_> {
    /// The pack with the fewest cycles that the registers hold, and those cycles.
    pub(super) fn register_pack(
        &self,
        fold: &Fold<Access>,
        lane: Var,
        width: i64,
        notes: &mut Vec<Note>,
    ) -> (Tile, f64) {
        let depth = depth(fold, width);
        let (cycles, (row, mut m), (column, mut v)) = self.quickest(fold, lane, width);
        let loads = Loads::of(fold, lane, row.axis, column.axis);
        let fits = |(m, v): &(i64, i64)| m * v * depth < self.target.shape.registers;
        if let Some(pin) =
            self.target.pins.pack.filter(fits).filter(|_| loads.row > 0 && loads.column > 0)
        {
            (m, v) = (pin.0.min(row.extent), pin.1.min(column.extent));
            notes.push(pins::note(format!("pack={}x{}", pin.0, pin.1)));
        }
        if self.target.single_row {
            (m, v) = (1, if column.axis == Some(lane) { v } else { 1 });
        }
        let mut counts: Sizes =
            Some((lane, width)).filter(|_| fold.order.strands == 1).into_iter().collect();
        counts.extend(row.axis.filter(|_| m > 1).map(|axis| (axis, m)));
        counts.extend(
            column
                .axis
                .filter(|_| v > 1)
                .map(|axis| (axis, if axis == lane { v * width } else { v })),
        );

        notes.push(self.pack_note(&counts, lane, [width, depth], [row, column]));
        (Tile { lane: Some(lane), width, counts, transpose: None }, cycles)
    }

    /// The cycles of the best grid, and its two sides with their lengths.
    fn quickest(
        &self,
        fold: &Fold<Access>,
        lane: Var,
        width: i64,
    ) -> (f64, (Side, i64), (Side, i64)) {
        // An accumulator that is wider than the reals takes two registers.
        let wide = (fold.op.dtype(self.target.compute).bytes() / self.target.element).max(1);
        let (stranded, depth) = (fold.order.strands > 1, wide * depth(fold, width));
        let vectors = if stranded { 1 } else { ceil_div(self.extents[&lane], width) };
        let rows = self.sides(fold, lane);
        let columns = self.columns(fold, lane, vectors, &rows);
        // With strands nothing is packed, and a read that clamps the lanes takes a load for each.
        let clamps = |(atom, _): &(Atom, i64)| {
            matches!(atom, Atom::Min(..) | Atom::Max(..)) && atom.uses(lane)
        };
        let gathered = |read: &&Access| stranded && read.offset.terms().iter().any(clamps);
        let gathers = distinct_reads(&fold.step).into_iter().filter(gathered).count() as i64;
        let far = stranded
            && self.largest(&fold.step).is_some_and(|read| self.touched(read) > self.target.l2);
        let costs = self.target.costs;
        let square = square_pack(self.target.shape.registers);

        let lanes = if stranded { fold.order.strands } else { self.extents[&lane] };
        let steps =
            self.job.all_axes().iter().map(|axis| self.extents[axis] as f64).product::<f64>()
                * vectors as f64
                / lanes as f64;
        let mut best = (f64::INFINITY, 0.0, (NO_SIDE, 1), (NO_SIDE, 1));
        for &row in rows.iter().chain([&NO_SIDE]) {
            for &column in
                columns.iter().filter(|column| column.axis.is_none() || column.axis != row.axis)
            {
                let mut loads = Loads::of(fold, lane, row.axis, column.axis);
                let plainest = if loads.row > 0 && loads.column > 0 { square.0 } else { 1 };
                let window = row.axis.and_then(|axis| self.window(fold, lane, axis));
                loads.sliding = window.map_or(0, |window| window.reads).min(loads.both);
                let packs = Packs {
                    planner: self,
                    row,
                    column,
                    loads,
                    demand: Demand::of(&fold.step, [row.axis, column.axis], self.target),
                    operations: operations(&fold.step) + gathers * width,
                    depth,
                    stranded,
                    far,
                    window,
                };
                for (m, v) in packs.sizes() {
                    let cycles = steps * packs.cycles(m, v);
                    let departures =
                        f64::from(m != plainest || (m > 1 && v != square.1) || stranded)
                            + row.departure
                            + column.departure;
                    let score = cycles
                        * (1.0 + costs.change * (departures + (m * v) as f64 * costs.accumulator));
                    if score < best.0 {
                        best = (score, cycles, (row, m), (column, v));
                    }
                }
            }
        }
        (best.1, best.2, best.3)
    }

    /// Columns are vectors along the lanes, unless another axis leaves less of a tail.
    fn columns(&self, fold: &Fold<Access>, lane: Var, vectors: i64, rows: &[Side]) -> Vec<Side> {
        let mut along = Side {
            axis: Some(lane).filter(|_| fold.order.strands == 1),
            extent: vectors,
            ..NO_SIDE
        };
        // A tile that meets a border is slow in all its vectors.
        if fold.step.any(
            &|node| matches!(node, Expr::Guard(all, _) if all.iter().any(|index| index.uses(lane))),
        ) {
            along.most = self.target.chains().min(LONGEST_SIDE / 2);
        }
        let aside = |side: &Side| Side {
            departure: side.departure + if vectors > 1 { self.target.costs.aside } else { 0.0 },
            ..*side
        };
        [along].into_iter().chain(rows.iter().map(aside)).collect()
    }

    fn pack_note(
        &self,
        counts: &Sizes,
        lane: Var,
        [width, depth]: [i64; 2],
        [row, column]: [Side; 2],
    ) -> Note {
        let square = square_pack(self.target.shape.registers);
        let across = counts.iter().filter(|(axis, _)| **axis != lane);
        let mut sides: Vec<String> =
            across.map(|(axis, count)| format!("{count} of {}", self.name(*axis))).collect();
        let held = counts.get(&lane).map_or(depth, |count| count / width);
        sides.push(format!(
            "{held} vector{} along {}",
            if held > 1 { "s" } else { "" },
            self.name(lane)
        ));
        let because = format!(
            "vector.registers is {}, which holds {} × {} and its operands; fma.latency × fma.ports is {} chains; \
             no other grid takes fewer cycles with the tails of {} × {}",
            self.target.shape.registers,
            square.0,
            square.1,
            self.target.chains(),
            row.extent,
            column.extent,
        );
        ("register pack", sides.join(" × "), because)
    }

    /// The possible sides. The plainest is most contiguous in the results or a larger broadcast
    /// operand.
    fn sides(&self, fold: &Fold<Access>, lane: Var) -> Vec<Side> {
        let reads = distinct_reads(&fold.step);
        let broadcast = reads.iter().copied().filter(|read| !read.offset.uses(lane));
        let guide = broadcast.max_by_key(|read| self.touched(read));
        let guide = guide.filter(|read| self.touched(read) >= self.volume(&self.job.axes));
        let stride = |access: &Access, axis: Var| {
            access.offset.stride(axis).map_or(u64::MAX, i64::unsigned_abs)
        };
        // With strands, the rows of a pack must run out of terms together.
        // Without, the code must know which row has the most.
        let ragged = |axis: Var| {
            self.job.bounds().any(|bound| {
                bound.uses(axis)
                    && (fold.order.strands > 1
                        || bound.loads().iter().any(|load| load.offset.uses(axis)))
            })
        };
        let mut axes = self.job.axes.clone();
        axes.retain(|axis| *axis != lane && self.extents[axis] > 1 && !ragged(*axis));
        axes.sort_by_key(|axis| {
            let shares_vector =
                reads.iter().any(|read| read.offset.uses(lane) && !read.offset.uses(*axis));
            (
                !shares_vector,
                guide.is_none_or(|read| stride(read, *axis) != 1),
                stride(&self.job.out, *axis),
            )
        });
        let side = |(rank, axis): (usize, Var)| Side {
            axis: Some(axis),
            extent: self.extents[&axis],
            shares: reads.iter().any(|read| !read.offset.uses(axis))
                || self.window(fold, lane, axis).is_some()
                || self.interleaved_axis(lane) == Some(axis),
            // Operands of strands are never packed. Each side may take half the ways of a set.
            most: (reads.iter().filter(|read| fold.order.strands > 1 && read.offset.uses(lane)))
                .map(|read| {
                    let bytes = usual_stride(&read.offset, axis)
                        .saturating_mul(self.buffer(read).dtype.bytes());
                    if bytes == 0 {
                        LONGEST_SIDE
                    } else {
                        self.target.rows_without_conflict(bytes / self.target.element) / 2
                    }
                })
                .min()
                .map_or(i64::MAX, |most| most.clamp(1, LONGEST_SIDE)),
            departure: f64::from(rank > 0) * self.target.costs.rank
                + self.target.costs.scatter
                    * f64::from(reads.iter().any(|read| self.scatters(read, lane, axis))),
        };
        axes.into_iter().enumerate().map(side).collect()
    }

    /// The window that slides along `axis`, if there is one.
    fn window(&self, fold: &Fold<Access>, lane: Var, axis: Var) -> Option<Window> {
        let folded = self.job.fold_axes();
        let outermost = *folded.first().filter(|_| fold.order.strands == 1)?;
        let follows = |read: &&Access| {
            let stride = usual_stride(&read.offset, axis);
            stride != 0 && stride == usual_stride(&read.offset, outermost)
        };
        let mut moving = distinct_reads(&fold.step);
        moving.retain(|read| read.offset.uses(lane) && read.offset.uses(axis));
        let reads = if moving.iter().all(follows) { moving.len() as i64 } else { 0 };
        let short = folded.iter().all(|axis| self.extents[axis] <= SHORT_STEPS);
        (short && reads > 0).then(|| Window {
            reads,
            height: self.extents[&outermost],
            terms: self.volume(&folded),
        })
    }

    /// Whether rows along `axis` use little of each line of a broadcast operand, where others would not.
    fn scatters(&self, read: &Access, lane: Var, axis: Var) -> bool {
        let (stream, line, folded) = (self.stream(read), self.target.line, self.job.fold_axes());
        let run = self
            .volume(&stream[..stream.iter().take_while(|a| !self.job.axes.contains(a)).count()]);
        let near = |a: &Var| {
            self.job.axes.contains(a) && read.offset.stride(*a).is_some_and(|s| s.abs() < line)
        };
        !stream.contains(&lane)
            && stream.contains(&axis)
            && run < line
            && !near(&axis)
            && stream.iter().any(|a| near(a) && !folded.iter().any(|f| slides(read, *a, *f)))
    }
}

impl Packs<'_> {
    /// Each m × v whose accumulators fit in the registers with what a step holds beside them.
    fn sizes(&self) -> impl Iterator<Item = (i64, i64)> {
        let (target, Packs { row, column, demand, depth, .. }) = (self.planner.target, self);
        let most_rows = if column.extent == 1 { 2 * LONGEST_SIDE } else { LONGEST_SIDE };
        let all = (1..=most_rows.min(row.extent).min(row.most)).flat_map(|m| {
            (1..=LONGEST_SIDE.min(column.extent).min(column.most)).map(move |v| (m, v))
        });
        all.filter(move |(m, v)| {
            let fits = m * v * depth + demand.registers(*m, *v) <= target.shape.registers
                && m * v * depth * self.operations <= MOST_OPERATIONS;
            // A side that shares no operand adds a stream per row, so it is used only to hide FMA
            // latency. With operands from beyond L2, one chain is enough.
            let needed = |side: &Side, count: i64, other: &Side, across: i64| {
                side.shares
                    || count == 1
                    || (!self.far
                        && across == other.extent
                        && (count - 1) * across * depth < target.chains())
            };
            m * v == 1 || (fits && needed(row, *m, column, *v) && needed(column, *v, row, *m))
        })
    }

    /// The mean cycles for one step of one register of results, tails included.
    fn cycles(&self, m: i64, v: i64) -> f64 {
        let tiles = pieces(self.row.extent, m)
            .flat_map(|a| pieces(self.column.extent, v).map(move |b| (a, b)));
        let all: f64 = tiles.map(|((m, a), (v, b))| a * b * self.step(m, v)).sum();
        all / self.row.extent as f64 / self.column.extent as f64
    }

    /// The loads a step that m rows save by needing only m + height − 1 rows of a window. That takes
    /// a fold that is written out, and registers for the rows that wait for their next use.
    fn shared_by_rows(&self, m: i64, v: i64) -> f64 {
        let Some(Window { height, terms, .. }) = self.window else { return 0.0 };
        let waiting = self.loads.sliding * (m - 1) * v * (terms / height);
        let possible = m * v * self.operations * terms <= MOST_OPERATIONS
            && m * v + waiting + 2 <= self.planner.target.shape.registers;
        let each = m as f64 - (m + height - 1) as f64 / height as f64;
        f64::from(possible) * (self.loads.sliding * v) as f64 * each
    }

    /// A step takes max(operations, loads, loads from L2) / ports cycles, and at least one latency.
    fn step(&self, m: i64, v: i64) -> f64 {
        let (shape, Loads { row, column, both, neither, vectors, .. }) =
            (self.planner.target.shape, &self.loads);
        let loads = (row * m + column * v + both * m * v + neither) as f64;
        // One side's operands stay in L1: the broadcast ones, or with strands the more numerous.
        let (a, b) = (vectors[0] * m, vectors[1] * v);
        let streamed = vectors[2] * m * v + if self.stranded { a.min(b) } else { a + b };
        let costs = self.planner.target.costs;
        let saved = self.shared_by_rows(m, v);
        let (loads, streamed) = (loads - saved, streamed as f64 - saved);
        let issued = ((m * v * self.operations) as f64).max(loads).max(streamed * costs.l2_load)
            + loads * costs.load;
        (issued * self.depth as f64 / shape.fma_ports as f64).max(shape.fma_latency as f64)
    }
}

impl Loads {
    fn of(fold: &Fold<Access>, lane: Var, row: Option<Var>, column: Option<Var>) -> Loads {
        let mut loads = Loads::default();
        for read in distinct_reads(&fold.step) {
            let (count, at) =
                match [row, column].map(|side| side.is_some_and(|axis| read.offset.uses(axis))) {
                    [true, false] => (&mut loads.row, 0),
                    [false, true] => (&mut loads.column, 1),
                    [true, true] => (&mut loads.both, 2),
                    [false, false] => (&mut loads.neither, 3),
                };
            *count += 1;
            if let Some(vectors) = loads.vectors.get_mut(at) {
                *vectors += i64::from(read.offset.uses(lane));
            }
        }
        loads
    }
}

/// The vectors that hold the strands of one result.
fn depth(fold: &Fold<Access>, width: i64) -> i64 {
    if fold.order.strands > 1 { fold.order.strands / width } else { 1 }
}

/// With R registers: v is the largest power of two with v(v + 1) < R, and m = (R − v − 1) / v.
fn square_pack(registers: i64) -> (i64, i64) {
    let v =
        (0..8).map(|power| 1 << power).take_while(|v| v * (v + 1) < registers).last().unwrap_or(1);
    (((registers - v - 1) / v).max(1), v)
}

/// The sizes of the pieces of `extent`, each with how many have it.
fn pieces(extent: i64, size: i64) -> impl Iterator<Item = (i64, f64)> + Clone {
    [(size, (extent / size) as f64), (extent % size, 1.0)].into_iter().filter(|(size, _)| *size > 0)
}
