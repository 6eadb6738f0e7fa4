//! A sum of products under relaxed numerics, as products of tiles.

use rhocast_algebra::dnf::{Fold, FoldAxis, Order};
use rhocast_algebra::order::length;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::tiled::{Access, Stmt};

use super::runs::Runs;
use super::writer::{Scope, Span, WARPS, Writer};
use crate::graph::with_acc;
use crate::grid::build::{power_above, power_below, read};
use crate::grid::matrix::sided_factors;
use crate::grid::runs::registers_per_sum;
use crate::grid::sides::{Sides, Tile, at_position, locals};
use crate::grid::work::Work;

/// The least side of a tile in a product.
pub const SIDE: i64 = 16;
/// The rows that a group of four warps multiplies at once on Hopper.
pub const GROUP_ROWS: i64 = 64;
/// The most results of a thread.
const MOST_SUMS: i64 = 64;
/// The bytes of a row of an operand that a block of terms has: a line of the caches.
const DEPTH_BYTES: i64 = 128;

/// What each block of terms of a product needs.
struct Product<'p> {
    sum: Access,
    runs: Runs,
    /// The rows, the terms and the columns.
    lanes: [Var; 3],
    /// The counters that lie along the rows, and along the columns.
    sides: [Vec<Var>; 2],
    dtype: DType,
    scope: &'p Scope,
}

impl Writer<'_> {
    pub fn product(&mut self, work: &Work) -> Option<Vec<Stmt>> {
        let (dtype, mut work) = (self.b.freedom.matrix?, work.clone());
        if dtype != self.b.compute {
            work.node.fold.as_mut()?.loosen(&self.b.vars);
        }
        let Fold { axes, order, .. } = work.node.fold.as_mut()?;
        let is_fixed =
            |axis: &FoldAxis| axis.start.terms().is_empty() && axis.stop.terms().is_empty();
        if order.runs.is_empty() && axes.iter().all(is_fixed) {
            axes.sort_by_key(|axis| length(axis, &self.b.vars).min(SIDE));
        }
        let (work, b) = (&work, &self.b);
        let fold = work.node.fold.as_ref()?;
        let (sides, (inner, outer)) = (Sides::of(b, work, fold), fold.axes.split_last()?);
        let [left, right] = sided_factors(fold, &Tile::whole(work, &sides))?;
        let moves = |axis: &FoldAxis, side: &[(Var, i64)]| {
            side.iter().any(|(var, _)| axis.depends_on(*var))
        };
        let ([rows, columns], terms) = (sides.extents(b), length(inner, &b.vars));
        let suits = if dtype == b.compute { b.is_product(work) } else { rows.min(columns) > 1 }
            && rows.max(columns) >= SIDE
            && terms >= SIDE / 2
            && !(moves(inner, &sides.rows) && moves(inner, &sides.columns))
            && outer.iter().all(|axis| !moves(axis, &sides.rows) && !moves(axis, &sides.columns));
        suits.then_some(())?;

        let most = self.threads_for(2 * WARPS).min(2 * WARPS * 32) * MOST_SUMS
            / power_below(registers_per_sum(fold) - 1);
        let sides = self.grown(sides.at_least(b, SIDE), [GROUP_ROWS * GROUP_ROWS, most]);
        let ([rows, columns], mut depth) =
            (sides.sizes(), (DEPTH_BYTES / dtype.bytes()).min(power_above(terms)));
        while (rows + columns) * depth * dtype.bytes() > b.shape.block_shared / 2 {
            depth /= 2;
        }
        let depth = depth.max(SIDE);
        let decision = format!("a tile has {}, in {dtype}; {depth} terms at a time", sides.show(b));
        let because = "numerics are relaxed; vector.registers bounds the tile, and a larger one would leave cores idle";
        self.b.reasons.add(&work.name, "matrix", decision, because);
        self.warps((sides.area() / (self.b.shape.lanes * MOST_SUMS)).clamp(WARPS, 2 * WARPS));
        if dtype != self.b.compute {
            self.share_core(sides.area() * registers_per_sum(fold));
        }

        Some(self.each_step(sides.tiles(&self.b), i64::MAX, |w, step| {
            let (mut body, pieces) = w.named(|b, lets| sides.pieces(b, lets, &step));
            let (own, pieces) = ([1, 2].map(|side| locals(&w.b, &pieces[side])), pieces.concat());
            let Work { name, node, valid } = work.within(&pieces, &w.b.vars);
            let lanes = [("row", rows), ("term", depth), ("column", columns)]
                .map(|(name, size)| w.b.counter(name, size));
            let [row, _, column] = lanes;
            let place = [(&own[0], row), (&own[1], column)]
                .map(|(side, lane)| at_position(&w.b, side, &lane.into()));
            let scope = Scope {
                lanes: vec![row, column],
                place: place.concat(),
                ..Scope::of(own.concat(), &valid)
            };
            let sum = w.filled(&mut body, format!("{name}_acc"), &scope.lanes, 0.0);
            let in_piece =
                |var| pieces.iter().find(|piece| piece.axis == var).map(|piece| piece.value());
            let operands = [left, right].map(|factor| factor.substitute(&in_piece, &w.b.vars));
            let Some(fold) = &node.fold else { return body };
            let runs = Runs::new(w, &mut body, fold, &sum);
            let product = Product { sum, runs, lanes, sides: own, dtype, scope: &scope };
            body.extend(w.multiply(&fold.axes, &operands, &product));
            let total = &product.runs.total;
            // A product of tiles masks by factors of zero, which make a NaN of a masked infinity.
            if fold.axes.last().is_some_and(|axis| w.span(axis, true, &scope).is_ragged) {
                let (mut again, order) = (Vec::new(), Order { strands: 1, ..fold.order.clone() });
                let plain = w.fold(&mut again, &name, &Fold { order, ..fold.clone() }, 1, &scope);
                w.set(&mut again, total, &read(&plain), &scope);
                body.push(Stmt::IfNan { tile: total.clone(), body: again });
            }
            let value = with_acc(&node.value, &read(total));
            w.store(&mut body, &node.out, &value, &scope);
            body
        }))
    }

    fn multiply(
        &mut self,
        axes: &[FoldAxis],
        operands: &[Expr<Access>; 2],
        product: &Product,
    ) -> Vec<Stmt> {
        product.runs.each(self, axes, product.scope, |w, axes| match axes {
            [] => Vec::new(),
            [axis] => w.multiply_along(axis, operands, product),
            [axis, inner @ ..] => {
                w.serial(w.b.name(axis.var), (axis.start.clone(), axis.stop.clone()), |w, at| {
                    let operands = operands.each_ref().map(|factor| w.b.put(factor, axis.var, &at));
                    w.multiply(&FoldAxis::all_with(inner, axis.var, &at), &operands, product)
                })
            }
        })
    }

    /// The products of tiles along the innermost axis.
    fn multiply_along(
        &mut self,
        axis: &FoldAxis,
        operands: &[Expr<Access>; 2],
        product: &Product,
    ) -> Vec<Stmt> {
        let Product { lanes: [row, term, column], scope, dtype, .. } = *product;
        self.blocks_of_terms(axis, term, scope, |w, terms| {
            let mut body = Vec::new();
            let sides = [(0, "left", [row, term]), (1, "right", [term, column])];
            let [left, right] = sides.map(|(side, name, lanes)| {
                let is_own = product.sides[side].iter().any(|var| axis.depends_on(*var));
                let value = w.b.put(&operands[side], axis.var, &terms.at);
                w.factor(
                    &mut body,
                    (name, dtype),
                    value,
                    (terms, is_own),
                    &scope.with_lanes(&lanes),
                )
            });
            body.push(Stmt::Dot { sum: product.sum.clone(), left, right });
            body
        })
    }

    /// Runs `body` on each block of terms: first on those that all elements have whole.
    pub fn blocks_of_terms(
        &mut self,
        axis: &FoldAxis,
        lane: Var,
        scope: &Scope,
        body: impl Fn(&mut Self, &Terms) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let Span { origin, steps, sure, is_ragged } = self.span(axis, true, scope);
        let (name, size) = (format!("{}_block", self.b.name(axis.var)), self.b.extent(lane));
        let mut all = self.serial(&name, (0.into(), sure.div_floor(size)), |w, block| {
            let at = origin.clone() + block * size + lane;
            body(w, &Terms { at, own: Vec::new(), some: Vec::new(), is_ragged: false })
        });
        all.extend(self.serial(name, (sure.div_floor(size), steps.div_ceil(size)), |w, block| {
            let step = block * size + lane;
            let at = origin.clone() + &step;
            body(
                w,
                &Terms {
                    own: axis.within(&at).into(),
                    some: vec![steps - step - 1],
                    at,
                    is_ragged,
                },
            )
        }));
        all
    }

    /// A factor of a block: 0 at terms that no element has, or with `is_own` that its own lacks.
    pub fn factor(
        &mut self,
        body: &mut Vec<Stmt>,
        tile: (&str, DType),
        value: Expr<Access>,
        (terms, is_own): (&Terms, bool),
        scope: &Scope,
    ) -> Access {
        let all = if is_own { &terms.own } else { &terms.some };
        let scope = Scope { is_loose: terms.is_ragged && !is_own, ..scope.clone() };
        self.tile(body, tile, &Expr::guard(all.clone(), value, Expr::Const(0.0)), &scope)
    }
}

/// A block of terms.
pub struct Terms {
    /// The value of the fold's axis.
    pub at: Index,
    /// That an element has the term, and that some element of the tile has it.
    pub own: Vec<Index>,
    some: Vec<Index>,
    is_ragged: bool,
}
