//! What nvidia-smi prints by default: a date, and under it a box with two lines for each GPU.
//!
//! ```text
//! |   0  NVIDIA L4                On | 00000000:31:00.0 Off |                    0 |
//! | N/A   61C    P0       68W /  72W |   912MiB /  23034MiB |      97%     Default |
//! ```

use std::collections::HashMap;

use super::names::Name;
use super::table::{Row, Table};
use super::{clock, lines};

const COLUMNS: [&str; 7] =
    ["host", "timestamp", "index", "pci.bus_id", "power.draw", "power.limit", "utilization.gpu"];

/// What has been read of one host's box.
#[derive(Default)]
struct Host<'a> {
    time: &'a str,
    /// The index and the address on the line before.
    gpu: Option<[&'a str; 2]>,
}

pub(super) fn table(text: &str) -> Option<Table> {
    let (mut hosts, mut rows) = (HashMap::<&str, Host>::new(), Vec::new());
    for (line, text) in lines(text) {
        // pdsh and `srun --label` say on each line whose it is.
        let labelled = text.trim_start().split_once(": ");
        let (name, text) = labelled.filter(|(name, _)| !name.contains(' ')).unwrap_or(("", text));
        let host = hosts.entry(name).or_default();
        match text.trim().split('|').collect::<Vec<_>>()[..] {
            ["", left, middle, right, ""] => match host.gpu.take() {
                // A line with a power, whose GPU's line is damaged, is reported as skipped.
                None if left.contains("W /") => rows.push(Row { line, cells: Vec::new() }),
                None => host.gpu = identity(left, middle),
                Some(gpu) => {
                    let load = right.split_whitespace().next().unwrap_or_default();
                    let cells = [&[name, host.time], &gpu[..], &powers(left), &[load]].concat();
                    rows.push(Row { line, cells: cells.into_iter().map(String::from).collect() });
                }
            },
            [date] if clock::is_time(date) && date.starts_with(char::is_alphabetic) => {
                *host = Host { time: date, gpu: None };
            }
            _ => {}
        }
    }
    let names = COLUMNS.map(Name::of).into();
    (!rows.is_empty()).then_some(Table { names, rows, separator: b',' })
}

/// A GPU's index and address. The boxes of processes and of MIG's instances have no address.
fn identity<'a>(left: &'a str, middle: &'a str) -> Option<[&'a str; 2]> {
    let (index, address) = (left.split_whitespace().next()?, middle.split_whitespace().next()?);
    (index.parse::<u16>().is_ok() && address.matches(':').count() == 2).then_some([index, address])
}

/// The draw and the limit that end `N/A  61C  P0  68W / 72W`.
fn powers(cell: &str) -> [&str; 2] {
    let (before, limit) = cell.rsplit_once(" /").unwrap_or_default();
    [before.split_whitespace().next_back().unwrap_or_default(), limit.trim()]
}
