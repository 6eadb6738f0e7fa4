//! Arrays that are not dense and row-major, used where they lie.
//!
//! A DNF has the order of every fold from the dense shapes. Nothing here changes that order, so
//! strides never change a bit of a result.

use std::cmp::Reverse;

use crate::dnf::{ArrayId, Dnf, Fold, FoldAxis, Order, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Atom, Index, Var, by_position, gamma, indices};
use crate::order::{length, terms};

/// Results that fill a cache line of the narrowest compute type, and so a vector.
const LINE_RESULTS: i64 = 16;
/// A strand with fewer terms does not repay being stored.
const STORED_STRAND_TERMS: i64 = 4;

/// The elements from an array's lowest address to its highest, both included.
pub fn span(shape: &[i64], strides: &[i64]) -> i64 {
    if shape.contains(&0) {
        return 0;
    }
    let reach = |(extent, stride): (&i64, &i64)| stride.saturating_abs().saturating_mul(extent - 1);
    shape.iter().zip(strides).map(reach).fold(1, i64::saturating_add)
}

/// The strides of a dense array whose dimensions lie in memory in this order, outermost first.
pub fn of_order(shape: &[i64], order: &[usize]) -> Vec<i64> {
    let mut strides = vec![0; shape.len()];
    order.iter().rfold(1, |stride: i64, d| {
        strides[*d] = stride;
        stride.saturating_mul(shape[*d])
    });
    strides
}

/// If the elements fill their span, the order of the dimensions in memory, outermost first. Those
/// along which the address does not move come before the others.
pub fn order_without_gaps(shape: &[i64], strides: &[i64]) -> Option<Vec<usize>> {
    let moves = |d: &usize| shape[*d] > 1 && strides[*d] != 0;
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.sort_by_key(|d| moves(d).then_some(Reverse(strides[*d].unsigned_abs())));
    let next = |stride: i64, d: usize| {
        (strides[d].saturating_abs() == stride).then(|| stride.saturating_mul(shape[d]))
    };
    order.iter().copied().filter(moves).try_rfold(1, next).map(|_| order)
}

/// Makes `array` the [`span`] of an array whose neighbours along each dimension lie `strides` elements
/// apart. Where that cannot be done, nothing changes and the answer is `false`.
pub fn lay_out(dnf: &mut Dnf, array: ArrayId, strides: &[i64]) -> bool {
    let (shape, role) = (dnf[array].shape.clone(), dnf[array].role);
    if strides.len() != shape.len() || shape.contains(&0) {
        return false;
    }
    let layout = Layout { order: order_without_gaps(&shape, strides), shape: &shape, strides };
    if role != Role::Input {
        let Some(order) = layout.permutation() else { return false };
        for stage in dnf.stages.iter_mut().filter(|stage| stage.out == array) {
            stage.axes = order.iter().map(|d| stage.axes[*d]).collect();
        }
    }
    let vars = &dnf.vars;
    let mut relocate = |read: &mut Read| {
        if read.array == array {
            read.subscripts =
                layout.subscripts(&read.subscripts).iter().map(|it| it.simplify(vars)).collect();
        }
    };
    let exprs = dnf.stages.iter_mut().flat_map(|stage| stage.exprs_mut());
    exprs.for_each(|expr| expr.edit_reads(&mut relocate));
    dnf.arrays[array.0 as usize].shape = layout.shape();
    true
}

/// An array without gaps keeps its dimensions, which the derivation's rules read. One with gaps has a
/// single one: as a padded array, its last row would reach past the caller's memory.
struct Layout<'a> {
    shape: &'a [i64],
    strides: &'a [i64],
    /// From [`order_without_gaps`].
    order: Option<Vec<usize>>,
}

impl Layout<'_> {
    /// The order of the dimensions, if nothing else differs from a dense array.
    fn permutation(&self) -> Option<&[usize]> {
        let ascends = |(extent, stride): (&i64, &i64)| *extent == 1 || *stride > 0;
        self.order.as_deref().filter(|_| self.shape.iter().zip(self.strides).all(ascends))
    }

    fn shape(&self) -> Vec<i64> {
        let extent = |d: &usize| if self.strides[*d] == 0 { 1 } else { self.shape[*d] };
        match &self.order {
            Some(order) => order.iter().map(extent).collect(),
            None => vec![span(self.shape, self.strides)],
        }
    }

    fn subscripts(&self, logical: &[Index]) -> Vec<Index> {
        let from_lowest = |d: usize| match self.strides[d] {
            _ if self.shape[d] == 1 => Index::default(),
            0 => Index::default(),
            1.. => logical[d].clone(),
            ..0 => -logical[d].clone() + (self.shape[d] - 1),
        };
        match &self.order {
            Some(order) => order.iter().copied().map(from_lowest).collect(),
            None => {
                let terms = (0..logical.len()).map(|d| from_lowest(d) * self.strides[d].abs());
                vec![terms.fold(Index::default(), |offset, term| offset + term)]
            }
        }
    }
}

/// A fold has strands (interleaved accumulators) so that vectors can lie along its innermost axis. Where
/// its operand now lies along a free axis instead, this makes the strands the rows of a temporary, which
/// vectors can lie along, and joins those rows in the strands' order.
pub fn lift_strands(dnf: &mut Dnf, laid_out: &[ArrayId]) {
    for mut stage in std::mem::take(&mut dnf.stages) {
        if lies_across(dnf, &stage, laid_out)
            && let Some(fold) = stage.fold.take()
        {
            match fold.lift(&mut dnf.vars) {
                Some(lifted) => {
                    let axes = [&lifted.counters[..], &stage.axes].concat();
                    let chunk = joined_strands(dnf, &stage, &axes, lifted.chunk.clone());
                    let chunks = temporary(dnf, &stage, "chunks", &axes, None, chunk);
                    stage.fold = Some(lifted.join(chunks));
                }
                None => {
                    let joined = joined_strands(dnf, &stage, &stage.axes, fold);
                    let total = temporary(dnf, &stage, "fold", &stage.axes, None, joined);
                    stage.value.rewrite(&mut |node| {
                        if matches!(node, Expr::Acc) {
                            *node = Expr::Read(total.clone());
                        }
                    });
                }
            }
        }
        dnf.stages.push(stage);
    }
}

/// Whether a fold with strands reads every element of an input once, across the rows in memory.
fn lies_across(dnf: &Dnf, stage: &Stage, laid_out: &[ArrayId]) -> bool {
    let Some(fold) = stage.fold.as_ref().filter(|fold| fold.order.strands > 1) else {
        return false;
    };
    let Some(stranded) = fold.axes.last() else { return false };
    let is_whole = |read: &&Read| {
        let mut axes = stage.axes.iter().copied().chain([stranded.var]);
        axes.all(|axis| {
            dnf.vars.extent(axis) == 1 || read.subscripts.iter().any(|it| it.uses(axis))
        })
    };
    let is_across = |read: &&Read| {
        let mut long = stage.axes.iter().filter(|axis| dnf.vars.extent(**axis) >= LINE_RESULTS);
        let offset = gamma(&read.subscripts, &dnf[read.array].shape);
        let is_along = |axis: &Var| offset.stride(*axis).is_some_and(|stride| stride.abs() == 1);
        // Where the fold's axis runs through all rows, whole chunks in a row make the rows a free axis.
        let chunk = fold.order.chunks.first().and_then(|it| it.steps.get(fold.axes.len() - 1));
        let counts_rows = |(atom, factor): &(Atom, i64)| match (atom, chunk) {
            (Atom::Div(index, row), Some(chunk)) => {
                factor.abs() == 1 && index.as_var() == Some(stranded.var) && row % chunk == 0
            }
            _ => false,
        };
        laid_out.contains(&read.array)
            && (long.any(is_along) || offset.terms().iter().any(counts_rows))
    };
    let whole: Vec<&Read> = fold.step.reads().into_iter().filter(is_whole).collect();
    !whole.is_empty()
        && whole.iter().all(is_across)
        && terms(fold, &dnf.vars) >= STORED_STRAND_TERMS * fold.order.strands
}

/// The value of a fold with no chunks at `axes`, from a new temporary with a row for each strand.
fn joined_strands(dnf: &mut Dnf, of: &Stage, axes: &[Var], mut fold: Fold) -> Expr<Read> {
    let count = fold.order.strands;
    let strand = dnf.vars.add("strand", 0, count - 1);
    if let Some(axis) = fold.axes.last_mut() {
        let (name, steps) = (dnf.vars[axis.var].name.clone(), length(axis, &dnf.vars));
        let round = dnf.vars.add(name + "_round", 0, (steps - 1).max(0) / count);
        let term = Index::from(round) * count + strand + &axis.start;
        fold.step = fold.step.substitute(&|var| (var == axis.var).then(|| term.clone()), &dnf.vars);
        let stop = (axis.stop.clone() - &axis.start - strand).div_ceil(count).simplify(&dnf.vars);
        *axis = FoldAxis { var: round, start: 0.into(), stop };
    }
    fold.order = Order::SERIAL;
    let (join, axes) = (fold.op.binary(), [&[strand], axes].concat());
    let element = temporary(dnf, of, "strands", &axes, Some(fold), Expr::Acc);
    let row = |number: i64| {
        let mut read = element.clone();
        read.subscripts[0] = number.into();
        Expr::Read(read)
    };
    let mut rows: Vec<Expr<Read>> = (0..count).map(row).collect();
    while rows.len() > 1 {
        let upper = rows.split_off(rows.len() / 2);
        rows = upper.into_iter().zip(rows).map(|(a, b)| Expr::binary(join, a, b)).collect();
    }
    rows.remove(0)
}

/// Adds a stage that serves `of`, over copies of `axes`, and gives its element at `axes`.
fn temporary(
    dnf: &mut Dnf,
    of: &Stage,
    suffix: &str,
    axes: &[Var],
    mut fold: Option<Fold>,
    value: Expr<Read>,
) -> Read {
    let (name, shape) = (format!("{}_{suffix}", dnf[of.out].name), dnf.vars.extents(axes));
    let out = dnf.declare(name, Role::Temporary, shape);
    let mut copy = |axis: &Var| dnf.vars.add(dnf.vars[*axis].name.clone(), 0, dnf.vars[*axis].max);
    let own: Vec<Var> = axes.iter().map(&mut copy).collect();
    let values = indices(&own);
    let renamed = by_position(axes, &values);
    if let Some(fold) = &mut fold {
        fold.step = fold.step.substitute(&renamed, &dnf.vars);
        for axis in &mut fold.axes {
            (axis.start, axis.stop) =
                (axis.start.substitute(&renamed), axis.stop.substitute(&renamed));
        }
    }
    let value = value.substitute(&renamed, &dnf.vars);
    dnf.stages.push(Stage { out, axes: own, fold, value });
    Read { array: out, subscripts: indices(axes) }
}
