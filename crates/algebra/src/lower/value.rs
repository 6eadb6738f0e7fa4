//! Expressions to views.

use super::typed::{index, int};
use super::view::View;
use super::{Lowering, Value, psi};
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, Expr, IntOp};
use crate::index::Index;
use crate::integer::Integers;
use crate::limits::{self, with_stack};
use crate::syntax::{Kind, Node};

impl Lowering<'_> {
    pub(super) fn value(&mut self, node: &Node) -> Result<View> {
        self.nodes += 1;
        if self.nodes > 2 * limits::NODES {
            let message = format!(
                "with its calls written out, the kernel has more operations and operands than the limit of {}",
                2 * limits::NODES
            );
            return Err(Error::at(node.span, message).with_hint("repeat a call with `for`"));
        }
        with_stack(|| match &node.kind {
            Kind::Number(number) => Ok(
                match number.integer.filter(|n| {
                    *n < i64::MAX
                        || self.source.quote(node.span).starts_with("0x")
                        || self.source.quote(node.span) == n.to_string()
                }) {
                    Some(whole) => Value::Whole(Expr::Const(number.value), index(whole)).into(),
                    None => Value::Real(Expr::Const(number.value)).into(),
                },
            ),
            Kind::Name(name) => self.name(name, node.span),
            Kind::Read(array, subscripts) => self.read(array, subscripts, node.span),
            Kind::Call(name, arguments) => self.call(name, arguments),
            Kind::Negate(operand)
                if self.source.quote(operand.span) == i64::MIN.unsigned_abs().to_string() =>
            {
                Ok(Value::of_index(i64::MIN.into()).into())
            }
            Kind::Negate(operand) => self.value(operand)?.map(Value::negate),
            Kind::Arithmetic(op, operands) => self.arithmetic(*op, operands),
            Kind::Integer(IntOp::Mod | IntOp::Div, _) if self.is_affine(node) => {
                self.index(node).map(|index| self.convert(&index))
            }
            Kind::Integer(op, operands) => self.on_integers(*op, operands),
            Kind::Compare(..) | Kind::And(_) | Kind::Or(_) | Kind::Not(_) => self.truth(node),
            Kind::Else(operands) => self.read_or(&operands[0], &operands[1]),
            Kind::Fold(fold) => self.written_fold(fold),
            Kind::List(_) | Kind::Operator(_) => Err(not_a_value(node)),
        })
        .map_err(|error| error.or_at(node.span))
    }

    /// Whether a bare name means an array. An index hides all else of its name. Of a size and an array
    /// with one name, the size is meant where indices are in scope, since a scalar must stand there.
    pub(super) fn means_array(&self, name: &str) -> bool {
        let is_own = self.calls.is_empty() || self.env.sizes.contains_key(name);
        let size = self.scope.len() > self.env.frame && is_own && self.size(name).is_some();
        let array = self.env.named.get(name).is_some_and(|array| array.ranges.is_empty() || !size);
        array && self.integer(name).is_none()
    }

    fn name(&mut self, name: &str, span: Span) -> Result<View> {
        if self.means_array(name) {
            return self.read(&crate::syntax::Name { text: name.into(), span }, &[], span);
        }
        if name == "inf" && !self.is_integer(name) {
            return Ok(Value::Real(Expr::Const(f64::INFINITY)).into());
        }
        Ok(self.convert(&self.lookup(name, span)?))
    }

    /// An integer as a value.
    pub(super) fn convert(&self, index: &Index) -> View {
        Value::of_index(index.simplify(&self.axes.vars)).into()
    }

    fn arithmetic(&mut self, op: Binary, [a, b]: &[Node; 2]) -> Result<View> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        if op == Binary::Div
            && self.in_subscript
            && a.element.as_integer().and(b.element.as_integer()).is_some()
        {
            return self.integer_operator(IntOp::Div, a, b);
        }
        self.combine(op, a, b)
    }

    pub(super) fn combine(&mut self, op: Binary, a: View, b: View) -> Result<View> {
        let operands = if matches!(op, Binary::Mul | Binary::Div) {
            self.for_complex([a, b])?
        } else {
            [a, b]
        };
        psi::pointwise(&self.axes, operands, |[a, b]| a.arithmetic(op, b, self.compute))
    }

    fn on_integers(&mut self, op: IntOp, [a, b]: &[Node; 2]) -> Result<View> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        self.integer_operator(op, a, b)
    }

    fn integer_operator(&self, op: IntOp, a: View, b: View) -> Result<View> {
        psi::pointwise(&self.axes, [a, b], |[a, b]| {
            let Some((a, b)) = a.as_integer().zip(b.as_integer()) else {
                let hint = match op {
                    IntOp::Xor => "there is no power operator: write `x * x`, or `pow(x, y)`",
                    IntOp::Div | IntOp::Mod => {
                        "for reals, write `floor(x / y)` or `x - y * floor(x / y)`"
                    }
                    IntOp::And | IntOp::Or => {
                        "conditions join with `and` and `or`, and `int(x)` makes an integer"
                    }
                    _ => "`int(x)` makes an integer",
                };
                return Err(
                    Error::new(format!("`{}` needs integers", op.spelling())).with_hint(hint)
                );
            };
            Ok(Value::Int(int(op, a.clone(), b.clone())))
        })
    }
}

fn not_a_value(node: &Node) -> Error {
    let (what, hint) = match node.kind {
        Kind::List(_) => ("a list", "a list gives the shape, index or counts of an MoA operator"),
        _ => ("an operator", "its operands are missing"),
    };
    Error::at(node.span, format!("{what} is not a value")).with_hint(hint)
}
