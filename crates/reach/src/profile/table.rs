//! The CSV of ncu and of rocprof: a row for each metric, or a column for each.

use std::collections::HashMap;

use rhocast_text::{Notation, cell};

use super::launch::{Launch, volume};
use super::{advice, rocprof};

/// The names that rocprof had for its columns before version 3.
const ALIASES: [(&str, &str); 4] = [
    ("kernelname", "kernel name"),
    ("pid", "process id"),
    ("beginns", "start timestamp"),
    ("endns", "end timestamp"),
];

/// The launches, if some line is the header of such a table.
pub fn launches(lines: &[&str]) -> Option<Vec<Launch>> {
    let (start, delimiter, header) = lines.iter().enumerate().find_map(|(at, line)| {
        let (delimiter, header) = header(line)?;
        Some((at, delimiter, header))
    })?;
    let mut table = Table { header, ..Table::default() };
    // One line at a time, so that a stray quote in the program's own output spoils only its line.
    for line in &lines[start + 1..] {
        match self::header(line) {
            // Another run has been added to the file.
            Some((_, header)) => {
                table = Table { header, launches: table.launches, ..Table::default() };
            }
            None => table.row(&cell::split(line, delimiter)),
        }
    }
    Some(table.launches)
}

/// The names of the columns, in lower case. Those that are no metric's have spaces between words.
fn header(line: &str) -> Option<(u8, Vec<String>)> {
    let line = line.to_ascii_lowercase();
    ["kernel name", "kernel_name", "kernelname"].iter().find(|name| line.contains(*name))?;
    let plain = |name: String| {
        let name = if is_metric(&name) { name } else { name.replace('_', " ") };
        ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| (*own).into())
    };
    cell::SEPARATORS.into_iter().find_map(|delimiter| {
        let names: Vec<String> = cell::split(&line, delimiter).into_iter().map(plain).collect();
        let is_header = names.iter().any(|name| name == "kernel name")
            && names.iter().any(|name| is_telling(name));
        is_header.then_some((delimiter, names))
    })
}

fn is_metric(column: &str) -> bool {
    column.contains("__") || rocprof::is_counter(column)
}

/// Its trace of the launches has times, and no counter.
fn is_rocprofs(column: &str) -> bool {
    ["counter name", "end timestamp"].contains(&column) || rocprof::is_counter(column)
}

/// Whether only a profile has it.
fn is_telling(column: &str) -> bool {
    column == "metric name" || is_metric(column) || is_rocprofs(column)
}

#[derive(Default)]
struct Table {
    header: Vec<String>,
    /// The raw page gives them in its second row.
    units: Vec<String>,
    /// By process and number, the place in `launches` of each name that has them.
    places: HashMap<[String; 2], HashMap<String, usize>>,
    launches: Vec<Launch>,
}

impl Table {
    fn row(&mut self, row: &[String]) {
        let cell = |name: &str| {
            let at = self.header.iter().position(|column| column == name);
            at.and_then(|at| row.get(at)).map_or("", String::as_str)
        };
        // The program's own lines end before the metrics start.
        if !self.header.iter().take(row.len()).any(|column| is_telling(column)) {
            return;
        }
        let name = cell("kernel name");
        if name.is_empty() {
            if self.units.is_empty() && row.iter().any(|cell| !cell.is_empty()) {
                self.units = row.to_vec();
            }
            return;
        }
        let number = ["id", "dispatch id", "index", "correlation id"].map(cell).join(" ");
        let is_numbered = !number.trim().is_empty();
        let names = self.places.entry([cell("process id").into(), number]).or_default();
        let is_taken = is_numbered && !names.is_empty();
        let place = *names.entry(name.into()).or_insert_with(|| {
            let mut launch = Launch::named(name);
            launch.doubt = is_taken
                .then(|| "has the number of a launch with another name, and was kept apart".into());
            (launch.blocks, launch.block_threads) =
                (volume(cell("grid size")), volume(cell("block size")));
            launch.set_capability(cell("cc"));
            let moment = |name| Notation::default().count(cell(name)).ok();
            if let Some((start, end)) = moment("start timestamp").zip(moment("end timestamp")) {
                launch.add("duration", "ns", &(end - start).round().to_string());
            }
            launch.is_amd = self.header.iter().any(|column| is_rocprofs(column));
            self.launches.push(launch);
            self.launches.len() - 1
        });
        let launch = &mut self.launches[place];
        // A summary of each kernel's launches has their mean.
        let value = if cell("average").is_empty() { cell("metric value") } else { cell("average") };
        launch.add(cell("metric name"), cell("metric unit"), value);
        let (counter, count) = (cell("counter name"), cell("counter value"));
        if !counter.is_empty() && Notation::default().count(count).is_err() {
            launch.doubt = Some(format!("has no number for {counter}, which was left out"));
        }
        launch.add(counter, "", count);
        advice::add(launch, cell("rule description"));
        for (at, (column, value)) in self.header.iter().zip(row).enumerate() {
            if is_metric(column) {
                launch.add(column, self.units.get(at).map_or("", String::as_str), value);
            }
        }
    }
}
