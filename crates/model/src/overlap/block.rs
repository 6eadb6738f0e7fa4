//! The cycles of one block, if nothing of it overlaps with another.

use super::{Alone, BINDING, Cycles};
use crate::Bound;
use crate::limits::{self, Moved};
use crate::memory_level::{Reader, conflicts, line_cycles, streams};
use crate::nest::Block;
use crate::rates::{Core, Rates, together, with_caches, with_memory};
use crate::traffic::Misses;
use crate::walk::BlockTally;

/// Lines for which stores can wait while the core goes on: about the store queue of common cores.
const QUEUED_LINES: f64 = 48.0;

/// All executions of a block.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub block: &'a Block,
    pub own: &'a BlockTally,
    pub readers: &'a [Reader<'a>],
}

impl Run<'_> {
    /// The lines of some readers that miss a level.
    fn lines(self, level: usize, counts: impl Fn(&Reader) -> bool) -> f64 {
        self.readers.iter().filter(|reader| counts(reader)).map(|r| r.tally.misses[level]).sum()
    }
}

/// What a reference costs in the visits in which its lines come from one place.
struct Demand {
    /// The fraction of the visits in which they come from here or from further out.
    fraction: f64,
    /// What coming from here adds to coming from one level further in, were it so in every visit:
    /// to the cycles of the caches, and to those of memory.
    near: f64,
    far: f64,
}

/// The transfers of one block.
#[derive(Default)]
struct Transfers {
    demands: Vec<Demand>,
    /// Cycles of the lines that it waits for and of the prefetched ones, by memory level.
    late: Misses,
    prefetched: Misses,
    /// The lines of its non-temporal stores.
    nontemporal: f64,
}

impl Transfers {
    fn of(rates: &Rates, run: Run, workers: i64) -> Transfers {
        let (last, mut all) = (rates.memory_levels.len() - 1, Transfers::default());
        let streams: Misses = std::array::from_fn(|level| streams(run.readers, level));
        let hidden = hidden_write_back(rates, run);
        for reader in run.readers {
            all.add(rates, reader, |level| {
                let hidden = if level == 0 && reader.dirty { hidden } else { 0.0 };
                let alone = reader.cycles(rates, level, streams[level]) - hidden;
                match level == last {
                    true => alone,
                    false => line_cycles(rates, level, alone, (reader.dirty, hidden), workers),
                }
            });
        }
        all.nontemporal =
            run.own.executions * run.block.nontemporal_bytes as f64 / rates.core.line as f64;
        let (read, nontemporal) = (all.late[last], all.nontemporal * rates.nontemporal.0);
        all.late[last] = together(read, nontemporal, rates.nontemporal_overlap);
        all.demands.push(Demand { fraction: 1.0, near: 0.0, far: all.late[last] - read });
        all
    }

    /// Adds a reader, whose lines cost `each` if nothing prefetches them.
    fn add(&mut self, rates: &Rates, reader: &Reader, each: impl Fn(usize) -> f64) {
        let (last, tally) = (rates.memory_levels.len() - 1, reader.tally);
        let mut inner = 0.0;
        for level in (0..=last).filter(|level| tally.misses[*level] > 0.0) {
            let (lines, each) = (reader.lines(level), each(level).max(inner));
            if level > 0 && reader.prefetcher.is_some() {
                self.prefetched[level] += lines * reader.prefetched(rates, level);
                self.late[0] += lines * inner;
                continue;
            }
            self.late[level] += lines * each;
            let [near, far] = if level == last { [-inner, each] } else { [each - inner, 0.0] };
            let (fraction, all) = (tally.fraction(level), tally.misses[level]);
            self.demands.push(Demand {
                fraction,
                near: all * near / fraction,
                far: all * far / fraction,
            });
            inner = each;
        }
        // The lines of another core were priced as those of the shared cache.
        let shared = rates.memory_levels[last.saturating_sub(1)].single;
        let near = tally.travelled * (rates.exchange - shared).max(0.0);
        self.late[last.saturating_sub(1)] += near;
        self.demands.push(Demand { fraction: 1.0, near, far: 0.0 });
    }
}

/// Prices a block, whose references read so.
pub(super) fn alone(rates: &Rates, run: Run, workers: i64) -> Alone {
    let Run { block, own, readers } = run;
    let (last, ports) = (rates.memory_levels.len() - 1, &block.cost.ports);
    let slowdown = 1.0 + (rates.all_core_slowdown - 1.0) * rates.occupancy(workers);
    // What lines from L2 take of the ports is also in its overlap, so that is only a bound.
    let [filled, busy] = [0, 1].map(|first| (own.busy + fills(rates, run, first)) * slowdown);
    let core = busy + own.stalled;
    let Transfers { demands, late, prefetched, nontemporal } = Transfers::of(rates, run, workers);

    let near = late[..last].iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let hidden = late[..last].iter().zip(&rates.memory_levels).map(|(n, from)| n * from.overlap);
    let overlap = hidden.sum::<f64>() / near - contested(rates, run, core);
    let total = expected(core, demands, (overlap.max(0.0), rates.memory_levels[last].overlap));
    let sparse: f64 = (1..=last).map(|level| waiting(rates, run, level)).sum();
    // While one array waits for room in its sets, the others go on.
    let conflicts = conflicts(rates, readers);
    let total = together(total.max(sparse).max(filled), conflicts, rates.core.overlap);

    let moving = near.max(late[last]).max(sparse);
    let bound = match moving.max(conflicts) <= core.max(filled) {
        true if own.stalled > BINDING * core => Bound::Latency,
        true => block.cost.bound,
        false if conflicts > moving => Bound::Conflicts,
        false => source(&late[..=last]),
    };
    let is_shared = |at: &usize| rates.levels.get(at + 1).is_none_or(|next| next.shared_by > 1);
    let shared: f64 =
        (0..=last).filter(is_shared).map(|level| late[level] + prefetched[level]).sum();
    let cycles = Cycles {
        total: total + own.executions * ports.blocked,
        core,
        transfer: moving.max(conflicts).max(late[last] + prefetched.iter().sum::<f64>()),
        shared: shared.max(sparse),
        issue: own.executions * ports.issue(&rates.core),
        loads: own.executions * ports.loads,
        bound,
    };
    let each_visit = own.executions * ports.instructions / own.visits.max(1.0);
    let reach = if late[last] > 0.0 { 0.0 } else { (rates.core.window / each_visit).min(1.0) };
    let stored = run.lines(0, |reader| reader.written);
    let queued = (QUEUED_LINES * own.visits).min(stored) / run.lines(0, |_| true).max(1.0);
    let storing = (total - core) * queued;
    Alone {
        cycles,
        prefetched: prefetched.iter().sum(),
        near: (reach * (near - core - storing).max(0.0), reach * (core - near).max(0.0)),
        part: block.part,
        prefetcher: readers.iter().find_map(|reader| reader.prefetcher).unwrap_or(block.part),
        source: source(&prefetched[..=last]),
        far: late[last],
        cached: near,
        storing,
        asked: asked(rates, run, nontemporal),
    }
}

/// Its FLOP and its bytes, with so many lines of non-temporal stores.
fn asked(rates: &Rates, run: Run, nontemporal: f64) -> limits::Demand {
    let (ports, line) = (&run.block.cost.ports, rates.core.line as f64);
    let [flops, loaded, stored] = [ports.under_peak, ports.loaded, ports.stored]
        .map(|n| run.own.executions * n.elements(rates.lanes));
    let beyond = |level: usize| Moved {
        read: line * run.lines(level, |_| true),
        updated: line * run.lines(level, |reader| reader.dirty),
        nontemporal: 0.0,
    };
    let element = rates.core.vector_bytes as f64 / rates.lanes;
    let first = Moved { read: element * loaded, updated: element * stored, nontemporal: 0.0 };
    limits::Demand {
        flops,
        matrix_flops: 0.0,
        caches: std::array::from_fn(|level| level.checked_sub(1).map_or(first, beyond)),
        memory: Moved { nontemporal: line * nontemporal, ..beyond(rates.memory_levels.len() - 1) },
    }
}

/// The memory level that takes the most of these cycles.
fn source(cycles: &[f64]) -> Bound {
    match (1..).zip(cycles).max_by(|a, b| a.1.total_cmp(b.1)) {
        Some((level, _)) if level < cycles.len() => Bound::Cache(level),
        _ => Bound::Memory,
    }
}

/// Of the cycles that writing back to L2 adds to a line, those that reading other lines hides.
fn hidden_write_back(rates: &Rates, run: Run) -> f64 {
    let (all, dirty) = (run.lines(0, |_| true), run.lines(0, |reader| reader.dirty));
    let (read, added) = (rates.memory_levels[0].single, rates.memory_levels[0].dirty.0);
    let left =
        |overlap| (together(all * read, dirty * (read + added), overlap) - all * read) / dirty;
    let overlap = rates.write_overlap.filter(|_| dirty > 0.0);
    overlap.map_or(0.0, |overlap| (added - left(overlap)).max(0.0))
}

/// What the overlap with the caches falls by, since lines come into L1 by the paths that loads and
/// stores take. The rates of the caches have one access to each line in them already.
fn contested(rates: &Rates, run: Run, core: f64) -> f64 {
    let Run { block, own, .. } = run;
    let lines = |dirty: bool| run.lines(0, |reader| reader.dirty == dirty);
    let (ports, Core { load, store, load_store, .. }) = (&block.cost.ports, &rates.core);
    let loads = own.executions * ports.loads - lines(false) * load.plain.whole;
    let stores = own.executions * ports.stores - lines(true) * store.plain.whole;
    (1.0 - load_store) * (loads.max(stores) / core.max(1.0)).clamp(0.0, 1.0)
}

/// Cycles for a level's lines, if unprefetched misses overlap only within the core's window.
fn waiting(rates: &Rates, Run { block, own, readers }: Run, level: usize) -> f64 {
    let surprises: f64 = readers.iter().map(|r| r.tally.misses[level] * r.unforeseen()).sum();
    let cycles = |reader: &Reader| {
        let instructions =
            own.executions * block.cost.ports.instructions * reader.tally.fraction(level);
        let between =
            (instructions / surprises).min(rates.core.reorder / reader.tally.rows.max(1.0));
        reader.lines(level) * reader.unforeseen() * between
    };
    rates.memory_levels[level].sparse * readers.iter().map(cycles).sum::<f64>()
}

/// What a block's cycles grow by because lines that enter and leave L1 keep its loads waiting: those of
/// the memory levels from the `first` on. The probe of `cache.*.fill` loads each arriving line once.
/// Lines that are loaded several times as they arrive, as by stencils and unaligned rows, cost up to a
/// third more than this.
fn fills(rates: &Rates, Run { block, own, readers }: Run, first: usize) -> f64 {
    let cycles = |reader: &Reader| {
        let written = if reader.dirty && first == 0 { reader.tally.misses[0] } else { 0.0 };
        let from = |level: usize| rates.memory_levels[level].fill * reader.lines(level);
        written * rates.memory_levels[0].fill
            + (first..rates.memory_levels.len()).map(from).sum::<f64>()
    };
    // Only a block that is busy with loads has no gaps for them.
    let gaps = own.executions * (block.cost.busy - block.cost.ports.loads);
    (readers.iter().map(cycles).sum::<f64>() - gaps).clamp(0.0, own.executions * block.cost.busy)
}

/// The mean, over the visits, of computing and transferring together. The visits that miss
/// are the same for all references: the first over each new tile.
fn expected(core: f64, mut demands: Vec<Demand>, overlap: (f64, f64)) -> f64 {
    demands.sort_by(|a, b| b.fraction.total_cmp(&a.fraction));
    let all = |near, far| with_memory(with_caches(core, near, overlap.0), far, overlap.1);
    let (mut total, mut near, mut far, mut above) = (0.0, 0.0, 0.0, 1.0);
    for demand in demands {
        total += (above - demand.fraction) * all(near, far);
        (near, far, above) = (near + demand.near, far + demand.far, demand.fraction);
    }
    total + above * all(near, far)
}
