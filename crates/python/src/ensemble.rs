//! Plans over ensembles, for `rhocast.split` and `rhocast.Plan`.

use std::path::PathBuf;

use pyo3::prelude::*;
use rhocast_core::{Kernel, Options};
use rhocast_ensemble::answer::{MergeSummary, PlanSummary, WorkSummary};
use rhocast_ensemble::{Ensemble, Split};

use crate::error::{answer, raise};
use crate::options::{self, Keywords};

/// The keywords of `rhocast.split` that are its own.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    on: Vec<String>,
    inputs: Vec<PathBuf>,
    axis: Option<String>,
    granule: Option<i64>,
    objective: String,
    deadline: Option<f64>,
    seed: u64,
}

/// A plan, which `rhocast.Plan` wraps.
#[pyclass(module = "rhocast._native")]
pub struct Plan(rhocast_ensemble::Plan);

impl Request {
    fn open(
        self,
        py: Python<'_>,
        kernel: &str,
        keywords: &Keywords<'_>,
    ) -> PyResult<(Ensemble, Kernel, Options, Split)> {
        let options = options::options(keywords)?;
        let mut split =
            Split::new().objective(self.objective.parse().map_err(raise)?).seed(self.seed);
        split = self.inputs.into_iter().fold(split, Split::input);
        split = self.axis.into_iter().fold(split, Split::axis);
        split = self.granule.into_iter().fold(split, Split::granule);
        split = self.deadline.into_iter().fold(split, Split::deadline);
        Ok((ensemble(py, &self.on)?, Kernel::new(kernel).map_err(raise)?, options, split))
    }
}

fn ensemble(py: Python<'_>, on: &[String]) -> PyResult<Ensemble> {
    let mut ensemble = Ensemble::new();
    py.detach(|| on.iter().try_for_each(|devices| ensemble.add(devices))).map_err(raise)?;
    Ok(ensemble)
}

/// Plans a kernel.
#[pyfunction]
pub fn split(
    py: Python<'_>,
    kernel: &str,
    request: Request,
    keywords: Keywords<'_>,
) -> PyResult<Plan> {
    let (ensemble, kernel, options, split) = request.open(py, kernel, &keywords)?;
    py.detach(|| ensemble.split(&kernel, &options, &split)).map(Plan).map_err(raise)
}

/// The largest value of the size `name` that an ensemble holds.
#[pyfunction]
pub fn split_ceiling(
    py: Python<'_>,
    kernel: &str,
    name: &str,
    request: Request,
    keywords: Keywords<'_>,
) -> PyResult<Option<i64>> {
    let (ensemble, kernel, options, split) = request.open(py, kernel, &keywords)?;
    py.detach(|| ensemble.ceiling(&kernel, name, &options, &split)).map_err(raise)
}

#[pymethods]
impl Plan {
    #[new]
    fn new(path: PathBuf, inputs: Vec<PathBuf>) -> PyResult<Plan> {
        let mut plan = rhocast_ensemble::Plan::open(path).map_err(raise)?;
        plan.locate(&inputs).map(|()| Plan(plan)).map_err(raise)
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || Ok(PlanSummary::of(&self.0)))
    }

    fn save(&mut self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    fn work<'py>(
        &self,
        py: Python<'py>,
        number: usize,
        device: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || {
            Ok(WorkSummary::of(&self.0.work(number, device.map(str::parse).transpose()?)?))
        })
    }

    fn merge<'py>(&self, py: Python<'py>, outputs: Vec<PathBuf>) -> PyResult<Bound<'py, PyAny>> {
        answer(py, || Ok(MergeSummary::of(&self.0, &self.0.merge(&outputs)?)))
    }

    fn pack(&self, py: Python<'_>, shares: Vec<usize>, folder: PathBuf) -> PyResult<PathBuf> {
        py.detach(|| self.0.pack(&shares, folder)).map_err(raise)
    }

    fn replan(
        &mut self,
        py: Python<'_>,
        lost: Vec<usize>,
        on: Vec<String>,
    ) -> PyResult<Vec<usize>> {
        let spare = ensemble(py, &on)?;
        py.detach(|| self.0.replan(&lost, &spare)).map_err(raise)
    }
}
