//! From some regions of the results to the kernel that computes only those.
//!
//! Stages are taken last to first. Each is restricted to the box that its readers need, and the
//! ranges of its subscripts give the boxes of what it reads. Halos and shared inputs follow from that.

use std::collections::HashMap;

use super::{Region, Share, Window, is_result};
use crate::dnf::{Array, ArrayId, Dnf, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Index, Var, Vars};

/// The kernel that delivers the `wanted` regions. `dnf` has no run-time integers, and may have its
/// arrays in any order and stages that nobody reads.
pub fn narrow(dnf: &Dnf, wanted: &[(ArrayId, Region)]) -> Share {
    let mut regions: Vec<Option<Region>> = vec![None; dnf.arrays.len()];
    for (array, region) in wanted {
        regions[array.0 as usize] = Some(region.clone());
    }
    let (mut vars, mut stages) = (Vars::default(), Vec::new());
    let mut defined = vec![false; dnf.arrays.len()];
    for stage in dnf.stages.iter().rev() {
        let Some(region) = &regions[stage.out.0 as usize] else { continue };
        let stage = restrict(stage, region, &dnf.vars, &mut vars);
        defined[stage.out.0 as usize] = true;
        // The old value of an `inout` is read only where the new one is written.
        for read in stage.reads().into_iter().filter(|read| !defined[read.array.0 as usize]) {
            cover(&mut regions[read.array.0 as usize], read, &dnf[read.array].shape, &vars);
        }
        stages.push(stage);
    }
    stages.reverse();

    let role = |at: usize| match dnf.arrays[at].role {
        Role::InOut if !defined[at] => Role::Input,
        role => role,
    };
    let mut kept: Vec<(usize, &Region)> = regions
        .iter()
        .enumerate()
        .filter_map(|(at, region)| Some((at, region.as_ref()?)))
        .collect();
    kept.sort_by_key(|(at, _)| (role(*at) == Role::Temporary, role(*at) == Role::Output));
    let places: HashMap<ArrayId, (ArrayId, &Region)> = (kept.iter().zip(0..))
        .map(|((old, region), new)| (ArrayId(*old as u32), (ArrayId(new), *region)))
        .collect();
    stages.iter_mut().for_each(|stage| relocate(stage, &places));

    let array = |(at, region): &(usize, &Region)| Array {
        role: role(*at),
        shape: region.iter().map(|range| range.end - range.start).collect(),
        ..dnf.arrays[*at].clone()
    };
    let window = |(at, region): &(usize, &Region)| {
        let own = wanted.iter().find(|(array, _)| array.0 as usize == *at && is_result(role(*at)));
        let within = |(_, own): &(ArrayId, Region)| {
            let pairs = own.iter().zip(*region);
            pairs.map(|(own, all)| own.start - all.start..own.end - all.start).collect()
        };
        Window { region: (*region).clone(), delivered: own.map(within) }
    };
    let windows = kept.iter().filter(|(at, _)| role(*at) != Role::Temporary).map(window).collect();
    let (name, arrays) = (dnf.name.clone(), kept.iter().map(array).collect());
    let mut dnf = Dnf::new(name, dnf.compute, (vars, Vec::new()), arrays, stages);
    crate::lower::renumber(&mut dnf);
    Share { dnf, windows }
}

/// The stage over `region` alone, in new variables. Its subscripts still count in the whole arrays.
fn restrict(stage: &Stage, region: &Region, old: &Vars, vars: &mut Vars) -> Stage {
    let (mut stage, mut moved) = (stage.clone(), HashMap::<Var, Index>::new());
    for (axis, range) in stage.axes.iter_mut().zip(region) {
        let var = vars.add(&old[*axis].name, 0, range.end - range.start - 1);
        moved.insert(std::mem::replace(axis, var), Index::from(var) + range.start);
    }
    let mut shifts = Vec::new();
    for axis in stage.fold.iter_mut().flat_map(|fold| &mut fold.axes) {
        let [start, stop] = [&axis.start, &axis.stop]
            .map(|bound| bound.substitute(&|var| moved.get(&var).cloned()).simplify(vars));
        // The variable starts where it did. The origin of its runs moves with it, so the order stays.
        let (first, shift) = (old[axis.var].min, start.range(vars).0 - old[axis.var].min);
        let var = vars.add(&old[axis.var].name, first, stop.range(vars).1 - 1 - shift);
        (axis.start, axis.stop) = (start - shift, stop - shift);
        moved.insert(std::mem::replace(&mut axis.var, var), Index::from(var) + shift);
        shifts.push(shift);
    }
    for run in stage.fold.iter_mut().flat_map(|fold| &mut fold.order.runs) {
        run.origin -= shifts[run.axis];
    }
    for expr in stage.exprs_mut() {
        *expr = expr.substitute(&|var| moved.get(&var).cloned(), vars);
    }
    if !stage.value.any(&|node| *node == Expr::Acc) {
        stage.fold = None;
    }
    stage
}

/// Widens `region` to hold all that `read` may touch. What lies outside the array is behind a guard.
fn cover(region: &mut Option<Region>, read: &Read, shape: &[i64], vars: &Vars) {
    let touched = read.subscripts.iter().zip(shape).map(|(subscript, extent)| {
        let ((low, high), last) = (subscript.range(vars), (extent - 1).max(0));
        low.clamp(0, last)..(high.clamp(0, last) + 1).min(*extent)
    });
    match region {
        None => *region = Some(touched.collect()),
        Some(region) => region.iter_mut().zip(touched).for_each(|(known, more)| {
            *known = known.start.min(more.start)..known.end.max(more.end);
        }),
    }
}

/// Gives each array its new number, and counts subscripts from the corner of its region.
fn relocate(stage: &mut Stage, places: &HashMap<ArrayId, (ArrayId, &Region)>) {
    stage.out = places[&stage.out].0;
    for expr in stage.exprs_mut() {
        expr.edit_reads(&mut |read| {
            let (array, region) = places[&read.array];
            read.array = array;
            for (subscript, range) in read.subscripts.iter_mut().zip(region) {
                *subscript = subscript.clone() - range.start;
            }
        });
    }
}
