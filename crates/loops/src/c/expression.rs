//! The expressions of C. What they assign becomes statements before the one that has them.

use lang_c::ast::*;
use lang_c::span::Node;

use super::pointer::{Pointer, product};
use super::unit::as_name;
use super::{Function, Symbol};
use crate::error::Result;
use crate::form::{Expr, Id, Kind, Op, Stmt, Type};
use crate::read::{Reader, Value, common};

/// What an expression stands for.
#[derive(Clone)]
pub enum Operand {
    Value(Value),
    /// One that can be assigned.
    Element(Id, Vec<Expr>),
    Pointer(Pointer),
    PointerVariable(usize),
    /// What `malloc` gives.
    Memory {
        bytes: Expr,
        is_zeroed: bool,
    },
    Null,
    Nothing,
}

/// The operation of an operator, and whether it assigns.
pub fn operator(operator: &BinaryOperator) -> (Option<Op>, bool) {
    use BinaryOperator::*;
    let table = [
        (Op::Mul, Multiply, AssignMultiply),
        (Op::Div, Divide, AssignDivide),
        (Op::Rem, Modulo, AssignModulo),
        (Op::Add, Plus, AssignPlus),
        (Op::Sub, Minus, AssignMinus),
        (Op::Shl, ShiftLeft, AssignShiftLeft),
        (Op::Shr, ShiftRight, AssignShiftRight),
        (Op::BitAnd, BitwiseAnd, AssignBitwiseAnd),
        (Op::BitXor, BitwiseXor, AssignBitwiseXor),
        (Op::BitOr, BitwiseOr, AssignBitwiseOr),
    ];
    let op = match operator {
        Less => Op::Less,
        Greater => Op::Greater,
        LessOrEqual => Op::AtMost,
        GreaterOrEqual => Op::AtLeast,
        Equals => Op::Equal,
        NotEquals => Op::Unequal,
        LogicalAnd => Op::And,
        LogicalOr => Op::Or,
        _ => {
            let row =
                table.iter().find(|(_, plain, assigning)| [plain, assigning].contains(&operator));
            return row.map_or((None, *operator == Assign), |(op, _, assigning)| {
                (Some(*op), operator == assigning)
            });
        }
    };
    (Some(op), false)
}

fn whole(value: i64) -> Value {
    Value::new(value.into(), Type::I32)
}

impl<'a> Function<'a> {
    pub(super) fn value(&mut self, node: &'a Node<Expression>) -> Result<Value> {
        let operand = self.operand(node)?;
        self.read(operand)
    }

    pub(super) fn integer(&mut self, node: &'a Node<Expression>) -> Result<Expr> {
        match self.value(node)? {
            value if value.ty.is_integer() => Ok(value.expr.unwrapped()),
            _ => Err(self.out.refuse("a subscript or a length is an integer")),
        }
    }

    pub(super) fn test(&mut self, node: &'a Node<Expression>) -> Result<Expr> {
        match self.operand(node)? {
            pointer @ (Operand::Pointer(_) | Operand::PointerVariable(_)) => {
                self.require_not_null(pointer).map(|()| 1.into())
            }
            other => Ok(self.read(other)?.truth()),
        }
    }

    pub(super) fn read(&self, operand: Operand) -> Result<Value> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Element(id, subscripts) => {
                let (variable, element) = (&self.out.nest[id], Expr::Read(id, subscripts));
                let is_signed_in_store = variable.ty == Type::U32 && variable.kind != Kind::Local;
                Ok(Value::new(
                    if is_signed_in_store {
                        Expr::op(Op::Wrap(Type::U32), [element])
                    } else {
                        element
                    },
                    variable.ty,
                ))
            }
            Operand::Nothing => Err(self.out.refuse("this has no value")),
            _ => Err(self
                .out
                .refuse("a pointer is used as a number here")
                .hint("count with an integer, and subscript with that")),
        }
    }

    pub(super) fn pointer(&self, operand: Operand) -> Result<Pointer> {
        match operand {
            Operand::Pointer(pointer) => Ok(pointer),
            Operand::PointerVariable(at) => self.pointer_in(at),
            _ => Err(self.out.refuse("this is not known to point into an array")),
        }
    }

    pub(super) fn store(&mut self, place: &Operand, value: Operand) -> Result<()> {
        match place {
            Operand::Element(id, subscripts) => {
                let value = self.read(value)?;
                self.out.assign(*id, subscripts.clone(), value)
            }
            Operand::PointerVariable(at) => self.point(*at, value),
            _ => Err(self
                .out
                .refuse("this cannot be assigned in a kernel")
                .hint("pointers and integers of the file, and pointers to rows, stay as they are")),
        }
    }

    /// What `read` gives, with none of the statements that it takes.
    pub(super) fn unevaluated<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Ok(self.apart(read)?.1)
    }

    pub(super) fn operand(&mut self, node: &'a Node<Expression>) -> Result<Operand> {
        Ok(match &node.node {
            Expression::Identifier(name) => match self.symbol(&name.node.name)? {
                Symbol::Constant(value) => Operand::Value(value),
                Symbol::Scalar(id) => Operand::Element(id, Vec::new()),
                Symbol::Array(pointer) => Operand::Pointer(pointer),
                Symbol::Pointer(at) => Operand::PointerVariable(at),
                Symbol::Type(_) => return Err(self.out.refuse("a type is no value")),
            },
            Expression::Constant(constant) => Operand::Value(
                literal(&constant.node)
                    .ok_or_else(|| self.out.refuse("this constant is not read"))?,
            ),
            Expression::Call(call) => self.call(&call.node)?,
            Expression::UnaryOperator(it) => self.unary(&it.node)?,
            Expression::BinaryOperator(it) => self.binary(&it.node)?,
            Expression::Cast(it) => self.cast(&it.node)?,
            Expression::Conditional(it) => {
                let test = self.test(&it.node.condition)?;
                let (then, otherwise) = (&it.node.then_expression, &it.node.else_expression);
                let branches = [
                    self.apart(|this| this.value(then))?,
                    self.apart(|this| this.value(otherwise))?,
                ];
                Operand::Value(self.either(test, branches)?)
            }
            Expression::Comma(all) => {
                all.iter().try_fold(Operand::Nothing, |_, next| self.operand(next))?
            }
            Expression::SizeOfTy(of) => {
                let ty = self.type_name(&of.node.0.node)?;
                Operand::Value(Value::new(self.bytes_of(&ty)?, Type::U64))
            }
            Expression::SizeOfVal(of) => {
                Operand::Value(Value::new(self.bytes_in(&of.node.0)?, Type::U64))
            }
            Expression::Statement(block) => self.value_of_block(block)?,
            Expression::Member(_) => {
                return Err(self
                    .out
                    .refuse("a member of a struct is not read")
                    .hint("pass it as a parameter of its own"));
            }
            _ => return Err(self.out.refuse("this kind of expression is not read")),
        })
    }

    fn bytes_in(&mut self, node: &'a Node<Expression>) -> Result<Expr> {
        // `p = malloc(n * sizeof *p)` asks before the pointer has a value.
        if let Expression::UnaryOperator(it) = &node.node
            && let (UnaryOperator::Indirection, Some(name)) =
                (&it.node.operator.node, as_name(&it.node.operand.node))
            && let Symbol::Pointer(at) = self.symbol(name)?
        {
            return Ok(self.bytes_behind(at));
        }
        Ok(match self.unevaluated(|this| this.operand(node))? {
            Operand::Pointer(pointer @ Pointer { length: Some(_), .. }) => {
                product(self.rows_of(&pointer)?.into_iter().chain(pointer.length))
                    * self.out.nest[pointer.array].ty.bytes()
            }
            Operand::Pointer(_) | Operand::PointerVariable(_) => (size_of::<usize>() as i64).into(),
            other => self.read(other)?.ty.bytes().into(),
        })
    }

    /// One of two values, each of which comes with the statements that it takes.
    fn either(&mut self, test: Expr, [then, otherwise]: [(Vec<Stmt>, Value); 2]) -> Result<Value> {
        if then.0.is_empty() && otherwise.0.is_empty() {
            return self.out.select(test, then.1, otherwise.1);
        }
        let ty = common(then.1.ty, otherwise.1.ty);
        let id = self.out.local("choice", ty);
        let branch = |(statements, value): (Vec<Stmt>, Value)| {
            move |this: &mut Self| {
                this.out.extend(statements);
                this.out.assign(id, Vec::new(), value)
            }
        };
        self.choose(test, branch(then), branch(otherwise))?;
        Ok(Value::new(Expr::scalar(id), ty))
    }

    fn cast(&mut self, cast: &'a CastExpression) -> Result<Operand> {
        let (ty, operand) =
            (self.type_name(&cast.type_name.node)?, self.operand(&cast.expression)?);
        Ok(match (ty.base, ty.levels.split_first(), operand) {
            (None, None, _) => Operand::Nothing,
            (Some(base), None, operand) => {
                Operand::Value(self.out.cast(self.read(operand)?, base)?)
            }
            (_, _, Operand::Null | Operand::Value(Value { expr: Expr::Int(0), .. })) => {
                Operand::Null
            }
            (None, _, operand) | (_, _, operand @ Operand::Memory { .. }) => operand,
            (Some(base), Some((_, inner)), operand) => {
                let rows = self.extents_of(inner)?;
                Operand::Pointer(self.retyped(self.pointer(operand)?, base, &rows)?)
            }
        })
    }

    fn unary(&mut self, it: &'a UnaryOperatorExpression) -> Result<Operand> {
        use UnaryOperator::*;
        let operator = &it.operator.node;
        if *operator == Negate {
            return Ok(Operand::Value(Value::new(
                Expr::op(Op::Not, [self.test(&it.operand)?]),
                Type::Bool,
            )));
        }
        let operand = self.operand(&it.operand)?;
        Ok(match (operator, operand) {
            (Address, Operand::Element(id, subscripts)) => {
                Operand::Pointer(self.address(id, subscripts))
            }
            (Address, _) => {
                return Err(self
                    .out
                    .refuse("only the address of an element or of a scalar is read"));
            }
            (Indirection, operand) => self.target(self.pointer(operand)?),
            (Minus, operand) => Operand::Value(self.read(operand)?.negative()),
            (Complement, operand) => {
                let value = self.read(operand)?;
                let ones =
                    self.out.convert(whole(-1), common(value.ty, Type::I32).min(Type::U64))?;
                Operand::Value(self.out.binary(Op::BitXor, value, ones)?)
            }
            (PreIncrement | PreDecrement | PostIncrement | PostDecrement, place) => {
                let op = if matches!(operator, PreIncrement | PostIncrement) {
                    Op::Add
                } else {
                    Op::Sub
                };
                let old = matches!(operator, PostIncrement | PostDecrement)
                    .then(|| self.captured(place.clone()))
                    .transpose()?;
                let new = self.combine(op, place.clone(), Operand::Value(whole(1)))?;
                self.store(&place, new)?;
                old.unwrap_or(place)
            }
            (_, operand) => Operand::Value(self.read(operand)?),
        })
    }

    /// An operand as it is now.
    pub(super) fn captured(&mut self, operand: Operand) -> Result<Operand> {
        Ok(match operand {
            Operand::Value(_) | Operand::Element(..) => {
                Operand::Value(self.out.capture("value", self.read(operand)?)?)
            }
            Operand::Pointer(_) | Operand::PointerVariable(_) => {
                let pointer = self.pointer(operand)?;
                let subscripts = pointer
                    .subscripts
                    .iter()
                    .map(|it| self.out.index("at", it.clone()))
                    .collect::<Result<_>>()?;
                Operand::Pointer(Pointer { subscripts, ..pointer })
            }
            other => other,
        })
    }

    fn binary(&mut self, it: &'a BinaryOperatorExpression) -> Result<Operand> {
        let (op, assigns) = operator(&it.operator.node);
        if let Some(op @ (Op::And | Op::Or)) = op {
            let (first, (statements, second)) =
                (self.test(&it.lhs)?, self.apart(|this| this.test(&it.rhs))?);
            if statements.is_empty() {
                return Ok(Operand::Value(Value::new(Expr::op(op, [first, second]), Type::Bool)));
            }
            let (open, decided) = (
                (statements, Value::new(second, Type::Bool)),
                (Vec::new(), whole((op == Op::Or).into())),
            );
            return self
                .either(first, if op == Op::And { [open, decided] } else { [decided, open] })
                .map(Operand::Value);
        }
        let (left, right) = (self.operand(&it.lhs)?, self.operand(&it.rhs)?);
        match (op, assigns) {
            (None, false) => {
                let pointer = self.combine(Op::Add, left, right)?;
                Ok(self.target(self.pointer(pointer)?))
            }
            (Some(op), false) => self.combine(op, left, right),
            (op, true) => {
                let value =
                    op.map_or(Ok(right.clone()), |op| self.combine(op, left.clone(), right))?;
                let Operand::Element(id, _) = left else {
                    return self.store(&left, value).map(|()| left);
                };
                let value =
                    Operand::Value(self.out.convert(self.read(value)?, self.out.nest[id].ty)?);
                // Its value is what it stores. The copy goes unless something reads it.
                let copy = self.captured(value.clone())?;
                self.store(&left, value).map(|()| copy)
            }
        }
    }

    fn combine(&mut self, op: Op, left: Operand, right: Operand) -> Result<Operand> {
        let points = |it: &Operand| matches!(it, Operand::Pointer(_) | Operand::PointerVariable(_));
        let is_null = |it: &Operand| {
            matches!(it, Operand::Null | Operand::Value(Value { expr: Expr::Int(0), .. }))
        };
        let (left, right) =
            if points(&right) && op != Op::Sub { (right, left) } else { (left, right) };
        Ok(match op {
            Op::Add | Op::Sub if points(&left) => {
                let by = Some(self.read(right)?)
                    .filter(|it| it.ty.is_integer())
                    .ok_or_else(|| self.out.refuse("a subscript is an integer"))?;
                Operand::Pointer(
                    self.moved(
                        self.pointer(left)?,
                        if op == Op::Sub { -by.expr } else { by.expr },
                    )?,
                )
            }

            Op::Equal | Op::Unequal if points(&left) && is_null(&right) => Operand::Value(
                self.require_not_null(left).map(|()| whole((op == Op::Unequal).into()))?,
            ),
            _ => Operand::Value(self.out.binary(op, self.read(left)?, self.read(right)?)?),
        })
    }
}

fn literal(constant: &Constant) -> Option<Value> {
    match constant {
        Constant::Integer(Integer { base, number, suffix }) => {
            let radix = match base {
                IntegerBase::Decimal => 10,
                IntegerBase::Octal => 8,
                IntegerBase::Hexadecimal => 16,
                IntegerBase::Binary => 2,
            };
            let value = i64::from_str_radix(number, radix).ok().filter(|_| !suffix.imaginary)?;
            let is_int = suffix.size == IntegerSize::Int;
            let ty = match suffix.unsigned {
                false if is_int && i32::try_from(value).is_ok() => Type::I32,
                is_unsigned
                    if is_int && (is_unsigned || radix != 10) && u32::try_from(value).is_ok() =>
                {
                    Type::U32
                }
                true => Type::U64,
                false => Type::I64,
            };
            Some(Value::new(value.into(), ty))
        }
        Constant::Float(Float { base, number, suffix }) => {
            let ty = if suffix.format == FloatFormat::Float { Type::F32 } else { Type::F64 };
            let value = match (base, ty) {
                (FloatBase::Hexadecimal, _) => hexadecimal(number)?,
                (_, Type::F32) => number.parse::<f32>().ok()?.into(),
                _ => number.parse().ok()?,
            };
            let real = Value::rounded(Expr::real(value), ty);
            Some(if suffix.imaginary {
                Value::new(
                    Expr::op(Op::Call("complex"), [Expr::real(0.0), real.expr]),
                    ty.complex(),
                )
            } else {
                real
            })
        }
        Constant::Character(text) => match text.as_bytes() {
            [b'\'', plain, b'\''] => Some(whole((*plain).into())),
            br"'\0'" => Some(whole(0)),
            br"'\n'" => Some(whole(b'\n'.into())),
            _ => None,
        },
    }
}

/// The value of digits such as `1.8p3`.
fn hexadecimal(number: &str) -> Option<f64> {
    let (digits, exponent) = number.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(4 * fraction.len() as i32)?;
    let significand = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()? as f64;
    Some(significand * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
