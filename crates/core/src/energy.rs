//! The power and the energy of any work, or of a recorded log.

use std::path::Path;

pub use rhocast_energy::Figure;
use rhocast_energy::{Meter, Reading};

use crate::{Error, Result};

/// What the power sensors showed. What is not known is `None`, and `warnings` says why. It serializes
/// as `rhocast energy --json`.
///
/// ```
/// let (sum, energy) = rhocast::Energy::during(|| (0..1000).sum::<u32>());
/// println!("{sum} took {:?} J", energy.energy_j);
/// ```
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Energy {
    /// The mean over all the time.
    pub power_w: Option<f64>,
    /// The mean while the devices were seen to be under load.
    pub active_power_w: Option<f64>,
    /// The energy over all the time.
    pub energy_j: Option<f64>,
    /// That time.
    pub duration_s: Option<f64>,
    /// Whether that is from energy counters or from polled power.
    pub method: Option<&'static str>,
    /// The figures of each package and card.
    pub devices: Vec<Figure>,
    /// Reasons to doubt the figures, or to have none.
    pub warnings: Vec<String>,
    /// A name for each of those, such as `no_sensor`.
    pub warning_kinds: Vec<&'static str>,
}

impl Energy {
    /// Reads every sensor of this machine while `work` runs once.
    pub fn during<T>(work: impl FnOnce() -> T) -> (T, Energy) {
        let (result, reading) = Meter::all().during(work);
        (result, Energy::of(reading))
    }

    /// Reads a log of nvidia-smi, amd-smi, rocm-smi, xpu-smi, turbostat or perf stat.
    pub fn of_log(path: impl AsRef<Path>) -> Result<Energy> {
        let bytes = std::fs::read(&path).map_err(Error::io);
        let reading = bytes.and_then(|bytes| rhocast_energy::read_log(bytes).map_err(Error::input));
        reading.map(Energy::of).map_err(|error| error.at(path.as_ref().display()))
    }

    fn of(reading: Reading) -> Energy {
        Energy {
            power_w: reading.power_w(),
            active_power_w: reading.active_power_w(),
            energy_j: reading.energy_j(),
            duration_s: reading.duration_s(),
            method: reading.method(),
            warnings: reading.doubts.iter().map(ToString::to_string).collect(),
            warning_kinds: reading.doubts.iter().map(|doubt| doubt.warning.kind()).collect(),
            devices: reading.figures,
        }
    }
}
