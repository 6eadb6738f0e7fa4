//! Rounds of samples, each with what the gauge read around it, and which of them count.
//!
//! The clock of a shared host moves by a quarter within a tenth of a second. So a sample that goes
//! with the clock is counted in the cycles of its own moment, and given at the usual clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::FEWEST_SAMPLES;
use super::bench::{Bench, Cores, Test};
use super::gauge::{self, Log};
use super::rates::{Layout, Samples, typical};
use crate::timing::median;

/// Seconds for a unit of a test's work.
#[derive(Clone, Copy)]
struct Sample {
    seconds: f64,
    /// The lower of the gauge's readings before and after it.
    issue: f64,
    /// The seconds of a cycle just after it.
    cycle_s: f64,
}

/// All that the rounds so far have found.
#[derive(Default)]
pub(super) struct Rounds {
    samples: BTreeMap<Test, Vec<Sample>>,
    pub log: Log,
    /// For each round, how many times longer a cycle became when all cores went to work.
    all_core_slowdown: Vec<f64>,
    /// The tests whose usual samples gave a rate that cannot be true. Only their quickest count.
    pub doubted: BTreeSet<Test>,
}

impl Rounds {
    /// Samples the tests of one core, and then those of all.
    pub(super) fn take(&mut self, bench: &mut Bench, tests: &[Test], all: usize, start: Instant) {
        let (round, mut alone) = (self.all_core_slowdown.len(), f64::NAN);
        for (cores, threads) in [(Cores::One, 1), (Cores::All, all)] {
            let mut read = || {
                let reading = gauge::reading(threads);
                self.log.0.extend((threads == 1).then(|| (start.elapsed().as_secs_f64(), reading)));
                reading
            };
            if cores == Cores::All {
                bench.settle();
            }
            let mut before = read();
            self.all_core_slowdown.extend((cores == Cores::All).then_some(before.cycle_s / alone));
            for test in tests.iter().filter(|test| test.cores() == cores) {
                for _ in 0..test.repeats(round) {
                    let (seconds, after) = (bench.sample(*test), read());
                    let (issue, cycle_s) = (before.issue.min(after.issue), after.cycle_s);
                    let sample = seconds.map(|seconds| Sample { seconds, issue, cycle_s });
                    self.samples.entry(*test).or_default().extend(sample);
                    before = after;
                }
            }
            alone = before.cycle_s;
        }
    }

    /// A test's cycles, each with its reading of the gauge.
    pub(super) fn gauged(&self, test: Test) -> Vec<(f64, f64)> {
        let samples = self.samples.get(&test).into_iter().flatten();
        samples.map(|sample| (sample.seconds / sample.cycle_s, sample.issue)).collect()
    }

    /// The samples that were taken on free cores, at the usual clock under load.
    pub(super) fn undisturbed(&self, layout: &Layout) -> Samples {
        let least = gauge::FREE * self.log.issue().unwrap_or(0.0);
        let kept = |test: Test, usual: f64| {
            let all = self.samples.get(&test).filter(|all| !all.is_empty())?;
            let seconds = |sample: &Sample| match layout.follows_clock(test) {
                true => sample.seconds * usual / sample.cycle_s,
                false => sample.seconds,
            };
            Some(match self.doubted.contains(&test) {
                true => quickest(all.iter().map(seconds).collect(), FEWEST_SAMPLES),
                false => free(all.iter().map(|s| (seconds(s), s.issue)).collect(), least),
            })
        };
        // Most of a probe has the clock of a core at rest.
        let alone = self.log.cycle_s();
        let loaded = kept(Test::Rested, alone).map_or(1.0, |all| typical(&all).recip().max(1.0));
        let all_cores = median(&self.all_core_slowdown).max(loaded);
        let usual =
            |test: Test| alone * if test.cores() == Cores::All { all_cores } else { loaded };
        self.samples.keys().filter_map(|&test| Some((test, kept(test, usual(test))?))).collect()
    }
}

/// The times whose readings are at `least` so high. If those are too few, the quickest.
fn free(all: Vec<(f64, f64)>, least: f64) -> Vec<f64> {
    let kept: Vec<f64> = all.iter().filter(|s| s.1 >= least).map(|s| s.0).collect();
    if kept.len() >= FEWEST_SAMPLES {
        return kept;
    }
    quickest(all.iter().map(|(sample, _)| *sample).collect(), FEWEST_SAMPLES.max(all.len() / 5))
}

fn quickest(mut times: Vec<f64>, count: usize) -> Vec<f64> {
    times.sort_by(f64::total_cmp);
    times.truncate(count);
    times
}

#[cfg(test)]
mod tests {
    use rhocast_machine::{Cache, Key};

    use super::super::geometry::Latencies;
    use super::super::loops::Pass;
    use super::*;

    /// A preempted sample has a free core before and after it, so the gauge does not drop it.
    #[test]
    fn a_doubted_rate_names_its_test_and_rests_on_the_quickest_samples() {
        let layout = Layout {
            cores: 2,
            vector_bytes: 32,
            caches: vec![Cache { size: 32 << 10, ways: 8, line: 64, shared_by: 1 }],
            most_bytes: 1 << 28,
            page_bytes: 4096,
            latencies: Latencies::flat(1e-9),
            shortest_cycle_s: 1e-9,
        };
        let (test, mut rounds) = (Test::Uncached(Pass::Streams, Cores::All), Rounds::default());
        assert_eq!(layout.tests_of(&[Key::Bandwidth]), [test]);

        let sample = |rate: f64| Sample { seconds: 2.0 / rate, issue: 6.0, cycle_s: 1e-9 };
        rounds.samples.insert(test, [vec![sample(2.7e9); 30], vec![sample(44e9); 3]].concat());
        rounds.log.0 = vec![(0.0, gauge::Reading { issue: 6.0, cycle_s: 1e-9 })];
        rounds.all_core_slowdown = vec![1.0];
        let bandwidth = |rounds: &Rounds| {
            let fields = layout.fields(&rounds.undisturbed(&layout));
            fields.iter().find(|(key, _)| *key == Key::Bandwidth).unwrap().1.value.number()
        };
        assert_eq!(bandwidth(&rounds), Some(2.7e9));
        rounds.doubted.insert(test);
        assert_eq!(bandwidth(&rounds), Some(44e9));
    }

    #[test]
    fn samples_on_a_shared_core_are_dropped_unless_there_are_no_others() {
        let mixed = vec![(2.0, 6.0), (1.0, 4.0), (3.0, 5.9), (9.0, 3.0), (4.0, 6.0)];
        let shared = vec![(8.0, 4.0), (5.0, 4.0), (7.0, 3.0), (6.0, 4.0)];
        assert_eq!([mixed, shared].map(|all| free(all, 5.7)), [[2.0, 3.0, 4.0], [5.0, 6.0, 7.0]]);
    }
}
