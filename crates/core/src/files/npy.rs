//! The header of NumPy's `.npy` format, versions 1 to 3, as `numpy.lib.format` describes it.

use std::io::Read;

use super::{Stored, read_header_part, truncated, unsupported};
use crate::{DType, Error, Result};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The data that we write starts at a multiple of this many bytes, as NumPy's does.
const ALIGN_BYTES: usize = 64;
/// The header of a plain array is under 2 KiB; NumPy itself reads at most 10,000 bytes by default.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// NumPy's codes, without the byte order. The bits of f8 are written as bytes.
const CODES: [(&str, DType); 11] = [
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("u1", DType::U8),
    ("u1", DType::F8),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

/// Reads the header of a file of `file_bytes` bytes, from its start.
pub fn read_header(file: &mut impl Read, file_bytes: u64) -> Result<Stored> {
    let start = read_header_part(file, MAGIC.len() as u64 + 2)?;
    let length_bytes = match start[MAGIC.len()..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        [major, minor] => {
            return Err(Error::input(format!(
                "it is a .npy file of version {major}.{minor}; only 1.0, 2.0 and 3.0 are known"
            )));
        }
        _ => unreachable!("two bytes follow the magic"),
    };
    let length = read_header_part(file, length_bytes)?;
    let length = length.iter().rev().fold(0, |n, byte| n << 8 | u64::from(*byte));
    if length > MAX_HEADER_BYTES {
        return Err(damaged(&format!("it claims to be {length} bytes long")));
    }
    let text = read_header_part(file, length)?;
    let offset = start.len() as u64 + length_bytes + length;
    let stored = parse(&String::from_utf8_lossy(&text), offset)?;
    let end = stored.bytes().and_then(|bytes| bytes.checked_add(offset));
    match end.ok_or_else(|| damaged("the size of its shape overflows 63 bits"))? {
        end if end > file_bytes => Err(truncated(end, file_bytes)),
        _ => Ok(stored),
    }
}

/// The header of a row-major array in this host's byte order. NumPy has no `bf16`.
pub fn header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let order = if dtype.bytes() == 1 { '|' } else { order };
    let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
    let tuple = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    let (code, _) = CODES.iter().find(|(_, own)| *own == dtype).expect("the format holds it");
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({tuple}), }}");
    let (version, length_bytes) =
        if text.len() + ALIGN_BYTES <= usize::from(u16::MAX) { (1, 2) } else { (2, 4) };
    let before = MAGIC.len() + 2 + length_bytes;
    let total = (before + text.len() + 1).next_multiple_of(ALIGN_BYTES);
    let length = ((total - before) as u32).to_le_bytes();
    let mut header = [MAGIC, &[version, 0], &length[..length_bytes], text.as_bytes()].concat();
    header.resize(total - 1, b' ');
    header.push(b'\n');
    header
}

fn damaged(why: &str) -> Error {
    Error::input(format!("its .npy header is damaged: {why}"))
}

/// Reads the Python dictionary that the header holds.
fn parse(text: &str, offset: u64) -> Result<Stored> {
    let (mut descr, mut column_major, mut shape) = (None, None, None);
    let mut text = Cursor(text);
    text.expect("{")?;
    while !text.eat("}") {
        let key = text.string()?;
        text.expect(":")?;
        match key {
            "descr" if text.eat("[") => return Err(unsupported("records with named fields")),
            "descr" => descr = Some(text.string()?),
            "fortran_order" => column_major = Some(text.boolean()?),
            "shape" => shape = Some(text.shape()?),
            _ => return Err(damaged(&format!("it has the unknown key {key:?}"))),
        }
        text.eat(",");
    }
    let (Some(descr), Some(column_major), Some(shape)) = (descr, column_major, shape) else {
        return Err(damaged("it lacks 'descr', 'fortran_order' or 'shape'"));
    };
    let foreign = if cfg!(target_endian = "big") { '<' } else { '>' };
    let swapped = descr.starts_with(foreign);
    Ok(Stored { dtype: element_type(descr)?, shape, offset, swapped, column_major })
}

fn element_type(descr: &str) -> Result<DType> {
    let code = descr.trim_start_matches(['<', '>', '=', '|']);
    if let Some((_, dtype)) = CODES.iter().find(|(own, _)| *own == code) {
        return Ok(*dtype);
    }
    let resave =
        |dtype: &str| format!("save it again, as with numpy.save(FILE, array.astype('{dtype}'))");
    let (what, hint) = match (code, code.chars().next()) {
        ("V2", _) => (
            "two-byte elements of no type",
            ".npy has no name for bf16: save such arrays as .safetensors".into(),
        ),
        ("V1", _) => (
            "bytes of no type",
            ".npy has no name for f8: save array.view('uint8'), or a .safetensors file".into(),
        ),
        (_, Some('O')) => ("pickled Python objects", resave("float32")),
        (_, Some('i' | 'u')) => ("integers of another width or sign", resave("int64")),
        (_, Some('c')) => ("complex numbers of another width", resave("complex128")),
        (_, Some('f')) => ("floats of another width", resave("float64")),
        (_, Some('U' | 'S')) => ("strings", resave("float32")),
        _ => ("elements of another kind", resave("float32")),
    };
    Err(unsupported(&format!("{what} ({descr:?})")).hint(hint))
}

/// What is left of a header's text.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let found: String = self.0.trim_end().chars().take(20).collect();
        damaged(&format!("expected {wanted} at {found:?}"))
    }

    fn string(&mut self) -> Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let parts = quote.and_then(|quote| self.0.split_once(quote));
        let (string, rest) = parts.ok_or_else(|| self.unexpected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn boolean(&mut self) -> Result<bool> {
        if self.eat("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let rest = self.0.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &self.0[..self.0.len() - rest.len()];
            shape.push(digits.parse().map_err(|_| self.unexpected("an extent"))?);
            self.0 = rest;
            self.eat("L"); // Python 2 wrote long integers so.
            self.eat(",");
        }
        Ok(shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Stored> {
        read_header(&mut &bytes[..], bytes.len() as u64)
    }

    #[test]
    fn headers_are_aligned_and_read_back() {
        for shape in [vec![], vec![3], vec![2, 0, 5], vec![1; 30_000]] {
            let mut file = header(DType::F16, &shape);
            assert_eq!(file.len() % ALIGN_BYTES, 0);
            let offset = file.len() as u64;
            file.extend(vec![0; 2 * shape.iter().product::<usize>()]);
            let (dtype, swapped, column_major) = (DType::F16, false, false);
            assert_eq!(read(&file), Ok(Stored { dtype, shape, offset, swapped, column_major }));
        }
    }

    #[test]
    fn other_writers_spell_the_dictionary_differently() {
        let text = "{\"shape\":(2L,3L),\"fortran_order\" : True,\"descr\":\"=f8\"}";
        let stored = parse(text, 0).unwrap();
        assert_eq!((stored.dtype, stored.shape), (DType::F64, vec![2, 3]));
        assert!(stored.column_major && !stored.swapped);
    }

    #[test]
    fn a_file_cut_anywhere_is_truncated_and_a_changed_byte_never_panics() {
        let file = [header(DType::F32, &[2, 3]), vec![0; 24]].concat();
        for at in MAGIC.len()..file.len() {
            assert!(read(&file[..at]).unwrap_err().to_string().contains("truncated"), "{at}");
            for byte in [0, b'(', b')', b'\'', b'9', b'-', 0xff] {
                let mut changed = file.clone();
                changed[at] = byte;
                if let Ok(stored) = read(&changed) {
                    assert!(stored.offset + stored.bytes().unwrap() <= file.len() as u64);
                }
            }
        }
    }

    #[test]
    fn the_whole_dictionary_is_read() {
        let start = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), ";
        let with = |end: &str| parse(&format!("{start}{end}"), 0);
        assert!(with("'strides': (4, 8)}").unwrap_err().to_string().contains("unknown key"));
        assert!(with("").unwrap_err().to_string().contains("expected a string"));
        // As in Python, the last of two entries counts.
        assert_eq!(with("'shape': (3, 2)}").unwrap().shape, [3, 2]);
    }

    #[test]
    fn a_shape_that_overflows_is_refused() {
        let error = read(&header(DType::F64, &[1 << 40, 1 << 40])).unwrap_err();
        assert!(error.to_string().contains("overflows"), "{error}");
    }
}
