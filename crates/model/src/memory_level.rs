//! What the lines of one reference cost, from each memory level.

use rhocast_onf::Onf;

use crate::Ceilings;
use crate::limits::{Amount, within};
use crate::rates::{MemoryLevel, Rates, hidden, together};
use crate::walk::ReferenceTally;

/// The streams of the probes behind `MemoryLevel::streamed` and `MemoryLevel::many`.
pub(crate) const PROBED_STREAMS: (f64, f64) = (4.0, 16.0);
/// The misses from which a prefetcher learns a stream: one, a step, and the same step again.
const TRAINING_LINES: f64 = 3.0;

/// How one reference of a block reads its lines.
pub(crate) struct Reader<'a> {
    pub tally: &'a ReferenceTally,
    /// Whether they are written before they leave again.
    pub dirty: bool,
    /// Whether it stores.
    pub written: bool,
    /// Whether it stores to many rows side by side.
    pub scatters: bool,
    /// The fraction of its stores that span two lines.
    pub split: f64,
    /// The part of the code that prefetches them.
    pub prefetcher: Option<usize>,
    /// The lines of its runs.
    pub run: f64,
    /// The lines in a row of all that it reads while L2 holds that. The code prefetches in such runs.
    pub block_run: f64,
}

impl Reader<'_> {
    /// The fraction of its lines that come before a prefetcher has found their run.
    pub fn unforeseen(&self) -> f64 {
        if self.prefetcher.is_some() { 0.0 } else { (TRAINING_LINES / self.run).min(1.0) }
    }

    /// Its lines that come from the memory level at this position.
    pub fn lines(&self, level: usize) -> f64 {
        self.tally.misses[level] - self.tally.misses.get(level + 1).unwrap_or(&0.0)
    }

    /// Cycles for one core alone to have a line, among so many `streams`.
    pub fn cycles(&self, rates: &Rates, level: usize, streams: f64) -> f64 {
        let (source, (few, many)) = (&rates.memory_levels[level], PROBED_STREAMS);
        let streamed = match streams < few {
            true => between(source.streamed, source.single, (few / streams - 1.0) / (few - 1.0)),
            false => between(source.streamed, source.many, (streams - few) / (many - few)),
        };
        let strided = source.strided.max(streamed);
        let slow = if level + 1 == rates.memory_levels.len() {
            // Rows that start together wait together, until a prefetcher has got ahead in them.
            let each = rates.restart / (self.run * self.tally.rows.max(1.0));
            each / (strided - streamed).max(f64::MIN_POSITIVE)
        } else if self.scatters {
            // Prefetchers follow few streams of stores.
            1.0
        } else {
            TRAINING_LINES / self.run
        };
        let whole = between(streamed, strided, slow) + self.written(source, slow);
        // Among many streams, nothing prefetches the lines of a store that spans two.
        let waits = self.split * ((streams - few) / (many - few)).clamp(0.0, 1.0);
        between(whole, source.split.max(whole), waits) + self.walk(rates)
    }

    /// The same for a line that the code prefetches.
    pub fn prefetched(&self, rates: &Rates, level: usize) -> f64 {
        let source = &rates.memory_levels[level];
        if level + 1 < rates.memory_levels.len() {
            return source.prefetched + self.written(source, 0.0) + self.walk(rates);
        }
        let page = (rates.shape.page_bytes / rates.core.line) as f64;
        let short = between(rates.in_runs, source.strided, self.block_run.recip());
        between(source.prefetched, short.max(source.prefetched), page / self.block_run)
            + self.written(source, 0.0)
            + self.walk(rates)
    }

    /// What writing back adds to a line, if the fraction `slow` of the lines are strided.
    fn written(&self, source: &MemoryLevel, slow: f64) -> f64 {
        if self.dirty { between(source.dirty.0, source.dirty.1, slow) } else { 0.0 }
    }

    /// What misses of the TLB add to each of its lines.
    fn walk(&self, rates: &Rates) -> f64 {
        let walks = self.tally.walks;
        rates.tlb.1 * walks / self.tally.misses[0].max(walks).max(1.0)
    }

    /// Cycles for which all its lines wait for room in the few sets of L1 that they go to.
    fn conflicts(&self, rates: &Rates) -> f64 {
        let from = |level: usize| {
            let source = &rates.memory_levels[if self.prefetcher.is_some() { 0 } else { level }];
            self.lines(level) * source.conflicting
        };
        // A line that was written has to leave before the next can come.
        let leaving = if self.dirty { self.tally.misses[0] } else { 0.0 };
        let alone = (0..rates.memory_levels.len()).map(from).sum::<f64>()
            + leaving * rates.memory_levels[0].conflicting;
        alone * (rates.conflict_sets * self.tally.set_conflict).min(1.0)
    }
}

/// Cycles for which lines wait for room in L1. While those of some sets wait, the others go on.
pub(crate) fn conflicts(rates: &Rates, readers: &[Reader]) -> f64 {
    let with = |reader: &Reader| {
        let same = readers.iter().filter(|other| other.tally.place == reader.tally.place);
        same.map(|other| other.conflicts(rates)).sum::<f64>()
    };
    readers.iter().filter(|reader| reader.tally.set_conflict > 0.0).map(with).fold(0.0, f64::max)
}

fn between(a: f64, b: f64, fraction: f64) -> f64 {
    a + (b - a) * fraction.clamp(0.0, 1.0)
}

/// How many rows are read side by side from beyond a level, each weighed by how often it misses.
pub(crate) fn streams(readers: &[Reader], level: usize) -> f64 {
    let most = readers.iter().map(|reader| reader.tally.misses[level] / reader.tally.rows.max(1.0));
    let all: f64 = readers.iter().map(|reader| reader.tally.misses[level]).sum();
    (all / most.fold(f64::MIN_POSITIVE, f64::max)).max(1.0)
}

/// What a line that takes one core its `own` cycles costs while other workers do the same.
/// If it is `dirty`, some cycles of writing it back may be `hidden`.
pub(crate) fn line_cycles(
    rates: &Rates,
    level: usize,
    own: f64,
    (dirty, hidden): (bool, f64),
    workers: i64,
) -> f64 {
    let source = &rates.memory_levels[level];
    let all_cores = source.all_cores.0 + if dirty { source.all_cores.1 - hidden } else { 0.0 };
    if level + 1 == rates.memory_levels.len() {
        own.max(all_cores * share(rates, workers))
    } else {
        own + (all_cores - own).max(0.0) * rates.occupancy(workers)
    }
}

/// The best rates of the cores that an ONF uses.
pub(crate) fn ceilings(rates: &Rates, onf: &Onf) -> Ceilings {
    let workers = onf.workers().min(rates.shape.cores);
    let cycles = workers as f64 * rates.clock;
    let fma =
        rates.core.fma.whole * (1.0 + (rates.all_core_slowdown - 1.0) * rates.occupancy(workers));
    let stated = |amount, rate| within(&rates.limits, amount, workers as f64, rate);
    let bandwidth = |(level, source): (usize, &MemoryLevel)| {
        let best = source.single.min(source.streamed);
        let each = line_cycles(rates, level, best, (false, 0.0), workers);
        let place = Some(level + 1).filter(|next| *next < rates.memory_levels.len());
        stated(Amount::Read(place), cycles * rates.core.line as f64 / each)
    };
    Ceilings {
        peak: stated(Amount::Flops, cycles * 2.0 * rates.lanes / fma),
        bandwidths: rates.memory_levels.iter().enumerate().map(bandwidth).collect(),
    }
}

/// Cycles in which memory serves all workers, if each reads and writes so many lines.
pub(crate) fn saturated(rates: &Rates, (read, written): (f64, f64), workers: i64) -> f64 {
    let (reading, added) = rates.memory_levels[rates.memory_levels.len() - 1].all_cores;
    let writing = rates.nontemporal.1.min(reading + added);
    let overlap = hidden(reading, writing, reading + added);
    together(read * reading, written * writing, overlap) * share(rates, workers)
}

/// The fraction of all cores that work.
fn share(rates: &Rates, workers: i64) -> f64 {
    (workers as f64 / rates.shape.cores as f64).min(1.0)
}
