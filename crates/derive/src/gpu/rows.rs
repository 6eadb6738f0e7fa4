//! Stages that are fused by rows: how many rows a block has, and what it keeps of them.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{ArrayId, Role};
use rhocast_algebra::index::{Side, product};
use rhocast_algebra::{DType, Index, Var};
use rhocast_onf::grid::{Access, VECTOR_BYTES};

use super::build::{BLOCK_THREADS, Builder, TILE_THREADS};
use super::occupancy::shared_for;
use super::sides::reusing;
use super::tables::{power_above, power_below};
use super::work::Work;
use crate::arena::Arena;
use crate::fuse::Group;
use crate::graph::{Graph, Node};

/// The rows of a block whose stages reuse an operand across them, and the fewest that still repay it.
const REUSING_ROWS: [i64; 2] = [64, 32];
/// The terms that a block should have in its largest stage, so that each thread has a few vectors.
const BLOCK_POINTS: i64 = 4096;
/// Work with this few terms takes less time on one core than a launch does.
const NEGLIGIBLE_POINTS: i64 = 1 << 16;
/// The terms of the largest stage for each thread.
const THREAD_POINTS: i64 = 32;
/// The blocks of a core that each have scratch in the device's memory.
const RESIDENT_BLOCKS: i64 = 3;
/// That scratch may be as large as the largest argument, or so many times the last cache.
const SCRATCH_CACHES: i64 = 16;

/// Stages with a product fuse only where a whole temporary would be this many times the largest argument.
/// Their tiles are smaller in a block's rows, and their operands pass no faster.
const SAVING: i64 = 8;

/// The rows of an input that several stages read, and that a block copies once.
pub struct Staged {
    pub array: ArrayId,
    /// The elements between neighbours along each carried axis.
    pub strides: Vec<i64>,
    /// The elements of a row.
    pub span: i64,
    pub offset: i64,
}

pub struct Rows {
    /// The values of each carried axis that a block has.
    pub sizes: Vec<i64>,
    pub threads: i64,
    /// The most blocks.
    pub blocks: i64,
    pub staged: Vec<Staged>,
    /// For the private temporaries that fit, by their nodes, their offsets in shared memory.
    pub shared: BTreeMap<usize, i64>,
    /// The shared memory that those take, with a stage's position in the group as the time.
    pub arena: Arena,
}

/// A group, with the whole of each of its stages over flat buffers.
pub struct Fused<'a> {
    pub graph: &'a Graph,
    pub group: &'a Group,
    pub works: &'a [Work],
}

impl Rows {
    /// The first byte of shared memory that is free for the stage at this position.
    pub fn first_free(&self, position: usize) -> i64 {
        (self.arena.end((position, position)) + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES
    }
}

impl Fused<'_> {
    /// The plan, unless the stages are better off in launches of their own.
    pub fn plan(&self, b: &Builder) -> Option<Rows> {
        let (cores, extents) = (b.shape.cores, self.group.extents(self.graph));
        let products = self.each_work().any(|(_, work)| b.is_product(work));
        let blocks =
            |sizes: &[i64]| product(extents.iter().zip(sizes).map(|(n, size)| (n - 1) / size + 1));
        let [sizes, fewer] = REUSING_ROWS.map(|rows| self.sizes(b, rows));
        let mut sizes = if blocks(&sizes) < cores { fewer } else { sizes };
        if let Some((rows, (last, extent))) =
            b.freedom.pins.rows.zip(sizes.last_mut().zip(extents.last()))
        {
            *last = rows.min(*extent);
        }
        let points = self.row_points(b).saturating_mul(product(sizes.iter().copied()));
        (b.shape.block_shared > 0
            && (blocks(&sizes) >= cores
                || points <= NEGLIGIBLE_POINTS
                || b.freedom.pins.rows.is_some()))
        .then_some(())?;

        // Panels and the joins of strands need shared memory too.
        let room = |blocks| shared_for(b.shape, blocks) * if products { 5 } else { 7 } / 8;
        let mut rows = self.place(b, &sizes, room(2));
        if !products && self.in_global(&rows) > 0 {
            rows = self.place(b, &sizes, room(1));
        }
        let largest = self.graph.largest_argument;
        let kept = self.group.private.iter().map(|at| product(self.extents(*at, &sizes)));
        let kept = kept.fold(0, i64::saturating_add);
        let saves = |ratio: i64| {
            kept.saturating_mul(blocks(&sizes)) / ratio > largest && blocks(&sizes) >= cores
        };
        // Rows in the device's memory save no traffic, and so must save room.
        let is_worth = match self.in_global(&rows) {
            _ if products => {
                (self.in_global(&rows) == 0 && self.has_short_products(b)) || saves(SAVING)
            }
            0 => true,
            _ => saves(1),
        };
        (is_worth && self.each_work().all(|(_, work)| self.keeps_tile(b, work, &sizes)))
            .then_some(())?;
        if self.in_global(&rows) > 0 {
            let elements = largest.max(SCRATCH_CACHES * b.shape.cache_bytes / b.compute.bytes());
            rows.blocks =
                cores * (elements / self.in_global(&rows) / cores).clamp(1, RESIDENT_BLOCKS);
        }
        let resident = (b.shape.core_shared / rows.arena.end((0, usize::MAX)).max(1)).max(1);
        let by_work = power_above(points / THREAD_POINTS).min(BLOCK_THREADS);
        let by_cores =
            power_below(b.shape.core_threads / 2 / resident.min((blocks(&sizes) / cores).max(1)));
        let threads =
            by_work.max(by_cores.min(power_above(points / VECTOR_BYTES)).min(2 * BLOCK_THREADS));
        if !b.has_panels() {
            // The caches keep what shared memory would, for as many blocks as they have room for.
            let bytes = rows.arena.end((0, usize::MAX)).max(1);
            rows.blocks =
                rows.blocks.min((b.shape.cache_bytes / 2 / bytes).max(RESIDENT_BLOCKS * cores));
            (rows.staged, rows.shared, rows.arena) = Default::default();
        }
        // Only more warps hide the loads of a block that has a core to itself, or nearly so with no pipeline.
        let is_alone = rows.blocks <= cores * if b.has_panels() { 1 } else { 2 };
        Some(Rows {
            threads: if products { TILE_THREADS << u32::from(is_alone) } else { threads },
            ..rows
        })
    }

    /// Whether storing a product's results would cost as much as computing them, and no matrix unit does that.
    fn has_short_products(&self, b: &Builder) -> bool {
        let is_short =
            |work: &Work| !b.is_product(work) || work.node.terms(&b.vars) <= REUSING_ROWS[0];
        b.freedom.matrix.is_none() && self.each_work().all(|(_, work)| is_short(work))
    }

    /// Whether a block's part of a stage, if that is a product, still reuses both its operands.
    fn keeps_tile(&self, b: &Builder, work: &Work, sizes: &[i64]) -> bool {
        let own =
            |axis: &Var| self.group.class_of(*axis).map_or(b.extent(*axis), |class| sizes[class]);
        let is_kept =
            |side: &Vec<Var>| product(side.iter().map(own)) >= b.count(side).min(REUSING_ROWS[1]);
        !b.is_product(work)
            || b.freedom.pins.rows.is_some()
            || reusing(&work.node, &b.vars).iter().all(is_kept)
    }

    pub fn explain(&self, b: &mut Builder, title: &str, rows: &Rows, sizes: &[(Var, i64)]) {
        let inputs = rows.staged.iter().map(|staged| self.graph.array(staged.array).name.clone());
        let kept = Vec::from_iter(
            inputs.chain(rows.shared.keys().map(|at| self.graph.name_of(&self.graph.nodes[*at]))),
        );
        let mut decision = format!("a block has {}", b.show(sizes));
        if !kept.is_empty() {
            decision += &format!(", and keeps those rows of {} in shared memory", kept.join(", "));
        }
        let because = match rows.shared.len() < self.group.private.len() {
            true => {
                "the stages carry these axes, so only a block's rows of their temporaries are stored"
            }
            false => "the stages carry these axes, and their rows fit gpu.core_shared",
        };
        b.reasons.add(title, "fuse", decision, because);
        if let Some(rows) = b.freedom.pins.rows {
            b.pinned(title, format!("rows of {rows}"));
        }
    }

    fn each_work(&self) -> impl Iterator<Item = (usize, &Work)> {
        self.group.nodes.iter().enumerate().map(|(position, at)| (position, &self.works[*at]))
    }

    /// The terms of the largest stage for one value of every carried axis.
    fn row_points(&self, b: &Builder) -> i64 {
        let points = self.each_work().map(|(_, work)| {
            let own = work.node.axes.iter().filter(|axis| self.group.class_of(**axis).is_none());
            product(own.map(|axis| b.extent(*axis))).saturating_mul(work.node.terms(&b.vars))
        });
        points.max().unwrap_or(1).max(1)
    }

    /// A block gets a warp's worth of an axis along which an array lies, then `reusing` rows that
    /// share an operand, and then more rows until its threads have work.
    fn sizes(&self, b: &Builder, reusing: i64) -> Vec<i64> {
        let extents = self.group.extents(self.graph);
        let (mut sizes, mut shared) = (vec![1; extents.len()], vec![false; extents.len()]);
        for (position, work) in self.each_work() {
            let Node { axes, out, .. } = &work.node;
            let (folded, own) =
                (work.node.fold_axes(), axes.iter().filter(|v| self.group.class_of(**v).is_none()));
            let own: Vec<Var> = own.copied().collect();
            let reads = work.node.reads();
            for access in reads.into_iter().chain([out]).filter(|access| !self.is_private(access)) {
                let along = |vars: &[Var]| vars.iter().any(|var| access.offset.uses(*var));
                for (class, axis) in
                    self.group.carried.iter().map(|class| class[position]).enumerate()
                {
                    if (along(&own) || along(&folded)) && b.stride_of(&access.offset, axis) == 1 {
                        sizes[class] = extents[class].min(b.shape.lanes);
                    }
                    shared[class] |= along(&own) && along(&folded) && !access.offset.uses(axis);
                }
            }
        }
        let all = product(extents.iter().copied());
        let busy = (BLOCK_POINTS / self.row_points(b)).min(all / b.shape.cores);
        // With no panels to relay them, the terms of a long fold are loaded only by the threads of its strands.
        let is_long = |work: &&Work| {
            !b.has_panels() && work.node.terms(&b.vars) > TILE_THREADS && !b.is_product(work)
        };
        let own = |work: &Work| {
            work.node.fold.as_ref().map_or(1, |fold| fold.order.strands)
                * (work.node.elements(&b.vars) / all).max(1)
        };
        let long = self.each_work().map(|(_, work)| work).filter(is_long);
        let busy = long.map(|work| TILE_THREADS / own(work)).fold(busy, i64::max);
        for (wanted, only_shared) in [(reusing, true), (busy, false)] {
            for class in (0..sizes.len()).rev().filter(|class| shared[*class] || !only_shared) {
                let more = power_below(wanted / product(sizes.iter().copied()));
                sizes[class] = (sizes[class] * more).min(extents[class]);
            }
        }
        sizes
    }

    fn is_private(&self, access: &Access) -> bool {
        self.group.private.iter().any(|at| self.works[*at].node.out.buffer == access.buffer)
    }

    /// The extents of the part of a private temporary that a block has.
    pub fn extents(&self, at: usize, sizes: &[i64]) -> Vec<i64> {
        let extent = |axis: &Var| {
            self.group.class_of(*axis).map_or(self.graph.vars.extent(*axis), |c| sizes[c])
        };
        self.graph.nodes[at].axes.iter().map(extent).collect()
    }

    /// The elements of a block that are not in shared memory.
    fn in_global(&self, rows: &Rows) -> i64 {
        let outside = self.group.private.iter().filter(|at| !rows.shared.contains_key(at));
        outside.map(|at| product(self.extents(*at, &rows.sizes))).fold(0, i64::saturating_add)
    }

    /// The first and the last position in the group of a stage that touches an array.
    fn lifetime(&self, array: ArrayId) -> (usize, usize) {
        let touches = |at: &usize| {
            let node = &self.graph.nodes[*at];
            node.reads().into_iter().chain([&node.out]).any(|read| read.array == array)
        };
        let nodes = || self.group.nodes.iter();
        (nodes().position(touches).unwrap_or(0), nodes().rposition(touches).unwrap_or(0))
    }

    /// Puts into `room` bytes what fits: the smaller temporaries first, and then the inputs.
    fn place(&self, b: &Builder, sizes: &[i64], room: i64) -> Rows {
        let mut arena = Arena::default();
        let mut take = |bytes: i64, time| {
            let mut tried = arena.clone();
            let offset = tried.take(bytes, VECTOR_BYTES, time);
            (offset.saturating_add(bytes) <= room).then(|| arena = tried).map(|()| offset)
        };
        let mut private: Vec<(i64, usize)> =
            self.group.private.iter().map(|at| (product(self.extents(*at, sizes)), *at)).collect();
        private.sort_unstable();
        let shared = private.into_iter().filter_map(|(elements, at)| {
            let array = self.graph.nodes[at].out.array;
            let bytes = elements.saturating_mul(self.graph.array(array).dtype.bytes());
            Some((at, take(bytes, self.lifetime(array))?))
        });
        let shared = shared.collect();
        let inputs = self.graph.arrays_of(&self.group.nodes).into_iter();
        let inputs = inputs
            .map(|id| (id, self.graph.array(id)))
            .filter(|(_, a)| a.role == Role::Input && a.dtype != DType::I4);
        let staged = inputs.filter_map(|(id, array)| {
            let (strides, span) = self.row_of(b, id)?;
            let rows = strides.iter().zip(sizes).filter(|(stride, _)| **stride != 0);
            let bytes = product(rows.map(|(_, size)| *size).chain([span, array.dtype.bytes()]));
            Some(Staged {
                array: id,
                strides,
                span,
                offset: take(bytes, (0, self.lifetime(id).1))?,
            })
        });
        let staged = staged.collect();
        Rows { sizes: sizes.to_vec(), threads: 1, blocks: i64::MAX, staged, shared, arena }
    }

    /// An input's carried strides and row length, if several stages stream the same rows of it.
    fn row_of(&self, b: &Builder, array: ArrayId) -> Option<(Vec<i64>, i64)> {
        let (mut strides, mut span, mut readers) = (None, 0, 0);
        for (position, work) in self.each_work() {
            let node = &self.graph.nodes[self.group.nodes[position]];
            let reads: Vec<_> =
                node.reads().into_iter().filter(|read| read.array == array).collect();
            readers += i64::from(!reads.is_empty());
            for read in reads {
                let axes = self.group.carried.iter().map(|class| class[position]);
                let own: Vec<i64> = axes
                    .clone()
                    .map(|axis| read.subscripts[0].stride(axis))
                    .collect::<Option<_>>()?;
                let rest = axes
                    .zip(&own)
                    .fold(read.subscripts[0].clone(), |rest, (v, k)| rest - Index::from(v) * *k);
                let [low, high] = [Side::Low, Side::High]
                    .map(|side| node.over_terms(&rest, side).simplify(&b.vars));
                let same = *strides.get_or_insert_with(|| own.clone()) == own;
                (same && low.range(&b.vars).0 >= 0 && !b.is_product(work)).then_some(())?;
                span = span.max(high.range(&b.vars).1 + 1);
            }
        }
        let strides = strides?;
        let reach = strides
            .iter()
            .zip(self.group.extents(self.graph))
            .map(|(k, n)| k.saturating_mul(n - 1));
        let inside = reach.fold(span, i64::saturating_add) <= self.graph.array(array).elements();
        let apart = strides.iter().all(|stride| *stride == 0 || *stride >= span);
        (readers > 1 && span > 1 && inside && apart && strides.iter().any(|k| *k != 0))
            .then_some((strides, span))
    }
}
