//! The answer of `validate`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Case, Errors, Validation};

/// It serializes as `rhocast validate --json`, and reads that back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValidationSummary {
    #[serde(flatten)]
    pub all: Errors,
    pub seed: Option<u64>,
    /// Whether every call was cold.
    #[serde(default)]
    pub cold: bool,
    pub families: IndexMap<String, Errors>,
    pub machines: IndexMap<String, Errors>,
    /// Of the cases on GPUs, by built-in kernel.
    pub kernels: IndexMap<String, Errors>,
    pub reference: Vec<f64>,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
}

/// A [`Case`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub arguments: String,
    pub family: String,
    machine: Option<String>,
    kernel: String,
    pub realization: String,
    pub predicted_s: f64,
    pub measured_s: f64,
    predicted_w: Option<f64>,
    measured_w: Option<f64>,
    predicted_low_s: f64,
    predicted_high_s: f64,
    roofline_s: Option<f64>,
    samples_s: Vec<f64>,
    disturbed_s: Vec<f64>,
    clocks_hz: Vec<f64>,
    disturbed_clocks_hz: Vec<f64>,
    pub bound: String,
}

impl Validation {
    /// `seed` is that of the suite, unless the cases are from a table.
    #[doc(hidden)]
    pub fn summary(&self, seed: Option<u64>) -> ValidationSummary {
        let owned = |groups: Vec<(&str, Errors)>| {
            groups.into_iter().map(|(name, of)| (name.into(), of)).collect()
        };
        let on_gpus = self.grouped(|case| {
            case.launch.filter(|_| case.family == "built-in").map(|_| &*case.kernel)
        });
        let row = |case: &Case| Row {
            arguments: case.arguments(),
            family: case.family.into(),
            machine: case.machine.clone(),
            kernel: case.kernel.clone(),
            realization: case.realization.name().into(),
            predicted_s: case.predicted.time_s,
            measured_s: case.measured_s(),
            predicted_w: case.predicted.power_w,
            measured_w: case.measured_w,
            predicted_low_s: case.predicted.time_low_s,
            predicted_high_s: case.predicted.time_high_s,
            roofline_s: Some(case.roofline_s),
            samples_s: case.samples_s.clone(),
            disturbed_s: case.disturbed_s.clone(),
            clocks_hz: case.clocks_hz.0.clone(),
            disturbed_clocks_hz: case.clocks_hz.1.clone(),
            bound: case.predicted.bound.clone(),
        };
        ValidationSummary {
            all: self.errors(),
            seed,
            cold: self.cases.iter().all(|case| case.predicted.cold),
            families: owned(self.families()),
            machines: owned(self.grouped(|case| case.machine.as_deref())),
            kernels: owned(on_gpus),
            reference: self.reference.clone(),
            warnings: self.warnings.clone(),
            rows: self.cases.iter().map(row).collect(),
        }
    }
}

impl ValidationSummary {
    /// The rows, with the greatest error first.
    pub fn worst(&self) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.rows.iter().filter(|row| row.measured_s > 0.0).collect();
        rows.sort_by(|a, b| b.error().abs().total_cmp(&a.error().abs()));
        rows
    }
}

impl Row {
    /// (predicted − measured) / measured.
    pub fn error(&self) -> f64 {
        self.predicted_s / self.measured_s - 1.0
    }
}
