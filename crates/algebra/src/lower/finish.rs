//! The last passes, which establish what [`Dnf`] promises.

use std::collections::{HashMap, HashSet};

use crate::dnf::{ArrayId, Dnf, Loop, LoopId, Read, Stage};
use crate::expr::Expr;
use crate::index::{Index, Var, Vars};
use crate::order;

/// Names for the axes that MoA operators make, in the order in which people use them.
const AXIS_NAMES: &str = "ijklmnpqrstuvw";

pub(crate) fn finish(mut dnf: Dnf) -> Dnf {
    avoid_empty_arrays(&mut dnf);
    // Renumbering can decide guards and so kill temporaries, whose axes the second round forgets.
    for _ in 0..2 {
        renumber(&mut dnf);
        super::versions::name_versions(&mut dnf);
        drop_dead(&mut dnf);
    }
    super::fills::drop_needless(&mut dnf);
    super::narrow::narrow(&mut dnf);
    name_temporaries(&mut dnf);
    order::assign(&mut dnf);
    dnf
}

/// A subscript that is data cannot be clamped into an empty array. Its check fails if it is ever reached,
/// so such an array need not be touched.
fn avoid_empty_arrays(dnf: &mut Dnf) {
    let Dnf { arrays, stages, compute, status: Some(_), .. } = dnf else { return };
    let empty = |id: ArrayId| Some(&arrays[id.0 as usize]).filter(|array| array.elements() == 0);
    stages.retain(|stage| stage.update.is_none() || empty(stage.out).is_none());
    for expr in stages.iter_mut().flat_map(Stage::exprs_mut) {
        *expr = expr.map_reads(&mut |read| match empty(read.array) {
            Some(array) if array.dtype.is_integer() => {
                Expr::Int(array.dtype.held_as(*compute), 0.into())
            }
            Some(_) => Expr::Const(0.0),
            None => Expr::Read(read.clone()),
        });
    }
}

fn rewrite_reads(stage: &mut Stage, mut change: impl FnMut(&mut Read)) {
    stage.exprs_mut().for_each(|expr| expr.edit_reads(&mut change));
}

/// Gives each stage axes of its own, numbered in order, with the free ones starting at 0.
pub(crate) fn renumber(dnf: &mut Dnf) {
    let old = std::mem::take(&mut dnf.vars);
    for var in &dnf.integers {
        dnf.vars.add(&old[*var].name, old[*var].min, old[*var].max);
    }
    // For each loop, its counter and those around it. Two loops may have had one counter.
    let (mut nests, none): (Vec<HashMap<Var, Index>>, _) = (Vec::new(), HashMap::new());
    for Loop { axis, within, .. } in &mut dnf.loops {
        let mut counters = within.map_or(&none, |id| &nests[id.0 as usize]).clone();
        for bound in [&mut axis.start, &mut axis.stop] {
            *bound = bound.substitute(&|var| counters.get(&var).cloned()).simplify(&dnf.vars);
        }
        let var = dnf.vars.add(&old[axis.var].name, old[axis.var].min, old[axis.var].max);
        counters.insert(std::mem::replace(&mut axis.var, var), var.into());
        nests.push(counters);
    }
    let mut origins: HashMap<ArrayId, Vec<i64>> = HashMap::new();
    for stage in &mut dnf.stages {
        if stage.update.is_none() {
            origins.insert(stage.out, stage.axes.iter().map(|var| old[*var].min).collect());
        }
        rewrite_reads(stage, |read| {
            let origin = origins.get(&read.array).into_iter().flatten();
            read.subscripts.iter_mut().zip(origin).for_each(|(i, first)| *i = i.clone() - *first);
        });
        let counters = stage.within.map_or(&none, |id| &nests[id.0 as usize]);
        renumber_stage(stage, (&old, counters), &mut dnf.vars, &dnf.integers);
    }
}

fn renumber_stage(
    stage: &mut Stage,
    (old, counters): (&Vars, &HashMap<Var, Index>),
    vars: &mut Vars,
    integers: &[Var],
) {
    let folded = stage.fold.iter().flat_map(|fold| &fold.axes).map(|axis| &axis.var);
    let written = integers.iter().chain(&stage.axes).chain(folded).map(|var| &*old[*var].name);
    let mut names = distinct_names(&written.collect::<Vec<_>>()).into_iter().skip(integers.len());
    let mut new: HashMap<Var, Index> = HashMap::new();
    for (var, name) in stage.axes.iter_mut().zip(&mut names) {
        let axis = vars.add(name, 0, old.extent(*var) - 1);
        new.insert(*var, Index::from(axis) + old[*var].min);
        *var = axis;
    }
    for (axis, name) in stage.fold.iter_mut().flat_map(|fold| &mut fold.axes).zip(names) {
        for bound in [&mut axis.start, &mut axis.stop] {
            *bound = bound
                .substitute(&|var| new.get(&var).or(counters.get(&var)).cloned())
                .simplify(vars);
        }
        let var = vars.add(name, axis.start.range(vars).0, axis.stop.range(vars).1 - 1);
        new.insert(std::mem::replace(&mut axis.var, var), var.into());
    }
    let new = |var| new.get(&var).or(counters.get(&var)).cloned();
    for expr in stage.exprs_mut() {
        *expr = expr.substitute(&new, vars);
    }
    for index in
        stage.update.iter_mut().flat_map(|it| it.subscripts.iter_mut().chain(&mut it.lengths))
    {
        *index = index.substitute(&new).simplify(vars);
    }
    if !stage.value.any(&|node| *node == Expr::Acc) {
        stage.fold = None;
    }
}

/// `names` with the empty ones filled in and the repeated ones numbered.
fn distinct_names(names: &[&str]) -> Vec<String> {
    let mut taken: Vec<String> = Vec::new();
    for name in names {
        let letters = AXIS_NAMES.chars().filter(|_| name.is_empty()).map(String::from);
        let stem = if name.is_empty() { "i" } else { name };
        let mut spare = letters.chain((2..).map(|number| format!("{stem}{number}")));
        let kept = (!name.is_empty() && !taken.iter().any(|t| t == name)).then(|| name.to_string());
        let unused = |other: &String| !taken.contains(other) && !names.contains(&other.as_str());
        let chosen = kept.or_else(|| spare.find(unused));
        taken.extend(chosen);
    }
    taken
}

/// Removes the arrays that no result needs, with their stages, and the loops that are left empty.
pub(crate) fn drop_dead(dnf: &mut Dnf) {
    let mut writers: Vec<Vec<&Stage>> = vec![Vec::new(); dnf.arrays.len()];
    dnf.stages.iter().for_each(|stage| writers[stage.out.0 as usize].push(stage));
    let (mut live, mut runs) = (vec![false; dnf.arrays.len()], vec![false; dnf.loops.len()]);
    let visible = (0..dnf.arrays.len() as u32).map(ArrayId).filter(|id| dnf[*id].role.is_visible());
    let mut pending: Vec<ArrayId> = visible.chain(dnf.status).collect();
    while let Some(array) = pending.pop() {
        if std::mem::replace(&mut live[array.0 as usize], true) {
            continue;
        }
        for stage in &writers[array.0 as usize] {
            pending.extend(stage.sources());
            for id in dnf.nest(stage) {
                let loads =
                    [&dnf[id].axis.start, &dnf[id].axis.stop].into_iter().flat_map(Index::loads);
                pending.extend(loads.map(|load| ArrayId(load.array)).chain(dnf[id].test));
                runs[id.0 as usize] = true;
            }
        }
    }
    let [arrays, loops] = [&live, &runs].map(|kept| {
        kept.iter()
            .scan(0, |next, kept| Some(std::mem::replace(next, *next + u32::from(*kept))))
            .collect::<Vec<u32>>()
    });
    let renamed = |id: ArrayId| ArrayId(arrays[id.0 as usize]);
    let moved = |id: Option<LoopId>| id.map(|id| LoopId(loops[id.0 as usize]));
    dnf.stages.retain(|stage| live[stage.out.0 as usize]);
    for stage in &mut dnf.stages {
        stage.rename_arrays(&renamed);
        stage.within = moved(stage.within);
    }
    let (mut live, mut runs) = (live.into_iter(), runs.into_iter());
    dnf.arrays.retain(|_| live.next() == Some(true));
    dnf.loops.retain(|_| runs.next() == Some(true));
    for it in &mut dnf.loops {
        (it.within, it.test) = (moved(it.within), it.test.map(renamed));
        for bound in [&mut it.axis.start, &mut it.axis.stop] {
            *bound = bound.edit_loads(&mut |load| load.array = renamed(ArrayId(load.array)).0);
        }
    }
    dnf.status = dnf.status.map(renamed);
}

/// Turns each `y'`, a temporary that serves `y`, into `y_1`, `y_2`, …
fn name_temporaries(dnf: &mut Dnf) {
    // A `let` of a loop's step, or of a kernel that is called, may have a name that is in use.
    let mut taken: HashSet<String> = HashSet::new();
    for array in &mut dnf.arrays {
        if !taken.insert(array.name.clone()) && !array.name.ends_with('\'') {
            array.name.push('\'');
            taken.insert(array.name.clone());
        }
    }
    let mut counts: HashMap<String, usize> = HashMap::new();
    for array in &mut dnf.arrays {
        let Some(stem) = array.name.strip_suffix('\'').map(str::to_owned) else { continue };
        let count = counts.entry(stem.clone()).or_default();
        while taken.contains(&array.name) {
            *count += 1;
            array.name = format!("{stem}_{count}");
        }
    }
}
