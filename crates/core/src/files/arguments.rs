//! Which file `--in` means for which input.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rhocast_algebra::Kernel;
use rhocast_device::{Buffer, MappedFile};

use super::stored::Misfit;
use super::{ArrayFile, Entry, Stored};
use crate::text::split_name;
use crate::{ArrayInfo, DType, Error, Result, text};

/// A message lists at most this many of a file's arrays.
const LISTED_NAMES: usize = 8;

/// An input that a file gives. Only its header has been read.
#[derive(Clone, Debug)]
pub struct InputFile {
    /// The kernel's name for it.
    pub name: String,
    pub path: PathBuf,
    /// For messages: the path, and the array's name in the file if it has one.
    pub origin: String,
    pub stored: Stored,
}

/// The elements of an input, dense, row-major and of the kernel's type.
pub enum Loaded {
    Mapped(MappedFile, Range<usize>),
    Copied(Buffer),
}

/// Matches each `--in` with the kernel's inputs: by `NAME=`, by the names inside, and then in order.
pub fn inputs(kernel: &Kernel, arguments: &[PathBuf]) -> Result<Vec<InputFile>> {
    let names: Vec<String> =
        kernel.signature().inputs.iter().map(|input| input.name.clone()).collect();
    let arguments: Vec<_> = arguments.iter().map(|argument| named_path(argument)).collect();
    let explicit = |name: &str| arguments.iter().any(|(given, _)| *given == Some(name));
    let (mut found, mut unnamed) = (Vec::new(), Vec::new());
    for (name, path) in &arguments {
        let (file, selected) = open(path)?;
        let is_input = |entry: &&Entry| entry.name.as_ref().is_some_and(|n| names.contains(n));
        if let Some(name) = name {
            let own = file.entries.iter().find(|entry| entry.name.as_deref() == Some(name));
            let at = selected.map(|at| &file.entries[at]).or(own);
            found.push(InputFile::new(name, &file, at.map_or_else(|| only(&file, &[name]), Ok)?)?);
        } else if selected.is_none() && file.entries.iter().any(|entry| is_input(&entry)) {
            for entry in file.entries.iter().filter(is_input) {
                let name = entry.name.as_deref().filter(|name| !explicit(name));
                found.extend(name.map(|name| InputFile::new(name, &file, entry)).transpose()?);
            }
        } else {
            let entry = selected.map_or_else(|| only(&file, &names), |at| Ok(&file.entries[at]))?;
            unnamed.push(InputFile::new("", &file, entry)?);
        }
    }
    for input in unnamed {
        let is_free = |name: &&String| found.iter().all(|taken| taken.name != **name);
        let name =
            names.iter().find(is_free).ok_or_else(|| {
                Error::input(format!("no input is left for {}", input.path.display()))
                    .hint(format!("the inputs of {} are {}", kernel.name(), text::list(&names)))
            })?;
        found.push(InputFile { name: name.clone(), ..input });
    }
    Ok(found)
}

/// The inputs that no file gives, if files give others. With no file at all, generated values are
/// what was asked for.
pub fn missing(kernel: &Kernel, files: &[InputFile]) -> Vec<String> {
    let names = kernel.signature().inputs.iter().map(|input| input.name.clone());
    names.filter(|name| !files.is_empty() && files.iter().all(|file| file.name != *name)).collect()
}

/// Refuses to write `what` from the user's data mixed with random values.
pub fn check_complete(missing: &[String], what: &str) -> Result<()> {
    let Some(first) = missing.first() else { return Ok(()) };
    let names = text::list(missing);
    let message =
        format!("no file gives {names}, and {what} is not written from some of the inputs");
    Err(Error::input(message)
        .hint(format!("give each, as in --in {first}=FILE; or give none, and all are generated")))
}

/// Splits `NAME=FILE`, unless a file is really called that.
pub(crate) fn named_path(argument: &Path) -> (Option<&str>, &Path) {
    match argument.to_str().and_then(split_name).filter(|_| !argument.exists()) {
        Some((name, path)) => (Some(name), Path::new(path)),
        None => (None, argument),
    }
}

/// Opens `FILE`, or `FILE.safetensors:ARRAY`, and gives that array's position too.
fn open(path: &Path) -> Result<(ArrayFile, Option<usize>)> {
    const MARK: &str = ".safetensors:";
    let parts = path.to_str().and_then(|path| path.split_once(MARK)).filter(|_| !path.exists());
    let Some((stem, name)) = parts else { return Ok((ArrayFile::open(path)?, None)) };
    let file = ArrayFile::open(Path::new(&format!("{stem}.safetensors")))?;
    let at = file.entries.iter().position(|entry| entry.name.as_deref() == Some(name));
    let at = at.ok_or_else(|| lacks(&file, &[name]))?;
    Ok((file, Some(at)))
}

/// The one array of a file that has none of the names `wanted`.
fn only<'a>(file: &'a ArrayFile, wanted: &[impl AsRef<str>]) -> Result<&'a Entry> {
    match &file.entries[..] {
        [entry] => Ok(entry),
        _ => Err(lacks(file, wanted)
            .hint(format!("choose one with --in NAME={}:ARRAY", file.path.display()))),
    }
}

fn lacks(file: &ArrayFile, wanted: &[impl AsRef<str>]) -> Error {
    let names = file.entries.iter().filter_map(|entry| entry.name.as_ref());
    let mut names: Vec<String> = names.take(LISTED_NAMES).map(|name| format!("{name:?}")).collect();
    if file.entries.len() > LISTED_NAMES {
        names.push(format!("{} more", file.entries.len() - LISTED_NAMES));
    }
    let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
    let (path, wanted) = (file.path.display(), wanted.join(" or "));
    Error::input(format!("{path} has no array called {wanted}; it has {}", text::list(names)))
}

impl InputFile {
    fn new(name: &str, file: &ArrayFile, entry: &Entry) -> Result<InputFile> {
        let inside = entry.name.as_ref().map_or(String::new(), |name| format!(", array {name:?}"));
        let origin = format!("{}{inside}", file.path.display());
        let stored = entry.stored.clone().map_err(|error| error.at(&origin))?;
        Ok(InputFile { name: name.into(), path: file.path.clone(), origin, stored })
    }

    /// Maps the array, or copies it if the kernel cannot read it as it lies.
    pub fn load(&self, array: &ArrayInfo) -> Result<Loaded> {
        let file = MappedFile::open(&self.path).map_err(Error::input)?;
        let start = self.stored.offset as usize;
        let range = start..start + array.elements() * self.stored.dtype.bytes();
        let data = file.get(range.clone()).ok_or_else(|| {
            Error::input("the file became shorter while it was read").at(self.path.display())
        })?;
        if self.stored.is_usable_as(array.dtype) {
            return Ok(Loaded::Mapped(file, range));
        }
        let all: Vec<_> = self.stored.shape.iter().map(|extent| 0..*extent as i64).collect();
        let copy = self.convert(data, &all, array.dtype);
        file.check().map_err(Error::input).and(copy)
    }

    /// A row-major copy in `dtype` of a region of the array, whose `data` is dense and as the file has
    /// it. Nothing but rounding may change an element.
    pub fn convert(&self, data: &[u8], region: &[Range<i64>], dtype: DType) -> Result<Loaded> {
        let shape = region.iter().map(|range| (range.end - range.start) as usize).collect();
        let own = Stored { shape, ..self.stored.clone() };
        let bytes = data.len() / own.dtype.bytes() * dtype.bytes();
        let mut copy = Buffer::zeroed(bytes).map_err(Error::from_device)?;
        let Err(Misfit { mut at, value }) = own.copy(data, dtype, &mut copy) else {
            return Ok(Loaded::Copied(copy));
        };
        let mut index = Vec::new();
        for (range, extent) in region.iter().zip(&own.shape).rev() {
            index.insert(0, range.start as usize + at % extent);
            at /= extent;
        }
        let index = if index.is_empty() { String::new() } else { format!("{index:?}") };
        let (real, imaginary) = value.parts();
        let overflows =
            dtype.part().inner().is_float() && (imaginary == 0.0 || dtype.part() != dtype);
        let fault =
            if overflows && real.is_finite() { "would make infinite" } else { "cannot hold" };
        let message = format!("{}{index} is {value}, which {dtype} {fault}", self.name);
        let hint = match dtype.inner().is_float() && own.dtype.inner().is_float() {
            true => format!("scale the data, or keep its type with --dtype {}", own.dtype),
            false => format!("change the data, or declare {} as {}", self.name, own.dtype),
        };
        Err(Error::input(message).at(&self.origin).hint(hint))
    }
}

impl Loaded {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Loaded::Mapped(file, range) => &file[range.clone()],
            Loaded::Copied(buffer) => buffer,
        }
    }

    /// Makes sure that its file has not changed under it. Until then, nothing that was computed from
    /// its bytes can be trusted.
    pub fn check(&self) -> Result<()> {
        match self {
            Loaded::Mapped(file, _) => file.check().map_err(Error::input),
            Loaded::Copied(_) => Ok(()),
        }
    }

    /// What `read` makes of its bytes, unless its file has changed meanwhile.
    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let found = read(self.bytes());
        self.check().map(|()| found)
    }
}
