//! `energy`: the power and energy of any command, or of a recorded log.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fs, io};

use rhocast_energy::{Figure, Meter, Reading};
use serde_json::{Value, json};

use super::Answer;
use crate::error::describe;
use crate::text::{self, BOLD};
use crate::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run nothing, and read this log of nvidia-smi, amd-smi, rocm-smi, xpu-smi, turbostat or perf stat
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    log: Option<PathBuf>,
    /// The command to run, with its arguments, after --
    #[arg(last = true, required_unless_present = "log")]
    command: Vec<OsString>,
}

/// With `json`, standard output is kept for the answer, and the command's goes to standard error.
pub fn energy(args: &Args, json: bool) -> Result<Answer> {
    if let Some(path) = &args.log {
        return Ok(answer(&log(path).map_err(|error| error.at(path.display()))?));
    }
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    if json {
        command.stdout(io::stderr());
    }
    let (status, reading) = Meter::all().during(|| command.status());
    let status = status.map_err(|error| {
        Error::input(format!("cannot run `{}`: {}", args.command[0].display(), describe(&error)))
    })?;
    let mut answer = answer(&reading);
    answer.json["exit_status"] = passed_on(status).into();
    Ok(answer)
}

fn log(path: &Path) -> Result<Reading> {
    let bytes = fs::read(path).map_err(|error| Error::input(describe(&error)))?;
    rhocast_energy::read_log(bytes).map_err(Error::input)
}

/// As a shell tells it: 128 and the number of a signal that ended the command.
fn passed_on(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}

fn answer(reading: &Reading) -> Answer {
    let warnings: Vec<String> = reading.doubts.iter().map(ToString::to_string).collect();
    let json = json!({
        "power_w": reading.power_w(),
        "active_power_w": reading.active_power_w(),
        "energy_j": reading.energy_j(),
        "duration_s": reading.duration_s(),
        "method": reading.method(),
        "devices": reading.figures.iter().map(device).collect::<Value>(),
        "warnings": warnings,
        "warning_kinds": reading.doubts.iter().map(|doubt| doubt.warning.kind()).collect::<Value>(),
    });
    Answer { warnings, ..Answer::new(page(reading), json) }
}

fn device(figure: &Figure) -> Value {
    json!({
        "name": figure.name,
        "counted": figure.counted,
        "power_w": figure.power_w,
        "active_power_w": figure.active_power_w,
        "energy_j": figure.energy_j,
        "method": figure.method.map(|method| method.name()),
        "limit_w": figure.limit_w,
        "samples": figure.samples,
        "loaded_samples": figure.loaded_samples,
    })
}

fn headline(reading: &Reading) -> String {
    let bold = |words: String| format!("{BOLD}{words}{BOLD:#}");
    let mean = reading.power_w().map(|watts| bold(text::watts(watts)) + " on average");
    let active = reading.active_power_w().map(|watts| text::watts(watts) + " under load");
    let time = reading.duration_s().map_or("an unknown time".into(), text::seconds);
    let energy = reading.energy_j().map(|joules| bold(text::joules(joules)) + " in " + &time);
    match [mean, active, energy].into_iter().flatten().collect::<Vec<_>>() {
        known if known.is_empty() => bold("The power and the energy are unknown".into()),
        known => known.join(", "),
    }
}

fn page(reading: &Reading) -> String {
    let headline = headline(reading);
    if reading.figures.iter().all(|figure| figure.power_w.or(figure.energy_j).is_none()) {
        return format!("{headline}\n");
    }
    let row = |figure: &Figure| {
        let known = |value: Option<String>| value.unwrap_or("unknown".into());
        let name = &figure.name;
        [
            if figure.counted { name.clone() } else { format!("({name})") },
            known(figure.power_w.map(text::watts)),
            known(figure.active_power_w.map(text::watts)),
            known(figure.energy_j.map(text::joules)),
            figure.samples.to_string(),
            known(figure.loaded_samples.map(|count| count.to_string())),
            figure.method.map_or("none".into(), |method| method.to_string()),
        ]
    };
    let header = ["device", "mean", "under load", "energy", "samples", "loaded", "method"];
    let rows = std::iter::once(header.map(String::from)).chain(reading.figures.iter().map(row));
    format!("{headline}\n\n{}", text::table("  ", &rows.collect::<Vec<_>>()))
}
