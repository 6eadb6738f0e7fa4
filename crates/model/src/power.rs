//! The power of a call: idling, busy cores, and the energy of each operation and each byte.

use rhocast_machine::{Key, Machine, PowerKey, Realized, RealizedKey};
use rhocast_onf::Onf;

use crate::code::Counts;

/// Where a predicted power is from. The first that a machine has is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PowerSource {
    /// `rhocast run` measured this very realization, and the machine file kept the figure.
    Measured,
    /// The machine gives one figure for this realization and precision, or for all kernels.
    Declared,
    /// It is the sum of the machine's energy terms.
    Modelled,
}

impl PowerSource {
    /// Its spelling in JSON.
    pub fn name(self) -> &'static str {
        match self {
            PowerSource::Measured => "measured",
            PowerSource::Declared => "declared",
            PowerSource::Modelled => "modelled",
        }
    }
}

/// The best figure that a machine has, within its limit. `key` is asked for only if it is needed.
pub fn best_power(
    machine: &Machine,
    key: impl FnOnce() -> PowerKey,
    realized: Option<Realized>,
    modelled_w: Option<f64>,
) -> Option<(f64, PowerSource)> {
    let any = !machine.measured_powers().is_empty();
    let own = realized.and_then(|own| machine.number(Key::Realized(own, RealizedKey::Power)));
    let limit = machine.ceiling(Key::PowerLimit).unwrap_or(f64::INFINITY);
    [
        (any.then(|| machine.measured_power(&key())).flatten(), PowerSource::Measured),
        (own.or(machine.number(Key::Power)), PowerSource::Declared),
        (modelled_w, PowerSource::Modelled),
    ]
    .into_iter()
    .find_map(|(watts, source)| Some((watts?.min(limit), source)))
}

/// The mean power of a call of `time_s` that does `all` this and reads `traffic` bytes into each cache. It is unknown if
/// the machine lacks a term that the call needs.
pub(crate) fn modelled(
    (onf, machine): (&Onf, &Machine),
    all: &Counts,
    traffic: &[f64],
    time_s: f64,
) -> Option<f64> {
    let idle = machine.number(Key::IdlePower)?;
    let (shape, moved) = (machine.shape(), all.loaded.plus(all.stored, 1.0));
    let moved =
        moved.vectors * shape.vector_bytes as f64 + moved.scalars * onf.compute.bytes() as f64;
    // What is read into one cache comes from the next.
    let sources = Key::CACHE_ENERGIES[..traffic.len()].iter().chain([&Key::MemoryEnergy]);
    let bytes = sources.copied().zip(std::iter::once(moved).chain(traffic.iter().copied()));
    let others = [
        (Key::VectorEnergy, all.computed.vectors),
        (Key::ScalarEnergy, all.computed.scalars),
        (Key::MemoryEnergy, all.nontemporal_bytes),
    ];
    let used = bytes.chain(others).filter(|(_, count)| *count > 0.0);
    let joules: f64 = used.map(|(key, n)| Some(n * machine.number(key)?)).sum::<Option<_>>()?;
    let cores =
        onf.workers().min(shape.cores) as f64 * machine.number(Key::CorePower).unwrap_or(0.0);
    let limit = machine.number(Key::PowerLimit).unwrap_or(f64::INFINITY);
    Some((idle + cores + joules / time_s).min(limit))
}
