//! The best partition on the curves: each device in turn takes all that it can within a time limit.
//!
//! Since the curves never fall, that covers the axis if any partition in this order does. The least
//! time is found by bisecting the limit, and the least energy by letting the most frugal go first.

use super::{FEW_DEVICES, Goal, Layout, Planner, Work};

/// The time limit is found to within this fraction, times the number of devices.
const PRECISION: f64 = 2e-9;
/// The same where many shares all differ, so that each try has to search for each of them.
const ROUGH_PRECISION: f64 = 1e-8;
/// Until some limit is too short, each try is this many times shorter.
const DESCENT: f64 = 16.0;
/// Bisection ends after so many steps, even if every time is 0.
const STEPS: usize = 64;

pub struct Sweep<'a, W> {
    planner: &'a Planner<'a, W>,
    order: Vec<usize>,
    /// The fraction of the memory and of the deadline that is used.
    allowance: f64,
}

impl<'a, W: Work> Sweep<'a, W> {
    pub fn new(planner: &'a Planner<'a, W>, margin: f64) -> Sweep<'a, W> {
        let allowance = 1.0 - margin.min(0.5);
        Sweep { planner, order: (0..planner.kinds.len()).collect(), allowance }
    }

    /// A layout that covers the axis, or else one that gets as far as can be. For the least time, the
    /// devices take the axis in the order in which the ensemble lists them.
    pub fn solve(mut self, goal: Goal) -> Result<Layout, Layout> {
        let Goal::Energy { deadline_s } = goal else { return self.fastest() };
        let limit_s = deadline_s * self.allowance;
        let mut joules = vec![None; self.planner.curves.len()];
        for device in &self.order {
            joules[self.planner.groups[*device]].get_or_insert_with(|| {
                let span = 0..self.reach(*device, 0, limit_s, 1).max(1);
                let energy = self.planner.guess(*device, &span).energy_j;
                energy.unwrap_or(f64::INFINITY) / self.planner.profile.weight(&span)
            });
        }
        let of = |device: &usize| joules[self.planner.groups[*device]].unwrap_or(f64::INFINITY);
        self.order.sort_by(|a, b| of(a).total_cmp(&of(b)));
        self.within(|_| limit_s)
    }

    fn fastest(&self) -> Result<Layout, Layout> {
        let devices = self.order.len() as u64;
        let is_costly = !self.planner.profile.is_uniform && self.order.len() > FEW_DEVICES;
        let precision = devices as f64 * if is_costly { ROUGH_PRECISION } else { PRECISION };
        let loosest = self.within(|_| f64::INFINITY)?;
        let used = loosest.iter().filter(|(_, span)| !span.is_empty());
        let times = used.map(|(device, span)| self.planner.guess(*device, span).time_s);
        let (mut short, mut long) = (0.0, times.fold(0.0, f64::max) * (1.0 + precision));
        for _ in 0..STEPS {
            let limit = if short > 0.0 { f64::sqrt(short * long) } else { long / DESCENT };
            *(if self.within(|_| limit).is_ok() { &mut long } else { &mut short }) = limit;
            if long <= short * (1.0 + precision) {
                break;
            }
        }
        if is_costly {
            return self.within(|_| long).or(Ok(loosest));
        }
        // With the longer limit for all, the last devices would be left with nothing.
        let mixed =
            |brisk: u64| self.within(|at| if at as u64 + brisk < devices { long } else { short });
        mixed(greatest(1, devices, |brisk| mixed(brisk).is_ok())).or(Ok(loosest))
    }

    /// The layout in which the device at each position of the order has that limit on its time.
    fn within(&self, limit_s: impl Fn(usize) -> f64) -> Result<Layout, Layout> {
        let Planner { profile, groups, curves, .. } = self.planner;
        // The last limit and count of each group.
        let (mut start, mut last) = (0, vec![(f64::NAN, 1); curves.len()]);
        let mut take = |(at, device): (usize, &usize)| {
            let (limit_s, (known_s, count)) = (limit_s(at), &mut last[groups[*device]]);
            let is_inner = start > 0 && start + *count + 1 < profile.granules;
            if !(profile.is_uniform && is_inner && *known_s == limit_s) {
                *count = self.reach(*device, start, limit_s, *count);
                *known_s = if start > 0 { limit_s } else { f64::NAN };
            }
            start += *count;
            (*device, start - *count..start)
        };
        let layout = self.order.iter().enumerate().map(&mut take).collect();
        if start == profile.granules { Ok(layout) } else { Err(layout) }
    }

    /// The most granules from `start` on that a device can take. It is probably near `hint`.
    fn reach(&self, device: usize, start: u64, limit_s: f64, hint: u64) -> u64 {
        greatest(hint, self.planner.profile.granules - start, |count| {
            let cost = self.planner.guess(device, &(start..start + count));
            cost.time_s <= limit_s && cost.memory_bytes <= cost.room_bytes * self.allowance
        })
    }
}

/// The greatest count up to `most` that `holds` for, or 0. The search gallops from `hint`.
pub fn greatest(hint: u64, most: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let (mut yes, mut no) = (0, most + 1);
    let (mut at, mut step) = (hint.clamp(1, most.max(1)), 1u64);
    while no - yes > 1 {
        if holds(at) {
            (yes, at) = (at, at.saturating_add(step));
        } else {
            (no, at) = (at, at.saturating_sub(step));
        }
        step = step.saturating_mul(2);
        if at <= yes || at >= no {
            (at, step) = (yes.midpoint(no), u64::MAX);
        }
    }
    yes
}
