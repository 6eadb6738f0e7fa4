//! `run`: derive, predict, compile, run once, verify, write, and time.

use std::time::Instant;

use rhocast_core::files::arguments::InputFile;
use rhocast_core::files::results;
use rhocast_core::run::Call;
use rhocast_core::text::{self, BOLD};
use rhocast_core::{
    ArrayInfo, Derivation, Measured, Result, Run, Transfers, Verification, explain,
};

use crate::answer::Answer;
use crate::{args, reach, summary};

pub fn run(args: &args::Run) -> Result<Answer> {
    let (start, (mut problem, warning)) = (Instant::now(), args.problem.open()?);
    let read_s = start.elapsed().as_secs_f64();
    problem.options.runs_original = !args.no_original;
    let outputs = results::outputs(
        &ArrayInfo::all(&problem.instance.dnf),
        &problem.kernel.respelled(&args.outputs),
    )?;
    if !outputs.is_empty() {
        problem.check_complete("a result")?;
    }
    let (derivation, inputs) = (problem.derive_to_run(0)?, &problem.inputs);
    let mut run = derivation.run_with(|code| Call::of_files(code, inputs, args.seed), &outputs)?;
    run.setup.derive_s += read_s;
    run.warnings.extend(warning);

    let failure = run.check(!outputs.is_empty()).err();
    let mut rows = rows(&derivation, &run, inputs);
    for file in outputs.iter().filter(|_| failure.is_none()) {
        let arrays = text::list(file.arrays.iter().map(|at| &derivation.arrays()[*at].name));
        rows.push(["wrote".into(), format!("{arrays} to {}", file.destination.path().display())]);
    }
    let text =
        summary::page(&(headline(&run) + &race(&run).unwrap_or_default()), &derivation, rows)
            + &summary::advice(&run.summary.predicted);
    Ok(Answer { failure, ..Answer::new(text, &run).warn(&run.warnings) })
}

/// How the time was had.
fn source(measured: &Measured) -> &'static str {
    if measured.emulated { "emulated" } else { "measured" }
}

fn headline(Run { summary, measured, prediction_error, verified, .. }: &Run) -> String {
    let Some((time_s, error)) = measured.time_s.zip(*prediction_error) else {
        let news = match verified.ok {
            Some(true) => "Verified, and not timed",
            Some(false) => "The result is wrong",
            None => "Not timed, and not verified",
        };
        return format!("{BOLD}{news}{BOLD:#}");
    };
    format!(
        "{BOLD}{} {}, {} predicted ({}){BOLD:#}{}{}, {}",
        text::seconds(time_s),
        source(measured),
        text::seconds(summary.predicted.time_s),
        text::signed(error),
        summary::rate(&summary.predicted, Some(time_s)),
        summary::artifact(measured.emulated),
        Verification::word(verified.ok),
    )
}

/// The second line of the page, for a kernel that has raced its original.
fn race(run: &Run) -> Option<String> {
    let [yours, derived] =
        [run.original.as_ref()?.time_s?, run.measured.time_s?].map(text::seconds);
    Some(match run.summary.predicted.least_s.map(text::seconds) {
        Some(least) => format!(
            "\nYours takes {yours}, the derived code {derived}, and the roofline allows {least}"
        ),
        None => format!("\nYours takes {yours}, and the derived code {derived}"),
    })
}

fn rows(derivation: &Derivation, run: &Run, files: &[InputFile]) -> Vec<[String; 2]> {
    let (predicted, measured) = (&run.summary.predicted, &run.measured);
    let read = files.iter().map(|file| format!("{} from {}", file.name, file.path.display()));
    let generated = format!("{} generated from seed {}", text::list(&run.generated), run.seed);
    let has_values =
        |name: &String| run.generated.contains(name) || files.iter().any(|file| file.name == *name);
    let zeros = derivation.kernel().inputs().into_iter().filter(|it| !has_values(&it.name));
    let zeros = zeros.map(|it| format!("{} starts as zeros", it.name));
    let sources: Vec<String> =
        read.chain((!run.generated.is_empty()).then_some(generated)).chain(zeros).collect();
    let mut rows = Vec::from_iter(run.device.notes.setup.clone().map(|on| ["ran on".into(), on]));
    rows.push([
        "inputs".into(),
        if sources.is_empty() { "none".into() } else { sources.join("; ") },
    ]);
    rows.extend(explain::prediction_rows(derivation, predicted));
    let power = rows.iter_mut().find(|row| row[0] == "power");
    if let Some(([_, line], note)) = power.zip(measured.power_note.clone()) {
        *line =
            note + &predicted.power_w.map(|_| format!("; predicted: {line}")).unwrap_or_default();
    }
    if let Some((time_s, calls)) = measured.time_s.zip(measured.calls_per_sample) {
        let (time, calls) = (text::seconds(time_s), text::count(calls as usize, "call"));
        let windows = text::count(measured.samples_s.len(), "window");
        let how = measured.launch.map(|how| format!(", between the device's events; {how} launch"));
        let words =
            format!("{time}, the median of {windows} of {calls}{}", how.unwrap_or_default());
        rows.push([source(measured).into(), words]);
    }
    if let Some(Transfers { upload_s, download_s }) = measured.transfers {
        let [to, from] = [upload_s, download_s].map(text::seconds);
        rows.push([
            "transfers".into(),
            format!("{to} to the device and {from} back, apart from that"),
        ]);
    }
    rows.extend(reach::run_rows(&run.units));
    rows.push(["checked".into(), run.verified.line()]);
    if let Some(original) = &run.original {
        rows.push(["original".into(), original.line()]);
        if let Some((speedup, command)) = original.speedup.zip(original.command.as_ref()) {
            let rounds = text::count(original.speedups.len(), "paired round");
            rows.push([
                "speed-up".into(),
                format!("{}× over `{command}`, in {rounds}", text::digits(speedup)),
            ]);
        }
    }
    let [derive, compile] = [run.setup.derive_s, run.setup.compile_s].map(text::seconds);
    let how = if run.setup.cached { "loaded from the cache" } else { "compiled" };
    rows.push(["set-up".into(), format!("derived in {derive}, {how} in {compile}")]);
    rows
}
