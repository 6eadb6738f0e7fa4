//! The derivation for a language of tiles, such as Triton, whose compiler places the threads.
//!
//! The stages are rewritten and grouped as for a grid. Each stage then takes the first schedule
//! that suits it: [`product`] under relaxed numerics, and else [`stage`], which keeps the DNF's
//! order. [`pass`] runs the stages of an online softmax together.

mod pass;
mod product;
mod runs;
mod stage;
mod writer;

use rhocast_algebra::dnf::Role;
use rhocast_algebra::index::product;
use rhocast_algebra::relax::operand_type;
use rhocast_algebra::{DType, Dnf, Index, Var};
use rhocast_machine::{Features, GpuShape};
use rhocast_onf::grid::scratch_bytes;
use rhocast_onf::tiled::{Space, Stmt, Tiled};

use super::build::{Builder, Freedom, power_below};
use super::lower::Lowering;
use super::place::{Storage, layout};
use super::rows::{Fused, Rows};
use super::work::Piece;
use super::{GridOptions, grouped, rewritten};
use crate::graph::Node;
use crate::reason::Reasons;
use crate::target::round_up;
use crate::{Error, Realization, Reason};
use writer::{WARPS, Writer};

/// A temporary with longer rows than this is computed again by each reader, if that is possible.
const KEPT_ROW: i64 = 64;
/// The fewest blocks of a core that each have scratch of their own.
const RESIDENT_BLOCKS: i64 = 4;
/// The elements of a block's scratch start at a multiple of this, which is a line of any cache.
const SCRATCH_ALIGN: i64 = 64;

/// The size of the tiles, beside that which the rules give. The others are for an autotuner to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileScale {
    /// Half the elements.
    Half,
    /// The rules' own.
    Derived,
    /// Twice the elements.
    Double,
}

/// An ONF over tiles, and why it is as it is.
#[derive(Clone, Debug)]
pub struct TiledDerivation {
    /// The launches.
    pub tiled: Tiled,
    /// The decisions, in the order that they were made.
    pub reasons: Vec<Reason>,
}

/// Derives the launches of `dnf` for `shape`, whose feature `matrix` says whether products of tiles
/// reach a matrix unit. Where they have no such product, they compute the bits that the DNF defines.
///
/// Under every `scale` there are the same launches, and they hand their results on in the same scratch.
pub fn derive_tiled(
    dnf: &Dnf,
    shape: &GpuShape,
    options: &GridOptions,
    scale: TileScale,
) -> Result<TiledDerivation, Error> {
    if options.realization == Realization::SingleRow {
        return Err(Error::NoPacks);
    }
    let mut freedom = Freedom::of(dnf, shape, options)?;
    let is_free = options.relaxed && freedom.derived && dnf.compute == DType::F32;
    let narrow = operand_type(dnf).filter(|_| shape.features.matrix);
    freedom.matrix = is_free.then(|| narrow.unwrap_or(dnf.compute));
    // The compiler joins the lanes of a tile, with whatever the machine has.
    let shape = &GpuShape { features: Features { shuffle: true, ..shape.features }, ..*shape };

    let mut reasons = Reasons::default();
    let (graph, online) = rewritten(dnf, shape, freedom, KEPT_ROW, &mut reasons);
    let lowering = |reasons| Lowering::new(&graph, shape, freedom, reasons);
    let mut planning = lowering(Reasons::default());
    let (works, groups) = grouped(&mut planning, &online);
    let Lowering { b, storage, .. } = {
        let mut lowering = lowering(reasons);
        let consumers = graph.consumers();
        (0..groups.len()).for_each(|time| lowering.store_for_later(&groups, &consumers, time));
        lowering
    };

    let free = round_up(scratch_bytes(&b.buffers), SCRATCH_ALIGN * b.compute.bytes());
    let (mut w, mut launches) = (Writer::new(b, &graph, storage, scale), Vec::new());
    for group in &groups {
        let title = graph.names_of(&group.nodes);
        let fused = Fused { graph: &graph, group, works: &works };
        let body = match online.iter().find(|family| family.nodes(&graph) == group.nodes) {
            Some(family) => w.pass(&title, family),
            None => match (group.nodes.len() > 1).then(|| fused.plan(&planning.b)).flatten() {
                Some(rows) => w.fused(&title, &fused, &rows, free),
                None => w.schedule(&graph.nodes[group.nodes[0]], &[]),
            },
        };
        launches.push(w.launch(title, body));
    }
    let Builder { vars, buffers, reasons, compute, .. } = w.b;
    let (name, integers) = (graph.name.clone(), graph.integers.clone());
    let inputs =
        dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut)).count();
    let tiled = Tiled { name, compute, vars, integers, inputs, buffers, launches };
    Ok(TiledDerivation { tiled, reasons: reasons.into_vec() })
}

impl Writer<'_> {
    /// The first schedule that suits the part of a stage that lies in these pieces of its axes.
    fn schedule(&mut self, node: &Node, pieces: &[Piece]) -> Vec<Stmt> {
        let work = self.storage.work(&self.b, self.graph, node, pieces);
        self.product(&work).unwrap_or_else(|| self.stage(&work))
    }

    /// Stages that are fused by rows. A block runs one after another, and keeps its rows of the
    /// temporaries in scratch of its own, from byte `free` on.
    fn fused(&mut self, title: &str, fused: &Fused, rows: &Rows, mut free: i64) -> Vec<Stmt> {
        let (graph, group, shape) = (self.graph, fused.group, self.b.shape);
        let sizes: Vec<(Var, i64)> = group.anchors().into_iter().zip(rows.sizes.clone()).collect();
        let kept = group.private.iter().map(|at| {
            let (strides, len) = layout(graph, &graph.nodes[*at], &fused.extents(*at, &rows.sizes));
            (&graph.nodes[*at], strides, len)
        });
        let kept: Vec<_> = kept.collect();
        let bytes = kept.iter().map(|(.., len)| len.saturating_mul(self.b.compute.bytes()));
        let cached = shape.cache_bytes / 2 / bytes.fold(1, i64::saturating_add);

        let strands = group.nodes.iter().filter_map(|at| graph.nodes[*at].fold.as_ref());
        let strands = strands.map(|fold| fold.order.strands).max().unwrap_or(1);
        let reuses = group.nodes.iter().any(|at| self.b.is_product(&fused.works[*at]));
        let lanes = product(rows.sizes.iter().copied()).saturating_mul(strands);
        let is_streamed = strands > 1 && !reuses;
        self.warps(if is_streamed { power_below(lanes / shape.lanes).min(WARPS) } else { WARPS });
        let axes = sizes.iter().map(|(axis, size)| format!("{size} of {}", self.b.name(*axis)));
        let decision = format!("a block has {}", axes.collect::<Vec<_>>().join(" × "));
        let because = "the stages carry these axes, so a block's rows stay in the caches";
        self.b.reasons.add(title, "fuse", decision, because);

        let steps = product(self.b.piece_counts(&sizes));
        self.each_step(steps, cached.max(RESIDENT_BLOCKS * shape.cores), |w, step| {
            let (mut body, pieces) = w.named(|b, lets| b.pieces(lets, &sizes, &step));
            let (block, blocks) = w.block();
            for (node, strides, len) in kept {
                let len = if len > SCRATCH_ALIGN { round_up(len, SCRATCH_ALIGN) } else { len };
                let (name, space) = (graph.name_of(node), Space::Global { offset: free });
                let buffer = w.b.add_buffer(name, w.b.compute, len.saturating_mul(blocks), space);
                let end = free.saturating_add(w.b.buffer(buffer).bytes());
                free = round_up(end, SCRATCH_ALIGN * w.b.compute.bytes());
                let origins = node.axes.iter().zip(&strides).filter_map(|(axis, stride)| {
                    Some(pieces[group.class_of(*axis)?].origin.clone() * *stride)
                });
                let base = origins.fold(block.clone() * len, |base: Index, origin| base - origin);
                w.storage.set(node.out.array, Storage { buffer, strides, base });
            }
            for (position, at) in group.nodes.iter().enumerate() {
                let own = pieces.iter().zip(&group.carried);
                let own: Vec<Piece> = own.map(|(piece, class)| piece.of(class[position])).collect();
                body.extend(w.schedule(&graph.nodes[*at], &own));
                body.extend(
                    (position + 1 < group.nodes.len() || blocks < steps).then_some(Stmt::Barrier),
                );
            }
            body
        })
    }
}
