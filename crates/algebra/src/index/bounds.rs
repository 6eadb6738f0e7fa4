//! Bounds on the values of an index. They are always safe, and not always tight.

use super::{Atom, Index, Var, Vars};

/// How many `min`s and `max`es of one sum are taken case by case. Each one doubles the work.
const CASE_SPLITS: u32 = 4;

/// Which end of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The least value.
    Low,
    /// The greatest value.
    High,
}

impl Side {
    /// The other end.
    pub fn opposite(self) -> Side {
        match self {
            Side::Low => Side::High,
            Side::High => Side::Low,
        }
    }
}

impl Index {
    /// The least and the greatest value, with each variable anywhere in its range.
    pub fn range(&self, vars: &Vars) -> (i64, i64) {
        self.range_by_cases(vars, CASE_SPLITS)
    }

    /// Whether the ranges keep it inside `0..extent`.
    pub fn is_inside(&self, extent: i64, vars: &Vars) -> bool {
        let (low, high) = self.range(vars);
        low >= 0 && high < extent
    }

    fn range_by_cases(&self, vars: &Vars, splits: u32) -> (i64, i64) {
        // x + k·min(a, b) is the min (or for k < 0 the max) of x + k·a and x + k·b, where terms cancel.
        let choice =
            self.terms.iter().find(|(atom, _)| matches!(atom, Atom::Min(..) | Atom::Max(..)));
        if let Some((atom @ (Atom::Min(a, b) | Atom::Max(a, b)), k)) = choice
            && splits > 0
            && self.terms.len() > 1
        {
            let rest = self.clone() - Index::from(atom.clone()) * *k;
            let [a, b] = [a, b].map(|x| (x.clone() * *k + &rest).range_by_cases(vars, splits - 1));
            return either(a, b, matches!(atom, Atom::Min(..)) == (*k > 0));
        }
        let (mut low, mut high) = (i128::from(self.constant), i128::from(self.constant));
        for (atom, k) in &self.terms {
            let range = |index: &Index| index.range_by_cases(vars, splits);
            let (least, most) = match atom {
                Atom::Var(var) => (vars[*var].min, vars[*var].max),
                Atom::Div(a, c) => {
                    let (least, most) = range(a);
                    (least.div_euclid(*c), most.div_euclid(*c))
                }
                Atom::Mod(a, c) => match range(a) {
                    (least, most) if least.div_euclid(*c) == most.div_euclid(*c) => {
                        (least.rem_euclid(*c), most.rem_euclid(*c))
                    }
                    _ => (0, c - 1),
                },
                Atom::Min(a, b) => either(range(a), range(b), true),
                Atom::Max(a, b) => either(range(a), range(b), false),
                Atom::Load(load) => (load.min, load.max),
            };
            let [least, most] = [least, most].map(|x| i128::from(x) * i128::from(*k));
            low = low.saturating_add(least.min(most));
            high = high.saturating_add(least.max(most));
        }
        let clamp = |x: i128| x.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (clamp(low), clamp(high))
    }

    /// The least or the greatest `var` at which this is not negative, if it only rises or falls with that.
    pub fn solve(&self, var: Var) -> Option<(Side, Index)> {
        let mut own = self.terms.iter().filter(|(atom, _)| atom.uses(var));
        let (Some((atom, k)), None) = (own.next(), own.next()) else { return None };
        let rest = self.clone() - Index::from(atom.clone()) * *k;
        let (side, bound) = match *k > 0 {
            true => (Side::Low, (-rest).div_ceil(*k)),
            false => (Side::High, rest.div_floor(k.saturating_neg())),
        };
        match (atom, side) {
            (Atom::Var(_), _) => Some((side, bound)),
            (Atom::Div(a, c), Side::Low) => (a.clone() - bound * *c).solve(var),
            (Atom::Div(a, c), Side::High) => (bound * *c + (c - 1) - a).solve(var),
            _ => None,
        }
    }

    /// A bound that is free of `var`, for `var` anywhere in `first..=last`.
    pub fn bound(&self, side: Side, var: Var, first: &Index, last: &Index) -> Index {
        self.terms.iter().fold(self.constant.into(), |sum: Index, (atom, k)| {
            let side = if *k > 0 { side } else { side.opposite() };
            let bound = |index: &Index| index.bound(side, var, first, last);
            let part = match (atom, side) {
                _ if !atom.uses(var) => atom.clone().into(),
                (Atom::Var(_), Side::Low) => first.clone(),
                (Atom::Var(_), Side::High) => last.clone(),
                (Atom::Div(a, c), _) => bound(a).div_floor(*c),
                (Atom::Mod(..), Side::Low) => 0.into(),
                (Atom::Mod(_, c), Side::High) => (c - 1).into(),
                (Atom::Min(a, b), _) => bound(a).lesser(bound(b)),
                (Atom::Max(a, b), _) => bound(a).greater(bound(b)),
                (Atom::Load(_), _) if first == last => Index::from(atom.clone()).with(var, first),
                (Atom::Load(load), Side::Low) => load.min.into(),
                (Atom::Load(load), Side::High) => load.max.into(),
            };
            sum + part * *k
        })
    }
}

fn either(a: (i64, i64), b: (i64, i64), lesser: bool) -> (i64, i64) {
    if lesser { (a.0.min(b.0), a.1.min(b.1)) } else { (a.0.max(b.0), a.1.max(b.1)) }
}
