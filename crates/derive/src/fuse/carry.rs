//! Which axes a set of stages carries, and the window of rows that each stage must compute.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::Role;
use rhocast_algebra::index::{Atom, product};
use rhocast_algebra::{Index, Var, Vars};

use super::{Fuser, Group};

/// An axis is cut into windows only if it is this many times as long as their overlap.
const SHORTEST_OVERLAPS: i64 = 12;

/// The rows `first..=last` of a reader need `scale·first + low ..= scale·last + high` of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub scale: i64,
    pub low: i64,
    pub high: i64,
}

impl Window {
    const SAME: Window = Window { scale: 1, low: 0, high: 0 };

    /// The rows that `rows` rows of the reader need, of an axis with `extent`.
    pub fn rows(self, rows: i64, extent: i64) -> i64 {
        self.scale.saturating_mul(rows - 1).saturating_add(self.high - self.low + 1).min(extent)
    }

    /// The rows that two neighbouring blocks both compute.
    pub fn overlap(self) -> i64 {
        (self.high - self.low + 1 - self.scale).max(0)
    }

    fn of(self, reader: Window) -> Option<Window> {
        let end = |own: i64, theirs: i64| self.scale.checked_mul(theirs)?.checked_add(own);
        Some(Window {
            scale: end(0, reader.scale)?,
            low: end(self.low, reader.low)?,
            high: end(self.high, reader.high)?,
        })
    }

    fn hull(self, other: Window) -> Option<Window> {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        (self.scale == other.scale).then_some(Window { low, high, ..self })
    }
}

/// An axis of a stage, and the free axis of a reader that selects from it, if one does.
type Link = (Var, Option<(Var, Window)>);

impl Fuser<'_> {
    /// The group of these nodes, if they carry an axis. One is carried if, in every read between
    /// two of them, it selects the rows of the producer's axis or a window of them.
    pub(super) fn group_of(&self, nodes: Vec<usize>) -> Option<Group> {
        let graph = self.graph;
        let links = self.links(&nodes)?;
        let private = nodes.iter().copied().filter(|at| self.is_private(*at, &nodes)).collect();
        let mut group = Group {
            nodes,
            carried: Vec::new(),
            windows: BTreeMap::new(),
            private,
            followers: None,
        };
        for axis in &graph.nodes[*group.nodes.last()?].axes {
            let Some(class) = self.class(*axis, &group.nodes, &links) else { continue };
            let Some(windows) = self.windows(&group, &class, &links) else { continue };
            if windows.is_empty() || self.is_worth_windows(&group, &windows) {
                group.carried.push(class);
                group.windows.extend(windows);
            }
        }
        (!group.carried.is_empty()).then_some(group)
    }

    /// `None` if one of the nodes reads a result of another, which must be whole by then.
    fn links(&self, nodes: &[usize]) -> Option<Vec<Link>> {
        let (graph, mut links) = (self.graph, Vec::new());
        for &at in nodes {
            let reader = &graph.nodes[at];
            for read in reader.reads() {
                let earlier = |from: &usize| *from < at && nodes.contains(from);
                let Some(from) = graph.nodes.producer(read.array).filter(earlier) else { continue };
                graph.is_temporary(read.array).then_some(())?;
                for (axis, subscript) in graph.nodes[from].axes.iter().zip(&read.subscripts) {
                    let subscript = unclamped(subscript, graph.vars.extent(*axis));
                    links.push((*axis, selector(&subscript, &reader.axes, &graph.vars)));
                }
            }
        }
        links.extend(self.siblings_among(nodes).map(|(a, b)| (a, Some((b, Window::SAME)))));
        Some(links)
    }

    /// Each node's axis that is linked to `axis`, if each has exactly one.
    fn class(&self, axis: Var, nodes: &[usize], links: &[Link]) -> Option<Vec<Var>> {
        let mut class = BTreeSet::from([axis]);
        while let Some((from, to)) = links.iter().find(|(from, to)| {
            class.contains(from) != to.is_some_and(|(to, _)| class.contains(&to))
        }) {
            class.extend([*from, (*to)?.0]);
        }
        let member = |at: &usize| {
            self.graph.nodes[*at].axes.iter().copied().find(|axis| class.contains(axis))
        };
        nodes
            .iter()
            .map(member)
            .collect::<Option<Vec<Var>>>()
            .filter(|members| members.len() == class.len())
    }

    /// The windows of the stages that need other rows than the last stage does. Workers would both
    /// write the overlap, so only a private temporary can have one.
    fn windows(
        &self,
        group: &Group,
        class: &[Var],
        links: &[Link],
    ) -> Option<BTreeMap<Var, Window>> {
        let vars = &self.graph.vars;
        let rows = vars.extent(*class.last()?);
        let mut windows: BTreeMap<Var, Window> = BTreeMap::new();
        for (at, axis) in group.nodes.iter().zip(class).rev() {
            let mut readers: BTreeMap<Var, Window> = BTreeMap::new();
            for (to, window) in
                links.iter().filter(|(from, _)| from == axis).filter_map(|(_, to)| *to)
            {
                readers
                    .insert(to, readers.get(&to).map_or(Some(window), |known| known.hull(window))?);
            }
            let mut needed: Option<Window> = None;
            for (to, window) in &readers {
                // At an end a reader's window is pushed inside its axis. Ours must move as far.
                let last =
                    window.scale.saturating_mul(vars.extent(*to) - 1).saturating_add(window.high);
                let follows = window.low <= 0 && last >= vars.extent(*axis) - 1;
                (follows || !windows.contains_key(to)).then_some(())?;
                let window = window.of(windows.get(to).copied().unwrap_or(Window::SAME))?;
                needed = Some(needed.map_or(Some(window), |known| known.hull(window))?);
            }
            let needed = needed.unwrap_or(Window::SAME);
            let [own, last] = [axis, class.last()?].map(|var| self.graph.lengths.get(var));
            // An axis that ends early has no rows beyond that, so it can only go in step with another that does.
            (own.is_none()
                || (own == last
                    && needed == Window::SAME
                    && vars.extent(*axis) == rows
                    && !readers.keys().any(|to| windows.contains_key(to))))
            .then_some(())?;
            if own != last
                || needed != Window::SAME
                || vars.extent(*axis) != rows
                || readers.keys().any(|to| windows.contains_key(to))
            {
                (group.private.contains(at)
                    && !self.reads_overwritten(group, *at)
                    && self.siblings_among(&group.nodes).all(|(a, b)| a != *axis && b != *axis))
                .then_some(())?;
                windows.insert(*axis, needed);
            }
        }
        Some(windows)
    }

    /// Whether a stage reads old values of an inout array that its group overwrites. A window would
    /// reach rows that another block has updated already.
    fn reads_overwritten(&self, group: &Group, at: usize) -> bool {
        let graph = self.graph;
        let is_written = |array| group.nodes.iter().any(|own| graph.nodes[*own].out.array == array);
        let mut arrays = graph.nodes[at].reads().into_iter().map(|read| read.array);
        arrays.any(|array| graph.array(array).role == Role::InOut && is_written(array))
    }

    /// One axis may have windows. They may overlap only if the temporaries would otherwise leave L2.
    fn is_worth_windows(&self, group: &Group, windows: &BTreeMap<Var, Window>) -> bool {
        let vars = &self.graph.vars;
        let short = |(axis, window): (&Var, &Window)| {
            window.overlap().max(window.scale / 4) <= vars.extent(*axis) / SHORTEST_OVERLAPS
        };
        let overlaps = windows.values().any(|window| window.overlap() > 0);
        self.rules.windows
            && group.windows.is_empty()
            && windows.iter().all(short)
            && (!overlaps || group.row(self.graph, &group.private) > self.rules.l2)
    }

    /// The axes along which two stages, neither of which reads the other, both stream one input.
    pub(super) fn sibling_axes(&self, a: usize, b: usize) -> Vec<(Var, Var)> {
        let (graph, vars) = (self.graph, &self.graph.vars);
        let (a, b) = (&graph.nodes[a], &graph.nodes[b]);
        let mut pairs = Vec::new();
        for (x, y) in a.reads().into_iter().flat_map(|x| b.reads().into_iter().map(move |y| (x, y)))
        {
            let array = graph.array(x.array);
            let streams = [a, b].iter().all(|node| {
                product([node.elements(vars), node.terms(vars)]) / super::NEGLIGIBLE_RATIO
                    <= array.elements()
            });
            if x.array != y.array
                || array.role != Role::Input
                || array.elements() <= self.rules.l2
                || !streams
            {
                continue;
            }
            for (i, j) in a.axes.iter().flat_map(|i| b.axes.iter().map(move |j| (*i, *j))) {
                let stride = x.subscripts[0].stride(i).filter(|stride| *stride != 0);
                let fresh = pairs.iter().all(|(first, second)| *first != i && *second != j);
                if fresh
                    && stride.is_some()
                    && stride == y.subscripts[0].stride(j)
                    && vars.extent(i) == vars.extent(j)
                {
                    pairs.push((i, j));
                }
            }
        }
        pairs
    }
}

/// The free axis that moves a subscript furthest, and how far the rest of the subscript reaches.
fn selector(subscript: &Index, axes: &[Var], vars: &Vars) -> Option<(Var, Window)> {
    let moving = axes
        .iter()
        .filter_map(|axis| Some((*axis, subscript.stride(*axis).filter(|stride| *stride > 0)?)));
    let (axis, scale) =
        moving.max_by_key(|(axis, stride)| stride.saturating_mul(vars.extent(*axis)))?;
    let (low, high) = (subscript.clone() - Index::from(axis) * scale).range(vars);
    high.checked_sub(low).filter(|reach| *reach < i64::MAX / 4)?;
    Some((axis, Window { scale, low, high }))
}

/// A subscript without the `min` and `max` that hold it inside `0..extent`, as its window will be.
fn unclamped(subscript: &Index, extent: i64) -> Index {
    let [(atom, 1)] = subscript.terms() else { return subscript.clone() };
    let (a, b, end) = match atom {
        Atom::Min(a, b) => (a, b, extent - 1),
        Atom::Max(a, b) => (a, b, 0),
        _ => return subscript.clone(),
    };
    let [a, b] = [a, b].map(|side| Index::clone(side) + subscript.constant());
    match [&a, &b].map(|side| side.as_constant() == Some(end)) {
        [true, _] => unclamped(&b, extent),
        [_, true] => unclamped(&a, extent),
        _ => subscript.clone(),
    }
}
