//! Scans: an axis that every step of a loop carries unchanged moves outside it. A block of that axis
//! then takes all the steps while it is in L1, and workers take blocks without waiting for each other.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{FoldAxis, Read, Stage};
use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::program::Carried;
use rhocast_algebra::{Index, Var};

use super::{Program, Task};
use crate::lower::build::share_of;
use crate::target::{ceil_div, round_up};

/// The bounds and the tests among some tasks.
fn controls<'t>(tasks: &'t [Task], all: &mut Vec<&'t Index>) {
    for task in tasks {
        match task {
            Task::Exit(test) => all.push(test),
            Task::Loop(axis, body) => {
                all.extend([&axis.start, &axis.stop]);
                controls(body, all);
            }
            _ => {}
        }
    }
}

fn uses(read: &Read, axis: Var) -> bool {
    read.subscripts.iter().any(|subscript| subscript.uses(axis))
}

impl Program<'_> {
    pub(super) fn carry_outside(&mut self, steps: &FoldAxis, body: &[Task]) -> Option<Vec<Task>> {
        let whole = vec![Task::Loop(steps.clone(), body.to_vec())];
        let (stages, vars, mut tests) = (Task::stages(body), &self.dnf.vars, Vec::new());
        controls(&whole, &mut tests);
        let leader = (0..stages.len()).max_by_key(|at| product(vars.extents(&stages[*at].axes)))?;
        let along = |axis: &Var| {
            Carried::along((&stages, &tests), (leader, *axis), (&self.dnf.arrays, vars), |_| false)
                .ok()
        };
        let axes: Vec<Carried> =
            stages[leader].axes.iter().filter_map(along).filter(|it| it.extent > 1).collect();
        (!axes.is_empty() && length(steps, vars) > 1).then_some(())?;

        let workers = self.target.workers_for(self.cycles(&whole));
        let (mut sizes, because) = self.block_sizes(&stages, &axes);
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
        let versions = self.blocked(whole, &cuts);
        Some(vec![Task::Parallel(
            worker,
            vec![Task::Loop(FoldAxis { var: block, start, stop }, versions)],
        )])
    }

    /// The loop for one block of each axis, with a version of its own for a last block that is shorter.
    fn blocked(&mut self, tasks: Vec<Task>, cuts: &[(&Carried, i64, Index)]) -> Vec<Task> {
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
            });
            self.blocked(tasks, rest)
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

    /// The block of each axis, and the reason for it.
    fn block_sizes(&self, stages: &[&Stage], axes: &[Carried]) -> (Vec<i64>, String) {
        let (vars, target) = (&self.dnf.vars, self.target);
        let (mut bytes, mut is_across, mut shares) = (BTreeMap::new(), false, false);
        for (at, stage) in stages.iter().enumerate() {
            let own: Vec<Var> = axes.iter().filter_map(|axis| axis.axes[at]).collect();
            let folded = stage.fold.iter().flat_map(|fold| &fold.axes).map(|axis| axis.var);
            let others: Vec<Var> =
                stage.axes.iter().copied().chain(folded).filter(|var| !own.contains(var)).collect();
            for read in stage.reads().into_iter().chain([&stage.target()]) {
                let each = product(
                    others.iter().filter(|var| uses(read, **var)).map(|var| vars.extent(*var)),
                );
                if !own.iter().any(|var| uses(read, *var)) {
                    shares |= each > target.l1;
                    continue;
                }
                let known = bytes.entry(read.array).or_insert(0);
                *known = each.saturating_mul(self.dnf[read.array].dtype.bytes()).max(*known);
                let last = read.subscripts.last().map_or(Vec::new(), Index::vars);
                is_across |= each == 1
                    && !last.iter().any(|var| own.contains(var))
                    && !self.dnf[read.array].declared.is_complex();
            }
        }
        let (mut room, because) = match (shares, is_across) {
            (true, _) => (i64::MAX, "smaller blocks would each read a shared operand again".into()),
            (_, true) => (
                target.lanes.max(target.first_cache().ways / bytes.len().max(1) as i64),
                "each position streams rows of its own, and one vector of them fills the lanes"
                    .into(),
            ),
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
            let size = if room >= axis.extent { axis.extent } else { 1 << room.max(1).ilog2() };
            room = if sizes.is_empty() && size < axis.extent { 1 } else { room / size };
            sizes.insert(0, size);
        }
        (sizes, because)
    }
}
