//! The last passes, which establish what [`Dnf`] promises.

use std::collections::{HashMap, HashSet};

use crate::dnf::{ArrayId, Dnf, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Index, Var, Vars};
use crate::order;

/// Names for the axes that MoA operators make, in the order in which people use them.
const AXIS_NAMES: &str = "ijklmnpqrstuvw";

pub(crate) fn finish(mut dnf: Dnf) -> Dnf {
    // Renumbering can decide guards and so kill temporaries, whose axes the second round forgets.
    for _ in 0..2 {
        renumber(&mut dnf);
        drop_dead_temporaries(&mut dnf);
    }
    name_temporaries(&mut dnf);
    order::assign(&mut dnf);
    dnf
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
    let mut origins: HashMap<ArrayId, Vec<i64>> = HashMap::new();
    for stage in &mut dnf.stages {
        origins.insert(stage.out, stage.axes.iter().map(|var| old[*var].min).collect());
        rewrite_reads(stage, |read| {
            let origin = origins.get(&read.array).into_iter().flatten();
            read.subscripts.iter_mut().zip(origin).for_each(|(i, first)| *i = i.clone() - *first);
        });
        renumber_stage(stage, &old, &mut dnf.vars, &dnf.integers);
    }
}

fn renumber_stage(stage: &mut Stage, old: &Vars, vars: &mut Vars, integers: &[Var]) {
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
            *bound = bound.substitute(&|var| new.get(&var).cloned()).simplify(vars);
        }
        let var = vars.add(name, axis.start.range(vars).0, axis.stop.range(vars).1 - 1);
        new.insert(std::mem::replace(&mut axis.var, var), var.into());
    }
    for expr in stage.exprs_mut() {
        *expr = expr.substitute(&|var| new.get(&var).cloned(), vars);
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

fn drop_dead_temporaries(dnf: &mut Dnf) {
    let mut live: Vec<bool> =
        dnf.arrays.iter().map(|array| array.role != Role::Temporary).collect();
    for stage in dnf.stages.iter_mut().rev() {
        if live[stage.out.0 as usize] {
            rewrite_reads(stage, |read| live[read.array.0 as usize] = true);
        }
    }
    let mut ids = 0..;
    let ids: Vec<_> = live.iter().map(|live| live.then(|| ids.next()).flatten()).collect();
    let renamed = |id: ArrayId| ids[id.0 as usize].map_or(id, ArrayId);
    dnf.stages.retain(|stage| live[stage.out.0 as usize]);
    for stage in &mut dnf.stages {
        stage.out = renamed(stage.out);
        rewrite_reads(stage, |read| read.array = renamed(read.array));
    }
    let mut live = live.into_iter();
    dnf.arrays.retain(|_| live.next() == Some(true));
}

/// Turns each `y'`, a temporary that serves `y`, into `y_1`, `y_2`, …
fn name_temporaries(dnf: &mut Dnf) {
    let taken: HashSet<String> = dnf.arrays.iter().map(|array| array.name.clone()).collect();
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
