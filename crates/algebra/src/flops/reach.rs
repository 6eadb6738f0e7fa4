//! The elements of each temporary that the ranges of its readers reach.
//!
//! What one read reaches is the reader's nest of ranges, projected onto the subscripts by
//! Fourier–Motzkin elimination. Every step may only enlarge the set, so what is not exact is too
//! much: the gaps of a stride are filled, guards are ignored, and several reads give their hull.

use crate::dnf::{Dnf, FoldAxis, Read, Role, Stage};
use crate::index::{Index, Side, Var, Vars};

/// Conditions and bounds with more atoms than this are dropped, as they may be after a long chain.
const MOST_ATOMS: usize = 24;
/// No more conditions than this are kept, since an elimination may square their number.
const MOST_CONDITIONS: usize = 32;

/// For each stage, nested ranges of its free axes that hold every element which is needed.
pub fn needed(dnf: &Dnf, integers: &[i64]) -> Vec<Vec<FoldAxis>> {
    let mut stage_of = vec![None; dnf.arrays.len()];
    for stage in dnf.stages.iter().filter(|stage| dnf[stage.out].role == Role::Temporary) {
        stage_of[stage.out.0 as usize] = Some(stage);
    }
    let known = |var| dnf.integers.iter().position(|v| *v == var).map(|at| integers[at].into());
    let mut reached: Vec<Option<Vec<FoldAxis>>> = vec![None; dnf.arrays.len()];
    let mut all = Vec::new();
    for stage in dnf.stages.iter().rev() {
        let unread = || if stage_of[stage.out.0 as usize].is_some() { 0 } else { i64::MAX };
        let free = reached[stage.out.0 as usize].take();
        let free = free.unwrap_or_else(|| boxed(dnf, stage, unread()));
        let steps = stage.fold.iter().map(|fold| (&fold.step, &fold.axes[..]));
        for (expr, folded) in steps.chain([(&stage.value, &[][..])]) {
            let nest: Vec<&FoldAxis> = free.iter().chain(folded).collect();
            for read in expr.reads() {
                let Some(source) = stage_of[read.array.0 as usize] else { continue };
                let hull = &mut reached[read.array.0 as usize];
                if hull.as_ref().is_some_and(|hull| *hull == boxed(dnf, source, i64::MAX)) {
                    continue;
                }
                if let Some(part) = image(dnf, &nest, read, source, &known) {
                    *hull = Some(joined(dnf, hull.take(), part));
                }
            }
        }
        all.push(free);
    }
    all.reverse();
    all
}

/// The whole of a stage's array, but at most `most` along each axis.
fn boxed(dnf: &Dnf, stage: &Stage, most: i64) -> Vec<FoldAxis> {
    let axis = |(var, extent): (&Var, &i64)| FoldAxis {
        var: *var,
        start: 0.into(),
        stop: most.min(*extent).into(),
    };
    stage.axes.iter().zip(&dnf[stage.out].shape).map(axis).collect()
}

/// Ranges that hold both.
fn joined(dnf: &Dnf, hull: Option<Vec<FoldAxis>>, part: Vec<FoldAxis>) -> Vec<FoldAxis> {
    let Some(hull) = hull else { return part };
    let small = |bound: Index, side: Side| {
        let (bound, vars) = (bound.simplify(&dnf.vars), &dnf.vars);
        match side {
            _ if bound.size() <= MOST_ATOMS => bound,
            Side::Low => bound.range(vars).0.into(),
            Side::High => bound.range(vars).1.into(),
        }
    };
    let both = |(a, b): (FoldAxis, FoldAxis)| FoldAxis {
        var: a.var,
        start: small(a.start.lesser(b.start), Side::Low),
        stop: small(a.stop.greater(b.stop), Side::High),
    };
    hull.into_iter().zip(part).map(both).collect()
}

/// Ranges of the axes of `source` that hold what `read` reads within `nest`, if that is anything.
fn image(
    dnf: &Dnf,
    nest: &[&FoldAxis],
    read: &Read,
    source: &Stage,
    known: &impl Fn(Var) -> Option<Index>,
) -> Option<Vec<FoldAxis>> {
    // Each subscript that steps by one is solved for a variable, which loses nothing.
    let mut solved: Vec<(Var, Index)> = Vec::new();
    let resolve = |index: &Index, solved: &[(Var, Index)]| {
        solved.iter().fold(index.substitute(known), |index, (var, value)| index.with(*var, value))
    };
    let mut conditions = Vec::new();
    for (subscript, axis) in read.subscripts.iter().zip(&source.axes) {
        let zero = resolve(subscript, &solved) - *axis;
        let unit =
            |own: &&FoldAxis| Some((own.var, zero.stride(own.var).filter(|k| k.abs() == 1)?));
        match nest.iter().rev().find_map(unit).filter(|_| zero.size() <= MOST_ATOMS) {
            Some((var, sign)) => solved.push((var, Index::from(var) - zero * sign)),
            None => conditions.extend([zero.clone(), -zero]),
        }
    }
    conditions.extend(nest.iter().flat_map(|axis| axis.within(&axis.var.into())));
    let mut region = Region { vars: &dnf.vars, conditions: Vec::new(), empty: false };
    conditions.iter().for_each(|condition| region.require(resolve(condition, &solved)));
    for axis in nest.iter().rev() {
        region.eliminate(axis.var);
    }
    let mut ranges = boxed(dnf, source, i64::MAX);
    for range in ranges.iter_mut().rev() {
        let (least, most) = region.eliminate(range.var);
        let (start, stop) = (range.start.clone(), range.stop.clone());
        range.start = least.into_iter().fold(start, Index::greater).simplify(&dnf.vars);
        range.stop = most.into_iter().fold(stop, |stop, last| stop.lesser(last + 1));
        range.stop = range.stop.simplify(&dnf.vars);
    }
    (!region.empty).then_some(ranges)
}

/// The points, within the ranges of the variables, at which no condition is negative.
struct Region<'a> {
    vars: &'a Vars,
    conditions: Vec<Index>,
    empty: bool,
}

impl Region<'_> {
    fn require(&mut self, condition: Index) {
        if condition.size() > MOST_ATOMS || self.conditions.len() == MOST_CONDITIONS {
            return;
        }
        let condition = condition.simplify(self.vars);
        let (low, high) = condition.range(self.vars);
        self.empty |= high < 0;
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
            match condition.stride(var) {
                Some(k @ 1..) => least.push((-condition.with(var, &0.into())).div_ceil(k)),
                Some(k) => most.push(condition.with(var, &0.into()).div_floor(-k)),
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
