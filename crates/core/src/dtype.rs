//! Element types, as callers see them.

use std::fmt;
use std::str::FromStr;

use num_complex::Complex;
use rhocast_algebra as algebra;
use rhocast_algebra::oracle::Elements;

use crate::{Error, ErrorKind, Result, text};

/// The type of an array's elements. A kernel computes with reals in its widest type of them, and at
/// least in `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DType {
    /// IEEE binary16.
    F16,
    /// The upper half of a binary32.
    Bf16,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// A signed half of a byte. Only a [`Parameter`](crate::Parameter) has this type: a call takes
    /// `U8`s, each with two neighbours along the last axis, the first in its low half.
    I4,
    /// A signed byte.
    I8,
    /// An unsigned byte.
    U8,
    /// A byte that is 0 or 1.
    Bool,
    /// A signed integer of 32 bits.
    I32,
    /// A signed integer of 64 bits.
    I64,
    /// E4M3 with no infinities, as PyTorch's `float8_e4m3fn`.
    F8,
    /// Two `F32`s: the real part, and then the imaginary one.
    C64,
    /// Two `F64`s.
    C128,
}

/// The bits of an element of [`DType::F8`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F8(pub u8);

/// Each type, with its names in NumPy and PyTorch.
const TYPES: [(DType, algebra::DType, &[&str]); 13] = [
    (DType::F16, algebra::DType::F16, &["fp16", "float16"]),
    (DType::Bf16, algebra::DType::Bf16, &["bfloat16"]),
    (DType::F32, algebra::DType::F32, &["fp32", "float32"]),
    (DType::F64, algebra::DType::F64, &["fp64", "float64"]),
    (DType::I4, algebra::DType::I4, &["int4"]),
    (DType::I8, algebra::DType::I8, &["int8"]),
    (DType::U8, algebra::DType::U8, &["uint8"]),
    (DType::Bool, algebra::DType::Bool, &[]),
    (DType::I32, algebra::DType::I32, &["int32"]),
    (DType::I64, algebra::DType::I64, &["int64"]),
    (DType::F8, algebra::DType::F8, &["fp8", "float8_e4m3fn"]),
    (DType::C64, algebra::DType::C64, &["complex64"]),
    (DType::C128, algebra::DType::C128, &["complex128"]),
];

impl DType {
    /// The size of one element, or of the byte that holds it.
    pub fn bytes(self) -> usize {
        self.inner().bytes() as usize
    }
}

#[doc(hidden)]
impl DType {
    pub fn inner(self) -> algebra::DType {
        TYPES[self as usize].1
    }

    pub fn of(dtype: algebra::DType) -> DType {
        TYPES.iter().find(|(_, inner, _)| *inner == dtype).expect("the table has every type").0
    }

    /// The type of each half of a complex element. Any other is its own.
    pub fn part(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// Whether an array of integers is converted to it unasked, where no value changes.
    pub fn is_plain_integer(self) -> bool {
        matches!(self, DType::I8 | DType::U8 | DType::I32 | DType::I64)
    }

    /// Whether its bytes stand for those of `wanted`. NumPy has no f8, and keeps its bits as `u8`.
    pub fn passes_as(self, wanted: DType) -> bool {
        self == wanted || (self, wanted) == (DType::U8, DType::F8)
    }

    /// A type as kernels spell it: `f32[2,3]`.
    pub fn with_shape(self, shape: &[usize]) -> String {
        format!("{self}[{}]", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    pub fn elements(self, bytes: &[u8]) -> Elements<'_> {
        match self {
            DType::F16 => Elements::F16(bytemuck::cast_slice(bytes)),
            DType::Bf16 => Elements::Bf16(bytemuck::cast_slice(bytes)),
            DType::F32 | DType::C64 => Elements::F32(bytemuck::cast_slice(bytes)),
            DType::F64 | DType::C128 => Elements::F64(bytemuck::cast_slice(bytes)),
            DType::I4 => Elements::I4(bytes),
            DType::I8 => Elements::I8(bytemuck::cast_slice(bytes)),
            DType::U8 | DType::Bool | DType::F8 => Elements::U8(bytes),
            DType::I32 => Elements::I32(bytemuck::cast_slice(bytes)),
            DType::I64 => Elements::I64(bytemuck::cast_slice(bytes)),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.inner().name())
    }
}

/// Reads a type as kernels spell it, or its name in NumPy and PyTorch, such as `float32`.
impl FromStr for DType {
    type Err = Error;
    fn from_str(name: &str) -> Result<DType> {
        let lower = name.to_ascii_lowercase();
        let mut types = TYPES.iter();
        let found = types.find(|(_, own, others)| own.name() == lower || others.contains(&&*lower));
        found.map(|(dtype, ..)| *dtype).ok_or_else(|| {
            let all = text::list(algebra::DType::DECLARABLE);
            Error::new(
                ErrorKind::ElementType,
                format!("`{name}` is not an element type; there are {all}"),
            )
        })
    }
}

/// A Rust type that arrays can be made of: `f64`, `f32`, `i64`, `i32`, `i8`, `u8`, `bool`, [`F8`], the
/// `half` crate's `f16` and `bf16`, and the `num-complex` crate's `Complex` of `f32` or `f64`.
pub trait Element: sealed::Sealed {
    /// Its element type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: Copy + 'static {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(half::f16 => F16, half::bf16 => Bf16, f32 => F32, f64 => F64, F8 => F8);
elements!(i8 => I8, u8 => U8, bool => Bool, i32 => I32, i64 => I64);
elements!(Complex<f32> => C64, Complex<f64> => C128);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_of_the_language_is_read_back_from_its_name() {
        for inner in algebra::DType::DECLARABLE {
            assert_eq!(inner.name().parse::<DType>().map(DType::inner), Ok(inner));
        }
    }
}
