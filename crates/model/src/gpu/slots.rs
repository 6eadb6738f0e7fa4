//! What an expression costs a lane, in operations of an FMA unit.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::Function;
use rhocast_algebra::{DType, Expr};

/// An operation of the special function unit, which has a quarter of the lanes.
const SPECIAL: f64 = 4.0;
/// A correctly rounded quotient or root: an estimate from that unit, and its refinement.
const REFINED: f64 = 10.0;

/// With `approximate`, the special function unit computes `exp` in f32.
pub(super) fn slots<R>(expr: &Expr<R>, compute: DType, approximate: bool) -> f64 {
    let operands = expr.operands().iter().map(|operand| slots(operand, compute, approximate));
    let own = match expr {
        Expr::Guard(all, _) => return all.len() as f64 + operands.fold(0.0, f64::max),
        _ if is_constant(expr) => return 0.0,
        Expr::Read(_) | Expr::Acc | Expr::Unary(Unary::Neg | Unary::Abs, _) => 0.0,
        Expr::Unary(Unary::Math(Function::Exp), _) if approximate && compute == DType::F32 => {
            SPECIAL
        }
        Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
            function.usual_steps(compute).len() as f64
        }
        Expr::Binary(Binary::Div, _) if approximate => 1.0,
        Expr::Unary(Unary::Sqrt, _) | Expr::Binary(Binary::Div, _) => REFINED,
        Expr::Select(..) => 2.0,
        _ => 1.0,
    };
    own + operands.sum::<f64>()
}

fn is_constant<R>(expr: &Expr<R>) -> bool {
    !expr.any(&|node| matches!(node, Expr::Read(_) | Expr::Acc | Expr::Index(_) | Expr::Int(..)))
}
