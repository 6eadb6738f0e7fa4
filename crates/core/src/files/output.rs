//! Files that are replaced whole or not at all.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rhocast_device::Temporary;

use super::uses::{Claim, Content, Stamp};
use crate::error::describe;
use crate::{Error, Result};

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;
/// Another writer of ours locks a file only to rename over it. A longer lock is someone else's, perhaps
/// of the very script that waits for us.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
const LOCK_POLL: Duration = Duration::from_millis(1);

/// A path that has been found writable, and to hold no input of another kind.
#[derive(Debug)]
pub struct Destination {
    claim: Claim,
    /// The file to replace, with links resolved; none for a device or a pipe, such as `/dev/stdout`.
    file: Option<PathBuf>,
}

/// Content that is safely on disk beside its destination. Dropping it leaves nothing behind.
pub struct Staged<'a> {
    destination: &'a Destination,
    temporary: Option<Temporary>,
}

impl Destination {
    /// Checks that `path` can take this content, and changes nothing.
    pub fn check(path: &Path, content: Content) -> Result<Destination> {
        let claim = Claim::new(path, content)?;
        let file = replaceable(path).map_err(|error| unwritable(path, &error))?;
        Ok(Destination { claim, file })
    }

    /// The path as the user wrote it.
    pub fn path(&self) -> &Path {
        self.claim.path()
    }

    /// The path of the file that will be replaced, with links resolved, unless it is a device or a pipe.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Whether both name one file, however they spell it.
    pub fn is_same(&self, other: &Destination) -> bool {
        self.file.is_some() && self.file == other.file
    }

    /// Writes `parts` one after another, without touching the destination yet.
    pub fn stage(&self, parts: &[&[u8]]) -> Result<Staged<'_>> {
        self.stream(|out| parts.iter().try_for_each(|part| out.write_all(part)))
    }

    /// The same for what `content` writes.
    pub fn stream(&self, content: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<Staged<'_>> {
        self.claim.check()?;
        let write = |mut file: &File| content(&mut file);
        let staged = || match &self.file {
            None => write(&OpenOptions::new().write(true).open(self.path())?).map(|()| None),
            Some(file) => {
                let temporary = Temporary::beside(file)?;
                write(&temporary.file)?;
                temporary.file.sync_data()?;
                Ok(Some(temporary))
            }
        };
        let temporary = staged().map_err(|error| unwritable(self.path(), &error))?;
        Ok(Staged { destination: self, temporary })
    }

    /// Replaces the destination by `text`.
    pub fn write(&self, text: &str) -> Result<()> {
        self.stage(&[text.as_bytes()])?.commit()
    }
}

impl Staged<'_> {
    /// Replaces the destination in one step.
    pub fn commit(self) -> Result<()> {
        let Staged { destination, temporary } = self;
        let Some((temporary, file)) = temporary.zip(destination.file()) else { return Ok(()) };
        temporary.rename(file).map_err(|error| unwritable(destination.path(), &error))
    }

    /// The same, unless the destination is no longer the file that was `seen` there, or its absence.
    /// Of several processes that have seen the same, one gets `true`.
    pub fn commit_over(self, seen: Option<Stamp>) -> Result<bool> {
        let Staged { destination, temporary } = self;
        let Some((temporary, file)) = temporary.zip(destination.file()) else { return Ok(true) };
        let committed = if seen.is_none() {
            temporary.rename_if_free(file)
        } else {
            let _lock = lock(file);
            let is_same = Stamp::at(file) == seen;
            if is_same { temporary.rename(file).map(|()| true) } else { Ok(false) }
        };
        committed.map_err(|error| unwritable(destination.path(), &error))
    }
}

/// Locks a file, as far as its file system and other programs allow.
fn lock(path: &Path) -> Option<File> {
    let (file, start) = (OpenOptions::new().append(true).open(path).ok()?, Instant::now());
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        && start.elapsed() < LOCK_PATIENCE
    {
        std::thread::sleep(LOCK_POLL);
    }
    Some(file)
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let cause = describe(error);
    let cause = cause.split(" at path").next().unwrap_or(&cause);
    Error::input(format!("cannot write {}: {cause}", path.display()))
}

fn replaceable(path: &Path) -> io::Result<Option<PathBuf>> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return Err(io::Error::other("it is a folder")),
        Ok(found) if !found.is_file() => return Ok(None),
        // A rename would replace even a file that is protected from writing.
        Ok(_) => drop(OpenOptions::new().append(true).open(path)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    let file = resolve(path)?;
    Temporary::beside(&file)?;
    Ok(Some(file))
}

/// The absolute path, free of links, of a file that need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    let missing = || io::Error::other("its folder does not exist");
    let (folder, name) = path.parent().zip(path.file_name()).ok_or_else(missing)?;
    Ok(folder.canonicalize().map_err(|_| missing())?.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_being_written_has_no_name_to_leave_behind() {
        let folder = tempfile::tempdir().unwrap();
        if rhocast_device::host::unnamed_file(folder.path()).is_none() {
            return rhocast_testkit::skip("a file system with unnamed files");
        }
        let (path, files) = (folder.path().join("x"), || folder.path().read_dir().unwrap().count());
        let destination = Destination::check(&path, Content::Code).unwrap();
        let staged = destination.stage(&[b"new"]).unwrap();
        assert_eq!(files(), 0);
        staged.commit().unwrap();
        assert_eq!((fs::read(&path).unwrap(), files()), (b"new".into(), 1));
    }
}
