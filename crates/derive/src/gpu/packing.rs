//! Packing: an operand that a large product reads many times is first copied, so that its blocks are plain
//! vectors. A copy for the matrix unit ends up in the unit's type, since only panels read it.

use rhocast_algebra::dnf::Read;
use rhocast_algebra::index::{indices, product};
use rhocast_algebra::{Expr, Index, Var};

use super::build::{Builder, is_zero};
use super::matrix::LEAST_SIDE;
use super::sides::{Factors, along, reusing};
use super::terms::VECTOR_HALVES;
use super::work::moves;
use crate::graph::{Graph, Node, with_acc};

/// A copy pays if each of its elements is then read this often, which is by several tiles.
const LEAST_READS: i64 = 512;
/// A product repays a further launch from this many terms for each core.
const LEAST_TERMS: i64 = 1 << 21;

struct Packing<'a, 'b> {
    graph: &'a mut Graph,
    b: &'a mut Builder<'b>,
    /// The copies so far, each with what it is made from.
    copies: Vec<((Expr<Read>, Vec<usize>), Read)>,
    /// The most elements of a copy for the product at hand.
    most: i64,
}

pub fn pack(graph: &mut Graph, b: &mut Builder) {
    let is_product = |node: &Node| !reusing(node, &graph.vars)[1].is_empty();
    let others = graph
        .nodes
        .iter()
        .flat_map(|node| if is_product(node) { node.value.reads() } else { node.reads() });
    let wide = Vec::from_iter(others.map(|read| read.array));
    let mut it = Packing { graph, b, copies: Vec::new(), most: 0 };
    for mut node in std::mem::take(&mut it.graph.nodes) {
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
    /// A unit's factor should be an array of its type that lies along a long axis, in whole vectors. Arrays
    /// that are `wide` have other readers, and so keep their type.
    fn for_unit(&mut self, node: &mut Node, wide: &[rhocast_algebra::dnf::ArrayId]) -> Option<()> {
        let ([rows, columns], folded, all) =
            (reusing(node, &self.graph.vars), node.fold_axes(), node.all_axes());
        let Factors { sides: [left, right], scale } =
            Factors::of(node.fold.as_ref()?, along(&columns))?;
        let mut factors = [left?, right.filter(|it| !along(&rows)(it))?];
        let dtype = self.b.freedom.factor_type(&factors, |read| self.graph.given_type(read))?;
        if dtype == self.graph.compute {
            return Some(());
        }
        let (count, vars) = (self.graph.nodes.len() + self.copies.len(), self.graph.vars.clone());
        let is_long = |var: &Var| all.contains(var) && vars.extent(*var) >= LEAST_SIDE;
        let is_aligned = |index: &Index| {
            let rest = |var: &Var| (index.clone() - *var).modulo(VECTOR_HALVES) == 0.into();
            index.vars().iter().any(|var| is_long(var) && rest(var))
        };
        for factor in &mut factors {
            let bare = match &mut *factor {
                Expr::Guard(_, x) if is_zero(&x[1]) => &mut x[0],
                whole => whole,
            };
            if let Expr::Read(read) = bare {
                let is_narrow = self.graph.array(read.array).dtype == dtype
                    || (self.graph.is_temporary(read.array) && !wide.contains(&read.array));
                let lies_well = read.subscripts.last().is_some_and(is_aligned);
                let terms = read.subscripts.iter().rposition(|it| {
                    it.as_var().is_some_and(|var| is_long(&var) && folded.contains(&var))
                });
                match (is_narrow, lies_well) {
                    (true, true) => {}
                    (_, false) if terms.is_some() => self.lay_out(read, terms?),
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
                if product(vars.extents(&axes)) <= self.most
                    && self.graph.is_defined_throughout(factor, &axes)
                {
                    let name = format!("{}_factor", self.graph.name_of(node));
                    *factor = Expr::Read(self.add(name, &axes, factor.clone()));
                }
            }
        }
        let fold = node.fold.as_mut()?;
        if self.graph.nodes.len() + self.copies.len() > count
            || self.copies.iter().any(|(_, copy)| {
                factors.iter().flat_map(Expr::reads).any(|it| it.array == copy.array)
            })
        {
            let [left, right] = factors;
            node.value = with_acc(&node.value, &fold.axes[0].if_any(scale, &vars));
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
        let key = (Expr::Read(Read { array: read.array, subscripts: Vec::new() }), order.clone());
        let at =
            self.copies.iter().position(|(known, _)| *known == key).unwrap_or(self.copies.len());
        if at == self.copies.len() {
            let ranges = Vec::from_iter(shape.iter().map(|extent| (0, extent - 1)));
            let axes = self.graph.axes_over(&Vec::from_iter(&read.subscripts), &ranges);
            let whole = Expr::Read(Read { array: read.array, subscripts: indices(&axes) });
            let name = format!("{}_packed", self.graph.array(read.array).name);
            let element = self.add(name, &Vec::from_iter(order.iter().map(|at| axes[*at])), whole);
            self.copies.push((key, element));
        }
        *read = Read {
            array: self.copies[at].1.array,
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
