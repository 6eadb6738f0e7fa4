//! `perf stat`, with events such as `power/energy-pkg/`: as text, with `-x` or with `-j`.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_text::Notation;
use serde_json::Value;

use super::intervals::{self, Interval};
use super::{LogError, MOST, amount, lines};
use crate::trace::{Domain, Trace};

/// The event that counts a run's nanoseconds. With `-x`, nothing else tells them: an event's own
/// time is summed over the sockets.
const DURATION: &str = "duration_time";
/// The keys under which `-j` says where an event was counted.
const PLACES: [&str; 5] = ["socket", "die", "node", "core", "cpu"];

/// One line's count of one event.
struct Count {
    line: u64,
    /// With `-I`, the seconds from the start to the end of its interval.
    end: Option<String>,
    /// The socket, die or CPU, unless the count is the sum of all.
    place: String,
    event: String,
    value: String,
}

/// One run of perf. A log may have several, one after the other.
#[derive(Default)]
struct Run {
    counts: Vec<Count>,
    seconds: Option<f64>,
    /// Whether it has a heading, as text does.
    is_headed: bool,
}

pub(super) fn traces(text: &str) -> Result<Option<Vec<Trace>>, LogError> {
    let mut runs = runs(text);
    // `--summary` follows the intervals with their sum.
    if runs.iter().flat_map(|run| &run.counts).any(|count| count.end.is_some()) {
        runs.iter_mut().for_each(|run| run.counts.retain(|count| count.end.is_some()));
    }
    let counts = || runs.iter().flat_map(|run| &run.counts);
    let Some(first) = counts().next() else { return Ok(None) };
    let notation = Notation::of(counts().map(|count| count.value.as_str()));

    let mut domains = BTreeMap::new();
    for run in &runs {
        let mut ends = BTreeMap::new();
        for count in &run.counts {
            let domain = count.domain();
            let seconds = match count.end.as_deref().and_then(seconds) {
                Some(end_s) => Some(end_s - ends.insert(domain.name.clone(), end_s).unwrap_or(0.0)),
                None => run.seconds,
            };
            let seconds = seconds.filter(|seconds| *seconds >= 0.0);
            let joules = amount(&count.value, notation, count.line)?;
            let (_, all) = domains.entry(domain.name.clone()).or_insert((domain, Vec::new()));
            all.extend(joules.map(|_| Interval { seconds, joules, ..Interval::default() }));
        }
    }
    if domains.values().all(|(_, intervals)| intervals.is_empty()) {
        let advice = "perf counts energy only with -a, on a processor that has RAPL";
        return Err(LogError::at(first.line, format!("the energy is `{}`; {advice}", first.value)));
    }
    // A package that was not counted stays, so that the total is known to lack it.
    domains.retain(|_, (domain, intervals)| domain.beside.is_none() || !intervals.is_empty());
    Ok(Some(domains.into_values().map(|(domain, all)| intervals::trace(domain, &all)).collect()))
}

fn seconds(text: &str) -> Option<f64> {
    // A time has no groups, so its mark is a decimal one.
    let notation = Notation::of([if text.contains(',') { "0,5" } else { "0.5" }]);
    amount(text.trim(), notation, 0).ok()?
}

fn runs(text: &str) -> Vec<Run> {
    let (mut runs, mut run, mut seen) = (Vec::new(), Run::default(), BTreeSet::new());
    for (line, text) in lines(text) {
        let is_heading = text.contains("Performance counter stats");
        let energy = Count::of(line, text, "Joules").filter(|own| own.event.contains("energy-"));
        let count = energy.or_else(|| Count::of(line, text, "ns").filter(Count::is_duration));
        let key = count.as_ref().map(|own| (own.end.clone(), own.place.clone(), own.event.clone()));
        let is_again = key.as_ref().is_some_and(|key| seen.contains(key));
        // With no headings, another run shows by its counting the same again, or by its starting again.
        let end_s = |count: Option<&Count>| seconds(count?.end.as_ref()?);
        let is_earlier = end_s(count.as_ref()).is_some_and(|s| Some(s) < end_s(run.counts.last()));
        if is_heading || is_earlier || (is_again && !run.is_headed) {
            runs.push(std::mem::replace(&mut run, Run { is_headed: is_heading, ..Run::default() }));
            seen.clear();
        } else if is_again {
            continue;
        }
        seen.extend(key);
        match count {
            Some(time) if time.is_duration() => {
                let nanoseconds = Notation::default().count(&time.value).ok();
                run.seconds = nanoseconds.filter(|count| *count < MOST).map(|count| count * 1e-9);
            }
            Some(energy) => run.counts.push(energy),
            None => {
                // With `-r`, the mean is followed by its deviation.
                let elapsed = text.split_once(" seconds time elapsed");
                let mean = elapsed.and_then(|(time, _)| seconds(time.split("+-").next()?));
                run.seconds = mean.or(run.seconds);
            }
        }
    }
    runs.push(run);
    runs
}

impl Count {
    /// That of a line such as `1.000123456  S0  1  80.25 Joules power/energy-pkg/`, if it has this unit.
    fn of(line: u64, text: &str, unit: &str) -> Option<Count> {
        if text.starts_with('{') {
            return Count::of_json(line, &serde_json::from_str(text).ok()?, unit);
        }
        let starts_word = |at: &usize| !text[..*at].ends_with(char::is_alphabetic);
        let at = text.match_indices(unit).map(|(at, _)| at).find(starts_word)?;
        let (before, after) = (&text[..at], &text[at + unit.len()..]);
        let gaps = [before.chars().next_back()?, ' '];
        let event = after.trim_start_matches(gaps).split(gaps).next()?.into();
        let fields = before.split(gaps).filter(|field| !field.is_empty());
        let mut fields = fields.skip_while(|field| *field == "summary").peekable();
        // The time has nine decimals and a point in every locale.
        let end = fields.next_if(|field| field.split_once('.').is_some_and(|(_, d)| d.len() == 9));
        let place = fields.next_if(|field| field.starts_with(char::is_uppercase)).unwrap_or("");
        // All places but a CPU are followed by the number of CPUs in them.
        if !place.is_empty() && !place.starts_with("CPU") {
            fields.next();
        }
        // The separator may be the locale's decimal mark too.
        let value = fields.collect::<Vec<_>>().join(&gaps[0].to_string());
        Some(Count { line, end: end.map(String::from), place: place.into(), event, value })
    }

    fn of_json(line: u64, object: &Value, unit: &str) -> Option<Count> {
        let text = |key: &str| object[key].as_str().map(String::from);
        (object["unit"] == unit).then_some(Count {
            line,
            end: object["interval"].as_f64().map(|seconds| seconds.to_string()),
            place: PLACES.into_iter().find_map(text).unwrap_or_default(),
            event: text("event")?,
            value: text("counter-value")?,
        })
    }

    fn is_duration(&self) -> bool {
        self.event.starts_with(DURATION)
    }

    /// Under the name that its zone has in sysfs.
    fn domain(&self) -> Domain {
        let after = self.event.split_once("energy-").map_or("", |(_, zone)| zone);
        let zone = after.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or(after);
        let (name, part) = match zone {
            "pkg" => ("package", ""),
            "cores" => ("package", "/core"),
            "gpu" => ("package", "/uncore"),
            "ram" => ("package", "/dram"),
            other => (other, ""),
        };
        Domain::rapl(format!("{name} {}", self.place).trim_end().to_owned() + part, zone == "pkg")
    }
}
