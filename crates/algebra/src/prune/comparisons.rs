//! A comparison of values that are made of indices alone, such as `abs(i - j) < W`, is a guard.

use crate::dnf::{Dnf, Read};
use crate::dtype::DType;
use crate::expr::{Binary, Compare, Expr, IntOp, Unary};
use crate::index::{Index, Vars};
use crate::region::MOST_ATOMS;

/// Integers below this are exact in every type that they can pass through.
const EXACT: i64 = 1 << f32::MANTISSA_DIGITS;

pub(super) fn as_guards(dnf: &mut Dnf) -> bool {
    let (vars, compute, mut is_changed) = (&dnf.vars, dnf.compute, false);
    for expr in dnf.stages.iter_mut().flat_map(|stage| stage.exprs_mut()) {
        expr.rewrite(&mut |node| {
            let Expr::Select(compare, x) = node else { return };
            if let Some(all) = conditions(*compare, [&x[0], &x[1]], compute, vars) {
                let all = all.iter().flat_map(Index::affine_parts).collect();
                *node = Expr::guard(all, x[2].clone(), x[3].clone());
                is_changed = true;
            }
        });
    }
    is_changed
}

fn conditions(
    compare: Compare,
    [a, b]: [&Expr<Read>; 2],
    compute: DType,
    vars: &Vars,
) -> Option<Vec<Index>> {
    let is_strict = matches!(compare, Compare::Less | Compare::Below(_));
    let is_equality = matches!(compare, Compare::Equal | Compare::Same(_));
    // Against a whole number, a fraction may be rounded to the side that gives the same answers.
    let side = |expr: &Expr<Read>, rounds_up: bool| {
        let number = expr.constant(compute).filter(|it| !is_equality && it.abs() < EXACT as f64);
        index(expr, vars)
            .or(number.map(|it| (if rounds_up { it.ceil() } else { it.floor() } as i64).into()))
    };
    let excess = side(b, is_strict)? - side(a, !is_strict)?;
    excess.as_constant().is_none().then_some(())?;
    Some(if is_equality {
        vec![excess.clone(), -excess]
    } else {
        vec![excess - i64::from(is_strict)]
    })
}

fn index(expr: &Expr<Read>, vars: &Vars) -> Option<Index> {
    let found = match expr {
        Expr::Index(index) | Expr::Int(_, index) => index.clone(),
        Expr::Const(number) if number.fract() == 0.0 => (*number as i64).into(),
        Expr::Unary(Unary::Convert(..), a) => index(a, vars)?,
        Expr::Unary(Unary::Neg, a) => -index(a, vars)?,
        Expr::Unary(Unary::Abs, a) => index(a, vars).map(|a| a.clone().greater(-a))?,
        Expr::Binary(op, x) => {
            let (a, b) = (index(&x[0], vars)?, index(&x[1], vars)?);
            match op {
                Binary::Add | Binary::Int(_, IntOp::Add) => a + b,
                Binary::Sub | Binary::Int(_, IntOp::Sub) => a - b,
                Binary::Max | Binary::Int(_, IntOp::Max) => a.greater(b),
                Binary::Min | Binary::Int(_, IntOp::Min) => a.lesser(b),
                _ => return None,
            }
        }
        _ => return None,
    };
    let (low, high) = found.range(vars);
    (-EXACT < low && high < EXACT && found.size() <= MOST_ATOMS && !found.is_data())
        .then_some(found)
}
