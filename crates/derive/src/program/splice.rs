//! Derives each segment as a kernel of its own, and writes its loops into the program's.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Role, Stage};
use rhocast_algebra::index::Index;
use rhocast_algebra::program::STATUS_WORDS;
use rhocast_algebra::{DType, Dnf, Var, Vars, limits};
use rhocast_onf::{Buffer, BufferId, Level, Onf, Phase, Space, Stmt};

use super::promote::in_registers;
use super::{Program, Segment, Task};
use crate::graph::Graph;
use crate::lower::build::Builder;
use crate::target::Target;
use crate::{Error, Realization, scalar};

struct Splice<'s, 'a> {
    program: &'s mut Program<'a>,
    realization: &'s Realization,
    builder: Builder<'a>,
    /// The buffer of each array with a fixed layout.
    buffers: BTreeMap<ArrayId, BufferId>,
}

/// A segment as a kernel, and the program's variables and arrays for its first ones.
struct Excerpt {
    graph: Graph,
    integers: Vec<Var>,
    arrays: Vec<ArrayId>,
    /// That each axis has a value.
    conditions: Vec<Index>,
}

impl Program<'_> {
    pub(super) fn splice(
        &mut self,
        tasks: &[Task],
        realization: &Realization,
    ) -> Result<Onf, Error> {
        let outline = Graph::new(Dnf { stages: Vec::new(), ..self.dnf.clone() });
        if let Realization::Scalar { order } = realization {
            let all = Task::stages(tasks).into_iter().flat_map(Stage::all_axes);
            scalar::check_names(&self.dnf.vars, all, order)?;
        }
        let mut builder = Builder::new(&outline, self.target);
        let mut buffers: BTreeMap<_, _> =
            (0..builder.buffers.len() as u32).map(|id| (ArrayId(id), BufferId(id))).collect();
        // Each loop with a fork inside needs a word, and a rule may put two loops in the place of one.
        let status =
            builder.shared("status".into(), DType::I64, STATUS_WORDS + 2 * limits::LOOPS as i64);
        builder.status = Some(status);
        buffers.extend(self.dnf.status.map(|array| (array, status)));
        for (array, id) in self
            .dnf
            .arrays
            .iter()
            .zip((0..).map(ArrayId))
            .filter(|(array, _)| array.role == Role::Variable)
        {
            buffers.entry(id).or_insert_with(|| match self.private.contains(&id) {
                true => builder.private(array.name.clone(), array.dtype, array.elements()),
                false => builder.shared(array.name.clone(), array.dtype, array.elements()),
            });
        }
        let mut splice = Splice { program: self, realization, builder, buffers };
        for task in tasks {
            let statements = splice.task(task, None)?;
            // A segment's statements stay in one phase, since they may share private buffers.
            for run in
                statements.chunk_by(|a, b| ![a, b].iter().any(|it| matches!(it, Stmt::Fork(_))))
            {
                match run {
                    [Stmt::Fork(phase)] => {
                        splice.builder.add_phase(phase.worker, phase.workers, phase.body.clone())
                    }
                    _ => {
                        let worker = splice.builder.vars.add("worker", 0, 0);
                        splice.builder.add_phase(worker, 1, run.to_vec());
                    }
                }
            }
        }
        Ok(splice.builder.finish(&outline))
    }

    fn excerpt(&self, segment: &Segment) -> Excerpt {
        let (mut stages, all) = (segment.stages.clone(), &self.dnf.vars);
        let lengths = self.lengths_of(&stages);
        let own: BTreeSet<Var> = stages.iter().flat_map(Stage::all_axes).collect();
        let indices = || stages.iter().flat_map(Stage::indices).chain(lengths.values());
        let integers = Vec::from_iter(
            indices()
                .flat_map(Index::vars)
                .filter(|var| !own.contains(var))
                .collect::<BTreeSet<_>>(),
        );
        let loaded = indices().flat_map(Index::loads).map(|load| ArrayId(load.array));
        let touched: BTreeSet<ArrayId> = stages
            .iter()
            .flat_map(|stage| stage.sources().into_iter().chain([stage.out]))
            .chain(loaded)
            .collect();
        let mut arrays = Vec::from_iter(touched);
        arrays.sort_by_key(|array| self.is_temporary(*array));

        let mut vars = Vars::default();
        let renamed: BTreeMap<Var, Var> = integers
            .iter()
            .chain(&own)
            .map(|var| (*var, vars.add(&all[*var].name, all[*var].min, all[*var].max)))
            .collect();
        let numbers: BTreeMap<ArrayId, ArrayId> =
            arrays.iter().copied().zip((0..).map(ArrayId)).collect();
        let local =
            |index: &Index| index.substitute(&|var| Some(renamed[&var].into())).simplify(&vars);
        let table = self.arrays_in(&stages, &arrays);
        for stage in &mut stages {
            stage.rename_arrays(&|array| numbers[&array]);
            stage.map_indices(&mut |index| local(index));
            let folded =
                stage.fold.iter_mut().flat_map(|fold| &mut fold.axes).map(|axis| &mut axis.var);
            stage.axes.iter_mut().chain(folded).for_each(|var| *var = renamed[var]);
        }
        let conditions = lengths.values().map(|length| length.clone() - 1).collect();
        let open = lengths.iter().filter(|(var, _)| all.extent(**var) > 1);
        let open = open
            .map(|(var, length)| {
                (
                    renamed[var],
                    local(
                        &length
                            .edit_loads(&mut |load| load.array = numbers[&ArrayId(load.array)].0),
                    ),
                )
            })
            .collect();
        let counters = integers.iter().map(|var| renamed[var]).collect();
        let dnf =
            Dnf::new(self.dnf.name.clone(), self.dnf.compute, (vars, counters), table, stages);
        arrays.retain(|array| !self.is_temporary(*array));
        Excerpt { graph: Graph { lengths: open, ..Graph::new(dnf) }, integers, arrays, conditions }
    }
}

impl Splice<'_, '_> {
    /// An index of the program, which loads from buffers in place of arrays.
    fn index(&self, index: &Index) -> Index {
        index.edit_loads(&mut |load| load.array = self.buffers[&ArrayId(load.array)].0)
    }

    /// The statements of some tasks. Inside a [`Task::Parallel`], `among` is the number of its workers.
    fn tasks(&mut self, tasks: &[Task], among: Option<i64>) -> Result<Vec<Stmt>, Error> {
        let mut body = Vec::new();
        for task in tasks {
            for statement in self.task(task, among)? {
                match statement {
                    Stmt::Fork(Phase { worker, workers: 1, body: mut own }) => {
                        Stmt::map_indices(&mut own, &|index| index.with(worker, &0.into()));
                        body.extend(own);
                    }
                    other => body.push(other),
                }
            }
        }
        Ok(body)
    }

    fn task(&mut self, task: &Task, among: Option<i64>) -> Result<Vec<Stmt>, Error> {
        Ok(match task {
            Task::Segment(segment) => self.segment(segment, among)?,
            Task::Exit(test) => vec![Stmt::Exit(vec![self.index(test)])],
            Task::If(all, [then, otherwise]) => {
                let (then, otherwise) = (self.tasks(then, among)?, self.tasks(otherwise, among)?);
                self.builder.branch(
                    &all.iter().map(|it| self.index(it)).collect::<Vec<_>>(),
                    then,
                    otherwise,
                )
            }
            Task::Parallel(worker, body) => {
                let workers = self.builder.vars.extent(*worker);
                let own = Task::written(body)
                    .into_iter()
                    .filter(|array| among.is_none() && self.program.private.contains(array));
                let own: Vec<_> = own
                    .map(|array| (self.buffers[&array], self.program.dnf[array].elements()))
                    .collect();
                let body = self.tasks(body, among.max(Some(workers)))?;
                vec![Stmt::Fork(Phase {
                    worker: *worker,
                    workers,
                    body: in_registers(&mut self.builder, &own, body),
                })]
            }
            Task::Loop(axis, body) => {
                let (mut body, [start, stop]) =
                    (self.tasks(body, among)?, [&axis.start, &axis.stop].map(|it| self.index(it)));
                if self.builder.vars.extent(axis.var) == 1 {
                    let only = self.builder.vars[axis.var].min.into();
                    Stmt::map_indices(&mut body, &|index| index.with(axis.var, &only));
                    body = without_exit(body);
                }
                let mut built = self.builder.serial(axis.var, &start, &stop, body);
                if let [Stmt::For { var, level, .. }] = &mut built[..]
                    && *var == axis.var
                {
                    *level = Level::Steps;
                }
                built
            }
        })
    }

    fn segment(&mut self, segment: &Segment, among: Option<i64>) -> Result<Vec<Stmt>, Error> {
        let Excerpt { graph, integers, arrays, conditions } = self.program.excerpt(segment);
        let whole = self.program.target;
        let pins =
            crate::Pins { threads: whole.pins.threads.filter(|_| among.is_none()), ..whole.pins };
        let target = Target {
            threads: among.map_or(whole.threads, |_| 1),
            pins,
            is_segment: true,
            is_resident: segment.is_resident,
            ..*whole
        };
        let mut own = crate::lower_graph(graph, self.realization, &target, self.program.reasons)?;

        let vars =
            (0..own.vars.len() as u32).map(Var).map(|var| match integers.get(var.0 as usize) {
                Some(known) => *known,
                None => {
                    self.builder.vars.add(&own.vars[var].name, own.vars[var].min, own.vars[var].max)
                }
            });
        let vars: Vec<Var> = vars.collect();
        let buffers = std::mem::take(&mut own.buffers).into_iter().enumerate().map(
            |(at, buffer)| match arrays.get(at) {
                Some(array) => self.buffers[array],
                None => {
                    // What one worker shares with nobody must be its own, if others run the segment too.
                    let is_own = among > Some(1) && matches!(buffer.space, Space::Shared { .. });
                    self.builder.buffers.push(Buffer {
                        space: if is_own { Space::Private { offset: 0 } } else { buffer.space },
                        ..buffer
                    });
                    BufferId(self.builder.buffers.len() as u32 - 1)
                }
            },
        );
        let buffers: Vec<BufferId> = buffers.collect();
        let mut phases: Vec<Stmt> = own.phases.into_iter().map(Stmt::Fork).collect();
        Stmt::rename(&mut phases, &|var| vars[var.0 as usize], &|buffer| {
            buffers[buffer.0 as usize]
        });
        let conditions: Vec<Index> = conditions.iter().map(|it| self.index(it)).collect();
        for phase in &mut phases {
            phase.bodies_mut().for_each(|body| {
                *body = self.builder.branch(&conditions, std::mem::take(body), Vec::new())
            });
        }
        Ok(phases)
    }
}

/// The body of a loop with one step, in which an exit only skips the rest.
fn without_exit(mut body: Vec<Stmt>) -> Vec<Stmt> {
    if let Some(at) = body.iter().position(|statement| matches!(statement, Stmt::Exit(_))) {
        let then = body.split_off(at + 1);
        if let Some(Stmt::Exit(all)) = body.pop() {
            body.push(Stmt::If { all, then, otherwise: Vec::new() });
        }
    }
    body
}
