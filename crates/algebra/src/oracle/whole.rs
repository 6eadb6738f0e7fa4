//! Checks a program by evaluating all of it, since an element of a late step needs all earlier ones.
//!
//! Code that may round in its own way is held to *trials*: the same program, with an error in each term of its sums.

use super::arithmetic::Judged;
use super::verdict::Norms;
use super::{Doubt, Elements, Latitude, Verdict};
use crate::dnf::{ArrayId, Dnf, FoldOp};
use crate::dtype::DType;
use crate::eval::{evaluate, identical, subscripts};
use crate::expr::{Binary, Expr, Unary};
use crate::index::Index;
use crate::math::Function;

/// The most operations and elements of a program that is evaluated: a few seconds.
const MOST_WORK: u128 = 20_000_000;

/// The trials come in pairs with opposite errors, so that one of each decides a near tie the other way.
const TRIALS: [(i64, f64); 6] = [(1, 1.0), (1, -1.0), (2, 1.0), (2, -1.0), (3, 1.0), (3, -1.0)];
/// The errors of a term in a trial, in ulps of a 16-bit factor and of the compute type. The former is about six
/// times what rounding two factors does. The latter has room for another order of the sum.
const ULPS: (f64, f64) = (2.5, 64.0);
/// The error of a term is sin(n²), where n is a linear hash of its indices modulo this prime. Such a
/// square is exact in f32.
const HASH_PRIME: i64 = 1009;

/// `dnf` with each term of a free sum off by up to `error` of itself.
fn perturbed(dnf: &Dnf, seed: i64, error: f64) -> Dnf {
    let mut dnf = dnf.clone();
    for stage in &mut dnf.stages {
        let scatter = |sum: Index, (axis, step): (_, i64)| {
            sum + Index::from(axis) * (step * step * 37 + seed * 11)
        };
        let place = stage.all_axes().zip(1..).fold(Index::from(seed), scatter).modulo(HASH_PRIME);
        let Some(fold) =
            stage.fold.as_mut().filter(|it| it.op == FoldOp::Sum && !it.order.is_pinned())
        else {
            continue;
        };
        let square = Expr::binary(Binary::Mul, Expr::Index(place.clone()), Expr::Index(place));
        let random = Expr::Unary(Unary::Math(Function::Sin), square.into());
        let factor = Expr::Fma(Box::new([random, Expr::Const(error), Expr::Const(1.0)]));
        fold.step = Expr::Fma(Box::new([fold.term(), factor, Expr::Acc]));
    }
    dnf
}

pub fn verify(
    dnf: &Dnf,
    latitude: Latitude,
    inputs: &[Elements],
    results: &[(ArrayId, Elements)],
    integers: &[i64],
) -> Verdict {
    let elements = results.iter().map(|(id, _)| dnf[*id].elements() as u64).sum();
    let mut verdict = Verdict { latitude, elements, ..Verdict::default() };
    verdict.doubts.extend((elements == 0).then_some(Doubt::Empty));
    let stored: u128 = dnf.arrays.iter().map(|array| array.elements() as u128).sum();
    let error = match latitude {
        Latitude::Bits => 0.0,
        Latitude::Matrix(dtype) if dtype != dnf.compute => ULPS.0 * dtype.epsilon(),
        _ => ULPS.1 * dnf.compute.epsilon(),
    };
    let trials = if error > 0.0 { &TRIALS[..] } else { &[] };
    if dnf.operations_at(integers, 1).saturating_add(stored)
        > MOST_WORK / (1 + trials.len() as u128)
    {
        verdict.doubts.extend(results.iter().map(|(id, _)| Doubt::Dear(dnf[*id].name.clone())));
        return verdict;
    }
    let slots = |all: &Elements| (0..all.layout().1 as usize).map(|at| all.get(at)).collect();
    let inputs = Vec::from_iter(inputs.iter().map(slots));
    let arrays = evaluate(dnf, &inputs, integers);
    let trial = |(seed, sign): &(i64, f64)| {
        evaluate(&perturbed(dnf, *seed, sign * error), &inputs, integers)
    };
    let trials = Vec::from_iter(trials.iter().map(trial));
    for (id, stored) in results.iter().filter(|(id, _)| dnf[*id].elements() > 0) {
        let (array, mut norms) = (&dnf[*id], Norms::default());
        let shown =
            |slot: f64| if array.dtype.is_integer() { DType::of_slot(slot) as f64 } else { slot };
        let dispersion = |(offset, slot): (usize, &f64)| {
            let off = trials.iter().map(|trial| [trial[id.0 as usize][offset], *slot].map(shown));
            let off = off
                .map(|[a, b]| if identical(a, b) { 0.0 } else { (a - b).abs().min(f64::INFINITY) });
            off.fold(0.0, f64::max)
        };
        let dispersions = Vec::from_iter(arrays[id.0 as usize].iter().enumerate().map(dispersion));
        // A few trials may all leave an element nearly as it was, so each also gets the mean of all.
        let mean =
            dispersions.iter().filter(|it| it.is_finite()).sum::<f64>() / dispersions.len() as f64;
        for (offset, slot) in arrays[id.0 as usize].iter().enumerate() {
            let found = stored.get(offset);
            let slack = match array.dtype.is_integer() || trials.is_empty() || !slot.is_finite() {
                true => dispersions[offset],
                false => {
                    dispersions[offset]
                        + mean
                        + array.dtype.ulp(slot.abs())
                        + error / ULPS.0 * slot.abs()
                }
            };
            let is_right = if array.dtype.is_integer() {
                slot.to_bits() == found.to_bits()
            } else {
                identical(*slot, found)
            } || slack == f64::INFINITY
                || (slack > 0.0 && (shown(found) - shown(*slot)).abs() <= slack);
            let judged = Judged { wide: shown(*slot), expected: shown(*slot), slack, is_right };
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
