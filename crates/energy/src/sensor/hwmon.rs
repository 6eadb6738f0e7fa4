//! The GPUs of AMD and Intel, through the hwmon files of amdgpu, i915 and xe.

use std::io;
use std::path::{Path, PathBuf};

use super::{Found, MICRO, Source, bound, entries, number, text};
use crate::trace::{Domain, PACKAGES, Sample};

/// EPERM and EBUSY. With one or the other, by the version of Linux, amdgpu declines to wake a card
/// that runtime power management has suspended.
const SUSPENDED: [i32; 2] = [1, 16];

struct Card {
    /// Of each kind of file, the first that answers is read.
    counters: Vec<PathBuf>,
    powers: Vec<PathBuf>,
    device: PathBuf,
}

/// Adds each GPU. The processor's packages have been looked for.
pub(crate) fn hwmon(root: &Path, found: &mut Found) {
    let has_packages = found.sensors.iter().any(|(domain, _)| domain.beside.is_none());
    for (id, folder) in entries(&root.join("sys/class/hwmon")) {
        let Some(driver) = text(&folder.join("name")) else { continue };
        // A card and its tiles lead to the same device, whose name is its address.
        let device = std::fs::read_link(folder.join("device")).ok();
        let address = device.and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let place = address.unwrap_or(id);
        let mut add = |name: String, channel, beside| {
            let sensor = card(&folder, name, channel, beside, found);
            sensor.map(|sensor| found.sensors.push(sensor)).is_some()
        };
        let name = format!("{driver} {place}");
        match driver.as_str() {
            // Only an APU has a northbridge voltage, and its power is that of the whole package.
            "amdgpu" if has_packages && folder.join("in1_input").exists() => {
                add(name, 1, Some(PACKAGES.into()));
            }
            "amdgpu" | "i915" => _ = add(name, 1, None),
            // Channel 1 is the card, and channel 2 the package on it. Some have only the second.
            "xe" => match add(name.clone(), 1, None) {
                true => _ = add(format!("{name}/pkg"), 2, Some(name)),
                false => _ = add(name, 2, None),
            },
            tile if tile.starts_with("i915_gt") => _ = add(name, 1, Some("their card".into())),
            _ => {}
        }
    }
}

fn card(
    folder: &Path,
    name: String,
    channel: u8,
    beside: Option<String>,
    found: &mut Found,
) -> Option<(Domain, Box<dyn Source>)> {
    let power = |what: &str| folder.join(format!("power{channel}_{what}"));
    let device = folder.join("device");
    let answer = |file: &Path| micros(file, &device).map(drop);
    let counters = found.readable([folder.join(format!("energy{channel}_input"))], answer);
    let powers = found.readable([power("average"), power("input")], answer);
    counters.first().or(powers.first())?;
    // `rated_max` is the TDP, which nothing enforces.
    let limits = ["max", "cap", "crit"].map(|what| bound(&power(what)));
    let highest = limits.into_iter().flatten().reduce(f64::max);
    let domain =
        Domain { beside, sustained_w: limits[0].or(limits[1]), ..Domain::gpu(name, highest) };
    Some((domain, Box::new(Card { counters, powers, device })))
}

/// Joules or watts, or `None` while the device is suspended. A card that is being reset gives the
/// same errors, but its status is `active`.
fn micros(file: &Path, device: &Path) -> io::Result<Option<f64>> {
    let is_active = || text(&device.join("power/runtime_status")).is_some_and(|s| s == "active");
    let is_declined = |error: &io::Error| SUSPENDED.contains(&error.raw_os_error().unwrap_or(0));
    match number(file) {
        Err(error) if is_declined(&error) && !is_active() => Ok(None),
        read => read.map(|count| Some(count / MICRO)),
    }
}

impl Source for Card {
    fn read(&mut self) -> Sample {
        let first = |files: &[PathBuf]| files.iter().find_map(|f| micros(f, &self.device).ok());
        let power_w = match first(&self.powers) {
            Some(None) => {
                let (power_w, load) = (Some(0.0), Some(0.0));
                return Sample { power_w, load, is_suspended: true, ..Sample::default() };
            }
            read => read.flatten(),
        };
        Sample {
            load: number(&self.device.join("gpu_busy_percent")).ok().map(|percent| percent / 100.0),
            power_w,
            counter_j: first(&self.counters).flatten(),
            ..Sample::default()
        }
    }
}
