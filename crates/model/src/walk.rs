//! Walks one worker's loops, with a few sampled iterations standing for each. It counts how often
//! each statement runs, and which lines miss each cache.

use std::ops::Range;

use rhocast_algebra::eval::holds;
use rhocast_onf::{Onf, Space};

use crate::Call;
use crate::nest::{Loop, Nest, Node};
use crate::rates::Rates;
use crate::sample::{Budget, Ragged, Stratum, strata};
use crate::traffic::{Item, Ledger, Misses, Place, Reference, Reused, Sweep};

/// What one worker does in a call.
pub(crate) struct Tally {
    /// Whether it has a part in each phase.
    pub phases: Vec<bool>,
    /// The executions of each block.
    pub blocks: Vec<f64>,
    /// The iterations of each loop, and how often each branch takes its first arm.
    pub loops: Vec<Mean>,
    pub branches: Vec<Mean>,
    pub references: Vec<ReferenceTally>,
    pub reused: Vec<Reused>,
    /// The values of the run-time integers, and the worker's number in each phase.
    pub values: Vec<i64>,
    /// Whether some iteration stood for others that differ from it.
    is_sampled: bool,
}

/// The sum of something over the times that its statement is reached.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mean {
    pub sum: f64,
    times: f64,
}

#[derive(Clone, Default)]
pub(crate) struct ReferenceTally {
    /// Lines that miss each level, and those of them that only a cold call misses.
    pub misses: Misses,
    pub cold: Misses,
    /// The fraction of its block's visits in which it misses each level at all.
    pub bursts: Misses,
    /// Reuses of a line after its page has left the TLB.
    pub walks: f64,
    /// Lines that come from another core's caches.
    pub travelled: f64,
    /// The bytes that it reads in a row.
    pub streamed: f64,
    /// The most bytes with no gaps that it touches while L2 holds them.
    pub dense: f64,
    /// The rows that it reads side by side.
    pub rows: f64,
    /// How far its lines in flight overfill their sets of L1: see [`Ledger::set_conflict`].
    pub set_conflict: f64,
    /// Which sets those are.
    pub place: Place,
    /// The sum, over its block's visits, of the lines that a visit touches.
    demanded: f64,
    /// Whether its rows reach their next lines in different visits.
    staggered: bool,
}

impl Mean {
    fn add(&mut self, value: f64, times: f64) {
        (self.sum, self.times) = (self.sum + value * times, self.times + times);
    }

    pub fn mean(self) -> f64 {
        if self.times > 0.0 { self.sum / self.times } else { 0.0 }
    }
}

impl Tally {
    /// The instructions that some blocks run.
    pub fn instructions(&self, nest: &Nest, blocks: Range<usize>) -> f64 {
        blocks.map(|at| self.blocks[at] * nest.blocks[at].ops.len() as f64).sum()
    }
}

struct Walk<'a> {
    nest: &'a Nest,
    rates: &'a Rates,
    budget: Budget,
    with_traffic: bool,
    ledger: Ledger<'a>,
    tally: Tally,
    /// Whether the statement at hand is in an innermost loop.
    in_innermost: bool,
    /// How often each loop has been walked.
    walked: Vec<u32>,
}

/// About the cycles that a core is busy with one execution of a statement, and its footprint.
type Executed = (f64, Vec<Item>);

/// Walks every phase as the worker that `worker` names for it, if it names one.
pub(crate) fn walk(
    subject: (&Onf, &Nest, &Rates),
    values: &[i64],
    (traffic, counts): (Budget, Budget),
    call: Call,
    worker: impl Fn(i64) -> Option<i64>,
) -> Tally {
    let coarse = once(subject, values, (traffic, true), call, &worker);
    if !coarse.is_sampled {
        return coarse;
    }
    // The finer count of executions also corrects the traffic.
    let fine = once(subject, values, (counts, false), call, &worker);
    let mut references = coarse.references;
    for ((block, coarse), fine) in subject.1.blocks.iter().zip(coarse.blocks).zip(&fine.blocks) {
        let factor = if coarse > 0.0 { fine / coarse } else { 1.0 };
        for own in &mut references[block.references.clone()] {
            [own.misses, own.cold] = [own.misses, own.cold].map(|all| all.map(|n| n * factor));
            own.walks *= factor;
        }
    }
    Tally { references, reused: coarse.reused, ..fine }
}

fn once(
    (onf, nest, rates): (&Onf, &Nest, &Rates),
    values: &[i64],
    (budget, with_traffic): (Budget, bool),
    call: Call,
    worker: impl Fn(i64) -> Option<i64>,
) -> Tally {
    let mut walk = Walk {
        nest,
        rates,
        budget,
        with_traffic,
        ledger: Ledger::new(onf, &nest.references, rates),
        tally: Tally {
            phases: onf.phases.iter().map(|phase| worker(phase.workers).is_some()).collect(),
            blocks: vec![0.0; nest.blocks.len()],
            loops: vec![Mean::default(); nest.loops],
            branches: vec![Mean::default(); nest.branches],
            references: vec![ReferenceTally::default(); nest.references.len()],
            reused: Vec::new(),
            values: values.to_vec(),
            is_sampled: false,
        },
        in_innermost: false,
        walked: vec![0; nest.loops],
    };
    let (mut footprints, mut busy) = (Vec::new(), 0.0);
    for (phase, body) in onf.phases.iter().zip(&nest.phases) {
        let Some(number) = worker(phase.workers) else { continue };
        walk.tally.values[phase.worker.0 as usize] = number;
        walk.ledger.workers = phase.workers.min(rates.shape.cores);
        let (cycles, footprint) = walk.sequence(body, 1.0);
        walk.note_streams(&footprint);
        footprints.push(footprint);
        busy += cycles;
    }
    walk.ledger.workers = onf.workers().min(rates.shape.cores);
    let cycles = walk.elapsed(busy, Misses::default(), 1.0, footprints.iter().flatten());
    let footprint = walk.ledger.sequence(footprints, 1.0, cycles);
    let cycles = walk.elapsed(busy, Misses::default(), 1.0, &footprint);
    walk.ledger.call(&footprint, (cycles, call), travels(onf, nest, &footprint));
    for (at, own) in walk.tally.references.iter_mut().enumerate() {
        let Ledger { misses, cold, squares, walks, travelled, .. } = &walk.ledger;
        (own.misses, own.cold, own.walks, own.travelled) =
            (misses[at], cold[at], walks[at], travelled[at]);
        // Were all lines that can miss to do so at one ratio, there would be misses² / squares of them.
        let exposed = |level: usize| own.misses[level].powi(2) / squares[at][level];
        let is_steady = |level: usize| own.staggered || squares[at][level] <= 0.0;
        own.bursts = std::array::from_fn(|level| {
            if is_steady(level) { 1.0 } else { (exposed(level) / own.demanded).min(1.0) }
        });
    }
    Tally { reused: walk.ledger.reused, ..walk.tally }
}

/// The fraction of an item's first touches whose line another worker touched last. A worker reads
/// shared scratch from others before writing it, and they read as much of its own.
fn travels(onf: &Onf, nest: &Nest, footprint: &[Item]) -> impl Fn(&Item) -> f64 {
    // For each buffer, the lines that are read and those that are written.
    let (mut lines, is_alone) = (vec![[0.0; 2]; onf.buffers.len()], onf.workers() == 1);
    for item in footprint {
        let Reference { buffer, written, .. } = nest.references[item.reference];
        lines[buffer.0 as usize][usize::from(written)] += item.fresh;
    }
    move |item: &Item| {
        let reference = &nest.references[item.reference];
        if is_alone || !matches!(onf[reference.buffer].space, Space::Shared { .. }) {
            return 0.0;
        }
        let [read, written]: [f64; 2] = lines[reference.buffer.0 as usize];
        if reference.written { (read / written).min(1.0) } else { 1.0 }
    }
}

impl Walk<'_> {
    /// About the cycles of one of `weight` executions of statements, which kept the core `busy`,
    /// missed all that was booked since `before`, and brought in a footprint.
    fn elapsed<'i>(
        &self,
        busy: f64,
        before: Misses,
        weight: f64,
        footprint: impl IntoIterator<Item = &'i Item>,
    ) -> f64 {
        let memory_levels = &self.rates.memory_levels;
        let fresh: f64 = footprint.into_iter().map(|item| item.fresh).sum();
        let holder = self.rates.levels.iter().position(|level| fresh < level.sets * level.ways);
        let first = holder
            .unwrap_or(memory_levels.len())
            .checked_sub(1)
            .map_or(0.0, |at| fresh * memory_levels[at].streams[0]);
        let again = memory_levels
            .iter()
            .enumerate()
            .map(|(at, from)| (self.ledger.all[at] - before[at]) * from.strided);
        busy.max(first + again.fold(0.0, f64::max) / weight)
    }

    fn sequence(&mut self, nodes: &[Node], weight: f64) -> Executed {
        if let [node] = nodes {
            return self.node(node, weight);
        }
        let (mut busy, mut parts, missed) = (0.0, Vec::new(), self.ledger.all);
        for node in nodes {
            let (cycles, part) = self.node(node, weight);
            busy += cycles;
            parts.extend((!part.is_empty()).then_some(part));
        }
        let cycles = self.elapsed(busy, missed, weight, parts.iter().flatten());
        (busy, self.ledger.sequence(parts, weight, cycles))
    }

    fn node(&mut self, node: &Node, weight: f64) -> Executed {
        match node {
            Node::Block(block) => self.block(*block, weight),
            Node::Loop(inner) => self.serial(inner, weight),
            Node::If { number, all, then, otherwise } => {
                let is_first = holds(all, &self.tally.values);
                self.tally.branches[*number].add(is_first.into(), weight);
                self.sequence(if is_first { then } else { otherwise }, weight)
            }
        }
    }

    fn block(&mut self, at: usize, weight: f64) -> Executed {
        let block = &self.nest.blocks[at];
        let references = if self.with_traffic { block.references.clone() } else { 0..0 };
        let footprint = self.ledger.block(references, &self.tally.values);
        self.tally.blocks[at] += weight;
        for item in &footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.rows = item.rows();
            tally.place = self.ledger.place(item);
        }
        if !self.in_innermost {
            self.visit(&footprint, weight);
        }
        (block.busiest.0, footprint)
    }

    fn serial(&mut self, inner: &Loop, weight: f64) -> Executed {
        let [start, stop] = [&inner.start, &inner.stop].map(|end| end.eval(&self.tally.values));
        let (mut busy, mut sweep, budget) = (0.0, Sweep::default(), self.budget);
        self.tally.loops[inner.number].add(stop.saturating_sub(start).max(0) as f64, weight);
        self.in_innermost = inner.innermost;
        for (stratum, within) in self.sample(inner, start, stop) {
            self.budget = within;
            let (count, missed) = (stratum.count as f64, self.ledger.all);
            self.tally.values[inner.var.0 as usize] = stratum.at;
            let (each, footprint) = self.sequence(&inner.body, weight * count);
            if self.with_traffic {
                let cycles = self.elapsed(each, missed, weight * count, &footprint);
                self.ledger.iteration(&mut sweep, footprint, (stratum, cycles), inner.depth);
            }
            busy += count * each;
        }
        (self.in_innermost, self.budget) = (false, budget);
        let footprint =
            self.ledger.finish(sweep, (inner.depth, inner.var), &mut self.tally.values, weight);
        if inner.innermost {
            self.visit(&footprint, weight);
        }
        self.note_streams(&footprint);
        (busy, footprint)
    }

    /// The iterations that stand for a loop this time, each with its part of the budget.
    fn sample(
        &mut self,
        inner: &Loop,
        start: i64,
        stop: i64,
    ) -> impl Iterator<Item = (Stratum, Budget)> + use<> {
        let (trips, budget) = (stop.saturating_sub(start), self.budget);
        let (ragged, depth, samples) =
            (inner.ragged, inner.depth, budget.samples(inner).min(trips));
        let exact = match ragged {
            Ragged::No => true,
            Ragged::AtEnds => samples >= trips.min(3),
            Ragged::Throughout => samples >= trips,
        };
        self.tally.is_sampled |= !exact;
        let visit = self.walked[inner.number];
        self.walked[inner.number] += 1;
        // A triangle may lie in a corner of its loop, which even samples would miss.
        let may_hide = !exact && ragged == Ragged::Throughout;
        let parts = match may_hide.then(|| self.corner(inner, start, stop)).flatten() {
            Some((at, true)) => [(start, at, 1), (at, stop, samples.max(3))],
            Some((at, false)) => [(start, at, samples.max(3)), (at, stop, 1)],
            None => [(start, stop, samples), (stop, stop, 0)],
        };
        parts.into_iter().flat_map(|(start, stop, samples)| strata(start, stop, samples)).map(
            move |stratum| {
                let seen = match ragged {
                    Ragged::No => stratum.off_diagonal(depth),
                    _ => stratum.for_visit(visit, depth),
                };
                (seen, budget.within(samples, stratum.count as f64 / trips as f64))
            },
        )
    }

    /// Where some inner loops begin or cease to run, if they are idle in the first or the last third
    /// of the iterations. The flag tells that they begin.
    fn corner(&mut self, inner: &Loop, start: i64, stop: i64) -> Option<(i64, bool)> {
        let mut running = |at: i64| {
            self.tally.values[inner.var.0 as usize] = at;
            let values = &self.tally.values;
            let runs = |node: &&Node| match node {
                Node::Loop(it) => !it.innermost && it.stop.eval(values) > it.start.eval(values),
                _ => false,
            };
            inner.body.iter().filter(runs).count()
        };
        let third = (stop - start) / 3;
        let [first, early, late, last] =
            [start, start + third, stop - 1 - third, stop - 1].map(&mut running);
        let (mut low, mut high, idle, rises) = if first == early && early < last {
            (start + third, stop - 1, early, true)
        } else if first > late && late == last {
            (start, stop - 1 - third, late, false)
        } else {
            return None;
        };
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            *(if (running(middle) > idle) == rises { &mut high } else { &mut low }) = middle;
        }
        Some((high, rises))
    }

    /// Notes what an innermost loop, or a block outside those, touches before other code runs.
    fn visit(&mut self, footprint: &[Item], weight: f64) {
        for item in footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.demanded += weight * item.fresh;
            tally.staggered |= self.ledger.is_staggered(item);
            tally.set_conflict = tally.set_conflict.max(self.ledger.set_conflict(item, footprint));
        }
    }

    fn note_streams(&mut self, footprint: &[Item]) {
        let second = &self.rates.levels[1.min(self.rates.levels.len() - 1)];
        let is_held =
            footprint.iter().map(|item| item.fresh).sum::<f64>() <= second.sets * second.ways;
        for item in footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.streamed = tally.streamed.max(item.streamed);
            tally.dense =
                tally.dense.max(if is_held { item.dense(self.rates.core.line) } else { 0.0 });
        }
    }
}
