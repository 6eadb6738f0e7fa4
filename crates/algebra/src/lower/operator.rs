//! Calls: which operator a call names, and applying it, to whole arrays or through Ω.

use super::functions::Pointwise;
use super::view::{View, index_sizes};
use super::{Lowering, psi};
use crate::dnf::FoldOp;
use crate::error::{Error, Result, Span};
use crate::expr::Binary;
use crate::index::{Index, indices};
use crate::integer::Integers;

use crate::sizes::{check_rank, length};
use crate::syntax::{Kind, Name, Node};

/// An array whose subscripts have grown to more atoms than this is kept as a stage. Each further
/// `reshape` would multiply them.
const SUBSCRIPT_ATOMS: usize = 48;

/// How each function is called, for hints.
const FORMS: [&str; 35] = [
    "exp(A)",
    "log(A)",
    "sqrt(A)",
    "tanh(A)",
    "erf(A)",
    "abs(A)",
    "sin(A)",
    "cos(A)",
    "floor(A)",
    "single(A)",
    "atan2(Y, X)",
    "pow(X, Y)",
    "int(A)",
    "conj(A)",
    "real(A)",
    "imag(A)",
    "complex(RE, IM)",
    "max(A, B)",
    "min(A, B)",
    "where(a < b, A, B)",
    "psi([i, j], A)",
    "iota(n)",
    "reshape([m, n], A)",
    "ravel(A)",
    "transpose(A)",
    "transpose([1, 0], A)",
    "take(k, A)",
    "drop(k, A)",
    "reverse(A)",
    "rotate(k, A)",
    "cat(A, B)",
    "reduce(+, A)",
    "outer(*, A, B)",
    "inner(+, *, A, B)",
    "omega(reverse, 1, A)",
];

/// An operator with all but its array operands.
enum Operator {
    Pointwise(Pointwise),
    Psi(Vec<Index>),
    Reshape(Vec<i64>),
    Ravel,
    Transpose(Option<Vec<i64>>),
    Take(Vec<i64>),
    Drop(Vec<i64>),
    Reverse,
    Rotate(Vec<Index>),
    Reduce(FoldOp),
    Binary(Binary),
    Cat,
    Outer(Binary),
    Inner(FoldOp, Binary),
    /// With one rank for each operand.
    Omega(Box<Operator>, Vec<usize>),
}

impl Operator {
    fn arity(&self) -> usize {
        match self {
            Operator::Binary(_) | Operator::Cat | Operator::Outer(_) | Operator::Inner(..) => 2,
            Operator::Omega(_, ranks) => ranks.len(),
            Operator::Pointwise(function) => function.arity(),
            _ => 1,
        }
    }
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, name: &Name, arguments: &[Node]) -> Result<View> {
        if self.is_kernel(&name.text) {
            return self.call_for_value(name, arguments);
        }
        let operands = match (name.text.as_str(), arguments) {
            ("where", [condition, x, y]) => return self.choose(condition, x, y),
            ("iota", [n]) => {
                let n = length(self.constant(n)?, n.span)?;
                return psi::iota(&mut self.axes, n);
            }
            ("omega", [_, _, operands @ ..]) => operands.len(),
            ("max" | "min" | "cat" | "outer" | "inner", _) => 2,
            (name, _) => Pointwise::named(name).map_or(1, Pointwise::arity),
        };
        let (parameters, operands) = arguments.split_at(arguments.len().saturating_sub(operands));
        let operator = self.operator(&name.text, name.span, parameters)?;
        if operator.arity() != operands.len() {
            return Err(self.misuse(&name.text, name.span));
        }
        let operands = operands.iter().map(|operand| self.value(operand)).collect::<Result<_>>()?;
        self.apply(&operator, operands)
    }

    fn operator(&self, name: &str, span: Span, parameters: &[Node]) -> Result<Operator> {
        let constants = |node| items(node).iter().map(|n| self.constant(n)).collect::<Result<_>>();
        let integers = |node| items(node).iter().map(|n| self.index(n)).collect::<Result<_>>();
        if let Some(function) = Pointwise::named(name).filter(|_| parameters.is_empty()) {
            return Ok(Operator::Pointwise(function));
        }
        Ok(match (name, parameters) {
            ("max", []) => Operator::Binary(Binary::Max),
            ("min", []) => Operator::Binary(Binary::Min),
            ("psi", [index]) => Operator::Psi(integers(index)?),
            ("reshape", [shape]) => {
                let lengths = items(shape).iter().map(|n| length(self.constant(n)?, n.span));
                Operator::Reshape(lengths.collect::<Result<_>>()?)
            }
            ("ravel", []) => Operator::Ravel,
            ("transpose", []) => Operator::Transpose(None),
            ("transpose", [order]) => Operator::Transpose(Some(constants(order)?)),
            ("take", [counts]) => Operator::Take(constants(counts)?),
            ("drop", [counts]) => Operator::Drop(constants(counts)?),
            ("reverse", []) => Operator::Reverse,
            ("rotate", [counts]) => Operator::Rotate(integers(counts)?),
            ("cat", []) => Operator::Cat,
            ("reduce", [op]) => Operator::Reduce(reducing(op)?),
            ("outer", [op]) => Operator::Outer(combining(op)?),
            ("inner", [fold, op]) => Operator::Inner(reducing(fold)?, combining(op)?),
            ("omega", [op, ranks]) => self.omega_operator(op, ranks)?,
            _ => return Err(self.misuse(name, span)),
        })
    }

    fn omega_operator(&self, op: &Node, ranks: &Node) -> Result<Operator> {
        let inner = match &op.kind {
            Kind::Name(name) => self.operator(name, op.span, &[])?,
            Kind::Call(name, parameters) => self.operator(&name.text, name.span, parameters)?,
            _ => Operator::Binary(combining(op)?),
        };
        let given = items(ranks).iter().map(|n| Ok(usize::try_from(self.constant(n)?).ok()));
        match given.collect::<Result<Option<Vec<usize>>>>()? {
            Some(all) if all.len() == 1 || all.len() == inner.arity() => {
                let ranks = all.into_iter().cycle().take(inner.arity()).collect();
                Ok(Operator::Omega(Box::new(inner), ranks))
            }
            _ => Err(Error::at(ranks.span, "`omega` takes a rank, 0 or more, for each operand")
                .with_hint("write `omega(reverse, 1, A)` or `omega(+, [1,1], A, v)`")),
        }
    }

    fn misuse(&self, name: &str, span: Span) -> Error {
        let callee = |form: &'static str| form.split('(').next().unwrap_or_default();
        let forms: Vec<&str> = FORMS.into_iter().filter(|form| callee(form) == name).collect();
        let (message, hint) = if !forms.is_empty() {
            let hint = format!("write `{}`", forms.join("` or `"));
            (format!("`{name}` has the wrong number of arguments"), hint)
        } else if matches!(name, "sum" | "prod" | "argmax" | "argmin") {
            let hint = format!("write `{name}(i: x[i])`, or use `reduce` on a whole array");
            (format!("`{name}` needs an index"), hint)
        } else if self.env.named.contains_key(name) {
            (format!("`{name}` is an array, not a function"), format!("write `{name}[i]`"))
        } else {
            let mut names = FORMS.map(callee).to_vec();
            names.dedup();
            (format!("unknown function `{name}`"), format!("there are {}", names.join(", ")))
        };
        Error::at(span, message).with_hint(hint)
    }

    fn apply(&mut self, operator: &Operator, mut operands: Vec<View>) -> Result<View> {
        if let Operator::Omega(inner, ranks) = operator {
            return self.omega(inner, ranks, operands);
        }
        let a = operands.remove(0);
        let (axes, compute) = (&mut self.axes, self.compute);
        let result = match operator {
            Operator::Pointwise(function) => self.pointwise(*function, a, operands.pop())?,
            Operator::Psi(index) => {
                self.require_within(index, &a)?;
                psi::psi(&mut self.axes, index, &a)?
            }
            Operator::Reshape(shape) => psi::reshape(axes, shape, &a)?,
            Operator::Ravel => psi::ravel(axes, &a)?,
            Operator::Transpose(order) => psi::transpose(order.as_deref(), a)?,
            Operator::Take(counts) => psi::take(axes, counts, &a)?,
            Operator::Drop(counts) => psi::drop(axes, counts, &a)?,
            Operator::Reverse => psi::reverse(axes, &a)?,
            Operator::Rotate(counts) => psi::rotate(axes, counts, &a)?,
            Operator::Reduce(op) => self.reduce(*op, a)?,
            Operator::Binary(op) => self.combine(*op, a, operands.remove(0))?,
            Operator::Cat => psi::cat(axes, [&a, &operands[0]], compute)?,
            Operator::Outer(op) => {
                let [a, b] = self.for_complex([a, operands.remove(0)])?;
                psi::outer(|a, b| a.arithmetic(*op, b, compute), a, b)?
            }
            Operator::Inner(fold, op) => {
                let [a, b] = self.for_complex([a, operands.remove(0)])?;
                let terms =
                    psi::inner_terms(&self.axes, |a, b| a.arithmetic(*op, b, compute), a, &b)?;
                self.reduce(*fold, terms)?
            }
            Operator::Omega(..) => unreachable!("applied above"),
        };
        check_rank(result.axes.len())?;
        let grown = result.element.parts().flat_map(index_sizes).any(|size| size > SUBSCRIPT_ATOMS);
        if grown { self.hoist(result) } else { Ok(result) }
    }

    /// `i ψ (op reduce A) = op over k of (⟨k⟩ ++ i) ψ A`
    fn reduce(&mut self, op: FoldOp, mut a: View) -> Result<View> {
        psi::leading(&self.axes, &a, 1, "reduce")?;
        let first = self.axes.ranges(&[a.axes.remove(0)]);
        self.fold(op, false, first, a)
    }

    /// `(f ++ i) ψ (op Ω A) = i ψ op(f ψ A)`, where `f` is the frame: the axes before the cells.
    /// Of two frames, the shorter must be the end of the longer.
    fn omega(&mut self, op: &Operator, ranks: &[usize], mut cells: Vec<View>) -> Result<View> {
        let mut frames = Vec::new();
        for (cell, rank) in cells.iter_mut().zip(ranks) {
            let outside = psi::leading(&self.axes, cell, *rank, "omega")?.len() - rank;
            frames.push(cell.axes.drain(..outside).collect::<Vec<_>>());
        }
        let frame = frames.iter().max_by_key(|frame| frame.len()).cloned().unwrap_or_default();
        for (cell, own) in cells.iter_mut().zip(&frames) {
            let shared = &frame[frame.len() - own.len()..];
            if self.axes.shape(own) != self.axes.shape(shared) {
                let (a, b) = (self.axes.shape(&frames[0]), self.axes.shape(&frames[1]));
                return Err(Error::new(format!("`omega` cannot pair the frames {a:?} and {b:?}"))
                    .with_hint("the axes before the sub-arrays must agree, from the last back"));
            }
            cell.element = self.axes.substitute(&cell.element, own, &indices(shared))?;
        }
        let cell = self.scoped(|this| {
            this.axes.ranges(&frame).iter().try_for_each(|axis| this.enter(axis))?;
            this.apply(op, cells)
        })?;
        check_rank(frame.len() + cell.axes.len())?;
        Ok(View { axes: [frame, cell.axes].concat(), ..cell })
    }

    fn require_within(&self, index: &[Index], a: &View) -> Result<()> {
        psi::leading(&self.axes, a, index.len(), "psi")?;
        let ranges = self.axes.ranges(&a.axes);
        index.iter().zip(&ranges).enumerate().try_for_each(|(d, (part, range))| {
            let what = format!("its part for axis {d}");
            self.require(part, range, "the index of `psi`", &what)
        })
    }
}

/// The items of a list. Anything else is a list of one.
fn items(node: &Node) -> &[Node] {
    if let Kind::List(items) = &node.kind { items } else { std::slice::from_ref(node) }
}

fn combining(node: &Node) -> Result<Binary> {
    match (&node.kind, node.as_name()) {
        (Kind::Operator(op), _) => Ok(*op),
        (_, Some("max")) => Ok(Binary::Max),
        (_, Some("min")) => Ok(Binary::Min),
        _ => Err(Error::at(node.span, "expected an operator")
            .with_hint("the operators are `+ - * /`, `max` and `min`")),
    }
}

fn reducing(node: &Node) -> Result<FoldOp> {
    let op = combining(node).ok();
    FoldOp::ALL.into_iter().find(|fold| Some(fold.binary()) == op).ok_or_else(|| {
        Error::at(node.span, "expected a reducing operator")
            .with_hint("only `+`, `*`, `max` and `min` can reduce")
    })
}

/// Whether a name is that of a function of the language.
pub(super) fn is_function(name: &str) -> bool {
    FORMS.iter().any(|form| form.split('(').next() == Some(name))
}
