//! Folds that stream their operands. A *thread group* shares the strands of a result. A serial fold
//! has groups of one thread, whose vector then runs along the results.

use rhocast_algebra::dnf::{Fold, FoldAxis, Run};
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::tiled::{Access, Layout, Stmt};

use super::access::{LOADED_REGISTERS, WRITTEN_OPERATIONS};
use super::build::{BLOCK_THREADS, Builder, TILE_THREADS, set};
use super::runs::{Runs, registers_per_sum};
use super::tables::{Control, power_below, read};
use super::work::Work;
use crate::graph::with_acc;
use crate::target::{ceil_div, operations};

/// The most results that share each element that a thread loads.
const MOST_SHARING: i64 = 8;
/// The most steps of a fold whose loads are under way at once.
const MOST_DEPTH: i64 = 16;

struct Plan {
    /// The free axes that thread groups share out, the fastest last.
    axes: Vec<Var>,
    /// The free axes that a thread has whole, since they do not move the largest operand.
    pack: Vec<Var>,
    group_size: i64,
    /// The strands of a thread, or with a serial fold its neighbouring results.
    width: i64,
    depth: i64,
}

/// What the loops over the terms of a tuple need.
struct Folding {
    lanes: Vec<Var>,
    /// The strand of an element, and how many there are.
    strand: (Index, i64),
    depth: i64,
    /// The accumulators of each fold.
    sums: Vec<Access>,
}

/// The variable that a level of runs cuts, and what ends each of its runs.
type Level = (Var, Run, Vec<Stmt>);

impl Builder<'_> {
    /// The schedule of a tuple: folds with the same axes, ranges and order, of which there may be just one.
    pub fn stream(&mut self, works: &[Work], fold: &Fold<Access>) -> Vec<Stmt> {
        let Plan { axes, pack, group_size, width, depth } = self.plan_stream(works, fold);
        let strands = fold.order.strands;
        let (one, last) = (
            self.counter("one", 1),
            self.counter(if strands > 1 { "strand" } else { "lane" }, width * group_size),
        );
        let vector = if strands > 1 { one } else { last };
        let items = self.count(&axes) / self.extent(vector);
        // Few groups are spread over many cores, since a core limits its loads in flight.
        let most = if strands > 1 { BLOCK_THREADS } else { TILE_THREADS };
        let wanted = self.scaled(ceil_div(items * group_size, self.available_blocks()).min(most));
        let groups = self.take_threads(wanted.max(group_size)) / group_size;
        let item = self.counter("item", groups);
        self.each_step(ceil_div(items, groups), |b, step| {
            let (values, exists) = b.item_values(&axes, &(step * groups + item), vector);
            let parts: Vec<Work> = works.iter().map(|work| work.with(&values, &b.vars)).collect();
            let own = [&pack[..], &[last]].concat();
            let wanted =
                if let [only] = &parts[..] { only.is_wanted(&own, &b.vars) } else { Vec::new() };
            let valid = [wanted, parts[0].valid.clone(), vec![exists]].concat();
            let strand = (if strands > 1 { last.into() } else { 0.into() }, strands);
            let mut folding =
                Folding { lanes: [&[item], &own[..]].concat(), strand, depth, sums: Vec::new() };
            let mut levels: Vec<Level> =
                fold.runs().map(|(var, run)| (var, run, Vec::new())).collect();
            let (mut body, mut steps, mut finish, mut joins, mut stores) =
                <(Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
            for (Work { name, node, .. }, fold) in
                parts.iter().filter_map(|it| Some((it, it.node.fold.as_ref()?)))
            {
                let mut sum =
                    b.computed(&mut body, format!("{name}_acc"), &folding.lanes, fold.op.start());
                let runs = Runs::new(b, &mut body, fold, &sum);
                levels.iter_mut().zip(runs.joins).for_each(|(level, join)| level.2.extend(join));
                finish.extend(runs.finish);
                steps.push(fold.step.clone());
                folding.sums.push(sum.clone());
                if strands > 1 {
                    let (from, dtype) = (sum, fold.op.dtype(b.compute));
                    sum = b.registers(name, dtype, &folding.lanes[..=pack.len()]);
                    let len = groups * group_size * b.count(&pack) * width;
                    let through = (group_size > 1 && !b.shape.features.shuffle)
                        .then(|| b.shared("strands", dtype, len));
                    joins.push(Stmt::Join {
                        to: sum.clone(),
                        from,
                        op: fold.op,
                        through: through.map(|buffer| Access { buffer, offset: 0.into() }),
                    });
                }
                if group_size > 1
                    && fold.step.reads().iter().any(|from| from.buffer == node.out.buffer)
                {
                    joins.push(Stmt::Barrier);
                }
                stores.extend(set(&node.out, with_acc(&node.value, &read(&sum))));
            }
            let ranges = parts[0].node.fold.as_ref().map_or(&[][..], |fold| &fold.axes);
            let terms = b.terms(ranges, &steps, &folding, &levels);
            body.extend(
                [b.when(&valid, [terms, finish].concat()), joins, b.when(&valid, stores)].concat(),
            );
            let mut lanes = vec![(item, groups, 1), (last, group_size, width)];
            lanes.splice(1..1, pack.iter().map(|axis| (*axis, 1, 1)));
            b.tile(&lanes, Layout::Rows, body)
        })
    }

    fn plan_stream(&mut self, works: &[Work], fold: &Fold<Access>) -> Plan {
        let (Work { name, node, valid, .. }, strands, count) =
            (&works[0], fold.order.strands, works.len() as i64);
        let largest = self.largest_read(&fold.step, &node.all_axes()).unwrap_or(&node.out);
        let cost = count * operations(&fold.step).max(operations(&node.value) / 2);
        let mut pack = Vec::new();
        for axis in
            node.axes.iter().rev().filter(|_| self.freedom.derived && !self.freedom.single_row)
        {
            let is_free =
                node.bounds().chain(valid).chain([&largest.offset]).all(|it| !it.uses(*axis));
            let sharing = self.count(&pack).saturating_mul(self.extent(*axis));
            if is_free && sharing <= MOST_SHARING && sharing * cost <= WRITTEN_OPERATIONS / 4 {
                pack.insert(0, *axis);
            }
        }
        let others: Vec<Var> =
            node.axes.iter().copied().filter(|axis| !pack.contains(axis)).collect();
        let moves = strands > 1 || self.contiguous_axis(largest, &others).is_some();
        let axes = self.in_walking_order(if moves { largest } else { &node.out }, &others);

        let (sharing, steps) =
            (self.count(&pack) * count, Vec::from_iter(works.iter().map(|it| it.node.inner())));
        let term = fold.axes.last().map_or(Expr::Acc, |axis| self.varying(&fold.step, axis.var));
        let most = if self.freedom.derived { self.most_evaluations(&term) } else { 1 };
        let mut width = match (fold.axes.last(), axes.last()) {
            _ if !self.freedom.derived => 1,
            (Some(FoldAxis { var, start, .. }), _) if strands > 1 => {
                self.widest((*var, start), &steps, &[]).min(strands)
            }
            (_, Some(axis)) if node.bounds().all(|bound| !bound.uses(*axis)) => {
                self.widest_for(*axis, &steps, valid)
            }
            _ => 1,
        };
        width =
            width.min(most.max(2)).min(power_below(LOADED_REGISTERS / (sharing * self.words())));
        // Narrower vectors give more threads, where there are too few to fill the machine.
        while width > 1
            && self.count(&axes).saturating_mul(strands) / width < self.available_threads()
        {
            width /= 2;
        }
        let group_size = (strands / width).clamp(1, self.largest_group(sharing * strands, fold));
        let width = if strands > 1 { strands / group_size } else { width };

        let rounds = fold.axes.last().map_or(1, |axis| length(axis, &self.vars) / strands);
        let deepest =
            (most / width).min(2 * LOADED_REGISTERS / (width * sharing)).clamp(1, MOST_DEPTH);
        let depth = if rounds <= deepest { rounds.max(1) } else { power_below(deepest) };
        let kept = self.registers_for(&term, width * depth) - width * (depth - 1) * self.words();
        let kept = kept
            .max(self.registers_for(&fold.step, width))
            .max(self.registers_for(&node.value, width));
        self.keeps(kept + (1 + registers_per_sum(fold)) * sharing * width * self.words());
        let shares = match strands {
            1 => format!("a thread folds {sharing} × {width} results"),
            _ => format!(
                "{group_size} threads share the {strands} strands of {sharing} results at a time"
            ),
        };
        let because = "the fold streams, so vectors are as wide as alignment allows while threads fill the cores";
        let decision = format!("{shares}, and loads {depth} steps ahead");
        self.reasons.add(name, "stream", decision, because);
        Plan { axes, pack, group_size, width, depth }
    }

    /// The largest thread group that can exchange `values` strands.
    fn largest_group(&self, values: i64, fold: &Fold<Access>) -> i64 {
        let (threads, bytes) = (
            self.threads_for(BLOCK_THREADS),
            fold.op.dtype(self.compute).bytes().max(self.compute.bytes()),
        );
        let has_room = self.shared_room() >= threads * values.min(LOADED_REGISTERS) * bytes;
        if self.shape.features.shuffle || has_room { self.shape.lanes.min(threads) } else { 1 }
    }

    /// A loop whose bounds may use lanes.
    fn each_own(
        &mut self,
        (name, folding): (String, &Folding),
        (start, stop): (Index, Index),
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let origin = if folding.lanes.iter().any(|lane| start.uses(*lane)) {
            start.clone()
        } else {
            0.into()
        };
        self.serial(name, (start - &origin, stop - &origin), |b, at| body(b, at + origin))
    }

    /// The loops over the terms along `axes`, and over the runs that cut them.
    fn terms(
        &mut self,
        axes: &[FoldAxis],
        steps: &[Expr<Access>],
        folding: &Folding,
        levels: &[Level],
    ) -> Vec<Stmt> {
        let [FoldAxis { var, start, stop }, inner @ ..] = axes else { return Vec::new() };
        let name = self.name(*var);
        let at = |b: &Self, term: &Index| {
            Vec::from_iter(steps.iter().map(|step| b.put(step, *var, term)))
        };
        if let Some(((_, run, join), finer)) =
            levels.split_last().filter(|(level, _)| level.0 == *var)
        {
            let (name, numbers) = (format!("{name}_run"), run.numbers(start, stop));
            return self.each_own((name, folding), numbers, |b, number| {
                let axes = run.narrow(&number, axes, &b.vars);
                [b.terms(&axes, steps, folding, finer), join.clone()].concat()
            });
        } else if !inner.is_empty() {
            return self.each_own((name, folding), (start.clone(), stop.clone()), |b, term| {
                b.terms(&FoldAxis::all_with(inner, *var, &term), &at(b, &term), folding, levels)
            });
        }
        let (Folding { strand: (strand, strands), depth, .. }, mut body) = (folding, Vec::new());
        let count = (stop.clone() - start).greater(0).simplify(&self.vars);
        let rounds = count.div_floor(*strands).simplify(&self.vars);
        let (term, mut done) =
            (|round: Index| start.clone() + round * *strands + strand, Index::from(0));
        // What is left over goes at once if its length is known.
        for depth in [*depth, rounds.as_constant().map_or(1, |all| (all % depth).max(1))] {
            let (first, steps) =
                (done.clone(), (rounds.clone() - &done).div_floor(depth).simplify(&self.vars));
            let range = (0.into(), steps.clone());
            done = (done + steps * depth).simplify(&self.vars);
            body.extend(self.each_own((format!("{name}_round"), folding), range, |b, round| {
                let ahead = b.counter("ahead", depth);
                let step = b.step(at(b, &term(first + round * depth + ahead)), folding);
                b.unrolled(&[ahead], step)
            }));
        }
        if count.modulo(*strands).simplify(&self.vars) != 0.into() {
            let last = term(rounds);
            let step = self.step(at(self, &last), folding);
            body.extend(self.when(&[stop.clone() - &last - 1], step));
        }
        body
    }

    /// One term of each fold. What they have in common is computed once.
    fn step(
        &mut self,
        mut steps: Vec<Expr<Access>>,
        Folding { lanes, sums, .. }: &Folding,
    ) -> Vec<Stmt> {
        let mut body = Vec::new();
        self.name_repeats(&mut steps, |b, value| b.computed(&mut body, "part", lanes, value));
        body.extend(
            sums.iter().zip(&steps).flat_map(|(sum, step)| set(sum, with_acc(step, &read(sum)))),
        );
        body
    }
}
