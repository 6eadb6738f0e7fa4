//! Which iterations go through the pipeline, and how many each stands for.
//!
//! Every loop has its mean length, and every branch its mean odds. A long loop runs until the
//! pipeline is full, and then for a sample that stands for the rest.

use super::Pipeline;
use crate::core::Core;
use crate::nest::{Loop, Nest, Node};
use crate::transfer::Flow;
use crate::walk::Tally;

/// The instructions of a loop's start and of its sample, as multiples of the reorder buffer,
const SAMPLE: (f64, f64) = (1.5, 4.0);
/// but the instructions of all samples are about this many at most.
const EFFORT: f64 = 100_000.0;
/// The ends of an iteration of so many reorder buffers are too little of it to be seen twice.
const LONG: f64 = 64.0;
/// A reorder buffer counts as no fewer and no more instructions than this.
const BUFFER: (f64, f64) = (64.0, 1024.0);

struct Trace<'a> {
    nest: &'a Nest,
    tally: &'a Tally,
    flows: &'a mut [Vec<Flow>],
    pipeline: Pipeline<'a>,
    values: Vec<i64>,
    /// The instructions of the whole call.
    instructions: f64,
    /// For each loop and for each branch, the fraction of an iteration that is still to run.
    owed: (Vec<f64>, Vec<f64>),
    /// For each block, the cycles and the executions that its samples stand for.
    sums: Vec<(f64, f64)>,
}

/// The mean cycles of an execution of each block, or `None` for one that no sample met. `flows` has
/// those of each block's accesses, or none where all data is in L1.
pub(crate) fn cycles(
    nest: &Nest,
    core: &Core,
    tally: &Tally,
    flows: &mut [Vec<Flow>],
) -> Vec<Option<f64>> {
    let mut trace = Trace {
        nest,
        tally,
        flows,
        pipeline: Pipeline::new(core),
        values: tally.values.clone(),
        instructions: tally.instructions(nest, 0..nest.blocks.len()),
        owed: (vec![0.5; nest.loops], vec![0.5; nest.branches]),
        sums: vec![(0.0, 0.0); nest.blocks.len()],
    };
    for (phase, body) in nest.phases.iter().enumerate() {
        if tally.phases[phase] {
            trace.sequence(body, 1.0, true);
        }
    }
    trace.sums.iter().map(|(cycles, times)| (*times > 0.0).then(|| cycles / times)).collect()
}

/// A whole number that is `mean` on average.
fn dither(owed: &mut f64, mean: f64) -> f64 {
    let whole = (*owed + mean).floor();
    *owed += mean - whole;
    whole
}

impl Trace<'_> {
    /// Statements that stand for `weight` executions. If they are seen `seldom`, both arms of a branch run.
    fn sequence(&mut self, nodes: &[Node], weight: f64, seldom: bool) {
        for node in nodes {
            match node {
                Node::Block(at) => {
                    let cycles = self.pipeline.block(
                        &self.nest.blocks[*at],
                        &mut self.flows[*at],
                        &self.values,
                    );
                    self.sums[*at] =
                        (self.sums[*at].0 + weight * cycles, self.sums[*at].1 + weight);
                }
                Node::Loop(inner) => self.serial(inner, weight, seldom),
                Node::If { number, then, otherwise, .. } => {
                    let mut odds = self.tally.branches[*number].mean();
                    if !seldom {
                        odds = dither(&mut self.owed.1[*number], odds);
                    }
                    for (arm, odds) in [(then, odds), (otherwise, 1.0 - odds)] {
                        if odds > 0.0 {
                            self.sequence(arm, weight * odds, seldom);
                        }
                    }
                }
            }
        }
    }

    fn serial(&mut self, inner: &Loop, mut weight: f64, seldom: bool) {
        let (own, core) = (self.tally.loops[inner.number], self.pipeline.core);
        let mut trips = dither(&mut self.owed.0[inner.number], own.mean());
        if seldom && own.mean() < 1.0 {
            (trips, weight) = (own.mean().ceil(), weight * own.mean());
        }
        if trips <= 0.0 {
            return;
        }
        let instructions = self.tally.instructions(self.nest, inner.blocks.clone());
        let (each, buffer) =
            ((instructions / own.sum).max(1.0), (core.reorder as f64).clamp(BUFFER.0, BUFFER.1));
        let effort = (EFFORT * instructions / self.instructions.max(1.0))
            .clamp(buffer / 2.0, SAMPLE.1 * buffer);
        let start = if each > LONG * buffer || each > 16.0 * effort {
            0.0
        } else {
            ((SAMPLE.0 * buffer).min(effort) / each).ceil().min(trips)
        };
        let sample = (effort / each).ceil().min(trips - start);
        let (first, stands_for) =
            (inner.start.eval(&self.values), (trips - start) / sample.max(1.0));
        for at in 0..(start + sample) as i64 {
            if at as f64 == start && stands_for > 1.0 && inner.innermost {
                self.pipeline.catch_up();
            }
            self.values[inner.var.0 as usize] = first.saturating_add(at);
            let weight = if (at as f64) < start { weight } else { weight * stands_for };
            self.sequence(&inner.body, weight, seldom && each > buffer);
        }
        // A triangle's lengths come again after about the square of their mean.
        let period = if inner.varies { trips * trips } else { trips };
        if period > core.history {
            self.pipeline.fetch = self.pipeline.dispatch + core.mispredict;
        }
    }
}
