//! Any stage, in the DNF's order. A tile has a lane for each tiled free axis, and one for strands.

use rhocast_algebra::dnf::{Fold, FoldAxis};
use rhocast_algebra::index::{Side, product};
use rhocast_algebra::order::length;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, Stmt};

use super::runs::Runs;
use super::writer::{Scope, Span, WARPS, Writer};
use crate::graph::with_acc;
use crate::grid::build::{power_above, power_below, read};
use crate::grid::elementwise::WRITTEN_OPERATIONS;
use crate::grid::sides::{Sides, locals, size};
use crate::grid::work::Work;
use crate::target::operations;

/// The most results of a thread in a fold whose operands are reused.
const LARGEST_PACK: i64 = 32;
/// The most results that share each element of the largest operand of a fold that streams.
const MOST_SHARING: i64 = 8;
/// The most steps of a fold whose loads are under way at once.
const MOST_DEPTH: i64 = 8;

/// A fold, with the tile that it adds to.
struct Folding<'f> {
    sum: &'f Access,
    runs: &'f Runs,
    strand: Index,
    strands: i64,
    depth: i64,
    scope: &'f Scope,
}

impl Writer<'_> {
    pub fn stage(&mut self, work: &Work) -> Vec<Stmt> {
        let strands = work.node.fold.as_ref().map_or(1, |fold| fold.order.strands);
        let reuses = self.b.freedom.derived && strands == 1 && self.b.is_product(work);
        let sizes = match &work.node.fold {
            Some(fold) if reuses => self.reusing_sizes(work, fold),
            _ => self.streaming_sizes(work, strands),
        };
        let area = size(&sizes) * strands;
        let threads = self.warps((area / self.b.shape.lanes).min(WARPS)) * self.b.shape.lanes;
        let depth = match reuses {
            true => MOST_DEPTH
                .min(WRITTEN_OPERATIONS / operations(work.node.inner()).max(1) * threads / area),
            false => MOST_DEPTH
                .min(self.b.most_evaluations(work.node.inner()) * threads / area.max(threads)),
        };
        let depth = power_below(depth);
        self.explain(work, &sizes, (strands, depth), reuses);

        self.each_step(product(self.b.piece_counts(&sizes)), i64::MAX, |w, step| {
            let (mut body, pieces) = w.named(|b, lets| b.pieces(lets, &sizes, &step));
            let Work { name, node, valid } = work.within(&pieces, &w.b.vars);
            let scope = Scope::of(locals(&w.b, &pieces), &valid);
            let mut value = node.value.clone();
            if let Some(fold) = &node.fold {
                value = with_acc(&value, &read(&w.fold(&mut body, &name, fold, depth, &scope)));
            }
            w.store(&mut body, &node.out, &value, &scope);
            body
        })
    }

    fn explain(
        &mut self,
        work: &Work,
        sizes: &[(Var, i64)],
        (strands, depth): (i64, i64),
        reuses: bool,
    ) {
        let several = sizes.iter().filter(|(_, size)| *size > 1);
        let sides = several.map(|(axis, size)| format!("{size} of {}", self.b.name(*axis)));
        let sides: Vec<String> =
            sides.chain((strands > 1).then(|| format!("{strands} strands"))).collect();
        let mut decision =
            format!("a tile has {}", if sides.is_empty() { "1".into() } else { sides.join(" × ") });
        if work.node.fold.is_some() {
            decision += &format!(", and loads {depth} steps ahead");
        }
        let because = match reuses {
            true => {
                "the fold keeps its order, so each step is an outer product, which vector.registers bounds"
            }
            false => {
                "lanes run along the arrays, with a vector for each thread while every core has tiles"
            }
        };
        self.b.reasons.add(&work.name, "tile", decision, because);
    }

    /// The largest tile that fits the registers, and of which there is one for every core.
    fn reusing_sizes(&self, work: &Work, fold: &Fold<Access>) -> Vec<(Var, i64)> {
        let (threads, cost) = (self.threads_for(WARPS), operations(&fold.step).max(1));
        let pack = power_below((LARGEST_PACK / self.b.words()).min(WRITTEN_OPERATIONS / cost));
        let sides = self.grown(Sides::of(&self.b, work, fold), [threads, threads * pack]);
        let own = [sides.rows, sides.columns].concat();
        let others =
            work.node.axes.iter().filter(|axis| own.iter().all(|(known, _)| known != *axis));
        others.map(|axis| (*axis, 1)).chain(own.iter().copied()).collect()
    }

    /// The tile of at most `most` results, and beyond `least` only while every core has one.
    pub fn grown(&self, start: Sides, [least, most]: [i64; 2]) -> Sides {
        let mut all: Vec<Sides> = std::iter::successors(Some(start), |sides| {
            sides.doubled(&self.b).filter(|larger| larger.area() <= 2 * most)
        })
        .collect();
        let suits = |sides: &&Sides| {
            sides.area() <= most
                && (sides.area() <= least || sides.tiles(&self.b) >= self.blocks_on_offer())
        };
        let area = all.iter().take_while(suits).last().map_or(1, Sides::area);
        let at = all.iter().rposition(|sides| sides.area() <= self.scaled(area));
        all.swap_remove(at.unwrap_or(0))
    }

    /// Contiguous axes grow first, alternately. Then come those that share the largest operand of a
    /// fold, and then the others, from the fastest.
    fn streaming_sizes(&self, work: &Work, strands: i64) -> Vec<(Var, i64)> {
        let (b, node) = (&self.b, &work.node);
        let all = node.all_axes();
        let largest = b.largest_read(node.inner(), &all).filter(|_| node.fold.is_some());
        let lead = largest.unwrap_or(&node.out);
        let axes = b.in_walking_order(lead, &node.axes);
        let mut along: Vec<Var> = [lead]
            .into_iter()
            .chain(node.inner().reads())
            .filter_map(|access| b.contiguous_axis(access, &all))
            .filter(|axis| axes.contains(axis))
            .collect();
        along.sort();
        along.dedup();
        let sharing: Vec<Var> =
            axes.iter().copied().filter(|axis| !lead.offset.uses(*axis)).collect();

        let (threads, vectors) = (self.threads_for(WARPS), if node.fold.is_some() { 1 } else { 2 });
        let each = (vectors * VECTOR_BYTES / b.buffer(lead.buffer).dtype.bytes())
            .min(b.most_evaluations(node.inner()));
        let spare = node.elements(&b.vars).saturating_mul(strands) / self.blocks_on_offer();
        let area = self.scaled(power_below(spare.clamp(b.shape.lanes, threads * each)));
        let mut left = (area / strands).max(1);

        let mut sizes: Vec<(Var, i64)> = axes.iter().map(|axis| (*axis, 1)).collect();
        let first = if strands > 1 {
            [(sharing, MOST_SHARING), (along, left)]
        } else {
            [(along, left / b.count(&sharing).min(MOST_SHARING)), (sharing, MOST_SHARING)]
        };
        for (some, mut most) in
            first.into_iter().chain(axes.iter().rev().map(|axis| (vec![*axis], i64::MAX)))
        {
            while left > 1 && most > 1 {
                let short = sizes
                    .iter_mut()
                    .rev()
                    .filter(|(axis, size)| some.contains(axis) && *size < b.extent(*axis));
                let Some((_, size)) = short.min_by_key(|(_, size)| *size) else { break };
                (*size, left, most) = (*size * 2, left / 2, most / 2);
            }
        }
        sizes
    }

    /// The tile of a fold's results.
    pub fn fold(
        &mut self,
        body: &mut Vec<Stmt>,
        name: &str,
        fold: &Fold<Access>,
        depth: i64,
        scope: &Scope,
    ) -> Access {
        let strands = fold.order.strands;
        let strand = (strands > 1).then(|| self.b.counter("strand", strands));
        let scope = scope.with_lanes(&[&scope.lanes, strand.as_slice()].concat());
        let sum = self.filled(body, format!("{name}_acc"), &scope.lanes, fold.op.identity());
        let strand = strand.map_or(0.into(), Index::from);
        let runs = Runs::new(self, body, fold, &sum);
        let folding = Folding { sum: &sum, runs: &runs, strand, strands, depth, scope: &scope };
        body.extend(self.terms(&fold.axes, &fold.step, &folding));
        if strands > 1 { self.joined(body, name, &sum, fold.op, true) } else { runs.total }
    }

    /// The loops over the terms. A step leaves the elements that lack its term as they are.
    fn terms(&mut self, axes: &[FoldAxis], step: &Expr<Access>, folding: &Folding) -> Vec<Stmt> {
        folding.runs.each(self, axes, folding.scope, |w, axes| w.terms_along(axes, step, folding))
    }

    /// The same, where no run ends along the first of `axes`.
    fn terms_along(
        &mut self,
        axes: &[FoldAxis],
        step: &Expr<Access>,
        folding: &Folding,
    ) -> Vec<Stmt> {
        let Folding { sum, scope, .. } = *folding;
        let [axis, inner @ ..] = axes else {
            let mut body = Vec::new();
            self.set(&mut body, sum, &with_acc(step, &read(sum)), scope);
            return body;
        };
        let (strands, strand, depth) = match inner {
            [] => (folding.strands, folding.strand.clone(), folding.depth),
            _ => (1, 0.into(), 1),
        };
        // Elements that are at the same term share its operands, unless they then wait too much.
        let whole = self.over_tile(&axis.stop, Side::High, scope)
            - self.over_tile(&axis.start, Side::Low, scope);
        let longest = length(axis, &self.b.vars);
        let is_shared = strands == 1 && whole.range(&self.b.vars).1 / 2 <= longest;
        let Span { origin, steps, sure, is_ragged } = self.span(axis, is_shared, scope);
        let term = |w: &mut Self, round: Index, is_sure: bool| {
            let at = origin.clone() + round * strands + &strand;
            let all = if is_sure { Vec::new() } else { axis.within(&at).into() };
            let step = Expr::guard(all, w.b.put(step, axis.var, &at), Expr::Acc);
            w.terms(&FoldAxis::all_with(inner, axis.var, &at), &step, folding)
        };

        let (name, depth) =
            (self.b.name(axis.var), depth.min(power_above(longest / strands + 1) / 2).max(1));
        let deep = if depth * strands > 1 { sure.div_floor(depth * strands) } else { 0.into() };
        let mut body =
            self.serial(format!("{name}_round"), (0.into(), deep.clone()), |w, round| {
                w.unrolled(depth, |w, unroll| term(w, round * depth + unroll, true))
            });
        let rest = (deep * depth, steps.div_ceil(strands));
        body.extend(self.serial(name, rest, |w, round| term(w, round, strands == 1 && !is_ragged)));
        body
    }
}
