//! A scan along the rows of an array has its lanes across them, and would take each element from a line
//! of its own. So a block of rows is transposed into scratch first, and back afterwards.

use rhocast_algebra::dnf::{ArrayId, Read, Role, Stage, Update};
use rhocast_algebra::index::{indices, product};
use rhocast_algebra::program::Carried;
use rhocast_algebra::{DType, Expr, Index};

use super::{Program, Task, Uses};

/// An array, and for each carried axis its dimension and its first subscript.
pub(super) type Across = (ArrayId, Vec<(usize, i64)>);

impl Program<'_> {
    /// The arrays of which a scan of so many steps takes one element of each row at a time.
    pub(super) fn across(&self, tasks: &[Task], axes: &[Carried], steps: i64) -> Vec<Across> {
        let stages = Task::stages(tasks);
        let one = |id: ArrayId| {
            let (array, mut found) = (&self.dnf[id], Vec::new());
            let is_plain = array.role != Role::Temporary
                && array.dtype != DType::I4
                && !array.declared.is_complex();
            (is_plain && !self.loaded.contains(&id)).then_some(())?;
            for (at, stage) in stages.iter().enumerate() {
                let own = axes.iter().map(|axis| axis.axes[at]);
                let others: Vec<_> = stage
                    .all_axes()
                    .filter(|var| !own.clone().any(|it| it == Some(*var)))
                    .collect();
                for read in stage
                    .reads()
                    .into_iter()
                    .chain([&stage.target()])
                    .filter(|read| read.array == id)
                {
                    let place = |var: Option<_>| {
                        let mut using = read
                            .subscripts
                            .iter()
                            .enumerate()
                            .filter(|(_, it)| var.is_some_and(|var| it.uses(var)));
                        let (at, subscript) = using.next().filter(|_| using.next().is_none())?;
                        Some((at, (subscript.clone() - var?).as_constant()?))
                    };
                    let is_single =
                        !read.subscripts.iter().any(|it| others.iter().any(|var| it.uses(*var)));
                    found.push((own.clone().map(place).collect::<Option<Vec<_>>>()?, is_single));
                }
            }
            let (places, _) = found.first()?.clone();
            let row = product(
                (0..array.shape.len())
                    .filter(|at| places.iter().all(|(own, _)| own != at))
                    .map(|at| array.shape[at]),
            );
            let is_inside = places
                .iter()
                .zip(axes)
                .all(|((at, first), axis)| *first >= 0 && first + axis.extent <= array.shape[*at]);
            let pays = places.iter().all(|(at, _)| at + 1 < array.shape.len())
                && (self.target.lanes..=2 * steps).contains(&row);
            (is_inside
                && pays
                && found.iter().all(|(own, _)| *own == places)
                && found.iter().any(|(_, is_single)| *is_single))
            .then_some((id, places))
        };
        Task::uses(tasks).into_keys().filter_map(one).collect()
    }

    /// Lets a scan work on a copy of an array, which it returns.
    pub(super) fn stage(
        &mut self,
        (array, places): &Across,
        (tasks, axes): (&mut Vec<Task>, &mut [Carried]),
        uses: Option<&Uses>,
    ) -> ArrayId {
        let old = self.dnf[*array].clone();
        let is_new = old.role == Role::Output
            && uses.is_some_and(|all| all[array] == Task::uses(tasks)[array]);
        let is_written = Task::written(tasks).contains(array);
        let copy = self.variable(*array, "rows", old.shape.clone());
        Task::edit_stages(tasks, &mut |stage| {
            stage.rename_arrays(&|id| if id == *array { copy } else { id })
        });
        self.reasons.add(
            &old.name,
            "staging",
            "a block of its rows is transposed for the scan",
            "the lanes lie across its rows",
        );

        let mut lengths = old.shape;
        places.iter().zip(&*axes).for_each(|((at, _), axis)| lengths[*at] = axis.extent);
        let own: Vec<_> =
            lengths.iter().map(|length| self.dnf.vars.add("i", 0, length - 1)).collect();
        let mut subscripts = indices(&own);
        places.iter().for_each(|(at, first)| subscripts[*at] = subscripts[*at].clone() + *first);
        let update = Some(Update {
            subscripts: subscripts.clone(),
            lengths: lengths.into_iter().map(Index::from).collect(),
        });
        let moving = |array, to| {
            Task::alone(Stage {
                update: update.clone(),
                ..Stage::new(
                    to,
                    own.clone(),
                    None,
                    Expr::Read(Read { array, subscripts: subscripts.clone() }),
                )
            })
        };
        for (axis, place) in axes.iter_mut().zip(places) {
            axis.dimensions.insert(copy, *place);
            axis.axes.splice(..0, (!is_new).then_some(Some(own[place.0])));
            axis.axes.extend(is_written.then_some(Some(own[place.0])));
        }
        tasks.splice(..0, (!is_new).then(|| moving(*array, copy)));
        tasks.extend(is_written.then(|| moving(copy, *array)));

        copy
    }
}
