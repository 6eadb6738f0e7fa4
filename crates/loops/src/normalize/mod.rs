//! From what a front end has read to loops whose subscripts are in terms of their counters, over arrays
//! with known extents. The order of everything is still the source's.

mod extents;
mod propagate;
mod rows;
mod webs;

use crate::Fit;
use crate::error::{Refusal, Result};
use crate::form::{Expr, Id, Kind, Nest, Op, Row, Stmt, Type, touched_by};
pub use extents::infer_extents;
pub use rows::split_rows;

pub fn normalize(nest: &mut Nest, fit: &Fit) -> Result<()> {
    propagate::propagate(nest, &fit.constants)?;
    webs::split_webs(nest);
    check_counters(&nest.body.statements, &[])?;
    choose_precision(nest, fit.keeps_order);
    let (mut positive, mut wraps) = (Vec::new(), None);
    let mut look = |expr: &Expr, row: Row| {
        expr.visit(&mut |node| match node {
            Expr::Op(Op::FloorDiv | Op::Mod, x)
                if x[1].is_of_sizes() && x[1].as_int().is_none() =>
            {
                positive.push((x[1].clone(), row))
            }
            Expr::Op(Op::Wrap(Type::U64), _) => wraps = wraps.or(Some(row)),
            _ => {}
        })
    };
    for statement in &nest.body.statements {
        statement.visit(&mut |it| it.exprs().into_iter().for_each(|expr| look(expr, it.row())));
    }
    nest.positive.extend(positive);
    nest.positive.sort();
    nest.positive.dedup_by(|a, b| a.0 == b.0);
    match wraps {
        Some(row) => Err(Refusal::new(row, "an unsigned integer of 64 bits may wrap around here")
            .hint("a kernel's integers are signed; use `long` or `ptrdiff_t`")),
        None => Ok(()),
    }
}

/// Refuses a counter outside its range, where those `around` are in theirs. Fortran's calls are written out
/// before the statement that has them, and so outside a `forall`'s mask or an implied `do`.
fn check_counters(statements: &[Stmt], around: &[Id]) -> Result<()> {
    for statement in statements {
        let own = if let Stmt::Loop(it) = statement { Some(it.axis.id) } else { None };
        let inside = [around, own.as_slice()].concat();
        if statement.exprs().iter().any(|expr| has_other_counter(expr, &inside)) {
            let reason =
                "a call that depends on the index of a `forall` or of an implied `do` is not read";
            return Err(Refusal::new(statement.row(), reason).hint("write `do concurrent`"));
        }
        match statement {
            Stmt::Loop(it) => check_counters(&it.body.statements, &inside)?,
            Stmt::If(_, then, otherwise, _) => {
                check_counters(then, around)?;
                check_counters(otherwise, around)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn has_other_counter(expr: &Expr, around: &[Id]) -> bool {
    let within = |known: &[Id]| expr.operands().iter().any(|it| has_other_counter(it, known));
    match expr {
        Expr::Counter(id) => !around.contains(id),
        Expr::Fold(_, axes, _) => {
            within(&Vec::from_iter(around.iter().copied().chain(axes.iter().map(|axis| axis.id))))
        }
        _ => within(around),
    }
}

/// A kernel computes in f32 unless a variable or a conversion asks for f64, or nothing asks for f32. In
/// f64, each operation that the source does in f32 is rounded to that. On the way to a store in f32
/// that is left out, unless the kernel `keeps_bits`.
fn choose_precision(nest: &mut Nest, keeps_bits: bool) {
    let used = touched_by(&nest.body.statements);
    let arguments = nest.ids().filter(|id| matches!(nest[*id].kind, Kind::Argument | Kind::Result));
    let has_single = arguments.clone().any(|id| matches!(nest[id].ty, Type::F32 | Type::C64));
    nest.is_double |= !has_single || arguments.chain(used).any(|id| nest[id].ty.is_double());
    let strip = |node: &mut Expr| {
        if let Expr::Op(Op::Single, only) = node {
            *node = only.remove(0);
        }
    };
    let mut statements = std::mem::take(&mut nest.body.statements);
    for statement in &mut statements {
        match nest.is_double {
            false => statement.edit_nodes(&mut { strip }),
            true => statement.edit(&mut |it| match it {
                Stmt::Assign(assign) if nest.rounds(assign.target) && keeps_bits => {
                    strip(&mut assign.value)
                }
                Stmt::Assign(assign) if nest.rounds(assign.target) => unround(&mut assign.value),
                _ => {}
            }),
        }
    }
    nest.body.statements = statements;
}

/// Leaves out the roundings that only arithmetic depends on, and no comparison or integer.
fn unround(value: &mut Expr) {
    match value {
        Expr::Op(Op::Single, only) if !only[0].is_leaf() && !matches!(only[0], Expr::Read(..)) => {
            *value = only.remove(0);
            unround(value);
        }
        Expr::Op(Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg, x) => {
            x.iter_mut().for_each(unround)
        }
        _ => {}
    }
}
