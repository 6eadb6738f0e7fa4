//! Folds whose rows start where the data says, as in a sparse product. No two such rows can share
//! lanes, so each is a step of a loop, and workers take runs of them.

use rhocast_algebra::dnf::{FoldAxis, FoldOp, Kind, Stage};
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Index, Var};

use super::segments::is_ragged;
use super::{Program, Segment, Task};
use crate::graph::with_acc;
use crate::lower::build::share_of;

/// The cycles that a term is taken to cost: it gathers, and has no lanes.
const TERM_CYCLES: f64 = 2.0;

impl Program<'_> {
    /// Rewrites each ragged fold among some tasks, for which so many threads are free.
    pub(super) fn by_rows(&mut self, tasks: Vec<Task>, threads: i64) -> Vec<Task> {
        let one = |mut task: Task| {
            let threads = if matches!(task, Task::Parallel(..)) { 1 } else { threads };
            for body in task.bodies_mut() {
                *body = self.by_rows(std::mem::take(body), threads);
            }
            match task {
                Task::Segment(segment) if is_ragged(segment.last()) => {
                    self.rows(segment.last().clone(), threads)
                }
                other => vec![other],
            }
        };
        tasks.into_iter().flat_map(one).collect()
    }

    fn rows(&mut self, mut stage: Stage, threads: i64) -> Vec<Task> {
        let (Some(fold), Some(update)) = (&stage.fold, &mut stage.update) else {
            unreachable!("a ragged fold is stored")
        };
        let (mut rows, vars) = (Vec::new(), &self.dnf.vars);
        for at in (0..stage.axes.len()).rev() {
            if fold.axes.iter().any(|axis| axis.depends_on(stage.axes[at])) {
                rows.push(FoldAxis {
                    var: stage.axes.remove(at),
                    start: 0.into(),
                    stop: update.lengths.remove(at),
                });
            }
        }
        // The rows together are taken to have as many terms as the longest could.
        let cycles =
            TERM_CYCLES * fold.axes.iter().map(|axis| length(axis, vars) as f64).product::<f64>();
        let outermost = rows.last().and_then(|row| row.stop.as_constant()).unwrap_or(1);
        let workers =
            if threads > 1 { self.target.workers_for(cycles).min(outermost).max(1) } else { 1 };
        let name = self.dnf[stage.out].name.clone();
        let decision =
            format!("one row at a time, on {}", rhocast_text::count(workers as usize, "worker"));
        self.reasons.add(&name, "ragged rows", decision, "the data says where each row starts");
        let worker = self.dnf.vars.add("worker", 0, workers - 1);
        if let Some(row) = rows.last_mut().filter(|_| workers > 1) {
            (row.start, row.stop) = share_of(worker, workers, outermost);
        }
        let versions = self.versions(stage);
        vec![Task::Parallel(
            worker,
            rows.into_iter().fold(versions, |body, row| vec![Task::Loop(row, body)]),
        )]
    }

    /// The fold of one row. One that is a single run, as most are, needs no loops over runs.
    fn versions(&mut self, mut stage: Stage) -> Vec<Task> {
        let alone =
            |stage: Stage| vec![Task::Segment(Segment { stages: vec![stage], is_resident: true })];
        let Some(fold) = &mut stage.fold else { return alone(stage) };
        fold.order.kind = Kind::Reusing;
        let (op, first) = (fold.op, fold.order.runs.first().copied());
        let ([axis], Some(run)) = (&fold.axes.clone()[..], first) else {
            return alone(if first.is_some() {
                self.counted_from_zero(stage, i64::MAX)
            } else {
                stage
            });
        };
        let mut short = stage.clone();
        short.fold.iter_mut().for_each(|fold| fold.order.runs.clear());
        if op == FoldOp::Sum {
            short.value = with_acc(&short.value, &Expr::binary(op.binary(), Expr::Acc, op.start()));
        }
        if !short.axes.is_empty() {
            short = self.counted_from_zero(short, run.steps);
        }
        let is_short = axis.start.clone() + run.steps - &axis.stop;
        vec![Task::If(
            vec![is_short],
            [alone(short), alone(self.counted_from_zero(stage, i64::MAX))],
        )]
    }

    /// The stage with each axis of its fold counted from its start, for at most so many steps.
    fn counted_from_zero(&mut self, mut stage: Stage, most: i64) -> Stage {
        for at in 0..stage.fold.as_ref().map_or(0, |fold| fold.axes.len()) {
            let Some(fold) = &mut stage.fold else { break };
            let old = fold.axes[at].clone();
            let steps = length(&old, &self.dnf.vars).min(most);
            let var: Var = self.counter(old.var, "", steps);
            fold.axes[at] = FoldAxis {
                var,
                start: 0.into(),
                stop: (old.stop - &old.start).lesser(steps).simplify(&self.dnf.vars),
            };
            fold.order.runs.iter_mut().for_each(|run| run.origin = 0);
            stage.map_indices(&mut |index| index.with(old.var, &(Index::from(var) + &old.start)));
        }
        stage
    }
}
