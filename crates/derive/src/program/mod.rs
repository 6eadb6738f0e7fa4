//! Whole programs. The stages are cut into `segments`, each of which is a kernel with no loops, and whose
//! run-time integers include the counters. Rules then rearrange the loops around the segments, and
//! `splice` joins the segments' own loops into one ONF. So no code depends on the number of steps.

mod carried;
mod delayed;
mod rows;
mod segments;
mod splice;
mod wavefront;

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, FoldAxis, Role, Stage};
use rhocast_algebra::index::product;
use rhocast_algebra::order::{length, terms};
use rhocast_algebra::{Dnf, Index, Var};
use rhocast_onf::Onf;

use crate::reason::Reasons;
use crate::target::{Target, operations};
use crate::{Error, Realization};
pub(crate) use segments::is_ragged;

/// What a program does, from the top down.
#[derive(Clone)]
enum Task {
    Segment(Segment),
    Loop(FoldAxis, Vec<Task>),
    /// Ends the loop around it if this is negative.
    Exit(Index),
    /// The first tasks if none of these is negative, and else the second.
    If(Vec<Index>, [Vec<Task>; 2]),
    /// Each value of a variable is one worker's.
    Parallel(Var, Vec<Task>),
}

/// Temporaries, and then either definitions or one update, which writes nothing that they all read
/// but its own elements.
#[derive(Clone)]
struct Segment {
    stages: Vec<Stage>,
    /// Whether the loops around it keep what it touches in the caches.
    is_resident: bool,
}

struct Program<'a> {
    /// Its arrays and variables grow. Its stages are those of the tasks no more.
    dnf: Dnf,
    /// The axes of temporaries that end before their variables' ranges do.
    lengths: BTreeMap<Var, Index>,
    target: &'a Target<'a>,
    reasons: &'a mut Reasons,
}

pub(crate) fn derive<'a>(
    dnf: &Dnf,
    realization: &Realization,
    target: &'a Target<'a>,
    reasons: &'a mut Reasons,
) -> Result<Onf, Error> {
    let mut program = Program { dnf: dnf.clone(), lengths: BTreeMap::new(), target, reasons };
    let mut tasks = program.segments();
    if !matches!(realization, Realization::Scalar { .. }) {
        tasks = program.rearranged(tasks);
    }
    let tasks = program.by_rows(tasks, target.threads);
    program.splice(&tasks, realization)
}

impl Task {
    fn segments(tasks: &[Task]) -> Vec<&Segment> {
        let of_one = |task| match task {
            &Task::Segment(ref segment) => vec![segment],
            Task::Loop(_, body) | Task::Parallel(_, body) => Task::segments(body),
            Task::If(_, arms) => arms.iter().flat_map(|arm| Task::segments(arm)).collect(),
            Task::Exit(_) => Vec::new(),
        };
        tasks.iter().flat_map(of_one).collect()
    }

    fn stages(tasks: &[Task]) -> Vec<&Stage> {
        Task::segments(tasks).into_iter().flat_map(|segment| &segment.stages).collect()
    }

    fn bodies_mut(&mut self) -> &mut [Vec<Task>] {
        match self {
            Task::Loop(_, body) | Task::Parallel(_, body) => std::slice::from_mut(body),
            Task::If(_, arms) => arms,
            Task::Segment(_) | Task::Exit(_) => &mut [],
        }
    }

    fn edit_segments(tasks: &mut [Task], f: &mut impl FnMut(&mut Segment)) {
        for task in tasks {
            if let Task::Segment(segment) = task {
                f(segment);
            }
            task.bodies_mut().iter_mut().for_each(|body| Task::edit_segments(body, f));
        }
    }
}

impl Segment {
    fn last(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    /// The free axis of each stage that goes with one of the last, if the temporaries are read only
    /// in step with that. A temporary that is read without it has none.
    fn axes_with(&self, axis: Var) -> Option<Vec<Option<Var>>> {
        let mut axes = vec![None; self.stages.len()];
        *axes.last_mut()? = Some(axis);
        for (at, source) in self.stages.iter().enumerate().rev().skip(1) {
            let mut dimensions = Vec::new();
            for (reader, own) in self.stages.iter().zip(&axes).skip(at + 1) {
                for read in reader.reads().into_iter().filter(|read| read.array == source.out) {
                    let mut along = read
                        .subscripts
                        .iter()
                        .enumerate()
                        .filter(|(_, it)| own.is_some_and(|var| it.uses(var)));
                    let found = along.next().map(|(at, subscript)| {
                        (subscript.as_var().is_some() && along.next().is_none()).then_some(at)
                    });
                    dimensions.push(found.map_or(Some(None), |at| at.map(Some))?);
                }
            }
            dimensions.dedup();
            let [dimension] = dimensions[..] else { return None };
            axes[at] = dimension.map(|at| source.axes[at]);
        }
        Some(axes)
    }
}

impl Program<'_> {
    /// Applies to each loop, outer ones first, the first rule that takes it.
    fn rearranged(&mut self, tasks: Vec<Task>) -> Vec<Task> {
        let one = |task: Task| match task {
            Task::Loop(axis, body) => (self.carry_outside(&axis, &body))
                .or_else(|| self.delay_updates(&axis, &body))
                .or_else(|| self.block_steps(&axis, &body))
                .unwrap_or_else(|| vec![Task::Loop(axis, self.rearranged(body))]),
            other => vec![other],
        };
        tasks.into_iter().flat_map(one).collect()
    }

    fn is_temporary(&self, array: ArrayId) -> bool {
        self.dnf[array].role == Role::Temporary
    }

    fn counter(&mut self, axis: Var, suffix: &str, count: i64) -> Var {
        self.dnf.vars.add(format!("{}{suffix}", self.dnf.vars[axis].name), 0, count - 1)
    }

    /// The names of the arrays that some tasks update, for people.
    fn subject(&self, tasks: &[Task]) -> String {
        let mut names: Vec<&str> = Vec::new();
        for name in Task::segments(tasks)
            .into_iter()
            .map(|segment| self.dnf[segment.last().out].name.as_str())
        {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names.join(", ")
    }

    /// The cycles that some tasks are estimated to take on one core, from the shape alone.
    fn cycles(&self, tasks: &[Task]) -> f64 {
        let vars = &self.dnf.vars;
        let of_stage = |stage: &Stage| {
            let steps = stage
                .fold
                .as_ref()
                .map_or(0.0, |fold| terms(fold, vars) as f64 * operations(&fold.step) as f64);
            let each =
                steps + (operations(&stage.value) + stage.value.reads().len() as i64 + 1) as f64;
            product(vars.extents(&stage.axes)) as f64 * each
                / (self.target.lanes * self.target.shape.fma_ports) as f64
        };
        let of_task = |task: &Task| match task {
            Task::Segment(segment) => segment.stages.iter().map(of_stage).sum(),
            Task::Loop(axis, body) => length(axis, vars) as f64 * self.cycles(body),
            _ => 0.0,
        };
        tasks.iter().map(of_task).sum()
    }

    /// Lets the stages that have an axis compute only `length` of its values from `start`, which are
    /// `most` at most. Their temporaries hold only those.
    fn restrict(
        &mut self,
        segment: &mut Segment,
        axes: &[Option<Var>],
        (start, length): (&Index, &Index),
        most: i64,
    ) {
        let mut narrowed: Vec<(ArrayId, usize)> = Vec::new();
        for (stage, axis) in segment.stages.iter_mut().zip(axes) {
            let Some(at) = stage.axes.iter().position(|own| Some(*own) == *axis) else { continue };
            let var = self.counter(stage.axes[at], "", most);
            let old = std::mem::replace(&mut stage.axes[at], var);
            stage.map_indices(&mut |index| index.with(old, &(start.clone() + var)));
            for expr in stage.exprs_mut() {
                expr.edit_reads(&mut |read| {
                    let cut = narrowed.iter().filter(|(array, _)| *array == read.array);
                    cut.for_each(|(_, at)| {
                        read.subscripts[*at] = read.subscripts[*at].clone() - start
                    });
                });
            }
            match &mut stage.update {
                Some(update) => update.lengths[at] = length.clone(),
                None => {
                    self.lengths.insert(var, length.clone());
                    narrowed.push((stage.out, at));
                }
            }
        }
    }
}
