//! A result that a loop assigns starts as zeros. Nobody can tell if the loop writes every element
//! before it reads it, as a scan does, so such an array is not filled.

use std::collections::BTreeMap;

use crate::dnf::{ArrayId, Dnf, Stage};
use crate::expr::Expr;
use crate::index::{Index, Var};
use crate::prove::{Fact, Prover};

pub(super) fn drop_needless(dnf: &mut Dnf) {
    let mut writers: BTreeMap<ArrayId, Vec<usize>> = BTreeMap::new();
    dnf.stages
        .iter()
        .enumerate()
        .for_each(|(at, stage)| writers.entry(stage.out).or_default().push(at));
    let pairs = writers.into_values().filter_map(|all| <[usize; 2]>::try_from(all).ok());
    let mut needless: Vec<usize> =
        pairs.filter(|[fill, scan]| is_needless(dnf, *fill, *scan)).map(|[fill, _]| fill).collect();
    needless.sort_unstable();
    needless.into_iter().rev().for_each(|at| drop(dnf.stages.remove(at)));
}

fn is_needless(dnf: &Dnf, fill: usize, at: usize) -> bool {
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
    dnf.stages.iter().enumerate().skip(fill + 1).all(|(own, stage)| {
        let mut reads = stage.exprs().flat_map(Expr::reads).filter(|read| read.array == scan.out);
        reads.all(|read| is_earlier(stage, &read.subscripts, own > at))
    })
}
