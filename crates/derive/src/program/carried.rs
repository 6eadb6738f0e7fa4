//! Scans: an axis that every step of a loop carries unchanged moves outside it. A block of that axis
//! then takes all the steps while it is in L1, and workers take blocks without waiting for each other.

use std::collections::BTreeMap;
use std::ops::Range;

use rhocast_algebra::dnf::{ArrayId, FoldAxis, Read};
use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::program::Carried;
use rhocast_algebra::{Index, Var};

use super::contract::{Cut, edit_subscripts};
use super::staging::Across;
use super::{Program, Task, Uses};
use crate::lower::build::share_of;
use crate::target::{ceil_div, round_up};

/// A scan takes in at most so many of the tasks on either side of its loop.
const NEIGHBOURS: usize = 8;

fn uses(read: &Read, axis: Var) -> bool {
    read.subscripts.iter().any(|subscript| subscript.uses(axis))
}

impl Program<'_> {
    /// The loop at `at` as a scan, with the neighbours that carry the same axes, and which tasks those are.
    pub(super) fn carry_outside(
        &mut self,
        tasks: &[Task],
        at: usize,
        uses: Option<&Uses>,
    ) -> Option<(Range<usize>, Task)> {
        let Task::Loop(steps, body) = &tasks[at] else { return None };
        let (stages, vars) = (Task::stages(body), &self.dnf.vars);
        let inner = (0..stages.len()).max_by_key(|at| product(vars.extents(&stages[*at].axes)))?;
        let leader = |run: &Range<usize>| Task::stages(&tasks[run.start..at]).len() + inner;
        let carried = |run: &Range<usize>| -> Vec<Carried> {
            let (all, tests) =
                (Task::stages(&tasks[run.clone()]), Task::controls(&tasks[run.clone()]));
            let along = |axis: &Var| {
                Carried::along(
                    (&all, &tests),
                    (leader(run), *axis),
                    (&self.dnf.arrays, vars),
                    |_| false,
                )
                .ok()
            };
            stages[inner].axes.iter().filter_map(along).filter(|it| it.extent > 1).collect()
        };
        let mut run = at..at + 1;
        let count = carried(&run).len();
        (count > 0 && length(steps, vars) > 1).then_some(())?;
        let can_join = |new: usize, run: Range<usize>| {
            let stages = Task::stages(&tasks[new..=new]);
            matches!(tasks[new], Task::Segment(_) | Task::Loop(..))
                && stages.iter().all(|it| it.update.is_some() || self.is_temporary(it.out))
                && carried(&run).len() == count
        };
        while run.start > at.saturating_sub(NEIGHBOURS)
            && can_join(run.start - 1, run.start - 1..run.end)
        {
            run.start -= 1;
        }
        while run.end < tasks.len().min(at + NEIGHBOURS)
            && can_join(run.end, run.start..run.end + 1)
        {
            run.end += 1;
        }
        let (axes, leader) = (carried(&run), leader(&run));
        let scan = self.scan(tasks[run.clone()].to_vec(), (axes, leader), (steps, body), uses)?;
        Some((run, scan))
    }

    fn scan(
        &mut self,
        mut whole: Vec<Task>,
        (mut axes, leader): (Vec<Carried>, usize),
        (steps, body): (&FoldAxis, &[Task]),
        uses: Option<&Uses>,
    ) -> Option<Task> {
        let (vars, workers) = (&self.dnf.vars, self.workers_for(&whole, self.cycles(&whole))?);
        let mut local = uses.map_or(Vec::new(), |uses| self.local_to(&whole, uses));
        let mut across = self.across(&whole, &axes, length(steps, vars));
        let row = |(array, _): &Across| {
            self.dnf[*array].bytes() / product(axes.iter().map(|axis| axis.extent))
        };
        let rows = across.iter().map(row).fold(0, i64::saturating_add);
        let (mut sizes, is_across, is_staged, because) = self.block_sizes(&whole, &axes, rows);
        across.retain(|(array, _)| is_staged && !local.contains(array));
        let count = |sizes: &[i64]| {
            product(axes.iter().zip(sizes).map(|(axis, size)| ceil_div(axis.extent, *size)))
        };
        // Blocks get smaller until the workers can take about equal numbers of them.
        for (at, axis) in axes.iter().enumerate() {
            if count(&sizes) % workers != 0 && count(&sizes) < 4 * workers {
                let granule = if at + 1 == axes.len() && axis.extent >= workers * self.target.line {
                    self.target.line
                } else {
                    1
                };
                let pieces = round_up(ceil_div(axis.extent, sizes[at]), workers);
                sizes[at] = round_up(ceil_div(axis.extent, pieces), granule).min(sizes[at]);
            }
        }
        let (blocks, workers) = (count(&sizes), workers.min(count(&sizes)));
        (blocks > 1).then_some(())?;
        let name = |axis: &Carried| axis.axes[leader].map_or("", |var| &vars[var].name);
        let shown: Vec<String> = axes
            .iter()
            .zip(&sizes)
            .map(|(axis, size)| format!("{size} of {}", name(axis)))
            .collect();
        let decision = format!(
            "{} take all the steps of {} at once, on {}",
            shown.join(" × "),
            vars[steps.var].name,
            rhocast_text::count(workers as usize, "worker")
        );
        self.reasons.add(
            &self.subject(body),
            "scan",
            decision,
            format!("every step carries these axes unchanged; {because}"),
        );

        for array in &across {
            local.push(self.stage(array, (&mut whole, &mut axes), uses));
        }
        let (worker, block) = (
            self.dnf.vars.add("worker", 0, workers - 1),
            self.dnf.vars.add("block", 0, blocks - 1),
        );
        let counts: Vec<i64> =
            axes.iter().zip(&sizes).map(|(axis, size)| ceil_div(axis.extent, *size)).collect();
        let numbers = rhocast_algebra::index::unravel(&block.into(), &counts);
        let cuts: Vec<_> = axes
            .iter()
            .zip(sizes)
            .zip(numbers)
            .map(|((axis, size), number)| (axis, size, number.simplify(&self.dnf.vars)))
            .collect();
        let (start, stop) = share_of(worker, workers, blocks);
        let mut versions = self.blocked(whole, &cuts, &local);
        local.iter().for_each(|array| self.contract(*array, &cuts, is_across, &mut versions));
        Some(Task::Parallel(
            worker,
            vec![Task::Loop(FoldAxis { var: block, start, stop }, versions)],
        ))
    }

    /// The loop for one block of each axis, with a version of its own for a last block that is shorter.
    fn blocked(&mut self, tasks: Vec<Task>, cuts: &[Cut], local: &[ArrayId]) -> Vec<Task> {
        let Some(((axis, size, number), rest)) = cuts.split_first() else { return tasks };
        let mut version = |start: Index, size: i64| {
            let (mut tasks, mut done) = (tasks.clone(), 0);
            Task::edit_segments(&mut tasks, &mut |segment| {
                let own = &axis.axes[done..][..segment.stages.len()];
                done += own.len();
                segment.is_resident = true;
                if size < axis.extent {
                    self.restrict(segment, own, (&start, &size.into()), size);
                }
                let moved =
                    local.iter().filter_map(|array| Some((*array, axis.dimensions.get(array)?)));
                for (array, (at, first)) in moved {
                    let origin =
                        if size < axis.extent { start.clone() + *first } else { (*first).into() };
                    edit_subscripts(&mut segment.stages, array, &|all| {
                        all[*at] = all[*at].clone() - &origin
                    });
                }
            });
            self.blocked(tasks, rest, local)
        };
        let (whole, left) = (axis.extent / size, axis.extent % size);
        let usual = version(number.clone().lesser(whole - 1) * *size, *size);
        match left {
            0 => usual,
            _ => vec![Task::If(
                vec![Index::from(whole - 1) - number],
                [usual, version((whole * size).into(), left)],
            )],
        }
    }

    /// The block of each axis, whether lanes must cross the rows of some array, whether those are to be
    /// transposed, and the reason for the block. `rows` are the bytes of one position's rows.
    fn block_sizes(
        &self,
        tasks: &[Task],
        axes: &[Carried],
        rows: i64,
    ) -> (Vec<i64>, bool, bool, String) {
        let (stages, mut is_in_place) = (Task::stages(tasks), true);
        let (vars, target) = (&self.dnf.vars, self.target);
        let (mut bytes, mut is_across, mut shares) = (BTreeMap::new(), false, false);
        for (at, stage) in stages.iter().enumerate() {
            let own: Vec<Var> = axes.iter().filter_map(|axis| axis.axes[at]).collect();
            let others: Vec<Var> = stage.all_axes().filter(|var| !own.contains(var)).collect();
            for read in stage.reads().into_iter().chain([&stage.target()]) {
                let each = product(
                    others.iter().filter(|var| uses(read, **var)).map(|var| vars.extent(*var)),
                );
                if !own.iter().any(|var| uses(read, *var)) {
                    shares |= each > target.l1;
                    continue;
                }
                is_in_place &=
                    read.subscripts.iter().flat_map(Index::vars).all(|var| own.contains(&var))
                        && stage.fold.is_none();
                let known = bytes.entry(read.array).or_insert(0);
                *known = each.saturating_mul(self.dnf[read.array].dtype.bytes()).max(*known);
                let last = read.subscripts.last().map_or(Vec::new(), Index::vars);
                is_across |= each == 1
                    && !last.iter().any(|var| own.contains(var))
                    && !self.dnf[read.array].declared.is_complex();
            }
        }
        let is_staged = !shares
            && is_across
            && (1..=target.last * target.element / 2 / target.lanes).contains(&rows);
        let (mut room, because) = match (shares, is_across) {
            (true, _) => (i64::MAX, "smaller blocks would each read a shared operand again".into()),
            _ if is_staged => (
                (target.l2 * target.element / 2 / rows)
                    .clamp(target.lanes, target.lanes * target.shape.fma_latency),
                "their rows stay in cache.L2.size, and several vectors hide each other's latency"
                    .into(),
            ),
            (_, true) => (
                target.lanes.max(target.first_cache().ways / bytes.len().max(1) as i64),
                "each position streams rows of its own, and one vector of them fills the lanes"
                    .into(),
            ),
            _ if is_in_place => {
                let vectors = (target.shape.registers / Task::written(tasks).len() as i64)
                    .max(2)
                    .min(target.chains());
                (
                    target.lanes * vectors,
                    format!(
                        "every step works on the same elements, so they stay in vector.registers, {}",
                        target.shape.registers
                    ),
                )
            }
            _ => {
                let each = bytes.values().fold(1i64, |sum, own| sum.saturating_add(*own));
                (
                    target.first_cache().size / 2 / each,
                    format!("a step takes half of cache.L1.size, {}", target.show(target.l1)),
                )
            }
        };
        let mut sizes: Vec<i64> = Vec::new();
        for axis in axes.iter().rev() {
            let size = match room >= axis.extent {
                true => axis.extent,
                false
                    if is_in_place
                        && room > target.lanes
                        && room <= target.lanes * target.chains() =>
                {
                    room / target.lanes * target.lanes
                }
                false => 1 << room.max(1).ilog2(),
            };
            room = if sizes.is_empty() && size < axis.extent { 1 } else { room / size };
            sizes.insert(0, size);
        }
        (sizes, is_across, is_staged, because)
    }
}
