//! Array files, which are `.npy` or `.safetensors`, and the writing of any file.

pub mod arguments;
mod header;
mod npy;
mod output;
pub mod results;
mod safetensors;
mod stored;
mod uses;

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub(crate) use arguments::named_path;
pub use header::Header;
pub use output::{Destination, Staged};
pub use stored::Stored;
pub use uses::{Content, Stamp, reads};

use crate::{DType, Error, ErrorKind, Result};

/// The header of an array file.
#[derive(Debug)]
pub struct ArrayFile {
    pub path: PathBuf,
    pub entries: Vec<Entry>,
}

/// One array in a file.
#[derive(Debug)]
pub struct Entry {
    /// None in a `.npy` file.
    pub name: Option<String>,
    /// An array of an unsupported type is an error only for those who want it.
    pub stored: Result<Stored>,
}

/// A row-major array in memory, to be written.
pub struct Named<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub shape: &'a [usize],
    pub data: &'a [u8],
}

/// A format that arrays can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Safetensors,
}

impl ArrayFile {
    /// Reads the header. The content decides the format, whatever the file is called.
    pub fn open(path: &Path) -> Result<ArrayFile> {
        let open = || {
            let found = fs::metadata(path).map_err(Error::io)?;
            if !found.is_file() {
                let what = if found.is_dir() { "a folder" } else { "a pipe or a device" };
                return Err(Error::input(format!("it is {what}, not a file")));
            }
            let mut file = File::open(path).map_err(Error::io)?;
            let entries = read_entries(&mut file, found.len())?;
            Ok(ArrayFile { path: path.into(), entries })
        };
        let file = open().map_err(|error| error.at(path.display()))?;
        let is_npy = file.entries.iter().any(|entry| entry.name.is_none());
        reads(path, Content::Arrays(if is_npy { Format::Npy } else { Format::Safetensors }))?;
        Ok(file)
    }
}

fn read_entries(file: &mut File, file_bytes: u64) -> Result<Vec<Entry>> {
    let mut start = Vec::new();
    file.take(safetensors::LENGTH_BYTES as u64 + 1).read_to_end(&mut start).map_err(Error::io)?;
    file.rewind().map_err(Error::io)?;
    let refuse = |what: &str, hint: &str| Err(Error::input(what).hint(hint));
    let resave = "save each array with numpy.save, or all of them in one .safetensors file";
    match &start[..] {
        [] => Err(Error::input("the file is empty")),
        _ if start.starts_with(npy::MAGIC) || npy::MAGIC.starts_with(&start) => {
            Ok(vec![Entry { name: None, stored: Ok(npy::read_header(file, file_bytes)?) }])
        }
        [_, _, _, _, 0, 0, 0, 0, b'{'] => safetensors::read_header(file, file_bytes),
        [b'P', b'K', 3 | 5, 4 | 6, ..] => {
            refuse("it is a zip archive, such as .npz or PyTorch's .pt, which is not read", resave)
        }
        [0x80, 2..=5, ..] => refuse("it is a Python pickle, which is never loaded", resave),
        b"version h" => refuse("it is a Git LFS pointer, not the data", "run `git lfs pull`"),
        _ if start.len() <= safetensors::LENGTH_BYTES => {
            Err(Error::input("the file is truncated, or neither .npy nor .safetensors"))
        }
        _ => refuse("it is neither a .npy nor a .safetensors file", resave),
    }
}

/// The next `bytes` bytes. It allocates only for what the file really holds.
fn read_header_part(file: &mut impl Read, bytes: u64) -> Result<Vec<u8>> {
    let mut part = Vec::new();
    file.take(bytes).read_to_end(&mut part).map_err(Error::io)?;
    if (part.len() as u64) < bytes {
        return Err(Error::input("the file is truncated: it ends inside its header"));
    }
    Ok(part)
}

fn truncated(needed: u64, found: u64) -> Error {
    Error::input(format!("the file is truncated: it has {found} of its {needed} bytes"))
}

fn unsupported(what: &str) -> Error {
    let message = format!("it holds {what}, which no kernel takes");
    Error::new(ErrorKind::ElementType, message)
}

impl Format {
    /// The format that a path's extension names.
    pub fn of(path: &Path) -> Option<Format> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "npy" => Some(Format::Npy),
            "safetensors" => Some(Format::Safetensors),
            _ => None,
        }
    }

    /// Whether it has a name for the type.
    pub fn holds(self, dtype: DType) -> bool {
        !matches!((self, dtype), (Format::Npy, DType::Bf16) | (Format::Safetensors, DType::C128))
    }

    /// Its extension.
    pub fn name(self) -> &'static str {
        if self == Format::Npy { "npy" } else { "safetensors" }
    }

    /// Writes `arrays`, whose types it holds, beside `destination`. A `.npy` file takes one array.
    pub fn stage<'a>(self, arrays: &[Named], destination: &'a Destination) -> Result<Staged<'a>> {
        self.stream(arrays, None, destination, |at, out| out.write_all(arrays[at].data))
    }

    /// The same, with what else an `existing` file holds, and where `write` writes the elements of the
    /// array at a position in place of its `data`.
    fn stream<'a>(
        self,
        arrays: &[Named],
        existing: Option<safetensors::Existing>,
        destination: &'a Destination,
        write: impl Fn(usize, &mut dyn Write) -> io::Result<()>,
    ) -> Result<Staged<'a>> {
        destination.stream(|out| match self {
            Format::Npy => {
                out.write_all(&npy::header(arrays[0].dtype, arrays[0].shape))?;
                write(0, out)
            }
            Format::Safetensors => safetensors::write(arrays, existing.as_ref(), out, &write),
        })
    }
}
