//! The arrays of a call, whichever library they come from.

use std::ops::Range;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt};
use rhocast_core::{DType, Device};
use smallvec::SmallVec;

use crate::cuda::CudaArray;
use crate::memo::Key;
use crate::ndarray::{self, Extents, Layout, NdArray};
use crate::{dlpack, error};

/// An order of axes, outermost first.
pub type Axes = SmallVec<[usize; 8]>;
/// The arguments of one call.
pub type Operands<'py> = SmallVec<[Operand<'py>; 6]>;

/// An array that the caller passed, or one that stands in for it.
#[derive(Clone)]
pub struct Operand<'py> {
    /// What the caller knows it as.
    pub object: Bound<'py, PyAny>,
    /// Its memory. That of bfloat16 is typed `uint16`. On a GPU, only its layout may be looked at.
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
            None => Operand::of_numpy(as_array(object, None)?, name),
        }
    }

    /// The same, for a parameter of a known type, which a Python number takes on, as it would in NumPy.
    pub fn declared(object: &Bound<'py, PyAny>, name: &str, dtype: DType) -> PyResult<Self> {
        if !object.is_exact_instance_of::<PyFloat>() && !object.is_exact_instance_of::<PyInt>() {
            return Operand::of(object, name);
        }
        let array = match dtype {
            DType::Bf16 => {
                bfloat16(object.py())?.call_method1("round_to_bits", (object,))?.cast_into()?
            }
            _ => as_array(object, Some(dtype))?,
        };
        Ok(Operand { object: array.clone().into_any(), array, dtype, device: Device::Cpu })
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
        Ok(Some(Operand { object: object.clone(), array, dtype, device }))
    }

    fn of_numpy(mut array: NdArray<'py>, name: &str) -> PyResult<Operand<'py>> {
        let (object, descriptor) = (array.clone().into_any(), array.dtype());
        let dtype = ndarray::dtype_of(&descriptor);
        let dtype = dtype.ok_or_else(|| error::unsupported(name, descriptor))?;
        if dtype == DType::Bf16 {
            let bits = ndarray::descriptor(array.py(), dtype);
            array = ndarray::rearranged(&array, 0..array.ndim(), bits)?;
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

    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> Vec<usize> {
        self.array.strides().iter().map(|bytes| bytes.unsigned_abs() / self.dtype.bytes()).collect()
    }

    /// Whether a kernel can use its memory as it is.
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
        let tell = BEFORE_WRITE.import(self.object.py(), "rhocast._autograd", "before_write")?;
        tell.call1((&self.object,)).map(drop)
    }

    /// The error for an array on a GPU that cannot be used as it lies.
    pub fn not_dense(&self, name: &str) -> PyErr {
        PyValueError::new_err(format!("{name} is on {}, and so must be contiguous", self.device))
    }

    /// The same values in a type that holds them all.
    pub fn widened(&self, dtype: DType) -> PyResult<Operand<'py>> {
        if self.device != Device::Cpu {
            let message = format!(
                "out is {dtype}, and an operand on {} is narrower; convert it",
                self.device
            );
            return Err(PyTypeError::new_err(message));
        }
        let values = match self.dtype {
            DType::Bf16 => {
                bfloat16(self.array.py())?.call_method1("BFloat16Array", (&self.array,))?
            }
            _ => self.array.clone().into_any(),
        };
        Operand::of_numpy(as_array(&values, Some(dtype))?, "")
    }

    /// Adds what a kernel is derived from to a key.
    pub fn describe(&self, key: &mut Key) {
        key.push([self.dtype as usize].into_iter());
        key.push(self.shape().iter().copied());
    }

    /// If it is a dense array with its axes permuted, the order of the axes that makes it dense.
    pub fn dense_order(&self) -> Option<Axes> {
        if self.array.is_c_contiguous() || !self.has_native_elements() {
            return None;
        }
        let (shape, strides) = (self.shape(), self.array.strides());
        let mut axes: Axes = (0..shape.len()).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
        let mut long = axes.iter().rev().filter(|&&axis| shape[axis] > 1);
        let tiles = long.try_fold(self.dtype.bytes(), |step, &axis| {
            (strides[axis] == step as isize).then(|| step * shape[axis])
        });
        tiles.map(|_| axes)
    }

    /// Puts the axes in another order, without a copy.
    pub fn transpose(&mut self, axes: &Axes) -> PyResult<()> {
        self.array = ndarray::rearranged(&self.array, axes.iter().copied(), self.array.dtype())?;
        Ok(())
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

    /// Lends the memory of a dense array to a kernel.
    pub fn lend(&self) -> PyResult<rhocast_core::Array<'_>> {
        assert!(self.is_dense());
        let (data, writable) = (ndarray::data(&self.array), ndarray::is_writable(&self.array));
        // SAFETY: the array is dense, and `self` keeps it alive. As with NumPy's own functions, it
        // is for the Python program not to change it from another thread meanwhile.
        unsafe {
            let (address, len) = (data.addr() as u64, self.array.len());
            match self.device {
                Device::Cpu => Ok(rhocast_core::Array::from_raw(data, len, self.dtype, writable)),
                device => rhocast_core::Array::from_device_address(
                    device, address, len, self.dtype, writable,
                )
                .map_err(error::raise),
            }
        }
    }

    /// A new array in the form that callers get: a scalar if it has no axes, and bfloat16 as the
    /// same kind of array as an argument's, if that is NumPy's. On a GPU it is of an argument's library.
    pub fn into_result(self, arguments: &[Operand<'py>]) -> PyResult<Bound<'py, PyAny>> {
        if self.device != Device::Cpu {
            let example = arguments.iter().find(|argument| argument.device == self.device);
            let example = example.map(|argument| &argument.object);
            return cuda(self.array.py())?.call_method1("like", (self.object, example));
        }
        let mut array = self.array;
        if self.dtype == DType::Bf16 {
            let like = arguments.iter().filter(|argument| argument.dtype == DType::Bf16);
            let mut like = like.flat_map(|argument| argument.object.cast::<PyUntypedArray>());
            match like.find(|like| ndarray::dtype_of(&like.dtype()).is_some()) {
                Some(like) => array = ndarray::rearranged(&array, 0..array.ndim(), like.dtype())?,
                None => return bfloat16(array.py())?.call_method1("BFloat16Array", (array,)),
            }
        }
        if array.ndim() == 0 { array.get_item(()) } else { Ok(array.into_any()) }
    }
}

fn as_array<'py>(object: &Bound<'py, PyAny>, dtype: Option<DType>) -> PyResult<NdArray<'py>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let descriptor = dtype.map(|dtype| ndarray::descriptor(object.py(), dtype));
    Ok(AS_ARRAY
        .import(object.py(), "numpy", "asarray")?
        .call1((object, descriptor))?
        .cast_into()?)
}

fn bfloat16(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "rhocast._bfloat16"))
}

pub fn cuda(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "rhocast._cuda"))
}
