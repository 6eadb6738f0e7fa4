//! How an array lies in a file, and the copy that makes it row-major and native.

use crate::DType;
use crate::value::Value;

/// A column-major array is copied in strips of this many columns: few enough for each to stay in
/// L1 while it is read, and enough to fill the cache lines that are written.
const STRIP_COLUMNS: usize = 32;

/// Where and how a file holds one array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Bytes from the start of the file.
    pub offset: u64,
    /// Whether the bytes of an element are in the order opposite to this host's.
    pub swapped: bool,
    /// Whether the first index varies fastest, as in Fortran.
    pub column_major: bool,
}

/// The first element that a copy has changed by more than rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Misfit {
    /// Its row-major offset.
    pub at: usize,
    pub value: Value,
}

impl Stored {
    /// The size of the data, unless it or an extent overflows 63 bits.
    pub fn bytes(&self) -> Option<u64> {
        let extents = self.shape.iter().map(|extent| i64::try_from(*extent).ok());
        let extents: Vec<i64> = extents.collect::<Option<_>>()?;
        let element = if extents.contains(&0) { 0 } else { self.dtype.bytes() as i64 };
        extents.into_iter().try_fold(element, i64::checked_mul).map(|bytes| bytes as u64)
    }

    /// Whether a kernel that wants `dtype` can read the data where it lies in a mapped file.
    pub fn is_usable_as(&self, dtype: DType) -> bool {
        let aligned = self.offset.is_multiple_of(dtype.part().bytes() as u64);
        self.dtype.passes_as(dtype) && aligned && !self.swapped && !self.is_transposed()
    }

    fn is_transposed(&self) -> bool {
        self.column_major && self.shape.iter().filter(|extent| **extent > 1).count() > 1
    }

    /// Copies the file's `data` into a row-major array of `dtype` in this host's byte order.
    pub fn copy(&self, data: &[u8], dtype: DType, array: &mut [u8]) -> Result<(), Misfit> {
        if self.dtype.passes_as(dtype) && !self.swapped && !self.is_transposed() {
            array.copy_from_slice(data);
            return Ok(());
        }
        match self.dtype.bytes() {
            1 => self.copy_elements::<1>(data.as_chunks().0, dtype, array),
            2 => self.copy_elements::<2>(data.as_chunks().0, dtype, array),
            4 => self.copy_elements::<4>(data.as_chunks().0, dtype, array),
            8 => self.copy_elements::<8>(data.as_chunks().0, dtype, array),
            _ => self.copy_elements::<16>(data.as_chunks().0, dtype, array),
        }
    }

    fn copy_elements<const N: usize>(
        &self,
        data: &[[u8; N]],
        dtype: DType,
        array: &mut [u8],
    ) -> Result<(), Misfit> {
        let (width, mut first) = (dtype.bytes(), None::<Misfit>);
        let mut copy = |from: usize, to: usize| {
            let mut element = data[from];
            if self.swapped {
                element.chunks_mut(self.dtype.part().bytes()).for_each(<[u8]>::reverse);
            }
            let room = &mut array[to * width..][..width];
            if self.dtype.passes_as(dtype) {
                return room.copy_from_slice(&element);
            }
            let value = Value::of(self.dtype, &element);
            if !value.store(dtype, room) && first.is_none_or(|first| to < first.at) {
                first = Some(Misfit { at: to, value });
            }
        };
        if self.is_transposed() && !data.is_empty() {
            for_each_transposed(&self.shape, copy);
        } else {
            (0..data.len()).for_each(|at| copy(at, at));
        }
        first.map_or(Ok(()), Err)
    }
}

/// Calls `f` with the column-major and the row-major offset of each element.
fn for_each_transposed(shape: &[usize], mut f: impl FnMut(usize, usize)) {
    let shape: Vec<usize> = shape.iter().copied().filter(|extent| *extent > 1).collect();
    let Some((&columns, outer)) = shape.split_last() else { return };
    let rows: usize = outer.iter().product();
    for strip in (0..columns).step_by(STRIP_COLUMNS) {
        for row in 0..rows {
            let digit = |(to, rest), extent| (to * extent + rest % extent, rest / extent);
            let (to, _): (usize, usize) = outer.iter().fold((0, row), digit);
            for column in strip..columns.min(strip + STRIP_COLUMNS) {
                f(column * rows + row, to * columns + column);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swapped_column_major_array_is_converted_element_by_element() {
        let (a, b, c) = (3, 2, STRIP_COLUMNS + 5);
        let mut data = Vec::new();
        for (k, j, i) in (0..a * b * c).map(|at| (at / (a * b), at / a % b, at % a)) {
            data.extend((((i * b + j) * c + k) as f64).to_bits().swap_bytes().to_ne_bytes());
        }
        let shape = vec![a, 1, b, c, 1];
        let stored =
            Stored { dtype: DType::F64, shape, offset: 0, swapped: true, column_major: true };
        let mut array = vec![0f32; a * b * c];
        stored.copy(&data, DType::F32, bytemuck::cast_slice_mut(&mut array)).unwrap();
        assert!(array.iter().enumerate().all(|(at, value)| *value == at as f32), "{array:?}");
    }
}
