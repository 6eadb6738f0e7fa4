//! From a table to a trace for each GPU in it.

use std::collections::BTreeSet;

use super::clock::Clock;
use super::columns::{Column, Columns, NO_POWER_W};
use super::devices::{self, Device, Entry};
use super::names::Role;
use super::table::{Row, Table};
use super::{LogError, headless};
use crate::Warning;
use crate::trace::{Domain, Sample, Trace};

pub(super) fn traces(table: &Table, warnings: &mut Vec<Warning>) -> Result<Vec<Trace>, LogError> {
    let width = table.names.len();
    let is_whole =
        |row: &&Row| row.cells.get(width..).is_some_and(|rest| rest.iter().all(String::is_empty));
    let rows: Vec<&Row> = table.rows.iter().filter(is_whole).collect();
    let groups = Columns::of(table, &rows);
    let Some(figure) = groups[0].figures().next() else { return Err(headless::no_power_column()) };
    let (mut found, mut unnamed) = (Vec::new(), Vec::new());
    for columns in &groups {
        let devices = devices::of(&entries(&rows, columns)?, columns, &mut unnamed);
        found.extend(devices.into_iter().map(|device| (device, columns)));
    }
    found.sort_by_cached_key(|(device, _)| (device.name.len(), device.name.clone(), device.tile));
    let cards = found.iter().filter(|(device, _)| device.tile.is_none());
    let cards: BTreeSet<String> = cards.map(|(device, _)| device.name.clone()).collect();

    let (mut traces, mut used, mut back) = (Vec::new(), BTreeSet::new(), None);
    for (Device { name: card, tile, mut entries }, columns) in found {
        let mut timed = entries.iter().filter_map(|entry| Some((entry.time_s?, entry.row.line)));
        let mut last = f64::NEG_INFINITY;
        back = back.or(timed.find(|(time, _)| *time < std::mem::replace(&mut last, *time)));
        entries.sort_by(|a, b| a.time_s.unwrap_or(0.0).total_cmp(&b.time_s.unwrap_or(0.0)));
        let (limit_w, samples) = samples(&entries, columns, &mut used)?;
        let has_card = tile.is_some() && cards.contains(&card);
        let name = tile.map_or(card.clone(), |tile| format!("{card}/tile {tile}"));
        let domain = Domain { beside: has_card.then_some(card), ..Domain::gpu(name, limit_w) };
        // A device that never has a figure stays, so that the total is known to lack it.
        traces.push(Trace { domain, samples, recorded: true });
    }
    if used.is_empty() {
        return Err(no_figure(rows.first().copied().or(table.rows.first()), figure, width));
    }
    // Rows are told apart by their addresses, since those of one JSON document have one line.
    let unused = table.rows.iter().filter(|row| !used.contains(&std::ptr::from_ref(*row)));
    warnings.extend(super::skipped(unused.map(|row| row.line)));
    warnings.extend(unnamed);
    warnings.extend(back.map(|(_, line)| Warning::OutOfOrder { line }));
    Ok(traces)
}

/// The rows with their times. One with no figure and no time may be anything, such as a message.
fn entries<'a>(rows: &[&'a Row], columns: &Columns) -> Result<Vec<Entry<'a>>, LogError> {
    let cells = |column: &Column| Vec::from_iter(rows.iter().filter_map(|row| column.text(row)));
    let clock = |column: &Column| Clock::new(&cells(column), column.notation, column.name.factor);
    let readable = |column: &&Column| {
        let mut clock = clock(column);
        cells(column).into_iter().filter(|cell| clock.seconds(cell).is_ok()).count()
    };
    let mut times: Vec<&Column> = columns.all(Role::Time).collect();
    if times.len() > 1 {
        times.sort_by_cached_key(|column| std::cmp::Reverse(readable(column)));
    }
    let mut time = times.first().map(|column| (column, clock(column)));
    let mut entries = Vec::new();
    for &row in rows {
        let has_figure = columns.figures().any(|column| column.amount(row) != Ok(None));
        let time_s =
            time.as_mut().and_then(|(column, clock)| Some(clock.seconds(column.text(row)?)));
        match time_s.transpose() {
            Ok(time_s) if has_figure || time_s.is_some() || time.is_none() => {
                entries.push(Entry { row, time_s, has_figure });
            }
            Err(fault) if has_figure => return Err(LogError::at(row.line, fault)),
            _ => {}
        }
    }
    Ok(entries)
}

/// One device's highest power limit, and its samples. The rows that gave one are added to `used`.
fn samples(
    entries: &[Entry],
    columns: &Columns,
    used: &mut BTreeSet<*const Row>,
) -> Result<(Option<f64>, Vec<Sample>), LogError> {
    let rows: Vec<&Row> = entries.iter().map(|entry| entry.row).collect();
    let values = |role| columns.best(role, &rows);
    let limit_w = values(Role::Limit)?.into_iter().flatten().reduce(f64::max);
    let (powers, counters, loads) =
        (values(Role::Power)?, values(Role::Counter)?, values(Role::Load)?);
    let mut samples = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        // Where there is a limit, the guard against glitches names such a power.
        let power_w = powers[at].filter(|watts| *watts < NO_POWER_W || limit_w.is_some());
        if power_w.or(counters[at]).is_some() {
            let (time_s, counter_j, load) = (entry.time_s, counters[at], loads[at]);
            samples.push(Sample { time_s, counter_j, power_w, load, is_suspended: false });
            used.insert(entry.row);
        }
    }
    Ok((limit_w, samples))
}

fn no_figure(first: Option<&Row>, figure: &Column, width: usize) -> LogError {
    LogError(match first {
        None => "the log has a header, but no rows".into(),
        Some(Row { line, cells }) if cells.len() != width => format!(
            "no row can be read: line {line} has {} cells, and the header has {width}",
            cells.len()
        ),
        Some(Row { line, cells }) => format!(
            "the log lacks power: no row has a value for it, and line {line} has `{}`; the device \
             or its driver does not report any",
            cells[figure.at]
        ),
    })
}
