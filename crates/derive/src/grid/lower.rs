//! One launch for each group of stages, and the scratch between them.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::ArrayId;
use rhocast_algebra::index::{Side, product};
use rhocast_algebra::region::MOST_ATOMS;
use rhocast_algebra::{Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::{Access, BufferId, Launch, Space, Stmt, VECTOR_BYTES};

use super::build::{Builder, Freedom, read};
use super::place::{Storage, StorageMap, layout};
use super::rows::{Fused, Rows, Staged};
use super::work::{Piece, Work, restrict};
use crate::arena::Arena;
use crate::fuse::Group;
use crate::graph::{Graph, Node};
use crate::reason::{Reasons, bytes};
use crate::target::{ceil_div, round_up};

/// Scratch in the device's memory starts at a multiple of this, which is a line of any cache.
const SCRATCH_ALIGN: i64 = 256;
/// Where only a region of a stage's axis is required, it is computed in pieces of this size.
const REGION_PIECE: i64 = 128;

/// An axis of a stage, and the half-open range of it that is read.
type RequiredRegion = (Var, Index, Index);

pub struct Lowering<'a, 'g> {
    pub b: Builder<'a>,
    pub graph: &'g Graph,
    pub storage: StorageMap,
    scratch: Arena,
}

impl<'a, 'g> Lowering<'a, 'g> {
    pub fn new(graph: &'g Graph, shape: &'a GpuShape, freedom: Freedom, reasons: Reasons) -> Self {
        let mut b = Builder::new(shape, freedom, graph.compute, graph.vars.clone(), reasons);
        let storage = StorageMap::of_arguments(&mut b, graph);
        Lowering { b, graph, storage, scratch: Arena::default() }
    }

    /// Allocates scratch for a whole temporary, from one launch to another.
    pub fn store_whole(&mut self, node: &Node, time: (usize, usize)) {
        let extents: Vec<i64> = node.axes.iter().map(|axis| self.b.extent(*axis)).collect();
        let (strides, len) = layout(self.graph, node, &extents);
        let buffer = self.global(node, len, time);
        self.storage.set(node.out.array, Storage { buffer, strides, base: 0.into() });
    }

    /// The same for each temporary of the group at `time` that a later group reads.
    pub fn store_for_later(&mut self, groups: &[Group], consumers: &[Vec<usize>], time: usize) {
        let graph = self.graph;
        for at in
            groups[time].nodes.iter().filter(|at| graph.is_temporary(graph.nodes[**at].out.array))
        {
            let reads = |later: &Group| later.nodes.iter().any(|to| consumers[*at].contains(to));
            if let Some(last) = groups.iter().rposition(reads).filter(|last| *last > time) {
                self.store_whole(&graph.nodes[*at], (time, last));
            }
        }
    }

    fn global(&mut self, node: &Node, len: i64, time: (usize, usize)) -> BufferId {
        let offset =
            self.scratch.take(len.saturating_mul(self.b.compute.bytes()), SCRATCH_ALIGN, time);
        self.b.add_buffer(self.graph.name_of(node), self.b.compute, len, Space::Global { offset })
    }

    pub fn work(&self, node: &Node, pieces: &[Piece]) -> Work {
        self.storage.work(&self.b, self.graph, node, pieces)
    }

    /// The launch of a stage that is alone.
    pub fn alone(&mut self, node: &Node) -> Launch {
        self.place_in_caches(&[node], &[]);
        let work = self.work(node, &[]);
        let body = self.b.schedule(&work);
        self.b.launch(work.name, body)
    }

    /// Marks the arrays that outgrow the last cache, and whose elements these stages alone touch, once.
    fn place_in_caches(&mut self, nodes: &[&Node], staged: &[Staged]) {
        let graph = self.graph;
        let touches = |node: &Node, array: ArrayId| {
            node.reads().into_iter().chain([&node.out]).filter(|r| r.array == array).count() as i64
        };
        let once = |array: &ArrayId| {
            let points = |node: &Node| {
                product([
                    node.elements(&graph.vars),
                    if node.out.array == *array { 1 } else { node.terms(&graph.vars) },
                ])
            };
            let here = nodes
                .iter()
                .map(|node| touches(node, *array).saturating_mul(points(node)))
                .fold(0, i64::saturating_add);
            let mut elsewhere = graph
                .nodes
                .iter()
                .filter(|node| nodes.iter().all(|own| own.out.array != node.out.array));
            let elements = graph.array(*array).elements();
            elements.saturating_mul(graph.array(*array).dtype.bytes()) > self.b.shape.cache_bytes
                && here > 0
                && (here / 2 < elements || staged.iter().any(|rows| rows.array == *array))
                && elsewhere.all(|node| touches(node, *array) == 0)
        };
        let given =
            (0..graph.arrays.len() as u32).map(ArrayId).filter(|array| !graph.is_temporary(*array));
        let streamed: Vec<ArrayId> =
            given.filter(once).filter(|_| self.b.freedom.derived).collect();
        self.b.streamed = streamed.iter().map(|array| self.storage.buffer(*array)).collect();
        for array in streamed {
            let because = format!(
                "it is touched once, and is larger than the last cache, {}",
                bytes(self.b.shape.cache_bytes)
            );
            self.b.reasons.add(
                &graph.array(array).name,
                "placement",
                "its vectors leave the caches first",
                because,
            );
        }
    }

    /// The launch of stages that are fused by rows, which is number `time`.
    pub fn fused(&mut self, fused: &Fused, rows: &Rows, time: usize) -> Launch {
        let (graph, group) = (self.graph, fused.group);
        let nodes: Vec<&Node> = group.nodes.iter().map(|at| &graph.nodes[*at]).collect();
        let title = graph.names_of(&group.nodes);
        let sizes: Vec<(Var, i64)> =
            group.anchors().into_iter().zip(rows.sizes.iter().copied()).collect();
        self.explain(&title, fused, rows, &sizes);
        self.place_in_caches(&nodes, &rows.staged);
        let steps = product(self.b.piece_counts(&sizes));
        self.b.thread(rows.threads);

        let (trips, blocks) = self.b.start_blocks(rows.blocks, steps);
        let mut body = Vec::new();
        let pieces = self.b.pieces(&mut body, &sizes, &trips.step);
        let storage = self.storage.clone();
        for at in &group.private {
            self.keep_rows(fused, rows, *at, &pieces, (blocks, time));
        }
        for staged in &rows.staged {
            self.b.shared_from = first_free(rows, 0);
            body.extend(self.stage(staged, &pieces));
        }
        body.extend((!rows.staged.is_empty()).then_some(Stmt::Barrier));

        let own = |position: usize| -> Vec<Piece> {
            pieces
                .iter()
                .zip(&group.carried)
                .map(|(piece, class)| piece.of(class[position]))
                .collect()
        };
        let regions = self.required_regions(fused, &own);
        for (position, node) in nodes.iter().enumerate() {
            self.b.shared_from = first_free(rows, position);
            let work = self.work(node, &own(position));
            let stage = self.b.schedule_region(&work, regions.get(&node.out.array));
            body.push(Stmt::Part { title: work.name, body: stage });
            body.extend((position + 1 < nodes.len() || blocks < steps).then_some(Stmt::Barrier));
        }
        self.storage = storage;
        let body = self.b.end_blocks(trips, body);
        self.b.launch(title, body)
    }

    fn explain(&mut self, title: &str, fused: &Fused, rows: &Rows, sizes: &[(Var, i64)]) {
        let axes: Vec<String> =
            sizes.iter().map(|(axis, size)| format!("{size} of {}", self.b.name(*axis))).collect();
        let inputs = rows.staged.iter().map(|staged| self.graph.array(staged.array).name.clone());
        let kept: Vec<String> = inputs
            .chain(rows.shared.keys().map(|at| self.graph.name_of(&self.graph.nodes[*at])))
            .collect();
        let mut decision = format!("a block has {}", axes.join(" × "));
        if !kept.is_empty() {
            decision += &format!(", and keeps those rows of {} in shared memory", kept.join(", "));
        }
        let because = match rows.shared.len() < fused.group.private.len() {
            true => {
                "the stages carry these axes, and whole temporaries would outgrow the kernel's arrays"
            }
            false => "the stages carry these axes, and their rows fit gpu.core_shared",
        };
        self.b.reasons.add(title, "fuse", decision, because);
    }

    /// Allocates storage for a block's rows of a private temporary.
    fn keep_rows(
        &mut self,
        fused: &Fused,
        rows: &Rows,
        at: usize,
        pieces: &[Piece],
        (blocks, time): (i64, usize),
    ) {
        let node = &self.graph.nodes[at];
        let (strides, len) = layout(self.graph, node, &fused.extents(at, &rows.sizes));
        let origin = |(axis, stride): (&Var, &i64)| {
            Some(pieces[fused.group.class_of(*axis)?].origin.clone() * *stride)
        };
        let base = node
            .axes
            .iter()
            .zip(&strides)
            .filter_map(origin)
            .fold(Index::default(), |base, at| base - at);
        let storage = match rows.shared.get(&at) {
            Some(&offset) => {
                let buffer = self.b.add_buffer(
                    self.graph.name_of(node),
                    self.b.compute,
                    len,
                    Space::Shared { offset },
                );
                Storage { buffer, strides, base }
            }
            None => {
                let len = round_up(len, SCRATCH_ALIGN / self.b.compute.bytes());
                let buffer = self.global(node, len.saturating_mul(blocks), (time, time));
                self.b.parts.push((buffer, len));
                Storage { buffer, strides, base: base + self.b.block() * len }
            }
        };
        self.storage.set(node.out.array, storage);
    }

    /// Copies a block's rows of an input to shared memory, where the stages will then read them.
    fn stage(&mut self, staged: &Staged, pieces: &[Piece]) -> Vec<Stmt> {
        let (b, array) = (&mut self.b, self.graph.array(staged.array));
        let along = b.counter("column", staged.span);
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
        let name = format!("{}_rows", array.name);
        let buffer = b.add_buffer(&name, array.dtype, len, Space::Shared { offset: staged.offset });
        let [from, to] = [from, to].map(|offset| offset.simplify(&b.vars));
        let value =
            read(&Access { buffer: self.storage.buffer(staged.array), offset: from.clone() });
        self.storage
            .set(staged.array, Storage { buffer, strides: vec![1], base: to.clone() - from });
        let node = Node { out: Access { buffer, offset: to }, axes, fold: None, value };
        let body = b.elementwise(&Work { name: name.clone(), node, valid });
        vec![Stmt::Part { title: name, body }]
    }

    /// The required regions of private temporaries that a block reads partly, as under a mask.
    fn required_regions(
        &self,
        fused: &Fused,
        pieces: &impl Fn(usize) -> Vec<Piece>,
    ) -> BTreeMap<ArrayId, RequiredRegion> {
        let (graph, vars, group) = (self.graph, &self.b.vars, fused.group);
        let restricted = |(position, at): (usize, &usize)| {
            let mut node = graph.nodes[*at].clone();
            restrict(&mut node, &pieces(position), vars);
            node
        };
        let readers: Vec<Node> = group.nodes.iter().enumerate().map(restricted).collect();
        let mut regions: BTreeMap<ArrayId, RequiredRegion> = BTreeMap::new();
        for node in group.private.iter().rev().map(|at| &graph.nodes[*at]) {
            let extreme = |d: usize, side: Side| {
                let reads = readers
                    .iter()
                    .flat_map(|reader| reader.reads().into_iter().map(move |read| (reader, read)));
                let ends =
                    reads.filter(|(_, read)| read.array == node.out.array).map(|(reader, read)| {
                        reader.axes.iter().fold(
                            reader.over_terms(&read.subscripts[d], side).simplify(vars),
                            |at, axis| match regions
                                .get(&reader.out.array)
                                .filter(|region| region.0 == *axis)
                            {
                                Some((_, low, high)) => {
                                    at.bound(side, *axis, low, &(high.clone() - 1))
                                }
                                None => at.bound(side, *axis, &0.into(), &vars[*axis].max.into()),
                            },
                        )
                    });
                ends.reduce(|a, b| {
                    if side == Side::Low { a.lesser(b) } else { a.greater(b) }.simplify(vars)
                })
            };
            let long = |(_, axis): &(usize, &Var)| {
                group.class_of(**axis).is_none() && vars.extent(**axis) > REGION_PIECE
            };
            let region = node.axes.iter().enumerate().filter(long).find_map(|(d, axis)| {
                let (low, high) = (extreme(d, Side::Low)?, extreme(d, Side::High)? + 1);
                let whole = low.range(vars).1 <= 0 && high.range(vars).0 >= vars.extent(*axis);
                (!whole && low.size() + high.size() <= MOST_ATOMS).then_some((*axis, low, high))
            });
            regions.extend(region.map(|region| (node.out.array, region)));
        }
        regions
    }
}

/// The first byte of shared memory that is free for the stage at this position.
fn first_free(rows: &Rows, position: usize) -> i64 {
    (rows.arena.end((position, position)) + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES
}

impl Builder<'_> {
    /// The first schedule that suits a stage.
    fn schedule(&mut self, work: &Work) -> Vec<Stmt> {
        match &work.node.fold {
            None => self.transpose(work).unwrap_or_else(|| self.elementwise(work)),
            Some(fold) => {
                let tiled = self.matrix(work).or_else(|| self.tile(work, fold));
                tiled.or_else(|| self.pack(work, fold)).unwrap_or_else(|| self.stream(work, fold))
            }
        }
    }

    /// The same, for only those pieces of an axis that meet the required region.
    fn schedule_region(&mut self, work: &Work, region: Option<&RequiredRegion>) -> Vec<Stmt> {
        let Some((axis, low, high)) = region else { return self.schedule(work) };
        let (name, count) = (self.name(*axis), ceil_div(self.extent(*axis), REGION_PIECE));
        let range =
            (low.div_floor(REGION_PIECE).greater(0), high.div_ceil(REGION_PIECE).lesser(count));
        self.serial(format!("{name}_piece"), range, |b, number| {
            let piece = Piece {
                axis: *axis,
                origin: number * REGION_PIECE,
                local: b.counter(name, REGION_PIECE),
            };
            b.schedule(&work.within(&[piece], &b.vars))
        })
    }
}
