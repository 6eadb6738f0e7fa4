//! Two contenders in counterbalanced rounds. A shared machine drifts, so times are only ever
//! compared within one round, and no round is dropped.

use crate::median;

/// A difference below this part is not claimed: where code and data happen to lie moves a time as much.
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
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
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
            let first = [Side::A, Side::B][number % 2];
            let second = [Side::B, Side::A][number % 2];
            let early = self.turn(|n| calls(first, n))?;
            let late = self.turn(|n| calls(second, n))?;
            let (a_s, b_s) = if first == Side::A { (early, late) } else { (late, early) };
            Ok(Round { first, a_s, b_s })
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

/// The samples of one round, in seconds for one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// Who went first.
    pub first: Side,
    /// A's.
    pub a_s: Vec<f64>,
    /// B's.
    pub b_s: Vec<f64>,
}

impl Round {
    /// (t_B − t_A) / t_A, of the medians.
    pub fn epsilon(&self) -> f64 {
        median(&self.b_s) / median(&self.a_s) - 1.0
    }
}

/// What one or more rounds say of (t_B − t_A) / t_A.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epsilon {
    /// The median of the rounds.
    pub median: f64,
    /// The least.
    pub low: f64,
    /// The greatest.
    pub high: f64,
    /// Whether a difference is shown.
    pub shown: bool,
}

impl Epsilon {
    /// A difference is shown if all rounds agree on its sign. Few rounds do that by chance, so they
    /// must also lie further from zero than from each other.
    pub fn of(rounds: &[Round]) -> Epsilon {
        let all: Vec<f64> = rounds.iter().map(Round::epsilon).collect();
        let low = all.iter().copied().fold(f64::INFINITY, f64::min);
        let high = all.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let margin = match rounds.len() {
            CONVINCING_ROUNDS.. => 0.0,
            4.. => high - low,
            _ => 10.0 * (high - low),
        };
        let median = median(&all);
        let shown = rounds.len() > 1 && low.max(-high) > margin && median.abs() >= LEAST_DIFFERENCE;
        Epsilon { median, low, high, shown }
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
        let firsts: Vec<Side> = rounds.iter().map(|round| round.first).collect();
        assert_eq!(firsts, [Side::A, Side::B].repeat(3));
        assert!(rounds.iter().all(|round| round.a_s.len() == 7 && round.b_s.len() == 7));
        let epsilon = Epsilon::of(&rounds);
        assert!(epsilon.shown && (epsilon.median - 0.25).abs() < 1e-9, "{epsilon:?}");
        assert!((4.9..5.0).contains(&spent), "{spent}");
    }

    #[test]
    fn a_machine_that_slows_down_steadily_shows_no_difference() {
        let epsilon = Epsilon::of(&race(Protocol::FULL, |_, now| 1e-5 * (1.0 + now)).0);
        assert!(!epsilon.shown && epsilon.low < 0.0 && epsilon.high > 0.0, "{epsilon:?}");
    }

    #[test]
    fn equal_contenders_on_a_noisy_machine_seldom_differ() {
        for rounds in [2, 4, 6, 8] {
            let claims = |slower: f64| {
                let shown = |seed: &u64| {
                    let noise = |now: f64| 1.0 + 0.2 * scatter(seed * 1000 + (now / 0.4) as u64);
                    let length =
                        |side, now| 1e-3 * noise(now) * if side == Side::B { slower } else { 1.0 };
                    Epsilon::of(&race(Protocol { rounds, ..Protocol::FULL }, length).0).shown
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
