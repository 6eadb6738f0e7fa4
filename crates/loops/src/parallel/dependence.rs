//! Which statements of a loop's body must follow which: two accesses depend on each other unless it is
//! proved that they never touch the same element.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::{Head, accumulate};
use crate::form::{Access, Axis, Block, Expr, Facts, Id, Nest, Poly, Stmt, accesses, written_by};

/// Added to a counter's id, it names that counter in the second of two accesses.
const SECOND: usize = usize::MAX / 2;

struct Edge {
    from: usize,
    to: usize,
    /// The variable, if the second statement is in a later step.
    carried: Option<Id>,
    /// Whether the first access is a write.
    follows_write: bool,
}

pub struct Graph {
    count: usize,
    edges: Vec<Edge>,
    /// Pairs of statements that share a local.
    ties: Vec<(usize, usize)>,
    /// The variables that several statements add to, and that they may now add to one after the other.
    /// With each, whether that rounds otherwise.
    pub interleaved: Vec<(Id, bool)>,
}

/// When the second of two accesses comes.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Same,
    Later,
}

/// Whether two accesses can be to one element. `facts` hold around both. With a `loop`, they are in steps
/// of its counter. Subscripts that read what is `written` may have any value.
pub fn may_meet(
    [a, b]: [&Access; 2],
    facts: &Facts,
    steps: Option<(&Axis, Step)>,
    written: &BTreeSet<Id>,
) -> bool {
    let later = steps.filter(|(_, step)| *step == Step::Later).map(|(axis, _)| axis);
    let renamed = b.counters.iter().copied().chain(later.map(|axis| axis.id));
    let names: Vec<(Id, Expr)> = renamed.map(|id| (id, Expr::Counter(Id(id.0 + SECOND)))).collect();
    let second = |expr: &Expr| Poly::of(&expr.with(&names));
    let varies = |expr: &Expr| expr.any(&|node| node.id().is_some_and(|id| written.contains(&id)));
    let mut all = Vec::new();
    for (first, other) in
        a.subscripts.iter().zip(&b.subscripts).filter(|(a, b)| !varies(a) && !varies(b))
    {
        let gap = second(other) - first;
        if gap.as_constant().is_some_and(|gap| gap != 0) {
            return false;
        }
        all.extend([gap.clone() * -1, gap]);
    }
    let range = Facts::default().within(steps.map(|(axis, _)| axis)).0;
    all.extend(later.map(|axis| second(&axis.counter()) - &axis.counter() - 1));
    all.extend(b.facts.0.iter().chain(&range).map(|fact| second(&fact.expr())));
    !facts.and(all).and(range).and(a.facts.0.iter().cloned()).are_impossible()
}

impl Graph {
    pub fn new(nest: &Nest, head: &Head, body: &Block, reorders: bool) -> Graph {
        let (statements, written) = (&body.statements, written_by(&body.statements));
        let mut uses: BTreeMap<Id, Vec<(usize, Access)>> = BTreeMap::new();
        for (at, statement) in statements.iter().enumerate() {
            let own = accesses(slice::from_ref(statement)).into_iter();
            own.filter(|it| written.contains(&it.id))
                .for_each(|it| uses.entry(it.id).or_default().push((at, it)));
        }
        // What is local to a loop inside is new in each of its steps.
        for statement in statements {
            statement.visit(&mut |it| {
                if let Stmt::Loop(inner) = it {
                    inner.body.locals.iter().for_each(|local| drop(uses.remove(&local.id)));
                }
            });
        }
        let mut graph = Graph {
            count: statements.len(),
            edges: Vec::new(),
            ties: Vec::new(),
            interleaved: Vec::new(),
        };
        for (id, all) in &uses {
            let (is_local, rounds) = (body.owns(*id), !nest[*id].ty.is_integer());
            graph
                .ties
                .extend(all.windows(2).filter(|_| is_local).map(|pair| (pair[0].0, pair[1].0)));
            let mut edges = edges_of(all, head, is_local, &written);
            let only_adds = |(at, _): &(usize, Access)| {
                statements[*at]
                    .as_assign()
                    .is_some_and(|it| it.target == *id && accumulate::only_adds(it))
            };
            if edges.iter().any(|edge| edge.to < edge.from)
                && (reorders || !rounds)
                && all.iter().all(only_adds)
            {
                edges.retain(|edge| edge.from == edge.to);
                graph.interleaved.push((*id, rounds));
            }
            graph.edges.extend(edges);
        }
        graph
    }

    /// Whether a later step of a statement reads or writes what an earlier one has written.
    pub fn overwrites(&self, at: usize) -> bool {
        self.edges.iter().any(|edge| edge.from == at && edge.to == at && edge.follows_write)
    }

    /// A variable that ties the steps of some statements together.
    pub fn carrier(&self, group: &[usize]) -> Option<Id> {
        let own =
            self.edges.iter().filter(|edge| group.contains(&edge.from) && group.contains(&edge.to));
        own.filter_map(|edge| Some((edge.follows_write, edge.carried?))).max().map(|(_, id)| id)
    }

    /// The strongly connected components, in an order that keeps every dependence and is as near to the
    /// source's as it can be. With `tied`, statements that share a local are in one component.
    pub fn groups(&self, tied: bool) -> Vec<Vec<usize>> {
        let mut before = vec![BTreeSet::new(); self.count];
        let ties = self.ties.iter().filter(|_| tied).flat_map(|(a, b)| [(*a, *b), (*b, *a)]);
        for (from, to) in self.edges.iter().map(|edge| (edge.from, edge.to)).chain(ties) {
            before[to].insert(from);
        }
        let mut search =
            Search { before, order: vec![None; self.count], open: Vec::new(), groups: Vec::new() };
        for at in 0..self.count {
            search.visit(at);
        }
        search.groups
    }
}

/// The dependences among the accesses to one variable, each of which comes with its statement.
fn edges_of(
    all: &[(usize, Access)],
    head: &Head,
    is_local: bool,
    written: &BTreeSet<Id>,
) -> Vec<Edge> {
    let (mut edges, mut found) = (Vec::new(), BTreeSet::new());
    let writes: Vec<&(usize, Access)> = all.iter().filter(|it| it.1.is_write).collect();
    for first @ (from, a) in all {
        let others = if a.is_write { all.iter().collect() } else { writes.clone() };
        for ((to, b), step) in
            others.into_iter().flat_map(|it| [(it, Step::Later), (it, Step::Same)])
        {
            let counts = if step == Step::Same { from < to } else { !is_local };
            let kind = (*from, *to, step == Step::Later, first.1.is_write);
            if counts
                && !found.contains(&kind)
                && may_meet([a, b], head.facts, Some((&head.axis, step)), written)
            {
                found.insert(kind);
                let carried = (step == Step::Later).then_some(a.id);
                edges.push(Edge { from: *from, to: *to, carried, follows_write: a.is_write });
            }
        }
    }
    edges
}

/// Tarjan's algorithm, along the edges backwards, so that a group comes after those that it needs.
struct Search {
    before: Vec<BTreeSet<usize>>,
    /// A statement's position in `open`, or `usize::MAX` once it is in a group.
    order: Vec<Option<usize>>,
    open: Vec<usize>,
    groups: Vec<Vec<usize>>,
}

impl Search {
    /// The first open statement that this one needs.
    fn visit(&mut self, at: usize) -> usize {
        if let Some(position) = self.order[at] {
            return position;
        }
        let own = self.open.len();
        self.order[at] = Some(own);
        self.open.push(at);
        let first = std::mem::take(&mut self.before[at])
            .into_iter()
            .map(|it| self.visit(it))
            .fold(own, usize::min);
        if first < own {
            return first;
        }
        let mut group = self.open.split_off(own);
        group.iter().for_each(|member| self.order[*member] = Some(usize::MAX));
        group.sort_unstable();
        self.groups.push(group);
        usize::MAX
    }
}
