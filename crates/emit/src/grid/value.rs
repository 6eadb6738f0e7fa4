//! Expressions. Of real operations, only sums and differences are written with operators, so nothing can be
//! contracted. Integers wrap as unsigned ones do.

use rhocast_algebra::expr::{Binary, IntOp, Unary};
use rhocast_algebra::math::Function;
use rhocast_algebra::{DType, Expr};
use rhocast_onf::grid::Access;

use super::launch::Printer;

impl Printer<'_> {
    /// An expression of a type, that is not an operand of an operator.
    pub fn whole_value(&mut self, expr: &Expr<Access>, dtype: DType) -> String {
        self.value(expr, dtype).0
    }

    /// An expression that can be one.
    fn operand(&mut self, expr: &Expr<Access>, dtype: DType) -> String {
        let (text, tight) = self.value(expr, dtype);
        if tight { text } else { format!("({text})") }
    }

    /// The text, and whether it binds more tightly than any binary operator.
    fn value(&mut self, expr: &Expr<Access>, dtype: DType) -> (String, bool) {
        let (kind, bits) =
            (self.helpers.stored(dtype), if dtype.is_integer() { 8 * dtype.bytes() } else { 0 });
        let helpers: &[&str] = match expr {
            Expr::Acc => unreachable!("an ONF has no accumulator"),
            Expr::Const(value) if dtype == self.grid.compute => {
                return (self.helpers.literal(*value), true);
            }
            Expr::Const(_) => return (format!("({kind})0"), true),
            Expr::Read(access) => return (self.read(access), true),
            Expr::Int(_, index) if index.as_constant() == Some(i64::MIN) => {
                return (format!("(-1 - {})", i64::MAX), true);
            }
            Expr::Index(index) | Expr::Int(_, index) => {
                return (format!("({kind})({})", self.integer(&self.resolve(index)).text), true);
            }
            Expr::Unary(Unary::Convert(from, _), a) if dtype.is_integer() && !from.is_integer() => {
                let truncate = self.helpers.numbered(&format!("truncate/{from}"), bits);
                return (format!("{truncate}({})", self.whole_value(a, *from)), true);
            }
            Expr::Unary(Unary::Convert(from, _), a) => {
                return (format!("({kind}){}", self.operand(a, *from)), true);
            }
            Expr::Unary(Unary::Neg, a) => return (format!("-{}", self.operand(a, dtype)), false),
            Expr::Binary(Binary::Add | Binary::WideAdd, x) => {
                return (self.infix(&x[..], " + ", dtype), false);
            }
            Expr::Binary(Binary::Sub, x) => return (self.infix(&x[..], " - ", dtype), false),
            Expr::Select(compare, x) => {
                let test =
                    self.infix(&x[..2], compare.infix(), compare.operand_type(self.grid.compute));
                return (format!("{test} ? {}", self.infix(&x[2..], " : ", dtype)), false);
            }
            Expr::Guard(all, x) => {
                return match self.condition(all) {
                    Ok(test) => (format!("{test} ? {}", self.infix(&x[..], " : ", dtype)), false),
                    Err(holds) => self.value(&x[usize::from(!holds)], dtype),
                };
            }
            Expr::Binary(Binary::Int(_, op), x) => match op {
                IntOp::Max | IntOp::Min | IntOp::Nibble => &[op.spelling()],
                IntOp::Div => &["quotient"],
                IntOp::Mod => &["remainder"],
                IntOp::Shl => &["left"],
                IntOp::Shr => &["right"],
                _ => {
                    let [a, b] = x
                        .each_ref()
                        .map(|it| format!("(unsigned {kind}){}", self.operand(it, dtype)));
                    return (format!("({kind})({a} {} {b})", op.spelling()), true);
                }
            },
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
        let arguments: Vec<String> =
            expr.operands().iter().map(|a| self.whole_value(a, dtype)).collect();
        (format!("{}({})", self.helpers.first_of(helpers, bits), arguments.join(", ")), true)
    }

    fn infix(&mut self, operands: &[Expr<Access>], sign: &str, dtype: DType) -> String {
        operands.iter().map(|operand| self.operand(operand, dtype)).collect::<Vec<_>>().join(sign)
    }
}
