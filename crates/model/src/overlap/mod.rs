//! One worker's cycles for the blocks of a phase: their instructions, set against their transfers.

mod block;

use std::collections::BTreeMap;

use self::block::{Run, alone};
use crate::Bound;
use crate::limits::Demand;
use crate::memory_level::{PROBED_STREAMS, Reader, saturated};
use crate::nest::Nest;
use crate::rates::{Rates, together};
use crate::walk::{ReferenceTally, Tally};

/// Cycles of one block, over all its executions.
#[derive(Clone, Copy)]
pub(crate) struct Cycles {
    pub total: f64,
    pub core: f64,
    pub transfer: f64,
    /// Those of the transfers that are from a shared cache or from memory.
    pub shared: f64,
    /// Those of the front end.
    pub issue: f64,
    /// Those of the ports that load.
    pub loads: f64,
    pub bound: Bound,
}

impl Cycles {
    pub fn times(self, factor: f64) -> Cycles {
        let Cycles { total, core, transfer, shared, issue, loads, bound } = self;
        let [total, core, transfer, shared, issue, loads] =
            [total, core, transfer, shared, issue, loads].map(|n| n * factor);
        Cycles { total, core, transfer, shared, issue, loads, bound }
    }

    /// The same at a clock higher by this fraction, which shared caches and memory ignore.
    fn boosted(self, fraction: f64) -> Cycles {
        let (quicker, kept) =
            (self.times((1.0 + fraction).recip()), fraction / (1.0 + fraction) * self.shared);
        let total = (quicker.total + kept).min(self.total);
        Cycles { total, transfer: quicker.transfer + kept, shared: self.shared, ..quicker }
    }

    /// The total with something else on the core's other hardware thread. That takes every second
    /// slot of the front end, and so doubles what issue binds. It also competes for the caches.
    pub fn disturbed(&self, rates: &Rates) -> f64 {
        let contended = rates.contention * self.loads.max(self.transfer).min(self.total);
        (self.total + contended).hypot(3f64.sqrt() * self.issue.min(self.total))
    }

    /// Adds cycles of waiting for a `source`, which binds if they are a good part of the total.
    fn wait(&mut self, cycles: f64, source: Bound) {
        self.total += cycles;
        self.bound = if cycles > BINDING * self.total { source } else { self.bound };
    }
}

/// Waiting that is this fraction of a block's cycles is said to bind it.
const BINDING: f64 = 0.2;

/// A block, if nothing of it overlaps with another.
struct Alone {
    /// With the prefetched lines taken to be in L2.
    cycles: Cycles,
    part: usize,
    /// Cycles in which those lines come, the part that prefetches them, and from where they come.
    prefetched: f64,
    prefetcher: usize,
    source: Bound,
    /// Cycles in which its other lines come from memory.
    far: f64,
    /// And from the caches.
    cached: f64,
    /// Cycles that it takes only because its stores wait for their lines.
    storing: f64,
    /// Cycles of waiting for caches and of leaving them idle, which neighbouring blocks can use.
    near: (f64, f64),
    asked: Demand,
}

/// One worker's part of a phase.
#[derive(Default)]
pub(crate) struct Priced {
    /// The cycles of each block that runs.
    pub blocks: Vec<(usize, Cycles)>,
    /// The fewest cycles that the machine's declared ceilings allow.
    pub least: f64,
}

/// What holds for all phases of a call.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// The fraction by which its clock is higher.
    pub boost: f64,
    /// What each FLOP counts for against a ceiling.
    pub flop_worth: f64,
}

/// Prices one worker's part of a phase.
pub(crate) fn phase(
    nest: &Nest,
    rates: &Rates,
    tally: &Tally,
    phase: usize,
    workers: i64,
    Call { boost, flop_worth }: Call,
) -> Priced {
    let runs = |at: &usize| nest.blocks[*at].phase == phase && tally.blocks[*at].executions > 0.0;
    let all: Vec<usize> = (0..nest.blocks.len()).filter(runs).collect();
    // The tail of a row belongs to the stream of the code that reads most of it.
    let mut main = BTreeMap::<_, &ReferenceTally>::new();
    for block in all.iter().map(|at| &nest.blocks[*at]) {
        for at in block.references.clone() {
            let own = &tally.references[at];
            let most = main.entry((block.part, nest.references[at].buffer)).or_insert(own);
            *most = if own.misses[0] > most.misses[0] { own } else { most };
        }
    }
    let price = |at: &usize| {
        let block = &nest.blocks[*at];
        let reader = |at: usize| {
            let (reference, tally) = (&nest.references[at], &tally.references[at]);
            let (main, line) = (main[&(block.part, reference.buffer)], rates.core.line as f64);
            let run = tally.streamed.max(main.streamed) / line;
            Reader {
                tally,
                dirty: nest.is_dirtied(block, reference.buffer),
                scatters: reference.written && tally.rows > PROBED_STREAMS.0,
                written: reference.written,
                split: reference.split,
                prefetcher: nest.prefetcher(block, reference.buffer),
                run,
                block_run: run.max(tally.contiguous.max(main.contiguous) / line),
            }
        };
        let readers: Vec<Reader> = block.references.clone().map(reader).collect();
        alone(rates, Run { block, own: &tally.blocks[*at], readers: &readers }, workers)
    };
    let mut priced: Vec<Alone> = all.iter().map(price).collect();
    // A few stores wait in the core's queue, while the other blocks of their part compute.
    let stores = |it: &Alone| (it.storing, (it.cycles.core - it.cached - it.far).max(0.0));
    fill_gaps(&mut priced, nest.titles.len(), rates.memory_levels[0].overlap, stores);
    // Short blocks of a part are in flight together, so one computes while another waits for a cache.
    fill_gaps(&mut priced, nest.titles.len(), rates.core.load_store, |it| it.near);
    wait_for_prefetches(&mut priced, nest.titles.len(), rates);
    // The clock of the cores speeds up neither of the next two.
    priced.iter_mut().for_each(|block| block.cycles = block.cycles.boosted(boost));
    share_memory(&mut priced, rates, workers);
    let least = keep_to_limits(&mut priced, rates, workers, flop_worth);
    Priced {
        blocks: all.into_iter().zip(priced.into_iter().map(|block| block.cycles)).collect(),
        least,
    }
}

/// Lets the blocks of a part wait while others compute. `own` gives a block's waits and its idle time.
fn fill_gaps(blocks: &mut [Alone], parts: usize, overlap: f64, own: fn(&Alone) -> (f64, f64)) {
    let mut sums = vec![(0.0, 0.0); parts];
    for (part, (waits, idle)) in blocks.iter().map(|block| (block.part, own(block))) {
        sums[part] = (sums[part].0 + waits, sums[part].1 + idle);
    }
    for block in blocks.iter_mut().filter(|block| own(block).0 > 0.0) {
        let (waits, idle) = sums[block.part];
        let saved = waits + idle - together(waits, idle, overlap);
        block.cycles.total -= saved * own(block).0 / waits;
    }
}

/// Prefetched lines arrive while the part that prefetches them has no other lines under way.
fn wait_for_prefetches(blocks: &mut [Alone], parts: usize, rates: &Rates) {
    let mut sums = vec![(0.0, 0.0); parts];
    for block in &*blocks {
        sums[block.part].0 += (block.cycles.total - block.far - block.cached).max(0.0);
        sums[block.prefetcher].1 += block.prefetched;
    }
    for block in blocks.iter_mut().filter(|block| block.prefetched > 0.0) {
        let (idle, prefetched) = sums[block.prefetcher];
        let waits = together(idle, prefetched, rates.prefetch_overlap) - idle;
        block.cycles.wait(waits * block.prefetched / prefetched, block.source);
    }
}

/// Workers are not in step, so memory is too slow for them only if it is so over the whole phase.
fn share_memory(blocks: &mut [Alone], rates: &Rates, workers: i64) {
    let lines = |Alone { asked: Demand { memory, .. }, .. }: &Alone| {
        [memory.read, memory.updated + memory.nontemporal]
            .map(|bytes| bytes / rates.core.line as f64)
    };
    let [read, written] = [0, 1].map(|at| blocks.iter().map(|block| lines(block)[at]).sum::<f64>());
    if workers.min(rates.shape.cores) > 1 && read + written > 0.0 {
        let fraction = |block: &Alone| lines(block).iter().sum::<f64>() / (read + written);
        stretch(blocks, saturated(rates, (read, written), workers), fraction, Bound::Memory);
    }
}

/// Stretches a phase to each stated ceiling. Returns the most cycles that a declared one takes.
fn keep_to_limits(blocks: &mut [Alone], rates: &Rates, workers: i64, flop_worth: f64) -> f64 {
    let (cores, mut most) = (workers.min(rates.shape.cores) as f64, 0f64);
    let all = blocks.iter().map(|block| block.asked).fold(Demand::default(), Demand::plus);
    let counted = Demand { flops: flop_worth * all.flops, ..all };
    for limit in &rates.limits {
        let least = cores * rates.clock * limit.least_s(&counted, cores);
        if least > 0.0 {
            stretch(
                blocks,
                least,
                |block| limit.weight(&block.asked) / limit.weight(&all),
                limit.bound(),
            );
        }
        most = most.max(if limit.is_published { 0.0 } else { least });
    }
    most
}

/// Has each block wait for its `fraction` of what the phase lacks of the `least` cycles of a resource.
fn stretch(blocks: &mut [Alone], least: f64, fraction: impl Fn(&Alone) -> f64, source: Bound) {
    let waits = (least - blocks.iter().map(|block| block.cycles.total).sum::<f64>()).max(0.0);
    for block in blocks {
        let own = waits * fraction(block);
        let cycles = &mut block.cycles;
        cycles.wait(own, source);
        match source {
            Bound::Memory => {
                (cycles.transfer, cycles.shared) = (cycles.transfer + own, cycles.shared + own)
            }
            Bound::Cache(_) => cycles.transfer += own,
            _ => cycles.core += own,
        }
    }
}
