//! A large temporary that is read both by rows and by columns would be stored whole. It is computed
//! again for each direction instead, as the backward pass of FlashAttention does with its scores.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::ArrayId;

use super::Group;
use crate::graph::{Graph, Node, Nodes};
use crate::reason::Reasons;
use crate::target::{Target, operations};

/// Storing an element and reading it back from memory takes about as long as so many operations.
const STORING_OPERATIONS: i64 = 64;
/// A temporary that is this many times the caller's largest array is not stored, whatever it costs.
const MOST_GROWTH: i64 = 8;
/// A stage tries to share the temporaries of so many earlier passes, which bounds the time.
const EARLIER_PASSES: usize = 3;
/// The same for the stages that read large temporaries.
const MOST_READERS: usize = 64;

/// What a graph comes to: its stages as they will run, and their groups.
pub(crate) type Arranged = (Graph, Vec<Group>);

/// The graph with copies of its large temporaries, unless `arrange` fuses them well as they are.
pub(crate) fn recomputed(
    graph: &Graph,
    target: &Target,
    arrange: &dyn Fn(Graph) -> Arranged,
    reasons: &mut Reasons,
) -> Option<Graph> {
    let given = graph.largest_argument;
    let is_large = |node: &&Node| {
        let each = operations(node.inner()).saturating_mul(node.terms(&graph.vars));
        let least =
            given.saturating_mul((each / STORING_OPERATIONS).min(MOST_GROWTH)).max(given / 2);
        graph.is_temporary(node.out.array) && node.elements(&graph.vars) > least.max(target.last)
    };
    let large: BTreeSet<ArrayId> =
        graph.nodes.iter().filter(is_large).map(|node| node.out.array).collect();
    let reads_large = |node: &Node| {
        !large.contains(&node.out.array)
            && node.reads().iter().any(|read| large.contains(&read.array))
    };
    let readers: Vec<usize> =
        (0..graph.nodes.len()).filter(|at| reads_large(&graph.nodes[*at])).collect();
    // A copy runs later than its original, when old values may be gone.

    let is_steady = |(at, node): (usize, &Node)| {
        !large.contains(&node.out.array)
            || node.reads().iter().all(|read| graph.nodes.producer(read.array) < Some(at))
    };
    ((2..=MOST_READERS).contains(&readers.len()) && graph.nodes.iter().enumerate().all(is_steady))
        .then_some(())?;

    let stored = |graph: Graph| stored(&arrange(graph), target);
    let before = Some(stored(graph.clone())).filter(|elements| *elements > 0)?;
    let mut passes: BTreeMap<usize, usize> = readers.iter().map(|at| (*at, *at)).collect();
    let least =
        Some(stored(in_passes(graph, &large, &passes))).filter(|least| *least <= before / 2)?;
    for at in &readers[1..] {
        let earlier: BTreeSet<usize> = passes.range(..at).map(|(_, pass)| *pass).collect();
        let mut joined = earlier.into_iter().rev().take(EARLIER_PASSES).map(|pass| {
            let mut tried = passes.clone();
            tried.insert(*at, pass);
            tried
        });
        passes = joined
            .find(|tried| stored(in_passes(graph, &large, tried)) <= least)
            .unwrap_or(passes.clone());
    }
    let names =
        Vec::from_iter(large.iter().map(|array| graph.array(*array).name.clone())).join(", ");
    let decision = format!(
        "computed in up to {} passes, and never stored whole",
        BTreeSet::from_iter(passes.values()).len()
    );
    let because = format!(
        "stages read them in different directions, and {} would exceed {}",
        target.show(before),
        target.last_cache()
    );
    reasons.add(&names, "recompute", decision, because);
    Some(in_passes(graph, &large, &passes))
}

/// The elements of the temporaries of which more is kept at once than the last cache holds.
fn stored((graph, groups): &Arranged, target: &Target) -> i64 {
    let kept = |group: &Group, at: usize| match group.private.contains(&at) {
        true => group.row(graph, &BTreeSet::from([at])),
        false => {
            graph.nodes[at].elements(&graph.vars)
                * i64::from(graph.is_temporary(graph.nodes[at].out.array))
        }
    };
    let all = groups.iter().flat_map(|group| group.members().map(move |at| kept(group, at)));
    all.filter(|elements| *elements > target.last).fold(0, i64::saturating_add)
}

/// The graph in which each pass has its own copies of the `large` temporaries. `passes` gives the pass of
/// each other node that reads one.
fn in_passes(graph: &Graph, large: &BTreeSet<ArrayId>, passes: &BTreeMap<usize, usize>) -> Graph {
    let (mut new, mut copies) =
        (Graph { nodes: Nodes::default(), ..graph.clone() }, BTreeMap::new());
    for (at, node) in
        graph.nodes.iter().enumerate().filter(|(_, node)| !large.contains(&node.out.array))
    {
        let own: &mut BTreeMap<ArrayId, ArrayId> = copies.entry(passes.get(&at)).or_default();
        let mut wanted: BTreeSet<ArrayId> = node.reads().iter().map(|read| read.array).collect();
        let mut sources: Vec<&Node> = Vec::new();
        let earlier = if passes.contains_key(&at) { &graph.nodes[..at] } else { &[] };
        for source in earlier.iter().rev().filter(|it| large.contains(&it.out.array)) {
            if wanted.contains(&source.out.array) && !own.contains_key(&source.out.array) {
                wanted.extend(source.reads().iter().map(|read| read.array));
                sources.push(source);
            }
        }
        let redirected = |node: &Node, own: &BTreeMap<ArrayId, ArrayId>| {
            let mut node = node.clone();
            node.edit_reads(|read| {
                read.array = own.get(&read.array).copied().unwrap_or(read.array)
            });
            node
        };
        for source in sources.into_iter().rev() {
            let copy = new.copy_of(redirected(source, own));
            own.insert(source.out.array, copy.out.array);
            new.nodes.push(copy);
        }
        new.nodes.push(redirected(node, own));
    }
    new
}
