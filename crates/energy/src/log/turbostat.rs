//! turbostat: under each header, a row for the whole system, and then one for each CPU.

use rhocast_text::{Notation, cell, split_unit};

use super::intervals::{self, Interval};
use super::table::{self, ALIGNED, Row};
use super::{LogError, amount, lines};
use crate::Warning;
use crate::trace::{Domain, GPU_LOADED, Trace, longest_step_s, median};

/// Each domain, with its columns in watts and in joules. The first is the sum of all packages.
const DOMAINS: [(&str, &str, &str); 5] = [
    ("package", "pkgwatt", "pkg_j"),
    ("package/core", "corwatt", "cor_j"),
    ("package/uncore", "gfxwatt", "gfx_j"),
    ("package/dram", "ramwatt", "ram_j"),
    ("psys", "syswatt", "sys_j"),
];
/// The columns that say which CPU a row is of. In the system's row they have a dash.
const PLACES: [&str; 6] = ["package", "die", "node", "l3", "core", "cpu"];
const TIME: &str = "time_of_day_seconds";
/// The system's power is the sum of the packages', to within this fraction.
const SUM: f64 = 0.05;

/// One header, and what follows it.
struct Block {
    names: Vec<String>,
    separator: u8,
    rows: Vec<Row>,
    /// The time of the command that turbostat ran, which it prints above the header.
    seconds: Option<f64>,
}

/// The system's row of one interval.
struct Summary<'a> {
    block: &'a Block,
    row: &'a Row,
    /// How many CPUs are listed under it.
    cpus: usize,
}

pub(super) fn traces(
    text: &str,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Vec<Trace>>, LogError> {
    let blocks = blocks(text);
    let Some(first) = blocks.first() else { return Ok(None) };
    let cells = blocks.iter().flat_map(|block| &block.rows).flat_map(|row| &row.cells);
    let notation = Notation::of(cells.map(String::as_str)).among(first.separator, []);
    let mut summaries = Vec::new();
    for block in &blocks {
        summaries.extend(block.summaries(notation)?);
    }
    let skipped: Vec<_> = summaries.extract_if(.., |one| !one.is_whole(notation)).collect();
    if summaries.is_empty() {
        let fault = "turbostat has no row for the whole system with a value for PkgWatt or Pkg_J";
        return Err(LogError(format!("{fault}; it reads the counters only as root")));
    }
    warnings.extend(super::skipped(skipped.iter().map(|one| one.row.line)));

    let column = |name| -> Result<Vec<_>, _> {
        summaries.iter().map(|one| one.block.number(one.row, name, notation)).collect()
    };
    let (lengths, busy) = (lengths(&column(TIME)?, warnings), column("busy%")?);
    // Busy% is a mean over all CPUs. Where their number is unknown, it is judged as a GPU's is.
    let cpus = summaries.iter().map(|one| one.cpus).max().filter(|cpus| *cpus > 0);
    let mut traces = Vec::new();
    for (at, (name, watts, joules)) in DOMAINS.into_iter().enumerate() {
        let (watts, joules) = (column(watts)?, column(joules)?);
        let interval = |at: usize| Interval {
            seconds: summaries[at].block.seconds.or(lengths[at]),
            joules: joules[at],
            watts: watts[at],
            load: busy[at].map(|percent| percent / 100.0 * cpus.unwrap_or(1) as f64),
        };
        let intervals = (0..summaries.len()).map(interval);
        let intervals: Vec<_> =
            intervals.filter(|one| one.watts.or(one.joules).is_some()).collect();
        let domain = Domain::rapl(name.into(), at == 0);
        let domain = Domain { loaded: cpus.map_or(GPU_LOADED, |_| domain.loaded), ..domain };
        traces.extend((!intervals.is_empty()).then(|| intervals::trace(domain, &intervals)));
    }
    Ok(Some(traces))
}

fn blocks(text: &str) -> Vec<Block> {
    let (mut blocks, mut seconds) = (Vec::<Block>::new(), None);
    for (line, text) in lines(text) {
        if let Some((names, separator)) = header(text) {
            blocks.push(Block { names, separator, rows: Vec::new(), seconds: seconds.take() });
        } else if let Some(time) = text.trim().strip_suffix(" sec") {
            seconds = amount(time, Notation::default(), line).unwrap_or(None);
        } else if let Some(block) = blocks.last_mut() {
            // The command's own output is mostly words.
            let is_value = |cell: &&String| table::is_value(cell);
            let is_row =
                |row: &Row| 2 * row.cells.iter().filter(is_value).count() > row.cells.len();
            block.rows.extend(table::row(line, text, block.separator).filter(is_row));
        }
    }
    blocks
}

/// The names in a line that has the package's, and what separates them.
fn header(line: &str) -> Option<(Vec<String>, u8)> {
    let (_, watts, joules) = DOMAINS[0];
    // The command that was typed names columns too.
    let line = Some(line.to_lowercase())
        .filter(|line| line.contains("pkg") && !line.contains("turbostat"))?;
    let ways =
        cell::SEPARATORS.into_iter().chain([ALIGNED]).map(|by| (table::cells(&line, by), by));
    let ways = ways.filter(|(names, _)| names.iter().any(|name| name == watts || name == joules));
    // With one column any would do, and a tab splits no number.
    ways.max_by_key(|(names, separator)| (names.len(), *separator == b'\t'))
}

impl Block {
    fn cell<'a>(&self, row: &'a Row, name: &str) -> Option<&'a str> {
        Some(row.cells.get(self.names.iter().position(|known| known == name)?)?)
    }

    fn number(&self, row: &Row, name: &str, notation: Notation) -> Result<Option<f64>, LogError> {
        // After a counter has overflowed, its value has stars.
        let number = self.cell(row, name).map(split_unit).filter(|(_, unit)| !unit.contains('*'));
        number.map_or(Ok(None), |(number, _)| amount(number, notation, row.line))
    }

    fn package(&self, row: &Row, notation: Notation) -> Result<Option<f64>, LogError> {
        let (_, watts, joules) = DOMAINS[0];
        Ok(self.number(row, watts, notation)?.or(self.number(row, joules, notation)?))
    }

    /// The system's rows. With `--Summary` all are, and `--show` may hide the columns that tell.
    fn summaries(&self, notation: Notation) -> Result<Vec<Summary<'_>>, LogError> {
        let summary = |row, cpus| Summary { block: self, row, cpus };
        let place = PLACES.into_iter().find(|name| self.names.iter().any(|known| known == name));
        if let Some(place) = place {
            let (system, cpus): (Vec<_>, Vec<_>) =
                self.rows.iter().partition(|row| self.cell(row, place) == Some("-"));
            let is_listed = self.names.iter().any(|name| name == "cpu");
            let count = if is_listed { cpus.len() / system.len().max(1) } else { 0 };
            return Ok(system.into_iter().map(|row| summary(row, count)).collect());
        }
        let Some((first, rest)) = self.rows.split_first() else { return Ok(Vec::new()) };
        let time = |row| self.number(row, TIME, notation);
        let lists_cpus = match (time(first)?, rest.first().map(time).transpose()?.flatten()) {
            // The system's time is that at which the last CPU was read.
            (Some(system), Some(next)) => next <= system && system - next < 1.0,
            _ => {
                let packages =
                    rest.iter().map(|row| Ok(self.package(row, notation)?.unwrap_or(0.0)));
                let sum = packages.sum::<Result<f64, LogError>>()?;
                self.package(first, notation)?.is_some_and(|all| (sum - all).abs() <= SUM * all)
            }
        };
        let count = if lists_cpus || self.seconds.is_some() { 1 } else { self.rows.len() };
        Ok(self.rows[..count].iter().map(|row| summary(row, 0)).collect())
    }
}

impl Summary<'_> {
    fn is_whole(&self, notation: Notation) -> bool {
        let is_filled = |name: &str| self.block.cell(self.row, name).is_some();
        self.block.names.iter().all(|name| name.is_empty() || is_filled(name))
            && self.block.package(self.row, notation) != Ok(None)
    }
}

/// The length of each interval, from the times at which they end. turbostat keeps its pace, so the
/// first is as long as most are, and so is the first after a pause.
fn lengths(ends: &[Option<f64>], warnings: &mut Vec<Warning>) -> Vec<Option<f64>> {
    let steps: Vec<_> = ends.windows(2).map(|pair| Some(pair[1]? - pair[0]?)).collect();
    let usual = median(steps.iter().flatten().copied().filter(|step| *step > 0.0));
    let longest_s = longest_step_s(usual.unwrap_or(0.0));
    let pauses = steps.iter().flatten().filter(|step| **step > longest_s);
    let paused_s = pauses.map(|step| step - usual.unwrap_or(0.0)).reduce(|a, b| a + b);
    warnings.extend(paused_s.map(|paused_s| Warning::Gap { paused_s }));
    let length =
        |step: Option<f64>| step.filter(|step| 0.0 < *step && *step <= longest_s).or(usual);
    [None].into_iter().chain(steps).map(length).collect()
}
