//! `rhocast.einsum`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rhocast_core::options::Settings;
use rhocast_core::{Compiled, Kernel, Options};
use smallvec::{SmallVec, smallvec};

use crate::error::raise;
use crate::memo::{Key, Memo};
use crate::operand::{Operand, Operands};
use crate::subscripts::{Arrangement, rearrange};
use crate::{call, cuda, options};

static PLANS: Memo<Plan> = Memo::new();

struct Plan {
    compiled: Compiled,
    /// Whether the kernel takes each array's axes in their order in memory.
    rearranged: bool,
}

/// The einsum of a tuple of operands.
#[pyfunction]
#[pyo3(signature = (subscripts, operands, out, threads, device))]
pub fn contract<'py>(
    subscripts: &str,
    operands: &Bound<'py, PyTuple>,
    out: &Bound<'py, PyAny>,
    threads: Option<i64>,
    device: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = operands.py();
    let mut out = call::destination(out)?;
    let mut operands = read_operands(operands, out.as_ref())?;

    let chosen = device.as_ref().map(options::device).transpose()?;
    let device = cuda::device_of(chosen, operands.iter().chain(&out))?;

    let mut key = Key::default();
    key.push_device(device);
    key.push(subscripts.bytes().map(usize::from));
    key.push(threads.iter().map(|&threads| threads as usize));
    key.push([operands.len()].into_iter());
    let mut arrangements = SmallVec::<[_; 6]>::new();
    for array in operands.iter().chain(&out) {
        let order = array.dense_order();
        array.describe(&mut key);
        key.push(order.as_deref().unwrap_or_default().iter().copied());
        arrangements.push(Arrangement { rank: array.shape().len(), order });
    }
    let plan = PLANS.get(py, &key, || {
        let base =
            Settings { threads, ..Settings::default() }.options(&()).map_err(raise)?.device(device);
        Plan::new(py, subscripts, &operands, out.as_ref(), &arrangements, &base)
    })?;

    if plan.rearranged {
        into_memory_order(operands.iter_mut().chain(&mut out), &arrangements)?;
    }
    call::run(py, &plan.compiled, &operands, smallvec![out], &[])
}

/// As in NumPy, an `out` that is wider than every operand widens the arithmetic.
fn read_operands<'py>(
    objects: &Bound<'py, PyTuple>,
    out: Option<&Operand<'_>>,
) -> PyResult<Operands<'py>> {
    let mut operands = Operands::new();
    for object in objects.iter_borrowed() {
        operands.push(Operand::of(&object, "an operand")?);
    }
    match out.filter(|out| operands.iter().all(|operand| operand.dtype.bytes() < out.dtype.bytes()))
    {
        Some(out) => operands.iter().map(|operand| operand.widened(out.dtype)).collect(),
        None => Ok(operands),
    }
}

fn into_memory_order<'a, 'py: 'a>(
    arrays: impl Iterator<Item = &'a mut Operand<'py>>,
    arrangements: &[Arrangement],
) -> PyResult<()> {
    for (array, Arrangement { order, .. }) in arrays.zip(arrangements) {
        order.as_ref().map_or(Ok(()), |order| array.transpose(order))?;
    }
    Ok(())
}

impl Plan {
    fn new(
        py: Python<'_>,
        subscripts: &str,
        operands: &[Operand<'_>],
        out: Option<&Operand<'_>>,
        arrangements: &[Arrangement],
        base: &Options,
    ) -> PyResult<Plan> {
        // The einsum as the caller wrote it comes first, so that messages are in the caller's terms.
        let mut derivation = derive(py, subscripts, operands, base)?;
        if let (Some(out), Some(result)) = (out, derivation.arrays().last()) {
            call::check(out, result)?;
        }
        let permuted = arrangements.iter().any(|arrangement| arrangement.order.is_some());
        let (inputs, output) = arrangements.split_at(operands.len());
        let rewritten = permuted.then(|| rearrange(subscripts, inputs, output.first())).flatten();
        if let Some(rewritten) = &rewritten {
            let mut operands = operands.to_vec();
            into_memory_order(operands.iter_mut(), inputs)?;
            derivation = derive(py, rewritten, &operands, base)?;
        }
        let compiled = crate::compile(py, &derivation)?;
        Ok(Plan { compiled, rearranged: rewritten.is_some() })
    }
}

fn derive(
    py: Python<'_>,
    subscripts: &str,
    operands: &[Operand<'_>],
    base: &Options,
) -> PyResult<rhocast_core::Derivation> {
    let kernel = Kernel::einsum(subscripts).map_err(raise)?;
    let (parameters, given) = (kernel.inputs(), operands.len());
    if parameters.len() != given {
        let wanted = parameters.len();
        let message =
            format!("`{subscripts}` has subscripts for {wanted} operands, but {given} were given");
        return Err(PyValueError::new_err(message));
    }
    let options = options::with_inputs(base.clone(), &parameters, operands);
    py.detach(|| kernel.derive(&options)).map_err(raise)
}
