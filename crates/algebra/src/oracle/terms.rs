//! The two ways in which the lazy evaluator takes the terms of a fold.

use std::ops::Range;

use super::arithmetic::Arithmetic;
use super::lazy::{Lazy, Line, Spent};
use crate::dnf::{Fold, FoldOp};
use crate::eval::fold::{Folder, innermost};
use crate::expr::{Binary, Expr};
use crate::index::Var;

/// Terms that are evaluated at a time: they stay in the caches. A multiple of any strand count.
const BATCH_TERMS: i64 = 512;
/// The work of one step of a chain, which waits for the step before it.
const STEP_WORK: u64 = 3;
/// The work of a join, with that of finding its chunk.
const JOIN_WORK: u64 = 8;

/// The fold of one element. Its terms are evaluated along the innermost axis.
pub struct Along<'l, 'a, A: Arithmetic>(pub &'l mut Lazy<'a, A>);

/// The folds of a page. Each term is evaluated for all its elements.
pub struct Abreast<'l, 'a, A: Arithmetic> {
    /// The evaluator.
    pub lazy: &'l mut Lazy<'a, A>,
    /// The page.
    pub line: &'l Line,
}

impl<A: Arithmetic> Lazy<'_, A> {
    /// Takes a step of `fold` at each point of `line`, into `totals` in turn.
    fn steps(&mut self, fold: &Fold, line: &Line, totals: &mut [A::Number]) -> Result<(), Spent> {
        let operands = fold.step.operands();
        let mut a = self.values(&operands[0], line, &[])?;
        self.work += a.len() as u64 * STEP_WORK * A::WORK / 2;
        if let Expr::Binary(op, _) = fold.step {
            // A quotient in a sum is a product with a reciprocal.
            if fold.op == FoldOp::Sum
                && !fold.order.is_pinned()
                && matches!(operands[0], Expr::Binary(Binary::Div | Binary::Mul, _))
            {
                self.arithmetic.as_factors(&mut a);
            }
            for terms in a.chunks(totals.len()) {
                for (total, term) in totals.iter_mut().zip(terms) {
                    *total = self.arithmetic.binary(op, *term, *total);
                }
            }
            return Ok(());
        }
        let mut b = self.values(&operands[1], line, &[])?;
        for (factor, values) in operands.iter().zip([&mut a, &mut b]) {
            let is_computed = factor.any(&|node| match node {
                Expr::Read(read) => self.stored(read.array).is_none(),
                Expr::Const(number) => *number != 0.0,
                _ => !matches!(node, Expr::Guard(..)),
            });
            if is_computed && !fold.order.is_pinned() {
                self.arithmetic.as_factors(values);
            }
        }
        if let [total] = totals {
            *total = a.iter().zip(&b).fold(*total, |sum, (a, b)| self.arithmetic.fma(*a, *b, sum));
            return Ok(());
        }
        for (a, b) in a.chunks(totals.len()).zip(b.chunks(totals.len())) {
            for ((total, a), b) in totals.iter_mut().zip(a).zip(b) {
                *total = self.arithmetic.fma(*a, *b, *total);
            }
        }
        Ok(())
    }

    fn join(&mut self, op: FoldOp, part: &A::Number, total: &mut A::Number) {
        self.work += JOIN_WORK;
        *total = self.arithmetic.binary(op.binary(), *part, *total);
    }
}

impl<A: Arithmetic> Folder for Along<'_, '_, A> {
    type Value = A::Number;
    type Stop = Spent;

    fn place(&mut self) -> &mut [i64] {
        &mut self.0.place
    }

    fn identity(&self, op: FoldOp) -> A::Number {
        A::given(op.identity())
    }

    fn join(&mut self, op: FoldOp, part: &A::Number, total: &mut A::Number) {
        self.0.join(op, part, total);
    }

    fn cyclic_steps(
        &mut self,
        fold: &Fold,
        range: Range<i64>,
        strands: &mut [A::Number],
    ) -> Result<(), Spent> {
        let var = Var(innermost(fold) as u32);
        self.0.spend(JOIN_WORK)?;
        range.clone().step_by(BATCH_TERMS as usize).try_for_each(|start| {
            self.0.steps(
                fold,
                &Line { var, range: start..range.end.min(start + BATCH_TERMS) },
                strands,
            )
        })
    }
}

impl<A: Arithmetic> Folder for Abreast<'_, '_, A> {
    type Value = Vec<A::Number>;
    type Stop = Spent;

    fn place(&mut self) -> &mut [i64] {
        &mut self.lazy.place
    }

    fn identity(&self, op: FoldOp) -> Self::Value {
        self.line.range.clone().map(|_| A::given(op.identity())).collect()
    }

    fn join(&mut self, op: FoldOp, parts: &Self::Value, totals: &mut Self::Value) {
        parts.iter().zip(totals).for_each(|(part, total)| self.lazy.join(op, part, total));
    }

    fn cyclic_steps(
        &mut self,
        fold: &Fold,
        range: Range<i64>,
        strands: &mut [Self::Value],
    ) -> Result<(), Spent> {
        self.lazy.spend(JOIN_WORK)?;
        range.zip((0..strands.len()).cycle()).try_for_each(|(at, strand)| {
            self.lazy.place[innermost(fold)] = at;
            self.lazy.steps(fold, self.line, &mut strands[strand])
        })
    }
}
