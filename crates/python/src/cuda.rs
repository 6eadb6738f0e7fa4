//! New results on a CUDA device, which other libraries take through DLPack.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyMemoryError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rhocast_core::{DType, Device, DeviceArray};

use crate::dlpack::{DEVICE_CUDA, Tensor};
use crate::error::raise;
use crate::operand::Operand;

/// A consumer renames the capsule when it takes the tensor.
const CAPSULE: &CStr = c"dltensor";

/// A dense array on a CUDA device. `torch.from_dlpack` and its kin take it without a copy.
#[pyclass(frozen, module = "rhocast._native")]
pub struct CudaArray {
    memory: Arc<DeviceArray>,
    index: usize,
    dtype: DType,
    shape: Vec<usize>,
}

/// `DLManagedTensor`, and after it all that it points to.
#[repr(C)]
struct Export {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Export),
    /// The shape, and then the strides.
    numbers: Vec<i64>,
    _memory: Arc<DeviceArray>,
}

impl CudaArray {
    /// One with any contents, and its address.
    pub fn new(index: usize, dtype: DType, shape: &[usize]) -> PyResult<(CudaArray, *mut u8)> {
        let len = shape.iter().try_fold(1usize, |len, extent| len.checked_mul(*extent));
        let len = len.ok_or_else(|| PyMemoryError::new_err("the array is too large"))?;
        let memory = Arc::new(DeviceArray::new(Device::Cuda(index), dtype, len).map_err(raise)?);
        let array = CudaArray { memory, index, dtype, shape: shape.into() };
        let address = array.address();
        Ok((array, address))
    }

    fn address(&self) -> *mut u8 {
        std::ptr::without_provenance_mut(self.memory.address().unwrap_or(0) as usize)
    }
}

#[pymethods]
impl CudaArray {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// Such as "f32".
    #[getter]
    fn dtype(&self) -> String {
        self.dtype.to_string()
    }

    /// Such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        Device::Cuda(self.index).to_string()
    }

    /// A copy on the host, of the kind that a call on the CPU returns.
    fn to_host<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Operand::of(this, "the array")?.copied_to(Device::Cpu)?.into_result(&[])
    }

    fn __dlpack_device__(&self) -> (i32, usize) {
        (DEVICE_CUDA, self.index)
    }

    /// No stream has to wait: every call of rhocast has ended when it returns.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<Bound<'py, PyAny>>,
        dl_device: Option<(i32, usize)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let _ = (stream, max_version);
        if copy == Some(true) || dl_device.is_some_and(|to| to != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err("a CudaArray is only shared; to_host() copies it"));
        }
        let strides = (1..=self.shape.len()).map(|from| self.shape[from..].iter().product());
        let numbers: Vec<i64> =
            self.shape.iter().copied().chain(strides).map(|n| n as i64).collect();
        let tensor = Tensor::on_cuda(self.address(), self.index, self.dtype, &numbers);
        let (manager, _memory) = (std::ptr::null_mut(), self.memory.clone());
        let export = Export { tensor, manager, deleter: delete, numbers, _memory };
        let export = Box::into_raw(Box::new(export));
        // SAFETY: the capsule owns the box until a consumer takes it; if there is no capsule, this does.
        unsafe {
            let capsule = ffi::PyCapsule_New(export.cast(), CAPSULE.as_ptr(), Some(drop_capsule));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(export))
        }
    }

    fn __repr__(&self) -> String {
        format!("<rhocast.CudaArray {}{:?} on {}>", self.dtype, self.shape, self.device())
    }
}

/// It needs no GIL, since an export holds nothing of Python's.
unsafe extern "C" fn delete(export: *mut Export) {
    // SAFETY: it came from `Box::into_raw`, and its one owner calls this once.
    drop(unsafe { Box::from_raw(export) });
}

unsafe extern "C" fn drop_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its name still owns its export.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, CAPSULE.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, CAPSULE.as_ptr()).cast());
        }
    }
}

/// Where a call runs: where its arrays are, unless they are all on the host and a device was chosen.
pub fn device_of<'a, 'py: 'a>(
    chosen: Option<Device>,
    arrays: impl IntoIterator<Item = &'a Operand<'py>>,
) -> PyResult<Device> {
    let mut found = chosen;
    for device in arrays.into_iter().map(|array| array.device).filter(|at| *at != Device::Cpu) {
        let other = *found.get_or_insert(device);
        if other != device {
            let what = if chosen.is_some() { "the kernel is for" } else { "another one is on" };
            return Err(PyValueError::new_err(format!(
                "an array is on {device}, and {what} {other}"
            )));
        }
    }
    Ok(found.unwrap_or_default())
}
