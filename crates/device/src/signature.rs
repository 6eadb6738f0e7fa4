//! What a compiled function takes, and the check of a call against it.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::slice;

use bytemuck::Pod;

use crate::Error;

/// All that a compiled function touches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The arrays, in the order of the C function's `arrays`.
    pub arrays: Vec<ArrayParameter>,
    /// The run-time integers, in the order of its `integers`.
    pub integers: Vec<IntegerParameter>,
    /// For each phase, the number of workers.
    pub phases: Vec<usize>,
    /// Bytes of scratch. A call finds it aligned to 4096, with any contents.
    pub scratch_bytes: usize,
    /// Whether the scratch starts with four words of 64 bits through which the function steers its caller.
    /// The first is the phase that runs next, and is one more than the present one unless that changes
    /// it. The second is 0 until a check fails. It then has the check's number, from 1, and the others
    /// have its position and its value. On a GPU, the first is for [`Step::Exit`](crate::gpu::Step).
    pub jumps: bool,
}

/// An array that a function takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayParameter {
    /// For messages.
    pub name: String,
    /// Its size.
    pub bytes: usize,
    /// A power of two, such as the size of an element. The address must be a multiple of it.
    pub align: usize,
    /// Whether the function stores to it.
    pub written: bool,
}

/// A run-time integer that a function takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IntegerParameter {
    /// For messages.
    pub name: String,
    /// The values for which the function stays inside its arrays.
    pub range: RangeInclusive<i64>,
}

/// An array lent to one launch.
#[derive(Debug)]
pub struct Arg<'a> {
    pub(crate) address: *mut u8,
    bytes: usize,
    writable: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for a `&[u8]` or a `&mut [u8]`, and both may go to another thread.
unsafe impl Send for Arg<'_> {}

impl<'a> Arg<'a> {
    /// An array that is only read.
    pub fn read<T: Pod>(values: &'a [T]) -> Arg<'a> {
        // SAFETY: the borrow keeps the values alive and unchanged.
        unsafe { Arg::from_raw(values.as_ptr().cast_mut().cast(), size_of_val(values), false) }
    }

    /// An array that may be written.
    pub fn write<T: Pod>(values: &'a mut [T]) -> Arg<'a> {
        // SAFETY: the borrow is exclusive, and every bit pattern is a `T`.
        unsafe { Arg::from_raw(values.as_mut_ptr().cast(), size_of_val(values), true) }
    }

    /// An array in foreign memory. It may overlap others: a launch checks for that.
    ///
    /// # Safety
    /// For `'a`, the `bytes` bytes at `address` must be valid to read, and to write if `writable`.
    pub unsafe fn from_raw(address: *mut u8, bytes: usize, writable: bool) -> Arg<'a> {
        Arg { address, bytes, writable, borrow: PhantomData }
    }

    /// Its bytes.
    pub fn contents(&self) -> &[u8] {
        match self.bytes {
            0 => &[],
            // SAFETY: whoever made it vouched for these bytes.
            bytes => unsafe { slice::from_raw_parts(self.address, bytes) },
        }
    }

    /// It must be writable.
    pub(crate) fn contents_mut(&mut self) -> &mut [u8] {
        assert!(self.writable);
        match self.bytes {
            0 => &mut [],
            // SAFETY: whoever made it vouched that these bytes may be written.
            bytes => unsafe { slice::from_raw_parts_mut(self.address, bytes) },
        }
    }
}

/// An array that is lent to a launch, on the host or on a device.
pub(crate) trait Argument {
    fn loan(&self) -> Loan;
}

/// All that the checks know of an [`Argument`].
#[derive(Clone, Copy)]
pub(crate) struct Loan {
    pub bytes: usize,
    pub writable: bool,
    /// `None` for a whole allocation that hides its address: it is aligned, and overlaps nothing.
    pub address: Option<u64>,
}

impl Loan {
    pub(crate) fn overlaps(self, other: Loan) -> bool {
        self.address.zip(other.address).is_some_and(|(mine, theirs)| {
            mine.max(theirs) < (mine + self.bytes as u64).min(theirs + other.bytes as u64)
        })
    }
}

impl Argument for Arg<'_> {
    fn loan(&self) -> Loan {
        let address = Some(self.address.addr() as u64);
        Loan { bytes: self.bytes, writable: self.writable, address }
    }
}

impl Signature {
    pub(crate) fn check(&self, arrays: &[impl Argument], integers: &[i64]) -> Result<(), Error> {
        self.check_unaligned(arrays, integers)?;
        for (ArrayParameter { name, bytes, align, .. }, array) in self.arrays.iter().zip(arrays) {
            let stray = array.loan().address.unwrap_or(0) & align.saturating_sub(1) as u64;
            if *bytes > 0 && stray != 0 {
                return Err(Error::Argument(format!("{name} is not aligned to {align} bytes")));
            }
        }
        Ok(())
    }

    /// All but the alignment, which does not matter for arrays that are copied.
    pub(crate) fn check_unaligned(
        &self,
        arrays: &[impl Argument],
        integers: &[i64],
    ) -> Result<(), Error> {
        check_count("arrays", self.arrays.len(), arrays.len())?;
        check_count("run-time integers", self.integers.len(), integers.len())?;
        for (position, (parameter, array)) in self.arrays.iter().zip(arrays).enumerate() {
            let array = array.loan();
            parameter.check(array)?;
            let clashes = |at: &usize| *at != position && array.overlaps(arrays[*at].loan());
            if parameter.written
                && let Some(other) = (0..arrays.len()).find(clashes)
            {
                let (name, other) = (&parameter.name, &self.arrays[other].name);
                return Err(Error::Argument(format!("{name} is written, and overlaps {other}")));
            }
        }
        for (IntegerParameter { name, range }, value) in self.integers.iter().zip(integers) {
            if !range.contains(value) {
                return Err(Error::Argument(format!("{name}={value} is outside {range:?}")));
            }
        }
        Ok(())
    }
}

impl ArrayParameter {
    fn check(&self, array: Loan) -> Result<(), Error> {
        let fault = if array.bytes != self.bytes {
            format!("has {} bytes, where the kernel takes {}", array.bytes, self.bytes)
        } else if self.written && !array.writable {
            "is read-only, but the kernel writes it".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Argument(format!("{} {fault}", self.name)))
    }
}

fn check_count(what: &str, wanted: usize, given: usize) -> Result<(), Error> {
    if wanted == given {
        return Ok(());
    }
    Err(Error::Argument(format!("the kernel takes {wanted} {what}, but was given {given}")))
}
