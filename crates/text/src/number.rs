//! Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5` or `1'234.5`.
//!
//! `1,500` alone may be either of two numbers, so a [`Notation`] is found for a whole column.

use std::borrow::Cow;

/// The marks that may start a fraction. Whichever does not may group digits.
const MARKS: [char; 2] = ['.', ','];
/// What groups digits in any notation.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// For each of [`MARKS`], whether some number shows that it is the decimal one.
type Shown = [bool; 2];

/// How the numbers of one column are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notation {
    column: Shown,
    table: Shown,
    /// Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    has_semicolons: bool,
}

/// Why a cell has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// It is something else.
    #[error("`{0}` is not a number")]
    Invalid(String),
    /// Its one mark may group thousands or start a fraction, and its column does not show which.
    #[error(
        "`{text}` is ambiguous; write {whole} if its mark groups thousands, or {text}0 if it starts \
         a fraction",
        text = .0,
        whole = .0.replace(MARKS, "")
    )]
    Ambiguous(String),
}

impl Notation {
    /// That of a column which stands alone. Its cells may have units.
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a str>) -> Notation {
        let mut column = Shown::default();
        for cell in cells {
            match readings(split_unit(cell).0) {
                [Some(_), None] => column[0] = true,
                [None, Some(_)] => column[1] = true,
                _ => {}
            }
        }
        Notation { column, ..Notation::default() }
    }

    /// The same column in a table with this separator, and with these columns of numbers.
    pub fn among(self, separator: u8, columns: impl IntoIterator<Item = Notation>) -> Notation {
        let join = |all: Shown, one: Notation| [0, 1].map(|mark| all[mark] || one.column[mark]);
        let table = columns.into_iter().fold(self.table, join);
        Notation { table, has_semicolons: separator == b';', ..self }
    }

    /// The value of a number in this column.
    ///
    /// A mark that could be either is what the column shows it to be. If the column shows nothing,
    /// the table and its separator decide. Either is enough to make it a decimal mark, but it takes
    /// both to make it group thousands.
    pub fn read(self, text: &str) -> Result<f64, NumberError> {
        let values = match readings(text) {
            [None, None] => return Err(NumberError::Invalid(text.into())),
            [Some(a), Some(b)] if a != b => [a, b],
            [Some(value), _] | [_, Some(value)] => return Ok(value),
        };
        let (own, usual) = (usize::from(text.contains(',')), usize::from(self.has_semicolons));
        let only = |shown: Shown| (shown[0] != shown[1]).then_some(usize::from(shown[1]));
        let decimal = match (self.column, self.table) {
            ([false, false], [false, false]) => Some(usual).filter(|usual| *usual == own),
            ([false, false], table) => only(table).filter(|mark| [own, usual].contains(mark)),
            (column, _) => only(column),
        };
        decimal.map(|mark| values[mark]).ok_or_else(|| NumberError::Ambiguous(text.into()))
    }

    /// The value of a number that counts something, in which `4,096` and `4.096` are the same.
    pub fn count(self, text: &str) -> Result<f64, NumberError> {
        let read = self.read(text);
        if read.as_ref().is_ok_and(|value| value.fract() == 0.0) {
            return read;
        }
        match readings(text) {
            [Some(a), Some(b)] => Ok(a.max(b)),
            _ => read,
        }
    }
}

/// `300.00 W` as `300.00` and `W`.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let end = cell.rfind(|c: char| c.is_ascii_digit()).map_or(0, |at| at + 1);
    let (number, unit) = cell.split_at(end);
    (number.trim(), unit.trim_start_matches('.').trim())
}

/// The value with each of [`MARKS`] as the decimal one, where the text is well formed so.
fn readings(text: &str) -> [Option<f64>; 2] {
    [0, 1].map(|mark| reading(text, mark))
}

fn reading(text: &str, mark: usize) -> Option<f64> {
    let (sign, digits) = match text.strip_prefix(['-', '−']) {
        Some(digits) => (-1.0, digits),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, rest) = digits.split_once(MARKS[mark]).unwrap_or((digits, ""));
    let is_break = |c: char| c == MARKS[1 - mark] || GAPS.contains(&c);
    let plain = match whole.contains(is_break) {
        false if MARKS[mark] == '.' => Cow::from(digits),
        true if !is_grouped(&whole.split(is_break).collect::<Vec<_>>()) => return None,
        _ => Cow::from(whole.replace(is_break, "") + if rest.is_empty() { "" } else { "." } + rest),
    };
    let is_number = plain.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    plain.parse().ok().filter(|value: &f64| is_number && value.is_finite()).map(|size| sign * size)
}

/// Thousands, or the pairs that India has before the last three digits.
fn is_grouped(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return false };
    let is_digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
    let are_of = |size: usize| first.len() <= size && middle.iter().all(|g| g.len() == size);
    let leads = first.starts_with(|c| c != '0');
    groups.iter().all(is_digits) && leads && last.len() == 3 && (are_of(3) || are_of(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_shows_its_notation_reads_alike_in_any_column() {
        let large = ["1234567.5", "1,234,567.5", "1.234.567,5", "1 234 567,5", "12,34,567.5"];
        let small = ["0.125", "0,125", ".125", "+1.25e-1", "1,25E-01"];
        for notation in [Notation::default(), Notation::of(["1,5"]), Notation::of(["1.5"])] {
            assert_eq!(large.map(|text| notation.read(text).unwrap()), [1234567.5; 5]);
            assert_eq!(small.map(|text| notation.read(text).unwrap()), [0.125; 5]);
            assert_eq!(notation.read("1.500e3"), Ok(1500.0));
            assert_eq!(notation.read("−1'500"), Ok(-1500.0));
            for text in ["", "nan", "inf", "1e999", "1,2,3", "1 5", "1.5.", "--1", "1,5.5", "0x10"]
            {
                assert_eq!(notation.read(text), Err(NumberError::Invalid(text.into())));
            }
        }
    }

    #[test]
    fn one_mark_before_three_digits_is_what_the_column_and_the_table_show() {
        let (fraction, whole) = (Some(1.5), Some(1500.0));
        // The rest of the column, another column, the separator, and then `1.500` and `1,500`.
        for (column, other, separator, wanted) in [
            (&["2.5 W"][..], "2,5", b';', [fraction, whole]),
            (&["1.000,25"], "2.5", b',', [whole, fraction]),
            (&["2.5", "2,5"], "7", b',', [None, None]),
            (&["7"], "7", b',', [fraction, None]),
            (&["7"], "7", b';', [None, fraction]),
            (&["7"], "2.5", b',', [fraction, whole]),
            (&["7"], "2.5", b';', [fraction, None]),
            (&["7"], "2,5", b';', [whole, fraction]),
            (&["7"], "2,5", b'\t', [None, fraction]),
        ] {
            let notation =
                Notation::of(column.iter().copied()).among(separator, [Notation::of([other])]);
            let read = ["1.500", "1,500"].map(|text| notation.read(text).ok());
            assert_eq!(read, wanted, "{column:?} {other} {separator}");
        }
        let message = Notation::default().read("1,500").unwrap_err().to_string();
        assert!(message.contains("write 1500 if") && message.contains("or 1,5000 if"), "{message}");
    }

    #[test]
    fn a_count_has_no_fraction() {
        let plain = Notation::default();
        let counts = ["4,096", "4.096", "4 096", "4096.000", "4.096e3"];
        assert_eq!(counts.map(|text| plain.count(text).unwrap()), [4096.0; 5]);
        assert_eq!(["1,000", "8.000"].map(|text| plain.count(text).unwrap()), [1000.0, 8.0]);
        assert_eq!(Notation::of(["2,5"]).count("8.000"), Ok(8000.0));
    }
}
