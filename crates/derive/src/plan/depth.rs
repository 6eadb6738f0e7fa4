//! The block of a fold (BLIS's KC): the steps that a tile takes before it stores its accumulators.

use rhocast_algebra::dnf::{FoldAxis, Run};
use rhocast_algebra::index::product;

use super::packing::Operand;
use super::{Note, Planner, Sizes, Tile, is_vector_access, slides};
use crate::pins;
use crate::target::{ceil_div, round_up};

/// With fewer steps than this, loading and storing the accumulators takes noticeable time.
const FEWEST_STEPS: i64 = 32;
/// With this many, that takes about a hundredth of it.
const REPAYING_STEPS: i64 = 256;
/// A block of a fold may have this many steps, where it needs them to use whole lines.
const DEEPEST_STEPS: i64 = 2048;

impl Planner<'_> {
    /// The steps of each fold axis that a tile takes before it stores its accumulators.
    pub(super) fn fold_block(
        &self,
        operands: &[Operand],
        streamed: Option<&Operand>,
        tile: &Tile,
        notes: &mut Vec<Note>,
    ) -> (Sizes, String) {
        let target = self.target;
        let axes = self.job.fold_axes();
        let stepping =
            operands.iter().filter(|operand| axes.iter().any(|axis| operand.axes.contains(axis)));
        let per_step: i64 = stepping.map(|operand| self.read_each_step(operand, tile)).sum();
        let (mut steps, because) = match (
            tile.lane.filter(|lane| self.job.axes.contains(lane)),
            streamed,
        ) {
            (None, _) => (i64::MAX, String::new()),
            (Some(lane), Some(main)) if is_vector_access(&main.read.offset, lane) => {
                let row = self.volume(&main.row(self));
                let one_tile = self.extents[&lane] <= tile.count(lane);
                let rows = if one_tile {
                    i64::MAX
                } else {
                    (target.l1 / 2 / row).max(target.first_cache().ways)
                };
                (
                    rows,
                    format!("whole rows take half of {}, or one for each of its ways", self.l1()),
                )
            }
            _ => {
                let in_place = self.read_in_place(operands, tile);
                let per_step = in_place.unwrap_or(per_step).max(1);
                let (steps, each) = ((target.l1 * 3 / 4 / per_step).max(1), target.show(per_step));
                let repaying = REPAYING_STEPS.min(target.l2 / 4 / per_step);
                // A window's lines, and rows that are read in place, are shared through L1.
                if steps < repaying
                    && in_place.is_none()
                    && axes.last().is_some_and(|axis| self.extents[axis] > target.line)
                {
                    let because = format!(
                        "fewer would not repay storing the accumulators, and at {each} a step they take at most 1/4 of {}",
                        self.l2()
                    );
                    (repaying, because)
                } else {
                    (
                        steps,
                        format!("tiles read {each} a step, and that takes 3/4 of {}", self.l1()),
                    )
                }
            }
        };
        let reuses = streamed.is_none()
            && operands.iter().any(|o| o.vector && self.passes(o, tile, &self.extents) > 1);
        if let Some(pin) = target.pins.block.filter(|_| reuses) {
            steps = pin;
            notes.push(pins::note(format!("block={pin}")));
        }
        let (mut depth, mut inside) = (Sizes::new(), 1i64);
        for axis in axes.into_iter().rev() {
            let extent = self.extents[&axis];
            // An operand along an outer axis would use only a fraction of each line per block.
            let lies_along =
                |operand: &Operand| operand.axes[0] == axis && self.exceeds_l2(operand.read);
            if inside > 1
                && inside <= DEEPEST_STEPS / target.line
                && operands.iter().any(lies_along)
            {
                steps = steps.max(target.line);
            }
            // Storing the accumulators for a sliver costs more than overfilling the cache a little.
            let whole = steps > 0 && extent - extent / 3 <= steps;
            depth.insert(axis, if whole { extent } else { evenly(extent, steps, target.line) });
            steps = if whole { steps / extent } else { 0 };
            inside = if whole { inside.saturating_mul(extent) } else { i64::MAX };
        }
        (depth, because)
    }

    /// Makes each block whole runs of the fold, or a part of one. For the latter, it gives the run.
    pub(super) fn fit_runs(&self, depth: &mut Sizes) -> Option<Sizes> {
        let (fold, line) = (self.job.fold.as_ref()?, self.target.line);
        let (var, run) = fold.runs().next()?;
        let (steps, extent) = (depth[&var], self.extents[&var]);
        let is_whole = |axis: &FoldAxis| depth[&axis.var] == self.extents[&axis.var];
        if fold.axes[run.axis + 1..].iter().all(is_whole) {
            // As above, a whole run may overfill the cache a little.
            if steps == extent || run.steps - run.steps / 3 <= steps {
                let runs =
                    if steps == extent { extent } else { (steps / run.steps).max(1) * run.steps };
                depth.insert(var, runs.min(extent));
                return None;
            }
            depth.insert(var, evenly(run.steps, steps, line));
        }
        Some(self.run_block(&run))
    }

    /// The block that is one run.
    pub(super) fn run_block(&self, run: &Run) -> Sizes {
        let (mut block, axes) = (self.extents.clone(), self.job.fold_axes());
        block.extend(axes[..run.axis].iter().map(|axis| (*axis, 1)));
        block.insert(axes[run.axis], run.steps.min(self.extents[&axes[run.axis]]));
        block
    }

    /// The elements of an operand that one step of a tile brings into L1, on average.
    fn read_each_step(&self, operand: &Operand, tile: &Tile) -> i64 {
        let (line, offset) = (self.target.line, &operand.read.offset);
        let elements = product(operand.axes.iter().map(|axis| tile.count(*axis)));
        // Each row of a window takes a line, however short it is, unless the tile's rows share that.
        let innermost = self.job.fold_axes().last().copied().filter(|axis| offset.uses(*axis));
        let window = innermost.filter(|axis| {
            self.job
                .axes
                .iter()
                .any(|free| tile.count(*free) == 1 && slides(operand.read, *free, *axis))
        });
        elements * window.map_or(1, |axis| (line / self.extents[&axis]).max(1))
    }

    /// The elements that a step brings into L1, where the vector operand is read in place and its
    /// rows are so short that all tiles can share them there.
    fn read_in_place(&self, operands: &[Operand], tile: &Tile) -> Option<i64> {
        let main = operands.iter().find(|operand| operand.vector)?;
        let row = self.volume(&main.row(self));
        let passes = self.passes(main, tile, &self.extents);
        let lies_by_rows = |operand: &&Operand| !operand.vector && !operand.row(self).is_empty();
        let per_step =
            row + self.target.line * (1 + operands.iter().filter(lies_by_rows).count() as i64) / 2;
        let in_place = passes > 1
            && row > tile.count(tile.lane?)
            && self.packing_of(main, tile, passes).is_none();
        (in_place && per_step * FEWEST_STEPS <= self.target.l1 * 3 / 4).then_some(per_step)
    }
}

/// About `steps`, such that the blocks of `extent` are nearly equal, and whole lines if they are long.
fn evenly(extent: i64, steps: i64, line: i64) -> i64 {
    let unit = 1 << (steps / 4).clamp(1, line).ilog2();
    round_up(ceil_div(extent, ceil_div(extent, steps.max(1))), unit)
}
