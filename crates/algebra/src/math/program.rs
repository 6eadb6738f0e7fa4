//! Builds a program. Each is written once for both compute types.

use std::f64::consts::LN_2;

use super::Function;
use super::Step::{self, *};
use crate::dtype::DType;

/// ln 2 − `LN_2`.
const LN_2_TAIL: f64 = 2.3190468138462996e-17;
/// The position of [`Step::Argument`].
pub const X: usize = 0;

/// The program of `function`.
pub fn build(function: Function, compute: DType) -> Vec<Step> {
    let mut program = Program { steps: vec![Argument], compute };
    let second = if function.arity() == 2 { program.push(SecondArgument) } else { X };
    match function {
        Function::Exp => program.exp(),
        Function::Log => program.log(),
        Function::Tanh => program.tanh(),
        Function::Erf => program.erf(),
        Function::Sin => program.sin(),
        Function::Cos => program.cos(),
        Function::Floor => program.push(Floor(X)),
        Function::Atan2 => program.atan2(X, second),
        Function::Pow => program.pow(X, second),
        Function::Single => program.single(),
        Function::FromF8 => program.decode_f8(),
        Function::ToF8 => program.encode_f8(),
    };
    program.steps
}

/// The steps so far. A method that adds steps gives the position of its result.
pub struct Program {
    steps: Vec<Step>,
    pub compute: DType,
}

impl Program {
    /// Horner's rule.
    pub fn polynomial(&mut self, coefficients: [&[f64]; 2], x: usize) -> usize {
        let coefficients = self.pick(coefficients);
        let leading = self.number(coefficients[0]);
        coefficients[1..].iter().fold(leading, |sum, c| {
            let c = self.number(*c);
            self.push(Fma(sum, x, c))
        })
    }

    /// `factor`·ln 2 as the sum of two numbers, for a factor that is a power of two.
    pub fn ln_2(&mut self, factor: f64) -> [usize; 2] {
        let head = self.compute.round(LN_2);
        [head, LN_2 - head + LN_2_TAIL].map(|part| self.number(factor * part))
    }

    pub fn magnitude(&mut self, x: usize) -> usize {
        let mask = self.push(Bits(self.bits(-0.0) - 1));
        self.push(And(x, mask))
    }

    /// Rounds to f32 by adding a float whose ulp is that of the result.
    fn single(&mut self) -> usize {
        let (size, sign) = (self.magnitude(X), self.sign(X));
        if self.compute != DType::F64 {
            return self.push(Or(size, sign));
        }
        let [least_normal, greatest] =
            [f32::MIN_POSITIVE, f32::MAX].map(|limit| self.number(limit.into()));
        let infinity = self.push(Bits(self.bits(f64::INFINITY)));
        let binade = self.push(And(size, infinity));
        let binade = self.push(Greatest(binade, least_normal));
        let binade = self.push(Least(binade, greatest));
        let lift = self.power_of_two((f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS) as i32);
        let binade = self.push(And(binade, infinity));
        let rounder = self.push(Mul(binade, lift));
        let sum = self.push(Add(size, rounder));
        let rounded = self.push(Sub(sum, rounder));
        let rounded = self.push(IfLess(greatest, rounded, infinity, rounded));
        self.push(Or(rounded, sign))
    }

    /// A zero with the sign of `x`.
    pub fn sign(&mut self, x: usize) -> usize {
        let mask = self.push(Bits(self.bits(-0.0)));
        self.push(And(x, mask))
    }

    /// A one with the sign of `x`, which tells −0 from 0 in a comparison.
    pub fn signed_one(&mut self, x: usize) -> usize {
        let (sign, one) = (self.sign(x), self.number(1.0));
        self.push(Or(sign, one))
    }

    pub fn negate(&mut self, x: usize) -> usize {
        let mask = self.push(Bits(self.bits(-0.0)));
        self.push(Xor(x, mask))
    }

    /// a·b, rounded, and what the rounding lost.
    pub fn exact_product(&mut self, a: usize, b: usize) -> [usize; 2] {
        let head = self.push(Mul(a, b));
        let minus_head = self.negate(head);
        [head, self.push(Fma(a, b, minus_head))]
    }

    /// a + b, rounded, and what the rounding lost. `a` is a multiple of the ulp of `b`.
    pub fn exact_sum(&mut self, a: usize, b: usize) -> [usize; 2] {
        let head = self.push(Add(a, b));
        let taken = self.push(Sub(head, a));
        [head, self.push(Sub(b, taken))]
    }

    pub fn nan(&mut self) -> usize {
        let quiet = 1 << (self.fraction_bits() - 1);
        self.push(Bits(self.bits(f64::INFINITY) | quiet))
    }

    /// 2ⁿ.
    pub fn power_of_two(&mut self, n: i32) -> usize {
        self.number(libm::ldexp(1.0, n))
    }

    pub fn number(&mut self, value: f64) -> usize {
        self.push(Const(self.compute.round(value)))
    }

    /// The position of `step`, which is added unless the program has it already.
    pub fn push(&mut self, step: Step) -> usize {
        self.steps.iter().position(|known| *known == step).unwrap_or_else(|| {
            self.steps.push(step);
            self.steps.len() - 1
        })
    }

    pub fn pick<T: Copy>(&self, f32_and_f64: [T; 2]) -> T {
        f32_and_f64[usize::from(self.compute == DType::F64)]
    }

    pub fn bits(&self, value: f64) -> u64 {
        self.pick([(value as f32).to_bits().into(), value.to_bits()])
    }

    pub fn word_bits(&self) -> u32 {
        8 * self.compute.bytes() as u32
    }

    pub fn fraction_bits(&self) -> u32 {
        self.compute.precision() - 1
    }

    /// The least float whose spacing is 1.
    pub fn first_without_fraction(&self) -> f64 {
        (1u64 << self.fraction_bits()) as f64
    }

    pub fn bias(&self) -> f64 {
        self.compute.max_exponent().into()
    }
}
