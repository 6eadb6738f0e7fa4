//! Double buffering. A step that stores its new values aside and copies them back needs no copy if
//! the steps alternate: one reads the array and writes its twin, and the next does the opposite.

use rhocast_algebra::dnf::{ArrayId, FoldAxis, Read, Role, Stage, Update};
use rhocast_algebra::index::{by_position, indices};
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Index};

use super::Program;
use super::tasks::{Segment, Task, Uses};

impl Program<'_> {
    /// Rewrites each such loop among some tasks. `uses` are those of the whole program.
    pub(super) fn alternating(&mut self, tasks: Vec<Task>, uses: &Uses) -> Vec<Task> {
        let one = |task: Task| {
            let Task::Loop(time, body) = task else { return vec![task] };
            let body = self.alternating(body, uses);
            self.alternate(&time, &body, uses).unwrap_or_else(|| vec![Task::Loop(time, body)])
        };
        tasks.into_iter().flat_map(one).collect()
    }

    fn alternate(&mut self, time: &FoldAxis, body: &[Task], uses: &Uses) -> Option<Vec<Task>> {
        let trips = length(time, &self.dnf.vars);
        (trips >= 2 && !body.iter().any(|task| matches!(task, Task::Exit(_)))).then_some(())?;
        let copies: Vec<(usize, Stage)> = (1..body.len())
            .filter_map(|at| Some((at, self.copy_back(body, at, uses)?.clone())))
            .collect();
        (!copies.is_empty()).then_some(())?;

        let (mut before, mut after, mut halves) =
            (Vec::new(), Vec::new(), [body.to_vec(), body.to_vec()]);
        for (at, copy) in copies.into_iter().rev() {
            let (array, old) = (copy.out, &self.dnf[copy.out]);
            self.reasons.add(
                &old.name,
                "double buffering",
                "steps alternate between it and a second buffer, with no copy",
                "nothing else in a step writes it",
            );
            let twin = self.variable(array, "twin", old.shape.clone());
            before.extend(self.border(&copy, twin));
            let value = Expr::Read(Read { array: twin, ..copy.target() });
            after.push(Task::alone(Stage { value, ..copy.clone() }));
            for (half, [from, to]) in halves.iter_mut().zip([[array, twin], [twin, array]]) {
                half.remove(at);
                let (earlier, later) = half.split_at_mut(at);
                for (tasks, now) in [(&mut *earlier, from), (later, to)] {
                    Task::edit_stages(tasks, &mut |stage| {
                        stage.rename_arrays(&|id| if id == array { now } else { id })
                    });
                }
                let Task::Segment(Segment { stages, .. }) = &mut earlier[at - 1] else {
                    unreachable!("it is the copy's source")
                };
                let new = stages.last_mut()?;
                let mut placed = copy.clone();
                placed.map_indices(&mut |index| {
                    index.substitute(&by_position(&copy.axes, &indices(&new.axes)))
                });
                (new.out, new.update) = (to, placed.update);
            }
        }

        let (pair, last) =
            (self.counter(time.var, "_pair", trips / 2), self.dnf.vars[time.var].max);
        let count = (time.stop.clone() - &time.start).greater(0);
        let at_step = |mut tasks: Vec<Task>, step: Index| {
            let step = step.lesser(last).simplify(&self.dnf.vars);
            Task::map_indices(&mut tasks, &mut |index| index.with(time.var, &step));
            tasks
        };
        let odd = [at_step(halves[0].clone(), time.stop.clone() - 1), after].concat();
        let first = time.start.clone() + Index::from(pair) * 2;
        let both = halves
            .into_iter()
            .zip(0..)
            .flat_map(|(half, step): (_, i64)| at_step(half, first.clone() + step))
            .collect();
        let stop = count.div_floor(2).simplify(&self.dnf.vars);
        before.push(Task::Loop(FoldAxis { var: pair, start: 0.into(), stop }, both));
        let is_odd = (count.modulo(2) - 1).simplify(&self.dnf.vars);
        before.extend((is_odd != (-1).into()).then(|| Task::If(vec![is_odd], [odd, Vec::new()])));
        Some(before)
    }

    /// The stage at `at`, if it only copies what the task before it has stored, to the same large slice in
    /// every step, and nothing else in a step writes that array.
    fn copy_back<'t>(&self, body: &'t [Task], at: usize, uses: &Uses) -> Option<&'t Stage> {
        let [Task::Segment(source), Task::Segment(Segment { stages, .. })] = &body[at - 1..=at]
        else {
            return None;
        };
        let ([copy], new, dnf) = (&stages[..], source.last(), &self.dnf) else { return None };
        let is_whole = |stage: &Stage| {
            let lengths = stage.update.iter().flat_map(|it| &it.lengths).map(Index::as_constant);
            lengths.eq(dnf[new.out].shape.iter().map(|extent| Some(*extent)))
        };
        let only_copies = copy.value
            == Expr::Read(Read { array: new.out, subscripts: indices(&copy.axes) })
            && new.target().subscripts == indices(&new.axes)
            && is_whole(new)
            && is_whole(copy)
            && dnf[new.out].role == Role::Variable
            && dnf[new.out].dtype == dnf[copy.out].dtype
            && uses[&new.out] == 2;
        let is_alone = || {
            !self.loaded.contains(&copy.out)
                && Task::stages(body).iter().filter(|stage| stage.out == copy.out).count() == 1
        };
        let is_large = dnf.written(copy) > (dnf[copy.out].elements() / 2).max(1);
        (only_copies && is_large && slice(copy).is_some() && is_alone()).then_some(copy)
    }

    /// Gives the twin the elements that lie outside a copy's slice.
    fn border(&mut self, copy: &Stage, twin: ArrayId) -> Vec<Task> {
        let (shape, mut tasks) = (self.dnf[twin].shape.clone(), Vec::new());
        for (at, (first, count)) in slice(copy).into_iter().flatten().enumerate() {
            for (start, stop) in [(0, first), (first + count, shape[at])]
                .into_iter()
                .filter(|(start, stop)| start < stop)
            {
                let mut lengths = shape.clone();
                lengths[at] = stop - start;
                let axes: Vec<_> =
                    lengths.iter().map(|length| self.dnf.vars.add("i", 0, length - 1)).collect();
                let mut subscripts = indices(&axes);
                subscripts[at] = subscripts[at].clone() + start;
                let value = Expr::Read(Read { array: copy.out, subscripts: subscripts.clone() });
                let update = Some(Update {
                    subscripts,
                    lengths: lengths.into_iter().map(Index::from).collect(),
                });
                tasks.push(Task::alone(Stage { update, ..Stage::new(twin, axes, None, value) }));
            }
        }
        tasks
    }
}

/// The first subscript and the length in each dimension, if an update always writes the same box.
fn slice(stage: &Stage) -> Option<Vec<(i64, i64)>> {
    let (update, mut axes) = (stage.update.as_ref()?, 0);
    let one = |subscript: &Index| {
        if let Some(only) = subscript.as_constant() {
            return Some((only, 1));
        }
        axes += 1;
        (subscript.clone() - *stage.axes.get(axes - 1)?)
            .as_constant()
            .zip(update.lengths[axes - 1].as_constant())
    };
    update.subscripts.iter().map(one).collect()
}
