//! A product without shared memory: each thread has a register pack, and loads its own operands.

use rhocast_algebra::dnf::{Fold, FoldAxis};
use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};

use super::build::{BLOCK_THREADS, Builder, power_below, read, store};
use super::elementwise::WRITTEN_OPERATIONS;
use super::runs::{Runs, registers_per_sum};
use super::sides::Sides;
use super::work::Work;
use crate::graph::with_acc;
use crate::target::{ceil_div, operations};

/// The most rows of a thread. With a vector of four, twelve loaded elements feed 32 operations.
const MOST_ROWS: i64 = 8;

impl Builder<'_> {
    pub fn pack(&mut self, work: &Work, fold: &Fold<Access>) -> Option<Vec<Stmt>> {
        let is_alone = self.shape.block_shared == 0 && !self.is_in_block();
        let may_pack = self.freedom.derived && !self.freedom.single_row;
        (is_alone && may_pack && fold.order.strands == 1 && self.is_product(work)).then_some(())?;
        let sides = Sides::of(self, work, fold);
        let (row, column) = (sides.rows.last()?.0, sides.columns.last()?.0);
        let is_free = |axis: Var| work.node.bounds().all(|bound| !bound.uses(axis));
        is_free(row).then_some(())?;

        let width = match is_free(column) {
            true => self.widest_for(column, &[&fold.step], &[]).min(4 / self.words()),
            false => 1,
        };
        let cost = operations(&fold.step).max(operations(&work.node.value) / 2).max(1);
        let spare = work.node.elements(&self.vars) / width / (self.shape.cores * self.shape.lanes);
        let limits = [MOST_ROWS, self.extent(row), WRITTEN_OPERATIONS / (width * cost), spare];
        let rows = power_below(limits.into_iter().min()?);
        (rows > 1).then_some(())?;
        self.keeps(
            (registers_per_sum(fold) * rows * width + rows + width) * self.words()
                + self.registers_for(&work.node.value, 1),
        );
        let (down, over) = (self.name(row), self.name(column));
        self.reasons.add(
            &work.name,
            "pack",
            format!("a thread has {rows} of {down} by {width} of {over}"),
            "threads share no memory, so operands are reused in registers, while each core has a warp",
        );

        let packs = self.counter(format!("{down}_pack"), ceil_div(self.extent(row), rows));
        let (own, lane) = (self.counter(down, rows), self.counter("lane", width));
        let others = work.node.axes.iter().copied().filter(|axis| ![row, column].contains(axis));
        let axes: Vec<Var> = others.chain([packs, column]).collect();
        let items = self.count(&axes) / width;
        let threads = self.threads_for(ceil_div(items, self.shape.cores).min(BLOCK_THREADS));
        let thread = self.thread(threads);
        Some(self.each_step(ceil_div(items, threads), |b, step| {
            let mut body = Vec::new();
            let item = b.named(&mut body, "item", step * threads + thread);
            let (values, exists) = b.item_values(&axes, &item, lane);
            let (last, at) = (b.vars[row].max, Index::from(packs) * rows + own);
            // Rows past the end repeat the last one, and are not stored.
            let in_row = |at: Index| work.with(&[(row, at)], &b.vars).with(&values, &b.vars).node;
            let (folded, stored) = (in_row(at.clone().lesser(last)), in_row(at.clone()));
            let placed = by_pairs(&values);
            let is_row = (-at + last).substitute(&placed);
            let Some(fold) = &folded.fold else { return body };

            let sums = b.registers(format!("{}_acc", work.name), &[own, lane]);
            let mut all = b.start(&sums, &[own, lane], fold.op.identity());
            let step = with_acc(&fold.step, &read(&sums));
            let runs = Runs::new(b, fold, &sums, &[own, lane]);
            let terms = b.packed_terms(&fold.axes, &step, (&sums, &runs), [own, lane]);
            all.extend([runs.start, terms, runs.finish].concat());
            let stores = b.fill(&stored.out, &with_acc(&stored.value, &read(&sums)), lane);
            all.extend(b.unrolled(&[own], b.when(&[is_row], stores)));
            body.extend(b.when(&[exists], all));
            body
        }))
    }

    fn packed_terms(
        &mut self,
        axes: &[FoldAxis],
        step: &Expr<Access>,
        (sums, runs): (&Access, &Runs),
        [own, lane]: [Var; 2],
    ) -> Vec<Stmt> {
        runs.each(self, axes, |b, axes| {
            let [FoldAxis { var, start, stop }, inner @ ..] = axes else {
                let (mut body, step) = b.gather(step, (&[own], lane), &[]);
                body.extend(b.unrolled(&[own, lane], store(sums, step)));
                return body;
            };
            b.serial(b.name(*var), (start.clone(), stop.clone()), |b, at| {
                let inner = FoldAxis::all_with(inner, *var, &at);
                b.packed_terms(&inner, &b.put(step, *var, &at), (sums, runs), [own, lane])
            })
        })
    }
}
