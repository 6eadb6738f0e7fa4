//! Tables as CSV, which spreadsheets open too.

use std::rc::Rc;

use ::csv::StringRecord;

use crate::{Notation, cell};

/// What a spreadsheet takes for the start of a formula.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The header is among so many first lines.
const TITLE_LINES: usize = 50;

/// One row, by the names of the columns.
pub struct Row {
    /// Where it starts in the file.
    pub line: u64,
    header: Rc<Header>,
    cells: StringRecord,
}

struct Header {
    /// As they were written, and plain: `Time (s)` is `time_s`.
    names: StringRecord,
    plain: Vec<String>,
    delimiter: u8,
    /// How each column writes its numbers.
    notations: Vec<Notation>,
}

/// A cell that is not empty, and how its column writes numbers.
pub struct Cell<'a> {
    /// As it was written.
    pub text: &'a str,
    /// That of its column.
    pub notation: Notation,
}

impl Row {
    /// The names of the columns, as they were written.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.header.names.iter()
    }

    /// The text of a cell, by its column's plain name, unless it is empty or has no column.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cell(column).map(|cell| cell.text)
    }

    /// The same with its notation.
    pub fn cell(&self, column: &str) -> Option<Cell<'_>> {
        self.at(self.header.find(&[column])?)
    }

    /// The same by the column's position.
    pub fn at(&self, column: usize) -> Option<Cell<'_>> {
        let cell = self.cells.get(column)?;
        let unguarded = cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA));
        let text = Some(unguarded.unwrap_or(cell)).filter(|cell| !cell.is_empty())?;
        Some(Cell { text, notation: self.header.notations[column] })
    }

    /// Its first cell that is not empty.
    pub fn label(&self) -> &str {
        self.cells.iter().find(|cell| !cell.is_empty()).unwrap_or_default()
    }
}

/// `Time (s)` as `time_s`.
fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = ::csv::Result<StringRecord>> {
    let mut builder = ::csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).trim(::csv::Trim::All).flexible(true);
    builder.from_reader(text.as_bytes()).into_records()
}

impl Header {
    fn new(line: &str, delimiter: u8) -> Header {
        let names = records(line, delimiter).flatten().next().unwrap_or_default();
        Header { plain: names.iter().map(plain).collect(), names, delimiter, notations: Vec::new() }
    }

    /// Learns the notations. The columns of `amounts` speak for those that do not show their own.
    fn learn(&mut self, rows: &[(u64, StringRecord)], amounts: &[&str]) {
        let column = |at| Notation::of(rows.iter().filter_map(|(_, cells)| cells.get(at)));
        let own: Vec<Notation> = (0..self.names.len()).map(column).collect();
        let others = amounts.iter().filter_map(|name| Some(own[self.find(&[name])?]));
        let notations = own.iter().map(|own| own.among(self.delimiter, others.clone()));
        self.notations = notations.collect();
    }

    /// The position of the first column that has one of these names.
    fn find(&self, names: &[&str]) -> Option<usize> {
        self.plain.iter().position(|name| names.contains(&name.as_str()))
    }
}

/// The rows of a table. Its header is the first line with a column for each
/// list of `required` names. Blank rows, comments and the header again do not count. The columns of
/// `amounts` hold numbers with fractions.
pub fn read(text: &str, required: &[&[&str]], amounts: &[&str]) -> Result<Vec<Row>, String> {
    let lines: Vec<&str> = text.split('\n').collect();
    let headers = lines.iter().take(TITLE_LINES).enumerate().flat_map(|(at, line)| {
        cell::SEPARATORS.map(|delimiter| (at, Header::new(line, delimiter)))
    });
    let lacks =
        |header: &Header| required.iter().filter(|names| header.find(names).is_none()).count();
    let (above, mut header) =
        headers.min_by_key(|(_, header)| lacks(header)).expect("there is a line");
    let column = |names: &&[&str]| {
        header.find(names).ok_or_else(|| format!("it has no column `{}`", names[0]))
    };
    let needed = required.iter().map(column).collect::<Result<Vec<_>, _>>()?.into_iter().max();
    // What is left out stays as blank rows, so that the others keep their numbers.
    let kept = |(at, line): (usize, &&str)| {
        if at <= above || line.is_empty() || line.starts_with('#') {
            " \n".into()
        } else {
            format!("{line}\n")
        }
    };
    let body: String = lines.iter().enumerate().map(kept).collect();
    let mut rows = Vec::new();
    for cells in records(&body, header.delimiter) {
        let cells = cells.map_err(|why| why.to_string())?;
        let line = cells.position().map_or(0, ::csv::Position::line);
        let filled = (0..cells.len()).rfind(|at| !cells[*at].is_empty()).map_or(0, |last| last + 1);
        if filled == 0 || cells.iter().zip(&header.plain).all(|(cell, name)| plain(cell) == *name) {
            continue;
        } else if filled > header.names.len() || Some(cells.len()) <= needed {
            let [has, wanted] = [&cells, &header.names].map(|row| crate::count(row.len(), "cell"));
            return Err(format!("line {line} has {has}, and the header has {wanted}"));
        }
        rows.push((line, cells));
    }
    header.learn(&rows, amounts);
    let header = Rc::new(header);
    let row = |(line, cells)| Row { line, header: header.clone(), cells };
    Ok(rows.into_iter().map(row).collect())
}

/// A cell of the user's text, which no spreadsheet will run.
pub fn text(cell: &str) -> String {
    if cell.starts_with(FORMULA) { format!("'{cell}") } else { cell.into() }
}

/// A table whose rows are as long as its header.
pub fn write(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    for row in std::iter::once(header).chain(rows) {
        writer.write_record(row).expect("the rows are alike, and go to memory");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("they go to memory")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreadsheets_may_save_other_delimiters_and_blank_rows() {
        for delimiter in [",", ";", "\t"] {
            let rows =
                read(&"x|y\n1|\"a,b\"\n  \n|\n2|c\n".replace('|', delimiter), &[&["y"]], &[])
                    .unwrap();
            let cells: Vec<_> = rows.iter().map(|row| (row.line, row.get("y").unwrap())).collect();
            assert_eq!(cells, [(2, "a,b"), (5, "c")]);
        }
    }

    #[test]
    fn text_is_no_formula_and_reads_back_as_it_was() {
        let cells = ["=1+1", "->", "a,b", "'quoted"];
        let table = write(vec!["x".into()], cells.iter().map(|cell| vec![text(cell)]));
        assert_eq!(table, "x\n'=1+1\n'->\n\"a,b\"\n'quoted\n");
        let rows = read(&table, &[&["x"]], &[]).unwrap();
        assert!(rows.iter().map(|row| row.get("x").unwrap()).eq(cells));
    }
}
