//! Bracketing R: the fraction of memory that a program cannot have.
//!
//! A child process takes memory in steps and touches it. A step fails if the system refuses it or
//! kills the child. It also fails, untried, if it would leave less than a margin free: beyond that
//! the system would swap or kill, and perhaps not only the child.

use rhocast_device::{Hoard, host};
use rhocast_machine::{Field, Key, Machine, Source};

use crate::{Error, Progress};

/// Steps up to the limit, which is the width of the bracket,
const STEPS: u64 = 1000;
/// unless they would be smaller than this.
const LEAST_STEP_BYTES: u64 = 1 << 20;
/// Other processes keep max(capacity / `.0`, `.1` bytes) free.
const MARGIN: (u64, u64) = (100, 64 << 20);

/// The most memory that bracketing may take.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    bytes: u64,
    margin: u64,
}

impl Limit {
    /// The lower of the user's limit and that of the control group. There must be one of them.
    pub fn new(given: Option<u64>) -> Result<Limit, Error> {
        let memory = host::memory().filter(|memory| memory.available.is_some());
        let memory = memory.ok_or(Error::NoGauge)?;
        let group = (memory.capacity < memory.physical).then_some(memory.capacity);
        let bytes = given.into_iter().chain(group).min().ok_or(Error::NoLimit)?;
        Ok(Limit {
            bytes: bytes.min(memory.capacity),
            margin: MARGIN.1.max(memory.capacity / MARGIN.0),
        })
    }

    /// Whether a process that holds so many bytes may take so many more.
    pub(crate) fn allows(self, held: u64, more: u64) -> bool {
        let free = host::memory().and_then(|memory| memory.available).unwrap_or(0);
        held + more <= self.bytes && free >= more + self.margin
    }

    /// Adds the largest pass to `machine`. If a step failed, it adds that and the reservation too.
    pub fn bracket(
        self,
        machine: &mut Machine,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(), Error> {
        let mut hoard = Hoard::start().map_err(Error::Child)?;
        let (pass, failure) = climb(self.bytes, |held, more| {
            progress(Progress {
                fraction: held as f64 / self.bytes as f64,
                activity: "allocating",
            });
            self.allows(held, more) && hoard.grow(more as usize)
        });
        put(machine, [Key::LargestPass, Key::SmallestFailure, Key::Reservation], pass, failure)
    }
}

/// Sets the fields of a bracket: the largest pass, the smallest failure, and if there is one, R.
pub(crate) fn put(
    machine: &mut Machine,
    keys: [Key; 3],
    pass: u64,
    failure: Option<u64>,
) -> Result<(), Error> {
    let capacity = machine.number(Key::Capacity).filter(|_| failure.is_some());
    let reservation = capacity.map(|capacity| 1.0 - pass as f64 / capacity);
    let numbers = [Some(pass as f64), failure.map(|bytes| bytes as f64), reservation];
    for (key, number) in keys.into_iter().zip(numbers) {
        machine.put(key, number.map(|n| Field::new(key.nearest(n), Source::Measured)))?;
    }
    Ok(())
}

/// The largest total that `take` granted, and the first that it did not, if that is within `limit`.
fn climb(limit: u64, mut take: impl FnMut(u64, u64) -> bool) -> (u64, Option<u64>) {
    let (step, mut held) = ((limit / STEPS).next_multiple_of(LEAST_STEP_BYTES), 0);
    while held < limit {
        let more = step.max(LEAST_STEP_BYTES).min(limit - held);
        if !take(held, more) {
            return (held, Some(held + more));
        }
        held += more;
    }
    (held, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bracket_holds_the_truth_and_keeps_to_the_limit() {
        let truth = 7_000_000_123;
        let (pass, failure) = climb(8 << 30, |held, more| held + more <= truth);
        assert!(pass <= truth && failure.is_some_and(|n| truth < n && n - pass <= 9 << 20));
        for limit in [1, 5_000_001, 1 << 40] {
            assert_eq!(climb(limit, |held, more| held + more <= limit), (limit, None));
        }
    }
}
