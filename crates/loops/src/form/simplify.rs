//! Expressions in a normal form, where facts about the counters hold. Subscripts come out affine
//! wherever they can.

use super::poly::COEFFICIENT_BITS;
use super::{Axis, Expr, Facts, Op, Poly, Type};

/// A read is split at so many choices in its subscripts, at most. Each doubles it.
const MOST_CHOICES: usize = 4;
/// Indices are taken to be so small that no coefficient below this makes an integer overflow.
const SMALL_COEFFICIENT: u64 = 1 << 12;

impl Facts {
    /// The same value, for sizes at which every divisor that they decide is positive.
    pub fn simplify(&self, expr: &Expr) -> Expr {
        match expr {
            Expr::Read(id, subscripts) => {
                self.read(Expr::Read(*id, subscripts.iter().map(|it| self.index(it)).collect()))
            }
            Expr::Fold(op, axes, term) => {
                let axes: Vec<Axis> = axes.iter().map(|axis| self.axis(axis)).collect();
                let term = self.within(&axes).simplify(term);
                Expr::Fold(*op, axes, term.into())
            }
            Expr::Op(op @ (Op::Select | Op::And | Op::Or), x) => {
                let test = self.simplify(&x[0]);
                let (holds, fails) = (self.given([&test]), self.given([&test.clone().negated()]));
                match op {
                    Op::And => Expr::op(*op, [test, holds.simplify(&x[1])]),
                    Op::Or => Expr::op(*op, [test, fails.simplify(&x[1])]),
                    _ => choice(
                        test,
                        [(&holds, holds.simplify(&x[1])), (&fails, fails.simplify(&x[2]))],
                    ),
                }
            }
            Expr::Op(op, x) => {
                match Expr::op(*op, Vec::from_iter(x.iter().map(|it| self.simplify(it)))) {
                    Expr::Op(op, x) => self.operation(op, x),
                    other => other,
                }
            }
            _ => expr.clone(),
        }
    }

    /// The same for a subscript or a bound.
    pub fn index(&self, index: &Expr) -> Expr {
        Poly::of(&self.simplify(&index.clone().unwrapped())).expr()
    }

    pub fn axis(&self, axis: &Axis) -> Axis {
        Axis { id: axis.id, start: self.index(&axis.start), stop: self.index(&axis.stop) }
    }

    /// `a[c ? p : q]` is `c ? a[p] : a[q]`, whose subscripts are affine.
    fn read(&self, read: Expr) -> Expr {
        let mut choices = Vec::new();
        for subscript in read.operands().into_iter().filter(|it| !it.has_data()) {
            subscript.visit(&mut |node| {
                if let Expr::Op(Op::Select, x) = node {
                    choices.push((node, x));
                }
            });
        }
        let Some((node, x)) = choices.first().filter(|_| choices.len() <= MOST_CHOICES) else {
            return read;
        };
        let with = |branch: &Expr| {
            let mut copy = read.clone();
            copy.edit(&mut |own| {
                if own == *node {
                    *own = branch.clone();
                }
            });
            copy
        };
        self.simplify(&Expr::select(x[0].clone(), with(&x[1]), with(&x[2])))
    }

    /// An operation on simplified operands.
    fn operation(&self, op: Op, x: Vec<Expr>) -> Expr {
        let is_index = x.iter().all(Expr::is_index);
        let (a, b) = (&x[0], &x[x.len() - 1]);
        let count = b.as_int().filter(|count| (0..COEFFICIENT_BITS).contains(count));
        let is_mask =
            |mask: &i64| (0..1 << COEFFICIENT_BITS).contains(mask) && mask & (mask + 1) == 0;
        match op {
            Op::Not => a.clone().negated(),
            // A condition that was stored as an integer is a condition again.
            Op::Unequal | Op::Equal if *b == Expr::Int(0) && a.is_condition() => {
                if op == Op::Equal { a.clone().negated() } else { a.clone() }
            }
            Op::Quot | Op::Rem => self.towards_zero(op, a, b),
            Op::FloorDiv | Op::Mod => self.rounded_down(op, a, b),
            _ if !is_index => Expr::Op(op, x),
            Op::Neg | Op::Add | Op::Sub | Op::Mul => Poly::of(&Expr::Op(op, x)).expr(),

            Op::Shl | Op::Shr if count.is_some() => {
                let power = Expr::Int(1 << count.unwrap_or_default());
                self.operation(
                    if op == Op::Shl { Op::Mul } else { Op::FloorDiv },
                    vec![a.clone(), power],
                )
            }
            Op::BitAnd if b.as_int().is_some_and(|mask| is_mask(&mask)) => {
                self.rounded_down(Op::Mod, a, &(b.clone() + 1))
            }
            Op::Call("abs") => self.operation(Op::Max, vec![a.clone(), (Poly::of(a) * -1).expr()]),
            Op::Min | Op::Max => {
                let first_wins = (Poly::of(a) - b) * if op == Op::Max { 1 } else { -1 };
                match () {
                    () if self.proves(&first_wins) => a.clone(),
                    () if self.proves(&(first_wins * -1)) => b.clone(),
                    () => Expr::Op(op, x),
                }
            }
            Op::Wrap(ty) if ty >= Type::I32 => {
                let is_small = Poly::of(a).terms().all(|(atoms, k)| {
                    k.unsigned_abs() < SMALL_COEFFICIENT
                        && atoms.iter().filter(|it| it.has_counter()).count() < 2
                });
                let stays = is_small && (!ty.is_unsigned() || self.proves(&a.into()));
                if stays { a.clone() } else { Expr::Op(op, x) }
            }
            _ => {
                let test = Expr::Op(op, x);
                let fails = |test: &Expr| {
                    self.constraints(test).is_some_and(|it| self.and(it).are_impossible())
                };
                let holds =
                    self.constraints(&test).is_some_and(|it| it.iter().all(|it| self.proves(it)));
                match () {
                    () if holds || (op == Op::Unequal && fails(&test.clone().negated())) => {
                        Expr::Int(1)
                    }
                    () if fails(&test) => Expr::Int(0),
                    () => test,
                }
            }
        }
    }

    /// C's and Fortran's quotient or remainder, from those that round down.
    fn towards_zero(&self, op: Op, a: &Expr, b: &Expr) -> Expr {
        let down = if op == Op::Quot { Op::FloorDiv } else { Op::Mod };
        if let Some(c @ ..0) = b.as_int() {
            let of_size = self.towards_zero(op, a, &-Expr::Int(c));
            return if op == Op::Quot { self.simplify(&-of_size) } else { of_size };
        }
        if b.is_of_sizes() || (b.is_index() && self.proves(&(Poly::of(b) - 1))) {
            let part = |a: Expr| Expr::op(down, [Expr::op(Op::Max, [a, 0.into()]), b.clone()]);
            return self.simplify(&(part(a.clone()) - part(-a.clone())));
        }
        let size = Expr::op(down, [a, b].map(|it| Expr::op(Op::Call("abs"), [it.clone()])));
        let [first, second] = [a, b].map(|it| Expr::op(Op::Less, [it.clone(), 0.into()]));
        let is_negative =
            if op == Op::Quot { Expr::op(Op::Unequal, [first, second]) } else { first };
        Expr::select(is_negative, -size.clone(), size)
    }

    /// Takes the multiples of the divisor out of a quotient or a remainder.
    fn rounded_down(&self, op: Op, a: &Expr, b: &Expr) -> Expr {
        if let (Op::FloorDiv, Some(c @ ..0)) = (op, b.as_int()) {
            return self.rounded_down(op, &-a.clone(), &-Expr::Int(c));
        }
        if !b.is_of_sizes() || b.as_int().is_some_and(|c| c <= 0) {
            return Expr::op(op, [a.clone(), b.clone()]);
        }
        let (whole, rest) = Poly::of(a).divided(&b.into());
        let is_less = rest == 0.into() || self.bound(&rest, &b.into());
        match op {
            Op::FloorDiv if is_less => whole.expr(),
            Op::FloorDiv => (whole + &Expr::op(op, [rest.expr(), b.clone()])).expr(),
            _ if is_less => rest.expr(),
            _ => Expr::op(op, [rest.expr(), b.clone()]),
        }
    }
}

impl Expr {
    /// Whether it is a comparison, or is made of some.
    pub fn is_condition(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Expr::Op(Less | AtMost | Greater | AtLeast | Equal | Unequal | And | Or | Not, _)
        )
    }
}

/// A choice between two indices that always takes the greater, or the lesser, is a `max` or a `min`.
fn choice(test: Expr, [(holds, then), (fails, otherwise)]: [(&Facts, Expr); 2]) -> Expr {
    if then == otherwise {
        return then;
    }
    if then.is_index() && otherwise.is_index() && test.as_int().is_none() {
        for (op, sign) in [(Op::Max, 1), (Op::Min, -1)] {
            let lead = (Poly::of(&then) - &otherwise) * sign;
            if holds.proves(&lead) && fails.proves(&(lead * -1)) {
                return Expr::op(op, [then, otherwise]);
            }
        }
    }
    Expr::select(test, then, otherwise)
}
