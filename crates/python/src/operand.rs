//! The arrays of a call, whichever library they come from.

use std::ops::Range;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rhocast_algebra::strides::order_without_gaps;
use rhocast_core::{ArrayInfo, DType, Device};
use smallvec::SmallVec;

use crate::cuda::CudaArray;
use crate::memo::Key;
use crate::ndarray::{self, Extents, Layout, NdArray};
use crate::{dlpack, error};

/// The arguments of one call.
pub type Operands<'py> = SmallVec<[Operand<'py>; 6]>;

/// An array that the caller passed, or one that stands in for it.
#[derive(Clone)]
pub struct Operand<'py> {
    /// What the caller knows it as.
    pub object: Bound<'py, PyAny>,
    /// Its memory. That of bfloat16 and of f8 is typed as unsigned integers. On a GPU, only its layout may be looked at.
    pub array: NdArray<'py>,
    pub dtype: DType,
    pub device: Device,
}

impl<'py> Operand<'py> {
    /// A NumPy array, an exporter of DLPack, or else whatever `numpy.asarray` makes of the object.
    /// `name` is for messages.
    pub fn of(object: &Bound<'py, PyAny>, name: &str) -> PyResult<Operand<'py>> {
        match Operand::shared(object, name)? {
            Some(operand) => Ok(operand),
            None => Operand::of_numpy(as_array(object)?, name),
        }
    }

    /// The object's own memory, if it is an array.
    pub fn shared(object: &Bound<'py, PyAny>, name: &str) -> PyResult<Option<Operand<'py>>> {
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            return Operand::of_numpy(array.clone(), name).map(Some);
        }
        if !object.hasattr(intern!(object.py(), "__dlpack__"))? {
            return Ok(None);
        }
        let (array, dtype, device) = dlpack::import(object, name)?;
        let dtype = dtype.ok_or_else(|| error::unsupported(name, array.dtype()))?;
        Ok(Some(Operand { object: object.clone(), array, dtype, device }))
    }

    fn of_numpy(mut array: NdArray<'py>, name: &str) -> PyResult<Operand<'py>> {
        let (object, descriptor) = (array.clone().into_any(), array.dtype());
        let dtype = ndarray::dtype_of(&descriptor);
        let dtype = dtype.ok_or_else(|| error::unsupported(name, descriptor))?;
        if is_foreign(dtype) {
            let bits = ndarray::descriptor(array.py(), dtype);
            array = ndarray::retyped(&array, bits)?;
        }
        Ok(Operand { object, array, dtype, device: Device::Cpu })
    }

    /// A new dense array with any contents.
    pub fn empty(py: Python<'py>, device: Device, dtype: DType, shape: &[usize]) -> PyResult<Self> {
        let descriptor = ndarray::descriptor(py, dtype);
        let Device::Cuda(index) = device else {
            let array = ndarray::empty(descriptor, shape)?;
            return Ok(Operand { object: array.clone().into_any(), array, dtype, device });
        };
        let (owner, address) = CudaArray::new(index, dtype, shape)?;
        let object = Bound::new(py, owner)?.into_any();
        let shape: Extents = shape.iter().map(|&extent| extent as isize).collect();
        let layout = Layout { shape: &shape, strides: None };
        // SAFETY: the owner has these elements, on its device, and nothing reads through the view.
        let array = unsafe { ndarray::view(object.clone(), address, descriptor, layout, true) }?;
        Ok(Operand { object, array, dtype, device })
    }

    /// A new array for a result. Strides that it has are those of a dense array in another order.
    pub fn for_result(py: Python<'py>, device: Device, result: &ArrayInfo) -> PyResult<Self> {
        let dense = Operand::empty(py, device, result.dtype, &result.shape)?;
        let Some(strides) = &result.strides else { return Ok(dense) };
        let shape: Extents = result.shape.iter().map(|&extent| extent as isize).collect();
        let bytes = |stride: &i64| *stride as isize * result.dtype.bytes() as isize;
        let strides: Extents = strides.iter().map(bytes).collect();
        assert!(result.bytes() == dense.span().len() && strides.iter().all(|stride| *stride >= 0));
        let (data, descriptor) = (ndarray::data(&dense.array), dense.array.dtype());
        let layout = Layout { shape: &shape, strides: Some(&strides) };
        // SAFETY: these strides span exactly the elements of the dense array.
        let array = unsafe { ndarray::view(dense.object, data, descriptor, layout, true) }?;
        Ok(Operand { object: array.clone().into_any(), array, dtype: result.dtype, device })
    }

    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The distance between neighbours along each axis, in elements. It is 0 where there are none.
    pub fn strides(&self) -> impl ExactSizeIterator<Item = i64> {
        let (axes, bytes) = (self.shape().iter().zip(self.array.strides()), self.dtype.bytes());
        axes.map(
            move |(extent, stride)| if *extent > 1 { *stride as i64 / bytes as i64 } else { 0 },
        )
    }

    /// Whether code for `device` can be derived for its memory as it is. Only the host takes gaps:
    /// they would be copied to another device with the elements.
    pub fn can_be_used_by(&self, device: Device) -> bool {
        if self.array.is_c_contiguous() {
            return self.has_native_elements();
        }
        let is_whole = |stride: &isize| stride.unsigned_abs().is_multiple_of(self.dtype.bytes());
        let has_no_gaps = || {
            let shape: Vec<i64> = self.shape().iter().map(|extent| *extent as i64).collect();
            order_without_gaps(&shape, &self.strides().collect::<Vec<_>>()).is_some()
        };
        self.has_native_elements()
            && self.array.strides().iter().all(is_whole)
            && (device == Device::Cpu || has_no_gaps())
    }

    /// Whether it is dense, row-major and aligned, in this host's byte order.
    pub fn is_dense(&self) -> bool {
        self.array.is_c_contiguous() && self.has_native_elements()
    }

    fn has_native_elements(&self) -> bool {
        self.array.is_aligned() && self.array.dtype().is_native_byteorder() != Some(false)
    }

    /// A dense copy, on the same device.
    pub fn copied(&self) -> PyResult<Operand<'py>> {
        if self.device == Device::Cpu || self.is_dense() {
            return self.copied_to(self.device);
        }
        let copy = cuda(self.array.py())?.call_method1("dense", (&self.object,))?;
        let copy = Some(Operand::of(&copy, "an array")?).filter(Operand::is_dense);
        copy.ok_or_else(|| self.not_dense("an array"))
    }

    /// A dense copy. On a GPU, this one is dense too.
    pub fn copied_to(&self, device: Device) -> PyResult<Operand<'py>> {
        let copy = Operand::empty(self.array.py(), device, self.dtype, self.shape())?;
        copy.assign(self).map(|()| copy)
    }

    /// Takes the values of an array of the same shape. Where either is on a GPU, that one is dense, and
    /// so is `from`.
    pub fn assign(&self, from: &Operand<'py>) -> PyResult<()> {
        assert!(from.is_dense() || (self.device, from.device) == (Device::Cpu, Device::Cpu));
        match (self.device, from.device) {
            (Device::Cpu, Device::Cpu) => ndarray::copy(&self.array, &from.array),
            _ if self.is_dense() => self.lend()?.copy_from(&from.lend()?).map_err(error::raise),
            _ => ndarray::copy(&self.array, &from.copied_to(Device::Cpu)?.array),
        }
    }

    /// Tells its library that it is about to change. NumPy keeps no account of that.
    pub fn before_write(&self) -> PyResult<()> {
        static BEFORE_WRITE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if self.object.is(&self.array) || self.object.is_instance_of::<PyUntypedArray>() {
            return Ok(());
        }
        let tell = BEFORE_WRITE.import(self.object.py(), "rhocast._tensors", "before_write")?;
        tell.call1((&self.object,)).map(drop)
    }

    /// The error for an array on a GPU that cannot be used as it lies.
    pub fn not_dense(&self, name: &str) -> PyErr {
        PyValueError::new_err(format!("{name} is on {}, and so must be contiguous", self.device))
    }

    /// Adds what a kernel is derived from to a key.
    pub fn describe(&self, key: &mut Key) {
        key.push([self.dtype as usize].into_iter());
        key.push(self.shape().iter().copied());
    }

    /// Whether the two reach into the same stretch of memory. They may still share no element.
    pub fn may_overlap(&self, other: &Operand<'_>) -> bool {
        let (mine, theirs) = (self.span(), other.span());
        mine.start.max(theirs.start) < mine.end.min(theirs.end)
    }

    fn span(&self) -> Range<usize> {
        let first = ndarray::data(&self.array).addr();
        let mut span = first..first + self.dtype.bytes();
        for (&extent, &stride) in self.shape().iter().zip(self.array.strides()) {
            let Some(steps) = extent.checked_sub(1) else { return first..first };
            let end = if stride < 0 { &mut span.start } else { &mut span.end };
            *end = end.saturating_add_signed(stride.saturating_mul(steps as isize));
        }
        span
    }

    /// Lends its memory, from the lowest element to the highest, to code that knows its strides.
    pub fn lend(&self) -> PyResult<rhocast_core::Array<'_>> {
        assert!(self.has_native_elements());
        let (span, writable) = (self.span(), ndarray::is_writable(&self.array));
        let data = ndarray::data(&self.array).with_addr(span.start);
        // SAFETY: the span lies in the array's allocation, which `self` keeps alive. As with NumPy's
        // own functions, it is for the Python program not to change it from another thread meanwhile.
        unsafe {
            let (address, len) = (data.addr() as u64, span.len() / self.dtype.bytes());
            match self.device {
                Device::Cpu => Ok(rhocast_core::Array::from_raw(data, len, self.dtype, writable)),
                device => rhocast_core::Array::from_device_address(
                    device, address, len, self.dtype, writable,
                )
                .map_err(error::raise),
            }
        }
    }

    /// A new array in the form that callers get: a scalar if it has no axes, and bfloat16 or f8
    /// as the same kind of array as an argument's, if that is NumPy's. On a GPU it is of an argument's library.
    pub fn into_result(self, arguments: &[Operand<'py>]) -> PyResult<Bound<'py, PyAny>> {
        if self.device != Device::Cpu {
            let example = arguments.iter().find(|argument| argument.device == self.device);
            let example = example.map(|argument| &argument.object);
            return cuda(self.array.py())?.call_method1("like", (self.object, example));
        }
        let mut array = self.array;
        if is_foreign(self.dtype) {
            let like = arguments.iter().filter(|argument| argument.dtype == self.dtype);
            let mut like = like.flat_map(|argument| argument.object.cast::<PyUntypedArray>());
            match like.find(|like| ndarray::dtype_of(&like.dtype()) == Some(self.dtype)) {
                Some(like) => array = ndarray::retyped(&array, like.dtype())?,
                None if self.dtype == DType::Bf16 => return as_bfloat16(array),
                None => {}
            }
        }
        if array.ndim() == 0 { array.get_item(()) } else { Ok(array.into_any()) }
    }
}

/// Whether NumPy has the type only through ml_dtypes.
fn is_foreign(dtype: DType) -> bool {
    matches!(dtype, DType::Bf16 | DType::F8)
}

fn as_array<'py>(object: &Bound<'py, PyAny>) -> PyResult<NdArray<'py>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(AS_ARRAY.import(object.py(), "numpy", "asarray")?.call1((object,))?.cast_into()?)
}

/// A `BFloat16Array` of these bits.
pub fn as_bfloat16(bits: NdArray<'_>) -> PyResult<Bound<'_, PyAny>> {
    bfloat16(bits.py())?.call_method1("BFloat16Array", (bits,))
}

pub fn bfloat16(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "rhocast._bfloat16"))
}

pub fn cuda(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "rhocast._cuda"))
}
