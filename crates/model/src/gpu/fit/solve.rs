//! Levenberg and Marquardt's descent, over the logarithms of some quantities, within their bounds.

use super::Timing;
use crate::gpu::Launch;
use crate::gpu::rates::Rates;

/// Errors below this, in the logarithm, count by their square, and larger ones by their size. So a
/// few rows for which a library chose badly do not move the rest.
const KNEE: f64 = 0.06;
/// The weight of a reading of power that is below the prediction. Readings err downwards: a sensor
/// lags behind the start of a load, and operands that a benchmark left zero switch few gates.
const LOW_READING: f64 = 0.35;
/// The step of a finite difference, and the longest step of the descent.
const NUDGE: f64 = 0.02;
const STRIDE: f64 = 0.7;
/// Each round tries these dampings, each with a multiple of its step, and takes the best.
const TRIES: [(f64, f64); 4] = [(0.003, 2.5), (0.03, 1.5), (0.3, 1.0), (5.0, 1.0)];
/// A descent that has not settled after so many rounds ends where it is.
const MOST_ROUNDS: usize = 40;
/// Two rounds that each gain less than this fraction of the loss end the descent.
const SETTLED: f64 = 2e-4;

/// A quantity that is being fitted. Numbers are logarithms.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unknown {
    /// Its position among the quantities.
    pub at: usize,
    pub start: f64,
    pub least: f64,
    pub most: f64,
    pub value: f64,
    /// How hard it is drawn to its start.
    pub pull: f64,
}

pub(super) struct Problem<'a> {
    pub timings: &'a [Timing],
    pub rates: Rates,
    /// The tilings of each timing, which stay fixed within a round.
    tilings: Vec<Vec<usize>>,
}

impl<'a> Problem<'a> {
    pub fn new(timings: &'a [Timing], rates: Rates) -> Problem<'a> {
        Problem { timings, rates, tilings: Vec::new() }
    }

    fn rates(&self, unknowns: &[Unknown], launch: Launch) -> Rates {
        let mut rates = self.rates.clone();
        rates.launch = launch;
        unknowns.iter().for_each(|unknown| *rates.tuning.at(unknown.at) = unknown.value.exp());
        rates
    }

    fn by_launch(&self, unknowns: &[Unknown]) -> [Rates; 3] {
        [Launch::Stream, Launch::Graph, Launch::Eager].map(|launch| self.rates(unknowns, launch))
    }

    /// Takes the fastest tilings at these values.
    pub fn retile(&mut self, unknowns: &[Unknown]) {
        let rates = self.by_launch(unknowns);
        let fastest = |timing: &Timing| timing.call.tilings(&rates[timing.launch as usize]);
        self.tilings = self.timings.iter().map(fastest).collect();
    }

    /// For each timing, the logarithm of predicted over measured time, and the same of power or 0.
    pub fn errors(&self, unknowns: &[Unknown]) -> Vec<[f64; 2]> {
        let rates = self.by_launch(unknowns);
        let errors = |(timing, tilings): (&Timing, &Vec<usize>)| {
            let total = timing.call.total(tilings, &rates[timing.launch as usize]);
            let power =
                total.power_w.zip(timing.power_w).map_or(1.0, |(ours, theirs)| ours / theirs);
            [
                (total.time_s / timing.time_s).ln(),
                power.ln() * if power > 1.0 { LOW_READING } else { 1.0 },
            ]
        };
        self.timings.iter().zip(&self.tilings).map(errors).collect()
    }

    pub fn misfit(&self, unknowns: &[Unknown]) -> f64 {
        let misfit = |error: &f64| 2.0 * KNEE * (error.hypot(KNEE) - KNEE);
        self.errors(unknowns).as_flattened().iter().map(misfit).sum()
    }

    fn loss(&self, unknowns: &[Unknown]) -> f64 {
        let pull =
            unknowns.iter().map(|unknown| unknown.pull * (unknown.value - unknown.start).powi(2));
        self.misfit(unknowns) + pull.sum::<f64>()
    }

    /// How each error moves with one unknown.
    pub fn slopes(&self, unknowns: &[Unknown], errors: &[f64], of: usize, nudge: f64) -> Vec<f64> {
        let mut nudged = unknowns.to_vec();
        nudged[of].value += nudge * NUDGE;
        let moved = self.errors(&nudged);
        moved.as_flattened().iter().zip(errors).map(|(a, b)| (a - b) / (nudge * NUDGE)).collect()
    }

    /// Moves the unknowns to the nearest least loss.
    pub fn descend(&mut self, unknowns: &mut Vec<Unknown>) {
        let mut idle = 0;
        self.retile(unknowns);
        let mut loss = self.loss(unknowns);
        for round in 0..MOST_ROUNDS {
            // Differences to each side in turn get past the corners of maxima.
            let system = self.linearize(unknowns, if round % 2 == 0 { 1.0 } else { -1.0 });
            let tries = TRIES.map(|(damping, factor)| system.step(unknowns, damping, factor));
            let tried = tries.into_iter().map(|moved| (self.loss(&moved), moved));
            let best = tried.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 < loss);
            let gain = best.as_ref().map_or(0.0, |best| loss - best.0);
            if let Some((_, moved)) = best {
                *unknowns = moved;
                self.retile(unknowns);
                loss = self.loss(unknowns);
            }
            idle = if gain <= SETTLED * loss { idle + 1 } else { 0 };
            if idle == 2 {
                break;
            }
        }
    }

    fn linearize(&self, unknowns: &[Unknown], side: f64) -> System {
        let errors = self.errors(unknowns).into_flattened();
        let weights: Vec<f64> = errors.iter().map(|error| KNEE / error.hypot(KNEE)).collect();
        let slopes: Vec<_> =
            (0..unknowns.len()).map(|of| self.slopes(unknowns, &errors, of, side)).collect();
        let dot = |a: &[f64], b: &[f64]| -> f64 {
            a.iter().zip(b).zip(&weights).map(|((a, b), weight)| a * b * weight).sum()
        };
        let row = |(at, unknown): (usize, &Unknown)| {
            let own = &slopes[at];
            let downhill = -dot(own, &errors) - unknown.pull * (unknown.value - unknown.start);
            let mut row: Vec<f64> = slopes.iter().map(|other| dot(own, other)).collect();
            row[at] += unknown.pull;
            row.push(downhill);
            row
        };
        System(unknowns.iter().enumerate().map(row).collect())
    }
}

/// The normal equations, each with its right side last.
struct System(Vec<Vec<f64>>);

impl System {
    /// The unknowns after a step. One that would leave its range from its edge stays there.
    fn step(&self, unknowns: &[Unknown], damping: f64, factor: f64) -> Vec<Unknown> {
        let mut held = vec![false; unknowns.len()];
        loop {
            let step = self.solve(damping, &held);
            let leaves = |at: &usize| {
                let (Unknown { value, least, most, .. }, step) = (unknowns[*at], step[*at]);
                !held[*at] && ((value >= most && step > 0.0) || (value <= least && step < 0.0))
            };
            let Some(at) = (0..unknowns.len()).find(leaves) else {
                let moved = unknowns.iter().zip(step).map(|(unknown, step)| {
                    let value = unknown.value + (factor * step).clamp(-STRIDE, STRIDE);
                    Unknown { value: value.clamp(unknown.least, unknown.most), ..*unknown }
                });
                return moved.collect();
            };
            held[at] = true;
        }
    }

    /// By Gauss and Jordan. The matrix is positive definite, so no pivot is sought.
    fn solve(&self, damping: f64, held: &[bool]) -> Vec<f64> {
        let (mut rows, count) = (self.0.clone(), held.len());
        for (at, row) in rows.iter_mut().enumerate() {
            if held[at] {
                row.fill(0.0);
            }
            row[at] += damping * (1.0 + row[at] / 100.0);
        }
        for at in 0..count {
            let pivot: Vec<f64> = rows[at].iter().map(|x| x / rows[at][at]).collect();
            for row in &mut rows {
                let factor = row[at];
                row.iter_mut().zip(&pivot).for_each(|(x, pivot)| *x -= factor * pivot);
            }
            rows[at] = pivot;
        }
        rows.iter().map(|row| row[count]).collect()
    }
}
