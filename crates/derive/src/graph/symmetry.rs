//! A product of an operand with its own transpose, as in BLAS's `syrk`, is computed on one side of
//! the diagonal. Products commute exactly, so the other side has the same bits.

use rhocast_algebra::dnf::Read;
use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index, Var};

use super::{Graph, Node, with_acc};
use crate::reason::Reasons;

/// With fewer terms, mirroring a result costs about as much as computing it.
const LEAST_TERMS: i64 = 128;
/// With fewer rows, most register packs meet the diagonal.
const LEAST_ROWS: i64 = 64;

impl Graph {
    /// The computed side is stored whole, so it may have `most` elements, or as many as its operand.
    pub fn mirror_symmetric_folds(&mut self, most: i64, reasons: &mut Reasons) {
        let count = self.nodes.len();
        for mut node in std::mem::take(&mut self.nodes) {
            if let Some([i, j]) = self.symmetric_axes(&node, most) {
                let name = self.name_of(&node);
                let (half, lower) = self.temporary(
                    format!("{name}_lower"),
                    &node.axes,
                    node.fold.take(),
                    Expr::Acc,
                );
                let lower = Expr::Read(lower);
                let mirrored =
                    lower.substitute(&by_pairs(&[(i, j.into()), (j, i.into())]), &self.vars);
                let (mirror, upper) =
                    self.temporary(format!("{name}_upper"), &node.axes, None, mirrored);
                node.value = with_acc(
                    &node.value,
                    &Expr::guard(vec![Index::from(i) - j], lower, Expr::Read(upper)),
                );
                self.nodes.extend([half, mirror]);
                let because = format!(
                    "its factors change places with {} and {}",
                    self.vars[i].name, self.vars[j].name
                );
                reasons.add(&name, "symmetry", "one triangle is computed, and mirrored", because);
            }
            self.nodes.push(node);
        }
        if self.nodes.len() > count {
            self.infer_regions();
        }
    }

    fn symmetric_axes(&self, node: &Node, most: i64) -> Option<[Var; 2]> {
        let (Expr::Fma(x), vars) = (&node.fold.as_ref()?.step, &self.vars) else { return None };
        let (elements, terms) = (node.elements(vars), node.terms(vars));
        let is_whole = |axis: &&Var| {
            !self.lengths.contains_key(axis) && node.bounds().all(|bound| !bound.uses(**axis))
        };
        let only = |own: &Expr<Read>, other: &Expr<Read>| {
            node.axes.iter().filter(is_whole).find(|axis| own.uses(**axis) && !other.uses(**axis))
        };
        let (i, j) = (*only(&x[0], &x[1])?, *only(&x[1], &x[0])?);
        let suits = self.region_of(node).is_empty()
            && vars.extent(i) == vars.extent(j)
            && vars.extent(i) >= LEAST_ROWS
            && terms >= LEAST_TERMS
            && (elements <= most || vars.extent(i) <= terms)
            && x[0].substitute(&by_pairs(&[(i, j.into())]), vars) == x[1];
        let rows_first = node.axes.iter().position(|axis| *axis == i)
            < node.axes.iter().position(|axis| *axis == j);
        suits.then_some(if rows_first { [i, j] } else { [j, i] })
    }
}
