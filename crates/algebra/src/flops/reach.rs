//! The elements of each temporary that the ranges of its readers reach.
//!
//! What one read reaches is the reader's ranges and guards, projected onto the subscripts. Several
//! reads give their hull.

use crate::dnf::{Dnf, FoldAxis, Role, Stage};
use crate::expr::Expr;
use crate::index::{Index, Side, Var};
use crate::region::{MOST_ATOMS, Region};

/// For each stage, nested ranges of its free axes that hold every element which is needed.
pub fn needed(dnf: &Dnf, integers: &[i64]) -> Vec<Vec<FoldAxis>> {
    let mut stage_of = vec![None; dnf.arrays.len()];
    for stage in dnf.stages.iter().filter(|stage| dnf[stage.out].role == Role::Temporary) {
        stage_of[stage.out.0 as usize] = Some(stage);
    }
    let known = |var| dnf.integers.iter().position(|v| *v == var).map(|at| integers[at].into());
    let mut reached: Vec<Option<Vec<FoldAxis>>> = vec![None; dnf.arrays.len()];
    let mut all = Vec::new();
    for stage in dnf.stages.iter().rev() {
        let unread = || if stage_of[stage.out.0 as usize].is_some() { 0 } else { i64::MAX };
        let free = reached[stage.out.0 as usize].take();
        let free = free.unwrap_or_else(|| boxed(dnf, stage, unread()));
        let steps =
            stage.fold.iter().map(|fold| (&fold.step, &fold.axes[..], stage.value.guards_of_acc()));
        for (expr, folded, around) in steps.chain([(&stage.value, &[][..], Vec::new())]) {
            let own: Vec<Var> = free.iter().chain(folded).map(|axis| axis.var).collect();
            let within = free.iter().chain(folded).flat_map(|axis| axis.within(&axis.var.into()));
            let within: Vec<Index> = within.chain(around).collect();
            expr.visit_guarded(&mut |node, guards| {
                let Expr::Read(read) = node else { return };
                let Some(source) = stage_of[read.array.0 as usize] else { return };
                let (hull, whole) =
                    (&mut reached[read.array.0 as usize], boxed(dnf, source, i64::MAX));
                if hull.as_ref() == Some(&whole) {
                    return;
                }
                let [conditions, subscripts] = [&[&within, guards].concat(), &read.subscripts]
                    .map(|all| Vec::from_iter(all.iter().map(|index| index.substitute(&known))));
                if let Some(part) =
                    Region::image(&dnf.vars, (&own, &conditions), &subscripts, &source.axes)
                        .ranges(whole)
                {
                    *hull = Some(joined(dnf, hull.take(), part));
                }
            });
        }
        all.push(free);
    }
    all.reverse();
    all
}

/// The whole of a stage's array, but at most `most` along each axis.
fn boxed(dnf: &Dnf, stage: &Stage, most: i64) -> Vec<FoldAxis> {
    let axis = |(var, extent): (&Var, &i64)| FoldAxis {
        var: *var,
        start: 0.into(),
        stop: most.min(*extent).into(),
    };
    stage.axes.iter().zip(&dnf[stage.out].shape).map(axis).collect()
}

/// Ranges that hold both.
fn joined(dnf: &Dnf, hull: Option<Vec<FoldAxis>>, part: Vec<FoldAxis>) -> Vec<FoldAxis> {
    let Some(hull) = hull else { return part };
    let small = |bound: Index, side: Side| {
        let (bound, vars) = (bound.simplify(&dnf.vars), &dnf.vars);
        match side {
            _ if bound.size() <= MOST_ATOMS => bound,
            Side::Low => bound.range(vars).0.into(),
            Side::High => bound.range(vars).1.into(),
        }
    };
    let both = |(a, b): (FoldAxis, FoldAxis)| FoldAxis {
        var: a.var,
        start: small(a.start.lesser(b.start), Side::Low),
        stop: small(a.stop.greater(b.stop), Side::High),
    };
    hull.into_iter().zip(part).map(both).collect()
}
