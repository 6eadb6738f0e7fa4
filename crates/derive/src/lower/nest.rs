//! The loops of one plan: its steps, and inside them the loops over tiles with their tails.

use rhocast_algebra::dnf::FoldAxis;
use rhocast_algebra::index::Side;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, Buffer, Space, Stmt};

use super::build::{Builder, at, part};
use super::interior::split_loop;
use super::layout::Layout;
use super::prefetch::Prefetch;
use super::span::{Span, Spans, extreme, required};
use super::tile::{Cell, Cells};
use crate::graph::{replace, with_acc};
use crate::plan::{Job, Packing, Plan, Planner, Sizes, Step, Tile, vector_width};

/// A job, and what the loops built so far have selected of it.
#[derive(Clone)]
pub(super) struct Nest {
    pub job: Job,
    pub spans: Spans,
    /// The required region: indices that are not negative at any result that is read. Blocks and tiles
    /// outside it are skipped.
    pub region: Vec<Index>,
    /// The axis along which a whole vector may be stored at the end of a row.
    pub padded: Option<Var>,
    /// Which block of the fold is selected. With `run`, it is which run.
    pub ends: Ends,
    /// Where a run waits between its blocks, if it has several, and which of those is selected.
    pub run: Option<(Access, Ends)>,
    /// The counters of the loops around it, outermost first.
    pub enclosing: Vec<Var>,
    pub prefetches: Vec<Prefetch>,
}

/// The conditions for a block to be the first of some, and the last.
#[derive(Clone, Default)]
pub(super) struct Ends {
    pub first: Vec<Index>,
    pub last: Vec<Index>,
}

impl Nest {
    pub fn new(job: Job, spans: Spans, padded: Option<Var>) -> Nest {
        Nest {
            job,
            spans,
            region: Vec::new(),
            padded,
            ends: Ends::default(),
            run: None,
            enclosing: Vec::new(),
            prefetches: Vec::new(),
        }
    }

    pub fn enter(&mut self, var: Var, count: i64) {
        self.enclosing.push(var);
        self.prefetches.iter_mut().for_each(|prefetch| prefetch.enter(var, count));
    }

    /// Starts to prefetch the block of `access` that comes after the current one.
    pub fn prefetch_next(&mut self, access: &Access, spans: &Spans, builder: &Builder) {
        self.prefetches.extend(Prefetch::new(access, spans, &self.enclosing, builder));
    }

    pub fn planner<'a>(&'a self, builder: &'a Builder) -> Planner<'a> {
        let axes = self.job.all_axes().into_iter();
        let extents = axes.map(|axis| (axis, self.spans[&axis].longest())).collect();
        Planner {
            target: builder.target,
            vars: &builder.vars,
            buffers: &builder.buffers,
            job: &self.job,
            extents,
        }
    }

    pub fn build(self, builder: &mut Builder, plan: &Plan) -> Vec<Stmt> {
        self.steps(builder, plan, &plan.steps)
    }

    fn steps(mut self, builder: &mut Builder, plan: &Plan, steps: &[Step]) -> Vec<Stmt> {
        let Some((step, rest)) = steps.split_first() else {
            return self.tiles(builder, plan, &plan.order, &Cells::new());
        };
        match step {
            Step::Block(axis, size) => {
                self.narrow(builder);
                let span = &self.spans[axis];
                let count = span.most_pieces(*size);
                let var = builder.counter(*axis, "_block", count);
                let (mut start, mut stop) = span.pieces(*size);
                if !self.job.axes.contains(axis) {
                    // Even an empty fold has one block, which stores the identity.
                    start = start.lesser(count - 1).simplify(&builder.vars);
                    stop = stop.greater(start.clone() + 1).simplify(&builder.vars);
                    let ends = self.run.as_mut().map_or(&mut self.ends, |(_, ends)| ends);
                    ends.first.push(start.clone() - var);
                    ends.last.push(Index::from(var) + 1 - &stop);
                }
                let block = span.piece(&var.into(), *size, &builder.vars);
                self.spans.insert(*axis, block);
                self.enter(var, count);
                let body = self.steps(builder, plan, rest);
                builder.serial(var, &start, &stop, body)
            }
            Step::Pack(packing) => {
                self.narrow(builder);
                let mut body = self.pack_operand(builder, plan, packing);
                body.extend(self.steps(builder, plan, rest));
                body
            }
            Step::Prefetch(access) => {
                self.prefetch_next(access, &self.spans.clone(), builder);
                self.steps(builder, plan, rest)
            }
            Step::Run => {
                self.run = Some((self.accumulators(builder, plan, "run"), Ends::default()));
                self.steps(builder, plan, rest)
            }
            Step::PartialSums | Step::Join => {
                let epilogue = self.partial_sums(builder, plan, matches!(step, Step::Join));
                let mut body = self.steps(builder, plan, rest);
                body.extend(epilogue);
                body
            }
        }
    }

    /// Records which results of the current block are needed, and which terms those have.
    fn narrow(&mut self, builder: &Builder) {
        for axis in &self.job.axes {
            let span = required(*axis, &self.region, (&self.job.axes, &self.spans), &builder.vars);
            self.spans.insert(*axis, span);
        }
        for axis in self.job.fold.iter().flat_map(|fold| &fold.axes) {
            let low = extreme(&axis.start, Side::Low, &self.job, &self.spans);
            let high = extreme(&axis.stop, Side::High, &self.job, &self.spans);
            self.spans.entry(axis.var).and_modify(|span| span.narrow(low, high, &builder.vars));
        }
    }

    /// The loops that pack the current block of an operand. The fold then reads the packed buffer.
    fn pack_operand(
        &mut self,
        builder: &mut Builder,
        plan: &Plan,
        Packing { operand, along }: &Packing,
    ) -> Vec<Stmt> {
        let target = builder.target;
        let used = |axes: &[Var]| {
            axes.iter().copied().filter(|axis| operand.uses(*axis)).collect::<Vec<_>>()
        };
        let (free, folded) = (used(&plan.order), used(&self.job.fold_axes()));
        let mut axes = [&free[..], &folded[..]].concat();
        axes.sort_by_key(|axis| axis == along);
        let in_panels = free.contains(along);
        let layout = match in_panels {
            true => Layout::panels(&free, &folded, *along, &plan.tile, &self.spans, target),
            false => Layout::dense(&axes, &self.spans, true, target),
        };
        let source = operand
            .reads()
            .first()
            .map_or("operand".into(), |read| builder.buffer(read.buffer).name.clone());
        let out = at(
            builder.private(format!("{source}_copy"), builder.dtype(operand), layout.len),
            layout.offset,
        );

        let fills_span = |axis: &FoldAxis| {
            let var = &builder.vars[axis.var];
            axis.start == var.min.into() && axis.stop == (var.max + 1).into()
        };
        let value = match self.job.fold.iter().flat_map(|fold| &fold.axes).all(fills_span) {
            true => operand.clone(),
            false => within_buffers(operand, builder),
        };
        let mut nest = Nest::new(
            Job { out: out.clone(), axes, fold: None, value },
            self.spans.clone(),
            Some(*along),
        );
        if in_panels {
            nest.merge_runs(&folded, builder);
        }
        let planner = nest.planner(builder);
        let mut tile = planner.tile_along(*along, &mut Vec::new()).0;
        if in_panels {
            let count = plan.tile.count(*along);
            let width = vector_width(count, target.lanes);
            let transpose = tile.transpose.filter(|_| width > 1);
            let counts: Sizes =
                transpose.map(|axis| (axis, width)).into_iter().chain([(*along, count)]).collect();
            tile = Tile { lane: Some(*along), width, counts, transpose };
        }
        let packing_plan = planner.plan_packing(tile);

        if let Some(fold) = &mut self.job.fold {
            replace(&mut fold.step, operand, &Expr::Read(out));
        }
        part(format!("copy of {source}"), nest.build(builder, &packing_plan))
    }

    /// Merges axes that are contiguous on both sides of a copy, so that short ones transpose too.
    fn merge_runs(&mut self, axes: &[Var], builder: &mut Builder) {
        let (Expr::Read(read), Some((&last, outers))) = (&mut self.job.value, axes.split_last())
        else {
            return;
        };
        let mut inner = last;
        for &outer in outers.iter().rev() {
            let (span, around) = (&self.spans[&inner], &self.spans[&outer]);
            let whole =
                span.start == 0.into() && span.required.is_none() && around.required.is_none();
            let Some(count) = span.len.as_constant().filter(|_| whole) else { return };
            let contiguous = |offset: &Index| {
                offset
                    .stride(inner)
                    .is_some_and(|step| offset.stride(outer) == step.checked_mul(count))
            };
            if !contiguous(&read.offset) || !contiguous(&self.job.out.offset) {
                return;
            }
            let (vars, name) = (&builder.vars, &builder.vars[outer].name);
            let (min, max) = (vars[outer].min * count, (vars[outer].max + 1) * count - 1);
            let merged = builder.vars.add(format!("{name}{}", vars[inner].name), min, max);
            self.spans.insert(merged, around.times(count));
            for offset in [&mut read.offset, &mut self.job.out.offset] {
                *offset = offset.with(outer, &0.into()).with(inner, &merged.into());
            }
            self.job.axes.retain(|axis| *axis != outer);
            self.job.axes.iter_mut().filter(|axis| **axis == inner).for_each(|axis| *axis = merged);
            inner = merged;
        }
    }

    /// A buffer with an element for each result of the current block, in padded rows along the lanes.
    fn accumulators(&self, builder: &mut Builder, plan: &Plan, suffix: &str) -> Access {
        let mut axes = plan.order.clone();
        axes.sort_by_key(|axis| Some(*axis) == plan.tile.lane);
        let layout = Layout::dense(&axes, &self.spans, true, builder.target);
        let name = format!("{}_{suffix}", builder.buffer(self.job.out.buffer).name);
        at(
            builder.private(name, builder.accumulated(self.job.fold.as_ref()), layout.len),
            layout.offset,
        )
    }

    /// Redirects the fold to a partial-sum buffer, and returns the epilogue that reads it. With
    /// `is_run`, the epilogue first adds the earlier runs' total, which the results hold.
    fn partial_sums(&mut self, builder: &mut Builder, plan: &Plan, is_run: bool) -> Vec<Stmt> {
        let name = builder.buffer(self.job.out.buffer).name.clone();
        let folded = self.accumulators(builder, plan, if is_run { "runs" } else { "fold" });
        let out = std::mem::replace(&mut self.job.out, folded.clone());
        let (Ends { first, last }, mut total) =
            (std::mem::take(&mut self.ends), Expr::Read(folded));
        if let Some(op) = self.job.fold.as_ref().map(|fold| fold.op).filter(|_| is_run) {
            let before = Expr::guard(first, op.start(), Expr::Read(out.clone()));
            total = Expr::binary(op.binary(), total, before);
        }
        let value = match std::mem::replace(&mut self.job.value, Expr::Acc) {
            Expr::Acc => total,
            value => Expr::guard(last, with_acc(&value, &total), total),
        };
        self.padded = plan.tile.lane.filter(|lane| self.job.axes.contains(lane));
        let job = Job { out, axes: self.job.axes.clone(), fold: None, value };
        let nest = Nest { region: self.region.clone(), ..Nest::new(job, self.spans.clone(), None) };
        let planner = nest.planner(builder);
        let epilogue = planner.plan(planner.tile(false, &mut Vec::new()), &mut Vec::new());
        part(format!("epilogue of {name}"), nest.build(builder, &epilogue))
    }

    /// Whether the last tile along `axis` steps back to be a whole one, and makes some results twice.
    /// A transposition's tails would each be as much code as all the rest.
    fn overlaps(&self, plan: &Plan, axis: Var) -> bool {
        let (job, span, size) = (&self.job, &self.spans[&axis], plan.tile.count(axis));
        let reads_results = |read: &&Access| read.buffer == job.out.buffer;
        plan.tile.transpose.is_some()
            && !span.is_open
            && span.lengths.iter().all(|length| *length >= size)
            && !span.tails(size).is_empty()
            && job.out.offset.stride(axis).is_some()
            && !job.reads().iter().any(reads_results)
    }

    /// What is left of the first axis of `order` after its whole tiles, where only the running code knows
    /// how much that is: single vectors, and then single elements.
    fn open_tail(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        order: &[Var],
        cells: &Cells,
    ) -> Vec<Stmt> {
        let (axis, span, mut size) = (order[0], &self.spans[&order[0]], plan.tile.count(order[0]));
        let (mut plan, mut loops) = (
            Plan {
                nontemporal: false,
                streams: Vec::new(),
                prefetches: Vec::new(),
                ..plan.clone()
            },
            Vec::new(),
        );
        let is_lane = plan.tile.lane == Some(axis);
        for count in [plan.tile.width, 1]
            .into_iter()
            .skip(usize::from(!is_lane || size % plan.tile.width > 0))
        {
            if count >= size {
                continue;
            }
            if is_lane && count == 1 {
                (plan.tile.width, plan.tile.transpose) = (1, None);
            }
            let var = builder.counter(axis, "_left", span.longest() / count);
            let mut cells = cells.clone();
            cells
                .insert(axis, Cell { start: span.start.clone() + Index::from(var) * count, count });
            let mut inner = Nest { prefetches: Vec::new(), ..self.clone() };
            inner.spans.insert(axis, Span::fixed(cells[&axis].start.clone(), count));
            let body = inner.tiles(builder, &plan, &order[1..], &cells);
            if span.longest() >= count {
                loops.extend(builder.serial(
                    var,
                    &(span.len.div_floor(size) * (size / count)),
                    &span.len.div_floor(count),
                    body,
                ));
            }
            size = count;
        }
        loops
    }

    /// So many tiles along the first axis of `order`. Row r of tile t is row r·tiles + t of the span.
    fn spaced_tiles(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        (order, tiles): (&[Var], i64),
        cells: &Cells,
    ) -> Vec<Stmt> {
        let (axis, count) = (order[0], plan.tile.count(order[0]));
        let var = builder.counter(axis, "_tile", tiles);
        let row = self.spans[&axis].start.clone() + Index::from(axis) * tiles + var;
        let place = |it: Var| (it == axis).then(|| row.clone());
        let (mut inner, mut cells) = (self.clone(), cells.clone());
        inner.job.substitute(&place, &builder.vars);
        inner.spans.insert(axis, Span::fixed(0.into(), count));
        inner.enter(var, tiles);
        cells.insert(axis, Cell { start: 0.into(), count });
        let body = inner.tiles(builder, plan, &order[1..], &cells);
        builder.serial(var, &0.into(), &tiles.into(), body)
    }

    /// For each axis of `order`, a loop over its whole tiles and then one version for each tail.
    fn tiles(&self, builder: &mut Builder, plan: &Plan, order: &[Var], cells: &Cells) -> Vec<Stmt> {
        let Some((&axis, rest)) = order.split_first() else {
            return self.tile(builder, plan, cells);
        };
        let span = &required(axis, &self.region, (&self.job.axes, &self.spans), &builder.vars);
        let size = plan.tile.count(axis);
        let (start, stop) = span.pieces(size);
        let whole = span.len.div_floor(size).simplify(&builder.vars);
        let overlaps = self.overlaps(plan, axis);
        let version = |builder: &mut Builder, var: Var, count: i64| {
            let mut done = Index::from(var) * size;
            if overlaps {
                done = done.lesser(span.len.clone() - size).simplify(&builder.vars);
            }
            let mut cells = cells.clone();
            cells.insert(axis, Cell { start: span.start.clone() + done, count });
            let mut inner = self.clone();
            inner.spans.insert(axis, Span::fixed(cells[&axis].start.clone(), count));
            inner.enter(var, span.most_pieces(size));
            for (_, access) in plan.prefetches.iter().filter(|(after, _)| *after == axis) {
                inner.prefetch_next(access, &inner.spans.clone(), builder);
            }
            inner.tiles(builder, plan, rest, &cells)
        };
        if overlaps {
            let var = builder.counter(axis, "_tile", span.most_pieces(size));
            let body = version(builder, var, size);
            return builder.serial(var, &start, &stop, body);
        }
        let mut loops = Vec::new();
        let is_plain = !span.is_open && span.required.is_none() && self.region.is_empty();
        let mut first = start.clone();
        if plan.spaced == Some(axis) && is_plain && span.lengths[0] >= 2 * size {
            let tiles = span.lengths[0] / size;
            loops = self.spaced_tiles(builder, plan, (order, tiles), cells);
            first = tiles.into();
        }
        if span.longest() >= size && first != (span.longest() / size).into() {
            let var =
                builder.counter(axis, if size > 1 { "_tile" } else { "" }, span.longest() / size);
            let body = version(builder, var, size);
            let end =
                if span.required.is_some() { stop.clone().lesser(&whole) } else { whole.clone() };
            loops.extend(split_loop(builder, var, (&first, &end), body));
        }
        if span.is_open {
            loops.extend(self.open_tail(builder, plan, order, cells));
            return loops;
        }
        for &length in span.lengths.iter().filter(|length| *length % size > 0) {
            let position = builder.vars.add("tail", length / size, length / size);
            let body = version(builder, position, length % size);
            let mut conditions = vec![-start.clone() + position, stop.clone() - position - 1];
            if span.lengths.len() > 1 {
                conditions.extend([span.len.clone() - length, -span.len.clone() + length]);
            }
            loops.extend(builder.branch(&conditions, body, Vec::new()));
        }
        loops
    }
}

/// `expr` with each read guarded by the ends of its buffer. A block's box may hold points that the
/// fold's bounds leave out, and what is packed for those is never used.
fn within_buffers(expr: &Expr<Access>, builder: &Builder) -> Expr<Access> {
    let mut guarded = expr.map_reads(&mut |read| {
        // Only spare lanes may reach the padding of a worker's own scratch.
        let Buffer { len, space, .. } = builder.buffer(read.buffer);
        let padding = if matches!(space, Space::Private { .. }) { builder.target.lanes } else { 0 };
        let ends = vec![read.offset.clone(), -read.offset.clone() + (len - padding - 1)];
        Expr::guard(ends, Expr::Read(read.clone()), Expr::Const(0.0))
    });
    guarded.simplify(&builder.vars);
    guarded
}
