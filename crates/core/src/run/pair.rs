//! Two compiled kernels, raced in paired rounds on the same inputs.

use rhocast_measure::median;
use rhocast_measure::paired::{self, Epsilon, Protocol, Side};

use super::Call;
use crate::{Compiled, Error, ErrorKind, Result};

/// How the time of B differs from that of A.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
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
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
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

impl Comparison {
    #[doc(hidden)]
    pub fn new(rounds: Vec<paired::Round>, bits_changed: Option<bool>) -> Comparison {
        let Epsilon { median, low, high, shown } = Epsilon::of(&rounds);
        let round = |round: paired::Round| Round {
            a_first: round.first == Side::A,
            epsilon: round.epsilon(),
            a_samples_s: round.a_s,
            b_samples_s: round.b_s,
        };
        Comparison {
            epsilon: median,
            epsilon_low: low,
            epsilon_high: high,
            difference_shown: shown,
            bits_changed,
            rounds: rounds.into_iter().map(round).collect(),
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

impl Compiled {
    /// Races this, as A, against `b` on generated inputs, which takes about five seconds. A wrong
    /// result on either side is an error. Run-time integers have the values that predictions assume.
    pub fn compare(&self, b: &Compiled) -> Result<Comparison> {
        let mut calls = [Call::of_files(self, &[], 0)?, Call::of_files(b, &[], 0)?];
        calls.iter_mut().try_for_each(|call| call.run()?.require(""))?;
        race(calls, Protocol::FULL)
    }
}

/// Each has made its first call. Where they can, both sides run on the same memory, whose place
/// would otherwise favour one.
pub fn race(mut calls: [Call; 2], protocol: Protocol) -> Result<Comparison> {
    let compiled = calls.each_ref().map(|call| call.compiled);
    let [a, b] = compiled.map(Compiled::derivation);
    let is_alike = a.arrays() == b.arrays() && a.integer_values() == b.integer_values();
    let bits_changed = is_alike.then(|| differ(&calls));
    let is_shared = is_alike && a.options().device == b.options().device;
    let rounds = protocol.race(|side, count| {
        if a.options().frontend().is_stopped() {
            return Err(Error::new(ErrorKind::Check, "the comparison was stopped"));
        }
        let at = usize::from(side == Side::B);
        calls[if is_shared { 0 } else { at }].repeat(compiled[at], count)
    })?;
    Ok(Comparison::new(rounds, bits_changed))
}

/// Whether any result differs. All NaNs are the same result.
fn differ(calls: &[Call; 2]) -> bool {
    let [a, b] = calls.each_ref().map(Call::contents);
    let arrays = calls[0].compiled.derivation().arrays().iter().zip(a.iter().zip(b));
    arrays.filter(|(_, (a, b))| *a != b).any(|(array, (a, b))| {
        let is_nan = |element| array.dtype.decode(element).is_nan();
        let mut pairs = a.chunks(array.dtype.bytes()).zip(b.chunks(array.dtype.bytes()));
        pairs.any(|(a, b)| a != b && !(is_nan(a) && is_nan(b)))
    })
}
