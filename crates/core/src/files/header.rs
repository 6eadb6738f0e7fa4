//! The header of emitted code. Its name is not the user's choice, so it replaces only its own kind.

use std::path::{Path, PathBuf};

use rhocast_emit::HEADER_MARK;

use super::{Content, Destination, Stamp};
use crate::{Error, Result, text};

/// The extensions of the sources that get a header beside them.
const SOURCES: [&str; 7] = ["c", "cc", "cpp", "cxx", "cu", "hip", "cl"];

/// A path that holds nothing, or a header that rhocast wrote.
#[derive(Debug)]
pub struct Header {
    destination: Destination,
    seen: Option<Stamp>,
}

impl Header {
    /// `k.h` for a file such as `k.c`. A device, a pipe and a file of any other name have none.
    pub fn path_beside(source: &Destination) -> Option<PathBuf> {
        let extension = source.file().and(source.path().extension())?;
        SOURCES.iter().any(|known| extension == *known).then(|| source.path().with_extension("h"))
    }

    /// Checks that `path` can take a header, and changes nothing.
    pub fn check(path: &Path) -> Result<Header> {
        let header =
            Header { seen: Stamp::at(path), destination: Destination::check(path, Content::Code)? };
        let is_ours = || {
            let start = text::read_start(path, HEADER_MARK.len() as u64);
            start.is_ok_and(|start| start.is_empty() || start == HEADER_MARK.as_bytes())
        };
        if header.seen.is_none() || is_ours() {
            Ok(header)
        } else {
            Err(header.kept("rhocast did not write it"))
        }
    }

    /// Replaces what was checked by `text`.
    pub fn write(&self, text: &str) -> Result<()> {
        match self.destination.stage(&[text.as_bytes()])?.commit_over(self.seen)? {
            true => Ok(()),
            false => Err(self.kept("another program has just written it")),
        }
    }

    fn kept(&self, why: &str) -> Error {
        Error::input(format!("{} is left as it is, since {why}", self.destination.path().display()))
    }
}
