//! A product of tiles, as instructions of a matrix unit.
//!
//! The sums of one product lie as the left fragments of another do, so a tile never leaves its registers.

use rhocast_algebra::{Index, Var};
use rhocast_onf::grid::matrix::{SIDE, elements};
use rhocast_onf::grid::{Access, Stmt};
use rhocast_onf::tiled::{Layout, lanes};

use super::Lowering;
use crate::gpu::tables::Control;

impl Lowering<'_> {
    pub(super) fn multiply(
        &mut self,
        sum: &Access,
        [left, right]: [&Access; 2],
        term: Var,
    ) -> Vec<Stmt> {
        let (Some(Layout::Matrix(unit)), &[row, column]) = (self.tile.layout, &lanes(sum)[..])
        else {
            unreachable!("the verifier knows a product's layout")
        };
        let ([row, column], dtype) =
            ([row, column].map(|var| self.lane(var).clone()), self.buffer(right).dtype);
        let ([down, half], [over, neighbour], [lefts, rights, _]) =
            (row.counters, column.counters, elements(&unit));
        let (steps, pairs) = (self.extent(term) / unit.depth, self.extent(over) / 2);
        let mut counter = |(name, count)| self.counter(name, count);
        let [step, pair, second] =
            [("terms", steps), ("pair", pairs), ("second", 2)].map(&mut counter);
        let [of_left, of_right] = [("element", lefts), ("element", rights)].map(counter);
        let (a, b) = (
            self.registers("left", dtype, &[down, of_left]),
            self.registers("right", dtype, &[second, of_right]),
        );
        let (a, b) = (self.moved(&a, of_left, 0), self.moved(&b, of_right, 0));
        let first_term = Index::from(step) * unit.depth;

        let matrix = self.tile.in_warp.div_floor(SIDE);
        let fill_left = if self.is_register(left) {
            let [tile, element] = self.lane(term).counters;
            let first = self.moved(&self.moved(&self.access(left), half, 0), element, 0);
            let from = self.moved(&first, tile, Index::from(step) * (unit.depth / unit.columns));
            Stmt::Move { to: a.clone(), from, count: lefts }
        } else {
            let (matrix, high) = (matrix.modulo(lefts / 2), unit.rows / SIDE);
            let side = row.first + Index::from(down) * unit.rows + matrix.modulo(high) * SIDE;
            let terms = matrix.div_floor(high) * SIDE + &first_term;
            self.load(&a, (left, term), [side, terms], lefts / 2)
        };
        // The right tiles are loaded in pairs.
        let (matrix, deep) = (matrix.modulo(rights), unit.depth / SIDE);
        let side =
            column.first + Index::from(pair) * (2 * unit.columns) + matrix.div_floor(deep) * SIDE;
        let place = [side, matrix.modulo(deep) * SIDE + first_term];
        let fill_right = self.load(&self.moved(&b, second, 0), (right, term), place, rights);

        let first = self.moved(&self.moved(&self.access(sum), half, 0), neighbour, 0);
        let sum = self.moved(&first, over, Index::from(pair) * 2 + second);
        let (lefts, rights) = (Stmt::Alloc(a.buffer), Stmt::Alloc(b.buffer));
        let products =
            self.unrolled(&[second, down], vec![Stmt::Mma { unit, sum, left: a, right: b }]);
        let columns = self.unrolled(&[pair], [vec![rights, fill_right], products].concat());
        self.unrolled(
            &[step],
            [vec![lefts], self.unrolled(&[down], vec![fill_left]), columns].concat(),
        )
    }

    /// Loads so many matrices of a panel. This thread names a row of the one at `side` and at `terms`.
    fn load(
        &self,
        to: &Access,
        (panel, term): (&Access, Var),
        [side, terms]: [Index; 2],
        count: i64,
    ) -> Stmt {
        let transposed = lanes(panel)[0] == term;
        let [row, column] = if transposed { [terms, side] } else { [side, terms] };
        let slot = &self.tile.slots[&panel.buffer];
        let from = self.in_panel(panel, true, slot, [row + self.tile.in_warp.modulo(SIDE), column]);
        Stmt::MatrixLoad { to: to.clone(), from, count, transposed }
    }
}
