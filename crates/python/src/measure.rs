//! `rhocast.compare` and `rhocast.energy`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_compare::Side;
use rhocast_core::derivation::Problem;
use rhocast_core::options::Settings;
use rhocast_core::{Energy, Kernel};

use crate::error::answer;
use crate::options::{Interpreter, Keywords, settings};

/// Races two forms of a kernel. The keywords of each side win over the common ones.
#[pyfunction]
pub fn compare<'py>(
    py: Python<'py>,
    kernel: &str,
    a: Keywords<'py>,
    b: Keywords<'py>,
    common: Keywords<'py>,
    rounds: Option<i64>,
) -> PyResult<Bound<'py, PyAny>> {
    let (a, b, common) = (settings(&a)?, settings(&b)?, settings(&common)?);
    answer(py, || {
        let (kernel, protocol) = (Kernel::new(kernel)?, rhocast_compare::protocol(rounds)?);
        let problem = |own: Settings| {
            Problem::new(kernel.clone(), own.over(&common).options(&Interpreter)?, &[])
        };
        let (a, b) = (problem(a)?, problem(b)?);
        let sides = Side::pair([a, b], [""; 2])?;
        let found = rhocast_compare::kernels(sides.each_ref(), None, 0, protocol)?;
        found.failure.clone().map_or(Ok(found), Err)
    })
}

/// Reads the sensors while `work` is called.
#[pyfunction]
pub fn energy_during<'py>(work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (outcome, energy) = Energy::during(|| work.call0());
    outcome.and_then(|_| answer(work.py(), || Ok(energy)))
}

#[pyfunction]
pub fn energy_of_log(py: Python<'_>, log: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    answer(py, || Energy::of_log(log))
}
