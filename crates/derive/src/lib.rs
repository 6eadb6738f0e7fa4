//! From a DNF and a machine's shape to an ONF. Nothing here compiles, times or tries anything, and
//! no rule reads a name: rules read strides, extents, reuse and the fields of the shape.
//!
//! The stages are first rewritten as a `graph`, then gathered into groups that share rows
//! (`fuse`). Each stage gets a `plan`, from which `lower` builds its loops once.
//!
//! A `program` with updates and loops is cut into segments, each of which takes that way.
//!
//! A *fold* is a reduction. Its *strands* are interleaved accumulators, its *chunks* are splits
//! that can run in parallel, and its *runs* are stretches of terms that are folded separately.

mod arena;
mod error;
mod fuse;
mod gpu;
mod graph;
mod lower;
mod pins;
mod plan;
mod program;
mod reason;
mod scalar;
mod target;

use rhocast_algebra::Dnf;
use rhocast_machine::Shape;
use rhocast_onf::Onf;

pub use error::Error;
pub use gpu::{GpuDerivation, GpuOptions, TileScale, derive_for_gpu};
pub use pins::Pins;
pub use reason::Reason;

use graph::Graph;
use reason::Reasons;
use target::Target;

/// What to derive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The most workers to use.
    pub threads: i64,
    /// Which form of the kernel.
    pub realization: Realization,
}

/// A form of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Realization {
    /// All the rules.
    Derived,
    /// All the rules, with one row in each register pack.
    SingleRow,
    /// The plain loop nest of each stage.
    Scalar {
        /// Names of indices, outermost first. The others stay where they are.
        order: Vec<String>,
    },
}

/// An ONF, and why it is as it is.
#[derive(Clone, Debug)]
pub struct Derivation {
    /// The loops.
    pub onf: Onf,
    /// The decisions, in the order that they were made.
    pub reasons: Vec<Reason>,
}

/// Derives the loops of `dnf` for `shape`. They compute the bits that the DNF defines.
pub fn derive(dnf: &Dnf, shape: &Shape, options: &Options) -> Result<Derivation, Error> {
    derive_pinned(dnf, shape, options, Pins::default())
}

/// The same, with `pins` in place of some of the rules' numbers.
pub fn derive_pinned(
    dnf: &Dnf,
    shape: &Shape,
    options: &Options,
    pins: Pins,
) -> Result<Derivation, Error> {
    pins.check(shape.registers)?;
    let target = Target::new(shape, dnf.compute, options, pins);
    let mut reasons = Reasons::default();
    let mut onf = match dnf.has_updates() || dnf.stages.iter().any(program::is_ragged) {
        true => program::derive(dnf, &options.realization, &target, &mut reasons)?,
        false => lower_graph(Graph::new(dnf.clone()), &options.realization, &target, &mut reasons)?,
    };
    lower::read_halves_of_bytes(&mut onf);
    let reasons = reasons.into_vec();
    pins.check_taken(&reasons)?;
    Ok(Derivation { onf, reasons })
}

/// The loops of a kernel, or of one segment of a program.
fn lower_graph(
    mut graph: Graph,
    realization: &Realization,
    target: &Target,
    reasons: &mut Reasons,
) -> Result<Onf, Error> {
    if let Realization::Scalar { order } = realization {
        graph.apply_gamma();
        return scalar::lower(graph, order, target, reasons);
    }

    let tried = |graph| arranged(graph, target, &mut Reasons::default());
    let graph = fuse::recomputed(&graph, target, &tried, reasons).unwrap_or(graph);
    let (graph, groups) = arranged(graph, target, reasons);
    Ok(lower::kernel(&graph, &groups, target, reasons))
}

/// The stages as they will run, and their groups.
fn arranged(mut graph: Graph, target: &Target, reasons: &mut Reasons) -> fuse::Arranged {
    graph.name_reread_results();
    graph.inline(&|_, _| false, i64::MAX, reasons);
    graph.lift_guarded_folds(reasons);
    graph.slide_windows(reasons);
    graph.unwrap_subscripts();
    graph.tabulate_subscripts(reasons);
    graph.pad_windows(reasons);
    graph.apply_gamma();
    graph.drop_unit_axes();
    graph.hoist_invariants(reasons);
    graph.split_axes(true, reasons);
    graph.merge_axes(reasons);
    graph.lift_chunks(reasons);
    graph.align_runs();
    graph.infer_regions();
    graph.mirror_symmetric_folds(target.last, reasons);
    let groups = fuse::groups(&graph, target);
    (graph, groups)
}
