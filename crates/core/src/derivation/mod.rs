//! A kernel at given sizes, as loops for one machine.

mod arrange;
pub mod ceiling;
pub mod form;
mod problem;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rhocast_algebra::relax::Rescaling;
use rhocast_algebra::{Dnf, Instance};
use rhocast_derive::{self as derive, Reason};
use rhocast_onf::Onf;

use crate::options::{Subject, only_predicted};
use crate::{
    ArrayInfo, Error, IntegerInfo, Kernel, Machine, Numerics, Options, Realization, Result, Target,
    text,
};
use form::{Cost, Form, Wanted};
pub use problem::Problem;

/// A kernel at given sizes, as loops for one machine. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Derivation(Arc<Derived>);

#[derive(Debug)]
struct Derived {
    kernel: Kernel,
    options: Options,
    instance: Instance,
    /// The instance's DNF over the arrays as they lie, if some have strides.
    laid_out: Option<Dnf>,
    machine: Machine,
    form: Box<dyn Form>,
    reasons: Vec<Reason>,
    arrays: Vec<ArrayInfo>,
    integers: Vec<IntegerInfo>,
    derive_s: f64,
    /// Made on first use, since compiling and calling do not need them.
    cost: OnceLock<Cost>,
    flops: OnceLock<u128>,
}

impl Kernel {
    /// Settles the sizes, proves every read in range, and derives the loops for a machine.
    pub fn derive(&self, options: &Options) -> Result<Derivation> {
        Derivation::new(self, self.bind(options)?, options.chosen_machine()?, options)
    }
}

impl Derivation {
    /// The kernel that it was derived from.
    pub fn kernel(&self) -> &Kernel {
        &self.0.kernel
    }

    /// The options that it was derived with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// The machine that it was derived for.
    pub fn machine(&self) -> &Machine {
        &self.0.machine
    }

    /// The numerics that were asked for, or else those of the kernel's types.
    pub fn numerics(&self) -> Numerics {
        self.options().numerics_of(self.dnf())
    }

    /// The arrays of a call: the arguments as declared, and then the results as declared.
    pub fn arrays(&self) -> &[ArrayInfo] {
        &self.0.arrays
    }

    /// The run-time integers of a call, in order.
    pub fn integers(&self) -> &[IntegerInfo] {
        &self.0.integers
    }

    /// Every size, with its value.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.instance.sizes.iter().map(|size| (size.name.as_str(), size.value))
    }

    /// The threads that a call uses. Small work uses fewer than were offered. On a GPU they are
    /// those of its largest launch, and a library has none that we know of.
    pub fn threads(&self) -> usize {
        self.form().threads(self)
    }

    /// Source text that stands alone. With `main` it is a program that checks and times the kernel.
    ///
    /// For a GPU's language, a derivation for a CPU is made again for a built-in GPU, which the
    /// first comment names. What the target cannot express is an error.
    pub fn emit(&self, target: Target, main: bool) -> Result<String> {
        self.emit_with(target, main, false)
    }

    /// The twin of [`Target::Triton`]'s module in which Triton's autotuner chooses among tiles and
    /// numbers of warps around the derived ones. Racing the two gives the autotuner's ε.
    pub fn emit_autotuned(&self, main: bool) -> Result<String> {
        self.emit_with(Target::Triton, main, true)
    }

    /// The header that declares the entry points of what [`Derivation::emit`] gives, for C and C++.
    /// Triton and assembly have none.
    pub fn emit_header(&self, target: Target) -> Result<String> {
        if !target.has_header() {
            let name = target.name();
            return Err(Error::input(format!("target `{name}` has no C entry point to declare")));
        }
        let this = self.dense_for(target)?;
        let declared =
            |it: &ArrayInfo| format!("  {}: {}\n", it.name, it.dtype.with_shape(&it.shape));
        let ranged = |it: &IntegerInfo| format!("  {}: {:?}\n", it.name, it.range);
        let arguments =
            this.arrays().iter().map(declared).chain(this.integers().iter().map(ranged));
        let heading = format!("{} in {target}\n\n{}", this.title(), String::from_iter(arguments));
        match (this.form().cpu(), this.form().grid().zip(target.dialect())) {
            (Some(cpu), _) => Ok(rhocast_emit::c::header(&cpu.onf, &heading)),
            (_, Some((grid, dialect))) => Ok(rhocast_emit::grid::header(grid, dialect, &heading)),
            _ => Err(only_predicted()),
        }
    }

    /// The source or its twin, from the same kernel as it is derived for what the language reaches.
    #[doc(hidden)]
    pub fn emit_with(&self, target: Target, main: bool, autotuned: bool) -> Result<String> {
        if autotuned && target != Target::Triton {
            let triton = self.options().frontend().option("target", "triton");
            return Err(Error::input(format!(
                "autotuning is for {triton}, and {target} has no autotuner"
            )));
        }
        let this = self.dense_for(target)?;
        this.form().emit(&this, main, autotuned)
    }

    fn dense_for(&self, target: Target) -> Result<Derivation> {
        match self.options().target == Some(target) && self.0.laid_out.is_none() {
            true => Ok(self.clone()),
            false => self.with(&self.options().clone().dense().target(target)),
        }
    }
}

#[doc(hidden)]
impl Derivation {
    pub fn new(
        kernel: &Kernel,
        instance: Instance,
        machine: Machine,
        options: &Options,
    ) -> Result<Derivation> {
        let start = Instant::now();
        let machine = form::suited(machine, options.target)?;
        let pins = Subject::new(kernel.name(), &instance, &options.realization)
            .pins(&machine, &options.pins)?;
        let integers = IntegerInfo::all(&instance);
        let mut arrays = ArrayInfo::all(&instance.dnf);
        let laid_out = (!options.strides.is_empty()).then(|| {
            ArrayInfo::lay_out(&mut arrays, &instance.dnf, &options.strides, !machine.0.is_gpu())
        });
        let dnf = laid_out.as_ref().unwrap_or(&instance.dnf);
        let (form, reasons) = Wanted { dnf, options, pins }.derive(&machine, &integers)?;
        Ok(Derivation(Arc::new(Derived {
            kernel: kernel.clone(),
            options: options.clone(),
            reasons: instance.rescalings.iter().map(rescaling).chain(reasons).collect(),
            arrays,
            instance,
            laid_out,
            machine,
            form,
            integers,
            derive_s: start.elapsed().as_secs_f64(),
            cost: OnceLock::new(),
            flops: OnceLock::new(),
        })))
    }

    /// The same DNF on the same machine, under other options.
    pub fn with(&self, options: &Options) -> Result<Derivation> {
        Derivation::new(self.kernel(), self.instance().clone(), self.machine().clone(), options)
    }

    pub fn instance(&self) -> &Instance {
        &self.0.instance
    }

    /// What the code computes, over the memory that a call takes.
    pub fn dnf(&self) -> &Dnf {
        self.0.laid_out.as_ref().unwrap_or(&self.0.instance.dnf)
    }

    pub fn form(&self) -> &dyn Form {
        &*self.0.form
    }

    pub fn reasons(&self) -> &[Reason] {
        &self.0.reasons
    }

    pub fn derive_s(&self) -> f64 {
        self.0.derive_s
    }

    /// What a directive for these loops is kept under.
    pub fn subject(&self) -> Subject {
        Subject::new(self.kernel().name(), self.instance(), &self.options().realization)
    }

    /// The plain loop nest, against which an emitted program checks the kernel and a gain is told.
    pub(crate) fn scalar(&self, threads: i64) -> Onf {
        let realization = derive::Realization::Scalar { order: Vec::new() };
        let options = derive::Options { threads, realization };
        let derived = derive::derive(self.dnf(), &self.machine().0.shape(), &options);
        derived.expect("only a given order of loops can be refused").onf
    }

    /// The model's whole account, of which a `Prediction` has the totals.
    pub fn cost(&self) -> &Cost {
        self.0.cost.get_or_init(|| self.form().cost(self))
    }

    /// The bytes of the machine's memory that this code can have.
    pub fn usable_memory(&self) -> Option<i64> {
        self.form().usable_memory(self)
    }

    /// Those of the kernel, at the integers that a prediction assumes.
    pub fn flops(&self) -> u128 {
        *self.0.flops.get_or_init(|| self.dnf().flops_at(&self.integer_values()))
    }

    /// The value of each run-time integer that a prediction assumes.
    pub fn integer_values(&self) -> Vec<i64> {
        self.integers().iter().map(IntegerInfo::assumed).collect()
    }

    /// What a machine keeps its power and its reservation under: the realization, and the type of
    /// the largest array.
    pub(crate) fn realization_key(&self) -> (&'static str, rhocast_algebra::DType) {
        let largest = self.arrays().iter().max_by_key(|array| array.elements());
        let realization = match self.options().realization {
            Realization::Library => "library",
            _ => self.options().target.map_or("derived", Target::realization),
        };
        let dtype = largest.map(|array| array.dtype.inner()).filter(|dtype| dtype.is_float());
        (realization, dtype.unwrap_or(self.dnf().compute))
    }

    /// Such as `matmul M=8 N=8 K=8`.
    pub fn title(&self) -> String {
        let sizes = self.sizes().map(|(name, value)| format!(" {name}={value}"));
        self.kernel().name().to_owned() + &sizes.collect::<String>()
    }

    /// Such as `2 threads of local`.
    pub fn setting(&self) -> String {
        self.form().setting(self)
    }

    /// Such as `h100, with online softmax`.
    fn machine_and_form(&self, machine: &str) -> String {
        let form = match &self.options().realization {
            Realization::Derived => String::new(),
            other => format!(", {} realization", other.name()),
        };
        let law = if self.instance().rescalings.is_empty() { "" } else { ", with online softmax" };
        format!("{machine}{form}{law}")
    }
}

/// A use of the online-softmax law, in the words of the derivation's own rules.
fn rescaling(law: &Rescaling) -> Reason {
    let Rescaling { maximum, axis, blocks, terms, .. } = law;
    let [stored, input] = [law.stored_bytes, law.input_bytes].map(|n| text::bytes(n as f64));
    Reason {
        subject: maximum.clone(),
        rule: "online softmax",
        decision: format!(
            "{axis} is cut into {blocks} blocks of {terms}, each with a maximum of its own, and \
             their sums are rescaled to give {}",
            text::list(&law.sums)
        ),
        because: format!(
            "numerics are relaxed, and the blocks' results take {stored} beside an input of {input}"
        ),
    }
}
