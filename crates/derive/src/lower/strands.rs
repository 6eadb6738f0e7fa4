//! A tile of a fold with strands: each lane is an accumulator, and a tree joins them at the end.

use rhocast_algebra::dnf::Fold;
use rhocast_algebra::index::{by_pairs, product};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, Stmt};

use super::build::{Builder, alloc, at, lanes, unrolled};
use super::interior::{choice, versions};
use super::nest::Nest;
use super::prefetch::{FoldLoop, paced};
use super::tile::{Cell, Cells, Grid};
use crate::graph::with_acc;
use crate::plan::{Job, Plan, usual_stride};
use crate::target::{ceil_div, operations};

/// From this many results in a tile, joining their strands together takes fewer instructions.
const JOINED_TOGETHER: i64 = 4;

impl Nest {
    pub fn stranded(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        cells: &Cells,
        fold: &Fold<Access>,
    ) -> Vec<Stmt> {
        let Some((axis, outer)) = fold.axes.split_last() else { return Vec::new() };
        let (strands, width) = (fold.order.strands, plan.tile.width);
        let round =
            builder.counter(axis.var, "_round", builder.vars.extent(axis.var) / strands + 2);
        let starts =
            |index: &Index| index.substitute(&|var| cells.get(&var).map(|cell| cell.start.clone()));
        let mut with_strands = cells.clone();
        let start = starts(&axis.start) + Index::from(round) * strands;
        with_strands.insert(axis.var, Cell { start, count: strands });
        let mut grid = Grid::new(builder, &with_strands, Some(axis.var), width);
        // Rows share what they load within one vector of strands, so that loop goes outermost.
        grid.loops.sort_by_key(|(var, _)| *var != grid.vector);

        let acc = at(
            builder.registers("acc", builder.accumulated(Some(fold)), grid.registers(), width),
            grid.slot(),
        );
        let held = Expr::Read(acc.clone());
        let step = with_acc(&grid.place_expr(&fold.step, builder), &held);
        let terms = starts(&(axis.stop.clone() - &axis.start)).greater(0).simplify(&builder.vars);
        let rounds = terms.div_floor(strands).simplify(&builder.vars);
        // Guards along the strands are decided round by round.
        let terms_alone = Job { value: Expr::Acc, fold: Some(fold.clone()), ..self.job.clone() };
        let mut versions = versions(&terms_alone, (&with_strands, None), &builder.vars);
        versions.retain(|(_, all)| all.iter().any(|it| it.uses(round)));
        let whole = choice(&terms_alone, versions, builder, |builder, job| {
            grid.each(builder, &acc, &with_acc(&grid.place_expr(job.inner(), builder), &held))
        });
        let common = FoldLoop {
            var: round,
            start: &0.into(),
            stop: &rounds,
            longest: rounds.range(&builder.vars).1.max(1),
            times: 1,
            operations: Some(grid.registers() * (operations(&step) + 2)),
        };
        let prefetches = if outer.is_empty() { &self.prefetches[..] } else { &[] };
        let mut body = paced(prefetches, common, whole, builder);

        let left = terms.modulo(strands).simplify(&builder.vars);
        let has_term = left.clone() - 1 - Index::from(grid.vector) * width - grid.lane;
        let last = step.substitute(&|var| (var == round).then(|| rounds.clone()), &builder.vars);
        let tail = grid.each(builder, &acc, &Expr::guard(vec![has_term], last, held));
        body.extend(builder.branch(&[left - 1], tail, Vec::new()));
        for axis in outer.iter().rev() {
            body = builder.serial(axis.var, &starts(&axis.start), &starts(&axis.stop), body);
        }

        let start = grid.each(builder, &acc, &fold.op.start());
        let join = if width > 1 && product(cells.values().map(|cell| cell.count)) >= JOINED_TOGETHER
        {
            self.join_together(builder, plan, cells, (&grid, &acc), fold)
        } else {
            let join = self.join(builder, &grid, &acc, fold);
            grid.around(Some(grid.vector), builder, join)
        };
        alloc(&[acc.buffer], [start, body, join].concat())
    }

    /// Halves the strands of all results at once. Each round packs what is left into whole vectors,
    /// so the results end side by side, and the epilogue has lanes.
    fn join_together(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        cells: &Cells,
        (grid, acc): (&Grid, &Access),
        fold: &Fold<Access>,
    ) -> Vec<Stmt> {
        let width = grid.width;
        // Results are numbered as they lie in memory. These axes go from the innermost outward.
        let mut axes: Vec<(Var, i64)> =
            cells.iter().map(|(axis, cell)| (*axis, cell.count)).collect();
        axes.retain(|(_, count)| *count > 1);
        axes.sort_by_key(|(axis, _)| usual_stride(&self.job.out.offset, *axis).unsigned_abs());
        let results = product(axes.iter().map(|(_, count)| *count));
        let accumulator = |mut result: Index, strand: Index| {
            let mut offset = acc
                .offset
                .with(grid.vector, &strand.div_floor(width))
                .with(grid.lane, &strand.modulo(width));
            for (axis, count) in &axes {
                offset = offset.with(grid.rows[axis], &result.modulo(*count));
                result = result.div_floor(*count);
            }
            at(acc.buffer, offset)
        };

        let (mut buffers, mut body) = (Vec::new(), Vec::new());
        let mut half = fold.order.strands / 2;
        while half > 0 {
            let count = ceil_div(results * half, width);
            let (vector, lane) =
                (builder.vars.add("v", 0, count - 1), builder.vars.add("l", 0, width - 1));
            let slot = Index::from(vector) * width + lane;
            let number = slot.clone().lesser(results * half - 1);
            let (result, strand) = (number.div_floor(half), number.modulo(half));
            let [high, low] = [strand.clone() + half, strand].map(|strand| {
                Expr::Read(match buffers.last() {
                    None => accumulator(result.clone(), strand),
                    Some(before) => at(*before, result.clone() * (2 * half) + strand),
                })
            });
            let to =
                at(builder.registers("half", builder.accumulated(Some(fold)), count, width), slot);
            let store = builder.store(&to, &Expr::binary(fold.op.binary(), high, low), false);
            body.extend(unrolled(vector, count, &builder.vars, lanes(lane, width, width, store)));
            buffers.push(to.buffer);
            half /= 2;
        }

        let last = Grid::new(builder, cells, Some(axes[0].0), width);
        let within = |axis: &Var| match last.rows.get(axis) {
            Some(row) => Index::from(*row),
            None => Index::from(last.vector) * width + last.lane,
        };
        let number = axes
            .iter()
            .rev()
            .fold(Index::from(0), |number, (axis, count)| number * *count + within(axis));
        let folded = Expr::Read(at(buffers[buffers.len() - 1], number.lesser(results - 1)));
        let value = with_acc(&last.place_expr(&self.job.value, builder), &folded);
        body.extend(self.store(builder, plan, &last, &value));
        alloc(&buffers, body)
    }

    /// Halves the strands of one result until one is left, and stores the result.
    fn join(
        &self,
        builder: &mut Builder,
        grid: &Grid,
        acc: &Access,
        fold: &Fold<Access>,
    ) -> Vec<Stmt> {
        let (mut buffers, mut body) = (Vec::new(), Vec::new());
        // Strand `width·vector + lane` of the current level.
        let mut from = (acc.clone(), grid.vector, grid.lane, grid.width);
        let strand = |(access, vector, lane, width): &(Access, _, _, i64), number: Index| {
            let parts = [(*vector, number.div_floor(*width)), (*lane, number.modulo(*width))];
            Expr::Read(at(access.buffer, access.offset.substitute(&by_pairs(&parts))))
        };
        let mut half = fold.order.strands / 2;
        while half > 0 {
            let width = grid.width.min(half);
            let (vector, lane) =
                (builder.vars.add("v", 0, half / width - 1), builder.vars.add("l", 0, width - 1));
            let number = Index::from(vector) * width + lane;
            let to = at(
                builder.registers("half", builder.accumulated(Some(fold)), half / width, width),
                &number,
            );
            let joined = Expr::binary(
                fold.op.binary(),
                strand(&from, number.clone() + half),
                strand(&from, number),
            );
            let store = lanes(lane, width, width, builder.store(&to, &joined, false));
            body.extend(unrolled(vector, half / width, &builder.vars, store));
            buffers.push(to.buffer);
            from = (to, vector, lane, width);
            half /= 2;
        }
        let value = with_acc(&grid.place_expr(&self.job.value, builder), &strand(&from, 0.into()));
        body.push(builder.store(&grid.place_access(&self.job.out), &value, false));
        alloc(&buffers, body)
    }
}
