//! One worker's cycles for each block, and the ceilings on all workers of a phase.

use rhocast_onf::Onf;

use crate::limits::{Amount, Demand, Moved, within};
use crate::nest::{Block, Nest};
use crate::prediction::greatest;
use crate::rates::{MemoryLevel, Rates};
use crate::traffic::Misses;
use crate::transfer::{Lines, Transfers};
use crate::walk::Tally;
use crate::{Bound, Ceilings, pipeline};

/// Waiting that is this fraction of a block's cycles is said to bind it.
const BINDING: f64 = 0.15;

/// The lines within which a loop has lost all of `memory.startup`.
const STARTING_LINES: f64 = 256.0;

/// Cycles of one block, over all its executions.
#[derive(Clone, Copy)]
pub(crate) struct Cycles {
    /// Its position in the nest.
    pub block: usize,
    pub total: f64,
    /// With its data in L1, and with nothing but its transfers.
    pub core: f64,
    pub transfer: f64,
    /// Those of the transfers that are from a shared cache or from memory.
    pub shared: f64,
    /// Those of the front end.
    pub issue: f64,
    pub bound: Bound,
    /// Those for which the FMA ports work, if nothing is busier.
    pub arithmetic: f64,
    /// Those of the path into L2, and the level that takes most of them.
    outer: (f64, Bound),
    asked: Demand,
}

impl Cycles {
    pub fn times(self, factor: f64) -> Cycles {
        let all = [self.total, self.core, self.transfer, self.shared, self.issue, self.arithmetic];
        let [total, core, transfer, shared, issue, arithmetic] = all.map(|n| n * factor);
        Cycles { total, core, transfer, shared, issue, arithmetic, ..self }
    }
}

/// The cycles of each block that a worker runs. Its clock is higher by the fraction `boost`, which
/// shared caches and memory ignore.
pub(crate) fn blocks(
    (onf, nest, rates): (&Onf, &Nest, &Rates),
    tally: &Tally,
    boost: f64,
) -> Vec<Cycles> {
    let workers: Vec<i64> = onf.phases.iter().map(|phase| phase.workers).collect();
    let transfers = Transfers::new(nest, rates, tally, &workers);
    let run = |mut flows: Vec<Vec<_>>| {
        let each =
            pipeline::cycles(nest, &rates.core, tally, &mut flows).into_iter().zip(&nest.blocks);
        each.zip(&tally.blocks)
            .map(|((own, block), n)| n * own.unwrap_or(block.busiest.0))
            .collect::<Vec<f64>>()
    };
    let alone = run(vec![Vec::new(); nest.blocks.len()]);
    let lines: Vec<Lines> = nest
        .blocks
        .iter()
        .map(|block| transfers.lines(block, None).into_iter().fold(Lines::default(), Lines::plus))
        .collect();
    let bursts: Vec<f64> = nest.blocks.iter().map(|block| transfers.bursts(block)).collect();
    let calm = run(transfers.flows(false, &alone));
    let burst = if bursts.iter().any(|own| *own > 0.0) {
        run(transfers.flows(true, &alone))
    } else {
        calm.clone()
    };

    let last = rates.memory_levels.len() - 1;
    let price = |(at, block): (usize, &Block)| {
        let (executions, lines) = (tally.blocks[at], lines[at]);
        let mut from: Misses =
            std::array::from_fn(|level| lines.cycles[level] + lines.prefetched[level]);
        let past = executions * block.counts.nontemporal_bytes / rates.core.line as f64;
        from[last] = (from[last] + past * rates.nontemporal_amid).max(past * rates.nontemporal.0);
        let is_shared =
            |level: &usize| rates.levels.get(level + 1).is_none_or(|next| next.shared_by > 1);
        let shared: f64 = (0..=last).filter(is_shared).map(|level| from[level]).sum();
        let slowdown =
            1.0 + (rates.all_core_slowdown - 1.0) * rates.occupancy(workers[block.phase]);
        let far: f64 =
            tally.references[block.references.clone()].iter().map(|own| own.misses[last]).sum();
        let startup = rates.startup * (far / STARTING_LINES).min(1.0);
        let (core, simulated) =
            (alone[at], calm[at] + bursts[at] * (burst[at] - calm[at]) + startup);
        let total = simulated.max(core.min(simulated) * slowdown);
        let level =
            |level: usize| if level == last { Bound::Memory } else { Bound::Cache(level + 1) };
        let waits = (0..=last).map(|at| {
            (from[at].max(lines.unforeseen[at] * rates.memory_levels[at].strided), level(at))
        });
        let bound = match () {
            _ if simulated - core > BINDING * simulated => greatest(
                waits.chain([(lines.conflicts, Bound::Conflicts), (lines.walks, Bound::Tlb)]),
            ),
            _ if core - executions * block.busiest.0 > BINDING * core => Bound::Latency,
            _ => block.busiest.1,
        };
        Cycles {
            block: at,
            total: (total + boost * shared.min(total)) / (1.0 + boost),
            core: core * slowdown / (1.0 + boost),
            transfer: from[0].max(lines.conflicts).max(lines.walks).max(from[1..].iter().sum()),
            shared,
            issue: executions * block.ops.len() as f64 * rates.core.issue,
            bound,
            arithmetic: if block.busiest.1 == Bound::Fma {
                executions * block.busiest.0 / (1.0 + boost)
            } else {
                0.0
            },
            outer: (
                from[1..].iter().sum(),
                greatest((0..=last).map(|at| (if at > 0 { from[at] } else { 0.0 }, level(at)))),
            ),
            asked: asked(nest, rates, tally, at),
        }
    };
    nest.blocks.iter().enumerate().filter(|(at, _)| tally.blocks[*at] > 0.0).map(price).collect()
}

/// The FLOP and the bytes of all executions of a block.
fn asked(nest: &Nest, rates: &Rates, tally: &Tally, at: usize) -> Demand {
    let (block, line) = (&nest.blocks[at], rates.core.line as f64);
    let counts = crate::code::Counts::default().plus(block.counts, tally.blocks[at]);
    let beyond = |level: usize| {
        let moved = |at: usize| {
            let (own, is_dirty) =
                (&tally.references[at], nest.is_dirtied(block, nest.references[at].buffer));
            let updated = if is_dirty { line * (own.misses[level] - own.cold[level]) } else { 0.0 };
            Moved { read: line * own.misses[level], updated, nontemporal: 0.0 }
        };
        block.references.clone().map(moved).fold(Moved::default(), Moved::plus)
    };
    let element = rates.core.vector_bytes as f64 / rates.lanes;
    let [read, updated] =
        [counts.loaded, counts.stored].map(|all| element * all.elements(rates.lanes));
    Demand {
        flops: counts.under_peak.elements(rates.lanes),
        matrix_flops: 0.0,
        caches: std::array::from_fn(|level| {
            level.checked_sub(1).map_or(Moved { read, updated, nontemporal: 0.0 }, beyond)
        }),
        memory: Moved {
            nontemporal: counts.nontemporal_bytes,
            ..beyond(rates.memory_levels.len() - 1)
        },
    }
}

/// Stretches the blocks of one phase to what memory gives all its workers, and to each stated ceiling,
/// against which each FLOP counts for `flop_worth`. Returns the most cycles that a declared one takes.
///
/// Workers are not in step, so a resource is too slow for them only if it is so over the whole phase.
pub(crate) fn keep_to_limits(
    blocks: &mut [Cycles],
    rates: &Rates,
    workers: i64,
    flop_worth: f64,
) -> f64 {
    let (cores, mut most) = (workers.min(rates.shape.cores) as f64, 0f64);
    let all = blocks.iter().map(|block| block.asked).fold(Demand::default(), Demand::plus);
    let outer = || blocks.iter().map(|own| own.outer);
    let (least, source) = (outer().map(|own| own.0).sum(), greatest(outer()));
    stretch(blocks, least, |own| own.outer.0, source);
    if cores > 1.0 {
        let (reading, added) = rates.memory_levels[rates.memory_levels.len() - 1].all_cores;
        let cycles = |Demand { memory, .. }: &Demand| {
            let mixed = memory.read * reading + (memory.updated + memory.nontemporal) * added;
            let bytes = mixed.max(memory.nontemporal * rates.nontemporal.1);
            bytes / rates.core.line as f64 * cores / rates.shape.cores as f64
        };
        stretch(blocks, cycles(&all), |own| cycles(&own.asked), Bound::Memory);
    }
    let counted = Demand { flops: flop_worth * all.flops, ..all };
    for limit in &rates.limits {
        let least = cores * rates.clock * limit.least_s(&counted, cores);
        stretch(blocks, least, |own| limit.weight(&own.asked), limit.bound());
        most = most.max(if limit.is_published { 0.0 } else { least });
    }
    most
}

/// Has the blocks wait, each by its `weight`, for what they lack of the `least` cycles of a resource.
fn stretch(blocks: &mut [Cycles], least: f64, weight: impl Fn(&Cycles) -> f64, source: Bound) {
    let waits = least - blocks.iter().map(|block| block.total).sum::<f64>();
    let all: f64 = blocks.iter().map(&weight).sum();
    for block in blocks.iter_mut().filter(|_| waits > 0.0 && all > 0.0) {
        let own = waits * weight(block) / all;
        block.total += own;
        block.bound = if own > BINDING * block.total { source } else { block.bound };
        match source {
            Bound::Memory => {
                (block.transfer, block.shared) = (block.transfer + own, block.shared + own)
            }
            Bound::Cache(_) => block.transfer += own,
            _ => block.core += own,
        }
    }
}

/// The best rates of the cores that an ONF uses.
pub(crate) fn ceilings(rates: &Rates, onf: &Onf) -> Ceilings {
    let workers = onf.workers().min(rates.shape.cores);
    let (cycles, occupancy) = (workers as f64 * rates.clock, rates.occupancy(workers));
    let fma = rates.core.fma.whole * (1.0 + (rates.all_core_slowdown - 1.0) * occupancy);
    let stated = |amount, rate| within(&rates.limits, amount, workers as f64, rate);
    let bandwidth = |(level, from): (usize, &MemoryLevel)| {
        let place = Some(level + 1).filter(|next| *next < rates.memory_levels.len());
        let alone = from.streams[0].min(from.streams[1]);
        let each = match place {
            Some(_) => alone + (from.all_cores.0 - alone).max(0.0) * occupancy,
            None => alone.max(from.all_cores.0 * workers as f64 / rates.shape.cores as f64),
        };
        stated(Amount::Read(place), cycles * rates.core.line as f64 / each)
    };
    Ceilings {
        peak: stated(Amount::Flops, cycles * 2.0 * rates.lanes / fma),
        with_adders: rates.core.with_adders(),
        bandwidths: rates.memory_levels.iter().enumerate().map(bandwidth).collect(),
    }
}
