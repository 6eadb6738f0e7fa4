//! Whose each row of a table is.

use std::collections::{BTreeMap, BTreeSet};

use super::columns::{Column, Columns};
use super::names::Role;
use super::table::Row;
use crate::Warning;

/// The most GPUs that are looked for in a log which names none.
const MOST_UNNAMED: usize = 16;
/// Within a burst, rows are closer than this fraction of the step to the next burst,
const BURST: f64 = 0.5;
/// in this fraction of all bursts.
const MOST_BURSTS: f64 = 0.9;
/// One look at all GPUs of a host has no more rows than this, and takes fewer seconds.
const SNAPSHOT: (usize, f64) = (64, 2.0);
/// Where a device has so many rows, a name that only one row has is a damaged one.
const LONG_LOG: usize = 10;

/// A row, as one device's.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub row: &'a Row,
    pub time_s: Option<f64>,
    pub has_figure: bool,
}

pub(super) struct Device<'a> {
    /// What tells it from the others, such as `gpu 0 on node7`.
    pub name: String,
    pub tile: Option<&'a str>,
    pub entries: Vec<Entry<'a>>,
}

/// A device's cell in each column that identifies it.
type Key<'a> = Vec<Option<&'a str>>;

/// The devices, by all the columns that identify them. A row that names none of them whole is left
/// out, since it would pass for another GPU.
pub(super) fn of<'a>(
    entries: &[Entry<'a>],
    columns: &Columns,
    warnings: &mut Vec<Warning>,
) -> Vec<Device<'a>> {
    let roles = [Role::Index, Role::Host, Role::Unique, Role::Model];
    let identifying = roles.into_iter().flat_map(|role| columns.all(role));
    let identifying: Vec<_> =
        identifying.filter_map(|column| Identity::of(column, entries)).collect();
    let mut groups: BTreeMap<Key, Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        let key = identifying.iter().map(|identity| identity.cell(entry.row)).collect();
        groups.entry(key).or_default().push(*entry);
    }
    let partial = partial_keys(&groups);
    groups.retain(|key, _| !partial.contains(key));
    let longest = groups.values().map(Vec::len).max().unwrap_or(0);
    groups.retain(|_, own| !matches!(own[..], [one] if one.has_figure && longest >= LONG_LOG));
    let is_named = identifying.iter().any(|identity| identity.column.name.is_id());
    let telling = telling(&identifying, &groups);
    let mut devices = Vec::new();
    for (key, entries) in groups {
        let words = telling.iter().filter_map(|at| match identifying[*at].column.name.role {
            Role::Host => Some(format!(" on {}", key[*at]?)),
            _ => Some(format!(" {}", key[*at]?)),
        });
        let words: String = words.collect();
        let unnamed = if is_named { None } else { bursts(&entries) };
        match unnamed {
            Some(count) => {
                let timed = entries.iter().copied().filter(|entry| entry.time_s.is_some());
                let own = |at| timed.clone().skip(at).step_by(count).collect();
                let device =
                    |at| Device { name: format!("gpu {at}{words}"), tile: None, entries: own(at) };
                devices.extend((0..count).map(device));
                warnings.push(Warning::UnnamedDevices { count });
            }
            None => devices.extend(tiles(format!("gpu{words}"), entries, columns)),
        }
    }
    devices
}

/// Each key with some of its cells blanked, in each way that some key has blanks. A key that is among
/// these names only a part of another.
fn partial_keys<'a>(groups: &BTreeMap<Key<'a>, Vec<Entry>>) -> BTreeSet<Key<'a>> {
    let masks: BTreeSet<Vec<bool>> =
        groups.keys().map(|key| key.iter().map(Option::is_some).collect()).collect();
    let masked = |(key, mask): (&Key<'a>, &Vec<bool>)| {
        let part: Key = key.iter().zip(mask).map(|(cell, kept)| cell.filter(|_| *kept)).collect();
        (part != *key).then_some(part)
    };
    groups
        .keys()
        .flat_map(|key| masks.iter().map(move |mask| (key, mask)))
        .filter_map(masked)
        .collect()
}

/// A column whose values, and not only its name, are those of devices.
struct Identity<'a> {
    column: &'a Column,
    /// Whether it holds numbers, among which a word is damage.
    is_numeric: bool,
}

impl<'a> Identity<'a> {
    fn of(column: &'a Column, entries: &[Entry]) -> Option<Identity<'a>> {
        let with_figure = || entries.iter().filter(|entry| entry.has_figure);
        let cells: Vec<&str> = with_figure().filter_map(|entry| column.text(entry.row)).collect();
        let numbers: Vec<u64> = cells.iter().filter_map(|cell| cell.parse().ok()).collect();
        // A table that has been through a data frame may number its rows under `index`.
        let times = || with_figure().filter_map(|entry| entry.time_s);
        let span_s = times().fold(f64::MIN, f64::max) - times().fold(f64::MAX, f64::min);
        let counts_rows = numbers.len() == cells.len()
            && numbers.is_sorted_by(|a, b| a < b)
            && (numbers.len() > SNAPSHOT.0 || (numbers.len() > 2 && span_s >= SNAPSHOT.1));
        let is_index = column.name.role == Role::Index;
        let is_numeric = is_index && 2 * numbers.len() > cells.len();
        (!(cells.is_empty() || (is_index && counts_rows)))
            .then_some(Identity { column, is_numeric })
    }

    fn cell<'r>(&self, row: &'r Row) -> Option<&'r str> {
        self.column.text(row).filter(|cell| !self.is_numeric || cell.parse::<u64>().is_ok())
    }
}

/// The places in a key that a name needs: the first, if it is a GPU's own, and each that tells more devices apart.
fn telling(identifying: &[Identity], groups: &BTreeMap<Key, Vec<Entry>>) -> Vec<usize> {
    let distinct = |places: &[usize]| {
        let parts = groups.keys().map(|key| Vec::from_iter(places.iter().map(|at| key[*at])));
        parts.collect::<BTreeSet<_>>().len()
    };
    let mut places = Vec::new();
    for (at, identity) in identifying.iter().enumerate() {
        let before = distinct(&places);
        places.push(at);
        if distinct(&places) == before && !(at == 0 && identity.column.name.is_id()) {
            places.pop();
        }
    }
    places.sort_by_key(|at| identifying[*at].column.name.role == Role::Host);
    places
}

/// A card's own rows, and those of each of its tiles.
fn tiles<'a>(name: String, entries: Vec<Entry<'a>>, columns: &Columns) -> Vec<Device<'a>> {
    let (column, mut tiles) = (columns.all(Role::Tile).next(), BTreeMap::<_, Vec<_>>::new());
    for entry in entries {
        tiles.entry(column.and_then(|column| column.text(entry.row))).or_default().push(entry);
    }
    tiles.into_iter().map(|(tile, entries)| Device { name: name.clone(), tile, entries }).collect()
}

/// A tool writes the rows of all GPUs at once, and then waits. Returns their number, if it shows.
fn bursts(entries: &[Entry]) -> Option<usize> {
    let timed = || entries.iter().filter_map(|entry| entry.time_s);
    let steps: Vec<f64> = timed().zip(timed().skip(1)).map(|(a, b)| (b - a).abs()).collect();
    let comes_in = |count: &usize| {
        let is_burst = |steps: &&[f64]| {
            let (within, after) = steps.split_at(count - 1);
            within.iter().all(|step| *step < BURST * after[0])
        };
        let bursts = steps.chunks_exact(*count);
        // One long step alone is a pause, unless it parts the log into two equal halves.
        let enough = bursts.len() > 1 || steps.len() + 1 == 2 * count;
        enough
            && bursts.clone().filter(is_burst).count() as f64 >= MOST_BURSTS * bursts.len() as f64
    };
    (2..=MOST_UNNAMED).find(comes_in)
}
