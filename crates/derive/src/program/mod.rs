//! Whole programs. The stages are cut into `segments`, each of which is a kernel with no loops, and whose
//! run-time integers include the counters. Rules then rearrange the loops around the segments, and
//! `splice` joins the segments' own loops into one ONF. So no code depends on the number of steps.

mod alternate;
mod carried;
mod chains;
mod contract;
mod delayed;
mod promote;
mod rows;
mod segments;
mod splice;
mod staging;
mod tasks;
mod wavefront;

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{Array, ArrayId, Fold, Role, Stage};
use rhocast_algebra::index::product;
use rhocast_algebra::order::{length, terms};
use rhocast_algebra::{Dnf, Index, Var};
use rhocast_onf::Onf;

use crate::reason::Reasons;
use crate::target::{Target, operations};
use crate::{Error, Realization};
pub(crate) use segments::is_ragged;
use tasks::Uses;
pub(crate) use tasks::{Segment, Task};

/// A program on its way to a target `T`.
pub(crate) struct Program<'a, T = &'a Target<'a>> {
    /// Its arrays and variables grow. Once there are tasks, its own stages are not kept up to date.
    pub dnf: Dnf,
    /// The axes of temporaries that end before their variables' ranges do.
    lengths: BTreeMap<Var, Index>,
    /// The variables of which each worker has its own.
    private: BTreeSet<ArrayId>,
    /// The arrays that a subscript or a bound loads from.
    loaded: BTreeSet<ArrayId>,
    target: T,
    reasons: &'a mut Reasons,
}

pub(crate) fn derive<'a>(
    dnf: &Dnf,
    realization: &Realization,
    target: &'a Target<'a>,
    reasons: &'a mut Reasons,
) -> Result<Onf, Error> {
    let mut program = Program::new(dnf, target, reasons);
    let mut tasks = program.segments();
    if !matches!(realization, Realization::Scalar { .. }) {
        let uses = Task::uses(&tasks);
        tasks = program.alternating(tasks, &uses);
        let uses = Task::uses(&tasks);
        tasks = program.rearranged(tasks, Some(&uses));
    }
    let tasks = program.by_rows(tasks, target.threads);
    program.splice(&tasks, realization)
}

impl Program<'_> {
    /// Applies to each loop, outer ones first, the first rule that takes it. Outside all loops, `uses` are
    /// those of the whole program.
    fn rearranged(&mut self, tasks: Vec<Task>, uses: Option<&Uses>) -> Vec<Task> {
        let (tasks, mut done, mut at) = (self.join_chains(tasks), Vec::new(), 0);
        // So many of the last tasks that are done are as they were.
        let mut unchanged = 0;
        while at < tasks.len() {
            let Task::Loop(axis, body) = &tasks[at] else {
                done.push(tasks[at].clone());
                (at, unchanged) = (at + 1, unchanged + 1);
                continue;
            };
            if let Some((run, scan)) = self.carry_outside(&tasks[at - unchanged..], unchanged, uses)
            {
                done.truncate(done.len() - (unchanged - run.start));
                done.push(scan);
                at += run.end - unchanged;
            } else {
                done.extend(
                    (self.by_panels(axis, body))
                        .or_else(|| self.block_steps(axis, body))
                        .or_else(|| self.skew_rows(axis, body))
                        .unwrap_or_else(|| {
                            vec![Task::Loop(axis.clone(), self.rearranged(body.clone(), None))]
                        }),
                );
                at += 1;
            }
            unchanged = 0;
        }
        done
    }

    /// The workers for some tasks of so many cycles, unless they cannot share them without waiting. A copy of
    /// a fold's operand takes the whole box around its terms, which could reach into another worker's rows.
    fn workers_for(&self, tasks: &[Task], cycles: f64) -> Option<i64> {
        let (workers, written, vars) =
            (self.target.workers_for(cycles), Task::written(tasks), &self.dnf.vars);
        let strays = |fold: &Fold| {
            fold.step
                .reads()
                .iter()
                .filter(|read| written.contains(&read.array) && !self.is_temporary(read.array))
                .any(|read| {
                    let mut folded = read
                        .subscripts
                        .iter()
                        .zip(&self.dnf[read.array].shape)
                        .filter(|(it, _)| fold.axes.iter().any(|axis| it.uses(axis.var)));
                    folded.any(|(it, extent)| {
                        !fold.order.chunks.is_empty() || !it.is_inside(*extent, vars)
                    })
                })
        };
        (workers == 1 || !Task::stages(tasks).iter().flat_map(|stage| &stage.fold).any(strays))
            .then_some(workers)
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
}

impl<'a, T> Program<'a, T> {
    pub fn new(dnf: &Dnf, target: T, reasons: &'a mut Reasons) -> Self {
        Program {
            dnf: dnf.clone(),
            lengths: BTreeMap::new(),
            private: BTreeSet::new(),
            loaded: dnf.loads().iter().map(|load| ArrayId(load.array)).collect(),
            target,
            reasons,
        }
    }

    /// The lengths of the free axes of some stages that may end before their variables' ranges do.
    pub fn lengths_of(&self, stages: &[Stage]) -> BTreeMap<Var, Index> {
        let (mut lengths, all) = (BTreeMap::new(), &self.dnf.vars);
        for stage in stages {
            let own = stage.axes.iter().enumerate().filter_map(|(at, var)| {
                let length =
                    stage.update.as_ref().map(|it| &it.lengths[at]).or(self.lengths.get(var))?;
                Some((*var, length.simplify(all)))
            });
            lengths.extend(own.filter(|(var, length)| *length != all.extent(*var).into()));
        }
        lengths
    }

    /// Some arrays as they are to a kernel that has only these stages.
    pub fn arrays_in(&self, stages: &[Stage], ids: &[ArrayId]) -> Vec<Array> {
        let writers = BTreeMap::from_iter(stages.iter().map(|stage| (stage.out, stage)));
        let one = |&id: &ArrayId| {
            let array = self.dnf[id].clone();
            match writers.get(&id) {
                Some(stage) if self.is_temporary(id) && array.elements() > 0 => {
                    Array { shape: self.dnf.vars.extents(&stage.axes), ..array }
                }
                Some(stage) if stage.update.is_some() => Array { role: Role::InOut, ..array },
                None if !self.is_temporary(id) => Array { role: Role::Input, ..array },
                _ => array,
            }
        };
        ids.iter().map(one).collect()
    }

    fn is_temporary(&self, array: ArrayId) -> bool {
        self.dnf[array].role == Role::Temporary
    }

    /// A new variable with the type of an array, and named after it.
    fn variable(&mut self, like: ArrayId, suffix: &str, shape: Vec<i64>) -> ArrayId {
        let (name, dtype) = (format!("{}_{suffix}", self.dnf[like].name), self.dnf[like].dtype);
        self.dnf.arrays.push(Array::new(name, Role::Variable, dtype, shape));
        ArrayId(self.dnf.arrays.len() as u32 - 1)
    }

    fn counter(&mut self, axis: Var, suffix: &str, count: i64) -> Var {
        self.dnf.vars.add(format!("{}{suffix}", self.dnf.vars[axis].name), 0, count - 1)
    }

    /// The names of the arrays that some tasks update, for people.
    pub fn subject(&self, tasks: &[Task]) -> String {
        let (segments, mut seen) = (Task::segments(tasks), BTreeSet::new());
        let names = segments.iter().map(|segment| self.dnf[segment.last().out].name.as_str());
        Vec::from_iter(names.filter(|name| seen.insert(*name))).join(", ")
    }

    /// Lets the stages that have an axis compute only `length` of its values from `start`, which are
    /// `most` at most. Their temporaries hold only those.
    pub fn restrict(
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
