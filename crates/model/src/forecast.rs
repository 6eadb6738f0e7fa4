//! From the workers' cycles to the prediction for a call.

use std::collections::BTreeMap;

use rhocast_machine::Machine;
use rhocast_onf::{BufferId, Onf, Space};

use crate::code::Counts;
use crate::limits::{flop_worth, low_end};
use crate::nest::{Nest, steers};
use crate::phase::{self, Cycles};
use crate::prediction::greatest;
use crate::rates::Rates;
use crate::sample::{Budget, Stratum, strata};
use crate::walk::{Tally, walk};
use crate::{ArrayTraffic, Bound, Call, PartCost, Prediction, interval};

/// Workers that stand for all: the first, the last and two between.
const SAMPLED_WORKERS: i64 = 4;
/// Instructions of a launch: checking the arguments, and setting and restoring the rounding mode. This
/// is the cost in an optimized build. An unoptimized one adds about 0.7 µs.
const CALL_INSTRUCTIONS: f64 = 250.0;
/// The quiet intervals for which a timing looks for free cores.
const QUIET_INTERVALS: i32 = 4;

/// `inner` has the workers of each fork inside a phase, and how often it runs.
pub(crate) fn forecast(
    (onf, inner): (&Onf, &[(i64, f64)]),
    machine: &Machine,
    values: &[i64],
    call: Call,
) -> Prediction {
    let rates = Rates::new(machine, onf.compute);
    let nest = Nest::of_instructions(onf, &rates.core);
    let tallies = tallies(onf, &nest, &rates, values, call);
    let counts = counts(onf, &nest, &tallies);
    let (mut blocks, least) = slowest((onf, &nest, &rates), &tallies, &counts, call.flops);

    let forks = onf.phases.iter().map(|phase| fork(&rates, phase.workers)).sum::<f64>();
    let forks =
        forks + inner.iter().map(|(workers, times)| times * fork(&rates, *workers)).sum::<f64>();
    let overhead = CALL_INSTRUCTIONS * rates.core.issue + forks;
    let sum = |of: fn(&Cycles) -> f64| blocks.iter().map(of).sum::<f64>();
    let free = sum(|own| own.total);
    let stalled = free - sum(|own| own.core.min(own.total));
    let waiting = forks + stalled.max(sum(|own| own.shared.min(own.total)));
    let shares = [sum(|own| own.arithmetic), waiting].map(|part| part / (overhead + free));
    // Something else on a core's other hardware thread takes every second slot of the front end, and
    // so doubles what issue binds. It also competes for the caches.
    let issue = sum(|own| own.issue) / free.max(f64::MIN_POSITIVE);
    let slowed = (1.0 + rates.contention).hypot(3f64.sqrt() * issue.min(1.0)) - 1.0;
    let met = exposure(&rates, onf.workers(), free);
    blocks.iter_mut().for_each(|own| own.total *= 1.0 + met * slowed);
    let cycles = overhead + free * (1.0 + met * slowed);
    // Other load comes in phases, so the fraction that is met has a long tail.
    let disturbed = overhead + free * (1.0 + met.cbrt() * slowed);
    let time_s = cycles / rates.clock;

    let [below, above] = interval::widths(&rates, shares);
    let arrays = arrays(onf, &nest, &rates, &tallies);
    let traffic = |level: usize| arrays.iter().fold(0.0, |sum, array| sum + array.bytes[level]);
    let traffic_bytes: Vec<f64> = (0..rates.levels.len()).map(traffic).collect();
    let memory_bytes = memory_bytes(onf);
    Prediction {
        time_s,
        time_low_s: low_end(time_s, below, least / rates.clock),
        time_high_s: time_s * above.hypot((disturbed / cycles).ln()).exp(),
        power_w: crate::power::modelled((onf, machine), &counts, &traffic_bytes, time_s),
        memory_bytes,
        fits: machine.usable_memory().map(|usable| memory_bytes <= usable),
        bound: bound(blocks.iter(), overhead),
        traffic_bytes,
        parts: parts(&nest, &rates, &blocks),
        overhead_s: overhead / rates.clock,
        arrays,
        ceilings: phase::ceilings(&rates, onf),
    }
}

/// Walks the workers that stand for all.
fn tallies(
    onf: &Onf,
    nest: &Nest,
    rates: &Rates,
    values: &[i64],
    call: Call,
) -> Vec<(Stratum, Tally)> {
    let mut phases = onf.phases.iter().zip(&nest.phases);
    let differ = phases.any(|(phase, body)| steers(body, phase.worker));
    let workers: Vec<_> =
        strata(0, onf.workers(), if differ { SAMPLED_WORKERS } else { 1 }).collect();
    let budget = Budget::of(nest, workers.len());
    let tally = |stratum: Stratum| {
        let worker = |workers: i64| (stratum.first < workers).then(|| stratum.at.min(workers - 1));
        (stratum, walk((onf, nest, rates), values, budget, call, worker))
    };
    workers.into_iter().map(tally).collect()
}

/// What all workers compute and move.
fn counts(onf: &Onf, nest: &Nest, tallies: &[(Stratum, Tally)]) -> Counts {
    let mut all = Counts::default();
    for (stratum, tally) in tallies {
        for (block, executions) in nest.blocks.iter().zip(&tally.blocks) {
            all =
                all.plus(block.counts, stratum.below(onf.phases[block.phase].workers) * executions);
        }
    }
    all
}

/// The cycles of each block, on the worker that takes longest for its phase, and the fewest cycles
/// that the machine's declared ceilings allow.
fn slowest(
    subject @ (onf, nest, rates): (&Onf, &Nest, &Rates),
    tallies: &[(Stratum, Tally)],
    counts: &Counts,
    flops: f64,
) -> (Vec<Cycles>, f64) {
    let boost = if counts.heavy > 0.0 { 0.0 } else { rates.boost };
    let flop_worth = flop_worth(flops, counts.flops.elements(rates.lanes));
    let mut phases = vec![(Vec::new(), 0f64); onf.phases.len()];
    for (_, tally) in tallies {
        let mut all = phase::blocks(subject, tally, boost);
        let phase = |own: &Cycles| nest.blocks[own.block].phase;
        for own in all.chunk_by_mut(|a, b| phase(a) == phase(b)) {
            let (workers, (longest, least)) =
                (onf.phases[phase(&own[0])].workers, &mut phases[phase(&own[0])]);
            // Workers beyond the cores take turns.
            let waves = (workers as f64 / rates.shape.cores as f64).ceil();
            *least = least.max(waves * phase::keep_to_limits(own, rates, workers, flop_worth));
            let total = |blocks: &[Cycles]| blocks.iter().map(|own| own.total).sum::<f64>();
            if waves * total(own) >= total(longest) {
                *longest = own.iter().map(|own| own.times(waves)).collect();
            }
        }
    }
    let least = phases.iter().map(|(_, least)| least).sum();
    (phases.into_iter().flat_map(|(blocks, _)| blocks).collect(), least)
}

/// The caller wakes each helper in turn, and all answer at once, so half of a fork is a round trip.
fn fork(rates: &Rates, workers: i64) -> f64 {
    if workers.min(rates.shape.cores) > 1 {
        rates.fork * (1.0 + rates.occupancy(workers)) / 2.0
    } else {
        0.0
    }
}

/// The fraction of a timed call in which the slowest core is shared. Timing waits a few quiet
/// intervals for free cores. A long call outlasts them, and its quieter samples count.
fn exposure(rates: &Rates, workers: i64, cycles: f64) -> f64 {
    let ((fraction, quiet), cores) = (rates.sharing, workers.min(rates.shape.cores) as f64);
    let any = 1.0 - (1.0 - fraction).powf(cores);
    let usually = (fraction + any) / 2.0;
    let (in_vain, outlasts) =
        (any.powi(QUIET_INTERVALS), cycles / (cycles + quiet / cores).max(1.0));
    usually * (in_vain + (1.0 - in_vain) * outlasts * usually)
}

fn bound<'a>(blocks: impl Iterator<Item = &'a Cycles>, overhead: f64) -> Bound {
    let mut bounds = BTreeMap::from([(Bound::Overhead, overhead)]);
    blocks.for_each(|cycles| *bounds.entry(cycles.bound).or_default() += cycles.total);
    greatest(bounds.into_iter().map(|(bound, cycles)| (cycles, bound)))
}

fn parts(nest: &Nest, rates: &Rates, blocks: &[Cycles]) -> Vec<PartCost> {
    let mut by_part = vec![Vec::new(); nest.titles.len()];
    blocks.iter().for_each(|own| by_part[nest.blocks[own.block].part].push(*own));
    let part = |(title, own): (&String, Vec<Cycles>)| {
        let seconds = |of: fn(&Cycles) -> f64| own.iter().map(of).sum::<f64>() / rates.clock;
        (!own.is_empty()).then(|| PartCost {
            title: title.clone(),
            time_s: seconds(|cycles| cycles.total),
            core_s: seconds(|cycles| cycles.core),
            transfer_s: seconds(|cycles| cycles.transfer),
            bound: bound(own.iter(), 0.0),
        })
    };
    nest.titles.iter().zip(by_part).filter_map(part).collect()
}

fn arrays(
    onf: &Onf,
    nest: &Nest,
    rates: &Rates,
    tallies: &[(Stratum, Tally)],
) -> Vec<ArrayTraffic> {
    let mut buffers: BTreeMap<BufferId, Vec<f64>> = BTreeMap::new();
    for block in &nest.blocks {
        for at in block.references.clone() {
            let bytes =
                buffers.entry(nest.references[at].buffer).or_insert(vec![0.0; rates.levels.len()]);
            for (stratum, tally) in tallies {
                let each = stratum.below(onf.phases[block.phase].workers) * rates.core.line as f64;
                bytes
                    .iter_mut()
                    .zip(tally.references[at].misses)
                    .for_each(|(sum, n)| *sum += each * n);
            }
        }
    }
    let named = |(id, bytes): (BufferId, Vec<f64>)| ArrayTraffic {
        buffer: id,
        name: onf[id].name.clone(),
        bytes: bytes.into_iter().map(f64::round).collect(),
    };
    buffers.into_iter().map(named).collect()
}

/// The caller's arrays and all scratch. It saturates.
pub fn memory_bytes(onf: &Onf) -> i64 {
    let arguments =
        onf.buffers.iter().filter(|buffer| matches!(buffer.space, Space::Argument { .. }));
    arguments.fold(onf.scratch().total, |sum, buffer| sum.saturating_add(buffer.bytes()))
}
