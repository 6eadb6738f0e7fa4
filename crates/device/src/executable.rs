//! Machine code in pages of this process.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use memmap2::{Mmap, MmapMut};

use crate::Error;
use crate::home::user;
use crate::library::Entry;

/// Set to 1, it asks for [`Executable::name_for_profilers`] to do its work.
const PERF_MAP: &str = "RHOCAST_PERF_MAP";

/// Pages that can be run and not written. They are written before they can be run, and unmapped when
/// this is dropped.
#[derive(Debug)]
pub struct Executable {
    pages: Mmap,
    entry: usize,
}

impl Executable {
    /// A copy of `bytes`, with the function `rhocast_phase` at the offset `entry`. They are trusted as
    /// a [`Kernel`](crate::Kernel)'s code is.
    pub fn new(bytes: &[u8], entry: usize) -> Result<Executable, Error> {
        assert!(entry < bytes.len(), "the entry is outside the code");
        let mut pages = MmapMut::map_anon(bytes.len())
            .map_err(|_| Error::OutOfMemory { bytes: bytes.len() })?;
        pages.copy_from_slice(bytes);
        let refused = |cause: io::Error| match cause.kind() {
            io::ErrorKind::OutOfMemory => Error::OutOfMemory { bytes: bytes.len() },
            _ => Error::NotExecutable(cause),
        };
        Ok(Executable { pages: pages.make_exec().map_err(refused)?, entry })
    }

    /// Where the copy starts.
    pub fn address(&self) -> usize {
        self.pages.as_ptr() as usize
    }

    /// The function, which is valid for as long as `self` is.
    pub fn entry(&self) -> Entry {
        // SAFETY: the offset is inside the pages, and `new` was told that such a function is there.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr().add(self.entry)) }
    }

    /// If the environment asks for it, adds the names of some ranges of the bytes to the file in which
    /// `perf` and other profilers look for the code that a process has made.
    pub fn name_for_profilers(
        &self,
        names: impl Iterator<Item = (Range<usize>, String)>,
    ) -> Result<(), Error> {
        if std::env::var_os(PERF_MAP).is_none_or(|value| value != "1") {
            return Ok(());
        }
        let line = |(bytes, name): (Range<usize>, String)| {
            let name = name.replace(char::is_control, " ");
            format!("{:x} {:x} {name}\n", self.address() + bytes.start, bytes.len())
        };
        let path = PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
        // Anyone can make a file of this name, so none is used that is a link, a pipe or another user's.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let opened = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(flags)
            .open(&path);
        let written = opened.and_then(|mut file| {
            let about = file.metadata()?;
            if !about.is_file() || about.uid() != user() {
                return Err(io::Error::other("it is not a file of this user's"));
            }
            file.write_all(names.map(line).collect::<String>().as_bytes())
        });
        written.map_err(Error::io(path))
    }
}
