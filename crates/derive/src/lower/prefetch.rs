//! Software prefetch: while one block is computed, the next is prefetched at an even pace. The
//! hardware's prefetcher sees neither short runs nor what packing will read.

use std::collections::BTreeSet;

use rhocast_algebra::index::{by_pairs, product};
use rhocast_algebra::{Index, Var};
use rhocast_onf::{Access, Stmt};

use super::build::{Builder, at, unrolled};
use super::span::Spans;
use super::tile::Cells;
use crate::plan::{Plan, axes_by_stride, usual_stride};
use crate::reason::Reasons;
use crate::target::ceil_div;

/// Lines that are prefetched at once. More would wait for the core's few miss buffers.
const BURST_LINES: i64 = 6;
/// The fewest operations of a fold between two bursts. Fewer would not repay finding their lines.
const STRIP_OPERATIONS: i64 = 48;

/// The next block of one array, and how far the current block's work has come.
#[derive(Clone)]
pub(super) struct Prefetch {
    /// The first element of the next block.
    first: Access,
    /// Elements in a line.
    line: i64,
    /// The block is runs of this many lines, whose starts have these strides and counts.
    run: i64,
    dimensions: Vec<(i64, i64)>,
    /// The number of the current iteration among `iterations`, of the loops opened since.
    progress: Index,
    iterations: i64,
}

impl Prefetch {
    /// For the block of `access` that `spans` select inside the `enclosing` loops, if there is a next.
    pub fn new(
        access: &Access,
        spans: &Spans,
        enclosing: &[Var],
        builder: &Builder,
    ) -> Option<Prefetch> {
        let vars = &builder.vars;
        let line = (builder.target.first_cache().line
            / builder.buffer(access.buffer).dtype.bytes())
        .max(1);
        let mut first =
            access.offset.substitute(&|axis| spans.get(&axis).map(|span| span.start.clone()));
        let (mut run, mut dimensions) = (1, Vec::new());
        for axis in axes_by_stride(&access.offset, &spans.keys().copied().collect::<Vec<_>>()) {
            let (stride, extent) = (usual_stride(&access.offset, axis), spans[&axis].longest());
            first = first + stride.min(0).saturating_mul(extent - 1);
            if stride.abs() <= run + line {
                run = run.saturating_add(stride.abs().saturating_mul(extent - 1));
            } else if extent > 1 {
                dimensions.push((stride.abs(), extent));
            }
        }
        // Count on by one in the loops that move the block, with carries.
        let moving: Vec<Var> = enclosing.iter().copied().filter(|var| first.uses(*var)).collect();
        let mut carry = Index::from(1);
        let mut next = Vec::new();
        for var in moving.iter().rev() {
            let sum = carry + *var;
            carry = sum.div_floor(vars.extent(*var));
            next.push((
                *var,
                if Some(var) == moving.first() { sum } else { sum.modulo(vars.extent(*var)) },
            ));
        }
        let first = first.substitute(&by_pairs(&next));
        // A run need not start where a line does.
        let run = ceil_div(run, line) + i64::from(!dimensions.is_empty());
        let first = at(access.buffer, first);
        (!moving.is_empty()).then_some(Prefetch {
            first,
            line,
            run,
            dimensions,
            progress: 0.into(),
            iterations: 1,
        })
    }

    /// Enters a loop of `count` iterations.
    pub fn enter(&mut self, var: Var, count: i64) {
        self.progress = self.progress.clone() * count + var;
        self.iterations = self.iterations.saturating_mul(count);
    }

    fn runs(&self) -> i64 {
        product(self.dimensions.iter().map(|(_, count)| *count))
    }

    /// The lines that each iteration must prefetch.
    pub fn pace(&self) -> i64 {
        ceil_div(self.runs().saturating_mul(self.run), self.iterations)
    }

    /// The lines of one run that an iteration would prefetch, within a loop of `count` more.
    fn burst(&self, count: i64) -> i64 {
        ceil_div(self.run, (self.iterations.saturating_mul(count) / self.runs()).max(1))
    }

    /// The current iteration's prefetches: some whole runs, or a piece of one.
    pub fn issue(&self, builder: &mut Builder) -> Vec<Stmt> {
        let (runs, each) = (self.runs(), ceil_div(self.runs(), self.iterations));
        let lines = self.burst(1);
        let pieces = ceil_div(self.run, lines);
        let [run, line] = [("run", each), ("line", lines)]
            .map(|(name, count)| builder.vars.add(name, 0, count - 1));
        let piece = self.progress.clone() * each + run;
        let (mut number, within) = if runs == 1 {
            (0.into(), piece.clone())
        } else {
            (piece.div_floor(pieces), piece.modulo(pieces))
        };
        let mut offset = self.first.offset.clone() + (within * lines + line) * self.line;
        for (at, (stride, count)) in self.dimensions.iter().enumerate() {
            offset = offset
                + if at + 1 < self.dimensions.len() {
                    number.modulo(*count)
                } else {
                    number.clone()
                } * *stride;
            number = number.div_floor(*count);
        }
        let issue = vec![Stmt::Prefetch(at(self.first.buffer, offset.simplify(&builder.vars)))];
        let body = match lines <= 2 * BURST_LINES {
            true => unrolled(line, lines, &builder.vars, issue),
            false => builder.serial(line, &0.into(), &lines.into(), issue),
        };
        let body = builder.serial(run, &0.into(), &each.into(), body);
        let needed = runs.saturating_mul(pieces);
        // A few lines too many cost less than a test in every iteration.
        if self.iterations.saturating_mul(each) - needed <= needed / 8 {
            return body;
        }
        builder.branch(&[-self.progress.clone() * each + (needed - 1)], body, Vec::new())
    }
}

/// The prefetches at the start of a tile, and those too many for a burst, which go in its fold.
pub(super) fn issue_now(
    all: &[Prefetch],
    has_fold: bool,
    builder: &mut Builder,
) -> (Vec<Stmt>, Vec<Prefetch>) {
    let (now, later): (Vec<Prefetch>, Vec<Prefetch>) =
        all.iter().cloned().partition(|prefetch| !has_fold || prefetch.pace() <= BURST_LINES);
    (now.iter().flat_map(|prefetch| prefetch.issue(builder)).collect(), later)
}

/// Prefetches each stream two pages beyond the current tile.
pub(super) fn prefetch_streams(plan: &Plan, cells: &Cells, builder: &mut Builder) -> Vec<Stmt> {
    let mut statements = Vec::new();
    for (stream, lane) in plan.streams.iter().zip(std::iter::repeat(plan.tile.lane).flatten()) {
        let bytes = builder.buffer(stream.buffer).dtype.bytes();
        let line = (builder.target.first_cache().line / bytes).max(1);
        let start = |var| cells.get(&var).map(|cell| cell.start.clone());
        let mut offset =
            stream.offset.substitute(&start) + 2 * builder.target.shape.page_bytes / bytes;
        let mut loops = Vec::new();
        for (axis, cell) in cells {
            let stride = usual_stride(&stream.offset, *axis);
            let (count, step) = match *axis == lane {
                true => (ceil_div(cell.count, line), line),
                false => (cell.count, stride),
            };
            let var = builder.vars.add("line", 0, count - 1);
            offset = offset + Index::from(var) * step;
            loops.push((var, count));
        }
        let issue = vec![Stmt::Prefetch(at(stream.buffer, offset.simplify(&builder.vars)))];
        let nest = |body, (var, count): &(Var, i64)| unrolled(*var, *count, &builder.vars, body);
        statements.extend(loops.iter().rev().fold(issue, nest));
    }
    statements
}

/// A loop of a fold.
pub(super) struct FoldLoop<'a> {
    pub var: Var,
    pub start: &'a Index,
    pub stop: &'a Index,
    /// The most steps that it has.
    pub longest: i64,
    /// How often its body is written out.
    pub times: i64,
    /// The operations of its body, if that is straight-line code.
    pub operations: Option<i64>,
}

/// The loop around `body`, in strips that each begin by prefetching their share of `all`.
pub(super) fn paced(
    all: &[Prefetch],
    fold: FoldLoop,
    body: Vec<Stmt>,
    builder: &mut Builder,
) -> Vec<Stmt> {
    let FoldLoop { var, start, stop, longest, times, operations } = fold;
    let Some(pace) = all.iter().map(Prefetch::pace).max() else {
        return builder.repeated(var, start, stop, times, body);
    };
    let fewest = operations.map_or(1, |each| ceil_div(STRIP_OPERATIONS, each.max(1)));
    let wanted = ceil_div(longest, ceil_div(pace, BURST_LINES));
    let mut steps = 1 << wanted.max(fewest).min(longest).ilog2();
    // Strips that do not share the runs out evenly leave some idle, and the others a longer burst.
    let is_too_long = |prefetch: &Prefetch| prefetch.burst(longest / steps) > BURST_LINES * 4 / 3;
    if steps / 2 >= fewest && all.iter().any(is_too_long) {
        steps /= 2;
    }
    let count = longest / steps;
    let strip = builder.counter(var, "_strip", count);
    let mut statements = Vec::new();
    for mut prefetch in all.iter().cloned() {
        prefetch.enter(strip, count);
        statements.extend(prefetch.issue(builder));
    }
    let length = (stop.clone() - start).greater(0).simplify(&builder.vars);
    let whole = length.div_floor(steps).simplify(&builder.vars);
    let from = (start.clone() + Index::from(strip) * steps).simplify(&builder.vars);
    let work =
        builder.repeated(var, &from, &(from.clone() + steps), times.min(steps), body.clone());
    statements.extend(builder.branch(&[whole.clone() - strip - 1], work, Vec::new()));
    let mut loops = builder.serial(strip, &0.into(), &count.into(), statements);
    if length.modulo(steps).simplify(&builder.vars) != 0.into() {
        loops.extend(builder.serial(var, &(start.clone() + whole * steps), stop, body));
    }
    loops
}

/// Records which arrays the loops of a stage prefetch.
pub(super) fn explain(stage: &str, body: &[Stmt], builder: &Builder, reasons: &mut Reasons) {
    let mut arrays = BTreeSet::new();
    Stmt::visit(body, &mut |stmt| {
        if let Stmt::Prefetch(access) = stmt {
            arrays.insert(access.buffer);
        }
    });
    for array in arrays.into_iter().map(|id| builder.buffer(id)) {
        let target = builder.target;
        let because = format!(
            "it has {}, against cache.L2.size, {}, and {}",
            crate::reason::bytes(array.bytes()),
            target.show(target.l2),
            target.last_cache(),
        );
        let decision = format!("the next block of {} is prefetched", array.name);
        reasons.add(stage, "prefetch", decision, because);
    }
}
