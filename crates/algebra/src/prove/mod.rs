//! Proofs that an index is never negative, given the variables' ranges and further facts.
//!
//! A proof is a failed search for a counterexample. Quotients, minima and maxima become unknowns of
//! a linear system, which [`eliminate`] solves. A choice between cases is made only once a solution
//! violates it. The search has a budget, so its time does not depend on the sizes.

mod eliminate;

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::index::{Atom, Index, Var, Vars};
use eliminate::{Budget, Row, Solution, eliminate};

/// Coefficients that one proof may handle: some tens of milliseconds. A usual one needs hundreds.
const PROOF_BUDGET: usize = 1 << 21;
/// The same for all the proofs of a kernel together.
const KERNEL_BUDGET: usize = 1 << 26;
/// The same where the unknowns have no ranges, and so halving them may never end.
const OPEN_BUDGET: usize = 1 << 16;

/// At least one of these indices is not negative.
pub(crate) type Fact = Vec<Index>;

/// The fact that some index of `all` is negative.
pub(crate) fn not_all(all: &[Index]) -> Fact {
    all.iter().map(|index| -index.clone() - 1).collect()
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Holds,
    /// The claim is false at these values of the variables.
    Fails(Vec<(Var, i64)>),
    /// The budget ran out.
    Unknown,
}

pub(crate) struct Prover {
    budget: Cell<usize>,
}

impl Prover {
    pub fn new() -> Prover {
        Prover { budget: Cell::new(KERNEL_BUDGET) }
    }

    /// Whether `claim ≥ 0` wherever the facts hold. If they hold nowhere, every claim is true.
    pub fn check(&self, claim: &Index, facts: &[Fact], vars: &Vars) -> Verdict {
        if claim.range(vars).0 >= 0 {
            return Verdict::Holds;
        }
        let granted = self.budget.get().min(PROOF_BUDGET);
        let mut budget = Budget(granted);
        let mut system = System { vars, columns: BTreeMap::new(), facts: Vec::new() };
        let verdict = system.refute(claim, facts, &mut budget).unwrap_or(Verdict::Unknown);
        self.budget.set(self.budget.get() - (granted - budget.0));
        verdict
    }

    pub fn proves(&self, claim: &Index, facts: &[Fact], vars: &Vars) -> bool {
        self.check(claim, facts, vars) == Verdict::Holds
    }
}

/// Whether no integers satisfy all the `facts`. A fact holds if one of its rows does, and a row stands for
/// `row[0] + Σ row[c]·x[c] ≥ 0`. The answer is `false` if the search runs out of its budget.
pub fn has_no_solution(facts: Vec<Vec<Vec<i128>>>) -> bool {
    let width = facts.iter().flatten().map(Vec::len).max().unwrap_or(1);
    let rows = |fact: Vec<Vec<i128>>| fact.into_iter().map(Row).collect();
    let mut facts: Vec<Vec<Row>> = facts.into_iter().map(rows).collect();
    search(&mut facts, width, &mut Budget(OPEN_BUDGET)) == Some(None)
}

/// A point at which all the facts hold, if there is one. `None` means that the budget ran out.
fn search(facts: &mut [Vec<Row>], width: usize, budget: &mut Budget) -> Option<Option<Vec<i128>>> {
    facts.iter_mut().flatten().for_each(|row| row.0.resize(width, 0));
    let (certain, choices): (Vec<_>, Vec<_>) = facts.iter().partition(|fact| fact.len() == 1);
    let mut cases: Vec<Vec<Row>> = vec![certain.into_iter().flatten().cloned().collect()];
    while let Some(rows) = cases.pop() {
        let alternatives = match eliminate(&rows, width, budget)? {
            Solution::None => continue,
            Solution::Split(halves) => halves.to_vec(),
            Solution::Point(point) => {
                let holds = |row: &Row| row.at(&point).is_some_and(|value| value >= 0);
                match choices.iter().find(|choice| !choice.iter().any(holds)) {
                    Some(violated) => violated.to_vec(),
                    None => return Some(Some(point)),
                }
            }
        };
        budget.spend(alternatives.len() * rows.len() * width)?;
        cases.extend(alternatives.into_iter().rev().map(|row| [&rows[..], &[row]].concat()));
    }
    Some(None)
}

/// Facts as rows. Column 0 is the constant. `None` means that the budget or `i128` ran out.
struct System<'a> {
    vars: &'a Vars,
    columns: BTreeMap<Atom, usize>,
    facts: Vec<Vec<Row>>,
}

impl System<'_> {
    fn refute(&mut self, claim: &Index, facts: &[Fact], budget: &mut Budget) -> Option<Verdict> {
        for fact in facts.iter().chain([&not_all(std::slice::from_ref(claim))]) {
            budget.spend(fact.iter().map(Index::size).sum::<usize>() * (self.columns.len() + 1))?;
            let rows = fact.iter().map(|index| self.row(index)).collect::<Option<_>>()?;
            self.facts.push(rows);
        }
        let point = search(&mut self.facts, self.columns.len() + 1, budget)?;
        Some(point.map_or(Verdict::Holds, |point| Verdict::Fails(self.values(&point))))
    }

    fn values(&self, point: &[i128]) -> Vec<(Var, i64)> {
        let value = |(atom, column): (&Atom, &usize)| match atom {
            Atom::Var(var) => Some((*var, point[*column] as i64)),
            _ => None,
        };
        self.columns.iter().filter_map(value).collect()
    }

    fn row(&mut self, index: &Index) -> Option<Row> {
        let mut row = Row(vec![index.constant().into()]);
        for (atom, k) in index.terms() {
            let term = match atom {
                // a mod c = a − c·⌊a/c⌋
                Atom::Mod(a, c) => self.row(a)?.mix(
                    1,
                    &self.unknown(&Atom::Div(a.clone(), *c))?,
                    -i128::from(*c),
                )?,
                _ => self.unknown(atom)?,
            };
            row = row.mix(1, &term, (*k).into())?;
        }
        Some(row)
    }

    /// The row of the unknown that stands for `atom`. Its first use adds the facts that define it.
    fn unknown(&mut self, atom: &Atom) -> Option<Row> {
        if let Some(column) = self.columns.get(atom) {
            return Some(Row::unit(*column));
        }
        let x = Row::unit(self.columns.len() + 1);
        self.columns.insert(atom.clone(), self.columns.len() + 1);
        let (least, most) = Index::from(atom.clone()).range(self.vars);
        self.between(&x, least, most)?;
        match atom {
            Atom::Var(_) | Atom::Mod(..) | Atom::Load(_) => {}
            Atom::Div(a, c) => {
                let remainder = self.row(a)?.mix(1, &x, -i128::from(*c))?;
                self.between(&remainder, 0, c - 1)?;
            }
            // A minimum is at most each operand, and at least one of them.
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let sign = if matches!(atom, Atom::Min(..)) { 1 } else { -1 };
                let (a, b) = (self.row(a)?, self.row(b)?);
                self.facts.push(vec![a.mix(sign, &x, -sign)?]);
                self.facts.push(vec![b.mix(sign, &x, -sign)?]);
                self.facts.push(vec![a.mix(-sign, &x, sign)?, b.mix(-sign, &x, sign)?]);
            }
        }
        Some(x)
    }

    fn between(&mut self, row: &Row, least: i64, most: i64) -> Option<()> {
        self.facts.push(vec![row.mix(1, &Row::unit(0), -i128::from(least))?]);
        self.facts.push(vec![row.mix(-1, &Row::unit(0), most.into())?]);
        Some(())
    }
}
