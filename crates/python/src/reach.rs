//! The units that code reaches, for `rhocast.reach`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rhocast::{FunctionReach, Machine, Reach, UnitReach, Units};

use crate::error::raise;

/// The fields of `rhocast.Reach`, or `None` if `subject` is a kernel and no file.
#[pyfunction]
pub fn reach<'py>(
    py: Python<'py>,
    subject: PathBuf,
    functions: Vec<String>,
    machine: Option<&str>,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    if !Reach::is_file(&subject.to_string_lossy()) {
        return Ok(None);
    }
    let read =
        || Reach::of_file(subject, &functions, machine.map(Machine::open).transpose()?.as_ref());
    fields(py, py.detach(read).map_err(raise)?).map(Some)
}

pub fn fields(py: Python<'_>, reach: Reach) -> PyResult<Bound<'_, PyDict>> {
    let unit = |unit: UnitReach| {
        (unit.reached, unit.degree, unit.evidence, unit.why, unit.fix, unit.width_bits)
    };
    let units = |units: Units| [units.vector, units.fma, units.matrix].map(unit);
    let function = |f: FunctionReach| (f.name, f.architecture, units(f.units));
    let fields = PyDict::new(py);
    fields.set_item("units", units(reach.units))?;
    fields.set_item("functions", reach.functions.into_iter().map(function).collect::<Vec<_>>())?;
    fields.set_item("architectures", reach.architectures)?;
    fields.set_item("runs_on_machine", reach.runs_on_machine)?;
    fields.set_item("warnings", reach.warnings)?;
    Ok(fields)
}
