//! Checks a program by evaluating all of it, since an element of a late step needs all earlier ones.

use super::arithmetic::Judged;
use super::verdict::Norms;
use super::{Doubt, Elements, Verdict};
use crate::dnf::{ArrayId, Dnf};
use crate::dtype::DType;
use crate::eval::{evaluate, identical, subscripts};

/// The most operations and elements of a program that is evaluated: a few seconds.
const MOST_WORK: u128 = 20_000_000;

pub fn verify(
    dnf: &Dnf,
    inputs: &[Elements],
    results: &[(ArrayId, Elements)],
    integers: &[i64],
) -> Verdict {
    let elements = results.iter().map(|(id, _)| dnf[*id].elements() as u64).sum();
    let mut verdict = Verdict { elements, ..Verdict::default() };
    verdict.doubts.extend((elements == 0).then_some(Doubt::Empty));
    let stored: u128 = dnf.arrays.iter().map(|array| array.elements() as u128).sum();
    if dnf.operations_at(integers, 1).saturating_add(stored) > MOST_WORK {
        verdict.doubts.extend(results.iter().map(|(id, _)| Doubt::Dear(dnf[*id].name.clone())));
        return verdict;
    }
    let slots = |all: &Elements| (0..all.layout().1 as usize).map(|at| all.get(at)).collect();
    let arrays = evaluate(dnf, &inputs.iter().map(slots).collect::<Vec<_>>(), integers);
    for (id, stored) in results.iter().filter(|(id, _)| dnf[*id].elements() > 0) {
        let (array, mut norms) = (&dnf[*id], Norms::default());
        let shown =
            |slot: f64| if array.dtype.is_integer() { DType::of_slot(slot) as f64 } else { slot };
        for (offset, slot) in arrays[id.0 as usize].iter().enumerate() {
            let found = stored.get(offset);
            let is_right = if array.dtype.is_integer() {
                slot.to_bits() == found.to_bits()
            } else {
                identical(*slot, found)
            };
            let judged =
                Judged { wide: shown(*slot), expected: shown(*slot), slack: 0.0, is_right };
            verdict.record(
                (&array.name, || subscripts(offset as i64, &array.shape)),
                shown(found),
                judged,
                &mut norms,
            );
        }
        verdict.conclude(&array.name, &norms);
    }
    verdict
}
