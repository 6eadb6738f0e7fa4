//! Integers of 64 bits, with arithmetic that wraps.

use iced_x86::Mnemonic::*;

use super::{Select, on};
use crate::instruction::{Address, Base, Instruction, Operand};
use crate::ssa::{Motion, Type, Value};
use crate::x86::Opcode;

impl Select {
    pub fn integer(&mut self, number: i64) -> Value {
        self.build.constant(Type::INTEGER, number.to_le_bytes().into())
    }

    /// A number as an operand, in the instruction if it fits there.
    pub fn number(&mut self, number: i64) -> Operand<Value> {
        match i32::try_from(number) {
            Ok(_) => Operand::Immediate(number),
            Err(_) => Operand::Value(self.integer(number), 8),
        }
    }

    fn in_place(&mut self, opcode: Opcode, a: Value, b: Operand<Value>) -> Value {
        self.add(Instruction::new(opcode, &[Operand::Value(a, 8), b]).tied(), Type::INTEGER)
    }

    /// An address as an integer.
    pub fn pointer(&mut self, address: Address<Value>) -> Value {
        match address {
            Address { base: Base::Value(pointer), index: None, displacement: 0 } => pointer,
            _ => self.add(Instruction::new(Lea, &[Operand::Memory(address, 0)]), Type::INTEGER),
        }
    }

    /// The integer or pointer at an address that nothing writes.
    pub fn argument(&mut self, address: Address<Value>) -> Value {
        self.build.pure(
            Instruction::new(Mov, &[Operand::Memory(address, 8)]),
            Type::INTEGER,
            Motion::FREE,
        )
    }

    pub fn store_integer(&mut self, address: Address<Value>, value: Operand<Value>) {
        self.build.effect(Instruction::new(Mov, &[Operand::Memory(address, 8), value]));
    }

    pub fn plus(&mut self, a: Value, number: i64) -> Value {
        match i32::try_from(number) {
            Ok(near) => self.pointer(Address::of(a).plus(near)),
            Err(_) => {
                let far = self.integer(number);
                self.plus_times(Some(a), far, 1)
            }
        }
    }

    /// Whether an address can scale its index so.
    pub fn is_scale(factor: i64) -> bool {
        matches!(factor, 1 | 2 | 4 | 8)
    }

    /// a + factor × b, or the product alone if there is no `a`.
    pub fn plus_times(&mut self, a: Option<Value>, b: Value, factor: i64) -> Value {
        let scaled = |a, scale: i64| Address { index: Some((b, scale as u8)), ..Address::of(a) };
        match (a, factor) {
            (Some(a), _) if Select::is_scale(factor) => self.pointer(scaled(a, factor)),
            (Some(a), -1) => self.in_place(Sub, a, Operand::Value(b, 8)),
            (Some(_), _) => {
                let product = self.plus_times(None, b, factor);
                self.plus_times(a, product, 1)
            }
            (None, 1) => b,
            (None, -1) => self.add(on(Neg, 8, &[b], None).tied(), Type::INTEGER),
            (None, 2 | 3 | 5 | 9) => self.pointer(scaled(b, factor - 1)),
            (None, _) => match self.number(factor) {
                Operand::Immediate(_) => self.add(on(Imul, 8, &[b], Some(factor)), Type::INTEGER),
                far => self.in_place(Imul, b, far),
            },
        }
    }

    pub fn lesser(&mut self, a: Value, b: Value) -> Value {
        self.in_place(Cmovg, a, Operand::Value(b, 8))
    }

    pub fn greater(&mut self, a: Value, b: Value) -> Value {
        self.in_place(Cmovl, a, Operand::Value(b, 8))
    }

    /// An integer that is negative if either is.
    pub fn either_negative(&mut self, a: Value, b: Value) -> Value {
        self.in_place(Or, a, Operand::Value(b, 8))
    }

    /// ⌊a / by⌋, for a power of two.
    pub(super) fn shifted(&mut self, a: Value, by: i64) -> Value {
        self.in_place(Sar, a, Operand::Immediate(by.ilog2().into()))
    }

    /// What that division leaves.
    pub(super) fn low_bits(&mut self, a: Value, by: i64) -> Value {
        let bits = self.number(by - 1);
        self.in_place(And, a, bits)
    }

    /// ⌊a / by⌋, for `a` in `low..=high` and a positive divisor.
    pub fn quotient(&mut self, a: Value, by: i64, (low, high): (i64, i64)) -> Value {
        if by.count_ones() == 1 {
            return self.shifted(a, by);
        }
        // ⌊n / d⌋ = ⌊n·m / 2^(b + l)⌋ for 0 ≤ n < 2^b, d ≤ 2^l and m = ⌈2^(b + l) / d⌉ (Granlund and
        // Montgomery, PLDI 1994). A multiple of d is added first, so that n is not negative.
        let lift = -low.min(0).div_euclid(by);
        let n = self.plus(a, lift.wrapping_mul(by));
        let greatest = high.saturating_add(lift.saturating_mul(by)).max(1);
        let is_short = greatest < 1 << 31 && by < 1 << 31;
        let shift = if is_short { greatest.ilog2() + 1 } else { 63 } + by.ilog2() + 1;
        let factor = (1u128 << shift).div_ceil(by as u128) as u64 as i64;
        let (product, rest) = if is_short {
            (self.plus_times(None, n, factor), shift)
        } else {
            let factor = Operand::Value(self.integer(factor), 8);
            (self.in_place(Mulx, n, factor), shift - 64)
        };
        let lifted = self.in_place(Shr, product, Operand::Immediate(rest.into()));
        self.plus(lifted, -lift)
    }

    /// What that division leaves.
    pub fn remainder(&mut self, a: Value, by: i64, range: (i64, i64)) -> Value {
        if by.count_ones() == 1 {
            return self.low_bits(a, by);
        }
        let quotient = self.quotient(a, by, range);
        self.plus_times(Some(a), quotient, -by)
    }

    /// Calls the shared function with this number, on the arrays and integers at two addresses.
    pub fn call(&mut self, function: usize, lists: [Address<Value>; 2]) {
        let [arrays, integers] = lists.map(|list| Operand::Memory(list, 0));
        self.build.effect(Instruction::new(
            Call,
            &[Operand::Immediate(function as i64), arrays, integers],
        ));
    }
}
