//! Two contenders in counterbalanced rounds. A shared machine drifts, so times are only ever
//! compared within one round, and no round is dropped.

use serde::{Deserialize, Serialize};

use crate::median;

/// A difference below this fraction is not claimed: where code and data happen to lie moves a time as much.
const LEAST_DIFFERENCE: f64 = 0.01;
/// Two equal contenders win this many rounds in a row, one or the other, once in 32 times.
const CONVINCING_ROUNDS: usize = 6;
/// The most calls in a sample. It keeps a clock that stands still from holding the caller for good.
const MOST_CALLS: f64 = 1e9;

/// One of the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The baseline.
    A,
    /// What is compared with it.
    B,
}

/// In each round, each side warms up and then gives some samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    /// Every other one starts with B.
    pub rounds: usize,
    /// Seconds of calls that are not counted.
    pub warm_up_s: f64,
    /// The samples of a turn. Calls that are longer than a sample give fewer.
    pub samples: usize,
    /// The length of a sample, which holds whole calls.
    pub sample_s: f64,
}

impl Protocol {
    /// About 5 s.
    pub const FULL: Protocol =
        Protocol { rounds: CONVINCING_ROUNDS, warm_up_s: 0.2, samples: 7, sample_s: 0.03 };
    /// About 0.4 s, for the points of a sweep.
    pub const BRIEF: Protocol =
        Protocol { rounds: 4, warm_up_s: 0.015, samples: 3, sample_s: 0.01 };

    /// `calls(side, n)` makes n calls, and returns their seconds. Both sides have been called before.
    pub fn race<E>(
        &self,
        mut calls: impl FnMut(Side, u64) -> Result<f64, E>,
    ) -> Result<Vec<Round>, E> {
        let round = |number: usize| {
            let [first, second] = [[Side::A, Side::B], [Side::B, Side::A]][number % 2];
            let early = self.turn(|n| calls(first, n))?;
            Ok(Round::new(first == Side::A, early, self.turn(|n| calls(second, n))?))
        };
        (0..self.rounds).map(round).collect()
    }

    fn turn<E>(&self, mut calls: impl FnMut(u64) -> Result<f64, E>) -> Result<Vec<f64>, E> {
        let fill = |seconds: f64, each: f64| (seconds / each).ceil().clamp(1.0, MOST_CALLS) as u64;
        let mut spent = calls(1)?;
        // Nothing of so long a call stays in a cache, so it was a sample already.
        if spent > 2.0 * self.warm_up_s.max(Protocol::FULL.warm_up_s) {
            return Ok(vec![spent]);
        }
        let (mut count, mut each) = (1, spent);
        while spent < self.warm_up_s && (count as f64) < MOST_CALLS {
            count = fill(self.warm_up_s - spent, each).min(2 * count);
            let seconds = calls(count)?;
            (spent, each) = (spent + seconds, seconds / count as f64);
        }
        let count = fill(self.sample_s, each);
        let samples = (fill(self.samples as f64 * self.sample_s, each) as usize).min(self.samples);
        (0..samples).map(|_| Ok(calls(count)? / count as f64)).collect()
    }
}

/// How the time of B differs from that of A.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// (t_B − t_A) / t_A: the median of the rounds.
    pub epsilon: f64,
    /// The least of any round.
    pub epsilon_low: f64,
    /// The greatest.
    pub epsilon_high: f64,
    /// Whether the rounds agree well enough to show that the times differ.
    pub difference_shown: bool,
    /// Whether the results differ in any bit. `None` if their types or shapes differ.
    pub bits_changed: Option<bool>,
    /// Every round, in order.
    pub rounds: Vec<Round>,
}

/// Each side, timed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Round {
    /// Whether A went first.
    pub a_first: bool,
    /// (t_B − t_A) / t_A, of the medians of this round's samples.
    pub epsilon: f64,
    /// A's seconds for one call, in each sample.
    pub a_samples_s: Vec<f64>,
    /// B's.
    pub b_samples_s: Vec<f64>,
}

#[doc(hidden)]
impl Round {
    pub fn new(a_first: bool, early_s: Vec<f64>, late_s: Vec<f64>) -> Round {
        let (a_samples_s, b_samples_s) =
            if a_first { (early_s, late_s) } else { (late_s, early_s) };
        let epsilon = median(&b_samples_s) / median(&a_samples_s) - 1.0;
        Round { a_first, epsilon, a_samples_s, b_samples_s }
    }
}

impl Comparison {
    /// A difference is shown if all rounds agree on its sign. Few rounds do that by chance, so they
    /// must also lie further from zero than from each other.
    #[doc(hidden)]
    pub fn new(rounds: Vec<Round>, bits_changed: Option<bool>) -> Comparison {
        let all: Vec<f64> = rounds.iter().map(|round| round.epsilon).collect();
        let low = all.iter().copied().fold(f64::INFINITY, f64::min);
        let high = all.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let margin = match rounds.len() {
            CONVINCING_ROUNDS.. => 0.0,
            4.. => high - low,
            _ => 10.0 * (high - low),
        };
        let epsilon = median(&all);
        let difference_shown =
            rounds.len() > 1 && low.max(-high) > margin && epsilon.abs() >= LEAST_DIFFERENCE;
        Comparison {
            epsilon,
            epsilon_low: low,
            epsilon_high: high,
            difference_shown,
            bits_changed,
            rounds,
        }
    }

    /// The median over the rounds of each side's seconds for one call.
    pub fn times_s(&self) -> [f64; 2] {
        let over = |samples: fn(&Round) -> &[f64]| {
            median(&self.rounds.iter().map(|r| median(samples(r))).collect::<Vec<_>>())
        };
        [over(|round| &round.a_samples_s), over(|round| &round.b_samples_s)]
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// Races calls whose length depends on the side and on the time.
    fn race(protocol: Protocol, length: impl Fn(Side, f64) -> f64) -> (Vec<Round>, f64) {
        let mut now = 0.0;
        let Ok(rounds) = protocol.race(|side, calls| {
            let seconds = calls as f64 * length(side, now);
            now += seconds;
            Ok::<_, Infallible>(seconds)
        });
        (rounds, now)
    }

    /// A value between 0 and 1 that looks unrelated to its neighbours'.
    fn scatter(seed: u64) -> f64 {
        let z = (seed ^ seed >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((z ^ z >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1u64 << 53) as f64
    }

    #[test]
    fn rounds_alternate_and_keep_every_sample() {
        let (rounds, spent) =
            race(Protocol::FULL, |side, _| if side == Side::A { 1e-5 } else { 1.25e-5 });
        let firsts: Vec<bool> = rounds.iter().map(|round| round.a_first).collect();
        assert_eq!(firsts, [true, false].repeat(3));
        assert!(
            rounds.iter().all(|round| round.a_samples_s.len() == 7 && round.b_samples_s.len() == 7)
        );
        let found = Comparison::new(rounds, None);
        assert!(found.difference_shown && (found.epsilon - 0.25).abs() < 1e-9, "{found:?}");
        assert!((4.9..5.0).contains(&spent), "{spent}");
    }

    #[test]
    fn a_machine_that_slows_down_steadily_shows_no_difference() {
        let found = Comparison::new(race(Protocol::FULL, |_, now| 1e-5 * (1.0 + now)).0, None);
        assert!(
            !found.difference_shown && found.epsilon_low < 0.0 && found.epsilon_high > 0.0,
            "{found:?}"
        );
    }

    #[test]
    fn equal_contenders_on_a_noisy_machine_seldom_differ() {
        for rounds in [2, 4, 6, 8] {
            let claims = |slower: f64| {
                let shown = |seed: &u64| {
                    let noise = |now: f64| 1.0 + 0.2 * scatter(seed * 1000 + (now / 0.4) as u64);
                    let length =
                        |side, now| 1e-3 * noise(now) * if side == Side::B { slower } else { 1.0 };
                    let (rounds, _) = race(Protocol { rounds, ..Protocol::FULL }, length);
                    Comparison::new(rounds, None).difference_shown
                };
                (0..400).filter(shown).count()
            };
            assert!(claims(1.0) <= 20, "{rounds} rounds: {}", claims(1.0));
            assert!(rounds < 4 || claims(2.0) == 400, "{rounds} rounds: {}", claims(2.0));
        }
    }

    #[test]
    fn a_slow_call_is_made_once_a_turn() {
        assert_eq!(race(Protocol::FULL, |_, _| 3.0).1, 36.0);
    }
}
