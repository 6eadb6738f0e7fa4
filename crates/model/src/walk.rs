//! Walks one worker's loops, with a few sampled iterations standing for each.

use rhocast_algebra::eval::holds;
use rhocast_onf::{Onf, Space};
use smallvec::SmallVec;

use crate::code::{Chain, Cost, Ports};
use crate::nest::{Loop, Nest, Node};
use crate::rates::{Rates, together};
use crate::sample::{Budget, Ragged, Stratum, strata};
use crate::traffic::{Item, Ledger, Misses, Place, Reference, Reused, Sweep};

/// Branches that a predictor remembers. It cannot foresee the end of a longer loop.
const HISTORY: i64 = 256;

/// What one worker does in a call.
pub(crate) struct Tally {
    pub blocks: Vec<BlockTally>,
    pub references: Vec<ReferenceTally>,
    pub reused: Vec<Reused>,
    /// Whether some iteration stood for others that differ from it.
    is_sampled: bool,
}

#[derive(Clone, Default)]
pub(crate) struct BlockTally {
    pub executions: f64,
    /// How often it is entered from other code.
    pub visits: f64,
    /// Cycles of its busiest resource, and those lost to branches that were not foreseen.
    pub busy: f64,
    /// Further cycles in which instructions wait for each other.
    pub stalled: f64,
}

impl BlockTally {
    fn cycles(&self) -> f64 {
        self.busy + self.stalled
    }
}

#[derive(Clone, Default)]
pub(crate) struct ReferenceTally {
    /// Lines that miss each level.
    pub misses: Misses,
    /// Reuses of a line after its page has left the TLB.
    pub walks: f64,
    /// Lines that come from another core's caches.
    pub travelled: f64,
    /// The sum, over its block's visits, of the lines that a visit touches.
    pub demanded: f64,
    /// The bytes that it reads in a row.
    pub streamed: f64,
    /// The bytes in a row of all that it reads while L2 holds that.
    pub contiguous: f64,
    /// The rows that it reads side by side.
    pub rows: f64,
    /// Whether its rows reach their next lines in different visits.
    pub staggered: bool,
    /// How far its lines in flight overfill their sets of L1: see [`Ledger::set_conflict`].
    pub set_conflict: f64,
    /// Which sets those are.
    pub place: Place,
}

impl ReferenceTally {
    fn scale(&mut self, factor: f64) {
        self.misses = self.misses.map(|lines| lines * factor);
        (self.walks, self.demanded) = (self.walks * factor, self.demanded * factor);
    }

    /// The fraction of the visits in which it misses a level.
    pub fn fraction(&self, level: usize) -> f64 {
        let demanded = self.demanded.max(self.misses[0]).max(f64::MIN_POSITIVE);
        if self.staggered { 1.0 } else { self.misses[level] / demanded }
    }
}

/// One execution of a statement, with its data in L1.
#[derive(Clone, Copy, Default)]
struct Span {
    /// Cycles that it takes even if its start and its end overlap with other work.
    busy: f64,
    /// Cycles that it takes alone.
    path: f64,
    /// Those of them in which an instruction may wait for another.
    latency: f64,
    ports: Ports,
    chain: Chain,
    /// The block with the longest share of the path, which stalls are booked to, and that share.
    longest: Option<(usize, f64)>,
}

impl Span {
    fn then(self, next: Span) -> Span {
        let chain = if next.chain.cycles > self.chain.cycles { next.chain } else { self.chain };
        Span {
            busy: self.busy + next.busy,
            path: self.path + next.path,
            latency: self.latency + next.latency,
            ports: self.ports.plus(next.ports, 1.0),
            chain,
            longest: [self.longest, next.longest]
                .into_iter()
                .flatten()
                .max_by(|a, b| a.1.total_cmp(&b.1)),
        }
    }
}

struct Walk<'a> {
    nest: &'a Nest,
    rates: &'a Rates,
    values: Vec<i64>,
    budget: Budget,
    with_traffic: bool,
    ledger: Ledger<'a>,
    tally: Tally,
    /// Whether the statement at hand is in an innermost loop.
    in_innermost: bool,
    /// How often each loop has been walked.
    walked: Vec<u32>,
}

/// Walks every phase as the worker that `worker` names for it, if it names one.
pub(crate) fn walk(
    subject: (&Onf, &Nest, &Rates),
    values: &[i64],
    (traffic, cycles): (Budget, Budget),
    worker: impl Fn(i64) -> Option<i64>,
) -> Tally {
    let mut tally = once(subject, values, (traffic, true), &worker);
    if tally.is_sampled {
        // The finer count of executions also corrects the traffic.
        let finer = once(subject, values, (cycles, false), &worker).blocks;
        for ((block, coarse), fine) in subject.1.blocks.iter().zip(&tally.blocks).zip(&finer) {
            let factor =
                if coarse.executions > 0.0 { fine.executions / coarse.executions } else { 1.0 };
            tally.references[block.references.clone()].iter_mut().for_each(|r| r.scale(factor));
        }
        tally.blocks = finer;
    }
    tally
}

fn once(
    (onf, nest, rates): (&Onf, &Nest, &Rates),
    values: &[i64],
    (budget, with_traffic): (Budget, bool),
    worker: impl Fn(i64) -> Option<i64>,
) -> Tally {
    let mut walk = Walk {
        nest,
        rates,
        values: values.to_vec(),
        budget,
        with_traffic,
        ledger: Ledger::new(onf, &nest.references, rates),
        tally: Tally {
            blocks: vec![BlockTally::default(); nest.blocks.len()],
            references: vec![ReferenceTally::default(); nest.references.len()],
            reused: Vec::new(),
            is_sampled: false,
        },
        in_innermost: false,
        walked: vec![0; nest.loops],
    };
    let (mut footprints, mut path) = (Vec::new(), 0.0);
    for (phase, body) in onf.phases.iter().zip(&nest.phases) {
        let Some(number) = worker(phase.workers) else { continue };
        walk.values[phase.worker.0 as usize] = number;
        walk.ledger.workers = phase.workers.min(rates.shape.cores);
        let (span, footprint) = walk.sequence(body, 1.0);
        walk.stall(span, span.path - span.busy);
        walk.note_streams(&footprint);
        footprints.push(footprint);
        path += span.path;
    }
    walk.ledger.workers = onf.workers().min(rates.shape.cores);
    let cycles = walk.elapsed(path, Misses::default(), 1.0, footprints.iter().flatten());
    let footprint = walk.ledger.sequence(footprints, 1.0, cycles);
    let cycles = walk.elapsed(path, Misses::default(), 1.0, &footprint);
    walk.ledger.call(&footprint, cycles, |item| travels(onf, nest, &footprint, item));
    for (at, tally) in walk.tally.references.iter_mut().enumerate() {
        let Ledger { misses, walks, travelled, .. } = &walk.ledger;
        (tally.misses, tally.walks, tally.travelled) = (misses[at], walks[at], travelled[at]);
    }
    Tally { reused: walk.ledger.reused, ..walk.tally }
}

/// The fraction of an item's first touches whose line another worker touched last. A worker reads
/// shared scratch from others before writing it, and they read as much of its own.
fn travels(onf: &Onf, nest: &Nest, footprint: &[Item], item: &Item) -> f64 {
    let reference = &nest.references[item.reference];
    if onf.workers() == 1 || !matches!(onf[reference.buffer].space, Space::Shared { .. }) {
        return 0.0;
    }
    let lines = |written: bool| {
        let alike =
            |other: &Reference| (other.buffer, other.written) == (reference.buffer, written);
        footprint
            .iter()
            .filter(|item| alike(&nest.references[item.reference]))
            .map(|item| item.fresh)
            .sum::<f64>()
    };
    if reference.written { (lines(false) / lines(true)).min(1.0) } else { 1.0 }
}

impl Walk<'_> {
    /// About the cycles of one of `weight` executions of statements, which took `path` in the core,
    /// missed all that was booked since `before`, and brought in a footprint.
    fn elapsed<'i>(
        &self,
        path: f64,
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
            .map_or(0.0, |at| fresh * memory_levels[at].single);
        let again = memory_levels
            .iter()
            .enumerate()
            .map(|(at, from)| (self.ledger.all[at] - before[at]) * from.strided);
        path.max(first + again.fold(0.0, f64::max) / weight)
    }

    fn sequence(&mut self, nodes: &[Node], weight: f64) -> (Span, Vec<Item>) {
        if let [node] = nodes {
            return self.node(node, weight);
        }
        let (mut whole, mut parts, missed) = (Span::default(), Vec::new(), self.ledger.all);
        for node in nodes {
            let (span, part) = self.node(node, weight);
            whole = whole.then(span);
            parts.extend((!part.is_empty()).then_some(part));
        }
        let cycles = self.elapsed(whole.path, missed, weight, parts.iter().flatten());
        (whole, self.ledger.sequence(parts, weight, cycles))
    }

    fn node(&mut self, node: &Node, weight: f64) -> (Span, Vec<Item>) {
        match node {
            Node::Block(block) => self.block(*block, weight),
            Node::Loop(inner) => self.serial(inner, weight),
            Node::If { all, then, otherwise } => {
                self.sequence(if holds(all, &self.values) { then } else { otherwise }, weight)
            }
        }
    }

    fn block(&mut self, at: usize, weight: f64) -> (Span, Vec<Item>) {
        let block = &self.nest.blocks[at];
        let Cost { busy, latency, ports, chain, .. } = block.cost;
        let path = busy.max(latency);
        let references = if self.with_traffic { block.references.clone() } else { 0..0 };
        let footprint = self.ledger.block(references, &self.values);
        self.tally.blocks[at].executions += weight;
        self.tally.blocks[at].busy += weight * busy;
        for item in &footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.rows = item.rows();
            tally.set_conflict = tally.set_conflict.max(self.ledger.set_conflict(item, &footprint));
            tally.place = self.ledger.place(item);
        }
        if !self.in_innermost {
            self.visit(at, &footprint, weight);
        }
        (Span { busy, path, latency, ports, chain, longest: Some((at, path)) }, footprint)
    }

    fn serial(&mut self, inner: &Loop, weight: f64) -> (Span, Vec<Item>) {
        let (start, stop) = (inner.start.eval(&self.values), inner.stop.eval(&self.values));
        let (mut whole, mut sweep, mut drain) = (Span::default(), Sweep::default(), 0.0);
        let mut chained = 0.0;
        self.in_innermost = inner.innermost;
        let budget = self.budget;
        for (stratum, within) in self.sample(inner, start, stop) {
            self.budget = within;
            let count = stratum.count as f64;
            self.values[inner.var.0 as usize] = stratum.at;
            let before: SmallVec<[f64; 16]> =
                self.tally.blocks[inner.blocks.clone()].iter().map(BlockTally::cycles).collect();
            let missed = self.ledger.all;
            let (mut body, footprint) = self.sequence(&inner.body, weight * count);
            if self.with_traffic {
                let cycles = self.elapsed(body.path, missed, weight * count, &footprint);
                self.ledger.iteration(&mut sweep, footprint, (stratum, cycles), inner.depth);
            }

            let core = &self.rates.core;
            self.merge(&mut body, inner, &before);
            // With w more iterations in flight, each takes 1 / (1 + w) of its path.
            let overlapped = (if inner.innermost { body.latency } else { body.path })
                / (1.0 + body.ports.in_flight(core));
            // The path of an outer loop has its busy cycles in it already.
            let waiting = if inner.innermost { 1.0 } else { 1.0 - body.busy / body.path.max(1.0) };
            let overlap = 1.0 - (1.0 - core.chains) * waiting.max(0.0);
            let busy = together(body.busy, overlapped, overlap).max(core.branch);
            let carried = if body.chain.depth <= inner.depth { body.chain.cycles } else { 0.0 };
            self.stall(body, weight * count * (busy - body.busy));
            chained += count * carried;
            drain = (body.path - busy.max(carried)).max(0.0);
            // What does not wait for a chain that binds soon leaves the scheduler.
            if carried > busy && inner.innermost {
                body.ports.floats = body.chain.waiting;
            }
            whole = whole.then(Span {
                latency: count * busy.max(carried),
                busy: count * busy,
                path: count * busy.max(carried),
                ports: Ports::default().plus(body.ports, count),
                chain: body.chain,
                longest: body.longest.map(|(block, path)| (block, count * path)),
            });
        }
        (self.in_innermost, self.budget) = (false, budget);
        let footprint =
            self.ledger.finish(sweep, (inner.depth, inner.var), &mut self.values, weight);
        let Some((longest, _)) = whole.longest else { return (Span::default(), footprint) };
        if inner.innermost {
            self.visit(longest, &footprint, weight);
        }
        self.note_streams(&footprint);
        let core = &self.rates.core;
        // The work that has queued up behind the front end hides a part of the wait for it.
        let queued =
            (whole.busy - whole.ports.issue(core)).min(whole.busy * whole.ports.in_flight(core));
        let surprise = inner.varies || stop - start > HISTORY;
        let lost = if surprise { (core.mispredict - queued).max(0.0) } else { 0.0 };
        self.tally.blocks[longest].busy += weight * lost;
        whole.chain.cycles = chained;
        (Span { busy: whole.busy + lost, path: whole.path + lost + drain, ..whole }, footprint)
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
        strata(start, stop, samples).map(move |stratum| {
            let seen = match ragged {
                Ragged::No => stratum.off_diagonal(depth),
                _ => stratum.for_visit(visit, depth),
            };
            (seen, budget.within(samples, stratum.count as f64 / trips as f64))
        })
    }

    /// Statements of a loop that are in flight together use the ports side by side. `before` has
    /// the cycles of its blocks before this `body`.
    fn merge(&mut self, body: &mut Span, inner: &Loop, before: &[f64]) {
        let core = &self.rates.core;
        let merged = body.ports.busiest(core).0;
        if inner.blocks.len() > 1 && merged < body.busy {
            let saved = (1.0 - merged / body.busy) * body.ports.in_flight(core).min(1.0);
            for (tally, before) in self.tally.blocks[inner.blocks.clone()].iter_mut().zip(before) {
                tally.busy -= saved * (tally.cycles() - before);
            }
            body.busy *= 1.0 - saved;
        }
    }

    fn stall(&mut self, span: Span, cycles: f64) {
        if let Some((block, _)) = span.longest {
            self.tally.blocks[block].stalled += cycles;
        }
    }

    fn visit(&mut self, block: usize, footprint: &[Item], weight: f64) {
        self.tally.blocks[block].visits += weight;
        for item in footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.demanded += weight * item.fresh;
            tally.staggered |= self.ledger.is_staggered(item);
            tally.set_conflict = tally.set_conflict.max(self.ledger.set_conflict(item, footprint));
        }
    }

    fn note_streams(&mut self, footprint: &[Item]) {
        let second = &self.rates.levels[1.min(self.rates.levels.len() - 1)];
        let held =
            footprint.iter().map(|item| item.fresh).sum::<f64>() <= second.sets * second.ways;
        for item in footprint {
            let tally = &mut self.tally.references[item.reference];
            tally.streamed = tally.streamed.max(item.streamed);
            tally.contiguous = tally.contiguous.max(if held {
                item.contiguous(self.rates.core.line)
            } else {
                0.0
            });
        }
    }
}
