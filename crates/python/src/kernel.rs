//! What `rhocast.compile` returns.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use rhocast_core::options::Observed;
use rhocast_core::{ArrayInfo, Compiled, DType, Device, Options, Parameter, Role};
use smallvec::SmallVec;

use crate::argument;
use crate::call::{self, Call, Destinations};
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
    counts: Counts,
    plans: Memo<Plan>,
}

/// Sizes and run-time integers, by name.
type Counts = Vec<(String, i64)>;
/// The values of the run-time integers, in order.
type Integers = SmallVec<[i64; 4]>;

/// An array's name, its type if that is fixed, and its dimensions as they are written.
type Declared = (String, Option<String>, Vec<String>);
/// An array's type and its shape.
type Shaped = (String, Vec<usize>);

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

    /// Whether its arrays have their axes in the reverse of the declared order, as Fortran's do.
    fn _is_reversed(&self) -> bool {
        self.kernel.origin().is_some_and(|origin| origin.is_reversed())
    }

    /// A call. `__call__` is in Python, where PyTorch's tracer can follow it.
    fn _call<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arrays.py();
        let (arguments, keywords) = self.arguments(arrays, keywords)?;
        let (out, integers) = self.keywords(&keywords)?;
        let destinations = self.destinations(out)?;
        let call = Call::new(&self.parameters, &arguments, &destinations, self.device)?;

        let mut key = Key::default();
        call.describe(&mut key);
        let plan = self.plans.get(py, &key, || {
            let options = self.options_for(&call, &arguments);
            let compiled = crate::compile(py, &self.derive(py, options.clone(), &[])?)?;
            Ok(Plan { compiled, options, integers: Mutex::default() })
        })?;
        let results = call.run(py, &plan.compiled, &integers)?;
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
        let is_mistyped = self.dtype.is_some_and(|dtype| !self.kernel.takes(dtype.inner()));
        if self.counts.iter().any(is_wrong) || is_mistyped || (complete && typed) {
            let derivation = self.derive(py, self.options.clone(), &[])?;
            (!self.awaits_device).then(|| crate::compile(py, &derivation)).transpose()?;
        }
        Ok(())
    }

    /// Its text, its arguments, its results and the names of its run-time integers.
    fn _signature(&self) -> (&str, Vec<Declared>, Vec<Declared>, Vec<&str>) {
        let declared = |array: &rhocast_algebra::Parameter| {
            let is_open = array.dtype.is_none_or(|declared| declared.is_float());
            let dtype = self.dtype.filter(|_| is_open).or(array.dtype.map(DType::of));
            (array.name.clone(), dtype.map(|dtype| dtype.to_string()), array.dimensions.clone())
        };
        let signature = self.kernel.0.signature();
        let [inputs, results] =
            [&signature.inputs, &signature.results].map(|all| all.iter().map(declared).collect());
        (self.kernel.0.text(), inputs, results, self.kernel.integers().collect())
    }

    /// The type and the shape of each result, for arguments of these types and shapes.
    fn _results(&self, arguments: Vec<Shaped>) -> PyResult<Vec<Shaped>> {
        let mut options = self.sized(self.options.clone(), &[]);
        for (parameter, (dtype, shape)) in self.parameters.iter().zip(arguments) {
            options = options.input(&parameter.name, dtype.parse().map_err(raise)?, &shape);
        }
        let arrays = ArrayInfo::all(&self.kernel.bind(&options).map_err(raise)?.dnf);
        let results = arrays.into_iter().filter(|array| array.role != Role::Input);
        Ok(results.map(|array| (array.dtype.to_string(), array.shape)).collect())
    }

    /// The largest value of a size that fits, beside the sizes that came with the kernel.
    fn _ceiling(&self, py: Python<'_>, name: &str) -> PyResult<Option<i64>> {
        let options = self.sized(self.options.clone(), &[]);
        py.detach(|| self.kernel.ceiling(name, &options)).map_err(raise)
    }

    /// The derivation for these arrays and sizes. With neither, it is for the last call's arrays,
    /// and for those of its run-time integers that are not given.
    fn _derive(
        &self,
        arrays: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Derivation> {
        let (arguments, counts) = self.question(arrays, keywords)?;
        self.derive_for(arrays.py(), &arguments, counts).map(Derivation)
    }

    /// The derivation as a step of a `Sequence`, whose other steps touch so many bytes `between` two
    /// uses of each of its arrays.
    fn _derive_step(&self, py: Python<'_>, between: Vec<f64>) -> PyResult<Derivation> {
        let mut options = self.options.clone();
        // Weights lie where their file has them, which may be at any byte.
        (options.between, options.unaligned) = (between, true);
        self.derive(py, options, &[]).map(Derivation)
    }

    /// The fields of `rhocast.Run`, for copies of these arrays or else for generated ones.
    fn _run<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        seed: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (arguments, counts) = self.question(arrays, keywords)?;
        let derivation = self.derive_for(arrays.py(), &arguments, counts)?;
        let call = Call::new(&self.parameters, &arguments, &[], self.device)?;
        let given = call.inputs(derivation.arrays())?;
        let lent = given.iter().map(Operand::lend).collect::<PyResult<Vec<_>>>()?;
        answer(arrays.py(), move || derivation.run(&lent, seed))
    }
}

impl Kernel {
    fn options_for(&self, call: &Call<'_, '_>, arguments: &[Operand<'_>]) -> Options {
        let mut options = self.options.clone().device(call.device);
        options.strides = call.strides();
        options::with_inputs(options, &self.parameters, arguments)
    }

    /// The arguments of a question such as `predict`, which may have none, and its sizes.
    fn question<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<(Operands<'py>, Counts)> {
        // An einsum's operand may have the name of one of its letters.
        let names = || self.parameters.iter().filter(|it| !self.is_size(&it.name));
        if arrays.is_empty() && !names().any(|it| keywords.contains(&it.name).unwrap_or(false)) {
            return Ok((Operands::new(), options::counts(keywords)?));
        }
        let (arguments, rest) = self.arguments(arrays, keywords)?;
        Ok((arguments, options::counts(&rest)?))
    }

    fn derive_for(
        &self,
        py: Python<'_>,
        arguments: &[Operand<'_>],
        mut counts: Counts,
    ) -> PyResult<rhocast_core::Derivation> {
        let options = if !arguments.is_empty() {
            let call = Call::new(&self.parameters, arguments, &[], self.device)?;
            let mut options = self.options_for(&call, arguments);
            options.observed = self.observe(&self.sized(options.clone(), &counts), arguments)?;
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
        self.derive(py, options, &counts)
    }

    fn is_size(&self, name: &str) -> bool {
        self.kernel.sizes().any(|size| size == name)
    }

    fn count(&self, name: &str) -> Option<i64> {
        self.counts.iter().find(|(given, _)| given == name).map(|(_, value)| *value)
    }

    /// What the arguments say about the bounds that a prediction would otherwise guess.
    fn observe(&self, options: &Options, arguments: &[Operand<'_>]) -> PyResult<Vec<Observed>> {
        let mut observed = Vec::new();
        if arguments.iter().any(|argument| argument.dtype.inner().is_integer()) {
            for at in Observed::wanted(&self.kernel.bind(options).map_err(raise)?.dnf) {
                let (name, own) = (&self.parameters[at].name, &arguments[at]);
                let dense = if own.is_dense() { own.clone() } else { own.copied()? };
                observed.extend(
                    dense.lend()?.host_bytes().and_then(|all| Observed::of(name, own.dtype, all)),
                );
            }
        }
        Ok(observed)
    }

    /// `counts` take the place of any of the same name that came with the kernel.
    fn sized(&self, options: Options, counts: &[(String, i64)]) -> Options {
        let kept = self.counts.iter().filter(|(name, _)| counts.iter().all(|(new, _)| new != name));
        kept.chain(counts).fold(options, |options, (name, value)| options.size(name, *value))
    }

    fn derive(
        &self,
        py: Python<'_>,
        options: Options,
        counts: &[(String, i64)],
    ) -> PyResult<rhocast_core::Derivation> {
        let options = self.sized(options, counts);
        py.detach(|| self.kernel.derive(&options)).map_err(raise)
    }

    /// The arrays, given by position and then by name, and the other keywords.
    fn arguments<'py>(
        &self,
        arrays: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<(Operands<'py>, Bound<'py, PyDict>)> {
        let refuse = |fault: String| {
            let (name, wanted) = (self.kernel.name(), names(&self.parameters));
            PyValueError::new_err(format!("{name} takes the arrays ({wanted}), but {fault}"))
        };
        let Some((placed, named)) = self.parameters.split_at_checked(arrays.len()) else {
            return Err(refuse(format!("was given {}", arrays.len())));
        };
        let read =
            |array: &Bound<'py, PyAny>, parameter| argument::read(array, parameter, self.dtype);
        let mut arguments = Operands::new();
        for (array, parameter) in arrays.iter_borrowed().zip(placed) {
            arguments.push(read(&array, parameter)?);
        }
        if named.is_empty() {
            return Ok((arguments, keywords.clone()));
        }
        let rest = keywords.copy()?;
        for parameter in named {
            let missing = || refuse(format!("{} is missing", parameter.name));
            arguments.push(read(&rest.get_item(&parameter.name)?.ok_or_else(missing)?, parameter)?);
            rest.del_item(&parameter.name)?;
        }
        Ok((arguments, rest))
    }

    /// `out`, and the value of each run-time integer.
    fn keywords<'py>(
        &self,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<(Option<Bound<'py, PyAny>>, Integers)> {
        let mut out = None;
        let mut values: SmallVec<[_; 4]> =
            self.kernel.integers().map(|name| self.count(name)).collect();
        for (keyword, value) in keywords {
            let keyword = keyword.cast::<PyString>()?.to_str()?;
            match self.kernel.integers().position(|name| name == keyword) {
                Some(position) => values[position] = Some(options::count(keyword, &value)?),
                None if keyword == "out" => out = Some(value),
                None if self.parameters.iter().any(|array| array.name == keyword) => {
                    let message = format!("the array {keyword} is given by position and by name");
                    return Err(PyValueError::new_err(message));
                }
                None if self.is_size(keyword) => {
                    let message =
                        format!("the size `{keyword}` is given to compile, not to a call");
                    return Err(PyValueError::new_err(message));
                }
                None => {
                    let message = format!(
                        "{} has no array and no run-time integer `{keyword}`",
                        self.kernel.name()
                    );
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
