//! What `rhocast.compile` returns.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use rhocast_core::{Compiled, DType, Device, Options, Parameter, Role};
use smallvec::SmallVec;

use crate::call::{self, Destinations};
use crate::cuda::device_of;
use crate::derivation::Derivation;
use crate::error::{answer, raise};
use crate::memo::{Key, Memo};
use crate::operand::{Operand, Operands};
use crate::options::{self, Interpreter, Keywords};

/// A kernel with some of its sizes. It is compiled for each set of shapes that it is called with.
#[pyclass(frozen, subclass, module = "rhocast._native")]
pub struct Kernel {
    kernel: rhocast_core::Kernel,
    parameters: Vec<Parameter>,
    results: Vec<Parameter>,
    /// The settings. The sizes and run-time integers that came with them are in `counts`.
    options: Options,
    dtype: Option<DType>,
    /// The device that was asked for. Without one, it is that of each call's arrays.
    device: Option<Device>,
    /// Whether the machine is a GPU, and it is for a call's arrays to say which device runs it.
    awaits_device: bool,
    counts: Vec<(String, i64)>,
    plans: Memo<Plan>,
}

/// The values of the run-time integers, in order.
type Integers = SmallVec<[i64; 4]>;

struct Plan {
    compiled: Compiled,
    /// The settings, with the call's arrays.
    options: Options,
    /// Those of the last call that it served. The lock is held only while the GIL is.
    integers: Mutex<Integers>,
}

impl Plan {
    fn integers(&self) -> MutexGuard<'_, Integers> {
        self.integers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python<'_>, text: &str, keywords: Keywords<'_>) -> PyResult<Kernel> {
        let kernel = rhocast_core::Kernel::new(text).map_err(raise)?;
        let mut settings = options::settings(&keywords)?;
        let counts = std::mem::take(&mut settings.sizes);
        let options = settings.options(&Interpreter).map_err(raise)?;
        let is_named = settings.machine.is_some() || !settings.set.is_empty();
        let machine =
            py.detach(|| is_named.then(|| options.chosen_machine()).transpose()).map_err(raise)?;
        Ok(Kernel {
            device: settings.device.as_ref().map(|_| options.device),
            awaits_device: settings.device.is_none() && machine.iter().any(|own| own.0.is_gpu()),
            parameters: kernel.inputs(),
            results: kernel.results(),
            kernel,
            dtype: options.bindings.dtype.map(DType::of),
            counts,
            options: machine.into_iter().fold(options, Options::machine),
            plans: Memo::new(),
        })
    }

    /// The kernel's name, or an einsum's string.
    #[getter]
    fn name(&self) -> &str {
        self.kernel.name()
    }

    #[pyo3(signature = (*arrays, **keywords))]
    fn __call__<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arrays.py();
        let arguments = self.arguments(arrays)?;
        let (out, integers) = self.keywords(keywords)?;
        let destinations = self.destinations(out)?;

        let device = device_of(self.device, arguments.iter().chain(destinations.iter().flatten()))?;

        let mut key = Key::default();
        key.push_device(device);
        arguments.iter().for_each(|argument| argument.describe(&mut key));
        let plan = self.plans.get(py, &key, || {
            let options = self.options_for(device, &arguments);
            let compiled = crate::compile(py, &self.derive(py, options.clone(), &[])?)?;
            Ok(Plan { compiled, options, integers: Mutex::default() })
        })?;
        let results = call::run(py, &plan.compiled, &arguments, destinations, &integers)?;
        if !integers.is_empty() {
            *plan.integers() = integers;
        }
        Ok(results)
    }

    /// Raises now what can be raised now: compiles if every size is known, and refuses unknown names.
    fn _prepare(&self, py: Python<'_>) -> PyResult<()> {
        let names = || self.kernel.sizes().chain(self.kernel.integers());
        let is_wrong = |(name, value): &(String, i64)| {
            !names().any(|known| known == name) || (*value < 0 && self.is_size(name))
        };
        let complete = self.kernel.sizes().all(|size| self.count(size).is_some());
        // An einsum with no `dtype` waits for its operands' types.
        let typed =
            self.dtype.is_some() || self.parameters.iter().all(|array| array.dtype.is_some());
        if self.counts.iter().any(is_wrong) || (complete && typed) {
            let derivation = self.derive(py, self.options.clone(), &[])?;
            (!self.awaits_device).then(|| crate::compile(py, &derivation)).transpose()?;
        }
        Ok(())
    }

    /// The largest value of a size that fits, beside the sizes that came with the kernel.
    fn _ceiling(&self, py: Python<'_>, name: &str) -> PyResult<Option<i64>> {
        let sized = |options: Options, (name, value): &(String, i64)| options.size(name, *value);
        let options = self.counts.iter().fold(self.options.clone(), sized);
        py.detach(|| self.kernel.ceiling(name, &options)).map_err(raise)
    }

    /// The derivation for these arrays and sizes. With neither, it is for the last call's arrays,
    /// and for those of its run-time integers that are not given.
    fn _derive(
        &self,
        arrays: &Bound<'_, PyTuple>,
        sizes: &Bound<'_, PyDict>,
    ) -> PyResult<Derivation> {
        let (py, mut counts) = (arrays.py(), options::counts(sizes)?);
        let options = if !arrays.is_empty() {
            let arguments = self.arguments(arrays)?;
            let mut options = self.options_for(device_of(self.device, &arguments)?, &arguments);
            let copied = self.parameters.iter().zip(&arguments).filter(|(_, own)| !own.is_dense());
            options.strided = copied.map(|(it, own)| (it.name.clone(), own.strides())).collect();
            options
        } else if counts.iter().any(|(name, _)| self.is_size(name)) {
            self.options.clone()
        } else if let Some(plan) = self.plans.latest(py) {
            for (name, value) in self.kernel.integers().zip(plan.integers().clone()) {
                if counts.iter().all(|(given, _)| given != name) {
                    counts.push((name.into(), value));
                }
            }
            plan.options.clone()
        } else {
            self.options.clone()
        };
        self.derive(py, options, &counts).map(Derivation)
    }

    /// The fields of `rhocast.Run`, for copies of these arrays or else for generated ones.
    fn _run<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        sizes: &Bound<'py, PyDict>,
        seed: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Derivation(mut derivation) = self._derive(arrays, sizes)?;
        if !derivation.options().strided.is_empty() {
            // What is timed is a call on dense copies.
            let mut options = derivation.options().clone();
            options.strided.clear();
            derivation = derivation.with(&options).map_err(raise)?;
        }
        let given = if arrays.is_empty() { Operands::new() } else { self.arguments(arrays)? };
        let dense =
            |own: &Operand<'py>| if own.is_dense() { Ok(own.clone()) } else { own.copied() };
        let given = given.iter().map(dense).collect::<PyResult<Vec<_>>>()?;
        let lent = given.iter().map(Operand::lend).collect::<PyResult<Vec<_>>>()?;
        answer(arrays.py(), move || derivation.run(&lent, seed))
    }
}

impl Kernel {
    fn options_for(&self, device: Device, arguments: &[Operand<'_>]) -> Options {
        options::with_inputs(self.options.clone().device(device), &self.parameters, arguments)
    }

    fn is_size(&self, name: &str) -> bool {
        self.kernel.sizes().any(|size| size == name)
    }

    fn count(&self, name: &str) -> Option<i64> {
        self.counts.iter().find(|(given, _)| given == name).map(|(_, value)| *value)
    }

    /// `counts` take the place of any of the same name that came with the kernel.
    fn derive(
        &self,
        py: Python<'_>,
        options: Options,
        counts: &[(String, i64)],
    ) -> PyResult<rhocast_core::Derivation> {
        let kept = self.counts.iter().filter(|(name, _)| counts.iter().all(|(new, _)| new != name));
        let options =
            kept.chain(counts).fold(options, |options, (name, value)| options.size(name, *value));
        py.detach(|| self.kernel.derive(&options)).map_err(raise)
    }

    fn arguments<'py>(&self, arrays: &Bound<'py, PyTuple>) -> PyResult<Operands<'py>> {
        if arrays.len() != self.parameters.len() {
            let (name, wanted) = (self.kernel.name(), names(&self.parameters));
            let message =
                format!("{name} takes the arrays ({wanted}), but was given {}", arrays.len());
            return Err(PyValueError::new_err(message));
        }
        let mut arguments = Operands::new();
        for (array, Parameter { name, dtype, .. }) in arrays.iter_borrowed().zip(&self.parameters) {
            arguments.push(match self.dtype.or(*dtype) {
                Some(dtype) => Operand::declared(&array, name, dtype)?,
                None => Operand::of(&array, name)?,
            });
        }
        Ok(arguments)
    }

    /// `out`, and the value of each run-time integer.
    fn keywords<'py>(
        &self,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<(Option<Bound<'py, PyAny>>, Integers)> {
        let mut out = None;
        let mut values: SmallVec<[_; 4]> =
            self.kernel.integers().map(|name| self.count(name)).collect();
        for (keyword, value) in keywords.into_iter().flatten() {
            let keyword = keyword.cast::<PyString>()?.to_str()?;
            match self.kernel.integers().position(|name| name == keyword) {
                Some(position) => values[position] = Some(options::count(keyword, &value)?),
                None if keyword == "out" => out = Some(value),
                None if self.is_size(keyword) => {
                    let message =
                        format!("the size `{keyword}` is given to compile, not to a call");
                    return Err(PyValueError::new_err(message));
                }
                None => {
                    let message =
                        format!("{} has no run-time integer `{keyword}`", self.kernel.name());
                    return Err(PyValueError::new_err(message));
                }
            }
        }
        let missing =
            |name| PyValueError::new_err(format!("the call needs a value, as in {name}=0"));
        let values = self
            .kernel
            .integers()
            .zip(values)
            .map(|(name, value)| value.ok_or_else(|| missing(name)));
        Ok((out, values.collect::<PyResult<_>>()?))
    }

    /// `out` has an array or `None` for each result, or for each that is not `inout`.
    fn destinations<'py>(&self, out: Option<Bound<'py, PyAny>>) -> PyResult<Destinations<'py>> {
        let mut destinations = Destinations::new();
        match out.filter(|out| !out.is_none()) {
            None => return Ok(self.results.iter().map(|_| None).collect()),
            Some(out) if out.is_instance_of::<PyTuple>() || out.is_instance_of::<PyList>() => {
                for array in out.try_iter()? {
                    destinations.push(call::destination(&array?)?);
                }
            }
            Some(out) => destinations.push(call::destination(&out)?),
        }
        let updated = self.results.iter().filter(|result| result.role == Role::InOut).count();
        if destinations.len() + updated == self.results.len() {
            (0..updated).for_each(|_| destinations.insert(0, None));
        } else if destinations.len() != self.results.len() {
            let (wanted, given) = (names(&self.results), destinations.len());
            return Err(PyValueError::new_err(format!(
                "the results are ({wanted}), but out has {given}"
            )));
        }
        Ok(destinations)
    }
}

fn names(parameters: &[Parameter]) -> String {
    parameters.iter().map(|parameter| &*parameter.name).collect::<Vec<_>>().join(", ")
}
