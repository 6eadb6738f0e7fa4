//! E4M3, as in PyTorch's `float8_e4m3fn`: a sign, four bits of exponent and three of fraction. It has
//! no infinities, and the last code of each sign is NaN. No step computes with a subnormal.

use super::Step::*;
use super::program::{Program, X};

const FRACTION_BITS: u32 = 3;
const BIAS: i32 = 7;
/// The codes of the least normal value, of NaN and of −0.
const FIRST_NORMAL: u8 = 8;
const NAN: u8 = 127;
const SIGN: u8 = 128;
/// The spacing of the subnormal values is 2⁻⁹.
const LEAST_EXPONENT: i32 = -9;

/// The value of a code.
pub fn value(code: u8) -> f64 {
    let (exponent, fraction) = (code % SIGN / FIRST_NORMAL, code % FIRST_NORMAL);
    let size = match exponent {
        _ if code % SIGN == NAN => f64::NAN,
        0 => libm::ldexp(fraction.into(), LEAST_EXPONENT),
        _ => {
            libm::ldexp((FIRST_NORMAL + fraction).into(), i32::from(exponent) - 1 + LEAST_EXPONENT)
        }
    };
    if code < SIGN { size } else { -size }
}

/// The code of the nearest finite value, found by bisection. Of two, it is the even one.
pub fn nearest_code(x: f64) -> u8 {
    if x.is_nan() {
        return NAN;
    }
    let reaches = |code: u8| {
        let tie = (value(code - 1) + value(code)) / 2.0;
        x.abs() > tie || (x.abs() == tie && code.is_multiple_of(2))
    };
    let bits = (0..SIGN.ilog2()).rev().map(|bit| 1 << bit);
    let size = bits.fold(0, |code, bit| if reaches(code + bit) { code + bit } else { code });
    if x.is_sign_negative() { SIGN + size } else { size }
}

impl Program {
    /// Moves a normal code's fields into a float's, and scales a subnormal code.
    pub fn decode_f8(&mut self) -> usize {
        let [first_normal, nan_code, sign_code] = self.landmarks();
        let unsigned = self.push(Sub(X, sign_code));
        let code = self.push(IfLess(X, sign_code, X, unsigned));
        // Adding this leaves the code, with the float's bias for its own, in the lowest bits.
        let shifter = self.f8_shifter();
        let shifted = self.push(Add(code, shifter));
        let normal = self.push(ShiftLeft(shifted, self.fraction_bits() - FRACTION_BITS));
        let spacing = self.power_of_two(LEAST_EXPONENT);
        let subnormal = self.push(Mul(code, spacing));
        let size = self.push(IfLess(code, first_normal, subnormal, normal));
        let nan = self.nan();
        let size = self.push(IfEqual(code, nan_code, nan, size));
        let negative = self.negate(size);
        self.push(IfLess(X, sign_code, size, negative))
    }

    /// Rounds by adding a float whose ulp is that of E4M3, and then undoes `decode_f8`.
    pub fn encode_f8(&mut self) -> usize {
        let [first_normal, nan_code, sign_code] = self.landmarks();
        let [negligible, least_normal, greatest] =
            [value(1) / 4.0, value(FIRST_NORMAL), value(NAN - 1)].map(|c| self.number(c));
        let a = self.magnitude(X);
        let a = self.push(Greatest(a, negligible));
        let a = self.push(Least(a, greatest));
        let exponent_mask = self.push(Bits(self.bits(f64::INFINITY)));
        let binade = self.push(And(a, exponent_mask));
        let binade = self.push(Greatest(binade, least_normal));
        let dropped = self.fraction_bits() - FRACTION_BITS;
        let lift = self.power_of_two(dropped as i32);
        let rounder = self.push(Mul(binade, lift));
        let sum = self.push(Add(a, rounder));
        let rounded = self.push(Sub(sum, rounder));

        let fields = self.push(ShiftRight(rounded, dropped));
        let (whole, shifter) = (self.number(self.first_without_fraction()), self.f8_shifter());
        let shifted = self.push(Or(fields, whole));
        let normal = self.push(Sub(shifted, shifter));
        let per_spacing = self.power_of_two(-LEAST_EXPONENT);
        let subnormal = self.push(Mul(rounded, per_spacing));
        let code = self.push(IfLess(subnormal, first_normal, subnormal, normal));
        let (side, zero) = (self.signed_one(X), self.number(0.0));
        let negative = self.push(Add(code, sign_code));
        let code = self.push(IfLess(side, zero, negative, code));
        // The sign of a NaN differs between back ends, so it must not reach the code.
        self.push(IfEqual(X, X, code, nan_code))
    }

    fn landmarks(&mut self) -> [usize; 3] {
        [FIRST_NORMAL, NAN, SIGN].map(|code| self.number(code.into()))
    }

    fn f8_shifter(&mut self) -> usize {
        let rebias = (self.bias() - f64::from(BIAS)) * f64::from(FIRST_NORMAL);
        self.number(self.first_without_fraction() + rebias)
    }
}
