//! Whole programs. A loop runs inside one launch if its blocks need nothing of each other, and else on the host.
//!
//! Once a check may have failed, every launch first looks at the status, so that nothing more is written.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{Array, ArrayId, FoldAxis, Read, Role, Stage, Update};
use rhocast_algebra::index::{Load, product};
use rhocast_algebra::order::terms;
use rhocast_algebra::program::{Carried, STATUS_WORDS};
use rhocast_algebra::{DType, Dnf, Expr, Index, Var};
use rhocast_onf::tiled::{BufferId, Launch, Space, Step, Stmt, Tiled};

use super::build::{BLOCK_THREADS, Builder};
use super::place::{Stored, UNPLACED};
use super::tables::{Control, Tables, catch_up, power_below};
use super::tuples::Tuple;
use crate::graph::{Graph, largest_argument};
use crate::program::{Program, Segment, Task};
use crate::reason::Reason;

/// One block takes about as long for so many terms as a launch does, or one thread for as many as a block has threads.
const BLOCK_POINTS: i64 = 1 << 15;
/// The terms of a step that a block of a scan should have: a few for each thread.
const SCAN_POINTS: i64 = 4 * BLOCK_THREADS;

/// The most checks that follow each other in a launch. A compiler that runs a block as loops over its threads
/// copies all the code after each barrier that is under a condition.
const MOST_CHECKS: usize = 2;

struct Host<'a, 'p> {
    b: Builder<'a>,
    program: Program<'p, ()>,
    /// The buffer of each array with a fixed layout.
    buffers: BTreeMap<ArrayId, BufferId>,
    status: ArrayId,
    /// The elements of the whole program's largest array that is not a temporary.
    largest_argument: i64,
    /// The counters of the loops that only find out where a check has failed.
    rare: BTreeSet<Var>,
    launches: Vec<Launch>,
    /// The counters of the host's loops around the task at hand.
    counters: Vec<Var>,
    /// Whether a check may have failed by now.
    has_checked: bool,
}

/// A segment as a kernel. Its graph has only the arrays that it touches, and borrows the program's table of
/// variables until [`Host::with_segment`] ends.
struct Excerpt {
    graph: Graph,
    /// The buffer of each of the graph's arrays that has a fixed layout.
    buffers: BTreeMap<ArrayId, BufferId>,
    /// That each axis has a value.
    conditions: Vec<Index>,
}

/// The launches of a kernel, and the decisions.
pub fn derive(dnf: &Dnf, b: Builder) -> (Tiled, Vec<Reason>) {
    let mut reasons = Default::default();
    let mut program = Program::new(dnf, (), &mut reasons);
    let mut tasks = match dnf.has_updates() {
        true => program.segments(),
        false => vec![Task::Segment(Segment { stages: dnf.stages.clone(), is_resident: false })],
    };
    let arrays = &mut program.dnf.arrays;
    let status = dnf.status.unwrap_or(ArrayId(arrays.len() as u32));
    let words = Array::new("status".into(), Role::Variable, DType::I64, vec![STATUS_WORDS]);
    arrays.extend(dnf.status.is_none().then_some(words));
    let (buffers, launches, counters) = Default::default();
    let largest_argument = largest_argument(arrays);
    let rare = dnf.loops.iter().filter(|it| it.is_rare).map(|it| it.axis.var).collect();
    let mut host = Host {
        b,
        program,
        buffers,
        status,
        largest_argument,
        rare,
        launches,
        counters,
        has_checked: false,
    };
    host.b.vars = host.program.dnf.vars.clone();

    tasks = host.with_tests(tasks);
    let first =
        tasks.iter().position(|task| Task::written(std::slice::from_ref(task)).contains(&status));
    if let Some(at) = first {
        let word = host.b.counter("word", STATUS_WORDS);
        tasks.insert(at, host.sets(vec![word], word.into(), 0.into()));
    }
    let all = (0..).map(ArrayId).zip(&host.program.dnf.arrays);
    let mut fixed = Vec::from_iter(
        all.filter(|(id, it)| it.role != Role::Temporary && (*id != status || first.is_some())),
    );
    fixed.sort_by_key(|(id, array)| (!array.role.is_visible(), *id != status));
    for (id, array) in fixed {
        let space = if array.role.is_visible() {
            Space::Argument { written: array.role != Role::Input }
        } else {
            UNPLACED
        };
        let dtype = if array.dtype == DType::I4 { DType::U8 } else { array.dtype };
        host.buffers.insert(
            id,
            host.b.add_buffer(&array.name, dtype, array.bytes() / dtype.bytes(), space),
        );
    }

    let steps = host.steps(&tasks);
    let Host { mut b, buffers, launches, .. } = host;
    b.place_scratch(&launches, buffers.len());
    let inputs =
        dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut)).count();
    let (name, integers, status) =
        (dnf.name.clone(), dnf.integers.clone(), buffers.get(&status).copied());
    let Tables { compute, vars, buffers } = b.tables;
    let tiled = Tiled {
        name,
        compute,
        vars,
        integers,
        buffers,
        inputs,
        launches,
        steps,
        status,
        factors: b.factors,
    };
    (tiled, [reasons.into_vec(), b.reasons.into_vec()].concat())
}

impl Host<'_, '_> {
    /// The task that sets some words of the status.
    fn sets(&self, axes: Vec<Var>, word: Index, value: Index) -> Task {
        let update = Update {
            subscripts: vec![word],
            lengths: self.b.vars.extents(&axes).into_iter().map(Index::from).collect(),
        };
        Task::alone(Stage {
            update: Some(update),
            ..Stage::new(self.status, axes, None, Expr::Int(DType::I64, value))
        })
    }

    /// Lets each loop of the host count from 0 to a constant, and its tests tell the host through the status.
    fn with_tests(&mut self, tasks: Vec<Task>) -> Vec<Task> {
        let one = |task: Task| match task {
            Task::Exit(test) => vec![
                self.sets(Vec::new(), 0.into(), (test.clone() + 1).greater(0)),
                Task::Exit(test),
            ],
            _ if self.is_small(&task) || self.scan(&task).is_some() => vec![task],
            Task::Loop(FoldAxis { var, start, stop }, mut body) => {
                let (trips, name) = ((stop - &start).simplify(&self.b.vars), self.b.name(var));
                let most = trips.range(&self.b.vars).1.min(self.b.extent(var));
                let counter = self.b.counter(name, most);
                Task::map_indices(&mut body, &mut |index| {
                    index.with(var, &(start.clone() + counter))
                });
                body.splice(
                    ..0,
                    trips.as_constant().is_none().then(|| Task::Exit(trips.clone() - 1 - counter)),
                );
                let axis = FoldAxis { var: counter, start: 0.into(), stop: trips };
                Vec::from_iter((most > 0).then(|| Task::Loop(axis, self.with_tests(body))))
            }
            other => vec![other],
        };
        tasks.into_iter().flat_map(one).collect()
    }

    fn points(&self, stage: &Stage) -> i64 {
        let folded = stage.fold.as_ref().map_or(1, |fold| terms(fold, &self.b.vars));
        self.b.count(&stage.axes).saturating_mul(folded)
    }

    /// The most terms of a step that one block takes. With no shared memory, a block is one thread.
    fn block_points(&self) -> i64 {
        if self.b.shape.block_shared > 0 { BLOCK_POINTS } else { BLOCK_POINTS / BLOCK_THREADS }
    }

    /// Whether a loop only finds out where a check has failed.
    fn is_rare(&self, axis: &FoldAxis) -> bool {
        self.rare.contains(&axis.var)
    }

    fn has_check(&self, task: &Task) -> bool {
        matches!(task, Task::Loop(axis, body) if self.is_rare(axis) || body.iter().any(|it| self.has_check(it)))
    }

    /// Whether no loop of more than one step, among a task, ends early.
    fn is_counted(&self, task: &Task) -> bool {
        let Task::Loop(axis, body) = task else { return !matches!(task, Task::Exit(_)) };
        body.iter()
            .all(|it| self.is_counted(it) || (matches!(it, Task::Exit(_)) && self.is_rare(axis)))
    }

    /// The most terms of a stage among some tasks, but for those that are rare.
    fn most_points(&self, tasks: &[Task]) -> i64 {
        let of_one = |task: &Task| match task {
            Task::Segment(segment) => {
                segment.stages.iter().map(|stage| self.points(stage)).max().unwrap_or(0)
            }
            Task::Loop(axis, body) if !self.is_rare(axis) => self.most_points(body),
            _ => 0,
        };
        tasks.iter().map(of_one).max().unwrap_or(0)
    }

    /// Whether one block is enough for a task.
    fn is_small(&self, task: &Task) -> bool {
        self.is_counted(task) && self.most_points(std::slice::from_ref(task)) <= self.block_points()
    }

    /// Whether all values of the carried axes multiply by one matrix, for longer than a launch takes. Tiles of
    /// the whole device reuse that, and the blocks of a scan would each read all of it.
    fn shares_matrix(&self, stage: &Stage, carried: &[Var]) -> bool {
        let Some(fold) = &stage.fold else { return false };
        let is_shared = |read: &&Read| {
            let uses = |axis: &Var| read.subscripts.iter().any(|it| it.uses(*axis));
            !carried.iter().any(uses)
                && stage.axes.iter().any(uses)
                && fold.axes.iter().any(|axis| uses(&axis.var))
        };
        self.points(stage) > self.b.shape.cores * self.block_points()
            && fold.step.reads().iter().any(is_shared)
    }

    /// The axes that every step of a loop carries unchanged, and how much of each a block has, if there are several
    /// blocks and they either fill the device or have little work.
    fn scan(&self, task: &Task) -> Option<Vec<(Carried, i64)>> {
        let (tasks, vars) = (std::slice::from_ref(task), &self.b.vars);
        (matches!(task, Task::Loop(..))
            && self.b.freedom.derived
            && self.is_counted(task)
            && !self.has_check(task))
        .then_some(())?;
        let (stages, controls) = (Task::stages(tasks), Task::controls(tasks));
        let leader = (0..stages.len()).max_by_key(|at| self.b.count(&stages[*at].axes))?;
        let along = |axis: &Var| {
            let tables = (&self.program.dnf.arrays[..], vars);
            Carried::along((&stages, &controls), (leader, *axis), tables, |_| false).ok()
        };
        let carried =
            Vec::from_iter(stages[leader].axes.iter().filter_map(along).filter(|it| it.extent > 1));
        let shares = |(at, stage): (usize, &&Stage)| {
            self.shares_matrix(stage, &Vec::from_iter(carried.iter().filter_map(|it| it.axes[at])))
        };
        (!stages.iter().enumerate().any(shares)).then_some(())?;
        let all = product(carried.iter().map(|it| it.extent));
        let row = (self.most_points(tasks) / all).max(1);
        let wanted =
            (SCAN_POINTS / row).min((all / self.b.shape.cores).max(self.b.shape.lanes / row));
        let mut left = if self.b.shape.block_shared > 0 { power_below(wanted) } else { 1 };
        let sized = |axis: Carried| {
            let size = left.min(axis.extent);
            left = power_below(left / size);
            (axis, size)
        };
        let mut axes = Vec::from_iter(carried.into_iter().rev().map(sized));
        axes.reverse();
        let blocks = all / product(axes.iter().map(|(_, size)| *size));
        (blocks > 1 && (blocks >= self.b.shape.cores / 2 || row <= self.block_points()))
            .then_some(axes)
    }

    fn steps(&mut self, tasks: &[Task]) -> Vec<Step> {
        let is_small = Vec::from_iter(
            tasks.iter().map(|task| self.is_small(task) && self.scan(task).is_none()),
        );
        let (mut steps, mut at) = (Vec::new(), 0);
        while let Some(task) = tasks.get(at) {
            let (first, mut checks) = (self.launches.len(), 0);
            let joins = |next: &usize| {
                checks += usize::from(self.has_check(&tasks[*next]));
                is_small[*next] && checks <= MOST_CHECKS
            };
            let small = (at..tasks.len()).take_while(joins).count();
            let run = &tasks[at..at + small.max(1)];
            match (task, self.scan(task)) {
                (Task::Exit(_), _) => steps.push(Step::Exit),
                (Task::Segment(segment), _) if run.len() == 1 => self.segment(segment),
                (Task::Loop(axis, body), None) if small == 0 => {
                    self.has_checked |= self.has_check(task);
                    self.counters.push(axis.var);
                    steps.push(Step::Repeat {
                        counter: axis.var,
                        trips: self.index(&axis.stop),
                        body: self.steps(body),
                    });
                    let name = self.counters.pop().map(|var| self.b.name(var)).unwrap_or_default();
                    let decision = format!("the host takes the steps of {name}");
                    let because = "a step needs all blocks of the one before";
                    self.b.reasons.add(&self.program.subject(body), "host loop", decision, because);
                    at += 1;
                    continue;
                }
                (_, scan) => self.in_blocks(run, &scan.unwrap_or_default()),
            }
            steps.extend((first..self.launches.len()).map(Step::Launch));
            at += run.len();
        }
        steps
    }

    /// An index of the program, which loads from buffers in place of arrays.
    fn index(&self, index: &Index) -> Index {
        index.edit_loads(&mut |load| load.array = self.buffers[&ArrayId(load.array)].0)
    }

    /// The condition that no check has failed.
    fn is_sound(&self) -> Vec<Index> {
        let failed = Load::flag(self.status.0, 1, false);
        vec![self.index(&-Index::from(failed))]
    }

    fn excerpt(&mut self, segment: &Segment) -> Excerpt {
        catch_up(&mut self.program.dnf.vars, &self.b.vars);
        let (mut stages, mut lengths) =
            (segment.stages.clone(), self.program.lengths_of(&segment.stages));
        lengths.values_mut().for_each(|length| *length = self.index(length));
        let conditions = lengths.values().map(|length| length.clone() - 1).collect();
        lengths.retain(|var, _| self.b.extent(*var) > 1);
        for stage in &mut stages {
            stage.map_indices(&mut |index| self.index(index).simplify(&self.b.vars));
        }

        // Loads name buffers by now, so only reads and results get the new numbers.
        let read = stages.iter().flat_map(Stage::reads).map(|read| read.array);
        let touched = BTreeSet::from_iter(read.chain(stages.iter().map(|stage| stage.out)));
        let arrays = self.program.arrays_in(&stages, &Vec::from_iter(touched.iter().copied()));
        let numbers = BTreeMap::from_iter(touched.into_iter().zip((0..).map(ArrayId)));
        for stage in &mut stages {
            stage.out = numbers[&stage.out];
            for expr in stage.exprs_mut() {
                expr.edit_reads(&mut |read| read.array = numbers[&read.array]);
            }
        }
        let buffers =
            numbers.iter().filter_map(|(old, new)| Some((*new, *self.buffers.get(old)?))).collect();

        let Dnf { name, compute, vars, integers, .. } = &mut self.program.dnf;
        let own = BTreeSet::from_iter(stages.iter().flat_map(Stage::all_axes));
        let used = stages.iter().flat_map(Stage::indices).flat_map(Index::vars);
        let outer = used.filter(|var| !own.contains(var)).chain(integers.iter().copied());
        let vars = (std::mem::take(vars), Vec::from_iter(BTreeSet::from_iter(outer)));
        let graph = Graph::new(Dnf::new(name.clone(), *compute, vars, arrays, stages));
        let graph = Graph { lengths, largest_argument: self.largest_argument, ..graph };
        Excerpt { graph, buffers, conditions }
    }

    /// Rewrites a segment, and gives `f` its stages with their storage, its tuples, and its conditions.
    fn with_segment(
        &mut self,
        segment: &Segment,
        f: impl FnOnce(&mut Self, Stored, &[Tuple], Vec<Index>),
    ) {
        let Excerpt { mut graph, buffers, conditions } = self.excerpt(segment);
        let tuples = self.b.rewrite(&mut graph);
        let stored = Stored::new(&mut self.b, &graph, &buffers);
        f(self, stored, &tuples, conditions);
        self.program.dnf.vars = graph.vars;
    }

    /// The launches of a segment that has the whole device.
    fn segment(&mut self, segment: &Segment) {
        self.with_segment(segment, |host, stored, tuples, mut conditions| {
            conditions.extend(host.has_checked.then(|| host.is_sound()).into_iter().flatten());
            stored.each_launch(&mut host.b, tuples, |b, title, body| {
                let body = b.when(&conditions, body);
                host.launches.push(b.launch(title, host.counters.clone(), body));
            });
        });
    }

    /// One launch for some tasks. Each block has a piece of each of these axes, and takes all the steps with that.
    fn in_blocks(&mut self, tasks: &[Task], axes: &[(Carried, i64)]) {
        let (title, mut tasks) = (self.program.subject(tasks), tasks.to_vec());
        let named = |(axis, size): &(Carried, i64)| {
            Some((axis.axes.iter().flatten().copied().next()?, *size))
        };
        let sizes = Vec::from_iter(axes.iter().filter_map(named));
        let points =
            self.most_points(&tasks) / product(axes.iter().map(|(axis, size)| axis.extent / size));
        self.b.take_threads(if self.b.shape.block_shared > 0 && points > 1 {
            points.min(BLOCK_THREADS)
        } else {
            0
        });
        if !axes.is_empty() {
            let decision = format!("a block takes all the steps for {}", self.b.show(&sizes));
            self.b.reasons.add(&title, "scan", decision, "every step carries these axes unchanged");
        }
        let (trips, step) = self.b.cyclic_schedule(product(self.b.piece_counts(&sizes)), i64::MAX);
        let most = trips.range(&self.b.vars).1;
        let (trip, mut body) = (self.b.counter("turn", most), Vec::new());
        let step = step(Index::from(trip).simplify(&self.b.vars));
        for (piece, (axis, size)) in self.b.pieces(&mut body, &sizes, &step).into_iter().zip(axes) {
            let (length, mut own) =
                ((-piece.origin.clone() + axis.extent).lesser(*size), &axis.axes[..]);
            std::mem::swap(&mut self.program.dnf.vars, &mut self.b.vars);
            Task::edit_segments(&mut tasks, &mut |segment| {
                let axes = own.split_off(..segment.stages.len()).unwrap_or_default();
                self.program.restrict(segment, axes, (&piece.origin, &length), *size);
            });
            std::mem::swap(&mut self.program.dnf.vars, &mut self.b.vars);
        }
        body.extend(self.in_sequence(&tasks));
        if self.b.extent(trip) > 1 {
            body = vec![Builder::repeat(trip, (0.into(), trips), false, body)];
        }
        let body = if self.has_checked { self.b.when(&self.is_sound(), body) } else { body };
        self.has_checked |= tasks.iter().any(|task| self.has_check(task));
        self.launches.push(self.b.launch(title, self.counters.clone(), body));
    }

    /// Some tasks for one block, with a barrier after each stage.
    fn in_sequence(&mut self, tasks: &[Task]) -> Vec<Stmt> {
        let mut body = Vec::new();
        for (at, task) in tasks.iter().enumerate() {
            let mut rest = self.has_check(task).then(|| self.is_sound());
            match task {
                Task::Segment(segment) => {
                    self.with_segment(segment, |host, stored, _, conditions| {
                        for node in stored.graph.nodes.iter() {
                            let work = stored.work(&host.b, node);
                            host.b.shared_from = 0;
                            let own = host.b.schedule(&work);
                            body.push(Stmt::Part {
                                title: work.name,
                                body: host.b.when(&conditions, own),
                            });
                            body.push(Stmt::Barrier);
                        }
                    })
                }
                Task::Loop(FoldAxis { var, start, stop }, inner) => {
                    let ([start, stop], inner) =
                        ([start, stop].map(|it| self.index(it)), self.in_sequence(inner));
                    let inner = self.b.when(rest.as_deref().unwrap_or_default(), inner);
                    body.push(Builder::repeat(*var, (start, stop), false, inner));
                }
                Task::Exit(test) => rest = Some(vec![self.index(test)]),
                Task::If(..) | Task::Parallel(..) => {
                    unreachable!("only the rules for a CPU make these")
                }
            }
            if let Some(all) = rest {
                let later = self.in_sequence(&tasks[at + 1..]);
                return [body, self.b.when(&all, later), vec![Stmt::Barrier]].concat();
            }
        }
        body
    }
}
