//! `break`, `continue`, `return` and their kin as conditions.

use std::slice;

use crate::form::{Assign, Expr, Id, Op, Stmt};

/// The same statements with no jump of this flag. What would be skipped tests the flag, unless it can
/// move into the other branch of the jump's own `if`.
pub fn without(flag: Id, statements: Vec<Stmt>) -> Vec<Stmt> {
    let goes_on = || Expr::op(Op::Equal, [Expr::scalar(flag), Expr::Int(0)]);
    let (mut done, mut rest) = (Vec::new(), statements.into_iter());
    while let Some(statement) = rest.next() {
        if !may_leave(flag, slice::from_ref(&statement)) {
            done.push(statement);
            continue;
        }
        let row = match statement {
            Stmt::If(test, mut then, mut otherwise, row) => {
                if always_leaves(flag, &then) {
                    otherwise.extend(&mut rest);
                } else if always_leaves(flag, &otherwise) {
                    then.extend(&mut rest);
                }
                done.push(Stmt::If(test, without(flag, then), without(flag, otherwise), row));
                row
            }
            Stmt::Loop(mut it) => {
                it.test = Some(Expr::all([goes_on()].into_iter().chain(it.test)));
                it.body.statements = without(flag, it.body.statements);
                let row = it.row;
                done.push(Stmt::Loop(it));
                row
            }
            Stmt::Leave(_, row) => {
                done.push(Stmt::Assign(Assign::new(flag, Vec::new(), Expr::Int(1), row)));
                break;
            }
            _ => unreachable!("no other statement holds a jump"),
        };
        done.push(Stmt::If(goes_on(), without(flag, rest.collect()), Vec::new(), row));
        break;
    }
    done
}

fn may_leave(flag: Id, statements: &[Stmt]) -> bool {
    let mut found = false;
    for statement in statements {
        statement.visit(&mut |it| found |= matches!(it, Stmt::Leave(own, _) if *own == flag));
    }
    found
}

fn always_leaves(flag: Id, statements: &[Stmt]) -> bool {
    statements.iter().any(|statement| match statement {
        Stmt::Leave(own, _) => *own == flag,
        Stmt::If(_, then, otherwise, _) => {
            always_leaves(flag, then) && always_leaves(flag, otherwise)
        }
        _ => false,
    })
}
