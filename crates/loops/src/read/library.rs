//! The functions of `math.h`, in those of the kernel language. Fortran's intrinsics have the same meanings.

use std::f64::consts::{LOG2_E, LOG10_E};

use rhocast_algebra::math::Function;

use super::{Builder, Value};
use crate::error::Result;
use crate::form::{Expr, Op, Type};

/// The powers up to this are products, as compilers make them.
const GREATEST_PRODUCT: i64 = 16;

fn call(name: &'static str, x: &Expr) -> Expr {
    Expr::op(Op::Call(name), [x.clone()])
}

fn call2(name: &'static str, x: Expr, y: Expr) -> Expr {
    Expr::op(Op::Call(name), [x, y])
}

fn number(value: f64) -> Expr {
    Expr::real(value)
}

fn less(a: Expr, b: f64) -> Expr {
    Expr::op(Op::Less, [a, number(b)])
}

/// `size`, which is not negative, with the sign of `x`. The reciprocal tells −0 from 0.
fn signed(size: Expr, x: &Expr) -> Expr {
    let is_negative = Expr::op(Op::Or, [less(x.clone(), 0.0), less(number(1.0) / x.clone(), 0.0)]);
    size * Expr::select(is_negative, number(-1.0), number(1.0))
}

/// Each formula keeps its relative error small near the function's zeros.
fn unary(name: &str, x: &Expr) -> Option<Expr> {
    let (own, size, one) = (|| x.clone(), || call("abs", x), || number(1.0));
    let cosine = || call("sqrt", &((one() - own()) * (one() + own())));
    let cosh = || (call("exp", x) + call("exp", &-own())) * number(0.5);
    let whole = || call("floor", &size());
    Some(match name {
        "fabs" => size(),
        "sqrt" => call("sqrt", x),
        "tan" => call("sin", x) / call("cos", x),
        "atan" => call2("atan2", own(), one()),
        "asin" => call2("atan2", own(), cosine()),
        "acos" => call2("atan2", cosine(), own()),
        "cosh" => cosh(),
        "sinh" => call("tanh", x) * cosh(),
        "exp2" => call2("pow", number(2.0), own()),
        "log2" | "log10" => {
            // A logarithm that is a whole number must come out as one, since it is often truncated.
            let (base, factor) = if name == "log2" { (2.0, LOG2_E) } else { (10.0, LOG10_E) };
            let near = call("log", x) * number(factor);
            let whole = call("floor", &(near.clone() + number(0.5)));
            let is_power = Expr::op(Op::Equal, [call2("pow", number(base), whole.clone()), own()]);
            Expr::select(is_power, whole, near)
        }
        "log1p" => {
            let kept = (one() + own()) - one();
            let is_lost = Expr::op(Op::Equal, [kept.clone(), number(0.0)]);
            Expr::select(is_lost, own(), call("log", &(one() + own())) * (own() / kept))
        }
        "expm1" => {
            let half = call("tanh", &(own() * number(0.5)));
            let small = number(2.0) * half.clone() / (one() - half);
            Expr::select(less(size(), 0.5), small, call("exp", x) - one())
        }
        "cbrt" => signed(call2("pow", size(), number(1.0 / 3.0)), x),
        "ceil" => -call("floor", &-own()),
        "trunc" => signed(whole(), x),
        "round" => signed(Expr::select(less(size() - whole(), 0.5), whole(), whole() + one()), x),
        _ => {
            let is_shared = ["exp", "log", "tanh", "erf", "sin", "cos", "floor"].contains(&name);
            call(Function::ALL.into_iter().find(|it| is_shared && it.name() == name)?.name(), x)
        }
    })
}

/// The value of a formula whose operands are constants.
fn evaluated(expr: &Expr) -> Option<f64> {
    let Expr::Op(op, operands) = expr else { return expr.as_real() };
    let x: Vec<f64> = operands.iter().map(evaluated).collect::<Option<_>>()?;
    let (a, b) = (x[0], x[x.len() - 1]);
    Some(match op {
        Op::Neg => -a,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Call("abs") => a.abs(),
        Op::Call("sqrt") => a.sqrt(),
        Op::Call(name) => Function::ALL.into_iter().find(|it| it.name() == *name)?.reference2(a, b),
        _ => return None,
    })
}

impl Builder {
    /// The function of `math.h` with this name, for arguments in `ty`, if it is one that is known.
    pub fn mathematics(
        &mut self,
        name: &str,
        arguments: Vec<Value>,
        ty: Type,
    ) -> Result<Option<Value>> {
        let converted = arguments.into_iter().map(|it| self.convert(it, ty).map(|it| it.expr));
        let x: Vec<Expr> = converted.collect::<Result<_>>()?;
        let exact = |op| Ok(Some(Value::new(Expr::op(op, x.clone()), ty)));
        let formula = match (name, &x[..]) {
            ("exp", [z]) if ty.is_complex() => call("exp", z),
            _ if ty.is_complex() => return Ok(None),
            ("fmax", [_, _]) => return exact(Op::MaxNumber),
            ("fmin", [_, _]) => return exact(Op::MinNumber),
            ("pow", [a, b]) => call2("pow", a.clone(), b.clone()),
            ("atan2", [a, b]) => call2("atan2", a.clone(), b.clone()),
            ("hypot", [a, b]) => call("abs", &call2("complex", a.clone(), b.clone())),
            ("copysign", [a, b]) => signed(call("abs", a), b),
            ("fdim", [a, b]) => Expr::op(Op::Max, [a.clone() - b.clone(), number(0.0)]),
            ("fma", [a, b, c]) => a.clone() * b.clone() + c.clone(),
            // Any other quotient may round up to a whole number, and the remainder be off by the divisor.
            ("fmod", [a, b @ Expr::Real(bits)])
                if bits.trailing_zeros() >= f64::MANTISSA_DIGITS - 1 =>
            {
                let times = unary("trunc", &(a.clone() / b.clone())).expect("it is in the list");
                a.clone() - times * b.clone()
            }
            (_, [x]) => match unary(name, x) {
                Some(formula) => formula,
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let formula = evaluated(&formula).map_or(formula, number);
        self.bounded(Value::rounded(formula, ty)).map(Some)
    }

    /// Fortran's `**`.
    pub fn power(&mut self, base: Value, exponent: Value) -> Result<Value> {
        let is_whole = base.ty.is_integer() && exponent.ty.is_integer();
        let count = exponent.expr.clone();
        let power = match (base.expr.as_int(), exponent.expr.as_int()) {
            (Some(a), Some(n @ 0..64)) => {
                a.checked_pow(n as u32).map(|it| Value::new(it.into(), base.ty))
            }
            (_, Some(n @ 0..=GREATEST_PRODUCT)) => Some(self.product(&base, n)?),
            (_, Some(n)) if (-GREATEST_PRODUCT..0).contains(&n) && !is_whole => {
                let product = self.product(&base, -n)?;
                Some(self.binary(Op::Div, Value::new(1.into(), Type::I32), product)?)
            }
            (Some(-1), _) if is_whole => {
                Some(Value::new(Expr::Int(1) - Expr::op(Op::Mod, [count, 2.into()]) * 2, base.ty))
            }
            (Some(2), _) if is_whole => {
                let is_negative = Expr::op(Op::Less, [count.clone(), 0.into()]);
                let shifted = Expr::op(Op::Shl, [1.into(), count]);
                Some(Value::new(Expr::select(is_negative, 0.into(), shifted), base.ty))
            }
            _ if is_whole => None,
            _ => {
                let ty = base.ty.max(exponent.ty);
                self.mathematics("pow", vec![base, exponent], ty)?
            }
        };
        power.ok_or_else(|| {
            self.refuse("this power is not read").hint(format!(
                "an integer or a complex number takes a constant exponent from 0 to {GREATEST_PRODUCT}"
            ))
        })
    }

    /// `base` to the power `n`, by squaring.
    fn product(&mut self, base: &Value, n: i64) -> Result<Value> {
        let product = match n {
            0 => self.convert(Value::new(1.into(), Type::I32), base.ty)?,
            1 => base.clone(),
            _ if n % 2 == 1 => {
                let even = self.product(base, n - 1)?;
                self.binary(Op::Mul, even, base.clone())?
            }
            _ => match self.product(base, n / 2)? {
                root if matches!(root.ty, Type::F32 | Type::F64) && !root.expr.is_leaf() => {
                    Value::rounded(call2("pow", root.expr, number(2.0)), root.ty)
                }
                root => self.binary(Op::Mul, root.clone(), root)?,
            },
        };
        self.bounded(product)
    }
}
