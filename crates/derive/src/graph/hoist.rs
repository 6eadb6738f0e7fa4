//! Loop-invariant hoisting: a costly value that a stage would recompute becomes a stage.

use rhocast_algebra::dnf::{FoldAxis, Read};
use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Var};

use super::{Graph, Node, has_acc};
use crate::reason::Reasons;
use crate::target::{is_heavy, operations};

/// A value is hoisted if that saves this many operations for each of its elements.
const SAVED_OPERATIONS: i64 = 16;

impl Graph {
    /// Hoists each heavy subexpression that does not depend on all the axes around it.
    pub fn hoist_invariants(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            let before = self.nodes.len();
            let name = self.name_of(&node);
            let free: Vec<(Var, i64)> =
                node.axes.iter().map(|axis| (*axis, self.vars.extent(*axis))).collect();
            if let Some(fold) = &mut node.fold {
                let folded = fold.axes.iter().map(|axis| (axis.var, length(axis, &self.vars)));
                let axes: Vec<(Var, i64)> = free.iter().copied().chain(folded).collect();
                let whole = |axis: &FoldAxis| {
                    axis.start == 0.into() && axis.stop == self.vars.extent(axis.var).into()
                };
                let ragged = !fold.axes.iter().all(whole);
                self.hoist_from(&mut fold.step, &name, &axes, ragged);
            }
            self.hoist_from(&mut node.value, &name, &free, false);
            if self.nodes.len() > before {
                let because = "a division or a function in it does not change along every axis";
                reasons.add(
                    &name,
                    "hoist",
                    format!("{name}_part is computed once beforehand"),
                    because,
                );
            }
            self.nodes.push(node);
        }
    }

    /// `axes` enclose `expr`, each with its most steps. If `ragged`, they fill no rectangle.
    fn hoist_from(&mut self, expr: &mut Expr<Read>, name: &str, axes: &[(Var, i64)], ragged: bool) {
        let (used, others): (Vec<_>, Vec<_>) =
            axes.iter().copied().partition(|(axis, _)| expr.uses(*axis));
        // What has no reads and no indices is a constant, which the C compiler works out.
        if !is_heavy(expr) || (used.is_empty() && expr.reads().is_empty()) {
            return;
        }
        let used: Vec<Var> = used.into_iter().map(|(axis, _)| axis).collect();
        let repeats = product(others.into_iter().map(|(_, steps)| steps));
        if !has_acc(expr)
            && operations(expr).saturating_mul(repeats - 1) >= SAVED_OPERATIONS
            && (!ragged || self.is_defined_throughout(expr, &used))
        {
            let (node, element): (Node, Read) =
                self.temporary(format!("{name}_part"), &used, None, expr.clone());
            self.nodes.push(node);
            *expr = Expr::Read(element);
        } else if !matches!(expr, Expr::Guard(..)) {
            expr.operands_mut()
                .iter_mut()
                .for_each(|operand| self.hoist_from(operand, name, axes, ragged));
        }
    }

    /// Whether `expr` can be evaluated for all values of `axes`, which a stage counts from 0.
    pub fn is_defined_throughout(&self, expr: &Expr<Read>, axes: &[Var]) -> bool {
        let in_range = |read: &&Read| {
            let extents = self.shape_of(read);
            read.subscripts.iter().zip(extents).all(|(at, extent)| at.is_inside(extent, &self.vars))
        };
        axes.iter().all(|axis| self.vars[*axis].min == 0) && expr.reads().iter().all(in_range)
    }
}
