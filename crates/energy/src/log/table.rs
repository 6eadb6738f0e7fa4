//! From the lines of a log to its header and its rows.

use rhocast_text::{cell, split_unit};

use super::names::{Name, is_unit};
use super::{LogError, lines};

/// Stands for the runs of spaces in a table whose columns are aligned.
pub(super) const ALIGNED: u8 = b' ';
/// An aligned header is followed by a row of its width within so many lines.
const FIRST_ROW: usize = 4;

pub(super) struct Row {
    /// Its line, or in JSON the line on which its document starts.
    pub line: u64,
    pub cells: Vec<String>,
}

pub(super) struct Table {
    /// For each column, what its name means.
    pub names: Vec<Option<Name>>,
    pub rows: Vec<Row>,
    pub separator: u8,
}

/// A line that names some columns.
pub(super) struct Header {
    pub line: u64,
    names: Vec<Option<Name>>,
    separator: u8,
}

pub(super) fn cells(line: &str, separator: u8) -> Vec<String> {
    if separator != ALIGNED {
        return cell::split(line, separator);
    }
    // One cell may be several words: `200 W`, `power.draw (W)`, `0.3/ 16.0 GB` or `NPS1, SPX, 0`.
    let mut cells: Vec<String> = Vec::new();
    for word in line.trim_start_matches('#').split_whitespace() {
        let is_amount = |last: &str| last.ends_with(|c: char| c.is_ascii_digit()) || last == "N/A";
        let inside = word.strip_prefix(['(', '[']).and_then(|word| word.strip_suffix([')', ']']));
        let goes_on = |last: &str| {
            last.ends_with(['/', ','])
                || inside.is_some_and(is_unit)
                || (is_amount(last) && is_unit(word))
        };
        match cells.last_mut() {
            Some(last) if goes_on(last) => *last += &format!(" {word}"),
            _ => cells.push(word.into()),
        }
    }
    cells
}

/// Whether a cell is an amount, or a stand-in for one.
pub(super) fn is_value(cell: &str) -> bool {
    cell::is_absent(cell) || !split_unit(cell).0.is_empty()
}

impl Header {
    fn new(line: u64, text: &str, separator: u8) -> Header {
        let mut cells = cells(text, separator);
        while cells.pop_if(|name| name.is_empty()).is_some() {}
        Header { line, names: cells.iter().map(|cell| Name::of(cell)).collect(), separator }
    }

    /// With the separator that shows the most names. A row, or a line of JSON, is none.
    pub fn separated((line, text): (u64, &str)) -> Option<Header> {
        if text.starts_with(|c: char| c.is_ascii_digit()) || text.contains("\":") {
            return None;
        }
        let ways = cell::SEPARATORS.map(|separator| Header::new(line, text, separator));
        ways.into_iter().rev().max_by_key(Header::known)
    }

    pub fn known(&self) -> usize {
        self.names.iter().flatten().count()
    }

    fn has_figure(&self) -> bool {
        self.names.iter().flatten().any(Name::is_figure)
    }

    /// Whether a line has as many cells, and a value under a figure's name.
    fn fits(&self, line: &str) -> bool {
        let cells = cells(line, self.separator);
        let mut pairs = self.names.iter().zip(&cells);
        cells.len() == self.names.len()
            && pairs
                .any(|(name, cell)| name.as_ref().is_some_and(Name::is_figure) && is_value(cell))
    }

    /// Whether one of the first lines after it fits.
    fn has_row<'a>(&self, after: impl Iterator<Item = (u64, &'a str)>) -> bool {
        after.take(FIRST_ROW).any(|(_, line)| self.fits(line))
    }
}

/// The table under the first header that names power or energy. A title may have such a word too, so
/// a line with a second name goes first, and one that only spaces divide must be followed by a row.
pub(super) fn with_power(text: &str) -> Result<Option<Table>, LogError> {
    let separated = |line| Header::separated(line).filter(Header::has_figure);
    let aligned = |(line, words): (u64, &str)| {
        let header = Header::new(line, words, ALIGNED);
        (header.has_figure() && header.known() > 1 && !words.contains('|')).then_some(header)
    };
    let header = lines(text)
        .filter_map(separated)
        .find(|header| header.known() > 1)
        .or_else(|| above_row(text, aligned))
        .or_else(|| above_row(text, separated));
    header.map(|header| under(header, text)).transpose()
}

/// The first line that is a `header`, and that a row of its width soon follows.
fn above_row<'a>(
    text: &'a str,
    header: impl Fn((u64, &'a str)) -> Option<Header>,
) -> Option<Header> {
    let mut rest = lines(text);
    loop {
        let found = header(rest.next()?);
        if let Some(header) = found.filter(|header| header.has_row(rest.clone())) {
            return Some(header);
        }
    }
}

fn under(header: Header, text: &str) -> Result<Table, LogError> {
    let Header { line: start, names, separator } = header;
    let mut rows = Vec::new();
    let figure = names.iter().position(|name| name.as_ref().is_some_and(Name::is_figure));
    for (line, text) in lines(text).skip(start as usize) {
        let row = row(line, text, separator);
        let cell = row.as_ref().zip(figure).and_then(|(row, at)| row.cells.get(at));
        let again = match separator {
            _ if cell.is_some_and(|cell| cell.starts_with(|c: char| c.is_ascii_digit())) => None,
            ALIGNED => Some(Header::new(line, text, ALIGNED)).filter(Header::has_figure),
            _ => Header::separated((line, text)),
        };
        match again {
            // A tool that is started again and again writes its header each time.
            Some(again) if again.names == names => {}
            Some(again) if again.known() > 1 && (again.has_figure() || separator != ALIGNED) => {
                let fault = format!("line {line} is a header with other columns than line {start}");
                return Err(LogError(format!("{fault}; split the log there")));
            }
            _ => rows.extend(row),
        }
    }
    Ok(Table { names, rows, separator })
}

/// A line's cells, unless it is blank, a rule, a comment, or a sum of the other rows.
pub(super) fn row(line: u64, text: &str, separator: u8) -> Option<Row> {
    let cells = cells(text, separator);
    // Its label is its first word, after any time.
    let label = cells.iter().find(|cell| cell.starts_with(char::is_alphabetic));
    let is_summary = label.is_some_and(|label| cell::is_summary(label));
    // A spreadsheet's `#REF!` starts no comment.
    let is_comment = text.starts_with('#') && cells.first().is_none_or(|cell| !cell.ends_with('!'));
    let is_rule = !text.contains(char::is_alphanumeric) || text.starts_with("==");
    let is_remark = is_rule || is_comment || is_summary;
    (!is_remark).then_some(Row { line, cells })
}
