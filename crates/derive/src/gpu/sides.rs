//! The two sides of a tile: which free axes are its rows and its columns, and how much of each it has.

use rhocast_algebra::dnf::{Fold, FoldOp};
use rhocast_algebra::expr::{Binary, Located};
use rhocast_algebra::index::{gcd, product, unravel};
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_onf::tiled::{Access, Stmt};

use super::build::Builder;
use super::tables::Control;
use super::work::{Work, moves};
use crate::graph::Node;
use crate::target::ceil_div;

/// Concurrent tiles lie in a band of this many rows of tiles, to share operands in the last cache.
const BAND: i64 = 8;
/// An axis along which an array lies gets this many elements before any other axis grows.
const RUN: i64 = 8;
/// A fold is a product if each element of both operands is read this often.
pub const LEAST_REUSE: i64 = 4;

/// Free axes, each with the values of it that a tile has, the fastest last.
pub type Side = Vec<(Var, i64)>;

/// One operand varies only along the rows of a tile, and another only along its columns.
#[derive(Clone)]
pub struct Sides {
    /// The axes that move both operands or neither, the rows, and the columns.
    axes: [Side; 3],
    /// The axes along which some array lies.
    contiguous: Vec<Var>,
}

/// The part of a stage that a block has, along two lanes.
pub struct Tile {
    pub part: Work,
    pub lanes: [Var; 2],
    /// What stands for each free axis.
    pub place: Vec<(Var, Index)>,
}

/// The free axes that move only one of two operands of a fold, and those that move only the other. Of all
/// its pairs of operands, these are reused the most.
pub fn reusing<R: Located>(node: &Node<R>, vars: &Vars) -> [Vec<Var>; 2] {
    let (all, folded, count) =
        (node.all_axes(), node.fold_axes(), |axes: &Vec<Var>| product(vars.extents(axes)));
    let mut reads = node.inner().reads();
    reads.retain(|from| moves(*from, &folded));
    reads.sort_by_key(|from| {
        -count(&all.iter().copied().filter(|axis| moves(*from, &[*axis])).collect())
    });
    let only = |one: &R, other: &R| -> Vec<Var> {
        let is_own = |axis: &Var| moves(one, &[*axis]) && !moves(other, &[*axis]);
        node.axes.iter().copied().filter(is_own).collect()
    };
    let pairs = reads.iter().flat_map(|x| reads.iter().map(move |y| [only(x, y), only(y, x)]));
    let pair = pairs.rev().max_by_key(|sides| sides.iter().map(count).min());
    pair.filter(|sides| sides.iter().all(|side| !side.is_empty()))
        .unwrap_or([node.axes.clone(), Vec::new()])
}

/// The terms of a sum whose order is free, taken apart.
pub struct Factors<R> {
    /// The product of the first side's factors, and that of the second's, if they have any.
    pub sides: [Option<Expr<R>>; 2],
    /// What the factors that are the same for all terms make of the accumulator.
    pub scale: Expr<R>,
}

impl<R: Located> Factors<R> {
    /// Those of a sum of at least two factors, of which `is_second` picks the second side's.
    pub fn of(fold: &Fold<R>, is_second: impl Fn(&Expr<R>) -> bool) -> Option<Factors<R>> {
        (fold.op == FoldOp::Sum && !fold.order.is_pinned()).then_some(())?;
        let (mut pending, mut count) = (vec![(Binary::Mul, fold.term())], 0);
        let mut it = Factors { sides: [None, None], scale: Expr::Acc };
        while let Some((op, factor)) = pending.pop() {
            match factor {
                _ if fold.axes.iter().all(|axis| !factor.uses(axis.var)) => {
                    it.scale = Expr::binary(op, it.scale, factor)
                }
                Expr::Binary(inner @ (Binary::Mul | Binary::Div), x) if op == Binary::Mul => {
                    pending.extend([op, inner].into_iter().zip(*x).rev());
                }
                _ => {
                    let side = &mut it.sides[usize::from(is_second(&factor))];
                    *side = Some(match side.take() {
                        None if op == Binary::Mul => factor,
                        known => Expr::binary(op, known.unwrap_or(Expr::Const(1.0)), factor),
                    });
                    count += 1;
                }
            }
        }
        (count > 1).then_some(it)
    }
}

/// The test of whether an expression varies along one of these axes.
pub fn along<R: Located>(axes: &[Var]) -> impl Fn(&Expr<R>) -> bool {
    |expr| axes.iter().any(|axis| expr.uses(*axis))
}

fn size(side: &[(Var, i64)]) -> i64 {
    product(side.iter().map(|(_, size)| *size))
}

impl Sides {
    /// A tile of one result. If no two operands reuse each other's elements, all axes are rows.
    pub fn of(b: &Builder, Work { node, .. }: &Work) -> Sides {
        let ([mut rows, mut columns], all) = (reusing(node, &b.vars), node.all_axes());
        let written = b.contiguous_axis(&node.out, &node.axes);
        if written.is_some_and(|axis| rows.contains(&axis)) && !columns.is_empty() {
            std::mem::swap(&mut rows, &mut columns);
        }
        let mut reads = node.inner().reads();
        reads.retain(|from| moves(*from, &node.fold_axes()));
        reads.sort_by_key(|from| {
            -b.count(&Vec::from_iter(all.iter().copied().filter(|it| from.offset.uses(*it))))
        });
        let contiguous: Vec<Var> =
            reads.iter().filter_map(|from| b.contiguous_axis(from, &all)).chain(written).collect();
        for side in [&mut rows, &mut columns] {
            side.sort_by_key(|axis| {
                contiguous.iter().position(|v| v == axis).map(std::cmp::Reverse)
            });
        }
        Sides { contiguous, ..Sides::new(&node.axes, &rows, &columns) }
    }

    /// A tile of one result, where these are all the axes, the rows and the columns.
    pub fn new(all: &[Var], rows: &[Var], columns: &[Var]) -> Sides {
        let batch: Vec<Var> =
            all.iter().copied().filter(|it| !rows.contains(it) && !columns.contains(it)).collect();
        let axes =
            [&batch[..], rows, columns].map(|side| side.iter().map(|axis| (*axis, 1)).collect());
        Sides { axes, contiguous: Vec::new() }
    }

    /// The same with so many values of the last axis of the rows.
    pub fn with_last_rows(mut self, size: i64) -> Sides {
        self.axes[1].last_mut().into_iter().for_each(|last| last.1 = size);
        self
    }

    /// The axes of the rows and of the columns.
    pub fn vars(&self) -> [Vec<Var>; 2] {
        [1, 2].map(|side| self.axes[side].iter().map(|(axis, _)| *axis).collect())
    }

    /// All the rows and all the columns that there are.
    pub fn extents(&self, b: &Builder) -> [i64; 2] {
        self.vars().map(|side| b.count(&side))
    }

    pub fn sizes(&self) -> [i64; 2] {
        [1, 2].map(|side| size(&self.axes[side]))
    }

    pub fn area(&self) -> i64 {
        product(self.sizes())
    }

    pub fn tiles(&self, b: &Builder) -> i64 {
        product(self.axes.iter().flat_map(|side| b.piece_counts(side)))
    }

    /// Whether some array lies along one of the rows.
    pub fn lies_along_rows(&self) -> bool {
        self.axes[1].iter().any(|(axis, _)| self.contiguous.first() == Some(axis))
    }

    /// The largest tile of at most `most` results that `fits`, and beyond `least` only while every core has
    /// one. The shorter side doubles each time.
    pub fn grown(
        mut self,
        b: &Builder,
        [least, most]: [i64; 2],
        fits: impl Fn(&Sides) -> bool,
    ) -> Sides {
        let doubled = |sides: &Sides| {
            let shorter = usize::from(sides.sizes()[0] >= sides.sizes()[1]);
            [shorter, 1 - shorter].into_iter().find_map(|side| sides.longer(b, side)).filter(&fits)
        };
        let suits = |it: &Sides| {
            it.area() <= most && (it.area() <= least || it.tiles(b) >= b.available_blocks())
        };
        let all = std::iter::successors(Some(self.clone()), |sides| doubled(sides).filter(suits));
        let area = b.scaled(all.last().map_or(1, |sides| sides.area()));
        while let Some(larger) = doubled(&self).filter(|larger| larger.area() <= area) {
            self = larger;
        }
        self
    }

    /// Doubles the axis of the rows, or of the columns, that then wastes the least at its edge.
    fn longer(&self, b: &Builder, side: usize) -> Option<Sides> {
        let mut sides = self.clone();
        let short = sides.axes[side + 1].iter_mut().filter(|(axis, size)| *size < b.extent(*axis));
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

    /// The same with at least so many rows and columns, on each side that has an axis.
    pub fn at_least(mut self, b: &Builder, wanted: [i64; 2]) -> Sides {
        for side in [0, 1] {
            while self.sizes()[side] < wanted[side] && !self.axes[side + 1].is_empty() {
                match self.longer(b, side) {
                    Some(longer) => self = longer,
                    None => self.axes[side + 1][0].1 *= 2,
                }
            }
        }
        self
    }

    /// Runs `body` on each tile of `work` that is needed, with a block to each. The lanes have these `sizes`.
    /// Under a causal mask the last rows have the most terms, so where terms differ those start first.
    pub fn each_tile(
        &self,
        b: &mut Builder,
        (work, sizes): (&Work, [i64; 2]),
        body: impl FnOnce(&mut Builder, &Tile) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (tiles, nested) = (self.tiles(b), b.is_in_block());
        let stops = work.node.fold.iter().flat_map(|fold| &fold.axes).map(|axis| &axis.stop);
        let grows = stops.flat_map(Index::vars).any(|var| self.vars()[0].contains(&var));
        b.each_step(tiles, |b, number| {
            let [batch, rows, columns] =
                self.axes.each_ref().map(|side| product(b.piece_counts(side)));
            let (band, mut all) = (if columns > 1 { gcd(rows, BAND) } else { 1 }, Vec::new());
            let at = unravel(
                &if grows { -number + (tiles - 1) } else { number },
                &[batch, rows / band, columns, band],
            );
            let numbers = [at[0].clone(), at[1].clone() * band + &at[3], at[2].clone()];
            let lanes = [b.counter("row", sizes[0]), b.counter("column", sizes[1])];
            let (mut work, mut place) = (work.clone(), Vec::new());
            for ((side, number), lane) in
                self.axes.iter().zip(&numbers).zip([0.into(), lanes[0].into(), lanes[1].into()])
            {
                let within = unravel(&lane, &Vec::from_iter(side.iter().map(|(_, size)| *size)));
                for (piece, within) in b.pieces(&mut all, side, number).into_iter().zip(within) {
                    work.valid.push(-Index::from(piece.axis) + b.vars[piece.axis].max);
                    place.push((piece.axis, (piece.origin + within).simplify(&b.vars)));
                }
                work.valid.push(-lane + (size(side) - 1));
            }
            let mut part = work.with(&place, &b.vars);
            part.valid.retain(|condition| condition.range(&b.vars).0 < 0);
            let wanted = part.is_wanted(&lanes, &b.vars);
            let mut own = body(b, &Tile { part, lanes, place });
            own.extend(b.barrier_if_more(nested, tiles));
            all.extend(b.when(&wanted, own));
            all
        })
    }

    /// For people: such as `64 of i by 128 of j`.
    pub fn show(&self, b: &Builder) -> String {
        format!("{} by {}", b.show(&self.axes[1]), b.show(&self.axes[2]))
    }
}

impl Tile {
    /// An expression of the whole stage, along the tile's lanes.
    pub fn own(&self, b: &Builder, expr: &Expr<Access>) -> Expr<Access> {
        expr.substitute(&rhocast_algebra::index::by_pairs(&self.place), &b.vars)
    }

    /// The conditions for existence that concern no lane but this one.
    pub fn valid_along(&self, lane: Var) -> Vec<Index> {
        let is_own =
            |it: &&Index| self.lanes.iter().all(|other| *other == lane || !it.uses(*other));
        self.part.valid.iter().filter(is_own).cloned().collect()
    }
}

impl Builder<'_> {
    /// Whether two operands of a fold each serve several results that the other varies along.
    pub fn is_product(&self, work: &Work) -> bool {
        reusing(&work.node, &self.vars).iter().all(|side| self.count(side) >= LEAST_REUSE)
    }

    /// For people: such as `2 of h × 64 of i`.
    pub fn show(&self, side: &[(Var, i64)]) -> String {
        let several = side.iter().filter(|(_, size)| *size > 1);
        let axes: Vec<_> =
            several.map(|(axis, size)| format!("{size} of {}", self.name(*axis))).collect();
        if axes.is_empty() { "1".into() } else { axes.join(" × ") }
    }
}
