//! A range that slides along with the results, as in `j in i-W..=i`, is counted from its own start.
//! Neighbouring results then take their terms in step, and read elements at fixed distances.

use rhocast_algebra::dnf::{FoldAxis, Kind, Read};
use rhocast_algebra::index::Atom;
use rhocast_algebra::order::length;
use rhocast_algebra::{Index, Var, Vars};

use super::{Graph, Node};
use crate::reason::Reasons;

/// A range is a window if its variable's whole range is this many times as long.
const WINDOWS: i64 = 2;

impl Graph {
    /// Lets each fold whose rows start where the data says count their terms from 0, as its runs do.
    pub fn count_rows_from_their_starts(&mut self) {
        for node in self.nodes.iter_mut() {
            let ragged = node.fold.iter().filter(|fold| fold.order.kind == Kind::Ragged);
            for at in 0..ragged.map(|fold| fold.axes.len()).sum() {
                let Some(axis) = node.fold.as_ref().map(|fold| fold.axes[at].clone()) else {
                    continue;
                };
                let var = self.vars.add(
                    self.vars[axis.var].name.clone(),
                    0,
                    length(&axis, &self.vars) - 1,
                );
                node.substitute(
                    &|old| (old == axis.var).then(|| axis.start.clone() + var),
                    &self.vars,
                );
                for fold in node.fold.iter_mut() {
                    fold.axes[at] =
                        FoldAxis { var, start: 0.into(), stop: axis.stop.clone() - &axis.start };
                    fold.order.runs.iter_mut().for_each(|run| run.origin = 0);
                }
            }
        }
    }

    pub fn slide_windows(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            for (at, origin) in self.sliding_axes(&node) {
                let Some(axis) = node.fold.as_ref().map(|fold| fold.axes[at].clone()) else {
                    continue;
                };
                let [start, stop] =
                    [&axis.start, &axis.stop].map(|end| less(end, &origin).simplify(&self.vars));
                let name = self.vars[axis.var].name.clone();
                let var =
                    self.vars.add(&name, start.range(&self.vars).0, stop.range(&self.vars).1 - 1);
                node.substitute(&|old| (old == axis.var).then(|| origin.clone() + var), &self.vars);
                node.fold.iter_mut().for_each(|fold| {
                    fold.axes[at] = FoldAxis { var, start: start.clone(), stop: stop.clone() }
                });
                let decision = format!("{name} counts from the start of its window");
                reasons.add(
                    &self.name_of(&node),
                    "slide",
                    decision,
                    "neighbouring results then take their terms in step",
                );
            }
            self.nodes.push(node);
        }
    }

    /// The windows of a fold with their origins, if no operand would then be read along a diagonal.
    fn sliding_axes(&self, node: &Node) -> Vec<(usize, Index)> {
        let Some(fold) = &node.fold else { return Vec::new() };
        let window = |(at, axis): (usize, &FoldAxis)| {
            let origin = origin(axis, &node.axes, &self.vars)?;
            let is_straight = |read: &&Read| {
                let moved = read
                    .subscripts
                    .iter()
                    .map(|it| it.with(axis.var, &(origin.clone() + axis.var)));
                !read.subscripts.iter().any(|it| it.uses(axis.var))
                    || moved.filter(|it| origin.vars().iter().any(|var| it.uses(*var))).count() <= 1
            };
            // Strands and chunks count from the start of the range, and runs from a place on the axis.
            let keeps_order = fold
                .order
                .runs
                .iter()
                .all(|run| run.axis != at || origin.modulo(run.steps) == 0.into());
            (keeps_order && fold.step.reads().iter().all(is_straight)).then_some((at, origin))
        };
        fold.axes.iter().enumerate().filter_map(window).collect()
    }
}

/// The start of a window, before the ends of the array cut it.
fn origin(axis: &FoldAxis, free: &[Var], vars: &Vars) -> Option<Index> {
    let mut moving = (Index::from(axis.var) - &axis.start).affine_parts();
    moving.retain(|part| free.iter().any(|var| part.uses(*var)));
    let [only] = &moving[..] else { return None };
    let origin = Index::from(axis.var) - only;
    let steps = less(&axis.stop, &origin).range(vars).1.max(length(axis, vars));
    (!origin.is_data()
        && origin.vars().iter().all(|var| free.contains(var))
        && steps <= vars.extent(axis.var) / WINDOWS)
        .then_some(origin)
}

/// `bound − by`, taken inside its minima and maxima so that terms cancel.
fn less(bound: &Index, by: &Index) -> Index {
    let by_rest = |atom: &Atom| by.clone() - (bound.clone() - atom.clone());
    match bound.terms() {
        [(atom @ Atom::Min(a, b), 1)] => less(a, &by_rest(atom)).lesser(less(b, &by_rest(atom))),
        [(atom @ Atom::Max(a, b), 1)] => less(a, &by_rest(atom)).greater(less(b, &by_rest(atom))),
        _ => bound.clone() - by,
    }
}
