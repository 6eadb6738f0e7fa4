//! The largest size that fits in a machine's memory.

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
    // A kernel may refuse small values, and any refuses those whose bytes overflow.
    let (mut low, mut high, mut refusal) = (None, i64::MAX, None);
    for n in (0..63).map(|power| 1 << power) {
        match nearest(0, n, &fits) {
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
        match nearest(low, middle, &fits) {
            Ok((n, true)) => (best, low) = (n, middle),
            Ok((n, _)) => high = n,
            Err(_) if middle - low <= NEIGHBOURS => low = middle,
            Err(_) => high = middle,
        }
    }
    Ok(best)
}

/// The greatest value above `floor` and up to `n` that the kernel takes, if one is near `n`.
fn nearest(floor: i64, n: i64, fits: impl Fn(i64) -> Result<bool>) -> Result<(i64, bool)> {
    let mut below = ((floor + 1).max(n - NEIGHBOURS)..n).rev();
    let take = |n| fits(n).map(|fits| (n, fits));
    take(n).or_else(|error| below.find_map(|n| take(n).ok()).ok_or(error))
}
