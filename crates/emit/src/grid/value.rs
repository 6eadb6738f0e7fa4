//! Expressions. Only sums and differences are written with operators, so nothing can be contracted.

use rhocast_algebra::Expr;
use rhocast_algebra::expr::{Binary, Compare, Unary};
use rhocast_algebra::math::Function;
use rhocast_onf::grid::Access;

use super::launch::Printer;
use crate::family::storage_type;

impl Printer<'_> {
    /// An expression that is not an operand of an operator.
    pub fn whole_value(&mut self, expr: &Expr<Access>) -> String {
        self.value(expr).0
    }

    /// An expression that can be one.
    fn operand(&mut self, expr: &Expr<Access>) -> String {
        let (text, tight) = self.value(expr);
        if tight { text } else { format!("({text})") }
    }

    /// The text, and whether it binds more tightly than any binary operator.
    fn value(&mut self, expr: &Expr<Access>) -> (String, bool) {
        let helpers: &[&str] = match expr {
            Expr::Acc => unreachable!("an ONF has no accumulator"),
            Expr::Int(..)
            | Expr::Unary(Unary::Convert(..), _)
            | Expr::Binary(Binary::Int(..) | Binary::WideAdd, _) => {
                unreachable!("a GPU takes no program with integers")
            }
            Expr::Const(value) => return (self.helpers.literal(*value), true),
            Expr::Read(access) => return (self.read(access), true),
            Expr::Index(index) => {
                let integer = self.integer(&self.resolve(index)).text;
                return (format!("({})({integer})", storage_type(self.grid.compute)), true);
            }
            Expr::Unary(Unary::Neg, a) => return (format!("-{}", self.operand(a)), false),
            Expr::Binary(Binary::Add, x) => return (self.infix(&x[..], " + "), false),
            Expr::Binary(Binary::Sub, x) => return (self.infix(&x[..], " - "), false),
            Expr::Select(compare, x) => return (self.select(*compare, x), false),
            Expr::Guard(all, x) => {
                return match self.condition(all) {
                    Ok(test) => (format!("{test} ? {}", self.infix(&x[..], " : ")), false),
                    Err(holds) => self.value(&x[usize::from(!holds)]),
                };
            }
            Expr::Unary(Unary::Math(Function::Exp), _) if self.launch.approximate => {
                &["quick_exp", "exp"]
            }
            Expr::Binary(Binary::Max, _) if self.launch.approximate => {
                &["quick_maximum", "maximum"]
            }
            Expr::Unary(Unary::Math(function), _) | Expr::Binary(Binary::Math(function), _) => {
                &[function.name()]
            }
            Expr::Unary(Unary::Abs, _) => &["abs"],
            Expr::Unary(Unary::Sqrt, _) => &["sqrt"],
            Expr::Binary(Binary::Mul, _) => &["mul"],
            Expr::Binary(Binary::Div, _) => &["divide"],
            Expr::Binary(Binary::Max, _) => &["maximum"],
            Expr::Binary(Binary::Min, _) => &["minimum"],
            Expr::Fma(_) => &["fma"],
        };
        let arguments: Vec<String> = expr.operands().iter().map(|a| self.whole_value(a)).collect();
        (format!("{}({})", self.helpers.first_of(helpers, 0), arguments.join(", ")), true)
    }

    fn infix(&mut self, operands: &[Expr<Access>], sign: &str) -> String {
        operands.iter().map(|operand| self.operand(operand)).collect::<Vec<_>>().join(sign)
    }

    fn select(&mut self, compare: Compare, operands: &[Expr<Access>; 4]) -> String {
        let test = self.infix(&operands[..2], compare.infix());
        format!("{test} ? {}", self.infix(&operands[2..], " : "))
    }
}
