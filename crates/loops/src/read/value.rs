//! Values with their types, and the conversions and operators that C and Fortran agree on.

use super::Builder;
use crate::error::Result;
use crate::form::{Expr, Op, Type};

#[derive(Clone, Debug)]
pub struct Value {
    pub expr: Expr,
    pub ty: Type,
}

impl Value {
    pub fn new(expr: Expr, ty: Type) -> Value {
        Value { expr, ty }
    }

    /// What an operation in `ty` gives for an exact result.
    pub fn rounded(expr: Expr, ty: Type) -> Value {
        let expr = match (ty, expr.as_real()) {
            (Type::F32, Some(value)) => Expr::real((value as f32).into()),
            (Type::F32, None) => Expr::op(Op::Single, [expr]),
            _ => expr,
        };
        Value { expr, ty }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr, Expr::Int(_) | Expr::Real(_))
    }

    /// The condition that it is not zero.
    pub fn truth(self) -> Expr {
        match self.expr {
            _ if self.expr.is_condition() => self.expr,
            Expr::Real(bits) => Expr::Int((f64::from_bits(bits) != 0.0).into()),
            other => Expr::op(Op::Unequal, [other, Expr::Int(0)]),
        }
    }

    pub fn negative(self) -> Value {
        match self.ty.max(Type::I32) {
            ty @ (Type::U32 | Type::U64) => Value::new(Expr::op(Op::Wrap(ty), [-self.expr]), ty),
            ty => Value::new(-self.expr, ty),
        }
    }
}

/// The type in which an operator takes two values.
pub fn common(a: Type, b: Type) -> Type {
    match a.max(b) {
        Type::C64 if a.min(b) == Type::F64 => Type::C128,
        ty => ty.max(Type::I32),
    }
}

impl Builder {
    pub fn convert(&mut self, value: Value, ty: Type) -> Result<Value> {
        let from = value.ty;
        let holds_all = match (from.is_unsigned(), ty.is_unsigned()) {
            (false, true) => false,
            // An unsigned integer of 64 bits is taken to be below 2⁶³. Arithmetic that may wrap is refused.
            (true, false) => from.bytes() < ty.bytes() || ty == Type::I64,
            _ => from.bytes() <= ty.bytes(),
        };
        let expr = match value.expr {
            expr if from == ty => expr,
            _ if ty == Type::Bool => value.truth(),
            expr if from.is_complex() && !ty.is_complex() => {
                return self
                    .convert(Value::new(Expr::op(Op::Call("real"), [expr]), from.part()), ty);
            }
            expr if from.is_complex() => expr,
            _ if ty.is_complex() => Expr::op(
                Op::Call("complex"),
                [self.convert(value, ty.part())?.expr, Expr::real(0.0)],
            ),
            expr if from.is_integer() && ty.is_integer() => match holds_all {
                true => expr,
                false => Expr::op(Op::Wrap(ty), [expr]),
            },
            expr if from.is_integer() => {
                return Ok(Value::rounded(Expr::op(Op::ToReal, [expr]), ty));
            }
            Expr::Real(bits) if ty.is_integer() => Expr::Int(f64::from_bits(bits) as i64),
            expr if ty.is_integer() => Expr::op(Op::Call("int"), [expr]),
            expr => return Ok(Value::rounded(expr, ty)),
        };
        Ok(Value::new(expr, ty))
    }

    /// The same where the source asks for the type, so that f64 is meant.
    pub fn cast(&mut self, value: Value, ty: Type) -> Result<Value> {
        self.nest.is_double |= ty.is_double() && !value.is_constant();
        self.convert(value, ty)
    }

    /// Two values in one type. A real stays real beside a complex number.
    pub fn alike(&mut self, a: Value, b: Value) -> Result<(Expr, Expr, Type)> {
        let ty = common(a.ty, b.ty);
        let mut converted = |value: Value| {
            let own = if ty.is_complex() && !value.ty.is_complex() { ty.part() } else { ty };
            self.convert(value, own).map(|it| it.expr)
        };
        Ok((converted(a)?, converted(b)?, ty))
    }

    pub fn select(&mut self, test: Expr, then: Value, otherwise: Value) -> Result<Value> {
        let ty = common(then.ty, otherwise.ty);
        let (then, otherwise) = (self.convert(then, ty)?, self.convert(otherwise, ty)?);
        Ok(Value::new(Expr::select(test, then.expr, otherwise.expr), ty))
    }

    /// An arithmetic or bitwise operator, or a comparison. `Div` of integers goes towards zero.
    pub fn binary(&mut self, op: Op, a: Value, b: Value) -> Result<Value> {
        use Op::*;
        let shifts = matches!(op, Shl | Shr) && b.ty.is_integer();
        let b = if shifts { Value::new(b.expr, Type::Bool) } else { b };
        let (a, b, ty) = self.alike(a, b)?;
        let compares = matches!(op, Less | AtMost | Greater | AtLeast | Equal | Unequal);
        let suits = match op {
            Add | Sub | Mul | Div | Equal | Unequal => true,
            Min | Max | MinNumber | MaxNumber => !ty.is_complex(),
            _ => ty.is_integer() || (compares && !ty.is_complex()),
        };
        if !suits {
            return Err(self.refuse("this operation does not take operands of these types"));
        }
        if let Some(known) = a.as_real().zip(b.as_real()).and_then(|(a, b)| of_reals(op, a, b)) {
            return Ok(if compares {
                Value::new(known, Type::Bool)
            } else {
                Value::rounded(known, ty)
            });
        }
        // In f32, a constant of f64 could compare the other way, or overflow.
        self.nest.is_double |= [&a, &b].into_iter().filter_map(Expr::as_real).any(|value| {
            let single = value as f32;
            f64::from(single) != value && (compares || !single.is_normal())
        });
        let expr = Expr::op(if op == Div && ty.is_integer() { Quot } else { op }, [a, b]);
        Ok(match (op, ty) {
            _ if compares => Value::new(expr, Type::Bool),
            (Add, Type::U32) | (Sub | Mul | Shl, Type::U32 | Type::U64) | (Shl, Type::I32) => {
                Value::new(Expr::op(Wrap(ty), [expr]), ty)
            }
            (Add | Sub | Mul | Div, _) => Value::rounded(expr, ty),
            _ => Value::new(expr, ty),
        })
    }
}

fn of_reals(op: Op, a: f64, b: f64) -> Option<Expr> {
    let holds = match op {
        Op::Add => return Some(Expr::real(a + b)),
        Op::Sub => return Some(Expr::real(a - b)),
        Op::Mul => return Some(Expr::real(a * b)),
        Op::Div => return Some(Expr::real(a / b)),
        Op::Less => a < b,
        Op::AtMost => a <= b,
        Op::Greater => a > b,
        Op::AtLeast => a >= b,
        Op::Equal => a == b,
        Op::Unequal => a != b,
        _ => return None,
    };
    Some(Expr::Int(holds.into()))
}
