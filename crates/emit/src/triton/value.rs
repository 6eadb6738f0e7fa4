//! Expressions over tiles. Triton evaluates both sides of a guard, so each read becomes a masked load first.

use rhocast_algebra::expr::{Binary, IntOp, Unary};
use rhocast_algebra::math::Function;
use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::tiled::{Access, lanes};

use super::kernel::Printer;
use super::type_name;

/// What is known where an expression counts.
#[derive(Clone)]
pub(super) struct Known {
    /// None of these is negative.
    pub all: Vec<Index>,
    /// Whether reads are in range only where some further condition holds.
    pub is_loose: bool,
}

impl Known {
    fn and(&self, more: &[Index]) -> Known {
        Known { all: [&self.all, more].concat(), ..*self }
    }
}

impl Printer<'_> {
    /// An expression, rounded to `dtype`.
    pub fn rounded(&mut self, expr: &Expr<Access>, dtype: DType, known: &Known) -> String {
        let held = dtype.held_as(self.tiled.compute);
        if let Some((from, known)) =
            self.as_load(expr, known).filter(|(from, _)| self.tiled[from.buffer].dtype == dtype)
        {
            return self.element(from, &known);
        } else if dtype == held {
            return self.value(expr, held, known).0;
        }
        let mut text = self.operand(expr, held, known);
        if held == DType::F64 && dtype != DType::F32 {
            text = format!("{}({text})", self.helpers.name("to_odd"));
        }
        match dtype {
            DType::Bf16 => format!("{}({text})", self.helpers.name("to_bf16")),
            _ => format!("{text}.to(tl.{})", type_name(dtype)),
        }
    }

    /// The read that an expression is, if it is one, or if the zeros of a masked load are its other side.
    fn as_load<'e>(&self, expr: &'e Expr<Access>, known: &Known) -> Option<(&'e Access, Known)> {
        match expr {
            Expr::Read(from) => Some((from, known.clone())),
            Expr::Guard(all, x) if matches!(x[1], Expr::Const(zero) if zero.to_bits() == 0) => {
                let fits = |from: &Access| {
                    self.is_memory(from) && all.iter().all(|it| self.lies_along(it, &from.offset))
                };
                self.as_load(&x[0], &known.and(all)).filter(|(from, _)| fits(from))
            }
            _ => None,
        }
    }

    /// Whether `index` uses no lane but those of `offset`.
    fn lies_along(&self, index: &Index, offset: &Index) -> bool {
        self.frame.iter().all(|lane| offset.uses(*lane) || !index.uses(*lane))
    }

    /// A tile, a panel or a load, as it is stored. A load is masked along its own lanes alone. Where it needs a
    /// condition on others, it is held inside its buffer, and may get any element.
    fn element(&mut self, from: &Access, known: &Known) -> String {
        if !self.is_memory(from) {
            return self.in_order(from, &self.frame) + &self.among_lanes(&lanes(from));
        }
        let (mut all, others): (Vec<Index>, Vec<Index>) =
            known.all.iter().cloned().partition(|it| self.lies_along(it, &from.offset));
        if known.is_loose || !others.is_empty() {
            let ends =
                [from.offset.clone(), -from.offset.clone() + (self.tiled[from.buffer].len - 1)];
            all.extend(ends.into_iter().filter(|it| it.range(&self.tiled.vars).0 < 0));
        }
        let own = Vec::from_iter(self.frame.iter().copied().filter(|lane| from.offset.uses(*lane)));
        let (place, frame) = (self.among_lanes(&own), std::mem::replace(&mut self.frame, own));
        let (pointer, mask) = (self.pointer(from), self.mask(&all));
        let load = format!(
            "tl.load({pointer}{})",
            mask.map_or(String::new(), |mask| format!(", mask={mask}, other=0"))
        );
        self.frame = frame;
        self.loaded(load, from) + &place
    }

    fn operand(&mut self, expr: &Expr<Access>, dtype: DType, known: &Known) -> String {
        let (text, tight) = self.value(expr, dtype, known);
        if tight { text } else { format!("({text})") }
    }

    /// The text of a value of some type, and whether it binds more tightly than any operator.
    fn value(&mut self, expr: &Expr<Access>, dtype: DType, known: &Known) -> (String, bool) {
        let (kind, is_f64, compute) = (type_name(dtype), dtype == DType::F64, self.tiled.compute);
        if let Some((from, known)) = self.as_load(expr, known) {
            let (mut text, mut own) = (self.element(from, &known), self.tiled[from.buffer].dtype);
            if own == DType::Bf16 {
                (text, own) = (format!("{}({text})", self.helpers.name("of_bf16")), DType::F32);
            }
            return (if own == dtype { text } else { format!("{text}.to(tl.{kind})") }, true);
        }
        let mut infix = |x: &[Expr<Access>], sign: &str, dtype| {
            let [a, b] = [&x[0], &x[1]].map(|it| self.operand(it, dtype, known));
            (format!("{a} {} {b}", sign.trim()), false)
        };
        let function = match expr {
            Expr::Acc | Expr::Read(_) => {
                unreachable!("an ONF has no accumulator, and a read is a load")
            }
            Expr::Binary(Binary::Add | Binary::WideAdd, x) => return infix(&x[..], "+", dtype),
            Expr::Binary(Binary::Sub, x) => return infix(&x[..], "-", dtype),
            Expr::Binary(Binary::Mul, x) => return infix(&x[..], "*", dtype),
            // Only in f32 are Triton's plain quotient and root approximate.
            Expr::Binary(Binary::Div, x) if is_f64 => return infix(&x[..], "/", dtype),
            Expr::Binary(Binary::Int(_, op), x) => match op {
                IntOp::Max => "tl.maximum".into(),
                IntOp::Min => "tl.minimum".into(),
                IntOp::Div => self.helpers.name("quotient"),
                IntOp::Mod => self.helpers.name("remainder"),
                IntOp::Shl => self.helpers.name("left"),
                IntOp::Shr => self.helpers.name("right"),
                IntOp::Nibble => self.helpers.name("nibble"),
                _ => return infix(&x[..], op.spelling(), dtype),
            },
            Expr::Select(compare, x) => {
                let test = infix(&x[..2], compare.infix(), compare.operand_type(compute)).0;
                return (format!("tl.where({test}, {})", self.list(&x[2..], dtype, known)), true);
            }
            Expr::Guard(all, x) => {
                let elsewhere = match &all[..] {
                    [only] => known.and(&[-only.clone() - 1]),
                    _ => Known { is_loose: true, ..known.clone() },
                };
                let (then, otherwise) = (
                    self.value(&x[0], dtype, &known.and(all)).0,
                    self.value(&x[1], dtype, &elsewhere).0,
                );
                return (
                    format!(
                        "tl.where({}, {then}, {otherwise})",
                        self.condition(all).unwrap_or("True".into())
                    ),
                    true,
                );
            }
            Expr::Const(value) if dtype == self.tiled.compute => {
                return (self.helpers.number(*value), true);
            }
            Expr::Const(_) => return (format!("tl.full([], 0, tl.{kind})"), true),
            Expr::Int(_, index) if index.as_constant().is_some() => {
                return (format!("tl.full([], {}, tl.{kind})", dtype.wrap(index.constant())), true);
            }
            Expr::Index(index) | Expr::Int(_, index) => {
                return (format!("tl.cast({}, tl.{kind})", self.integer(index)), true);
            }
            Expr::Unary(Unary::Convert(from, _), a) if dtype.is_integer() && !from.is_integer() => {
                let (x, most) = (self.value(a, *from, known).0, dtype.limits().1);
                return (
                    format!(
                        "{}({x}, tl.full([], {most}, tl.{kind}))",
                        self.helpers.name("truncate")
                    ),
                    true,
                );
            }
            Expr::Unary(Unary::Convert(from, _), a) => {
                return (format!("{}.to(tl.{kind})", self.operand(a, *from, known)), true);
            }
            // Triton 3.6 takes `-x` for `0 - x`, which is +0 where x is.
            Expr::Unary(Unary::Neg, a) => {
                return (
                    format!("{} * {}", self.operand(a, dtype, known), self.helpers.number(-1.0)),
                    false,
                );
            }
            Expr::Binary(Binary::Div, _) => "tl.div_rn".into(),
            Expr::Unary(Unary::Sqrt, _) => if is_f64 { "tl.sqrt" } else { "tl.sqrt_rn" }.into(),
            Expr::Unary(Unary::Math(Function::Exp), _) if self.launch.approximate => {
                "tl.exp".into()
            }
            Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
                self.helpers.name(function.name())
            }
            Expr::Unary(Unary::Abs, _) => "tl.abs".into(),
            Expr::Binary(Binary::Max, _) => self.helpers.name("maximum"),
            Expr::Binary(Binary::Min, _) => self.helpers.name("minimum"),
            Expr::Fma(_) => self.helpers.name("fma"),
        };
        (format!("{function}({})", self.list(expr.operands(), dtype, known)), true)
    }

    fn list(&mut self, operands: &[Expr<Access>], dtype: DType, known: &Known) -> String {
        Vec::from_iter(operands.iter().map(|operand| self.value(operand, dtype, known).0))
            .join(", ")
    }
}
