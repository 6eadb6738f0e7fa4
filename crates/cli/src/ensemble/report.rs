//! What the commands for ensembles say.

use std::path::{Path, PathBuf};

use rhocast_core::text::{self, BOLD};
use rhocast_core::{Numerics, Verification};
use rhocast_ensemble::answer::{MergeSummary, PlanSummary, WorkSummary};
use rhocast_ensemble::launch::quote;
use rhocast_ensemble::launch::rank::format_list;
use rhocast_ensemble::{Merged, Objective, Plan, Scripts, Share, Worked};
use serde::Serialize;

use crate::answer::Answer;

/// With more shares than this, those of one machine that follow one another take one row.
const MOST_ROWS: usize = 24;
const UNKNOWN: &str = "unknown";

/// A plan, with what only some commands know of it.
#[derive(Serialize)]
struct Planned<'a> {
    #[serde(flatten)]
    summary: &'a PlanSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    ceiling: Option<Option<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    new: Option<&'a [usize]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jobs: Option<&'a [Scripts]>,
}

fn energy(energy_j: Option<f64>) -> String {
    energy_j.map_or(UNKNOWN.into(), text::joules)
}

fn steps(first: &Share, last: &Share) -> String {
    format!("{}..{}", first.start, last.start + last.count)
}

fn numbers<'a>(shares: impl Iterator<Item = &'a Share>) -> String {
    format_list(&shares.map(|share| share.number).collect::<Vec<_>>())
}

/// Each item by itself, or among many, the runs of one machine with numbers in a row.
fn rows_of<T>(items: &[T], share: impl Fn(&T) -> &Share) -> Vec<&[T]> {
    let follows = |a: &Share, b: &Share| a.machine == b.machine && a.number + 1 == b.number;
    items.chunk_by(|a, b| items.len() > MOST_ROWS && follows(share(a), share(b))).collect()
}

fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = heading.iter().map(|title| title.to_string()).collect();
    text::table("  ", &std::iter::once(heading).chain(rows).collect::<Vec<Vec<String>>>())
}

fn share_table(plan: &Plan, shares: &[Share]) -> String {
    let extent: i64 = plan.file.shares.iter().map(|share| share.count).sum();
    let row = |run: &[Share]| {
        let fullest =
            run.iter().max_by_key(|share| share.memory_bytes).expect("a run is not empty");
        let room = fullest
            .room_bytes
            .map_or(String::new(), |room| format!(" of {}", text::bytes(room as f64)));
        vec![
            numbers(run.iter()),
            run[0].machine.clone(),
            steps(&run[0], &run[run.len() - 1]),
            text::percent(run.iter().map(|share| share.count).sum::<i64>() as f64 / extent as f64),
            text::seconds(run.iter().map(|share| share.time_s).fold(0.0, f64::max)),
            energy(run.iter().map(|share| share.energy_j).sum()),
            text::bytes(fullest.memory_bytes as f64) + &room,
        ]
    };
    let heading =
        ["share", "machine", plan.axis().unwrap_or("steps"), "part", "time", "energy", "memory"];
    table(&heading, rows_of(shares, |share| share).into_iter().map(row))
}

pub fn script_rows(scripts: &[Scripts]) -> impl Iterator<Item = [String; 2]> {
    scripts.iter().map(|job| {
        let [mpirun, sbatch] = [&job.mpirun, &job.sbatch].map(|path| quote(path));
        [format!("run {}", format_list(&job.shares)), format!("sh {mpirun}, or sbatch {sbatch}")]
    })
}

pub fn split(
    plan: &Plan,
    objective: Objective,
    ceiling: Option<(&str, Option<i64>)>,
    saved: Option<(&Path, &[Scripts])>,
) -> Answer {
    let (summary, problem) = (PlanSummary::of(plan), &plan.file.problem);
    let (shares, idle) = (&summary.shares, summary.rivals.iter().flat_map(|it| &it.left_out));
    let (time, devices) = (text::seconds(plan.time_s()), text::count(shares.len(), "device"));
    let joules =
        plan.energy_j().map_or(String::new(), |joules| format!(" and {}", text::joules(joules)));
    let along = plan
        .axis()
        .filter(|_| shares.len() > 1)
        .map_or(String::new(), |axis| format!(", split along {axis}"));
    let headline = format!("{BOLD}{time}{joules} predicted{BOLD:#} on {devices}{along}");

    let against = |time_s: f64, energy_j: Option<f64>| {
        let (time, frugal) = (text::seconds(time_s), objective == Objective::Energy);
        let (cost, gain) = match energy_j.zip(plan.energy_j()).filter(|_| frugal) {
            Some((joules, own)) => (format!("{time} and {}", text::joules(joules)), joules / own),
            None => (time, time_s / plan.time_s()),
        };
        format!("{cost}, so the gain is {}×", text::digits(gain))
    };
    let equal = plan.rivals.equal.as_ref().map(|equal| against(equal.time_s(), equal.energy_j()));
    let single = plan.single().zip(plan.rivals.single.as_ref()).map(|((machine, time_s), part)| {
        format!("{machine}: {}", against(time_s, part.cost.energy_j))
    });
    let sizes = problem.values.iter().map(|(name, value)| format!("{name}={value}"));
    let mut rows = vec![
        ["sizes".into(), sizes.collect::<Vec<_>>().join(" ")],
        ["equal split".into(), equal.unwrap_or("does not fit".into())],
        ["fastest alone".into(), single.unwrap_or("no device holds the whole problem".into())],
    ];
    let idle: Vec<String> = idle.map(|idle| format!("{}:{}", idle.machine, idle.count)).collect();
    if !idle.is_empty() {
        rows.push(["left out".into(), format!("{}, which would gain nothing", text::list(idle))]);
    }
    rows.extend(problem.axis.as_ref().map(|axis| {
        [
            "granule".into(),
            format!("{} of {}", text::count(axis.granule as usize, "step"), axis.name),
        ]
    }));
    rows.push([
        "numerics".into(),
        match plan.numerics() {
            Numerics::Exact => "exact: the merged result has the bits of a single run".into(),
            _ => "relaxed: the merged result may round differently from a single run".into(),
        },
    ]);
    if shares.iter().any(|share| share.interpolated) {
        rows.push([
            "model".into(),
            "it priced a few shares of each machine, and the others are interpolated".into(),
        ]);
    }
    rows.extend(ceiling.map(|(name, most)| crate::summary::ceiling_row(name, most, "some")));
    let (path, jobs) = saved.map(|(path, jobs)| (path.display().to_string(), jobs)).unzip();
    rows.extend(path.clone().map(|path| ["plan".into(), path]));
    rows.extend(script_rows(jobs.unwrap_or_default()));
    let text = format!("{headline}\n\n{}\n{}", share_table(plan, shares), text::table("  ", &rows));
    let json =
        Planned { summary: &summary, ceiling: ceiling.unzip().1, plan: path, new: None, jobs };
    Answer::new(text, json).warn(plan.warnings())
}

pub fn replanned(plan: &Plan, new: &[usize], path: &Path, scripts: &[Scripts]) -> Answer {
    let mut shares = plan.shares();
    shares.retain(|share| new.binary_search(&share.number).is_ok());
    let mut rows = vec![["plan".to_owned(), path.display().to_string()]];
    rows.extend(script_rows(scripts));
    let news = match &shares[..] {
        [] => format!("{BOLD}Nothing is lost{BOLD:#}: the shares of those devices are done\n"),
        _ => format!(
            "{BOLD}{} in place of the lost ones{BOLD:#}\n\n{}",
            text::count(new.len(), "new share"),
            share_table(plan, &shares)
        ),
    };
    let summary = &PlanSummary { rivals: None, ..PlanSummary::of(plan) };
    let json = Planned { summary, ceiling: None, plan: None, new: Some(new), jobs: Some(scripts) };
    Answer::new(format!("{news}\n{}", text::table("  ", &rows)), json)
}

fn race(predicted_s: f64, measured_s: Option<f64>) -> String {
    let predicted = text::seconds(predicted_s);
    measured_s.map_or(format!("not timed, {predicted} predicted"), |time_s| {
        format!(
            "{} measured, {predicted} predicted ({})",
            text::seconds(time_s),
            text::signed(predicted_s / time_s - 1.0)
        )
    })
}

/// `warnings` are the launcher's. Those of a share that was done already have been told.
pub fn worked(plan: &Plan, mut worked: Worked, warnings: Vec<String>) -> Answer {
    worked.warnings.retain(|_| !worked.was_done);
    worked.warnings.extend(warnings);
    let (share, file) = (&worked.share, worked.file.display());
    let answer = |text| Answer::new(text, WorkSummary::of(&worked)).warn(&worked.warnings);
    if worked.was_done {
        return answer(format!("{BOLD}Share {} is done already{BOLD:#}: {file}\n", share.number));
    }
    let rows = [
        [plan.axis().unwrap_or("steps").into(), steps(share, share)],
        ["ran on".into(), worked.ran_on.clone()],
        ["energy".into(), worked.energy_j.map_or("not measured".into(), text::joules)],
        ["wrote".into(), file.to_string()],
    ];
    let headline = format!(
        "{BOLD}Share {} is done: {}{BOLD:#}, {}",
        share.number,
        race(share.time_s, worked.time_s),
        Verification::word(worked.verified),
    );
    answer(format!("{headline}\n{}", text::table("  ", &rows)))
}

pub fn merged(plan: &Plan, merged: &Merged, outputs: &[PathBuf]) -> Answer {
    let row = |run: &[Worked]| {
        let predicted_s = run.iter().map(|worked| worked.share.time_s).fold(0.0, f64::max);
        let measured_s = run.iter().try_fold(0.0, |last, worked| Some(worked.time_s?.max(last)));
        vec![
            numbers(run.iter().map(|worked| &worked.share)),
            run[0].share.machine.clone(),
            steps(&run[0].share, &run[run.len() - 1].share),
            text::seconds(predicted_s),
            measured_s.map_or(UNKNOWN.into(), text::seconds),
            measured_s.map_or(String::new(), |time_s| text::signed(predicted_s / time_s - 1.0)),
            energy(run.iter().map(|worked| worked.share.energy_j).sum()),
            energy(Worked::total_energy_j(run)),
        ]
    };
    let axis = plan.axis().unwrap_or("steps");
    let heading =
        ["share", "machine", axis, "predicted", "measured", "error", "energy", "measured"];
    let shares =
        table(&heading, rows_of(&merged.shares, |worked| &worked.share).into_iter().map(row));
    let (verb, files) = match outputs {
        [] => ("Checked", "nothing: --out names the files of the results".into()),
        _ => ("Merged", text::list(outputs.iter().map(|path| path.display()))),
    };
    let count = text::count(merged.shares.len(), "share");
    let (times, checked) =
        (race(plan.time_s(), merged.time_s), Verification::word(merged.verified));
    let headline = format!("{BOLD}{verb} {count}: {times}{BOLD:#}, {checked}");
    let mut rows = Vec::from_iter(merged.energy_j.map(|joules| {
        let joules = text::joules(joules);
        ["energy".into(), format!("{joules} measured; a sensor that workers shared counts once")]
    }));
    rows.extend([["numerics".into(), plan.numerics().name().into()], ["wrote".to_owned(), files]]);
    let summary = MergeSummary::of(plan, merged);
    let text = format!("{headline}\n\n{shares}\n{}", text::table("  ", &rows));
    Answer::new(text, &summary).warn(&summary.warnings)
}
