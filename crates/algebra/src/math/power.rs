//! `pow`, as exp(y·ln x). An exponent of 700 magnifies the logarithm's error as many times, so values
//! are pairs of a head and a tail. The error before the last rounding is under half an ulp, and so
//! a result that the type can hold is exact.

use std::f64::consts::LOG2_E;

use super::Step::*;
use super::coefficients;
use super::program::Program;

impl Program {
    /// xʸ, with the special cases of C.
    pub fn pow(&mut self, x: usize, y: usize) -> usize {
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|c| self.number(c));
        let [infinity, minus_infinity] =
            [f64::INFINITY, f64::NEG_INFINITY].map(|c| self.push(Bits(self.bits(c))));
        let a = self.magnitude(x);
        let [log, log_tail] = self.long_log(a);
        let log = self.push(IfLess(a, infinity, log, a));
        let log = self.push(IfEqual(a, zero, minus_infinity, log));
        let [exponent, tail] = self.exact_product(y, log);
        let tail = self.push(Fma(y, log_tail, tail));
        let size = self.long_exp(exponent, tail);
        let size = self.push(IfEqual(a, one, one, size));

        let sign = self.sign(x);
        let signed = self.push(Or(size, sign));
        let half_y = self.push(Mul(y, half));
        let pairs = self.push(Floor(half_y));
        let of_integer = self.push(IfEqual(pairs, half_y, size, signed));
        let nan = self.nan();
        let of_negative = self.push(IfEqual(a, infinity, size, nan));
        let of_fraction = self.push(IfLess(x, zero, of_negative, size));
        let whole = self.push(Floor(y));
        let power = self.push(IfEqual(whole, y, of_integer, of_fraction));
        self.push(IfEqual(y, zero, one, power))
    }

    /// ln x = n·ln 2 + 2 atanh s for a positive and finite x = 2ⁿ·(1 + f), where s = f / (2 + f).
    fn long_log(&mut self, x: usize) -> [usize; 2] {
        let (n, f) = self.split_exponent(x);
        let [one, two] = [1.0, 2.0].map(|c| self.number(c));
        let [divisor, divisor_tail] = self.exact_sum(two, f);
        let reciprocal = self.push(Div(one, divisor));
        let s = self.push(Mul(f, reciprocal));
        let minus_s = self.negate(s);
        let rest = self.push(Fma(minus_s, divisor, f));
        let rest = self.push(Fma(minus_s, divisor_tail, rest));
        let s_tail = self.push(Mul(rest, reciprocal));
        let [atanh, atanh_tail] = self.long_atanh(s, s_tail);

        let [ln_2, ln_2_tail] = self.ln_2(1.0);
        let [octaves, tail] = self.exact_product(n, ln_2);
        let tail = self.push(Fma(n, ln_2_tail, tail));
        let tail = self.push(Fma(two, atanh_tail, tail));
        let [head, lost] = self.long_fma(two, atanh, octaves);
        [head, self.push(Add(tail, lost))]
    }

    /// atanh s = s + s³·c, where c = ⅓ + z·P(z) and z = s². The tail of s enters by the derivative.
    fn long_atanh(&mut self, s: usize, s_tail: usize) -> [usize; 2] {
        let [z, z_tail] = self.exact_product(s, s);
        let [cube, cube_tail] = self.exact_product(s, z);
        let cube_tail = self.push(Fma(s, z_tail, cube_tail));

        let third = self.compute.round(1.0 / 3.0);
        let [third, third_tail] = [third, third.mul_add(-3.0, 1.0) / 3.0].map(|c| self.number(c));
        let series = self.polynomial(coefficients::ATANH, z);
        let [c, lost] = self.long_fma(z, series, third);
        let c_tail = self.push(Fma(z_tail, series, third_tail));
        let c_tail = self.push(Add(c_tail, lost));

        let [head, tail] = self.long_fma(cube, c, s);
        let tail = self.push(Fma(cube, c_tail, tail));
        let tail = self.push(Fma(cube_tail, c, tail));
        let derivative = self.polynomial([&[1.0; 3]; 2], z);
        [head, self.push(Fma(s_tail, derivative, tail))]
    }

    /// e to the power of `x + tail` = 2ⁿ·eʳ·(1 + t), where t is the tail of r.
    fn long_exp(&mut self, x: usize, tail: usize) -> usize {
        // As in `exp`, 2ⁿ comes in two factors, which are 0 at the lower clamp.
        let [low, high] = self.pick([[-176.0, 90.0], [-1418.0, 711.0]]).map(|c| self.number(c));
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|c| self.number(c));
        let clamped = self.push(Greatest(low, x));
        let clamped = self.push(Least(high, clamped));
        let tail = self.push(IfEqual(clamped, x, tail, zero));

        let shifter = self.number(1.5 * self.first_without_fraction() + self.bias());
        let per_octave = self.number(LOG2_E);
        let shifted = self.push(Fma(clamped, per_octave, shifter));
        let n = self.push(Sub(shifted, shifter));
        let [ln_2, ln_2_tail] = self.ln_2(-1.0);
        let r = self.push(Fma(n, ln_2, clamped));
        let t = self.push(Fma(n, ln_2_tail, tail));

        let [head, lost] = self.exact_sum(one, r);
        let curve = self.polynomial(coefficients::EXPM1, r);
        let square = self.push(Mul(r, r));
        let small = self.push(Fma(square, curve, lost));
        let rough = self.push(Add(head, small));
        let small = self.push(Fma(rough, t, small));
        let power = self.push(Add(head, small));

        let first = self.push(Fma(n, half, shifter));
        let taken = self.push(Sub(first, shifter));
        let second = self.push(Sub(shifted, taken));
        [first, second].into_iter().fold(power, |power, shifted| {
            let scale = self.push(ShiftLeft(shifted, self.fraction_bits()));
            self.push(Mul(power, scale))
        })
    }

    /// a·b + c, rounded, and nearly all that the rounding lost. c is 0, or at least as large as a·b.
    fn long_fma(&mut self, a: usize, b: usize, c: usize) -> [usize; 2] {
        let head = self.push(Fma(a, b, c));
        let rest = self.push(Sub(c, head));
        [head, self.push(Fma(a, b, rest))]
    }
}
