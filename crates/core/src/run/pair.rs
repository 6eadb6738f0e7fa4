//! Two compiled kernels, raced in paired rounds on the same inputs.

use rhocast_measure::paired::{Comparison, Protocol, Side};

use super::Call;
use crate::value::differences;
use crate::{Compiled, Error, ErrorKind, Result};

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
    let mut arrays = calls[0].compiled.derivation().arrays().iter().zip(a.iter().zip(b));
    arrays.any(|(array, (a, b))| differences(array.dtype, a, b).is_some())
}
