//! Finding the sensors, and reading each.

mod hwmon;
mod nvml;
mod rapl;

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Warning;
use crate::trace::{Domain, Sample};

pub(crate) use hwmon::hwmon;
pub(crate) use nvml::nvml;
pub(crate) use rapl::{drop_mirrors, rapl};

/// Sysfs counts in microjoules and microwatts.
const MICRO: f64 = 1e6;

/// One domain's sensor.
pub(crate) trait Source: Send {
    /// All of a sample but its time.
    fn read(&mut self) -> Sample;

    /// The joules of a counter that polling would disturb. It is asked only at a window's two ends.
    fn counter_at_end(&mut self) -> Option<f64> {
        None
    }
}

/// The sensors that can be read, and why others cannot.
#[derive(Default)]
pub(crate) struct Found {
    pub sensors: Vec<(Domain, Box<dyn Source>)>,
    pub lacks: Vec<Warning>,
}

impl Found {
    /// Those of these files that `answer`. If there is none, notes why, unless none exists.
    fn readable(
        &mut self,
        files: impl IntoIterator<Item = PathBuf>,
        answer: impl Fn(&Path) -> io::Result<()>,
    ) -> Vec<PathBuf> {
        let (mut readable, mut lack) = (Vec::new(), None);
        for file in files {
            let sensor = file.display().to_string();
            match answer(&file) {
                Ok(()) => readable.push(file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    lack = Some(Warning::NoPermission { sensor });
                }
                Err(error) => lack = Some(Warning::Unreadable { sensor, cause: error.to_string() }),
            }
        }
        // The same advice mends all that are denied.
        let denied = |lack: &Warning| matches!(lack, Warning::NoPermission { .. });
        let known = self.lacks.iter().any(denied);
        self.lacks.extend(lack.filter(|lack| readable.is_empty() && !(known && denied(lack))));
        readable
    }
}

/// What a folder holds, in the order of the names.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.path()));
    let mut entries: Vec<_> = entries.filter_map(named).collect();
    entries.sort();
    entries
}

fn text(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}

fn number(file: &Path) -> io::Result<f64> {
    let whole: u64 = fs::read_to_string(file)?.trim().parse().map_err(io::Error::other)?;
    Ok(whole as f64)
}

/// Joules or watts.
fn micros(file: &Path) -> Option<f64> {
    Some(number(file).ok()? / MICRO)
}

/// A limit or a range. Zero means that there is none.
fn bound(file: &Path) -> Option<f64> {
    micros(file).filter(|value| *value > 0.0)
}
