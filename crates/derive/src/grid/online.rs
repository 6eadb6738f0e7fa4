//! Finds, by their structure, stages that one pass over their terms can compute under the
//! online-softmax law: a product, the greatest of some function of it, and sums of exponentials.

use std::collections::BTreeSet;

use rhocast_algebra::dnf::{ArrayId, Fold, FoldAxis, FoldOp, Order, Read};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::{self, by_position};
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_machine::GpuShape;

use super::attend::Sizes;
use super::build::Freedom;
use super::matrix::factors;
use super::work::{Piece, restrict};
use crate::graph::{Graph, Node, with_acc};

/// An expression grows to no more nodes than this as `let`s are written into it.
const LARGEST_EXPRESSION: usize = 64;
/// The most terms of a pass whose factors are not rounded to 16 bits. Its blocks of 64 join in one
/// chain, and 256 of them keep that within the roundings that a sum may have.
const MOST_FULL_TERMS: i64 = 64 * 256;

/// The stages of one pass. The maximum and the sums have the same variables for their rows and terms.
pub struct Online {
    /// A sum of products over one axis, which only the others read.
    pub product: ArrayId,
    /// Its element in the maximum's variables.
    pub element: Read,
    pub maximum: ArrayId,
    /// The sum of exp(score − maximum), if there is one.
    pub plain: Option<ArrayId>,
    /// The sum of that times a weight, which has one more free axis.
    pub weighted: ArrayId,
    pub weight: Expr<Read>,
    /// That axis.
    pub width: Var,
    /// The maximum's axes that move neither the weight nor the factor that varies with the term.
    pub rows: Vec<Var>,
    pub sizes: Sizes,
}

impl Online {
    /// The positions of its nodes, ascending.
    pub fn nodes(&self, graph: &Graph) -> Vec<usize> {
        let arrays = [Some(self.product), Some(self.maximum), self.plain, Some(self.weighted)];
        (0..graph.nodes.len())
            .filter(|at| arrays.contains(&Some(graph.nodes[*at].out.array)))
            .collect()
    }

    /// The product and the maximum within these pieces of their axes, and the conditions for a row
    /// to exist. The product's value is the weight. The maximum's step is the score, with `Acc` for
    /// the product's accumulator.
    pub fn folds(
        &self,
        graph: &Graph,
        pieces: &[Piece],
        vars: &Vars,
    ) -> Option<([Node; 2], Vec<Index>)> {
        let mut maximum = node_of(graph, self.maximum)?.clone();
        let mut product = placed(graph, node_of(graph, self.product)?, &self.element);
        let fold = maximum.fold.as_mut()?;
        fold.step = fold.step.operands()[0].map_reads(&mut |read| {
            if *read == self.element { product.value.clone() } else { Expr::Read(read.clone()) }
        });
        product.value = self.weight.clone();
        restrict(&mut product, pieces, vars);
        let valid = restrict(&mut maximum, pieces, vars);
        Some(([product, maximum], valid))
    }
}

/// The families of `graph`, which is rewritten so that no other stage stands between theirs.
pub fn find(graph: &mut Graph, shape: &GpuShape, freedom: Freedom) -> Vec<Online> {
    let mut families: Vec<Online> = Vec::new();
    let most = if freedom.matrix == Some(graph.compute) { MOST_FULL_TERMS } else { i64::MAX };
    let is_maximum = |node: &&Node| one_axis(node, FoldOp::Max).is_some();
    let maxima =
        graph.nodes.iter().filter(is_maximum).filter(|node| node.terms(&graph.vars) <= most);
    for maximum in
        maxima.filter(|_| freedom.matrix.is_some()).map(|node| node.out.array).collect::<Vec<_>>()
    {
        let mut draft = graph.clone();
        let Some(family) = family_of(&mut draft, maximum, shape) else { continue };
        if families.iter().chain([&family]).all(|family| is_closed(&draft, family)) {
            *graph = draft;
            families.push(family);
        }
    }
    families
}

/// The fold of a node and its axis, if it has one, this operator and a free order.
fn one_axis(node: &Node, op: FoldOp) -> Option<(&Fold, &FoldAxis)> {
    let fold = node.fold.as_ref().filter(|fold| fold.op == op && !fold.order.is_pinned())?;
    let [axis] = &fold.axes[..] else { return None };
    Some((fold, axis))
}

pub fn node_of(graph: &Graph, array: ArrayId) -> Option<&Node> {
    graph.nodes.iter().find(|node| node.out.array == array)
}

/// `node` at the element that `read` reads.
pub fn placed(graph: &Graph, node: &Node, read: &Read) -> Node {
    let mut placed = node.clone();
    placed.substitute(&by_position(&node.axes, &read.subscripts), &graph.vars);
    placed
}

/// `expr` with the temporaries that have no fold, and that `wanted` picks, written into it.
fn expanded(
    graph: &Graph,
    expr: &Expr<Read>,
    wanted: &impl Fn(&Read) -> bool,
) -> Option<Expr<Read>> {
    let mut expr = expr.clone();
    while expr.size() <= LARGEST_EXPRESSION {
        let next = expr.map_reads(&mut |read| {
            let node = node_of(graph, read.array)
                .filter(|node| node.fold.is_none() && graph.is_temporary(read.array));
            node.filter(|_| wanted(read))
                .map_or(Expr::Read(read.clone()), |node| placed(graph, node, read).value)
        });
        if next == expr {
            return Some(expr);
        }
        expr = next;
    }
    None
}

/// The arrays that are computed from `source`, and itself.
fn dependents(graph: &Graph, source: ArrayId) -> BTreeSet<ArrayId> {
    graph.nodes.iter().fold(BTreeSet::from([source]), |mut known, node| {
        if node.reads().iter().any(|read| known.contains(&read.array)) {
            known.insert(node.out.array);
        }
        known
    })
}

fn family_of(graph: &mut Graph, maximum: ArrayId, shape: &GpuShape) -> Option<Online> {
    let mut greatest = node_of(graph, maximum)
        .filter(|node| node.value == Expr::Acc && graph.is_temporary(maximum))?
        .clone();
    let (fold, axis) = one_axis(&greatest, FoldOp::Max)?;
    let term = axis.var;
    let along = |read: &Read| read.subscripts.iter().any(|at| at.uses(term));
    let score = expanded(graph, &fold.step.operands()[0], &along)?;
    let is_product = |read: &&Read| {
        let sum = node_of(graph, read.array).and_then(|node| one_axis(node, FoldOp::Sum));
        along(read) && graph.is_temporary(read.array) && sum.is_some()
    };
    let element = score.reads().into_iter().find(is_product)?.clone();
    let product = placed(graph, node_of(graph, element.array)?, &element);
    let (inner, depth) = one_axis(&product, FoldOp::Sum)?;
    let [a, b] = factors(inner)?;
    let [_, key] =
        [[a, b], [b, a]].into_iter().find(|[query, key]| !query.uses(term) && key.uses(term))?;
    let depth = depth.stop.as_constant().filter(|_| depth.start == 0.into())?;

    let later = dependents(graph, element.array);
    let score = expanded(graph, &score, &|read| later.contains(&read.array))?;
    greatest.fold.as_mut()?.step = Expr::binary(Binary::Max, score, Expr::Acc);
    let sums = graph.nodes.iter().filter_map(|node| sum_of(graph, node, &greatest, &later));
    let (weighted, plain): (Vec<Sum>, Vec<Sum>) = sums.partition(|sum| sum.weight.is_some());
    let (Some(Sum { node: weighted, weight: Some((weight, width)) }), plain) =
        (weighted.into_iter().next(), plain.into_iter().next().map(|sum| sum.node))
    else {
        return None;
    };
    let mut rows = greatest.axes.clone();
    rows.retain(|axis| !key.uses(*axis) && !weight.uses(*axis));
    let [count, others] =
        [&rows, &greatest.axes].map(|axes| index::product(graph.vars.extents(axes)));
    let sizes = Sizes::of(shape, [others / count, count], [depth, graph.vars.extent(width)])?;

    let family = Online {
        product: element.array,
        element,
        maximum,
        plain: plain.as_ref().map(|node| node.out.array),
        weighted: weighted.out.array,
        weight,
        width,
        rows,
        sizes,
    };
    for new in [greatest, weighted].into_iter().chain(plain) {
        let at = graph.nodes.iter().position(|node| node.out.array == new.out.array)?;
        graph.nodes[at] = new;
    }
    graph.drop_dead();
    for at in family.nodes(graph) {
        graph.nodes[at].fold.as_mut()?.order = Order::SERIAL;
    }
    Some(family)
}

/// A sum in the maximum's variables, and the weight of its terms with the axis that it adds.
struct Sum {
    node: Node,
    weight: Option<(Expr<Read>, Var)>,
}

/// `node` as a sum of exp(score − maximum) over the maximum's range. Its factors that do not vary
/// with the term, such as the sum that normalizes it, move into its value.
fn sum_of(graph: &Graph, node: &Node, greatest: &Node, later: &BTreeSet<ArrayId>) -> Option<Sum> {
    let (fold, axis) = one_axis(node, FoldOp::Sum)?;
    let (maximum, range) = one_axis(greatest, FoldOp::Max)?;
    let depends = |read: &Read| later.contains(&read.array);
    let step = expanded(graph, &fold.step, &depends)?;
    let row = &step.reads().into_iter().find(|read| read.array == greatest.out.array)?.subscripts;
    let own: Vec<Var> = row.iter().map(Index::as_var).collect::<Option<_>>()?;
    let renamed = |var: Var| match own.iter().position(|known| *known == var) {
        Some(at) => Some(greatest.axes[at]),
        None => (var == axis.var).then_some(range.var),
    };
    let mut node = Node { value: expanded(graph, &node.value, &depends)?, ..node.clone() };
    node.fold.as_mut()?.step = step.clone();
    node.substitute(&|var| renamed(var).map(Index::from), &graph.vars);
    let same_extent =
        |var: &Var| renamed(*var).is_none_or(|v| graph.vars.extent(v) == graph.vars.extent(*var));
    node.axes.iter().all(same_extent).then_some(())?;
    node.axes = node.axes.iter().map(|var| renamed(*var).unwrap_or(*var)).collect();
    let fold = node.fold.as_mut()?;
    fold.axes[0].var = range.var;
    (fold.axes[0] == *range && greatest.axes.iter().all(|axis| node.axes.contains(axis)))
        .then_some(())?;

    let (_, terms) = fold.step.operands().split_last()?;
    let mut pending: Vec<(Binary, Expr<Read>)> =
        terms.iter().map(|factor| (Binary::Mul, factor.clone())).collect();
    let (mut scaled, mut weight, mut exponential) = (Expr::Acc, None, None);
    while let Some((op, factor)) = pending.pop() {
        match factor {
            _ if !factor.uses(range.var) => scaled = Expr::binary(op, scaled, factor),
            _ if op != Binary::Mul => return None,
            _ if !factor.reads().into_iter().any(depends) => {
                weight.replace(factor).is_none().then_some(())?
            }
            Expr::Binary(op @ (Binary::Mul | Binary::Div), x) => {
                pending.extend([Binary::Mul, op].into_iter().zip(*x))
            }
            _ => exponential.replace(factor).is_none().then_some(())?,
        }
    }
    let exponential = exponential
        .filter(|factor| is_exponential(graph, factor, &maximum.step.operands()[0], greatest))?;
    let extra: Vec<Var> =
        node.axes.iter().copied().filter(|axis| !greatest.axes.contains(axis)).collect();
    let (step, weight) = match (weight, &extra[..]) {
        (None, []) => (Expr::binary(Binary::Add, exponential, Expr::Acc), None),
        (Some(weight), [width]) => {
            (Expr::Fma(Box::new([exponential, weight.clone(), Expr::Acc])), Some((weight, *width)))
        }
        _ => return None,
    };
    // A sum with no terms is 0, whatever its factors are.
    if scaled != Expr::Acc {
        scaled = Expr::guard(vec![range.stop.clone() - &range.start - 1], scaled, Expr::Acc);
        scaled.simplify(&graph.vars);
    }
    (fold.step, node.value) = (step, with_acc(&node.value, &scaled));
    Some(Sum { node, weight })
}

/// Whether `factor` is exp(score − maximum), where the maximum may be raised to the least finite number.
fn is_exponential(graph: &Graph, factor: &Expr<Read>, score: &Expr<Read>, greatest: &Node) -> bool {
    let exp_less = |maximum| Expr::exp_less(score.clone(), maximum);
    let maximum = Expr::Read(greatest.out.clone());
    let floor = Expr::binary(Binary::Max, maximum.clone(), Expr::Const(-graph.compute.greatest()));
    let mut bare = factor.clone();
    // Guards that keep reads in range outside the fold's bounds hold everywhere inside them.
    let inside = greatest.fold.iter().flat_map(|fold| &fold.axes);
    let inside: Vec<Index> = inside.flat_map(|axis| axis.within(&axis.var.into())).collect();
    let implied = |condition: &Index| {
        inside.iter().any(|known| (condition.clone() - known).range(&graph.vars).0 >= 0)
    };
    bare.rewrite(&mut |node| {
        if let Expr::Guard(all, x) = node
            && all.iter().all(implied)
        {
            *node = x[0].clone();
        }
    });
    [maximum, floor].map(exp_less).iter().any(|wanted| wanted == factor || *wanted == bare)
}

/// Whether only the family reads its product, and reads nothing else that is made from it.
fn is_closed(graph: &Graph, family: &Online) -> bool {
    let (nodes, later) = (family.nodes(graph), dependents(graph, family.product));
    let Some(maximum) = node_of(graph, family.maximum) else { return false };
    let row = |array: Option<ArrayId>, read: &Read| {
        array
            .and_then(|array| node_of(graph, array))
            .is_some_and(|node| graph.is_temporary(read.array) && node.out == *read)
    };
    let is_own =
        |read: &Read| *read == family.element || *read == maximum.out || row(family.plain, read);
    nodes.len() == 3 + usize::from(family.plain.is_some())
        && graph.nodes.iter().enumerate().all(|(at, node)| match nodes.contains(&at) {
            true => {
                node.reads().into_iter().all(|read| !later.contains(&read.array) || is_own(read))
                    && !node.value.reads().contains(&&family.element)
            }
            false => node.reads().iter().all(|read| read.array != family.product),
        })
}
