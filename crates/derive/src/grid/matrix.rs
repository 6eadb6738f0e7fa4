//! A sum of products on the matrix unit. Each warp has a grid of the unit's tiles in its registers.

use rhocast_algebra::dnf::{Fold, FoldOp};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::grid::matrix::{self, COLUMNS, DEPTH, LANES, LEFT, RIGHT, ROWS, SIDE};
use rhocast_onf::grid::{Access, Stmt};

use super::build::{Builder, power_above, power_below, read, store};
use super::elementwise::WRITTEN_OPERATIONS;
use super::occupancy::{shared_for, values_for};
use super::panel::{HELD_ELEMENTS, Operand, Panel, Terms, inner_terms, panel_size};
use super::runs::{Runs, registers_per_sum};
use super::sides::{Sides, Tile};
use super::tile::TILE_THREADS;
use super::work::Work;
use crate::graph::with_acc;
use crate::target::{ceil_div, operations};

/// The most accumulators of a thread: a warp's tile of 64 by 64.
const MOST_SUMS: i64 = 128;
/// A tile shrinks to give every core one, but not below so many results.
const SMALLEST_TILE: i64 = 32 * 32;
/// The terms of a block. A row of a panel then spans all the banks.
const BLOCK_TERMS: i64 = 64;
/// The most blocks of terms in shared memory at once.
const MOST_STAGES: i64 = 4;

/// The accumulators of a warp: so many tiles down and over, each of two halves of two neighbours.
#[derive(Clone)]
pub struct Sums {
    pub at: Access,
    pub down: Var,
    pub over: Var,
    pub half: Var,
    pub lane: Var,
}

impl Sums {
    /// Those of so many rows and columns.
    pub fn new(b: &mut Builder, name: &str, [rows, columns]: [i64; 2]) -> Sums {
        let [down, half] = [b.counter("down", rows / ROWS), b.counter("half", ROWS / SIDE)];
        Sums::beside(b, name, [down, half], columns)
    }

    /// Those of the rows with these counters, and of so many columns.
    pub fn beside(b: &mut Builder, name: &str, [down, half]: [Var; 2], columns: i64) -> Sums {
        let (over, lane) = (b.counter("over", columns / COLUMNS), b.counter("lane", 2));
        Sums {
            at: b.registers(format!("{name}_acc"), &[down, over, half, lane]),
            down,
            over,
            half,
            lane,
        }
    }

    pub fn counters(&self) -> [Var; 4] {
        [self.down, self.over, self.half, self.lane]
    }

    /// Allocates them, as zeros.
    pub fn zeros(&self, b: &Builder) -> Vec<Stmt> {
        b.start(&self.at, &self.counters(), 0.0)
    }

    /// The row and the column, within the warp's, of the one that the counters select.
    pub fn position(&self, lane: &Index) -> [Index; 2] {
        let [row, column] = matrix::sum(lane, &(Index::from(self.half) * 2 + self.lane));
        [Index::from(self.down) * ROWS + row, Index::from(self.over) * COLUMNS + column]
    }
}

/// A panel in one of its slots, from this position along its side on.
pub struct Source<'p> {
    pub panel: &'p Panel,
    slot: Index,
    first: Index,
    /// Whether the panel's side holds the terms of the product, and the other way round.
    exchanged: bool,
}

impl<'p> Source<'p> {
    pub fn of(panel: &'p Panel, slot: &Index, first: Index) -> Source<'p> {
        Source { panel, slot: slot.clone(), first, exchanged: false }
    }

    pub fn exchanged(self) -> Source<'p> {
        Source { exchanged: true, ..self }
    }

    /// Loads four matrices: 16 along the side from `side` on, by 16 terms from `term` on. In a left
    /// tile the second matrix lies further along the side, and in two right ones further along the terms.
    fn load(
        &self,
        b: &Builder,
        to: Access,
        lane: &Index,
        [side, term]: [Index; 2],
        left: bool,
    ) -> Stmt {
        let (matrix, row) = (lane.div_floor(SIDE), lane.modulo(SIDE));
        let [second, third] = [matrix.modulo(2) * SIDE, matrix.div_floor(2) * SIDE];
        let [side, term] =
            if left { [side + second, term + third] } else { [side + third, term + second] };
        let (side, by_terms) = (side + &self.first, self.panel.by_terms != self.exchanged);
        let [side, term] = if by_terms { [side + row, term] } else { [side, term + row] };
        let [side, term] = if self.exchanged { [term, side] } else { [side, term] };
        let from = self.panel.at(&self.slot, side, term);
        let from = Access { offset: from.offset.simplify(&b.vars), ..from };
        Stmt::MatrixLoad { to, from, count: 4, transposed: !by_terms }
    }
}

impl Builder<'_> {
    /// Fragments for the left tiles of `sums`, and the first element of the one that `down` selects.
    pub fn left_fragments(&mut self, dtype: DType, sums: &Sums) -> Access {
        let element = self.counter("element", LEFT);
        let all = self.registers_of("left", dtype, &[sums.down, element]);
        self.moved(&all, element, 0)
    }

    /// Adds to `sums` the products over `depth` terms of two panels.
    pub fn multiply(
        &mut self,
        sums: &Sums,
        [left, right]: [&Source; 2],
        lane: &Index,
        depth: i64,
    ) -> Vec<Stmt> {
        let step = self.counter("terms", depth / DEPTH);
        let term = Index::from(step) * DEPTH;
        let fragments = self.left_fragments(self.buffer(left.panel.buffer).dtype, sums);
        let load = left.load(
            self,
            fragments.clone(),
            lane,
            [Index::from(sums.down) * ROWS, term.clone()],
            true,
        );
        let loads = [vec![Stmt::Alloc(fragments.buffer)], self.unrolled(&[sums.down], vec![load])];
        let body = [loads.concat(), self.multiply_by(sums, &fragments, right, lane, term)].concat();
        self.unrolled(&[step], body)
    }

    /// Adds to `sums` the products of left fragments with 16 terms of a panel, from `term` on.
    pub fn multiply_by(
        &mut self,
        sums: &Sums,
        left: &Access,
        right: &Source,
        lane: &Index,
        term: Index,
    ) -> Vec<Stmt> {
        let (pair, second) =
            (self.counter("pair", self.extent(sums.over) / 2), self.counter("second", 2));
        let element = self.counter("element", RIGHT);
        let all = self.registers_of("right", self.buffer(left.buffer).dtype, &[second, element]);
        let fragments = self.moved(&all, element, 0);
        let first = self.moved(&fragments, second, 0);
        let load = right.load(self, first, lane, [Index::from(pair) * (2 * COLUMNS), term], false);
        let sum = self.moved(&self.moved(&sums.at, sums.half, 0), sums.lane, 0);
        let sum = self.moved(&sum, sums.over, Index::from(pair) * 2 + second);
        let mma = self.unrolled(
            &[second, sums.down],
            vec![Stmt::Mma { sum, left: left.clone(), right: fragments }],
        );
        self.unrolled(&[pair], [vec![Stmt::Alloc(all.buffer), load], mma].concat())
    }

    /// The unit masks a term by a factor of zero, and so makes a NaN of a masked infinity or NaN.
    /// A thread that has one among the sums of these counters starts them again, and `terms` then
    /// takes only the terms that each has.
    pub fn again_if_nan(
        &mut self,
        sums: &Sums,
        counters: &[Var],
        terms: impl FnOnce(&mut Self) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (value, terms) = (self.registers("any_nan", &[]), terms(self));
        let zeros = self.unrolled(counters, store(&sums.at, Expr::Const(0.0)));
        let add = store(&value, Expr::binary(Binary::Add, read(&sums.at), read(&value)));
        let start = self.start(&value, &[], 0.0);
        let again = Stmt::IfNan { value, body: [zeros, terms].concat() };
        [start, self.unrolled(counters, add), vec![again]].concat()
    }

    /// The schedule of a sum of products with two sides, if the matrix unit may take it. Its results
    /// are stored 4 bytes at a time.
    pub fn matrix(&mut self, work: &Work) -> Option<Vec<Stmt>> {
        let (dtype, mut work) = (self.freedom.matrix?, work.clone());
        work.node.fold.as_mut()?.loosen(&self.vars);
        let (work, fold) = (&work, work.node.fold.as_ref()?);
        let sides = Sides::of(self, work, fold);
        let whole = Tile::whole(work, &sides);
        let factors = sided_factors(fold, &whole)?;
        let threads = self.threads_for(TILE_THREADS);
        let ragged =
            |side: &[Var]| work.node.bounds().any(|bound| side.iter().any(|v| bound.uses(*v)));
        let [rows, columns] = sides.extents(self);
        let terms = work.node.terms(&self.vars);
        let fits = threads >= LANES
            && inner_terms(&fold.axes).is_some()
            && !(ragged(&whole.rows) && ragged(&whole.columns))
            && rows.min(columns) > 1
            && rows.max(columns).min(terms) >= SIDE;
        fits.then_some(())?;

        let cost = (operations(&work.node.value) / 8).max(1);
        let sums = MOST_SUMS
            .min(values_for(self.shape, 2 * threads) * 5 / 8)
            .min(WRITTEN_OPERATIONS / cost);
        let most = threads * power_below(sums / registers_per_sum(fold));
        let mut sides = sides.at_least(self, ROWS);
        (sides.area() <= most.max(LANES * SIDE)).then_some(())?;
        while let Some(larger) = sides.doubled(self) {
            let fills =
                larger.tiles(self) >= self.blocks_on_offer() || larger.area() <= SMALLEST_TILE;
            if larger.area() > most || !fills || self.matrix_stages(&larger, terms).is_none() {
                break;
            }
            sides = larger;
        }
        let (depth, stages) = self.matrix_stages(&sides, terms)?;
        let warps = self.warps(sides.sizes(), threads / LANES);
        let [rows, columns] = [0, 1].map(|side| sides.sizes()[side] / warps[side]);
        let decision = format!(
            "a block has {}, and a warp {rows} × {columns}, in {dtype}; {depth} terms at a time in {stages} buffers",
            sides.show(self)
        );
        let because = "numerics are relaxed, and gpu.features has mma.m16n8k16; vector.registers and \
                       gpu.core_shared bound the tile, and a larger one would leave cores idle";
        self.reasons.add(&work.name, "matrix", decision, because);
        let fragments = (rows / ROWS * LEFT + 2 * RIGHT) / 2;
        self.keeps(
            registers_per_sum(fold) * rows * columns / LANES
                + 2 * fragments
                + HELD_ELEMENTS
                + self.registers_for(&work.node.value, 2),
        );

        let thread = self.thread(warps[0] * warps[1] * LANES);
        Some(sides.each_tile(self, work, |b, tile| {
            let axes = tile.part.node.fold.as_ref().map_or(&[][..], |fold| &fold.axes);
            let terms = Terms::new(b, axes, &tile.locals(), depth);
            let [left, right] =
                [(factors[0], &tile.rows), (factors[1], &tile.columns)].map(|(value, side)| {
                    let own =
                        side.iter().any(|v| tile.part.node.bounds().any(|bound| bound.uses(*v)));
                    let value = tile.own(b, value);
                    // The other side's zeros mask what a result does not have.
                    let value =
                        if terms.is_ragged() && !own { b.kept_inside(&value) } else { value };
                    let range = if own { terms.own() } else { terms.some.clone() };
                    let operand =
                        Operand { value, valid: tile.valid_along(side), axes: side.clone(), range };
                    Panel::new(b, operand, &terms, stages, Some(dtype))
                });
            b.matrix_tile(tile, (&terms, stages), [&left, &right], warps, &thread)
        }))
    }

    /// The terms of a block, and how many blocks are kept. Two blocks of threads should share a core.
    fn matrix_stages(&self, sides: &Sides, terms: i64) -> Option<(i64, i64)> {
        let shared = self.shared_room().min(shared_for(self.shape, 2) - self.shared_from);
        let depths =
            std::iter::successors(Some(power_above(terms).clamp(DEPTH, BLOCK_TERMS)), |d| {
                Some(d / 2)
            });
        let depths: Vec<i64> = depths.take_while(|depth| *depth >= DEPTH).collect();
        [shared, self.shared_room()].into_iter().find_map(|room| {
            depths.iter().find_map(|&depth| {
                let larger = |side: i64| {
                    [true, false].map(|by| panel_size(side, depth, true, by).1).into_iter().max()
                };
                let bytes: i64 = sides.sizes().into_iter().filter_map(larger).sum::<i64>() * 2;
                let wanted = ceil_div(terms, depth).min(MOST_STAGES);
                (room / bytes >= wanted.min(2)).then(|| (depth, wanted.min(room / bytes)))
            })
        })
    }

    /// The warps down and over a tile, of so many at most. The longer side of a warp's part is halved.
    fn warps(&self, sizes: [i64; 2], most: i64) -> [i64; 2] {
        let mut warps = [1, 1];
        loop {
            let longer = usize::from(sizes[1] / warps[1] > sizes[0] / warps[0]);
            if warps[0] * warps[1] == most || sizes[longer] / warps[longer] == ROWS {
                return warps;
            }
            warps[longer] *= 2;
        }
    }

    fn matrix_tile(
        &mut self,
        tile: &Tile,
        (terms, stages): (&Terms, i64),
        panels: [&Panel; 2],
        warps: [i64; 2],
        thread: &Index,
    ) -> Vec<Stmt> {
        let mut body = Vec::new();
        let (lane, warp) =
            (self.named(&mut body, "lane", thread.modulo(LANES)), thread.div_floor(LANES));
        let sizes = [self.count(&tile.rows) / warps[0], self.count(&tile.columns) / warps[1]];
        let first = [
            self.named(&mut body, "warp_row", warp.div_floor(warps[1]).modulo(warps[0])) * sizes[0],
            self.named(&mut body, "warp_column", warp.modulo(warps[1])) * sizes[1],
        ];
        let sums = Sums::new(self, &tile.part.name, sizes);
        body.extend(sums.zeros(self));
        let Some(fold) = &tile.part.node.fold else { return body };
        let runs = Runs::new(self, fold, &sums.at, &sums.counters());
        body.extend(runs.start.clone());
        // The order is free, so a run may end with the block in which it should.
        let join = |b: &Self, block: &Index| {
            runs.before(b, fold, &(block.clone() * terms.depth), terms.depth - 1)
        };
        body.extend(self.pipeline(terms, &panels, stages, join, |b, _, slot| {
            let [left, right] = [0, 1].map(|at| Source::of(panels[at], slot, first[at].clone()));
            b.multiply(&sums, [&left, &right], &lane, terms.depth)
        }));
        body.extend(runs.finish);
        let [row, column] = sums.position(&lane);
        let place = tile.at(self, &(row + &first[0]), &(column + &first[1]));
        let Work { node, valid, .. } = tile.part.with(&place, &self.vars);
        if terms.is_ragged() {
            let placed = by_pairs(&place);
            body.extend(self.again_if_nan(&sums, &sums.counters(), |b| {
                b.serial("terms", terms.blocks(), |b, block| {
                    b.serial("term", (0.into(), terms.depth.into()), |b, at| {
                        let all = [tile.part.valid.clone(), terms.lies_in(&terms.own(), &block)];
                        let step = Expr::guard(
                            all.concat(),
                            terms.place(b, &fold.step, &block),
                            Expr::Acc,
                        );
                        let step = b.put(&step.substitute(&placed, &b.vars), terms.within, at);
                        b.unrolled(
                            &sums.counters(),
                            store(&sums.at, with_acc(&step, &read(&sums.at))),
                        )
                    })
                })
            }));
        }
        let stores =
            self.assign(&node.out, &with_acc(&node.value, &read(&sums.at)), sums.lane, &valid);
        let owners = [-warp + (warps[0] * warps[1] - 1)];
        body.extend(self.when(&owners, self.unrolled(&[sums.down, sums.half, sums.over], stores)));
        body
    }
}

/// The two factors of a sum of products whose order is free.
pub fn factors<R>(fold: &Fold<R>) -> Option<[&Expr<R>; 2]> {
    match &fold.step {
        Expr::Fma(x) if fold.op == FoldOp::Sum && !fold.order.is_pinned() => Some([&x[0], &x[1]]),
        _ => None,
    }
}

/// The factor that varies only along the rows, and the one that varies only along the columns.
pub fn sided_factors<'f>(fold: &'f Fold<Access>, tile: &Tile) -> Option<[&'f Expr<Access>; 2]> {
    let [a, b] = factors(fold)?;
    let avoids = |expr: &Expr<Access>, side: &[Var]| side.iter().all(|axis| !expr.uses(*axis));
    [[a, b], [b, a]]
        .into_iter()
        .find(|[left, right]| avoids(left, &tile.columns) && avoids(right, &tile.rows))
}
