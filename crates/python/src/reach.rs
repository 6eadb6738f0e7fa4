//! The units that code reaches, for `rhocast.reach`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_core::{Machine, Reach};

use crate::error::answer;

/// What a file's code reaches, or `None` if `subject` is a kernel and no file.
#[pyfunction]
pub fn reach<'py>(
    py: Python<'py>,
    subject: PathBuf,
    functions: Vec<String>,
    machine: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let read =
        || Reach::of_file(&subject, &functions, machine.map(Machine::open).transpose()?.as_ref());
    answer(py, || Reach::is_file(&subject.to_string_lossy()).then(read).transpose())
}
