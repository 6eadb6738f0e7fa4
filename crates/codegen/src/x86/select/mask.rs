//! Masks of lanes: in a mask register where there are such, and else as a vector of ones and zeros.

use iced_x86::Mnemonic::*;
use rhocast_algebra::expr::Compare;

use super::{Select, on};
use crate::instruction::{Bank, Instruction, Operand};
use crate::ssa::{Type, Value};
use crate::x86::{Opcode, Unit};

/// Predicates of a comparison: that neither operand is NaN, and that one is.
pub(super) const ORDERED: i64 = 7;
pub(super) const UNORDERED: i64 = 3;

impl Select {
    fn mask_type(&self, lanes: i64) -> Type {
        if self.target.masks { self.target.widest(Bank::Mask) } else { self.floats(lanes) }
    }

    /// The mask of the lanes whose bit is set.
    pub fn mask(&mut self, bits: u64, lanes: i64) -> Value {
        match self.target.masks {
            true => self.build.constant(self.mask_type(lanes), bits.to_le_bytes().into()),
            false => {
                self.words(self.bytes(1), (0..lanes).map(|lane| (bits >> lane & 1).wrapping_neg()))
            }
        }
    }

    fn of_masks(
        &mut self,
        [register, vector]: [Opcode; 2],
        masks: [Value; 2],
        lanes: i64,
    ) -> Value {
        let (ty, opcode) =
            (self.mask_type(lanes), if self.target.masks { register } else { vector });
        self.add(on(opcode, ty.bytes, &masks, None), ty)
    }

    pub fn both(&mut self, a: Value, b: Value, lanes: i64) -> Value {
        self.of_masks([Kandw, Vandps], [a, b], lanes)
    }

    /// The lanes of `a` that are not in `b`.
    pub fn without(&mut self, a: Value, b: Value, lanes: i64) -> Value {
        self.of_masks([Kandnw, Vandnps], [b, a], lanes)
    }

    pub(super) fn predicate(&mut self, predicate: i64, a: Value, b: Value, lanes: i64) -> Value {
        let mut comparison = self.form([Vcmpps, Vcmppd, Vcmpss, Vcmpsd], &[a, b], lanes);
        comparison.operands.push(Operand::Immediate(predicate));
        self.add(comparison, self.mask_type(lanes))
    }

    /// `x` where `a` compares so to `b`, and `y` elsewhere.
    pub fn choose(&mut self, compare: Compare, [a, b, x, y]: [Value; 4], lanes: i64) -> Value {
        let predicate = match compare {
            Compare::Equal => 0,
            Compare::Less => 1,
            Compare::LessEqual => 2,
            Compare::Below(_) | Compare::Same(_) => {
                let forms = if matches!(compare, Compare::Below(_)) {
                    [Vpcmpgtd, Vpcmpgtq]
                } else {
                    [Vpcmpeqd, Vpcmpeqq]
                };
                let holds = self.add(
                    on(self.either(forms), self.floats(lanes).bytes, &[b, a], None),
                    self.mask_type(lanes),
                );
                return self.pick(holds, x, y, lanes);
            }
        };
        let holds = self.predicate(predicate, a, b, lanes);
        self.pick(holds, x, y, lanes)
    }

    /// `x` in the lanes of a mask, and `y` in the others.
    pub fn pick(&mut self, mask: Value, x: Value, y: Value, lanes: i64) -> Value {
        let (ty, zeroes) = (self.floats(lanes), self.is_zero(y));
        let instruction = match (self.target.masks, zeroes) {
            _ if x == y => return x,
            (false, true) => on(Vandps, ty.bytes, &[mask, x], None),
            (false, false) => {
                on(self.either([Vblendvps, Vblendvpd]), ty.bytes, &[y, x, mask], None)
            }
            (true, _) => match self.merged(x, y, lanes) {
                Some(merged) => merged.under(mask),
                None if zeroes => {
                    on(self.either([Vmovups, Vmovupd]), ty.bytes, &[x], None).under(mask)
                }
                None => {
                    on(self.either([Vblendmps, Vblendmpd]), ty.bytes, &[y, x], None).under(mask)
                }
            },
        };
        self.add(instruction, ty)
    }

    /// The instruction of `x`, so changed that under a mask it leaves `y` in the other lanes.
    fn merged(&self, x: Value, y: Value, lanes: i64) -> Option<Instruction<Value>> {
        let ty = self.floats(lanes);
        let is_fresh = !self.build.is_invariant(x) && self.build.function[x].ty == ty;
        let own = self.build.function.instruction(x).filter(|it| is_fresh && it.mask.is_none())?;
        // An operation on one element would mask only that.
        own.operands.first().filter(|it| {
            lanes == 1 || matches!(it, Operand::Value(_, bytes) if *bytes == ty.bytes)
        })?;
        let mut merged = Instruction { result: None, ..own.clone() };
        match (own.unit(), own.opcode) {
            (Unit::Fma, _) => (own.operands[0].value() == Some(y)).then_some(merged),
            (
                _,
                Vcvtdq2ps | Vcvttps2dq | Vpmuludq | Vcvtsi2ss | Vcvtsi2sd | Vrndscaleps
                | Vrndscalepd,
            ) => None,
            _ if own.tied => None,
            (Unit::Add | Unit::Multiply | Unit::Extreme, _) if self.is_zero(y) => Some(merged),
            (Unit::Add | Unit::Multiply | Unit::Extreme, _) => {
                merged.operands.insert(0, Operand::Value(y, ty.bytes));
                Some(merged.tied())
            }
            _ => None,
        }
    }

    /// An integer in every lane, each as wide as the compute type. Higher bits are lost.
    pub fn integer_lanes(&mut self, integer: Value, lanes: i64) -> Value {
        let (size, ty) = (self.bytes(1), self.floats(lanes));
        let mut source = integer;
        if !self.target.masks || lanes == 1 {
            source =
                self.add(on(self.either([Vmovd, Vmovq]), size, &[integer], None), self.floats(1));
        }
        match lanes {
            1 => source,
            _ => self.add(on(self.either([Vpbroadcastd, Vpbroadcastq]), size, &[source], None), ty),
        }
    }

    /// The mask of the lanes in which a vector of such integers is at least the lane's number. It has
    /// no lane whose number is `None`, and none past those.
    pub fn at_least(&mut self, integers: Value, least: &[Option<i64>]) -> Value {
        let (lanes, never) = (least.len() as i64, self.either([i32::MAX.into(), i64::MAX]));
        let bytes = self.floats(lanes).bytes;
        let below = least.iter().map(|least| least.map_or(never, |least| least - 1));
        let below = below.chain(std::iter::repeat(never)).take((bytes / self.bytes(1)).into());
        let below = self.words(self.bytes(1), below.map(|number| number as u64));
        self.add(
            on(self.either([Vpcmpgtd, Vpcmpgtq]), bytes, &[integers, below], None),
            self.mask_type(lanes),
        )
    }
}
