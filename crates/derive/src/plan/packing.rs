//! Packing, as in BLIS: which operands of a fold are copied into a layout that suits its tile.

use rhocast_algebra::index::product;
use rhocast_algebra::{Expr, Var};
use rhocast_onf::Access;

use super::{Packing, Planner, Sizes, Tile, is_vector_access};
use crate::graph::has_acc;
use crate::target::ceil_div;

/// Packing pays after this many passes over a bad layout.
const PASSES_IF_BAD: i64 = 2;
/// And after this many over one that is merely not consecutive.
const PASSES_IF_FAIR: i64 = 12;
/// Rows up to this many cache lines apart are followed by the hardware's prefetcher.
const NEAR_LINES: i64 = 16;

/// A part of a fold's term that changes along only one side of the tile, or a single read.
pub(super) struct Operand<'a> {
    pub expr: &'a Expr<Access>,
    /// Its largest read.
    pub read: &'a Access,
    /// The axes that it uses, the most contiguous first.
    pub axes: Vec<Var>,
    /// Whether it changes along the lanes. The others are broadcast.
    pub vector: bool,
}

impl Operand<'_> {
    /// The free axes that lie inside all axes of the fold.
    pub fn row(&self, planner: &Planner) -> Vec<Var> {
        self.axes.iter().copied().take_while(|axis| planner.job.axes.contains(axis)).collect()
    }
}

impl<'a> Planner<'a> {
    /// The operands of the fold, the largest first.
    pub(super) fn operands(&self, tile: &Tile) -> Vec<Operand<'a>> {
        let sides: Vec<Var> = tile.counts.keys().copied().chain(tile.lane).collect();
        let mut operands: Vec<Operand> = Vec::new();
        let mut pending = vec![self.job.inner()];
        while let Some(expr) = pending.pop() {
            let one_sided = !has_acc(expr) && !sides.iter().all(|axis| expr.uses(*axis));
            if !one_sided && !matches!(expr, Expr::Read(_) | Expr::Guard(..)) {
                pending.extend(expr.operands());
            } else if let Some(read) =
                self.largest(expr).filter(|_| operands.iter().all(|known| known.expr != expr))
            {
                let mut axes = self.stream(read);
                axes.extend(self.axes_of(expr).into_iter().filter(|axis| !read.offset.uses(*axis)));
                operands.push(Operand {
                    expr,
                    read,
                    axes,
                    vector: tile.lane.is_some_and(|lane| expr.uses(lane)),
                });
            }
        }
        operands.retain(|operand| !operand.axes.is_empty());
        operands.sort_by_key(|operand| std::cmp::Reverse(self.volume(&operand.axes)));
        operands
    }

    /// How many tiles of a block read each element of an operand.
    pub(super) fn passes(&self, operand: &Operand, tile: &Tile, block: &Sizes) -> i64 {
        let others = self.job.axes.iter().filter(|axis| !operand.axes.contains(axis));
        product(others.map(|axis| ceil_div(block[axis], tile.count(*axis))))
    }

    /// The packing of an operand, and the reason for it, if `passes` tiles repay it.
    pub(super) fn packing_of(
        &self,
        operand: &Operand,
        tile: &Tile,
        passes: i64,
    ) -> Option<(Packing, String)> {
        let target = self.target;
        let lane = tile.lane?;
        let read = operand.read;
        let stride = |axis: Var| read.offset.stride(axis).map_or(i64::MAX, i64::saturating_abs);
        let row =
            tile.counts.keys().copied().find(|axis| *axis != lane && operand.axes.contains(axis));
        let stepped = self.job.fold_axes().into_iter().rfind(|axis| operand.axes.contains(axis));
        // How far one step of the fold moves, taking a short innermost axis with the one around it.
        let long = self
            .job
            .fold_axes()
            .into_iter()
            .rfind(|a| operand.axes.contains(a) && self.extents[a] > 4);
        let pitch = long.or(stepped).map_or(0, stride);
        let along = match (operand.vector, row) {
            (true, _) => lane,
            (false, Some(row))
                if stride(row) <= 2
                    || stepped.is_none_or(|axis| self.extents[&axis] < target.lanes) =>
            {
                row
            }
            (false, _) => stepped?,
        };
        let pack =
            |because: String| Some((Packing { operand: operand.expr.clone(), along }, because));

        if operand.vector
            && !operand.expr.reads().iter().all(|read| is_vector_access(&read.offset, lane))
        {
            let worth = passes > 1 || self.transposable_axis(read, lane).is_some();
            return pack(format!("it is not contiguous along {}", self.name(lane)))
                .filter(|_| worth);
        }
        // Each step would fetch a line of its own, which is gone before the next tile wants the rest of it.
        let wastes_lines = |row: &Var| {
            stride(*row) == 1
                && tile.count(*row) < target.line.min(self.extents[row])
                && pitch > NEAR_LINES * target.line
        };
        if !operand.vector
            && self.exceeds_l2(read)
            && self.job.stranded_axis().is_none()
            && row.filter(wastes_lines).is_some()
        {
            return pack(format!(
                "tiles read it in steps of {}, a fraction of a cache line at a time",
                target.show(pitch)
            ));
        }
        if passes < PASSES_IF_BAD || self.job.stranded_axis().is_some() {
            return None;
        }
        if !matches!(operand.expr, Expr::Read(_))
            || self.buffer(read).dtype != self.buffer(read).dtype.held_as(target.compute)
        {
            return pack(format!("{passes} tiles would each compute or convert it"));
        }
        let span =
            operand.axes.iter().map(|axis| stride(*axis).saturating_mul(self.extents[axis] - 1));
        let span = span.fold(1, i64::saturating_add);
        if span <= target.l1 / 2 {
            return None;
        }
        // Packing overlapping windows stores each element many times.
        let windows = self.volume(&operand.axes) / 2 > span;
        if pitch > NEAR_LINES * target.line && (operand.vector || !windows) {
            return pack(format!("{passes} tiles read it in steps of {}", target.show(pitch)));
        }
        if let Some(row) =
            row.filter(|row| tile.count(*row) > target.rows_without_conflict(stride(*row)))
        {
            let ways = target.first_cache().ways;
            let because = format!(
                "{} rows of it fall in one set, and cache.L1.ways is {ways}",
                tile.count(row)
            );
            return pack(because).filter(|_| stride(row) >= target.line);
        }
        let consecutive =
            if operand.vector { pitch <= tile.count(lane) } else { pitch < target.line };
        let fair = consecutive
            || passes < PASSES_IF_FAIR
            || self.is_private(read)
            || (windows && !operand.vector);
        pack(format!("{passes} tiles read it, and not at consecutive addresses")).filter(|_| !fair)
    }
}
