//! The type of an einsum's result, by NumPy's rules.

use crate::dtype::DType::{self, *};

/// The narrowest type that holds the values of all, as `numpy.result_type` finds it. Where that would
/// be int16, which kernels lack, it is `I32`; f8 alone gives `F32`.
pub(super) fn promote(all: &[DType]) -> DType {
    let has = |dtype| all.contains(&dtype);
    let is_wide = has(F64) || has(C128) || has(I32) || has(I64);
    if all.iter().any(|dtype| dtype.is_complex()) {
        return if is_wide { C128 } else { C64 };
    }
    match () {
        () if !all.iter().all(|dtype| dtype.is_integer()) => match (has(F16), has(Bf16)) {
            _ if is_wide => F64,
            (true, false) if !has(F32) => F16,
            (false, true) if !has(F32) => Bf16,
            _ => F32,
        },
        () if has(I8) && has(U8) && !has(I64) => I32,
        () => [I64, I32, I8, U8].into_iter().find(|dtype| has(*dtype)).unwrap_or(Bool),
    }
}
