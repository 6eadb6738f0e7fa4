//! The remainder of a large angle by π/2, in floating point (after Payne and Hanek, 1983).
//!
//! With p bits of precision, 1/2π is a row of digits in base 2ᵖ. The leading ones turn a large x into
//! whole turns, so only a window of the row matters. Its products with x are split exactly, and summed
//! in fixed point, since up to 30 leading bits of the fraction cancel in f32, and 62 in f64.

use super::Step::*;
use super::circular::Reduced;
use super::coefficients;
use super::program::Program;

/// The digits in a window. Those after it are worth under 2¹⁻³ᵖ quadrants.
const WINDOW: usize = 5;
/// The sum is of fewer than 2⁵ quadrants in size.
const WHOLE_BITS: i32 = 5;
/// A limb takes fewer than 2⁴ terms.
const CARRY_BITS: i32 = 4;

impl Program {
    /// Reduces an angle of at least 1. Adding `shifter` rounds to an integer.
    pub fn payne_hanek(&mut self, angle: usize, shifter: usize) -> Reduced {
        let p = self.compute.precision() as i32;
        let (scaled, digits) = self.window(angle);
        let mut factor = self.push(Add(scaled, scaled));
        factor = self.push(Add(factor, factor));
        let mut limbs = [None; 3];
        for (at, digit) in (0..).zip(digits) {
            let per_digit = self.power_of_two(-p);
            factor = self.push(Mul(factor, per_digit));
            let exponent = (2 - at) * p + 1;
            let [head, tail] = self.exact_product(factor, digit);
            self.accumulate(&mut limbs, head, exponent);
            self.accumulate(&mut limbs, tail, exponent - p - 1);
        }
        let [high, middle, low] = limbs.map(|limb| limb.expect("every limb takes a term"));

        let quadrant = self.push(Add(high, shifter));
        let n = self.push(Sub(quadrant, shifter));
        let fraction = self.push(Sub(high, n));
        let [head, tail] = self.exact_sum(fraction, middle);
        let tail = self.push(Add(tail, low));
        let [half_pi, half_pi_tail, _] = self.half_pi();
        let small = self.push(Mul(head, half_pi_tail));
        let small = self.push(Fma(tail, half_pi, small));
        Reduced { quadrant, remainder: self.push(Fma(head, half_pi, small)) }
    }

    /// x / 2ᵏᵖ, which is under 2²ᵖ⁻¹, and the digits from the kth on. Unless k is 0, the first is an
    /// integer, so the digits before the kth give whole turns. A barrel shifter finds k bit by bit.
    fn window(&mut self, mut x: usize) -> (usize, Vec<usize>) {
        let p = self.compute.precision() as i32;
        let table = self.pick(coefficients::TURNS_PER_RADIAN);
        let mut digits: Vec<usize> = table.iter().map(|digit| self.number(*digit)).collect();
        for bit in (0..=(table.len() - WINDOW).ilog2()).rev() {
            let (shift, bits) = (1 << bit, p << bit);
            let [least, scale] = [p - 1 + bits, -bits].map(|n| self.power_of_two(n));
            let choose = |at: usize| match digits.get(at + shift) {
                Some(later) => self.push(IfLess(x, least, digits[at], *later)),
                None => digits[at],
            };
            digits = (0..WINDOW + shift - 1).map(choose).collect();
            let scaled = self.push(Mul(x, scale));
            x = self.push(IfLess(x, least, x, scaled));
        }
        (x, digits)
    }

    /// Adds at most 2^`exponent` quadrants to a sum, less any whole turns. The first two limbs are
    /// multiples of fixed powers of two, and so exact.
    fn accumulate(&mut self, limbs: &mut [Option<usize>; 3], mut term: usize, exponent: i32) {
        let p = self.compute.precision() as i32;
        if exponent > 2 {
            // With ½ itself, the float before 2 would round up to a turn, and lose its last bit.
            let under_half = 0.5 - self.compute.ulp(0.25);
            let [quarter, half, minus_four] = [0.25, under_half, -4.0].map(|c| self.number(c));
            let turns = self.push(Fma(term, quarter, half));
            let whole = self.push(Floor(turns));
            term = self.push(Fma(whole, minus_four, term));
        }
        let mut add = |program: &mut Self, at: usize, part: usize| {
            limbs[at] = Some(limbs[at].map_or(part, |sum| program.push(Add(sum, part))));
        };
        let units = [WHOLE_BITS - p, WHOLE_BITS + CARRY_BITS - 1 - 2 * p];
        for (at, unit) in units.into_iter().enumerate().filter(|(_, unit)| exponent >= *unit) {
            let shifter = self.number(libm::ldexp(1.5, unit + p - 1));
            let shifted = self.push(Add(term, shifter));
            let part = self.push(Sub(shifted, shifter));
            add(self, at, part);
            term = self.push(Sub(term, part));
        }
        add(self, 2, term);
    }
}
