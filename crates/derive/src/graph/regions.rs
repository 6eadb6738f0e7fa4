//! Bounds inference: the required region of each temporary, which is the elements that its readers need.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, Read};
use rhocast_algebra::region::{Region, common, fraction};
use rhocast_algebra::{Expr, Index};

use super::{Graph, Node, with_acc};
use crate::reason::Reasons;

/// A condition is worth its tests if it lets at most this fraction of the elements through.
const MOST_NEEDED: f64 = 0.85;
/// A fold with fewer terms costs less than storing it apart from its epilogue.
const LEAST_TERMS: i64 = 16;

impl Graph {
    /// Makes a stage of each fold that only one branch of a guard uses, so that it is needed only there.
    pub fn lift_guarded_folds(&mut self, reasons: &mut Reasons) {
        for mut node in std::mem::take(&mut self.nodes) {
            let guards = node.value.guards_of_acc();
            if node.terms(&self.vars) >= LEAST_TERMS && self.cuts_much(&guards) {
                let name = self.name_of(&node);
                let (fold, element) =
                    self.temporary(format!("{name}_fold"), &node.axes, node.fold.take(), Expr::Acc);
                node.value = with_acc(&node.value, &Expr::Read(element));
                self.nodes.push(fold);
                reasons.add(
                    &name,
                    "guard",
                    "its fold is computed only where it is used",
                    "a guard takes another value elsewhere",
                );
            }
            self.nodes.push(node);
        }
    }

    /// Finds, for each temporary, conditions on its axes and the run-time integers that hold wherever it is read.
    pub fn infer_regions(&mut self) {
        let mut regions = BTreeMap::<ArrayId, Vec<Index>>::new();
        for node in self.nodes.iter().rev() {
            let own = regions.entry(node.out.array).or_default();
            own.retain(|it| self.cuts_much(std::slice::from_ref(it)));
            let own = own.clone();
            for (read, known) in self.conditions_of_reads(node, &own) {
                let Some(from) =
                    self.nodes.producer(read.array).filter(|_| self.is_temporary(read.array))
                else {
                    continue;
                };
                if regions.get(&read.array).is_some_and(Vec::is_empty) {
                    continue;
                }
                let image = Region::image(
                    &self.vars,
                    (&node.all_axes(), &known),
                    &read.subscripts,
                    &self.nodes[from].axes,
                );
                if let Some(part) = image.conditions() {
                    let both =
                        regions.get(&read.array).map_or(part.clone(), |known| common(known, &part));
                    regions.insert(read.array, both);
                }
            }
        }
        self.regions = regions;
    }

    /// What is known only at run time may let any fraction through.
    fn cuts_much(&self, conditions: &[Index]) -> bool {
        let is_open = |it: &Index| it.is_data() || self.integers.iter().any(|var| it.uses(*var));
        conditions.iter().any(is_open) || fraction(&self.vars, &[], conditions) <= MOST_NEEDED
    }

    /// The conditions that hold wherever an element of a node is needed.
    pub fn region_of(&self, node: &Node) -> &[Index] {
        self.regions.get(&node.out.array).map_or(&[], Vec::as_slice)
    }

    /// Each read of a node, with what holds wherever its value counts.
    fn conditions_of_reads<'n>(
        &self,
        node: &'n Node,
        region: &[Index],
    ) -> Vec<(&'n Read, Vec<Index>)> {
        let ends =
            node.axes.iter().filter_map(|axis| Some(self.lengths.get(axis)?.clone() - 1 - *axis));
        let outside: Vec<Index> = region.iter().cloned().chain(ends).collect();
        let steps = node.fold.iter().map(|fold| {
            let within = fold.axes.iter().flat_map(|axis| axis.within(&axis.var.into()));
            (&fold.step, within.chain(outside.clone()).collect())
        });
        let mut reads = Vec::new();
        for (expr, known) in steps.chain([(&node.value, outside.clone())]) {
            expr.visit_guarded(&mut |node, guards| {
                if let Expr::Read(read) = node {
                    reads.push((read, [&known[..], guards].concat()));
                }
            });
        }
        reads
    }
}
