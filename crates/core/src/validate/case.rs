//! One case of a validation: what decides it, and what was found.

use rhocast_measure::{median, quantile};
use rhocast_model::gpu::Harness;

use crate::{
    DType, Derivation, Device, Kernel, Launch, Machine, Options, Prediction, Realization, Result,
};

/// One kernel at given sizes, with its predicted and its measured time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The kernel, as [`Kernel::new`] takes it.
    pub kernel: String,
    /// `built-in`, `einsum` or `file`.
    pub family: &'static str,
    /// Each size and run-time integer.
    pub sizes: Vec<(String, i64)>,
    /// The type of every array, if it is not the kernel's own.
    pub dtype: Option<DType>,
    /// The form of the kernel.
    pub realization: Realization,
    /// The threads that it was offered.
    pub threads: usize,
    /// The machine that a table named for it.
    pub machine: Option<String>,
    /// How it was launched, if its machine is a GPU.
    pub launch: Option<Launch>,
    /// What was timed together with it.
    pub(super) harness: Harness,
    /// What the model says.
    pub predicted: Prediction,
    /// What a plain roofline says: the work at the peak, or the arrays at memory's bandwidth.
    pub roofline_s: f64,
    /// The time of one call in each round in which its cores were free.
    pub samples_s: Vec<f64>,
    /// The same in the rounds in which something else ran on their other hardware threads.
    pub disturbed_s: Vec<f64>,
    /// The clock of the cores in each of those two kinds of rounds.
    pub(crate) clocks_hz: (Vec<f64>, Vec<f64>),
    /// Its error if the model is told that clock, and each time is scaled to it.
    pub(super) error_at_clock: Option<f64>,
    /// Whether it runs on a CPU, and its arrays and scratch fit in the L2 caches of its threads.
    pub(super) fits_l2: bool,
    /// The power that a table gave.
    pub measured_w: Option<f64>,
}

/// What decides a case.
#[derive(Clone)]
pub(super) struct Spec {
    pub kernel: String,
    pub sizes: Vec<(String, i64)>,
    pub dtype: Option<DType>,
    pub realization: Realization,
    pub threads: usize,
    pub launch: Launch,
    pub cold: bool,
    pub harness: Harness,
}

impl Spec {
    pub(super) fn derive(
        &self,
        kernel: &Kernel,
        machine: &Machine,
        on: Device,
    ) -> Result<Derivation> {
        let options = Options::new().machine(machine.clone()).device(on).threads(self.threads);
        let options = self.dtype.into_iter().fold(options, Options::dtype);
        let mut options = self.sizes.iter().fold(options, |all, (name, n)| all.size(name, *n));
        options.harness = self.harness;
        kernel.derive(
            &options.realization(self.realization.clone()).launch(self.launch).cold(self.cold),
        )
    }

    /// The case, with no measurement yet.
    pub(super) fn predict(self, kernel: &Kernel, derivation: &Derivation) -> Case {
        let Spec { kernel: name, mut sizes, dtype, realization, threads, launch, harness, .. } =
            self;
        for (name, value) in
            derivation.sizes().chain(kernel.integers().zip(derivation.integer_values()))
        {
            if sizes.iter().all(|(given, _)| given != name) {
                sizes.push((name.into(), value));
            }
        }
        let family = match Kernel::builtins().any(|builtin| builtin == name) {
            true => "built-in",
            false if kernel.0.is_einsum() => "einsum",
            false => "file",
        };
        let predicted = derivation.predict();
        let ceilings = &derivation.cost().model.ceilings;
        let bytes: f64 = derivation.arrays().iter().map(|array| array.bytes() as f64).sum();
        let memory = ceilings.bandwidths[ceilings.bandwidths.len() - 1];
        let second =
            derivation.machine().0.shape().caches.iter().take(2).map(|cache| cache.size).max();
        let room = second.unwrap_or(0) as u64 * derivation.threads() as u64;
        Case {
            fits_l2: derivation.form().cpu().is_some() && predicted.memory_bytes <= room,
            roofline_s: (predicted.flops as f64 / ceilings.peak).max(bytes / memory),
            samples_s: Vec::new(),
            disturbed_s: Vec::new(),
            clocks_hz: Default::default(),
            error_at_clock: None,
            measured_w: None,
            machine: None,
            launch: derivation.cost().launches.as_ref().map(|_| launch),
            harness,
            kernel: name,
            family,
            sizes,
            dtype,
            realization,
            threads,
            predicted,
        }
    }
}

impl Case {
    /// The median of the undisturbed rounds, or if there was none, the lower quartile of the others.
    pub fn measured_s(&self) -> f64 {
        if self.samples_s.is_empty() {
            quantile(&self.disturbed_s, 0.25)
        } else {
            median(&self.samples_s)
        }
    }

    /// (predicted − measured) / measured.
    pub fn error(&self) -> f64 {
        self.predicted.time_s / self.measured_s() - 1.0
    }

    /// The error in cycles, which tells the model's own from that of a drifting clock.
    pub(super) fn at_clock(&self, derivation: &Derivation) -> Option<f64> {
        let (times, clocks, fraction) = match self.samples_s.is_empty() {
            true => (&self.disturbed_s, &self.clocks_hz.1, 0.25),
            false => (&self.samples_s, &self.clocks_hz.0, 0.5),
        };
        let cycles: Vec<f64> = times.iter().zip(clocks).map(|(time, hz)| time * hz).collect();
        let clock = (!cycles.is_empty()).then(|| median(clocks))?;
        let mut machine = derivation.machine().0.clone();
        machine.set(&format!("clock={clock:.0}Hz")).ok()?;
        machine.set("boost=0").ok()?;
        let integers = derivation.integer_values();
        let call = rhocast_model::Call {
            integers: &integers,
            cold: self.predicted.cold,
            ..Default::default()
        };
        let time_s =
            rhocast_model::predict_at(&derivation.form().cpu()?.onf, &machine, call).time_s;
        Some(time_s * clock / quantile(&cycles, fraction) - 1.0)
    }

    /// Whether the measured time is inside the predicted interval.
    pub fn is_inside(&self) -> bool {
        (self.predicted.time_low_s..=self.predicted.time_high_s).contains(&self.measured_s())
    }

    /// What `rhocast run` takes for this case.
    pub fn arguments(&self) -> String {
        let quote = if self.family == "einsum" { "'" } else { "" };
        let form = match (self.realization.order(), self.realization.name()) {
            (Some(order), _) => format!(" --order {order}"),
            (None, "derived") => String::new(),
            (None, name) => format!(" --realization {name}"),
        };
        let dtype = self.dtype.map(|dtype| format!(" --dtype {dtype}")).unwrap_or_default();
        let place = match (self.launch, &self.machine) {
            (Some(launch), Some(machine)) => {
                format!("--machine {machine} --launch {}", launch.name())
            }
            (Some(launch), None) => format!("--launch {}", launch.name()),
            (None, _) => format!("--threads {}", self.threads),
        };
        let (kernel, sizes) = (&self.kernel, self.sizes_text());
        let cold = if self.predicted.cold { " --cold" } else { "" };
        format!("{quote}{kernel}{quote} {sizes}{dtype}{form} {place}{cold}")
    }

    /// Such as `M=8 N=8 K=8`.
    pub(crate) fn sizes_text(&self) -> String {
        self.sizes.iter().map(|(name, n)| format!("{name}={n}")).collect::<Vec<_>>().join(" ")
    }
}
