//! Identities that hold because of the variables' ranges.

use super::{Atom, Index, Vars, gcd};

impl Index {
    /// An equal index without the divisions, remainders, minima and maxima that the ranges decide.
    pub fn simplify(&self, vars: &Vars) -> Index {
        if self.terms.iter().all(|(atom, _)| matches!(atom, Atom::Var(v) if vars.extent(*v) > 1)) {
            return self.clone();
        }
        let simple = self.map_atoms(|atom| match atom {
            Atom::Var(var) if vars.extent(*var) == 1 => vars[*var].min.into(),
            Atom::Var(var) => (*var).into(),
            Atom::Load(load) if load.min == load.max => load.min.into(),
            Atom::Load(load) => load.at(load.offset.simplify(vars)),
            Atom::Div(a, c) => divide(&a.simplify(vars), *c, vars).0,
            Atom::Mod(a, c) => divide(&a.simplify(vars), *c, vars).1,
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let (a, b) = (a.simplify(vars), b.simplify(vars));
                let lesser = matches!(atom, Atom::Min(..));
                let (low, high) = match (a.clone() - &b).range(vars) {
                    (_, ..=0) => (a, b),
                    (0.., _) => (b, a),
                    _ if lesser => return a.lesser(b),
                    _ => return a.greater(b),
                };
                if lesser { low } else { high }
            }
        });
        simple.rejoin(vars)
    }

    /// c·⌊a/c⌋ + a mod c = a, which undoes a `reshape` once γ is applied.
    fn rejoin(mut self, vars: &Vars) -> Index {
        while let Some(shorter) = self.terms.iter().find_map(|(atom, k)| {
            let Atom::Mod(a, c) = atom else { return None };
            let remainder = a.clone() - divide(a, *c, vars).0 * *c;
            let joined = self.clone() + (remainder - atom.clone()) * *k;
            (joined.size() + a.size() < self.size()).then_some(joined)
        }) {
            self = shorter;
        }
        self
    }
}

/// The quotient and the remainder of `a` by `c`.
fn divide(a: &Index, c: i64, vars: &Vars) -> (Index, Index) {
    // a = g·p + r with 0 ≤ r < g and g dividing c gives ⌊a/c⌋ = ⌊p/(c/g)⌋.
    let mut factors: Vec<i64> = a.terms.iter().map(|(_, k)| gcd(*k, c)).chain([c]).collect();
    factors.sort_unstable();
    factors.dedup();
    for &g in factors.iter().rev().filter(|g| **g > 1) {
        let (p, r) = a.split_multiples(g);
        let (least, most) = r.range(vars);
        let carry = least.div_euclid(g);
        if carry == most.div_euclid(g) {
            let (p, r) = (p + carry, r - carry.saturating_mul(g));
            let (quotient, remainder) =
                if g == c { (p, 0.into()) } else { divide(&p, c / g, vars) };
            return (quotient, remainder * g + r);
        }
    }
    (a.div_floor(c), a.modulo(c))
}
