//! Python's keywords as [`Options`].

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};
use rhocast_core::options::Settings;
use rhocast_core::{Device, Frontend, Options, Parameter};

use crate::error::raise;
use crate::operand::Operand;

/// Python as the library's front end, so that Ctrl-C stops long work.
#[derive(Debug)]
pub struct Interpreter;

impl Frontend for Interpreter {
    /// The exception of a signal's handler stays set, for `raise` to find.
    fn is_stopped(&self) -> bool {
        Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err())
    }
}

/// What `settings_of` has taken out of some keywords, and the sizes that it has left.
pub type Keywords<'py> = (Bound<'py, PyDict>, Bound<'py, PyDict>);

pub fn settings((settings, sizes): &Keywords<'_>) -> PyResult<Settings> {
    Ok(Settings { sizes: counts(sizes)?, ..pythonize::depythonize(settings)? })
}

pub fn options(keywords: &Keywords<'_>) -> PyResult<Options> {
    settings(keywords)?.options(&Interpreter).map_err(raise)
}

/// A name such as `"cuda:1"`, or a `torch.device`.
pub fn device(object: &Bound<'_, PyAny>) -> PyResult<Device> {
    object.str()?.to_str()?.parse().map_err(raise)
}

/// Adds the shapes and types of the arrays for `parameters`.
pub fn with_inputs(options: Options, parameters: &[Parameter], arrays: &[Operand<'_>]) -> Options {
    parameters.iter().zip(arrays).fold(options, |options, (parameter, array)| {
        options.input(&parameter.name, array.dtype, array.shape())
    })
}

/// The keywords that are sizes or run-time integers.
pub fn counts(keywords: &Bound<'_, PyDict>) -> PyResult<Vec<(String, i64)>> {
    let read = |(name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let name: String = name.extract()?;
        count(&name, &value).map(|value| (name, value))
    };
    keywords.iter().map(read).collect()
}

/// An integer, or anything whose text the command line would take as one, such as `1e6` or `"4Ki"`.
pub fn count(name: &str, value: &Bound<'_, PyAny>) -> PyResult<i64> {
    match value.extract() {
        Ok(integer) if !value.is_instance_of::<PyBool>() => Ok(integer),
        _ => {
            let text = value.str()?;
            rhocast_machine::parse_count(text.to_str()?)
                .map_err(|cause| PyValueError::new_err(format!("{name}={text}: {cause}")))
        }
    }
}
