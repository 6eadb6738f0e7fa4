//! Finding files and reading them, with care for what is no text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use crate::text::among;

/// The largest file that is read, in bytes. Few compilation databases come near it.
pub const LARGEST: u64 = 64 << 20;

/// Bytes that are read to tell a script, or a binary file, by its start.
const HEAD: u64 = 8 << 10;

/// A binary file has a NUL within so many lines. One that comes later is damage to a text.
const BINARY_LINES: usize = 3;

/// Folders that tools fill. Those whose name starts with a dot are left out too.
const TOOL_FOLDERS: &str = "CMakeFiles node_modules __pycache__ autom4te.cache";

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is a binary file")]
    Binary,
    #[error("it is damaged: there is a NUL in line {0}")]
    Damaged(usize),
    #[error("it is larger than {} MiB", LARGEST >> 20)]
    Huge,
    #[error("it is not a regular file")]
    Special,
    #[error("it is a loop of symbolic links")]
    Loop,
    #[error("{}", .0.to_string().split(" (os error").next().unwrap_or("").to_lowercase())]
    Io(#[from] io::Error),
}

pub fn read(path: &Path) -> Result<String, Unreadable> {
    let about = fs::metadata(path)?;
    if !about.is_file() {
        return Err(Unreadable::Special);
    }
    if about.len() > LARGEST {
        return head(path).and(Err(Unreadable::Huge));
    }
    read_stream(File::open(path)?)
}

pub fn read_stream(stream: impl Read) -> Result<String, Unreadable> {
    let mut bytes = Vec::new();
    stream.take(LARGEST + 1).read_to_end(&mut bytes)?;
    let text = decode(&bytes)?;
    if bytes.len() as u64 > LARGEST { Err(Unreadable::Huge) } else { Ok(text) }
}

/// The start of a regular file.
pub fn head(path: &Path) -> Result<String, Unreadable> {
    if !fs::metadata(path)?.is_file() {
        return Err(Unreadable::Special);
    }
    read_stream(File::open(path)?.take(HEAD))
}

fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    let text = rhocast_text::decode(bytes);
    match text.find('\0').map(|at| text[..at].split('\n').count()) {
        None => Ok(text),
        Some(..=BINARY_LINES) => Err(Unreadable::Binary),
        Some(line) => Err(Unreadable::Damaged(line)),
    }
}

/// The files under a folder, in the order of their names, and what could not be entered.
/// Symbolic links are followed, but nothing in `seen` is visited again.
pub fn under(folder: &Path, seen: &mut HashSet<PathBuf>) -> Vec<(PathBuf, Option<Unreadable>)> {
    let wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let of_tools = entry.file_type().is_dir()
            && (among(TOOL_FOLDERS, &name) || entry.path().join("pyvenv.cfg").exists());
        let hidden = entry.file_type().is_dir() && name.starts_with('.');
        (entry.depth() == 0 || !(of_tools || hidden)) && is_new(entry.path(), seen)
    };
    let found = |entry: walkdir::Result<DirEntry>| match entry {
        Ok(entry) => (!entry.file_type().is_dir()).then(|| (entry.into_path(), None)),
        Err(error) => {
            let path = error.path().unwrap_or(folder).to_owned();
            Some((path, Some(error.into_io_error().map_or(Unreadable::Loop, Unreadable::Io))))
        }
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    walk.into_iter().filter_entry(wanted).filter_map(found).collect()
}

pub fn is_new(path: &Path, seen: &mut HashSet<PathBuf>) -> bool {
    seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
}

/// A path without `.`, and without a `..` that follows a name. It asks nothing of the disk.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            _ => tidy.push(component),
        }
    }
    tidy
}

pub fn absolute(path: &Path) -> PathBuf {
    tidy(&std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()))
}

/// As findings show it.
pub fn name(path: &Path) -> String {
    match tidy(path) {
        here if here.as_os_str().is_empty() => ".".into(),
        path => path.to_string_lossy().into_owned(),
    }
}

pub fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(Path::new("")).into()
}
