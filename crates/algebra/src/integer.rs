//! Integer expressions: dimensions, bounds and subscripts.

use crate::error::{Error, Result, Span};
use crate::expr::{Binary, IntOp};
use crate::index::{Atom, Index, Var};
use crate::limits;
use crate::syntax::{Kind, Node, Range};

const FORM: &str = "this is made of whole numbers, sizes and indices, with `+ - * / %`, `min` and `max`; \
    a kernel that is called takes data as a scalar, such as `n: i64[]`";

/// What the names in an integer expression mean.
pub(crate) trait Integers {
    fn lookup(&self, name: &str, span: Span) -> Result<Index>;

    /// The greatest magnitude of `var`.
    fn reach(&self, _var: Var) -> u128 {
        0
    }

    /// Whether the expression stands in an empty range, where nothing is ever divided.
    fn is_unreachable(&self) -> bool {
        false
    }

    fn index(&self, node: &Node) -> Result<Index> {
        let index = match &node.kind {
            Kind::Number(number) => number.integer.ok_or_else(|| not_integer(node))?.into(),
            Kind::Name(name) => self.lookup(name, node.span)?,
            Kind::Negate(operand) => -self.index(operand)?,
            Kind::Arithmetic(Binary::Add, x) => self.index(&x[0])? + self.index(&x[1])?,
            Kind::Arithmetic(Binary::Sub, x) => self.index(&x[0])? - self.index(&x[1])?,
            Kind::Arithmetic(Binary::Mul, x) => {
                product(self.index(&x[0])?, self.index(&x[1])?, node.span)?
            }
            Kind::Arithmetic(_, x) => self.index(&x[0])?.div_floor(self.divisor(&x[1])?),
            Kind::Integer(op, x) => self.integer_operation(*op, x, node.span)?,
            Kind::Call(name, x) if matches!(&*name.text, "min" | "max") && x.len() >= 2 => {
                let mut best = self.index(&x[0])?;
                for other in &x[1..] {
                    let other = self.index(other)?;
                    best =
                        if name.text == "min" { best.lesser(other) } else { best.greater(other) };
                    self.check(&best, node.span)?;
                }
                best
            }
            _ => return Err(not_integer(node)),
        };
        self.check(&index, node.span)?;
        Ok(index)
    }

    /// `a op b`, where that is affine: `b` is known from the sizes alone, and `op` acts as a factor or
    /// a divisor.
    fn integer_operation(&self, op: IntOp, [a, b]: &[Node; 2], span: Span) -> Result<Index> {
        let a = self.index(a)?;
        let power = |count: i64| {
            (0..62).contains(&count).then(|| 1i64 << count).ok_or_else(|| overflow().or_at(span))
        };
        match op {
            IntOp::Div => return Ok(a.div_floor(self.divisor(b)?)),
            IntOp::Mod => return Ok(a.modulo(self.divisor(b)?)),
            _ => {}
        }
        match (op, a.as_constant(), self.constant(b)?) {
            (IntOp::Shl, _, count) => Ok(a * power(count)?),
            (_, Some(a), b) => Ok(op.apply(a, b).into()),
            (IntOp::Shr, _, count) => Ok(a.div_floor(power(count)?)),
            (IntOp::And, _, mask @ 0..) if mask & (mask + 1) == 0 => Ok(a.modulo(mask + 1)),
            _ => Err(Error::at(span, format!("`{}` of an index is not affine", op.spelling()))
                .with_hint(FORM)),
        }
    }

    /// An integer that the sizes alone decide.
    fn constant(&self, node: &Node) -> Result<i64> {
        self.index(node)?.as_constant().ok_or_else(|| {
            Error::at(node.span, "this must be known from the sizes alone")
                .with_hint("an index or a run-time integer cannot stand here")
        })
    }

    fn divisor(&self, node: &Node) -> Result<i64> {
        match self.constant(node)? {
            divisor if divisor > 0 => Ok(divisor),
            _ if self.is_unreachable() => Ok(1),
            divisor => {
                Err(Error::at(node.span, format!("the divisor is {divisor} at these sizes"))
                    .with_hint("an integer is divided only by a positive expression of sizes"))
            }
        }
    }

    /// The first value of `range`, and one past the last.
    fn interval(&self, range: &Range) -> Result<(Index, Index)> {
        let start = range.start.as_ref().map_or(Ok(0.into()), |start| self.index(start))?;
        Ok((start, self.index(&range.stop)? + i64::from(range.inclusive)))
    }

    /// Refuses an index past the limits. Every step is checked, so saturation cannot hide.
    fn check(&self, index: &Index, span: Span) -> Result<()> {
        if !fits(index, &|var| self.reach(var)) {
            return Err(overflow().or_at(span));
        }
        if index.size() > limits::INDEX_ATOMS {
            let limit = limits::INDEX_ATOMS;
            let message = format!("an integer expression has more parts than the limit of {limit}");
            return Err(Error::at(span, message).with_hint("index in two steps, through a `let`"));
        }
        Ok(())
    }
}

pub(crate) fn overflow() -> Error {
    Error::new("an integer overflows: it can reach 2^62 at these sizes")
        .with_hint("use smaller sizes")
}

/// Whether no part of `index` can reach [`limits::INDEX_MAGNITUDE`], in any order of evaluation.
pub(crate) fn fits(index: &Index, reach: &dyn Fn(Var) -> u128) -> bool {
    magnitude(index, reach).is_some()
}

/// A bound on the magnitude of `index` and of every part of it, unless that is past the limit.
pub(crate) fn magnitude(index: &Index, reach: &dyn Fn(Var) -> u128) -> Option<u128> {
    let mut sum = u128::from(index.constant().unsigned_abs());
    for (atom, k) in index.terms() {
        let most = match atom {
            Atom::Var(var) => reach(*var),
            Atom::Load(load) => magnitude(&load.offset, reach)
                .map(|_| load.min.unsigned_abs().max(load.max.unsigned_abs()).into())?,
            Atom::Div(a, c) => magnitude(a, reach)?.div_ceil(c.unsigned_abs().into()),
            Atom::Mod(a, c) => magnitude(a, reach).map(|_| u128::from(c.unsigned_abs()) - 1)?,
            Atom::Min(a, b) | Atom::Max(a, b) => magnitude(a, reach)?.max(magnitude(b, reach)?),
        };
        sum = sum.checked_add(most.max(1).checked_mul(k.unsigned_abs().into())?)?;
    }
    (sum < limits::INDEX_MAGNITUDE as u128).then_some(sum)
}

fn product(a: Index, b: Index, span: Span) -> Result<Index> {
    match (a.as_constant(), b.as_constant()) {
        (Some(factor), _) => Ok(b * factor),
        (_, Some(factor)) => Ok(a * factor),
        _ => Err(Error::at(span, "a product of two indices is not affine")
            .with_hint("one factor must be known from the sizes alone")),
    }
}

fn not_integer(node: &Node) -> Error {
    let message = match node.kind {
        Kind::Read(..) => "an array's element cannot be used as an integer",
        _ => "expected an integer",
    };
    Error::at(node.span, message).with_hint(FORM)
}
