//! What the documentation of `Dnf` promises, short of reads being in range: the evaluator checks that.

use std::collections::HashSet;

use rhocast_algebra::dnf::{ArrayId, Role, Stage};
use rhocast_algebra::{Dnf, Expr, Index, Var};

pub fn check(dnf: &Dnf) {
    let names: HashSet<&str> = dnf.arrays.iter().map(|array| array.name.as_str()).collect();
    assert_eq!(names.len(), dnf.arrays.len(), "names repeat in {dnf}");
    let with = |role| (0..).map(ArrayId).zip(&dnf.arrays).filter(move |(_, a)| a.role == role);
    let mut defined: HashSet<ArrayId> = with(Role::Input).map(|(id, _)| id).collect();
    let updated = dnf.stages.iter().filter(|stage| stage.update.is_some());
    defined.extend(updated.map(|stage| stage.out));
    let (mut read, mut axes) = (HashSet::new(), HashSet::new());
    for stage in &dnf.stages {
        assert!(check_axes(dnf, stage).into_iter().all(|var| axes.insert(var)), "shared in {dnf}");
        let exprs = stage.fold.iter().map(|fold| &fold.step).chain([&stage.value]);
        for operand in exprs.flat_map(Expr::reads) {
            let array = &dnf[operand.array];
            assert!(
                defined.contains(&operand.array) || array.role == Role::InOut,
                "early in {dnf}"
            );
            assert_eq!(operand.subscripts.len(), array.shape.len(), "{dnf}");
            read.insert(operand.array);
        }
        assert!(defined.insert(stage.out) || stage.update.is_some(), "defined twice in {dnf}");
    }
    defined.extend(with(Role::Output).filter(|(_, array)| array.elements() == 0).map(|(id, _)| id));
    defined.extend(with(Role::InOut).chain(with(Role::Variable)).map(|(id, _)| id));
    assert_eq!(defined.len(), dnf.arrays.len(), "not defined in {dnf}");
    assert!(with(Role::Temporary).all(|(id, _)| read.contains(&id)), "a dead temporary in {dnf}");
}

/// Checks that a stage uses only its own axes, and returns those.
fn check_axes(dnf: &Dnf, stage: &Stage) -> Vec<Var> {
    let spans = stage.axes.iter().map(|var| (dnf.vars[*var].min, dnf.vars.extent(*var)));
    let whole = spans.eq(dnf[stage.out].shape.iter().map(|extent| (0, *extent.max(&1))));
    assert!(whole || stage.update.is_some(), "{dnf}");
    let loops = std::iter::successors(stage.within, |id| dnf[*id].within);
    let given: Vec<Var> = loops.map(|id| dnf[id].axis.var).chain(dnf.integers.clone()).collect();
    let closed = |index: &Index, axes: &[Var]| {
        index.vars().iter().all(|var| axes.contains(var) || given.contains(var))
    };
    let all_closed = |expr: &Expr<_>, axes: &[Var]| {
        !expr.any(&|node| !node.own_indices().iter().all(|index| closed(index, axes)))
    };
    let mut axes = stage.axes.clone();
    assert!(all_closed(&stage.value, &axes), "{dnf}");
    assert_eq!(stage.fold.is_some(), stage.value.any(&|node| *node == Expr::Acc), "{dnf}");
    if let Some(fold) = &stage.fold {
        for axis in &fold.axes {
            assert!(closed(&axis.start, &axes) && closed(&axis.stop, &axes), "{dnf}");
            axes.push(axis.var);
        }
        assert!(all_closed(&fold.step, &axes), "{dnf}");
        assert_eq!(fold.step.operands().last(), Some(&Expr::Acc), "{dnf}");
    }
    axes
}
