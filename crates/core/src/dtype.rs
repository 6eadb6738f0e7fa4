//! Element types, as callers see them.

use std::fmt;
use std::str::FromStr;

use rhocast_algebra as algebra;
use rhocast_algebra::oracle::Elements;

use crate::{Error, ErrorKind, Result};

/// The type of an array's elements. A kernel computes in its widest type, and at least in `F32`.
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
}

impl DType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        self.inner().bytes() as usize
    }
}

#[doc(hidden)]
impl DType {
    pub fn inner(self) -> algebra::DType {
        match self {
            DType::F16 => algebra::DType::F16,
            DType::Bf16 => algebra::DType::Bf16,
            DType::F32 => algebra::DType::F32,
            DType::F64 => algebra::DType::F64,
        }
    }

    pub fn of(dtype: algebra::DType) -> DType {
        match dtype {
            algebra::DType::F16 => DType::F16,
            algebra::DType::Bf16 => DType::Bf16,
            algebra::DType::F32 => DType::F32,
            _ => DType::F64,
        }
    }

    /// A type as kernels spell it: `f32[2,3]`.
    pub fn with_shape(self, shape: &[usize]) -> String {
        format!("{self}[{}]", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    pub fn elements(self, bytes: &[u8]) -> Elements<'_> {
        match self {
            DType::F16 => Elements::F16(bytemuck::cast_slice(bytes)),
            DType::Bf16 => Elements::Bf16(bytemuck::cast_slice(bytes)),
            DType::F32 => Elements::F32(bytemuck::cast_slice(bytes)),
            DType::F64 => Elements::F64(bytemuck::cast_slice(bytes)),
        }
    }

    /// The value of one element, given as its bytes in this host's order.
    pub fn decode(self, element: &[u8]) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        match self {
            DType::F16 => read::<half::f16>(element).into(),
            DType::Bf16 => read::<half::bf16>(element).into(),
            DType::F32 => read::<f32>(element).into(),
            DType::F64 => read(element),
        }
    }

    /// Rounds `value` to this type, and stores its bytes in this host's order.
    pub fn encode(self, value: f64, element: &mut [u8]) {
        match self {
            DType::F16 => element.copy_from_slice(&half::f16::from_f64(value).to_ne_bytes()),
            DType::Bf16 => element.copy_from_slice(&half::bf16::from_f64(value).to_ne_bytes()),
            DType::F32 => element.copy_from_slice(&(value as f32).to_ne_bytes()),
            DType::F64 => element.copy_from_slice(&value.to_ne_bytes()),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.inner().name())
    }
}

/// Reads `f64`, `f32`, `f16` and `bf16`, or their names in NumPy and PyTorch, such as `float32`.
impl FromStr for DType {
    type Err = Error;
    fn from_str(name: &str) -> Result<DType> {
        match name.to_ascii_lowercase().as_str() {
            "f16" | "fp16" | "float16" => Ok(DType::F16),
            "bf16" | "bfloat16" => Ok(DType::Bf16),
            "f32" | "fp32" | "float32" => Ok(DType::F32),
            "f64" | "fp64" | "float64" => Ok(DType::F64),
            _ => Err(Error::new(
                ErrorKind::ElementType,
                format!("`{name}` is not an element type; there are f64, f32, f16 and bf16"),
            )),
        }
    }
}

/// A Rust type that arrays can be made of: `f64`, `f32`, and the `half` crate's `f16` and `bf16`.
pub trait Element: sealed::Sealed {
    /// Its element type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: bytemuck::Pod {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(half::f16 => F16, half::bf16 => Bf16, f32 => F32, f64 => F64);
