//! One call of a kernel: which arrays it uses where they lie, and which through a copy.

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rhocast_core::{ArrayInfo, Compiled, Device, Parameter, Role};
use smallvec::SmallVec;

use crate::cuda::device_of;
use crate::error::raise;
use crate::memo::Key;
use crate::ndarray;
use crate::operand::{Operand, Operands};

/// For each result, the array that it goes to, or `None` for a new one.
pub type Destinations<'py> = SmallVec<[Option<Operand<'py>>; 2]>;

/// The arrays of a call, before there is code for them.
pub struct Call<'a, 'py> {
    arguments: &'a [Operand<'py>],
    /// One for each of the kernel's arrays: its arguments, and then its other results.
    slots: SmallVec<[Slot<'a, 'py>; 8]>,
    /// Where it runs.
    pub device: Device,
}

#[derive(Clone, Copy)]
struct Slot<'a, 'py> {
    /// What is read, or where the result goes. A new result has none.
    given: Option<&'a Operand<'py>>,
    is_written: bool,
    /// Whether the kernel may work on the memory of `given`.
    is_direct: bool,
}

/// The array given as `out=`.
pub fn destination<'py>(out: &Bound<'py, PyAny>) -> PyResult<Option<Operand<'py>>> {
    if out.is_none() {
        return Ok(None);
    }
    match Operand::shared(out, "out")? {
        None => Err(PyTypeError::new_err(format!(
            "out must be an array, not {}",
            out.get_type().name()?
        ))),
        array => Ok(array),
    }
}

impl<'a, 'py> Call<'a, 'py> {
    /// `parameters` tell which `arguments` are `inout`; an einsum needs none. Such an argument with no
    /// other destination is its own. `chosen` is the device that was asked for.
    pub fn new(
        parameters: &[Parameter],
        arguments: &'a [Operand<'py>],
        destinations: &'a [Option<Operand<'py>>],
        chosen: Option<Device>,
    ) -> PyResult<Self> {
        let device = device_of(chosen, arguments.iter().chain(destinations.iter().flatten()))?;
        let mut destinations = destinations.iter().map(Option::as_ref);
        let mut slots = SmallVec::<[Slot; 8]>::new();
        for (position, argument) in arguments.iter().enumerate() {
            let is_written = parameters.get(position).is_some_and(|it| it.role == Role::InOut);
            let elsewhere = if is_written { destinations.next().flatten() } else { None };
            slots.push(Slot { given: elsewhere.or(Some(argument)), is_written, is_direct: false });
        }
        slots.extend(destinations.map(|given| Slot { given, is_written: true, is_direct: false }));
        let mut call = Call { arguments, slots, device };
        for position in 0..call.slots.len() {
            call.slots[position].is_direct = call.can_be_direct(position);
        }
        Ok(call)
    }

    /// A kernel writes no array whose stretch of memory reaches into that of another.
    fn can_be_direct(&self, position: usize) -> bool {
        let Slot { given: Some(given), is_written, .. } = self.slots[position] else {
            return false;
        };
        let conflicts = |(other, argument): (usize, &Operand<'_>)| match other == position {
            // An `inout` array must start with the argument's values.
            true => !argument.array.is(&given.array),
            false => argument.may_overlap(given),
        };
        let results = self.slots[..position].iter().filter(|it| it.is_written && it.is_direct);
        let is_apart = || {
            !self.arguments.iter().enumerate().any(conflicts)
                && !results.flat_map(|slot| slot.given).any(|other| other.may_overlap(given))
        };
        given.can_be_used_by(self.device) && (!is_written || is_apart())
    }

    /// The arrays that are not dense and need no copy, by their positions.
    fn strided(&self) -> impl Iterator<Item = (usize, &'a Operand<'py>)> {
        let direct = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_direct);
        let given = direct.filter_map(|(position, slot)| Some((position, slot.given?)));
        given.filter(|(_, given)| !given.array.is_c_contiguous())
    }

    /// Their strides, for `Options::strides`.
    pub fn strides(&self) -> Vec<(usize, Vec<i64>)> {
        self.strided().map(|(position, given)| (position, given.strides().collect())).collect()
    }

    /// Adds all that its code depends on to a key.
    pub fn describe(&self, key: &mut Key) {
        key.push_device(self.device);
        key.push([self.arguments.len()].into_iter());
        self.arguments.iter().for_each(|argument| argument.describe(key));
        for (position, given) in self.strided() {
            key.push([position].into_iter());
            key.push(given.strides().map(|stride| stride as usize));
        }
    }

    /// The caller's array at `position`, if code for `array` works on it where it lies.
    fn direct(&self, position: usize, array: &ArrayInfo) -> Option<&'a Operand<'py>> {
        let Slot { given, is_direct, .. } = self.slots[position];
        given.filter(|it| is_direct && (array.strides.is_some() || it.array.is_c_contiguous()))
    }

    /// The arguments as the code for `arrays` takes them: themselves, or else dense copies.
    pub fn inputs(&self, arrays: &[ArrayInfo]) -> PyResult<Operands<'py>> {
        let input = |(position, (argument, array)): (usize, (&Operand<'py>, _))| {
            self.direct(position, array).map_or_else(|| argument.copied(), |it| Ok(it.clone()))
        };
        self.arguments.iter().zip(arrays).enumerate().map(input).collect()
    }

    /// Runs code that was derived for these arrays, and returns its result, or a tuple of them.
    pub fn run(
        &self,
        py: Python<'py>,
        compiled: &Compiled,
        integers: &[i64],
    ) -> PyResult<Bound<'py, PyAny>> {
        let arrays = compiled.derivation().arrays();
        let results = || self.slots.iter().enumerate().filter(|(_, slot)| slot.is_written);
        let destinations = || results().filter_map(|(at, slot)| Some((&arrays[at], slot.given?)));
        for (count, (array, destination)) in destinations().enumerate() {
            check(destination, array)?;
            destinations().take(count).try_for_each(|(_, it)| check_disjoint(it, destination))?;
        }

        let mut working = Operands::new();
        for (position, array) in arrays.iter().enumerate() {
            let (direct, given) = (self.direct(position, array), self.slots[position].given);
            let on_gpu = given.filter(|it| array.role != Role::Input && it.device != Device::Cpu);
            if let Some(given) = on_gpu.filter(|it| direct.is_none() && !it.is_dense()) {
                return Err(given.not_dense(&format!("the array for the result {}", array.name)));
            }
            working.push(match (direct, self.arguments.get(position)) {
                (Some(given), _) => Operand { dtype: array.dtype, ..given.clone() },
                (None, Some(argument)) => argument.copied()?,
                (None, None) => {
                    // A new result lies with the arguments.
                    let device = given.map(|out| Ok(out.device));
                    let device = device.unwrap_or_else(|| device_of(None, self.arguments))?;
                    Operand::for_result(py, device, array)?
                }
            });
        }
        destinations().try_for_each(|(_, destination)| destination.before_write())?;

        let mut lent = SmallVec::<[_; 6]>::new();
        for array in &working {
            lent.push(array.lend()?);
        }
        py.detach(|| compiled.call_arrays(lent, integers)).map_err(raise)?;

        let mut delivered = results().map(|(position, slot)| {
            let computed = &working[position];
            let Some(destination) = slot.given else {
                return computed.clone().into_result(self.arguments);
            };
            if !destination.array.is(&computed.array) {
                destination.assign(computed)?;
            }
            Ok(destination.object.clone())
        });
        match results().count() {
            1 => delivered.next().expect("there is one result"),
            _ => Ok(PyTuple::new(py, delivered.collect::<PyResult<Vec<_>>>()?)?.into_any()),
        }
    }
}

/// Refuses a destination that cannot take the result `array`.
fn check(destination: &Operand<'_>, array: &ArrayInfo) -> PyResult<()> {
    let ArrayInfo { name, dtype, shape, .. } = array;
    if destination.shape() != &shape[..] {
        let given = destination.shape();
        let message = format!("the result {name} has shape {shape:?}, but out has {given:?}");
        Err(PyValueError::new_err(message))
    } else if !destination.dtype.passes_as(*dtype) {
        let message = format!("the result {name} is {dtype}, but out is {}", destination.dtype);
        Err(PyTypeError::new_err(message))
    } else if !ndarray::is_writable(&destination.array) {
        Err(PyValueError::new_err(format!("the array for the result {name} is read-only")))
    } else {
        Ok(())
    }
}

/// Two results in the same memory cannot both be right.
fn check_disjoint(first: &Operand<'_>, second: &Operand<'_>) -> PyResult<()> {
    let numpy = || first.array.py().import("numpy");
    if first.may_overlap(second)
        && numpy()?.call_method1("shares_memory", (&first.array, &second.array))?.is_truthy()?
    {
        return Err(PyValueError::new_err("the arrays for two results overlap"));
    }
    Ok(())
}
