//! `energy`: the power and energy of any command, or of a recorded log.

use std::io;
use std::process::{Command, ExitStatus};

use rhocast_core::error::describe;
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Energy, Error, Figure, Result};

use crate::answer::Answer;
use crate::args;

#[derive(serde::Serialize)]
struct Metered<'a> {
    #[serde(flatten)]
    energy: &'a Energy,
    exit_status: u8,
}

/// With `json`, standard output is kept for the answer, and the command's goes to standard error.
pub fn energy(args: &args::Energy, json: bool) -> Result<Answer> {
    if let Some(path) = &args.log {
        return Energy::of_log(path).map(|log| Answer::new(page(&log), &log).warn(&log.warnings));
    }
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    if json {
        command.stdout(io::stderr());
    }
    let (status, energy) = Energy::during(|| command.status());
    let status = status.map_err(|error| {
        Error::input(format!("cannot run `{}`: {}", args.command[0].display(), describe(&error)))
    })?;
    let status = passed_on(status);
    let answer = Answer::new(page(&energy), Metered { energy: &energy, exit_status: status });
    Ok(Answer { status, ..answer.warn(&energy.warnings) })
}

/// As a shell tells it: 128 and the number of a signal that ended the command.
fn passed_on(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}

fn headline(reading: &Energy) -> String {
    let bold = |words: String| format!("{BOLD}{words}{BOLD:#}");
    let mean = reading.power_w.map(|watts| bold(text::watts(watts)) + " on average");
    let active = reading.active_power_w.map(|watts| text::watts(watts) + " under load");
    let time = reading.duration_s.map_or("an unknown time".into(), text::seconds);
    let energy = reading.energy_j.map(|joules| bold(text::joules(joules)) + " in " + &time);
    match [mean, active, energy].into_iter().flatten().collect::<Vec<_>>() {
        known if known.is_empty() => bold("The power and the energy are unknown".into()),
        known => known.join(", "),
    }
}

fn page(reading: &Energy) -> String {
    let headline = headline(reading);
    if reading.devices.iter().all(|figure| figure.power_w.or(figure.energy_j).is_none()) {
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
    let rows = std::iter::once(header.map(String::from)).chain(reading.devices.iter().map(row));
    format!("{headline}\n\n{}", text::table("  ", &rows.collect::<Vec<_>>()))
}
