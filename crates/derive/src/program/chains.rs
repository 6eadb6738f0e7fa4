//! Loops of single elements, each of which waits for the one before. They have no lanes, but a core can
//! work on several such chains at once if their iterations are interleaved.

use rhocast_algebra::dnf::{FoldAxis, Read};
use rhocast_algebra::{Index, Var};

use super::Program;
use super::tasks::Task;

/// The rows of a skewed nest. A step is taken to have this many times more latency than work.
const ROWS: i64 = 4;
/// A loop is joined only with one that is at most so many tasks further on.
const NEAREST: usize = 16;

fn is_scalar(body: &[Task]) -> bool {
    Task::only_segments(body).is_some()
        && Task::stages(body).iter().all(|stage| stage.axes.is_empty() && stage.fold.is_none())
}

/// Whether the order of two runs of tasks matters.
fn depends(a: &[Task], b: &[Task]) -> bool {
    [(a, b), (b, a)].into_iter().any(|(a, b)| {
        let uses = Task::uses(b);
        Task::written(a).iter().any(|array| uses.contains_key(array))
    })
}

impl Program<'_> {
    /// Joins such loops where they have one range and do not depend on each other.
    pub(super) fn join_chains(&mut self, mut tasks: Vec<Task>) -> Vec<Task> {
        let mut at = 0;
        while at < tasks.len() {
            if self.join_with_later(&mut tasks, at).is_none() {
                at += 1;
            }
        }
        tasks
    }

    fn join_with_later(&mut self, tasks: &mut Vec<Task>, at: usize) -> Option<()> {
        let Task::Loop(axis, body) = &tasks[at] else { return None };
        (is_scalar(body) && !axis.start.is_data() && !axis.stop.is_data()).then_some(())?;
        // What stands between them goes after the joined loop if it must, and else before it.
        let (mut before, mut after) = (Vec::new(), vec![tasks[at].clone()]);
        for (end, task) in tasks.iter().enumerate().skip(at + 1).take(NEAREST) {
            let own = std::slice::from_ref(task);
            (!matches!(task, Task::Exit(_))
                && self.dnf.status.is_none_or(|status| !Task::written(own).contains(&status)))
            .then_some(())?;
            match task {
                _ if depends(&after, own) => after.push(task.clone()),
                Task::Loop(other, more)
                    if (&other.start, &other.stop) == (&axis.start, &axis.stop)
                        && is_scalar(more) =>
                {
                    let mut more = more.clone();
                    Task::map_indices(&mut more, &mut |index| {
                        index.with(other.var, &axis.var.into())
                    });
                    after[0] = Task::Loop(axis.clone(), [body.clone(), more].concat());
                    self.reasons.add(
                        &self.subject(&after[..1]),
                        "joined loops",
                        "their iterations are interleaved in one loop",
                        "neither depends on the other, and each waits for its own last step",
                    );
                    tasks.splice(at..=end, [before, after].concat());
                    return Some(());
                }
                _ => before.push(task.clone()),
            }
        }
        None
    }

    /// Skews a nest of two loops whose elements depend only on neighbours, as in a dynamic program: several
    /// rows advance together, each a little behind the one above it.
    pub(super) fn skew_rows(&mut self, rows: &FoldAxis, body: &[Task]) -> Option<Vec<Task>> {
        let [Task::Loop(columns, cell)] = body else { return None };
        let (height, width) = (
            (rows.stop.clone() - &rows.start).as_constant()?,
            (columns.stop.clone() - &columns.start).as_constant()?,
        );
        (is_scalar(cell) && !columns.depends_on(rows.var) && !Task::loads_its_own(body))
            .then_some(())?;
        let lag = lag(cell, [rows.var, columns.var])?;
        let ramp = lag.checked_mul(ROWS - 1)?;
        (height >= ROWS && width / 4 >= ramp.max(1)).then_some(())?;
        self.reasons.add(
            &self.subject(body),
            "skewed rows",
            format!(
                "{ROWS} of {} advance together, each {lag} behind the last",
                self.dnf.vars[rows.var].name
            ),
            "each element waits for its neighbours, so one row leaves the core idle",
        );

        let (band, row, time) = (
            self.counter(rows.var, "_band", height / ROWS),
            self.counter(rows.var, "_row", ROWS),
            self.counter(columns.var, "", width - ramp),
        );
        let at = |own: Index, column: Index| {
            let (mut cell, row) =
                (cell.clone(), rows.start.clone() + Index::from(band) * ROWS + own);
            Task::map_indices(&mut cell, &mut |index| {
                index.with(rows.var, &row).with(columns.var, &column)
            });
            cell
        };
        let counted = |var, count: i64, body| {
            Task::Loop(FoldAxis { var, start: 0.into(), stop: count.into() }, body)
        };
        let edge = |start, stop| {
            counted(
                row,
                ROWS,
                vec![Task::Loop(
                    FoldAxis { var: columns.var, start, stop },
                    at(row.into(), columns.var.into()),
                )],
            )
        };
        let (ahead, behind) = (columns.start.clone() + ramp, Index::from(row) * lag);
        let together =
            (0..ROWS).flat_map(|own| at(own.into(), ahead.clone() + time - own * lag)).collect();
        let each = vec![
            edge(columns.start.clone(), ahead.clone() - &behind),
            counted(time, width - ramp, together),
            edge(columns.stop.clone() - behind, columns.stop.clone()),
        ];
        let rest = FoldAxis { start: rows.start.clone() + height / ROWS * ROWS, ..rows.clone() };
        Some(
            [counted(band, height / ROWS, each)]
                .into_iter()
                .chain((height % ROWS > 0).then(|| Task::Loop(rest, body.to_vec())))
                .collect(),
        )
    }
}

/// How far a row must stay behind the one above it, so that whatever the two share is a step old.
fn lag(cell: &[Task], counters: [Var; 2]) -> Option<i64> {
    let (stages, mut lag) = (Task::stages(cell), 0);
    for written in stages.iter().filter(|stage| stage.update.is_some()).map(|stage| stage.target())
    {
        let [row, column] = counters.map(|var| {
            written.subscripts.iter().position(|it| {
                it.stride(var) == Some(1)
                    && it.vars().iter().filter(|own| counters.contains(own)).count() == 1
            })
        });
        let (row, column) = (row?, column?);
        let touched = stages
            .iter()
            .flat_map(|stage| stage.reads().into_iter().cloned().chain([stage.target()]));
        for Read { subscripts, .. } in touched.filter(|read| read.array == written.array) {
            let [down, across] = [row, column]
                .map(|at| (written.subscripts[at].clone() - &subscripts[at]).as_constant());
            let (down, across) = (down?, across?);
            if down != 0 {
                lag = lag.max((down.abs() - across * down.signum()).div_euclid(down.abs()));
            }
        }
    }
    Some(lag)
}
