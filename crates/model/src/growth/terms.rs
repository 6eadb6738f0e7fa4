//! Formulas in n that are recovered from their values, and how people write them.

use std::fmt;

use rhocast_text as text;

/// What rounding may change in a value that is exact.
const EXACT: f64 = 1e-9;
/// Coefficients are written as fractions up to this denominator.
const MOST_PARTS: i64 = 256;
/// A lower power is left out of a sum where it adds less than this fraction.
const MINOR: f64 = 0.25;

/// `coefficient · n^exponent`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Power {
    pub coefficient: f64,
    pub exponent: i32,
}

/// A cubic in n, from its constant up.
pub struct Polynomial([f64; 4]);

impl Power {
    /// The leading term of `c·n^p + d·n^(p−1)` through two values.
    pub fn through(sizes: [i64; 2], values: [f64; 2]) -> Power {
        let slope = (values[1] / values[0]).ln() / (sizes[1] as f64 / sizes[0] as f64).ln();
        let exponent = if slope.is_finite() { slope.round() as i32 } else { 0 };
        let [a, b] = [0, 1].map(|at| values[at] / (sizes[at] as f64).powi(exponent - 1));
        let coefficient = match sizes[1] - sizes[0] {
            0 => b / sizes[1] as f64,
            apart => (b - a) / apart as f64,
        };
        Power { coefficient, exponent }
    }

    fn at(self, n: i64) -> f64 {
        self.coefficient * (n as f64).powi(self.exponent)
    }

    /// The leading term of a sum near `n`.
    pub fn leading(terms: impl Iterator<Item = Power> + Clone, n: i64) -> Power {
        let largest = terms.clone().max_by(|a, b| a.at(n).total_cmp(&b.at(n)));
        let (exponent, most) = largest.map_or((0, 0.0), |term| (term.exponent, term.at(n)));
        let kept = terms.filter(|term| term.exponent >= exponent || term.at(n) > MINOR * most);
        let sum: f64 = kept.map(|term| term.at(n)).sum();
        Power { coefficient: sum / (n as f64).powi(exponent), exponent }
    }

    pub fn over(self, other: Power) -> Power {
        match self.coefficient / other.coefficient {
            coefficient if coefficient.is_normal() => {
                Power { coefficient, exponent: self.exponent - other.exponent }
            }
            _ => Power { coefficient: 0.0, exponent: 0 },
        }
    }
}

impl Polynomial {
    /// The one with these values at 1, 2, 3 and 4 times `unit`.
    pub(super) fn through(unit: f64, values: [Option<f64>; 4]) -> Option<Polynomial> {
        let [a, b, c, d] = [values[0]?, values[1]?, values[2]?, values[3]?];
        let cubic = (d - 3.0 * c + 3.0 * b - a) / 6.0;
        let square = (c - 2.0 * b + a) / 2.0 - 6.0 * cubic;
        let linear = b - a - 3.0 * square - 7.0 * cubic;
        let mut terms = [a - linear - square - cubic, linear, square, cubic];
        for (term, exponent) in terms.iter_mut().zip(0..) {
            *term = if term.abs() < EXACT * d { 0.0 } else { *term / unit.powi(exponent) };
        }
        Some(Polynomial(terms))
    }

    pub(super) fn at(&self, n: i64) -> f64 {
        self.0.iter().rev().fold(0.0, |sum, term| sum * n as f64 + term)
    }

    pub(super) fn gives(&self, n: i64, value: f64) -> bool {
        (self.at(n) - value).abs() <= EXACT * value
    }
}

/// Such as `8n³`, `9n/8`, `1/96` or `1.37n²`.
impl fmt::Display for Power {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Power { coefficient, exponent } = *self;
        let is_whole = |x: f64| (x - x.round()).abs() <= EXACT * x;
        let (above, below) = match (1..=MOST_PARTS).find(|n| is_whole(coefficient * *n as f64)) {
            Some(parts) if parts == 1 || coefficient * (parts as f64) < MOST_PARTS as f64 => {
                (format!("{:.0}", coefficient * parts as f64), parts)
            }
            _ => (text::digits(coefficient), 1),
        };
        let power = match exponent.abs() {
            _ if coefficient == 0.0 => String::new(),
            0 => String::new(),
            1 => "n".into(),
            2 => "n²".into(),
            3 => "n³".into(),
            more => format!("n^{more}"),
        };
        match (exponent > 0 && above == "1", exponent < 0) {
            (true, _) => write!(f, "{power}")?,
            (_, false) => write!(f, "{above}{power}")?,
            (_, true) => write!(f, "{above}/{power}")?,
        }
        if below > 1 { write!(f, "/{below}") } else { Ok(()) }
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = (0..4).zip(self.0).rev().filter(|(_, coefficient)| *coefficient != 0.0);
        for (at, (exponent, coefficient)) in terms.enumerate() {
            let sign = match (at, coefficient < 0.0) {
                (0, false) => "",
                (_, false) => " + ",
                (_, true) => " - ",
            };
            write!(f, "{sign}{}", Power { coefficient: coefficient.abs(), exponent })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_come_back_from_their_values() {
        let values = [64.0, 128.0, 192.0, 256.0].map(|n| Some(n * n / 8.0 + 1.125 * n - 2.0));
        assert_eq!(Polynomial::through(64.0, values).unwrap().to_string(), "n²/8 + 9n/8 - 2");
        let cube = Power::through([10, 20], [2.1e3, 16.4e3]);
        let bytes = [(8.0, 2), (64.0, 3), (8.0, 3)];
        let bytes = bytes.iter().map(|&(coefficient, exponent)| Power { coefficient, exponent });
        assert_eq!(cube.to_string(), "2n³");
        assert_eq!(cube.over(Power::leading(bytes, 100)).to_string(), "1/36");
    }
}
