//! The logs of nvidia-smi, amd-smi, rocm-smi, xpu-smi, turbostat and `perf stat`.
//!
//! A GPU's log becomes a table, from text (`table`), from JSON (`json`) or from nvidia-smi's boxes
//! (`boxes`). `names` and `columns` say what its cells mean, and `devices` whose they are. The two
//! tools for processors give the energy of each interval, and have a reader each.

mod boxes;
mod clock;
mod columns;
mod devices;
mod gpus;
mod headless;
mod intervals;
mod json;
mod names;
mod perf;
mod table;
mod turbostat;

use std::collections::BTreeSet;

use rhocast_text::{Notation, NumberError};

use crate::trace::Trace;
use crate::{Reading, Warning};

const HOW: &str = "record it with `nvidia-smi --query-gpu=timestamp,index,power.draw,utilization.gpu \
                   --format=csv -lms 100`, `amd-smi metric --power --usage --csv -w 1`, \
                   `xpu-smi dump -d -1 --metrics 0,1`, `turbostat` or \
                   `perf stat -a -e power/energy-pkg/`";

/// No amount in a log comes near this, and sums and products of lesser ones stay finite.
const MOST: f64 = 1e30;

/// Why a log gives no figure. It names what the log lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LogError(String);

impl LogError {
    fn at(line: u64, fault: impl std::fmt::Display) -> LogError {
        LogError(format!("line {line}: {fault}"))
    }
}

/// The figures in a log.
pub fn read_log(log: impl AsRef<[u8]>) -> Result<Reading, LogError> {
    let (text, mut warnings) = (&rhocast_text::decode(log), Vec::new());
    if text.trim().is_empty() {
        return Err(LogError("the log is empty".into()));
    }
    let traces = traces(text, &mut warnings)?;
    Ok(Reading::of(&traces, warnings))
}

/// A log may share its file with anything that a job prints. A header that names power is the surest
/// sign of it, and boxes or JSON that stand beside rows are taken for such output.
fn traces(text: &str, warnings: &mut Vec<Warning>) -> Result<Vec<Trace>, LogError> {
    let table = if let Some(table) = table::with_power(text)? {
        table
    } else if let Some(traces) = turbostat::traces(text, warnings)? {
        return Ok(traces);
    } else if let Some(traces) = perf::traces(text)? {
        return Ok(traces);
    } else {
        match headless::table(text, warnings) {
            Ok(table) => table,
            Err(lack) => boxes::table(text).map(Ok).or_else(|| json::table(text)).ok_or(lack)??,
        }
    };
    gpus::traces(&table, warnings)
}

/// The value of a number on this line. What is no number, or is negative, has none.
fn amount(text: &str, notation: Notation, line: u64) -> Result<Option<f64>, LogError> {
    match notation.read(text) {
        Ok(value) => Ok(Some(value).filter(|value| (0.0..MOST).contains(value))),
        Err(NumberError::Invalid(_)) => Ok(None),
        Err(ambiguous) => Err(LogError::at(line, ambiguous)),
    }
}

/// The warning for these lines, if there are any.
fn skipped(lines: impl Iterator<Item = u64>) -> Option<Warning> {
    let lines: BTreeSet<u64> = lines.collect();
    lines.first().map(|&first_line| Warning::SkippedRows { count: lines.len(), first_line })
}

/// Each line, with its number.
fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> + Clone {
    (1..).zip(text.lines())
}
