//! The power of one device under a steady load.

use std::time::Instant;

use rhocast_device::gpu::Gpu;
use rhocast_energy::{Meter, Reading, Warning};

/// The least seconds of a window, which hold 25 updates of a GPU's sensor, and the most.
const WINDOW_S: (f64, f64) = (2.5, 10.0);
/// Seconds of load before a window, while the clocks and the sensor's own mean, of 1 s, settle.
const SETTLE_S: f64 = 1.0;
/// A second window is this much longer than the first one showed to be needed.
const MARGIN: f64 = 1.5;

/// The sensor of this device alone, or why there is none. That of a CPU is the processor's.
pub fn meter(gpu: &Gpu) -> Result<Meter, Warning> {
    let meter = match &gpu.about().pci_address {
        _ if gpu.about().is_cpu => Meter::processor(),
        Some(address) => Meter::gpu(address),
        None => return Err(Warning::NoSensor),
    };
    match meter.lack() {
        Some(lack) => Err(lack.clone()),
        None => Ok(meter),
    }
}

/// Repeats `work`, which takes a fraction of a second, for as long as the sensor needs. Another
/// thread polls, since a poll can take milliseconds, in which the device would stand idle.
pub fn watch<E>(meter: &mut Meter, mut work: impl FnMut() -> Result<(), E>) -> Result<Reading, E> {
    let mut repeat = |seconds: f64| {
        let start = Instant::now();
        while start.elapsed().as_secs_f64() < seconds {
            work()?;
        }
        Ok(())
    };
    repeat(SETTLE_S)?;
    let mut window = |seconds| {
        let (outcome, mut reading) = meter.during(|| repeat(seconds));
        // The caller knows its own load, so a sensor that does not tell it is as good.
        reading.doubts.retain(|doubt| doubt.warning != Warning::LoadUnknown);
        outcome.map(|()| reading)
    };
    let reading = window(WINDOW_S.0)?;
    let needed = reading.doubts.iter().find_map(|doubt| match doubt.warning {
        Warning::WindowTooShort { needed_s, .. } if needed_s <= WINDOW_S.1 => Some(needed_s),
        _ => None,
    });
    needed.map_or(Ok(reading), |needed_s| window((MARGIN * needed_s).min(WINDOW_S.1)))
}
