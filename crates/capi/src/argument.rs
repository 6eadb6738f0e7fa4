//! `rhocast_arg`, and its checks.

use rhocast_core::{DType, Error, ErrorKind, Result};

use crate::view::{Dimension, MAX_RANK, View};

const REAL: i32 = 0x700;
const INTEGER: i32 = 0x800;

/// The element types, by their codes in `rhocast.h`.
const TYPES: [(i32, DType); 12] = [
    (0x108, DType::F64),
    (0x104, DType::F32),
    (0x102, DType::F16),
    (0x101, DType::F8),
    (0x202, DType::Bf16),
    (0x308, DType::I64),
    (0x304, DType::I32),
    (0x301, DType::I8),
    (0x401, DType::U8),
    (0x501, DType::Bool),
    (0x610, DType::C128),
    (0x608, DType::C64),
];

/// An array, or a number that is passed by value.
#[repr(C)]
pub struct Argument {
    data: *mut u8,
    code: i32,
    rank: i32,
    shape: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    real: f64,
    integer: i64,
}

impl Argument {
    pub fn is_value(&self) -> bool {
        matches!(self.code, REAL | INTEGER)
    }

    /// Its element type, if it is an array of a known one.
    pub fn dtype(&self) -> Option<DType> {
        TYPES.iter().find(|(code, _)| *code == self.code).map(|(_, dtype)| *dtype)
    }

    /// The run-time integer that it is.
    pub fn integer(&self) -> Result<i64> {
        let refusal =
            || Error::new(ErrorKind::ElementType, "it must be an integer, passed by value");
        (self.code == INTEGER).then_some(self.integer).ok_or_else(refusal)
    }

    /// The array that it is.
    pub fn array(&self) -> Result<View> {
        let Argument { data, code, rank, shape, strides, .. } = self;
        let dtype = self.dtype().ok_or_else(|| {
            let message = format!("its type is {code}, which is none of those in rhocast.h");
            Error::new(ErrorKind::ElementType, message)
        })?;
        let rank =
            usize::try_from(*rank).ok().filter(|rank| *rank <= MAX_RANK).ok_or_else(|| {
                Error::input(format!("its rank is {rank}, and must be from 0 to {MAX_RANK}"))
            })?;
        let shape = &shape[..rank];
        if shape.iter().any(|extent| *extent < 0) {
            return Err(Error::input(format!("its shape {shape:?} has a negative extent")));
        }
        let dimension = |(extent, stride): (&i64, &i64)| Dimension {
            extent: *extent as usize,
            stride: *stride as isize,
        };
        View::new(*data, dtype, shape.iter().zip(strides).map(dimension).collect())
    }

    /// The number that it is, as a word whose first bytes are an element of this type.
    pub fn scalar(&self, dtype: DType) -> Result<u64> {
        fn word<const N: usize>(element: [u8; N]) -> u64 {
            u64::from_ne_bytes(std::array::from_fn(|at| element.get(at).copied().unwrap_or(0)))
        }
        let integer = self.integer;
        let real = if self.code == REAL { self.real } else { integer as f64 };
        let stored = match (self.code, dtype) {
            (_, DType::F64) => Ok(word(real.to_ne_bytes())),
            (_, DType::F32) => Ok(word((real as f32).to_ne_bytes())),
            (INTEGER, DType::I64) => Ok(word(integer.to_ne_bytes())),
            (INTEGER, DType::I32) => i32::try_from(integer).map(|it| word(it.to_ne_bytes())),
            (INTEGER, DType::I8) => i8::try_from(integer).map(|it| word(it.to_ne_bytes())),
            (INTEGER, DType::U8) => u8::try_from(integer).map(|it| word([it])),
            (INTEGER, DType::Bool) => Ok(word([u8::from(integer != 0)])),
            _ => {
                let message = format!("it is {dtype}, which this number cannot be passed as");
                return Err(Error::new(ErrorKind::ElementType, message)
                    .hint(format!("pass an array of {dtype}, which may have rank 0")));
            }
        };
        stored.map_err(|_| Error::input(format!("{integer} is out of the range of {dtype}")))
    }
}
