//! The `.safetensors` format: the header's length, JSON that locates each array, and their data.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::{Entry, Named, Stored, read_header_part, truncated, unsupported};
use crate::{DType, Error, Result};

/// The header's length takes this many bytes.
pub const LENGTH_BYTES: usize = 8;
/// The limit of the format's own reader.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The data that we write starts on a cache line, so that it is fast when it is mapped.
const ALIGN_BYTES: usize = 64;

const DTYPES: [(DType, Dtype); 11] = [
    (DType::F16, Dtype::F16),
    (DType::Bf16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F8, Dtype::F8_E4M3),
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::C64, Dtype::C64),
];

/// A file whose tensors, of any type, and whose metadata are carried into the one that replaces it.
pub struct Existing {
    file: File,
    header: Metadata,
    /// The offset of its data.
    start: u64,
}

/// Where the data of a tensor that is being written comes from.
enum Source<'a> {
    /// The array at this position.
    New(usize),
    /// This offset in the data of a file.
    Kept(&'a Existing, u64),
}

/// Reads the header of a file of `file_bytes` bytes, from its start. The entries are in name order.
pub fn read_header(file: &mut impl Read, file_bytes: u64) -> Result<Vec<Entry>> {
    let (metadata, start) = parse(file, file_bytes)?;
    let entry = |(name, info)| Entry { name: Some(name), stored: locate(info, start) };
    let mut entries: Vec<Entry> = metadata.tensors().into_iter().map(entry).collect();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

/// The header, and the offset of the data.
fn parse(file: &mut impl Read, file_bytes: u64) -> Result<(Metadata, u64)> {
    let damaged = |why| Error::input(format!("its .safetensors header is damaged: {why}"));
    let length = read_header_part(file, LENGTH_BYTES as u64)?;
    let length = u64::from_le(bytemuck::pod_read_unaligned(&length));
    if length > MAX_HEADER_BYTES {
        return Err(damaged(format!("it claims to be {length} bytes long")));
    }
    let metadata: Metadata = serde_json::from_slice(&read_header_part(file, length)?)
        .map_err(|error| damaged(error.to_string()))?;
    let start = LENGTH_BYTES as u64 + length;
    let end = start.saturating_add(metadata.data_len() as u64);
    if end > file_bytes {
        return Err(truncated(end, file_bytes));
    }
    Ok((metadata, start))
}

fn locate(info: &TensorInfo, start: u64) -> Result<Stored> {
    let Some((dtype, _)) = DTYPES.into_iter().find(|(_, theirs)| *theirs == info.dtype) else {
        let name = info.dtype.to_string();
        let what = match name.chars().next() {
            Some('I' | 'U') => "integers of another width or sign",
            _ => "floats of another format",
        };
        return Err(unsupported(&format!("{what} ({name})")));
    };
    Ok(Stored {
        dtype,
        shape: info.shape.clone(),
        offset: start + info.data_offsets.0 as u64,
        swapped: cfg!(target_endian = "big"),
        column_major: false,
    })
}

impl Existing {
    /// Refuses a file unless its header accounts for every byte.
    pub fn open(path: &Path) -> Result<Existing> {
        let mut file = File::open(path).map_err(Error::io)?;
        let file_bytes = file.metadata().map_err(Error::io)?.len();
        let (header, start) = parse(&mut file, file_bytes)?;
        match file_bytes - start - header.data_len() as u64 {
            0 => Ok(Existing { file, header, start }),
            rest => Err(Error::input(format!("it has {rest} bytes after its last tensor"))),
        }
    }

    fn copy(&self, offset: u64, bytes: u64, out: &mut dyn Write) -> io::Result<()> {
        (&self.file).seek(SeekFrom::Start(self.start + offset))?;
        match io::copy(&mut (&self.file).take(bytes), out)? == bytes {
            true => Ok(()),
            false => Err(io::Error::other("it was truncated while its tensors were copied")),
        }
    }
}

/// Writes a file of `arrays`, and of the metadata and the tensors of other names in an `existing` one.
/// `elements` writes those of the array at a position.
pub fn write(
    arrays: &[Named],
    existing: Option<&Existing>,
    out: &mut dyn Write,
    elements: impl Fn(usize, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut tensors = Vec::new();
    if let Some(existing) = existing {
        let mut others = Vec::from_iter(existing.header.tensors());
        others.retain(|(name, _)| arrays.iter().all(|array| array.name != name));
        others.sort_by_key(|(name, info)| (info.data_offsets, name.clone()));
        tensors.extend(others.into_iter().map(|(name, info)| {
            (name, info.clone(), Source::Kept(existing, info.data_offsets.0 as u64))
        }));
    }
    for (at, Named { name, dtype, shape, .. }) in arrays.iter().enumerate() {
        let data_offsets = (0, shape.iter().product::<usize>() * dtype.bytes());
        let (_, dtype) =
            DTYPES.into_iter().find(|(ours, _)| ours == dtype).expect("the format holds it");
        let info = TensorInfo { dtype, shape: shape.to_vec(), data_offsets };
        tensors.push((name.to_string(), info, Source::New(at)));
    }
    // With the widest type first, every tensor is aligned for its own.
    tensors.sort_by_key(|(_, info, _)| std::cmp::Reverse(info.dtype.bitsize()));
    let mut end = 0;
    for (_, TensorInfo { data_offsets: (first, last), .. }, _) in &mut tensors {
        (*first, *last) = (end, end + (*last - *first));
        end = *last;
    }

    let infos = tensors.iter().map(|(name, info, _)| (name.clone(), info.clone()));
    let notes = existing.and_then(|existing| existing.header.metadata().clone());
    out.write_all(&header(&Metadata::new(notes, infos.collect()).map_err(io::Error::other)?)?)?;
    tensors.iter().try_for_each(|(_, TensorInfo { data_offsets: (first, last), .. }, source)| {
        match source {
            Source::New(at) => elements(*at, out),
            Source::Kept(existing, offset) => existing.copy(*offset, (last - first) as u64, out),
        }
    })
}

fn header(metadata: &Metadata) -> io::Result<Vec<u8>> {
    let mut json = serde_json::to_value(metadata)?;
    // They come in the order of a hash table, and the same file should have the same bytes.
    if let Some(notes) = json.get_mut("__metadata__") {
        notes.sort_all_objects();
    }
    let mut text = serde_json::to_vec(&json)?;
    text.resize((LENGTH_BYTES + text.len()).next_multiple_of(ALIGN_BYTES) - LENGTH_BYTES, b' ');
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}
