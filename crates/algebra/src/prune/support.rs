//! The support of a value: conditions on indices, outside which it is a known constant.
//!
//! A zero absorbs any factor, and an infinity any addend, as if those were finite. So a mask is seen
//! through a product, and through the `exp(s − m)` of a softmax.

use std::collections::BTreeMap;

use crate::dnf::{ArrayId, Dnf, Read, Role};

use crate::expr::{Binary, Expr, IntOp, Unary};
use crate::index::{Index, Var, by_position};
use crate::math::Function;
use crate::region::{MOST_ATOMS, common};

/// The constants that are followed through temporaries: the identities of the folds of reals.
const IDENTITIES: [f64; 4] = [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY];
/// The most conditions of one support, since each `let` could double them.
const MOST_CONDITIONS: usize = 16;

/// Indices, none of which is negative where the value differs. With `None`, it differs nowhere.
pub(super) type Support = Option<Vec<Index>>;

pub(super) struct Supports<'a> {
    dnf: &'a Dnf,
    /// For each temporary, its axes and its support for each of [`IDENTITIES`].
    known: BTreeMap<ArrayId, (&'a [Var], [Support; 4])>,
}

fn both(a: Support, b: Support) -> Support {
    let mut all = [a?, b?].concat();
    all.sort();
    all.dedup();
    all.truncate(MOST_CONDITIONS);
    Some(all)
}

fn either(a: Support, b: Support) -> Support {
    match (a, b) {
        (Some(a), Some(b)) => Some(common(&a, &b)),
        (a, b) => a.or(b),
    }
}

impl<'a> Supports<'a> {
    pub fn new(dnf: &'a Dnf) -> Supports<'a> {
        let mut this = Supports { dnf, known: BTreeMap::new() };
        for stage in dnf.stages.iter().filter(|stage| dnf[stage.out].role == Role::Temporary) {
            let own = IDENTITIES.map(|value| this.of(&stage.value, value));
            this.known.insert(stage.out, (&stage.axes, own));
        }
        this
    }

    /// Where `expr` may differ from `value`.
    pub fn of(&self, expr: &Expr<Read>, value: f64) -> Support {
        let (of, is_zero) = (|operand| self.of(operand, value), value == 0.0);
        let anywhere = Some(Vec::new());
        match expr {
            Expr::Const(number) => anywhere.filter(|_| *number != value),
            Expr::Int(_, index) => {
                anywhere.filter(|_| index.as_constant().is_none_or(|n| n as f64 != value))
            }
            Expr::Read(read) => self.of_read(read, value),
            Expr::Guard(all, x) => {
                // What a guard loads may have changed by the time that the temporary is read.
                let is_steady = |index: &Index| !index.is_data() && index.size() <= MOST_ATOMS;
                let holds = all.iter().filter(|it| is_steady(it)).cloned().collect();
                let fails = match &all[..] {
                    [only] if is_steady(only) => vec![-only.clone() - 1],
                    _ => Vec::new(),
                };
                either(both(Some(holds), of(&x[0])), both(Some(fails), of(&x[1])))
            }
            Expr::Select(_, x) => either(of(&x[2]), of(&x[3])),
            Expr::Unary(Unary::Neg, a) => self.of(a, -value),
            Expr::Unary(Unary::Convert(..) | Unary::Abs | Unary::Sqrt, a) if is_zero => of(a),
            Expr::Unary(Unary::Math(Function::Exp), a) if is_zero => self.of(a, f64::NEG_INFINITY),
            Expr::Binary(Binary::Mul | Binary::Int(_, IntOp::Mul), x) if is_zero => {
                both(of(&x[0]), of(&x[1]))
            }
            Expr::Binary(Binary::Div, x) if is_zero => of(&x[0]),
            Expr::Binary(Binary::Add | Binary::Sub, x) if is_zero => either(of(&x[0]), of(&x[1])),
            _ if value.is_finite() => anywhere,
            Expr::Binary(Binary::Add, x) => both(of(&x[0]), of(&x[1])),
            Expr::Binary(Binary::Sub, x) => both(of(&x[0]), self.of(&x[1], -value)),
            Expr::Binary(Binary::Mul | Binary::Div, x) if self.is_positive(&x[1]) => of(&x[0]),
            Expr::Binary(Binary::Mul, x) if self.is_positive(&x[0]) => of(&x[1]),
            _ => anywhere,
        }
    }

    fn of_read(&self, read: &Read, value: f64) -> Support {
        let at = IDENTITIES.iter().position(|identity| *identity == value);
        let Some(((axes, own), at)) = self.known.get(&read.array).zip(at) else {
            return Some(Vec::new());
        };
        let placed = |index: &Index| {
            index.substitute(&by_position(axes, &read.subscripts)).simplify(&self.dnf.vars)
        };
        Some(
            own[at]
                .as_ref()?
                .iter()
                .map(placed)
                .filter(|it| !it.is_data() && it.size() <= MOST_ATOMS)
                .collect(),
        )
    }

    /// Whether it is made of numbers alone, and is finite and above 0.
    fn is_positive(&self, expr: &Expr<Read>) -> bool {
        expr.constant(self.dnf.compute).is_some_and(|value| value > 0.0 && value.is_finite())
    }
}
