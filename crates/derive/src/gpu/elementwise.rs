//! The elementwise schedule: neighbouring threads take neighbouring vectors of the result.

use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, Layout, Stmt};

use super::build::{BLOCK_THREADS, Builder, set};
use super::sides::Sides;
use super::tables::{Control, power_above, power_below, read};
use super::work::Work;
use crate::graph::{Node, replace};
use crate::plan::certain_reads;
use crate::target::ceil_div;

/// The vectors that a thread loads at once where its block is alone with the work.
const VECTORS_IN_FLIGHT: i64 = 4;
/// A thread takes its vectors from rows that lie under each other only if there are so many such stacks.
const STACKS: i64 = 8;

impl Builder<'_> {
    /// Gives each thread one vector, or several if one keeps too few bytes in flight.
    pub fn elementwise(&mut self, work: &Work) -> Vec<Stmt> {
        let Node { out, value, .. } = &work.node;
        let largest = self.largest_read(value, &work.node.axes).filter(|from| self.is_global(from));
        let lead = largest.filter(|_| !self.is_global(out)).unwrap_or(out);
        let mut axes = self.in_walking_order(lead, &work.node.axes);
        let last = axes.last().copied().filter(|_| self.freedom.derived);
        let most = last.map_or(1, |axis| self.most_evaluations(&self.varying(value, axis)));
        let width = last
            .map_or(1, |axis| self.widest_for(axis, &[value, &read(out)], &work.valid))
            .min(most.max(2));
        let items = self.count(&axes) / width;
        let threads = self.take_threads(items.min(BLOCK_THREADS));
        let bytes = width * self.buffer(lead).dtype.bytes();
        let in_flight = if self.is_in_block() { VECTORS_IN_FLIGHT } else { 1 };
        let spare = items / self.available_threads();
        let repeats = self
            .scaled(power_below((in_flight * VECTOR_BYTES / bytes).min(most / width).min(spare)));
        self.keeps(self.registers_for(value, width * repeats));
        if let Some(axis) = axes.last() {
            let decision = format!("a thread takes {repeats} × {width} along {}", self.name(*axis));
            let because =
                "neighbours touch neighbouring bytes, and up to 16 at once where all are aligned";
            self.reasons.add(&work.name, "vector", decision, because);
        }

        let [repeat, item, lane] = [("repeat", repeats), ("item", threads), ("lane", width)]
            .map(|(name, n)| self.counter(name, n));
        let mut work = work.clone();
        let stacked = self
            .shared_rows(value, &axes)
            .filter(|at| repeats > 1 && self.extent(axes[*at]) >= STACKS * repeats);
        if let Some(at) = stacked {
            let (row, rows, name) = (axes[at], self.extent(axes[at]), self.name(axes[at]));
            axes[at] = self.counter(name, ceil_div(rows, repeats));
            work.valid.push(-Index::from(row) + (rows - 1));
            work = work.with(&[(row, Index::from(axes[at]) * repeats + repeat)], &self.vars);
        }
        let apart = if stacked.is_some() { 1 } else { repeats };
        self.each_step(ceil_div(self.count(&axes) / width, threads * apart), |b, step| {
            let number =
                (step * apart + Index::from(repeat) * i64::from(apart > 1)) * threads + item;
            let (values, exists) = b.item_values(&axes, &number, lane);
            let part = work.with(&values, &b.vars);
            let all = [part.is_wanted(&[repeat, lane], &b.vars), part.valid, vec![exists]].concat();
            let body = b.when(&all, set(&part.node.out, part.node.value));
            b.tile(&[(repeat, 1, 1), (item, threads, 1), (lane, 1, width)], Layout::Rows, body)
        })
    }

    /// The position of the next to last axis, if neighbours along it read the same elements, as in a stencil.
    fn shared_rows(&self, value: &Expr<Access>, axes: &[Var]) -> Option<usize> {
        let (at, reads) = (axes.len().checked_sub(2)?, certain_reads(value));
        let below = |from: &&Access| self.moved(from, axes[at], Index::from(axes[at]) + 1);
        reads
            .iter()
            .any(|from| from.offset.uses(axes[at]) && reads.contains(&&below(from)))
            .then_some(at)
    }

    /// A transpose through shared memory. A block fills a square panel with each operand that lies across
    /// the result, and reads it by columns. An odd pitch avoids bank conflicts.
    pub fn transpose(&mut self, work: &Work) -> Option<Vec<Stmt>> {
        let Node { out, value, axes, .. } = &work.node;
        let along = *self.in_walking_order(out, axes).last()?;
        let across_of = |from: &Access| {
            let is_far = self.is_global(from) && self.stride_of(&from.offset, along) > 1;
            self.contiguous_axis(from, axes).filter(|_| is_far)
        };
        let across = certain_reads(value).into_iter().find_map(across_of)?;
        let mut transposed = certain_reads(value);
        transposed.retain(|from| across_of(from) == Some(across));
        let bytes: i64 = transposed.iter().map(|from| self.type_of(&read(from)).bytes()).sum();
        let side = self.shape.banks * self.vector_of(transposed[0]).clamp(4, 8) / 4;
        let side = [side, side / 2]
            .into_iter()
            .find(|it| *it > 1 && 2 * it * it * bytes <= self.shared_room())?;

        // Where one side is short, the other is longer, and then further axes make up the rest.
        let long = |own: Var, other: Var| {
            power_above(self.extent(own))
                .min(side * side / power_above(self.extent(other)).min(side))
        };
        let columns = long(along, across);
        let others = axes.iter().copied().filter(|axis| ![along, across].contains(axis));
        let rows: Vec<Var> = others.chain([across]).collect();
        let height = power_above(self.count(&rows)).min(side * side / columns);
        let sides = Sides::new(axes, &rows, &[along])
            .with_last_rows(long(across, along).min(height))
            .at_least(self, [height, columns]);
        let decision = format!("{} pass through shared memory", sides.show(self));
        let because = "an operand is contiguous along another axis than the result, and gpu.banks sets the side";
        self.reasons.add(&work.name, "transpose", decision, because);

        let mut rest = value.clone();
        transposed.iter().for_each(|from| replace(&mut rest, &read(from), &Expr::Acc));
        let width = self
            .widest_for(along, &[&rest, &read(out)], &work.valid)
            .min(columns)
            .min(self.most_evaluations(value));
        let threads = self.take_threads((sides.area() / width).min(BLOCK_THREADS));
        let over = threads.min(columns / width);
        self.keeps(
            self.registers_for(value, (sides.area() / threads).min(VECTORS_IN_FLIGHT * width)),
        );
        Some(sides.each_tile(self, (work, sides.sizes()), |b, tile| {
            let ([row, column], mut value) = (tile.lanes, tile.part.node.value.clone());
            let body = b.pipeline((0.into(), 1.into()), 1, |b, _| {
                let panel = |from: &&Access| {
                    let element = tile.own(b, &read(from));
                    let (dtype, guarded) =
                        (b.type_of(&element), b.or_zero(tile.part.valid.clone(), element.clone()));
                    let panel = b.panel(guarded, [column, row], (dtype, b.extent(row) | 1), 1);
                    replace(&mut value, &element, &read(&panel.at));
                    panel
                };
                (
                    transposed.iter().map(panel).collect(),
                    b.when(&tile.part.valid, set(&tile.part.node.out, value)),
                )
            });
            let down = (threads / over).min(b.extent(row));
            b.tile(&[(row, down, 1), (column, over, width)], Layout::Rows, body)
        }))
    }
}
