//! A kernel under its machine's ceilings.

use rhocast_machine::{CacheKey, Key, Machine, Source};

use crate::Derivation;

/// The ceilings of the threads that a call uses, and where its modelled traffic places it.
#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug, PartialEq)]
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

impl Roofline {
    pub(crate) fn of(derivation: &Derivation) -> Roofline {
        let (model, flops) = (derivation.model(), derivation.predict().flops as f64);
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
                measured: is_measured(&derivation.0.machine.0, at + 1 == bandwidths.len()),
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
            let (scalar, values) =
                (derivation.scalar(derivation.threads() as i64), derivation.integer_values());
            rhocast_model::predict_at(&scalar, &derivation.0.machine.0, &values, flops).time_s
        };
        let has_gain = least_s > 0.0 && derivation.forecast().is_none();
        Roofline {
            peak,
            attainable: roofs.iter().map(|roof| roof.attainable).fold(peak, f64::min),
            roofs,
            gain_over_scalar: has_gain.then(|| scalar_s() / least_s),
            emulated: derivation.0.machine.0.is_emulated(),
        }
    }
}

/// A CPU's probe measures all its rates or none. A GPU's rate of memory may be scaled by a fit.
fn is_measured(machine: &Machine, is_memory: bool) -> bool {
    let measured = |key| machine.get_from(key, Source::Measured).is_some();
    match (machine.is_gpu(), is_memory) {
        (false, _) => measured(Key::PeakF32),
        (true, false) => measured(Key::Cache(1, CacheKey::Bandwidth)),
        (true, true) => measured(Key::Bandwidth) && machine.get(Key::MemoryEfficiency).is_none(),
    }
}
