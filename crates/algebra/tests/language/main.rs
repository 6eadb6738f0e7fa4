//! Tests of the front end, from text to the DNF.

mod bindings;
mod cases;
mod einsum;
mod flops;
mod fuzz;
mod indices;
mod invariants;
mod limits;
mod notation;
mod operators;
mod reference;
mod relax;

use rhocast_algebra::dnf::Role;
use rhocast_algebra::{Bindings, DType, Dnf, Error, Input, Kernel};

/// The DNF of `text`, checked against all that a DNF promises.
fn compile(text: &str, bindings: &Bindings) -> Result<Dnf, Error> {
    let dnf = Kernel::parse("test.moa", text)?.dnf(bindings)?;
    invariants::check(&dnf);
    Ok(dnf)
}

/// 1, 2, 3, … for each input.
fn counting_inputs(dnf: &Dnf) -> Vec<Vec<f64>> {
    let inputs = dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut));
    let value = |dtype: DType, n: i64| {
        if dtype.is_integer() { DType::to_slot(dtype.wrap(n)) } else { n as f64 }
    };
    inputs.map(|array| (1..=array.elements()).map(|n| value(array.dtype, n)).collect()).collect()
}

fn input(name: &str, shape: &[i64], dtype: DType) -> Input {
    Input { name: name.into(), shape: shape.into(), dtype, origin: format!("{name}.npy") }
}

/// Every index of an array, in row-major order.
fn all_indices(shape: &[i64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![Vec::new()], |heads, extent| {
        heads.iter().flat_map(|head| (0..*extent).map(move |i| [head, &[i][..]].concat())).collect()
    })
}

fn offset(index: &[i64], shape: &[i64]) -> usize {
    index.iter().zip(shape).fold(0, |offset, (i, extent)| offset * extent + i) as usize
}

fn pick<T: Clone>(rng: &mut fastrand::Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}
