//! The times in a log.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};
use rhocast_text::Notation;

const DAY_S: f64 = 86_400.0;
/// A count above this is in thousandths of the unit before: seconds since 1970 reach it in 5138.
const MOST_SECONDS: f64 = 1e11;
/// The years 2000 to 2099 in the days that spreadsheets count.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
/// No tool logs more often than this, in seconds.
const LEAST_STEP_S: f64 = 1e-3;

/// Reads the times of one column in turn.
pub(super) struct Clock {
    notation: Notation,
    /// The seconds in the unit of a count, if that is known.
    unit_s: Option<f64>,
    /// The last time that had no date, with the midnights before it.
    last_s: Option<f64>,
    /// The first day that was named. Counting from it keeps the digits of a millisecond.
    first_day: Option<NaiveDate>,
}

/// Whether it has a time of day.
pub(super) fn is_time(cell: &str) -> bool {
    moment(cell).is_some()
}

impl Clock {
    /// For a column with these cells.
    pub fn new(cells: &[&str], notation: Notation, unit_s: Option<f64>) -> Clock {
        let counts: Vec<f64> = cells.iter().map_while(|cell| notation.read(cell).ok()).collect();
        let steps = counts.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step > 0.0);
        let are_days = counts.iter().all(|count| SPREADSHEET_DAYS.contains(count))
            && crate::trace::median(steps).is_some_and(|step| step < LEAST_STEP_S);
        let unit_s = unit_s.or(are_days.then_some(DAY_S));
        Clock { notation, unit_s, last_s: None, first_day: None }
    }

    /// Seconds since some moment: from a date and a time, a time alone, or a count.
    pub fn seconds(&mut self, cell: &str) -> Result<f64, String> {
        let fault = || {
            format!(
                "`{cell}` is not a time such as 2026/01/31 23:59:59.999; a spreadsheet may have cut \
                 it, so use the log as the tool wrote it"
            )
        };
        if !cell.contains(':') {
            let mut count = self.notation.read(cell).map_err(|why| match why {
                rhocast_text::NumberError::Invalid(_) => fault(),
                ambiguous => ambiguous.to_string(),
            })?;
            while self.unit_s.is_none() && count.abs() > MOST_SECONDS {
                count /= 1e3;
            }
            return Some(count * self.unit_s.unwrap_or(1.0))
                .filter(|s| s.abs() <= MOST_SECONDS)
                .ok_or_else(fault);
        }
        let (day, seconds) = moment(cell).ok_or_else(fault)?;
        if let Some(day) = day {
            let days = (day - *self.first_day.get_or_insert(day)).num_days();
            return Ok(days as f64 * DAY_S + seconds);
        }
        // With no date, or one whose day and month could be either way round, it is the nearest day.
        let days = self.last_s.map_or(0.0, |last| ((last - seconds) / DAY_S).round());
        Ok(*self.last_s.insert(seconds + days * DAY_S))
    }
}

/// The day, if it is beyond doubt, and the seconds from its start in UTC or in the zone of the log.
fn moment(cell: &str) -> Option<(Option<NaiveDate>, f64)> {
    let colon = cell.find(':')?;
    let (date, time) = cell.split_at(cell[..colon].rfind([' ', 'T', '_']).map_or(0, |at| at + 1));
    let (date, time) = (date.trim_end_matches([' ', 'T', '_', ',']), time.replace(',', "."));
    let read = |format| NaiveTime::parse_and_remainder(&time, format).ok();
    let (time, rest) = time
        .contains(['M', 'm'])
        .then(|| read("%I:%M:%S%.f %p"))
        .flatten()
        .or_else(|| read("%H:%M:%S%.f"))?;
    // After it may come a zone's name or its offset, and the year of `Mon Jan  5 06:00:00 UTC 2026`.
    let (mut offset_s, mut year) = (0, "");
    for word in rest.split_whitespace() {
        match word.as_bytes()[0] {
            b'+' | b'-' => {
                offset_s = format!("{word:0<5}").parse::<FixedOffset>().ok()?.local_minus_utc()
            }
            b'0'..=b'9' => year = word,
            _ => word.chars().all(char::is_alphabetic).then_some(())?,
        }
    }
    let date = format!("{} {year}", date.replace(['/', '.'], "-"));
    let day = |format| NaiveDate::parse_from_str(date.trim(), format).ok();
    let day = ["%Y-%m-%d", "%a %b %e %Y", "%a %e %b %Y"].into_iter().find_map(day);
    let seconds = (time - NaiveTime::MIN).as_seconds_f64() - f64::from(offset_s);
    Some((day.filter(|day| day.year() >= 1000), seconds))
}
