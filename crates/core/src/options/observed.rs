//! What the inputs at hand say about the bounds that a kernel reads from them.

use rhocast_algebra::Dnf;
use rhocast_algebra::dnf::{ArrayId, Role};
use rhocast_algebra::index::Guess;

use crate::DType;
use crate::value::Value;

/// All that a guess takes from an input of integers.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    pub name: String,
    first: i64,
    last: i64,
    mean: i64,
}

impl Observed {
    /// The positions of the arguments whose data would refine a guess.
    pub fn wanted(dnf: &Dnf) -> Vec<usize> {
        let bounds = dnf.loads().into_iter().filter(|load| load.guess != Guess::Scattered);
        let is_given = |at: &u32| matches!(dnf[ArrayId(*at)].role, Role::Input | Role::InOut);
        let mut all: Vec<usize> =
            bounds.map(|it| it.array).filter(is_given).map(|at| at as usize).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Of a dense array of integers, unless it is empty.
    pub fn of(name: &str, dtype: DType, elements: &[u8]) -> Option<Observed> {
        let all = || elements.chunks(dtype.bytes()).flat_map(|it| Value::of(dtype, it).whole());
        let (first, last) = (all().next()?, all().next_back()?);
        let (sum, count) =
            (all().map(i128::from).sum::<i128>(), (elements.len() / dtype.bytes()) as i128);
        Some(Observed {
            name: name.into(),
            first,
            last,
            mean: (sum + count / 2).div_euclid(count) as i64,
        })
    }

    /// Puts the mean in the place of a guessed value, and the ends in the place of a ramp's.
    pub(crate) fn refine(&self, dnf: &mut Dnf) {
        let array = dnf.arrays.iter().position(|array| array.name == self.name);
        dnf.edit_loads(|load| {
            let held = |value: i64| value.min(load.max).max(load.min);
            load.guess = match load.guess {
                guess if Some(load.array as usize) != array => guess,
                Guess::Value(_) => Guess::Value(held(self.mean)),
                Guess::Ramp { len, .. } => {
                    Guess::Ramp { first: held(self.first), last: held(self.last), len }
                }
                Guess::Scattered => Guess::Scattered,
            };
        });
    }
}
