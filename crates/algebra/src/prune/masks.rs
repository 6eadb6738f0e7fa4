//! A guard that masks much of a fold's range becomes a part of that range.

use super::support::Supports;
use crate::dnf::{Dnf, Fold, FoldAxis, FoldOp, Read};
use crate::dtype::DType;
use crate::expr::{Binary, Expr, IntOp};
use crate::index::{Atom, Index, Side, Var, Vars};
use crate::order::length;
use crate::region::{MOST_ATOMS, fraction};

/// An axis with no more steps than this is a window, whose loop is best the same for all results.
const WINDOW_STEPS: i64 = 16;
/// A range is narrowed if at most this fraction of its terms is left. Uneven ranges have their price.
const MOST_LEFT: f64 = 0.8;

pub(super) fn narrow_folds(dnf: &mut Dnf) -> bool {
    let is_guard = |node: &Expr<Read>| matches!(node, Expr::Guard(..));
    if !dnf.stages.iter().flat_map(|stage| stage.exprs()).any(|expr| expr.any(&is_guard)) {
        return false;
    }
    let supports = Supports::new(dnf);
    let support = |fold: &Fold| {
        let identity = match fold.op {
            FoldOp::Int(_, IntOp::Add) => 0.0,
            FoldOp::Int(..) => return None,
            op => op.identity(),
        };
        supports.of(&fold.term(), identity)
    };
    let all: Vec<_> =
        dnf.stages.iter().map(|stage| stage.fold.as_ref().and_then(support)).collect();
    let mut is_changed = false;
    for (stage, conditions) in dnf.stages.iter_mut().zip(all) {
        if let Some((fold, conditions)) = stage.fold.as_mut().zip(conditions) {
            is_changed |= narrow(fold, conditions, (&mut dnf.vars, &dnf.integers));
        }
    }
    is_changed
}

/// Each condition bounds the innermost axis that it uses.
fn narrow(
    fold: &mut Fold,
    mut conditions: Vec<Index>,
    (vars, integers): (&mut Vars, &[Var]),
) -> bool {
    let (mut term, mut is_changed) = (fold.term(), false);
    for at in (0..fold.axes.len()).rev() {
        let var = fold.axes[at].var;
        let own: Vec<Index> = conditions.extract_if(.., |it| it.uses(var)).collect();
        if length(&fold.axes[at], vars) <= WINDOW_STEPS {
            continue;
        }
        let bounds = |condition: &Index| -> Option<Vec<_>> {
            condition.affine_parts().iter().map(|part| part.solve(var)).collect()
        };
        let solved: Vec<Index> = own.iter().filter(|it| bounds(it).is_some()).cloned().collect();
        // A run-time integer may leave any fraction.
        let is_open = solved.iter().any(|it| integers.iter().any(|var| it.uses(*var)));
        if is_open || fraction(vars, &fold.axes, &solved) <= MOST_LEFT {
            let mut axis = fold.axes[at].clone();
            for (side, bound) in solved.iter().flat_map(bounds).flatten() {
                match side {
                    Side::Low => axis.start = axis.start.greater(bound).simplify(vars),
                    Side::High => axis.stop = axis.stop.lesser(bound + 1).simplify(vars),
                }
            }
            if axis.start.size() + axis.stop.size() <= MOST_ATOMS {
                fold.axes[at] = axis;
                assume(&mut term, &solved);
                is_changed = true;
            }
        }
        if let Some((pair, step, remainder)) =
            residue(&own, &fold.axes[at], vars).filter(|_| at + 1 == fold.axes.len())
        {
            assume(&mut term, &pair);
            let count = |end: &Index| (end.clone() - &remainder).div_ceil(step).simplify(vars);
            let (start, stop) = (count(&fold.axes[at].start), count(&fold.axes[at].stop));
            let round =
                vars.add(vars[var].name.clone(), start.range(vars).0, stop.range(vars).1 - 1);
            let value = Index::from(round) * step + &remainder;
            term = term.substitute(&|other| (other == var).then(|| value.clone()), vars);
            fold.axes[at] = FoldAxis { var: round, start, stop };
            is_changed = true;
        }
    }
    if is_changed {
        fold.step = fold.op.step(term);
    }
    is_changed
}

/// The conditions that say `axis % step == remainder`, with that step and that remainder.
fn residue(conditions: &[Index], axis: &FoldAxis, vars: &Vars) -> Option<([Index; 2], i64, Index)> {
    conditions.iter().find_map(|condition| {
        let of_axis = |(atom, factor): &(Atom, i64)| match atom {
            Atom::Mod(a, step) if *factor == -1 && a.as_var() == Some(axis.var) => Some(*step),
            _ => None,
        };
        let step = condition.terms().iter().find_map(of_axis)?;
        let (remainder, other) =
            (condition.clone() + Index::from(axis.var).modulo(step), -condition.clone());
        let is_equal = remainder == 0.into() || conditions.contains(&other);
        (is_equal && !remainder.uses(axis.var) && remainder.is_inside(step, vars))
            .then(|| ([condition.clone(), other], step, remainder))
    })
}

/// Removes the guards that `known` decides, and the factors of 1 that they leave.
pub(super) fn assume(expr: &mut Expr<Read>, known: &[Index]) {
    let follows = |claim: &Index| known.iter().any(|it| it.terms() == claim.terms() && it <= claim);
    expr.rewrite(&mut |node| {
        if let Expr::Binary(Binary::Mul, x) = node
            && let Some(at) = x.iter().position(|it| it.constant(DType::F64) == Some(1.0))
        {
            *node = x[1 - at].clone();
            return;
        }
        let Expr::Guard(all, branches) = node else { return };
        all.retain(|condition| !follows(condition));
        let never = all.iter().any(|condition| follows(&(-condition.clone() - 1)));
        if never || all.is_empty() {
            *node = std::mem::replace(&mut branches[usize::from(never)], Expr::Acc);
        }
    });
}
