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
    let tidy = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
    if !line.contains('"') {
        return line.split(char::from(separator)).map(tidy).collect();
    }
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).buffer_capacity(line.len());
    let record = builder.from_reader(line.as_bytes()).into_records().flatten().next();
    record.iter().flatten().map(tidy).collect()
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
