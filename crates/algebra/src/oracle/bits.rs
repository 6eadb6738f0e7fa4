//! The arithmetic of code that must give the DNF's bits. It allows no error, at any depth.

use super::arithmetic::{Arithmetic, Judged};
use crate::dtype::DType;
use crate::eval::{identical, scalar};
use crate::expr::{Binary, Compare, Unary};

/// The bits of an f64 that an f32 lacks, and their value halfway between two f32s.
const EXTRA_BITS: u64 = (1 << 29) - 1;
const HALFWAY: u64 = 1 << 28;

/// In this compute type.
pub struct Bits(pub DType);

/// A value as the DNF defines it, and the same in f64 with a library's functions.
#[derive(Clone, Copy)]
pub struct Pair {
    own: f64,
    wide: f64,
}

impl Arithmetic for Bits {
    type Number = Pair;
    const WORK: u64 = 1;

    #[inline]
    fn given(x: f64) -> Pair {
        Pair { own: x, wide: x }
    }

    #[inline]
    fn unary(&mut self, op: Unary, a: Pair) -> Pair {
        Pair { own: scalar::unary(self.0, op, a.own), wide: scalar::reference(op, a.wide) }
    }

    #[inline]
    fn binary(&mut self, op: Binary, a: Pair, b: Pair) -> Pair {
        let wide = scalar::binary_reference(op, a.wide, b.wide);
        Pair { own: scalar::binary(self.0, op, a.own, b.own), wide }
    }

    /// A product of f32s is exact in f64. So rounding the sum to f64 first can mislead the second
    /// rounding only where it ends halfway between two f32s, or among the subnormal ones.
    #[inline]
    fn fma(&mut self, a: Pair, b: Pair, c: Pair) -> Pair {
        let sum = a.own * b.own + c.own;
        let is_plain = self.0 == DType::F32
            && sum.to_bits() & EXTRA_BITS != HALFWAY
            && (sum.abs() >= f32::MIN_POSITIVE.into() || sum == 0.0);
        let own =
            if is_plain { (sum as f32).into() } else { scalar::fma(self.0, a.own, b.own, c.own) };
        Pair { own, wide: a.wide * b.wide + c.wide }
    }

    #[inline]
    fn select(&mut self, op: Compare, [a, b, x, y]: [Pair; 4]) -> Pair {
        Pair {
            own: if scalar::compare(op, a.own, b.own) { x.own } else { y.own },
            wide: if scalar::compare(op, a.wide, b.wide) { x.wide } else { y.wide },
        }
    }

    fn judge(&self, Pair { own, wide }: Pair, dtype: DType, found: f64) -> Judged {
        let expected = dtype.round(own);
        Judged { wide, expected, slack: 0.0, is_right: identical(expected, found) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_fma_rounds_once() {
        // (1 + 2⁻¹²)² = 1 + 2⁻¹¹ + 2⁻²⁴ lies halfway, and what is added vanishes in f64.
        let (a, tiny) = (1.0 + 2f32.powi(-12), 2f32.powi(-80));
        for c in [tiny, -tiny, 0.0] {
            let [x, y] = [a, c].map(|x| Bits::given(x.into()));
            assert_eq!(Bits(DType::F32).fma(x, x, y).own, f64::from(a.mul_add(a, c)));
        }
    }
}
