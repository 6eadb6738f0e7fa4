//! What is known of sizes and counters at a place, and what follows from it for all sizes.

use std::collections::BTreeMap;

use super::{Axis, Expr, Op, Poly};

/// Polynomials of which none is negative.
#[derive(Clone, Debug, Default)]
pub struct Facts(pub Vec<Poly>);

impl Facts {
    /// These, and that some counters are in their ranges. A bound that is data says nothing.
    pub fn within<'a>(&self, axes: impl IntoIterator<Item = &'a Axis>) -> Facts {
        self.and(axes.into_iter().flat_map(Axis::constraints).filter(|it| it.expr().is_index()))
    }

    /// These, and what some conditions imply.
    pub fn given<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> Facts {
        let conjuncts = conditions.into_iter().cloned().flat_map(Expr::conjuncts);
        conjuncts.fold(self.clone(), |facts, it| {
            let more = facts.constraints(&it).into_iter().flatten();
            facts.and(more)
        })
    }

    pub fn and(&self, more: impl IntoIterator<Item = Poly>) -> Facts {
        Facts(self.0.iter().cloned().chain(more).collect())
    }

    /// The constraints that say just what a comparison of indices says, where these facts hold.
    pub fn constraints(&self, condition: &Expr) -> Option<Vec<Poly>> {
        let Expr::Op(op, sides) = condition else { return None };
        let ([a, b], true) = (&sides[..], sides.iter().all(Expr::is_index)) else { return None };
        let excess = Poly::of(a) - b;
        let lack = excess.clone() * -1;
        Some(match op {
            Op::Less => vec![lack - 1],
            Op::AtMost => vec![lack],
            Op::Greater => vec![excess - 1],
            Op::AtLeast => vec![excess],
            Op::Equal => vec![excess, lack],
            Op::Unequal if self.proves(&excess) => vec![excess - 1],
            Op::Unequal if self.proves(&lack) => vec![lack - 1],
            _ => return None,
        })
    }

    /// Whether `claim ≥ 0` follows.
    pub fn proves(&self, claim: &Poly) -> bool {
        claim.as_constant().is_some_and(|value| value >= 0)
            || self.and([claim.clone() * -1 - 1]).are_impossible()
    }

    /// Whether `0 ≤ index < extent` follows.
    pub fn bound(&self, index: &Poly, extent: &Poly) -> bool {
        self.proves(index) && self.proves(&(extent.clone() - index.clone() - 1))
    }

    /// `false` may also mean that no proof was found. Each product of atoms is an unknown of its own.
    pub fn are_impossible(&self) -> bool {
        let mut system = System::default();
        self.0.iter().for_each(|fact| system.either([fact.clone()]));
        rhocast_algebra::has_no_solution(system.facts)
    }
}

impl Axis {
    /// Its range as constraints, with one for each operand of a `max` below and of a `min` above.
    pub fn constraints(&self) -> Vec<Poly> {
        let counter = Poly::of(&self.counter());
        let both = [counter.clone() - &self.start, Poly::of(&self.stop) - counter - 1];
        both.into_iter().flat_map(Poly::conjuncts).collect()
    }
}

impl Poly {
    /// The constraints whose conjunction is `self ≥ 0`, with fewer minima, maxima and quotients.
    pub fn conjuncts(self) -> Vec<Poly> {
        let opened = self.terms().find_map(|(atoms, k)| {
            let [Expr::Op(op, x)] = atoms else { return None };
            let rest = self.clone() - Poly::term(atoms.to_vec(), k);
            let is_alone = !rest.any(&|node| matches!(node, Expr::Op(Op::FloorDiv, _)));
            match (op, k, x.get(1).and_then(Expr::as_int)) {
                (Op::Min, 1.., _) | (Op::Max, ..0, _) => {
                    Some(x.iter().map(|it| rest.clone() + Poly::of(it) * k).collect())
                }
                // ⌊a/c⌋ ≥ n is a ≥ c·n, and ⌊a/c⌋ ≤ n is a ≤ c·n + c − 1.
                (Op::FloorDiv, 1, Some(c @ 1..)) if is_alone => Some(vec![rest * c + &x[0]]),
                (Op::FloorDiv, -1, Some(c @ 1..)) if is_alone => {
                    Some(vec![rest * c + (c - 1) - &x[0]])
                }
                _ => None,
            }
        });
        match opened {
            Some(parts) => Vec::into_iter(parts).flat_map(Poly::conjuncts).collect(),
            None => vec![self.tightened()],
        }
    }
}

/// Facts as rows. Column 0 is the constant.
#[derive(Default)]
struct System {
    columns: BTreeMap<Vec<Expr>, usize>,
    facts: Vec<Vec<Vec<i128>>>,
}

impl System {
    /// Adds the fact that one of these is not negative.
    fn either<const N: usize>(&mut self, choices: [Poly; N]) {
        let rows = choices.iter().map(|choice| self.row(choice)).collect();
        self.facts.push(rows);
    }

    fn row(&mut self, poly: &Poly) -> Vec<i128> {
        let mut row = vec![0];
        for (atoms, k) in poly.terms() {
            let column = self.column(atoms);
            row.resize(row.len().max(column + 1), 0);
            row[column] = k.into();
        }
        row
    }

    /// The first use of an atom adds the facts that define it.
    fn column(&mut self, atoms: &[Expr]) -> usize {
        if let Some(column) = self.columns.get(atoms).or(atoms.is_empty().then_some(&0)) {
            return *column;
        }
        let column = self.columns.len() + 1;
        self.columns.insert(atoms.to_vec(), column);
        let [Expr::Op(op, x)] = atoms else { return column };
        let [a, b] = &x[..] else { return column };
        let (own, divisor) = (Poly::term(atoms.to_vec(), 1), b.as_int().filter(|c| *c > 0));
        match (op, divisor) {
            (Op::FloorDiv, Some(c)) => {
                let remainder = Poly::of(a) - own * c;
                self.either([remainder.clone()]);
                self.either([remainder * -1 + (c - 1)]);
            }
            (Op::Mod, Some(c)) => {
                let excess = own + Poly::of(&Expr::Op(Op::FloorDiv, x.clone())) * c - a;
                self.either([excess.clone()]);
                self.either([excess * -1]);
            }
            // Of a positive divisor, the remainder is less, and the quotient has the dividend's sign.
            (Op::Mod, None) => {
                self.either([Poly::of(b) * -1, own.clone()]);
                self.either([Poly::of(b) * -1, Poly::of(b) - own - 1]);
            }
            (Op::FloorDiv, None) => self.either([Poly::of(b) * -1, Poly::of(a) * -1 - 1, own]),
            (Op::Min | Op::Max, _) => {
                let sign = if *op == Op::Min { 1 } else { -1 };
                let slack = [a, b].map(|operand| (Poly::of(operand) - own.clone()) * sign);
                slack.iter().for_each(|slack| self.either([slack.clone()]));
                self.either(slack.map(|slack| slack * -1));
            }
            _ => {}
        }
        column
    }
}
