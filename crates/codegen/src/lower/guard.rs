//! Guards. A condition that is the same in all lanes is a branch, and any other is a mask.

use rhocast_algebra::{Expr, Index};
use rhocast_onf::Access;

use super::Lowering;
use super::lanes::{Lanes, PerLane};
use crate::instruction::Cause;
use crate::ssa::Value;

/// A condition with at most so many atoms is taken apart at its minima and maxima. Each one doubles it.
const SPLIT_ATOMS: usize = 24;
/// Lanes of f32 are compared as integers of 32 bits, so each side is kept within this.
const LANE_LIMIT: i64 = 1 << 30;

/// The values of earlier guards would be in no register any more.
const REMEMBERED_GUARDS: usize = 64;

/// A guard that has been branched on, so that its next use need not branch again.
pub struct Guarded {
    expr: Expr<Access>,
    lanes: Lanes,
    value: Value,
}

/// What is known of some conditions.
struct Verdict {
    /// The lanes in which they may hold.
    possible: u64,
    /// Those that only the running code can test: in all lanes alike, and lane by lane.
    uniform: Vec<Index>,
    varying: Vec<Index>,
}

impl Lowering<'_> {
    pub(super) fn guard(
        &mut self,
        expr: &Expr<Access>,
        all: &[Index],
        arms: &[Expr<Access>; 2],
        lanes: Lanes,
    ) -> Value {
        let mut verdict =
            Verdict { possible: lanes.fixed, uniform: Vec::new(), varying: Vec::new() };
        all.iter().for_each(|index| self.judge(self.resolve(index), lanes, &mut verdict));
        let Verdict { possible, uniform, mut varying } = verdict;
        // A branch around a mask needs the second arm twice.
        let is_masked = !varying.is_empty() || possible != lanes.fixed;
        if possible == 0 || uniform.is_empty() || (is_masked && !arms[1].operands().is_empty()) {
            varying.extend(uniform);
            return self.masked(possible, &varying, arms, lanes);
        }
        let mut resolved = expr.clone();
        resolved.map_indices(&mut |index| self.resolve(index));
        let known = self.guarded.iter().rev().take(REMEMBERED_GUARDS);
        let mut known =
            known.filter(|it| it.lanes == lanes && self.select.build.is_visible(it.value));
        if let Some(known) = known.find(|it| is_identical(&it.expr, &resolved)) {
            return known.value;
        }
        let arm = |it: &mut Self, side: usize| {
            vec![it.masked([possible, 0][side], &varying, arms, lanes)]
        };
        let value = self.choose(uniform, Cause::Guard, arm)[0];
        if expr.reads().iter().all(|read| self.held(read.buffer).is_none()) {
            self.guarded.push(Guarded { expr: resolved, lanes, value });
        }
        value
    }

    fn judge(&self, index: Index, lanes: Lanes, verdict: &mut Verdict) {
        let vars = &self.onf.vars;
        let ranges: Vec<Option<(i64, i64)>> = match self.per_lane(&index, lanes) {
            PerLane::Apart(base, numbers) => {
                let (low, high) = base.range(vars);
                numbers
                    .iter()
                    .map(|it| it.map(|n| (low.saturating_add(n), high.saturating_add(n))))
                    .collect()
            }
            PerLane::Each(each) => {
                match index.conjuncts().filter(|_| index.size() <= SPLIT_ATOMS) {
                    Some(both) => {
                        return both.into_iter().for_each(|one| self.judge(one, lanes, verdict));
                    }
                    None => {
                        each.iter().map(|it| it.as_ref().map(|index| index.range(vars))).collect()
                    }
                }
            }
        };
        for (lane, range) in ranges.iter().enumerate() {
            verdict.possible &= !(u64::from(range.is_some_and(|(_, high)| high < 0)) << lane);
        }
        if ranges.iter().flatten().any(|(low, high)| *low < 0 && *high >= 0) {
            [&mut verdict.uniform, &mut verdict.varying][usize::from(lanes.varies(&index))]
                .push(index);
        }
    }

    /// The first arm in the `possible` lanes in which none of `open` is negative, and the second elsewhere.
    fn masked(
        &mut self,
        possible: u64,
        open: &[Index],
        arms: &[Expr<Access>; 2],
        lanes: Lanes,
    ) -> Value {
        if possible == 0 || (open.is_empty() && possible == lanes.fixed) {
            return self.value(&arms[usize::from(possible == 0)], lanes);
        }
        let (width, mut then, mut otherwise) =
            (lanes.width, Lanes { fixed: possible, ..lanes }, lanes);
        let mut masks: Vec<Value> = open.iter().map(|index| self.holds(index, then)).collect();
        if open.is_empty() {
            masks.push(self.select.mask(possible, width));
            otherwise.fixed &= !possible;
        }
        masks.extend(lanes.mask);
        masks.sort_by_key(|mask| self.select.build.level(*mask));
        let mask =
            masks[1..].iter().fold(masks[0], |all, next| self.select.both(all, *next, width));
        if (!open.is_empty() && !lanes.is_unsure) || lanes.mask.is_some() {
            (then.is_unsure, otherwise.is_unsure) = (true, true);
            let active = self.active(lanes);
            (then.mask, otherwise.mask) =
                (Some(mask), Some(self.select.without(active, mask, width)));
        }
        if let (Expr::Read(access), Some(0)) = (&arms[0], self.constant(&arms[1]).map(f64::to_bits))
            && let Some(value) = self.read_or_zero(access, then)
        {
            return value;
        }
        let (x, y) = (self.value(&arms[0], then), self.value(&arms[1], otherwise));
        self.select.pick(mask, x, y, width)
    }

    /// The mask of the lanes that can be active, and in which an index is not negative.
    fn holds(&mut self, index: &Index, lanes: Lanes) -> Value {
        let vars = &self.onf.vars;
        let clamped = |index: Index| {
            index.lesser(LANE_LIMIT).simplify(vars).greater(-LANE_LIMIT).simplify(vars)
        };
        let per_lane = self.per_lane(index, lanes);
        if let PerLane::Apart(base, numbers) = &per_lane {
            // The vectors of a tile share one broadcast, unless their numbers are too large for that.
            let first = numbers.iter().flatten().next().copied().unwrap_or(0);
            let shift = if first.unsigned_abs() < LANE_LIMIT as u64 / 2 { 0 } else { first };
            let least: Vec<Option<i64>> =
                numbers.iter().map(|it| it.map(|n| shift.saturating_sub(n))).collect();
            if least.iter().flatten().all(|least| least.unsigned_abs() < LANE_LIMIT as u64) {
                let integer = self.integer(&clamped(base.clone() + shift));
                let integers = self.select.integer_lanes(integer, lanes.width);
                return self.select.at_least(integers, &least);
            }
        }
        let sources = per_lane.map(|index| {
            let integer = self.integer(&clamped(index));
            (self.select.integer_lanes(integer, 1), 0)
        });
        let integers = self.select.shuffle(&sources);
        self.select.at_least(integers, &lanes.each(|_| 0).collect::<Vec<_>>())
    }
}

/// Whether two expressions are equal, even in the signs of their zeros.
fn is_identical(a: &Expr<Access>, b: &Expr<Access>) -> bool {
    let signs = |expr: &Expr<Access>| {
        let mut signs = Vec::new();
        expr.visit(&mut |node| {
            signs.extend(if let Expr::Const(it) = node {
                Some(it.is_sign_negative())
            } else {
                None
            })
        });
        signs
    };
    a == b && signs(a) == signs(b)
}
