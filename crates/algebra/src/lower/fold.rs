//! Folds of each type, and `argmax` and `argmin`.

use super::data::plain_read;
use super::typed::{self, WORD, if_below, if_same, index};
use super::view::View;
use super::{Lowering, Term, Value};
use crate::dnf::{Fold, FoldAxis, FoldOp, Order};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::{Compare, Expr, IntOp};
use crate::syntax::Folding;

/// `op` for integers, or as it is.
pub(super) fn typed_op(op: FoldOp, is_integer: bool) -> FoldOp {
    typed::on_integers(op.binary()).filter(|_| is_integer).map_or(op, |op| FoldOp::Int(WORD, op))
}

impl Lowering<'_> {
    pub(super) fn written_fold(&mut self, fold: &Folding) -> Result<View> {
        let in_subscript = std::mem::take(&mut self.in_subscript);
        let (axes, term) = self.scoped(|this| -> Result<_> {
            let (axes, term) = (this.bind(&fold.indices, &fold.term)?, this.value(&fold.term)?);
            Ok((axes, if fold.finds { this.small(term)? } else { term }))
        })?;
        self.in_subscript = in_subscript;
        match (&axes[..], fold.finds) {
            (_, false) => self.fold(fold.op, fold.serial, axes, term),
            ([axis], true) => self.find(fold.op, axis, term),
            _ => Err(Error::new(format!("`arg{}` takes one index", fold.op.name()))
                .with_hint("`ravel` makes one axis of several")),
        }
    }

    /// The fold of `term` over `axes`.
    pub(super) fn fold(
        &mut self,
        op: FoldOp,
        pinned: bool,
        axes: Vec<FoldAxis>,
        term: View,
    ) -> Result<View> {
        if term.element.is_complex() && op != FoldOp::Sum {
            return Err(Error::new(format!("`{}` is not defined for complex numbers", op.name()))
                .with_hint("only `sum` folds them; multiply them in a `for`"));
        }
        if let Some(scattered) = self.scatter((op, pinned), &axes, &term)? {
            return Ok(scattered);
        }
        let own = term.axes.clone();
        term.map(|value| {
            value.try_map(|term, is_integer| {
                self.fold_term((typed_op(op, is_integer), pinned), &axes, &own, term)
            })
        })
    }

    fn fold_term(
        &mut self,
        (op, pinned): (FoldOp, bool),
        axes: &[FoldAxis],
        own: &[crate::Var],
        term: Term,
    ) -> Result<Term> {
        let order = if pinned { Order::PINNED } else { Order::SERIAL };
        // With no terms, the extreme of an array's elements is a limit of that array's type.
        let has_terms =
            axes.iter().all(|axis| (axis.stop.clone() - &axis.start).range(&self.axes.vars).0 > 0);
        let dtype = plain_read(&term).map(|read| self.arrays[read.array.0 as usize].declared);
        let limits = dtype
            .filter(|dtype| !has_terms && dtype.is_integer() && *dtype != WORD)
            .map(DType::limits);
        let fold = Fold { op, axes: axes.to_vec(), step: op.step(term), order };
        let result = self.hoist_term(Some(fold), own, Expr::Acc, matches!(op, FoldOp::Int(..)))?;
        Ok(match (op, limits) {
            (FoldOp::Int(_, IntOp::Max), Some((least, _))) => {
                typed::int(IntOp::Max, result, index(least))
            }
            (FoldOp::Int(_, IntOp::Min), Some((_, most))) => {
                typed::int(IntOp::Min, result, index(most))
            }
            _ => result,
        })
    }

    /// The least index at which a term is the extreme, or is NaN. It is −1 if there are no terms.
    fn find(
        &mut self,
        op: FoldOp,
        axis: &FoldAxis,
        View { axes: own, element }: View,
    ) -> Result<View> {
        let (axes, (_, past)) = ([axis.clone()], self.axes.span(axis.var));
        let (here, nowhere) = (index(axis.var), index(past));
        let place = match element.as_integer().cloned() {
            Some(term) => {
                let best =
                    self.fold_term((typed_op(op, true), false), &axes, &own, term.clone())?;
                if_same(term, best, here, nowhere.clone())
            }
            None => {
                let term = element.real(self.compute, "an order")?;
                let best = self.fold_term((op, false), &axes, &own, term.clone())?;
                let unless_nan = Expr::select(
                    Compare::Equal,
                    term.clone(),
                    term.clone(),
                    nowhere.clone(),
                    here.clone(),
                );
                Expr::select(Compare::Equal, term, best, here, unless_nan)
            }
        };
        let mut first = self.fold_term((typed_op(FoldOp::Min, true), false), &axes, &own, place)?;
        if !self.proves(&(axis.stop.clone() - &axis.start - 1)) {
            first = if_below(first.clone(), nowhere, first, index(-1));
        }
        Ok(View { axes: own, element: Value::Int(first) })
    }
}
