//! The real readers, on a sysfs tree, an NVML library and logs that the tests make. Time is
//! simulated: a test sets the sensors, polls at a moment of its choice, and goes on.

mod logs;
mod nvml;
mod processors;
mod sysfs;

use rhocast_energy::Reading;

fn kinds(reading: &Reading) -> Vec<&'static str> {
    reading.doubts.iter().map(|doubt| doubt.warning.kind()).collect()
}

#[track_caller]
fn near(found: Option<f64>, wanted: f64) {
    assert!(found.is_some_and(|x| (x / wanted - 1.0).abs() < 2e-3), "{found:?} is not {wanted}");
}
