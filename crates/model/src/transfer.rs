//! What the lines that each access misses cost.
//!
//! Four paths each serve one line at a time: one from L2, one into L2, the walker of the page tables,
//! and one for non-temporal stores. A line's cycles on a path are those of the probed loop that is
//! most like its own.

use std::collections::BTreeMap;

use rhocast_codegen::Unit;
use rhocast_machine::MAX_CACHES;
use rhocast_onf::BufferId;

use crate::code::Access;
use crate::nest::{Block, Nest};
use crate::rates::Rates;
use crate::traffic::Misses;
use crate::walk::{ReferenceTally, Tally};

/// The streams of the probes behind `MemoryLevel::streams`.
const PROBED_STREAMS: [f64; 3] = [1.0, 4.0, 16.0];
/// The misses from which a prefetcher learns a stream: one, a step, and the same step again.
const TRAINING_LINES: f64 = 3.0;
/// The lines that a prefetcher of L1 brings in vain at the end of a run, as generated loops over runs show.
const OVERSHOT_LINES: f64 = 32.0;
/// A reference that misses in more than this fraction of its block's visits does so steadily.
const STEADY: f64 = 0.75;
/// Arithmetic that takes more than this many times as long as memory slows its stream no further.
const MOST_ARITHMETIC: f64 = 4.0;

/// From L2, into L2, through the page tables, and for non-temporal stores.
pub(crate) const PATHS: usize = 4;

/// What one execution of an access asks of the memory system on average.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Flow {
    /// Cycles of each path, and those by which a prefetcher lets each run ahead of the access.
    pub cycles: [f64; PATHS],
    pub lead: [f64; PATHS],
    /// Cycles by which it may end before its line has come, as a prefetch does.
    pub slack: f64,
    /// Cycles of the load ports, which cannot read L1 while a line enters or leaves it.
    pub fill: f64,
    pub unforeseen: [Unforeseen; MAX_CACHES],
}

/// Misses to one level that no prefetcher saw coming.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Unforeseen {
    /// In one execution, and the fraction of one that earlier executions have left over.
    pub rate: f64,
    pub owed: f64,
    pub latency: f64,
}

/// The lines of one reference in all executions of its block.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Lines {
    /// Their cycles on the path from L2, and on the path into L2 by the level that they come from.
    /// The first number is that of the first path.
    pub cycles: Misses,
    /// The same of those that the code prefetches.
    pub prefetched: Misses,
    /// Cycles for which they wait for room in their sets of L1.
    pub conflicts: f64,
    /// Cycles of the walks of the page tables.
    pub walks: f64,
    pub fill: f64,
    pub unforeseen: Misses,
}

/// The transfers of one worker.
pub(crate) struct Transfers<'a> {
    nest: &'a Nest,
    rates: &'a Rates,
    tally: &'a Tally,
    /// The workers of each phase.
    workers: &'a [i64],
    /// For a part and a buffer: the misses of the reference that has most, and the bytes of its runs.
    main: BTreeMap<(usize, BufferId), (f64, f64)>,
    /// For a phase and a buffer: the lines that the code prefetches, and those that miss L2.
    prefetches: BTreeMap<(usize, BufferId), (f64, f64)>,
}

fn between(a: f64, b: f64, fraction: f64) -> f64 {
    a + (b - a) * fraction.clamp(0.0, 1.0)
}

fn accesses(block: &Block) -> impl Iterator<Item = (Unit, &Access)> {
    block.ops.iter().filter_map(|op| Some((op.unit, op.access.as_deref()?)))
}

impl<'a> Transfers<'a> {
    pub fn new(nest: &'a Nest, rates: &'a Rates, tally: &'a Tally, workers: &'a [i64]) -> Self {
        let (main, prefetches) = Default::default();
        let mut it = Transfers { nest, rates, tally, workers, main, prefetches };
        for (block, executions) in nest.blocks.iter().zip(&tally.blocks) {
            for (_, access) in accesses(block).filter(|(unit, _)| *unit == Unit::Prefetch) {
                access.buffer.inspect(|buffer| {
                    it.prefetches.entry((block.phase, *buffer)).or_default().0 += executions
                });
            }
            for at in block.references.clone() {
                let (own, buffer) = (&tally.references[at], nest.references[at].buffer);
                it.prefetches.entry((block.phase, buffer)).or_default().1 += own.misses[1];
                let most = it.main.entry((block.part, buffer)).or_default();
                *most = if own.misses[0] > most.0 { (own.misses[0], own.streamed) } else { *most };
            }
        }
        it
    }

    /// The fraction of a block's visits in which its bursts of misses come, as when a column of a
    /// matrix reaches its next lines. It is 0 if there are none.
    pub fn bursts(&self, block: &Block) -> f64 {
        let (mut mean, mut peak) = (0.0, 0.0);
        for own in &self.tally.references[block.references.clone()] {
            for (level, from) in self.rates.memory_levels.iter().enumerate() {
                let cycles =
                    if own.bursts[level] < STEADY { own.misses[level] * from.strided } else { 0.0 };
                (mean, peak) =
                    (mean + cycles, peak + cycles / own.bursts[level].max(f64::MIN_POSITIVE));
            }
        }
        if mean > 0.0 { mean / peak } else { 0.0 }
    }

    /// The lines of each reference of a block, were all its visits like those in a burst or like the
    /// others. With `None` they are the true ones.
    pub fn lines(&self, block: &Block, in_burst: Option<bool>) -> Vec<Lines> {
        let (all, bursts) = (&self.tally.references[block.references.clone()], self.bursts(block));
        let scaled = |own: &ReferenceTally| {
            let mut inner = f64::INFINITY;
            let misses = std::array::from_fn(|level| {
                let peak = own.bursts[level].max(bursts).recip();
                let times = match in_burst.filter(|_| bursts > 0.0) {
                    None => 1.0,
                    Some(true) => peak,
                    Some(false) => ((1.0 - bursts * peak) / (1.0 - bursts)).max(0.0),
                };
                inner = inner.min(if own.misses[level] > 0.0 {
                    own.misses[level] * times
                } else {
                    0.0
                });
                inner
            });
            (misses, own.rows.max(1.0))
        };
        let misses: Vec<(Misses, f64)> = all.iter().map(scaled).collect();
        // The rows that are read side by side from beyond each level, weighed by how often they miss.
        let streams = std::array::from_fn(|level| {
            let most = misses
                .iter()
                .map(|(own, rows)| own[level] / rows)
                .fold(f64::MIN_POSITIVE, f64::max);
            misses.iter().map(|(own, _)| own[level]).sum::<f64>() / most
        });
        let lines = |(at, (misses, _)): (usize, &(Misses, f64))| {
            self.reference(block, at, misses, &streams)
        };
        let mut lines: Vec<Lines> = block.references.clone().zip(&misses).map(lines).collect();
        // While the lines of some sets wait for room, those of the others go on.
        let with = |own: &ReferenceTally| {
            let same = all.iter().zip(&lines).filter(|(other, _)| other.place == own.place);
            same.map(|(_, lines)| lines.conflicts).sum::<f64>()
        };
        let longest = all.iter().filter(|own| own.set_conflict > 0.0).map(with).fold(0.0, f64::max);
        let sum = lines.iter().map(|own| own.conflicts).sum::<f64>().max(f64::MIN_POSITIVE);
        lines.iter_mut().for_each(|own| own.conflicts *= longest / sum);
        lines
    }

    fn reference(&self, block: &Block, at: usize, misses: &Misses, streams: &Misses) -> Lines {
        let (rates, own, buffer) =
            (self.rates, &self.tally.references[at], self.nest.references[at].buffer);
        let (last, mut lines) = (rates.memory_levels.len() - 1, Lines::default());
        // The tail of a row belongs to the stream of the code that reads most of it.
        let run = (own.streamed.max(self.main[&(block.part, buffer)].1) / rates.core.line as f64)
            .max(1.0);
        let (prefetches, missed) = self.prefetches[&(block.phase, buffer)];
        let prefetched = if prefetches > 0.0 { (prefetches / missed).min(1.0) } else { 0.0 };
        let is_dirty = self.nest.is_dirtied(block, buffer);
        lines.walks = rates.tlb_miss * own.walks;
        for (level, from) in
            rates.memory_levels.iter().enumerate().filter(|(at, _)| misses[*at] > 0.0)
        {
            let count = misses[level] - misses.get(level + 1).unwrap_or(&0.0);
            // What a cold call writes stays in the cache that would have held it anyway.
            let dirty = if is_dirty { 1.0 - own.cold[level] / own.misses[level] } else { 0.0 };
            let ([one, few, many], n) = (PROBED_STREAMS, streams[level]);
            let streamed = match n < few {
                true => between(from.streams[1], from.streams[0], (few / n - one) / (few - one)),
                false => between(from.streams[1], from.streams[2], (n - few) / (many - few)),
            };
            // Prefetchers fill the gaps of a region that is in use.
            let run = if level > 0 { run.max(own.dense / rates.core.line as f64) } else { run };
            let starts = if level == last { 1.0 } else { OVERSHOT_LINES } / run;
            let mut each =
                between(streamed, from.strided.max(streamed), starts) + dirty * from.dirty;
            if level < last {
                let with_all = from.all_cores.0 + dirty * from.all_cores.1;
                each =
                    between(each, with_all.max(each), rates.occupancy(self.workers[block.phase]));
            }
            // Every line passes through L2.
            let (cycles, demanded) = match level {
                0 => (misses[0] * each, count + prefetched * misses[1]),
                _ => (count * each, count * (1.0 - prefetched)),
            };
            lines.prefetched[level] = if level > 0 { cycles * prefetched } else { 0.0 };
            lines.cycles[level] = cycles * if level > 0 { 1.0 - prefetched } else { 1.0 };
            lines.unforeseen[level] = demanded * (TRAINING_LINES / run).min(1.0);
            lines.conflicts +=
                demanded * own.set_conflict * from.conflicting[usize::from(is_dirty)];
            lines.fill += demanded * from.fill
                + if level == 0 && is_dirty { misses[0] * from.fill } else { 0.0 };
        }
        // The lines of another core were priced as those of the shared cache.
        let shared = last.saturating_sub(1);
        lines.cycles[shared] +=
            own.travelled * (rates.exchange - rates.memory_levels[shared].streams[0]).max(0.0);
        lines
    }

    /// The flow of each access of each block, in its bursts or between them. `alone` has the cycles of
    /// all executions of each block with its data in L1.
    pub fn flows(&self, in_burst: bool, alone: &[f64]) -> Vec<Vec<Flow>> {
        let mut prefetched = BTreeMap::<(usize, BufferId), Misses>::new();
        for block in &self.nest.blocks {
            for (at, lines) in block.references.clone().zip(self.lines(block, None)) {
                let sum =
                    prefetched.entry((block.phase, self.nest.references[at].buffer)).or_default();
                *sum = std::array::from_fn(|level| sum[level] + lines.prefetched[level]);
            }
        }
        let of_block = |((block, executions), alone): ((&Block, &f64), &f64)| {
            if *executions <= 0.0 {
                return Vec::new();
            }
            let mut touches = self.touches(block, in_burst, *alone);
            let mut counts = vec![0.0; touches.len()];
            accesses(block)
                .filter_map(|(_, access)| access.touch)
                .for_each(|at| counts[at] += executions);
            touches.iter_mut().zip(counts).for_each(|(flow, count)| *flow = flow.over(count));
            let flow = |(nth, (unit, access)): (usize, (Unit, &Access))| match (
                access.touch,
                access.buffer,
            ) {
                (Some(at), _) => touches[at].staggered(nth),
                (None, Some(buffer)) if unit == Unit::Prefetch => {
                    let key = (block.phase, buffer);
                    let cycles = prefetched.get(&key).copied().unwrap_or_default();
                    let flow = self
                        .flow(&Lines { cycles, ..Lines::default() })
                        .over(self.prefetches[&key].0);
                    Flow { slack: flow.lead[1], lead: [0.0; PATHS], ..flow }
                }
                _ => {
                    let lines = access.nontemporal_bytes as f64 / self.rates.core.line as f64;
                    let each = [0.0, self.rates.nontemporal_amid, 0.0, self.rates.nontemporal.0];
                    Flow { cycles: each.map(|cycles| lines * cycles), ..Flow::default() }
                }
            };
            accesses(block).enumerate().map(flow).collect()
        };
        self.nest.blocks.iter().zip(&self.tally.blocks).zip(alone).map(of_block).collect()
    }

    /// The flow of all the accesses of each touch together.
    fn touches(&self, block: &Block, in_burst: bool, alone: f64) -> Vec<Flow> {
        let (last, mut lines) =
            (self.rates.memory_levels.len() - 1, self.lines(block, Some(in_burst)));
        let far: f64 = lines.iter().map(|own| own.cycles[last]).sum();
        for own in lines.iter_mut().filter(|own| own.cycles[last] > 0.0) {
            own.cycles[last] *=
                1.0 + (1.0 - self.rates.overlap) * (alone / far).min(MOST_ARITHMETIC);
        }
        let of_touch = |references: &std::ops::Range<usize>| {
            let own = references.clone().map(|at| lines[at - block.references.start]);
            self.flow(&own.fold(Lines::default(), Lines::plus))
        };
        block.touches.iter().map(of_touch).collect()
    }

    fn flow(&self, lines: &Lines) -> Flow {
        let latency =
            |level: usize| self.rates.memory_levels.get(level).map_or(0.0, |from| from.latency);
        let outer: f64 = lines.cycles[1..].iter().sum();
        let lead = (1..MAX_CACHES).map(|level| lines.cycles[level] * latency(level)).sum::<f64>();
        Flow {
            cycles: [lines.cycles[0].max(lines.conflicts), outer, lines.walks, 0.0],
            lead: [latency(0), lead / outer.max(f64::MIN_POSITIVE), 0.0, 0.0],
            slack: 0.0,
            fill: lines.fill,
            unforeseen: std::array::from_fn(|level| Unforeseen {
                rate: lines.unforeseen[level],
                owed: 0.0,
                latency: latency(level),
            }),
        }
    }
}

impl Lines {
    pub fn plus(self, other: Lines) -> Lines {
        let sum = |a: Misses, b: Misses| std::array::from_fn(|level| a[level] + b[level]);
        Lines {
            cycles: sum(self.cycles, other.cycles),
            prefetched: sum(self.prefetched, other.prefetched),
            walks: self.walks + other.walks,
            conflicts: self.conflicts + other.conflicts,
            fill: self.fill + other.fill,
            unforeseen: sum(self.unforeseen, other.unforeseen),
        }
    }
}

impl Flow {
    /// That of one of so many executions.
    fn over(self, count: f64) -> Flow {
        let unforeseen = self.unforeseen.map(|miss| Unforeseen { rate: miss.rate / count, ..miss });
        Flow {
            cycles: self.cycles.map(|all| all / count),
            fill: self.fill / count,
            unforeseen,
            ..self
        }
    }

    /// The same with its misses at other executions than those of its neighbours.
    fn staggered(self, nth: usize) -> Flow {
        let owed = (0.5 + nth as f64 * crate::sample::STEPS[0]).fract();
        Flow { unforeseen: self.unforeseen.map(|miss| Unforeseen { owed, ..miss }), ..self }
    }
}
