//! Sets of points, as conditions on indices: what a read reaches, and how much a guard lets through.
//!
//! Projection is by Fourier–Motzkin elimination. Every step may only enlarge a set, so what is not
//! exact is too much: the gaps of a stride are filled, and long conditions are dropped.

use std::collections::BTreeMap;

use crate::dnf::FoldAxis;
use crate::index::{Index, Side, Var, Vars};

/// Conditions and bounds with more atoms than this are dropped, as they may be after a long chain.
pub const MOST_ATOMS: usize = 24;
/// No more conditions than this are kept, since an elimination may square their number.
const MOST_CONDITIONS: usize = 32;
/// The points from which a fraction is estimated.
const SAMPLES: usize = 128;

/// The points, within the ranges of the variables, at which no condition is negative.
pub struct Region<'a> {
    vars: &'a Vars,
    conditions: Vec<Index>,
    is_empty: bool,
}

impl<'a> Region<'a> {
    /// The points at which no index of `conditions` is negative.
    pub fn of(vars: &'a Vars, conditions: &[Index]) -> Region<'a> {
        let mut region = Region { vars, conditions: Vec::new(), is_empty: false };
        conditions.iter().for_each(|condition| region.require(condition.clone()));
        region
    }

    /// The values of `onto` that `subscripts` take where no index of `known` is negative, for any values
    /// of the variables `own`. Other variables, such as run-time integers, stay in the conditions.
    pub fn image(
        vars: &'a Vars,
        (own, known): (&[Var], &[Index]),
        subscripts: &[Index],
        onto: &[Var],
    ) -> Region<'a> {
        // Each subscript that steps by one is solved for a variable, which loses nothing.
        let mut solved: Vec<(Var, Index)> = Vec::new();
        let resolve = |index: &Index, solved: &[(Var, Index)]| {
            solved.iter().fold(index.clone(), |index, (var, value)| index.with(*var, value))
        };
        let mut conditions = Vec::new();
        for (subscript, axis) in subscripts.iter().zip(onto) {
            let zero = resolve(subscript, &solved) - *axis;
            let unit = |var: &Var| Some((*var, zero.stride(*var).filter(|k| k.abs() == 1)?));
            match own.iter().rev().find_map(unit).filter(|_| zero.size() <= MOST_ATOMS) {
                Some((var, sign)) => solved.push((var, Index::from(var) - zero * sign)),
                None => conditions.extend([zero.clone(), -zero]),
            }
        }
        let ends = |(var, _): &(Var, Index)| {
            [Index::from(*var) - vars[*var].min, -Index::from(*var) + vars[*var].max]
        };
        conditions.extend(known.iter().cloned().chain(solved.iter().flat_map(ends)));
        let mut region =
            Region::of(vars, &Vec::from_iter(conditions.iter().map(|it| resolve(it, &solved))));
        for var in own.iter().rev() {
            region.eliminate(*var);
        }
        region
    }

    /// Its conditions, unless it is known to have no point.
    pub fn conditions(self) -> Option<Vec<Index>> {
        (!self.is_empty).then_some(self.conditions)
    }

    /// The same as nested ranges, within the given ones.
    pub(crate) fn ranges(mut self, mut ranges: Vec<FoldAxis>) -> Option<Vec<FoldAxis>> {
        for range in ranges.iter_mut().rev() {
            let (least, most) = self.eliminate(range.var);
            let (start, stop) = (range.start.clone(), range.stop.clone());
            range.start = least.into_iter().fold(start, Index::greater).simplify(self.vars);
            range.stop =
                most.into_iter().fold(stop, |stop, last| stop.lesser(last + 1)).simplify(self.vars);
        }
        (!self.is_empty).then_some(ranges)
    }

    fn require(&mut self, condition: Index) {
        if condition.size() > MOST_ATOMS || self.conditions.len() == MOST_CONDITIONS {
            return;
        }
        let condition = condition.simplify(self.vars);
        let (low, high) = condition.range(self.vars);
        self.is_empty |= high < 0;
        if low >= 0 || self.conditions.contains(&condition) {
            return;
        }
        match condition.conjuncts() {
            Some(both) => both.into_iter().for_each(|one| self.require(one)),
            None => self.conditions.push(condition),
        }
    }

    /// Projects `var` away, and returns the lower and the upper bounds that it had.
    fn eliminate(&mut self, var: Var) -> (Vec<Index>, Vec<Index>) {
        let own: Vec<Index> = self.conditions.extract_if(.., |c| c.uses(var)).collect();
        let (mut least, mut most, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for condition in own {
            match condition.solve(var) {
                Some((Side::Low, first)) => least.push(first),
                Some((Side::High, last)) => most.push(last),
                None => others.push(condition),
            }
        }
        let [first, last] = [self.vars[var].min, self.vars[var].max].map(Index::from);
        for low in least.iter().chain([&first]) {
            most.iter().chain([&last]).for_each(|high| self.require(high.clone() - low));
        }
        let first = least.iter().fold(first, |first, low| first.greater(low));
        let last = most.iter().fold(last, |last, high| last.lesser(high));
        for condition in others {
            self.require(condition.bound(Side::High, var, &first, &last));
        }
        (least, most)
    }
}

/// Conditions that hold wherever all of `a` do, and wherever all of `b` do.
pub fn common(a: &[Index], b: &[Index]) -> Vec<Index> {
    let weaker =
        |x: &Index| b.iter().filter(|y| y.terms() == x.terms()).min().map(|y| x.max(y).clone());
    a.iter().filter_map(weaker).collect()
}

/// About what fraction of the points have no negative index in `conditions`. The variables of `nest` lie
/// within their bounds, and all others anywhere in their ranges. The samples are the same in every call.
pub fn fraction(vars: &Vars, nest: &[FoldAxis], conditions: &[Index]) -> f64 {
    if conditions.is_empty() {
        return 1.0;
    }
    let bounds = nest.iter().flat_map(|axis| [&axis.start, &axis.stop]);
    let mut free: Vec<Var> = conditions.iter().chain(bounds).flat_map(Index::vars).collect();
    free.retain(|var| nest.iter().all(|axis| axis.var != *var));
    free.sort();
    free.dedup();
    let whole = |var: &Var| FoldAxis {
        var: *var,
        start: vars[*var].min.into(),
        stop: (vars[*var].max + 1).into(),
    };
    let axes: Vec<FoldAxis> = free.iter().map(whole).chain(nest.iter().cloned()).collect();
    let holds = |sample: &usize| {
        let mut place = BTreeMap::new();
        let value = |index: &Index, place: &BTreeMap<Var, i64>| {
            index.fix(&|var| place.get(&var).copied()).eval(&[])
        };
        for (axis, root) in
            axes.iter().zip([2f64, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0].iter().cycle())
        {
            // Multiples of the roots of primes spread evenly, and independently of each other.
            let (start, stop) = (value(&axis.start, &place), value(&axis.stop, &place));
            let along = ((*sample as f64 + 0.5) * root.sqrt()).fract();
            place.insert(axis.var, start + (along * (stop - start).max(0) as f64) as i64);
        }
        conditions.iter().all(|condition| value(condition, &place) >= 0)
    };
    (0..SAMPLES).filter(holds).count() as f64 / SAMPLES as f64
}
