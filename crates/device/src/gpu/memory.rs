//! A device's memory, and its loan to a launch.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::backend::{Fault, Handle};
use super::{About, Api, Gpu};
use crate::Error;
use crate::signature::{Argument, Loan};

/// An array on a device starts at a multiple of this many bytes: the widest access of a thread.
pub const ALIGN: usize = 16;

/// Plain memory on a device, never managed. It is given back when it is dropped.
#[derive(Debug)]
pub struct Memory {
    gpu: &'static Gpu,
    handle: Handle,
    bytes: usize,
}

impl Gpu {
    /// So many bytes, with any contents. Even an empty array has an address of its own.
    pub fn allocate(&'static self, bytes: usize) -> Result<Memory, Error> {
        // OpenCL promises memory that it does not have, and fails later or takes the host's.
        let taken = self.allocated.load(Relaxed).saturating_add(bytes as u64);
        if bytes as u64 > self.about.largest_array || taken > self.about.capacity {
            return Err(self.out_of_memory(Some(bytes)));
        }
        let handle = self.backend.allocate(bytes.max(ALIGN)).map_err(|fault| match fault {
            Fault::OutOfMemory => self.out_of_memory(Some(bytes)),
            other => self.failed(other),
        })?;
        self.allocated.fetch_add(bytes as u64, Relaxed);
        Ok(Memory { gpu: self, handle, bytes })
    }

    /// Memory that holds a copy of `values`.
    pub fn copy_of<T: Pod>(&'static self, values: &[T]) -> Result<Memory, Error> {
        let mut memory = self.allocate(size_of_val(values))?;
        memory.write(0, bytemuck::cast_slice(values))?;
        Ok(memory)
    }

    /// The bytes that are left, as far as the driver and this process know.
    pub fn free_bytes(&self) -> u64 {
        let own = || self.about.capacity.saturating_sub(self.allocated.load(Relaxed));
        self.backend.free_bytes().unwrap_or_else(own)
    }

    /// `bytes` is what was asked for, unless it is the driver that needed some.
    pub(super) fn out_of_memory(&self, bytes: Option<usize>) -> Error {
        let About { capacity, largest_array, .. } = self.about;
        let free = format!("{} of its {capacity} bytes are free", self.free_bytes());
        let state = match bytes {
            Some(bytes) if (largest_array + 1..=capacity).contains(&(bytes as u64)) => {
                format!(
                    "an array needs {bytes} bytes, and its driver allows {largest_array} in one"
                )
            }
            Some(bytes) => format!("an array needs {bytes} bytes, and {free}"),
            None => free,
        };
        Error::DeviceMemory { device: self.to_string(), state }
    }
}

impl Memory {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its address on a CUDA device. OpenCL's memory has none.
    pub fn address(&self) -> Option<u64> {
        self.lend().loan().address
    }

    /// Copies bytes from the host, to `offset` and on.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<(), Error> {
        self.lend_mut().write(offset, from)
    }

    /// Copies the bytes at `offset` and on to the host.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        self.lend().read(offset, to)
    }

    /// Gives every byte one value.
    pub fn fill(&mut self, byte: u8) -> Result<(), Error> {
        let Memory { gpu, handle, bytes } = *self;
        // SAFETY: this is the whole of live memory, of which even an empty array has some.
        unsafe { gpu.backend.fill(handle, bytes.max(1), byte) }.map_err(|fault| gpu.failed(fault))
    }

    /// Lends it to be read.
    pub fn lend(&self) -> Lent<'_> {
        let Memory { gpu, handle, bytes } = *self;
        Lent { gpu, handle, bytes, writable: false, borrow: PhantomData }
    }

    /// Lends it to be written.
    pub fn lend_mut(&mut self) -> Lent<'_> {
        Lent { writable: true, ..self.lend() }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate`, and every operation on it has ended.
        unsafe { self.gpu.backend.free(self.handle) };
        self.gpu.allocated.fetch_sub(self.bytes as u64, Relaxed);
    }
}

/// An array on a device, lent to a launch or a copy.
#[derive(Debug)]
pub struct Lent<'a> {
    pub(super) gpu: &'static Gpu,
    pub(super) handle: Handle,
    bytes: usize,
    writable: bool,
    borrow: PhantomData<&'a mut Memory>,
}

impl<'a> Lent<'a> {
    /// Memory that another library took from a CUDA device. It may overlap other arrays: a launch
    /// checks for that. Work on it is ordered as on CUDA's legacy default stream.
    ///
    /// # Safety
    /// For `'a`, the `bytes` bytes at `address` must be valid to read in the primary context of
    /// `gpu`, and to write if `writable`.
    pub unsafe fn from_raw(
        gpu: &'static Gpu,
        address: u64,
        bytes: usize,
        writable: bool,
    ) -> Result<Lent<'a>, Error> {
        if gpu.api != Api::Cuda {
            return Err(Error::Argument(format!("{gpu} takes no memory by its address")));
        }
        Ok(Lent { gpu, handle: address, bytes, writable, borrow: PhantomData })
    }

    /// Copies bytes from the host, to `offset` and on.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: `within` checks the range.
        let write = || unsafe { self.gpu.backend.write(self.handle, offset, from) };
        self.within(offset, from.len(), true, write)
    }

    /// Copies the bytes at `offset` and on to the host.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        let bytes = to.len();
        // SAFETY: `within` checks the range.
        let read = || unsafe { self.gpu.backend.read(self.handle, offset, to) };
        self.within(offset, bytes, false, read)
    }

    /// The same array, for a while.
    pub(super) fn reborrow(&mut self) -> Lent<'_> {
        Lent { ..*self }
    }

    /// Copies all of another array of the same device to its start.
    pub fn copy_from(&mut self, from: &Lent<'_>) -> Result<(), Error> {
        if !std::ptr::eq(self.gpu, from.gpu) || self.loan().overlaps(from.loan()) {
            return Err(Error::Argument("a copy takes two separate arrays of one device".into()));
        }
        // SAFETY: `within` checks the range, and the other side is all of a live array.
        let copy = || unsafe { self.gpu.backend.copy(self.handle, from.handle, from.bytes) };
        self.within(0, from.bytes, true, copy)
    }

    /// Runs `access` if a range is inside the array, and is not empty.
    fn within(
        &self,
        offset: usize,
        bytes: usize,
        writes: bool,
        access: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let size = self.bytes;
        if offset.checked_add(bytes).is_none_or(|end| end > size) {
            let fault = format!("{bytes} bytes at {offset} are outside an array of {size}");
            return Err(Error::Argument(fault));
        }
        if writes && !self.writable {
            return Err(Error::Argument("the array is read-only".into()));
        }
        if bytes == 0 { Ok(()) } else { access().map_err(|fault| self.gpu.failed(fault)) }
    }
}

impl Argument for Lent<'_> {
    fn loan(&self) -> Loan {
        let address = (self.gpu.api == Api::Cuda).then_some(self.handle);
        Loan { bytes: self.bytes, writable: self.writable, address }
    }
}
