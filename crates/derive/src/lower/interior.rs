//! Versions of a tile without its guards, and loops that are split where a guard changes.

use rhocast_algebra::index::Side;
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_onf::{Access, Stmt};

use super::build::Builder;
use super::tile::{Cell, Cells, over_cells};
use crate::plan::Job;

/// A job in which some guards are decided, and the conditions under which a tile decides them so.
pub(super) type Version = (Job, Vec<Index>);

/// The version for the tiles in the middle, and those for a first or last half that differs from it, as
/// that of a `cat` does. A guard is decided for all values of the fold's axes that `cells` lack.
pub(super) fn versions(
    job: &Job,
    (cells, lane): (&Cells, Option<Var>),
    vars: &Vars,
) -> Vec<Version> {
    let at = |eighths| interior(job, (cells, lane), vars, eighths);
    let same = |a: &Version, b: &Version| a.1 == b.1;
    let mut all = Vec::from_iter(at(4));
    if job.exprs().any(|expr| expr.any(&|node| matches!(node, Expr::Guard(..)))) {
        for (outer, inner) in [(1, 3), (7, 5)] {
            let half = at(outer).filter(|it| at(inner).is_some_and(|other| same(it, &other)));
            all.extend(half.filter(|it| all.iter().all(|known| !same(it, known))));
        }
    }
    all
}

/// The version for the tile that lies so many eighths along every loop. `None` if it decides nothing.
fn interior(
    job: &Job,
    (cells, lane): (&Cells, Option<Var>),
    vars: &Vars,
    eighths: i64,
) -> Option<Version> {
    let mut folded = job.fold_axes();
    folded.retain(|var| !cells.contains_key(var));
    // The least value of a condition over the tile and the whole fold.
    let least = |condition: &Index| {
        let ends = |bound: Index, var: &Var| {
            bound.bound(Side::Low, *var, &vars[*var].min.into(), &vars[*var].max.into())
        };
        over_cells(&folded.iter().fold(condition.clone(), ends), Side::Low, cells)
    };
    let usual = |least: &Index| {
        let place = |up: i64| {
            move |var: Var| {
                Some(
                    vars[var].min
                        + ((vars.extent(var) - 1) as i128 * i128::from(eighths) + i128::from(up))
                            .div_euclid(8) as i64,
                )
            }
        };
        [0, 7].into_iter().any(|up| least.fix(&place(up)).constant() >= 0)
    };
    let mut inside = job.clone();
    let mut conditions = Vec::new();
    for expr in inside.exprs_mut() {
        strip(expr, &mut |all| {
            let holds: Vec<Index> = all.iter().map(least).collect();
            let fails = all.iter().map(|condition| least(&(-condition.clone() - 1))).find(usual);
            let (branch, needed) =
                if holds.iter().all(usual) { (0, holds) } else { (1, vec![fails?]) };
            conditions.extend(needed);
            Some(branch)
        });
    }
    // A window is cut only at the ends of its array.
    for axis in inside.fold.iter_mut().flat_map(|fold| &mut fold.axes) {
        let whole = [Index::from(vars[axis.var].min), Index::from(vars[axis.var].max + 1)];
        for ((bound, whole), sign) in
            [&mut axis.start, &mut axis.stop].into_iter().zip(whole).zip([-1, 1])
        {
            let needed: Vec<Index> =
                ((bound.clone() - &whole) * sign).affine_parts().iter().map(least).collect();
            let differs = |(axis, cell): (&Var, &Cell)| {
                bound.uses(*axis) && (cell.count > 1 || Some(*axis) == lane)
            };
            if cells.iter().any(differs) && !bound.is_data() && needed.iter().all(usual) {
                *bound = whole;
                conditions.extend(needed);
            }
        }
    }
    (!conditions.is_empty()).then_some((inside, conditions))
}

fn strip(expr: &mut Expr<Access>, choose: &mut impl FnMut(&[Index]) -> Option<usize>) {
    while let Expr::Guard(all, branches) = expr
        && let Some(branch) = choose(all)
    {
        *expr = branches[branch].clone();
    }
    expr.operands_mut().iter_mut().for_each(|operand| strip(operand, choose));
}

/// The choice among `versions`, with `job` itself where none applies. `build` makes the statements of each.
pub(super) fn choice(
    job: &Job,
    versions: Vec<Version>,
    builder: &mut Builder,
    build: impl Fn(&mut Builder, Job) -> Vec<Stmt>,
) -> Vec<Stmt> {
    let mut open: Vec<Version> = versions
        .into_iter()
        .filter_map(|(job, all)| Some((job, builder.open_conditions(&all)?)))
        .collect();
    let certain = open.iter().position(|(_, all)| all.is_empty());
    let last = certain.map_or(job.clone(), |at| open.split_off(at).swap_remove(0).0);
    let chosen: Vec<_> = open.into_iter().map(|(job, all)| (build(builder, job), all)).collect();
    let last = build(builder, last);
    chosen.into_iter().rfold(last, |otherwise, (then, all)| builder.branch(&all, then, otherwise))
}

/// A serial loop. If its body ends in a choice that holds for one stretch of `var`, that stretch gets a loop
/// of its own with no test in it.
pub(super) fn split_loop(
    builder: &Builder,
    var: Var,
    (start, stop): (&Index, &Index),
    body: Vec<Stmt>,
) -> Vec<Stmt> {
    let Some((Stmt::If { all, then, otherwise }, before)) = body.split_last() else {
        return builder.serial(var, start, stop, body);
    };
    let (own, others): (Vec<Index>, Vec<Index>) = all.iter().cloned().partition(|it| it.uses(var));
    let parts: Vec<Index> = own.iter().flat_map(Index::affine_parts).collect();
    let Some(bounds) = parts
        .iter()
        .map(|it| it.solve(var))
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty())
    else {
        return builder.serial(var, start, stop, body);
    };
    let (mut low, mut high) = (start.clone(), stop.clone());
    for (side, bound) in bounds {
        match side {
            Side::Low => low = low.greater(bound),
            Side::High => high = high.lesser(bound + 1),
        }
    }
    let low = low.lesser(stop).simplify(&builder.vars);
    let high = high.greater(&low).simplify(&builder.vars);
    let over = |from: &Index, to: &Index, branch: &[Stmt]| {
        builder.serial(var, from, to, [before, branch].concat())
    };
    let inside = builder.branch(&others, then.clone(), otherwise.clone());
    [over(start, &low, otherwise), over(&low, &high, &inside), over(&high, stop, otherwise)]
        .concat()
}
