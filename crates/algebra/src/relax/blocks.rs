//! Writes the stages of a maximum and its sums over (block, term within the block), and their joins.
//!
//! The stages of the draft share variables, and some are dead: `lower::finish` mends both.

use std::collections::{BTreeMap, BTreeSet};

use super::BLOCK_TERMS;
use super::siblings::{Factor, Family, Maximum, Sum};
use crate::dnf::{ArrayId, Dnf, Fold, FoldAxis, FoldOp, Names, Order, Read, Role, Stage};
use crate::expr::{Binary, Expr};
use crate::index::{Index, Var, indices};

/// Temporaries further than this from the folds stay whole, which bounds the stack.
const DEEPEST_CUT: usize = 8;

pub struct Blocks<'a> {
    source: &'a Dnf,
    maximum: &'a Maximum<'a>,
    draft: Dnf,
    names: Names,
    block: Var,
    within: Var,
    /// The temporaries that are not to be cut.
    whole: BTreeSet<ArrayId>,
    /// For a temporary and one of its dimensions, its twin with that dimension in blocks.
    twins: BTreeMap<(ArrayId, usize), ArrayId>,
}

/// Arrays over the maximum's axes and the block.
struct Rows {
    /// The greatest score of the block, or the least finite number if that is more.
    floor: ArrayId,
    /// exp(score − floor), with the term as one more axis, where more than one step reads it.
    exponentials: Option<ArrayId>,
    /// exp(the block's maximum − the maximum).
    rescale: ArrayId,
}

impl<'a> Blocks<'a> {
    /// The draft, and the temporaries that have twins in it.
    pub fn rewrite(
        source: &'a Dnf,
        family: &'a Family<'a>,
        count: i64,
        whole: BTreeSet<ArrayId>,
    ) -> Option<(Dnf, BTreeSet<ArrayId>)> {
        let (maximum, mut draft) = (&family.maximum, Dnf { stages: Vec::new(), ..source.clone() });
        let name = &source.vars[maximum.axis.var].name;
        let block = draft.vars.add(format!("{name}_block"), 0, count - 1);
        let within = draft.vars.add(name, 0, BLOCK_TERMS - 1);
        let (names, twins) = (Names::of(source), BTreeMap::new());
        let mut this = Blocks { source, maximum, draft, names, block, within, whole, twins };
        let mut rows = None;
        for stage in &source.stages {
            if stage.out == maximum.stage.out {
                rows = Some(this.maxima(family));
            } else if let Some(sum) = family.sums.iter().find(|sum| sum.stage.out == stage.out) {
                this.sums(sum, rows.as_ref()?);
            } else {
                this.draft.stages.push(stage.clone());
            }
        }
        let cut = this.twins.keys().map(|(array, _)| *array).collect();
        (!this.moves_an_inout_read()).then_some((this.draft, cut))
    }

    /// What a read of an `inout` gives depends on the stage that it stands in.
    fn moves_an_inout_read(&self) -> bool {
        let is_new = |stage: &&Stage| stage.out.0 as usize >= self.source.arrays.len();
        let mut reads = self.draft.stages.iter().filter(is_new).flat_map(Stage::reads);
        reads.any(|read| self.draft[read.array].role == Role::InOut)
    }

    /// The maximum of each block, their join, and what the sums need of both.
    fn maxima(&mut self, family: &Family) -> Rows {
        let Maximum { stage, axis, score } = *self.maximum;
        let (out, row) = (stage.out, indices(&stage.axes));
        let axes = [&stage.axes[..], &[self.block]].concat();
        let score = self.cut(score, axis.var, 0);
        let greatest = |term| Expr::binary(Binary::Max, term, Expr::Acc);

        let inner = fold(FoldOp::Max, self.terms(axis), greatest(score.clone()));
        let own = self.define(out, "block", &axes, Some(inner), Expr::Acc);
        let own = self.element(own, &row);
        // A block of −∞ then sums to 0 and not to NaN.
        let least = Expr::Const(-self.source.compute.greatest());
        let floor = Expr::binary(Binary::Max, own.clone(), least);
        let floor = self.define(out, "floor", &axes, None, floor);

        let once = matches!(&family.sums[..],
            [sum] if self.source[sum.stage.out].elements() <= self.source[out].elements());
        let exponentials = (!once).then(|| {
            let in_range = axis.within(&self.position());
            let value = Expr::exp_less(self.total(score, &in_range), self.element(floor, &row));
            self.define(out, "exp", &[&axes[..], &[self.within]].concat(), None, value)
        });

        let join = fold(FoldOp::Max, self.blocks(axis), greatest(own.clone()));
        self.draft.stages.push(Stage { fold: Some(join), ..stage.clone() });
        let overall = Expr::Read(Read { array: out, subscripts: row });
        let rescale = self.define(out, "rescale", &axes, None, Expr::exp_less(own, overall));
        Rows { floor, exponentials, rescale }
    }

    /// The sum of each block, and their join.
    fn sums(&mut self, Sum { stage, axis, row, weights, scales }: &Sum, rows: &Rows) {
        let exponential = match rows.exponentials {
            Some(array) => {
                let subscripts = [row.clone(), indices(&[self.block, self.within])].concat();
                Expr::Read(Read { array, subscripts })
            }
            None => {
                let placed = self.maximum.placed(row, axis.var);
                let score = self.maximum.score.substitute(&placed, &self.source.vars);
                Expr::exp_less(self.cut(&score, axis.var, 0), self.element(rows.floor, row))
            }
        };
        let cut = |(op, weight): &Factor| (*op, self.cut(weight, axis.var, 0));
        let step = FoldOp::Sum.step(product(exponential, weights.iter().map(cut)));
        // The block follows the axes that the sum shares with the maximum, as it does there.
        let shared = stage.axes.iter().rposition(|var| row.iter().any(|at| at.uses(*var)));
        let mut axes = stage.axes.clone();
        axes.insert(shared.map_or(0, |last| last + 1), self.block);
        let inner = fold(FoldOp::Sum, self.terms(axis), step);
        let array = self.define(stage.out, "block", &axes, Some(inner), Expr::Acc);

        let scale = product(self.element(rows.rescale, row), scales.iter().cloned());
        let own = Expr::Read(Read { array, subscripts: indices(&axes) });
        let step = Expr::Fma(Box::new([scale, own, Expr::Acc]));
        let join = fold(FoldOp::Sum, self.blocks(axis), step);
        self.draft.stages.push(Stage { fold: Some(join), ..(*stage).clone() });
    }

    /// The place of a term along the whole axis.
    fn position(&self) -> Index {
        Index::from(self.block) * BLOCK_TERMS + self.within
    }

    /// The part of the range that lies in the block.
    fn terms(&self, axis: &FoldAxis) -> FoldAxis {
        let first = Index::from(self.block) * BLOCK_TERMS;
        FoldAxis {
            var: self.within,
            start: (axis.start.clone() - &first).greater(0),
            stop: (axis.stop.clone() - &first).lesser(BLOCK_TERMS),
        }
    }

    /// The blocks that hold some of the range, so that an empty range has none.
    fn blocks(&self, FoldAxis { start, stop, .. }: &FoldAxis) -> FoldAxis {
        let (first, end) = (start.div_floor(BLOCK_TERMS), stop.div_ceil(BLOCK_TERMS));
        let steps = stop.clone() - start;
        let plain = steps.range(&self.draft.vars).0 > 0 || *start == 0.into();
        let stop = if plain { end } else { end.lesser(steps + &first) };
        FoldAxis { var: self.block, start: first, stop }
    }

    fn element(&self, array: ArrayId, row: &[Index]) -> Expr<Read> {
        Expr::Read(Read { array, subscripts: [row, &[self.block.into()]].concat() })
    }

    /// `expr` with `var` in blocks. It reads the twins of the temporaries that lie along `var`.
    fn cut(&mut self, expr: &Expr<Read>, var: Var, depth: usize) -> Expr<Read> {
        let twinned = expr.map_reads(&mut |read| {
            let mut along = read.subscripts.iter().enumerate().filter(|(_, at)| at.uses(var));
            let mut read = read.clone();
            if let (Some((dimension, at)), None) = (along.next(), along.next())
                && at.as_var().is_some()
                && let Some(twin) = self.twin(read.array, dimension, depth)
            {
                read.array = twin;
                read.subscripts.splice(dimension..=dimension, indices(&[self.block, self.within]));
            }
            Expr::Read(read)
        });
        twinned.substitute(&|v| (v == var).then(|| self.position()), &self.draft.vars)
    }

    fn twin(&mut self, array: ArrayId, dimension: usize, depth: usize) -> Option<ArrayId> {
        if let Some(twin) = self.twins.get(&(array, dimension)) {
            return Some(*twin);
        }
        let Stage { mut axes, mut fold, mut value, .. } = definition(self.source, array)?.clone();
        let var = axes[dimension];
        let mut ranges = fold.iter().flat_map(|fold| &fold.axes);
        let bounded = ranges.any(|axis| axis.depends_on(var));
        if bounded || depth == DEEPEST_CUT || self.whole.contains(&array) {
            return None;
        }
        let exists = [-self.position() + (self.source[array].shape[dimension] - 1)];
        for expr in fold.iter_mut().map(|fold| &mut fold.step).chain([&mut value]) {
            let cut = self.cut(expr, var, depth + 1);
            *expr = self.total(cut, &exists);
        }
        axes.splice(dimension..=dimension, [self.block, self.within]);
        let twin = self.define(array, "block", &axes, fold, value);
        self.twins.insert((array, dimension), twin);
        Some(twin)
    }

    /// `expr` with a guard on each read that is known to be in range only where `valid` holds.
    fn total(&self, expr: Expr<Read>, valid: &[Index]) -> Expr<Read> {
        expr.map_reads(&mut |read| {
            let mut dimensions = read.subscripts.iter().zip(&self.draft[read.array].shape);
            let inside = dimensions.all(|(at, n)| at.is_inside(*n, &self.draft.vars));
            let conditions = if inside { Vec::new() } else { valid.to_vec() };
            Expr::guard(conditions, Expr::Read(read.clone()), Expr::Const(0.0))
        })
    }

    /// A new temporary, named after `after`.
    fn define(
        &mut self,
        after: ArrayId,
        suffix: &str,
        axes: &[Var],
        fold: Option<Fold>,
        value: Expr<Read>,
    ) -> ArrayId {
        let name = format!("{}_{suffix}", self.source[after].name);
        // The variable of an empty axis has one value all the same.
        let extent = |var: &Var| {
            let stage = self.source.stages.iter().find(|stage| stage.out == after);
            let at = stage.and_then(|stage| stage.axes.iter().position(|axis| axis == var));
            at.map_or(self.draft.vars.extent(*var), |at| self.source[after].shape[at])
        };
        let shape = axes.iter().map(extent).collect();
        let out = self.names.declare(&mut self.draft, name, Role::Temporary, shape);
        self.draft.stages.push(Stage::new(out, axes.to_vec(), fold, value));
        out
    }
}

/// The stage that defines a temporary.
fn definition(dnf: &Dnf, array: ArrayId) -> Option<&Stage> {
    (dnf[array].role == Role::Temporary).then_some(())?;
    dnf.stages.iter().find(|stage| stage.out == array)
}

fn fold(op: FoldOp, axis: FoldAxis, step: Expr<Read>) -> Fold {
    Fold { op, axes: vec![axis], step, order: Order::SERIAL }
}

pub fn product(first: Expr<Read>, factors: impl Iterator<Item = Factor>) -> Expr<Read> {
    factors.fold(first, |product, (op, factor)| Expr::binary(op, product, factor))
}
