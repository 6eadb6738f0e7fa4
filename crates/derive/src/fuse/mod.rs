//! Row fusion. Stages that carry some free axes unchanged run one block of those axes at a time,
//! and keep only that block of the temporaries between them.

mod carry;
mod follow;
mod recompute;
mod rows;
mod share;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::Var;
use rhocast_algebra::dnf::{ArrayId, Role};
use rhocast_algebra::index::product;

pub(crate) use carry::Window;
pub(crate) use follow::{Followers, chunk_axes};
pub(crate) use recompute::{Arranged, recomputed};
pub(crate) use rows::{block_rows, fit_rows_to_tiles};
pub(crate) use share::{Share, Splitting, cycles, share, workers_for};

use crate::graph::Graph;
use crate::target::Target;

/// A group is one C function. This many stages keep it quick to compile.
const MOST_STAGES: usize = 32;
/// An array is negligible beside one that is this many times as large.
const NEGLIGIBLE_RATIO: i64 = 24;

/// Stages that run in one phase.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// Positions in the graph, ascending.
    pub nodes: Vec<usize>,
    /// The axes that all the stages carry, outermost first: for each, its variable in each stage.
    pub carried: Vec<Vec<Var>>,
    /// The carried axes of which a stage needs other rows than the last stage does.
    pub windows: BTreeMap<Var, Window>,
    /// The nodes whose temporaries are read only here.
    pub private: BTreeSet<usize>,
    pub followers: Option<Followers>,
}

impl Group {
    /// Its nodes, and then its followers.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().chain(self.followers.iter().flat_map(|it| &it.nodes)).copied()
    }

    /// The position of the member that comes last in the graph.
    fn last(&self) -> usize {
        self.members().max().unwrap_or(0)
    }

    /// The position of `var` among the carried axes.
    pub fn class_of(&self, var: Var) -> Option<usize> {
        self.carried.iter().position(|class| class.contains(&var))
    }

    /// The last stage's variable for each carried axis. Blocks are counted in it.
    pub fn anchors(&self) -> Vec<Var> {
        self.carried.iter().map(|class| class[class.len() - 1]).collect()
    }

    pub fn extents(&self, graph: &Graph) -> Vec<i64> {
        self.anchors().iter().map(|axis| graph.vars.extent(*axis)).collect()
    }

    /// How many rows of a stage's carried `axis` a block of `rows` needs.
    pub fn rows_of(&self, graph: &Graph, axis: Var, rows: i64) -> i64 {
        self.windows.get(&axis).map_or(rows, |window| window.rows(rows, graph.vars.extent(axis)))
    }

    /// The elements that the temporaries of `nodes` hold for one value of every carried axis.
    fn row(&self, graph: &Graph, nodes: &BTreeSet<usize>) -> i64 {
        let row = |at: &usize| {
            product(graph.nodes[*at].axes.iter().map(|axis| match self.class_of(*axis) {
                Some(_) => self.rows_of(graph, *axis, 1),
                None => graph.vars.extent(*axis),
            }))
        };
        nodes.iter().map(row).fold(0, i64::saturating_add)
    }
}

/// The limits that a machine puts on fusion.
pub(crate) struct Rules<'a> {
    /// The elements that the memory nearest to a worker holds.
    pub l1: i64,
    /// Those that a worker can read again at little cost.
    pub l2: i64,
    /// Whether a stage may compute other rows than its readers do.
    pub windows: bool,
    /// The nodes of groups that are given, and take no others.
    pub sealed: &'a [Vec<usize>],
    pub allows: &'a dyn Fn(&Group) -> bool,
}

struct Fuser<'a> {
    graph: &'a Graph,
    rules: &'a Rules<'a>,
    /// Axes of stages that go in step only because they read one input, by the position of the first stage.
    siblings: BTreeMap<usize, Vec<(Var, Var)>>,
    /// The nodes of the sealed groups.
    sealed: BTreeSet<usize>,
    consumers: Vec<Vec<usize>>,
    /// The nodes that read each array, ascending.
    readers_of: BTreeMap<ArrayId, Vec<usize>>,
    /// By the position of one of their nodes.
    groups: BTreeMap<usize, Group>,
    /// The key of each node's group.
    key_of: Vec<usize>,
    /// For each position, whether a group that ends after it may feed another group at or before it.
    is_crossed: Vec<bool>,
}

/// The groups for the cores of a CPU, in an order in which they can run.
pub(crate) fn groups(graph: &Graph, target: &Target) -> Vec<Group> {
    let rules =
        Rules { l1: target.l1, l2: target.l2, windows: true, sealed: &[], allows: &|_| true };
    let mut fuser = Fuser::joined(graph, &rules);
    for group in fuser.groups.values().cloned().collect::<Vec<_>>() {
        if group.nodes.len() > 1 && starves_workers(graph, &group, target) {
            group.nodes.iter().for_each(|at| fuser.isolate(*at));
        }
    }
    fuser.add_followers(target);
    fuser.in_order()
}

/// The groups that `rules` allow, in an order in which they can run.
pub(crate) fn groups_under(graph: &Graph, rules: &Rules) -> Vec<Group> {
    Fuser::joined(graph, rules).in_order()
}

/// Whether a group has too few rows for its workers, and temporaries small enough to store.
fn starves_workers(graph: &Graph, group: &Group, target: &Target) -> bool {
    let workers = workers_for(graph, group, target);
    let rows = rows::fewest_rows(graph, group, target);
    let blocks =
        product(group.extents(graph).iter().zip(rows).map(|(extent, rows)| (extent / rows).max(1)));
    let stored =
        group.private.iter().map(|at| graph.nodes[*at].elements(&graph.vars)).max().unwrap_or(0);
    blocks < workers && stored <= graph.largest_argument
}

impl<'a> Fuser<'a> {
    fn joined(graph: &'a Graph, rules: &'a Rules) -> Fuser<'a> {
        let all = 0..graph.nodes.len();

        let mut readers_of: BTreeMap<ArrayId, Vec<usize>> = BTreeMap::new();
        for (at, node) in graph.nodes.iter().enumerate() {
            node.reads().iter().for_each(|read| readers_of.entry(read.array).or_default().push(at));
        }
        let mut fuser = Fuser {
            graph,
            rules,
            siblings: BTreeMap::new(),
            sealed: rules.sealed.iter().flatten().copied().collect(),
            consumers: graph.consumers(),
            readers_of,
            groups: BTreeMap::new(),
            key_of: all.clone().collect(),
            is_crossed: vec![false; all.len()],
        };
        all.clone().for_each(|at| fuser.isolate(at));
        for nodes in rules.sealed {
            let group = Group {
                nodes: nodes.clone(),
                carried: Vec::new(),
                ..fuser.groups[&nodes[0]].clone()
            };
            fuser.replace(&nodes.iter().copied().collect(), nodes[0], group);
        }

        // The largest temporaries have the most to gain, so they choose first.
        let mut temporaries: Vec<usize> =
            all.filter(|at| graph.is_temporary(graph.nodes[*at].out.array)).collect();
        temporaries.sort_by_key(|at| Reverse(graph.nodes[*at].elements(&graph.vars)));
        for at in temporaries {
            fuser.join_readers(at);
        }
        for readers in fuser.readers_of.values().cloned().collect::<Vec<_>>() {
            readers.windows(2).for_each(|pair| fuser.join_siblings(pair[0], pair[1]));
        }
        fuser
    }

    /// Puts one group, under `key`, in the place of those under `keys`.
    fn replace(&mut self, keys: &BTreeSet<usize>, key: usize, group: Group) {
        for old in keys {
            self.groups.remove(old);
        }
        group.members().for_each(|node| self.key_of[node] = key);
        let (last, readers) = (group.last(), group.members().flat_map(|at| &self.consumers[at]));
        let first = readers.copied().filter(|to| self.key_of[*to] != key).fold(last, usize::min);
        self.is_crossed[first..last].fill(true);
        self.groups.insert(key, group);
    }

    fn isolate(&mut self, at: usize) {
        let carried = self.graph.nodes[at].axes.iter().map(|axis| vec![*axis]).collect();
        self.groups.insert(
            at,
            Group {
                nodes: vec![at],
                carried,
                windows: BTreeMap::new(),
                private: BTreeSet::new(),
                followers: None,
            },
        );
        self.key_of[at] = at;
    }

    /// The other groups that read what this one defines.
    fn readers(&self, key: usize) -> impl Iterator<Item = usize> {
        let readers = self.groups[&key].members().flat_map(|at| &self.consumers[at]);
        readers.map(|at| self.key_of[*at]).filter(move |other| *other != key)
    }

    /// Whether a node defines a temporary that only `members` read.
    fn is_private(&self, at: usize, members: &[usize]) -> bool {
        self.graph.is_temporary(self.graph.nodes[at].out.array)
            && self.consumers[at].iter().all(|to| members.contains(to))
    }

    /// The pairs of axes that go in step among some whole groups, because they read one input.
    fn siblings_among(&self, nodes: &[usize]) -> impl Iterator<Item = (Var, Var)> {
        nodes.iter().filter_map(|at| self.siblings.get(at)).flatten().copied()
    }

    /// Joins the group of a temporary with those of its readers.
    fn join_readers(&mut self, at: usize) {
        let ends: BTreeSet<usize> =
            self.consumers[at].iter().chain([&at]).map(|at| self.key_of[*at]).collect();
        if ends.len() > 1 && !self.gains_nothing(at) {
            self.join(&self.with_groups_between(&ends), at);
        }
    }

    /// Joins the groups of two stages that stream one input, which is then fetched once.
    fn join_siblings(&mut self, a: usize, b: usize) {
        let ends = BTreeSet::from([self.key_of[a], self.key_of[b]]);
        // An inout array is overwritten by rows, so whoever reads its old values must be done first.
        let updates = |key: &usize| {
            let mut nodes = self.groups[key].nodes.iter().map(|at| &self.graph.nodes[*at]);
            nodes.any(|node| self.graph.array(node.out.array).role == Role::InOut)
        };
        let axes = if ends.len() == 2 && !ends.iter().any(updates) {
            self.sibling_axes(a, b)
        } else {
            Vec::new()
        };
        if !axes.is_empty() && self.with_groups_between(&ends) == ends {
            let known = self.siblings.remove(&a).unwrap_or_default();
            self.siblings.insert(a, [&known[..], &axes].concat());
            if !self.join(&ends, a) {
                self.siblings.insert(a, known);
            }
        }
    }

    /// Merges these groups under `key`, if they share rows and their temporaries stay small.
    fn join(&mut self, keys: &BTreeSet<usize>, key: usize) -> bool {
        let parts = || keys.iter().map(|key| &self.groups[key]);
        let mut nodes: Vec<usize> = parts().flat_map(|part| part.nodes.clone()).collect();
        nodes.sort_unstable();
        let open = nodes.iter().all(|at| !self.sealed.contains(at));
        let Some(joined) =
            (open && nodes.len() <= MOST_STAGES).then(|| self.group_of(nodes)).flatten()
        else {
            return false;
        };
        let before =
            parts().map(|part| part.row(self.graph, &part.private)).fold(0, i64::saturating_add);
        let after =
            parts().map(|part| joined.row(self.graph, &part.private)).fold(0, i64::saturating_add);
        let small = if joined.windows.is_empty() { self.rules.l1 / 4 } else { self.rules.l2 / 4 };
        // Rows as long as those of a temporary that would otherwise be stored whole are no loss.
        let gained =
            joined.private.iter().filter(|at| parts().all(|part| !part.private.contains(at)));
        let gained = joined.row(self.graph, &gained.copied().collect());
        if after > before.max(small).max(gained.saturating_mul(joined.private.len() as i64)) {
            return false;
        }
        let allowed = (self.rules.allows)(&joined);
        if allowed {
            self.replace(keys, key, joined);
        }
        allowed
    }

    /// Whether a temporary is negligible beside its group's inputs, which no dependent reads again.
    /// Blocks of rows would then save no traffic, and only cut the operands into pieces.
    fn gains_nothing(&self, at: usize) -> bool {
        let graph = self.graph;
        let size = |array: ArrayId| match graph.node_of(array) {
            Some(from) => from.elements(&graph.vars),
            None => graph.array(array).elements(),
        };
        let own = graph.nodes[at].elements(&graph.vars);
        let reads =
            self.groups[&self.key_of[at]].nodes.iter().flat_map(|node| graph.nodes[*node].reads());
        let large: Vec<ArrayId> = reads
            .map(|read| read.array)
            .filter(|array| size(*array) / NEGLIGIBLE_RATIO >= own)
            .collect();
        if own > 4 * self.rules.l2 || large.is_empty() {
            return false;
        }
        let (mut later, mut pending) = (BTreeSet::new(), vec![at]);
        while let Some(node) = pending.pop().filter(|_| later.len() < MOST_STAGES) {
            pending.extend(self.consumers[node].iter().filter(|to| later.insert(**to)));
        }
        let reads_large =
            |to: &usize| large.iter().any(|array| self.readers_of[array].binary_search(to).is_ok());
        !later.iter().any(|to| self.key_of[*to] != self.key_of[at] && reads_large(to))
    }

    /// `ends`, and every group that reads from one of them and is read by one of them.
    fn with_groups_between(&self, ends: &BTreeSet<usize>) -> BTreeSet<usize> {
        // No path leads back from a group that ends after a position which is not crossed.
        let last = ends.iter().map(|key| self.groups[key].last()).max().unwrap_or(0);
        let horizon = last + self.is_crossed[last..].iter().take_while(|it| **it).count();
        let mut sources: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let mut pending: Vec<usize> = ends.iter().copied().collect();
        while let Some(key) = pending.pop() {
            for reader in self.readers(key).filter(|it| self.groups[it].last() <= horizon) {
                let known = sources.entry(reader).or_default();
                if known.is_empty() && !ends.contains(&reader) {
                    pending.push(reader);
                }
                known.push(key);
            }
        }
        let mut between = ends.clone();
        pending.extend(ends);
        while let Some(key) = pending.pop() {
            pending.extend(
                sources.get(&key).into_iter().flatten().filter(|source| between.insert(**source)),
            );
        }
        between
    }

    fn in_order(self) -> Vec<Group> {
        let mut waiting: BTreeMap<usize, usize> = self.groups.keys().map(|key| (*key, 0)).collect();
        for reader in self.groups.keys().flat_map(|key| self.readers(*key)) {
            *waiting.entry(reader).or_default() += 1;
        }
        let mut ready: BTreeSet<usize> =
            waiting.iter().filter(|(_, n)| **n == 0).map(|(key, _)| *key).collect();
        let mut order = Vec::new();
        while let Some(key) = ready.pop_first() {
            for reader in self.readers(key) {
                let count = waiting.entry(reader).or_default();
                *count -= 1;
                if *count == 0 {
                    ready.insert(reader);
                }
            }
            order.push(self.groups[&key].clone());
        }
        order
    }
}
