//! The copies that a call from Python makes of arguments which are not dense.
//!
//! Each is priced as a kernel of its own, on one thread: with vectors if its rows are contiguous, and
//! else element by element, as NumPy copies.

use rhocast_model::{PartCost, Prediction};

use crate::{ArrayInfo, Derivation, Kernel, Options, Realization, Role};

/// Adds them to the prediction for the call itself.
pub(super) fn add(of: &Derivation, whole: &mut Prediction) {
    for (name, strides) in &of.options().strided {
        let Some(array) = of.arrays().iter().find(|array| array.name == *name) else { continue };
        let Some(copy) = copy(of, array, strides) else { continue };
        let (one, times) = (&copy.cost().model, if array.role == Role::InOut { 2.0 } else { 1.0 });
        let sum = |of: fn(&PartCost) -> f64| times * one.parts.iter().map(of).sum::<f64>();
        whole.parts.push(PartCost {
            title: format!("dense copy of {name}"),
            time_s: times * one.time_s,
            core_s: sum(|part| part.core_s),
            transfer_s: sum(|part| part.transfer_s),
            bound: one.bound,
        });
        whole.bound = if times * one.time_s > whole.time_s { one.bound } else { whole.bound };
        whole.time_s += times * one.time_s;
        whole.time_low_s += times * one.time_low_s;
        whole.time_high_s += times * one.time_high_s;
        whole
            .traffic_bytes
            .iter_mut()
            .zip(&one.traffic_bytes)
            .for_each(|(all, own)| *all += times * own);
        whole.memory_bytes = whole.memory_bytes.saturating_add(array.bytes() as i64);
        whole.fits = of.usable_memory().map(|usable| whole.memory_bytes <= usable);
    }
}

/// `None` for an array with no elements.
fn copy(of: &Derivation, array: &ArrayInfo, strides: &[usize]) -> Option<Derivation> {
    let axes = || array.shape.iter().zip(strides).enumerate();
    let span = axes()
        .map(|(_, (extent, stride))| Some(extent.checked_sub(1)? * stride))
        .sum::<Option<usize>>()?
        + 1;
    let list = |items: Vec<String>| items.join(",");
    let (indices, shape) =
        axes().map(|(at, (extent, _))| (format!("i{at}"), extent.to_string())).unzip();
    let offset: String = axes().map(|(at, (_, stride))| format!(" + {stride} * i{at}")).collect();
    let (dtype, indices, shape) = (array.dtype, list(indices), list(shape));
    let source = format!(
        "kernel copy(X: {dtype}[{span}]) -> Y: {dtype}[{shape}] {{ Y[{indices}] = X[0{offset}] }}"
    );
    let has_rows =
        axes().rfind(|(_, (extent, _))| **extent > 1).is_none_or(|(_, (_, stride))| *stride <= 1);
    let realization =
        if has_rows { Realization::SingleRow } else { Realization::Scalar(Vec::new()) };
    let options = Options::new().machine(of.machine().clone()).threads(1).realization(realization);
    Kernel::new(&source).ok()?.derive(&options.cold(of.options().cold)).ok()
}
