//! Cache blocks, and the order of the loops.

use rhocast_algebra::Var;
use rhocast_algebra::index::product;
use rhocast_onf::{Access, Space};

use super::{
    MOST_OPERATIONS, NONTEMPORAL, Note, Plan, Planner, Sizes, Step, Tile, distinct_reads, grow,
    is_vector_access, usual_stride,
};
use crate::target::{has_function, operations};

/// Non-temporal stores need runs of this many lines, since a run's ends go word by word.
const NONTEMPORAL_LINES: i64 = 32;
/// The most vectors that a tile computes before its non-temporal stores.
const NONTEMPORAL_VECTORS: i64 = 8;
/// An array with more elements than this for each result is folded, and no window slides over it.
const WINDOW_SLACK: i64 = 8;

impl Planner<'_> {
    /// The loops around `tile`.
    pub fn plan(&self, tile: Tile, notes: &mut Vec<Note>) -> Plan {
        let mut plan = Plan::new(tile, self.order_of(&self.job.out));
        match &self.job.fold {
            None => self.plan_pointwise(&mut plan, notes),
            Some(_) => self.plan_fold(&mut plan, notes),
        }
        plan.streams = self.streams(&plan);
        plan.prefetches
            .retain(|(_, access)| plan.streams.iter().all(|read| read.buffer != access.buffer));
        plan.nontemporal = self.floods_caches() && self.writes_in_order(&plan);
        if plan.nontemporal {
            let because =
                format!("with the operands they take 3/4 or more of {}", self.target.last_cache());
            notes.push((NONTEMPORAL, "the results take non-temporal stores".into(), because));
            plan.prefetches.retain(|(_, access)| *access != self.job.out);
            self.lengthen(&mut plan.tile);
        }
        plan
    }

    /// The loops that pack one block. They read the source in order.
    pub fn plan_packing(&self, tile: Tile) -> Plan {
        Plan::new(tile, self.order_of(self.largest(&self.job.value).unwrap_or(&self.job.out)))
    }

    /// The free axes in the order in which `access` lies in memory. Those it lacks are innermost.
    pub(super) fn order_of(&self, access: &Access) -> Vec<Var> {
        let mut order = self.free(&self.stream(access));
        order.reverse();
        order.extend(self.job.axes.iter().filter(|axis| !access.offset.uses(**axis)));
        order
    }

    /// Results in order. A transposition goes by blocks, so that it uses whole lines on both sides.
    fn plan_pointwise(&self, plan: &mut Plan, notes: &mut Vec<Note>) {
        let Some(lane) = plan.tile.lane else { return };
        let mut across = distinct_reads(&self.job.value);
        across.retain(|read| !is_vector_access(&read.offset, lane) && self.stream(read)[0] != lane);
        if across.is_empty() {
            return;
        }
        across.push(&self.job.out);
        let streams: Vec<Vec<Var>> = across.iter().map(|access| self.stream(access)).collect();
        across.retain(|access| {
            self.exceeds_l2(access) && self.touched(access) > self.target.last / 4
        });
        // Prefetching wants long runs. Without it, lines that two blocks share must still be in L1.
        let (budget, because) = match across.is_empty() {
            true => (self.target.l1 / 8, format!("both sides take a quarter of {}", self.l1())),
            false => (
                self.target.l2 / 8,
                format!("this block and the next, on both sides, take half of {}", self.l2()),
            ),
        };
        let block = self.block(&plan.tile, &self.extents, &self.job.axes, &streams, &|sizes| {
            self.results(sizes) <= budget
        });

        self.add_blocks(plan, &self.extents, &block, because, notes);
        if !plan.steps.is_empty() {
            plan.steps.extend(across.into_iter().cloned().map(Step::Prefetch));
        }
    }

    /// A load waits for a non-temporal store at the same offset in its page (4K aliasing). A long
    /// tile does all its loads first, and so waits only once.
    fn lengthen(&self, tile: &mut Tile) {
        let plain =
            self.job.fold.is_none() && !has_function(&self.job.value) && tile.counts.len() == 1;
        if let Some(lane) = tile.lane.filter(|_| plain) {
            let affordable = 2 * MOST_OPERATIONS / (operations(&self.job.value) + 1);
            let vectors = (self.target.shape.registers / 2)
                .min(affordable)
                .min(self.extents[&lane] / tile.width);
            let count = tile.width << vectors.clamp(1, NONTEMPORAL_VECTORS).ilog2();
            tile.counts.insert(lane, count.max(tile.count(lane)));
        }
    }

    /// The foremost read of each array that exceeds L2, if the tiles advance along their lanes.
    fn streams(&self, plan: &Plan) -> Vec<Access> {
        let Some(lane) = plan.tile.lane.filter(|lane| plan.order.last() == Some(lane)) else {
            return Vec::new();
        };
        if !plan.steps.is_empty() {
            return Vec::new();
        }
        let folded = self.job.fold_axes();
        let last_term = |var| folded.contains(&var).then(|| self.vars[var].max.into());
        let middle = |var| Some((self.vars[var].min + self.vars.extent(var) / 2).into());
        let all = self.job.reads();
        // The hardware follows an array that is read at one place, but loses track of several.
        let several = |read: &Access| {
            folded.iter().any(|axis| read.offset.uses(*axis))
                || all.iter().any(|other| other.buffer == read.buffer && *other != read)
        };
        let mut reads: Vec<Access> = (all.iter())
            .filter(|read| {
                self.exceeds_l2(read) && self.job.axes.iter().all(|a| read.offset.uses(*a))
            })
            .filter(|read| usual_stride(&read.offset, lane) == 1 && several(read))
            .filter(|read| self.buffer(read).len / WINDOW_SLACK <= self.job.elements(self.vars))
            .map(|read| Access { buffer: read.buffer, offset: read.offset.substitute(&last_term) })
            .collect();
        reads.sort_by_key(|read| (read.buffer, -read.offset.substitute(&middle).constant()));
        reads.dedup_by_key(|read| read.buffer);
        reads
    }

    /// Whether the arrays take 3/4 of the last cache or more, so that caching the results is useless.
    fn floods_caches(&self) -> bool {
        let (out, target) = (&self.job.out, self.target);
        let mut arrays: Vec<_> =
            self.job.reads().into_iter().chain([out]).map(|access| access.buffer).collect();
        arrays.sort();
        arrays.dedup();
        let moved = arrays
            .iter()
            .map(|id| self.buffers[id.0 as usize].bytes())
            .fold(0, i64::saturating_add);
        moved >= target.last * target.element / 4 * 3
            && (!target.is_segment || self.job.elements(self.vars) > target.l2)
            && self.exceeds_l2(out)
            && self.buffer(out).space == (Space::Argument { written: true })
            && self.job.reads().iter().all(|read| read.buffer != out.buffer)
    }

    /// Whether the tiles store each result once, from front to back, in long runs.
    fn writes_in_order(&self, plan: &Plan) -> bool {
        let (out, mut run) = (&self.job.out.offset, 1);
        let interleaved = plan.tile.lane.and_then(|lane| self.interleaved_axis(lane));
        let mut axes = plan.order.iter().rev().filter(|axis| self.extents[axis] > 1).peekable();
        while let Some(axis) = axes.next_if(|axis| out.stride(**axis) == Some(run)) {
            run = run.saturating_mul(self.extents[axis]);
        }
        let one_row = plan.tile.counts.iter().all(|(axis, count)| {
            *count == 1 || Some(*axis) == plan.tile.lane || Some(*axis) == interleaved
        });
        let row = plan
            .tile
            .lane
            .filter(|lane| self.job.axes.contains(lane))
            .map(|lane| self.extents[&lane]);
        // A tail in each row ends the run.
        let run = if row.is_some_and(|row| row % plan.tile.width == 0) {
            run
        } else {
            row.unwrap_or(0).min(run)
        };
        one_row && plan.steps.is_empty() && run >= NONTEMPORAL_LINES * self.target.line
    }

    /// Whether the array is too large to stay in L2, and so is worth prefetching.
    pub fn exceeds_l2(&self, access: &Access) -> bool {
        !self.is_private(access)
            && !self.target.is_resident
            && self.buffer(access).bytes() > self.target.l2 * self.target.element
    }

    /// The results in a block.
    pub(super) fn results(&self, block: &Sizes) -> i64 {
        product(self.job.axes.iter().map(|axis| block[axis]))
    }

    /// Blocks of `axes` in whole tiles, as large as `fits` lets them be. Other axes keep `limits`.
    pub(super) fn block(
        &self,
        tile: &Tile,
        limits: &Sizes,
        axes: &[Var],
        streams: &[Vec<Var>],
        fits: &dyn Fn(&Sizes) -> bool,
    ) -> Sizes {
        let mut sizes = limits.clone();
        sizes.extend(axes.iter().map(|axis| (*axis, tile.count(*axis).min(limits[axis]))));
        grow(&mut sizes, limits, streams, i64::MAX, fits);
        sizes
    }

    /// Adds a loop for each axis whose block is shorter than it is now.
    pub(super) fn add_blocks(
        &self,
        plan: &mut Plan,
        now: &Sizes,
        block: &Sizes,
        because: String,
        notes: &mut Vec<Note>,
    ) {
        let axes = plan.order.iter().copied().chain(self.job.fold_axes());
        let cut: Vec<Var> = axes.filter(|axis| block[axis] < now[axis]).collect();
        plan.steps.extend(cut.iter().map(|axis| Step::Block(*axis, block[axis])));
        let sizes: Vec<String> =
            cut.iter().map(|axis| format!("{} of {}", block[axis], self.name(*axis))).collect();
        if !sizes.is_empty() {
            notes.push(("cache block", sizes.join(" × "), because));
        }
    }

    /// Those of `axes` that are free, each once.
    pub(super) fn free(&self, axes: &[Var]) -> Vec<Var> {
        let first = |(at, axis): &(usize, &Var)| {
            self.job.axes.contains(axis) && !axes[..*at].contains(axis)
        };
        axes.iter().enumerate().filter(first).map(|(_, axis)| *axis).collect()
    }

    pub(super) fn l1(&self) -> String {
        format!("cache.L1.size, {}", self.target.show(self.target.l1))
    }

    pub(super) fn l2(&self) -> String {
        format!("cache.L2.size, {}", self.target.show(self.target.l2))
    }
}
