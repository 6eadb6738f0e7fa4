//! A software-pipelined fold. For each block of terms, all threads copy a *panel* of every operand
//! to shared memory, while they compute with the panels of an earlier block.
//!
//! Panels are padded or swizzled so that the threads that read them use different banks, and one barrier for each
//! block of terms is enough. Bank conflicts remain where 16-bit arrays are transposed or pass through
//! f32 rows, where a panel's rows are under 128 bytes, and in some copies of f32 attention and decode.

use rhocast_algebra::dnf::FoldAxis;
use rhocast_algebra::index::{Side, by_pairs, by_position, gamma, indices, product, unravel};
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::grid::{Access, BufferId, Stmt, VECTOR_BYTES};

use super::build::{Builder, SECTOR_BYTES, WORD_BYTES, power_below, read};
use crate::target::ceil_div;

/// The elements of a panel that a thread holds in registers while it computes.
pub const HELD_ELEMENTS: i64 = 16;
/// The elements by which the rows of a panel across its terms are set apart. Two threads that store
/// a vector each down its columns then reach different halves of the banks.
const SKEW: i64 = 4;
/// The 16-bit elements in a vector, and in a line that spans all the banks.
const VECTOR_HALVES: i64 = VECTOR_BYTES / 2;
const LINE_HALVES: i64 = 8 * VECTOR_HALVES;
/// A fold with this many blocks for each that is on its way copies its last one again, in place of a
/// test in every step. The step is then one basic block, whose FMAs a compiler schedules among its loads.
/// A matrix unit gains nothing by that.
const STEADY_BLOCKS: i64 = 16;

/// The terms of a fold, counted through all its axes as one.
pub struct Terms {
    axes: Vec<FoldAxis>,
    /// The terms for each step of the outermost axis.
    inner: i64,
    /// Counts the terms of a block.
    pub within: Var,
    pub depth: i64,
    /// The half-open range of the terms that some result of the tile has.
    pub some: (Index, Index),
    /// That of the terms that all its results have.
    pub all: (Index, Index),
}

/// The number of terms for each step of the outermost axis, if the other axes have constant bounds.
pub fn inner_terms(axes: &[FoldAxis]) -> Option<i64> {
    let steps = |axis: &FoldAxis| Some(axis.stop.as_constant()? - axis.start.as_constant()?);
    Some(product(axes[1..].iter().map(steps).collect::<Option<Vec<i64>>>()?))
}

impl Terms {
    /// Those of a tile whose results are counted by `locals`.
    pub fn new(b: &mut Builder, axes: &[FoldAxis], locals: &[Var], depth: i64) -> Terms {
        let inner = inner_terms(axes).unwrap_or(1);
        let FoldAxis { var, start, stop } = &axes[0];
        let bound = |index: &Index, side: Side| {
            let over =
                |index: Index, v: &Var| index.bound(side, *v, &0.into(), &b.vars[*v].max.into());
            locals.iter().fold(index.clone(), over)
        };
        let flat = |index: Index| (index * inner).simplify(&b.vars);
        let (least, end) = (b.vars[*var].min, b.vars[*var].max + 1);
        let some = (
            flat(bound(start, Side::Low).greater(least)),
            flat(bound(stop, Side::High).lesser(end)),
        );
        let all = (
            flat(bound(start, Side::High).greater(least)),
            flat(bound(stop, Side::Low).lesser(end)),
        );
        Terms {
            axes: axes.to_vec(),
            inner,
            within: b.counter(b.name(*var), depth),
            depth,
            some,
            all,
        }
    }

    /// Whether results of one tile have different terms.
    pub fn is_ragged(&self) -> bool {
        self.some != self.all
    }

    /// The half-open range of the blocks.
    pub fn blocks(&self) -> (Index, Index) {
        (self.some.0.div_floor(self.depth), self.some.1.div_ceil(self.depth))
    }

    /// The conditions for all results to have every term of a block.
    pub fn is_whole(&self, block: &Index) -> Vec<Index> {
        let first = block.clone() * self.depth;
        vec![first.clone() - &self.all.0, self.all.1.clone() - first - self.depth]
    }

    /// The conditions for term `within` of a block to lie in `range`.
    pub fn lies_in(&self, (low, high): &(Index, Index), block: &Index) -> Vec<Index> {
        let at = block.clone() * self.depth + self.within;
        [at.clone() - low, high.clone() - at - 1].iter().flat_map(Index::affine_parts).collect()
    }

    /// The range of the result at hand.
    pub fn own(&self) -> (Index, Index) {
        (self.axes[0].start.clone() * self.inner, self.axes[0].stop.clone() * self.inner)
    }

    /// The range of all results of the stage.
    pub fn declared(&self, b: &Builder) -> (Index, Index) {
        let info = &b.vars[self.axes[0].var];
        ((info.min * self.inner).into(), ((info.max + 1) * self.inner).into())
    }

    /// `expr` at term `within` of a block.
    pub fn place(&self, b: &Builder, expr: &Expr<Access>, block: &Index) -> Expr<Access> {
        let extents: Vec<i64> =
            self.axes.iter().map(|a| (a.stop.clone() - &a.start).constant()).collect();
        let mut values = unravel(&(block.clone() * self.depth + self.within), &extents);
        values
            .iter_mut()
            .zip(&self.axes)
            .skip(1)
            .for_each(|(at, axis)| *at = at.clone() + &axis.start);
        let vars: Vec<Var> = self.axes.iter().map(|axis| axis.var).collect();
        expr.substitute(&by_position(&vars, &values), &b.vars)
    }
}

/// One operand.
pub struct Operand {
    pub value: Expr<Access>,
    /// The axes of the tile that it varies along, the fastest last.
    pub axes: Vec<Var>,
    /// Its panel holds zeros where one of these is negative, and for terms outside `range`.
    pub valid: Vec<Index>,
    pub range: (Index, Index),
}

/// An operand, and its place in shared memory.
pub struct Panel {
    operand: Operand,
    pub buffer: BufferId,
    /// Whether the terms lie along the rows of the panel.
    pub by_terms: bool,
    /// The elements from one row to the next.
    pub pitch: i64,
    /// The elements from one block's panel to the next one's.
    pub slot: i64,
    /// Whether row r has the vectors of each line rotated by r. That spreads a matrix over all banks as
    /// padding does, and an async copy still fills whole lines.
    is_swizzled: bool,
}

/// The pitch and the length of a panel with so many results and terms.
pub fn panel_size(side: i64, depth: i64, matrix: bool, by_terms: bool) -> (i64, i64) {
    let (rows, row) = if by_terms { (side, depth) } else { (depth, side) };
    // A matrix is loaded as eight rows of 16 bytes, which an odd multiple of that spreads over all banks.
    let skew = match matrix {
        true => VECTOR_HALVES * i64::from(row % LINE_HALVES > 0),
        false => SKEW * i64::from(side > SKEW),
    };
    (row + skew, rows * (row + skew))
}

/// The statements that copy a panel: those before a block's arithmetic, and those after it.
#[derive(Default)]
struct Copy {
    registers: Vec<Stmt>,
    before: Vec<Stmt>,
    after: Vec<Stmt>,
}

impl Panel {
    /// Gives an operand shared memory for so many blocks: for a matrix unit, of its type.
    pub fn new(
        b: &mut Builder,
        operand: Operand,
        terms: &Terms,
        stages: i64,
        matrix: Option<DType>,
    ) -> Panel {
        let lead = lead(b, &terms.place(b, &operand.value, &0.into()), &operand.axes, terms);
        let along_side = operand
            .axes
            .last()
            .zip(lead.as_ref())
            .is_some_and(|(axis, from)| b.stride_of(&from.offset, *axis) == 1);
        let by_terms = matrix.is_some() && !along_side;
        let (pitch, slot) =
            panel_size(b.count(&operand.axes), terms.depth, matrix.is_some(), by_terms);
        let name = format!("{}_panel", lead.map_or("term", |from| &b.buffer(from.buffer).name));
        let buffer = b.shared(name, matrix.unwrap_or(b.compute), stages * slot);
        let is_swizzled = matrix.is_some() && pitch % LINE_HALVES == 0;
        Panel { operand, buffer, by_terms, pitch, slot, is_swizzled }
    }

    /// The element at this position along the side, and at this term.
    pub fn at(&self, slot: &Index, side: Index, term: Index) -> Access {
        let (row, mut column) = if self.by_terms { (side, term) } else { (term, side) };
        if self.is_swizzled {
            let vector =
                (column.div_floor(VECTOR_HALVES) + &row).modulo(LINE_HALVES / VECTOR_HALVES);
            column = column.div_floor(LINE_HALVES) * LINE_HALVES
                + vector * VECTOR_HALVES
                + column.modulo(VECTOR_HALVES);
        }
        Access { buffer: self.buffer, offset: slot.clone() * self.slot + row * self.pitch + column }
    }

    /// The element for the result and the term at hand.
    pub fn element(&self, b: &Builder, slot: &Index, terms: &Terms) -> Access {
        let axes = &self.operand.axes;
        let side = gamma(&indices(axes), &b.vars.extents(axes));
        self.at(slot, side, terms.within.into())
    }

    fn copy(&self, b: &mut Builder, terms: &Terms, block: &Index, slot: &Index) -> Copy {
        let Operand { value, axes, valid, range } = &self.operand;
        let placed = terms.place(b, value, block);
        let lead = lead(b, &placed, axes, terms);
        let conditions = [valid.clone(), terms.lies_in(range, block)].concat();
        let (mut value, mut to) = (zero_outside(conditions, placed), self.element(b, slot, terms));
        value.simplify(&b.vars);

        let mut order = lead.as_ref().map_or(axes.clone(), |from| b.in_walking_order(from, axes));
        order.retain(|axis| b.extent(*axis) > 1);
        let along_terms = lead.is_some_and(|from| b.stride_of(&from.offset, terms.within) == 1);
        if self.by_terms {
            order.push(terms.within);
        } else if along_terms {
            // A warp reads a sector of each of many rows, which it then stores without conflicts.
            let run = SECTOR_BYTES / b.compute.bytes() * (b.shape.lanes / 2 / b.count(axes)).max(1);
            let run = run.min(terms.depth);
            let (high, low) = (b.counter("run", terms.depth / run), b.counter("term", run));
            let term = Index::from(high) * run + low;
            (value, to) = (b.put(&value, terms.within, &term), b.moved(&to, terms.within, term));
            order = [vec![high], order, vec![low]].concat();
        } else {
            order.insert(0, terms.within);
        }
        let widest = b.widest_for(order[order.len() - 1], &[&value], &[]).min(b.vector_of(&to));
        // A matrix is read in vectors whatever its source is, so it is stored in them too.
        let whole = b.buffer(self.buffer).dtype != b.compute && widest == 1;
        let width = if whole { 2.min(b.extent(order[order.len() - 1])) } else { widest };
        b.copy(&to, &value, &order, width)
    }
}

/// The read that moves the most bytes of a panel.
fn lead(b: &Builder, value: &Expr<Access>, axes: &[Var], terms: &Terms) -> Option<Access> {
    b.largest_read(value, &[axes, &[terms.within]].concat()).cloned()
}

/// `value` where none of `all` is negative, and zero elsewhere, with one guard if it can be.
fn zero_outside(all: Vec<Index>, value: Expr<Access>) -> Expr<Access> {
    match value {
        Expr::Guard(more, branches) if matches!(branches[1], Expr::Const(c) if c.to_bits() == 0) => {
            let [value, _] = *branches;
            zero_outside([all, more].concat(), value)
        }
        value => Expr::guard(all, value, Expr::Const(0.0)),
    }
}

impl Builder<'_> {
    /// Copies the elements along `order` in vectors of `width`, which the threads take cyclically.
    fn copy(&mut self, to: &Access, value: &Expr<Access>, order: &[Var], width: i64) -> Copy {
        let (thread, threads) = (self.thread(1), self.threads_for(1));
        let (lane, trips) =
            (self.counter("lane", width), ceil_div(self.count(order) / width, threads));
        let at = |b: &Self, trip: Index| {
            let (values, exists) = b.item_values(order, &(trip * threads + &thread), lane);
            let placed = by_pairs(&values);
            let offset = to.offset.substitute(&placed).simplify(&b.vars);
            (Access { offset, ..*to }, value.substitute(&placed, &b.vars), [exists])
        };
        let trip = self.counter("turn", trips);
        let (place, element, exists) = at(self, trip.into());
        if let Some(async_copy) = self.async_copy(&place, &element, lane) {
            return Copy {
                before: self.unrolled(&[trip], self.when(&exists, vec![async_copy])),
                ..Copy::default()
            };
        }
        let most = HELD_ELEMENTS.min(self.most_evaluations(value));
        let held = if trips * width <= most { trips } else { power_below(most / width) };
        let trip = self.counter("turn", held);
        let copy = |b: &mut Self, pass: Index| {
            let (place, element, exists) = at(b, pass * held + trip);
            let registers =
                b.registers(format!("{}_next", b.buffer(to.buffer).name), &[trip, lane]);
            let [before, after] =
                [b.fill(&registers, &element, lane), b.transfer(&place, &registers, lane)]
                    .map(|body| b.unrolled(&[trip], b.when(&exists, body)));
            Copy { registers: vec![Stmt::Alloc(registers.buffer)], before, after }
        };
        if held == trips {
            return copy(self, 0.into());
        }
        let before = self.serial("pass", (0.into(), ceil_div(trips, held).into()), |b, pass| {
            let Copy { registers, before, after } = copy(b, pass);
            [registers, before, after].concat()
        });
        Copy { before, ..Copy::default() }
    }

    /// An async copy, if the machine has them and `value` is a plain vector load.
    fn async_copy(&self, to: &Access, value: &Expr<Access>, lane: Var) -> Option<Stmt> {
        let (all, value) = match value {
            Expr::Guard(all, x) if matches!(x[1], Expr::Const(c) if c.to_bits() == 0) => {
                (&all[..], &x[0])
            }
            _ => (&[][..], value),
        };
        let (Expr::Read(from), (all, each)) = (value, self.by_lane(all, lane)) else { return None };
        let (count, dtype) = (self.extent(lane), self.buffer(to.buffer).dtype);
        let fits = self.shape.features.async_copy
            && each.is_empty()
            && self.is_global(from)
            && self.buffer(from.buffer).dtype == dtype
            && count * dtype.bytes() >= WORD_BYTES
            && [to, from].iter().all(|access| self.at_once(access, lane) == count);
        let [to, from] = [to, from].map(|access| self.moved(access, lane, 0));
        fits.then_some(Stmt::AsyncCopy { to, from, count, all })
    }

    /// Copies the panels of one block to their first slots, and waits for them.
    pub fn load_panels(&mut self, terms: &Terms, panels: &[&Panel], block: &Index) -> Vec<Stmt> {
        let copies: Vec<Copy> =
            panels.iter().map(|p| p.copy(self, terms, block, &0.into())).collect();
        let Copy { registers, before, after } = joined(copies);
        let wait =
            if has_async_copy(&before) { vec![Stmt::Commit, Stmt::Wait(0)] } else { Vec::new() };
        [registers, before, after, wait, vec![Stmt::Barrier]].concat()
    }

    /// Runs `compute` on each block of terms, given its number and its slot. The panels of the next
    /// `stages − 1` blocks are on their way meanwhile, so that one barrier a block is enough. What
    /// `prologue` gives for a block runs before those copies hold any registers.
    pub fn pipeline(
        &mut self,
        terms: &Terms,
        panels: &[&Panel],
        stages: i64,
        prologue: impl FnOnce(&Self, &Index) -> Vec<Stmt>,
        compute: impl FnOnce(&mut Self, &Index, &Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let ((first, end), lag) = (terms.blocks(), stages - 1);
        if lag == 0 {
            let again = (end.clone() - &first).range(&self.vars).1 > 1;
            return self.serial("terms", (first, end), |b, block| {
                let load = b.load_panels(terms, panels, &block);
                [
                    prologue(b, &block),
                    load,
                    compute(b, &block, &0.into()),
                    Vec::from_iter(again.then_some(Stmt::Barrier)),
                ]
                .concat()
            });
        }
        let (least, most) = (first.range(&self.vars).0, end.range(&self.vars).1 - 1);
        let copy = |b: &mut Self, block: &Index, is_steady: bool| {
            let (next, slot) = (b.vars.add("next", least, most), block.modulo(stages));
            let Copy { registers, before, after } =
                joined(panels.iter().map(|p| p.copy(b, terms, &next.into(), &slot)).collect());
            let (value, more) = match is_steady {
                true => (block.clone().lesser(end.clone() - 1), Vec::new()),
                false => (block.clone(), vec![end.clone() - block - 1]),
            };
            let commit = Vec::from_iter(has_async_copy(&before).then_some(Stmt::Commit));
            let before = b.when(&more, [vec![Stmt::Let { var: next, value }], before].concat());
            Copy { registers, before: [before, commit].concat(), after: b.when(&more, after) }
        };
        let mut body = self.serial("early", (first.clone(), first.clone() + lag), |b, block| {
            let Copy { registers, before, after } = copy(b, &block, false);
            [registers, before, after].concat()
        });
        let is_async = has_async_copy(&body);
        let is_steady = (end.clone() - &first).range(&self.vars).0 >= STEADY_BLOCKS * lag
            && panels.iter().all(|panel| self.buffer(panel.buffer).dtype == self.compute);
        body.extend(self.serial("step", (first.clone(), end.clone()), |b, block| {
            let Copy { registers, before, after } = copy(b, &(block.clone() + lag), is_steady);
            let wait = Vec::from_iter(is_async.then_some(Stmt::Wait(lag - 1)));
            let start = [prologue(b, &block), registers, wait, vec![Stmt::Barrier], before];
            [start.concat(), compute(b, &block, &block.modulo(stages)), after].concat()
        }));
        body.extend((is_steady && is_async).then_some(Stmt::Wait(0)));
        body
    }

    /// `expr` with a guard on each read that keeps it inside its buffer, or its block's part of
    /// that, for where the stage itself would not evaluate it.
    pub fn kept_inside(&self, expr: &Expr<Access>) -> Expr<Access> {
        let mut safe = expr.map_reads(&mut |from| {
            let (offset, len) = match self.parts.iter().find(|(own, _)| *own == from.buffer) {
                Some((_, len)) => (from.offset.clone() - self.block() * *len, *len),
                None => (from.offset.clone(), self.buffer(from.buffer).len),
            };
            Expr::guard(vec![offset.clone(), -offset + (len - 1)], read(from), Expr::Const(0.0))
        });
        safe.simplify(&self.vars);
        safe
    }
}

fn joined(copies: Vec<Copy>) -> Copy {
    copies.into_iter().fold(Copy::default(), |mut all, copy| {
        all.registers.extend(copy.registers);
        all.before.extend(copy.before);
        all.after.extend(copy.after);
        all
    })
}

fn has_async_copy(body: &[Stmt]) -> bool {
    let mut found = false;
    Stmt::visit(body, &mut |stmt| found |= matches!(stmt, Stmt::AsyncCopy { .. }));
    found
}
