//! Predicted against measured, for `rhocast.validate` and `rhocast.fit`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_core::validate::measurements::Defaults;
use rhocast_core::{Frontend, Suite, Validation};

use crate::error::answer;
use crate::options::{Interpreter, Keywords, options, settings};

/// `draw` has the fields of a suite, and `place` the machine and the device.
#[pyfunction]
pub fn validate<'py>(
    py: Python<'py>,
    draw: Bound<'py, PyAny>,
    place: Keywords<'py>,
    measurements: Option<PathBuf>,
) -> PyResult<Bound<'py, PyAny>> {
    let (options, machine) = (options(&place)?, settings(&place)?.machine);
    let mut suite: Suite = pythonize::depythonize(&draw)?;
    suite.device = options.device;
    answer(py, || match measurements {
        Some(path) => {
            let defaults = Defaults { cold: suite.cold, ..Defaults::default() };
            Validation::from_table_with(&path, &defaults, machine.as_deref(), &options)
                .map(|found| found.summary(None))
        }
        None => suite
            .run(&options.chosen_machine()?, &mut |_, _| !Interpreter.is_stopped())
            .map(|found| found.summary(Some(suite.seed))),
    })
}

/// Writes a GPU that is fitted to the tables, and gives the errors of their rows on it.
#[pyfunction]
pub fn fit<'py>(
    py: Python<'py>,
    tables: Vec<PathBuf>,
    base: Keywords<'py>,
    credit: Option<&str>,
    output: PathBuf,
) -> PyResult<Bound<'py, PyAny>> {
    let base = options(&base)?;
    answer(py, || Ok(base.chosen_machine()?.fit(&tables, credit, output)?.1.summary(None)))
}
