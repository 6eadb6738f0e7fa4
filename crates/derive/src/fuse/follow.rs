//! One pass for a fold along the rows of an array and a fold down its columns.
//!
//! The columns' fold has chunks of rows. It *follows* the stages that go by rows: after each of their
//! blocks, it takes those rows as its next terms, while they are still in the cache.

use std::collections::BTreeSet;

use rhocast_algebra::dnf::{Read, Role};
use rhocast_algebra::{Expr, Index, Var};

use super::{Fuser, Group, NEGLIGIBLE_RATIO};
use crate::graph::Node;
use crate::target::{Target, ceil_div};

/// Fewer rows in a block would load and store the columns' accumulators too often.
const LEAST_ROWS: i64 = 4;

/// The folds that follow a group.
#[derive(Clone, Debug)]
pub(crate) struct Followers {
    pub nodes: Vec<usize>,
    /// The carried axis whose rows are their terms.
    pub class: usize,
    /// The rows of a chunk, and those of a block, which divide them.
    pub chunk: i64,
    pub rows: i64,
}

/// The axis that counts a node's chunks, and that of the terms within one, if it is the fold of such chunks.
pub(crate) fn chunk_axes(node: &Node) -> Option<(Var, Var)> {
    let fold =
        node.fold.as_ref().filter(|fold| fold.order.strands == 1 && fold.order.runs.is_empty())?;
    let ([axis], [chunk, _, ..]) = (&fold.axes[..], &node.axes[..]) else { return None };
    (axis.start == 0.into() && node.value == Expr::Acc).then_some((*chunk, axis.var))
}

impl Fuser<'_> {
    pub(super) fn add_followers(&mut self, target: &Target) {
        for at in
            (0..self.graph.nodes.len()).filter(|at| chunk_axes(&self.graph.nodes[*at]).is_some())
        {
            let key = self.key_of[at];
            let arrays = self.graph.nodes[at].reads().into_iter().map(|read| read.array);
            let neighbours = arrays.flat_map(|array| {
                self.readers_of[&array].iter().copied().chain(self.graph.nodes.producer(array))
            });
            let leaders: BTreeSet<usize> =
                neighbours.map(|node| self.key_of[node]).filter(|other| *other != key).collect();
            let led = |leader: usize| {
                let (ends, group) = (BTreeSet::from([key, leader]), &self.groups[&leader]);
                let is_free = self.groups[&key].nodes == [at]
                    && self.groups[&key].followers.is_none()
                    && self.readers(key).all(|it| it != leader);
                let group = (0..group.carried.len())
                    .find_map(|class| self.followed(group, class, at, target));
                Some((
                    leader,
                    group.filter(|_| is_free && self.with_groups_between(&ends) == ends)?,
                ))
            };
            if let Some((leader, group)) = leaders.into_iter().find_map(led) {
                self.replace(&BTreeSet::from([key, leader]), leader, group);
            }
        }
    }

    /// The group with one more follower, if that reads a large array by the rows of a carried axis.
    fn followed(&self, group: &Group, class: usize, at: usize, target: &Target) -> Option<Group> {
        let (graph, vars, node) = (self.graph, &self.graph.vars, &self.graph.nodes[at]);
        let ((chunk, term), extent) = (chunk_axes(node)?, group.extents(graph)[class]);
        let (steps, place) = (vars.extent(term), Index::from(chunk) * vars.extent(term) + term);
        let stop = (Index::from(extent) - Index::from(chunk) * steps).lesser(steps).simplify(vars);
        let members = || {
            group.nodes.iter().map(|at| &graph.nodes[*at]).zip(group.carried[class].iter().copied())
        };
        let is_plain = |node: &Node| node.axes.iter().all(|axis| !graph.lengths.contains_key(axis));
        let suits = graph.is_temporary(node.out.array)
            && group.windows.is_empty()
            && group
                .followers
                .as_ref()
                .is_none_or(|known| (known.class, known.chunk) == (class, steps))
            && node.bounds().eq([&0.into(), &stop])
            && vars.extent(chunk) == ceil_div(extent, steps)
            && vars.extent(chunk) >= target.threads
            && members().all(|(member, _)| is_plain(member))
            && is_plain(node);
        suits.then_some(())?;

        let mut row = 0;
        for read in node.reads() {
            let of_row = |elements: i64| if elements > target.l2 { elements / extent } else { 0 };
            if let Some((source, axis)) =
                members().find(|(member, _)| member.out.array == read.array)
            {
                let d = source.axes.iter().position(|own| *own == axis)?;
                (graph.is_temporary(read.array) && read.subscripts[d] == place).then_some(())?;
                row += of_row(source.elements(vars));
                continue;
            }
            let stride = read
                .subscripts
                .first()
                .and_then(|offset| offset.stride(term))
                .filter(|it| *it >= target.line);
            let elements = graph.array(read.array).elements();
            let streams = |(member, axis): (&Node, Var)| {
                let is_alike = |other: &&Read| {
                    other.array == read.array && other.subscripts[0].stride(axis) == stride
                };
                member.reads().iter().any(is_alike)
                    && member.elements(vars).saturating_mul(member.terms(vars)) / NEGLIGIBLE_RATIO
                        <= elements
            };
            if graph.array(read.array).role == Role::Input
                && stride.is_some()
                && members().any(streams)
            {
                row += of_row(elements);
            }
        }
        // The follower's lanes must lie along its results, so that those can hold its accumulators.
        (row > 0 && vars.extent(*node.axes.last()?) >= target.lanes).then_some(())?;
        let wanted = (target.l2 / 4 / row).max(LEAST_ROWS);
        let rows = (1..=wanted.min(steps)).rfind(|rows| steps % rows == 0)?;
        (rows.saturating_mul(row) <= target.last / 4).then_some(())?;

        let (mut group, nodes) = (
            group.clone(),
            group.followers.iter().flat_map(|it| &it.nodes).copied().chain([at]).collect(),
        );
        let rows = group.followers.as_ref().map_or(rows, |known| known.rows.min(rows));
        group.followers = Some(Followers { nodes, class, chunk: steps, rows });
        let all: Vec<usize> = group.members().collect();
        group.private =
            group.nodes.iter().copied().filter(|at| self.is_private(*at, &all)).collect();
        Some(group)
    }
}
