//! A caller's array, as it lies in memory.

use std::ops::Range;
use std::ptr;

use rhocast_core::{DType, Error, Result};
use smallvec::SmallVec;

pub const MAX_RANK: usize = 8;

#[derive(Clone, Copy)]
pub struct Dimension {
    pub extent: usize,
    /// In bytes.
    pub stride: isize,
}

pub struct View {
    /// The element whose subscripts are all 0.
    data: *mut u8,
    pub dtype: DType,
    /// Where no step is taken, the stride is 0.
    pub dimensions: SmallVec<[Dimension; MAX_RANK]>,
    /// The addresses from its lowest byte to its highest.
    pub span: Range<usize>,
}

/// The direction of a copy between an array and a dense one.
#[derive(Clone, Copy)]
pub enum Copying {
    Gather,
    Scatter,
}

impl View {
    /// Refuses what no memory could hold, so that no arithmetic on a view overflows.
    pub fn new(
        data: *mut u8,
        dtype: DType,
        mut dimensions: SmallVec<[Dimension; MAX_RANK]>,
    ) -> Result<View> {
        let is_empty = dimensions.iter().any(|it| it.extent == 0);
        dimensions.iter_mut().filter(|it| is_empty || it.extent == 1).for_each(|it| it.stride = 0);
        if data.is_null() && !is_empty {
            return Err(Error::input("its data is a null pointer"));
        }
        let span = || {
            let (mut low, mut high, mut bytes) = (0isize, 0isize, dtype.bytes() as isize);
            for Dimension { extent, stride } in &dimensions {
                bytes = bytes.checked_mul((*extent).max(1) as isize)?;
                let end = if *stride < 0 { &mut low } else { &mut high };
                *end = end.checked_add(stride.checked_mul(*extent as isize - 1)?)?;
            }
            high = high.checked_add(if is_empty { 0 } else { dtype.bytes() as isize })?;
            high.checked_sub(low)?;
            Some(data.addr().checked_add_signed(low)?..data.addr().checked_add_signed(high)?)
        };
        let span =
            span().ok_or_else(|| Error::input("its shape and strides reach past all memory"))?;
        Ok(View { data, dtype, dimensions, span })
    }

    /// A scalar that lies nowhere, and so overlaps nothing.
    pub fn of_scalar(dtype: DType) -> View {
        View { data: ptr::null_mut(), dtype, dimensions: SmallVec::new(), span: 0..0 }
    }

    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> {
        self.dimensions.iter().map(|it| it.extent)
    }

    pub fn elements(&self) -> usize {
        self.shape().product()
    }

    /// Its lowest byte.
    pub fn start(&self) -> *mut u8 {
        self.data.with_addr(self.span.start)
    }

    /// Whether it is row-major, with no gaps.
    pub fn is_dense(&self) -> bool {
        let next = |stride: usize, it: &Dimension| {
            (it.extent == 1 || it.stride == stride as isize).then_some(stride * it.extent)
        };
        self.span.is_empty() || self.dimensions.iter().try_rfold(self.dtype.bytes(), next).is_some()
    }

    /// Whether code can address its elements: they are aligned, and whole elements apart.
    pub fn is_regular(&self) -> bool {
        self.data.addr().is_multiple_of(self.dtype.part().bytes())
            && self.dimensions.iter().all(|it| it.stride % self.dtype.bytes() as isize == 0)
    }

    /// In elements, if it is regular.
    pub fn strides(&self) -> impl ExactSizeIterator<Item = i64> {
        self.dimensions.iter().map(|it| it.stride as i64 / self.dtype.bytes() as i64)
    }

    /// Copies its elements to a dense array, or from one.
    ///
    /// # Safety
    /// Its elements are valid to read, or to write, and no other thread touches what is written.
    #[allow(unsafe_code, reason = "the elements are the caller's")]
    pub unsafe fn copy(&self, dense: &mut [u8], direction: Copying) {
        if self.span.is_empty() {
            return;
        }
        // The last dimensions are one run of bytes, as far as they have no gaps.
        let (mut outer, mut run) = (&self.dimensions[..], self.dtype.bytes());
        while let [rest @ .., last] = outer
            && (last.extent == 1 || last.stride == run as isize)
        {
            (outer, run) = (rest, run * last.extent);
        }
        let (mut index, mut own) = ([0; MAX_RANK], self.data);
        for other in dense[..self.elements() * self.dtype.bytes()].chunks_exact_mut(run) {
            let (from, to) = match direction {
                Copying::Gather => (own, other.as_mut_ptr()),
                Copying::Scatter => (other.as_mut_ptr(), own),
            };
            // SAFETY: `own` is at a run of the array's elements, for which the caller vouches.
            unsafe { ptr::copy_nonoverlapping(from, to, run) };
            for (at, Dimension { extent, stride }) in index.iter_mut().zip(outer).rev() {
                *at = (*at + 1) % extent;
                if *at > 0 {
                    own = own.wrapping_offset(*stride);
                    break;
                }
                own = own.wrapping_offset(-stride * (*extent as isize - 1));
            }
        }
    }
}
