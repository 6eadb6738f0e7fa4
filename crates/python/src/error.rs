//! rhocast's answers as Python's objects, and its errors as exceptions.

use std::fmt::Display;

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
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
    let dtype = dtype.to_string();
    let class = if dtype.starts_with("int") || dtype.starts_with("uint") {
        "integer arrays are"
    } else if dtype.starts_with("complex") {
        "complex arrays are"
    } else {
        "that type is"
    };
    PyTypeError::new_err(format!(
        "{name} holds {dtype}, and {class} not supported; \
         rhocast takes float64, float32, float16 and bfloat16"
    ))
}
