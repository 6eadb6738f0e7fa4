//! Scatters: `H[b] = sum(i: where(bin[i] == b, w[i], 0))` takes each term once, in order, and adds it
//! to its own element. One more element takes the terms that belong to none.

use super::fold::typed_op;
use super::typed::{self, WORD, index};
use super::view::View;
use super::{Lowering, Term, Value};
use crate::dnf::{FoldAxis, FoldOp};
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::{Binary, Compare, Expr, IntOp};
use crate::index::{Guess, Index, Var};

/// The index that says which element a term belongs to, and the data that it is compared with.
type Key = (Var, Term);

impl Lowering<'_> {
    /// The fold as a scatter, if its terms count only where data equals an index outside it.
    pub(super) fn scatter(
        &mut self,
        (op, pinned): (FoldOp, bool),
        axes: &[FoldAxis],
        term: &View,
    ) -> Result<Option<View>> {
        let value =
            term.element.as_integer().map_or(term.element.clone(), |n| Value::Int(n.clone()));
        let is_integer = value.as_integer().is_some();
        let op = typed_op(op, is_integer);
        // Over no terms, the real maximum of whole numbers is not the integer one.
        let is_alike =
            !matches!(term.element, Value::Whole(..)) || op == typed_op(FoldOp::Sum, true);
        let is_ragged = axes.iter().any(|axis| self.in_scope().any(|var| axis.depends_on(var)));
        let has_keys = |part: &Term| {
            let mut keys = Vec::new();
            self.take_keys(part.clone(), op, axes, &mut keys);
            !keys.is_empty()
        };
        if is_ragged || !is_alike || !value.parts().all(has_keys) {
            return Ok(None);
        }
        let element =
            value.try_map(|part, _| self.scatter_part((op, pinned), axes, &term.axes, part))?;
        Ok(Some(View { axes: term.axes.clone(), element }))
    }

    /// A term without the comparisons that choose its element, which go to `keys`.
    fn take_keys(
        &self,
        mut term: Term,
        op: FoldOp,
        axes: &[FoldAxis],
        keys: &mut Vec<Key>,
    ) -> Term {
        let nothing: Term = op.start();
        if let Expr::Select(Compare::Same(_), x) = &term
            && x[3] == nothing
            && let Some(key) = self.key(&x[0], &x[1], axes).or_else(|| self.key(&x[1], &x[0], axes))
            && keys
                .iter()
                .all(|(var, data)| *var != key.0 && !data.uses(key.0) && !key.1.uses(*var))
        {
            keys.push(key);
            return self.take_keys(x[2].clone(), op, axes, keys);
        }
        let inner = match &mut term {
            Expr::Select(_, x) if x[3] == nothing => &mut x[2..3],
            Expr::Select(_, x) if x[2] == nothing => &mut x[3..],
            Expr::Binary(Binary::Int(_, IntOp::Mul), x) if op == FoldOp::Int(WORD, IntOp::Add) => {
                &mut x[..]
            }
            _ => &mut [],
        };
        inner.iter_mut().for_each(|it| *it = self.take_keys(it.clone(), op, axes, keys));
        term
    }

    fn key(&self, data: &Term, free: &Term, axes: &[FoldAxis]) -> Option<Key> {
        let Expr::Int(_, free) = free else { return None };
        let var = *free.vars().first().filter(|var| self.in_scope().any(|own| own == **var))?;
        let shift = (free.clone() - var).as_constant()?;
        let is_key = !data.uses(var)
            && axes.iter().any(|axis| data.uses(axis.var))
            && self.axes.extent(var) > 0;
        is_key.then(|| {
            (
                var,
                if shift == 0 {
                    data.clone()
                } else {
                    typed::int(IntOp::Sub, data.clone(), index(shift))
                },
            )
        })
    }

    fn scatter_part(
        &mut self,
        (op, pinned): (FoldOp, bool),
        axes: &[FoldAxis],
        own: &[Var],
        term: Term,
    ) -> Result<Term> {
        let mut keys = Vec::new();
        let mut term = self.take_keys(term, op, axes, &mut keys);
        let is_used = |var: &Var| term.uses(*var) || keys.iter().any(|(_, data)| data.uses(*var));
        let is_key = |var: &Var| keys.iter().any(|(key, _)| key == var);
        let others: Vec<Var> = self
            .in_scope()
            .filter(|var| is_used(var) && !is_key(var))
            .chain(own.iter().copied())
            .collect();
        let mut places = Vec::new();
        for (var, data) in &keys {
            let (low, high) = self.axes.span(*var);
            let place = self.scoped(|this| {
                axes.iter().try_for_each(|axis| this.enter(axis))?;
                this.axes.ranges(own).iter().try_for_each(|axis| this.enter(axis))?;
                this.load(data.clone(), (low, high), false, Guess::Scattered)
            })?;
            term = self.axes.substitute_term(&term, &[*var], &[place.clone().lesser(high - 1)])?;
            places.push(place - low);
        }
        // One chain may be as long as the fold, so a sum of f32s is kept in f64.
        let (compute, is_wide) = (self.compute, op == FoldOp::Sum && !pinned);
        let dtype = if is_wide { DType::F64 } else { op.dtype(compute) };
        let from = op.dtype(compute);
        let shape: Vec<i64> = keys
            .iter()
            .map(|(var, _)| self.axes.extent(*var) + 1)
            .chain(self.axes.shape(&others))
            .collect();
        let totals = self.variable(format!("{}'", self.target), dtype, &shape)?;
        let spanning = self.axes.fresh(&shape);
        self.store_over(
            spanning.clone(),
            (totals, crate::index::indices(&spanning)),
            op.start().convert(from, dtype),
        )?;
        let from_zero = |this: &Self, var: Var| Index::from(var) - this.axes.span(var).0;
        places.extend(others.iter().map(|var| from_zero(self, *var)));
        let step = if dtype == from { op.binary() } else { Binary::WideAdd };
        let value =
            Expr::binary(step, term.convert(from, dtype), self.term_at(totals, places.clone()));
        // Nothing that holds only for the keys' own values holds for the data.
        let facts = self.facts.clone();
        self.facts.retain(|fact| fact.iter().all(|it| keys.iter().all(|(var, _)| !it.uses(*var))));
        self.facts.push(vec![0.into()]);
        let folds = std::mem::take(&mut self.folds);
        self.inside_loops(axes, |this| this.store_over(others.clone(), (totals, places), value))?;
        (self.facts, self.folds) = (facts, folds);
        self.settled.insert(totals);
        let subscripts = keys
            .iter()
            .map(|(var, _)| *var)
            .chain(others)
            .map(|var| from_zero(self, var))
            .collect();
        Ok(self.term_at(totals, subscripts).convert(dtype, from))
    }
}
