//! A kernel under its machine's ceilings.

use serde::Serialize;

use crate::Derivation;

/// The ceilings of the threads that a call uses, and where its modelled traffic places it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Roofline {
    /// FLOP/s in a loop of independent FMAs.
    pub peak: f64,
    /// One roof for each source of lines: L2 first, and memory last. A GPU's library has none for
    /// L2, since the rate that feeds its cores is no bandwidth.
    pub roofs: Vec<Roof>,
    /// FLOP/s under the lowest roof.
    pub attainable: f64,
    /// The modelled time of the plain loop nest on as many threads, over the time at that roof.
    /// A GPU has none.
    pub gain_over_scalar: Option<f64>,
    /// Whether the peak and the bandwidths are artifacts of an emulator.
    pub emulated: bool,
}

/// The roof that one level's bandwidth sets.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Roof {
    /// Such as `L2` or `memory`.
    pub source: String,
    /// Bytes in a second.
    pub bandwidth: f64,
    /// Whether a probe measured that. If not, it is published, declared, fitted or assumed.
    pub measured: bool,
    /// The FLOP per byte at which it meets the peak.
    pub ridge: f64,
    /// The kernel's FLOP per byte from here or beyond, unless no bytes come from there.
    pub intensity: Option<f64>,
    /// FLOP/s under this roof and the peak.
    pub attainable: f64,
}

impl Derivation {
    /// The machine's ceilings, and where the modelled traffic places the kernel under them.
    pub fn roofline(&self) -> Roofline {
        let (model, flops, machine) = (&self.cost().model, self.flops() as f64, &self.machine().0);
        let (peak, bandwidths) = (model.ceilings.peak, &model.ceilings.bandwidths);
        let levels = || bandwidths.iter().zip(&model.traffic_bytes);
        let roof = |(at, (&bandwidth, &bytes)): (usize, (&f64, &f64))| {
            let intensity = (bytes > 0.0).then(|| flops / bytes);
            Roof {
                source: if at + 1 < bandwidths.len() {
                    format!("L{}", at + 2)
                } else {
                    "memory".into()
                },
                bandwidth,
                measured: machine.has_measured_bandwidth(at + 1 == bandwidths.len()),
                ridge: peak / bandwidth,
                intensity,
                attainable: intensity.map_or(peak, |intensity| peak.min(intensity * bandwidth)),
            }
        };
        let roofs: Vec<Roof> =
            levels().enumerate().map(roof).filter(|roof| roof.bandwidth.is_finite()).collect();
        // In time, so that a kernel with no arithmetic has a gain too.
        let least_s =
            levels().map(|(bandwidth, bytes)| bytes / bandwidth).fold(flops / peak, f64::max);
        let scalar_s = || {
            let (scalar, values) = (self.scalar(self.threads() as i64), self.integer_values());
            rhocast_model::predict_at(
                &scalar,
                machine,
                rhocast_model::Call {
                    integers: &values,
                    flops,
                    cold: self.options().cold,
                    between: &[],
                },
            )
            .time_s
        };
        let has_gain = least_s > 0.0 && self.cost().launches.is_none();
        Roofline {
            peak,
            attainable: roofs.iter().map(|roof| roof.attainable).fold(peak, f64::min),
            roofs,
            gain_over_scalar: has_gain.then(|| scalar_s() / least_s),
            emulated: machine.is_emulated(),
        }
    }
}
