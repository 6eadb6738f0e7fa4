//! Array contraction: a variable that only one scan touches needs room for just one block of it.

use rhocast_algebra::Index;
use rhocast_algebra::dnf::{ArrayId, Role, Stage};
use rhocast_algebra::program::Carried;

use super::{Program, Task, Uses};

/// An axis of a scan, the size of its blocks, and the number of the present one.
pub(super) type Cut<'c> = (&'c Carried, i64, Index);

/// Lets `f` change the subscripts of each read and each update of an array.
pub(super) fn edit_subscripts(stages: &mut [Stage], array: ArrayId, f: &impl Fn(&mut Vec<Index>)) {
    for stage in stages {
        stage.exprs_mut().for_each(|expr| {
            expr.edit_reads(&mut |read| {
                if read.array == array {
                    f(&mut read.subscripts);
                }
            })
        });
        stage
            .update
            .iter_mut()
            .filter(|_| stage.out == array)
            .for_each(|update| f(&mut update.subscripts));
    }
}

impl Program<'_> {
    /// The variables that only some tasks touch, where `uses` are those of the whole program.
    pub(super) fn local_to(&self, tasks: &[Task], uses: &Uses) -> Vec<ArrayId> {
        let own = Task::uses(tasks);
        let is_local =
            |array: &ArrayId| self.dnf[*array].role == Role::Variable && own[array] == uses[array];
        Task::written(tasks).into_iter().filter(is_local).collect()
    }

    /// Gives each worker one block of a variable, whose subscripts count from the block's start already.
    /// With `is_across`, the axis of the lanes becomes its last.
    pub(super) fn contract(
        &mut self,
        array: ArrayId,
        cuts: &[Cut],
        is_across: bool,
        tasks: &mut [Task],
    ) {
        let own = &mut self.dnf.arrays[array.0 as usize];
        let dimensions =
            cuts.iter().filter_map(|(axis, size, _)| Some((axis.dimensions.get(&array)?.0, *size)));
        dimensions.clone().for_each(|(at, size)| own.shape[at] = size);
        if let Some((at, _)) = dimensions.clone().next_back().filter(|_| is_across) {
            own.shape[at..].rotate_left(1);
            Task::edit_segments(tasks, &mut |segment| {
                edit_subscripts(&mut segment.stages, array, &|all| all[at..].rotate_left(1))
            });
        }
        self.private.insert(array);
        self.reasons.add(
            &own.name,
            "contraction",
            format!("each worker keeps {:?} of it", own.shape),
            "nothing outside its scan touches it",
        );
    }
}
