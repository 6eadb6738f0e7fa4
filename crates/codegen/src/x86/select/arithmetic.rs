//! Operations on floats, each with the bits that the DNF defines.

use iced_x86::Mnemonic::*;
use rhocast_algebra::expr::Binary;

use super::mask::{ORDERED, UNORDERED};
use super::{Select, on};
use crate::instruction::{Instruction, Operand};
use crate::ssa::Value;
use crate::x86::Opcode;

/// An operation on vectors of f32 and of f64, and on one of each.
pub(super) type Forms = [Opcode; 4];

pub(super) const ADD: Forms = [Vaddps, Vaddpd, Vaddss, Vaddsd];
pub(super) const SUBTRACT: Forms = [Vsubps, Vsubpd, Vsubss, Vsubsd];
pub(super) const MULTIPLY: Forms = [Vmulps, Vmulpd, Vmulss, Vmulsd];
pub(super) const DIVIDE: Forms = [Vdivps, Vdivpd, Vdivss, Vdivsd];
const ROOT: Forms = [Vsqrtps, Vsqrtpd, Vsqrtss, Vsqrtsd];
const FMA: Forms = [Vfmadd231ps, Vfmadd231pd, Vfmadd231ss, Vfmadd231sd];
/// These two give their second operand if the two are equal, or if either is NaN.
pub(super) const GREATEST: Forms = [Vmaxps, Vmaxpd, Vmaxss, Vmaxsd];
pub(super) const LEAST: Forms = [Vminps, Vminpd, Vminss, Vminsd];
/// It takes a lane of its second operand in place of the first's, by a table of classes of floats.
const FIX_UP: Forms = [Vfixupimmps, Vfixupimmpd, Vfixupimmss, Vfixupimmsd];
/// The table that takes both classes of NaN.
const NAN_TABLE: u64 = 0x11;

impl Select {
    fn bits(&self, number: f64) -> u64 {
        self.either([(number as f32).to_bits().into(), number.to_bits()])
    }

    pub(super) fn splat(&mut self, bits: u64, lanes: i64) -> Value {
        self.repeated(self.bytes(1), bits, self.bytes(lanes))
    }

    /// A number in every lane.
    pub fn float(&mut self, number: f64, lanes: i64) -> Value {
        self.splat(self.bits(number), lanes)
    }

    /// A number for each lane.
    pub fn floats_of(&mut self, numbers: &[f64]) -> Value {
        let words: Vec<u64> = numbers.iter().map(|number| self.bits(*number)).collect();
        self.words(self.bytes(1), words)
    }

    /// The number in every lane of a value, if it is such a constant.
    fn known(&self, value: Value) -> Option<f64> {
        let mut words = self.build.function.constant(value)?.chunks(self.bytes(1).into());
        let first = words.next()?;
        words.all(|word| word == first).then(|| match first.try_into() {
            Ok(single) => Some(f32::from_le_bytes(single).into()),
            Err(_) => first.try_into().ok().map(f64::from_le_bytes),
        })?
    }

    /// The nearest scalar to an integer.
    pub fn convert(&mut self, integer: Value) -> Value {
        // The instruction keeps the other lanes of its first operand, and would wait for them.
        let operands = [Operand::Value(self.float(0.0, 1), 16), Operand::Value(integer, 8)];
        self.add(Instruction::new(self.either([Vcvtsi2ss, Vcvtsi2sd]), &operands), self.floats(1))
    }

    pub(super) fn form(&self, forms: Forms, values: &[Value], lanes: i64) -> Instruction<Value> {
        match lanes {
            1 => on(self.either([forms[2], forms[3]]), self.bytes(1), values, None),
            _ => on(self.either([forms[0], forms[1]]), self.floats(lanes).bytes, values, None),
        }
    }

    pub(super) fn apply(&mut self, forms: Forms, values: &[Value], lanes: i64) -> Value {
        self.add(self.form(forms, values, lanes), self.floats(lanes))
    }

    /// An operation on bits, which has no form for one lane.
    pub(super) fn bitwise(&mut self, forms: [Opcode; 2], values: &[Value], lanes: i64) -> Value {
        self.packed(self.either(forms), self.bytes(lanes), values, None)
    }

    pub fn negate(&mut self, a: Value, lanes: i64) -> Value {
        let sign = self.float(-0.0, lanes);
        self.bitwise([Vxorps, Vxorpd], &[a, sign], lanes)
    }

    pub fn magnitude(&mut self, a: Value, lanes: i64) -> Value {
        let rest = self.splat(self.bits(-0.0) - 1, lanes);
        self.bitwise([Vandps, Vandpd], &[a, rest], lanes)
    }

    pub fn root(&mut self, a: Value, lanes: i64) -> Value {
        self.apply(ROOT, &[a, a][..if lanes == 1 { 2 } else { 1 }], lanes)
    }

    /// a·b + c.
    pub fn fma(&mut self, [a, b, c]: [Value; 3], lanes: i64) -> Value {
        self.add(self.form(FMA, &[c, a, b], lanes).tied(), self.floats(lanes))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value, lanes: i64) -> Value {
        let forms = match op {
            Binary::Add | Binary::WideAdd => ADD,
            Binary::Int(_, op) => return self.on_integers(op, a, b, lanes),
            Binary::Sub => SUBTRACT,
            Binary::Mul => MULTIPLY,
            Binary::Max => return self.extreme(GREATEST, a, b, lanes),
            Binary::Min => return self.extreme(LEAST, a, b, lanes),
            Binary::Math(function) => return self.calls(function, &[[a, b]], lanes)[0],
            Binary::Div => match self.known(b).and_then(|by| self.exact_reciprocal(by)) {
                Some(reciprocal) => {
                    let factor = self.float(reciprocal, lanes);
                    return self.apply(MULTIPLY, &[a, factor], lanes);
                }
                None => DIVIDE,
            },
        };
        self.apply(forms, &[a, b], lanes)
    }

    /// That of a power of two, whose products round as the quotients do.
    fn exact_reciprocal(&self, by: f64) -> Option<f64> {
        let is_power = by.is_normal() && by.to_bits() << 12 == 0;
        let (least, reciprocal) = (self.compute.least_normal(), by.recip());
        (is_power && by.abs() >= least && reciprocal.abs() >= least).then_some(reciprocal)
    }

    /// The instruction drops a NaN in its first operand, so that has to be put back.
    fn extreme(&mut self, forms: Forms, a: Value, b: Value, lanes: i64) -> Value {
        if self.known(a).is_some_and(|a| !a.is_nan()) {
            return self.apply(forms, &[a, b], lanes);
        }
        // Numbers that are equal have equal bits, unless they are zeros.
        if self.known(b).is_some_and(|b| !b.is_nan() && b != 0.0) {
            return self.apply(forms, &[b, a], lanes);
        }
        if self.target.masks && self.has_chains {
            // This leaves an accumulator in its register, but the next step waits for two instructions.
            let (plain, table) = (self.apply(forms, &[a, b], lanes), self.splat(NAN_TABLE, lanes));
            let mut fix = self.form(FIX_UP, &[plain, a, table], lanes).tied();
            fix.operands.push(Operand::Immediate(0));
            return self.add(fix, self.floats(lanes));
        }
        if self.target.masks {
            let ordered = self.predicate(ORDERED, a, a, lanes);
            let masked = self.form(forms, &[a, a, b], lanes).tied().under(ordered);
            return self.add(masked, self.floats(lanes));
        }
        // A lane of a mask that holds is a NaN.
        let (plain, nan) =
            (self.apply(forms, &[a, b], lanes), self.predicate(UNORDERED, a, a, lanes));
        self.bitwise([Vorps, Vorpd], &[plain, nan], lanes)
    }
}
