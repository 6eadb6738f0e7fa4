//! The expressions of Fortran.

use super::Procedure;
use super::array::Array;
use super::declare::of_kind;
use super::names::Symbol;
use super::tree::Node;
use crate::error::Result;
use crate::form::{Expr, Op, Type};
use crate::read::Value;

fn operator(word: &str) -> Option<Op> {
    Some(match word {
        "+" => Op::Add,
        "-" => Op::Sub,
        "*" => Op::Mul,
        "/" => Op::Div,
        "<" | ".lt." => Op::Less,
        "<=" | ".le." => Op::AtMost,
        ">" | ".gt." => Op::Greater,
        ">=" | ".ge." => Op::AtLeast,
        "==" | ".eq." | ".eqv." => Op::Equal,
        "/=" | ".ne." | ".neqv." => Op::Unequal,
        ".and." => Op::And,
        ".or." => Op::Or,
        _ => return None,
    })
}

impl<'a> Procedure<'a> {
    pub(super) fn scalar(&mut self, node: Node<'a>) -> Result<Value> {
        let array = self.array(node)?;
        if array.shape.is_empty() {
            Ok(array.element)
        } else {
            Err(self
                .out
                .refuse(format!("`{}` is an array, where one value is needed", node.text())))
        }
    }

    /// An integer as it is now.
    pub(super) fn index(&mut self, node: Node<'a>) -> Result<Expr> {
        match self.scalar(node)? {
            value if !value.ty.is_integer() => {
                Err(self.out.refuse(format!("`{}` is no integer", node.text())))
            }
            // What depends on the counters of a `forall` has no value before that.
            value if value.expr.has_counter() || !value.expr.has_data() => Ok(value.expr),
            value => self.out.index("bound", value.expr),
        }
    }

    pub(super) fn constant(&mut self, node: Node<'a>) -> Result<i64> {
        self.scalar(node)?
            .expr
            .as_int()
            .ok_or_else(|| self.out.refuse(format!("`{}` is not a constant integer", node.text())))
    }

    pub(super) fn array(&mut self, node: Node<'a>) -> Result<Array> {
        let scalar = |expr, ty| Ok(Array::scalar(Value::new(expr, ty)));
        match node.kind() {
            "parenthesized_expression" => {
                let [inner] = node.split()?;
                self.array(inner)
            }
            "identifier" => {
                let variable = self.variable(node.text())?;
                self.section(node.text(), variable, None)
            }
            "number_literal" => self.number(node).map(Array::scalar),
            "boolean_literal" => {
                scalar(Expr::Int(node.word().starts_with(".t").into()), Type::Bool)
            }
            "complex_literal" => {
                let [a, b] = node.split()?;
                let (a, b) = (self.scalar(a)?, self.scalar(b)?);
                let ty = a.ty.max(b.ty).part();
                scalar(
                    Expr::op(
                        Op::Call("complex"),
                        [self.out.convert(a, ty)?.expr, self.out.convert(b, ty)?.expr],
                    ),
                    ty.complex(),
                )
            }
            "array_literal" => self.constructed(node),
            "call_expression" => self.reference(node),
            "unary_expression" | "logical_expression" if !node.fields("argument").is_empty() => {
                let operand = self.array(node.field("argument")?)?;
                Ok(operand.with(match node.field("operator")?.word().as_str() {
                    "+" => operand.element.clone(),
                    "-" => operand.element.clone().negative(),
                    ".not." => {
                        Value::new(Expr::op(Op::Not, [operand.element.clone().truth()]), Type::Bool)
                    }
                    _ => return Err(node.unread()),
                }))
            }
            "math_expression" | "relational_expression" | "logical_expression" => self.binary(node),
            "derived_type_member_expression" => Err(self
                .out
                .refuse("a component of a derived type is not read")
                .hint("pass it as an argument of its own")),
            _ => Err(node.unread()),
        }
    }

    fn binary(&mut self, node: Node<'a>) -> Result<Array> {
        let (word, right) = (node.field("operator")?.word(), node.field("right")?);
        let is_open = right.kind() == "unary_expression"
            && right.field("argument")?.kind() == "math_expression";
        if is_open && node.kind() == "math_expression" && !["+", "-"].contains(&word.as_str()) {
            return Err(self
                .out
                .refuse("a sign follows an operator, and compilers differ on how far it reaches")
                .hint("add brackets"));
        }
        let (mut left, mut right) = (node.field("left")?, self.array(right)?);
        // The parser groups `a**b**c` from the left, and Fortran from the right.
        while word == "**"
            && left.kind() == "math_expression"
            && left.field("operator")?.text() == "**"
        {
            let base = self.array(left.field("right")?)?;
            (left, right) = (
                left.field("left")?,
                self.apply(&word, [base, right])?.ok_or_else(|| node.unread())?,
            );
        }
        let left = self.array(left)?;
        self.apply(&word, [left, right])?.ok_or_else(|| node.unread())
    }

    fn apply(&mut self, word: &str, operands: [Array; 2]) -> Result<Option<Array>> {
        let (frame, values) = self.conform(&operands)?;
        let [a, b] = [0, 1].map(|at| values[at].clone());
        Ok(Some(frame.with(match operator(word) {
            None if word == "**" => self.out.power(a, b)?,
            None => return Ok(None),
            Some(op) if matches!(op, Op::And | Op::Or) || word.ends_with("eqv.") => {
                Value::new(Expr::op(op, [a.truth(), b.truth()]), Type::Bool)
            }
            Some(op) => self.out.binary(op, a, b)?,
        })))
    }

    /// A real with no `d` and no kind is of single precision, whatever it is assigned to.
    fn number(&mut self, node: Node<'a>) -> Result<Value> {
        let text = node.word();
        let digits = text.split('_').next().unwrap_or_default();
        let kind = node.fields("kind").pop().map(|kind| self.constant(kind)).transpose()?;
        let is_whole = digits.bytes().all(|c| c.is_ascii_digit());
        let ty = of_kind(
            if is_whole { "integer" } else { "real" },
            kind.unwrap_or(if digits.contains('d') { 8 } else { 4 }),
        );
        let value = match ty {
            Some(Type::F32) => digits.parse::<f32>().ok().map(|it| Expr::real(it.into())),
            Some(Type::F64) => digits.replace('d', "e").parse().ok().map(Expr::real),
            _ => digits.parse().ok().map(Expr::Int),
        };
        value
            .zip(ty)
            .map(|(value, ty)| Value::new(value, ty))
            .ok_or_else(|| self.out.refuse(format!("the number `{}` is not read", node.text())))
    }

    /// `name(…)`: an element, a section or a call.
    fn reference(&mut self, node: Node<'a>) -> Result<Array> {
        let [name, list] = node.split()?;
        if name.kind() != "identifier" {
            return self.array(name).and(Err(node.unread()));
        }
        let (name, arguments) = (name.text(), list.parts());
        // A function's type may be declared as a scalar's is.
        let is_scalar = |it: &super::names::Entity| it.shape.is_none();
        let symbol = match self.scopes[self.scope]
            .entities
            .get(&name.to_ascii_lowercase())
            .is_some_and(is_scalar)
        {
            true => self.scopes[self.scope].symbols.get(&name.to_ascii_lowercase()).cloned(),
            false => self.symbol(name)?,
        };
        match symbol {
            Some(Symbol::Variable(variable)) if !variable.bounds.is_empty() => {
                self.section(name, variable, Some(arguments))
            }
            Some(Symbol::Formula(definition, scope)) => {
                self.formula(name, definition, scope, &arguments)
            }
            other => self
                .call(name, other, &arguments)?
                .ok_or_else(|| self.out.refuse(format!("`{name}` gives no value"))),
        }
    }
}
