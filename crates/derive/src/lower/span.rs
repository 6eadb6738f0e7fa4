//! The part of an axis that the enclosing loops have selected.

use std::collections::BTreeMap;

use rhocast_algebra::expr::Located;
use rhocast_algebra::index::Side;
use rhocast_algebra::region::MOST_ATOMS;
use rhocast_algebra::{Index, Var, Vars};

use crate::fuse::Window;
use crate::graph::{Graph, Node};
use crate::target::ceil_div;

/// `len` consecutive values of an axis, from `start`.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub start: Index,
    pub len: Index,
    /// Every value that `len` can have, ascending. Tails are therefore known when code is built.
    pub lengths: Vec<i64>,
    /// Whether `len` can have any value up to the last of `lengths`, as in a slice whose end moves.
    pub is_open: bool,
    /// The required region, if known: a half-open range, outside which pieces are skipped.
    pub required: Option<(Index, Index)>,
}

pub(crate) type Spans = BTreeMap<Var, Span>;

impl Span {
    /// Every value of `var`.
    pub fn whole(var: Var, vars: &Vars) -> Span {
        Span::fixed(vars[var].min.into(), vars.extent(var))
    }

    /// The values that a free axis of a graph has.
    pub fn of_axis(var: Var, graph: &Graph) -> Span {
        let whole = Span::whole(var, &graph.vars);
        let Some(length) = graph.lengths.get(&var) else { return whole };
        Span { len: length.clone().greater(0).simplify(&graph.vars), is_open: true, ..whole }
    }

    pub fn fixed(start: Index, len: i64) -> Span {
        Span { start, len: len.into(), lengths: vec![len], is_open: false, required: None }
    }

    pub fn longest(&self) -> i64 {
        self.lengths.last().copied().unwrap_or(1)
    }

    /// The most pieces of `size` that it has.
    pub fn most_pieces(&self, size: i64) -> i64 {
        ceil_div(self.longest(), size)
    }

    /// The half-open range of the pieces of `size` that are needed.
    pub fn pieces(&self, size: i64) -> (Index, Index) {
        match &self.required {
            None => (0.into(), self.len.div_ceil(size)),
            Some((low, high)) => (
                (low.clone() - &self.start).div_floor(size).greater(0),
                (high.clone() - &self.start).lesser(&self.len).div_ceil(size),
            ),
        }
    }

    /// The lengths below `size` that a last piece can have.
    pub fn tails(&self, size: i64) -> Vec<i64> {
        let mut tails: Vec<i64> =
            self.lengths.iter().map(|len| len % size).filter(|tail| *tail > 0).collect();
        tails.sort_unstable();
        tails.dedup();
        tails
    }

    /// The piece of `size` with this number.
    pub fn piece(&self, number: &Index, size: i64, vars: &Vars) -> Span {
        let mut lengths = self.tails(size);
        lengths.extend(Some(size).filter(|size| *size <= self.longest()));
        let done = number.clone() * size;
        let len = match lengths[..] {
            _ if self.is_open => (self.len.clone() - &done).lesser(size).greater(0).simplify(vars),
            [only] => only.into(),
            _ => (self.len.clone() - &done).lesser(size).simplify(vars),
        };
        Span {
            start: (self.start.clone() + done).simplify(vars),
            len,
            lengths,
            is_open: self.is_open,
            required: self.required.clone(),
        }
    }

    /// The span of an axis that has `count` values for each of this one's.
    pub fn times(&self, count: i64) -> Span {
        let lengths = self.lengths.iter().map(|len| len * count).collect();
        Span {
            start: self.start.clone() * count,
            len: self.len.clone() * count,
            lengths,
            is_open: self.is_open,
            required: None,
        }
    }

    /// The rows of an axis that this span requires. At an end they shift inward, to keep their count.
    pub fn window(&self, window: Window, extent: i64, vars: &Vars) -> Span {
        let len = window.rows(self.longest(), extent);
        let start =
            (self.start.clone() * window.scale + window.low).greater(0).lesser(extent - len);
        Span::fixed(start.simplify(vars), len)
    }

    /// The first and the last value that is needed.
    fn ends(&self) -> (Index, Index) {
        let (first, stop) = (self.start.clone(), self.start.clone() + &self.len);
        match &self.required {
            None => (first, stop - 1),
            Some((low, high)) => (first.greater(low), stop.lesser(high) - 1),
        }
    }

    /// Records that only `low..high` is used, unless that is all of it anyway.
    pub fn narrow(&mut self, low: Index, high: Index, vars: &Vars) {
        let (low, high) = (low.simplify(vars), high.simplify(vars));
        let covers = (self.start.clone() - &low).range(vars).0 >= 0
            && (high.clone() - &self.start - &self.len).range(vars).0 >= 0;
        self.required = (!covers).then_some((low, high));
    }
}

/// A bound on `index` over the terms of `node` whose axes are within `spans`.
pub(crate) fn extreme<R: Located>(
    index: &Index,
    side: Side,
    node: &Node<R>,
    spans: &Spans,
) -> Index {
    let mut bound = node.over_terms(index, side);
    for axis in &node.axes {
        let (first, last) = spans[axis].ends();
        bound = bound.bound(side, *axis, &first, &last);
    }
    bound
}

/// The span of `axis`, narrowed to where the conditions of `region` hold for some values of the other `axes`.
pub(crate) fn required(
    axis: Var,
    region: &[Index],
    (axes, spans): (&[Var], &Spans),
    vars: &Vars,
) -> Span {
    let mut span = spans[&axis].clone();
    let (mut low, mut high) = (Index::from(vars[axis].min), Index::from(vars[axis].max) + 1);
    for condition in region.iter().filter(|condition| condition.uses(axis)) {
        let most =
            axes.iter().filter(|other| **other != axis).fold(condition.clone(), |most, other| {
                let Span { start, len, .. } = &spans[other];
                most.bound(Side::High, *other, start, &(start.clone() + len - 1))
            });
        match most.simplify(vars).solve(axis).filter(|(_, bound)| bound.size() <= MOST_ATOMS) {
            Some((Side::Low, first)) => low = low.greater(first),
            Some((Side::High, last)) => high = high.lesser(last + 1),
            None => {}
        }
    }
    if region.iter().any(|condition| condition.uses(axis)) {
        span.narrow(low, high, vars);
    }
    span
}
