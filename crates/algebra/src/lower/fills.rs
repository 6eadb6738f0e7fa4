//! A result that a loop assigns starts as zeros. Nobody can tell if the loop writes every element
//! before it reads it, as a scan does, so such an array is not filled.

use std::collections::BTreeSet;

use crate::dnf::{Dnf, Read, Stage};
use crate::index::{Index, Var};
use crate::prove::{Fact, Prover};

pub(super) fn drop_needless(dnf: &mut Dnf) {
    let mut writers = vec![Vec::new(); dnf.arrays.len()];
    let mut reads = vec![Vec::new(); dnf.arrays.len()];
    for (at, stage) in dnf.stages.iter().enumerate() {
        writers[stage.out.0 as usize].push(at);
        stage.reads().into_iter().for_each(|read| reads[read.array.0 as usize].push((at, read)));
    }
    let fill = |(writers, reads): (&Vec<usize>, &Vec<_>)| match writers[..] {
        [fill, scan] if is_needless(dnf, fill, scan, reads) => Some(fill),
        _ => None,
    };
    let needless: BTreeSet<usize> = writers.iter().zip(&reads).filter_map(fill).collect();
    let mut positions = 0..;
    dnf.stages.retain(|_| positions.next().is_some_and(|at| !needless.contains(&at)));
}

/// Whether the stage at `at` hides the one at `fill` from all the `reads` of their array, each of which
/// comes with the position of its stage.
fn is_needless(dnf: &Dnf, fill: usize, at: usize, reads: &[(usize, &Read)]) -> bool {
    let (scan, prover) = (&dnf.stages[at], Prover::new());
    let (nest, target) = (dnf.nest(scan), scan.target());
    if dnf.stages[fill].within.is_some()
        || !dnf.stages[fill].reads().is_empty()
        || nest.iter().any(|id| dnf[*id].test.is_some())
    {
        return false;
    }
    let lengths = scan.update.iter().flat_map(|it| &it.lengths);
    let counters =
        nest.iter().map(|id| &dnf[*id].axis).map(|it| (it.var, it.start.clone(), it.stop.clone()));
    let ranges: Vec<(Var, Index, Index)> = counters
        .chain(scan.axes.iter().zip(lengths).map(|(var, length)| (*var, 0.into(), length.clone())))
        .collect();
    // Each counter and each free axis spans a dimension of its own.
    let dimension = |(var, start, stop): &(Var, Index, Index)| {
        let at = target.subscripts.iter().position(|it| it.as_var() == Some(*var))?;
        (*start == 0.into() && *stop == dnf[scan.out].shape[at].into()).then_some(at)
    };
    let Some(dimensions) = ranges
        .iter()
        .map(dimension)
        .collect::<Option<Vec<usize>>>()
        .filter(|all| all.len() == target.subscripts.len())
    else {
        return false;
    };
    // A read inside the loops must be of an earlier step, by the first counter in which it differs.
    let is_earlier = |stage: &Stage, subscripts: &[Index], is_after: bool| {
        let bounds = stage
            .fold
            .iter()
            .flat_map(|fold| &fold.axes)
            .flat_map(|axis| axis.within(&axis.var.into()));
        let facts: Vec<Fact> = bounds.map(|bound| vec![bound]).collect();
        let shared = nest.iter().zip(dnf.nest(stage)).take_while(|(a, b)| **a == *b).count();
        let mut lags = ranges
            .iter()
            .zip(&dimensions)
            .take(shared)
            .map(|((var, ..), at)| Index::from(*var) - &subscripts[*at]);
        lags.find(|lag| *lag != 0.into())
            .map_or(is_after, |lag| prover.proves(&(lag - 1), &facts, &dnf.vars))
    };
    let mut later = reads.iter().filter(|(own, _)| *own > fill);
    later.all(|(own, read)| is_earlier(&dnf.stages[*own], &read.subscripts, *own > at))
}
