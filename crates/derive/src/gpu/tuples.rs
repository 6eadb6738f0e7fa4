//! Tuple reductions: folds that take the same terms in one loop, and share what those are made of.
//!
//! - A product with few terms, of which folds read each element once, is computed inside their loop.
//! - A fold joins a tuple if it has the same rows and range, and needs nothing that comes after the tuple.
//! - It may read the tuple's own results only as far as they can leave its terms: see [`relax::scaling`].

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{Array, ArrayId, FoldOp, Order, Read, Role};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::{by_pairs, by_position, indices, product};
use rhocast_algebra::{DType, Expr, Index, Var, relax};

use super::build::Builder;
use super::matrix::LEAST_SIDE;
use super::pass::Sizes;
use super::sides::{Factors, along, reusing};
use super::stages::Stages;
use super::work::moves;
use crate::graph::{Graph, Node, has_acc, replace, with_acc};
use crate::plan::certain_reads;
use crate::target::is_heavy;

/// An expression grows to no more nodes than this as `let`s are written into it.
const LARGEST_EXPRESSION: usize = 160;
/// The terms of a product that is short.
const SHORT: std::ops::RangeInclusive<i64> = 1..=256;
/// The most terms of a pass whose factors are not rounded to 16 bits. Its blocks of 64 join in one
/// chain, and 256 of them keep that within the roundings that a sum may have.
const MOST_FULL_TERMS: i64 = 64 * 256;
/// A pass with so few terms ends before two more launches would have started, on however few cores.
const FEW_TERMS: i64 = 2048;
/// The most passes that compute one product again.
const MOST_PASSES: usize = 4;
/// The most folds of a tuple that streams.
const MOST_STREAMED: usize = 4;
/// Such a fold reads each element of its operands at least this often, so arithmetic takes its time.
const LEAST_READS: i64 = 64;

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
    pub fn has(&self, array: ArrayId) -> bool {
        self.arrays().any(|own| own == array)
    }

    pub fn arrays(&self) -> impl Iterator<Item = ArrayId> {
        self.products.iter().copied().chain(self.folds.iter().map(|(array, _)| *array))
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
        let is_small = |read: &&Read| product(graph.shape_of(read)) <= points / LEAST_READS;
        node.fold.is_some()
            && is_heavy(node.inner())
            && node.inner().reads().iter().all(is_small)
            && reusing(node, &graph.vars)[1].is_empty()
    };
    let mut open: Vec<Node> =
        graph.nodes.iter().filter(is_busy).filter(|node| graph.is_movable(node)).cloned().collect();
    let mut stages = Stages::take(graph);
    tuples.iter().for_each(|tuple| stages.seal(tuple));
    open.retain(|node| !stages.is_sealed(node.out.array));
    while let Some(last) = open.last().map(|node| node.out.array) {
        let (first, mut heavy) = (open.remove(0), Vec::new());
        first.inner().visit(&mut |part| heavy.extend(is_heavy(part).then_some(part)));
        let mut tuple = Tuple { folds: vec![(first.out.array, None)], ..Tuple::default() };
        let mut later = stages.dependents(tuple.arrays(), &[], last);
        open.retain(|node| {
            if tuple.folds.len() >= MOST_STREAMED
                || graph.vars.extents(&node.all_axes()) != graph.vars.extents(&first.all_axes())
            {
                return true;
            }
            let pairs = Vec::from_iter(node.all_axes().into_iter().zip(first.all_axes()));
            let own = renamed(graph, node, &pairs);
            let mut folds = own.fold.iter().zip(&first.fold);
            let joins = folds.all(|(a, b)| (&a.axes, &a.order) == (&b.axes, &b.order))
                && own.inner().any(&|part| heavy.contains(&part))
                && own.reads().iter().all(|read| !later.contains(&read.array));
            if joins {
                tuple.folds.push((own.out.array, None));
                stages.redefine(own);
                later = stages.dependents(tuple.arrays(), &[], last);
            }
            !joins
        });
        if tuple.folds.len() > 1 {
            stages.seal(&tuple);
            tuples.push(tuple);
        }
    }
    graph.nodes = stages.into_nodes();
}

/// The tuples whose folds read short products. `graph` is rewritten so that each has products of its own.
pub fn passes(graph: &mut Graph, b: &Builder) -> Vec<Tuple> {
    let seeds =
        graph.nodes.iter().filter(|node| is_short(graph, node) && node.terms(&graph.vars) > 1);
    let seeds = Vec::from_iter(seeds.map(|node| node.out.array));
    let (mut stages, mut all) = (Stages::take(graph), Vec::new());
    for seed in seeds {
        let (arrays, mark) = (graph.arrays.len(), stages.mark());
        let (tuples, sums, elements) = Default::default();
        match (Draft { graph, stages: &mut stages, b, tuples, sums, elements }).without(seed) {
            Some(tuples) => {
                tuples.iter().for_each(|tuple| stages.seal(tuple));
                all.extend(tuples);
            }
            None => {
                stages.undo(mark);
                graph.arrays.truncate(arrays);
            }
        }
    }
    graph.nodes = stages.into_nodes();
    all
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
    /// Its nodes are in `stages`.
    graph: &'a mut Graph,
    stages: &'a mut Stages,
    b: &'a Builder<'a>,
    /// The new tuples.
    tuples: Vec<Tuple>,
    /// For each short product, an array that stands for its sum before its epilogue.
    sums: Vec<(ArrayId, ArrayId)>,
    /// For each new tuple, the element of each of its products as its folds first read it.
    elements: Vec<Vec<(Read, Expr<Read>)>>,
}

impl Draft<'_> {
    /// The tuples that take the place of `seed`, if they can. If not, the caller must undo the edits.
    fn without(mut self, seed: ArrayId) -> Option<Vec<Tuple>> {
        self.stages.node_of(seed)?;
        let mut made_of = BTreeSet::from([seed]);
        let mut pending = BTreeMap::from_iter(self.stages.readers(seed));
        while let Some((place, array)) = pending.pop_first() {
            let mut node = self.stages.node_of(array)?.clone();
            let is_made = |read: &Read| made_of.contains(&read.array);
            if !node.fold.iter().flat_map(|fold| fold.step.reads()).any(is_made) {
                made_of.insert(array);
                pending.extend(self.stages.readers(array).filter(|(other, _)| *other > place));
                continue;
            }
            let is_movable = !self.is_taken(array) && self.graph.is_movable(&node);
            let fold = node.fold.as_mut().filter(|it| {
                it.axes.len() == 1 && !it.order.is_pinned() && FoldOp::ALL.contains(&it.op)
            })?;
            fold.step = self
                .expanded(&fold.step, &|read| made_of.contains(&read.array))
                .filter(|_| is_movable)?;
            let sum = self.sum_of(seed);
            let element = fold.step.reads().into_iter().find(|read| read.array == sum)?.clone();
            let joined = (0..self.tuples.len()).any(|at| self.joins(&node, &element, at));
            if !joined {
                let axes = Vec::from_iter(
                    node.axes.iter().copied().filter(|axis| moves(&element, &[*axis])),
                );
                self.tuples.push(Tuple { rows: axes.clone(), axes, ..Tuple::default() });
                self.elements.push(Vec::new());
                let at = self.tuples.len() - 1;
                (at < MOST_PASSES).then(|| self.add(node, at))??;
            }
        }
        let dropped = self.stages.drop_dead(self.graph);
        let fills = |tuple: &Tuple| {
            let [all, rows] =
                [&tuple.axes, &tuple.rows].map(|axes| product(self.graph.vars.extents(axes)));
            let terms = self
                .stages
                .node_of(tuple.folds[0].0)
                .map_or(0, |node| node.terms(&self.graph.vars));
            tuple.pass.is_some_and(|(sizes, dtype)| {
                (terms <= FEW_TERMS
                    || all / rows * (1 + (rows - 1) / sizes.rows) >= self.b.shape.cores / 2)
                    && (dtype != self.graph.compute
                        || (terms <= MOST_FULL_TERMS
                            && (2 * rows >= LEAST_SIDE || all * terms <= FEW_TERMS)))
            })
        };
        (dropped.contains(&seed)
            && dropped.iter().all(|array| !self.is_taken(*array))
            && self.tuples.iter().all(fills))
        .then_some(self.tuples)
    }

    /// Whether an array is in some tuple.
    fn is_taken(&self, array: ArrayId) -> bool {
        self.stages.is_sealed(array) || self.tuples.iter().any(|tuple| tuple.has(array))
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
            let is_open = |node: &&Node| node.fold.is_none() || is_short(self.graph, node);
            let node = self
                .stages
                .node_of(read.array)
                .filter(|_| self.graph.is_temporary(read.array) && wanted(read));
            let is_free = !self.is_taken(read.array);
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
    fn joins(&mut self, node: &Node, element: &Read, at: usize) -> bool {
        let ordered = |read: &Read| -> Vec<Var> {
            let of_one = |index: &Index| {
                let mut vars = index.vars();
                vars.sort_by_key(|var| index.stride(*var));
                vars
            };
            read.subscripts.iter().flat_map(of_one).collect()
        };
        let Some((theirs, _)) =
            self.elements[at].iter().find(|(known, _)| known.array == element.array)
        else {
            return false;
        };
        let mut pairs = Vec::from_iter(ordered(element).into_iter().zip(ordered(theirs)));
        pairs.retain(|(own, _)| node.all_axes().contains(own));

        let (new, tuple) = (renamed(self.graph, node, &pairs), &self.tuples[at]);
        let range = |node: &Node| node.fold.as_ref().map(|fold| fold.axes.clone());
        let is_once = |axis: &Var| new.axes.iter().filter(|own| *own == axis).count() == 1;
        let is_alike =
            self.stages.node_of(tuple.folds[0].0).is_some_and(|first| range(first) == range(&new))
                && new.inner().reads().contains(&theirs)
                && self.graph.vars.extents(&node.axes) == self.graph.vars.extents(&new.axes)
                && tuple.axes.iter().all(is_once);
        let (mark, before) =
            (self.stages.mark(), (self.tuples[at].clone(), self.elements[at].clone()));
        let has_joined = is_alike && self.add(new, at).is_some();
        if !has_joined {
            self.stages.undo(mark);
            (self.tuples[at], self.elements[at]) = before;
        }
        has_joined
    }

    /// Adds a fold in the tuple's variables.
    fn add(&mut self, mut node: Node, at: usize) -> Option<()> {
        let (tuple, mut fold) = (self.tuples[at].clone(), node.fold.take()?);
        let (axis, later) = (
            fold.axes[0].clone(),
            self.stages.dependents(tuple.folds.iter().map(|it| it.0), &self.tuples, node.out.array),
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
            let value = self.product(at, source, reader, column)?;
            replace(&mut fold.step, &Expr::Read(element), &value);
        }

        // The tuple's own results leave the terms, or else are rescaled as they rise.
        let mut results: Vec<Read> = Vec::new();
        for known in tuple
            .folds
            .iter()
            .filter_map(|(array, column)| self.stages.node_of(*array).filter(|_| column.is_none()))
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
        self.stages.redefine(Node { fold: Some(fold), ..node });
        self.size(at)
    }

    /// What stands for an element of a product's sum in a tuple, which gets a copy of the product if it has none.
    fn product(
        &mut self,
        at: usize,
        (product, element, is_certain): (ArrayId, &Read, bool),
        (reader, term): (&Node, Var),
        column: Option<Var>,
    ) -> Option<Expr<Read>> {
        if let Some((_, value)) = self.elements[at].iter().find(|(known, _)| known == element) {
            return Some(value.clone());
        }
        let (mut node, vars) = (self.stages.node_of(product)?.clone(), &self.graph.vars);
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
        self.tuples[at].products.push(out.array);
        let value = with_acc(&scale, &Expr::Read(out.clone()));
        let copy = Node { out, axes, fold: node.fold, value: Expr::Acc };
        self.stages.insert_before(reader.out.array, copy)?;
        self.elements[at].push((element.clone(), value.clone()));
        Some(value)
    }

    /// Settles the rows of a tuple and the sizes of its pass, if it has one.
    fn size(&mut self, at: usize) -> Option<()> {
        let (graph, tuple) = (&*self.graph, &mut self.tuples[at]);
        let (mut sides, mut types) = ([Vec::new(), Vec::new()], BTreeSet::new());
        let widths =
            tuple.folds.iter().filter_map(|(array, column)| Some((*array, Some((*column)?))));
        for (array, column) in
            Vec::from_iter(tuple.products.iter().map(|array| (*array, None)).chain(widths))
        {
            let fold = self.stages.node_of(array)?.fold.as_ref()?;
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
