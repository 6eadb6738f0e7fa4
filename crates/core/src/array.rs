//! Arrays that are lent to a call, and arrays that live on a GPU.

use rhocast_device::Arg;
use rhocast_device::gpu::{Gpu, Lent, Memory, Placed};

use crate::text::count;
use crate::{ArrayInfo, DType, Device, Element, Error, ErrorKind, Result};

/// A dense, row-major array that is lent to [`Compiled::call_arrays`](crate::Compiled::call_arrays).
#[derive(Debug)]
pub struct Array<'a> {
    dtype: DType,
    len: usize,
    pub(crate) memory: Placed<'a>,
}

/// Elements in a GPU's memory, which calls use with no copy. Dropping it frees them.
///
/// ```no_run
/// use rhocast::{Array, DType, Device, DeviceArray, Kernel, Options};
///
/// let device = Device::Cuda(0);
/// let square = Kernel::new("i,i->i")?.compile(&Options::new().size("i", 3).device(device))?;
/// let x = DeviceArray::copy_of(device, &[1f32, 2., 3.])?;
/// let mut y = DeviceArray::new(device, DType::F32, 3)?;
/// square.call_arrays([x.lend(), x.lend(), y.lend_mut()], &[])?;
///
/// let mut squares = [0f32; 3];
/// Array::new_mut(&mut squares).copy_from(&y.lend())?;
/// assert_eq!(squares, [1., 4., 9.]);
/// # Ok::<(), rhocast::Error>(())
/// ```
#[derive(Debug)]
pub struct DeviceArray {
    dtype: DType,
    len: usize,
    memory: Memory,
}

impl<'a> Array<'a> {
    /// An input.
    #[allow(unsafe_code, reason = "a `bool` is no `Pod`")]
    pub fn new<T: Element>(elements: &'a [T]) -> Array<'a> {
        // SAFETY: the borrow keeps the elements alive and unchanged.
        unsafe {
            Array::from_raw(elements.as_ptr().cast_mut().cast(), elements.len(), T::DTYPE, false)
        }
    }

    /// A result, or an `inout` array.
    #[allow(unsafe_code, reason = "a `bool` is no `Pod`")]
    pub fn new_mut<T: Element>(elements: &'a mut [T]) -> Array<'a> {
        // SAFETY: the borrow is exclusive. Only a `bool` has bytes that are no value, and kernels and
        // copies store only 0 and 1 in one.
        unsafe { Array::from_raw(elements.as_mut_ptr().cast(), elements.len(), T::DTYPE, true) }
    }

    /// An array of `len` elements in foreign memory. A call refuses it if it is not aligned for its
    /// elements, or if it overlaps another array and one of the two is written.
    ///
    /// # Safety
    /// For `'a`, the elements must be valid to read, and to write if `writable`. During the call,
    /// nothing else may write them, nor read those that the kernel writes.
    #[allow(unsafe_code, reason = "bindings lend memory that Rust does not own")]
    pub unsafe fn from_raw(data: *mut u8, len: usize, dtype: DType, writable: bool) -> Array<'a> {
        // SAFETY: the caller promises the same of these bytes.
        let memory = unsafe { Arg::from_raw(data, len * dtype.bytes(), writable) };
        Array { dtype, len, memory: Placed::Host(memory) }
    }

    /// An array of `len` elements that another library holds on a CUDA device. A call waits for the
    /// work on CUDA's legacy default stream. It copies the array unless it is aligned to 16 bytes.
    ///
    /// # Safety
    /// As for [`Array::from_raw`], in the device's primary context, which is that of CUDA's runtime.
    #[allow(unsafe_code, reason = "bindings lend memory that Rust does not own")]
    pub unsafe fn from_device_address(
        device: Device,
        address: u64,
        len: usize,
        dtype: DType,
        writable: bool,
    ) -> Result<Array<'a>> {
        // SAFETY: the caller promises the same of these bytes.
        let memory =
            unsafe { Lent::from_raw(gpu_of(device)?, address, len * dtype.bytes(), writable) };
        Ok(Array { dtype, len, memory: Placed::Device(memory.map_err(Error::from_device)?) })
    }

    /// Copies the elements of an array of the same type and length, wherever either one is.
    pub fn copy_from(&mut self, from: &Array<'_>) -> Result<()> {
        if self.dtype != from.dtype {
            let message =
                format!("an array of {} cannot be copied to one of {}", from.dtype, self.dtype);
            return Err(Error::new(ErrorKind::ElementType, message));
        }
        self.memory.copy_from(&from.memory).map_err(Error::from_device)
    }

    /// Its bytes, if it is on the host.
    #[doc(hidden)]
    pub fn host_bytes(&self) -> Option<&[u8]> {
        if let Placed::Host(memory) = &self.memory { Some(memory.contents()) } else { None }
    }

    /// Copies its elements, if they are those of `wanted`.
    pub(crate) fn copy_as(&self, wanted: &ArrayInfo, room: &mut [u8]) -> Result<()> {
        self.check(wanted)?;
        Placed::Host(Arg::write(room)).copy_from(&self.memory).map_err(Error::from_device)
    }

    /// Refuses it unless it has the type and the length of `wanted`.
    pub(crate) fn check(&self, wanted: &ArrayInfo) -> Result<()> {
        match (wanted.dtype, wanted.span) == (self.dtype, self.len) {
            true => Ok(()),
            false => Err(self.mismatch(wanted)),
        }
    }

    #[cold]
    fn mismatch(&self, wanted: &ArrayInfo) -> Error {
        let start = format!("{} is {}", wanted.name, wanted.dtype.with_shape(&wanted.shape));
        if self.dtype == wanted.dtype {
            let (needed, given) = (count(wanted.span, "element"), self.len);
            Error::input(format!("{start}, which is {needed}, but the array given has {given}"))
        } else {
            let message = format!("{start}, but the array given holds {}", self.dtype);
            Error::new(ErrorKind::ElementType, message)
        }
    }
}

impl DeviceArray {
    /// `len` elements with any values.
    pub fn new(device: Device, dtype: DType, len: usize) -> Result<DeviceArray> {
        let memory = gpu_of(device)?.allocate(len.saturating_mul(dtype.bytes()));
        let mut memory = memory.map_err(Error::from_device)?;
        if dtype == DType::Bool {
            memory.fill(0).map_err(Error::from_device)?;
        }
        Ok(DeviceArray { dtype, len, memory })
    }

    /// A copy of elements of the host.
    pub fn copy_of<T: Element>(device: Device, elements: &[T]) -> Result<DeviceArray> {
        let mut array = DeviceArray::new(device, T::DTYPE, elements.len())?;
        array.lend_mut().copy_from(&Array::new(elements))?;
        Ok(array)
    }

    /// Its address on a CUDA device, for other libraries. OpenCL's memory has none.
    pub fn address(&self) -> Option<u64> {
        self.memory.address()
    }

    /// Lends it as an input.
    pub fn lend(&self) -> Array<'_> {
        Array { dtype: self.dtype, len: self.len, memory: Placed::Device(self.memory.lend()) }
    }

    /// Lends it as a result, or as an `inout` array.
    pub fn lend_mut(&mut self) -> Array<'_> {
        Array { dtype: self.dtype, len: self.len, memory: Placed::Device(self.memory.lend_mut()) }
    }
}

fn gpu_of(device: Device) -> Result<&'static Gpu> {
    device.gpu()?.ok_or_else(|| Error::input("the cpu takes slices, and has no memory of its own"))
}
