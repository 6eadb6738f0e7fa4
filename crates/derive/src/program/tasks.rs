//! The tree of a program, as its rules see it.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, FoldAxis, Stage};
use rhocast_algebra::{Index, Var};

/// For each array, how many stages, bounds and tests touch it.
pub(crate) type Uses = BTreeMap<ArrayId, usize>;

/// One axis of a segment, as each of its stages has it or not.
pub(crate) type Axes = Vec<Option<Var>>;

/// What a program does, from the top down.
#[derive(Clone)]
pub(crate) enum Task {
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
pub(crate) struct Segment {
    pub stages: Vec<Stage>,
    /// Whether the loops around it keep what it touches in the caches.
    pub is_resident: bool,
}

impl Task {
    pub fn alone(stage: Stage) -> Task {
        Task::Segment(Segment { stages: vec![stage], is_resident: false })
    }

    /// Some tasks as segments, if they all are.
    pub fn only_segments(tasks: &[Task]) -> Option<Vec<&Segment>> {
        tasks
            .iter()
            .map(|task| if let Task::Segment(it) = task { Some(it) } else { None })
            .collect()
    }

    /// The bounds and the tests among some tasks.
    pub fn controls<'a>(tasks: &'a [Task]) -> Vec<&'a Index> {
        let of_one = |task: &'a Task| match task {
            Task::Exit(test) => vec![test],
            Task::Loop(axis, body) => {
                [vec![&axis.start, &axis.stop], Task::controls(body)].concat()
            }
            Task::If(all, arms) => {
                all.iter().chain(arms.iter().flat_map(|arm| Task::controls(arm))).collect()
            }
            Task::Parallel(_, body) => Task::controls(body),
            Task::Segment(_) => Vec::new(),
        };
        tasks.iter().flat_map(of_one).collect()
    }

    pub fn written(tasks: &[Task]) -> BTreeSet<ArrayId> {
        Task::stages(tasks).iter().map(|stage| stage.out).collect()
    }

    pub fn uses(tasks: &[Task]) -> Uses {
        let touched =
            |stage: &Stage| stage.sources().into_iter().chain([stage.out]).collect::<BTreeSet<_>>();
        let loaded = Task::controls(tasks)
            .into_iter()
            .flat_map(Index::loads)
            .map(|load| ArrayId(load.array));
        let mut uses = Uses::new();
        Task::stages(tasks)
            .into_iter()
            .flat_map(touched)
            .chain(loaded)
            .for_each(|array| *uses.entry(array).or_default() += 1);
        uses
    }

    /// Whether a subscript or a bound is data that the same tasks write.
    pub fn loads_its_own(tasks: &[Task]) -> bool {
        let (written, stages) = (Task::written(tasks), Task::stages(tasks));
        let indices = stages.into_iter().flat_map(Stage::indices).chain(Task::controls(tasks));
        indices.flat_map(Index::loads).any(|load| written.contains(&ArrayId(load.array)))
    }

    pub fn edit_stages(tasks: &mut [Task], f: &mut impl FnMut(&mut Stage)) {
        Task::edit_segments(tasks, &mut |segment| segment.stages.iter_mut().for_each(&mut *f));
    }

    pub fn map_indices(tasks: &mut [Task], f: &mut impl FnMut(&Index) -> Index) {
        for task in tasks {
            match task {
                Task::Segment(segment) => {
                    segment.stages.iter_mut().for_each(|stage| stage.map_indices(f))
                }
                Task::Loop(axis, _) => (axis.start, axis.stop) = (f(&axis.start), f(&axis.stop)),
                Task::Exit(test) => *test = f(test),
                Task::If(all, _) => all.iter_mut().for_each(|it| *it = f(it)),
                Task::Parallel(..) => {}
            }
            task.bodies_mut().iter_mut().for_each(|body| Task::map_indices(body, f));
        }
    }

    pub fn segments<'a>(tasks: &'a [Task]) -> Vec<&'a Segment> {
        let of_one = |task: &'a Task| match task {
            Task::Segment(segment) => vec![segment],
            Task::Loop(_, body) | Task::Parallel(_, body) => Task::segments(body),
            Task::If(_, arms) => arms.iter().flat_map(|arm| Task::segments(arm)).collect(),
            Task::Exit(_) => Vec::new(),
        };
        tasks.iter().flat_map(of_one).collect()
    }

    pub fn stages(tasks: &[Task]) -> Vec<&Stage> {
        Task::segments(tasks).into_iter().flat_map(|segment| &segment.stages).collect()
    }

    pub fn bodies_mut(&mut self) -> &mut [Vec<Task>] {
        match self {
            Task::Loop(_, body) | Task::Parallel(_, body) => std::slice::from_mut(body),
            Task::If(_, arms) => arms,
            Task::Segment(_) | Task::Exit(_) => &mut [],
        }
    }

    pub fn edit_segments(tasks: &mut [Task], f: &mut impl FnMut(&mut Segment)) {
        for task in tasks {
            if let Task::Segment(segment) = task {
                f(segment);
            }
            task.bodies_mut().iter_mut().for_each(|body| Task::edit_segments(body, f));
        }
    }
}

impl Segment {
    pub fn last(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    /// The free axis of each stage that goes with one of the last, if the temporaries are read only
    /// in step with that. A temporary that is read without it has none.
    pub fn axes_with(&self, axis: Var) -> Option<Axes> {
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
