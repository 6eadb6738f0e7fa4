//! Integer expressions in canonical form: subscripts, offsets and loop bounds of both normal forms.
//!
//! Arithmetic saturates instead of overflowing. The front end refuses every index whose range
//! comes near the ends of `i64`, so saturation is never seen past it.

mod bounds;
mod load;
mod print;
mod simplify;

use std::ops::{Add, Mul, Neg, Sub};

pub use bounds::Side;
pub use load::{Data, Guess, Load};

/// An integer variable: an axis, a loop counter or a run-time integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub u32);

/// A constant plus multiples of atoms. Atoms are sorted and distinct, and no multiple is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    terms: Vec<(Atom, i64)>,
    constant: i64,
}

/// What an [`Index`] is linear in.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// A variable.
    Var(Var),
    /// Division by a constant above 1, rounded down.
    Div(Index, i64),
    /// The remainder of that division, never negative.
    Mod(Index, i64),
    /// The lesser of two.
    Min(Index, Index),
    /// The greater of two.
    Max(Index, Index),
    /// An integer that is data.
    Load(Box<Load>),
}

/// The name of a variable and a range that holds all of its values.
#[derive(Clone, Debug, PartialEq)]
pub struct VarInfo {
    /// For people only: no rule reads it, and it need not be unique.
    pub name: String,
    /// No value is below this.
    pub min: i64,
    /// No value is above this.
    pub max: i64,
}

/// The table that [`Var`]s point into.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vars(Vec<VarInfo>);

impl Vars {
    /// A new variable with values in `min..=max`. An empty range is widened to hold `min`.
    pub fn add(&mut self, name: impl Into<String>, min: i64, max: i64) -> Var {
        self.0.push(VarInfo { name: name.into(), min, max: max.max(min) });
        Var(self.0.len() as u32 - 1)
    }

    /// How many variables there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many values the range of `var` holds.
    pub fn extent(&self, var: Var) -> i64 {
        self[var].max.saturating_sub(self[var].min).saturating_add(1)
    }

    /// The extent of each of `vars`.
    pub fn extents(&self, vars: &[Var]) -> Vec<i64> {
        vars.iter().map(|var| self.extent(*var)).collect()
    }
}

impl std::ops::Index<Var> for Vars {
    type Output = VarInfo;
    fn index(&self, var: Var) -> &VarInfo {
        &self.0[var.0 as usize]
    }
}

impl Atom {
    /// As [`Index::eval`].
    #[inline]
    pub fn eval(&self, values: &[i64]) -> i64 {
        self.eval_on(values, &Load::guessed)
    }

    #[inline]
    fn eval_on(&self, values: &[i64], data: Data) -> i64 {
        let eval = |index: &Index| index.eval_on(values, data);
        match self {
            Atom::Var(var) => values[var.0 as usize],
            Atom::Div(a, c) => eval(a).div_euclid(*c),
            Atom::Mod(a, c) => eval(a).rem_euclid(*c),
            Atom::Min(a, b) => eval(a).min(eval(b)),
            Atom::Max(a, b) => eval(a).max(eval(b)),
            Atom::Load(load) => load.hold(data(load, eval(&load.offset))),
        }
    }

    /// Whether `var` occurs.
    pub fn uses(&self, var: Var) -> bool {
        match self {
            Atom::Var(v) => *v == var,
            Atom::Div(a, _) | Atom::Mod(a, _) => a.uses(var),
            Atom::Min(a, b) | Atom::Max(a, b) => a.uses(var) || b.uses(var),
            Atom::Load(load) => load.offset.uses(var),
        }
    }
}

impl Index {
    /// The multiples of atoms.
    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    /// The constant part.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// The value, if there is no variable.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The variable, if the index is just that.
    pub fn as_var(&self) -> Option<Var> {
        match self.terms[..] {
            [(Atom::Var(var), 1)] if self.constant == 0 => Some(var),
            _ => None,
        }
    }

    /// Whether `var` occurs.
    pub fn uses(&self, var: Var) -> bool {
        self.terms.iter().any(|(atom, _)| atom.uses(var))
    }

    /// The change for each step of `var`, or `None` if that is not constant.
    pub fn stride(&self, var: Var) -> Option<i64> {
        let mut stride = 0;
        for (atom, k) in &self.terms {
            match atom {
                Atom::Var(v) if *v == var => stride = *k,
                _ if atom.uses(var) => return None,
                _ => {}
            }
        }
        Some(stride)
    }

    /// Calls `f` on every atom, at any depth.
    pub fn visit<'a>(&'a self, f: &mut impl FnMut(&'a Atom)) {
        for (atom, _) in &self.terms {
            f(atom);
            match atom {
                Atom::Var(_) => {}
                Atom::Load(load) => load.offset.visit(f),
                Atom::Div(a, _) | Atom::Mod(a, _) => a.visit(f),
                Atom::Min(a, b) | Atom::Max(a, b) => {
                    a.visit(f);
                    b.visit(f);
                }
            }
        }
    }

    /// The variables that occur, each once, in order of creation.
    pub fn vars(&self) -> Vec<Var> {
        let mut vars = Vec::new();
        self.visit(&mut |atom| {
            if let Atom::Var(var) = atom {
                vars.push(*var);
            }
        });
        vars.sort();
        vars.dedup();
        vars
    }

    /// The number of atoms at any depth.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.visit(&mut |_| size += 1);
        size
    }

    /// The value when each variable has the value at its position in `values`. Data is guessed.
    pub fn eval(&self, values: &[i64]) -> i64 {
        self.eval_on(values, &Load::guessed)
    }

    /// The same on real data.
    pub fn eval_on(&self, values: &[i64], data: Data) -> i64 {
        self.terms.iter().fold(self.constant, |sum, (atom, k)| {
            sum.wrapping_add(atom.eval_on(values, data).wrapping_mul(*k))
        })
    }

    /// Replaces each atom of the outermost sum.
    pub fn map_atoms(&self, mut f: impl FnMut(&Atom) -> Index) -> Index {
        self.terms.iter().fold(self.constant.into(), |sum: Index, (atom, k)| sum + f(atom) * *k)
    }

    /// Replaces, all at once, each variable for which `f` has a replacement.
    pub fn substitute(&self, f: &impl Fn(Var) -> Option<Index>) -> Index {
        self.map_atoms(|atom| match atom {
            Atom::Var(var) => f(*var).unwrap_or_else(|| (*var).into()),
            Atom::Div(a, c) => a.substitute(f).div_floor(*c),
            Atom::Mod(a, c) => a.substitute(f).modulo(*c),
            Atom::Min(a, b) => a.substitute(f).lesser(b.substitute(f)),
            Atom::Max(a, b) => a.substitute(f).greater(b.substitute(f)),
            Atom::Load(load) => load.at(load.offset.substitute(f)),
        })
    }

    /// Puts in the numbers that `f` has for some variables. It is quicker than `substitute`.
    pub fn fix(&self, f: &impl Fn(Var) -> Option<i64>) -> Index {
        let mut sum = Index::from(self.constant);
        let mut others = Vec::new();
        for (atom, k) in &self.terms {
            match atom {
                Atom::Var(var) => match f(*var) {
                    Some(value) => sum = sum + value.saturating_mul(*k),
                    None => sum.terms.push((atom.clone(), *k)),
                },
                Atom::Div(a, c) => others.push(a.fix(f).div_floor(*c) * *k),
                Atom::Mod(a, c) => others.push(a.fix(f).modulo(*c) * *k),
                Atom::Min(a, b) => others.push(a.fix(f).lesser(b.fix(f)) * *k),
                Atom::Max(a, b) => others.push(a.fix(f).greater(b.fix(f)) * *k),
                Atom::Load(load) => others.push(load.at(load.offset.fix(f)) * *k),
            }
        }
        others.into_iter().fold(sum, |sum, other| sum + other)
    }

    /// Replaces one variable.
    pub fn with(&self, var: Var, value: &Index) -> Index {
        self.substitute(&|v| (v == var).then(|| value.clone()))
    }

    /// Splits into `q` and `r` with `self = c·q + r`, where `q` has the terms that `c` divides.
    fn split_multiples(&self, c: i64) -> (Index, Index) {
        let (whole, rest): (Vec<_>, Vec<_>) =
            self.terms.iter().cloned().partition(|(_, k)| k % c == 0);
        let terms = whole.into_iter().map(|(atom, k)| (atom, k / c)).collect();
        (
            Index { terms, constant: self.constant.div_euclid(c) },
            Index { terms: rest, constant: self.constant.rem_euclid(c) },
        )
    }

    /// ⌊self / c⌋, for a positive `c`.
    pub fn div_floor(&self, c: i64) -> Index {
        let (whole, rest) = self.split_multiples(c);
        match &rest.terms[..] {
            [] => whole,
            // ⌊(⌊a/b⌋ + k)/c⌋ = ⌊(a + k·b)/(b·c)⌋
            [(Atom::Div(a, b), 1)] if b.checked_mul(c).is_some() => {
                whole + (a.clone() + rest.constant * b).div_floor(b * c)
            }
            _ => whole + Index::from(Atom::Div(rest, c)),
        }
    }

    /// ⌈self / c⌉, for a positive `c`.
    pub fn div_ceil(&self, c: i64) -> Index {
        (self.clone() + (c - 1)).div_floor(c)
    }

    /// self mod c, in `0..c`, for a positive `c`.
    pub fn modulo(&self, c: i64) -> Index {
        // ±(a mod b) ≡ ±a (mod c), where c divides b. Other multiples would grow with each nesting.
        let unwrapped = self.terms.iter().fold(self.constant.into(), |sum: Index, (atom, k)| {
            sum + match atom {
                Atom::Mod(a, b) if b % c == 0 && k.unsigned_abs() == 1 => a.clone() * *k,
                _ => Index::from(atom.clone()) * *k,
            }
        });
        let (_, rest) = unwrapped.split_multiples(c);
        if rest.terms.is_empty() { rest } else { Atom::Mod(rest, c).into() }
    }

    /// The lesser of the two.
    pub fn lesser(self, other: impl Into<Index>) -> Index {
        let (low, high) = ordered(self, other.into());
        if low.terms == high.terms { low } else { Atom::Min(low, high).into() }
    }

    /// The greater of the two.
    pub fn greater(self, other: impl Into<Index>) -> Index {
        let (low, high) = ordered(self, other.into());
        if low.terms == high.terms { high } else { Atom::Max(low, high).into() }
    }

    /// The nearest offset that lies in an array of `len` elements.
    pub fn inside(&self, len: i64, vars: &Vars) -> Index {
        self.clone().lesser(len - 1).simplify(vars).greater(0).simplify(vars)
    }

    /// Two simpler conditions that together say `self ≥ 0`, if it is x + min(a, b) or x − max(a, b).
    pub fn conjuncts(&self) -> Option<[Index; 2]> {
        self.terms.iter().find_map(|(atom, k)| {
            let ((Atom::Min(a, b), 1..) | (Atom::Max(a, b), ..0)) = (atom, *k) else { return None };
            let rest = self.clone() - Index::from(atom.clone()) * *k;
            Some([a, b].map(|x| x.clone() * *k + &rest))
        })
    }

    /// Conditions that together say `self ≥ 0`, and that have no [`Index::conjuncts`] unless it is very long.
    pub fn affine_parts(&self) -> Vec<Index> {
        match self.conjuncts().filter(|_| self.size() <= crate::region::MOST_ATOMS) {
            Some(both) => both.iter().flat_map(Index::affine_parts).collect(),
            None => vec![self.clone()],
        }
    }
}

fn ordered(a: Index, b: Index) -> (Index, Index) {
    if a <= b { (a, b) } else { (b, a) }
}

/// γ: the offset of an element of a row-major array.
pub fn gamma(subscripts: &[Index], shape: &[i64]) -> Index {
    subscripts.iter().zip(shape).fold(Index::default(), |offset, (i, n)| offset * *n + i)
}

/// γ⁻¹: the subscripts of the element at `offset` in a row-major array. The first is not wrapped.
pub fn unravel(offset: &Index, shape: &[i64]) -> Vec<Index> {
    let subscript = |d: usize| {
        let rows = offset.div_floor(product(shape[d + 1..].iter().copied()).max(1));
        if d == 0 { rows } else { rows.modulo(shape[d].max(1)) }
    };
    (0..shape.len()).map(subscript).collect()
}

/// Each variable as an index.
pub fn indices(vars: &[Var]) -> Vec<Index> {
    vars.iter().map(|var| (*var).into()).collect()
}

/// Variables that no table has. Formulas that differ only in the names of their axes are equal in these.
pub(crate) fn placeholders(count: usize) -> Vec<Index> {
    (0..count as u32).map(|at| Var(u32::MAX - at).into()).collect()
}

/// For [`Index::substitute`]: each of `vars` becomes the value at its position.
pub fn by_position(vars: &[Var], values: &[Index]) -> impl Fn(Var) -> Option<Index> + Copy {
    |var| vars.iter().position(|known| *known == var).map(|at| values[at].clone())
}

/// For [`Index::substitute`]: each variable of `pairs` becomes the value beside it.
pub fn by_pairs(pairs: &[(Var, Index)]) -> impl Fn(Var) -> Option<Index> + Copy {
    |var| pairs.iter().find(|(known, _)| *known == var).map(|(_, value)| value.clone())
}

/// The greatest common divisor, which is never negative.
pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

/// A product that saturates.
pub fn product(factors: impl IntoIterator<Item = i64>) -> i64 {
    factors.into_iter().fold(1, i64::saturating_mul)
}

impl From<i64> for Index {
    fn from(constant: i64) -> Index {
        Index { terms: Vec::new(), constant }
    }
}

impl From<Var> for Index {
    fn from(var: Var) -> Index {
        Atom::Var(var).into()
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Index {
        Index { terms: vec![(atom, 1)], constant: 0 }
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Index {
        index.clone()
    }
}

impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;
    fn add(mut self, other: T) -> Index {
        let other = other.into();
        self.constant = self.constant.saturating_add(other.constant);
        for (atom, k) in other.terms {
            match self.terms.binary_search_by(|(a, _)| a.cmp(&atom)) {
                Ok(at) if self.terms[at].1.saturating_add(k) == 0 => drop(self.terms.remove(at)),
                Ok(at) => self.terms[at].1 = self.terms[at].1.saturating_add(k),
                Err(at) => self.terms.insert(at, (atom, k)),
            }
        }
        self
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;
    fn sub(self, other: T) -> Index {
        self.add(other.into().neg())
    }
}

impl Mul<i64> for Index {
    type Output = Index;
    fn mul(mut self, factor: i64) -> Index {
        if factor == 0 {
            return Index::default();
        }
        self.constant = self.constant.saturating_mul(factor);
        for (_, k) in &mut self.terms {
            *k = k.saturating_mul(factor);
        }
        self
    }
}

impl Neg for Index {
    type Output = Index;
    fn neg(self) -> Index {
        self * -1
    }
}
