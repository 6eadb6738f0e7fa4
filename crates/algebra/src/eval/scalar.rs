//! What an [`Expr`] means on one element. A value of any type is held in an `f64`.

use crate::dtype::DType;
use crate::expr::{Binary, Compare, Expr, Unary};
use crate::index::{Data, Index, Load};

/// Where an expression is evaluated.
pub struct Scope<'a> {
    /// The type of all arithmetic.
    pub compute: DType,
    /// The value of each variable.
    pub place: &'a [i64],
    /// The value of [`Expr::Acc`].
    pub acc: f64,
    /// The integers that indices load.
    pub data: Data<'a>,
}

impl Scope<'_> {
    /// The value of `expr`, with `read` for the elements that it reads.
    pub fn value<R, E>(
        &self,
        expr: &Expr<R>,
        read: &mut impl FnMut(&R) -> Result<f64, E>,
    ) -> Result<f64, E> {
        let eval = |index: &Index| index.eval_on(self.place, self.data);
        let mut value = |operand| self.value(operand, read);
        Ok(match expr {
            Expr::Const(number) => self.compute.round(*number),
            Expr::Index(index) => convert(self.compute, eval(index)),
            Expr::Int(dtype, index) => DType::to_slot(dtype.wrap(eval(index))),
            Expr::Read(element) => read(element)?,
            Expr::Acc => self.acc,
            Expr::Unary(op, a) => unary(self.compute, *op, value(a)?),
            Expr::Binary(op, x) => binary(self.compute, *op, value(&x[0])?, value(&x[1])?),
            Expr::Fma(x) => fma(self.compute, value(&x[0])?, value(&x[1])?, value(&x[2])?),
            Expr::Select(op, x) => {
                let first = compare(*op, value(&x[0])?, value(&x[1])?);
                [value(&x[2])?, value(&x[3])?][usize::from(!first)]
            }
            Expr::Guard(all, x) => value(&x[usize::from(all.iter().any(|it| eval(it) < 0))])?,
        })
    }
}

impl<R> Expr<R> {
    /// The value of a real that is made of numbers alone.
    pub fn constant(&self, compute: DType) -> Option<f64> {
        let varies = |node: &Self| match node {
            Expr::Index(index) | Expr::Int(_, index) => index.as_constant().is_none(),
            node => matches!(node, Expr::Acc | Expr::Read(_) | Expr::Guard(..)),
        };
        let is_real =
            !self.any(&varies) && self.dtype(compute, &|_| compute).is_none_or(DType::is_float);
        let scope = Scope { compute, place: &[], acc: 0.0, data: &Load::guessed };
        is_real.then(|| scope.value(self, &mut |_| Err(())).ok())?
    }
}

/// Whether no index of `all` is negative, on guessed data.
pub fn holds(all: &[Index], place: &[i64]) -> bool {
    all.iter().all(|index| index.eval(place) >= 0)
}

/// Whether two values have the same bits, or are both NaN. A NaN's sign and payload are not defined.
pub fn identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

pub(crate) fn convert(compute: DType, integer: i64) -> f64 {
    if compute == DType::F64 { integer as f64 } else { f64::from(integer as f32) }
}

// An f64 has more than twice the precision of an f32, plus two bits. So a sum, product, quotient
// or root of f32s that is rounded to f64 and then to f32 is the correctly rounded one.

pub(crate) fn unary(compute: DType, op: Unary, a: f64) -> f64 {
    match op {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Sqrt => compute.round(a.sqrt()),
        Unary::Convert(from, to) => match (from.is_integer(), to.is_integer()) {
            (true, false) => convert(to, DType::of_slot(a)),
            (false, true) => DType::to_slot((a as i64).clamp(to.limits().0, to.limits().1)),
            _ => to.round(a),
        },
        Unary::Math(function) => function.apply(compute, a),
    }
}

/// The same in f64, with a library's functions.
pub(crate) fn reference(op: Unary, a: f64) -> f64 {
    match op {
        Unary::Math(function) => function.reference(a),
        _ => unary(DType::F64, op, a),
    }
}

/// The value of an operation on two values.
#[inline]
pub fn binary(compute: DType, op: Binary, a: f64, b: f64) -> f64 {
    let pass_on = |first: bool| if first || a.is_nan() { a } else { b };
    compute.round(match op {
        Binary::WideAdd => return a + b,
        Binary::Int(dtype, op) => {
            return DType::to_slot(dtype.wrap(op.apply(DType::of_slot(a), DType::of_slot(b))));
        }
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Max => pass_on(a > b),
        Binary::Min => pass_on(a < b),
        Binary::Math(function) => function.apply2(compute, a, b),
    })
}

/// The same in f64, with a library's functions.
#[inline]
pub(crate) fn binary_reference(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Math(function) => function.reference2(a, b),
        _ => binary(DType::F64, op, a, b),
    }
}

pub(crate) fn fma(compute: DType, a: f64, b: f64, c: f64) -> f64 {
    match compute {
        DType::F64 => a.mul_add(b, c),
        _ => (a as f32).mul_add(b as f32, c as f32).into(),
    }
}

pub(crate) fn compare(op: Compare, a: f64, b: f64) -> bool {
    match op {
        Compare::Less => a < b,
        Compare::LessEqual => a <= b,
        Compare::Equal => a == b,
        Compare::Below(_) => DType::of_slot(a) < DType::of_slot(b),
        Compare::Same(_) => a.to_bits() == b.to_bits(),
    }
}
