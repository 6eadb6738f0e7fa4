//! The derivation for a machine whose cores run blocks of threads.
//!
//! The stages are rewritten and grouped as for a CPU. Each group is one launch ([`lower`]), and each
//! stage takes the first schedule that suits it: [`matrix`], [`tile`] or [`stream`] if it has a fold,
//! and [`elementwise`] if it has none. [`online`] finds the stages that [`attend`] runs in one pass.

mod attend;
mod build;
mod elementwise;
mod lower;
mod matrix;
mod occupancy;
mod online;
mod pack;
mod panel;
mod place;
mod rows;
mod runs;
mod sides;
mod stream;
mod tile;
mod tiled;
mod vector;
mod work;

use rhocast_algebra::Dnf;
use rhocast_algebra::relax::operand_type;
use rhocast_machine::GpuShape;
use rhocast_onf::grid::Grid;

use crate::fuse::{self, Group, Rules};
use crate::graph::Graph;
use crate::reason::Reasons;
use crate::{Error, Pins, Realization, Reason};
use build::{Builder, Freedom};
use lower::Lowering;
use online::Online;
use rows::Fused;
pub use tiled::{TileScale, TiledDerivation, derive_tiled};
use work::Work;

/// What to derive for a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GridOptions {
    /// Which form of the kernel. The scalar one has a thread for each result, and no order of loops.
    pub realization: Realization,
    /// Whether numerics are relaxed, so that matrix units may be used.
    pub relaxed: bool,
    /// Numbers in place of the rules'.
    pub pins: Pins,
}

/// A grid, and why it is as it is.
#[derive(Clone, Debug)]
pub struct GridDerivation {
    /// The launches.
    pub grid: Grid,
    /// The decisions, in the order that they were made.
    pub reasons: Vec<Reason>,
}

/// Derives the launches of `dnf` for `shape`. Outside a matrix unit, they give the DNF's bits.
pub fn derive_grid(
    dnf: &Dnf,
    shape: &GpuShape,
    options: &GridOptions,
) -> Result<GridDerivation, Error> {
    let freedom = Freedom::of(dnf, shape, options)?;
    let mut reasons = Reasons::default();
    let longest = shape.block_shared / (2 * dnf.compute.bytes());
    let (graph, online) = rewritten(dnf, shape, freedom, longest, &mut reasons);
    let lowering = |reasons| Lowering::new(&graph, shape, freedom, reasons);
    let (grid, reasons) = launches(lowering(Reasons::default()), lowering(reasons), &online);
    Ok(GridDerivation { grid, reasons: reasons.into_vec() })
}

/// The stages as they will run, and their families. Rows of more than `longest` elements are not kept.
fn rewritten(
    dnf: &Dnf,
    shape: &GpuShape,
    freedom: Freedom,
    longest: i64,
    reasons: &mut Reasons,
) -> (Graph, Vec<Online>) {
    let mut graph = Graph::new(dnf);
    let mut online = Vec::new();
    if freedom.derived {
        graph.name_reread_results();
        graph.inline(longest, reasons);
    }
    graph.apply_gamma();
    graph.drop_unit_axes();
    if freedom.derived {
        graph.hoist_invariants(reasons);
        graph.split_axes(reasons);
        graph.merge_axes(reasons);
        online = online::find(&mut graph, shape, freedom);
    }
    graph.lift_chunks(reasons);
    (graph, online)
}

/// The whole of each stage, and the groups. `planning` then sees every temporary stored whole.
fn grouped(planning: &mut Lowering, online: &[Online]) -> (Vec<Work>, Vec<Group>) {
    let graph = planning.graph;
    graph
        .nodes
        .iter()
        .filter(|node| graph.is_temporary(node.out.array))
        .for_each(|node| planning.store_whole(node, (1, 0)));
    let works: Vec<Work> = graph.nodes.iter().map(|node| planning.work(node, &[])).collect();
    let b = &planning.b;
    let allows = |group: &Group| {
        b.freedom.derived && Fused { graph, group, works: &works }.plan(b).is_some()
    };
    let sealed: Vec<Vec<usize>> = online.iter().map(|family| family.nodes(graph)).collect();
    let l1 = b.shape.block_shared / graph.compute.bytes();
    let groups = fuse::groups_under(
        graph,
        &Rules { l1, l2: 0, windows: false, sealed: &sealed, allows: &allows },
    );
    (works, groups)
}

/// Groups the stages, and gives each group a launch.
fn launches(mut planning: Lowering, mut lowering: Lowering, online: &[Online]) -> (Grid, Reasons) {
    let (works, groups) = grouped(&mut planning, online);
    let (graph, b) = (lowering.graph, &planning.b);
    let (consumers, mut launches) = (graph.consumers(), Vec::new());
    for (time, group) in groups.iter().enumerate() {
        let family = online.iter().find(|family| family.nodes(graph) == group.nodes);
        lowering.store_for_later(&groups, &consumers, time);
        let fused = Fused { graph, group, works: &works };
        launches.push(
            match (
                family,
                (group.nodes.len() > 1 && family.is_none()).then(|| fused.plan(b)).flatten(),
            ) {
                (Some(family), _) => lowering.online(family),
                (None, Some(rows)) => lowering.fused(&fused, &rows, time),
                (None, None) => lowering.alone(&graph.nodes[group.nodes[0]]),
            },
        );
    }
    let Builder { vars, buffers, reasons, compute, .. } = lowering.b;
    let (name, integers) = (graph.name.clone(), graph.integers.clone());
    (Grid { name, compute, vars, integers, buffers, launches }, reasons)
}

impl Freedom {
    fn of(dnf: &Dnf, shape: &GpuShape, options: &GridOptions) -> Result<Freedom, Error> {
        if let Some(construct) = dnf.novelty() {
            return Err(Error::NotForGpus(construct));
        }
        if matches!(&options.realization, Realization::Scalar { order } if !order.is_empty()) {
            return Err(Error::NoLoops);
        }
        if options.pins != Pins::default() {
            return Err(Error::Pin("nothing can be pinned on a GPU".into()));
        }
        let matrix =
            options.relaxed && shape.features.matrix && options.realization == Realization::Derived;
        Ok(Freedom {
            derived: !matches!(options.realization, Realization::Scalar { .. }),
            single_row: options.realization == Realization::SingleRow,
            matrix: operand_type(dnf).filter(|_| matrix),
        })
    }
}
