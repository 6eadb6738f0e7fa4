//! How reuse distances and traffic change as a kernel's sizes grow together.
//!
//! The loops are derived again at each size that is looked at, so this holds for any realization.

mod terms;

use std::collections::BTreeMap;

use rhocast_machine::Shape;
use rhocast_text as text;

use crate::Reuse;
pub use terms::Polynomial;
use terms::Power;

/// The largest n that is looked at.
const LARGEST: i64 = 1 << 22;
/// A formula is fitted at the first four multiples of this many lines, and checked at larger n.
const FITTED_LINES: i64 = 8;
/// Without a formula, a change is located within one part in so many of its size.
const PRECISION: i64 = 8;

/// A kernel whose sizes are all n.
pub struct Growth {
    /// For each of the caller's arrays, its temporal and then its spatial distance.
    pub distances: Vec<[Distance; 2]>,
    /// For each cache, the ranges of n between the changes.
    pub ranges: Vec<Vec<Range>>,
}

/// One reuse distance, in lines.
pub struct Distance {
    /// It in terms of n, if a cubic gives it.
    pub formula: Option<Polynomial>,
    /// For each cache, the n from which it no longer fits, if there is one.
    pub outgrows: Vec<Option<i64>>,
}

/// The values of n between two changes of a cache's traffic.
pub struct Range {
    /// The first of them.
    pub from: i64,
    /// Each array's bytes: a leading term if all distances have formulas, or else those at `from`.
    pub bytes: Vec<String>,
    /// The FLOP per byte of all buffers: a leading term, or else its values at both ends.
    pub intensity: String,
}

/// The FLOP, and the reuse of each buffer, at one n.
pub type Point = (f64, Vec<Reuse>);

struct Points<'a> {
    derive: &'a dyn Fn(i64) -> Option<Point>,
    arrays: usize,
    /// Elements in a line. Only multiples of it are looked at, so that rows are whole lines.
    step: i64,
    known: BTreeMap<i64, Option<Point>>,
}

impl Distance {
    /// Whether it has a formula, or else never matters.
    fn is_regular(&self) -> bool {
        self.formula.is_some() || self.outgrows.iter().all(Option::is_none)
    }
}

impl Growth {
    /// `derive` gives the point at n, unless the kernel refuses that. `None` if it refuses nearly all.
    pub fn of(
        shape: &Shape,
        element_bytes: i64,
        arrays: usize,
        derive: &dyn Fn(i64) -> Option<Point>,
    ) -> Option<Growth> {
        let (caches, step) = (&shape.caches, (shape.caches[0].line / element_bytes).max(1));
        let mut points = Points { derive, arrays, step, known: BTreeMap::new() };
        let doubled = std::iter::successors(Some(step), |n| Some(2 * n).filter(|n| *n <= LARGEST));
        let ladder: Vec<i64> = doubled.filter(|n| points.at(*n).is_some()).collect();
        if ladder.len() < 2 {
            return None;
        }
        let capacities: Vec<f64> = caches.iter().map(|c| (c.size / c.line) as f64).collect();
        let distances: Vec<[Distance; 2]> = (0..arrays)
            .map(|array| {
                [true, false].map(|temporal| points.trace((array, temporal), &ladder, &capacities))
            })
            .collect();
        let regular = distances.iter().flatten().all(Distance::is_regular);
        let ranges = (0..caches.len()).map(|level| {
            let changes = distances.iter().flatten().filter_map(|d| d.outgrows[level]);
            let mut starts: Vec<i64> = changes.chain([ladder[0]]).collect();
            starts.sort_unstable();
            starts.dedup();
            let ends = starts[1..].iter().map(|next| next - step).chain([ladder[ladder.len() - 1]]);
            starts
                .iter()
                .zip(ends)
                .filter_map(|(from, to)| {
                    if regular {
                        points.terms(level, *from, to)
                    } else {
                        points.figures(level, *from, to)
                    }
                })
                .collect()
        });
        Some(Growth { ranges: ranges.collect(), distances })
    }
}

impl Points<'_> {
    fn at(&mut self, n: i64) -> Option<&Point> {
        self.known.entry(n).or_insert_with(|| (self.derive)(n)).as_ref()
    }

    fn distance(&mut self, (array, temporal): (usize, bool), n: i64) -> Option<f64> {
        let reuse = self.at(n)?.1.iter().find(|reuse| reuse.buffer.0 as usize == array)?;
        if temporal { reuse.temporal } else { reuse.spatial }
    }

    fn trace(&mut self, which: (usize, bool), ladder: &[i64], capacities: &[f64]) -> Distance {
        let (step, unit) = (self.step, FITTED_LINES * self.step);
        let fitted = [1, 2, 3, 4].map(|times| self.distance(which, times * unit));
        let formula = Polynomial::through(unit as f64, fitted).filter(|formula| {
            let holds = |n: &i64| self.distance(which, *n).is_some_and(|d| formula.gives(*n, d));
            ladder.iter().filter(|n| **n >= unit).all(holds)
        });
        let mut outgrows = |capacity: &f64| {
            let mut exceeds = |n: i64| match &formula {
                Some(formula) => formula.at(n) > *capacity,
                None => self.distance(which, n).is_some_and(|distance| distance > *capacity),
            };
            let Some(last_fit) = ladder.iter().rposition(|n| !exceeds(*n)) else {
                return Some(ladder[0]);
            };
            let (mut low, mut high) = (ladder[last_fit], *ladder.get(last_fit + 1)?);
            let within = if formula.is_some() { step } else { step.max(low / PRECISION) };
            while high - low > within {
                let middle = (low + high) / 2 / step * step;
                *(if exceeds(middle) { &mut high } else { &mut low }) = middle;
            }
            Some(high)
        };
        Distance { outgrows: capacities.iter().map(&mut outgrows).collect(), formula }
    }

    /// The powers of n that pass through the top of `from..=to`, and through half of that.
    fn terms(&mut self, level: usize, from: i64, to: i64) -> Option<Range> {
        let sizes = [from.max(to / 2 / self.step * self.step), to];
        sizes.iter().for_each(|n| _ = self.at(*n));
        let points = [self.known[&sizes[0]].as_ref()?, self.known[&sizes[1]].as_ref()?];
        let power = |of: &dyn Fn(&Point) -> f64| Power::through(sizes, points.map(of));
        let bytes = |wanted: &dyn Fn(usize) -> bool| {
            power(&|point| {
                let own = point.1.iter().filter(|reuse| wanted(reuse.buffer.0 as usize));
                own.map(|reuse| reuse.bytes[level]).sum()
            })
        };
        let arrays = self.arrays;
        let each: Vec<Power> = (0..arrays).map(|array| bytes(&|at| at == array)).collect();
        let all = Power::leading(each.iter().copied().chain([bytes(&|at| at >= arrays)]), to);
        let intensity = power(&|point| point.0).over(all).to_string();
        Some(Range { from, bytes: each.iter().map(Power::to_string).collect(), intensity })
    }

    fn figures(&mut self, level: usize, from: i64, to: i64) -> Option<Range> {
        let mut intensity = |n| {
            let point = self.at(n)?;
            let bytes: f64 = point.1.iter().map(|reuse| reuse.bytes[level]).sum();
            Some(text::digits(point.0 / bytes.max(1.0)))
        };
        let mut ends = vec![intensity(from)?, intensity(to)?];
        ends.dedup();
        let arrays = self.arrays;
        let buffers = &self.at(from)?.1;
        let bytes = |array| {
            let own = buffers.iter().find(|reuse| reuse.buffer.0 as usize == array);
            text::bytes(own.map_or(0.0, |reuse| reuse.bytes[level]))
        };
        Some(Range { from, bytes: (0..arrays).map(bytes).collect(), intensity: ends.join(" to ") })
    }
}
