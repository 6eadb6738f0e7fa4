//! Gives each operation on integers its width. The language computes them in 64 bits, but 32 fill twice
//! as many lanes, and give the same results where the values fit, or where only the low bits are kept.

use super::Term;
use super::typed::WORD;
use crate::dnf::{Dnf, Fold, FoldOp, Role, Stage};
use crate::dtype::DType::{self, F32, F64, I32, I64};
use crate::expr::{Binary, Compare, Expr, IntOp, Unary};
use crate::index::{Var, Vars};
use crate::order::terms;

/// The least and the greatest value.
type Range = (i128, i128);

fn limits(dtype: DType) -> Range {
    let (least, most) = dtype.limits();
    (least.into(), most.into())
}

fn within((least, most): Range, dtype: DType) -> bool {
    limits(dtype).0 <= least && most <= limits(dtype).1
}

fn hull(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}

/// Whether the low bits of a result follow from the low bits of the operands.
fn is_ring(op: IntOp) -> bool {
    matches!(op, IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::And | IntOp::Or | IntOp::Xor)
}

fn range_of(op: IntOp, a: Range, b: Range) -> Range {
    let corners = |f: fn(i128, i128) -> i128| {
        [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)]
            .into_iter()
            .map(|x| (x, x))
            .reduce(hull)
    };
    let size = |(least, most): Range| least.abs().max(most.abs());
    let power =
        |(least, most): Range| ((!least).max(most).max(0) as u128 + 1).next_power_of_two() as i128;
    let range = match op {
        IntOp::Add => Some((a.0 + b.0, a.1 + b.1)),
        IntOp::Sub => Some((a.0 - b.1, a.1 - b.0)),
        IntOp::Mul => corners(|a, b| a * b),
        IntOp::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        IntOp::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        IntOp::Div if b.0 >= 0 => Some(hull(a, (0, 0))),
        IntOp::Div => Some((-size(a), size(a))),
        IntOp::Mod => Some(hull(b, (0, 0))),
        IntOp::And if a.0 >= 0 || b.0 >= 0 => {
            [a, b].into_iter().filter(|it| it.0 >= 0).map(|it| (0, it.1)).min()
        }
        IntOp::And | IntOp::Or | IntOp::Xor => {
            Some((if a.0.min(b.0) < 0 { -power(hull(a, b)) } else { 0 }, power(hull(a, b)) - 1))
        }
        IntOp::Shl if b.1 < 63 => Some(hull((a.0 << b.1.max(0), a.1 << b.1.max(0)), (0, 0))),
        IntOp::Shl => None,
        IntOp::Shr => Some(hull((a.0 >> b.0.clamp(0, 63), a.1 >> b.0.clamp(0, 63)), (0, 0))),
        IntOp::Nibble => Some(limits(DType::I4)),
    };
    range.filter(|range| within(*range, WORD)).unwrap_or(limits(WORD))
}

struct Narrowing<'a> {
    compute: DType,
    vars: &'a Vars,
    /// The type and the range of each array.
    arrays: &'a [(DType, Range)],
    /// The same of the accumulator, and whether some use has needed more than its low bits.
    acc: (DType, Range),
    needs_wide_acc: bool,
    /// The last free axis.
    last: Option<Var>,
}

pub(super) fn narrow(dnf: &mut Dnf) {
    let is_typed = |stage: &Stage| stage.exprs().any(|expr| expr.any(&Expr::is_typed));
    if !dnf.stages.iter().any(is_typed) {
        return;
    }
    let mut arrays: Vec<_> = dnf
        .arrays
        .iter()
        .map(|it| {
            (it.dtype, limits(if it.declared == DType::Bool { it.declared } else { it.dtype }))
        })
        .collect();
    for stage in &mut dnf.stages {
        let mut it = Narrowing {
            compute: dnf.compute,
            vars: &dnf.vars,
            arrays: &arrays,
            acc: (WORD, limits(WORD)),
            needs_wide_acc: false,
            last: stage.axes.last().copied(),
        };
        if let Some(fold) = &stage.fold {
            it.acc.1 = it.total(fold);
        }
        let out = &mut dnf.arrays[stage.out.0 as usize];
        let range = if out.dtype.is_integer() { it.range(&stage.value) } else { limits(WORD) };
        // What a comparison of f64s gives is as wide as they are.
        let is_wide = matches!(&stage.value, Expr::Select(compare, _) if compare.operand_type(dnf.compute) == F64);
        if out.role == Role::Temporary && within(range, I32) && !is_wide {
            (out.dtype, out.declared) = (I32, I32);
        }
        let held = out.dtype.held_as(dnf.compute);
        it.term(&stage.value, held);
        if let Some(Fold { op, step, .. }) = &mut stage.fold {
            if let FoldOp::Int(_, kind) = *op {
                it.acc.0 = if within(it.acc.1, I32) || (is_ring(kind) && !it.needs_wide_acc) {
                    I32
                } else {
                    I64
                };
                *op = FoldOp::Int(it.acc.0, kind);
                *step = op.step(it.term(&step.operands()[0], it.acc.0));
            } else {
                *step = it.term(step, dnf.compute);
            }
        }
        stage.value = it.term(&stage.value, held);
        if out.role == Role::Temporary {
            arrays[stage.out.0 as usize] = (out.dtype, range);
        }
    }
}

impl Narrowing<'_> {
    /// The range of a fold's result, and of all its partial results but the identity.
    fn total(&self, fold: &Fold) -> Range {
        let FoldOp::Int(_, op) = fold.op else { return limits(WORD) };
        let (term, count) = (self.range(&fold.step.operands()[0]), terms(fold, self.vars).into());
        let has_terms =
            fold.axes.iter().all(|axis| (axis.stop.clone() - &axis.start).range(self.vars).0 > 0);
        match op {
            IntOp::Add => range_of(IntOp::Mul, term, (0, count)),
            IntOp::Max | IntOp::Min if has_terms => term,
            _ => limits(WORD),
        }
    }

    fn range(&self, term: &Term) -> Range {
        match term {
            Expr::Int(_, index) => {
                let (least, most) = index.range(self.vars);
                (least.into(), most.into())
            }
            Expr::Const(_) => (0, 0),
            Expr::Acc => self.acc.1,
            Expr::Read(read) => self.arrays[read.array.0 as usize].1,
            Expr::Unary(Unary::Convert(from, _), inner) if from.is_integer() => self.range(inner),
            Expr::Binary(Binary::Int(_, op), x) => {
                range_of(*op, self.range(&x[0]), self.range(&x[1]))
            }
            Expr::Select(_, x) => hull(self.range(&x[2]), self.range(&x[3])),
            Expr::Guard(_, x) => hull(self.range(&x[0]), self.range(&x[1])),
            _ => limits(WORD),
        }
    }

    fn fits(&self, term: &Term) -> bool {
        within(self.range(term), I32)
    }

    /// A term in a type. In `I32` an integer keeps its low bits.
    fn term(&mut self, term: &Term, dtype: DType) -> Term {
        let is_leaf = term.operands().is_empty() || matches!(term, Expr::Unary(..));
        if dtype == I64 && self.compute == F32 && !is_leaf && self.fits(term) {
            return self.term(term, I32).convert(I32, I64);
        }
        match term {
            Expr::Int(_, index) => Expr::Int(
                dtype,
                index.as_constant().map_or(index.clone(), |n| dtype.wrap(n).into()),
            ),
            Expr::Acc if dtype.is_integer() => {
                self.needs_wide_acc |= dtype == I64;
                Expr::Acc.convert(self.acc.0, dtype)
            }
            Expr::Read(read) if dtype.is_integer() => {
                term.clone().convert(self.arrays[read.array.0 as usize].0.held_as(WORD), dtype)
            }
            Expr::Unary(Unary::Convert(from, to), inner) => {
                match (from.is_integer(), to.is_integer()) {
                    (true, true) => self.term(inner, dtype),
                    (true, false) => {
                        let from = if self.fits(inner) { I32 } else { I64 };
                        self.term(inner, from).convert(from, *to)
                    }
                    (false, true) => self
                        .term(inner, *from)
                        .convert(*from, F64)
                        .convert(F64, I64)
                        .convert(I64, dtype),
                    (false, false) => self.term(inner, *from).convert(*from, *to),
                }
            }
            Expr::Binary(Binary::Int(_, op), x) => {
                if let Some(exact) = (dtype == I32 && !is_ring(*op) && self.fits(term))
                    .then(|| self.saturated(term))
                    .flatten()
                {
                    return exact;
                }
                if let Some(exact) = (dtype == I32 && !x.iter().all(|it| self.fits(it)))
                    .then(|| self.extreme_of_sum(*op, x))
                    .flatten()
                {
                    return exact;
                }
                let is_narrow = is_ring(*op)
                    || (self.fits(&x[1])
                        && (*op == IntOp::Shl || (self.fits(&x[0]) && self.fits(term))));
                let own =
                    if is_narrow && !matches!(op, IntOp::Div | IntOp::Mod) { dtype } else { I64 };
                Expr::int(own, *op, self.term(&x[0], own), self.term(&x[1], own))
                    .convert(own, dtype)
            }
            Expr::Select(compare, x) => self.select(*compare, x, dtype),
            _ => {
                let mut copy = term.clone();
                for (new, old) in copy.operands_mut().iter_mut().zip(term.operands()) {
                    *new = self.term(old, dtype);
                }
                copy
            }
        }
    }

    /// The value in `I32` that is nearest to an extreme of `int(x)` and of integers that fit.
    fn saturated(&mut self, term: &Term) -> Option<Term> {
        let converts =
            |it: &Term| matches!(it, Expr::Unary(Unary::Convert(from, _), _) if !from.is_integer());
        match term {
            Expr::Unary(Unary::Convert(from, _), inner) if converts(term) => {
                Some(self.term(inner, *from).convert(*from, I32))
            }
            Expr::Binary(Binary::Int(_, op @ (IntOp::Max | IntOp::Min)), x)
                if term.any(&converts) =>
            {
                let [a, b] = x.each_ref().map(|it| {
                    if self.fits(it) { Some(self.term(it, I32)) } else { self.saturated(it) }
                });
                Some(Expr::int(I32, *op, a?, b?))
            }
            _ => None,
        }
    }

    /// The low bits of `min(x, a + b)` or `max(x, a + b)`, for integers that fit. It pays where the limits that
    /// `a` sets for `b` are the same along a row.
    fn extreme_of_sum(&mut self, op: IntOp, [p, q]: &[Term; 2]) -> Option<Term> {
        let ((x, Expr::Binary(Binary::Int(_, IntOp::Add), sum))
        | (Expr::Binary(Binary::Int(_, IntOp::Add), sum), x)) = (p, q)
        else {
            return None;
        };
        let [a, b] = if sum[0].uses(self.last?) { [&sum[1], &sum[0]] } else { [&sum[0], &sum[1]] };
        let suits = matches!(op, IntOp::Min | IntOp::Max)
            && !a.uses(self.last?)
            && [x, a, b].iter().all(|it| self.fits(it));
        let [x, a, b] = suits.then(|| [x, a, b].map(|it| self.term(it, I32)))?;
        let (int, number) = (
            |op, a: &Term, b: &Term| Expr::int(I32, op, a.clone(), b.clone()),
            |n: i64| Expr::Int(I32, n.into()),
        );
        let least = int(IntOp::Sub, &number(I32.limits().0), &int(IntOp::Min, &a, &number(0)));
        let most = int(IntOp::Sub, &number(I32.limits().1), &int(IntOp::Max, &a, &number(0)));
        // A sum that overflows on one side loses, and on the other it wins and wraps.
        let (limit, [low, high]) =
            if op == IntOp::Min { (most, [b.clone(), least]) } else { (least, [most, b.clone()]) };
        let sum = int(IntOp::Add, &int(op, &b, &limit), &a);
        Some(Expr::select(Compare::Below(I32), low, high, sum.clone(), int(op, &x, &sum)))
    }

    /// A choice, whose operands must all be of one size. One of another size is made by way of 0 or 1.
    fn select(&mut self, compare: Compare, [a, b, x, y]: &[Term; 4], dtype: DType) -> Term {
        let integer = |dtype: DType| if dtype.bytes() == 4 { I32 } else { I64 };
        let own = if self.fits(a) && self.fits(b) { integer(dtype) } else { I64 };
        let compare = match compare {
            Compare::Below(_) => Compare::Below(own),
            Compare::Same(_) => Compare::Same(own),
            real => real,
        };
        let compared = compare.operand_type(self.compute);
        let ([a, b], [x, y]) =
            ([a, b].map(|it| self.term(it, compared)), [x, y].map(|it| self.term(it, dtype)));
        if compared.bytes() == dtype.bytes() {
            return Expr::select(compare, a, b, x, y);
        }
        let (from, to) = (integer(compared), integer(dtype));
        let holds =
            Expr::select(compare, a, b, Expr::Int(from, 1.into()), Expr::Int(from, 0.into()))
                .convert(from, to);
        Expr::select(Compare::Same(to), holds, Expr::Int(to, 0.into()), y, x)
    }
}
