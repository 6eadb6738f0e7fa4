//! The cost of a call, before anything runs.

mod advice;
mod power;
mod roofline;
mod summary;
pub mod sweep;

use indexmap::IndexMap;
use serde::Serialize;

use crate::{Derivation, PowerSource, text};
pub use advice::Advice;
pub use roofline::{Roof, Roofline};
pub use summary::{Summary, levels};

/// The modelled cost of one call. What is not known is `None`.
///
/// It serializes as `predicted` of a [`Summary`], which has the FLOP and the parts beside that.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The floating-point operations. A fused multiply-add counts as two.
    #[serde(skip)]
    pub flops: u128,
    /// The time, in seconds.
    pub time_s: f64,
    /// The lower end of the time's 90% interval.
    pub time_low_s: f64,
    /// The upper end of the time's 90% interval.
    pub time_high_s: f64,
    /// On a CPU, the lower bound: the needed arithmetic with every FMA port and adder busy, or the compulsory
    /// bytes that the caches up to some level cannot hold, at the rate of the next.
    pub least_s: Option<f64>,
    /// On a CPU, what good code takes: all the needed arithmetic at the FMA peak, or all the compulsory
    /// bytes from the nearest level that holds them. Some code beats it.
    pub roofline_s: Option<f64>,
    /// The stages that cost far more than necessary, and what to write instead.
    pub advice: Vec<Advice>,
    /// Whether the call's arrays are taken to be in no cache. Otherwise it follows a call on the same arrays.
    pub cold: bool,
    /// Where the time depends on the data, what that was taken to be, in sentences.
    pub assumed: Vec<String>,
    /// The power drawn meanwhile, in watts.
    pub power_w: Option<f64>,
    /// The energy, in joules.
    pub energy_j: Option<f64>,
    /// Where the power is from.
    pub power_source: Option<PowerSource>,
    /// The memory of all arrays and scratch.
    pub memory_bytes: u64,
    /// Whether the machine has that much.
    pub fits: Option<bool>,
    /// The resource that limits the time, in words.
    pub bound: String,
    /// The bytes read into each level of cache, L1 first.
    #[serde(serialize_with = "summary::traffic")]
    pub traffic_bytes: Vec<f64>,
    /// Where the time goes, on the slowest thread. These and `overhead_s` add up to `time_s`.
    #[serde(skip)]
    pub parts: Vec<Part>,
    /// The time of calling, forking and joining, or of launching.
    #[serde(skip)]
    pub overhead_s: f64,
    /// On a GPU, the fraction of the time in which its matrix units would work at their peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<f64>,
    /// On a GPU or an emulator, what the prediction rests on, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<String>,
    /// The path of each field that a GPU lacks for this prediction, with the built-in machine that
    /// lends it, if one does.
    #[serde(skip)]
    pub borrowed: Vec<(String, Option<String>)>,
    /// Whether the machine is an emulator, whose rates say nothing about real hardware.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emulated: bool,
    #[serde(rename = "borrowed", skip_serializing_if = "Option::is_none")]
    lenders: Option<IndexMap<String, Option<String>>>,
}

/// The modelled time of one stage, or of the packing of one operand.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// What it computes.
    pub title: String,
    /// Its share of the call's time.
    pub time_s: f64,
    /// What it would take with all its data in L1.
    pub core_s: f64,
    /// What moving its data would take alone.
    pub transfer_s: f64,
    /// The resource that limits it, in words.
    pub bound: String,
}

impl Derivation {
    fn assumptions(&self) -> Vec<String> {
        let read: Vec<&str> = self.options().observations().map(|it| it.name.as_str()).collect();
        let source = || format!("the figures for {} were read from the data", text::list(&read));
        self.dnf().assumptions().into_iter().chain((!read.is_empty()).then(source)).collect()
    }

    /// The cost of one call. Nothing is compiled or run.
    pub fn predict(&self) -> Prediction {
        let (cost, model) = (self.cost(), &self.cost().model);
        let part = |part: &rhocast_model::PartCost| Part {
            title: part.title.clone(),
            time_s: part.time_s,
            core_s: part.core_s,
            transfer_s: part.transfer_s,
            bound: part.bound.to_string(),
        };
        let (power_w, power_source) = self.power().unzip();
        let borrowed = cost.launches.as_ref().map(|launches| launches.borrowed.clone());
        let (least_s, roofline_s) = self.least_and_roofline_s().unzip();
        Prediction {
            flops: self.flops(),
            least_s,
            roofline_s,
            advice: self.advice(roofline_s),
            time_s: model.time_s,
            time_low_s: model.time_low_s,
            time_high_s: model.time_high_s,
            cold: self.options().cold,
            assumed: self.assumptions(),
            power_w,
            energy_j: power_w.map(|watts| watts * model.time_s),
            power_source,
            memory_bytes: model.memory_bytes as u64,
            fits: model.fits,
            bound: model.bound.to_string(),
            traffic_bytes: model.traffic_bytes.clone(),
            parts: model.parts.iter().map(part).collect(),
            overhead_s: model.overhead_s,
            reached: cost.launches.as_ref().map(|launches| launches.reached),
            basis: cost.basis.clone(),
            lenders: borrowed.clone().map(IndexMap::from_iter),
            borrowed: borrowed.unwrap_or_default(),
            emulated: self.machine().0.is_emulated(),
        }
    }
}
