//! A size that takes several values, and the cliffs between them.

use crate::{Error, Prediction, Result};

/// The most rows of a sweep.
pub const MOST_ROWS: usize = 1000;
/// Sizes in each doubling, by default. One is the power of two, where caches conflict most.
const PER_OCTAVE: i64 = 4;
/// A row is a cliff if its time for each unit of work is this many times that of the row before,
const TIME_CLIFF: f64 = 1.25;
/// or its traffic is this many times.
const TRAFFIC_CLIFF: f64 = 2.0;
/// Traffic that grows by more than this factor was next to none: the arrays have outgrown a cache.
const OUTGROWN: f64 = 100.0;

/// A size that takes several values.
pub struct Range {
    pub name: String,
    pub values: Vec<i64>,
}

/// The values of a range as people write it.
pub fn values(text: &str) -> Result<Vec<i64>> {
    let count = |text| rhocast_machine::parse_count(text).map_err(Error::input);
    let (ends, step) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
    let (first, last) = ends.split_once("..").unwrap_or((ends, ends));
    let (first, last) = (count(first)?, count(last.strip_prefix('=').unwrap_or(last))?);
    let next: Box<dyn Fn(i64) -> Option<i64>> = match step.map(|s| (s, s.strip_prefix('x'))) {
        None => Box::new(move |n| usual_next(n, last)),
        Some((_, Some(factor))) => {
            let factor = count(factor)?;
            Box::new(move |n| n.checked_mul(factor))
        }
        Some((step, None)) => {
            let step = count(step)?;
            Box::new(move |n| n.checked_add(step))
        }
    };
    if first > last || next(first).is_some_and(|second| second <= first) {
        return Err(Error::input("the range does not rise"));
    }
    let all = std::iter::successors(Some(first), |n| next(*n)).take_while(|n| *n <= last);
    let values: Vec<i64> = all.take(MOST_ROWS + 1).collect();
    if values.len() > MOST_ROWS {
        return Err(too_long());
    }
    Ok(values)
}

/// The values of `FIRST..LAST`.
pub fn between(first: i64, last: i64) -> Vec<i64> {
    std::iter::successors(Some(first), |n| usual_next(*n, last)).collect()
}

fn usual_next(n: i64, last: i64) -> Option<i64> {
    let step = ((1 << n.max(1).ilog2()) / PER_OCTAVE).max(1);
    (n < last).then(|| (n - n % step).saturating_add(step).min(last))
}

pub fn too_long() -> Error {
    Error::input(format!("a sweep has at most {MOST_ROWS} rows"))
}

/// What has become much worse for each unit of work, in words.
pub fn cliff(before: &Prediction, now: &Prediction) -> Option<String> {
    let work = |p: &Prediction| if now.flops > 0 { p.flops as f64 } else { p.memory_bytes as f64 };
    let grown = work(now) / work(before).max(1.0);
    let mut changes = Vec::new();
    if now.fits == Some(false) && before.fits == Some(true) {
        changes.push("no longer fits".to_owned());
    }
    let slower = now.time_s / before.time_s / grown;
    if slower >= TIME_CLIFF {
        changes.push(format!("time ×{slower:.1}"));
    }
    for (level, (before, after)) in (1..).zip(before.traffic_bytes.iter().zip(&now.traffic_bytes)) {
        match after / before / grown {
            // A trickle, which less than half of the memory makes, is no news.
            _ if *after < now.memory_bytes as f64 / 2.0 => {}
            _ if *before < after / OUTGROWN => changes.push(format!("outgrows L{level}")),
            more if more >= TRAFFIC_CLIFF => changes.push(format!("L{level} traffic ×{more:.1}")),
            _ => {}
        }
    }
    (!changes.is_empty()).then(|| changes.join(", "))
}

#[cfg(test)]
mod tests {
    use super::values;

    #[test]
    fn a_range_has_both_ends_and_the_powers_of_two_between() {
        assert_eq!(values("100..260").unwrap(), [100, 112, 128, 160, 192, 224, 256, 260]);
        assert_eq!(values("0..=3").unwrap(), [0, 1, 2, 3]);
        assert_eq!(values("1k..3500:1k").unwrap(), [1000, 2000, 3000]);
        assert_eq!(values("3..12:x2").unwrap(), [3, 6, 12]);
        assert_eq!(values("1..9223372036854775807").unwrap().last(), Some(&i64::MAX));
        for bad in ["9..3", "1..9:0", "0..9:x2", "1..9:x1", "1..1e9:1", "..5", "1..b"] {
            assert!(values(bad).is_err(), "{bad}");
        }
    }
}
