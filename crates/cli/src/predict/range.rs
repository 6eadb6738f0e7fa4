//! `predict` over a range of sizes, such as `M=64..4096`.

use rhocast_core::prediction::sweep::{Range, cliff, values};
use rhocast_core::text::{self, csv, split_name};
use rhocast_core::{Derivation, Error, Result, Summary};
use serde::Serialize;

use crate::answer::Answer;
use crate::args;

const SYNTAX: &str = "a range is FIRST..LAST, FIRST..LAST:STEP or FIRST..LAST:xFACTOR";

#[derive(Serialize)]
struct Swept<'a> {
    swept: Vec<&'a str>,
    rows: Vec<Row>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Row {
    #[serde(skip)]
    values: Vec<i64>,
    #[serde(skip)]
    derivation: Derivation,
    #[serde(flatten)]
    summary: Summary,
    cliff: Option<String>,
}

/// The ranges among the words of a command line. Several go in step.
pub fn ranges<'a>(words: impl Iterator<Item = &'a String>) -> Result<Vec<Range>> {
    let mut ranges: Vec<Range> = Vec::new();
    for word in words {
        let Some((name, text)) = split_name(word).filter(|(_, text)| text.contains("..")) else {
            continue;
        };
        if word.contains('{') {
            continue;
        }
        let values = values(text).map_err(|error| error.at(word).hint(SYNTAX))?;
        if let Some(first) = ranges.first().filter(|first| first.values.len() != values.len()) {
            let (other, counts) = (&first.name, (first.values.len(), values.len()));
            return Err(Error::input(format!(
                "ranges go in step, but `{other}` has {} values and `{name}` has {}",
                counts.0, counts.1
            )));
        }
        ranges.push(Range { name: name.into(), values });
    }
    Ok(ranges)
}

/// One row for each step, or a single row if there are no ranges.
pub fn predict(args: &args::Predict, ranges: &[Range]) -> Result<Answer> {
    let (mut rows, mut refusals) = (Vec::<Row>::new(), Vec::new());
    for at in 0..ranges.first().map_or(1, |range| range.values.len()) {
        let values: Vec<i64> = ranges.iter().map(|range| range.values[at]).collect();
        let sized =
            |args: args::Problem, range: &Range| args.with_size(&range.name, range.values[at]);
        let args = ranges.iter().fold(args.problem.clone(), sized);
        let mut problem = match args.open() {
            Ok((problem, _)) => problem,
            Err(error) => {
                let sizes =
                    ranges.iter().map(|range| format!("{}={}", range.name, range.values[at]));
                refusals.push((sizes.collect::<Vec<_>>().join(" "), error));
                continue;
            }
        };
        if let Some(first) = rows.first() {
            problem.options = problem.options.machine(first.derivation.machine().clone());
        }
        let derivation = problem.derive()?;
        let summary = derivation.summary();
        let cliff =
            rows.last().and_then(|before| cliff(&before.summary.predicted, &summary.predicted));
        rows.push(Row { values, derivation, summary, cliff });
    }
    if rows.is_empty() {
        return Err(refusals.swap_remove(0).1);
    }
    let text = if args.csv { table(ranges, &rows) } else { page(ranges, &rows) };
    let left_out =
        |(sizes, error): &(String, Error)| format!("{sizes} is left out: {}", error.headline());
    let emulated = rows[0].derivation.machine().emulated_basis();
    let emulated = emulated.map(|basis| format!("the machine is {basis}"));
    let warnings: Vec<String> = refusals.iter().map(left_out).chain(emulated).collect();
    let swept = ranges.iter().map(|range| &*range.name).collect();
    Ok(Answer::new(text, Swept { swept, rows, warnings: &warnings }).warn(&warnings))
}

fn page(ranges: &[Range], rows: &[Row]) -> String {
    let names = ranges.iter().map(|range| range.name.clone());
    let levels =
        (1..=rows[0].summary.predicted.traffic_bytes.len()).map(|level| format!("into L{level}"));
    let header = names.chain(["time".into(), "FLOP/s".into()]).chain(levels);
    let mut lines: Vec<Vec<String>> = vec![header.chain(["bound by".into()]).collect()];
    for Row { values, summary: Summary { predicted: prediction, .. }, cliff, .. } in rows {
        let mut line: Vec<String> = values.iter().map(i64::to_string).collect();
        line.push(text::seconds(prediction.time_s));
        line.push(text::prefixed(prediction.flops as f64 / prediction.time_s, ""));
        line.extend(prediction.traffic_bytes.iter().copied().map(text::bytes));
        let cliff = cliff.as_ref().map(|cliff| format!("; {0}cliff:{0:#} {cliff}", text::BOLD));
        line.push(format!("{}{}", prediction.bound, cliff.unwrap_or_default()));
        lines.push(line);
    }
    let derivation = &rows[0].derivation;
    let fixed = derivation.sizes().filter(|(name, value)| {
        let same = |row: &Row| row.derivation.sizes().any(|size| size == (name, *value));
        rows.iter().all(same) && ranges.iter().all(|range| range.name != *name)
    });
    let fixed: String = fixed.map(|(name, value)| format!(" {name}={value}")).collect();
    let title = format!(
        "{}{fixed}, predicted for {}",
        derivation.kernel().name(),
        derivation.machine().name()
    );
    format!("{}\n{}", text::wrap("", &title), text::table("  ", &lines))
}

fn table(ranges: &[Range], rows: &[Row]) -> String {
    let levels =
        (1..=rows[0].summary.predicted.traffic_bytes.len()).map(|level| format!("L{level}_bytes"));
    let columns = "threads flops time_s time_low_s time_high_s memory_bytes fits bound cliff";
    let names = ranges.iter().map(|range| range.name.clone());
    let header = names.chain(columns.split(' ').map(String::from)).chain(levels).collect();
    let line = |Row { values, derivation, summary: Summary { predicted: p, .. }, cliff }: &Row| {
        let mut line: Vec<String> = values.iter().map(i64::to_string).collect();
        line.extend([derivation.threads().to_string(), p.flops.to_string()]);
        line.extend([p.time_s, p.time_low_s, p.time_high_s].map(|time| format!("{time:.4e}")));
        line.push(p.memory_bytes.to_string());
        line.push(p.fits.map(|fits| fits.to_string()).unwrap_or_default());
        line.extend([p.bound.clone(), cliff.clone().unwrap_or_default()]);
        line.extend(p.traffic_bytes.iter().map(|bytes| format!("{bytes:.0}")));
        line
    };
    csv::write(header, rows.iter().map(line))
}
