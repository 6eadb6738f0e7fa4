//! Integer expressions as polynomials. Whatever is no sum or product is an atom.

use std::collections::BTreeMap;
use std::ops;

use super::{Expr, Op};

/// A product that would have more terms is an atom.
const MOST_TERMS: usize = 256;
/// So is a constant or a product that needs more bits. The sum of many such coefficients cannot overflow.
pub const COEFFICIENT_BITS: i64 = 40;
const GREATEST_COEFFICIENT: i64 = 1 << COEFFICIENT_BITS;

/// The coefficient of each product of atoms, which are sorted. None is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Poly(BTreeMap<Vec<Expr>, i64>);

impl Poly {
    pub fn of(expr: &Expr) -> Poly {
        let atom = || Poly::term(vec![expr.clone()], 1);
        match expr {
            Expr::Int(value) if value.unsigned_abs() < GREATEST_COEFFICIENT as u64 => {
                (*value).into()
            }
            Expr::Op(Op::Neg, x) => Poly::of(&x[0]) * -1,
            Expr::Op(Op::Add, x) => Poly::of(&x[0]) + Poly::of(&x[1]),
            Expr::Op(Op::Sub, x) => Poly::of(&x[0]) - Poly::of(&x[1]),
            Expr::Op(Op::Mul, x) => Poly::of(&x[0]).times(&Poly::of(&x[1])).unwrap_or_else(atom),
            _ => atom(),
        }
    }

    pub fn term(mut atoms: Vec<Expr>, coefficient: i64) -> Poly {
        atoms.sort();
        Poly(BTreeMap::from_iter((coefficient != 0).then_some((atoms, coefficient))))
    }

    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (&[Expr], i64)> {
        self.0.iter().map(|(atoms, coefficient)| (&atoms[..], *coefficient))
    }

    pub fn times(&self, other: &Poly) -> Option<Poly> {
        let mut product = Poly::default();
        for ((a, j), (b, k)) in self.terms().flat_map(|a| other.terms().map(move |b| (a, b))) {
            let factor =
                j.checked_mul(k).filter(|it| it.unsigned_abs() < GREATEST_COEFFICIENT as u64);
            product = product + Poly::term([a, b].concat(), factor?);
            (product.0.len() <= MOST_TERMS).then_some(())?;
        }
        Some(product)
    }

    pub fn constant(&self) -> i64 {
        self.0.get(&[][..]).copied().unwrap_or(0)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.constant())
    }

    pub fn any(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        self.0.keys().flatten().any(|atom| atom.any(test))
    }

    pub fn uses(&self, atom: &Expr) -> bool {
        self.any(&|node| node == atom)
    }

    /// k and r such that it is k·atom + r, where neither has the atom.
    pub fn along(&self, atom: &Expr) -> Option<(Poly, Poly)> {
        let (mut factor, mut rest) = (Poly::default(), Poly::default());
        for (atoms, k) in self.terms() {
            let mut atoms = atoms.to_vec();
            match atoms.iter().position(|it| it == atom).map(|at| atoms.remove(at)) {
                Some(_) => factor = factor + Poly::term(atoms, k),
                None => rest = rest + Poly::term(atoms, k),
            }
        }
        (!factor.uses(atom) && !rest.uses(atom)).then_some((factor, rest))
    }

    /// The same where k is a constant, and not 0.
    pub fn linear_in(&self, atom: &Expr) -> Option<(i64, Poly)> {
        let (factor, rest) = self.along(atom)?;
        Some((factor.as_constant().filter(|k| *k != 0)?, rest))
    }

    /// q and r such that it is q·divisor + r, where the divisor's leading term divides no term of r.
    pub fn divided(&self, divisor: &Poly) -> (Poly, Poly) {
        let (mut quotient, mut rest) = (Poly::default(), self.clone());
        let Some((lead, k)) = divisor.terms().max_by_key(|(atoms, _)| atoms.len()) else {
            return (quotient, rest);
        };
        let over = |(atoms, j): (&[Expr], i64)| {
            let mut left = atoms.to_vec();
            for atom in lead {
                left.remove(left.iter().position(|it| it == atom)?);
            }
            (j % k == 0).then(|| Poly::term(left, j / k))
        };
        for _ in 0..MOST_TERMS {
            let step = rest.terms().find_map(over);
            let Some((taken, step)) = step.and_then(|it| Some((it.times(divisor)?, it))) else {
                break;
            };
            (quotient, rest) = (quotient + step, rest - taken);
        }
        (quotient, rest)
    }

    /// The same constraint `self ≥ 0` with the least coefficients.
    pub fn tightened(self) -> Poly {
        fn gcd(a: i64, b: i64) -> i64 {
            if b == 0 { a.abs() } else { gcd(b, a % b) }
        }
        let factor =
            self.terms().filter(|it| !it.0.is_empty()).fold(0, |g, it| gcd(g, it.1)).max(1);
        self.terms().map(|(atoms, k)| Poly::term(atoms.to_vec(), k.div_euclid(factor))).sum()
    }

    /// Its terms in the order in which people write them: positive ones first, and the constant last.
    pub fn expr(&self) -> Expr {
        let mut terms: Vec<(&[Expr], i64)> = self.terms().collect();
        let has_counter = |atoms: &[Expr]| atoms.iter().any(Expr::has_counter);
        terms.sort_by_key(|(atoms, k)| (atoms.is_empty(), *k < 0, !has_counter(atoms)));
        if terms.first().is_some_and(|it| it.1 < 0) && self.constant() > 0 {
            terms.rotate_right(1);
        }
        let mut sum: Option<Expr> = None;
        for (atoms, k) in terms {
            let factor = (k.abs() != 1 || atoms.is_empty()).then(|| Expr::Int(k.abs()));
            let product =
                factor.into_iter().chain(atoms.iter().rev().cloned()).reduce(|a, b| a * b);
            let product = product.unwrap_or(Expr::Int(1));
            sum = Some(match (sum, k < 0) {
                (None, false) => product,
                (None, true) => -product,
                (Some(sum), false) => sum + product,
                (Some(sum), true) => sum - product,
            });
        }
        sum.unwrap_or(Expr::Int(0))
    }
}

impl From<i64> for Poly {
    fn from(value: i64) -> Poly {
        Poly::term(Vec::new(), value)
    }
}

impl From<&Expr> for Poly {
    fn from(expr: &Expr) -> Poly {
        Poly::of(expr)
    }
}

impl<T: Into<Poly>> ops::Add<T> for Poly {
    type Output = Poly;
    fn add(mut self, other: T) -> Poly {
        for (atoms, k) in other.into().0 {
            match self.0.remove(&atoms).unwrap_or(0).saturating_add(k) {
                0 => None,
                sum => self.0.insert(atoms, sum),
            };
        }
        self
    }
}

impl<T: Into<Poly>> ops::Sub<T> for Poly {
    type Output = Poly;
    fn sub(self, other: T) -> Poly {
        self + other.into() * -1
    }
}

impl ops::Mul<i64> for Poly {
    type Output = Poly;
    fn mul(self, factor: i64) -> Poly {
        self.0.into_iter().map(|(atoms, k)| Poly::term(atoms, k.saturating_mul(factor))).sum()
    }
}

impl std::iter::Sum for Poly {
    fn sum<I: Iterator<Item = Poly>>(terms: I) -> Poly {
        terms.fold(Poly::default(), |sum, term| sum + term)
    }
}
