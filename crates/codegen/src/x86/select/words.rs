//! Integers in the lanes of vectors, conversions between types, and integers that addresses load.

use iced_x86::Mnemonic::*;
use rhocast_algebra::DType::{self, F32, F64, I32, I64};
use rhocast_algebra::expr::{Binary, Compare, IntOp};
use rhocast_algebra::index::Load;

use super::{Select, Site, on, vector};
use crate::instruction::{Instruction, Operand};
use crate::ssa::{Type, Value};
use crate::x86::PIECE_BYTES;

impl Select {
    /// An integer for each lane.
    pub fn integers_of(&mut self, numbers: Vec<i64>) -> Value {
        let count = numbers.len().max((PIECE_BYTES / self.bytes(1)).into());
        self.words(
            self.bytes(1),
            numbers.into_iter().cycle().take(count).map(|number| number as u64),
        )
    }

    fn integer_splat(&mut self, number: i64, lanes: i64) -> Value {
        self.repeated(self.bytes(1), number as u64, self.bytes(lanes))
    }

    /// The integer in every lane of a value, if it is such a constant.
    fn known_integer(&self, value: Value) -> Option<i64> {
        let mut words = self.build.function.constant(value)?.chunks(self.bytes(1).into());
        let first = words.next()?;
        let number = first.iter().rfold(0, |number, byte| number << 8 | i64::from(*byte));
        words.all(|word| word == first).then(|| self.either([I32, I64]).wrap(number))
    }

    fn if_below(&mut self, operands: [Value; 4], lanes: i64) -> Value {
        self.choose(Compare::Below(self.either([I32, I64])), operands, lanes)
    }

    fn if_same(&mut self, operands: [Value; 4], lanes: i64) -> Value {
        self.choose(Compare::Same(self.either([I32, I64])), operands, lanes)
    }

    pub fn on_integers(&mut self, op: IntOp, a: Value, b: Value, lanes: i64) -> Value {
        let (bytes, is_wide) = (self.bytes(lanes), self.compute == F64);
        let count =
            self.known_integer(b).filter(|count| (0..8 * self.compute.bytes()).contains(count));
        let forms = match op {
            IntOp::Shl if count.is_some() => {
                return self.packed(self.either([Vpslld, Vpsllq]), bytes, &[a], count);
            }
            IntOp::Shr if count.is_some() && !is_wide => {
                return self.packed(Vpsrad, bytes, &[a], count);
            }
            IntOp::Shr if is_wide => {
                // With the bits of a negative number flipped, zeros may come in.
                let [zero, ones] = [0, -1].map(|number| self.integer_splat(number, lanes));
                let sign = self.if_below([a, zero, ones, zero], lanes);
                let flipped = self.on_integers(IntOp::Xor, a, sign, lanes);
                let shifted = self.packed(Vpsrlvq, bytes, &[flipped, b], None);
                return self.on_integers(IntOp::Xor, shifted, sign, lanes);
            }
            IntOp::Mul if is_wide => return self.wide_product(a, b, lanes),
            IntOp::Max if is_wide => return self.if_below([a, b, b, a], lanes),
            IntOp::Min if is_wide => return self.if_below([a, b, a, b], lanes),
            IntOp::Div | IntOp::Mod => return self.divided(op, a, b, lanes),
            IntOp::Nibble => {
                let [two, top] = [2, 8 * self.compute.bytes() - 4]
                    .map(|number| self.integer_splat(number, lanes));
                let passed = self.on_integers(IntOp::Shl, b, two, lanes);
                let count = self.on_integers(IntOp::Sub, top, passed, lanes);
                let raised = self.on_integers(IntOp::Shl, a, count, lanes);
                return self.on_integers(IntOp::Shr, raised, top, lanes);
            }
            IntOp::Add => [Vpaddd, Vpaddq],
            IntOp::Sub => [Vpsubd, Vpsubq],
            IntOp::Mul => [Vpmulld; 2],
            IntOp::Max => [Vpmaxsd; 2],
            IntOp::Min => [Vpminsd; 2],
            IntOp::And => [Vandps, Vandpd],
            IntOp::Or => [Vorps, Vorpd],
            IntOp::Xor => [Vxorps, Vxorpd],
            IntOp::Shl => [Vpsllvd, Vpsllvq],
            IntOp::Shr => [Vpsravd; 2],
        };
        self.bitwise(forms, &[a, b], lanes)
    }

    /// a·b = aₗ·bₗ + 2³²·(aₕ·bₗ + aₗ·bₕ), in 64 bits.
    fn wide_product(&mut self, a: Value, b: Value, lanes: i64) -> Value {
        let bytes = self.bytes(lanes);
        let [high_a, high_b] = [a, b].map(|value| self.packed(Vpsrlq, bytes, &[value], Some(32)));
        let [low, left, right] = [[a, b], [high_a, b], [a, high_b]]
            .map(|both| self.packed(Vpmuludq, bytes, &both, None));
        let cross = self.packed(Vpaddq, bytes, &[left, right], None);
        let raised = self.packed(Vpsllq, bytes, &[cross], Some(32));
        self.packed(Vpaddq, bytes, &[low, raised], None)
    }

    /// A lane of 64 bits, as the first of a vector.
    fn lane(&mut self, value: Value, lane: i64) -> Value {
        let outer = self.set_type(I64);
        let moved = self.shuffle(&[Some((value, lane as usize))]);
        self.set_type(outer);
        moved
    }

    /// The same in a general register.
    fn general(&mut self, value: Value, lane: i64) -> Value {
        let moved = self.lane(value, lane);
        self.add(on(Vmovq, 8, &[moved], None), Type::INTEGER)
    }

    /// The vector of some scalars.
    fn each_lane(&mut self, lanes: i64, mut scalar: impl FnMut(&mut Self, i64) -> Value) -> Value {
        let sources: Vec<_> = (0..lanes).map(|lane| Some((scalar(self, lane), 0))).collect();
        self.shuffle(&sources)
    }

    /// The quotient or the remainder of lanes of 64 bits, one by one. The instruction truncates, and
    /// traps on a divisor of 0 or −1.
    fn divided(&mut self, op: IntOp, a: Value, b: Value, lanes: i64) -> Value {
        let [zero, one, minus_one] = [0, 1, -1].map(|number| self.integer_splat(number, lanes));
        let not_zero = self.if_same([b, zero, one, b], lanes);
        let by = self.if_same([b, minus_one, one, not_zero], lanes);
        let quotient = self.each_lane(lanes, |it, lane| {
            let operands = [a, by].map(|value| Operand::Value(it.general(value, lane), 8));
            let own = it.add(Instruction::new(Idiv, &operands).tied(), Type::INTEGER);
            it.integer_lanes(own, 1)
        });
        let whole = self.wide_product(quotient, by, lanes);
        let left = self.on_integers(IntOp::Sub, a, whole, lanes);
        let (signs, step) = (
            self.on_integers(IntOp::Xor, left, by, lanes),
            if op == IntOp::Div { minus_one } else { by },
        );
        let step = self.if_below([signs, zero, step, zero], lanes);
        let step = self.if_same([left, zero, zero, step], lanes);
        if op == IntOp::Mod {
            return self.on_integers(IntOp::Add, left, step, lanes);
        }
        let (floor, negated) = (
            self.on_integers(IntOp::Add, quotient, step, lanes),
            self.on_integers(IntOp::Sub, zero, a, lanes),
        );
        let signed = self.if_same([b, minus_one, negated, floor], lanes);
        self.if_same([b, zero, zero, signed], lanes)
    }

    /// Lanes of one type in another, which is the one at hand.
    pub fn convert_lanes(&mut self, value: Value, (from, to): (DType, DType), lanes: i64) -> Value {
        let (short, long) = (4 * lanes as u16, 8 * lanes as u16);
        match (from, to) {
            (I32, F32) => self.packed(Vcvtdq2ps, short, &[value], None),
            (I32, F64) => self.doubled(Vcvtdq2pd, value, long),
            (I32, _) => self.doubled(Vpmovsxdq, value, long),
            (I64, I32) => self.shuffle(
                &(0..lanes as usize).map(|lane| Some((value, 2 * lane))).collect::<Vec<_>>(),
            ),
            (I64, _) => self.each_lane(lanes, |it, lane| {
                let integer = it.general(value, lane);
                it.convert(integer)
            }),
            (F32, F64) => self.doubled(Vcvtps2pd, value, long),
            (F64, F32) => self.halved(Vcvtpd2ps, value, long, None),
            (F64, I32) => {
                self.set_type(F64);
                let [zero, least, most] =
                    [0, i32::MIN, i32::MAX].map(|number| self.float(number.into(), lanes));
                let number = self.choose(Compare::Equal, [value, value, value, zero], lanes);
                let raised = self.binary(Binary::Max, least, number, lanes);
                let held = self.binary(Binary::Min, most, raised, lanes);
                self.set_type(I32);
                self.halved(Vcvttpd2dq, held, long, None)
            }
            _ => {
                // The instructions give the least integer for all that does not fit.
                let cut = match to {
                    I32 => self.packed(Vcvttps2dq, short, &[value], None),
                    _ => self.each_lane(lanes, |it, lane| {
                        let own = it.lane(value, lane);
                        let integer = it.add(on(Vcvttsd2si, 8, &[own], None), Type::INTEGER);
                        it.integer_lanes(integer, 1)
                    }),
                };
                let (past, most, zero) = (
                    self.float(-(to.limits().0 as f64), lanes),
                    self.integer_splat(to.limits().1, lanes),
                    self.float(0.0, lanes),
                );
                let held = self.choose(Compare::LessEqual, [past, value, most, cut], lanes);
                self.choose(Compare::Equal, [value, value, held, zero], lanes)
            }
        }
    }

    /// The low byte of each word in so many bytes.
    pub(super) fn low_bytes(&mut self, words: Value, bytes: u16) -> Value {
        if self.target.masks {
            return self.add(on(Vpmovdb, vector(bytes).bytes, &[words], None), vector(bytes / 4));
        }
        let low = self.repeated(4, 0xff, bytes);
        let kept = self.packed(Vandps, bytes, &[words, low], None);
        let high = self.extract(kept, PIECE_BYTES, usize::from(bytes > PIECE_BYTES));
        let halves = self.packed(Vpackusdw, PIECE_BYTES, &[kept, high], None);
        self.packed(Vpackuswb, PIECE_BYTES, &[halves, halves], None)
    }

    /// The signed halves of the bytes at a site, for 8 or 16 lanes. Each lane gets the word that holds
    /// its half, moves that to the top, and shifts the sign back down.
    pub fn load_halves(&mut self, site: &Site, lanes: i64) -> Value {
        let words = Site { dtype: I32, ..*site };
        let broadcast = match lanes {
            8 => self.load_broadcast(&words, lanes),
            _ => {
                let both = self.load(&words, lanes / 8);
                self.shuffle(
                    &(0..lanes as usize).map(|lane| Some((both, lane / 8))).collect::<Vec<_>>(),
                )
            }
        };
        let counts = self.integers_of((0..lanes).map(|lane| 28 - 4 * (lane % 8)).collect());
        let raised = self.packed(Vpsllvd, self.bytes(lanes), &[broadcast, counts], None);
        self.packed(Vpsrad, self.bytes(lanes), &[raised], Some(28))
    }

    /// The integer at a site in a general register, held within the range of `load`.
    pub fn load_integer(&mut self, site: &Site, load: &Load) -> Value {
        let opcode = match site.dtype {
            I64 => Mov,
            I32 => Movsxd,
            DType::I8 => Movsx,
            _ => Movzx,
        };
        let memory = Operand::Memory(site.address, site.dtype.bytes() as u16);
        let mut value = self.build.pure(site.with(opcode, &[memory]), Type::INTEGER, site.motion);
        let (least, most) = site.dtype.limits();
        if load.saturates || load.min <= least {
            if load.min > least {
                let min = self.integer(load.min);
                value = self.greater(value, min);
            }
            if load.max < most {
                let max = self.integer(load.max);
                value = self.lesser(value, max);
            }
            return value;
        }
        // Without its sign, what is below the range is above it.
        let operands = [self.plus(value, -load.min), self.integer(load.max - load.min)]
            .map(|it| Operand::Value(it, 8));
        let held = self.add(Instruction::new(Cmova, &operands).tied(), Type::INTEGER);
        self.plus(held, load.min)
    }
}
