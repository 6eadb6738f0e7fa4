//! The C or Fortran that a kernel stands for, as the user's compiler builds it: its results against the
//! kernel's, and a race of the two.

use rhocast_algebra::order::terms;
use rhocast_loops::{self as loops, Build};
use rhocast_measure::paired::{Comparison, Protocol, Side};
use serde::Serialize;

use super::Call;
use crate::kernel::{Origin, from_loops};
use crate::value::{Value, differences};
use crate::{ArrayInfo, DType, Error, Result, Role, text};

/// Results may differ by this many times what a change of the inputs in their last bits does to the
/// original's own. One trial gives only the order of that.
const MARGIN: f64 = 64.0;
/// Results that differ by more than this do not show that two programs are the same, whatever excuses it.
const TELLING: f64 = 1e-2;
/// About a second. Each side warms up for long, since the other has had the caches.
const RACE: Protocol = Protocol { rounds: 4, warm_up_s: 0.08, samples: 5, sample_s: 0.01 };
/// An original whose call takes longer is timed in one round.
const LONG_CALL_S: f64 = 1.0;

/// How the function that a kernel was read from compares with that kernel.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Original {
    /// Whether its results agree with the kernel's. `None` if rounding alone could hide an error.
    pub ok: Option<bool>,
    /// The greatest difference in any result, as a fraction of that result's largest element.
    pub error: f64,
    /// The compiler and the flags of the build that was timed.
    pub command: Option<String>,
    /// The seconds of one call.
    pub time_s: Option<f64>,
    /// Its time over the derived code's: the median of paired rounds.
    pub speedup: Option<f64>,
    /// The same in each round.
    pub speedups: Vec<f64>,
    /// The first result that differs by more than rounding can explain.
    #[serde(skip)]
    pub(super) mismatch: Option<String>,
}

impl Original {
    /// How close the results came.
    #[doc(hidden)]
    pub fn line(&self) -> String {
        match (self.ok, self.error) {
            (Some(true), 0.0) => "the same results, bit for bit".into(),
            (Some(true), error) => format!("the same results but for rounding; they differ by {error:.1e} of the largest"),
            (Some(false), error) => format!("other results; they differ by {error:.1e} of the largest"),
            (None, _) => "not compared, since rounding alone changes the results too much, or they are not finite".into(),
        }
    }
}

impl Call<'_> {
    fn start(&self, origin: &Origin, build: Build, inputs: &[&[u8]]) -> Result<loops::Original> {
        let derivation = self.compiled.derivation();
        let arrays: Vec<_> =
            derivation.arrays().iter().map(|it| (it.name.as_str(), &it.shape[..])).collect();
        let started =
            origin.function.start(build, &origin.fit, &arrays, &Vec::from_iter(derivation.sizes()));
        started
            .and_then(|mut original| original.load(inputs).map(|()| original))
            .map_err(from_loops)
    }

    /// Compares the results of the first call with the original's.
    pub fn check_original(&self, origin: &Origin) -> Result<Original> {
        let (derivation, inputs, ours) =
            (self.compiled.derivation(), self.inputs(), self.contents());
        let (arrays, dnf) = (derivation.arrays(), derivation.dnf());
        if derivation.options().bindings.dtype.is_some() {
            return Err(Error::input(
                "its arrays have their declared types, and the kernel's have another",
            ));
        }
        let mut original = self.start(origin, Build::Check, &inputs)?;
        let results = |original: &mut loops::Original| {
            let mut all = vec![Vec::new(); arrays.len()];
            let keep = |at: usize, data| {
                all[at] = if arrays[at].role == Role::Input { Vec::new() } else { data }
            };
            original.call(1).and_then(|_| original.save(keep)).map(|()| all).map_err(from_loops)
        };
        let theirs = results(&mut original)?;
        let written = || (0..arrays.len()).filter(|at| arrays[*at].role != Role::Input);
        let gaps: Vec<Gap> =
            written().map(|at| Gap::of(arrays[at].dtype, &theirs[at], ours[at])).collect();
        let epsilon =
            if origin.translation.has_single { f32::EPSILON.into() } else { f64::EPSILON };
        let folds = dnf.stages.iter().flat_map(|stage| &stage.fold);
        let longest = folds.map(|fold| terms(fold, &dnf.vars)).max().unwrap_or(0) as f64;
        let floor =
            |at: usize| if arrays[at].dtype.inner().is_integer() { 0.0 } else { MARGIN * epsilon };
        let mut allowed: Vec<f64> = written().map(floor).collect();
        if gaps.iter().zip(&allowed).any(|(gap, allowed)| gap.size > *allowed) {
            let nudged: Vec<Vec<u8>> = arrays
                .iter()
                .zip(&inputs)
                .map(|(array, data)| nudged(array.dtype, data, epsilon))
                .collect();
            original.load(&Vec::from_iter(nudged.iter().map(Vec::as_slice))).map_err(from_loops)?;
            let moved = results(&mut original)?;
            // The original's serial sums may lose an ulp in every term, all in one direction.
            let tolerance = |at: usize| {
                MARGIN * Gap::of(arrays[at].dtype, &theirs[at], &moved[at]).size
                    + floor(at) * (1.0 + longest / MARGIN)
            };
            allowed = written().map(tolerance).collect();
        }
        let error = gaps.iter().map(|gap| gap.size).fold(0.0, f64::max);
        let wrong =
            written().zip(&gaps).zip(allowed).find(|((_, gap), allowed)| gap.size > *allowed);
        let mismatch =
            wrong.map(|((at, gap), _)| gap.describe(&arrays[at], [ours[at], &theirs[at]]));
        let is_telling = error <= TELLING && gaps.iter().all(|gap| gap.is_finite);
        let ok = if mismatch.is_some() { Some(false) } else { is_telling.then_some(true) };
        Ok(Original { ok, error, mismatch, ..Original::default() })
    }

    /// Times both in paired rounds.
    pub(super) fn race_original(&mut self, origin: &Origin, found: &mut Original) -> Result<()> {
        let (mut original, compiled) =
            (self.start(origin, Build::Race, &self.inputs())?, self.compiled);
        let first_s = original.call(1).map_err(from_loops)?;
        if first_s > LONG_CALL_S {
            compiled
                .derivation()
                .options()
                .frontend()
                .note(&format!("Racing: a call of the original takes {}", text::seconds(first_s)));
        }
        let protocol =
            Protocol { rounds: if first_s > LONG_CALL_S { 1 } else { RACE.rounds }, ..RACE };
        let rounds = protocol.race(|side, calls| match side {
            Side::A => self.repeat(compiled, calls),
            Side::B => original.call(calls).map_err(from_loops),
        })?;
        let race = Comparison::new(rounds, None);
        found.speedups = race.rounds.iter().map(|round| 1.0 + round.epsilon).collect();
        (found.time_s, found.speedup) = (Some(race.times_s()[1]), Some(1.0 + race.epsilon));
        found.command = Some(original.command.clone());
        Ok(())
    }
}

/// How far an array is from another.
struct Gap {
    /// The greatest difference over the largest element. It is infinite where just one of two is finite.
    size: f64,
    at: usize,
    /// Whether most of the elements are finite.
    is_finite: bool,
}

impl Gap {
    fn of(dtype: DType, reference: &[u8], other: &[u8]) -> Gap {
        let (part, mut gap) = (dtype.part(), Gap { size: 0.0, at: 0, is_finite: true });
        let (mut largest, mut finite) = (0f64, 0);
        let values =
            |data| <[u8]>::chunks(data, part.bytes()).map(move |it| Value::of(part, it).parts().0);
        for (at, (a, b)) in values(reference)
            .zip(values(other))
            .enumerate()
            .filter(|(_, (a, b))| a.is_finite() || b.is_finite())
        {
            let size = if a.is_finite() && b.is_finite() { (a - b).abs() } else { f64::INFINITY };
            (largest, finite) =
                (if a.is_finite() { largest.max(a.abs()) } else { largest }, finite + 1);
            if size > gap.size {
                (gap.size, gap.at) = (size, at * part.bytes() / dtype.bytes());
            }
        }
        // Integers of 64 bits may differ in bits that no real holds.
        if let Some((at, _)) = differences(dtype, reference, other)
            .filter(|_| gap.size == 0.0 && dtype.inner().is_integer())
        {
            (gap.size, gap.at) = (1.0, at);
        }
        let size = if gap.size == 0.0 { 0.0 } else { gap.size / largest };
        Gap { size, is_finite: 2 * finite * part.bytes() >= reference.len(), ..gap }
    }

    fn describe(&self, array: &ArrayInfo, both: [&[u8]; 2]) -> String {
        let [ours, theirs] = both.map(|data| {
            Value::of(array.dtype, &data[self.at * array.dtype.bytes()..][..array.dtype.bytes()])
        });
        format!("{} is {ours}, but the original gives {theirs}", array.place(self.at))
    }
}

/// The elements of an array, with its reals moved up or down by a few times `epsilon`.
fn nudged(dtype: DType, data: &[u8], epsilon: f64) -> Vec<u8> {
    let (part, mut data, mut random) = (dtype.part(), data.to_vec(), fastrand::Rng::with_seed(0));
    for element in data.chunks_mut(part.bytes()).filter(|_| part.inner().is_float()) {
        let factor = 1.0 + epsilon * if random.bool() { 2.0 } else { -2.0 };
        Value::Real(Value::of(part, element).parts().0 * factor).store(part, element);
    }
    data
}
