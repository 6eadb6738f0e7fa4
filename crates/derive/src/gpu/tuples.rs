//! Tuple reductions: folds that take the same terms in one loop, and share what those are made of.
//!
//! - A product with few terms, of which folds read each element once, is computed inside their loop.
//! - A fold joins a tuple if it has the same rows and range, and needs nothing that comes after the tuple.
//! - It may read the tuple's own results only as far as they can leave its terms: see [`relax::scaling`].

use std::collections::BTreeSet;

use rhocast_algebra::dnf::{Array, ArrayId, FoldOp, Order, Read, Role};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::{by_pairs, by_position, indices, product};
use rhocast_algebra::{DType, Expr, Index, Var, relax};

use super::build::{Builder, replace};
use super::matrix::LEAST_SIDE;
use super::pass::Sizes;
use super::sides::{Factors, along, reusing};
use super::work::moves;
use crate::graph::{Graph, Node, has_acc, with_acc};
use crate::plan::certain_reads;
use crate::target::is_heavy;

/// An expression grows to no more nodes than this as `let`s are written into it.
const LARGEST_EXPRESSION: usize = 160;
/// The terms of a product that is short. With fewer it would not fill half a tile.
const SHORT: std::ops::RangeInclusive<i64> = 1..=256;
/// The most terms of a pass whose factors are not rounded to 16 bits. Its blocks of 64 join in one
/// chain, and 256 of them keep that within the roundings that a sum may have.
const MOST_FULL_TERMS: i64 = 64 * 256;
/// A pass with so few terms ends before two more launches would have started, on however few cores.
const FEW_TERMS: i64 = 2048;
/// The most passes that compute one product again, and the most folds of a tuple that streams.
const MOST: usize = 4;

/// Folds whose nodes have the same variables for their terms and for `axes`.
#[derive(Clone, Default)]
pub struct Tuple {
    /// Each fold, with the one further free axis that it may have. Its step is then `Fma(a, b, Acc)`, where
    /// only `b` has that axis, and only `a` has rows.
    pub folds: Vec<(ArrayId, Option<Var>)>,
    /// Short products over `axes` and the term, which only the folds read. Their first factors have no
    /// term, and their second ones no rows.
    pub products: Vec<ArrayId>,
    pub axes: Vec<Var>,
    pub rows: Vec<Var>,
    /// The fold that sums read, and only as exp(its term − it).
    pub maximum: Option<ArrayId>,
    /// If there are products: the sizes of their pass, and the type of its factors.
    pub pass: Option<(Sizes, DType)>,
}

impl Tuple {
    fn has(&self, array: ArrayId) -> bool {
        self.arrays().any(|own| own == array)
    }

    pub fn arrays(&self) -> impl Iterator<Item = ArrayId> {
        self.products.iter().copied().chain(self.folds.iter().map(|(array, _)| *array))
    }
}

/// The arrays that are computed from some, and those themselves. A tuple's are computed together.
fn dependents(
    graph: &Graph,
    sources: impl IntoIterator<Item = ArrayId>,
    tuples: &[Tuple],
) -> BTreeSet<ArrayId> {
    let mut known = BTreeSet::from_iter(sources);
    loop {
        let count = known.len();
        for node in graph.nodes.iter() {
            if node.reads().iter().any(|read| known.contains(&read.array)) {
                known.insert(node.out.array);
                let own = tuples.iter().filter(|it| it.has(node.out.array));
                known.extend(own.flat_map(Tuple::arrays));
            }
        }
        if known.len() == count {
            return known;
        }
    }
}

/// `node` with other variables for its own, which they must match in number.
fn renamed(graph: &Graph, node: &Node, pairs: &[(Var, Var)]) -> Node {
    let new = |var: Var| pairs.iter().find(|(old, _)| *old == var).map_or(var, |(_, new)| *new);
    let mut node = node.clone();
    node.substitute(&|var| Some(new(var).into()), &graph.vars);
    let folded = node.fold.iter_mut().flat_map(|fold| &mut fold.axes).map(|axis| &mut axis.var);
    node.axes.iter_mut().chain(folded).for_each(|var| *var = new(*var));
    node
}

/// Adds the tuples of folds that stream, and whose terms have a costly part in common that is read from little.
pub fn add_streams(graph: &mut Graph, tuples: &mut Vec<Tuple>) {
    let is_busy = |node: &&Node| {
        let points = node.elements(&graph.vars).saturating_mul(node.terms(&graph.vars));
        let is_small = |read: &&Read| product(graph.shape_of(read)) <= points / 64;
        node.fold.is_some()
            && is_heavy(node.inner())
            && node.inner().reads().iter().all(is_small)
            && reusing(node, &graph.vars)[1].is_empty()
    };
    let mut open: Vec<Node> =
        graph.nodes.iter().filter(is_busy).filter(|node| graph.is_movable(node)).cloned().collect();
    open.retain(|node| tuples.iter().all(|tuple| !tuple.has(node.out.array)));
    while !open.is_empty() {
        let (first, mut heavy) = (open.remove(0), Vec::new());
        first.inner().visit(&mut |part| heavy.extend(is_heavy(part).then_some(part)));
        let mut tuple = Tuple { folds: vec![(first.out.array, None)], ..Tuple::default() };
        open.retain(|node| {
            let pairs = Vec::from_iter(node.all_axes().into_iter().zip(first.all_axes()));
            let own = renamed(graph, node, &pairs);
            let mut folds = own.fold.iter().zip(&first.fold);
            let later = dependents(graph, tuple.arrays(), tuples);
            let joins = tuple.folds.len() < MOST
                && graph.vars.extents(&node.all_axes()) == graph.vars.extents(&first.all_axes())
                && folds.all(|(a, b)| (&a.axes, &a.order) == (&b.axes, &b.order))
                && own.inner().any(&|part| heavy.contains(&part))
                && own.reads().iter().all(|read| !later.contains(&read.array));
            if joins {
                tuple.folds.push((own.out.array, None));
                graph.redefine(own);
            }
            !joins
        });
        tuples.extend((tuple.folds.len() > 1).then_some(tuple));
    }
}

/// The tuples whose folds read short products. `graph` is rewritten so that each has products of its own.
pub fn passes(graph: &mut Graph, b: &Builder) -> Vec<Tuple> {
    let mut tuples = Vec::new();
    let seeds =
        graph.nodes.iter().filter(|node| is_short(graph, node) && node.terms(&graph.vars) > 1);
    for seed in Vec::from_iter(seeds.map(|node| node.out.array)) {
        let draft = Draft {
            graph: graph.clone(),
            b,
            tuples: tuples.clone(),
            sums: Vec::new(),
            elements: Vec::new(),
        };
        if let Some(Draft { graph: new, tuples: all, .. }) =
            graph.node_of(seed).and_then(|_| draft.without(seed))
        {
            (*graph, tuples) = (new, all);
        }
    }
    tuples
}

/// Whether a node is a temporary that sums a few products, from 0 on.
fn is_short(graph: &Graph, node: &Node) -> bool {
    let Some(fold) = node.fold.as_ref().filter(|_| graph.is_temporary(node.out.array)) else {
        return false;
    };
    let is_whole =
        |var: Var, stop: &Index| graph.vars[var].min == 0 && *stop == graph.vars.extent(var).into();
    matches!(&fold.axes[..], [axis] if axis.start == 0.into() && is_whole(axis.var, &axis.stop) && SHORT.contains(&axis.stop.constant()))
        && reusing(node, &graph.vars).iter().any(|side| side.len() < node.axes.len())
        && Factors::of(fold, |_| false).is_some()
}

/// Whether a value is the accumulator, or its maximum with something that it could as well have started from.
fn is_floored(value: &Expr<Read>) -> bool {
    match value {
        Expr::Binary(Binary::Max, x) => x.contains(&Expr::Acc) && !x.iter().all(has_acc),
        other => *other == Expr::Acc,
    }
}

/// A graph on its way to having no readers of one product but passes.
struct Draft<'a> {
    graph: Graph,
    b: &'a Builder<'a>,
    tuples: Vec<Tuple>,
    /// For each short product, an array that stands for its sum before its epilogue.
    sums: Vec<(ArrayId, ArrayId)>,
    /// For each new tuple, the element of each of its products as its folds first read it.
    elements: Vec<Vec<(Read, Expr<Read>)>>,
}

impl Draft<'_> {
    fn without(mut self, seed: ArrayId) -> Option<Self> {
        let (first, mut made_of, mut readers) =
            (self.tuples.len(), BTreeSet::from([seed]), Vec::new());
        for node in &self.graph.nodes {
            let reads =
                |expr: &Expr<Read>| expr.reads().iter().any(|read| made_of.contains(&read.array));
            if node.fold.as_ref().is_some_and(|fold| reads(&fold.step)) {
                readers.push(node.clone());
            } else if reads(&node.value) {
                made_of.insert(node.out.array);
            }
        }
        for mut node in readers {
            let is_taken = self.tuples.iter().any(|tuple| tuple.has(node.out.array));
            let is_movable = !is_taken && self.graph.is_movable(&node);
            let fold = node.fold.as_mut().filter(|it| {
                it.axes.len() == 1 && !it.order.is_pinned() && FoldOp::ALL.contains(&it.op)
            })?;
            fold.step = self
                .expanded(&fold.step, &|read| made_of.contains(&read.array))
                .filter(|_| is_movable)?;
            let sum = self.sum_of(seed);
            let element = fold.step.reads().into_iter().find(|read| read.array == sum)?.clone();
            let joined =
                (first..self.tuples.len()).any(|at| self.joins(&node, &element, (at, at - first)));
            if !joined {
                let axes = Vec::from_iter(
                    node.axes.iter().copied().filter(|axis| moves(&element, &[*axis])),
                );
                self.tuples.push(Tuple { rows: axes.clone(), axes, ..Tuple::default() });
                self.elements.push(Vec::new());
                let own = self.elements.len() - 1;
                (own < MOST).then(|| self.add(node, (first + own, own)))??;
            }
        }
        self.graph.drop_dead();
        let fills = |tuple: &Tuple| {
            let [all, rows] =
                [&tuple.axes, &tuple.rows].map(|axes| product(self.graph.vars.extents(axes)));
            let terms =
                self.graph.node_of(tuple.folds[0].0).map_or(0, |node| node.terms(&self.graph.vars));
            tuple.pass.is_some_and(|(sizes, dtype)| {
                (terms <= FEW_TERMS
                    || all / rows * (1 + (rows - 1) / sizes.rows) >= self.b.shape.cores / 2)
                    && (dtype != self.graph.compute
                        || (terms <= MOST_FULL_TERMS
                            && (2 * rows >= LEAST_SIDE || all * terms <= FEW_TERMS)))
            })
        };
        let is_whole =
            |tuple: &Tuple| tuple.arrays().all(|array| self.graph.node_of(array).is_some());
        (self.graph.node_of(seed).is_none()
            && self.tuples.iter().all(is_whole)
            && self.tuples[first..].iter().all(fills))
        .then_some(self)
    }

    fn sum_of(&mut self, product: ArrayId) -> ArrayId {
        if let Some((_, sum)) = self.sums.iter().find(|(known, _)| *known == product) {
            return *sum;
        }
        let sum = self.array_like(product);
        self.sums.push((product, sum));
        sum
    }

    fn array_like(&mut self, old: ArrayId) -> ArrayId {
        let name = self.graph.array(old).name.clone();
        self.graph.arrays.push(Array::new(name, Role::Temporary, self.graph.compute, Vec::new()));
        ArrayId(self.graph.arrays.len() as u32 - 1)
    }

    /// `expr` with the temporaries that `wanted` picks written into it, down to the sums of short products.
    fn expanded(
        &mut self,
        expr: &Expr<Read>,
        wanted: &impl Fn(&Read) -> bool,
    ) -> Option<Expr<Read>> {
        let next = expr.map_reads(&mut |read| {
            let is_open = |node: &&Node| node.fold.is_none() || is_short(&self.graph, node);
            let node = self
                .graph
                .node_of(read.array)
                .filter(|_| self.graph.is_temporary(read.array) && wanted(read));
            let is_free = self.tuples.iter().all(|tuple| !tuple.has(read.array));
            let Some(node) =
                node.filter(|node| is_free && is_open(node) && self.graph.is_movable(node))
            else {
                return Expr::Read(read.clone());
            };
            let value =
                node.value.substitute(&by_position(&node.axes, &read.subscripts), &self.graph.vars);
            with_acc(&value, &Expr::Read(Read { array: self.sum_of(read.array), ..read.clone() }))
        });
        match next == *expr {
            true => Some(next),
            false => (next.size() <= LARGEST_EXPRESSION).then(|| self.expanded(&next, wanted))?,
        }
    }

    /// Adds a fold to a tuple, if its variables can be the tuple's so that both read the same `element`.
    fn joins(&mut self, node: &Node, element: &Read, (at, own): (usize, usize)) -> bool {
        let ordered = |read: &Read| -> Vec<Var> {
            let of_one = |index: &Index| {
                let mut vars = index.vars();
                vars.sort_by_key(|var| index.stride(*var));
                vars
            };
            read.subscripts.iter().flat_map(of_one).collect()
        };
        let Some((theirs, _)) =
            self.elements[own].iter().find(|(known, _)| known.array == element.array)
        else {
            return false;
        };
        let mut pairs = Vec::from_iter(ordered(element).into_iter().zip(ordered(theirs)));
        pairs.retain(|(own, _)| node.all_axes().contains(own));

        let (new, tuple) = (renamed(&self.graph, node, &pairs), &self.tuples[at]);
        let range = |node: &Node| node.fold.as_ref().map(|fold| fold.axes.clone());
        let is_once = |axis: &Var| new.axes.iter().filter(|own| *own == axis).count() == 1;
        let is_alike =
            self.graph.node_of(tuple.folds[0].0).is_some_and(|first| range(first) == range(&new))
                && new.inner().reads().contains(&theirs)
                && self.graph.vars.extents(&node.axes) == self.graph.vars.extents(&new.axes)
                && tuple.axes.iter().all(is_once);
        let before =
            (self.graph.nodes.clone(), self.tuples[at].clone(), self.elements[own].clone());
        let has_joined = is_alike && self.add(new, (at, own)).is_some();
        if !has_joined {
            (self.graph.nodes, self.tuples[at], self.elements[own]) = before;
        }
        has_joined
    }

    /// Adds a fold in the tuple's variables.
    fn add(&mut self, mut node: Node, (at, own): (usize, usize)) -> Option<()> {
        let (tuple, mut fold) = (self.tuples[at].clone(), node.fold.take()?);
        let (axis, later) = (
            fold.axes[0].clone(),
            dependents(&self.graph, tuple.folds.iter().map(|it| it.0), &self.tuples),
        );
        let mut columns = node.axes.iter().copied().filter(|var| !tuple.axes.contains(var));
        let (column, None) = (columns.next(), columns.next()) else { return None };

        let is_later =
            |read: &Read| later.contains(&read.array) && !tuple.products.contains(&read.array);
        let is_score = |read: &Read| {
            moves(read, &[axis.var])
                && tuple.axes.iter().all(|it| moves(read, &[*it]))
                && !moves(read, column.as_slice())
        };
        (fold.step, node.value) = (
            self.expanded(&fold.step, &|it| is_later(it) || is_score(it))?,
            self.expanded(&node.value, &is_later)?,
        );
        relax::drop_guards(&mut fold.step, &axis.within(&axis.var.into()), &self.graph.vars);
        for element in Vec::from_iter(fold.step.reads().into_iter().cloned()) {
            let Some((product, _)) = self.sums.iter().find(|(_, sum)| *sum == element.array) else {
                continue;
            };
            let is_certain = certain_reads(&fold.step).contains(&&element);
            let (source, reader) = ((*product, &element, is_certain), (&node, axis.var));
            let value = self.product((at, own), source, reader, column)?;
            replace(&mut fold.step, &Expr::Read(element), &value);
        }

        // The tuple's own results leave the terms, or else are rescaled as they rise.
        let mut results: Vec<Read> = Vec::new();
        for known in tuple
            .folds
            .iter()
            .filter_map(|(array, column)| self.graph.node_of(*array).filter(|_| column.is_none()))
        {
            let result = Some(&known.out).filter(|it| {
                self.graph.is_temporary(it.array)
                    && self.graph.array(it.array).dtype == self.graph.compute
            });
            results.extend(result.cloned());
            let (Some(result), Some(theirs)) =
                (result.filter(|it| fold.step.reads().contains(it)), &known.fold)
            else {
                continue;
            };
            (fold.op == FoldOp::Sum).then_some(())?;
            if theirs.op == FoldOp::Max
                && is_floored(&known.value)
                && known.value.reads().into_iter().all(|read| !is_later(read))
                && *self.tuples[at].maximum.get_or_insert(result.array) == result.array
            {
                let term = relax::against(fold.term(), &theirs.term(), result, self.graph.compute)?;
                fold.step = fold.op.step(term);
            } else {
                let (term, scale) = relax::scaling(fold.term(), &Expr::Read(result.clone()))?;
                (fold.step, node.value) = (
                    fold.op.step(term),
                    with_acc(&node.value, &axis.if_any(scale, &self.graph.vars)),
                );
            }
        }
        let is_maximum =
            |read: &Read| Some(read.array) == self.tuples[at].maximum && results.contains(read);
        let is_sum = |read: &Read| self.sums.iter().any(|(_, sum)| *sum == read.array);
        let is_known = |read: &Read| !is_sum(read) && (!is_later(read) || results.contains(read));
        let is_clear = fold.step.reads().into_iter().all(|it| !is_later(it) || is_maximum(it));
        (is_clear && node.value.reads().into_iter().all(is_known)).then_some(())?;

        if let Some(column) = column {
            let Factors { sides: [left, right], scale } = Factors::of(&fold, along(&[column]))?;
            let products = &self.tuples[at].products;
            let is_given = |read: &Read| !products.contains(&read.array) && !is_later(read);
            let is_weight = right.as_ref()?.reads().into_iter().all(is_given);
            (is_weight
                && !axis.depends_on(column)
                && !scale.reads().iter().any(|it| is_maximum(it)))
            .then_some(())?;
            node.value = with_acc(&node.value, &axis.if_any(scale, &self.graph.vars));
            fold.step = Expr::Fma(Box::new([left?, right?, Expr::Acc]));
        }
        (fold.order, node.fold) = (Order::SERIAL, None);
        self.tuples[at].folds.push((node.out.array, column));
        self.graph.redefine(Node { fold: Some(fold), ..node });
        self.size(at)
    }

    /// What stands for an element of a product's sum in a tuple, which gets a copy of the product if it has none.
    fn product(
        &mut self,
        (at, own): (usize, usize),
        (product, element, is_certain): (ArrayId, &Read, bool),
        (reader, term): (&Node, Var),
        column: Option<Var>,
    ) -> Option<Expr<Read>> {
        if let Some((_, value)) = self.elements[own].iter().find(|(known, _)| known == element) {
            return Some(value.clone());
        }
        let (mut node, vars) = (self.graph.node_of(product)?.clone(), &self.graph.vars);
        let mut places = node.axes.iter().zip(&element.subscripts);
        let is_inside = places.all(|(axis, it)| it.is_inside(vars.extent(*axis), vars));
        ((is_certain || is_inside) && !moves(element, column.as_slice())).then_some(())?;
        node.substitute(
            &by_pairs(&Vec::from_iter(node.axes.iter().copied().zip(element.subscripts.clone()))),
            vars,
        );
        let fold = node.fold.as_mut()?;
        let Factors { sides: [left, right], scale } = Factors::of(fold, along(&[term]))?;
        (fold.step, fold.order) = (Expr::Fma(Box::new([left?, right?, Expr::Acc])), Order::SERIAL);
        let axes = [&self.tuples[at].axes[..], &[term]].concat();
        let out = Read { array: self.array_like(product), subscripts: indices(&axes) };
        let position =
            self.graph.nodes.iter().position(|known| known.out.array == reader.out.array)?;
        self.tuples[at].products.push(out.array);
        let value = with_acc(&scale, &Expr::Read(out.clone()));
        self.graph.nodes.insert(position, Node { out, axes, fold: node.fold, value: Expr::Acc });
        self.elements[own].push((element.clone(), value.clone()));
        Some(value)
    }

    /// Settles the rows of a tuple and the sizes of its pass, if it has one.
    fn size(&mut self, at: usize) -> Option<()> {
        let (graph, tuple) = (&self.graph, &mut self.tuples[at]);
        let (mut sides, mut types) = ([Vec::new(), Vec::new()], BTreeSet::new());
        let widths =
            tuple.folds.iter().filter_map(|(array, column)| Some((*array, Some((*column)?))));
        for (array, column) in
            Vec::from_iter(tuple.products.iter().map(|array| (*array, None)).chain(widths))
        {
            let fold = graph.node_of(array)?.fold.as_ref()?;
            let factors = &fold.step.operands()[..2];
            tuple.rows.retain(|axis| !factors[1].uses(*axis));
            types.insert(self.b.freedom.factor_type(factors, |read| graph.given_type(read))?);
            sides[usize::from(column.is_some())]
                .push(graph.vars.extent(column.unwrap_or(fold.axes[0].var)));
        }
        let ([all, rows], dtype) = (
            [&tuple.axes, &tuple.rows].map(|axes| product(graph.vars.extents(axes))),
            *types.last()?,
        );
        tuple.pass =
            Some((self.b.pass_sizes([all / rows, rows], [&sides[0], &sides[1]], dtype)?, dtype));
        Some(())
    }
}
