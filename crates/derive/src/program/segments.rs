//! Cuts a program into segments. A temporary moves down to the stage that needs it, where the rules
//! can fuse the two. One that cannot is stored, and so is whatever an update would overwrite too soon.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Kind, Read, Role, Stage, Update};
use rhocast_algebra::index::{by_position, indices, product};
use rhocast_algebra::program::Item;
use rhocast_algebra::{Expr, Index, Var};

use super::{Program, Segment, Task};
use crate::plan::certain_reads;
use crate::target::operations;

/// An operand is copied before an update, in place of its whole right side, if it is this many times
/// smaller than that.
const SMALLER: i64 = 4;

pub(crate) fn is_ragged(stage: &Stage) -> bool {
    stage.fold.as_ref().is_some_and(|fold| fold.order.kind == Kind::Ragged)
}

impl<T> Program<'_, T> {
    pub fn segments(&mut self) -> Vec<Task> {
        let mut served = self.place_temporaries();
        let mut at = 0;
        self.tasks(self.dnf.items(), &mut at, &mut served)
    }

    /// Turns a definition into an update of its whole array.
    fn store(&mut self, at: usize) {
        let stage = &mut self.dnf.stages[at];
        let array = &mut self.dnf.arrays[stage.out.0 as usize];
        if array.role == Role::Temporary {
            array.role = Role::Variable;
        }
        let lengths = array.shape.iter().map(|extent| Index::from(*extent)).collect();
        stage.update.get_or_insert(Update { subscripts: indices(&stage.axes), lengths });
    }

    /// For the last stage of each segment, all the stages of that segment, last first.
    fn place_temporaries(&mut self) -> BTreeMap<usize, Vec<Stage>> {
        let mut users: BTreeMap<ArrayId, BTreeSet<usize>> = BTreeMap::new();
        let mut writes: BTreeMap<ArrayId, BTreeSet<usize>> = BTreeMap::new();
        let (mut served, mut definitions) = (BTreeMap::<usize, Vec<Stage>>::new(), None);
        for at in (0..self.dnf.stages.len()).rev() {
            let out = self.dnf.stages[at].out;
            let mut own = users.remove(&out).filter(|_| self.is_temporary(out)).unwrap_or_default();
            if is_ragged(&self.dnf.stages[at])
                || (self.is_temporary(out) && !self.can_move(at, &own, &writes))
            {
                self.store(at);
            }
            let stage = &self.dnf.stages[at];
            if stage.update.is_some() {
                writes.entry(out).or_default().insert(at);
                (own, definitions) = (BTreeSet::from([at]), None);
            } else if !self.is_temporary(out) {
                own = BTreeSet::from([*definitions.get_or_insert(at)]);
            }
            own.iter().for_each(|last| served.entry(*last).or_default().push(stage.clone()));
            stage.reads().iter().for_each(|read| users.entry(read.array).or_default().extend(&own));
        }
        served
    }

    /// Whether a temporary can be computed with the stages at `users`, and give the same values there.
    fn can_move(
        &self,
        at: usize,
        users: &BTreeSet<usize>,
        writes: &BTreeMap<ArrayId, BTreeSet<usize>>,
    ) -> bool {
        let (dnf, stage) = (&self.dnf, &self.dnf.stages[at]);
        let only_selects = stage.fold.is_none() && operations(&stage.value) == 0;
        let suits = |last: &usize| {
            let user = &dnf.stages[*last];
            let is_written = |array: &ArrayId| {
                writes.get(array).is_some_and(|all| all.range(at..*last).next().is_some())
            };
            let clashes = |read: &&Read| {
                user.update.is_some()
                    && read.array == user.out
                    && dnf.written(user) > 1
                    && dnf.may_overlap(user, stage, read)
            };
            user.within == stage.within
                && !is_ragged(user)
                && !stage.sources().iter().any(is_written)
                && !stage.reads().iter().any(clashes)
        };
        (users.len() == 1 || only_selects) && users.iter().all(suits)
    }

    fn tasks(
        &mut self,
        items: Vec<Item>,
        at: &mut usize,
        served: &mut BTreeMap<usize, Vec<Stage>>,
    ) -> Vec<Task> {
        let mut tasks = Vec::new();
        for item in items {
            match item {
                Item::Exit(test) => tasks.push(Task::Exit(test)),
                Item::Loop(axis, body) => {
                    tasks.push(Task::Loop(axis, self.tasks(body, at, served)))
                }
                Item::Stage(_) => {
                    let own = served
                        .remove(at)
                        .map(|stages| self.without_hazards(stages.into_iter().rev().collect()));
                    tasks.extend(
                        own.into_iter()
                            .flatten()
                            .map(|stages| Task::Segment(Segment { stages, is_resident: false })),
                    );
                    *at += 1;
                }
            }
        }
        tasks
    }

    /// The segments for some stages, of which the last may read other elements than it writes.
    fn without_hazards(&mut self, mut stages: Vec<Stage>) -> Vec<Vec<Stage>> {
        let Some(mut last) = stages.pop() else { return Vec::new() };
        let (target, elements) = (last.target(), self.dnf.written(&last));
        let mut hazards: Vec<Read> = Vec::new();
        for read in last
            .reads()
            .into_iter()
            .filter(|read| last.update.is_some() && elements > 1 && read.array == last.out)
        {
            if *read != target
                && !hazards.contains(read)
                && self.dnf.may_overlap(&last, &last, read)
            {
                hazards.push(read.clone());
            }
        }
        let axes_of = |read: &Read| -> Vec<Var> {
            last.axes
                .iter()
                .copied()
                .filter(|var| read.subscripts.iter().any(|it| it.uses(*var)))
                .collect()
        };
        let is_small = |read: &Read| {
            let in_fold = last.fold.iter().any(|fold| fold.step.reads().contains(&read));
            !in_fold
                && certain_reads(&last.value).contains(&read)
                && product(self.dnf.vars.extents(&axes_of(read))) <= elements / SMALLER
        };
        let (name, mut before) = (self.dnf[last.out].name.clone(), Vec::new());
        if hazards.iter().all(is_small) {
            for (read, axes) in hazards.iter().map(|read| (read, axes_of(read))).collect::<Vec<_>>()
            {
                let (copy, element) = self.aside(
                    &last,
                    &axes,
                    Stage { fold: None, value: Expr::Read(read.clone()), ..last.clone() },
                    "old",
                );
                last.value.edit_reads(&mut |own| {
                    if own == read {
                        *own = element.clone();
                    }
                });
                before.push(vec![copy]);
                self.reasons.add(
                    &name,
                    "old values",
                    "an operand is copied before the update",
                    "the update overwrites it",
                );
            }
        } else {
            let (new, element) = self.aside(&last, &last.axes, last.clone(), "new");
            before.push(std::mem::take(&mut stages).into_iter().chain([new]).collect());
            (last.fold, last.value) = (None, Expr::Read(element));
            self.reasons.add(
                &name,
                "old values",
                "the new values are stored aside, and then copied",
                "the right side reads other elements that the update overwrites",
            );
        }
        stages.push(last);
        before.into_iter().chain([stages]).collect()
    }

    /// `stage` as an update of a new variable over some axes of `update`, and the element of that.
    pub(super) fn aside(
        &mut self,
        update: &Stage,
        axes: &[Var],
        mut stage: Stage,
        suffix: &str,
    ) -> (Stage, Read) {
        let shape = self.dnf.vars.extents(axes);
        let out = self.variable(update.out, suffix, shape.clone());
        let lengths = update
            .update
            .iter()
            .flat_map(|it| &it.lengths)
            .zip(&update.axes)
            .filter(|(_, var)| axes.contains(var));
        stage.update = Some(Update {
            subscripts: indices(axes),
            lengths: lengths.map(|(length, _)| length.clone()).collect(),
        });
        let own: Vec<Var> =
            axes.iter().zip(shape).map(|(var, extent)| self.counter(*var, "", extent)).collect();
        stage.map_indices(&mut |index| index.substitute(&by_position(axes, &indices(&own))));
        (Stage { out, axes: own, ..stage }, Read { array: out, subscripts: indices(axes) })
    }
}
