//! `rhocast.einsum`.

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rhocast_algebra::strides;
use rhocast_core::options::Settings;
use rhocast_core::{Compiled, DType, Device, Kernel, Options};

use crate::call::{self, Call};
use crate::error::{self, raise};
use crate::labels::Labels;
use crate::memo::{Key, Memo};
use crate::ndarray::{self, NdArray};
use crate::operand::{Operand, Operands};
use crate::options;

static PLANS: Memo<Compiled> = Memo::new();
/// For the subscripts and the shape of one operand, what [`Labels::view`] gives.
static VIEWS: Memo<Option<Vec<usize>>> = Memo::new();

/// The einsum of a tuple of operands. `order` is the layout of a new result: C, F, A or K.
///
/// It converts nothing. Types that would need that are a `TypeError`.
#[pyfunction]
#[pyo3(signature = (subscripts, operands, out, order, threads, device))]
pub fn contract<'py>(
    subscripts: &str,
    operands: &Bound<'py, PyTuple>,
    out: &Bound<'py, PyAny>,
    order: char,
    threads: Option<i64>,
    device: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = operands.py();
    let base = || Settings { threads, ..Settings::default() }.options(&()).map_err(raise);
    if operands.len() == 1
        && out.is_none()
        && order == 'K'
        && device.is_none()
        && let Ok(array) = operands.get_item(0)?.cast::<PyUntypedArray>()
        && let Some(view) = view(subscripts, array)?
    {
        return base().map(|_| view.into_any());
    }
    let out = [call::destination(out)?];
    let (objects, mut operands) = (operands, Operands::new());
    for object in objects.iter_borrowed() {
        operands.push(Operand::of(&object, "an operand")?);
    }
    let chosen = device.as_ref().map(options::device).transpose()?;
    let call = Call::new(&[], &operands, &out, chosen)?;
    // Only a new result on the host has a layout to choose.
    let order = if out[0].is_none() && call.device == Device::Cpu { order } else { 'C' };

    let mut key = Key::default();
    key.push(subscripts.bytes().map(usize::from));
    key.push(threads.iter().map(|&threads| threads as usize));
    key.push([order as usize].into_iter());
    // The layout of a new result follows the operands, even those that are copied.
    for (position, operand) in operands.iter().enumerate() {
        if order != 'C' && !operand.array.is_c_contiguous() {
            key.push([position].into_iter());
            key.push(operand.array.strides().iter().map(|stride| *stride as usize));
        }
    }
    key.push([].into_iter());
    call.describe(&mut key);
    let compiled = PLANS.get(py, &key, || {
        let kernel = einsum(subscripts, operands.len())?;
        let has = |dtype| operands.iter().any(|operand| operand.dtype == dtype);
        let is_byte = |it: &Operand| it.dtype.bytes() == 1 && it.dtype != DType::F8;
        if has(DType::I8) && has(DType::U8) && operands.iter().all(is_byte) {
            return Err(error::unsupported("the result", "int16"));
        }
        let mut options =
            options::with_inputs(base()?.device(call.device), &kernel.inputs(), &operands);
        options.strides = call.strides();
        if let Some(labels) = Labels::of(&kernel, &options)
            && let Some(axes) = labels.order(order, &operands)
        {
            let shape = labels.shape(&operands);
            options.strides.push((operands.len(), strides::of_order(&shape, &axes)));
        }
        crate::compile(py, &py.detach(|| kernel.derive(&options)).map_err(raise)?)
    })?;
    call.run(py, &compiled, &[])
}

/// The array's own elements, if the einsum only rearranges them.
fn view<'py>(subscripts: &str, array: &NdArray<'py>) -> PyResult<Option<NdArray<'py>>> {
    let mut key = Key::default();
    key.push(subscripts.bytes().map(usize::from));
    key.push(array.shape().iter().copied());
    let axes = VIEWS.get(array.py(), &key, || {
        let kernel = einsum(subscripts, 1)?;
        let options = Options::new().input(&kernel.inputs()[0].name, DType::F32, array.shape());
        Ok(Labels::of(&kernel, &options).and_then(|labels| labels.view()))
    })?;
    let Some(axes) = axes.as_deref() else { return Ok(None) };
    // A result with no axes is a scalar.
    axes.iter().max().map(|last| ndarray::rearranged(array, axes, last + 1)).transpose()
}

/// The kernel for so many operands.
fn einsum(subscripts: &str, given: usize) -> PyResult<Kernel> {
    let kernel = Kernel::einsum(subscripts).map_err(raise)?;
    let wanted = kernel.inputs().len();
    if wanted != given {
        let message =
            format!("`{subscripts}` has subscripts for {wanted} operands, but {given} were given");
        return Err(PyValueError::new_err(message));
    }
    Ok(kernel)
}
