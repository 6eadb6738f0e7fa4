//! The arithmetic of code that may round in its own way, as a matrix unit does.
//!
//! Intervals would grow through a network's layers until they held anything. So each value is
//! computed several times, with other errors in each rounding, and the dispersion of those *trials*
//! grows only as true errors do (Monte Carlo arithmetic: Parker, 1997).

use std::array::from_fn;

use super::arithmetic::{Arithmetic, Judged};
use crate::dtype::DType;
use crate::eval::{identical, scalar};
use crate::expr::{Binary, Compare, Unary};
use crate::math::Function;

/// The trial with no errors, and the one in which every rounding errs by all that it can, away from
/// zero. That stands for errors that add up, as those of equal terms or of truncation do.
const CLEAN: usize = 0;
const BIASED: usize = 1;
/// The others have random errors.
const RANDOM: usize = 2;
const TRIALS: usize = 16;
/// A right value lies within so many deviations of the random trials. By Student's t with 14
/// degrees of freedom, about one in 10⁹ would not, even if no bias were allowed besides.
const DEVIATIONS: f64 = 10.0;
/// The errors of a rounding are neighbours among so many random numbers, times neighbours among as
/// many signs. Both stay in L1, and two roundings hardly ever get the same.
const DRAWS: usize = 2048;
/// A division or a root may be a reciprocal and a product, and so err by as many roundings.
const QUOTIENT_ROUNDINGS: f64 = 3.0;

/// A value in each trial.
#[derive(Clone, Copy)]
pub struct Trials([f64; TRIALS]);

/// The source of the errors.
pub struct Noise {
    compute: DType,
    /// The type to which the computed factors of sums of products may be rounded.
    factors: Option<DType>,
    /// Numbers from 0 to 1, and signs, with as many of each.
    sizes: Vec<f32>,
    signs: Vec<f32>,
    rng: fastrand::Rng,
}

impl Trials {
    fn clean(&self) -> f64 {
        self.0[CLEAN]
    }

    /// How far a right value may be from the clean one. It is infinite if the trials differ in kind.
    fn slack(&self) -> f64 {
        let off = self.0.map(|x| if identical(x, self.clean()) { 0.0 } else { x - self.clean() });
        let scale = off.iter().fold(0.0, |scale, x| scale + x.abs());
        if scale == 0.0 || !scale.is_finite() {
            return if scale == 0.0 { 0.0 } else { f64::INFINITY };
        }
        let squares: f64 = off[RANDOM..].iter().map(|x| (x / scale).powi(2)).sum();
        off[BIASED].abs() + DEVIATIONS * scale * (squares / (TRIALS - RANDOM) as f64).sqrt()
    }

    /// Whether rounding could put it on either side of `other`.
    fn is_near(&self, other: &Trials) -> bool {
        let slack = self.slack() + other.slack();
        slack > 0.0 && (self.clean() - other.clean()).abs() <= slack
    }
}

impl Noise {
    /// Errors of `compute`, and with `factors` those of a matrix unit.
    pub fn new(compute: DType, factors: Option<DType>, seed: u64) -> Noise {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes = (0..DRAWS + TRIALS).map(|_| rng.f32()).collect();
        let mut signs: Vec<f32> = (0..DRAWS).map(|at| [1.0, -1.0][at % 2]).collect();
        rng.shuffle(&mut signs);
        signs.extend_from_within(..TRIALS);
        Noise { compute, factors, sizes, signs, rng }
    }

    /// The error of one rounding in each trial, from −1 to 1.
    #[inline]
    fn errors(&mut self) -> [f64; TRIALS] {
        let draw = self.rng.usize(..DRAWS * DRAWS);
        let (sizes, signs) =
            (&self.sizes[draw / DRAWS..][..TRIALS], &self.signs[draw % DRAWS..][..TRIALS]);
        let mut errors = from_fn(|trial| f64::from(sizes[trial] * signs[trial]));
        (errors[CLEAN], errors[BIASED]) = (0.0, 1.0);
        errors
    }

    /// `values` after so many roundings to `dtype`.
    #[inline]
    fn rounded(&mut self, dtype: DType, roundings: f64, values: [f64; TRIALS]) -> Trials {
        // An f64 has no room for less than an ulp of its own, and the clean trial rounds too.
        let unit = if dtype == DType::F64 { 2.0 * f64::EPSILON } else { dtype.epsilon() / 2.0 };
        let clean = values[CLEAN];
        if values[BIASED] == clean
            && roundings == 1.0
            && dtype.min(DType::F32).round(clean) == clean
        {
            return Trials(values);
        }
        let errors = self.errors();
        let (unit, least, greatest) = (unit * roundings, dtype.least_normal(), dtype.greatest());
        let mut rounded: [f64; TRIALS] =
            from_fn(|trial| values[trial] * (1.0 + unit * errors[trial]));
        if !(least..greatest * 0.99).contains(&clean.abs()) {
            // A subnormal value errs by a fixed amount, or by all of itself if it is flushed to zero.
            let lost = if dtype == self.compute { least } else { dtype.ulp(0.0) };
            for (trial, x) in rounded.iter_mut().enumerate().skip(BIASED) {
                *x = if x.abs() < least {
                    values[trial] - errors[trial] * values[trial].clamp(-lost, lost)
                } else {
                    *x
                };
                *x *= if x.abs() > greatest { f64::INFINITY } else { 1.0 };
            }
        }
        Trials(rounded)
    }
}

impl Arithmetic for Noise {
    type Number = Trials;
    const WORK: u64 = 8;

    #[inline]
    fn given(x: f64) -> Trials {
        Trials([x; TRIALS])
    }

    fn unary(&mut self, op: Unary, a: Trials) -> Trials {
        let mut values = a.0.map(|x| scalar::reference(op, x));
        // The second number is the distance over which the function is nearly straight.
        let (roundings, straight) = match op {
            Unary::Neg | Unary::Abs | Unary::Convert(..) => return Trials(values),
            Unary::Sqrt => (QUOTIENT_ROUNDINGS, a.clean().abs() / 2.0),
            Unary::Math(log @ Function::Log) => (2.0 * log.ulps(), a.clean().abs() / 2.0),
            Unary::Math(Function::Floor | Function::Single | Function::FromF8 | Function::ToF8) => {
                (0.0, 0.0)
            }
            Unary::Math(function) => (2.0 * function.ulps(), 1.0),
        };
        // Where a function bends within the slack, the few trials do not show how far it can go.
        let slack = a.slack();
        if slack > straight && matches!(op, Unary::Math(Function::Sin | Function::Cos)) {
            values[BIASED] = -values[CLEAN].signum();
        } else if slack > straight {
            let [low, high] = [-slack, slack].map(|off| scalar::reference(op, a.clean() + off));
            let is_farther = (high - values[CLEAN]).abs() > (low - values[CLEAN]).abs();
            values[BIASED] = if is_farther { high } else { low };
        }
        self.rounded(self.compute, roundings, values)
    }

    #[inline]
    fn binary(&mut self, op: Binary, a: Trials, b: Trials) -> Trials {
        let mut values: [f64; TRIALS] =
            from_fn(|at| scalar::binary_reference(op, a.0[at], b.0[at]));
        match op {
            Binary::Max | Binary::Min if (a.clean() - b.clean()).is_finite() && a.is_near(&b) => {
                // The trials may all have taken one operand, where the kernel took the other.
                let wilder = if a.slack() > b.slack() { a } else { b };
                Trials(wilder.0.map(|x| values[CLEAN] + (x - wilder.clean())))
            }
            Binary::Max | Binary::Min => Trials(values),
            Binary::Div => {
                if b.slack() > b.clean().abs() / 2.0 {
                    values[BIASED] = if values[CLEAN].is_nan() { 0.0 } else { f64::NAN };
                }
                self.rounded(self.compute, QUOTIENT_ROUNDINGS, values)
            }
            Binary::Math(function) => {
                // Both functions jump or have a pole where an operand is 0, and `pow` is an exponential.
                let (p, q) = (a.slack(), b.slack());
                if p > a.clean().abs() / 2.0 || q > (b.clean().abs() / 2.0).min(1.0) {
                    let corners = [(-p, -q), (-p, q), (p, -q), (p, q)]
                        .map(|(p, q)| function.reference2(a.clean() + p, b.clean() + q));
                    let distance = |x: &f64| (x - values[CLEAN]).abs();
                    let farthest =
                        corners.into_iter().max_by(|x, y| distance(x).total_cmp(&distance(y)));
                    values[BIASED] = farthest.unwrap_or(f64::NAN);
                }
                self.rounded(self.compute, 2.0 * function.ulps(), values)
            }
            _ => self.rounded(self.compute, 1.0, values),
        }
    }

    /// The product rounds too, as it does where nothing fuses it.
    #[inline]
    fn fma(&mut self, a: Trials, b: Trials, c: Trials) -> Trials {
        let product = self.rounded(self.compute, 1.0, from_fn(|at| a.0[at] * b.0[at]));
        let mut sum = from_fn(|at| product.0[at] + c.0[at]);
        if product.clean().is_infinite() {
            sum[CLEAN] = a.clean().mul_add(b.clean(), c.clean());
        }
        self.rounded(self.compute, 1.0, sum)
    }

    fn select(&mut self, op: Compare, [a, b, x, y]: [Trials; 4]) -> Trials {
        let is_open = a.is_near(&b) || a.slack() + b.slack() == f64::INFINITY;
        let holds = scalar::compare(op, a.clean(), b.clean());
        Trials(from_fn(|at| if holds != (is_open && at % 2 == 1) { x.0[at] } else { y.0[at] }))
    }

    fn as_factors(&mut self, values: &mut [Trials]) {
        let Some(dtype) = self.factors else { return };
        values.iter_mut().for_each(|value| *value = self.rounded(dtype, 1.0, value.0));
    }

    fn judge(&self, number: Trials, dtype: DType, found: f64) -> Judged {
        let (wide, slack) = (number.clean(), number.slack());
        let [low, high] = [wide - slack, wide + slack].map(|end| dtype.round(end));
        // Which infinity or NaN comes of one depends on what underflows, and on the order.
        let is_lost = !wide.is_finite() && !found.is_finite();
        let is_right = slack == f64::INFINITY || is_lost || (low <= found && found <= high);
        let stored = if wide.is_finite() { dtype.ulp(wide.abs() + slack) / 2.0 } else { 0.0 };
        Judged { wide, expected: wide, slack: slack + stored, is_right }
    }
}
