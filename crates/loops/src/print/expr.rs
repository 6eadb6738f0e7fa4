//! Expressions, with no more brackets than they need.

use super::{Printer, brackets};
use crate::form::{Expr, Op};

/// How tightly each kind of expression binds, as in Python.
const COMPARISON: u8 = 4;
const SUM: u8 = 9;
const PRODUCT: u8 = 10;
const SIGN: u8 = 11;
const ATOM: u8 = 12;
/// A real literal of this size or more counts as an integer, and so converts no other operand.
const LARGE_LITERAL: f64 = 1e15;

/// An infix operator's spelling, and how tightly it binds.
pub fn symbol(op: Op) -> (&'static str, u8) {
    match op {
        Op::Or => ("or", 1),
        Op::And => ("and", 2),
        Op::Less => ("<", COMPARISON),
        Op::AtMost => ("<=", COMPARISON),
        Op::Greater => (">", COMPARISON),
        Op::AtLeast => (">=", COMPARISON),
        Op::Equal => ("==", COMPARISON),
        Op::Unequal => ("!=", COMPARISON),
        Op::BitOr => ("|", 5),
        Op::BitXor => ("^", 6),
        Op::BitAnd => ("&", 7),
        Op::Shl => ("<<", 8),
        Op::Shr => (">>", 8),
        Op::Add => ("+", SUM),
        Op::Sub => ("-", SUM),
        Op::Mul => ("*", PRODUCT),
        Op::Div => ("/", PRODUCT),
        Op::FloorDiv => ("//", PRODUCT),
        Op::Mod => ("%", PRODUCT),
        _ => unreachable!("{op:?} is no infix operator, or has been simplified away"),
    }
}

impl Printer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        self.operand(expr, 0)
    }

    pub(super) fn bound(&mut self, expr: &Expr) -> String {
        self.operand(expr, SUM)
    }

    fn operand(&mut self, expr: &Expr, least: u8) -> String {
        match self.text(expr) {
            (text, binds) if binds < least => format!("({text})"),
            (text, _) => text,
        }
    }

    fn call(&mut self, name: &str, arguments: &[Expr]) -> (String, u8) {
        let arguments: Vec<String> = arguments.iter().map(|it| self.expr(it)).collect();
        (format!("{name}({})", arguments.join(", ")), ATOM)
    }

    fn real(&self, value: f64) -> (String, u8) {
        let infinity = if self.hides_inf { "(1.0 / 0.0)" } else { "inf" };
        let size = match value.abs() {
            size if size.is_nan() => return (format!("{infinity} - {infinity}"), SUM),
            size if size.is_infinite() => infinity.into(),
            size if self.nest.is_double || !(size as f32).is_normal() => format!("{size:?}"),
            size => format!("{:?}", size as f32),
        };
        if value.is_sign_negative() { (format!("-{size}"), SIGN) } else { (size, ATOM) }
    }

    fn text(&mut self, expr: &Expr) -> (String, u8) {
        match expr {
            Expr::Int(i64::MIN) => (format!("{:#x}", i64::MIN), ATOM),
            Expr::Int(value) => (value.to_string(), if *value < 0 { SIGN } else { ATOM }),
            Expr::Real(bits) => self.real(f64::from_bits(*bits)),
            Expr::Size(id) => (self.name(*id), ATOM),
            Expr::Counter(id) => {
                let own = self.counters.iter().rfind(|(own, _)| own == id);
                (own.expect("a counter is used inside its range").1.clone(), ATOM)
            }
            Expr::Read(id, subscripts) => (
                self.name(*id) + &brackets(subscripts.iter().map(|it| self.expr(it)).collect()),
                ATOM,
            ),
            Expr::Fold(op, axes, term) => {
                let outer = self.counters.len();
                let ranges: Vec<String> = axes.iter().map(|axis| self.enter(axis)).collect();
                let name = match op {
                    Op::Add => "sum",
                    Op::Mul => "prod",
                    Op::Min => "min",
                    _ => "max",
                };
                let order = if self.nest.keeps_order && self.nest.is_ordered(expr) {
                    "[serial]"
                } else {
                    ""
                };
                let text = format!("{name}{order}({}: {})", ranges.join(", "), self.expr(term));
                self.counters.truncate(outer);
                (text, ATOM)
            }
            Expr::Op(op, x) => self.operation(*op, x),
        }
    }

    fn operation(&mut self, op: Op, x: &[Expr]) -> (String, u8) {
        let (a, b) = (&x[0], &x[x.len() - 1]);
        match op {
            Op::Neg => (format!("-{}", self.operand(a, ATOM)), SIGN),
            Op::Not => (format!("not {}", self.operand(a, ATOM)), 3),
            Op::ToReal => (format!("1.0 * {}", self.operand(a, SIGN)), PRODUCT),
            Op::Select => self.call("where", x),
            Op::Min => self.call("min", x),
            Op::Max => self.call("max", x),
            Op::Single => self.call("single", x),
            Op::Call(name) => self.call(name, x),
            Op::MinNumber | Op::MaxNumber => {
                let [first, second] = if a.as_real().is_some() { [b, a] } else { [a, b] };
                let wins = Expr::op(
                    if op == Op::MinNumber { Op::Less } else { Op::Greater },
                    [first.clone(), second.clone()],
                );
                let is_nan = Expr::op(Op::Unequal, [second.clone(), second.clone()]);
                let test = if second.as_real().is_some_and(|it| !it.is_nan()) {
                    wins
                } else {
                    Expr::op(Op::Or, [wins, is_nan])
                };
                self.text(&Expr::select(test, first.clone(), second.clone()))
            }
            Op::Wrap(ty) => {
                let (bits, low) =
                    (8 * ty.bytes(), |it: Expr, mask: i64| Expr::op(Op::BitAnd, [it, mask.into()]));
                let (mask, half) = (i64::MAX >> (63 - bits.min(63)), 1 << (bits - 1).min(62));
                self.text(&if ty.is_unsigned() {
                    low(a.clone(), mask)
                } else {
                    low(a.clone() + half, mask) - half
                })
            }
            _ => {
                let (symbol, binds) = symbol(op);
                // An integer that meets a real is converted unasked.
                let is_real = |it: &Expr| {
                    !matches!(it, Expr::Op(Op::ToReal, _))
                        && it.as_real().is_none_or(|it| it.abs() < LARGE_LITERAL)
                };
                let bare = |own: &Expr, converts: bool| match own {
                    Expr::Op(Op::ToReal, only) if converts => only[0].clone(),
                    _ => own.clone(),
                };
                let (left, right) = (
                    bare(a, is_real(b)),
                    bare(b, is_real(a) || matches!(a, Expr::Op(Op::ToReal, _))),
                );
                let left = self.operand(&left, binds + u8::from(binds == COMPARISON));
                (format!("{left} {symbol} {}", self.operand(&right, binds + 1)), binds)
            }
        }
    }
}
