//! Expressions, as vectors.

use rhocast_algebra::eval::Scope;
use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::{Expr, Index};
use rhocast_onf::Access;

use super::Lowering;
use super::lanes::{Lanes, PerLane};
use crate::ssa::Value;
use crate::x86::Source;

impl Lowering<'_> {
    /// The value in each active lane.
    pub(super) fn value(&mut self, expr: &Expr<Access>, lanes: Lanes) -> Value {
        let width = lanes.width;
        if let Some(number) = self.constant(expr) {
            return self.select.float(number, width);
        }
        // These are quicker for one element than for a vector of equal ones.
        let is_slow = matches!(expr, Expr::Unary(Unary::Sqrt, _) | Expr::Binary(Binary::Div, _));
        if is_slow && width > 1 && lanes.var.is_none_or(|var| !expr.uses(var)) {
            let scalar = self.value(
                expr,
                Lanes { mask: lanes.mask, is_unsure: lanes.is_unsure, ..Lanes::SCALAR },
            );
            return self.select.broadcast(scalar, width);
        }
        match expr {
            Expr::Const(_) | Expr::Acc => {
                unreachable!("numbers are folded, and an ONF has no `Acc`")
            }
            Expr::Index(index) => self.index_value(&self.resolve(index), lanes),
            Expr::Read(access) => match self.held(access.buffer) {
                Some(held) => self.shuffle(held, &access.offset, lanes),
                None => self.read(access, lanes),
            },
            Expr::Guard(all, arms) => self.guard(expr, all, arms, lanes),
            Expr::Int(_, index) => self.integer_value(&self.resolve(index), lanes),
            Expr::Unary(Unary::Convert(from, to), a) => self.converted(a, (*from, *to), lanes),
            Expr::Binary(Binary::Int(_, op), x) => self.on_integers(*op, x, lanes),
            Expr::Unary(op, a) => {
                let a = self.value(a, lanes);
                match op {
                    Unary::Neg => self.select.negate(a, width),
                    Unary::Abs => self.select.magnitude(a, width),
                    Unary::Sqrt => self.select.root(a, width),
                    Unary::Convert(..) => unreachable!("its operand has another type"),
                    Unary::Math(function) => self.select.function(*function, &[a], width)[0],
                }
            }
            Expr::Binary(op, x) => {
                let [a, b] = self.operands(x, lanes);
                self.select.binary(*op, a, b, width)
            }
            Expr::Fma(x) => {
                let x = self.operands(x, lanes);
                self.select.fma(x, width)
            }
            Expr::Select(compare, x) => {
                let x = self.operands(x, lanes);
                self.select.choose(*compare, x, width)
            }
        }
    }

    pub(super) fn operands<const N: usize>(
        &mut self,
        all: &[Expr<Access>; N],
        lanes: Lanes,
    ) -> [Value; N] {
        all.each_ref().map(|operand| self.value(operand, lanes))
    }

    /// The value of an expression of numbers alone.
    pub(super) fn constant(&self, expr: &Expr<Access>) -> Option<f64> {
        if expr.any(&|node| {
            matches!(node, Expr::Read(_) | Expr::Index(_) | Expr::Guard(..)) || node.is_typed()
        }) {
            return None;
        }
        Scope { compute: self.onf.compute, place: &[], acc: f64::NAN, data: &|_, _| 0 }
            .value(expr, &mut |_| Err(()))
            .ok()
    }

    fn index_value(&mut self, index: &Index, lanes: Lanes) -> Value {
        let (compute, vars) = (self.onf.compute, &self.onf.vars);
        let is_exact = |index: &Index| {
            let (low, high) = index.range(vars);
            low.unsigned_abs().max(high.unsigned_abs()) < 1 << (compute.precision() - 1)
        };
        match self.per_lane(index, lanes) {
            PerLane::Apart(base, numbers)
                if lanes.varies(index) && is_exact(&base) && is_exact(index) =>
            {
                let numbers: Vec<f64> =
                    numbers.iter().map(|number| number.unwrap_or(0) as f64).collect();
                let ramp = self.select.floats_of(&numbers);
                if base.as_constant().is_some() {
                    return ramp;
                }
                let start = self.index_value(&base, lanes);
                self.select.binary(Binary::Add, start, ramp, lanes.width)
            }
            per_lane => {
                let sources = per_lane.map(|index| {
                    let integer = self.integer(&index);
                    (self.select.convert(integer), 0)
                });
                self.select.shuffle(&sources)
            }
        }
    }

    /// A read of registers.
    fn shuffle(&mut self, held: usize, offset: &Index, lanes: Lanes) -> Value {
        let size = self.registers[held].lanes;
        let first = self.number(offset, lanes, 0);
        let in_order = lanes.width == 1 || lanes.var.and_then(|var| offset.stride(var)) == Some(1);
        let source = |it: &Self, element: i64| -> Source {
            let own =
                it.registers[held].values.get(usize::try_from(element.div_euclid(size)).ok()?)?;
            Some((own.value, element.rem_euclid(size) as usize))
        };
        if let Some((value, 0)) = source(self, first).filter(|_| in_order && lanes.width <= size) {
            return value;
        }
        let sources = lanes.each(|lane| {
            let element = self.number(offset, lanes, lane);
            source(self, element)
        });
        let sources: Vec<Source> = sources.map(Option::flatten).collect();
        self.select.shuffle(&sources)
    }
}
