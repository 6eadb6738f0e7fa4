//! The static schedule: which of a group's blocks each worker takes.

use rhocast_algebra::index::product;
use rhocast_algebra::order::length;
use rhocast_algebra::{Index, Var};

use super::Group;
use crate::graph::{Graph, Node};
use crate::target::{Target, ceil_div, operations, round_up};

/// Blocks are cut smaller until the busiest worker has within this fraction of an even share.
const BALANCE: f64 = 0.94;
/// Blocks per worker where their work differs. A cyclic schedule is then even within 1/12.
const CYCLIC_BLOCKS: i64 = 12;

/// Which blocks each worker takes.
pub(crate) struct Share {
    pub workers: i64,
    /// The rows in a block of each carried axis.
    pub rows: Vec<i64>,
    /// The carried axes whose blocks are counted through, outermost first, and cut into runs.
    pub cut: Vec<usize>,
    /// Or the one axis with a cyclic schedule: block b goes to worker b mod `workers`.
    pub cyclic: Option<usize>,
}

/// With no more terms than this, a result takes about as long to write as to compute.
const SHORT_TERMS: i64 = 64;
/// With fewer tiles in a block, the operand that they share is hardly reused.
const REUSING_TILES: i64 = 6;

/// What cutting a carried axis costs.
#[derive(Clone, Copy)]
pub(crate) struct Splitting {
    /// Blocks are multiples of this.
    pub granule: i64,
    /// Whether some operand of a fold is the same along it, so that each block reads that again.
    pub shares_operand: bool,
}

/// The cycles that a group is estimated to take on one core, from the shape alone.
pub(crate) fn cycles(graph: &Graph, group: &Group, target: &Target) -> f64 {
    let node_cycles = |node: &Node| {
        let elements = node.elements(&graph.vars) as f64;
        let steps = node
            .fold
            .as_ref()
            .map_or(0.0, |fold| node.terms(&graph.vars) as f64 * operations(&fold.step) as f64);
        let given = node
            .reads()
            .into_iter()
            .chain([&node.out])
            .filter(|read| !graph.is_temporary(read.array));
        let moved: f64 =
            given.map(|read| graph.array(read.array).elements() as f64).fold(0.0, f64::max);
        let vectors = elements * (steps + operations(&node.value) as f64 + 1.0)
            / target.shape.fma_ports as f64;
        (vectors + 2.0 * moved.min(elements * node.terms(&graph.vars) as f64)) / target.lanes as f64
    };
    group.members().map(|at| node_cycles(&graph.nodes[at])).sum()
}

pub(crate) fn workers_for(graph: &Graph, group: &Group, target: &Target) -> i64 {
    target.workers_for(cycles(graph, group, target))
}

/// Cuts the blocks of `rows` smaller until `workers` can take even shares of them.
pub(crate) fn share(
    graph: &Graph,
    group: &Group,
    rows: &[i64],
    splitting: &[Splitting],
    workers: i64,
) -> Share {
    let extents = group.extents(graph);
    let mut best = Share { workers: 1, rows: rows.to_vec(), cut: Vec::new(), cyclic: None };
    if workers == 1 {
        return best;
    }
    let (uneven, even): (Vec<usize>, Vec<usize>) =
        (0..rows.len()).partition(|c| is_uneven(graph, group, *c));
    let mut rows = rows.to_vec();
    let is_short = group.members().all(|at| graph.nodes[at].terms(&graph.vars) <= SHORT_TERMS);
    let mut best_speed = 1.0;
    loop {
        let blocks = product(even.iter().map(|c| ceil_div(extents[*c], rows[*c])));
        let part: f64 = even.iter().map(|c| rows[*c] as f64 / extents[*c] as f64).product();
        let speed = 1.0 / (part * ceil_div(blocks, workers) as f64);
        if speed > best_speed * (2.0 - BALANCE)
            || (speed > best_speed && speed >= BALANCE * workers as f64)
        {
            best_speed = speed;
            best = Share {
                workers: workers.min(blocks),
                rows: rows.clone(),
                cut: even.clone(),
                cyclic: None,
            };
        }
        if best_speed >= BALANCE * workers as f64 || blocks > CYCLIC_BLOCKS * workers {
            break;
        }
        // An axis that costs no reuse goes first. Otherwise the longest does, which keeps blocks square.
        let cuttable = || even.iter().copied().filter(|c| rows[*c] > splitting[*c].granule);
        // Among many axes the innermost counts for half, since cutting it shortens every run of the results.
        let length = |c: &usize| {
            if *c > 1 && *c + 1 == rows.len() { rows[*c] } else { rows[*c].saturating_mul(2) }
        };
        let free = cuttable().find(|c| !splitting[*c].shares_operand);
        // But if writing the results takes the time, cores that write interleaved pieces would fetch each other's lines.
        let outer = cuttable()
            .find(|c| is_short && rows[*c] / splitting[*c].granule >= REUSING_TILES * workers);
        let Some(c) = free.or(outer).or_else(|| cuttable().max_by_key(length)) else { break };
        let (extent, granule) = (extents[c], splitting[c].granule);
        let fewer = (round_up(rows[c], granule) - granule).max(granule);
        rows[c] = round_up(ceil_div(extent, ceil_div(extent, fewer)), granule).min(fewer);
    }
    let longest = uneven.into_iter().max_by_key(|c| extents[*c] / splitting[*c].granule);
    if let Some(c) = longest.filter(|_| best_speed < BALANCE * workers as f64) {
        let wanted = round_up(ceil_div(extents[c], CYCLIC_BLOCKS * workers), splitting[c].granule);
        let size = best.rows[c].min(wanted);
        let blocks = ceil_div(extents[c], size);
        if (workers.min(blocks) as f64) > best_speed {
            best.rows[c] = size;
            return Share {
                workers: workers.min(blocks),
                rows: best.rows,
                cut: Vec::new(),
                cyclic: Some(c),
            };
        }
    }
    best
}

/// Whether the work changes along a carried axis, as it does in a triangle.
pub(super) fn is_uneven(graph: &Graph, group: &Group, class: usize) -> bool {
    group.nodes.iter().zip(&group.carried[class]).any(|(at, var): (&usize, &Var)| {
        let node = &graph.nodes[*at];
        let is_slanted = |it: &&Index| {
            it.uses(*var) && node.axes.iter().any(|other| other != var && it.uses(*other))
        };
        graph.lengths.contains_key(var)
            || graph.region_of(node).iter().filter(is_slanted).count() == 1
            || node.fold.iter().flat_map(|fold| &fold.axes).any(|axis| {
                let steps = |value: i64| {
                    let at = |bound: &Index| bound.with(*var, &value.into());
                    let axis = rhocast_algebra::dnf::FoldAxis {
                        var: axis.var,
                        start: at(&axis.start),
                        stop: at(&axis.stop),
                    };
                    length(&axis, &graph.vars) as f64
                };
                let (first, middle) = (steps(0), steps((graph.vars.extent(*var) - 1) / 2));
                first.min(middle) < BALANCE * first.max(middle)
            })
    })
}
