//! The two sides of a tile: which free axes are its rows and its columns, and how much of each it has.

use rhocast_algebra::dnf::Fold;
use rhocast_algebra::index::{gcd, product, unravel};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};

use super::build::Builder;
use super::work::{Piece, Work};
use crate::target::ceil_div;

/// Concurrent tiles lie in a band of this many rows of tiles, to share operands in the last cache.
const BAND: i64 = 8;
/// An axis along which an array lies gets this many elements before any other axis grows.
const RUN: i64 = 8;

/// Free axes, each with the values of it that a tile has, the fastest last.
pub type Side = Vec<(Var, i64)>;

/// One operand varies only along the rows of a tile, and another only along its columns.
#[derive(Clone)]
pub struct Sides {
    pub rows: Side,
    pub columns: Side,
    /// The axes that move both operands, or neither.
    batch: Side,
    /// The axes along which some array lies.
    contiguous: Vec<Var>,
}

/// The part of a stage that a block has, and the counters of its rows and its columns.
pub struct Tile {
    pub part: Work,
    pub rows: Vec<Var>,
    pub columns: Vec<Var>,
    pieces: Vec<Piece>,
}

pub fn size(side: &[(Var, i64)]) -> i64 {
    product(side.iter().map(|(_, size)| *size))
}

impl Sides {
    /// A tile of one result. If no two operands reuse each other's elements, all axes are rows.
    pub fn of(b: &Builder, work: &Work, fold: &Fold<Access>) -> Sides {
        let (node, folded) = (&work.node, work.node.fold_axes());
        let all = [&node.axes[..], &folded].concat();
        let used = |from: &Access| -> Vec<Var> {
            all.iter().copied().filter(|v| from.offset.uses(*v)).collect()
        };
        let mut reads = fold.step.reads();
        reads.retain(|from| folded.iter().any(|var| from.offset.uses(*var)));
        reads.sort_by_key(|from| -b.count(&used(from)));
        let only = |one: &Access, other: &Access| -> Vec<Var> {
            node.axes
                .iter()
                .copied()
                .filter(|v| one.offset.uses(*v) && !other.offset.uses(*v))
                .collect()
        };
        let pairs = reads.iter().flat_map(|x| reads.iter().map(move |y| [only(x, y), only(y, x)]));
        let pair = pairs.rev().max_by_key(|sides| sides.iter().map(|side| b.count(side)).min());
        let pair = pair.filter(|sides| sides.iter().all(|side| !side.is_empty()));
        let [mut rows, mut columns] = pair.unwrap_or([node.axes.clone(), Vec::new()]);
        let written = b.contiguous_axis(&node.out, &node.axes);
        if written.is_some_and(|axis| rows.contains(&axis)) && !columns.is_empty() {
            std::mem::swap(&mut rows, &mut columns);
        }
        let contiguous: Vec<Var> =
            reads.iter().filter_map(|from| b.contiguous_axis(from, &all)).chain(written).collect();
        let batch = node.axes.iter().filter(|v| !rows.contains(v) && !columns.contains(v));
        let batch = batch.map(|axis| (*axis, 1)).collect();
        let [rows, columns] = [rows, columns].map(|mut side| {
            side.sort_by_key(|axis| {
                contiguous.iter().position(|v| v == axis).map(std::cmp::Reverse)
            });
            side.into_iter().map(|axis| (axis, 1)).collect()
        });
        Sides { rows, columns, batch, contiguous }
    }

    /// A tile of one result that has only rows, the fastest last.
    pub fn of_rows(rows: &[Var], batch: &[Var]) -> Sides {
        let [rows, batch] = [rows, batch].map(|axes| axes.iter().map(|axis| (*axis, 1)).collect());
        Sides { rows, columns: Vec::new(), batch, contiguous: Vec::new() }
    }

    /// All the rows and all the columns that there are.
    pub fn extents(&self, b: &Builder) -> [i64; 2] {
        [&self.rows, &self.columns]
            .map(|side| product(side.iter().map(|(axis, _)| b.extent(*axis))))
    }

    pub fn sizes(&self) -> [i64; 2] {
        [size(&self.rows), size(&self.columns)]
    }

    pub fn area(&self) -> i64 {
        product(self.sizes())
    }

    pub fn tiles(&self, b: &Builder) -> i64 {
        product(
            [&self.batch, &self.rows, &self.columns].iter().flat_map(|side| b.piece_counts(side)),
        )
    }

    /// Whether some array lies along one of the rows.
    pub fn lies_along_rows(&self) -> bool {
        self.rows.iter().any(|(axis, _)| self.contiguous.first() == Some(axis))
    }

    /// The tile of twice the area, unless it holds all the results. The shorter side grows.
    pub fn doubled(&self, b: &Builder) -> Option<Sides> {
        let [rows, columns] = self.sizes();
        [rows < columns, rows >= columns].into_iter().find_map(|in_rows| self.longer(b, in_rows))
    }

    /// Doubles the axis of a side that then wastes the least at its edge.
    fn longer(&self, b: &Builder, in_rows: bool) -> Option<Sides> {
        let mut sides = self.clone();
        let side = if in_rows { &mut sides.rows } else { &mut sides.columns };
        let short = side.iter_mut().filter(|(axis, size)| *size < b.extent(*axis));
        let (_, size) = short.max_by_key(|(axis, size)| {
            let covered = |size: i64| ceil_div(b.extent(*axis), size) * size;
            // In sixteenths, since a little waste matters less than long runs do.
            let waste =
                16 * i128::from(covered(2 * size) - covered(*size)) / i128::from(covered(*size));
            (self.contiguous.contains(axis) && *size < RUN, -waste)
        })?;
        *size *= 2;
        Some(sides)
    }

    /// The same with at least so many rows and columns on each side that has an axis.
    pub fn at_least(mut self, b: &Builder, wanted: i64) -> Sides {
        for in_rows in [true, false] {
            while self.sizes()[usize::from(!in_rows)] < wanted {
                if let Some(longer) = self.longer(b, in_rows) {
                    self = longer;
                    continue;
                }
                let side = if in_rows { &mut self.rows } else { &mut self.columns };
                let Some((_, size)) = side.first_mut() else { break };
                *size *= 2;
            }
        }
        self
    }

    /// The pieces of the tile with this number: those of the batch, of the rows and of the columns.
    pub fn pieces(&self, b: &mut Builder, body: &mut Vec<Stmt>, number: &Index) -> [Vec<Piece>; 3] {
        let sides = [&self.batch, &self.rows, &self.columns];
        let [batch, rows, columns] = sides.map(|side| product(b.piece_counts(side)));
        let band = if columns > 1 { gcd(rows, BAND) } else { 1 };
        let at = unravel(number, &[batch, rows / band, columns, band]);
        let numbers = [at[0].clone(), at[1].clone() * band + &at[3], at[2].clone()];
        [0, 1, 2].map(|side| b.pieces(body, sides[side], &numbers[side]))
    }

    /// Runs `body` on each tile of `work`, with a block to each.
    pub fn each_tile(
        &self,
        b: &mut Builder,
        work: &Work,
        body: impl FnOnce(&mut Builder, &Tile) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (tiles, nested) = (self.tiles(b), b.is_in_block());
        b.each_step(tiles, |b, number| {
            let mut all = Vec::new();
            let pieces = self.pieces(b, &mut all, &number);
            let [_, rows, columns] = pieces.each_ref().map(|side| locals(b, side));
            let pieces = pieces.concat();
            let tile = Tile { part: work.within(&pieces, &b.vars), rows, columns, pieces };
            all.extend(body(b, &tile));
            all.extend(b.barrier_if_more(nested, tiles));
            all
        })
    }

    /// For people: such as `64 of i by 128 of j`.
    pub fn show(&self, b: &Builder) -> String {
        let show = |side: &Side| {
            let axes = side.iter().filter(|(_, size)| *size > 1);
            let axes: Vec<_> =
                axes.map(|(axis, size)| format!("{size} of {}", b.name(*axis))).collect();
            if axes.is_empty() { "1".into() } else { axes.join(" × ") }
        };
        format!("{} by {}", show(&self.rows), show(&self.columns))
    }
}

/// The counters of the pieces that have more than one value.
pub fn locals(b: &Builder, pieces: &[Piece]) -> Vec<Var> {
    pieces.iter().map(|piece| piece.local).filter(|local| b.extent(*local) > 1).collect()
}

/// The value of each counter of a side at this position along it.
pub fn at_position(b: &Builder, side: &[Var], position: &Index) -> Vec<(Var, Index)> {
    let values = unravel(position, &b.vars.extents(side));
    side.iter().copied().zip(values.iter().map(|at| at.simplify(&b.vars))).collect()
}

impl Tile {
    /// All of a stage as one tile.
    pub fn whole(work: &Work, sides: &Sides) -> Tile {
        let [rows, columns] =
            [&sides.rows, &sides.columns].map(|side| side.iter().map(|(axis, _)| *axis).collect());
        Tile { part: work.clone(), rows, columns, pieces: Vec::new() }
    }

    /// An expression of the whole stage, in the tile's counters.
    pub fn own(&self, b: &Builder, expr: &Expr<Access>) -> Expr<Access> {
        expr.substitute(
            &|var| self.pieces.iter().find(|piece| piece.axis == var).map(Piece::value),
            &b.vars,
        )
    }

    pub fn locals(&self) -> Vec<Var> {
        [&self.rows[..], &self.columns].concat()
    }

    /// The conditions for existence that concern only these counters.
    pub fn valid_along(&self, axes: &[Var]) -> Vec<Index> {
        let others: Vec<Var> = self.locals().into_iter().filter(|v| !axes.contains(v)).collect();
        self.part.valid.iter().filter(|c| others.iter().all(|v| !c.uses(*v))).cloned().collect()
    }

    /// The values of all counters at this row and this column.
    pub fn at(&self, b: &Builder, row: &Index, column: &Index) -> Vec<(Var, Index)> {
        [at_position(b, &self.rows, row), at_position(b, &self.columns, column)].concat()
    }
}
