//! `sin`, `cos` and `atan2`.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4};

use super::Step::*;
use super::coefficients;
use super::program::{Program, X};

/// Up to 2ⁿ, three floats hold enough of π/2, and rounding 2/π keeps the remainder under 0.792.
const LAST_USUAL_EXPONENT: [i32; 2] = [17, 40];

/// An angle of n·π/2 + r.
pub struct Reduced {
    /// A word whose last two bits are those of n.
    pub quadrant: usize,
    /// r, which is at most a little over π/4 in size.
    pub remainder: usize,
}

impl Program {
    /// sin x = ±sin |x|.
    pub fn sin(&mut self) -> usize {
        self.wave(0.0, |program, quadrant_sign| program.push(Xor(quadrant_sign, X)))
    }

    /// cos x = sin(|x| + π/2).
    pub fn cos(&mut self) -> usize {
        self.wave(1.0, |_, quadrant_sign| quadrant_sign)
    }

    /// sin(|x| + `quadrants`·π/2). `flip` may change the sign bit that the quadrant gives it.
    fn wave(&mut self, quadrants: f64, flip: impl Fn(&mut Self, usize) -> usize) -> usize {
        let a = self.magnitude(X);
        // Adding this rounds to an integer, and leaves that plus `quadrants` in the lowest bits.
        let shifter = self.number(1.5 * self.first_without_fraction() + quadrants);
        let reduced = self.cody_waite(a, shifter);
        let usual = self.sine(reduced, &flip);
        let limit = self.power_of_two(self.pick(LAST_USUAL_EXPONENT));
        self.push(ReturnUnlessLess(limit, a, usual));
        // Lanes that have their result would meet subnormals here.
        let large = self.push(Greatest(limit, a));
        let reduced = self.payne_hanek(large, shifter);
        self.sine(reduced, &flip)
    }

    /// Subtracts n·π/2 in three parts. The first difference is exact.
    fn cody_waite(&mut self, a: usize, shifter: usize) -> Reduced {
        let per_radian = self.number(FRAC_2_PI);
        let quadrant = self.push(Fma(a, per_radian, shifter));
        let minus_n = self.push(Sub(shifter, quadrant));
        let remainder =
            self.half_pi().into_iter().fold(a, |r, part| self.push(Fma(minus_n, part, r)));
        Reduced { quadrant, remainder }
    }

    /// sin r, cos r, −sin r or −cos r, by the quadrant.
    fn sine(&mut self, angle: Reduced, flip: impl Fn(&mut Self, usize) -> usize) -> usize {
        let r = angle.remainder;
        let z = self.push(Mul(r, r));
        let sine = self.odd_series(coefficients::SIN, r);
        let curve = self.polynomial(coefficients::COS, z);
        let [zero, one] = [0.0, 1.0].map(|c| self.number(c));
        let cosine = self.push(Fma(curve, z, one));
        // The four quadrants become the floats 0, 2, −0 and −2.
        let marker = self.push(ShiftLeft(angle.quadrant, self.word_bits() - 2));
        let y = self.push(IfEqual(marker, zero, sine, cosine));
        let flipped = flip(self, marker);
        let sign = self.sign(flipped);
        self.push(Xor(y, sign))
    }

    /// |atan2(y, x)| = k·π/2 ± atan t, where t is the lesser of |x| and |y| over the greater.
    pub fn atan2(&mut self, y: usize, x: usize) -> usize {
        let [width, height] = [x, y].map(|side| self.magnitude(side));
        // In these orders, a NaN in either side reaches the quotient.
        let lesser = self.push(Least(width, height));
        let greater = self.push(Greatest(height, width));
        let t = self.push(Div(lesser, greater));
        let arc = self.odd_series(coefficients::ATAN, t);
        // Equal sides include two zeros and two infinities, whose quotient is NaN.
        let [zero, one, quarter_pi] = [0.0, 1.0, FRAC_PI_4].map(|c| self.number(c));
        let diagonal = self.push(IfEqual(width, zero, zero, quarter_pi));
        let arc = self.push(IfEqual(width, height, diagonal, arc));

        let side = self.signed_one(x);
        let other_side = self.negate(side);
        let zero_or_two = self.push(Sub(one, side));
        let k = self.push(IfLess(width, height, one, zero_or_two));
        let direction = self.push(IfLess(width, height, other_side, side));
        let [head, tail, _] = self.half_pi();
        let angle = self.push(Mul(k, tail));
        let angle = self.push(Fma(direction, arc, angle));
        let angle = self.push(Fma(k, head, angle));
        let sign = self.sign(y);
        self.push(Or(angle, sign))
    }

    /// x + x³·P(x²).
    fn odd_series(&mut self, coefficients: [&[f64]; 2], x: usize) -> usize {
        let z = self.push(Mul(x, x));
        let curve = self.polynomial(coefficients, z);
        let cube = self.push(Mul(x, z));
        self.push(Fma(cube, curve, x))
    }

    /// π/2 as the sum of three numbers.
    pub fn half_pi(&mut self) -> [usize; 3] {
        let tail = self.pick(coefficients::HALF_PI_TAIL);
        [FRAC_PI_2, tail[0], tail[1]].map(|part| self.number(part))
    }
}
