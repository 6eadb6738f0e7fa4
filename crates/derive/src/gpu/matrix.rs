//! A sum of products on the matrix unit. Each warp has a grid of the unit's tiles in its registers.

use rhocast_algebra::dnf::{Fold, FoldAxis};
use rhocast_algebra::order::length;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::grid::matrix::SIDE;
use rhocast_onf::tiled::{Access, Layout, Space, Stmt};

use super::access::WRITTEN_OPERATIONS;
use super::build::{Builder, TILE_THREADS, set};
use super::occupancy::{shared_for, values_for};
use super::runs::{Runs, registers_per_sum};
use super::sides::{Factors, Sides, Tile, along};
use super::tables::{Control, power_above, power_below, read};
use super::terms::{HELD_ELEMENTS, LINE_HALVES, Terms, inner_terms, matrix_elements};
use super::work::Work;
use crate::graph::with_acc;
use crate::target::{ceil_div, operations};

/// The most accumulators of a thread: a warp's tile of 64 by 64.
const MOST_SUMS: i64 = 128;
/// A tile shrinks to give every core one, but not below so many results.
const SMALLEST_TILE: i64 = 32 * 32;
/// The most blocks of terms in shared memory at once.
const MOST_STAGES: i64 = 4;
/// The least side of a product of tiles: the rows of a unit's tile, two of its columns, and Triton's least.
pub const LEAST_SIDE: i64 = 16;

impl Builder<'_> {
    /// The type in which products of tiles may take these factors.
    pub fn factor_type(&self, factors: &[Expr<Access>; 2]) -> Option<DType> {
        let is_given = |from: &Access| {
            matches!(self.buffer(from).space, Space::Argument { .. })
                .then_some(self.buffer(from).dtype)
        };
        self.freedom
            .factor_type(factors, is_given)
            .filter(|_| self.threads_for(TILE_THREADS) >= self.freedom.unit.lanes)
    }

    /// The threads that share a tile on the matrix unit. A compiler that allocates the registers itself
    /// keeps half as many accumulators in each.
    pub fn matrix_threads(&self, sums: i64) -> i64 {
        let is_doubled = self.freedom.compiler.is_some() && sums > TILE_THREADS * MOST_SUMS / 2;
        self.threads_for(TILE_THREADS << u32::from(is_doubled))
    }

    /// The most stages of a pipeline. Another compiler gets none, since its depth is an excluded lever.
    pub fn most_stages(&self, wanted: i64) -> i64 {
        if self.freedom.compiler.is_some() { 1 } else { wanted }
    }

    /// Records that factors are rounded to `dtype`, for so many `sums` of a block. With no pipeline, only another
    /// block hides a block's loads. So a thread gets no more registers than let two share a core, if the sums
    /// then take at most three quarters of them.
    pub fn multiplies(&mut self, dtype: DType, threads: i64, sums: i64) {
        self.factors = Some(self.factors.map_or(dtype, |known| known.min(dtype)));
        let (most, is_alone) = (self.shape.core_registers / (2 * threads), !self.is_in_block());
        if self.freedom.compiler.is_some()
            && is_alone
            && most < self.shape.registers
            && 4 * sums <= 3 * most * threads
        {
            self.draft.cap = Some(most);
        }
    }

    /// The schedule of a sum of products with two sides, if products of tiles may take it.
    pub fn matrix(&mut self, work: &Work) -> Option<Vec<Stmt>> {
        let (sides, mut work) = (Sides::of(self, work), work.clone());
        let [rows, columns] = sides.vars();
        let fold = work.node.fold.as_ref()?;
        let Factors { sides: [left, right], scale } = Factors::of(fold, along(&columns))?;
        let factors = [left?, right.filter(|it| !along(&rows)(it))?];
        work.node.value = with_acc(&work.node.value, &fold.axes[0].if_any(scale, &self.vars));
        work.node.fold.as_mut()?.step =
            Expr::Fma(Box::new([factors[0].clone(), factors[1].clone(), Expr::Acc]));
        let dtype = self
            .factor_type(&factors)
            .filter(|it| *it != self.compute || self.is_product(&work))?;
        self.free_order(work.node.fold.as_mut()?, dtype);
        let (work, fold, unit) = (&work, work.node.fold.as_ref()?, self.freedom.unit);
        let is_ragged = |side: &[Var]| {
            work.node.bounds().any(|bound| side.iter().any(|axis| bound.uses(*axis)))
        };
        let ([height, width], terms) = (sides.extents(self), work.node.terms(&self.vars));
        let suits = inner_terms(&fold.axes).is_some()
            && !(is_ragged(&rows) && is_ragged(&columns))
            && height.min(width) > 1
            && height.max(width).min(terms) >= SIDE;
        suits.then_some(())?;

        let threads = if self.freedom.compiler.is_some() {
            TILE_THREADS
        } else {
            self.threads_for(TILE_THREADS)
        };
        let cost = (operations(&work.node.value) / 16).max(1);
        let sums = MOST_SUMS
            .min(values_for(self.shape, 2 * threads) * 5 / 8)
            .min(WRITTEN_OPERATIONS / cost);
        let most = threads * power_below(sums / registers_per_sum(fold));
        let least = SMALLEST_TILE * self.freedom.compiler.map_or(1, |_| 4);
        let mut sides = sides.at_least(self, [LEAST_SIDE; 2]);
        (sides.area() <= most.max(unit.lanes * SIDE)).then_some(())?;
        let of_warp =
            |(down, over): (i64, i64)| [down * unit.rows, (over * unit.columns).max(LEAST_SIDE)];
        let pinned = self.freedom.pins.pack.map(of_warp);
        let (warps, over) = (threads / unit.lanes, 1 << ((threads / unit.lanes).ilog2() / 2));
        sides = match pinned {
            Some([rows, columns]) => sides.at_least(self, [warps / over * rows, over * columns]),
            None => sides
                .grown(self, [least, most], |it| self.matrix_stages(it, dtype, terms).is_some()),
        };
        let (depth, stages) = self.matrix_stages(&sides, dtype, terms)?;
        let (sizes, threads) = (sides.sizes(), self.matrix_threads(sides.area()));
        let warps = pinned.map_or(warps_of(sizes, threads / unit.lanes), |_| [warps / over, over]);
        let [rows, columns] = [0, 1].map(|side| sizes[side] / warps[side]);
        let decision = format!(
            "a block has {}, and a warp {rows} × {columns}, in {dtype}; {depth} terms at a time in {stages} buffers",
            sides.show(self)
        );
        let because = "numerics are relaxed; vector.registers and gpu.core_shared bound the tile, and a larger \
                       one would leave cores idle";
        self.reasons.add(&work.name, "matrix", decision, because);
        self.note_pins(&work.name, depth);
        let fragments = (rows + 2 * unit.columns) * unit.depth / unit.lanes;
        let sums = registers_per_sum(fold) * rows * columns / unit.lanes;
        self.keeps(sums + fragments + HELD_ELEMENTS + self.registers_for(&work.node.value, 2));
        let threads = self.take_threads(
            self.freedom.compiler.map_or(warps[0] * warps[1] * unit.lanes, |_| threads),
        );
        self.multiplies(dtype, threads, registers_per_sum(fold) * sides.area());
        Some(sides.each_tile(self, (work, sizes), |b, tile| {
            let body = b.multiply(tile, &factors, (dtype, depth, stages));
            b.tile(&[0, 1].map(|at| (tile.lanes[at], warps[at], 2)), Layout::Matrix(unit), body)
        }))
    }

    /// Keeps only the runs that factors of this type need. With none, the innermost axis is a long one along
    /// which an operand lies, so that a block of terms is a run of its elements.
    fn free_order(&self, fold: &mut Fold<Access>, dtype: DType) {
        if dtype != self.compute {
            fold.loosen(&self.vars);
        }
        let is_fixed =
            |axis: &FoldAxis| axis.start.as_constant().and(axis.stop.as_constant()).is_some();
        if fold.order.runs.is_empty() && fold.axes.iter().all(is_fixed) {
            let lies_along =
                |var| fold.step.reads().iter().any(|from| self.stride_of(&from.offset, var) == 1);
            fold.axes.sort_by_key(|axis| {
                (length(axis, &self.vars).min(LEAST_SIDE), lies_along(axis.var))
            });
        }
    }

    /// The terms of a block, which make a row of a panel span all the banks, and how many blocks are kept. Two
    /// blocks of threads should share a core.
    fn matrix_stages(&self, sides: &Sides, dtype: DType, terms: i64) -> Option<(i64, i64)> {
        let (pin, line) = (self.freedom.pins.block, LINE_HALVES * 2 / dtype.bytes());
        let deepest = pin.unwrap_or(power_above(terms).min(line));
        let depths = std::iter::successors(Some(deepest.max(LEAST_SIDE)), |depth| Some(depth / 2));
        let depths = depths.take_while(|depth| *depth >= pin.unwrap_or(1).max(LEAST_SIDE));
        let shared = self.shared_room().min(shared_for(self.shape, 2) - self.shared_from);
        [shared, self.shared_room()].into_iter().find_map(|room| {
            depths.clone().find_map(|depth| {
                let bytes =
                    sides.sizes().map(|side| matrix_elements(side, depth)).iter().sum::<i64>()
                        * dtype.bytes();
                let wanted = self.most_stages(ceil_div(terms, depth).min(MOST_STAGES));
                (room / bytes >= wanted.min(2)).then(|| (depth, wanted.min(room / bytes)))
            })
        })
    }

    fn multiply(
        &mut self,
        tile: &Tile,
        factors: &[Expr<Access>; 2],
        (dtype, depth, stages): (DType, i64, i64),
    ) -> Vec<Stmt> {
        let (Work { name, node, valid, .. }, mut body) = (&tile.part, Vec::new());
        let Some(fold) = &node.fold else { return body };
        let terms = Terms::new(self, &fold.axes, &tile.lanes, depth);
        let sum = self.computed(&mut body, format!("{name}_acc"), &tile.lanes, Expr::Const(0.0));
        let runs = Runs::new(self, &mut body, fold, &sum);
        body.extend(self.pipeline(terms.blocks(), stages, |b, block| {
            let [left, right] = [0, 1].map(|side| {
                let (lane, value, term) =
                    (tile.lanes[side], tile.own(b, &factors[side]), terms.of(block));
                // The zeros of one side mask the terms that a result does not have.
                let value = match node.bounds().any(|bound| bound.uses(lane)) {
                    true => b.or_zero(
                        [tile.valid_along(lane), terms.has(&term)].concat(),
                        terms.place(b, &value, &term),
                    ),
                    false => terms.operand(b, &value, tile.valid_along(lane), block),
                };
                b.matrix_panel(value, [lane, terms.within], dtype, stages)
            });
            // The order is free, so a run may end with the block in which it should.
            let mut body = runs.before(b, fold, &(block.clone() * depth), depth - 1);
            body.push(Stmt::Dot {
                sum: sum.clone(),
                left: left.at.clone(),
                right: right.at.clone(),
                term: terms.within,
            });
            (vec![left, right], body)
        }));
        body.extend(runs.finish);
        body.extend(self.again_if_nan((&terms, valid), &sum, |b, term| {
            set(&sum, with_acc(&terms.place(b, &fold.step, term), &read(&sum)))
        }));
        [body, self.when(valid, set(&node.out, with_acc(&node.value, &read(&sum))))].concat()
    }

    /// The unit masks a term by a factor of zero, and so makes a NaN of a masked infinity or NaN. Such a sum
    /// starts again, and then takes a `step` for only the terms that it has.
    pub fn again_if_nan(
        &mut self,
        (terms, valid): (&Terms, &[Index]),
        sum: &Access,
        step: impl FnOnce(&mut Self, &Index) -> Vec<Stmt>,
    ) -> Option<Stmt> {
        terms.is_ragged().then_some(())?;
        let again = self.serial("term", terms.some.clone(), |b, term| {
            let step = step(b, &term);
            b.when(&[valid, &terms.has(&term)].concat(), step)
        });
        Some(Stmt::IfNan { tile: sum.clone(), body: [set(sum, Expr::Const(0.0)), again].concat() })
    }
}

/// The warps down and over a tile, of so many at most. The longer side of a warp's part is halved.
fn warps_of(sizes: [i64; 2], most: i64) -> [i64; 2] {
    let mut warps = [1, 1];
    loop {
        let longer = usize::from(sizes[1] / warps[1] > sizes[0] / warps[0]);
        if warps[0] * warps[1] == most || sizes[longer] / warps[longer] == LEAST_SIDE {
            return warps;
        }
        warps[longer] *= 2;
    }
}
