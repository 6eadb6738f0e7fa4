//! A run: compile, call once, verify, write, and time.
//!
//! Whatever can be refused cheaply is refused before anything slow starts.

mod answer;
mod call;
mod generate;
mod original;
pub mod pair;
mod scalar;
mod verdict;

use std::time::Instant;

use rhocast_device::Buffer;
use rhocast_measure::{Protocol, Timing};

use crate::backend::{Draw, Object, UNPROVED, check_host_memory, does_not_fit};
use crate::derivation::Problem;
use crate::files::Stored;
use crate::files::arguments::Loaded;
use crate::files::results::{self, OutputFile};
use crate::options::Lever;
use crate::{Array, ArrayInfo, Compiled, Derivation, Error, IntegerInfo, Result, Role, text};
pub use answer::{Measured, Run, Setup};
pub use call::Call;
pub use generate::Generator;
pub use original::Original;
pub use verdict::Verification;

/// A call that will take longer than this is announced, so that the wait does not look like a hang.
const SILENT_CALL_S: f64 = 1.0;

impl Problem {
    /// The most memory that a run takes on the host, apart from scratch.
    pub fn bytes(&self) -> u128 {
        Call::bytes(&self.instance.dnf, &self.inputs)
    }

    /// Derives the kernel, unless it could not be run beside the `held` bytes of another.
    pub fn derive_to_run(&self, held: u128) -> Result<Derivation> {
        let (backend, bytes) = (self.options.device.backend(), held + self.bytes());
        IntegerInfo::given(&self.instance)?;
        check_host_memory(bytes)?;
        backend.check(&self.options)?;
        let derivation = self.derive()?;
        backend.check_memory(&derivation, bytes).map(|()| derivation)
    }
}

impl Derivation {
    /// Compiles the kernel, calls it, checks the result, and then times calls and measures their
    /// power, as `rhocast run` does. That takes about half a second, and longer with a sensor.
    ///
    /// `inputs` are all the kernel's array arguments, in order, and are copied. With none, `seed`
    /// generates them. Each run-time integer needs a value. A wrong result is an error.
    ///
    /// ```no_run
    /// let derivation = rhocast::Kernel::new("matmul")?.derive(&rhocast::Options::new())?;
    /// let run = derivation.run(&[], 0)?;
    /// println!("{:?} s, and {} s predicted", run.measured.time_s, run.summary.predicted.time_s);
    /// # Ok::<(), rhocast::Error>(())
    /// ```
    pub fn run(&self, inputs: &[Array], seed: u64) -> Result<Run> {
        let wanted = self.arrays().iter().filter(|array| array.role != Role::Output).count();
        if ![0, wanted].contains(&inputs.len()) {
            let (wanted, given) = (text::count(wanted, "input"), inputs.len());
            return Err(Error::input(format!(
                "a run takes {wanted} or none, but was given {given}"
            )));
        }
        IntegerInfo::given(self.instance())?;
        self.options().device.backend().check_memory(self, Call::bytes(self.dnf(), &[]))?;
        let copy = |(input, array): (&Array, &ArrayInfo)| {
            let mut buffer = Buffer::zeroed(array.bytes()).map_err(Error::from_device)?;
            input.copy_as(array, &mut buffer).map(|()| Loaded::Copied(buffer))
        };
        let load =
            |at: usize, array: &ArrayInfo| inputs.get(at).zip(Some(array)).map(copy).transpose();
        let run = self.run_with(|compiled| Call::new(compiled, seed, load), &[])?;
        run.check(false).map(|()| run)
    }

    /// The same, where a wrong result is an answer too. A right one is written to `outputs`.
    #[doc(hidden)]
    pub fn run_with(
        &self,
        load: impl FnOnce(&Compiled) -> Result<Call>,
        outputs: &[OutputFile],
    ) -> Result<Run> {
        let (summary, options) = (self.summary(), self.options());
        let (predicted, mut device) =
            (&summary.predicted, options.device.backend().about(self.threads())?);
        if predicted.fits == Some(false) {
            let holder = format!("the machine {} has", self.machine().name());
            let has = self.usable_memory().unwrap_or(0) as u64;
            return Err(does_not_fit(predicted.memory_bytes.into(), &holder, has));
        }
        let start = Instant::now();
        let compiled = self.compile()?;
        let (compile_s, cached) =
            (start.elapsed().as_secs_f64(), compiled.compile_time().is_none());
        if let Some(Object::Shared(_)) = compiled.code.object() {
            device.notes.suspect =
                Some(format!("the C compiler `{}`", Lever::compiler(&[])?.command()));
        }
        let emulated = device.notes.artifact.is_some();
        if predicted.time_s > SILENT_CALL_S {
            let time = text::seconds(predicted.time_s);
            let more = if emulated { " under the emulator" } else { ", and 3 or more are made" };
            options.frontend().note(&format!("Running: a call is predicted to take {time}{more}"));
        }

        let mut call = load(&compiled)?;
        let mut verified = call.run()?;
        let origin =
            self.kernel().origin().filter(|_| options.runs_original && verified.ok != Some(false));
        let mut original = origin.map(|origin| call.check_original(origin)).transpose();
        if let Ok(Some(Original { mismatch: mismatch @ Some(_), .. })) = &original {
            (verified.ok, verified.first_mismatch) = (Some(false), mismatch.clone());
            device.notes.suspect = Some(
                "the original, if it reads a variable that has no value or its integers overflow"
                    .into(),
            );
        }
        let (is_right, transfers) = (verified.ok != Some(false), call.transfers());
        let (generated, seed, data) = (call.generated.clone(), call.seed, call.contents());
        if is_right {
            self.write_results(outputs, &data)?;
        }
        if let (Some(origin), Ok(Some(found))) =
            (origin.filter(|_| is_right && !emulated && call.can_be_timed()), &mut original)
            && let Err(error) = call.race_original(origin, found)
        {
            original = Err(error);
        }
        let (mut measured, mut warnings) = match is_right && call.can_be_timed() {
            true => self.measured(call.time(Protocol::default())?),
            false => (Measured::default(), Vec::from_iter(is_right.then(|| UNPROVED.into()))),
        };
        (measured.transfers, measured.emulated) = (transfers, emulated);
        measured.launch = transfers.map(|_| options.launch.name());
        warnings.extend(compiled.warning().map(String::from));
        warnings.extend(device.notes.caveat.iter().chain(&device.notes.artifact).cloned());
        if (1..self.kernel().inputs().len()).contains(&generated.len()) {
            let names = text::list(&generated);
            warnings.push(format!("no file gave {names}, so random values were used"));
        }
        warnings.extend(verified.warnings.clone());
        warnings.extend(
            original.as_ref().err().map(|why| format!("the original was not compared: {why}")),
        );
        Ok(Run {
            prediction_error: measured.time_s.map(|time_s| predicted.time_s / time_s - 1.0),
            units: compiled.reach().map(|reach| reach.units),
            setup: Setup { derive_s: self.derive_s(), compile_s, cached },
            summary,
            measured,
            device,
            verified,
            original: original.ok().flatten(),
            generated,
            seed,
            warnings,
        })
    }

    fn write_results(&self, outputs: &[OutputFile], data: &[&[u8]]) -> Result<()> {
        let (arrays, layouts): (Vec<ArrayInfo>, Vec<Stored>) =
            self.arrays().iter().map(|it| self.in_files(it)).unzip();
        results::write(outputs, &arrays, |at, out| {
            if layouts[at].is_usable_as(arrays[at].dtype) {
                return out.write_all(data[at]);
            }
            let mut copy = vec![0; data[at].len()];
            layouts[at]
                .copy(data[at], arrays[at].dtype, &mut copy)
                .expect("no element changes its type");
            out.write_all(&copy)
        })
    }

    /// The figures and their warnings. A power that nothing speaks against is kept for `local`.
    fn measured(&self, (timing, draw): (Timing, Draw)) -> (Measured, Vec<String>) {
        let Timing { time_s, samples_s, calls, warnings } = timing;
        let reading = draw.as_ref().ok();
        let power_w = reading.and_then(|reading| reading.whole_power_w());
        let note = match (&draw, power_w) {
            (Err(lack), _) => format!("not measured, since {lack}"),
            (Ok(_), None) => "not measured, since the sensor gave no sound figure".into(),
            (Ok(reading), Some(watts)) => {
                let sensors = text::list(reading.counted().map(|figure| &figure.name));
                let (power, energy) = (text::watts(watts), text::joules(watts * time_s));
                format!("{power}, {energy} a call, measured on {sensors}")
            }
        };
        let mut warnings: Vec<String> = warnings.iter().map(ToString::to_string).collect();
        warnings.extend(reading.iter().flat_map(|it| &it.doubts).map(ToString::to_string));
        let sound = reading.filter(|reading| reading.is_sound() && self.options().is_local());
        let unkept = sound.and_then(|reading| self.keep_power(reading.power_w()?).err());
        warnings.extend(unkept.map(|why| format!("the power was not kept: {why}")));
        let measured = Measured {
            time_s: Some(time_s),
            samples_s,
            calls_per_sample: Some(calls),
            power_w,
            energy_j: power_w.map(|watts| watts * time_s),
            power_note: Some(note),
            ..Measured::default()
        };
        (measured, warnings)
    }
}

impl Run {
    /// An error if the result was wrong, and so was not written to the files that it `had_outputs` for.
    #[doc(hidden)]
    pub fn check(&self, had_outputs: bool) -> Result<()> {
        let spared = if had_outputs { "; no file was written" } else { "" };
        let other = self
            .device
            .notes
            .suspect
            .as_ref()
            .map_or(String::new(), |it| format!(" or that of {it}"));
        let hint = format!("the fault is rhocast's{other}{spared}");
        self.verified.require("").map_err(|error| error.hint(hint))
    }
}
