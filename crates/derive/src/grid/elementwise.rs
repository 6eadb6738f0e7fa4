//! The elementwise schedule: neighbouring threads take neighbouring vectors of the result.

use rhocast_algebra::index::{Side, product};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt, VECTOR_BYTES};

use super::build::{BLOCK_THREADS, Builder, power_below, read};
use super::work::{Piece, Work};
use crate::graph::Node;
use crate::plan::certain_reads;
use crate::target::{ceil_div, operations};

/// The registers that a thread's loads may fill at once.
pub const LOADED_REGISTERS: i64 = 32;
/// The operations that are written out for a thread at once, which bounds the size of the code.
pub const WRITTEN_OPERATIONS: i64 = 512;
/// The vectors that a thread loads at once where its block is alone with the work.
const VECTORS_IN_FLIGHT: i64 = 4;
/// A thread takes its vectors from rows that lie under each other only if there are so many such stacks.
const STACKS: i64 = 8;

impl Builder<'_> {
    /// The most evaluations of `expr` that a thread should have under way: a power of two.
    pub fn most_evaluations(&self, expr: &Expr<Access>) -> i64 {
        let loaded = certain_reads(expr).len().max(1) as i64 * self.words();
        let most = (LOADED_REGISTERS / loaded).min(WRITTEN_OPERATIONS / operations(expr).max(1));
        if self.freedom.derived { power_below(most) } else { 1 }
    }

    /// The registers that so many evaluations of `expr` need.
    pub fn registers_for(&self, expr: &Expr<Access>, evaluations: i64) -> i64 {
        let heavy = operations(expr).min(LOADED_REGISTERS) / 2;
        ((expr.reads().len() as i64 + 1) * evaluations + heavy) * self.words()
    }

    /// Gives each thread one vector, or several if one keeps too few bytes in flight.
    pub fn elementwise(&mut self, work: &Work) -> Vec<Stmt> {
        let Node { out, value, .. } = &work.node;
        let largest = self.largest_read(value, &work.node.axes).filter(|from| self.is_global(from));
        let lead = largest.filter(|_| !self.is_global(out)).unwrap_or(out);
        let axes = self.in_walking_order(lead, &work.node.axes);
        let most = self.most_evaluations(value);
        let widest = |axis: &Var| self.widest_for(*axis, &[value, &read(out)], &work.valid);
        let width = axes.last().map_or(1, widest).min(most.max(2));
        let items = self.count(&axes) / width;
        let threads = self.threads_for(items.min(BLOCK_THREADS));

        let bytes = width * self.buffer(lead.buffer).dtype.bytes();
        let in_flight = if self.is_in_block() { VECTORS_IN_FLIGHT } else { 1 };
        let spare = items / self.threads_on_offer();
        let repeats = power_below((in_flight * VECTOR_BYTES / bytes).min(most / width).min(spare));
        self.keeps(self.registers_for(value, width * repeats));
        if let Some(axis) = axes.last() {
            let decision = format!("a thread takes {repeats} × {width} along {}", self.name(*axis));
            let because =
                "neighbours touch neighbouring bytes, and up to 16 at once where all are aligned";
            self.reasons.add(&work.name, "vector", decision, because);
        }

        let thread = self.thread(threads);
        let (repeat, lane) = (self.counter("repeat", repeats), self.counter("lane", width));
        let (mut work, mut axes) = (work.clone(), axes);
        let stacked = self
            .shared_rows(value, &axes)
            .filter(|at| repeats > 1 && self.extent(axes[*at]) >= STACKS * repeats);
        if let Some(at) = stacked {
            let (row, rows) = (axes[at], self.extent(axes[at]));
            axes[at] = self.counter(self.name(row), ceil_div(rows, repeats));
            work.valid.push(-Index::from(row) + (rows - 1));
            work = work.with(&[(row, Index::from(axes[at]) * repeats + repeat)], &self.vars);
        }
        let apart = if stacked.is_some() { 1 } else { repeats };
        self.each_step(ceil_div(self.count(&axes) / width, threads * apart), |b, step| {
            let item =
                (step * apart + Index::from(repeat) * i64::from(apart > 1)) * threads + thread;
            let (values, exists) = b.item_values(&axes, &item, lane);
            let Work { node, valid, .. } = work.with(&values, &b.vars);
            let (valid, _) = b.by_lane(&[valid, vec![exists]].concat(), lane);
            if repeats == 1 {
                return b.assign(&node.out, &node.value, lane, &valid);
            }
            let version = |b: &mut Self, valid: &[Index]| {
                let (mut body, value) = b.gather(&node.value, (&[repeat], lane), valid);
                let stores = b.assign(&node.out, &value, lane, valid);
                body.extend(b.unrolled(&[repeat], stores));
                body
            };
            // A guard on every load would keep a compiler from sharing their addresses.
            let last = Index::from(repeats - 1);
            let all: Vec<Index> =
                valid.iter().map(|it| it.bound(Side::Low, repeat, &0.into(), &last)).collect();
            match certain_reads(&node.value).len() > 1 && !valid.is_empty() {
                true => {
                    let [whole, edge] = [&[0.into()][..], &valid].map(|valid| version(b, valid));
                    b.choose(&all, whole, edge)
                }
                false => version(b, &valid),
            }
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

    /// A transpose through shared memory. A block writes a square of each operand that lies across
    /// the result by rows, and reads it by columns. An odd pitch avoids bank conflicts.
    pub fn transpose(&mut self, work: &Work) -> Option<Vec<Stmt>> {
        let Node { out, value, axes, .. } = &work.node;
        let along = *self.in_walking_order(out, axes).last()?;
        let across_of = |from: &Access| {
            let far = self.is_global(from) && self.stride_of(&from.offset, along) > 1;
            self.contiguous_axis(from, axes).filter(|_| far)
        };
        let across = certain_reads(value).into_iter().find_map(across_of)?;
        let mut transposed = certain_reads(value);
        transposed.retain(|from| across_of(from) == Some(across));

        let row = self.shape.banks * self.vector_of(transposed[0]).max(4) / 4;
        let sizes = self.square(axes, [across, along], row);
        let fits = |sizes: &[(Var, i64)]| {
            let elements = 2 * product(sizes.iter().map(|(_, size)| *size));
            elements * self.compute.bytes() * transposed.len() as i64 <= self.shared_room()
        };
        let sizes =
            [sizes, self.square(axes, [across, along], row / 2)].into_iter().find(|s| fits(s))?;
        let sides: Vec<String> =
            sizes.iter().rev().take(2).map(|(a, n)| format!("{n} of {}", self.name(*a))).collect();
        let decision = format!("{} pass through shared memory", sides.join(" by "));
        self.reasons.add(
            &work.name,
            "turn",
            decision,
            "an operand lies across the result, and gpu.banks sets the side",
        );

        self.thread(product(sizes.iter().map(|(_, size)| *size)).min(BLOCK_THREADS));
        let (steps, nested) = (product(self.piece_counts(&sizes)), self.is_in_block());
        Some(self.each_step(steps, |b, step| {
            let mut body = Vec::new();
            let pieces = b.pieces(&mut body, &sizes, &step);
            let mut part = work.within(&pieces, &b.vars);
            for from in &transposed {
                body.extend(b.stage_square(&mut part, from, &pieces));
            }
            body.push(Stmt::Barrier);
            body.extend(b.elementwise(&part));
            body.extend(b.barrier_if_more(nested, steps));
            body
        }))
    }

    /// Sizes for `axes`, with `sides` last, that give about `row` by `row` elements. Where a side is
    /// short, the other is longer, and then further axes make up the rest.
    fn square(&self, axes: &[Var], sides: [Var; 2], row: i64) -> Vec<(Var, i64)> {
        let [first, second] = sides.map(|axis| self.extent(axis));
        let area = (row * row).max(1);
        let down = first.min(row.max(power_below(area / second))).max(1);
        let over = second.min(row.max(power_below(area / down))).max(1);
        let (mut sizes, mut left) =
            (vec![(sides[0], down), (sides[1], over)], area / (down * over));
        for axis in axes.iter().rev().filter(|axis| !sides.contains(axis)) {
            let size = power_below(left).min(self.extent(*axis));
            sizes.insert(0, (*axis, size));
            left /= size;
        }
        sizes
    }

    /// Copies what a block reads of `from` to shared memory, and lets `part` read it there.
    fn stage_square(&mut self, part: &mut Work, from: &Access, pieces: &[Piece]) -> Vec<Stmt> {
        let placed = |var| pieces.iter().find(|piece| piece.axis == var).map(Piece::value);
        let from = Access { offset: from.offset.substitute(&placed).simplify(&self.vars), ..*from };
        let axes = self.in_walking_order(&from, &part.node.axes);
        let (mut offset, mut len) = (Index::default(), 1);
        for axis in axes.iter().rev() {
            offset = offset + Index::from(*axis) * len;
            len *= if len == 1 { self.extent(*axis) | 1 } else { self.extent(*axis) };
        }
        let name = format!("{}_square", self.buffer(from.buffer).name);
        let out = Access { buffer: self.shared(&name, self.compute, len), offset };
        part.node.value =
            part.node.value.map_reads(&mut |at| read(if *at == from { &out } else { at }));
        let node = Node { out, axes, fold: None, value: read(&from) };
        self.elementwise(&Work { name, node, valid: part.valid.clone() })
    }
}
