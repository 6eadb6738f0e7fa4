//! The lanes in which an expression is evaluated, and what an index is in each.

use rhocast_algebra::{Index, Var};

use super::Lowering;
use crate::ssa::Value;

#[derive(Clone, Copy, PartialEq)]
pub struct Lanes {
    pub var: Option<Var>,
    /// The value of `var` in lane 0.
    pub first: i64,
    pub width: i64,
    /// A bit for each lane that can be active.
    pub fixed: u64,
    /// The mask of the active ones, where only the running code knows it.
    pub mask: Option<Value>,
    /// Whether only the running code knows the active ones, whether or not there is a `mask` of them.
    pub is_unsure: bool,
}

/// An index, lane by lane. Lanes that cannot be active have `None`.
pub enum PerLane {
    /// An index with no constant, plus a number for each lane.
    Apart(Index, Vec<Option<i64>>),
    Each(Vec<Option<Index>>),
}

impl Lanes {
    pub const SCALAR: Lanes =
        Lanes { var: None, first: 0, width: 1, fixed: 1, mask: None, is_unsure: false };

    /// The first `active` of `width` lanes, in pieces of no more than `most` lanes.
    pub fn pieces(var: Var, active: i64, width: i64, most: i64) -> impl Iterator<Item = Lanes> {
        let width = width.min(most);
        (0..active).step_by(width as usize).map(move |first| {
            let fixed = u64::MAX >> (64 - width.min(active - first));
            Lanes { var: Some(var), first, width, fixed, mask: None, is_unsure: false }
        })
    }

    pub fn has(self, lane: i64) -> bool {
        self.fixed >> lane & 1 == 1
    }

    /// Whether every lane is known to be active.
    pub fn is_whole(self) -> bool {
        !self.is_unsure && i64::from(self.fixed.count_ones()) == self.width
    }

    pub fn varies(self, index: &Index) -> bool {
        self.var.is_some_and(|var| index.uses(var))
    }

    /// Something of each lane that can be active.
    pub fn each<T>(self, mut f: impl FnMut(i64) -> T) -> impl Iterator<Item = Option<T>> {
        (0..self.width).map(move |lane| self.has(lane).then(|| f(lane)))
    }
}

impl PerLane {
    /// Something of the index in each lane that can be active.
    pub fn map<T>(self, mut f: impl FnMut(Index) -> T) -> Vec<Option<T>> {
        match self {
            PerLane::Apart(base, numbers) => {
                numbers.iter().map(|it| it.map(|number| f(base.clone() + number))).collect()
            }
            PerLane::Each(each) => each.into_iter().map(|it| it.map(&mut f)).collect(),
        }
    }
}

impl Lowering<'_> {
    /// An index of unrolled counters and the lane, in one lane.
    pub(super) fn number(&mut self, index: &Index, lanes: Lanes, lane: i64) -> i64 {
        lanes.var.inspect(|var| self.place[var.0 as usize] = lanes.first + lane);
        index.eval(&self.place)
    }

    /// A resolved index in each lane.
    pub(super) fn per_lane(&self, index: &Index, lanes: Lanes) -> PerLane {
        let at =
            |lane: i64| index.fix(&|var| (Some(var) == lanes.var).then_some(lanes.first + lane));
        if let Some(stride) = lanes.var.map_or(Some(0), |var| index.stride(var)) {
            let first = at(0);
            let start = first.constant();
            return PerLane::Apart(
                first - start,
                lanes.each(|lane| start.saturating_add(stride.saturating_mul(lane))).collect(),
            );
        }
        let each: Vec<Option<Index>> =
            lanes.each(|lane| at(lane).simplify(&self.onf.vars)).collect();
        let mut all = each.iter().flatten();
        match all.next().filter(|first| all.all(|other| other.terms() == first.terms())) {
            Some(first) => {
                let numbers = each.iter().map(|it| it.as_ref().map(Index::constant));
                PerLane::Apart(first.clone() - first.constant(), numbers.collect())
            }
            None => PerLane::Each(each),
        }
    }

    /// The mask of the active lanes.
    pub(super) fn active(&mut self, lanes: Lanes) -> Value {
        lanes.mask.unwrap_or_else(|| self.select.mask(lanes.fixed, lanes.width))
    }
}
