//! A kernel at given sizes, and what can be asked of it.

use pyo3::prelude::*;

use crate::error::{answer, raise};
use crate::sequence::Code;

/// A kernel at given sizes, as loops for one machine.
#[pyclass(frozen, module = "rhocast._native")]
pub struct Derivation(pub rhocast_core::Derivation);

#[pymethods]
impl Derivation {
    fn predict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let summary = answer(py, || Ok(self.0.summary()))?;
        // Unlike JSON's readers, Python keeps an integer of any size exact.
        summary.set_item("flops", self.0.flops()).map(|()| summary)
    }

    fn compile(&self, py: Python<'_>) -> PyResult<Code> {
        crate::compile(py, &self.0).map(Code)
    }

    /// The bytes of the machine's memory that the code can have.
    fn usable_memory(&self) -> Option<i64> {
        self.0.usable_memory()
    }

    fn roofline<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || Ok(self.0.roofline()))
    }

    fn reach<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || self.0.reach())
    }

    fn explain(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.explain())
    }

    fn emit(&self, target: &str, main: bool, autotune: bool) -> PyResult<String> {
        target.parse().and_then(|target| self.0.emit_with(target, main, autotune)).map_err(raise)
    }
}
