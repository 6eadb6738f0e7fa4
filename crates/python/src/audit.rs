//! The verdicts on directives, for `rhocast.audit`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_core::Audit;

use crate::error::raise;

/// The report in JSON and in SARIF. A `text` is audited under the name of the first path.
#[pyfunction]
pub fn audit(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    text: Option<&str>,
    strict: bool,
    compiler: Option<&str>,
    language: Option<&str>,
    macros: Vec<(String, Option<String>)>,
) -> PyResult<(String, String)> {
    let run = || {
        let mut audit = Audit::new().strict(strict);
        audit = compiler.into_iter().try_fold(audit, Audit::compiler)?;
        audit = language.into_iter().try_fold(audit, Audit::language)?;
        audit = macros.iter().try_fold(audit, |audit, (name, value)| match value {
            Some(value) => audit.define(&format!("{name}={value}")),
            None => audit.undefine(name),
        })?;
        let name = paths.first().map_or("<text>".into(), |path| path.to_string_lossy());
        let report = text.map_or_else(|| audit.paths(&paths), |text| audit.text(&name, text))?;
        Ok((report.json(), report.sarif()))
    };
    py.detach(run).map_err(raise)
}
