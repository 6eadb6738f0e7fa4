//! Rows with no header, whose columns are told by the units in them, as `--format=csv,noheader`
//! leaves them.

use std::collections::BTreeMap;

use rhocast_text::{Notation, cell, split_unit};

use super::names::Name;
use super::table::{self, Header, Row, Table};
use super::{HOW, LogError, clock, lines};
use crate::Warning;

/// Whether a cell is a number in this unit.
fn has(cell: &str, unit: &str) -> bool {
    let (number, own) = split_unit(cell);
    own == unit && Notation::default().count(number).is_ok()
}

pub(super) fn table(text: &str, warnings: &mut Vec<Warning>) -> Result<Table, LogError> {
    if lines(text).filter_map(Header::separated).any(|header| header.known() > 1) {
        return Err(no_power_column());
    }
    let used = |byte: &u8| text.lines().filter(|line| line.as_bytes().contains(byte)).count();
    let separator = b",;\t".iter().copied().max_by_key(used).unwrap_or(b',');
    let rows: Vec<Row> =
        lines(text).filter_map(|(line, text)| table::row(line, text, separator)).collect();
    let names = names(&rows)?.into_iter().map(Name::of).collect();
    warnings.push(Warning::NoHeader);
    Ok(Table { names, rows, separator })
}

pub(super) fn no_power_column() -> LogError {
    LogError(format!(
        "the log lacks a power column, such as power.draw, socket_power or GPU Power (W); {HOW}"
    ))
}

/// The header that the rows would have.
fn names(rows: &[Row]) -> Result<Vec<&'static str>, LogError> {
    let mut widths = BTreeMap::new();
    for row in rows.iter().filter(|row| row.cells.iter().any(|cell| has(cell, "W"))) {
        *widths.entry(row.cells.len()).or_insert(0) += 1;
    }
    let Some((width, _)) = widths.into_iter().max_by_key(|(_, count)| *count) else {
        return Err(LogError(format!(
            "the log lacks a header that names a power column, and has no values in W; {HOW}"
        )));
    };
    let rows: Vec<&Row> = rows.iter().filter(|row| row.cells.len() == width).collect();
    let column = |at: usize| rows.iter().map(move |row| row.cells[at].as_str());
    let with = |is: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..width).filter(|at| column(*at).any(is)).collect()
    };
    let mut watts = with(&|cell| has(cell, "W"));
    let several = watts.len() > 1;
    // A limit is in whole watts, and a draw is not always.
    let is_whole =
        |cell| Notation::default().count(split_unit(cell).0).map_or(0.0, f64::fract) == 0.0;
    watts.retain(|at| !several || !column(*at).all(is_whole));
    let [power] = watts[..] else {
        return Err(LogError(
            "the log lacks a header, and several of its columns may be the power; put the names of \
             --query-gpu on its first line"
                .into(),
        ));
    };
    let is_id = |cell: &str| cell.starts_with("GPU-") || cell.starts_with("00000000:");
    let counts_round = |at: &usize| {
        let indices = || column(*at).map(|cell| cell.parse::<usize>().ok());
        let count = indices().flatten().max().map_or(0, |most| most.saturating_add(1));
        count > 1 && indices().enumerate().all(|(row, index)| index == Some(row % count))
    };
    // A word that is no value may be a host's or a model's name. A state, such as P0, comes and goes.
    let is_word = |cell: &str| cell.starts_with(char::is_alphabetic) && !cell::is_absent(cell);
    let is_periodic = |at: &usize| {
        let words: Vec<&str> = column(*at).collect();
        let period = words.iter().skip(1).position(|word| *word == words[0]).map(|at| at + 1);
        let recurs =
            |period: usize| period > 1 && words.iter().zip(&words[period..]).all(|(a, b)| a == b);
        words.iter().all(|word| is_word(word)) && period.is_some_and(recurs)
    };
    let mut names = vec![""; width];
    let time = with(&|cell| clock::is_time(cell) && !is_id(cell));
    let mut name = |places: &[usize], name| places.iter().for_each(|at| names[*at] = name);
    name(&Vec::from_iter((0..width).filter(is_periodic)), "name");
    name((0..width).find(counts_round).as_slice(), "index");
    name(&with(&is_id), "uuid");
    name(&time, "timestamp");
    name(with(&|cell| has(cell, "%")).first().copied().as_slice(), "utilization.gpu");
    name(&[power], "power.draw");
    Ok(names)
}
