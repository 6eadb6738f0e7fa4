//! The files of finished shares. Each may have cost days, so only one that is damaged is ever replaced.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use rhocast_core::error::describe;
use rhocast_core::files::{self, Content, Destination, Stamp};
use rhocast_core::{Error, Result};

use super::{Plan, beside};
use crate::format::plan as file;
use crate::format::result::{Fault, Record};

const FOLDER: &str = "shares";
const EXTENSION: &str = "share";

/// Why a share has no result.
pub(super) enum Lack {
    Missing,
    /// Its file cannot be used.
    Faulty(Fault),
    /// Its file is the sound result of something else.
    Foreign,
}

/// A share's record and the offset of its arrays in its file, or why there are none.
type Found = std::result::Result<(Record, u64), Lack>;

impl Plan {
    pub(super) fn result_path(&self, number: usize) -> Result<PathBuf> {
        Ok(beside(self.path()?, FOLDER).join(format!("{number}.{EXTENSION}")))
    }

    /// What a share's file holds. It is read through.
    pub(super) fn result(&self, share: &file::Share) -> Result<Found> {
        read(&self.result_path(share.number)?, &self.file.id, Some(share))
    }

    /// The same for a worker: an error, unless the share is done or its file may be written.
    pub(super) fn result_or_room(&self, share: &file::Share) -> Result<Found> {
        let (found, path) = (self.result(share)?, self.result_path(share.number)?);
        match found.as_ref().err().and_then(|lack| Some((lack, lack.obstacle()?))) {
            Some((lack, advice)) => {
                let message = format!("{} {lack}, and is not replaced", path.display());
                Err(Error::input(message).hint(format!("{advice}, and run this again")))
            }
            None => Ok(found),
        }
    }

    /// Writes a share's file. If another worker has done so meanwhile, that stays, and this is its record.
    pub(super) fn keep_result(
        &self,
        share: &file::Share,
        destination: &Destination,
        parts: &[&[u8]],
    ) -> Result<Option<Record>> {
        loop {
            let seen = Stamp::at(destination.path());
            if let Ok((record, _)) = self.result_or_room(share)? {
                return Ok(Some(record));
            }
            if destination.stage(parts)?.commit_over(seen)? {
                return Ok(None);
            }
        }
    }
}

/// Reads a file that is to be the result of a share, or of none, of the plan `id`.
fn read(path: &Path, id: &str, share: Option<&file::Share>) -> Result<Found> {
    files::reads(path, Content::Share)?;
    let is_own = |record: &Record| {
        share.is_some_and(|share| {
            (&*record.plan, record.start, record.count) == (id, share.start, share.count)
        })
    };
    Ok(match File::open(path).map(Record::verify) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Lack::Missing),
        Err(error) => Err(Lack::Faulty(Fault::Unreadable(describe(&error)))),
        Ok(Err(fault)) => Err(Lack::Faulty(fault)),
        Ok(Ok((record, offset))) if is_own(&record) => Ok((record, offset)),
        Ok(Ok(_)) => Err(Lack::Foreign),
    })
}

/// Refuses to put `plan` where another one has finished shares, even if that one's file is gone. It
/// also refuses to undo a `replan` once a share is finished.
pub(super) fn check_room(plan: &file::Plan, destination: &Destination) -> Result<()> {
    let Some(target) = destination.file() else { return Ok(()) };
    // Planning anew keeps the id, and its new shares may be under way elsewhere.
    let is_replanned = Plan::read(target).is_ok_and(|old| {
        old.id == plan.id && old.lost.iter().any(|device| !plan.lost.contains(device))
    });
    let mut folders = vec![beside(destination.path(), FOLDER)];
    folders.extend(destination.path().is_symlink().then(|| beside(target, FOLDER)));
    let shares = plan.numbered();
    for folder in folders {
        let refuse = |why: String| {
            let (path, folder) = (destination.path().display(), folder.display());
            Err(Error::input(format!("cannot write {path}: {why}")).hint(format!(
                "give the output another name; or, if they are no longer needed, remove {folder}"
            )))
        };
        let paths = match share_files(&folder) {
            Ok(paths) => paths,
            Err(error) => return refuse(format!("{}: {}", folder.display(), describe(&error))),
        };
        for path in paths {
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse::<usize>().ok());
            let share = number.and_then(|number| shares.get(&number).copied());
            let why = match read(&path, &plan.id, share)? {
                Ok(_) if is_replanned => "is from this plan as it was planned anew".into(),
                Err(lack) if lack.obstacle().is_some() => lack.to_string(),
                _ => continue,
            };
            return refuse(format!("it has finished shares, and {} {why}", path.display()));
        }
    }
    Ok(())
}

fn share_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    paths.sort();
    Ok(paths)
}

impl Lack {
    /// What the user has to do first, if the file may be sound and so stands in a worker's way.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        match self {
            Lack::Missing | Lack::Faulty(Fault::Damaged(_)) => None,
            Lack::Foreign => Some("move that file away"),
            Lack::Faulty(Fault::Unreadable(_)) => Some("make that file readable or move it away"),
            Lack::Faulty(Fault::Newer(_)) => Some("use a newer rhocast or move that file away"),
        }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lack::Missing => write!(f, "is missing"),
            Lack::Foreign => write!(f, "is from another plan"),
            Lack::Faulty(Fault::Damaged(why)) => write!(f, "is damaged ({why})"),
            Lack::Faulty(Fault::Unreadable(why)) => write!(f, "cannot be read ({why})"),
            Lack::Faulty(Fault::Newer(version)) => {
                write!(f, "is from a newer rhocast (its format has version {version})")
            }
        }
    }
}
