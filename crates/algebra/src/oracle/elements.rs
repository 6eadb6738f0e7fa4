//! The caller's arrays, read where they lie.

use half::{bf16, f16};

use crate::dtype::DType;
use crate::expr::IntOp;

/// The elements of a dense array. Those of a 16-bit type are given as their bits.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    /// [`DType::F16`].
    F16(&'a [u16]),
    /// [`DType::Bf16`].
    Bf16(&'a [u16]),
    /// [`DType::F32`].
    F32(&'a [f32]),
    /// [`DType::F64`].
    F64(&'a [f64]),
    /// [`DType::I4`], two to a byte.
    I4(&'a [u8]),
    /// [`DType::I8`].
    I8(&'a [i8]),
    /// [`DType::U8`], which holds `Bool` and `F8` too.
    U8(&'a [u8]),
    /// [`DType::I32`].
    I32(&'a [i32]),
    /// [`DType::I64`].
    I64(&'a [i64]),
}

impl Elements<'_> {
    /// The type and the number of the elements.
    pub(super) fn layout(self) -> (DType, i64) {
        match self {
            Elements::F16(all) => (DType::F16, all.len() as i64),
            Elements::Bf16(all) => (DType::Bf16, all.len() as i64),
            Elements::F32(all) => (DType::F32, all.len() as i64),
            Elements::F64(all) => (DType::F64, all.len() as i64),
            Elements::I4(all) => (DType::I4, 2 * all.len() as i64),
            Elements::I8(all) => (DType::I8, all.len() as i64),
            Elements::U8(all) => (DType::U8, all.len() as i64),
            Elements::I32(all) => (DType::I32, all.len() as i64),
            Elements::I64(all) => (DType::I64, all.len() as i64),
        }
    }

    /// The element at `offset`, in a [slot](DType::to_slot).
    #[inline]
    pub fn get(self, offset: usize) -> f64 {
        match self {
            Elements::F16(all) => f16::from_bits(all[offset]).to_f64(),
            Elements::Bf16(all) => bf16::from_bits(all[offset]).to_f64(),
            Elements::F32(all) => all[offset].into(),
            Elements::F64(all) => all[offset],
            Elements::I4(all) => {
                DType::to_slot(IntOp::Nibble.apply(all[offset / 2].into(), offset as i64))
            }
            Elements::I8(all) => DType::to_slot(all[offset].into()),
            Elements::U8(all) => DType::to_slot(all[offset].into()),
            Elements::I32(all) => DType::to_slot(all[offset].into()),
            Elements::I64(all) => DType::to_slot(all[offset]),
        }
    }

    /// `f` of so many elements: those at `first`, `first + stride` and so on.
    #[inline]
    pub(super) fn gather<T>(
        self,
        first: i64,
        stride: i64,
        count: usize,
        f: impl Fn(f64) -> T,
    ) -> Vec<T> {
        let line = (first, stride, count);
        match self {
            Elements::F16(all) => along(all, line, |x| f(f16::from_bits(x).to_f64())),
            Elements::Bf16(all) => along(all, line, |x| f(bf16::from_bits(x).to_f64())),
            Elements::F32(all) => along(all, line, |x| f(x.into())),
            Elements::F64(all) => along(all, line, f),
            _ => (0..count as i64).map(|k| f(self.get((first + k * stride) as usize))).collect(),
        }
    }
}

/// One loop for each type, which the compiler can vectorize.
fn along<E: Copy, T>(
    all: &[E],
    (first, stride, count): (i64, i64, usize),
    f: impl Fn(E) -> T,
) -> Vec<T> {
    match stride {
        1 => all[first as usize..][..count].iter().map(|x| f(*x)).collect(),
        _ => (0..count as i64).map(|k| f(all[(first + k * stride) as usize])).collect(),
    }
}
