//! How many rows of each carried axis a fused group takes at a time.

use std::collections::BTreeMap;

use rhocast_algebra::Var;
use rhocast_algebra::dnf::Read;
use rhocast_algebra::index::{gcd, product};

use super::share::is_uneven;
use super::{Group, NEGLIGIBLE_RATIO};
use crate::graph::{Graph, Node};
use crate::plan::{SHORT_STEPS, Sizes, axes_by_stride, grow};
use crate::target::{Target, ceil_div, round_up};

/// A block has this many cache lines' worth of rows if each block reads a shared operand again.
/// Loading that from beyond L2 then takes a small fraction of the time.
const SHARING_LINES: i64 = 4;
/// The same for an operand whose rows are so long that each block must also pack it.
const PACKING_LINES: i64 = 12;
/// With this many, even a packing that transposes takes under 2% of the time.
const AMPLE_LINES: i64 = 48;

/// A block of a triangle computes a square on the diagonal. With this many blocks that wastes 3%.
const BLOCKS_OF_A_TRIANGLE: i64 = 32;

/// Cache lines in a block of an axis along which a caller's array lies.
const RUN_LINES: i64 = 3;

/// A stage or an access is ignored if it is this many times smaller than the work around it.
const NEGLIGIBLE: i64 = 1024;
/// The least ratio of a block's rows to its overlap. It is four times this if L2 has room.
const ROWS_PER_OVERLAP: i64 = 4;

/// The fewest rows of each carried axis that keep the reuse and the lanes of every stage.
pub(crate) fn fewest_rows(graph: &Graph, group: &Group, target: &Target) -> Vec<i64> {
    rows_with(graph, group, target, 0)
}

/// The same, with at least so many lines' worth of rows for each operand that blocks share.
fn rows_with(graph: &Graph, group: &Group, target: &Target, least_lines: i64) -> Vec<i64> {
    let nodes = || group.nodes.iter().map(|at| &graph.nodes[*at]);
    let work = |node: &Node| product([node.elements(&graph.vars), node.terms(&graph.vars)]);
    let most_work = nodes().map(work).max().unwrap_or(1);
    let rows = |(number, (class, extent)): (usize, (&Vec<Var>, i64))| {
        let each = nodes().zip(class).filter(|(node, _)| work(node) >= most_work / NEGLIGIBLE).map(
            |(node, axis)| {
                let accesses = node.reads().into_iter().chain([&node.out]);
                let wanted = accesses
                    .map(|read| rows_for(graph, group, target, (node, *axis), read, least_lines))
                    .max();
                let wanted = wanted.max(Some(rows_for_chains(graph, group, target, node, *axis)));
                ceil_div(
                    wanted.unwrap_or(1),
                    group.windows.get(axis).map_or(1, |window| window.scale),
                )
            },
        );
        let most = match is_uneven(graph, group, number) {
            true => (extent / BLOCKS_OF_A_TRIANGLE).max(target.first_cache().line / 2),
            false => i64::MAX,
        };
        each.max().unwrap_or(1).min(most).max(ROWS_PER_OVERLAP * overlap(group, class)).min(extent)
    };
    group.carried.iter().zip(group.extents(graph)).enumerate().map(rows).collect()
}

/// The rows of the last stage that are worth what two neighbouring blocks both compute.
fn overlap(group: &Group, class: &[Var]) -> i64 {
    let windows = class.iter().filter_map(|axis| group.windows.get(axis));
    windows.map(|window| (window.overlap() + window.scale - 1) / window.scale).max().unwrap_or(0)
}

/// A long fold with one strand has its lanes and its chains among its results. These are the rows that
/// its longest axis needs for that, if the axes that are not carried are too short.
fn rows_for_chains(graph: &Graph, group: &Group, target: &Target, node: &Node, axis: Var) -> i64 {
    let extent = |var: &Var| graph.vars.extent(*var);
    let own = product(node.axes.iter().filter(|var| group.class_of(**var).is_none()).map(extent));
    let is_longest = node.axes.iter().copied().max_by_key(extent) == Some(axis);
    let is_chain = node.stranded_axis().is_none() && node.terms(&graph.vars) > SHORT_STEPS;
    if is_chain && is_longest && own < target.lanes {
        target.lanes * target.chains() / 2
    } else {
        1
    }
}

/// The rows of a stage's `axis` that one of its accesses wants in a block.
fn rows_for(
    graph: &Graph,
    group: &Group,
    target: &Target,
    (node, axis): (&Node, Var),
    read: &Read,
    least_lines: i64,
) -> i64 {
    let uses = |var: &&Var| read.subscripts.iter().any(|subscript| subscript.uses(**var));
    let is_carried = |var: &&Var| group.class_of(**var).is_some();
    let volume =
        |vars: &mut dyn Iterator<Item = &Var>| product(vars.map(|var| graph.vars.extent(*var)));
    let terms = volume(&mut node.fold_axes().iter().filter(uses));
    let columns = volume(&mut node.axes.iter().filter(uses).filter(|var| !is_carried(var)));
    if !uses(&&axis) && terms > 1 && node.axes.iter().any(|var| uses(&var)) {
        // Other axes that the operand lacks give reuse already: the stage's own, and those further in.
        let position = |var: Var| node.axes.iter().position(|other| *other == var);
        let reuse =
            volume(&mut node.axes.iter().filter(|var| {
                !uses(var) && (!is_carried(var) || position(**var) > position(axis))
            }));
        let lines =
            if terms.min(columns) > 8 * target.line { PACKING_LINES } else { SHARING_LINES };
        let lines = lines.max(least_lines);
        ceil_div(target.first_cache().line * lines / 4, reuse)
    } else if !graph.is_temporary(read.array)
        && read.subscripts[0].stride(axis) == Some(1)
        && volume(&mut node.axes.iter().filter(uses)).saturating_mul(terms)
            >= product([node.elements(&graph.vars), node.terms(&graph.vars)]) / NEGLIGIBLE
    {
        target.line * RUN_LINES
    } else {
        1
    }
}

/// A stage's accesses to the caller's arrays, but for those that read only the border of one.
fn widest_accesses<'a>(graph: &Graph, node: &'a Node) -> Vec<&'a Read> {
    let mut all = node.reads();
    all.push(&node.out);
    all.retain(|read| !graph.is_temporary(read.array));
    let is_border = |read: &Read| {
        let own = read.subscripts[0].vars();
        all.iter().filter(|other| other.array == read.array).any(|other| {
            let others = other.subscripts[0].vars();
            others.len() > own.len() && own.iter().all(|var| others.contains(var))
        })
    };
    all.iter().copied().filter(|read| !is_border(read)).collect()
}

/// Rows per block, such that the temporaries between stages take half of L1. They may take half of
/// L2 to read the caller's arrays in runs of two pages. Never fewer than [`fewest_rows`].
pub(crate) fn block_rows(graph: &Graph, group: &Group, target: &Target) -> Vec<i64> {
    let keys = group.anchors();
    let key = |var: Var| group.class_of(var).map_or(var, |class| keys[class]);
    let mut held: Vec<Vec<Var>> =
        group.private.iter().map(|at| graph.nodes[*at].axes.clone()).collect();
    let mut streams = Vec::new();
    let mut first_reader = BTreeMap::new();
    let mut limits = Sizes::new();
    let given = group.nodes.iter().flat_map(|at| widest_accesses(graph, &graph.nodes[*at]));
    let largest = given.map(|read| graph.array(read.array).elements()).max().unwrap_or(0);
    for &at in &group.nodes {
        let node = &graph.nodes[at];
        let axes = node.all_axes();
        limits.extend(axes.iter().map(|axis| (key(*axis), graph.vars.extent(key(*axis)))));
        for read in widest_accesses(graph, node) {
            let stream = axes_by_stride(&read.subscripts[0], &axes);
            let reader = first_reader.entry(read.array).or_insert(Some(at));
            if reader.take_if(|first| *first != at).is_some() {
                held.push(stream.clone());
            }
            if graph.array(read.array).elements() >= largest / NEGLIGIBLE_RATIO {
                streams.push(stream.into_iter().map(key).collect());
            }
        }
    }
    streams.push(keys.iter().rev().copied().collect());
    let footprint = |sizes: &Sizes| {
        held.iter()
            .map(|axes| {
                product(axes.iter().map(|axis| group.rows_of(graph, *axis, sizes[&key(*axis)])))
            })
            .fold(0, i64::saturating_add)
    };
    let mut sizes = limits.clone();
    sizes.extend(keys.iter().copied().zip(fewest_rows(graph, group, target)));
    let given = &streams[..streams.len() - 1];
    grow(&mut sizes, &limits, given, 2 * target.page, &|sizes| footprint(sizes) <= target.l2 / 2);
    grow(&mut sizes, &limits, &streams, i64::MAX, &|sizes| footprint(sizes) <= target.l1 / 2);
    for (key, class) in keys.iter().zip(&group.carried) {
        let enough = 4 * ROWS_PER_OVERLAP * overlap(group, class);
        grow(&mut sizes, &limits, &[vec![*key]], enough, &|sizes| {
            footprint(sizes) <= target.l2 / 2
        });
    }
    // Temporaries that leave L2 cost less than a larger operand that every block reads again.
    let reads = group.nodes.iter().flat_map(|at| graph.nodes[*at].reads());
    let is_shared = |read: &&Read| {
        !graph.is_temporary(read.array)
            && read.subscripts[0].vars().iter().all(|var| group.class_of(*var).is_none())
    };
    let shared =
        reads.filter(is_shared).map(|read| graph.array(read.array).elements()).max().unwrap_or(0);
    for (key, ample) in keys.iter().zip(rows_with(graph, group, target, AMPLE_LINES)).rev() {
        let mut most = sizes.clone();
        most.insert(*key, ample.max(sizes[key]));
        grow(&mut sizes, &most, &[vec![*key]], i64::MAX, &|sizes| {
            footprint(sizes) <= shared.min(target.last / 16)
        });
    }
    keys.iter().map(|key| sizes[key]).collect()
}

/// Rounds blocks to whole register packs of all stages, or else of the largest. Returns the granules.
pub(crate) fn fit_rows_to_tiles(
    graph: &Graph,
    group: &Group,
    rows: &mut [i64],
    tile: impl Fn(Var) -> i64,
) -> Vec<i64> {
    let fit = |(class, rows): (&Vec<Var>, &mut i64)| {
        let extent = graph.vars.extent(class[class.len() - 1]);
        let tiles = || {
            class.iter().filter(|axis| !group.windows.contains_key(axis)).map(|axis| tile(*axis))
        };
        let common = tiles().fold(1, |a: i64, b| (a / gcd(a, b)).saturating_mul(b));
        let granule = if common <= *rows { common } else { tiles().max().unwrap_or(1) };
        if *rows < extent {
            *rows = round_up(*rows, granule);
            *rows = round_up(ceil_div(extent, ceil_div(extent, *rows)), granule).min(extent);
        }
        granule
    };
    group.carried.iter().zip(rows).map(fit).collect()
}
