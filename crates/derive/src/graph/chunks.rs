//! Lifts a fold's chunks (splits of the reduction) into axes, and aligns its runs.

use rhocast_algebra::dnf::{Fold, Kind, Run};
use rhocast_algebra::index::product;
use rhocast_algebra::order::Chunks;
use rhocast_algebra::{Expr, Var};

use super::{Graph, Node};
use crate::reason::Reasons;

/// A chain of so many terms takes longer than a launch that joins its parts.
const SPLIT_TERMS: i64 = 1024;

impl Graph {
    /// Makes each level of chunks a stage whose first free axes count them, so no fold has chunks.
    pub fn lift_chunks(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            while let Some(chunks) = self.take_chunks(&mut node, reasons) {
                self.nodes.push(chunks);
            }
            self.nodes.push(node);
        }
    }

    /// The stage that folds each of the finest chunks of `node`, which is left to join them.
    pub fn take_chunks(&mut self, node: &mut Node, reasons: &mut Reasons) -> Option<Node> {
        let lifted = node.fold.as_ref()?.lift(&mut self.vars)?;
        let several = lifted.counters.iter().filter(|counter| self.vars.extent(**counter) > 1);
        let axes: Vec<Var> = several.chain(&node.axes).copied().collect();
        let name = self.name_of(node);
        let (chunks, element) =
            self.temporary(format!("{name}_chunks"), &axes, Some(lifted.chunk.clone()), Expr::Acc);
        node.fold = Some(lifted.join(element));
        let count = product(lifted.counters.iter().map(|counter| self.vars.extent(*counter)));
        let terms = chunks.terms(&self.vars);
        let decision = format!("{count} chunks of {terms} terms, then their join");
        reasons.add(&name, "chunk", decision, "the DNF fixes this order for every machine");
        Some(chunks)
    }

    /// Turns the runs of each long fold with at most so many results into chunks, which can be reduced in parallel, as in split-K.
    /// Both start from the identity and join in order, so no bit changes. The chunks take at most `room` elements.
    pub fn split_runs(&mut self, (most, room): (i64, i64), reasons: &mut Reasons) {
        for at in 0..self.nodes.len() {
            let (node, name) = (&self.nodes[at], self.name_of(&self.nodes[at]));
            let (results, terms) = (node.elements(&self.vars), node.terms(&self.vars));
            let is_narrow = results <= most && terms >= SPLIT_TERMS && self.is_movable(node);
            let Some(Fold { axes, order, .. }) = self.nodes[at].fold.as_mut().filter(|_| is_narrow)
            else {
                continue;
            };
            let start = axes[0].start.as_constant().filter(|_| {
                axes.len() == 1 && order.chunks.is_empty() && order.kind != Kind::Ragged
            });
            let first =
                order.runs.iter().position(|run| results.saturating_mul(terms / run.steps) <= room);
            if let Some(first) = first
                && order
                    .runs
                    .iter()
                    .all(|run| start.is_some_and(|it| (it - run.origin) % run.steps == 0))
            {
                let mut finer = 1;
                let level = |run: Run| Chunks {
                    steps: vec![run.steps / std::mem::replace(&mut finer, run.steps)],
                    strands: 1,
                };
                order.chunks = order.runs.drain(first..).map(level).collect();
                reasons.add(
                    &name,
                    "split reduction",
                    "its runs are reduced in parallel",
                    "its results alone would leave cores idle",
                );
            }
        }
    }

    /// Lets each variable that runs cut start where one of them does, as its blocks then will.
    pub fn align_runs(&mut self) {
        for node in self.nodes.iter_mut() {
            for run in node.fold.as_ref().map_or(Vec::new(), |fold| fold.order.runs.clone()) {
                let var = node.fold_axes()[run.axis];
                let old = &self.vars[var];
                let before = (old.min - run.origin).rem_euclid(run.steps);
                if before > 0 {
                    let wider = self.vars.add(old.name.clone(), old.min - before, old.max);
                    node.substitute(&|other| (other == var).then(|| wider.into()), &self.vars);
                    node.fold.iter_mut().for_each(|fold| fold.axes[run.axis].var = wider);
                }
            }
        }
    }
}
