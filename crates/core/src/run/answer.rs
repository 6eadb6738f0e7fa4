//! The answer of `run`.

use serde::Serialize;

use super::{Original, Verification};
use crate::backend::{About, Transfers};
use crate::{Summary, Units};

/// A kernel's prediction beside a verified, timed run. It serializes as `rhocast run --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The problem and its prediction.
    #[serde(flatten)]
    pub summary: Summary,
    /// What one call took.
    pub measured: Measured,
    /// Where it ran.
    pub device: About,
    /// (predicted − measured) / measured.
    pub prediction_error: Option<f64>,
    /// What the check of the first call found.
    pub verified: Verification,
    /// For a kernel that was read from C or Fortran, how that compares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
    /// The units that the code reaches, or why it could not be disassembled.
    #[serde(serialize_with = "known")]
    pub units: crate::Result<Units>,
    /// What came before the first call.
    pub setup: Setup,
    /// The inputs that were not given.
    pub generated: Vec<String>,
    /// The seed of their values.
    pub seed: u64,
    /// Reasons to doubt any of this.
    pub warnings: Vec<String>,
}

/// The cost of one call. Wrong code is not timed, nor is code that leaves no proof of having run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The median of the samples.
    pub time_s: Option<f64>,
    /// The time of one call in each window.
    pub samples_s: Vec<f64>,
    /// The calls in a window.
    pub calls_per_sample: Option<u64>,
    /// The power meanwhile, if a sensor gave a sound figure.
    pub power_w: Option<f64>,
    /// That, times the time.
    pub energy_j: Option<f64>,
    /// The sensors behind those, or why there are none.
    pub power_note: Option<String>,
    /// How a GPU's calls were launched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<&'static str>,
    /// What the copies to a GPU and back took, apart from `time_s`.
    #[serde(flatten)]
    pub transfers: Option<Transfers>,
    /// Whether the times are an emulator's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emulated: bool,
}

/// The seconds from a kernel's text to loaded code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Setup {
    /// To the loops.
    pub derive_s: f64,
    /// From there on, with the compiler or from the cache.
    pub compile_s: f64,
    /// Whether the code came from the cache.
    pub cached: bool,
}

fn known<S: serde::Serializer>(units: &crate::Result<Units>, to: S) -> Result<S::Ok, S::Error> {
    units.as_ref().ok().serialize(to)
}
