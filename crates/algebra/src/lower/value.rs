//! Expressions to views.

use super::view::View;
use super::{Lowering, psi};
use crate::dnf::{Fold, FoldAxis, FoldOp, Order};
use crate::error::{Error, Result, Span};
use crate::expr::{Binary, Expr, Unary};
use crate::index::Index;
use crate::integer::Integers;
use crate::syntax::{Folding, Kind, Node};

impl Lowering<'_> {
    pub(super) fn value(&mut self, node: &Node) -> Result<View> {
        match &node.kind {
            Kind::Number(number) => Ok(Expr::Const(number.value).into()),
            Kind::Name(name) => self.name(name, node.span),
            Kind::Read(array, subscripts) => {
                self.read(array, subscripts, node.span).map(View::from)
            }
            Kind::Call(name, arguments) => self.call(name, arguments),
            Kind::Negate(operand) => self.value(operand).map(negate),
            Kind::Arithmetic(op, operands) => self.arithmetic(*op, operands),
            Kind::Remainder(_) => self.index(node).map(|index| self.convert(&index)),
            Kind::Else(operands) => self.read_or(&operands[0], &operands[1]),
            Kind::Fold(fold) => self.written_fold(fold),
            Kind::List(_) | Kind::Operator(_) | Kind::Compare(..) => Err(not_a_value(node)),
        }
        .map_err(|error| error.or_at(node.span))
    }

    /// Whether a bare name means an array. An index hides all else of its name. Of a size and an array
    /// with one name, the size is meant where indices are in scope, since a scalar must stand there.
    pub(super) fn means_array(&self, name: &str) -> bool {
        let size = !self.scope.is_empty() && self.sizes.get(name).is_some();
        let array = self.named.get(name).is_some_and(|array| array.ranges.is_empty() || !size);
        array && self.integer(name).is_none()
    }

    fn name(&mut self, name: &str, span: Span) -> Result<View> {
        if self.means_array(name) {
            return self.whole(name, span);
        }
        match self.lookup(name, span) {
            Err(_) if name == "inf" => Ok(Expr::Const(f64::INFINITY).into()),
            index => Ok(self.convert(&index?)),
        }
    }

    /// An integer as a value.
    pub(super) fn convert(&self, index: &Index) -> View {
        let index = index.simplify(&self.axes.vars);
        index.as_constant().map_or(Expr::Index(index), |n| Expr::Const(n as f64)).into()
    }

    fn arithmetic(&mut self, op: Binary, [a, b]: &[Node; 2]) -> Result<View> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        self.combine(op, a, b)
    }

    pub(super) fn combine(&self, op: Binary, a: View, b: View) -> Result<View> {
        psi::pointwise(&self.axes, [a, b], |x| Expr::Binary(op, Box::new(x)))
    }

    fn written_fold(&mut self, fold: &Folding) -> Result<View> {
        let (axes, term) = self.scoped(|this| -> Result<_> {
            Ok((this.bind(&fold.indices, &fold.term)?, this.value(&fold.term)?))
        })?;
        self.fold(fold.op, fold.serial, axes, term)
    }

    /// The fold of `term` over `axes`.
    pub(super) fn fold(
        &mut self,
        op: FoldOp,
        pinned: bool,
        axes: Vec<FoldAxis>,
        term: View,
    ) -> Result<View> {
        let step = op.step(term.element);
        let fold =
            Fold { op, axes, step, order: if pinned { Order::PINNED } else { Order::SERIAL } };
        self.hoist(Some(fold), View { axes: term.axes, element: Expr::Acc })
    }
}

fn negate(view: View) -> View {
    let element = match view.element {
        Expr::Const(value) => Expr::Const(-value),
        element => Expr::Unary(Unary::Neg, Box::new(element)),
    };
    View { element, ..view }
}

fn not_a_value(node: &Node) -> Error {
    let (what, hint) = match node.kind {
        Kind::List(_) => ("a list", "a list gives the shape, index or counts of an MoA operator"),
        Kind::Compare(..) => ("a comparison", "write `where(a < b, 1, 0)`"),
        _ => ("an operator", "its operands are missing"),
    };
    Error::at(node.span, format!("{what} is not a value")).with_hint(hint)
}
