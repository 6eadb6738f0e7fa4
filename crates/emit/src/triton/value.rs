//! Expressions over tiles.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::Function;
use rhocast_algebra::{DType, Expr};
use rhocast_onf::tiled::{Access, lanes};

use super::kernel::Printer;
use super::type_name;

impl Printer<'_> {
    /// An expression, rounded to `dtype`.
    pub fn rounded(&mut self, expr: &Expr<Access>, dtype: DType) -> String {
        match expr {
            Expr::Read(tile) if self.tiled[tile.buffer].dtype == dtype => self.tile(tile),
            _ if dtype == self.tiled.compute => self.value(expr).0,
            _ => {
                let mut text = self.operand(expr);
                if self.tiled.compute == DType::F64 && dtype != DType::F32 {
                    text = format!("{}({text})", self.helpers.name("to_odd"));
                }
                match dtype {
                    DType::Bf16 => format!("{}({text})", self.helpers.name("to_bf16")),
                    _ => format!("{text}.to(tl.{})", type_name(dtype)),
                }
            }
        }
    }

    fn tile(&self, tile: &Access) -> String {
        self.buffers[&tile.buffer].clone() + &self.among_lanes(&lanes(tile))
    }

    /// A tile in the compute type.
    fn read(&mut self, tile: &Access) -> String {
        let (mut text, mut dtype) = (self.tile(tile), self.tiled[tile.buffer].dtype);
        if dtype == DType::Bf16 {
            (text, dtype) = (format!("{}({text})", self.helpers.name("of_bf16")), DType::F32);
        }
        let compute = self.tiled.compute;
        if dtype == compute { text } else { format!("{text}.to(tl.{})", type_name(compute)) }
    }

    fn operand(&mut self, expr: &Expr<Access>) -> String {
        let (text, tight) = self.value(expr);
        if tight { text } else { format!("({text})") }
    }

    /// The text, and whether it binds more tightly than any operator.
    fn value(&mut self, expr: &Expr<Access>) -> (String, bool) {
        let compute = self.tiled.compute;
        let function = match expr {
            Expr::Acc => unreachable!("an ONF has no accumulator"),
            Expr::Int(..)
            | Expr::Unary(Unary::Convert(..), _)
            | Expr::Binary(Binary::Int(..) | Binary::WideAdd, _) => {
                unreachable!("a GPU takes no program with integers")
            }
            Expr::Const(value) => return (self.helpers.number(*value), true),
            Expr::Read(tile) => return (self.read(tile), true),
            Expr::Index(index) => {
                return (
                    format!("tl.cast({}, tl.{})", self.integer(index), type_name(compute)),
                    true,
                );
            }
            // Triton 3.6 takes `-x` for `0 - x`, which is +0 where x is.
            Expr::Unary(Unary::Neg, a) => {
                return (format!("{} * {}", self.operand(a), self.helpers.number(-1.0)), false);
            }
            Expr::Binary(Binary::Add, x) => return (self.infix(&x[..], " + "), false),
            Expr::Binary(Binary::Sub, x) => return (self.infix(&x[..], " - "), false),
            Expr::Binary(Binary::Mul, x) => return (self.infix(&x[..], " * "), false),
            // Only in f32 are Triton's plain quotient and root approximate.
            Expr::Binary(Binary::Div, x) if compute == DType::F64 => {
                return (self.infix(&x[..], " / "), false);
            }
            Expr::Binary(Binary::Div, _) => "tl.div_rn".into(),
            Expr::Unary(Unary::Sqrt, _) if compute == DType::F64 => "tl.sqrt".into(),
            Expr::Unary(Unary::Sqrt, _) => "tl.sqrt_rn".into(),
            Expr::Select(compare, x) => {
                let test = self.infix(&x[..2], compare.infix());
                return (format!("tl.where({test}, {})", self.list(&x[2..])), true);
            }
            Expr::Guard(all, x) => {
                let test = self.condition(all).unwrap_or_else(|| "True".into());
                return (format!("tl.where({test}, {})", self.list(&x[..])), true);
            }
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
        (format!("{function}({})", self.list(expr.operands())), true)
    }

    fn list(&mut self, operands: &[Expr<Access>]) -> String {
        operands.iter().map(|operand| self.value(operand).0).collect::<Vec<_>>().join(", ")
    }

    fn infix(&mut self, operands: &[Expr<Access>], sign: &str) -> String {
        format!("{}{sign}{}", self.operand(&operands[0]), self.operand(&operands[1]))
    }
}
