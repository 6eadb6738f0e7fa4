//! The output of Nsight Compute, as text or as CSV, and the CSV of rocprof.

mod advice;
mod judge;
mod launch;
mod rocprof;
mod table;
mod text;

use crate::names::{Filter, demangle, printable};
use crate::{Error, Finding, Function, Report, Unit, Units};
use launch::Launch;

/// Of each kind. A failure tends to repeat for each process or launch, with another number in it.
const MOST_WARNINGS: usize = 5;

/// The report for a profile, or `None` for any other text.
pub fn read(text: &str, filter: &Filter) -> Result<Option<Report>, Error> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
    let mut launches = table::launches(&lines).unwrap_or_else(|| text::launches(&lines));
    launch::read_values(&mut launches);
    let said = complaints(&lines);
    if launches.is_empty() {
        let is_profile = !said.is_empty() || lines.iter().any(|line| line.starts_with("==PROF=="));
        return if is_profile { Err(no_kernels(&said)) } else { Ok(None) };
    }
    let all = launches.len();
    launches.retain(|launch| filter.takes(&launch.name));
    if launches.is_empty() {
        return Err(filter.found_none(all));
    }
    let functions: Vec<Function> = launches.iter().map(function).collect();
    let of_all = |length: fn(&Launch) -> Option<f64>| launches.iter().map(length).collect();
    let times: Option<Vec<f64>> = Option::or(of_all(Launch::seconds), of_all(Launch::cycles));
    let weights = times.unwrap_or_else(|| vec![1.0; launches.len()]);
    let mut architectures: Vec<String> =
        functions.iter().filter_map(|function| function.architecture.clone()).collect();
    architectures.sort();
    architectures.dedup();
    let doubt =
        |launch: &Launch| Some(printable(&format!("`{}` {}", launch.name, launch.doubt.as_ref()?)));
    let doubts = launches.iter().filter_map(doubt).take(MOST_WARNINGS);
    let said = said.iter().map(|line| format!("Nsight Compute said: {line}"));
    Ok(Some(Report {
        units: Units::from_fn(|unit| overall(unit, &functions, &weights)),
        functions,
        architectures,
        warnings: said.chain(doubts).collect(),
        ..Report::default()
    }))
}

fn function(launch: &Launch) -> Function {
    Function {
        name: demangle(&launch.name),
        architecture: launch.architecture.clone(),
        units: if launch.is_amd { rocprof::units(launch) } else { judge::units(launch) },
        counts: None,
    }
}

/// Reached if any launch reaches it, and not reached only if none may. The degree is the launches'
/// mean, weighted by their times or cycles where all have them.
fn overall(unit: Unit, functions: &[Function], weights: &[f64]) -> Finding {
    let findings = functions.iter().map(|function| &function.units[unit]);
    let strength = |finding: &&Finding| match finding.reached {
        Some(true) => (2, true),
        None => (1, true),
        Some(false) => (0, finding.degree != Some(0.0)),
    };
    let deciding = findings.clone().rev().max_by_key(strength).cloned().unwrap_or_default();
    let known =
        findings.zip(weights).filter_map(|(finding, weight)| Some((finding.degree?, weight)));
    let (sum, weight) = known
        .fold((0.0, 0.0), |(sum, all), (degree, weight)| (sum + degree * weight, all + weight));
    Finding {
        degree: deciding
            .degree
            .map(|_| (sum / weight).clamp(0.0, 1.0))
            .filter(|mean| !mean.is_nan()),
        evidence: deciding.reached.map(|_| "profiler"),
        ..deciding
    }
}

/// The profiler's own errors and warnings, each once.
fn complaints(lines: &[&str]) -> Vec<String> {
    let mut said: Vec<String> = Vec::new();
    for line in lines {
        let line = line.trim_start_matches('"');
        let rest = line.strip_prefix("==ERROR==").or(line.strip_prefix("==WARNING=="));
        let rest = rest.map(|rest| printable(rest.trim_matches([' ', '\t', '"', ',', ';'])));
        said.extend(rest.filter(|rest| said.len() < MOST_WARNINGS && !said.contains(rest)));
    }
    said
}

fn no_kernels(said: &[String]) -> Error {
    let quoted = if said.is_empty() { String::new() } else { format!(": {}", said.join(" ")) };
    let hint = if quoted.contains("ERR_NVGPUCTRPERM") {
        "the counters need an administrator's rights; without them, give `reach` the binary"
    } else {
        "profile a run that succeeds; if ncu wrote a report with -o, print it with `ncu --import`"
    };
    Error::Input(format!("Nsight Compute printed no kernel's metrics{quoted}\nhint: {hint}"))
}
