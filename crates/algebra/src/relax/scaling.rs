//! When a sum may share its loop with the folds that it reads.
//!
//! A factor that is the same for all terms leaves the sum: Σₜ xₜ·zᵏ = zᵏ·Σₜ xₜ. So does a rise of the maximum
//! that exponentials are taken against: Σₜ exp(sₜ − m′)·wₜ = exp(m − m′)·Σₜ exp(sₜ − m)·wₜ.

use crate::dnf::{FoldAxis, Read};
use crate::dtype::DType;
use crate::expr::{Binary, Expr, Located, Unary};
use crate::index::{Index, Vars};

/// The k for which `term` is `factor`ᵏ times something free of that. A zero has every degree.
fn degree(term: &Expr<Read>, factor: &Expr<Read>) -> Option<Option<i32>> {
    let of = |operand| degree(operand, factor);
    let alike = |arms: &[Expr<Read>]| match (degree(&arms[0], factor)?, degree(&arms[1], factor)?) {
        (Some(a), Some(b)) => (a == b).then_some(Some(a)),
        (a, b) => Some(a.or(b)),
    };
    let are_free =
        |operands: &[Expr<Read>]| operands.iter().all(|it| !it.any(&|part| part == factor));
    match term {
        _ if term == factor => Some(Some(1)),
        Expr::Const(0.0) => Some(None),
        Expr::Unary(Unary::Neg, x) => of(x),
        Expr::Binary(Binary::Mul, x) => Some(of(&x[0])?.zip(of(&x[1])?).map(|(a, b)| a + b)),
        Expr::Binary(Binary::Div, x) => Some(of(&x[0])?.zip(of(&x[1])?).map(|(a, b)| a - b)),
        Expr::Binary(Binary::Add | Binary::Sub, x) | Expr::Guard(_, x) => alike(&x[..]),
        Expr::Select(_, x) if are_free(&x[..2]) => alike(&x[2..]),
        _ => are_free(term.operands()).then_some(Some(0)),
    }
}

/// `term` without a `factor` that it is in proportion to, or in inverse proportion, and what then scales its sum.
pub fn scaling(mut term: Expr<Read>, factor: &Expr<Read>) -> Option<(Expr<Read>, Expr<Read>)> {
    let op = match degree(&term, factor)?? {
        1 => Binary::Mul,
        -1 => Binary::Div,
        _ => return None,
    };
    term.rewrite(&mut |node| match node {
        Expr::Binary(Binary::Mul | Binary::Div, x) if x[1] == Expr::Const(1.0) => {
            *node = x[0].clone()
        }
        _ if node == factor => *node = Expr::Const(1.0),
        _ => {}
    });
    Some((term, Expr::binary(op, Expr::Acc, factor.clone())))
}

/// `term`, if it reads `maximum` only through a factor exp(score − maximum). A maximum that is held above the
/// least finite number loses that floor.
pub fn against(
    mut term: Expr<Read>,
    score: &Expr<Read>,
    maximum: &Read,
    compute: DType,
) -> Option<Expr<Read>> {
    let own = Expr::Read(maximum.clone());
    let floor = Expr::binary(Binary::Max, own.clone(), Expr::Const(-compute.greatest()));
    let power = Expr::exp_less(score.clone(), own.clone());
    term.rewrite(&mut |node| {
        if *node == floor {
            node.clone_from(&own);
        }
    });
    let count = |wanted: &Expr<Read>| {
        let mut found = 0;
        term.visit(&mut |node| found += i32::from(node == wanted));
        found
    };
    (degree(&term, &power)? == Some(1) && count(&own) == count(&power)).then_some(term)
}

/// Removes the conditions that follow from some that are `known`, such as those that keep reads in range outside
/// a fold's bounds.
pub fn drop_guards(expr: &mut Expr<Read>, known: &[Index], vars: &Vars) {
    let known = Vec::from_iter(known.iter().flat_map(Index::affine_parts));
    expr.rewrite(&mut |node| {
        if let Expr::Guard(all, x) = node {
            let follows =
                |part: &Index| known.iter().any(|it| (part.clone() - it).range(vars).0 >= 0);
            all.retain(|condition| !condition.affine_parts().iter().all(follows));
            if all.is_empty() {
                *node = x[0].clone();
            }
        }
    });
}

impl FoldAxis {
    /// What `scale` makes of the accumulator of a sum over this axis. With no terms that is 0, whatever its factors are.
    pub fn if_any<R: Located>(&self, scale: Expr<R>, vars: &Vars) -> Expr<R> {
        if matches!(scale, Expr::Acc) {
            return scale;
        }
        let mut value = Expr::guard(vec![self.stop.clone() - &self.start - 1], scale, Expr::Acc);
        value.simplify(vars);
        value
    }
}
