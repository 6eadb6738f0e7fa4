//! The largest size that fits in a machine's memory.

use std::cell::Cell;

use rhocast_algebra::index::gcd;

use crate::{Derivation, Kernel, Options, Result};

/// Values that are tried below one that the kernel refuses, as it does one that must be a multiple.
const NEIGHBOURS: i64 = 64;

impl Kernel {
    /// The largest value of the size `name` at which the arrays and all scratch fit in the machine's
    /// memory. It is 0 if none does, and `None` if the machine's capacity is not known.
    pub fn ceiling(&self, name: &str, options: &Options) -> Result<Option<i64>> {
        self.check_size(name)?;
        let machine = options.chosen_machine()?;
        let fits = |n: i64| {
            let options = options.clone().resized(name, n);
            let derivation =
                Derivation::new(self, self.bind(&options)?, machine.clone(), &options)?;
            Ok(Some(derivation.form().memory_bytes()) <= derivation.usable_memory())
        };
        machine.0.usable_memory().map(|_| search(fits)).transpose()
    }
}

/// The greatest value that `fits`, or 0. An error means that the kernel refuses the value.
pub fn search(fits: impl Fn(i64) -> Result<bool>) -> Result<i64> {
    // The greatest value above `floor` and up to `n` that the kernel takes, among the neighbours of
    // `n` and the multiples of `step`, which divides all that it has taken.
    let step = Cell::new(0);
    let nearest = |floor: i64, n: i64| {
        let take = |n| fits(n).map(|fits| (n, fits)).inspect(|_| step.set(gcd(step.get(), n)));
        let multiple = n.checked_rem(step.get()).map(|rest| n - rest);
        let mut below = (n - NEIGHBOURS..n).rev().chain(multiple).filter(|n| *n > floor);
        take(n).or_else(|error| below.find_map(|n| take(n).ok()).ok_or(error))
    };
    // A kernel may refuse small values, and any refuses those whose bytes overflow.
    let (mut low, mut high, mut refusal) = (None, i64::MAX, None);
    for n in (0..63).map(|power| 1 << power) {
        match nearest(0, n) {
            Ok((n, true)) => low = Some(n),
            Err(error) if low.is_none() => refusal = refusal.or(Some(error)),
            _ => {
                (high, refusal) = (n, None);
                break;
            }
        }
    }
    if let (None, Some(refusal)) = (low, refusal) {
        return Err(refusal);
    }
    let mut best = low.unwrap_or(0);
    let mut low = best;
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        match nearest(low, middle) {
            Ok((n, true)) => (best, low) = (n, middle),
            Ok((n, _)) => high = n,
            Err(_) if middle - low <= NEIGHBOURS.max(step.get()) => low = middle,
            Err(_) => high = middle,
        }
    }
    Ok(best)
}
