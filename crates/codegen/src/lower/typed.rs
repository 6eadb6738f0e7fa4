//! Values of other types than the compute type. Instructions are selected by the size of a lane, so
//! that size is changed for as long as an operand of another type is lowered.

use rhocast_algebra::expr::IntOp;
use rhocast_algebra::{DType, Expr, Index};
use rhocast_onf::Access;

use super::Lowering;
use super::lanes::{Lanes, PerLane};
use crate::ssa::Value;

impl Lowering<'_> {
    /// Runs `lower` with lanes of the size of a type.
    pub(super) fn with_type<T>(&mut self, dtype: DType, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.select.set_type(dtype);
        let result = lower(self);
        self.select.set_type(outer);
        result
    }

    /// An operand in another type. If a vector cannot hold it, it is converted half by half.
    pub(super) fn converted(
        &mut self,
        operand: &Expr<Access>,
        (from, to): (DType, DType),
        mut lanes: Lanes,
    ) -> Value {
        if from.bytes() != to.bytes() {
            lanes.mask = None;
        }
        if lanes.width > 1
            && lanes.var.is_none_or(|var| !operand.uses(var))
            && from.bytes() > to.bytes()
        {
            let scalar = self.converted(
                operand,
                (from, to),
                Lanes { is_unsure: lanes.is_unsure, ..Lanes::SCALAR },
            );
            return self.select.broadcast(scalar, lanes.width);
        }
        if lanes.width * from.bytes() <= self.select.target.vector_bytes.into() {
            let value = self.with_type(from, |it| it.value(operand, lanes));
            return self.select.convert_lanes(value, (from, to), lanes.width);
        }
        let width = lanes.width / 2;
        let halves = [0, width].map(|first| {
            let fixed = lanes.fixed >> first & (u64::MAX >> (64 - width));
            (fixed != 0).then(|| {
                self.converted(
                    operand,
                    (from, to),
                    Lanes { first: lanes.first + first, width, fixed, ..lanes },
                )
            })
        });
        let source =
            |lane: i64| halves[(lane / width) as usize].map(|half| (half, (lane % width) as usize));
        self.select.shuffle(&(0..lanes.width).map(source).collect::<Vec<_>>())
    }

    /// A resolved index in each lane.
    pub(super) fn integer_value(&mut self, index: &Index, lanes: Lanes) -> Value {
        match self.per_lane(index, lanes) {
            PerLane::Apart(base, numbers) if lanes.varies(index) || base.terms().is_empty() => {
                let any = numbers.iter().flatten().next().copied().unwrap_or(0);
                let numbers = numbers.iter().map(|number| number.unwrap_or(any));
                let ramp = self.select.integers_of(numbers.collect());
                if base.terms().is_empty() {
                    return ramp;
                }
                let start = self.integer_value(&base, lanes);
                self.select.on_integers(IntOp::Add, start, ramp, lanes.width)
            }
            PerLane::Apart(..) => {
                let integer = self.integer(index);
                self.select.integer_lanes(integer, lanes.width)
            }
            each => {
                let sources = each.map(|index| {
                    let integer = self.integer(&index);
                    (self.select.integer_lanes(integer, 1), 0)
                });
                self.select.shuffle(&sources)
            }
        }
    }

    pub(super) fn on_integers(
        &mut self,
        op: IntOp,
        operands: &[Expr<Access>; 2],
        lanes: Lanes,
    ) -> Value {
        if let (IntOp::Nibble, [Expr::Read(access), Expr::Int(_, half)]) = (op, operands)
            && self.held(access.buffer).is_none()
            && let Some(value) = self.read_halves(access, half, lanes)
        {
            return value;
        }
        let [a, b] = self.operands(operands, lanes);
        self.select.on_integers(op, a, b, lanes.width)
    }
}
