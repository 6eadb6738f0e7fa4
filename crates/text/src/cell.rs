//! The cells of a table.

/// The characters that may separate cells.
pub const SEPARATORS: [u8; 4] = *b",;\t|";

/// What tools and spreadsheets write for a value that they lack.
const ABSENT: [&str; 10] = ["", "-", "--", "n/a", "#n/a", "na", "nan", "null", "none", "err!"];
/// What a row is labelled with that sums up the others.
const SUMMARIES: [&str; 10] =
    ["total", "totals", "subtotal", "sum", "mean", "average", "avg", "median", "min", "max"];

/// The cells of one line, trimmed. A table that shares its file with a program's output is split
/// line by line, so that a stray quote there swallows nothing.
pub fn split(line: &str, separator: u8) -> Vec<String> {
    // A `csv::Reader` for each line would build its automaton anew, which takes far longer than this.
    enum At {
        Start,
        Plain,
        Quoted,
        AfterQuote,
    }
    let (mut cells, mut cell, mut at) = (Vec::new(), String::new(), At::Start);
    let tidy = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
    for c in line.trim_start_matches('\u{feff}').chars() {
        at = match (at, c) {
            (At::Start, '"') => At::Quoted,
            (At::Quoted, '"') => At::AfterQuote,
            (At::Quoted, _) | (At::AfterQuote, '"') => {
                cell.push(c);
                At::Quoted
            }
            _ if c == char::from(separator) => {
                cells.push(tidy(&cell));
                cell.clear();
                At::Start
            }
            _ => {
                cell.push(c);
                At::Plain
            }
        };
    }
    cells.push(tidy(&cell));
    cells
}

/// Whether it stands for no value, as `N/A` and nvidia-smi's `[Not Supported]` do.
pub fn is_absent(cell: &str) -> bool {
    ABSENT.iter().any(|word| word.eq_ignore_ascii_case(cell))
        || (cell.starts_with('[') && cell.ends_with(']'))
}

/// Whether it labels a row that sums up the others, as `Total:` and `Grand total` do.
pub fn is_summary(cell: &str) -> bool {
    let label = cell.trim_matches(|c: char| !c.is_alphanumeric());
    let last = label.rsplit(' ').next().filter(|word| word.eq_ignore_ascii_case("total"));
    last.is_some() || SUMMARIES.iter().any(|word| word.eq_ignore_ascii_case(label))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_splits_as_the_csv_crate_reads_it() {
        for line in [r#""a,b",,c,"#, r#""say ""x"", y",1"#, r#"a"b,"c"d"e,f"#, r#"a,"b,c"#] {
            let mut reader =
                csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes());
            let record = reader.records().next().unwrap().unwrap();
            assert_eq!(super::split(line, b','), Vec::from_iter(&record), "{line}");
        }
    }
}
