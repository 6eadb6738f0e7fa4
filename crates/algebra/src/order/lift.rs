//! Dimension lifting of a fold: its chunks become axes.

use super::bound::pieces;
use super::{Order, Run, length};
use crate::dnf::{Fold, FoldAxis};
use crate::expr::{Expr, Located};
use crate::index::{Index, Var, Vars, by_pairs};

/// A fold as the fold of one chunk, and the join of all of them.
pub struct Lifted<R> {
    /// The number of the chunk along each axis that is cut.
    pub counters: Vec<Var>,
    /// The fold of the chunk that the counters select. It is empty where there is no such chunk.
    pub chunk: Fold<R>,
    /// The fold over the counters, but for its step.
    join: Fold<R>,
}

impl<R: Located> Fold<R> {
    /// Lifts its finest chunks, if it has any, with new variables in `vars`.
    pub fn lift(&self, vars: &mut Vars) -> Option<Lifted<R>> {
        let (own, coarser) = self.order.chunks.split_first()?;
        let mut moved: Vec<(Var, Index)> = Vec::new();
        let (mut counters, mut within) = (Vec::new(), Vec::new());
        let mut order = Order { runs: Vec::new(), chunks: Vec::new(), ..self.order };
        for (at, axis) in self.axes.iter().enumerate() {
            let [start, stop] = [&axis.start, &axis.stop]
                .map(|bound| bound.substitute(&by_pairs(&moved)).simplify(vars));
            let runs = self.order.runs.iter().filter(|run| run.axis == at);
            let origin = |run: &Run| if at < own.steps.len() { 0 } else { run.origin };
            let moved_runs =
                runs.clone().map(|run| Run { axis: within.len(), origin: origin(run), ..*run });
            order.runs.splice(0..0, moved_runs);
            let Some(&size) = own.steps.get(at) else {
                within.push(FoldAxis { var: axis.var, start, stop });
                continue;
            };
            let (name, count) = (vars[axis.var].name.clone(), pieces(length(axis, vars), size));
            let counter = vars.add(format!("{name}_chunk"), 0, count - 1);
            let steps = axis.stop.clone() - &axis.start;
            let is_known = self.axes.iter().all(|outer| !steps.uses(outer.var));
            let end = if is_known { steps.div_ceil(size).simplify(vars) } else { count.into() };
            counters.push(FoldAxis { var: counter, start: 0.into(), stop: end });

            let first = start + Index::from(counter) * size;
            let stop = (stop - &first).lesser(size).simplify(vars);
            if stop == 1.into() && runs.count() == 0 && at + 1 < self.axes.len() {
                moved.push((axis.var, first));
                continue;
            }
            let var = vars.add(name, 0, stop.range(vars).1.max(1) - 1);
            moved.push((axis.var, first + var));
            within.push(FoldAxis { var, start: 0.into(), stop });
        }
        let step = self.step.substitute(&by_pairs(&moved), vars);
        let joined = Order { strands: own.strands, chunks: coarser.to_vec(), ..Order::SERIAL };
        Some(Lifted {
            counters: counters.iter().map(|axis| axis.var).collect(),
            chunk: Fold { op: self.op, axes: within, step, order },
            join: Fold { op: self.op, axes: counters, step: Expr::Acc, order: joined },
        })
    }
}

impl<R: Clone> Lifted<R> {
    /// The join, where `element` holds the result of the chunk that the counters select.
    pub fn join(&self, element: R) -> Fold<R> {
        let step = Expr::binary(self.join.op.binary(), Expr::Read(element), Expr::Acc);
        Fold { step, ..self.join.clone() }
    }
}
