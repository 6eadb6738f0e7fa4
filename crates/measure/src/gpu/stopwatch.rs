//! Windows of calls on a device, each with proof that the device did the work.

use rhocast_device::Error;
use rhocast_device::gpu::{Launch, Lent, Program};

/// An element that a call is known to change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    /// The array, by its place among the arguments.
    pub array: usize,
    /// Bytes from its start.
    pub offset: usize,
    /// Bytes that a call does not leave there.
    pub mark: Vec<u8>,
    /// Whether a call also reads the element. Many calls may then bring the mark back, as `x = -x`
    /// does, so one more call after each window is the proof.
    pub is_read: bool,
}

/// A program with its arguments, which are on the device.
#[derive(Debug)]
pub struct Stopwatch<'a> {
    /// What is timed.
    pub program: &'a Program,
    /// Its arrays.
    pub arrays: Vec<Lent<'a>>,
    /// Its run-time integers.
    pub integers: &'a [i64],
    /// How the calls reach the device.
    pub launch: Launch,
    /// The proof.
    pub witness: &'a Witness,
}

impl Stopwatch<'_> {
    /// The seconds that so many calls take between events on the device. No copy is among them.
    pub fn window(&mut self, calls: u64) -> Result<f64, Error> {
        if !self.witness.is_read {
            return self.witnessed(calls);
        }
        let seconds = self.time(calls)?;
        self.witnessed(1).map(|_| seconds)
    }

    /// The same with no further call, for calls that cannot bring the mark back.
    pub fn witnessed(&mut self, calls: u64) -> Result<f64, Error> {
        let Witness { array, offset, ref mark, .. } = *self.witness;
        self.arrays[array].write(offset, mark)?;
        let (seconds, mut found) = (self.time(calls)?, vec![0; mark.len()]);
        self.arrays[array].read(offset, &mut found)?;
        match found == *mark {
            true => Err(self.not_run("a result that was spoilt before the timed calls stayed so")),
            false => Ok(seconds),
        }
    }

    fn time(&mut self, calls: u64) -> Result<f64, Error> {
        match self.program.time(&mut self.arrays, self.integers, calls, self.launch)? {
            seconds if seconds > 0.0 && seconds.is_finite() => Ok(seconds),
            _ => Err(self.not_run("no time passed between its events")),
        }
    }

    fn not_run(&self, sign: &'static str) -> Error {
        Error::NotRun { device: self.program.gpu().to_string(), sign }
    }
}
