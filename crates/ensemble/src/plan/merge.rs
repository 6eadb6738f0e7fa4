//! From the files of the shares to the results.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rhocast_algebra::share::Cut;
use rhocast_core::files::results;
use rhocast_core::{ArrayInfo, Error, ErrorKind, Result, text};

use super::finished::Lack;
use super::work::{AT_FAULT, Worked};
use super::{Plan, finish};
use crate::Ensemble;
use crate::launch::rank::format_list;

/// Rows that are gathered from all shares at a time take about this much.
const WINDOW_BYTES: usize = 8 << 20;
/// An error names so many of the shares that lack a result.
const LISTED_SHARES: usize = 8;

/// What the shares of a plan took.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Merged {
    /// In the order of the axis.
    pub shares: Vec<Worked>,
    /// The measured time of the busiest device, if each share's is known.
    pub time_s: Option<f64>,
    /// The measured energy of all shares, if each one's is known. What workers drew at the same time on
    /// one sensor counts once.
    pub energy_j: Option<f64>,
    /// `Some(true)` if every share and their join were found right, by checks that could have failed.
    pub verified: Option<bool>,
    /// Why that is not so, where the shares' own warnings do not say.
    pub warnings: Vec<String>,
}

/// Where a share's file has its part of an array.
pub(super) struct Piece {
    file: PathBuf,
    offset: u64,
    bytes: u64,
}

/// The pieces of each array, by its name, in the order of the axis.
pub(super) type Pieces = HashMap<String, Vec<Piece>>;

impl Plan {
    /// Checks the results of all shares, and joins them into `outputs`, each of which is
    /// `[NAME=]FILE`. No file is written unless every share is sound.
    pub fn merge(&self, outputs: &[impl AsRef<Path>]) -> Result<Merged> {
        let (job, cut) = self.job()?;
        let arrays = ArrayInfo::all(job.dnf());
        let outputs: Vec<PathBuf> = outputs.iter().map(|path| path.as_ref().into()).collect();
        let outputs = results::outputs(&arrays, &outputs)?;
        let (shares, pieces) = self.results()?;

        let cut = if shares.len() > 1 { cut } else { Cut::whole(job.dnf()) };
        let join = job.join(&cut, shares.len() as i64).filter(|_| !outputs.is_empty());
        let joined = join.map(|join| self.join(&job, &join, &pieces)).transpose()?;
        let (joined, verified) = joined.unwrap_or_default();
        verified.require(" in the join").map_err(|wrong| wrong.hint(AT_FAULT))?;
        let write = |at: usize, out: &mut dyn Write| {
            let array = &arrays[at];
            if let Some(data) = joined.get(&array.name) {
                return out.write_all(data);
            }
            let rows = array.shape[..cut.dimension(job.dnf(), &array.name)].iter().product();
            interleave(pieces.get(&array.name).map_or(&[], Vec::as_slice), rows, array.bytes(), out)
        };
        results::write(&outputs, &arrays, write)?;

        let times = shares.iter().map(|worked| Some((worked.share.device, worked.time_s?)));
        let time_s = times.collect::<Option<Vec<_>>>().map(|times| finish(times.into_iter()));
        let unverified = shares.iter().filter(|worked| worked.verified != Some(true));
        let unverified: Vec<usize> = unverified.map(|worked| worked.share.number).collect();
        let mut warnings = verified.warnings;
        warnings.extend((!unverified.is_empty()).then(|| {
            let numbers = format_list(&unverified);
            format!(
                "not verified: no check that could have failed is on record for share {numbers}"
            )
        }));
        let verified = warnings.is_empty().then_some(true);
        Ok(Merged { time_s, energy_j: Worked::total_energy_j(&shares), verified, warnings, shares })
    }

    /// The record and the pieces of every share, or the error for those that have none.
    fn results(&self) -> Result<(Vec<Worked>, Pieces)> {
        let (mut shares, mut pieces, mut lacks) = (Vec::new(), Pieces::new(), Vec::new());
        for (planned, described) in self.file.shares.iter().zip(self.shares()) {
            let file = self.result_path(planned.number)?;
            match self.result(planned)? {
                Ok((record, mut offset)) => {
                    for (name, bytes) in &record.arrays {
                        pieces.entry(name.clone()).or_default().push(Piece {
                            file: file.clone(),
                            offset,
                            bytes: *bytes,
                        });
                        offset += bytes;
                    }
                    shares.push(Worked::of(described, file, record, true));
                }
                Err(lack) => lacks.push((planned, file, lack)),
            }
        }
        if lacks.is_empty() {
            self.assume_sensors(&mut shares)?;
            return Ok((shares, pieces));
        }
        let (ensemble, total) =
            (Ensemble::of(&self.file)?, text::count(self.file.shares.len(), "share"));
        let mut numbers: Vec<usize> = lacks.iter().map(|(share, ..)| share.number).collect();
        numbers.sort_unstable();
        let mut message = format!("nothing was merged: {} of {total} cannot be used", lacks.len());
        for (share, file, lack) in lacks.iter().take(LISTED_SHARES) {
            let (number, command) = (share.number, self.command(share, &ensemble)?);
            let place = if matches!(lack, Lack::Missing) { "there is no " } else { "" };
            let first = lack.obstacle().map_or(String::new(), |advice| format!("{advice}, and "));
            message += &format!(
                "\n  share {number} {lack}: {place}{}\n    {first}rerun it with: {command}",
                file.display()
            );
        }
        if lacks.len() > LISTED_SHARES {
            message += &format!("\n  and so on, for the shares {}", format_list(&numbers));
        }
        let plan = crate::launch::quote(&self.path()?.to_string_lossy());
        let replan = format!(
            "if a device is lost, `rhocast replan {plan} --lost {}` gives its share to the others",
            numbers[0]
        );
        Err(Error::new(ErrorKind::Check, message).hint(replan))
    }
}

/// Writes an array of so many `rows`, each of which has a stretch from every piece in turn.
pub(super) fn interleave(
    pieces: &[Piece],
    rows: usize,
    bytes: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_whole = pieces.iter().map(|piece| piece.bytes).sum::<u64>() == bytes as u64;
    if bytes == 0 {
        return Ok(());
    } else if !is_whole || pieces.iter().any(|piece| piece.bytes % rows as u64 != 0) {
        return Err(io::Error::other("the parts in the shares' files do not make up the array"));
    }
    let open = |piece: &Piece, row: usize, count: usize| {
        let (mut file, stretch) = (File::open(&piece.file)?, piece.bytes / rows as u64);
        file.seek(SeekFrom::Start(piece.offset + row as u64 * stretch))?;
        io::Result::Ok((file.take(count as u64 * stretch), stretch as usize))
    };
    let (row_bytes, mut window, mut own) = (bytes / rows, Vec::new(), Vec::new());
    let step = WINDOW_BYTES / row_bytes;
    for row in (0..rows).step_by(step.max(1)) {
        let (count, mut column) = (step.min(rows - row), 0);
        window.resize(count * row_bytes, 0);
        for piece in pieces {
            let (mut file, stretch) = open(piece, row, count.max(1))?;
            // A row that is longer than the window goes straight through.
            if count == 0 && io::copy(&mut file, out)? < stretch as u64 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            own.resize(count * stretch, 0);
            file.read_exact(&mut own)?;
            for (to, from) in window.chunks_mut(row_bytes).zip(own.chunks(stretch.max(1))) {
                to[column..column + stretch].copy_from_slice(from);
            }
            column += stretch;
        }
        out.write_all(&window)?;
    }
    Ok(())
}
