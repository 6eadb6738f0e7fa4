//! A fold that streams its operands. A *thread group* shares the strands of a result. A serial fold
//! has groups of one thread, whose vector then runs along the results.

use rhocast_algebra::dnf::{Fold, FoldAxis, FoldOp};
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};

use super::build::{BLOCK_THREADS, Builder, power_below, read, store};
use super::elementwise::{LOADED_REGISTERS, WRITTEN_OPERATIONS};
use super::runs::{Runs, registers_per_sum};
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

/// A thread's accumulators.
struct Sums<'p> {
    at: Access,
    pack: &'p [Var],
    lane: Var,
    runs: Runs,
}

impl Builder<'_> {
    pub fn stream(&mut self, work: &Work, fold: &Fold<Access>) -> Vec<Stmt> {
        let plan = self.plan_stream(work, fold);
        let Plan { axes, pack, group_size, width, .. } = &plan;
        let stranded = fold.order.strands > 1;
        let (lane, one) = (
            self.counter(if stranded { "strand" } else { "lane" }, *width),
            self.counter("one", 1),
        );
        let along_results = if stranded { one } else { lane };
        let items = self.count(axes) / self.extent(along_results);
        // Few groups are spread over many cores, since a core limits its loads in flight.
        let threads = self
            .threads_for(ceil_div(items * group_size, self.blocks_on_offer()).min(BLOCK_THREADS));
        let (thread, groups) = (self.thread(threads), threads / group_size);

        self.each_step(ceil_div(items, groups), |b, step| {
            let mut body = Vec::new();
            let item = b.named(&mut body, "item", step * groups + thread.div_floor(*group_size));
            let member = b.named(&mut body, "member", thread.modulo(*group_size));
            let (values, exists) = b.item_values(axes, &item, along_results);
            let Work { node, valid, name } = work.with(&values, &b.vars);
            let (valid, _) = b.by_lane(&[valid, vec![exists]].concat(), lane);
            let Some(fold) = &node.fold else { return body };

            let counters = [&pack[..], &[lane]].concat();
            let at = b.registers(format!("{name}_acc"), &counters);
            let sums = Sums { runs: Runs::new(b, fold, &at, &counters), at, pack, lane };
            body.extend(b.start(&sums.at, &counters, fold.op.identity()));
            let strand = if stranded { member.clone() * *width + lane } else { 0.into() };
            let step = with_acc(&fold.step, &read(&sums.at));
            let terms =
                b.terms(&fold.axes, &step, &sums, (&strand, fold.order.strands), plan.depth);
            let terms = [&sums.runs.start[..], &terms, &sums.runs.finish].concat();
            body.extend(b.when(&valid, terms));
            if stranded {
                body.extend(b.join_group(fold.op, &sums, &thread, *group_size));
                body.extend(b.halve(fold.op, &sums.at, pack, lane));
            }
            if *group_size > 1
                && fold.step.reads().iter().any(|from| from.buffer == node.out.buffer)
            {
                body.push(Stmt::Barrier);
            }
            let total = if stranded { b.moved(&sums.at, lane, 0) } else { sums.at };
            let value = with_acc(&node.value, &read(&total));
            let stores = b.fill(&node.out, &value, along_results);
            body.extend(b.when(&[valid, vec![-member]].concat(), b.unrolled(pack, stores)));
            body
        })
    }

    fn plan_stream(&mut self, work: &Work, fold: &Fold<Access>) -> Plan {
        let (node, strands) = (&work.node, fold.order.strands);
        let all = node.all_axes();
        let largest = self.largest_read(&fold.step, &all).unwrap_or(&node.out);
        let mut pack = Vec::new();
        for axis in
            node.axes.iter().rev().filter(|_| self.freedom.derived && !self.freedom.single_row)
        {
            let free =
                node.bounds().chain(&work.valid).chain([&largest.offset]).all(|i| !i.uses(*axis));
            let sharing = self.count(&pack).saturating_mul(self.extent(*axis));
            let cost = operations(&fold.step).max(operations(&node.value) / 2);
            if free && sharing <= MOST_SHARING && sharing * cost <= WRITTEN_OPERATIONS / 4 {
                pack.insert(0, *axis);
            }
        }
        let others: Vec<Var> =
            node.axes.iter().copied().filter(|axis| !pack.contains(axis)).collect();
        let moves = strands > 1 || self.contiguous_axis(largest, &others).is_some();
        let axes = self.in_walking_order(if moves { largest } else { &node.out }, &others);

        let sharing = self.count(&pack);
        let most = self.most_evaluations(&fold.step);
        let mut width = self.widest_in(work, fold, &axes).min(most.max(2));
        width = width.min(power_below(LOADED_REGISTERS / (sharing * self.words())));
        // Narrower vectors give more threads, where there are too few to fill the machine.
        while width > 1
            && self.count(&axes).saturating_mul(strands) / width < self.threads_on_offer()
        {
            width /= 2;
        }
        let group_size = (strands / width).clamp(1, self.largest_group(sharing * strands));
        let width = if strands > 1 { strands / group_size } else { width };

        let rounds = fold.axes.last().map_or(1, |axis| ceil_div(length(axis, &self.vars), strands));
        let deepest =
            (most / width).min(2 * LOADED_REGISTERS / (width * sharing)).clamp(1, MOST_DEPTH);
        let depth = if rounds <= deepest { rounds.max(1) } else { power_below(deepest) };
        let kept = self
            .registers_for(&fold.step, width * depth)
            .max(self.registers_for(&node.value, width));
        self.keeps(kept + (1 + registers_per_sum(fold)) * sharing * width * self.words());

        let shares = match strands {
            1 => format!("a thread folds {sharing} × {width} results"),
            _ => {
                format!(
                    "{group_size} threads share the {strands} strands of {sharing} results at a time"
                )
            }
        };
        let decision = format!("{shares}, and loads {depth} steps ahead");
        let because = "the fold streams, so vectors are as wide as alignment allows while threads fill the cores";
        self.reasons.add(&work.name, "stream", decision, because);
        Plan { axes, pack, group_size, width, depth }
    }

    /// The widest vector that the operands allow: along the strands, or else along the last of `axes`.
    fn widest_in(&mut self, work: &Work, fold: &Fold<Access>, axes: &[Var]) -> i64 {
        if let (Some(FoldAxis { var, start, .. }), 2..) = (fold.axes.last(), fold.order.strands) {
            let widest = self.widest((*var, start), &[&fold.step], &[]);
            return widest.min(fold.order.strands);
        }
        let free = axes.last().filter(|axis| work.node.bounds().all(|bound| !bound.uses(**axis)));
        free.map_or(1, |axis| self.widest_for(*axis, &[&fold.step], &work.valid))
    }

    /// The largest thread group that can exchange `values` strands.
    fn largest_group(&self, values: i64) -> i64 {
        let threads = self.threads_for(BLOCK_THREADS);
        let room =
            self.shared_room() >= threads * values.min(LOADED_REGISTERS) * self.compute.bytes();
        if self.shape.features.shuffle || room { self.shape.lanes.min(threads) } else { 1 }
    }

    /// The loops over a thread's terms. It has `strand` of so many strands.
    fn terms(
        &mut self,
        axes: &[FoldAxis],
        step: &Expr<Access>,
        sums: &Sums,
        strands: (&Index, i64),
        depth: i64,
    ) -> Vec<Stmt> {
        sums.runs.each(self, axes, |b, axes| b.terms_along(axes, step, sums, strands, depth))
    }

    /// The same, where no run ends along the first of `axes`.
    fn terms_along(
        &mut self,
        axes: &[FoldAxis],
        step: &Expr<Access>,
        sums: &Sums,
        (strand, strands): (&Index, i64),
        depth: i64,
    ) -> Vec<Stmt> {
        let [FoldAxis { var, start, stop }, inner @ ..] = axes else { return Vec::new() };
        if !inner.is_empty() {
            return self.serial(self.name(*var), (start.clone(), stop.clone()), |b, at| {
                let inner = FoldAxis::all_with(inner, *var, &at);
                b.terms(&inner, &b.put(step, *var, &at), sums, (strand, strands), depth)
            });
        }
        let (mut body, name) = (Vec::new(), self.name(*var));
        let steps = (stop.clone() - start).greater(0).simplify(&self.vars);
        let rounds = steps.div_floor(strands).simplify(&self.vars);
        let term = |round: Index| start.clone() + round * strands + strand;
        let deep = rounds.div_floor(depth);
        for (depth, range) in
            [(depth, (0.into(), deep.clone())), (1, (deep * depth, rounds.clone()))]
        {
            body.extend(self.serial(format!("{name}_round"), range, |b, round| {
                let unroll = b.counter("ahead", depth);
                let step = b.put(step, *var, term(round * depth + unroll));
                let pack = [&[unroll], sums.pack].concat();
                let (mut body, step) = b.gather(&step, (&pack, sums.lane), &[]);
                body.extend(b.unrolled(&[&pack[..], &[sums.lane]].concat(), store(&sums.at, step)));
                body
            }));
        }
        if steps.modulo(strands).simplify(&self.vars) != 0.into() {
            let last = term(rounds);
            let step = self
                .when(&[stop.clone() - &last - 1], store(&sums.at, self.put(step, *var, &last)));
            body.extend(self.unrolled(&[sums.pack, &[sums.lane]].concat(), step));
        }
        body
    }

    /// Joins the strands of a thread group by halving, into those of its first thread.
    fn join_group(&mut self, op: FoldOp, sums: &Sums, thread: &Index, size: i64) -> Vec<Stmt> {
        let counters = [sums.pack, &[sums.lane]].concat();
        if size == 1 {
            return Vec::new();
        }
        if self.shape.features.shuffle {
            let other = self.registers("other", &[]);
            let mut body = vec![Stmt::Alloc(other.buffer)];
            for mask in (0..size.ilog2()).rev().map(|bit| 1 << bit) {
                let shuffle = Stmt::Shuffle { to: other.clone(), from: sums.at.clone(), mask };
                let join = store(&sums.at, Expr::binary(op.binary(), read(&other), read(&sums.at)));
                body.extend(self.unrolled(&counters, [vec![shuffle], join].concat()));
            }
            return body;
        }
        let (threads, member) = (self.threads_for(1), self.counter("member", size));
        let buffer = self.shared("strands", self.compute, threads * self.count(&counters));
        let of =
            |thread: Index| Access { buffer, offset: sums.at.offset.clone() * threads + thread };
        let members = self.registers("members", &[member]);
        let first = thread.div_floor(size) * size;
        let join = [
            vec![Stmt::Alloc(members.buffer)],
            self.transfer(&members, &of((first + member).simplify(&self.vars)), member),
            self.halve(op, &members, &[], member),
            store(&sums.at, read(&self.moved(&members, member, 0))),
        ];
        let share = self.unrolled(&counters, store(&of(thread.clone()), read(&sums.at)));
        let join = self.when(&[-thread.modulo(size)], self.unrolled(&counters, join.concat()));
        [share, vec![Stmt::Barrier], join, vec![Stmt::Barrier]].concat()
    }

    /// Joins the registers along `strand` by halving, into the first.
    fn halve(&mut self, op: FoldOp, sums: &Access, pack: &[Var], strand: Var) -> Vec<Stmt> {
        let mut body = Vec::new();
        for half in (0..self.extent(strand).ilog2()).rev().map(|bit| 1 << bit) {
            let low = self.counter("strand", half);
            let [own, other] =
                [0, half].map(|shift| self.moved(sums, strand, Index::from(low) + shift));
            let join = store(&own, Expr::binary(op.binary(), read(&other), read(&own)));
            body.extend(self.unrolled(&[pack, &[low]].concat(), join));
        }
        body
    }
}
