//! Runs and chunks, which keep every chain of additions short.
//!
//! A term that passes through d roundings errs by at most about d·u, where u = 2⁻²⁴ in f32. So a
//! sum of terms with one sign is within d·u of the truth, where d is that of its deepest term.

use super::{Chunks, Kind, LINE_STEPS, Order, Run, STRAND_BYTES, length};
use crate::dnf::{Dnf, Fold, FoldOp};
use crate::index::Vars;

/// The roundings that a term may pass through: 1.91e-5 in f32.
const ROUNDINGS: i64 = 320;
/// Those that the join of a plan's shares may add, which makes 2e-5.
const SHARE_ROUNDINGS: i64 = 15;
/// The terms of one chain. Joining its result then costs under 1% of folding it.
const CHAIN_TERMS: i64 = 256;
/// A run may have so many more, if that makes its steps a rounder number: 32 channels of 3 × 3.
const CHAIN_SLACK: i64 = 32;
/// A run along one axis is a multiple of this, so that blocks of terms on any machine divide it.
const RUN_GRAIN: i64 = 32;
/// A chunk of a reusing fold has from so few runs to so many. Fewer would not repay storing it.
const CHUNK_RUNS: (i64, i64) = (8, 64);
/// A reusing fold is cut into this many chunks where it has this many terms for each result.
const SHARED_CHUNKS: i64 = 64;
/// The longest chain of a join, and the shortest that is worth shorter chunks to have.
const JOIN_TERMS: (i64, i64) = (8, 64);
/// The chains of a pairwise sum: of terms, as in NumPy, and of the results of chunks.
const PAIRWISE_TERMS: (i64, i64) = (16, 4);

/// Gives each fold that is not pinned its runs and its chunks, from its kind and its strands.
pub fn bound(dnf: &mut Dnf) {
    let strands = [STRAND_BYTES.0, STRAND_BYTES.1].map(|bytes| bytes / dnf.compute.bytes());
    for stage in &mut dnf.stages {
        let results = crate::program::written(stage, &dnf.arrays, &dnf.vars);
        let Some(fold) = &mut stage.fold else { continue };
        (fold.order.runs, fold.order.chunks) = match fold.order.kind {
            Kind::Pinned => continue,
            Kind::Reusing => reusing(fold, results, &dnf.vars),
            Kind::Ragged => reusing(fold, i64::MAX, &dnf.vars),
            Kind::Streaming | Kind::Crosswise => (Vec::new(), streaming(fold, strands, &dnf.vars)),
        };
    }
}

/// The order in which the partial results of so many shares join.
pub(crate) fn of_shares(shares: i64) -> Order {
    let chunks = tree(&[shares], SHARE_ROUNDINGS, 2).unwrap_or_else(|| levels(&[shares], 2).0);
    Order { chunks, ..Order::SERIAL }
}

/// Levels of runs for each result. Chunks store their results, so they are made only where the fold
/// dwarfs its results, and workers must share it.
fn reusing(fold: &Fold, results: i64, vars: &Vars) -> (Vec<Run>, Vec<Chunks>) {
    let lengths = lengths(fold, vars);
    let terms = product(&lengths);
    let shared = Some(terms / SHARED_CHUNKS).filter(|each| *each >= results);
    if !rounds(fold.op) {
        let most = shared.map(|each| each.max(CHUNK_RUNS.0 * CHAIN_TERMS));
        return (
            Vec::new(),
            most.and_then(|most| cut(&lengths, most)).into_iter().map(serial).collect(),
        );
    }
    let Some(mut steps) = cut(&lengths, CHAIN_TERMS).filter(|_| terms > ROUNDINGS) else {
        return (Vec::new(), Vec::new());
    };
    let axis = steps.len() - 1;
    let inner = product(&lengths[axis + 1..]);
    steps[axis] =
        even(lengths[axis], (CHAIN_TERMS + if inner > 1 { CHAIN_SLACK } else { 0 }) / inner);
    let run = |axis: usize, steps| Run { axis, steps, origin: vars[fold.axes[axis].var].min };
    let (mut runs, chain) = (vec![run(axis, steps[axis])], steps[axis] * inner);
    let mut all = counts(&lengths, &steps);
    // A range that starts inside a run touches one more.
    all[axis] += i64::from(fold.axes[axis].start.as_constant().is_none());

    let chunked = |each: i64, least_join: i64| {
        let (spare, mut own) = (ROUNDINGS - chain - (each - 1), cut(&all, each)?);
        let joins = tree(&counts(&all, &own), spare, least_join)?;
        own.get_mut(axis).into_iter().for_each(|own| *own *= steps[axis]);
        Some([vec![serial(own)], joins].concat())
    };
    let chunks = shared.and_then(|each| {
        let mut sizes = (CHUNK_RUNS.0..=(each / chain).clamp(CHUNK_RUNS.0, CHUNK_RUNS.1)).rev();
        sizes.find_map(|each| chunked(each, JOIN_TERMS.0)).or_else(|| chunked(CHUNK_RUNS.0, 1))
    });
    for Chunks { steps, .. } in
        tree(&all, ROUNDINGS - chain, 1).filter(|_| chunks.is_none()).unwrap_or_default()
    {
        let (axis, finer) = (steps.len() - 1, runs[runs.len() - 1]);
        runs.push(run(axis, steps[axis] * if finer.axis == axis { finer.steps } else { 1 }));
    }
    (runs, chunks.unwrap_or_default())
}

/// Chunks of one chain for each strand. A sum that has the most strands, and more chunks than one
/// chain can join, is pairwise: its strands join in registers, so short chunks cost it little.
fn streaming(fold: &Fold, [fewest, most]: [i64; 2], vars: &Vars) -> Vec<Chunks> {
    let (lengths, strands) = (lengths(fold, vars), fold.order.strands);
    let Some(mut steps) = stranded_cut(&lengths, strands, CHAIN_TERMS) else { return Vec::new() };
    let is_crosswise = fold.order.kind == Kind::Crosswise;
    if is_crosswise && steps[0] < LINE_STEPS {
        // A chunk then has whole cache lines of the operand that lies along the outermost axis.
        let rows = LINE_STEPS.min(lengths[0]);
        let inner = stranded_cut(&lengths[1..], strands, CHAIN_TERMS / rows);
        steps = [vec![rows], inner.unwrap_or_default()].concat();
    }
    let spare = ROUNDINGS - CHAIN_TERMS - i64::from(strands.ilog2());
    let joins = tree(&counts(&lengths, &steps), spare, 1).unwrap_or_default();
    if joins.is_empty() || strands < most || is_crosswise || !rounds(fold.op) {
        return [vec![serial(steps)], joins].concat();
    }
    let (mut chunks, mut lengths) = (Vec::new(), lengths);
    let mut next = stranded_cut(&lengths, strands, PAIRWISE_TERMS.0);
    while let Some(steps) = next {
        lengths = counts(&lengths, &steps);
        let strands = match lengths[lengths.len() - 1] {
            few if few <= PAIRWISE_TERMS.1 => 1,
            many => (1 << many.ilog2()).clamp(fewest, most),
        };
        next = stranded_cut(&lengths, strands, PAIRWISE_TERMS.1);
        chunks.push(Chunks { steps, strands });
    }
    chunks
}

/// Whether the order of the terms changes the result.
fn rounds(op: FoldOp) -> bool {
    matches!(op, FoldOp::Sum | FoldOp::Product)
}

/// The further levels of chunks by which a box of results joins in at most so many roundings, with
/// the longest chains that allow it. If `least` is 1, pairs are taken whatever they come to.
fn tree(counts: &[i64], roundings: i64, least: i64) -> Option<Vec<Chunks>> {
    let mut trees = (least.max(2)..=JOIN_TERMS.1).rev().map(|chain| levels(counts, chain));
    let found = trees.find(|(_, depth)| *depth <= roundings);
    found.or_else(|| (least == 1).then(|| levels(counts, 2))).map(|(chunks, _)| chunks)
}

/// The levels whose chains have at most `chain` terms, and the roundings of the whole join.
fn levels(lengths: &[i64], chain: i64) -> (Vec<Chunks>, i64) {
    let (mut chunks, mut lengths, mut depth) = (Vec::new(), lengths.to_vec(), 0);
    while let Some(steps) = cut(&lengths, chain) {
        depth += steps[steps.len() - 1] * product(&lengths[steps.len()..]) - 1;
        lengths = counts(&lengths, &steps);
        chunks.push(serial(steps));
    }
    (chunks, depth + product(&lengths) - 1)
}

/// The steps of the leading axes of a box that hold at most `most` points, unless all of it does.
fn cut(lengths: &[i64], most: i64) -> Option<Vec<i64>> {
    let axis = (0..lengths.len()).rfind(|axis| product(&lengths[*axis..]) > most)?;
    let mut steps = vec![1; axis];
    steps.push(most / product(&lengths[axis + 1..]));
    Some(steps).filter(|_| product(lengths) > 0)
}

/// The same where each of so many strands, along the last axis, may have `most` points.
fn stranded_cut(lengths: &[i64], strands: i64, most: i64) -> Option<Vec<i64>> {
    let (last, mut rounds) = (lengths.len() - 1, lengths.to_vec());
    rounds[last] = pieces(lengths[last], strands);
    let mut steps = cut(&rounds, most)?;
    steps.get_mut(last).into_iter().for_each(|steps| *steps *= strands);
    Some(steps)
}

/// At most `most` steps, such that the pieces of `length` are about equal.
fn even(length: i64, most: i64) -> i64 {
    let grain = 1 << (most / 4).clamp(1, RUN_GRAIN).ilog2();
    let most = most / grain * grain;
    pieces(pieces(length, pieces(length, most)), grain) * grain
}

fn serial(steps: Vec<i64>) -> Chunks {
    Chunks { steps, strands: 1 }
}

fn lengths(fold: &Fold, vars: &Vars) -> Vec<i64> {
    fold.axes.iter().map(|axis| length(axis, vars)).collect()
}

/// The number of pieces along each axis that `steps` cuts.
fn counts(lengths: &[i64], steps: &[i64]) -> Vec<i64> {
    lengths.iter().zip(steps).map(|(length, steps)| pieces(*length, *steps)).collect()
}

pub(crate) fn pieces(length: i64, steps: i64) -> i64 {
    (length as u64).div_ceil(steps as u64) as i64
}

fn product(lengths: &[i64]) -> i64 {
    crate::index::product(lengths.iter().copied())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dnf::Read;
    use crate::{Bindings, Kernel};

    /// The roundings of the deepest term, read off the folds that lifting makes.
    fn depth(fold: &Fold, vars: &mut Vars) -> i64 {
        if let Some(lifted) = fold.lift(vars) {
            let join = lifted.join(Read { array: crate::dnf::ArrayId(0), subscripts: Vec::new() });
            // The first term of a join is added to the identity, which is exact.
            return depth(&lifted.chunk, vars) + depth(&join, vars) - 1;
        }
        let (mut lengths, strands) = (lengths(fold, vars), fold.order.strands);
        lengths.last_mut().into_iter().for_each(|last| *last = pieces(*last, strands));
        let (mut depth, mut unit) = (i64::from(strands.ilog2()), vec![1; lengths.len()]);
        for &Run { axis, steps, .. } in &fold.order.runs {
            let own = steps / std::mem::replace(&mut unit[axis], steps);
            depth += own.min(lengths[axis]) * product(&lengths.split_off(axis + 1)) - 1;
            lengths[axis] = pieces(lengths[axis], own);
        }
        depth + product(&lengths)
    }

    #[test]
    fn no_term_of_a_sum_of_ten_billion_is_rounded_too_often() {
        let kernels = [
            "abc->",
            "abc,abc->",
            "abc,cba->",
            "abci->i",
            "iabc->i",
            "aibc->i",
            "abic,cab->i",
            "iabc,abcj->ij",
            "abci,jcba->ij",
            "iabc,jabc->ij",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..3000 {
            let (text, terms) = (kernels[case % kernels.len()], 1e10f64.powf(rng.f64().sqrt()));
            let weights = [(); 3].map(|()| if rng.bool() { rng.f64() } else { rng.f64() / 50.0 });
            let side = |weight: f64| terms.powf(weight / weights.iter().sum::<f64>()) as i64;
            let free = ["i", "j"].map(|name| (name, [1, 3, 5, 64, 4096, 50_000][rng.usize(..6)]));
            let sizes = ["a", "b", "c"].into_iter().zip(weights.map(side)).chain(free);
            let sizes = Bindings::of(sizes.filter(|(name, _)| text.contains(name)));
            let mut dnf = Kernel::einsum(text).unwrap().dnf(&sizes).unwrap();
            for fold in dnf.stages.iter().flat_map(|stage| &stage.fold) {
                let depth = depth(fold, &mut dnf.vars);
                assert!(depth <= ROUNDINGS, "{depth} in {text} {:?}: {}", sizes.values, fold.order);
            }
        }
    }
}
