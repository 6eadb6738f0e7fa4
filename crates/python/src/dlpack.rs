//! Arrays of other libraries, through DLPack (<https://dmlc.github.io/dlpack/latest/>).
//!
//! NumPy's own `from_dlpack` knows no bfloat16, and treats arrays from before DLPack 1.0 as read-only.

use std::ffi::c_void;
use std::slice;

use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use rhocast_core::{DType, Device};

use crate::ndarray::{self, Extents, Layout, NdArray};

/// `DLTensor`.
#[repr(C)]
pub struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null means dense and row-major.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`. The older `DLManagedTensor` simply starts with its tensor.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

const FLAG_READ_ONLY: u64 = 1;
const FLAG_COPIED: u64 = 2;
/// `kDLCPU`, and host memory that CUDA or ROCm has pinned.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];
/// `kDLCUDA`.
pub const DEVICE_CUDA: i32 = 2;
/// How DLPack names CUDA's legacy default stream, on which rhocast works.
const LEGACY_STREAM: i32 = 1;
const CODE_INT: u8 = 0;
const CODE_UINT: u8 = 1;
const CODE_FLOAT: u8 = 2;
const CODE_BFLOAT: u8 = 4;
const CODE_COMPLEX: u8 = 5;
const CODE_BOOL: u8 = 6;
const CODE_FLOAT8_E4M3FN: u8 = 10;
/// With its size, a code tells the type.
const CODES: [(DType, u8); 12] = [
    (DType::F32, CODE_FLOAT),
    (DType::F64, CODE_FLOAT),
    (DType::F16, CODE_FLOAT),
    (DType::Bf16, CODE_BFLOAT),
    (DType::F8, CODE_FLOAT8_E4M3FN),
    (DType::Bool, CODE_BOOL),
    (DType::I8, CODE_INT),
    (DType::U8, CODE_UINT),
    (DType::I32, CODE_INT),
    (DType::I64, CODE_INT),
    (DType::C64, CODE_COMPLEX),
    (DType::C128, CODE_COMPLEX),
];

/// A NumPy view of an object that has `__dlpack__`, with its device, and with its element type unless
/// that is an integer which only NumPy has.
///
/// The view keeps the capsule, unconsumed, and the capsule's destructor releases the tensor. The view
/// of a GPU's memory only tells the layout: nothing may read through it, so Python code never gets it.
pub fn import<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
) -> PyResult<(NdArray<'py>, Option<DType>, Device)> {
    let object = &detached(object)?;
    let resolved = resolve_signs(object)?;
    let source = resolved.as_ref().unwrap_or(object);
    // SAFETY: the tensor lives as long as the capsule.
    let device_of = |capsule: &_| unsafe { &*contents(capsule)?.0 }.device(name);
    let capsule = match export(source, name, None) {
        Ok(capsule) if device_of(&capsule)? == Device::Cpu => capsule,
        plain => export_from_cuda(source, name, plain.err())?,
    };
    let device = device_of(&capsule)?;
    let (tensor, writable) = contents(&capsule)?;
    let writable = writable && resolved.is_none();
    // SAFETY: as above.
    let tensor = unsafe { &*tensor };
    let dtype = tensor.dtype();
    let descriptor = match (dtype, tensor.code, tensor.bits, tensor.lanes) {
        (Some(dtype), ..) => ndarray::descriptor(object.py(), dtype),
        (_, CODE_INT, 16, 1) => numpy::dtype::<i16>(object.py()),
        (_, CODE_UINT, 16, 1) => numpy::dtype::<u16>(object.py()),
        (_, CODE_UINT, 32, 1) => numpy::dtype::<u32>(object.py()),
        (_, CODE_UINT, 64, 1) => numpy::dtype::<u64>(object.py()),
        (_, code, bits, lanes) => {
            let kind = format!("DLPack type {code} of {lanes} x {bits} bits");
            return Err(crate::error::unsupported(name, kind));
        }
    };
    let read = |numbers: *const i64, scale: usize| -> Extents {
        // SAFETY: `shape`, and `strides` unless it is null, hold `ndim` numbers.
        let all = || unsafe { slice::from_raw_parts(numbers, tensor.ndim as usize) };
        let numbers = if tensor.ndim > 0 { all() } else { &[] };
        numbers.iter().map(|&number| number as isize * scale as isize).collect()
    };
    let strides =
        (!tensor.strides.is_null()).then(|| read(tensor.strides, usize::from(tensor.bits / 8)));
    let layout = Layout { shape: &read(tensor.shape, 1), strides: strides.as_deref() };
    let data = tensor.data.wrapping_add(tensor.byte_offset as usize);
    // SAFETY: the exporter vouches for this layout at this address, while the capsule lives.
    let view = unsafe { ndarray::view(capsule.into_any(), data, descriptor, layout, writable) };
    Ok((view?, dtype, device))
}

/// Relabels a fresh capsule of 16-bit integers as the bfloat16 values that they are the bits of.
#[pyfunction]
pub fn relabel_as_bfloat16(capsule: Bound<'_, PyCapsule>) -> PyResult<Bound<'_, PyCapsule>> {
    // SAFETY: the tensor lives as long as the capsule, and no consumer has it yet.
    let tensor = unsafe { &mut *contents(&capsule)?.0 };
    if tensor.bits != 16 {
        return Err(PyTypeError::new_err("bfloat16 has 16 bits"));
    }
    tensor.code = CODE_BFLOAT;
    Ok(capsule)
}

/// PyTorch exports no tensor that requires a gradient. For one, this is a view that requires none.
fn detached<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if let Some(flag) = object.getattr_opt(intern!(object.py(), "requires_grad"))?
        && flag.is_truthy()?
        && let Some(detach) = object.getattr_opt("detach")?
    {
        return detach.call0();
    }
    Ok(object.clone())
}

/// PyTorch may negate or conjugate a tensor by a flag, as in `z.conj().imag`, which it cannot export.
/// For such a tensor, this is a copy that holds the true values.
fn resolve_signs<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, mut resolved) = (object.py(), None);
    for (flag, method) in
        [(intern!(py, "is_neg"), "resolve_neg"), (intern!(py, "is_conj"), "resolve_conj")]
    {
        let tensor = resolved.as_ref().unwrap_or(object);
        if let Some(flag) = tensor.getattr_opt(flag)?
            && flag.call0()?.is_truthy()?
        {
            resolved = Some(tensor.call_method0(method)?);
        }
    }
    Ok(resolved)
}

/// Only an array of CUDA may be told a stream, which then waits for whatever still writes the array.
/// Libraries take that stream on their current device, and PyTorch exports from no other. `refusal` is
/// that of a plain export, and stands unless the array's device can be made current.
fn export_from_cuda<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
    refusal: Option<PyErr>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let py = object.py();
    let scope = crate::operand::cuda(py)?.call_method1(intern!(py, "device_scope"), (object,))?;
    if scope.is_none() {
        return refusal.map_or_else(|| export(object, name, Some(LEGACY_STREAM)), Err);
    }
    scope.call_method0(intern!(py, "__enter__"))?;
    let capsule = export(object, name, Some(LEGACY_STREAM));
    scope.call_method1(intern!(py, "__exit__"), (py.None(), py.None(), py.None()))?;
    capsule
}

fn export<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
    stream: Option<i32>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let py = object.py();
    let (method, options) = (intern!(py, "__dlpack__"), PyDict::new(py));
    options.set_item(intern!(py, "max_version"), (1, 0))?;
    stream.map_or(Ok(()), |stream| options.set_item(intern!(py, "stream"), stream))?;
    let capsule = match object.call_method(method, (), Some(&options)) {
        // An exporter from before DLPack 1.0 does not know the keyword.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item(intern!(py, "max_version"))?;
            object.call_method(method, (), Some(&options))
        }
        settled => settled,
    };
    match capsule {
        Err(error) if error.is_instance_of::<PyBufferError>(py) => {
            Err(PyValueError::new_err(format!("{name} cannot be shared: {}", error.value(py))))
        }
        settled => Ok(settled?.cast_into()?),
    }
}

/// A capsule's tensor, and whether a write to it reaches the exporter's array.
fn contents(capsule: &Bound<'_, PyCapsule>) -> PyResult<(*mut Tensor, bool)> {
    const VERSIONED: Option<&std::ffi::CStr> = Some(c"dltensor_versioned");
    if !capsule.is_valid_checked(VERSIONED) {
        return Ok((capsule.pointer_checked(Some(c"dltensor"))?.as_ptr().cast(), true));
    }
    let managed = capsule.pointer_checked(VERSIONED)?.as_ptr().cast::<Versioned>();
    // SAFETY: the capsule's name promises a version, and major version 1 promises the rest.
    unsafe {
        match (*managed).major {
            1 => {
                let writable = (*managed).flags & (FLAG_READ_ONLY | FLAG_COPIED) == 0;
                Ok((&raw mut (*managed).tensor, writable))
            }
            major => Err(PyValueError::new_err(format!("DLPack {major} is not supported"))),
        }
    }
}

impl Tensor {
    /// One that points into `numbers`, which are its shape and then its strides.
    pub fn on_cuda(data: *mut u8, index: usize, dtype: DType, numbers: &[i64]) -> Tensor {
        let (shape, strides) = numbers.split_at(numbers.len() / 2);
        Tensor {
            data,
            device_type: DEVICE_CUDA,
            device_id: index as i32,
            ndim: shape.len() as i32,
            code: CODES.iter().find(|(own, _)| *own == dtype).map_or(CODE_UINT, |(_, code)| *code),
            bits: (8 * dtype.bytes()) as u8,
            lanes: 1,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        }
    }

    fn device(&self, name: &str) -> PyResult<Device> {
        match self.device_type {
            kind if HOST_DEVICES.contains(&kind) => Ok(Device::Cpu),
            DEVICE_CUDA => Ok(Device::Cuda(self.device_id as usize)),
            _ => Err(PyValueError::new_err(format!(
                "{name} is on another device than the CPU or CUDA's; move it to the CPU first"
            ))),
        }
    }

    fn dtype(&self) -> Option<DType> {
        let is_own = |(dtype, code): &(DType, u8)| {
            (*code, 8 * dtype.bytes(), 1) == (self.code, self.bits.into(), self.lanes)
        };
        CODES.into_iter().find(is_own).map(|(dtype, _)| dtype)
    }
}
