//! What a derivation is for.

mod lever;
mod observed;
mod pin;
mod settings;
mod target;

use std::str::FromStr;

use rhocast_algebra::{self as algebra, Bindings, Dnf, Input};
use rhocast_measure::LOCAL;
use rhocast_model::gpu::Harness;

use crate::files::arguments::InputFile;
use crate::{DType, Device, Error, ErrorKind, Frontend, Launch, Machine, Result};
pub use lever::Lever;
pub use observed::Observed;
pub use pin::{Field, Pin, Subject};
pub use settings::Settings;
pub use target::Target;
pub(crate) use target::{TARGET_VARIABLE, target_in_environment};

/// As many threads as a machine may have cores.
const MAX_THREADS: i128 = 4096;

/// The sizes, types and machine that a kernel is derived for.
///
/// By default: the kernel's own sizes and types, on all the cores of [`Machine::local`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What [`Options::device`] gave.
    pub device: Device,
    /// What [`Options::launch`] gave.
    pub launch: Launch,
    /// What [`Options::target`] gave.
    pub target: Option<Target>,
    /// What [`Options::threads`] gave.
    pub threads: Option<usize>,
    /// What [`Options::realization`] gave.
    pub realization: Realization,
    /// What [`Options::numerics`] gave.
    pub numerics: Option<Numerics>,
    /// What [`Options::cold`] gave.
    pub cold: bool,
    /// For each array of a call that is one step of many, the bytes that other steps touch between
    /// two of its uses.
    #[doc(hidden)]
    pub between: Vec<f64>,
    /// What a benchmark timed together with a library's kernel.
    #[doc(hidden)]
    pub harness: Harness,
    /// Whether our own machine code, which can, takes inputs that are not aligned to their elements.
    #[doc(hidden)]
    pub unaligned: bool,
    /// For the arrays of a call that are not dense, their positions and their strides in elements.
    /// [`ArrayInfo::strides`](crate::ArrayInfo) tells which of them the code takes as they lie.
    #[doc(hidden)]
    pub strides: Vec<(usize, Vec<i64>)>,
    #[doc(hidden)]
    pub bindings: Bindings,
    /// What the data of some inputs replaces a prediction's guesses with.
    #[doc(hidden)]
    pub observed: Vec<Observed>,
    /// Numbers that replace the rules', and those of the machine's directives.
    #[doc(hidden)]
    pub pins: Vec<Pin>,
    /// Only a side of a comparison has any.
    #[doc(hidden)]
    pub levers: Vec<Lever>,
    /// How a file of C or Fortran is read, and whether its sums keep their order.
    #[doc(hidden)]
    pub reading: rhocast_loops::Reading,
    #[doc(hidden)]
    pub keeps_order: bool,
    /// Values for its real parameters.
    pub(crate) reals: Vec<(String, f64)>,
    /// Whether a run also builds and runs that file.
    #[doc(hidden)]
    pub runs_original: bool,
    /// The shape of each input in its file.
    pub(crate) file_shapes: Vec<(String, Vec<usize>)>,
    /// Whether the inputs will be converted to the kernel's types. Only array files have a choice.
    pub(crate) cast: bool,
    /// Whether the inputs are files, whose integers are converted unasked where no value changes.
    has_files: bool,
    machine: Option<Machine>,
    /// Without that, the one that is opened when it is needed, and the fields that are set in it.
    machine_name: Option<String>,
    changes: Vec<String>,
    frontend: Option<&'static dyn Frontend>,
}

/// A form of a kernel. Under [`Numerics::Exact`], all that have code compute the same bits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Realization {
    /// What all the rules give.
    #[default]
    Derived,
    /// A baseline: the same, with one row in each register pack.
    SingleRow,
    /// A baseline: the plain loop nest, with these indices outermost first, or else as written.
    Scalar(Vec<String>),
    /// What a well-tuned vendor's kernel for a GPU would be. It can be predicted, and has no code.
    Library,
}

/// How freely a kernel's arithmetic may be rearranged. Under either, results repeat bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Numerics {
    /// The operations as written. The default where every array is f32 or f64.
    Exact,
    /// Also the online-softmax law, which rounds differently and lets attention stream its keys and
    /// values once, and a GPU's matrix units. The default where an array is f16 or bf16.
    Relaxed,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Gives a size. For a run-time integer, it gives the value that a prediction assumes.
    #[must_use]
    pub fn size(mut self, name: impl Into<String>, value: i64) -> Options {
        self.bindings.values.push((name.into(), value));
        self
    }

    /// Describes the array that will be passed for the input `name`. Sizes are read off its shape.
    /// An einsum takes its element type, and any other kernel must already have that type.
    #[must_use]
    pub fn input(self, name: impl Into<String>, dtype: DType, shape: &[usize]) -> Options {
        self.input_from("the array given".into(), name.into(), dtype, shape)
    }

    /// Gives this type to every array of `f64`, `f32`, `f16` or `bf16`. It must be one of those, but for
    /// an einsum, whose operands it gives any type.
    #[must_use]
    pub fn dtype(mut self, dtype: DType) -> Options {
        self.bindings.dtype = Some(dtype.inner());
        self
    }

    /// Derives and predicts for this machine. The code is right on any other too.
    #[must_use]
    pub fn machine(self, machine: Machine) -> Options {
        Options { machine: Some(machine), ..self }
    }

    /// Compiles for this device. Unless another is given, the machine is then [`Machine::of`] it.
    #[must_use]
    pub fn device(self, device: Device) -> Options {
        Options { device, ..self }
    }

    /// Chooses how calls reach a GPU when they are predicted or compared.
    #[must_use]
    pub fn launch(self, launch: Launch) -> Options {
        Options { launch, ..self }
    }

    /// Derives and predicts the code that is emitted in this language, which may reach fewer of a
    /// GPU's units, or more. Where the machine is no GPU, a built-in one stands in for it.
    #[must_use]
    pub fn target(self, target: Target) -> Options {
        Options { target: Some(target), ..self }
    }

    /// Uses at most this many threads, from 1 to 4096. Small work uses fewer.
    #[must_use]
    pub fn threads(self, threads: usize) -> Options {
        Options { threads: Some(threads), ..self }
    }

    /// Chooses the form of the kernel.
    #[must_use]
    pub fn realization(self, realization: Realization) -> Options {
        Options { realization, ..self }
    }

    /// Predicts and times a call on a CPU whose arrays are in memory and in no cache. Otherwise a call
    /// is warm: it follows one on the same arrays.
    #[must_use]
    pub fn cold(self, cold: bool) -> Options {
        Options { cold, ..self }
    }

    /// Chooses how freely the arithmetic may be rearranged.
    #[must_use]
    pub fn numerics(self, numerics: Numerics) -> Options {
        Options { numerics: Some(numerics), ..self }
    }
}

#[doc(hidden)]
impl Options {
    pub fn frontend(&self) -> &'static dyn Frontend {
        self.frontend.unwrap_or(&())
    }

    /// The machine that was asked for, or else the device's own.
    pub fn chosen_machine(&self) -> Result<Machine> {
        let name = self.machine_name.as_deref().unwrap_or(LOCAL);
        // This host is not probed for code that it will not run.
        let is_host = name.eq_ignore_ascii_case(LOCAL) && self.device == Device::default();
        match (&self.machine, self.target.and_then(Target::usual_gpu)) {
            (Some(machine), _) => Ok(machine.clone()),
            _ if is_host && self.realization == Realization::Library => Err(only_predicted()),
            (None, usual) => self.open_machine(usual.filter(|_| is_host).unwrap_or(name)),
        }
    }

    /// The machine `name`, where `local` is the device, with the fields that are to be set.
    pub fn open_machine(&self, name: &str) -> Result<Machine> {
        let mut machine = Machine::open_for(name, self.device, self.frontend())?;
        for change in &self.changes {
            let place = self.frontend().option("set", change);
            machine.0.set(change).map_err(|error| Error::input(error).at(place))?;
        }
        Ok(machine)
    }

    /// Whether the machine is the device's own, as it is kept. Only then may findings go into its file.
    pub fn is_local(&self) -> bool {
        let is_named = self.machine_name.iter().any(|name| !name.eq_ignore_ascii_case(LOCAL));
        self.machine.is_none() && !is_named && self.changes.is_empty()
    }

    /// The numerics that were asked for, or else those of the kernel's types.
    pub fn numerics_of(&self, dnf: &Dnf) -> Numerics {
        let is_half = |dtype| matches!(dtype, algebra::DType::F16 | algebra::DType::Bf16);
        let narrow = dnf.arrays.iter().any(|array| is_half(array.dtype));
        self.numerics.unwrap_or(if narrow { Numerics::Relaxed } else { Numerics::Exact })
    }

    /// The same with a size in place of any value that it had.
    pub fn resized(mut self, name: &str, value: i64) -> Options {
        self.bindings.values.retain(|(given, _)| given != name);
        self.size(name, value)
    }

    /// The same for arrays that are all dense.
    pub fn dense(self) -> Options {
        Options { strides: Vec::new(), ..self }
    }

    pub(crate) fn unpinned(self) -> Options {
        Options { pins: Vec::new(), ..self }
    }

    /// The same with every array of this type, whatever the inputs hold.
    pub(crate) fn cast_to(self, dtype: DType) -> Options {
        Options { cast: true, ..self.dtype(dtype) }
    }

    /// The same with the shapes and types of these files.
    pub fn with_files(self, files: &[InputFile]) -> Options {
        files.iter().fold(
            Options { has_files: true, ..self },
            |options, InputFile { name, origin, stored, .. }| {
                options.input_from(origin.clone(), name.clone(), stored.dtype, &stored.shape)
            },
        )
    }

    fn input_from(
        mut self,
        origin: String,
        name: String,
        dtype: DType,
        shape: &[usize],
    ) -> Options {
        let shape = shape.iter().map(|extent| (*extent).try_into().unwrap_or(i64::MAX)).collect();
        self.bindings.inputs.push(Input { name, shape, dtype: dtype.inner(), origin });
        self
    }

    pub fn check(&self) -> Result<()> {
        self.threads.map_or(Ok(()), |threads| checked_threads(threads as i128).map(drop))
    }

    /// Refuses cold calls for something that has none.
    pub fn require_warm(&self, what: &str) -> Result<()> {
        let refusal = || Error::input(format!("cold calls are not supported for {what}"));
        if self.cold { Err(refusal()) } else { Ok(()) }
    }

    /// What was observed of the inputs that are still described.
    pub(crate) fn observations(&self) -> impl Iterator<Item = &Observed> {
        self.observed
            .iter()
            .filter(|it| self.bindings.inputs.iter().any(|input| input.name == it.name))
    }

    /// Refuses an input that will not have the type of its `array`, and tells the ways out.
    pub(crate) fn check_type(&self, input: &Input, array: &algebra::dnf::Array) -> Result<()> {
        let (Input { name, origin, .. }, frontend) = (input, self.frontend());
        let [own, wanted, declared] =
            [input.dtype, array.external().0, array.declared].map(DType::of);
        let is_exact =
            own.passes_as(wanted) || (own.is_plain_integer() && wanted.is_plain_integer());
        if own == wanted || (declared != DType::I4 && (self.cast || (self.has_files && is_exact))) {
            return Ok(());
        }
        let convert = format!("{} to {wanted}", frontend.conversion());
        let hint = if declared == DType::I4 {
            "i4 is given as u8, two to a byte along the last axis, the first in the low half".into()
        } else if input.dtype.is_float() && array.declared.is_float() {
            let mut reals = self.bindings.inputs.iter().filter(|other| other.dtype.is_float());
            let mixed = reals.any(|other| other.dtype != input.dtype);
            let caveat = if mixed { ", which not all the inputs have" } else { "" };
            let option = frontend.option("dtype", input.dtype.name());
            format!("{option} gives every array that type{caveat}; {convert}")
        } else {
            format!("declare `{name}` as {own}; {convert}")
        };
        let held = match input.dtype {
            _ if own.is_plain_integer() => format!("integers ({own})"),
            dtype if dtype.is_complex() => format!("complex numbers ({own})"),
            _ => own.to_string(),
        };
        let message = format!("{origin} holds {held}, but `{name}` is {declared} in this kernel");
        Err(Error::new(ErrorKind::ElementType, message).hint(hint))
    }
}

fn checked_threads(threads: i128) -> Result<usize> {
    let fault =
        || format!("the number of threads must be from 1 to {MAX_THREADS}, and is {threads}");
    (1..=MAX_THREADS)
        .contains(&threads)
        .then_some(threads as usize)
        .ok_or_else(|| Error::input(fault()))
}

/// The error for anything but a prediction of the library's realization on a GPU.
pub(crate) fn only_predicted() -> Error {
    Error::input("the library realization has no code: it is only predicted, and only for a GPU")
        .hint("try: rhocast predict matmul --realization library --machine h100")
}

impl Realization {
    /// Its spelling on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Realization::Derived => "derived",
            Realization::SingleRow => "single-row",
            Realization::Scalar(_) => "scalar",
            Realization::Library => "library",
        }
    }

    /// The order of the loops, such as `i,k,j`, if one was given.
    pub(crate) fn order(&self) -> Option<String> {
        match self {
            Realization::Scalar(order) if !order.is_empty() => Some(order.join(",")),
            _ => None,
        }
    }
}

crate::spelled!(Numerics is "a kind of numerics": Exact = "exact", Relaxed = "relaxed");

/// Reads `derived`, `single-row`, `scalar` or `library`.
impl FromStr for Realization {
    type Err = Error;
    fn from_str(name: &str) -> Result<Realization> {
        const KNOWN: &str = "derived, single-row, scalar and library";
        match name.to_ascii_lowercase().replace('_', "-").as_str() {
            "derived" => Ok(Realization::Derived),
            "single-row" => Ok(Realization::SingleRow),
            "scalar" => Ok(Realization::Scalar(Vec::new())),
            "library" => Ok(Realization::Library),
            _ => Err(Error::input(format!("`{name}` is not a realization; there are {KNOWN}"))),
        }
    }
}
