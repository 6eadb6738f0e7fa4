//! One call of a compiled kernel: which arrays it uses in place, and which through a copy.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rhocast_core::{ArrayInfo, Compiled, Device, Role};
use smallvec::SmallVec;

use crate::cuda::device_of;
use crate::error::raise;
use crate::ndarray;
use crate::operand::{Operand, Operands};

/// For each result, the array that it goes to, or `None` for a new one.
pub type Destinations<'py> = SmallVec<[Option<Operand<'py>>; 2]>;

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

/// Runs the kernel, for whose shapes and types the `arguments` have been checked, and returns its
/// result, or a tuple of them. An `inout` argument with no other destination is its own.
pub fn run<'py>(
    py: Python<'py>,
    compiled: &Compiled,
    arguments: &[Operand<'py>],
    mut destinations: Destinations<'py>,
    integers: &[i64],
) -> PyResult<Bound<'py, PyAny>> {
    let arrays = compiled.derivation().arrays();
    let results = || arrays.iter().enumerate().filter(|(_, array)| array.role != Role::Input);
    for ((position, array), destination) in results().zip(&mut destinations) {
        if destination.is_none() {
            *destination = arguments.get(position).cloned();
        }
        let Some(destination) = destination else { continue };
        check(destination, array)?;
        if destination.device != Device::Cpu && !destination.is_dense() {
            return Err(destination.not_dense(&format!("the array for the result {}", array.name)));
        }
    }
    check_disjoint(&destinations)?;
    destinations.iter().flatten().try_for_each(Operand::before_write)?;

    let mut working = Operands::new();
    let mut remaining = destinations.iter();
    for (position, array) in arrays.iter().enumerate() {
        let given = match array.role {
            Role::Input => arguments.get(position),
            _ => remaining.next().and_then(Option::as_ref),
        };
        let in_place = given.filter(|given| usable(given, array, position, arguments));
        working.push(match (in_place, arguments.get(position)) {
            (Some(given), _) => given.clone(),
            (None, Some(argument)) => argument.copied()?,
            (None, None) => {
                // A new result lies with the arguments.
                let device =
                    given.map_or_else(|| device_of(None, arguments), |out| Ok(out.device))?;
                Operand::empty(py, device, array.dtype, &array.shape)?
            }
        });
    }

    let mut lent = SmallVec::<[_; 6]>::new();
    for array in &working {
        lent.push(array.lend()?);
    }
    py.detach(|| compiled.call_arrays(lent, integers)).map_err(raise)?;

    let mut delivered = results().zip(destinations).map(|((position, _), destination)| {
        let computed = &working[position];
        let Some(destination) = destination else { return computed.clone().into_result(arguments) };
        if !destination.array.is(&computed.array) {
            destination.assign(computed)?;
        }
        Ok(destination.object)
    });
    match results().count() {
        1 => delivered.next().expect("there is one result"),
        _ => Ok(PyTuple::new(py, delivered.collect::<PyResult<Vec<_>>>()?)?.into_any()),
    }
}

/// Whether the kernel can work directly on `given` as its array at `position`.
fn usable(
    given: &Operand<'_>,
    array: &ArrayInfo,
    position: usize,
    arguments: &[Operand<'_>],
) -> bool {
    let conflicts = |(other, argument): (usize, &Operand<'_>)| match other == position {
        // An `inout` array must start with the argument's values.
        true => !argument.array.is(&given.array),
        false => argument.may_overlap(given),
    };
    given.is_dense() && (array.role == Role::Input || !arguments.iter().enumerate().any(conflicts))
}

/// Refuses a destination that cannot take the result `array`.
pub fn check(destination: &Operand<'_>, array: &ArrayInfo) -> PyResult<()> {
    let ArrayInfo { name, dtype, shape, .. } = array;
    if destination.shape() != &shape[..] {
        let given = destination.shape();
        let message = format!("the result {name} has shape {shape:?}, but out has {given:?}");
        Err(PyValueError::new_err(message))
    } else if destination.dtype != *dtype {
        let message = format!("the result {name} is {dtype}, but out is {}", destination.dtype);
        Err(PyTypeError::new_err(message))
    } else if !ndarray::is_writable(&destination.array) {
        Err(PyValueError::new_err(format!("the array for the result {name} is read-only")))
    } else {
        Ok(())
    }
}

/// Two results in the same memory cannot both be right.
fn check_disjoint(destinations: &[Option<Operand<'_>>]) -> PyResult<()> {
    for (position, first) in destinations.iter().flatten().enumerate() {
        for second in destinations.iter().flatten().take(position) {
            let numpy = || first.array.py().import("numpy");
            if first.may_overlap(second)
                && numpy()?
                    .call_method1("shares_memory", (&first.array, &second.array))?
                    .is_truthy()?
            {
                return Err(PyValueError::new_err("the arrays for two results overlap"));
            }
        }
    }
    Ok(())
}
