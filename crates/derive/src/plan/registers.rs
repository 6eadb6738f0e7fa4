//! The vector registers that a step of a fold needs beside its accumulators, as the back end computes it.

use std::collections::BTreeSet;

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::Step;
use rhocast_algebra::{DType, Expr, Var};
use rhocast_onf::Access;

use crate::target::Target;

/// What a step keeps in registers while it goes through a pack's rows and columns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Demand {
    /// The distinct values that are the same all along a row, all along a column, and throughout.
    of_row: i64,
    of_column: i64,
    of_step: i64,
    /// The most that the computation of one term holds at once.
    temporaries: i64,
}

struct Count<'a> {
    sides: [Option<Var>; 2],
    compute: DType,
    /// Whether masks have registers of their own.
    has_masks: bool,
    /// The values that the pack shares, by the sides along which they change.
    shared: [Vec<&'a Expr<Access>>; 3],
    /// The most registers that one of those needs while it is computed, beyond its own.
    making: i64,
}

impl Demand {
    pub fn of(step: &Expr<Access>, sides: [Option<Var>; 2], target: &Target) -> Demand {
        let (compute, has_masks) = (target.compute, target.has_mask_registers());
        let mut count = Count { sides, compute, has_masks, shared: Default::default(), making: 0 };
        let temporaries = count.term(step).0.max(count.making);
        let [of_step, of_row, of_column] = count.shared.map(|values| values.len() as i64);
        Demand { of_row, of_column, of_step, temporaries }
    }

    /// The registers of a pack of m × v, without its accumulators. The shorter side's loop is inside,
    /// so all its values stay in registers, and one at a time of the other side's. A value that is
    /// used once is an operand in memory.
    pub fn registers(self, m: i64, v: i64) -> i64 {
        let [(inner, short), (outer, long)] = match m >= v {
            true => [(self.of_column, v), (self.of_row, m)],
            false => [(self.of_row, m), (self.of_column, v)],
        };
        let kept = if long > 1 { inner * short + self.of_step } else { 0 };
        let passing = if short > 1 { outer } else { outer.min(1) };
        kept + passing + self.temporaries
    }
}

impl<'a> Count<'a> {
    /// The most registers that an expression's own values take at once, and whether its result is in
    /// one of those. This is Sethi and Ullman's count, for operands that are computed in order.
    fn term(&mut self, expr: &'a Expr<Access>) -> (i64, bool) {
        let changes = self.sides.map(|side| side.is_some_and(|axis| expr.uses(axis)));
        let accumulates = expr.any(&|node| matches!(node, Expr::Acc));
        let is_shared = (0..2).any(|at| self.sides[at].is_some() && !changes[at]);
        match expr {
            Expr::Const(_) | Expr::Acc => (0, false),
            Expr::Int(_, index) if index.as_constant().is_some() => (0, false),
            _ if is_shared && !accumulates => {
                let kind = &mut self.shared[usize::from(changes[0]) + 2 * usize::from(changes[1])];
                kind.extend((!kind.contains(&expr)).then_some(expr));
                let mut alone =
                    Count { sides: [None; 2], shared: Default::default(), making: 0, ..*self };
                self.making = self.making.max(alone.term(expr).0 - 1);
                (0, false)
            }
            Expr::Read(_) | Expr::Index(_) | Expr::Int(..) => (1, true),
            _ => {
                let (mut most, mut held) = (0, 0);
                for (at, operand) in expr.operands().iter().enumerate() {
                    if !expr.operands()[..at].contains(operand) {
                        let (needed, is_held) = self.term(operand);
                        (most, held) = (most.max(held + needed), held + i64::from(is_held));
                    }
                }
                // One read stays in memory. The result replaces an operand, or else the accumulator.
                let in_memory =
                    expr.operands().iter().any(|it| matches!(it, Expr::Read(_))) && held > 1;
                let own = held.max(i64::from(!accumulates)) + self.extra(expr);
                (most.max(own) - i64::from(in_memory && most == held), !accumulates)
            }
        }
    }

    /// The registers that an operation needs beyond those of its operands.
    fn extra(&self, expr: &Expr<Access>) -> i64 {
        match expr {
            Expr::Unary(Unary::Math(function), _) => {
                most_live(function.usual_steps(self.compute)) - 1
            }
            Expr::Binary(Binary::Math(function), _) => {
                most_live(function.usual_steps(self.compute)) - 2
            }
            Expr::Binary(Binary::Max | Binary::Min, _) | Expr::Select(..) | Expr::Guard(..) => {
                i64::from(!self.has_masks)
            }
            _ => 0,
        }
    }
}

/// The most values of a program that are live at once. Its constants are operands in memory.
fn most_live(steps: &[Step]) -> i64 {
    let (mut live, mut most) = (BTreeSet::new(), 1);
    for (at, step) in steps.iter().enumerate().rev() {
        live.remove(&at);
        let computed = |operand: &usize| !matches!(steps[*operand], Step::Const(_) | Step::Bits(_));
        live.extend(step.operands().into_iter().filter(computed));
        most = most.max(live.len() as i64);
    }
    most
}
