//! What may be passed for a parameter of a declared type.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyComplex, PyFloat, PyInt};
use rhocast_core::value::Value;
use rhocast_core::{DType, Device, Parameter, Role};

use crate::ndarray;
use crate::operand::{Operand, bfloat16};

/// The array for `parameter`, where `chosen` is the type that was asked for with `dtype=`.
///
/// A Python number takes on the parameter's type, as it would in NumPy. Integers that are only read are
/// converted if no value changes. Any other type is left for the derivation to refuse.
pub fn read<'py>(
    object: &Bound<'py, PyAny>,
    Parameter { name, dtype, role, .. }: &Parameter,
    chosen: Option<DType>,
) -> PyResult<Operand<'py>> {
    let is_open = dtype.is_none_or(|declared| declared.inner().is_float());
    let Some(dtype) = chosen.filter(|_| is_open).or(*dtype) else {
        return Operand::of(object, name);
    };
    let is_real =
        object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>();
    if (is_real && !dtype.inner().is_integer())
        || (dtype.inner().is_complex() && object.is_exact_instance_of::<PyComplex>())
    {
        return number(object, name, dtype);
    }
    let operand = Operand::of(object, name).map(|operand| passed_as(operand, dtype));
    let is_settled = operand.as_ref().is_ok_and(|it| it.dtype == dtype || it.device != Device::Cpu);
    if is_settled || !dtype.is_plain_integer() || *role != Role::Input {
        return operand;
    }
    static EXACT_INTEGERS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let convert = EXACT_INTEGERS.import(object.py(), "rhocast._casts", "exact_integers")?;
    match convert.call1((object, ndarray::descriptor(object.py(), dtype), name))? {
        converted if converted.is_none() => operand,
        converted => Operand::of(&converted, name),
    }
}

/// Bytes stand for the f8 values that they are the bits of.
fn passed_as(operand: Operand<'_>, wanted: DType) -> Operand<'_> {
    if operand.dtype.passes_as(wanted) { Operand { dtype: wanted, ..operand } } else { operand }
}

fn number<'py>(object: &Bound<'py, PyAny>, name: &str, dtype: DType) -> PyResult<Operand<'py>> {
    let py = object.py();
    let operand = Operand::empty(py, Device::Cpu, dtype, &[])?;
    match dtype {
        DType::Bf16 => {
            operand.array.set_item((), bfloat16(py)?.call_method1("round_to_bits", (object,))?)
        }
        DType::F8 => {
            let mut bits = [0];
            if !Value::Real(object.extract()?).store(dtype, &mut bits) {
                return Err(PyValueError::new_err(format!(
                    "{name} is {object}, which f8 cannot hold"
                )));
            }
            operand.array.set_item((), bits[0])
        }
        _ => operand.array.set_item((), object),
    }?;
    Ok(operand)
}
