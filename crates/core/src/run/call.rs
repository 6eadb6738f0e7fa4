//! The one way to run a kernel: load its arguments, call it once, verify that call, and time more.

use rhocast_algebra::Dnf;
use rhocast_algebra::oracle::{self, Doubt, Latitude};
use rhocast_device::Buffer;
use rhocast_measure::{Protocol, Timing};

use super::{Generator, Verification, scalar};
use crate::backend::{Draw, Memory, Transfers};
use crate::files::arguments::{InputFile, Loaded};
use crate::{ArrayInfo, Compiled, DType, Error, Result, Role};

/// Compiled code with all its arguments.
pub struct Call<'a> {
    pub compiled: &'a Compiled,
    memory: Memory,
    /// It decides the generated inputs, and the elements that are checked.
    pub seed: u64,
    /// The inputs that were generated.
    pub generated: Vec<String>,
}

impl<'a> Call<'a> {
    /// The most memory that is mapped or allocated for the arrays and for verifying.
    pub fn bytes(dnf: &Dnf, files: &[InputFile]) -> u128 {
        let arrays = ArrayInfo::all(dnf);
        let slots = |array: &ArrayInfo| {
            array.bytes() as u128 * if array.role == Role::InOut { 2 } else { 1 }
        };
        // A file that has to be copied is mapped too, for as long as that takes.
        let copied = files.iter().filter(|file| {
            let array = arrays.iter().find(|array| array.name == file.name);
            array.is_some_and(|array| !file.stored.is_usable_as(array.dtype))
        });
        let source = copied.filter_map(|file| file.stored.bytes()).max().unwrap_or(0);
        arrays.iter().map(slots).sum::<u128>() + oracle::bytes(dnf).max(source.into())
    }

    /// Takes the elements of each argument from `load`, and generates those that it does not have.
    pub fn new(
        compiled: &'a Compiled,
        seed: u64,
        mut load: impl FnMut(usize, &ArrayInfo) -> Result<Option<Loaded>>,
    ) -> Result<Call<'a>> {
        let (derivation, mut generated) = (compiled.derivation(), Vec::new());
        let memory = Memory::new(derivation.arrays(), derivation.integer_values(), |at, array| {
            load(at, array)?.map(Ok).unwrap_or_else(|| {
                let mut buffer = Buffer::zeroed(array.bytes()).map_err(Error::from_device)?;
                Generator::of(derivation.dnf(), at, seed).fill(0, &mut buffer);
                generated.push(array.name.clone());
                Ok(Loaded::Copied(buffer))
            })
        })?;
        Ok(Call { compiled, memory, seed, generated })
    }

    /// The same with the inputs that `files` give.
    pub fn of_files(compiled: &'a Compiled, files: &[InputFile], seed: u64) -> Result<Call<'a>> {
        let is_zero = |name: &str| {
            !files.is_empty() && compiled.derivation().kernel().may_start_as_zeros(name)
        };
        Call::new(compiled, seed, |_, array| {
            match files.iter().find(|file| file.name == array.name) {
                Some(file) => file.load(array).map(Some),
                None if is_zero(&array.name) => Ok(Some(Loaded::Copied(
                    Buffer::zeroed(array.bytes()).map_err(Error::from_device)?,
                ))),
                None => Ok(None),
            }
        })
    }

    /// Makes the first call, and checks it.
    pub fn run(&mut self) -> Result<Verification> {
        self.first_call().and_then(|_| self.verify())
    }

    /// The first half of [`Call::run`], for those who watch the call. It gives its seconds.
    pub fn first_call(&mut self) -> Result<f64> {
        let seconds = self.compiled.code.first_call(&mut self.memory);
        self.check_inputs().and(seconds).inspect(|seconds| self.memory.first_s = *seconds)
    }

    /// The second half: it checks the results against the DNF.
    pub fn verify(&self) -> Result<Verification> {
        let (mut inputs, mut results) = (Vec::new(), Vec::new());
        let (dnf, integers) = (self.compiled.derivation().dnf(), &self.memory.integers);
        for (slot, array) in self.memory.slots.0.iter().zip(&dnf.arrays) {
            let dtype = DType::of(array.dtype);
            inputs.extend(slot.given.as_ref().map(|given| dtype.elements(given.bytes())));
            results.extend(slot.written.as_ref().map(|written| dtype.elements(written)));
        }
        let verdict = oracle::verify(dnf, self.latitude(), &inputs, &results, integers, self.seed);
        let is_dear = verdict.doubts.iter().any(|doubt| matches!(doubt, Doubt::Dear(_)));
        if is_dear
            && verdict.ok()
            && verdict.latitude == Latitude::Bits
            && dnf.is_program()
            && let Some(verification) = scalar::verify(self.compiled.derivation(), &self.memory)?
        {
            return self.check_inputs().map(|()| verification);
        }
        self.check_inputs()?;
        if !verdict.ok() && !self.can_be_timed() {
            let device = self.compiled.device().backend().about(1)?.notes.ran_on;
            let sign = "no result has changed";
            return Err(Error::from_device(rhocast_device::Error::NotRun { device, sign }));
        }
        let mut verification = Verification::from(verdict);
        if dnf.is_program() {
            // A program is evaluated whole, with any gaps and parts of elements, and only in its own types.
            let written =
                self.compiled.derivation().arrays().iter().filter(|it| it.role != Role::Input);
            verification.elements = written.map(|array| array.elements() as u64).sum();
            verification.checked = verification.checked.min(verification.elements);
            verification.error = f64::NAN;
        }
        Ok(verification)
    }

    /// How far the code may depart from the DNF's bits.
    fn latitude(&self) -> Latitude {
        let derivation = self.compiled.derivation();
        let is_loose = derivation.options().levers.iter().any(|lever| lever.changes_bits());
        match derivation.form().grid().and_then(|grid| grid.factors) {
            Some(dtype) => Latitude::Matrix(dtype),
            None if is_loose || self.compiled.code.is_inexact() => Latitude::Rounding,
            None => Latitude::Bits,
        }
    }

    /// Makes sure that no input's file has changed. A verdict means nothing until this has followed it.
    fn check_inputs(&self) -> Result<()> {
        self.memory.slots.0.iter().flat_map(|slot| &slot.given).try_for_each(Loaded::check)
    }

    /// What each argument held before the first call. A result gives what it holds now.
    pub(super) fn inputs(&self) -> Vec<&[u8]> {
        self.memory
            .slots
            .0
            .iter()
            .map(|slot| slot.given.as_ref().map_or(slot.content(), Loaded::bytes))
            .collect()
    }

    /// What each array holds now.
    pub fn contents(&self) -> Vec<&[u8]> {
        self.memory.slots.0.iter().map(|slot| slot.content()).collect()
    }

    /// What the copies of the first call took, if the device has memory of its own.
    pub fn transfers(&self) -> Option<Transfers> {
        self.memory.resident.as_ref().map(|resident| resident.transfers)
    }

    /// Whether a time of it would come with proof that its device ran it.
    pub fn can_be_timed(&self) -> bool {
        !self.memory.resident.as_ref().is_some_and(|resident| resident.is_untouched())
    }

    /// The seconds that so many more calls of `compiled` take on this memory. It has the same
    /// arguments and the same device.
    pub fn repeat(&mut self, compiled: &Compiled, calls: u64) -> Result<f64> {
        let seconds = compiled.code.repeat(&mut self.memory, calls);
        self.check_inputs().and(seconds)
    }

    /// Times more calls, and then measures their power. They may update an `inout` again and again, so
    /// nothing can be read afterwards.
    pub fn time(mut self, protocol: Protocol) -> Result<(Timing, Draw)> {
        let timed = self.compiled.code.time(&mut self.memory, protocol);
        self.check_inputs().and(timed)
    }
}
