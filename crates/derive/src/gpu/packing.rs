//! Packing: an operand that a large product reads many times is first copied, so that its blocks are plain
//! vectors. A copy for the matrix unit ends up in the unit's type, since only panels read it.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Fold, FoldAxis, FoldOp, Read};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::{by_pairs, indices, product};
use rhocast_algebra::{Expr, Index, Var};

use super::build::{Builder, is_zero};
use super::matrix::LEAST_SIDE;
use super::sides::{Factors, along, reusing};
use super::terms::VECTOR_HALVES;
use super::work::moves;
use crate::graph::{Graph, Node, with_acc};
use crate::target::round_up;

/// A copy pays if each of its elements is then read this often, which is by several tiles.
const LEAST_READS: i64 = 512;
/// A product repays a further launch from this many terms for each core.
const LEAST_TERMS: i64 = 1 << 21;

struct Packing<'a, 'b> {
    graph: &'a mut Graph,
    b: &'a mut Builder<'b>,
    /// The copies so far, by their source and the order of their dimensions.
    copy_of: BTreeMap<(ArrayId, Vec<usize>), ArrayId>,
    copies: BTreeSet<ArrayId>,
    /// The most elements of a copy for the product at hand.
    most: i64,
}

pub fn pack(graph: &mut Graph, b: &mut Builder) {
    let is_product = |node: &Node| !reusing(node, &graph.vars)[1].is_empty();
    let others = graph
        .nodes
        .iter()
        .flat_map(|node| if is_product(node) { node.value.reads() } else { node.reads() });
    let wide = BTreeSet::from_iter(others.map(|read| read.array));
    let mut it = Packing { graph, b, copy_of: BTreeMap::new(), copies: BTreeSet::new(), most: 0 };
    let mut pending = Vec::from_iter(std::mem::take(&mut it.graph.nodes).into_iter().rev());
    while let Some(mut node) = pending.pop() {
        if let Some(part) = it.take_product(&mut node) {
            pending.extend([node, part]);
            continue;
        }
        let terms = node.elements(&it.graph.vars).saturating_mul(node.terms(&it.graph.vars));
        it.most = terms / LEAST_READS;
        if terms / it.b.shape.cores >= LEAST_TERMS
            && it.graph.is_movable(&node)
            && it.for_unit(&mut node, &wide).is_none()
            && !it.b.has_panels()
        {
            it.for_caches(&mut node);
        }
        it.graph.nodes.push(node);
    }
}

impl Packing<'_, '_> {
    /// Takes one of two products of arguments out of the terms of a sum, so that each can go to the matrix unit.
    fn take_product(&mut self, node: &mut Node) -> Option<Node> {
        let fold = node.fold.as_ref().filter(|it| it.op == FoldOp::Sum && !it.order.is_pinned())?;
        let Expr::Binary(op @ (Binary::Add | Binary::Sub), parts) = fold.term() else {
            return None;
        };
        let [rest, last] = *parts;
        let part = Fold { step: fold.op.step(last), ..fold.clone() };
        let is_narrow = |it: &Expr<Read>| matches!(it, Expr::Read(read) if self.graph.given_type(read) == self.b.freedom.matrix);
        let sides = reusing(&Node { fold: Some(part.clone()), ..node.clone() }, &self.graph.vars);
        let is_wide = sides.iter().all(|side| product(self.graph.vars.extents(side)) >= LEAST_SIDE);
        (self.b.freedom.matrix.is_some()
            && is_wide
            && self.graph.is_movable(node)
            && matches!(&part.step, Expr::Fma(x) if x[..2].iter().all(is_narrow)))
        .then_some(())?;
        let (part, element) = self.graph.temporary(
            format!("{}_part", self.graph.name_of(node)),
            &node.axes,
            Some(part),
            Expr::Acc,
        );
        (node.fold.as_mut()?.step, self.b.factors) =
            (FoldOp::Sum.step(rest), self.b.freedom.matrix);
        node.value = with_acc(&node.value, &Expr::binary(op, Expr::Acc, Expr::Read(element)));
        Some(part)
    }

    /// Copies both factors with zeros after their last term, if a row of terms is no whole number of vectors.
    fn pad(&mut self, node: &mut Node, factors: &mut [Expr<Read>; 2]) -> Option<()> {
        let (name, axes) = (self.graph.name_of(node), node.axes.clone());
        let [FoldAxis { var, start, stop }] = &mut node.fold.as_mut()?.axes[..] else {
            return None;
        };
        let terms = stop.as_constant().filter(|it| *start == 0.into() && it % VECTOR_HALVES > 0)?;
        let own = |factor: &Expr<Read>| {
            Vec::from_iter(axes.iter().copied().filter(|it| factor.uses(*it)))
        };
        let fits = |it: &Expr<Read>| {
            product(self.graph.vars.extents(&own(it))).saturating_mul(terms) <= self.most
        };
        let lies_along = |read: &Read| read.subscripts.last().is_some_and(|it| it.uses(*var));
        (factors.iter().all(fits) && factors.iter().flat_map(Expr::reads).any(lies_along))
            .then_some(())?;
        let all = round_up(terms, VECTOR_HALVES);
        let longer = self.graph.vars.add(self.graph.vars[*var].name.clone(), 0, all - 1);
        for factor in factors {
            let value = factor.substitute(&by_pairs(&[(*var, longer.into())]), &self.graph.vars);
            let value =
                Expr::guard(vec![-Index::from(longer) + (terms - 1)], value, Expr::Const(0.0));
            *factor = Expr::Read(self.add(
                format!("{name}_factor"),
                &[own(factor), vec![longer]].concat(),
                value,
            ));
        }
        (*var, *stop) = (longer, all.into());
        Some(())
    }

    /// A unit's factor should be an array of its type that lies along a long axis, in whole vectors. Arrays
    /// that are `wide` have other readers, and so keep their type.
    fn for_unit(&mut self, node: &mut Node, wide: &BTreeSet<ArrayId>) -> Option<()> {
        let ([rows, columns], folded, all) =
            (reusing(node, &self.graph.vars), node.fold_axes(), node.all_axes());
        let Factors { sides: [left, right], scale } =
            Factors::of(node.fold.as_ref()?, along(&columns))?;
        let mut factors = [left?, right.filter(|it| !along(&rows)(it))?];
        let dtype = self.b.freedom.factor_type(&factors, |read| self.graph.given_type(read))?;
        if dtype == self.graph.compute {
            return Some(());
        }
        let count = self.graph.nodes.len();
        let long =
            Vec::from_iter(all.iter().filter(|var| self.graph.vars.extent(**var) >= LEAST_SIDE));
        let is_long = |var: &Var| long.contains(&var);
        let is_aligned = |index: &Index| {
            let rest = |var: &Var| (index.clone() - *var).modulo(VECTOR_HALVES) == 0.into();
            index.vars().iter().any(|var| is_long(var) && rest(var))
        };
        let is_padded = self.pad(node, &mut factors).is_some();
        for factor in factors.iter_mut().filter(|_| !is_padded) {
            let bare = match &mut *factor {
                Expr::Guard(_, x) if is_zero(&x[1]) => &mut x[0],
                whole => whole,
            };
            if let Expr::Read(read) = bare {
                let is_narrow = self.graph.array(read.array).dtype == dtype
                    || (self.graph.is_temporary(read.array) && !wide.contains(&read.array));
                let is_whole =
                    self.graph.shape_of(read).last().is_some_and(|it| it % VECTOR_HALVES == 0);
                let lies_well = is_whole && read.subscripts.last().is_some_and(is_aligned);
                let terms = read.subscripts.iter().rposition(|it| {
                    it.as_var().is_some_and(|var| is_long(&var) && folded.contains(&var))
                });
                match (is_narrow, lies_well) {
                    (true, true) => {}
                    (_, false)
                        if terms.is_some_and(|at| !is_narrow || at + 1 < read.subscripts.len()) =>
                    {
                        self.lay_out(read, terms?)
                    }
                    (false, _) => self.lay_out(read, read.subscripts.len().max(1) - 1),
                    (true, false) => {}
                }
            } else {
                let own = Vec::from_iter(all.iter().copied().filter(|axis| factor.uses(*axis)));
                let largest = factor
                    .reads()
                    .into_iter()
                    .max_by_key(|read| product(self.graph.shape_of(read)));
                let last = largest.and_then(|read| read.subscripts.last()).and_then(Index::as_var);
                let (mut axes, fastest): (Vec<Var>, Vec<Var>) =
                    own.iter().partition(|axis| Some(**axis) != last);
                axes.extend(fastest);
                if product(self.graph.vars.extents(&axes)) <= self.most
                    && self.graph.is_defined_throughout(factor, &axes)
                {
                    let name = format!("{}_factor", self.graph.name_of(node));
                    *factor = Expr::Read(self.add(name, &axes, factor.clone()));
                }
            }
        }
        let fold = node.fold.as_mut()?;
        if self.graph.nodes.len() > count
            || factors.iter().flat_map(Expr::reads).any(|it| self.copies.contains(&it.array))
        {
            let [left, right] = factors;
            node.value = with_acc(&node.value, &fold.axes[0].if_any(scale, &self.graph.vars));
            (fold.step, self.b.factors) =
                (Expr::Fma(Box::new([left, right, Expr::Acc])), Some(dtype));
        }
        Some(())
    }

    /// With no panels, each operand should lie along its side of the tile.
    fn for_caches(&mut self, node: &mut Node) {
        let (sides, folded) = (reusing(node, &self.graph.vars), node.fold_axes());
        let Some(fold) =
            node.fold.as_mut().filter(|fold| fold.order.strands == 1 && !sides[1].is_empty())
        else {
            return;
        };
        let is_side =
            |index: &Index| sides.concat().iter().any(|axis| index.stride(*axis) == Some(1));
        fold.step.edit_reads(&mut |read| {
            let wanted = read.subscripts.iter().rposition(is_side);
            if let Some(last) =
                wanted.filter(|at| at + 1 < read.subscripts.len() && moves(read, &folded))
            {
                self.lay_out(read, last);
            }
        });
    }

    /// Lets `read` read a copy of its array, in which one dimension has become the last.
    fn lay_out(&mut self, read: &mut Read, last: usize) {
        let shape = self.graph.shape_of(read);
        if product(shape.iter().copied()) > self.most || shape.is_empty() {
            return;
        }
        let order = Vec::from_iter((0..shape.len()).filter(|at| *at != last).chain([last]));
        let key = (read.array, order.clone());
        if !self.copy_of.contains_key(&key) {
            let ranges = Vec::from_iter(shape.iter().map(|extent| (0, extent - 1)));
            let axes = self.graph.axes_over(&Vec::from_iter(&read.subscripts), &ranges);
            let whole = Expr::Read(Read { array: read.array, subscripts: indices(&axes) });
            let name = format!("{}_packed", self.graph.array(read.array).name);
            let element = self.add(name, &Vec::from_iter(order.iter().map(|at| axes[*at])), whole);
            self.copy_of.insert(key.clone(), element.array);
            self.copies.insert(element.array);
        }
        *read = Read {
            array: self.copy_of[&key],
            subscripts: order.iter().map(|at| read.subscripts[*at].clone()).collect(),
        };
    }

    fn add(&mut self, name: String, axes: &[Var], value: Expr<Read>) -> Read {
        let because = format!(
            "a product reads each element {LEAST_READS} times or more, and not as plain vectors"
        );
        self.b.reasons.add(&name, "packing", "the operand is copied once beforehand", because);
        let (copy, element) = self.graph.temporary(name, axes, None, value);
        self.graph.nodes.push(copy);
        element
    }
}
