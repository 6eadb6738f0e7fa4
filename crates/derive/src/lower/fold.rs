//! A tile of a serial fold: every lane of every register is one result, and takes its terms in order.

use rhocast_algebra::dnf::{Fold, FoldAxis, FoldOp};
use rhocast_algebra::index::{Side, product};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, Stmt};

use super::build::{Builder, alloc, at};
use super::nest::{Ends, Nest};
use super::prefetch::{FoldLoop, paced};
use super::tile::{Cells, Grid, over_cells};
use crate::graph::with_acc;
use crate::plan::{MOST_OPERATIONS, Plan, SHORT_STEPS, distinct_reads, slides};
use crate::target::operations;

/// An axis with up to this many steps is too short to be cut into strips.
const UNSTRIPPED_STEPS: i64 = 5;
/// Loops that are not written out take as many steps at a time as make this many operations, to repay their counting.
const LOOP_OPERATIONS: i64 = 48;

#[derive(Clone)]
struct Steps<'a> {
    nest: &'a Nest,
    /// The axis whose loop is cut into strips, to prefetch between them.
    stripped: Option<Var>,
    /// Whether this is a whole tile, and not a tail.
    whole: bool,
    cells: &'a Cells,
    grid: &'a Grid,
    acc: &'a Access,
    /// The placed step.
    step: &'a Expr<Access>,
    /// The runs of the block, if it has several.
    runs: Option<&'a Runs>,
}

/// Runs that a tile takes one after another.
struct Runs {
    axis: Var,
    steps: i64,
    /// What starts one, and what joins it to those before it.
    start: Vec<Stmt>,
    join: Vec<Stmt>,
}

impl Nest {
    pub fn serial_fold(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        cells: &Cells,
        fold: &Fold<Access>,
    ) -> Vec<Stmt> {
        let grid = Grid::new(builder, cells, plan.tile.lane, plan.tile.width);
        let acc = at(
            builder.registers("acc", builder.accumulated(Some(fold)), grid.registers(), grid.width),
            grid.slot(),
        );
        let held = Expr::Read(acc.clone());
        let [step, value] = [&fold.step, &self.job.value]
            .map(|expr| with_acc(&grid.place_expr(expr, builder), &held));

        let stored = grid.masked(Expr::Read(grid.place_access(&self.job.out)), builder);
        let finish = self.store(builder, plan, &grid, &value);
        let end = match self.job.value {
            Expr::Acc => finish,
            _ => {
                let keep = self.store(builder, plan, &grid, &held);
                builder.branch(&self.ends.last, finish, keep)
            }
        };
        let stripped = self
            .job
            .fold_axes()
            .into_iter()
            .find(|axis| self.spans[axis].longest() > UNSTRIPPED_STEPS);
        let whole = cells.iter().all(|(axis, cell)| cell.count == plan.tile.count(*axis));
        let (grid, step) = (&grid, &step);
        let steps = Steps { nest: self, stripped, whole, cells, step, grid, acc: &acc, runs: None };
        let body = match fold.runs().next() {
            // A later block goes on from what the earlier ones stored, so blocks never change the sum.
            None => {
                let start = steps.resume(builder, &acc, fold.op, (&self.ends, &stored));
                [start, steps.over(builder, &fold.axes, &[]).0, end].concat()
            }
            Some((axis, run)) => {
                let outer =
                    fold.axes[..run.axis].iter().map(|axis| self.spans[&axis.var].longest());
                match product(outer) > 1 || self.spans[&axis].longest() > run.steps {
                    true => {
                        [steps.of_runs(builder, fold, (axis, run.steps), &stored), end].concat()
                    }
                    false => steps.of_one_run(builder, fold, &stored, end),
                }
            }
        };
        alloc(&[acc.buffer], body)
    }
}

impl Steps<'_> {
    /// Sets `to` to the identity in the first block, and to what is `kept` in a later one.
    fn resume(
        &self,
        builder: &Builder,
        to: &Access,
        op: FoldOp,
        (ends, kept): (&Ends, &Expr<Access>),
    ) -> Vec<Stmt> {
        let [start, resume] = [&op.start(), kept].map(|value| self.grid.each(builder, to, value));
        builder.branch(&ends.first, start, resume)
    }

    /// A block that lies within one run. Where it ends that, the run joins the `stored` total.
    fn of_one_run(
        &self,
        builder: &mut Builder,
        fold: &Fold<Access>,
        stored: &Expr<Access>,
        end: Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (grid, acc, held) = (self.grid, self.acc, Expr::Read(self.acc.clone()));
        let identity = fold.op.start();
        let [first, later] = [&identity, stored].map(|total| {
            grid.each(builder, acc, &Expr::binary(fold.op.binary(), held.clone(), total.clone()))
        });
        let end = [builder.branch(&self.nest.ends.first, first, later), end].concat();
        let terms = self.over(builder, &fold.axes, &[]).0;
        let Some((waiting, ends)) = &self.nest.run else {
            return [grid.each(builder, acc, &identity), terms, end].concat();
        };
        let waiting = grid.place_access(waiting);
        let kept = grid.masked(Expr::Read(waiting.clone()), builder);
        let keep = grid.store(builder, &waiting, &held, true, false);
        let start = self.resume(builder, acc, fold.op, (ends, &kept));
        [start, terms, builder.branch(&ends.last, end, keep)].concat()
    }

    /// A block of whole runs, with so many steps of an axis. Their total waits in L1.
    fn of_runs(
        &self,
        builder: &mut Builder,
        fold: &Fold<Access>,
        (axis, steps): (Var, i64),
        stored: &Expr<Access>,
    ) -> Vec<Stmt> {
        let (grid, acc) = (self.grid, self.acc);
        let total = at(
            builder.private(
                "total".into(),
                builder.accumulated(Some(fold)),
                grid.registers() * grid.width,
            ),
            grid.slot(),
        );
        let [held, joined] = [acc, &total].map(|access| Expr::Read(access.clone()));
        let start = grid.each(builder, acc, &fold.op.start());
        let join =
            grid.each(builder, &total, &Expr::binary(fold.op.binary(), held, joined.clone()));
        let runs = Steps { runs: Some(&Runs { axis, steps, start, join }), ..self.clone() };
        let terms = runs.over(builder, &fold.axes, &[]).0;
        let start = self.resume(builder, &total, fold.op, (&self.nest.ends, stored));
        [start, terms, grid.each(builder, acc, &joined)].concat()
    }

    /// The loop over those runs that hold some of `from..to` of the first of `axes`.
    fn each_run(
        &self,
        builder: &mut Builder,
        runs: &Runs,
        (from, to): (Index, Index),
        (axes, mask): (&[FoldAxis], &[Index]),
    ) -> Vec<Stmt> {
        let (mut nest, span) = (self.nest.clone(), &self.nest.spans[&runs.axis]);
        let count = span.most_pieces(runs.steps);
        let number = builder.counter(runs.axis, "_run", count);
        nest.spans.insert(runs.axis, span.piece(&number.into(), runs.steps, &builder.vars));
        if self.stripped.is_some_and(|var| axes.iter().any(|axis| axis.var == var)) {
            nest.enter(number, count);
        }
        let terms = Steps { nest: &nest, runs: None, ..self.clone() }.over(builder, axes, mask).0;
        let [from, to] = [from, to].map(|end| end - &span.start);
        let body = [runs.start.clone(), terms, runs.join.clone()].concat();
        builder.serial(number, &from.div_floor(runs.steps), &to.div_ceil(runs.steps), body)
    }

    /// The loops over `axes`, where a result takes a term only if no index of `mask` is negative.
    /// With them comes their count of operations, if they are straight-line code.
    fn over(
        &self,
        builder: &mut Builder,
        axes: &[FoldAxis],
        mask: &[Index],
    ) -> (Vec<Stmt>, Option<i64>) {
        let Some((axis, inner)) = axes.split_first() else { return self.step(builder, mask) };
        let span = &self.nest.spans[&axis.var];
        let (first, end) = (span.start.clone(), span.start.clone() + &span.len);
        let vars = &builder.vars;
        let bound = |index: &Index, side| over_cells(index, side, self.cells).simplify(vars);
        let (earliest, latest) = (bound(&axis.start, Side::Low), bound(&axis.start, Side::High));
        let (soonest, last) = (bound(&axis.stop, Side::Low), bound(&axis.stop, Side::High));
        let [from, start] =
            [&earliest, &latest].map(|index| index.clone().greater(&first).simplify(vars));
        let [stop, to] = [&soonest, &last].map(|index| index.clone().lesser(&end).simplify(vars));

        if let Some(runs) = self.runs.filter(|runs| runs.axis == axis.var) {
            return (self.each_run(builder, runs, (from, to), (axes, mask)), None);
        }

        // The terms that all results of the tile have need no mask. Those before and after them do.
        let (body, size) = self.over(builder, inner, mask);
        let size = size.filter(|_| !self.spills_registers(axis.var, builder));
        let steps =
            (stop.clone() - &start).as_constant().filter(|steps| (1..=SHORT_STEPS).contains(steps));
        let written_out = steps
            .zip(size)
            .map(|(steps, size)| steps * size)
            .filter(|size| *size <= MOST_OPERATIONS);
        let times = match (written_out, size.filter(|_| self.whole)) {
            (Some(_), _) => steps.unwrap_or(1),
            (None, Some(size)) => 1 << (LOOP_OPERATIONS / size).clamp(1, 4).ilog2(),
            (None, None) => 1,
        };
        let prefetches =
            if self.stripped == Some(axis.var) { &self.nest.prefetches[..] } else { &[] };
        let (var, longest) = (axis.var, span.longest());
        let common = FoldLoop { var, start: &start, stop: &stop, longest, times, operations: size };
        let common = paced(prefetches, common, body, builder);
        let [after_start, before_stop] =
            axis.within(&axis.var.into()).map(|end| self.grid.place(&end));
        let mut ragged = |from: &Index, to: &Index, own: &[Index]| {
            let body = self.over(builder, inner, &[mask, own].concat()).0;
            builder.serial(axis.var, from, to, body)
        };
        let mut loops = Vec::new();
        if earliest != latest {
            loops.extend(ragged(
                &from,
                &start.clone().lesser(&to),
                &[after_start, before_stop.clone()],
            ));
        }
        loops.extend(common);
        if soonest != last {
            loops.extend(ragged(&start.greater(stop), &to, &[before_stop]));
        }
        (loops, written_out.filter(|_| earliest == latest && soonest == last))
    }

    /// Whether unrolling `axis` keeps more loads live than the spare registers hold, and so spills.
    fn spills_registers(&self, axis: Var, builder: &Builder) -> bool {
        let grid = self.grid;
        let vectors = builder.vars.extent(grid.vector);
        let mut kept = 0;
        for (row, count) in
            grid.loops.iter().filter(|(var, count)| *var != grid.vector && *count > 1)
        {
            let each = distinct_reads(self.step).into_iter().map(|read| {
                let wide = if read.offset.uses(grid.vector) { vectors } else { 1 };
                match read.buffer == self.acc.buffer {
                    true => (0, 0),
                    false if slides(read, *row, axis) => ((count - 1) * wide, 0),
                    false => (0, wide),
                }
            });
            let (waiting, others) = each.fold((0, 0), |(a, b), (c, d)| (a + c, b + d));
            kept = kept.max(if waiting > 0 { waiting + others + 1 } else { 0 });
        }
        kept > 0 && grid.registers() + kept > builder.target.shape.registers
    }

    fn step(&self, builder: &Builder, mask: &[Index]) -> (Vec<Stmt>, Option<i64>) {
        let step = match mask {
            [] => self.grid.masked(self.step.clone(), builder),
            _ => {
                let all =
                    mask.iter().flat_map(Index::affine_parts).chain(self.grid.in_use()).collect();
                Expr::guard(all, self.step.clone(), Expr::Read(self.acc.clone()))
            }
        };
        let body = self.grid.each(builder, self.acc, &step);
        (body, Some(self.grid.registers() * operations(self.step)).filter(|_| mask.is_empty()))
    }
}
