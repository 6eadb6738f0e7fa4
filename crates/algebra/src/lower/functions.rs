//! The functions of elements.

use super::typed::{self, WORD, index, int, magnitude, negated, real};
use super::view::View;
use super::{Lowering, Term, Value, psi};
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::{Binary, Compare, Expr, IntOp, Unary};
use crate::math::Function;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pointwise {
    Math(Function),
    Sqrt,
    Abs,
    Int,
    Conj,
    Real,
    Imag,
    Complex,
}

impl Pointwise {
    pub fn named(name: &str) -> Option<Pointwise> {
        use Pointwise::*;
        let own = [
            ("sqrt", Sqrt),
            ("abs", Abs),
            ("int", Int),
            ("conj", Conj),
            ("real", Real),
            ("imag", Imag),
            ("complex", Complex),
        ];
        let spelled =
            Function::ALL.into_iter().filter(|it| !matches!(it, Function::FromF8 | Function::ToF8));
        own.into_iter()
            .chain(spelled.map(|it| (it.name(), Math(it))))
            .find(|(own, _)| *own == name)
            .map(|(_, it)| it)
    }

    pub fn arity(self) -> usize {
        match self {
            Pointwise::Math(function) => function.arity(),
            _ => 1 + usize::from(self == Pointwise::Complex),
        }
    }
}

pub(super) fn math(function: Function, argument: Term) -> Term {
    Expr::Unary(Unary::Math(function), Box::new(argument))
}

/// |a + bi|. Both are scaled by a power of two, so that their squares neither overflow nor vanish.
fn hypotenuse(a: &Term, b: &Term, compute: DType) -> Term {
    let edge = 2f64.powi(compute.max_exponent() / 2 - 2);
    let step = 2f64.powi(compute.max_exponent() * 2 / 3);
    let size = Expr::binary(Binary::Max, magnitude(a), magnitude(b));
    let by_size = |large: f64| {
        let [edge, small, one, up, down] =
            [edge, edge.recip(), 1.0, large.recip(), large].map(Expr::Const);
        let lesser = Expr::select(Compare::Less, size.clone(), small, up, one);
        Expr::select(Compare::Less, edge, size.clone(), down, lesser)
    };
    let [a, b] = [a, b].map(|part| real(Binary::Mul, part, &by_size(step.recip())));
    let square = Expr::binary(Binary::Add, real(Binary::Mul, &a, &a), real(Binary::Mul, &b, &b));
    Expr::binary(Binary::Mul, Expr::Unary(Unary::Sqrt, Box::new(square)), by_size(step))
}

fn unary(function: Pointwise, value: Value, compute: DType) -> Result<Value> {
    Ok(match (function, value) {
        (Pointwise::Abs, Value::Complex(a, b)) => Value::Real(hypotenuse(&a, &b, compute)),
        (Pointwise::Abs, value) => value.try_map(|x, is_integer| {
            Ok(if is_integer {
                int(IntOp::Max, x.clone(), int(IntOp::Sub, index(0), x))
            } else {
                magnitude(&x)
            })
        })?,
        (Pointwise::Math(Function::Exp), Value::Complex(a, b)) => {
            let size = math(Function::Exp, a);
            let [re, im] = [Function::Cos, Function::Sin]
                .map(|it| real(Binary::Mul, &size, &math(it, b.clone())));
            Value::Complex(re, Expr::select(Compare::Equal, b.clone(), Expr::Const(0.0), b, im))
        }
        (Pointwise::Conj, Value::Complex(a, b)) => Value::Complex(a, negated(b)),
        (Pointwise::Real, Value::Complex(part, _)) | (Pointwise::Imag, Value::Complex(_, part)) => {
            Value::Real(part)
        }
        (Pointwise::Imag, _) => Value::of_index(0.into()),
        (Pointwise::Int, Value::Int(n) | Value::Whole(_, n)) => Value::Int(n),
        (Pointwise::Int, value) => Value::Int(value.real(compute, "`int`")?.convert(compute, WORD)),
        (Pointwise::Math(Function::Floor), value @ (Value::Int(_) | Value::Whole(..))) => value,
        (Pointwise::Math(it), value) => {
            Value::Real(math(it, value.real(compute, &format!("`{}`", it.name()))?))
        }
        (Pointwise::Sqrt, value) => {
            Value::Real(Expr::Unary(Unary::Sqrt, Box::new(value.real(compute, "`sqrt`")?)))
        }
        (Pointwise::Conj | Pointwise::Real | Pointwise::Complex, value) => value,
    })
}

fn binary(function: Pointwise, [a, b]: [Value; 2], compute: DType) -> Result<Value> {
    let Pointwise::Math(function) = function else {
        return Ok(Value::Complex(a.real(compute, "`complex`")?, b.real(compute, "`complex`")?));
    };
    let what = format!("`{}`", function.name());
    Ok(Value::Real(match (function, a.real(compute, &what)?, b.real(compute, &what)?) {
        (Function::Pow, base, Expr::Const(2.0)) => real(Binary::Mul, &base, &base),
        (_, a, b) => Expr::binary(Binary::Math(function), a, b),
    }))
}

impl Lowering<'_> {
    pub(super) fn pointwise(
        &mut self,
        function: Pointwise,
        a: View,
        b: Option<View>,
    ) -> Result<View> {
        let compute = self.compute;
        let repeats = match function {
            Pointwise::Abs => !matches!(a.element, Value::Real(_) | Value::Whole(..)),
            Pointwise::Math(Function::Exp) => a.element.is_complex(),
            _ => function == Pointwise::Math(Function::Pow),
        };
        let mut a = if repeats { self.small(a)? } else { a };
        if let (Pointwise::Abs, Value::Whole(x, n)) = (function, &a.element) {
            let n = self.small(View { axes: a.axes.clone(), element: Value::Int(n.clone()) })?;
            a.element =
                Value::Whole(x.clone(), n.element.as_integer().cloned().unwrap_or(typed::index(0)));
        }
        match b {
            None => a.map(|value| unary(function, value, compute)),
            Some(b) => psi::pointwise(&self.axes, [a, b], |both| binary(function, both, compute)),
        }
    }

    /// The operands of an operator, which writes each part several times if one of them is complex.
    pub(super) fn for_complex(&mut self, [a, b]: [View; 2]) -> Result<[View; 2]> {
        match a.element.is_complex() || b.element.is_complex() {
            true => Ok([self.small(a)?, self.small(b)?]),
            false => Ok([a, b]),
        }
    }
}
