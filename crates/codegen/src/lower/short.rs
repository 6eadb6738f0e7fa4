//! Serial loops that are so short that they are written out. Starting and ending one would cost as
//! much as its body, and the loop around it can then step pointers and hoist loads.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::{Access, Level, Stmt};

/// A loop is written out if that takes at most about so many instructions.
const MOST_INSTRUCTIONS: i64 = 48;

/// The iterations of a loop, if it leaves no loop in the code.
pub fn written_out(level: Level, [start, stop]: [&Index; 2], body: &[Stmt]) -> Option<i64> {
    let trips = (stop.clone() - start).as_constant()?;
    if body.iter().any(|statement| matches!(statement, Stmt::Exit(_))) {
        return None;
    }
    let is_short = || {
        instructions(body)
            .is_some_and(|each| trips.saturating_mul(each.max(1)) <= MOST_INSTRUCTIONS)
    };
    (!level.is_serial() || trips <= 1 || is_short()).then_some(trips)
}

/// About how many some statements take, unless a loop stays among them.
pub fn instructions(body: &[Stmt]) -> Option<i64> {
    let one = |statement: &Stmt| match statement {
        Stmt::For { level: Level::Lanes(_), body, .. }
        | Stmt::Alloc { body, .. }
        | Stmt::Part { body, .. } => instructions(body),
        Stmt::For { level, start, stop, body, .. } => Some(
            written_out(*level, [start, stop], body)?.max(0).saturating_mul(instructions(body)?),
        ),
        Stmt::If { all, then, otherwise } => {
            Some(all.len() as i64 + instructions(then)? + instructions(otherwise)?)
        }
        Stmt::Store { value, .. } => Some(1 + operations(value)),
        Stmt::Prefetch(_) => Some(1),
        Stmt::Exit(_) | Stmt::Fork(_) => None,
    };
    body.iter().try_fold(0i64, |sum, statement| Some(sum.saturating_add(one(statement)?)))
}

fn operations(expr: &Expr<Access>) -> i64 {
    let own = match expr {
        Expr::Const(_) | Expr::Read(_) => 0,
        Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
            function.program(DType::F32).len() as i64
        }
        _ => 1,
    };
    own + expr.operands().iter().map(operations).sum::<i64>()
}
