//! The levels around a fold's tile. From the outside in: blocks of the vector operands that stay in
//! L2, blocks of the fold that keep one tile's operands in L1, and blocks of the broadcast operands.

use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Var};
use rhocast_onf::{Access, Space};

use super::lanes::FUNCTIONS_IN_STEP;
use super::packing::Operand;
use super::{
    Note, Packing, Plan, Planner, Sizes, Step, Tile, grow, is_vector_access, usual_stride,
};
use crate::target::{ceil_div, has_function, operations, round_up};

/// With fewer passes than this over the vector operands, loading them takes much of the time. The
/// block, its packed form and the next block must then all stay in L2.
const MANY_PASSES: i64 = 8;
/// From this many operations per element loaded, the core needs software prefetch.
const HIDING_OPERATIONS: i64 = 6;

/// Runs of this many cache lines come from memory at nearly its full rate.
const RUN_LINES: i64 = 8;
/// A stream of this many pages repays the time that the prefetcher takes to get ahead of it.
const LONG_PAGES: i64 = 8;
/// The fewest results in a block of a band.
const BAND_ROWS: i64 = 128;

/// The planning of one fold.
struct Levels<'a> {
    planner: &'a Planner<'a>,
    plan: &'a mut Plan,
    notes: &'a mut Vec<Note>,
    /// The largest first.
    operands: &'a [Operand<'a>],
    /// The operand whose fetching takes the time, if there is one.
    streamed: Option<&'a Operand<'a>>,
    /// The block of each fold axis.
    depth: Sizes,
    /// The block that the steps so far have selected.
    now: Sizes,
}

impl Planner<'_> {
    pub(super) fn plan_fold(&self, plan: &mut Plan, notes: &mut Vec<Note>) {
        let band = self.band_block(&plan.tile);
        let because =
            "the fold's range moves along it, and a block of terms serves only so many".into();
        self.add_blocks(plan, &self.extents, &band, because, notes);
        Planner { extents: band, ..*self }.plan_levels(plan, notes);
    }

    /// The results in blocks that are about as long as their ranges, where those are a narrow band.
    fn band_block(&self, tile: &Tile) -> Sizes {
        let mut block = self.extents.clone();
        for axis in self.job.fold.iter().flat_map(|fold| &fold.axes) {
            let steps = length(axis, self.vars).max(BAND_ROWS);
            for free in
                self.job.axes.iter().filter(|free| axis.start.uses(**free) && !axis.start.is_data())
            {
                if steps <= self.extents[&axis.var] / 4 {
                    let rows = steps / usual_stride(&axis.start, *free).abs().max(1);
                    block.insert(*free, round_up(rows.max(1), tile.count(*free)).min(block[free]));
                }
            }
        }
        block
    }

    fn plan_levels(&self, plan: &mut Plan, notes: &mut Vec<Note>) {
        let mut levels = vec![self.extents.clone()];
        levels.extend(
            self.job
                .fold
                .iter()
                .flat_map(|fold| fold.order.runs.iter().skip(1).rev())
                .map(|run| self.run_block(run)),
        );
        let extents = levels[levels.len() - 1].clone();
        Planner { extents, ..*self }.plan_runs(plan, &levels, notes);
    }

    /// Adds the loops from the whole fold, which is the first of `levels`, down to the last.
    fn add_joins(&self, plan: &mut Plan, levels: &[Sizes], notes: &mut Vec<Note>) {
        for (outer, inner) in levels.iter().zip(&levels[1..]) {
            self.add_blocks(plan, outer, inner, "that is one run of the fold's runs".into(), notes);
            plan.steps.push(Step::Join);
        }
    }

    /// Whether a block does too little with each element of an operand to hide its fetching.
    fn is_light(&self, operand: &Operand, block: &Sizes) -> bool {
        let others = self.job.axes.iter().filter(|axis| !operand.axes.contains(axis));
        let uses = product(others.map(|axis| block[axis]));
        uses.saturating_mul(operations(self.job.inner())) < HIDING_OPERATIONS
    }

    /// Neighbouring rows are streams that end after one row, before the hardware's prefetcher has got
    /// ahead. If a tile takes one row from each of m distant parts, it has m streams that go on.
    fn spaced_axis(&self, main: &Operand, tile: &Tile, notes: &mut Vec<Note>) -> Option<Var> {
        let (lane, target) = (self.job.stranded_axis()?, self.target);
        let [first, axis, ..] = main.axes[..] else { return None };
        let element = self.buffer(main.read).dtype.bytes();
        let bytes = self.extents[&lane].saturating_mul(element);
        let is_spaced = first == lane
            && self.job.fold_axes() == [lane]
            && tile.count(axis) > 1
            && [lane, axis].map(|it| main.read.offset.stride(it))
                == [Some(1), Some(self.extents[&lane])]
            && self.job.bounds().all(|bound| bound.as_constant().is_some())
            && (RUN_LINES * target.first_cache().line..LONG_PAGES * target.shape.page_bytes)
                .contains(&bytes)
            && element > 1
            && bytes.saturating_mul(self.extents[&axis]) > target.l2 * target.element / 4
            && self.is_light(main, &self.extents)
            && !self.is_private(main.read);
        is_spaced.then(|| {
            let decision = format!(
                "a tile's {} rows come from as many parts of {}",
                tile.count(axis),
                self.name(axis)
            );
            let because = format!(
                "a row has only {}, and the next one goes on from it",
                crate::reason::bytes(bytes)
            );
            notes.push(("spaced rows", decision, because));
            axis
        })
    }

    /// Plans a fold of which this planner sees one block of the last of `outer`.
    fn plan_runs(&self, plan: &mut Plan, outer: &[Sizes], notes: &mut Vec<Note>) {
        let Some(lane) = plan.tile.lane else {
            // The result's own place may hold an old value, or be too narrow for a total.
            plan.steps.extend((outer.len() > 1).then_some(Step::PartialSums));
            return self.add_joins(plan, outer, notes);
        };
        let operands = self.operands(&plan.tile);
        let stranded = self.job.stranded_axis().is_some();
        let streams = |main: &&Operand| {
            stranded
                || (self.passes(main, &plan.tile, &self.extents) == 1
                    && self.buffer(main.read).len > self.target.l2)
        };
        let streamed = operands.iter().find(|operand| operand.vector).filter(streams);
        if let Some(main) = streamed {
            plan.order = self.order_of(main.read);
            // Each chunk of a fold has its own part of every operand, so chunks go outermost.
            plan.order
                .sort_by_key(|axis| !operands.iter().all(|operand| operand.axes.contains(axis)));
        }
        plan.spaced = streamed.and_then(|main| self.spaced_axis(main, &plan.tile, notes));
        let (mut depth, why_depth) = self.fold_block(&operands, streamed, &plan.tile, notes);
        let run = self.fit_runs(&mut depth);
        let now = self.extents.clone();
        let mut levels =
            Levels { planner: self, plan, notes, operands: &operands, streamed, depth, now };

        if stranded {
            levels.buffer_for_function();
        } else if !levels.partial_sums(lane) && run.is_some() {
            levels.block_results();
        }
        let (vector_packings, broadcast_packings) = (levels.packings(true), levels.packings(false));
        let reused = |operand: &Operand| {
            self.passes(operand, &levels.plan.tile, &self.extents) > 1
                && self.volume(&operand.axes) > self.target.l1
        };
        if levels.in_parts() || !vector_packings.is_empty() || levels.side(true).any(reused) {
            let packed = |main: &Operand| vector_packings.iter().any(|p| p.operand == *main.expr);
            levels.block_columns(lane, streamed.is_none_or(packed));
        }
        if levels.has_joins() {
            levels.block_totals();
        }
        self.add_joins(levels.plan, outer, levels.notes);
        let mut folded = levels.now.clone();
        if let Some(run) = run {
            folded.extend(run.into_iter().filter(|(axis, _)| !self.job.axes.contains(axis)));
            levels.narrow(folded.clone(), "that is one run of the fold".into());
            levels.plan.steps.push(Step::Run);
        }
        folded.extend(&levels.depth);
        levels.narrow(folded, why_depth);
        levels.pack_and_prefetch(true, vector_packings);
        levels.block_rows(!broadcast_packings.is_empty());
        levels.pack_and_prefetch(false, broadcast_packings);
        levels.prefetch_results();
    }
}

impl<'a> Levels<'a> {
    fn has_joins(&self) -> bool {
        self.planner.job.fold.as_ref().is_some_and(|fold| fold.order.runs.len() > 1)
    }

    fn in_parts(&self) -> bool {
        self.has_joins()
            || self.depth.iter().any(|(axis, steps)| *steps < self.planner.extents[axis])
    }

    fn side(&self, vector: bool) -> impl Iterator<Item = &'a Operand<'a>> + use<'a> {
        self.operands.iter().filter(move |operand| operand.vector == vector)
    }

    /// The free axes of the vector operands, or of the others.
    fn axes(&self, vector: bool) -> Vec<Var> {
        self.planner
            .free(&self.side(vector).flat_map(|operand| operand.axes.clone()).collect::<Vec<_>>())
    }

    /// The elements of one side's operands in a block.
    fn footprint(&self, vector: bool, block: &Sizes) -> i64 {
        let size = |axis: &Var| self.depth.get(axis).copied().unwrap_or(block[axis]);
        self.side(vector)
            .map(|operand| product(operand.axes.iter().map(size)))
            .fold(0, i64::saturating_add)
    }

    /// A block of `axes` that gives long runs to one side's operands and to the results.
    fn block(
        &self,
        vector: bool,
        limits: &Sizes,
        axes: &[Var],
        fits: &dyn Fn(&Sizes) -> bool,
    ) -> Sizes {
        let planner = self.planner;
        let mut streams: Vec<Vec<Var>> =
            self.side(vector).map(|operand| operand.axes.clone()).collect();
        streams.push(planner.stream(&planner.job.out));
        planner.block(&self.plan.tile, limits, axes, &streams, fits)
    }

    fn narrow(&mut self, block: Sizes, because: String) {
        self.planner.add_blocks(self.plan, &self.now, &block, because, self.notes);
        self.now = block;
    }

    /// Adds a partial-sum buffer if the results cannot hold the accumulators. Returns whether it did.
    fn partial_sums(&mut self, lane: Var) -> bool {
        let (planner, in_parts) = (self.planner, self.in_parts());
        let (job, target, out) = (planner.job, planner.target, &planner.job.out);
        let transposed = |access| planner.transposable_axis(access, lane).is_some();
        let across = out.offset.stride(lane) != Some(1) && (in_parts || transposed(out));
        let because = if across
            || job
                .value
                .reads()
                .into_iter()
                .any(|read| planner.touched(read) > target.l1 && transposed(read))
        {
            "the results, or what the epilogue reads, are not contiguous along the lanes"
        } else if has_function(&job.value)
            && product(self.plan.tile.counts.values().copied())
                > FUNCTIONS_IN_STEP * self.plan.tile.width
        {
            "the epilogue has a function, which would be written out for every accumulator"
        } else if in_parts && job.reads().iter().any(|read| read.buffer == out.buffer) {
            "partial folds must not overwrite the old values"
        } else if in_parts
            && job
                .fold
                .as_ref()
                .is_some_and(|fold| planner.buffer(out).dtype != fold.op.dtype(target.compute))
        {
            "partial folds must not be rounded to the type of the results"
        } else if in_parts
            && self.streamed.is_some()
            && planner.buffer(out).space == (Space::Argument { written: true })
            && planner.results(&self.now) > target.l1 / 2
        {
            "the accumulators are reloaded often, so they need aligned rows in sets of their own"
        } else {
            return false;
        };
        self.buffer_results(because);
        if across {
            // The results no longer lead. A tile's broadcast rows then serve all its neighbours in turn.
            let (columns, rows) = (self.axes(true), self.axes(false));
            self.plan.order.sort_by_key(|axis| columns.contains(axis) && !rows.contains(axis));
        }
        true
    }

    /// Strands end as single results, and a function of each would hold up the stream of terms.
    fn buffer_for_function(&mut self) {
        let (planner, job) = (self.planner, self.planner.job);
        if has_function(&job.value)
            && planner.results(&self.now) >= planner.target.lanes
            && self.plan.spaced.is_some()
        {
            self.buffer_results(
                "the epilogue has a function, which is then computed on whole vectors",
            );
        }
    }

    fn buffer_results(&mut self, because: &str) {
        self.block_results();
        let decision = "the fold accumulates in a partial-sum buffer, which the epilogue reads";
        self.notes.push(("partial sums", decision.into(), because.into()));
        self.plan.steps.push(Step::PartialSums);
    }

    /// The current block, with only one tile of its results.
    fn one_tile(&self) -> Sizes {
        let least = |axis: &Var| (*axis, self.plan.tile.count(*axis).min(self.now[axis]));
        let mut block = self.now.clone();
        block.extend(self.planner.job.axes.iter().map(least));
        block
    }

    /// Blocks of the results, whose accumulators a buffer can hold.
    fn block_results(&mut self) {
        let (planner, in_parts) = (self.planner, self.in_parts());
        let (target, out) = (planner.target, &planner.job.out);
        let budget = if in_parts && self.streamed.is_none() { target.l2 } else { target.l2 / 4 };
        let mut streams: Vec<Vec<Var>> =
            self.operands.iter().map(|operand| planner.free(&operand.axes)).collect();
        streams.push(planner.stream(out));
        let fits = |sizes: &Sizes| planner.results(sizes) <= budget;
        let mut block = self.one_tile();
        // An operand that is far larger than the results has the most need of long runs.
        if let Some(main) = self.operands.first().filter(|main| {
            planner.exceeds_l2(main.read)
                && planner.touched(main.read) / 2 > planner.volume(&planner.job.axes)
                && !main.row(planner).is_empty()
        }) {
            grow(&mut block, &self.now, &[planner.stream(out)], target.line, &fits);
            grow(&mut block, &self.now, &[main.row(planner)], RUN_LINES * target.line, &fits);
        }
        // Each side's operands are fetched once for a block of the other, so both get their share first.
        // An axis that both have, such as that of a fold's chunks, saves no fetching.
        for side in [false, true].into_iter().filter(|_| in_parts) {
            let (mut own, other) = (self.axes(side), self.axes(!side));
            own.retain(|axis| !other.contains(axis));
            grow(&mut block, &self.now, &[own], budget.isqrt() * 3 / 4, &fits);
        }
        grow(&mut block, &self.now, &streams, i64::MAX, &fits);
        self.narrow(
            block,
            format!("the accumulators take up to {}, by {}", target.show(budget), planner.l2()),
        );
        // A block of the vector operands then serves all the blocks of rows.
        let columns = self.axes(true);
        if self.side(true).map(|o| planner.volume(&o.axes)).max()
            >= self.side(false).map(|o| planner.volume(&o.axes) / 8).max()
        {
            self.plan.steps.sort_by_key(
                |step| !matches!(step, Step::Block(axis, _) if columns.contains(axis)),
            );
        }
    }

    /// Blocks of the results, whose runs of runs a buffer can hold. That is touched no more often
    /// than the results would be, so it need not stay in L2. Rows give way before columns.
    fn block_totals(&mut self) {
        let (planner, target) = (self.planner, self.planner.target);
        let budget = target.last.min(4 * target.l2);
        if planner.results(&self.now) > budget {
            let (mut block, fits) = (self.one_tile(), |b: &Sizes| planner.results(b) <= budget);
            for axes in [self.axes(true), planner.job.axes.clone()] {
                grow(&mut block, &self.now, &[axes], i64::MAX, &fits);
            }
            self.narrow(block, format!("the totals of runs take up to {}", target.show(budget)));
        }
    }

    fn packings(&mut self, vector: bool) -> Vec<Packing> {
        let (planner, tile) = (self.planner, &self.plan.tile);
        let mut packings = Vec::new();
        for operand in self.side(vector) {
            let least =
                product(operand.axes.iter().filter_map(|axis| self.depth.get(axis)).copied());
            let packing =
                planner.packing_of(operand, tile, planner.passes(operand, tile, &self.now));
            if let Some((packing, because)) = packing.filter(|_| least <= planner.target.l2) {
                let decision = format!(
                    "{} is packed so that {} is contiguous",
                    planner.buffer(operand.read).name,
                    planner.name(packing.along)
                );
                self.notes.push(("packing", decision, because));
                packings.push(packing);
            }
        }
        packings
    }

    fn block_columns(&mut self, lane: Var, kept: bool) {
        let planner = self.planner;
        if let Some(main) = self.streamed.filter(|_| !kept) {
            // What lies outside the fold's axes in memory goes outside its blocks.
            let (mut block, row) = (self.now.clone(), main.row(planner));
            let outer = planner
                .free(&main.axes)
                .into_iter()
                .filter(|axis| !row.contains(axis) && self.in_parts());
            block.extend(outer.map(|axis| (axis, self.plan.tile.count(axis).min(self.now[&axis]))));
            return self.narrow(block, "the operand is then read from front to back".into());
        }
        // An axis that all operands have gives no reuse, so it goes outside, a tile at a time.
        let is_batch = |axis: &Var| {
            *axis != lane
                && self.operands.len() > 1
                && self.operands.iter().all(|o| o.axes.contains(axis))
        };
        let (batch, columns): (Vec<Var>, Vec<Var>) =
            self.axes(true).into_iter().partition(is_batch);
        let mut limits = self.now.clone();
        // But packing that transposes an operand takes whole lines of it.
        let in_a_line = |axis: Var| {
            let strides = self
                .side(true)
                .filter(|o| !is_vector_access(&o.read.offset, lane))
                .map(|o| usual_stride(&o.read.offset, axis).abs());
            strides.map(|stride| ceil_div(planner.target.line, stride.max(1))).max().unwrap_or(1)
        };
        limits.extend(batch.iter().map(|axis| {
            let rows = round_up(in_a_line(*axis), self.plan.tile.count(*axis));
            (*axis, rows.min(self.now[axis]))
        }));
        let passes = self.side(true).map(|o| planner.passes(o, &self.plan.tile, &self.now)).next();
        // Small blocks cost only more passes over the other side, which are cheap if L2 holds that.
        let is_fetched = self.side(true).any(|o| planner.exceeds_l2(o.read));
        let others: i64 = self.side(false).map(|o| planner.volume(&o.axes)).sum();
        let is_few = passes < Some(MANY_PASSES)
            || (passes < Some(3 * MANY_PASSES) && is_fetched && others <= planner.target.l2);
        let (part, words) = if is_few { (8, "1/8") } else { (2, "half") };
        let budget = planner.target.l2 / part;
        let block =
            self.block(true, &limits, &columns, &|sizes| self.footprint(true, sizes) <= budget);
        self.narrow(block, format!("the vector operands take up to {words} of {}", planner.l2()));
    }

    /// The broadcast operands need blocks if they are packed, or read again for each tile of columns.
    fn block_rows(&mut self, packed: bool) {
        let (planner, columns) = (self.planner, self.axes(true));
        let mut rows = self.axes(false);
        rows.retain(|axis| !columns.contains(axis));
        let several = |axis: &&Var| self.now[*axis] > self.plan.tile.count(**axis);
        let mut inside =
            self.plan.order.iter().filter(several).skip_while(|axis| !columns.contains(axis));
        if packed || (self.streamed.is_none() && inside.any(|axis| rows.contains(axis))) {
            let budget = planner.target.l2 / 8;
            let block = self
                .block(false, &self.now, &rows, &|sizes| self.footprint(false, sizes) <= budget);
            self.narrow(
                block,
                format!("the broadcast operands take up to 1/8 of {}", planner.l2()),
            );
        }
    }

    /// Packs one side's operands, and prefetches the next block of those that exceed L2. An operand
    /// that only consecutive tiles read, in place, is prefetched one tile ahead.
    fn pack_and_prefetch(&mut self, vector: bool, packings: Vec<Packing>) {
        let planner = self.planner;
        for operand in self.side(vector).filter(|operand| planner.exceeds_l2(operand.read)) {
            let packed = packings.iter().any(|p| p.operand == *operand.expr);
            let by_tiles = !packed && !planner.job.axes.contains(&operand.axes[0]);
            // With little to compute, the hardware follows long rows best by itself. It asks from L2, while a
            // prefetch instruction holds one of L1's few places for a miss until its line has come.
            let light = planner.is_light(operand, &self.now);
            let long = planner.extents[&operand.axes[0]] >= planner.target.page / 2
                || self.plan.spaced.is_some_and(|axis| operand.axes.contains(&axis));
            // But a line of bytes takes so many instructions that the core does not reach the next in time.
            let buffer = planner.buffer(operand.read);
            let several = operand.axes[1..]
                .iter()
                .any(|axis| self.plan.tile.count(*axis) > 1 || self.depth.contains_key(axis));
            let in_memory = buffer.bytes() > planner.target.last * planner.target.element / 2;
            if !packed && light && long && !(buffer.dtype.bytes() == 1 && several && in_memory) {
                continue;
            }
            if !by_tiles {
                if self.footprint(vector, &self.now) <= planner.target.l2 {
                    self.add_early(operand.expr, Step::Prefetch(operand.read.clone()));
                }
            } else if let Some(axis) =
                self.plan.order.iter().rfind(|axis| operand.axes.contains(axis))
            {
                self.plan.prefetches.push((*axis, operand.read.clone()));
            }
        }
        packings.into_iter().for_each(|p| self.add_early(&p.operand.clone(), Step::Pack(p)));
    }

    /// Adds a step outside the innermost blocks along which `operand` does not change.
    fn add_early(&mut self, operand: &Expr<Access>, step: Step) {
        let steps = &mut self.plan.steps;
        let moves = |step: &Step| matches!(step, Step::Block(axis, _) if operand.uses(*axis));
        let after = steps.iter().rposition(moves).map_or(0, |at| at + 1);
        let fetches = steps[after..]
            .iter()
            .take_while(|step| matches!(step, Step::Pack(_) | Step::Prefetch(_)))
            .count();
        steps.insert(after + fetches, step);
    }

    /// Prefetches the results of the next row of tiles.
    fn prefetch_results(&mut self) {
        let (planner, out) = (self.planner, &self.planner.job.out);
        let buffered = self.plan.steps.iter().position(|step| matches!(step, Step::PartialSums));
        if !planner.exceeds_l2(out) || self.streamed.is_some() {
            return;
        }
        if let Some(at) = buffered {
            return self.plan.steps.insert(at, Step::Prefetch(out.clone()));
        }
        if self.has_joins() {
            return;
        }
        let mut inside = 1i64;
        for axis in self.plan.order.iter().rev() {
            if inside.saturating_mul(product(self.plan.tile.counts.values().copied()))
                >= planner.target.l1 / 8
            {
                let decision =
                    format!("the results are prefetched one step of {} ahead", planner.name(*axis));
                let because = format!(
                    "that is the innermost loop whose step writes 1/8 or more of {}",
                    planner.l1()
                );
                self.notes.push(("prefetch", decision, because));
                return self.plan.prefetches.push((*axis, out.clone()));
            }
            inside = inside.saturating_mul(ceil_div(self.now[axis], self.plan.tile.count(*axis)));
        }
    }
}
