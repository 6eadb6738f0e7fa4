//! Folds whose operands have come to lie across their strands.

use crate::dnf::{ArrayId, Dnf, Fold, FoldAxis, FoldOp, Names, Order, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Atom, Index, Var, by_position, gamma, indices};
use crate::order::{length, terms};

/// Results that fill a cache line of the narrowest compute type, and so a vector.
const LINE_RESULTS: i64 = 16;
/// A strand with fewer terms does not repay being stored.
const STORED_STRAND_TERMS: i64 = 4;

/// A fold has strands (interleaved accumulators) so that vectors can lie along its innermost axis. Where
/// its operand now lies along a free axis instead, this makes the strands the rows of a temporary, which
/// vectors can lie along, and joins those rows in the strands' order.
pub fn lift_strands(dnf: &mut Dnf, laid_out: &[ArrayId]) {
    let names = &mut Names::of(dnf);
    for mut stage in std::mem::take(&mut dnf.stages) {
        if lies_across(dnf, &stage, laid_out)
            && let Some(fold) = stage.fold.take()
        {
            match fold.lift(&mut dnf.vars) {
                Some(lifted) => {
                    let axes = [&lifted.counters[..], &stage.axes].concat();
                    let chunk = joined_strands(dnf, names, &stage, &axes, lifted.chunk.clone());
                    let chunks = temporary(dnf, names, &stage, "chunks", &axes, None, chunk);
                    stage.fold = Some(lifted.join(chunks));
                }
                None => {
                    let joined = joined_strands(dnf, names, &stage, &stage.axes, fold);
                    let total = temporary(dnf, names, &stage, "fold", &stage.axes, None, joined);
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

/// Whether a fold of reals with strands reads its largest operands across their rows in memory.
fn lies_across(dnf: &Dnf, stage: &Stage, laid_out: &[ArrayId]) -> bool {
    let Some(fold) = stage.fold.as_ref().filter(|fold| fold.order.strands > 1) else {
        return false;
    };
    let is_plain =
        stage.update.is_none() && stage.within.is_none() && FoldOp::ALL.contains(&fold.op);
    let Some(stranded) = fold.axes.last().filter(|_| is_plain) else { return false };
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
fn joined_strands(
    dnf: &mut Dnf,
    names: &mut Names,
    of: &Stage,
    axes: &[Var],
    mut fold: Fold,
) -> Expr<Read> {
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
    let element = temporary(dnf, names, of, "strands", &axes, Some(fold), Expr::Acc);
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
    names: &mut Names,
    of: &Stage,
    suffix: &str,
    axes: &[Var],
    mut fold: Option<Fold>,
    value: Expr<Read>,
) -> Read {
    let (name, shape) = (format!("{}_{suffix}", dnf[of.out].name), dnf.vars.extents(axes));
    let out = names.declare(dnf, name, Role::Temporary, shape);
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
    dnf.stages.push(Stage::new(out, own, fold, value));
    Read { array: out, subscripts: indices(axes) }
}
