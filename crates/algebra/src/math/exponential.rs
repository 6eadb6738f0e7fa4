//! `exp`, `log`, `tanh` and `erf`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::Step::*;
use super::coefficients;
use super::program::{Program, X};

impl Program {
    /// eˣ = eʳ·2ⁿ·2ⁿ, where x = 2n·ln 2 + r.
    ///
    /// No one float spans the exponents from the least subnormal to overflow. Two equal factors
    /// do, at the price of a wider r, and only the last product rounds. At the lower clamp 2ⁿ is
    /// exactly 0, so a masked score of −∞ or −10⁹ meets no subnormal.
    pub fn exp(&mut self) -> usize {
        let [low, high] = self.pick([[-176.0, 89.0], [-1418.0, 710.0]]).map(|c| self.number(c));
        let x = self.push(Greatest(low, X));
        let x = self.push(Least(high, x));
        let (r, scale) = self.reduce(x, 2.0);
        let slope = self.polynomial(coefficients::EXP, r);
        let one = self.number(1.0);
        let power = self.push(Fma(slope, r, one));
        let half_way = self.push(Mul(power, scale));
        self.push(Mul(half_way, scale))
    }

    /// ln x = n·ln 2 + ln(1 + f), where ln(1 + f) = 2 atanh s, s = f / (2 + f) and 2s = f − s·f.
    pub fn log(&mut self) -> usize {
        let (n, f) = self.split_exponent(X);
        let minus_two = self.number(-2.0);
        let divisor = self.push(Sub(minus_two, f));
        let minus_s = self.push(Div(f, divisor));
        let z = self.push(Mul(minus_s, minus_s));
        let series = self.polynomial(coefficients::LOG, z);
        let factor = self.push(Fma(series, z, f));
        let y = self.push(Fma(minus_s, factor, f));
        let [head, tail] = self.ln_2(1.0);
        let y = self.push(Fma(n, tail, y));
        let y = self.push(Fma(n, head, y));

        let zero = self.number(0.0);
        let [infinity, minus_infinity] =
            [f64::INFINITY, f64::NEG_INFINITY].map(|c| self.push(Bits(self.bits(c))));
        let nan = self.nan();
        let not_positive = self.push(IfEqual(X, zero, minus_infinity, nan));
        let y = self.push(IfLess(zero, X, y, not_positive));
        self.push(IfLess(X, infinity, y, X))
    }

    /// tanh a = e / (e + 2), where e = e²ᵃ − 1.
    pub fn tanh(&mut self) -> usize {
        self.odd([10.0, 20.0], |program, a| {
            let twice = program.push(Add(a, a));
            let e = program.expm1(twice);
            let two = program.number(2.0);
            let divisor = program.push(Add(e, two));
            program.push(Div(e, divisor))
        })
    }

    /// erf a = |eʸ − 1|, where y = ln erfc a is smooth enough for one polynomial.
    pub fn erf(&mut self) -> usize {
        self.odd([4.0, 6.0], |program, a| {
            let factor = program.polynomial(coefficients::ERF, a);
            let sign = program.push(Bits(program.bits(-0.0)));
            let minus_a = program.push(Or(a, sign));
            let y = program.push(Fma(factor, a, minus_a));
            let e = program.expm1(y);
            program.magnitude(e)
        })
    }

    /// An odd function, from its values for positive arguments, which round to 1 from `flat` on.
    fn odd(&mut self, flat: [f64; 2], positive: impl Fn(&mut Self, usize) -> usize) -> usize {
        let flat = self.number(self.pick(flat));
        let a = self.magnitude(X);
        let a = self.push(Least(flat, a));
        let y = positive(self, a);
        let sign = self.sign(X);
        self.push(Or(y, sign))
    }

    /// eˣ − 1 = 2ⁿ·(eʳ − 1) + (2ⁿ − 1), for an x whose 2ⁿ is normal.
    fn expm1(&mut self, x: usize) -> usize {
        let (r, scale) = self.reduce(x, 1.0);
        let curve = self.polynomial(coefficients::EXPM1, r);
        let slope = self.push(Mul(curve, r));
        let small = self.push(Fma(slope, r, r));
        let one = self.number(1.0);
        let large = self.push(Sub(scale, one));
        self.push(Fma(scale, small, large))
    }

    /// r and 2ⁿ, where x = n·`octaves`·ln 2 + r and n is the nearest integer.
    fn reduce(&mut self, x: usize, octaves: f64) -> (usize, usize) {
        // Adding this rounds to an integer, and leaves the exponent field of 2ⁿ in the lowest bits.
        let shifter = self.number(1.5 * self.first_without_fraction() + self.bias());
        let per_step = self.number(LOG2_E / octaves);
        let shifted = self.push(Fma(x, per_step, shifter));
        let n = self.push(Sub(shifted, shifter));
        let [head, tail] = self.ln_2(-octaves);
        let r = self.push(Fma(n, head, x));
        let r = self.push(Fma(n, tail, r));
        (r, self.push(ShiftLeft(shifted, self.fraction_bits())))
    }

    /// n and f, where a positive x is 2ⁿ·(1 + f) and √½ ≤ 1 + f < √2.
    pub fn split_exponent(&mut self, x: usize) -> (usize, usize) {
        let (width, whole) = (self.fraction_bits(), self.first_without_fraction());
        let least_normal = self.number(self.compute.least_normal());
        let lift = self.number(whole);
        let lifted = self.push(Mul(x, lift));
        let normal = self.push(IfLess(x, least_normal, lifted, x));
        let [plain, raised] = [0, width].map(|n| self.number(whole + self.bias() + f64::from(n)));
        let origin = self.push(IfLess(x, least_normal, raised, plain));

        // Adding this carries into the exponent field just where the significand reaches √2.
        let carry = self.push(Bits(self.bits(1.0) - self.bits(FRAC_1_SQRT_2)));
        let carried = self.push(IntAdd(normal, carry));
        let field = self.push(ShiftRight(carried, width));
        let as_float = self.push(Or(field, lift));
        let n = self.push(Sub(as_float, origin));

        let mask = self.push(Bits((1 << width) - 1));
        let fraction = self.push(And(carried, mask));
        let root_half = self.push(Bits(self.bits(FRAC_1_SQRT_2)));
        let significand = self.push(IntAdd(fraction, root_half));
        let one = self.number(1.0);
        (n, self.push(Sub(significand, one)))
    }
}
