//! The sizes in a row of timings. A time means nothing without them, so none has a default.

use rhocast_text::cell;
use rhocast_text::csv::{Cell, Row};

use crate::kernel::STRUCTURAL;
use crate::{Error, Kernel, Result, text};

/// Whole numbers up to this one are exact as floats.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Each size and run-time integer of the kernel, from the column `sizes` or from a column of its own.
pub(super) fn of(row: &Row, kernel: &Kernel) -> Result<Vec<(String, i64)>> {
    let names: Vec<&str> = kernel.sizes().chain(kernel.integers()).collect();
    let mut sizes = listed(row.get("sizes").unwrap_or(""), &names)?;
    for (at, column) in row.columns().enumerate() {
        let cell = row.at(at).filter(|cell| !cell::is_absent(cell.text));
        let name = meant(column, &names);
        // Beside a column `N`, a column `n` is something else, such as a number of samples.
        let name = name.filter(|name| *name == column || row.columns().all(|other| other != *name));
        let Some((name, cell)) = name.zip(cell) else { continue };
        let value = count(cell).map_err(|error| error.at(column));
        match sizes.iter().find(|(known, _)| known == name) {
            None => sizes.push((name.into(), value?)),
            Some((_, first)) if column == name && value? != *first => {
                return Err(Error::input(format!("the row gives two values for {name}")));
            }
            Some(_) => {}
        }
    }
    // A name that the kernel lacks is the better message, and deriving it gives that.
    let is_known = sizes.iter().all(|(name, _)| names.contains(&name.as_str()));
    let is_missing = |name: &&str| {
        sizes.iter().all(|(given, _)| given != name) && !was_left_out(row, kernel, name)
    };
    match names.iter().copied().filter(is_missing).collect::<Vec<_>>() {
        missing if is_known && !missing.is_empty() => {
            Err(Error::input(format!("the row does not give {}", text::list(&missing)))
                .hint(format!("write {}=… under `sizes`, or give each size a column", missing[0])))
        }
        _ => Ok(sizes),
    }
}

/// The tables that 0.1.0 wrote, which have the column `predicted_s`, name only the sizes that were
/// drawn. Those cases ran with the defaults of the others.
fn was_left_out(row: &Row, kernel: &Kernel, name: &str) -> bool {
    let is_drawn = |(size, default): (&str, Option<i64>)| {
        size == name && default.is_none_or(|value| value > STRUCTURAL)
    };
    row.get("predicted_s").is_some() && !kernel.defaults().any(is_drawn)
}

/// The one of `names` that is written so, in any letter case that leaves no doubt.
fn meant<'a>(written: &str, names: &[&'a str]) -> Option<&'a str> {
    let alike = names.iter().copied().filter(|name| name.eq_ignore_ascii_case(written));
    match alike.collect::<Vec<_>>()[..] {
        [name] => Some(name),
        ref several => several.iter().copied().find(|name| *name == written),
    }
}

/// Words such as `M=512`.
fn listed(cell: &str, names: &[&str]) -> Result<Vec<(String, i64)>> {
    let cell = cell.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let words = cell.split(|c: char| c.is_whitespace() || ",;".contains(c));
    let size = |word: &str| match word.split_once('=') {
        Some((name, value)) => {
            let value = rhocast_machine::parse_count(value).map_err(Error::input)?;
            Ok((meant(name, names).unwrap_or(name).to_owned(), value))
        }
        None => Err(Error::input(format!("`{word}` among the sizes is not NAME=VALUE"))),
    };
    words.filter(|word| !word.is_empty()).map(size).collect()
}

/// A whole number as a spreadsheet writes it, or else as the command line takes it, such as `4Ki`.
pub(super) fn count(Cell { text, notation }: Cell) -> Result<i64> {
    match notation.count(text) {
        Ok(value @ 0.0..EXACT) if value.fract() == 0.0 => Ok(value as i64),
        _ => rhocast_machine::parse_count(text).map_err(Error::input),
    }
}
