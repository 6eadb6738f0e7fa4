//! The plan of a loop nest, from which `lower` builds it: register tile, cache blocks and packing.

mod blocks;
pub mod costs;
mod depth;
mod folds;
mod grow;
mod lanes;
mod pack;
mod packing;
mod registers;

use std::collections::BTreeMap;

use rhocast_algebra::index::product;
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_onf::{Access, Buffer, Space};

pub(crate) use grow::{axes_by_stride, grow, usual_stride};
pub(crate) use lanes::vector_width;
pub(crate) use pack::{MOST_OPERATIONS, SHORT_STEPS};

use crate::graph::Node;
use crate::target::{Target, operations};

/// A length for each of some axes.
pub(crate) type Sizes = BTreeMap<Var, i64>;

/// A stage, or the packing of an operand, whose arrays have their layouts.
pub(crate) type Job = Node<Access>;

/// What one iteration of the innermost loops keeps in registers.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    /// The axis that the lanes lie along: a free axis, or the one that has the fold's strands.
    pub lane: Option<Var>,
    /// The lanes in a vector.
    pub width: i64,
    /// The elements along each free axis that has more than one.
    pub counts: Sizes,
    /// The axis along which operands are loaded, to be transposed in registers.
    pub transpose: Option<Var>,
}

impl Tile {
    pub fn count(&self, axis: Var) -> i64 {
        self.counts.get(&axis).copied().unwrap_or(1)
    }
}

/// The loops around a tile.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub tile: Tile,
    /// Outermost first.
    pub steps: Vec<Step>,
    /// The loops over tiles, inside the last step: every free axis, outermost first.
    pub order: Vec<Var>,
    /// Arrays whose next block is prefetched inside the loop over the tiles of an axis.
    pub prefetches: Vec<(Var, Access)>,
    /// Elements that tiles go through in order, and prefetch a fixed distance ahead.
    pub streams: Vec<Access>,
    /// The axis along which the rows of a tile come from distant parts of the span, one from each.
    pub spaced: Option<Var>,
    /// Whether the results take non-temporal stores.
    pub nontemporal: bool,
}

impl Plan {
    fn new(tile: Tile, order: Vec<Var>) -> Plan {
        Plan {
            tile,
            steps: Vec::new(),
            order,
            prefetches: Vec::new(),
            streams: Vec::new(),
            spaced: None,
            nontemporal: false,
        }
    }
}

/// One level of a nest.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// A loop over blocks of an axis, free or folded.
    Block(Var, i64),
    /// Packs the current block of an operand into a buffer, which the rest then reads.
    Pack(Packing),
    /// Folds the current block into a partial-sum buffer, which the epilogue then reads.
    PartialSums,
    /// The current block is one run of runs. It is folded into a buffer, which then joins those before it.
    Join,
    /// The current block is one run of the fold. Between its own blocks, it waits in a buffer.
    Run,
    /// Prefetches the next block of an array while the rest works on this one.
    Prefetch(Access),
}

/// An operand and its packed layout.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    /// A part of the fold's term.
    pub operand: Expr<Access>,
    /// The buffer is contiguous along this axis. If that is an axis of the tile, it is laid out in
    /// panels, so that a tile reads consecutive addresses throughout the fold.
    pub along: Var,
}

/// A decision, to be recorded with the name of its stage.
pub(crate) type Note = (&'static str, String, String);

/// The rule that gives the results non-temporal stores.
pub(crate) const NONTEMPORAL: &str = "non-temporal";

/// What the rules know when they plan a job.
pub(crate) struct Planner<'a> {
    pub target: &'a Target<'a>,
    pub vars: &'a Vars,
    pub buffers: &'a [Buffer],
    pub job: &'a Job,
    /// The longest span of each axis, free or folded.
    pub extents: Sizes,
}

impl Planner<'_> {
    fn buffer(&self, access: &Access) -> &Buffer {
        &self.buffers[access.buffer.0 as usize]
    }

    fn is_private(&self, access: &Access) -> bool {
        matches!(self.buffer(access).space, Space::Private { .. })
    }

    fn name(&self, var: Var) -> &str {
        &self.vars[var].name
    }

    fn axes_of(&self, expr: &Expr<Access>) -> Vec<Var> {
        self.job.all_axes().into_iter().filter(|axis| expr.uses(*axis)).collect()
    }

    fn volume(&self, axes: &[Var]) -> i64 {
        product(axes.iter().map(|axis| self.extents[axis]))
    }

    /// The scalar operations of one block.
    pub fn operations(&self) -> i64 {
        self.volume(&self.job.all_axes()).saturating_mul(operations(self.job.inner()))
    }

    /// The distinct elements that an access touches, at most.
    pub fn touched(&self, access: &Access) -> i64 {
        self.volume(&self.stream(access)).min(self.buffer(access).len)
    }

    /// The axes that an access uses, the most contiguous first.
    fn stream(&self, access: &Access) -> Vec<Var> {
        axes_by_stride(&access.offset, &self.job.all_axes())
    }

    /// The first of the reads in `expr` that touch the most elements.
    fn largest<'e>(&self, expr: &'e Expr<Access>) -> Option<&'e Access> {
        expr.reads().into_iter().rev().max_by_key(|read| self.touched(read))
    }
}

/// The reads of an expression, each once.
pub(crate) fn distinct_reads<R: PartialEq>(expr: &Expr<R>) -> Vec<&R> {
    let mut reads: Vec<&R> = Vec::new();
    for read in expr.reads() {
        if !reads.contains(&read) {
            reads.push(read);
        }
    }
    reads
}

/// The reads of `expr` that no guard protects, each once.
pub(crate) fn certain_reads<R: PartialEq>(expr: &Expr<R>) -> Vec<&R> {
    let mut reads: Vec<&R> = Vec::new();
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Read(access) if !reads.contains(&access) => reads.push(access),
            Expr::Guard(..) => {}
            _ => pending.extend(expr.operands().iter().rev()),
        }
    }
    reads
}

/// Whether one or two steps along `folded` reach the element that the next of `rows` reads.
pub(crate) fn slides(read: &Access, rows: Var, folded: Var) -> bool {
    let [across, along] = [rows, folded].map(|axis| usual_stride(&read.offset, axis).abs());
    along > 0 && (across == along || across == 2 * along)
}

/// Whether one vector access, or one broadcast, serves all lanes along `lane`.
pub(crate) fn is_vector_access(offset: &Index, lane: Var) -> bool {
    offset.stride(lane).is_some_and(|stride| stride.abs() <= 1)
}
