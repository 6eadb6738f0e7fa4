//! NVIDIA's GPUs, through the NVML library of their driver, which is loaded at run time.
//!
//! On some cards, each read of the energy counter or of the instant power costs the counter energy:
//! at 50 Hz it loses about half (ml-energy/zeus#181 and #186, on an RTX 4090). So the counter is read
//! only at a window's ends, and the instant power never.

use std::ffi::OsStr;
use std::sync::Arc;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::{Found, Source};
use crate::Warning;
use crate::trace::{Domain, Sample};

const LIBRARY: &str = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };
/// NVML counts in millijoules and milliwatts.
const MILLI: f64 = 1e3;
/// The seconds over which `nvmlDeviceGetPowerUsage` is a mean, on every GPU after the A100.
const SMOOTHING_S: f64 = 1.0;

struct Gpu {
    nvml: Arc<Nvml>,
    /// Its address on the bus, or else its index.
    address: Option<String>,
    index: u32,
}

/// Adds each GPU of the library at `path`, or of the driver's if there is one. With an `address` on
/// the bus, it adds only the GPU that is there: CUDA may hide GPUs, and number them in another order.
pub(crate) fn nvml(path: Option<&OsStr>, address: Option<&str>, found: &mut Found) {
    let started = Nvml::builder().lib_path(path.unwrap_or(LIBRARY.as_ref())).init();
    let counted =
        |nvml: Nvml| Ok((if address.is_some() { 1 } else { nvml.device_count()? }, Arc::new(nvml)));
    let (count, nvml) = match started.and_then(counted) {
        Ok(started) => started,
        Err(NvmlError::LibloadingError(_)) if path.is_none() => return,
        Err(error) => return found.lacks.push(lack(error)),
    };
    for index in 0..count {
        let mut gpu = Gpu { nvml: nvml.clone(), address: address.map(String::from), index };
        let name = format!("nvidia {}", address.map_or(index.to_string(), String::from));
        let limit_w = match gpu.device() {
            Ok(device) => device.enforced_power_limit().ok().map(watts),
            Err(NvmlError::NotFound) => continue,
            Err(error) => {
                found.lacks.push(lack(error));
                continue;
            }
        };
        if gpu.read().power_w.or_else(|| gpu.counter_at_end()).is_some() {
            let domain = Domain { smoothing_s: SMOOTHING_S, ..Domain::gpu(name, limit_w) };
            found.sensors.push((domain, Box::new(gpu)));
        } else {
            let cause = "it reports neither power nor energy".into();
            found.lacks.push(Warning::Unreadable { sensor: name, cause });
        }
    }
}

fn lack(error: NvmlError) -> Warning {
    let sensor = "NVML".into();
    match error {
        NvmlError::NoPermission => Warning::NoPermission { sensor },
        _ => Warning::Unreadable { sensor, cause: error.to_string() },
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / MILLI
}

impl Gpu {
    fn device(&self) -> Result<nvml_wrapper::Device<'_>, NvmlError> {
        match &self.address {
            Some(address) => self.nvml.device_by_pci_bus_id(address.as_str()),
            None => self.nvml.device_by_index(self.index),
        }
    }
}

impl Source for Gpu {
    fn read(&mut self) -> Sample {
        let Ok(device) = self.device() else { return Sample::default() };
        Sample {
            power_w: device.power_usage().ok().map(watts),
            load: device.utilization_rates().ok().map(|rates| f64::from(rates.gpu) / 100.0),
            ..Sample::default()
        }
    }

    fn counter_at_end(&mut self) -> Option<f64> {
        Some(self.device().ok()?.total_energy_consumption().ok()? as f64 / MILLI)
    }
}
