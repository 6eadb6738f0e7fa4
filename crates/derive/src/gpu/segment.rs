//! The launches of a kernel with no loops, or of one segment of a program.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, Kind};
use rhocast_algebra::index::product;
use rhocast_algebra::{Index, Var};
use rhocast_onf::tiled::{Access, Space, Stmt};

use super::build::Builder;
use super::packing;
use super::place::{Storage, Stored};
use super::rows::{Fused, Rows, Staged};
use super::sides::reusing;
use super::tables::{Control, catch_up, read};
use super::tuples::{self, Tuple};
use super::work::{Piece, Work};
use crate::fuse::{self, Group, Rules};
use crate::graph::{Graph, Node};
use crate::reason::bytes;

/// Where a compiler places the threads, a temporary with longer rows than this is computed again by each reader.
const KEPT_ROW: i64 = 64;
/// So is one that has this many times the elements of all that it is made from.
const OUTER_RATIO: i64 = 64;
/// With up to so many results for each core, a long fold is split among blocks. A matrix unit's short chain needs
/// fewer before that repays a launch.
const SPLIT_RESULTS: i64 = 1024;

impl Builder<'_> {
    /// Rewrites the stages as they will run, and gives their tuples. The variables of `graph` must
    /// start out as the builder's, which then gains the new ones.
    pub fn rewrite(&mut self, graph: &mut Graph) -> Vec<Tuple> {
        let (is_derived, is_whole, mut tuples) =
            (self.freedom.derived, self.freedom.derived && !self.is_in_block(), Vec::new());
        let longest = if self.has_panels() {
            self.shape.block_shared / (2 * self.compute.bytes())
        } else {
            KEPT_ROW
        };
        let cached = self.shape.cache_bytes / self.compute.bytes();
        graph.count_rows_from_their_starts();
        if is_derived {
            graph.name_reread_results();
            graph.unroll_short_folds(
                |node, vars| reusing(node, vars)[1].is_empty(),
                &mut self.reasons,
            );
            let is_too_large = |graph: &Graph, node: &Node| {
                let sources = node.reads().into_iter().map(|read| product(graph.shape_of(read)));
                node.axes.last().is_some_and(|axis| graph.vars.extent(*axis) > longest)
                    || sources.max().unwrap_or(1) <= node.elements(&graph.vars) / OUTER_RATIO
            };
            graph.inline(&is_too_large, cached, &mut self.reasons);
            graph.lift_guarded_folds(&mut self.reasons);
            graph.slide_windows(&mut self.reasons);
        }
        if is_whole {
            packing::pack(graph, self);
        }
        graph.apply_gamma();
        graph.drop_unit_axes();
        if is_derived {
            graph.hoist_invariants(&mut self.reasons);
            graph.split_axes(false, &mut self.reasons);
            graph.merge_axes(&mut self.reasons);
        }
        if is_whole && self.freedom.matrix.or(self.freedom.full).is_some() {
            tuples = tuples::passes(graph, self);
        }
        if is_whole {
            let results = SPLIT_RESULTS / self.freedom.matrix.map_or(1, |_| 4);
            graph.split_runs((self.shape.cores * results, cached), &mut self.reasons);
        }
        graph.lift_chunks(&mut self.reasons);
        if is_whole {
            tuples::add_streams(graph, &mut tuples);
        }
        if is_derived {
            graph.infer_regions();
        }
        catch_up(&mut self.vars, &graph.vars);
        tuples
    }

    /// The first schedule that suits a stage.
    pub fn schedule(&mut self, work: &Work) -> Vec<Stmt> {
        let Some(fold) = &work.node.fold else {
            return self.transpose(work).unwrap_or_else(|| self.elementwise(work));
        };
        let tiled = (fold.order.kind != Kind::Ragged)
            .then(|| self.matrix(work).or_else(|| self.outer_products(work, fold)));
        tiled.flatten().unwrap_or_else(|| self.stream(std::slice::from_ref(work), fold))
    }
}

impl Stored<'_> {
    /// Groups the stages, and gives `launch` the title and the body of each group in turn.
    pub fn each_launch(
        mut self,
        b: &mut Builder,
        tuples: &[Tuple],
        mut launch: impl FnMut(&mut Builder, String, Vec<Stmt>),
    ) {
        let (graph, consumers) = (self.graph, self.graph.consumers());
        let producer = |array| graph.nodes.producer(array).expect("a tuple has all its stages");
        let works: Vec<Work> = graph.nodes.iter().map(|node| self.work(b, node)).collect();
        let mut sealed: Vec<Vec<usize>> =
            tuples.iter().map(|it| it.arrays().map(producer).collect()).collect();
        sealed.iter_mut().for_each(|nodes| nodes.sort_unstable());
        let tuple_of = BTreeMap::from_iter(sealed.iter().zip(tuples));
        let allows = |group: &Group| {
            b.freedom.derived && Fused { graph, group, works: &works }.plan(b).is_some()
        };
        let l1 = b.shape.block_shared / graph.compute.bytes();
        for group in fuse::groups_under(
            graph,
            &Rules { l1, l2: 0, windows: false, sealed: &sealed, allows: &allows },
        ) {
            let (title, fused) =
                (graph.names_of(&group.nodes), Fused { graph, group: &group, works: &works });
            let tuple = tuple_of.get(&group.nodes);
            let rows = (group.nodes.len() > 1 && tuple.is_none()).then(|| fused.plan(b)).flatten();
            self.place_in_caches(b, &group, rows.as_ref().map_or(&[], |rows| &rows.staged));
            let body = match (tuple, rows) {
                (Some(tuple), _) => {
                    let all =
                        Vec::from_iter(tuple.arrays().map(|array| works[producer(array)].clone()));
                    let (products, folds) = all.split_at(tuple.products.len());
                    let is_kept = |(array, _): &(ArrayId, _)| {
                        !graph.is_temporary(*array)
                            || consumers[producer(*array)]
                                .iter()
                                .any(|to| !group.nodes.contains(to))
                    };
                    let kept = Vec::from_iter(tuple.folds.iter().map(is_kept));
                    match folds[0].node.fold.as_ref().filter(|_| products.is_empty()) {
                        Some(fold) => {
                            let because = "their terms have a costly part in common";
                            b.reasons.add(&title, "tuple", "the folds share one loop", because);
                            b.stream(folds, fold)
                        }
                        None => b.pass(&title, tuple, [products, folds], &kept),
                    }
                }
                (None, Some(rows)) => self.fused(b, &title, &fused, &rows),
                (None, None) => b.schedule(&works[group.nodes[0]]),
            };
            launch(b, title, body);
        }
    }

    /// Marks the arrays that outgrow the last cache, and whose elements a group alone touches, once.
    fn place_in_caches(&self, b: &mut Builder, group: &Group, staged: &[Staged]) {
        let graph = self.graph;
        for array in graph.arrays_of(&group.nodes).iter().filter(|it| !graph.is_temporary(**it)) {
            let touches = |node: &Node| {
                let reads = node.reads().iter().filter(|read| read.array == *array).count() as i64;
                let (reads, writes) =
                    (product([reads, node.terms(&graph.vars)]), node.out.array == *array);
                product([node.elements(&graph.vars), reads.saturating_add(writes.into())])
            };
            let (own, mut others) = (
                group.nodes.iter().map(|at| touches(&graph.nodes[*at])),
                (0..graph.nodes.len()).filter(|at| !group.nodes.contains(at)),
            );
            let (here, info) = (own.fold(0, i64::saturating_add), graph.array(*array));
            let is_once = here > 0
                && (here / 2 < info.elements() || staged.iter().any(|rows| rows.array == *array));
            if b.freedom.derived
                && info.bytes() > b.shape.cache_bytes
                && is_once
                && others.all(|at| touches(&graph.nodes[at]) == 0)
            {
                let because = format!(
                    "it is touched once, and is larger than the last cache, {}",
                    bytes(b.shape.cache_bytes)
                );
                let decision = "its vectors leave the caches first";
                b.reasons.add(&info.name, "placement", decision, because);
                b.draft.streamed.push(self.storage[array].buffer);
            }
        }
    }

    /// The body of stages that are fused by rows.
    fn fused(&mut self, b: &mut Builder, title: &str, fused: &Fused, rows: &Rows) -> Vec<Stmt> {
        let (graph, group) = (self.graph, fused.group);
        let sizes: Vec<(Var, i64)> =
            group.anchors().into_iter().zip(rows.sizes.iter().copied()).collect();
        fused.explain(b, title, rows, &sizes);
        let steps = product(b.piece_counts(&sizes));
        b.take_threads(rows.threads);
        let (trips, step) = b.cyclic_schedule(steps, rows.blocks);
        // Later groups read the staged inputs from the device's memory again.
        let inputs = Vec::from_iter(
            rows.staged.iter().map(|it| (it.array, self.storage[&it.array].clone())),
        );
        let all = b.serial("turn", (0.into(), trips), |b, trip| {
            let mut body = Vec::new();
            let pieces = b.pieces(&mut body, &sizes, &step(trip));
            for at in &group.private {
                let (node, extents) = (&graph.nodes[*at], fused.extents(*at, &rows.sizes));
                let own = self.keep(b, node, &extents, rows.shared.get(at).copied());
                let origin = |(axis, stride): (&Var, &i64)| {
                    Some(pieces[group.class_of(*axis)?].origin.clone() * *stride)
                };
                let origins = node.axes.iter().zip(&own.strides).filter_map(origin);
                own.base = origins.fold(own.base.clone(), |base, at| base - at);
            }
            body.extend(rows.staged.iter().map(|staged| self.stage(b, staged, &pieces)));
            body.extend(rows.staged.first().map(|_| Stmt::Barrier));
            for (position, at) in group.nodes.iter().enumerate() {
                let own = pieces
                    .iter()
                    .zip(&group.carried)
                    .map(|(piece, class)| Piece { axis: class[position], ..piece.clone() });
                let work = self.work(b, &graph.nodes[*at]).within(&Vec::from_iter(own), &b.vars);
                b.shared_from = rows.first_free(position);
                body.push(Stmt::Part { body: b.schedule(&work), title: work.name });
                body.extend(
                    (position + 1 < group.nodes.len() || b.block().1 < steps)
                        .then_some(Stmt::Barrier),
                );
            }
            body
        });
        self.storage.extend(inputs);
        all
    }

    /// Copies a block's rows of an input to shared memory, where the stages will then read them.
    fn stage(&mut self, b: &mut Builder, staged: &Staged, pieces: &[Piece]) -> Stmt {
        let (array, along) = (self.graph.array(staged.array), b.counter("column", staged.span));
        let (mut from, mut to, mut len) = (Index::from(along), Index::from(along), staged.span);
        let (mut axes, mut valid) = (vec![along], Vec::new());
        for (piece, stride) in
            pieces.iter().zip(&staged.strides).rev().filter(|(_, stride)| **stride != 0)
        {
            (from, to) = (from + piece.value() * *stride, to + Index::from(piece.local) * len);
            len *= b.extent(piece.local);
            axes.insert(0, piece.local);
            valid.push(piece.exists(&b.vars));
        }
        axes.retain(|axis| b.extent(*axis) > 1);
        let (name, [from, to]) =
            (format!("{}_rows", array.name), [from, to].map(|offset| offset.simplify(&b.vars)));
        let buffer = b.add_buffer(&name, array.dtype, len, Space::Shared { offset: staged.offset });
        let value =
            read(&Access { buffer: self.storage[&staged.array].buffer, offset: from.clone() });
        self.storage
            .insert(staged.array, Storage { buffer, strides: vec![1], base: to.clone() - from });
        let node = Node { out: Access { buffer, offset: to }, axes, fold: None, value };
        Stmt::Part {
            body: b.elementwise(&Work { name: name.clone(), node, valid, region: Vec::new() }),
            title: name,
        }
    }
}
