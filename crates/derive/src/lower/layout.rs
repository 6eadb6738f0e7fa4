//! γ for scratch buffers: where each element of a block lies.

use rhocast_algebra::{Index, Var};

use super::span::Spans;
use crate::plan::{Tile, vector_width};
use crate::target::{Target, round_up};

/// Rows of this many lines or more are padded to an odd number, so that a column uses all sets.
const ODD_FROM_LINES: i64 = 8;

/// An offset in terms of some axes, and the elements that a buffer needs for it.
pub(crate) struct Layout {
    pub offset: Index,
    pub len: i64,
}

impl Layout {
    /// Row-major over `axes`, within their spans. With `padded`, rows are whole vectors.
    pub fn dense(axes: &[Var], spans: &Spans, padded: bool, target: &Target) -> Layout {
        let mut layout = Layout { offset: 0.into(), len: 1 };
        for (depth, axis) in axes.iter().rev().enumerate() {
            let mut extent = spans[axis].longest();
            if depth == 0 && padded {
                extent = round_up(extent, vector_width(extent, target.lanes));
            }
            layout.wrap(Index::from(*axis) - &spans[axis].start, extent, Some(target));
        }
        layout
    }

    /// One panel after another, each with what a tile reads for the whole fold: `along` innermost,
    /// then the tile's other axes, then `folded`, and outermost the tiles of `free`.
    pub fn panels(
        free: &[Var],
        folded: &[Var],
        along: Var,
        tile: &Tile,
        spans: &Spans,
        target: &Target,
    ) -> Layout {
        let within = |axis: &Var| Index::from(*axis) - &spans[axis].start;
        let mut layout = Layout { offset: 0.into(), len: 1 };
        let count = tile.count(along);
        layout.wrap(
            within(&along).modulo(count),
            round_up(count, vector_width(count, target.lanes)),
            None,
        );
        for axis in free.iter().rev().filter(|axis| **axis != along) {
            layout.wrap(within(axis).modulo(tile.count(*axis)), tile.count(*axis), None);
        }
        for axis in folded.iter().rev() {
            layout.wrap(within(axis), spans[axis].longest(), None);
        }
        for axis in free.iter().rev() {
            let count = tile.count(*axis);
            layout.wrap(
                within(axis).div_floor(count),
                spans[axis].most_pieces(count),
                Some(target),
            );
        }
        layout
    }

    /// Adds an outer dimension. With a target, its stride is padded to avoid set conflicts.
    fn wrap(&mut self, position: Index, extent: i64, padding: Option<&Target>) {
        if extent == 1 {
            return;
        }
        if let Some(line) = padding.map(|target| target.line.max(target.lanes))
            && self.len >= ODD_FROM_LINES * line
            && self.len % (2 * line) == 0
        {
            self.len = self.len.saturating_add(line);
        }
        self.offset = self.offset.clone() + position * self.len;
        self.len = self.len.saturating_mul(extent);
    }
}
