//! What any code for a DNF must do: its arithmetic, and the bytes of the caller's that it touches.

use std::collections::BTreeMap;

use crate::dnf::{ArrayId, Dnf, FoldAxis, Read};
use crate::dtype::DType;
use crate::expr::{Binary, Expr, IntOp, Unary};
use crate::index::Side::{High, Low};
use crate::index::{Index, Var, gamma};
use crate::math::Step;
use crate::region::fraction;

/// A division or a root keeps its unit as long as this many FMAs keep theirs.
const DIVIDE_SLOTS: u128 = 6;

/// The least work of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Least {
    /// Operations of one lane. An FMA is one, and a function has those of its polynomial.
    pub slots: f64,
    /// Those of them that no code can save, by hoisting them out of a loop or by a symmetry.
    pub varying: f64,
    /// Of those, the ones that no adder can do: products, and what divisions and roots count for.
    pub multiplies: f64,
    /// The bytes of the lines that hold what it reads and writes of the caller's arrays.
    pub bytes: f64,
    /// The same if all the accesses to an array overlap, as those of a stencil do.
    pub overlapping_bytes: f64,
}

impl Dnf {
    /// The least work with these run-time integers, and cache lines of so many bytes.
    pub fn least(&self, integers: &[i64], line: i64) -> Least {
        let (mut values, mut touched) =
            (self.values(integers), BTreeMap::<ArrayId, [f64; 3]>::new());
        let nests = self.nests(integers);
        for (stage, free, steps) in &nests {
            let known = |var| self.integers.iter().position(|it| *it == var).map(|at| integers[at]);
            let mut touch = |read: &Read, (nest, guards): (&[FoldAxis], &[Index]), writes: bool| {
                let array = &self[read.array];
                if !array.role.is_visible() {
                    return;
                }
                let offset = gamma(&read.subscripts, &array.shape);
                let guards: Vec<Index> = guards.iter().map(|it| it.fix(&known)).collect();
                let own = self.moving(nest, &offset);
                let points =
                    self.points(&own, &mut values) as f64 * fraction(&self.vars, &[], &guards);
                // Data may scatter the elements, each to a line of its own.
                let step = |var: Var| {
                    offset
                        .stride(var)
                        .map_or(if offset.is_data() { line } else { 1 }, i64::saturating_abs)
                };
                let gap = own
                    .iter()
                    .filter(|axis| offset.uses(axis.var))
                    .map(|axis| step(axis.var))
                    .min();
                let each = gap.unwrap_or(1).saturating_mul(array.dtype.bytes()).min(line);
                let [reads, written, largest] = touched.entry(read.array).or_default();
                let (sum, whole) = (if writes { written } else { reads }, array.bytes() as f64);
                *sum = (*sum + points * each as f64).min(whole);
                *largest = largest.max(points * each as f64).min(whole);
            };
            touch(&stage.target(), (free, &[]), true);
            let exprs =
                stage.fold.iter().map(|fold| (&fold.step, steps)).chain([(&stage.value, free)]);
            for (expr, nest) in exprs {
                expr.visit_guarded(&mut |node, guards| {
                    if let Expr::Read(read) = node {
                        touch(read, (nest, guards), false);
                    }
                });
            }
        }
        let mut sums = [0.0; 3];
        for (stage, free, steps) in &nests {
            let exprs =
                stage.fold.iter().map(|fold| (&fold.step, steps)).chain([(&stage.value, free)]);
            for (expr, nest) in exprs {
                let points = self.points(nest, &mut values) as f64;
                let loops = nest.iter().filter(|axis| axis.stop != axis.start.clone() + 1);
                let loops = Vec::from_iter(loops.map(|axis| axis.var));
                let half = if free.len() > 1 && may_be_symmetric(expr) { 0.5 } else { 1.0 };
                let counts = [(&[][..], 1, 1.0), (&loops, 1, half), (&loops, 0, half)];
                for (sum, (loops, light, fraction)) in sums.iter_mut().zip(counts) {
                    *sum += fraction * points * slots(expr, self.compute, loops, light) as f64;
                }
            }
        }
        let [slots, varying, multiplies] = sums;
        // An update may write the very lines that it has read.
        let bytes = touched.values().map(|[read, written, _]| read.max(*written)).sum();
        let overlapping_bytes = touched.values().map(|[.., largest]| largest).sum();
        Least { slots, varying, multiplies, bytes, overlapping_bytes }
    }

    /// The ranges of the axes that move an offset, each over all values of the others.
    fn moving(&self, nest: &[FoldAxis], offset: &Index) -> Vec<FoldAxis> {
        let (own, others): (Vec<_>, Vec<_>) = nest.iter().partition(|axis| offset.uses(axis.var));
        let over = |bound: &Index, side| {
            others.iter().rfold(bound.clone(), |it, axis: &&FoldAxis| {
                it.bound(side, axis.var, &axis.start, &(axis.stop.clone() - 1))
            })
        };
        own.iter()
            .map(|axis| FoldAxis {
                var: axis.var,
                start: over(&axis.start, Low),
                stop: over(&axis.stop, High),
            })
            .collect()
    }
}

/// Whether a step multiplies an array by itself, as for a Gram matrix, of which half may be mirrored.
fn may_be_symmetric(step: &Expr<Read>) -> bool {
    matches!((step, step.operands()), (Expr::Fma(_), [Expr::Read(a), Expr::Read(b), Expr::Acc]) if a.array == b.array && a != b)
}

/// Whether a value may change with a variable.
fn varies(expr: &Expr<Read>, var: Var) -> bool {
    let own = match expr {
        Expr::Acc => true,
        Expr::Index(index) | Expr::Int(_, index) => index.uses(var),
        Expr::Read(read) => read.subscripts.iter().any(|index| index.uses(var)),
        _ => false,
    };
    own || expr.operands().iter().any(|operand| varies(operand, var))
}

/// An operation counts only if it varies in all the `loops`, and as `light` if it needs no multiplier.
/// The operand of a square is computed once.
fn slots(expr: &Expr<Read>, compute: DType, loops: &[Var], light: u128) -> u128 {
    if !loops.iter().all(|var| varies(expr, *var)) {
        return 0;
    }
    let all = expr.operands();
    let distinct = all.iter().enumerate().filter(|(at, operand)| !all[..*at].contains(operand));
    let operands = distinct.map(|(_, operand)| slots(operand, compute, loops, light));
    let step = |step: &Step| match step {
        Step::Mul(..) | Step::Fma(..) | Step::Div(..) => 1,
        _ if step.operands().is_empty() => 0,
        _ => light,
    };
    let own = match expr {
        _ if expr.constant(compute).is_some() => return 0,
        Expr::Guard(..) => return operands.max().unwrap_or(0),
        Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
            function.usual_steps(compute).iter().map(step).sum()
        }
        Expr::Unary(Unary::Sqrt, _)
        | Expr::Binary(Binary::Div | Binary::Int(_, IntOp::Div | IntOp::Mod), _) => DIVIDE_SLOTS,
        Expr::Binary(Binary::Mul | Binary::Int(_, IntOp::Mul), _) | Expr::Fma(_) => 1,
        Expr::Select(..) => 2 * light,
        Expr::Unary(..) | Expr::Binary(..) => light,
        _ => 0,
    };
    own + operands.sum::<u128>()
}
