//! The few calls of NumPy's C API that the binding needs.

use std::ffi::c_int;
use std::ptr;

use numpy::npyffi::{self, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use rhocast_core::DType;
use smallvec::{SmallVec, smallvec};

/// A NumPy array.
pub type NdArray<'py> = Bound<'py, PyUntypedArray>;
/// A NumPy element type.
pub type Descriptor<'py> = Bound<'py, PyArrayDescr>;
/// One number for each axis.
pub type Extents = SmallVec<[isize; 8]>;

/// Bytes that a new array is aligned to: a cache line, so that no vector straddles two.
const ALIGN: usize = 64;

/// Where the elements of an array are.
pub struct Layout<'a> {
    pub shape: &'a [isize],
    /// In bytes. `None` means dense and row-major.
    pub strides: Option<&'a [isize]>,
}

/// NumPy lacks bfloat16 and f8, so their bits travel as unsigned integers.
pub fn descriptor(py: Python<'_>, dtype: DType) -> Descriptor<'_> {
    let number = match dtype {
        DType::F64 => NPY_TYPES::NPY_DOUBLE,
        DType::F32 => NPY_TYPES::NPY_FLOAT,
        DType::F16 => NPY_TYPES::NPY_HALF,
        DType::Bf16 => NPY_TYPES::NPY_USHORT,
        DType::Bool => NPY_TYPES::NPY_BOOL,
        DType::I8 => NPY_TYPES::NPY_BYTE,
        DType::I32 => return numpy::dtype::<i32>(py),
        DType::I64 => return numpy::dtype::<i64>(py),
        DType::C64 => NPY_TYPES::NPY_CFLOAT,
        DType::C128 => NPY_TYPES::NPY_CDOUBLE,
        _ => NPY_TYPES::NPY_UBYTE,
    };
    // SAFETY: for a built-in type, it returns a new reference to a descriptor.
    unsafe {
        let descriptor = PY_ARRAY_API.PyArray_DescrFromType(py, number as c_int);
        Bound::from_owned_ptr(py, descriptor.cast()).cast_into_unchecked()
    }
}

/// The element type of a descriptor. NumPy's own types may be in either byte order.
pub fn dtype_of(descriptor: &Descriptor<'_>) -> Option<DType> {
    if descriptor.num() > NPY_TYPES::NPY_HALF as c_int {
        // The package ml_dtypes registers these.
        let name = descriptor.typeobj().name().ok()?;
        let is_native = descriptor.is_native_byteorder() != Some(false);
        return match name.to_str().ok()? {
            "bfloat16" if is_native => Some(DType::Bf16),
            "float8_e4m3fn" => Some(DType::F8),
            _ => None,
        };
    }
    match (descriptor.kind(), descriptor.itemsize()) {
        (b'f', 4) => Some(DType::F32),
        (b'f', 8) => Some(DType::F64),
        (b'f', 2) => Some(DType::F16),
        (b'b', 1) => Some(DType::Bool),
        (b'i', 1) => Some(DType::I8),
        (b'u', 1) => Some(DType::U8),
        (b'i', 4) => Some(DType::I32),
        (b'i', 8) => Some(DType::I64),
        (b'c', 8) => Some(DType::C64),
        (b'c', 16) => Some(DType::C128),
        _ => None,
    }
}

/// A dense, row-major, aligned array with any contents.
pub fn empty<'py>(descriptor: Descriptor<'py>, shape: &[usize]) -> PyResult<NdArray<'py>> {
    let py = descriptor.py();
    let bytes = shape.iter().try_fold(descriptor.itemsize(), |size, &n| size.checked_mul(n));
    let padded = bytes.and_then(|bytes| isize::try_from(bytes.checked_add(ALIGN)?).ok());
    let padded = padded.ok_or_else(|| PyMemoryError::new_err("the array is too large"))?;
    let shape: Extents = shape.iter().map(|&extent| extent as isize).collect();
    // SAFETY: with no data given, NumPy allocates. The view lies inside that allocation.
    unsafe {
        let all = Layout { shape: &[padded], strides: None };
        let owner = new(numpy::dtype::<u8>(py), all, ptr::null_mut(), 0)?;
        let start = data(&owner).map_addr(|address| address.next_multiple_of(ALIGN));
        view(owner.into_any(), start, descriptor, Layout { shape: &shape, strides: None }, true)
    }
}

/// An array over memory that `owner` keeps alive.
///
/// # Safety
/// While `owner` lives, every element of `layout` at `data` must be valid to read, and to write if
/// `writable`.
pub unsafe fn view<'py>(
    owner: Bound<'py, PyAny>,
    data: *mut u8,
    descriptor: Descriptor<'py>,
    layout: Layout<'_>,
    writable: bool,
) -> PyResult<NdArray<'py>> {
    let py = owner.py();
    let flags = if writable { npyffi::NPY_ARRAY_WRITEABLE } else { 0 };
    // SAFETY: the caller vouches for the memory. `SetBaseObject` takes over the reference.
    unsafe {
        let array = new(descriptor, layout, data, flags)?;
        let status = PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr());
        if status < 0 { Err(PyErr::fetch(py)) } else { Ok(array) }
    }
}

/// The same memory as another element type of the same size.
pub fn retyped<'py>(array: &NdArray<'py>, descriptor: Descriptor<'py>) -> PyResult<NdArray<'py>> {
    assert_eq!(descriptor.itemsize(), array.dtype().itemsize());
    let shape: Extents = array.shape().iter().map(|&extent| extent as isize).collect();
    let layout = Layout { shape: &shape, strides: Some(array.strides()) };
    // SAFETY: the view has exactly the elements of its owner.
    unsafe { view(array.clone().into_any(), data(array), descriptor, layout, is_writable(array)) }
}

/// A view of `rank` axes, where axis d of the array runs along axis `to[d]`. Those that share one form
/// a diagonal.
pub fn rearranged<'py>(array: &NdArray<'py>, to: &[usize], rank: usize) -> PyResult<NdArray<'py>> {
    assert_eq!(to.len(), array.ndim());
    let (mut shape, mut strides): (Extents, Extents) =
        (smallvec![isize::MAX; rank], smallvec![0; rank]);
    for ((&axis, &extent), stride) in to.iter().zip(array.shape()).zip(array.strides()) {
        shape[axis] = shape[axis].min(extent as isize);
        strides[axis] = strides[axis].wrapping_add(*stride);
    }
    let (owner, layout) =
        (array.clone().into_any(), Layout { shape: &shape, strides: Some(&strides) });
    // SAFETY: no axis of the view is longer than one that it runs along, so it has only elements of
    // its owner.
    unsafe { view(owner, data(array), array.dtype(), layout, is_writable(array)) }
}

/// # Safety
/// `data` is null, or else holds `layout` for as long as the array lives.
unsafe fn new<'py>(
    descriptor: Descriptor<'py>,
    layout: Layout<'_>,
    data: *mut u8,
    flags: c_int,
) -> PyResult<NdArray<'py>> {
    let py = descriptor.py();
    // SAFETY: NumPy copies the shape and the strides, and takes over the descriptor's reference.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor.into_dtype_ptr(),
            layout.shape.len() as c_int,
            layout.shape.as_ptr().cast_mut(),
            layout.strides.map_or(ptr::null_mut(), |strides| strides.as_ptr().cast_mut()),
            data.cast(),
            flags,
            ptr::null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// Copies between arrays of one shape, in any layouts, converting as NumPy does.
pub fn copy(to: &NdArray<'_>, from: &NdArray<'_>) -> PyResult<()> {
    let py = to.py();
    // SAFETY: both are arrays, and NumPy checks the rest.
    let status =
        unsafe { PY_ARRAY_API.PyArray_CopyInto(py, to.as_array_ptr(), from.as_array_ptr()) };
    if status < 0 { Err(PyErr::fetch(py)) } else { Ok(()) }
}

/// The address of the first element.
pub fn data(array: &NdArray<'_>) -> *mut u8 {
    // SAFETY: it is an array.
    unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}

/// Whether NumPy would let Python code write to it.
pub fn is_writable(array: &NdArray<'_>) -> bool {
    // SAFETY: it is an array.
    let flags = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags };
    flags & npyffi::NPY_ARRAY_WRITEABLE != 0
}
