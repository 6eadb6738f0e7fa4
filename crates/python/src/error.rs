//! rhocast's answers as Python's objects, and its errors as exceptions.

use std::fmt::Display;

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use rhocast_core::{Error, ErrorKind};

/// The exception with the command line's text, unless that of a signal has stopped the work.
pub fn raise(error: Error) -> PyErr {
    if let Some(interrupt) = Python::attach(PyErr::take) {
        return interrupt;
    }
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Input => PyValueError::new_err(message),
        ErrorKind::ElementType => PyTypeError::new_err(message),
        ErrorKind::Index => PyIndexError::new_err(message),
        ErrorKind::Memory => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Works while other Python threads run, and gives the answer as its JSON would be read.
pub fn answer<'py, T: serde::Serialize + Send>(
    py: Python<'py>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, &py.detach(work).map_err(raise)?)?)
}

/// The array `name` has an element type that no kernel takes.
pub fn unsupported(name: &str, dtype: impl Display) -> PyErr {
    PyTypeError::new_err(format!(
        "{name} holds {dtype}, and that type is not supported; kernels take float64, float32, \
         float16, bfloat16, float8_e4m3fn, int64, int32, int8, uint8, bool, complex64 and complex128"
    ))
}
