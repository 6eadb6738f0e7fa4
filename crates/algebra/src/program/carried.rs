//! The axes that some stages carry unchanged. Each position along such an axis is a problem of its own,
//! however many steps it takes, so the positions can go to lanes, threads or machines.

use std::collections::{BTreeMap, BTreeSet};

use crate::dnf::{Array, ArrayId, Role, Stage};
use crate::index::{Index, Var, Vars};

/// One axis of several stages.
#[derive(Clone, Debug, PartialEq)]
pub struct Carried {
    /// The variable of each stage that has it. The other stages read nothing that has it.
    pub axes: Vec<Option<Var>>,
    /// For each array that is written along it, the dimension, and the subscript at which it starts.
    pub dimensions: BTreeMap<ArrayId, (usize, i64)>,
    /// Its length.
    pub extent: i64,
}

/// The array along which the positions of an axis depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Obstacle(pub ArrayId);

/// The stages, and the bounds and tests of the loops among them.
type Body<'a> = (&'a [&'a Stage], &'a [&'a Index]);

impl Carried {
    /// The axis that the stage at `leader` has as `axis`, if all of `body` carries it. Stages without
    /// it would run once for each share, so they may write only what `is_repeatable`.
    pub fn along(
        (stages, controls): Body,
        (leader, axis): (usize, Var),
        (arrays, vars): (&[Array], &Vars),
        is_repeatable: impl Fn(ArrayId) -> bool,
    ) -> Result<Carried, Obstacle> {
        let written: BTreeSet<ArrayId> = stages.iter().map(|stage| stage.out).collect();
        let touches = |stage: &Stage| {
            let reads = stage.reads().into_iter().filter(|read| written.contains(&read.array));
            reads.cloned().chain([stage.target()]).collect::<Vec<_>>()
        };
        let touched: Vec<_> = stages.iter().map(|stage| touches(stage)).collect();
        let mut users: BTreeMap<ArrayId, Vec<usize>> = BTreeMap::new();
        for (at, reads) in touched.iter().enumerate() {
            reads.iter().for_each(|read| users.entry(read.array).or_default().push(at));
        }
        let extent = vars.extent(axis);
        let mut found =
            Carried { axes: vec![None; stages.len()], dimensions: BTreeMap::new(), extent };
        found.axes[leader] = Some(axis);
        let mut pending = vec![leader];
        while let Some(at) = pending.pop() {
            let (stage, Some(axis)) = (stages[at], found.axes[at]) else { continue };
            if !spans(stage, axis, extent, arrays) {
                return Err(Obstacle(stage.out));
            }
            for read in &touched[at] {
                let Some(dimension) = read.subscripts.iter().position(|it| it.uses(axis)) else {
                    continue;
                };
                let start = (read.subscripts[dimension].clone() - axis)
                    .as_constant()
                    .ok_or(Obstacle(read.array))?;
                if found.dimensions.contains_key(&read.array) {
                    continue;
                }
                found.dimensions.insert(read.array, (dimension, start));
                for &user in &users[&read.array] {
                    for other in touched[user].iter().filter(|other| other.array == read.array) {
                        let own = (other.subscripts[dimension].clone() - start).as_var();
                        let own = own
                            .filter(|var| stages[user].axes.contains(var))
                            .ok_or(Obstacle(read.array))?;
                        match found.axes[user].replace(own) {
                            None => pending.push(user),
                            Some(known) if known != own => return Err(Obstacle(read.array)),
                            Some(_) => {}
                        }
                    }
                }
            }
        }
        let indices =
            stages.iter().flat_map(|stage| stage.indices()).chain(controls.iter().copied());
        let mut loaded = indices.flat_map(Index::loads).map(|load| ArrayId(load.array));
        let apart = stages
            .iter()
            .zip(&found.axes)
            .filter(|(_, axis)| axis.is_none())
            .map(|(stage, _)| stage.out);
        let mut repeated = apart
            .filter(|out| arrays[out.0 as usize].role != Role::Temporary && !is_repeatable(*out));
        match loaded.find(|array| found.dimensions.contains_key(array)).or_else(|| repeated.next())
        {
            Some(array) => Err(Obstacle(array)),
            None => Ok(found),
        }
    }
}

/// Whether a free axis of a stage always has this length.
fn spans(stage: &Stage, axis: Var, extent: i64, arrays: &[Array]) -> bool {
    stage.axes.iter().position(|own| *own == axis).is_some_and(|at| match &stage.update {
        Some(update) => update.lengths[at] == extent.into(),
        None => arrays[stage.out.0 as usize].shape[at] == extent,
    })
}
