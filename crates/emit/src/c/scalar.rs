//! Values of other types than the compute type. They are computed lane by lane, in plain C, and it is
//! left to the compiler to make vectors of them. An integer of any width is an `rc_int` here.

use rhocast_algebra::expr::{Binary, IntOp, Unary};
use rhocast_algebra::index::Load;
use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::{Access, BufferId};

use super::phase::Printer;
use super::value::{Lanes, Value};
use crate::family::storage_type;

/// The functions that such code calls. Unsigned arithmetic wraps, where signed would be undefined.
pub(super) const HELPERS: &str = "
typedef unsigned long long rc_uint;
RC_INLINE rc_int rc_quotient(rc_int a, rc_int b) {
  return b == 0 ? 0 : b == -1 ? (rc_int)(0 - (rc_uint)a) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
RC_INLINE rc_int rc_remainder(rc_int a, rc_int b) {
  return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
RC_INLINE rc_int rc_left(rc_int a, rc_int b) { return (rc_uint)b < 64 ? (rc_int)((rc_uint)a << b) : 0; }
RC_INLINE rc_int rc_right(rc_int a, rc_int b) { return a >> ((rc_uint)b < 64 ? b : 63); }
RC_INLINE rc_int rc_nibble(rc_int a, rc_int b) { return ((a >> (4 * (b & 1)) & 15) ^ 8) - 8; }
RC_INLINE rc_int rc_truncate(double x, rc_int most) {
  return x != x ? 0 : x >= (double)most ? most : x <= -1.0 - (double)most ? -1 - most : (rc_int)x;
}
RC_INLINE rc_int rc_hold(rc_int a, rc_int min, rc_int max, rc_int below) { return a < min ? below : a > max ? max : a; }
";

impl Printer<'_> {
    /// An integer that an index loads.
    pub fn data(&self, Load { array, offset, min, max, saturates, .. }: &Load) -> String {
        let (buffer, vars) = (BufferId(*array), &self.onf.vars);
        let offset = offset.inside(self.onf[buffer].len, vars);
        format!(
            "rc_hold({}[{}], {min}, {max}, {})",
            self.arrays[&buffer],
            self.index(&offset),
            if *saturates { min } else { max }
        )
    }

    /// A real that is made from other types.
    pub fn by_lanes(&mut self, expr: &Expr<Access>, lanes: &Lanes) -> Value {
        let compute = self.onf.compute;
        if lanes.var.is_none_or(|var| !expr.uses(var)) && lanes.mask.is_none() {
            return Value { text: self.scalar(expr, compute), vector: false };
        }
        let each = |lane: i64| match (lanes.fixed[lane as usize], &lanes.mask) {
            (false, _) => "0".into(),
            (true, None) => self.in_lane(expr, compute, lanes, lane),
            (true, Some(mask)) => {
                format!("({mask}[{lane}] ? {} : 0)", self.in_lane(expr, compute, lanes, lane))
            }
        };
        let texts: Vec<String> = (0..lanes.width()).map(each).collect();
        let text = self.build("vec", lanes, |lane| texts[lane as usize].clone());
        Value { text: self.share(text, expr, lanes), vector: true }
    }

    fn in_lane(&mut self, expr: &Expr<Access>, dtype: DType, lanes: &Lanes, lane: i64) -> String {
        let own =
            expr.substitute(&|var| (Some(var) == lanes.var).then(|| lane.into()), &self.onf.vars);
        self.scalar(&own, dtype)
    }

    /// A store to a buffer whose elements are not held as the compute type.
    pub fn store_by_lanes(&mut self, to: &Access, value: &Expr<Access>, lanes: &Lanes) {
        let dtype = self.onf[to.buffer].dtype;
        for lane in (0..lanes.width()).filter(|lane| lanes.fixed[*lane as usize]) {
            let text = self.in_lane(value, dtype.held_as(self.onf.compute), lanes, lane);
            let place = self.place(to.buffer, &lanes.at(&to.offset, lane).simplify(&self.onf.vars));
            self.line(&format!("{place} = ({}){text};", storage_type(dtype)));
        }
    }

    /// An element of such a buffer. Its registers are an array too.
    fn place(&self, buffer: BufferId, offset: &Index) -> String {
        let name = self.arrays.get(&buffer).unwrap_or_else(|| &self.registers[&buffer][0]);
        format!("{name}[{}]", self.index(offset))
    }

    fn scalar(&mut self, expr: &Expr<Access>, dtype: DType) -> String {
        if dtype == self.onf.compute && !expr.is_typed() {
            return self.value(expr, &Lanes { lazy: true, ..Lanes::scalar() }).text;
        }
        let wrapped =
            |text: String| if dtype == DType::I32 { format!("(rc_int)(int){text}") } else { text };
        match expr {
            Expr::Int(_, index) if index.as_constant() == Some(i64::MIN) => {
                "(-1 - 9223372036854775807)".into()
            }
            Expr::Int(_, index) => wrapped(format!("((rc_int)({}))", self.index(index))),
            Expr::Read(read) if dtype.is_integer() => {
                format!("(rc_int){}", self.place(read.buffer, &read.offset))
            }
            Expr::Read(read) => self.place(read.buffer, &read.offset),
            Expr::Unary(Unary::Convert(from, to), a) => {
                match (self.scalar(a, *from), from.is_integer(), to.is_integer()) {
                    (a, true, true) => wrapped(a),
                    (a, false, true) => format!("rc_truncate({a}, {})", to.limits().1),
                    (a, ..) => format!("(({}){a})", storage_type(*to)),
                }
            }
            Expr::Binary(op, x) => {
                let [a, b] = x.each_ref().map(|it| self.scalar(it, dtype));
                let Binary::Int(_, op) = op else { return format!("({a} + {b})") };
                let call = |name: &str| format!("rc_{name}({a}, {b})");
                wrapped(match op {
                    IntOp::Max | IntOp::Min | IntOp::Nibble => call(op.spelling()),
                    IntOp::Div => call("quotient"),
                    IntOp::Mod => call("remainder"),
                    IntOp::Shl => call("left"),
                    IntOp::Shr => call("right"),
                    _ => format!("(rc_int)((rc_uint){a} {} (rc_uint){b})", op.spelling()),
                })
            }
            Expr::Select(compare, x) => {
                let [a, b] = [&x[0], &x[1]]
                    .map(|it| self.scalar(it, compare.operand_type(self.onf.compute)));
                format!(
                    "({a}{}{b} ? {} : {})",
                    compare.infix(),
                    self.scalar(&x[2], dtype),
                    self.scalar(&x[3], dtype)
                )
            }
            Expr::Guard(all, x) => format!(
                "({} ? {} : {})",
                self.condition(all),
                self.scalar(&x[0], dtype),
                self.scalar(&x[1], dtype)
            ),
            _ => "0".into(),
        }
    }
}
