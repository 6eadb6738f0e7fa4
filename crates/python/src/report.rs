//! Pages of HTML, for `rhocast.report`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_report::Sweep;

use crate::derivation::Derivation;
use crate::error::{answer, raise};

/// What `rhocast.Report` wraps.
#[pyclass(frozen, module = "rhocast._native")]
pub struct Report(rhocast_report::Report);

#[pymethods]
impl Report {
    #[staticmethod]
    fn of(
        py: Python<'_>,
        derivations: Vec<PyRef<'_, Derivation>>,
        name: Option<String>,
        values: Option<Vec<i64>>,
        run: bool,
    ) -> PyResult<Report> {
        let derivations: Vec<_> = derivations.iter().map(|one| one.0.clone()).collect();
        let sweep = name.into_iter().fold(Sweep::new().run(run), Sweep::over);
        let sweep = values.into_iter().fold(sweep, Sweep::values);
        py.detach(|| rhocast_report::Report::of(&derivations, &sweep)).map(Report).map_err(raise)
    }

    /// `None` if `subject` is a kernel.
    #[staticmethod]
    fn of_saved(py: Python<'_>, subject: PathBuf) -> PyResult<Option<Report>> {
        let is_saved = rhocast_report::Report::is_saved(&subject.to_string_lossy());
        let read =
            || py.detach(|| rhocast_report::Report::of_saved(&subject)).map(Report).map_err(raise);
        is_saved.then(read).transpose()
    }

    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || Ok(&self.0))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raise)
    }
}
