//! Temporal blocking. Where each step reads only neighbours, a tile takes several steps while it is in
//! the cache. Each stage lags behind the one before it by the distance at which it depends on that, so
//! nothing is computed twice, and every element gets the bits that it would step by step.
//!
//! Workers take trapezoids, which shrink by the lag at both ends, and then the triangles between those.

use std::collections::BTreeSet;

use rhocast_algebra::dnf::{ArrayId, FoldAxis};
use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::{Index, Var};

use super::tasks::Axes;
use super::{Program, Segment, Task};
use crate::target::ceil_div;

/// The steps of a tile. More would save less than a thirtieth of the traffic from memory.
const STEPS: [i64; 4] = [32, 16, 8, FEWEST];
const FEWEST: i64 = 4;
/// The rows of a tile, which share their neighbours in L1.
const ROWS: i64 = 8;
/// Neighbours are at most so far away.
const FARTHEST: i64 = 16;

/// One dimension of all the arrays that a loop writes.
struct Dimension {
    /// For each segment: the axis of each of its stages if it has one, its first row, and its rows.
    rows: Vec<(Option<Axes>, i64, i64)>,
    /// The lag of each segment within a step, and that of a whole step.
    lags: Vec<i64>,
    step: i64,
    extent: i64,
}

impl Dimension {
    fn most_lag(&self, steps: i64) -> i64 {
        self.step * (steps - 1) + self.lags.iter().max().unwrap_or(&0)
    }
}

/// The rows `low..high` of a dimension, from a segment's lag. There are at most so many.
type Window<'w> = (&'w dyn Fn(Index) -> (Index, Index), i64);

impl Program<'_> {
    pub(super) fn block_steps(&mut self, time: &FoldAxis, body: &[Task]) -> Option<Vec<Task>> {
        let segments = Task::only_segments(body)?;
        let (target, trips) = (self.target, length(time, &self.dnf.vars));
        let written: BTreeSet<ArrayId> =
            segments.iter().map(|segment| segment.last().out).collect();
        let rank = written.iter().map(|array| self.dnf[*array].shape.len()).min()?;
        let largest =
            written.iter().map(|array| &self.dnf[*array]).max_by_key(|array| array.elements())?;
        let touched = Task::uses(body);
        let grids = touched.keys().map(|id| &self.dnf[*id]).filter(|it| {
            it.role != rhocast_algebra::dnf::Role::Temporary
                && it.elements() >= largest.elements() / 2
        });
        let point: i64 = grids.map(|array| array.dtype.bytes()).sum();

        let l2 = target.l2 * target.element;
        (rank > 0
            && !Task::loads_its_own(body)
            && trips >= FEWEST
            && largest.elements().saturating_mul(point) > 2 * l2)
            .then_some(())?;

        let workers = self.workers_for(body, self.cycles(body) * FEWEST as f64)?;
        let mut dimensions = vec![self.dimension(&segments, &written, 0, workers > 1)?];
        dimensions
            .extend((rank > 1).then(|| self.dimension(&segments, &written, 1, false)).flatten());
        let inner =
            product(largest.shape[dimensions.len()..].iter().copied()).saturating_mul(point);
        let (steps, sizes, budget) =
            [l2 / 2, target.last * target.element / 4].into_iter().find_map(|budget| {
                STEPS.into_iter().find_map(|steps| {
                    // Each worker needs room for a trapezoid.
                    let lag = dimensions[0].most_lag(steps.min(trips));
                    (steps == FEWEST || workers == 1 || 4 * lag * workers <= dimensions[0].extent)
                        .then_some(())?;
                    Some((
                        steps.min(trips),
                        self.tile(&dimensions, steps.min(trips), (budget, inner))?,
                        budget,
                    ))
                })
            })?;
        // A tile that is as wide as the rows needs no window across them.
        let mut sizes = sizes;
        sizes.truncate(if dimensions.get(1).is_some_and(|it| sizes[1] >= it.extent) {
            1
        } else {
            2
        });
        dimensions.truncate(sizes.len());
        let (first, lag) = (&dimensions[0], dimensions[0].most_lag(steps));
        let workers = workers.min(first.extent / (4 * lag).max(1)).max(1);
        let shown = sizes.iter().map(i64::to_string).collect::<Vec<_>>().join(" × ");
        let decision = format!(
            "tiles of {shown} take {steps} steps of {} at once, on {}",
            self.dnf.vars[time.var].name,
            rhocast_text::count(workers as usize, "worker")
        );
        let because = format!(
            "a step reads only neighbours and lags by {}; a tile with its lags takes up to {}",
            first.step,
            crate::reason::bytes(budget)
        );
        self.reasons.add(&self.subject(body), "temporal blocking", decision, because);

        let (round, step) = (
            self.counter(time.var, "_block", ceil_div(trips, steps)),
            self.counter(time.var, "_step", steps),
        );
        let now = time.start.clone() + Index::from(round) * steps;
        let within = FoldAxis {
            var: step,
            start: 0.into(),
            stop: (time.stop.clone() - &now).lesser(steps).simplify(&self.dnf.vars),
        };
        let mut segments: Vec<Segment> = segments.into_iter().cloned().collect();
        for stage in segments.iter_mut().flat_map(|segment| &mut segment.stages) {
            let at =
                (now.clone() + step).lesser(self.dnf.vars[time.var].max).simplify(&self.dnf.vars);
            stage.map_indices(&mut |index| index.with(time.var, &at));
        }

        // The outer edges lie so far out that no lag reaches them.
        let (worker, share) =
            (self.dnf.vars.add("worker", 0, workers - 1), ceil_div(first.extent, workers));
        let own = Index::from(worker) * share;
        let (low, high) = (
            own.clone() - (Index::from(1) - worker).greater(0) * lag,
            own.clone() + share + (Index::from(worker) + 2 - workers).greater(0) * lag,
        );
        let tiles: Vec<Var> = dimensions
            .iter()
            .zip(&sizes)
            .map(|(it, size)| {
                self.dnf.vars.add("tile", 0, ceil_div(it.extent + it.most_lag(steps), *size) - 1)
            })
            .collect();
        let skewed = |at: usize, lag: Index| {
            (
                Index::from(tiles[at]) * sizes[at] - &lag,
                (Index::from(tiles[at]) + 1) * sizes[at] - lag,
            )
        };
        let trapezoid = |lag: Index| match skewed(0, lag.clone()) {
            (from, to) if workers > 1 => {
                (from.greater(low.clone() + &lag), to.lesser(high.clone() - lag))
            }
            alone => alone,
        };
        let columns = |lag| skewed(1, lag);
        let windows: Vec<Window> = [&trapezoid as &dyn Fn(Index) -> (Index, Index), &columns]
            .into_iter()
            .zip(sizes.iter().copied())
            .collect();
        // A tile that meets no edge has loops of fixed lengths.
        let mut inside = Vec::new();
        for ((dimension, tile), size) in dimensions.iter().zip(&tiles).zip(&sizes) {
            let (from, to) = (
                Index::from(*tile) * *size - dimension.most_lag(steps),
                (Index::from(*tile) + 1) * *size,
            );
            for (_, first, count) in dimension.rows.iter().filter(|(axes, ..)| axes.is_some()) {
                inside.extend([from.clone() - *first, -to.clone() + (first + count)]);
            }
            if *tile == tiles[0] && workers > 1 {
                inside.extend([from - &low - lag, high.clone() - to - lag]);
            }
        }
        let rows = |lag| skewed(0, lag);
        let plain: Vec<Window> = [&rows as &dyn Fn(Index) -> (Index, Index), &columns]
            .into_iter()
            .zip(sizes.iter().copied())
            .collect();
        let versions = [(&plain, true), (&windows, false)].map(|(windows, is_inside)| {
            vec![Task::Loop(
                within.clone(),
                self.windowed(&segments, &dimensions, (windows, is_inside), step),
            )]
        });
        let mut tasks = vec![Task::If(inside, versions)];
        for (at, var) in tiles.iter().enumerate() {
            let (mut start, mut stop) = (Index::from(0), Index::from(self.dnf.vars.extent(*var)));
            if at == 0 && workers > 1 {
                (start, stop) = (own.div_floor(sizes[0]), stop.lesser(high.div_ceil(sizes[0])));
            }
            tasks = vec![Task::Loop(FoldAxis { var: *var, start, stop }, tasks)];
        }
        let mut tasks = vec![Task::Parallel(worker, tasks)];
        if workers > 1 && lag > 0 {
            let between = self.dnf.vars.add("worker", 0, workers - 2);
            let edge = (Index::from(between) + 1) * share;
            let triangle = |lag: Index| (edge.clone() - &lag, edge.clone() + lag);
            let body =
                self.windowed(&segments, &dimensions, (&[(&triangle, 2 * lag)], false), step);
            tasks.push(Task::Parallel(between, vec![Task::Loop(within, body)]));
        }
        let rounds = (time.stop.clone() - &time.start).div_ceil(steps).simplify(&self.dnf.vars);
        Some(vec![Task::Loop(FoldAxis { var: round, start: 0.into(), stop: rounds }, tasks)])
    }

    /// The sides of a tile that, with its lags, takes no more than a budget of bytes, where a point
    /// of its dimensions takes `inner`.
    fn tile(
        &self,
        dimensions: &[Dimension],
        steps: i64,
        (budget, inner): (i64, i64),
    ) -> Option<Vec<i64>> {
        let (last, outer) = dimensions.split_last()?;
        let (l1, lag) = (self.target.first_cache().size, last.most_lag(steps));
        let rows = outer.first().map_or(1, |first| ROWS + first.most_lag(steps) + 2);
        let room = budget / inner / rows - lag;
        // The next step finds nearly all of a tile in L1. Under half of its lag, a tile would fetch the same
        // elements more than three times.
        let (near, least) = match outer {
            [] => (l1 / 2 / inner, ROWS),
            _ => (1 << (l1 / 4 / inner / (ROWS + 2)).max(1).ilog2(), ceil_div(lag.max(1), 2)),
        };
        let size = near.max(least);
        let size = if size >= last.extent { last.extent + lag } else { size };
        (size.min(last.extent) <= room).then(|| outer.iter().map(|_| ROWS).chain([size]).collect())
    }

    /// The segments of one step, each within the windows of the first dimensions. Those may be known to lie
    /// inside every slice.
    fn windowed(
        &mut self,
        segments: &[Segment],
        dimensions: &[Dimension],
        (windows, is_inside): (&[Window], bool),
        step: Var,
    ) -> Vec<Task> {
        let one = |(at, segment): (usize, &Segment)| {
            let (mut segment, mut conditions) =
                (Segment { is_resident: true, ..segment.clone() }, Vec::new());
            for (dimension, (window, most)) in dimensions.iter().zip(windows) {
                let (axes, first, count) = &dimension.rows[at];
                let (low, high) = window(Index::from(step) * dimension.step + dimension.lags[at]);
                let Some(axes) = axes else {
                    conditions.extend([-low + *first, high - (first + 1)]);
                    continue;
                };
                if is_inside {
                    self.restrict(&mut segment, axes, (&(low - *first), &(*most).into()), *most);
                    continue;
                }
                let start = (low - *first).greater(0).simplify(&self.dnf.vars);
                let length = ((high - *first).lesser(*count) - &start).simplify(&self.dnf.vars);
                self.restrict(&mut segment, axes, (&start, &length), *most.min(count));
            }
            Task::If(conditions, [vec![Task::Segment(segment)], Vec::new()])
        };
        segments.iter().enumerate().map(one).collect()
    }

    /// One dimension, if the segments reach only neighbours along it. With `both_ways`, the lags hold
    /// from either end.
    fn dimension(
        &self,
        segments: &[&Segment],
        written: &BTreeSet<ArrayId>,
        at: usize,
        both_ways: bool,
    ) -> Option<Dimension> {
        let vars = &self.dnf.vars;
        let (mut rows, mut reaches) = (Vec::new(), Vec::new());
        for segment in segments {
            let (last, mut reach) = (segment.last(), Vec::new());
            let (subscript, update) =
                (&last.update.as_ref()?.subscripts[at], last.update.as_ref()?);
            let place = last.axes.iter().position(|axis| subscript.uses(*axis));
            let first = place
                .map_or(subscript.clone(), |place| subscript.clone() - last.axes[place])
                .as_constant()?;
            let (axes, count) = match place {
                Some(place) => (
                    Some(segment.axes_with(last.axes[place])?),
                    update.lengths[place].as_constant()?,
                ),
                None => (None, 1),
            };
            for (number, stage) in segment.stages.iter().enumerate() {
                let row = axes
                    .as_ref()
                    .and_then(|axes| axes[number])
                    .map_or(first.into(), |var| Index::from(var) + first);
                for read in stage.reads().into_iter().filter(|read| written.contains(&read.array)) {
                    axes.as_ref().is_none_or(|axes| axes[number].is_some()).then_some(())?;
                    let (low, high) = (read.subscripts[at].clone() - &row).range(vars);
                    (-FARTHEST <= low && high <= FARTHEST).then_some(())?;
                    reach.push((
                        read.array,
                        if both_ways { (low.min(-high), high.max(-low)) } else { (low, high) },
                    ));
                }
            }
            rows.push((axes, first, count));
            reaches.push(reach);
        }
        // How far `later` must lag: it reads what `earlier` wrote, or overwrites what that read or wrote.
        let distance = |earlier: usize, later: usize| {
            let [a, b] = [earlier, later].map(|at| segments[at].last().out);
            let flows =
                reaches[later].iter().filter(|(array, _)| *array == a).map(|(_, (_, high))| *high);
            let overwrites =
                reaches[earlier].iter().filter(|(array, _)| *array == b).map(|(_, (low, _))| -low);
            flows.chain(overwrites).chain((a == b).then_some(0)).max()
        };
        let count = segments.len();
        let mut lags = vec![0; count];
        for later in 0..count {
            lags[later] = (0..later)
                .filter_map(|earlier| Some(lags[earlier] + distance(earlier, later)?))
                .fold(0, i64::max);
        }
        let pairs = (0..count).flat_map(|earlier| (0..count).map(move |later| (earlier, later)));
        let step = pairs
            .filter_map(|(earlier, later)| {
                Some(lags[earlier] + distance(earlier, later)? - lags[later])
            })
            .fold(0, i64::max);
        let extent = rows.iter().map(|(_, first, count)| first + count).max()?;
        Some(Dimension { rows, lags, step, extent })
    }
}
