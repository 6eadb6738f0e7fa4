//! An ensemble as a table of fields by devices.

use rhocast_core::machine::field_row;
use rhocast_core::text::{self, BOLD, COLUMNS};
use rhocast_core::{Error, Options, Result};
use rhocast_machine::{Key, Selection};
use serde::Serialize;

use crate::answer::Answer;

/// A longer value, such as a list, is cut short. `machine NAME PATH` shows it whole.
const CELL_COLUMNS: usize = 24;

#[derive(Serialize)]
struct Shown<'a> {
    devices: Vec<Column<'a>>,
}

#[derive(Serialize)]
struct Column<'a> {
    machine: &'a str,
    count: usize,
    fields: Option<Selection<'a>>,
}

/// ψ of each machine in the ensemble file `file`.
pub fn show(file: &str, path: &str, options: &Options) -> Result<Answer> {
    let ensemble = super::ensemble(&[file.into()], options)?;
    // Members that differ only in their place have one column.
    let mut columns: Vec<(&str, &rhocast_machine::Machine, usize)> = Vec::new();
    for member in &ensemble.members {
        let machine = &ensemble.machines[&member.machine].0;
        match columns
            .iter_mut()
            .find(|(label, own, _)| *label == member.label() && std::ptr::eq(*own, machine))
        {
            Some((.., count)) => *count += member.count,
            None => columns.push((member.label(), machine, member.count)),
        }
    }
    let selections: Vec<_> = columns.iter().map(|(_, machine, _)| machine.psi(path)).collect();
    if let Some(Err(error)) =
        selections.first().filter(|_| selections.iter().all(|own| own.is_err()))
    {
        return Err(Error::input(error));
    }
    let fields = selections.iter().flatten().flat_map(|selection| selection.fields());
    let mut keys: Vec<Key> = fields
        .filter(|(_, field)| field.is_some() || Key::at(path).is_some())
        .map(|(key, _)| key)
        .collect();
    keys.sort();
    keys.dedup();

    let cell = |machine: &rhocast_machine::Machine, key: Key| {
        let [_, value, ..] = field_row(key, machine.get(key));
        match value.char_indices().nth(CELL_COLUMNS - 1) {
            Some((end, _)) if text::width(&value) > CELL_COLUMNS => format!("{}…", &value[..end]),
            _ => value,
        }
    };
    let names: Vec<String> = [String::new(), "count".into()]
        .into_iter()
        .chain(keys.iter().map(|key| key.path()))
        .collect();
    let column =
        |(label, machine, count): &(&str, &rhocast_machine::Machine, usize)| -> Vec<String> {
            let heading = [format!("{BOLD}{label}{BOLD:#}"), count.to_string()];
            heading.into_iter().chain(keys.iter().map(|key| cell(machine, *key))).collect()
        };
    let text = pages(&names, &columns.iter().map(column).collect::<Vec<_>>()).join("\n");
    let devices = columns.into_iter().zip(selections);
    let devices =
        devices.map(|((machine, _, count), own)| Column { machine, count, fields: own.ok() });
    Ok(Answer::new(text, Shown { devices: devices.collect() }))
}

/// Tables of as many columns as fit beside `names`.
fn pages(names: &[String], mut columns: &[Vec<String>]) -> Vec<String> {
    let width =
        |cells: &[String]| cells.iter().map(|cell| text::width(cell) + 2).max().unwrap_or(0);
    let mut pages = Vec::new();
    while !columns.is_empty() {
        let ends =
            columns.iter().scan(width(names), |end, cells| (*end += width(cells), Some(*end)).1);
        let page;
        (page, columns) =
            columns.split_at(ends.take_while(|end| *end <= COLUMNS + 2).count().max(1));
        let row = |(at, name): (usize, &String)| -> Vec<String> {
            std::iter::once(name).chain(page.iter().map(|cells| &cells[at])).cloned().collect()
        };
        pages.push(text::table("", &names.iter().enumerate().map(row).collect::<Vec<_>>()));
    }
    pages
}
