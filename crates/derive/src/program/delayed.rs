//! Factorizations, whose step `k` finishes row and column `k` and changes what lies beyond them. A panel
//! of steps is first taken only where the next steps look. The rest of the matrix then catches up while
//! each part of it is near, and every element still goes through the same operations in the same order.

use rhocast_algebra::dnf::{FoldAxis, Read, Stage, Update};
use rhocast_algebra::index::Side;
use rhocast_algebra::{Expr, Index, Var};

use super::Program;
use super::tasks::{Axes, Segment, Task};
use crate::plan::certain_reads;
use crate::target::ceil_div;

/// The steps of a panel of rows. More would save less than a sixteenth of the traffic.
const STEPS: i64 = 16;

/// One dimension of an update that runs from just past the step to a fixed end.
struct Trailing {
    axes: Axes,
    first: Index,
    end: i64,
}

impl Trailing {
    fn of(segment: &Segment, dimension: usize, step: Var) -> Option<Trailing> {
        let (last, update) = (segment.last(), segment.last().update.as_ref()?);
        let subscript = update.subscripts.get(dimension)?;
        let at = last.axes.iter().position(|axis| subscript.uses(*axis))?;
        let first = subscript.clone() - last.axes[at];
        let end = (first.clone() + &update.lengths[at]).as_constant()?;
        (first == Index::from(step) + 1).then_some(Trailing {
            axes: segment.axes_with(last.axes[at])?,
            first,
            end,
        })
    }
}

impl Program<'_> {
    /// The loop in panels, if that is sound and its arrays outgrow the first cache.
    pub(super) fn by_panels(&mut self, steps: &FoldAxis, body: &[Task]) -> Option<Vec<Task>> {
        let (segments, written) = (Task::only_segments(body)?, Task::written(body));
        let range = steps.start.as_constant().zip(steps.stop.as_constant())?;
        let largest = written.iter().map(|array| self.dnf[*array].bytes()).max()?;
        (largest > self.target.first_cache().size && !Task::loads_its_own(body)).then_some(())?;
        self.delay_updates(steps.var, range, &segments)
            .or_else(|| self.delay_rows(steps.var, range, &segments))
    }

    /// A last update with no fold takes a whole panel's steps in one pass.
    fn delay_updates(
        &mut self,
        step: Var,
        range: (i64, i64),
        segments: &[&Segment],
    ) -> Option<Vec<Task>> {
        let (&trailing, others) = segments.split_last()?;
        let [update @ Stage { fold: None, .. }] = &trailing.stages[..] else { return None };
        let (own, width) = (update.target(), self.target.shape.registers / 2);
        let [rows, columns] = [0, 1].map(|dimension| Trailing::of(trailing, dimension, step));
        let (rows, columns) = (rows?, columns?);
        let all = || segments.iter().flat_map(|segment| &segment.stages);
        let writers = |array| all().filter(move |stage| stage.out == array);
        // The other segments stay on the finished edges, and no later step changes what the update reads.
        let on_edge = |stage: &Stage, read: &Read| {
            read.array != own.array
                || read.subscripts[..2].iter().any(|it| self.is_ordered(stage, it, &step.into()))
        };
        let is_kept = |read: &Read| {
            writers(read.array).next().is_none()
                || (0..read.subscripts.len()).any(|at| {
                    read.subscripts[at] == step.into()
                        && (read.array != own.array || at < 2)
                        && writers(read.array).all(|stage| {
                            self.is_ordered(stage, &step.into(), &stage.target().subscripts[at])
                        })
                })
        };
        let is_sound = others.iter().flat_map(|segment| &segment.stages).all(|stage| {
            stage.reads().into_iter().chain([&stage.target()]).all(|read| on_edge(stage, read))
        }) && update.reads().into_iter().all(|read| *read == own || is_kept(read))
            && own.subscripts[2..]
                .iter()
                .chain(&update.update.as_ref()?.lengths[2..])
                .all(|it| !it.uses(step));
        let is_exact =
            self.dnf[own.array].dtype == self.dnf[own.array].dtype.held_as(self.dnf.compute);
        let panels = (range.1 - range.0) / width.max(1);
        (is_sound && is_exact && width > 1 && panels > 1).then_some(())?;

        let panel = self.counter(step, "_panel", panels);
        let (from, past) =
            (Index::from(panel) * width + range.0, Index::from(panel) * width + range.0 + width);
        let size = (self.target.l1 / 2 / width).max(self.target.lanes).min(columns.end);
        let block = self.counter(step, "_block", ceil_div(columns.end, size));
        let left = past.clone() + Index::from(block) * size;
        let beyond = self.within(trailing, &rows, [past.clone(), rows.end.into()], rows.end);
        let columns_beyond = Trailing::of(&beyond, 1, step)?;
        let late = self.within(&beyond, &columns_beyond, [left.clone(), left + size], size);
        let jammed = self.jam(late.last(), step, (&from, width))?;
        let mut early: Vec<Task> = others.iter().map(|it| Task::Segment((*it).clone())).collect();
        early.push(Task::Segment(self.within(
            trailing,
            &rows,
            [rows.first.clone(), past.clone()],
            width,
        )));
        early.push(Task::Segment(self.within(
            &beyond,
            &columns_beyond,
            [columns.first, past.clone()],
            width,
        )));
        let decision = format!(
            "what lies beyond a panel takes its {width} steps in one pass, {size} columns at a time"
        );
        let because = format!(
            "no step of a panel reads that part; a factor for each step takes half of \
             vector.registers, {}, and their rows half of cache.L1.size",
            self.target.shape.registers
        );
        self.reasons.add(&self.dnf[own.array].name, "delayed updates", decision, because);
        let stop = (Index::from(columns.end) - &past).div_ceil(size).simplify(&self.dnf.vars);
        let each = vec![
            Task::Loop(FoldAxis { var: step, start: from, stop: past }, early),
            Task::Loop(FoldAxis { var: block, start: 0.into(), stop }, jammed),
        ];
        Some(in_panels((panel, panels, each), (step, range.0 + panels * width, range.1), segments))
    }

    /// An update whose old element goes through so many steps. Before it, the operands that lie in the
    /// same array are copied: they are then aligned, and no store can be taken to change them.
    fn jam(
        &mut self,
        update: &Stage,
        step: Var,
        (from, count): (&Index, i64),
    ) -> Option<Vec<Task>> {
        let mut stage = update.clone();
        stage.map_indices(&mut |index| index.simplify(&self.dnf.vars));
        let own = stage.target();
        let (inside, mut term) = match stage.value.clone() {
            Expr::Guard(all, arms)
                if arms[1] == Expr::Read(own.clone()) && all.iter().all(|it| !it.uses(step)) =>
            {
                (all, arms[0].clone())
            }
            value => (Vec::new(), value),
        };
        (term.reads().into_iter().filter(|read| **read == own).count() == 1).then_some(())?;
        let (within, mut tasks) = (self.counter(step, "", count), Vec::new());
        term = term.substitute(&|var| (var == step).then(|| from.clone() + within), &self.dnf.vars);
        let mut operands: Vec<Read> = term
            .reads()
            .into_iter()
            .filter(|read| read.array == own.array && **read != own)
            .cloned()
            .collect();
        operands.dedup();
        for read in operands {
            let mut axes: Vec<Var> = stage
                .axes
                .iter()
                .copied()
                .filter(|var| read.subscripts.iter().any(|it| it.uses(*var)))
                .collect();
            axes.insert(if axes.last() == stage.axes.last() { 0 } else { axes.len() }, within);
            // A guard may have kept the read inside its array.
            let mut safe = read.clone();
            if !inside.is_empty() || !certain_reads(&term).contains(&&read) {
                safe.subscripts
                    .iter_mut()
                    .zip(&self.dnf[own.array].shape)
                    .for_each(|(it, extent)| *it = it.clone().greater(0).lesser(extent - 1));
            }
            let length = |var: &Var| {
                stage
                    .axes
                    .iter()
                    .position(|own| own == var)
                    .zip(stage.update.as_ref())
                    .map_or(count.into(), |(at, it)| it.lengths[at].clone())
            };
            let update =
                Some(Update { subscripts: Vec::new(), lengths: axes.iter().map(length).collect() });
            let source =
                Stage { update, ..Stage::new(own.array, axes.clone(), None, Expr::Read(safe)) };
            let (copy, element) = self.aside(&source, &axes, source.clone(), "panel");
            term.edit_reads(&mut |it| {
                if *it == read {
                    *it = element.clone();
                }
            });
            tasks.push(Task::alone(copy));
        }
        let value = (0..count).fold(Expr::Read(own.clone()), |old, at| {
            let term = term.substitute(&|var| (var == within).then(|| at.into()), &self.dnf.vars);
            term.map_reads(&mut |read| {
                if *read == own { old.clone() } else { Expr::Read(read.clone()) }
            })
        });
        stage.value =
            if inside.is_empty() { value } else { Expr::guard(inside, value, Expr::Read(own)) };
        tasks.push(Task::alone(stage));
        Some(tasks)
    }

    /// Rows that read only themselves and finished rows take a whole panel's steps, a few rows at a time.
    fn delay_rows(
        &mut self,
        step: Var,
        range: (i64, i64),
        segments: &[&Segment],
    ) -> Option<Vec<Task>> {
        let rows: Vec<Option<Trailing>> =
            segments.iter().map(|segment| Trailing::of(segment, 0, step)).collect();
        let (first, end) =
            (rows.iter().position(Option::is_some)?, rows.iter().flatten().map(|it| it.end).max()?);
        let is_written =
            |read: &&Read| segments.iter().any(|segment| segment.last().out == read.array);
        for (at, (segment, rows)) in segments.iter().zip(&rows).enumerate() {
            (rows.is_some()
                || (at < first
                    && segment.last().target().subscripts.first() == Some(&step.into())))
            .then_some(())?;
            for (number, stage) in segment.stages.iter().enumerate() {
                let own = rows.as_ref().and_then(|it| Some(it.first.clone() + it.axes[number]?));
                let is_near = |row: &Index| {
                    Some(row) == own.as_ref() || self.is_ordered(stage, row, &step.into())
                };
                stage
                    .reads()
                    .into_iter()
                    .filter(is_written)
                    .all(|read| is_near(&read.subscripts[0]))
                    .then_some(())?;
            }
        }
        let array = &self.dnf[segments[first].last().out];
        let (row, panels) = (array.bytes() / array.shape[0], (range.1 - range.0) / STEPS);
        (panels > 1
            && array.shape.len() > 1
            && array.bytes() > self.target.l2 * self.target.element)
            .then_some(())?;

        // A tile of folds with strands has three rows.
        let size = (self.target.first_cache().size / row / 3).clamp(1, 8) * 3;
        let tasks: Vec<Task> = segments.iter().map(|it| Task::Segment((*it).clone())).collect();
        let workers = self
            .workers_for(&tasks, self.cycles(&tasks) * STEPS as f64 / 2.0)?
            .min(ceil_div(end, size));
        self.reasons.add(
            &self.subject(&tasks),
            "delayed rows",
            format!(
                "{size} rows at a time take a panel's {STEPS} steps, on {}",
                rhocast_text::count(workers as usize, "worker")
            ),
            "a row reads only itself and finished rows; so many stay in the first cache",
        );
        let (panel, trip) = (
            self.counter(step, "_panel", panels),
            self.counter(step, "_rows", ceil_div(end, size * workers)),
        );
        let (from, worker) =
            (Index::from(panel) * STEPS + range.0, self.dnf.vars.add("worker", 0, workers - 1));
        let steps = FoldAxis { var: step, start: from.clone(), stop: from + STEPS };
        let top = steps.stop.clone() + (Index::from(trip) * workers + worker) * size;
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for (segment, rows) in segments.iter().zip(&rows) {
            let Some(rows) = rows else {
                early.push(Task::Segment((*segment).clone()));
                continue;
            };
            early.push(Task::Segment(self.within(
                segment,
                rows,
                [rows.first.clone(), steps.stop.clone()],
                STEPS,
            )));
            late.push(Task::Segment(Segment {
                is_resident: true,
                ..self.within(segment, rows, [top.clone(), top.clone() + size], size)
            }));
        }
        let stop = (Index::from(end) - top.with(trip, &0.into()))
            .div_ceil(size * workers)
            .simplify(&self.dnf.vars);
        let trips = Task::Loop(
            FoldAxis { var: trip, start: 0.into(), stop },
            vec![Task::Loop(steps.clone(), late)],
        );
        let each = vec![Task::Loop(steps, early), Task::Parallel(worker, vec![trips])];
        Some(in_panels((panel, panels, each), (step, range.0 + panels * STEPS, range.1), segments))
    }

    /// A segment for only the subscripts `low..high` of a dimension, which are `most` at most.
    fn within(
        &mut self,
        segment: &Segment,
        along: &Trailing,
        [low, high]: [Index; 2],
        most: i64,
    ) -> Segment {
        let (mut segment, vars) = (segment.clone(), &self.dnf.vars);
        let (start, length) =
            (low.clone() - &along.first, (high.lesser(along.end) - low).simplify(vars));
        let most = most.min(length.range(vars).1).max(1);
        self.restrict(&mut segment, &along.axes, (&start, &length), most);
        segment
    }

    /// Whether `low ≤ high` throughout a stage.
    fn is_ordered(&self, stage: &Stage, low: &Index, high: &Index) -> bool {
        let folded = stage.fold.iter().flat_map(|fold| &fold.axes).rev();
        let least = folded.fold(high.clone() - low, |gap, axis| {
            gap.bound(Side::Low, axis.var, &axis.start, &(axis.stop.clone() - 1))
        });
        least.range(&self.dnf.vars).0 >= 0
    }
}

/// The loop over whole panels, and then the steps that are left, as they were.
fn in_panels(
    (panel, panels, each): (Var, i64, Vec<Task>),
    (step, start, stop): (Var, i64, i64),
    segments: &[&Segment],
) -> Vec<Task> {
    let body = segments.iter().map(|it| Task::Segment((*it).clone())).collect();
    let rest = (start < stop)
        .then(|| Task::Loop(FoldAxis { var: step, start: start.into(), stop: stop.into() }, body));
    [Task::Loop(FoldAxis { var: panel, start: 0.into(), stop: panels.into() }, each)]
        .into_iter()
        .chain(rest)
        .collect()
}
