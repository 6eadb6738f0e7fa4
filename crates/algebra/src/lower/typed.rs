//! Values with their types, and the arithmetic on them.
//!
//! Every integer has 64 bits here. `narrow` finds those for which 32 will do.

use super::Term;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::expr::{Binary, Compare, Expr, IntOp, Unary};
use crate::index::Index;

/// The type of the integers.
pub(super) const WORD: DType = DType::I64;

/// An element.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Real(Term),
    /// A `bool` is 0 or 1.
    Int(Term),
    /// One made of whole numbers, sizes and indices alone, as a real and as an integer. It is
    /// whichever of the two it meets.
    Whole(Term, Term),
    Complex(Term, Term),
}

pub(super) fn index(index: impl Into<Index>) -> Term {
    Expr::Int(WORD, index.into())
}

/// An element of this type, with all 64 bits if it is an integer.
pub(super) fn widened(element: Term, dtype: DType) -> Term {
    if dtype.is_integer() { element.convert(dtype.held_as(dtype), WORD) } else { element }
}

pub(super) fn constant(term: &Term) -> Option<i64> {
    if let Expr::Int(_, index) = term { index.as_constant() } else { None }
}

pub(super) fn int(op: IntOp, a: Term, b: Term) -> Term {
    let power = constant(&b).filter(|by| *by > 0 && by.count_ones() == 1);
    match (op, constant(&a).zip(constant(&b)), power) {
        (_, Some((a, b)), _) => index(op.apply(a, b)),
        (IntOp::Div, _, Some(by)) => Expr::int(WORD, IntOp::Shr, a, index(i64::from(by.ilog2()))),
        (IntOp::Mod, _, Some(by)) => Expr::int(WORD, IntOp::And, a, index(by - 1)),
        _ => Expr::int(WORD, op, a, b),
    }
}

pub(super) fn clamp(term: Term, (least, most): (i64, i64)) -> Term {
    int(IntOp::Min, int(IntOp::Max, term, index(least)), index(most))
}

/// `x` if the integer `a` is below `b`, and else `y`.
pub(super) fn if_below(a: Term, b: Term, x: Term, y: Term) -> Term {
    Expr::select(Compare::Below(WORD), a, b, x, y)
}

/// `x` if two integers are equal, and else `y`.
pub(super) fn if_same(a: Term, b: Term, x: Term, y: Term) -> Term {
    Expr::select(Compare::Same(WORD), a, b, x, y)
}

/// The real that is nearest to an integer. A choice between numbers needs no conversion.
pub(super) fn as_real(mut term: Term, compute: DType) -> Term {
    let arms = match &mut term {
        Expr::Int(_, index) => {
            let number = index.as_constant().map(|n| crate::eval::scalar::convert(compute, n));
            return number.map_or(Expr::Index(index.clone()), Expr::Const);
        }
        Expr::Select(_, x) if constant(&x[2]).or(constant(&x[3])).is_some() => &mut x[2..],
        Expr::Guard(_, x) => &mut x[..],
        _ => return term.convert(WORD, compute),
    };
    arms.iter_mut().for_each(|arm| *arm = as_real(std::mem::replace(arm, Expr::Acc), compute));
    term
}

pub(super) fn negated(term: Term) -> Term {
    match term {
        Expr::Const(value) => Expr::Const(-value),
        term => Expr::Unary(Unary::Neg, Box::new(term)),
    }
}

pub(super) fn real(op: Binary, a: &Term, b: &Term) -> Term {
    Expr::binary(op, a.clone(), b.clone())
}

pub(super) fn magnitude(term: &Term) -> Term {
    Expr::Unary(Unary::Abs, Box::new(term.clone()))
}

/// The operation on integers that `op` stands for.
pub(super) fn on_integers(op: Binary) -> Option<IntOp> {
    let pairs = [
        (Binary::Add, IntOp::Add),
        (Binary::Sub, IntOp::Sub),
        (Binary::Mul, IntOp::Mul),
        (Binary::Max, IntOp::Max),
        (Binary::Min, IntOp::Min),
    ];
    pairs.into_iter().find(|(real, _)| *real == op).map(|(_, integer)| integer)
}

pub(super) fn not_for_complex(what: &str) -> Error {
    Error::new(format!("{what} is not defined for complex numbers"))
        .with_hint("take `real(z)`, `imag(z)` or `abs(z)` first")
}

impl Value {
    /// An integer that needs no data.
    pub fn of_index(integer: Index) -> Value {
        let real =
            integer.as_constant().map_or(Expr::Index(integer.clone()), |n| Expr::Const(n as f64));
        Value::Whole(real, index(integer))
    }

    pub fn parts(&self) -> impl Iterator<Item = &Term> {
        let (first, second) = match self {
            Value::Real(only) | Value::Int(only) => (only, None),
            Value::Whole(first, second) | Value::Complex(first, second) => (first, Some(second)),
        };
        [first].into_iter().chain(second)
    }

    /// Replaces each part. `f` is told whether that is an integer.
    pub fn try_map(self, mut f: impl FnMut(Term, bool) -> Result<Term>) -> Result<Value> {
        Ok(match self {
            Value::Real(x) => Value::Real(f(x, false)?),
            Value::Int(n) => Value::Int(f(n, true)?),
            Value::Whole(x, n) => Value::Whole(f(x, false)?, f(n, true)?),
            Value::Complex(re, im) => Value::Complex(f(re, false)?, f(im, false)?),
        })
    }

    pub fn is_complex(&self) -> bool {
        matches!(self, Value::Complex(..))
    }

    pub fn as_integer(&self) -> Option<&Term> {
        if let Value::Int(n) | Value::Whole(_, n) = self { Some(n) } else { None }
    }

    /// Its real part and its imaginary one.
    pub fn split(self, compute: DType) -> [Term; 2] {
        match self {
            Value::Real(x) | Value::Whole(x, _) => [x, Expr::Const(0.0)],
            Value::Int(n) => [as_real(n, compute), Expr::Const(0.0)],
            Value::Complex(re, im) => [re, im],
        }
    }

    /// It as a real, for `what`.
    pub fn real(self, compute: DType, what: &str) -> Result<Term> {
        let is_complex = self.is_complex();
        let [re, _] = self.split(compute);
        if is_complex { Err(not_for_complex(what)) } else { Ok(re) }
    }

    /// `f` of the parts of two values, once those have one type.
    pub fn either(self, other: Value, compute: DType, f: impl Fn(Term, Term) -> Term) -> Value {
        self.zip(other, compute, &f, &f)
    }

    fn zip(
        self,
        other: Value,
        compute: DType,
        reals: &dyn Fn(Term, Term) -> Term,
        integers: &dyn Fn(Term, Term) -> Term,
    ) -> Value {
        match (self, other) {
            (Value::Whole(x, m), Value::Whole(y, n)) => Value::Whole(reals(x, y), integers(m, n)),
            (Value::Int(m) | Value::Whole(_, m), Value::Int(n) | Value::Whole(_, n)) => {
                Value::Int(integers(m, n))
            }
            (a, b) => {
                let is_complex = a.is_complex() || b.is_complex();
                let ([a, c], [b, d]) = (a.split(compute), b.split(compute));
                if is_complex {
                    Value::Complex(reals(a, b), reals(c, d))
                } else {
                    Value::Real(reals(a, b))
                }
            }
        }
    }

    pub fn negate(self) -> Result<Value> {
        self.try_map(|part, is_integer| {
            Ok(if is_integer { int(IntOp::Sub, index(0), part) } else { negated(part) })
        })
    }

    /// `self op other`, for an operator that reals have.
    pub fn arithmetic(self, op: Binary, other: Value, compute: DType) -> Result<Value> {
        let is_complex = self.is_complex() || other.is_complex();
        match (op, on_integers(op)) {
            (Binary::Max | Binary::Min, _) if is_complex => Err(not_for_complex("an order")),
            (Binary::Mul | Binary::Div, _) if is_complex => Ok(self.scaled(op, other, compute)),
            (_, Some(exact)) => {
                Ok(self
                    .zip(other, compute, &|a, b| Expr::binary(op, a, b), &|a, b| int(exact, a, b)))
            }
            (_, None) => {
                Ok(Value::Real(Expr::binary(op, self.real(compute, "")?, other.real(compute, "")?)))
            }
        }
    }

    /// A product or a quotient with a complex operand.
    fn scaled(self, op: Binary, other: Value, compute: DType) -> Value {
        use Binary::{Add, Div, Max, Mul, Sub};
        let kinds = (self.is_complex(), other.is_complex());
        let ([a, b], [c, d]) = (self.split(compute), other.split(compute));
        let cross = |op, a: &Term, c: &Term, b: &Term, d: &Term| {
            Expr::binary(op, real(Mul, a, c), real(Mul, b, d))
        };
        match (op, kinds) {
            (_, (_, false)) => Value::Complex(real(op, &a, &c), real(op, &b, &c)),
            (Mul, (false, _)) => Value::Complex(real(Mul, &a, &c), real(Mul, &a, &d)),
            (Mul, _) => Value::Complex(cross(Sub, &a, &c, &b, &d), cross(Add, &a, &d, &b, &c)),
            _ => {
                // The divisor is scaled to a size near 1, so that its square neither overflows nor vanishes.
                let size = Expr::binary(Max, magnitude(&c), magnitude(&d));
                let (e, f) = (real(Div, &c, &size), real(Div, &d, &size));
                let norm = cross(Add, &c, &e, &d, &f);
                let [re, im] = [cross(Add, &a, &e, &b, &f), cross(Sub, &b, &e, &a, &f)];
                Value::Complex(real(Div, &re, &norm), real(Div, &im, &norm))
            }
        }
    }
}
