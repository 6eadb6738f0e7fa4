//! Flash attention: one pass computes a product, a maximum and its sums, all in registers.
//!
//! For each block of terms a warp multiplies its rows by the keys, raises each row's maximum,
//! rescales the sums by as much, and multiplies the exponentials by the weights. The accumulators
//! of the first product are laid out as the left fragments of the second, so they never leave it.

use rhocast_algebra::dnf::{ArrayId, FoldAxis};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::matrix::{DEPTH, LANES, LEFT, ROWS};
use rhocast_onf::grid::{Access, Launch, Stmt};

use super::build::{Builder, power_above, power_below, read, store};
use super::lower::Lowering;
use super::matrix::{Source, Sums, factors};
use super::occupancy::{shared_for, values_for};
use super::online::{Online, node_of};
use super::panel::{Operand, Panel, Terms, panel_size};
use super::sides::{Sides, at_position, locals};
use super::tile::TILE_THREADS;
use super::work::{Piece, restrict};
use crate::graph::{Node, has_acc, with_acc};
use crate::target::{ceil_div, round_up};

/// A block computes with one panel of keys and weights while it loads the next.
const STAGES: i64 = 2;
/// The lanes that share a row of accumulators.
const ROW_LANES: i64 = 4;

/// The sizes of the pass.
#[derive(Clone, Copy)]
pub struct Sizes {
    warps: i64,
    /// The rows of a warp.
    rows: i64,
    /// The terms of a block.
    terms: i64,
    /// The terms of the first product, and the columns of the second, in whole tiles.
    depth: i64,
    width: i64,
}

impl Sizes {
    /// The most rows and then the most terms that registers and shared memory hold, while every core
    /// has a block. There are so many batches of so many rows.
    pub fn of(shape: &GpuShape, [batches, all_rows]: [i64; 2], sides: [i64; 2]) -> Option<Sizes> {
        shape.features.shuffle.then_some(())?;
        let [depth, width] = sides.map(|side| round_up(side, DEPTH));
        let most = power_below(TILE_THREADS.min(shape.block_threads)) / LANES;
        let warps = power_above(ceil_div(all_rows, ROWS)).min(most);
        let fills = |rows| {
            all_rows > ROWS * warps
                && batches.saturating_mul(ceil_div(all_rows, rows * warps)) >= shape.cores
        };
        let choices = [(2 * ROWS, 64), (2 * ROWS, 32), (ROWS, 64), (ROWS, 32), (ROWS, 16)];
        let mut choices =
            choices.map(|(rows, terms)| Sizes { warps, rows, terms, depth, width }).to_vec();
        choices.retain(|sizes| {
            warps > 0
                && (sizes.rows == ROWS || fills(sizes.rows))
                && sizes.registers() <= values_for(shape, warps * LANES)
        });
        // Each scheduler of a core should have a warp, if not two.
        let blocks = [2 * most / warps.max(1), most / warps.max(1), 1];
        let fitting = |blocks: i64| {
            choices.iter().find(|sizes| sizes.bytes() <= shared_for(shape, blocks.max(1)))
        };
        blocks.into_iter().find_map(fitting).copied()
    }

    /// Both kinds of accumulator, the fragments of the exponentials, and a maximum and a sum for each row.
    fn registers(&self) -> i64 {
        self.rows / ROWS * (self.width / 2 + self.terms / 2 + 20)
    }

    fn bytes(&self) -> i64 {
        let panel = |side, depth| {
            panel_size(side, depth, true, true).1.max(panel_size(side, depth, true, false).1)
        };
        let streamed = panel(self.terms, self.depth) + panel(self.width, self.terms);
        2 * (panel(self.warps * self.rows, self.depth) + STAGES * streamed)
    }
}

/// The part of a family that a block has, over flat buffers.
struct Part {
    query: Expr<Access>,
    key: Expr<Access>,
    weight: Expr<Access>,
    /// The term of the maximum, with `Acc` for the product's accumulator.
    score: Expr<Access>,
    inner: FoldAxis,
    axis: FoldAxis,
    /// The counters of the block's rows, and the conditions for a row to exist.
    rows: Vec<Var>,
    valid: Vec<Index>,
}

/// What a thread keeps of each of its rows.
struct State {
    maximum: Access,
    plain: Access,
    weighted: Sums,
    lane: Index,
    /// The warp's first row.
    first: Index,
    /// The values of the block's counters in the row at hand.
    row: Vec<(Var, Index)>,
}

impl State {
    fn counters(&self) -> [Var; 2] {
        [self.weighted.down, self.weighted.half]
    }

    fn in_row(&self, b: &Builder, expr: &Expr<Access>) -> Expr<Access> {
        expr.substitute(&by_pairs(&self.row), &b.vars)
    }

    fn holds_in_row(&self, all: &[Index]) -> Vec<Index> {
        all.iter().map(|condition| condition.substitute(&by_pairs(&self.row))).collect()
    }
}

impl Lowering<'_, '_> {
    pub fn online(&mut self, family: &Online) -> Launch {
        let (graph, sizes) = (self.graph, family.sizes);
        let title = graph.names_of(&family.nodes(graph));
        let axes = node_of(graph, family.maximum).map_or(Vec::new(), |node| node.axes.clone());
        let batch: Vec<Var> = axes.into_iter().filter(|axis| !family.rows.contains(axis)).collect();
        let sides =
            Sides::of_rows(&family.rows, &batch).at_least(&self.b, sizes.warps * sizes.rows);
        let decision = format!(
            "one pass on the matrix unit: {} warps have {} rows each, and take {} terms at a time",
            sizes.warps, sizes.rows, sizes.terms
        );
        let because = "numerics are relaxed, the stages are a product, its maximum and sums of \
                       exponentials, and vector.registers holds their accumulators";
        self.b.reasons.add(&title, "online softmax", decision, because);
        self.b.allow_approximation();
        self.b.keeps(sizes.registers() + self.b.shape.registers / 8);
        let thread = self.b.thread(sizes.warps * LANES);

        let steps = sides.tiles(&self.b);
        let (trips, blocks) = self.b.start_blocks(i64::MAX, steps);
        let mut body = Vec::new();
        // Under a causal mask the last rows have the most terms, so they start first.
        let [batch, rows, _] =
            sides.pieces(&mut self.b, &mut body, &(-trips.step.clone() + (steps - 1)));
        let pieces = [&batch[..], &rows].concat();
        if let Some(part) = self.part(family, &pieces, &rows) {
            let state = self.b.start_rows(&mut body, &part, sizes, &thread);
            body.extend(self.b.attend(&part, family, &state));
            body.extend(self.finish_rows(family, &pieces, &part, &state));
        }
        body.extend((blocks < steps).then_some(Stmt::Barrier));
        let body = self.b.end_blocks(trips, body);
        self.b.launch(title, body)
    }

    fn part(&mut self, family: &Online, pieces: &[Piece], rows: &[Piece]) -> Option<Part> {
        let ([product, maximum], mut valid) = family.folds(self.graph, pieces, &self.b.vars)?;
        let mut rows = locals(&self.b, rows);
        if rows.is_empty() {
            rows.push(self.b.counter("row", ROWS));
            valid.push(-Index::from(rows[0]));
        }

        let flat = |expr| self.storage.flat(&self.b, expr);
        let (inner, outer) = (product.fold.as_ref()?, maximum.fold.as_ref()?);
        let [a, b] = factors(inner)?;
        let [query, key] = if b.uses(outer.axes[0].var) { [a, b] } else { [b, a] }.map(flat);
        let (weight, score) = (flat(&product.value), by_reciprocals(flat(&outer.step)));
        Some(Part {
            query,
            key,
            weight,
            score,
            inner: inner.axes[0].clone(),
            axis: outer.axes[0].clone(),
            rows,
            valid,
        })
    }

    /// Joins the lanes of each row, and stores what other stages read.
    fn finish_rows(
        &mut self,
        family: &Online,
        pieces: &[Piece],
        part: &Part,
        state: &State,
    ) -> Vec<Stmt> {
        let (rows, sums) = (state.counters(), &state.weighted);
        let mut body = self.b.across_lanes(Binary::Add, &state.plain, &rows);
        let valid = state.holds_in_row(&part.valid);
        let own = [(Some(family.maximum), &state.maximum), (family.plain, &state.plain)];
        let restricted = |b: &Builder, array: Option<ArrayId>| {
            let mut node: Node = node_of(self.graph, array?)?.clone();
            restrict(&mut node, pieces, &b.vars);
            Some(node)
        };
        let value_of = |b: &Builder, node: &Node, sum: &Access| {
            state.in_row(b, &self.storage.finished(b, node, sum, &own))
        };
        let out_of = |b: &Builder, node: &Node| {
            let Expr::Read(out) = state.in_row(b, &read(&self.storage.find(b, &node.out)?)) else {
                return None;
            };
            Some(out)
        };
        for (array, register) in own {
            let Some(node) = restricted(&self.b, array) else { continue };
            let mut each = store(register, value_of(&self.b, &node, register));
            if let Some(out) = out_of(&self.b, &node) {
                each.extend(
                    self.b.when(&[-state.lane.modulo(ROW_LANES)], store(&out, read(register))),
                );
            }
            body.extend(self.b.unrolled(&rows, self.b.when(&valid, each)));
        }
        let node = restricted(&self.b, Some(family.weighted));
        if let Some((out, node)) = node.and_then(|node| Some((out_of(&self.b, &node)?, node))) {
            let [_, column] = sums.position(&state.lane);
            let value = self.b.put(
                &by_reciprocals(value_of(&self.b, &node, &sums.at)),
                family.width,
                &column,
            );
            let valid = [valid, vec![-column.clone() + self.b.vars[family.width].max]].concat();
            let stores =
                self.b.assign(&self.b.moved(&out, family.width, column), &value, sums.lane, &valid);
            body.extend(self.b.unrolled(&[sums.down, sums.half, sums.over], stores));
        }
        body
    }
}

impl Builder<'_> {
    fn start_rows(
        &mut self,
        body: &mut Vec<Stmt>,
        part: &Part,
        sizes: Sizes,
        thread: &Index,
    ) -> State {
        let lane = self.named(body, "lane", thread.modulo(LANES));
        let first = self.named(body, "warp", thread.div_floor(LANES)) * sizes.rows;
        let weighted = Sums::new(self, "weighted", [sizes.rows, sizes.width]);
        body.extend(weighted.zeros(self));
        let rows = [weighted.down, weighted.half];
        let [maximum, plain] =
            [("maximum", f64::NEG_INFINITY), ("sum", 0.0)].map(|(name, start)| {
                let registers = self.registers(name, &rows);
                body.extend(self.start(&registers, &rows, start));
                registers
            });
        let [row, _] = weighted.position(&lane);
        let row = at_position(self, &part.rows, &(row + &first).simplify(&self.vars));
        State { maximum, plain, weighted, lane, first, row }
    }

    fn attend(&mut self, part: &Part, family: &Online, state: &State) -> Vec<Stmt> {
        let (sizes, dtype) = (family.sizes, self.freedom.matrix);
        let inner = Terms::new(self, std::slice::from_ref(&part.inner), &[], sizes.depth);
        let terms = Terms::new(self, std::slice::from_ref(&part.axis), &part.rows, sizes.terms);
        let query = Operand {
            value: part.query.clone(),
            axes: part.rows.clone(),
            valid: part.valid.clone(),
            range: inner.some.clone(),
        };
        let query = Panel::new(self, query, &inner, 1, dtype);
        let mut body = self.load_panels(&inner, &[&query], &0.into());

        // Both are panels across the same terms. The keys' is then read with its sides exchanged.
        let sides =
            [(&part.key, part.inner.var, sizes.depth), (&part.weight, family.width, sizes.width)];
        let [key, weight] = sides.map(|(value, axis, size)| {
            let side = self.counter(self.name(axis), size);
            let value = self.put(value, axis, side);
            let value = if terms.is_ragged() { self.kept_inside(&value) } else { value };
            let valid = vec![-Index::from(side) + self.vars[axis].max];
            Panel::new(
                self,
                Operand { value, axes: vec![side], valid, range: terms.some.clone() },
                &terms,
                STAGES,
                dtype,
            )
        });
        body.extend(self.pipeline(
            &terms,
            &[&key, &weight],
            STAGES,
            |_, _| Vec::new(),
            |b, block, slot| {
                let scores = Sums::beside(b, "score", state.counters(), sizes.terms);
                let left = Source::of(&query, &0.into(), state.first.clone());
                let right = Source::of(&key, slot, 0.into()).exchanged();
                let mut body = [
                    scores.zeros(b),
                    b.multiply(&scores, [&left, &right], &state.lane, sizes.depth),
                ]
                .concat();
                body.extend(b.mask(part, &terms, block, &scores, state));
                body.extend(b.exponentiate(&scores, state));
                body.extend(b.weigh(&scores, &Source::of(&weight, slot, 0.into()), state));
                body
            },
        ));
        if terms.is_ragged() {
            let (sums, width) = (&state.weighted, family.width);
            let again = self
                .again_if_nan(sums, &[sums.over, sums.lane], |b| b.weigh_row(part, width, state));
            body.extend(self.unrolled(&state.counters(), again));
        }
        body
    }

    /// The weighted sums of the row at hand, term by term and against its final maximum.
    fn weigh_row(&mut self, part: &Part, width: Var, state: &State) -> Vec<Stmt> {
        let (sums, score) = (&state.weighted, self.registers("score", &[]));
        let [_, column] = sums.position(&state.lane);
        let range = state.holds_in_row(&[part.axis.start.clone(), part.axis.stop.clone()]);
        let terms = self.serial(
            self.name(part.axis.var),
            (range[0].clone(), range[1].clone()),
            |b, term| {
                let at = |b: &Self, expr| state.in_row(b, &b.put(expr, part.axis.var, &term));
                let FoldAxis { var, start, stop } = part.inner.clone();
                let product = b.serial(b.name(var), (start, stop), |b, depth| {
                    let [query, key] =
                        [&part.query, &part.key].map(|factor| b.put(&at(b, factor), var, &depth));
                    store(&score, Expr::Fma(Box::new([query, key, read(&score)])))
                });
                let power =
                    b.exp_less(with_acc(&at(b, &part.score), &read(&score)), &state.maximum);
                let step = Expr::Fma(Box::new([read(&score), at(b, &part.weight), read(&sums.at)]));
                let step = store(&sums.at, b.put(&step, width, &column));
                let step = b.when(&[-column.clone() + b.vars[width].max], step);
                let start = b.start(&score, &[], 0.0);
                [start, product, store(&score, power), b.unrolled(&[sums.over, sums.lane], step)]
                    .concat()
            },
        );
        self.when(&state.holds_in_row(&part.valid), terms)
    }

    /// exp(x − maximum). With the least finite number for −∞, a row with no terms sums to 0, not NaN.
    pub fn exp_less(&self, x: Expr<Access>, maximum: &Access) -> Expr<Access> {
        let floor = Expr::binary(Binary::Max, read(maximum), Expr::Const(-self.compute.greatest()));
        Expr::exp_less(x, floor)
    }

    /// Turns the products into scores, with −∞ for the terms that a row does not have.
    fn mask(
        &mut self,
        part: &Part,
        terms: &Terms,
        block: &Index,
        scores: &Sums,
        state: &State,
    ) -> Vec<Stmt> {
        let [_, column] = scores.position(&state.lane);
        let score = with_acc(&terms.place(self, &part.score, block), &read(&scores.at));
        let exists = if part.score.reads().is_empty() { Vec::new() } else { part.valid.clone() };
        let own = [terms.lies_in(&terms.own(), block), exists.clone()].concat();
        let [whole, edge] = [exists, own].map(|all| {
            let masked = Expr::guard(all, score.clone(), Expr::Const(f64::NEG_INFINITY));
            let masked = self.put(&state.in_row(self, &masked), terms.within, &column);
            self.unrolled(&scores.counters(), store(&scores.at, masked))
        });
        self.choose(&terms.is_whole(block), whole, edge)
    }

    /// Raises each row's maximum, rescales its sums, and turns its scores into exponentials.
    fn exponentiate(&mut self, scores: &Sums, state: &State) -> Vec<Stmt> {
        let [raised, scale] = ["raised", "scale"].map(|name| self.registers(name, &[]));
        let (columns, sums) = ([scores.over, scores.lane], &state.weighted);
        let update = |to: &Access, op, by: Expr<Access>| store(to, Expr::binary(op, by, read(to)));
        let [power, rescale] =
            [&scores.at, &state.maximum].map(|x| self.exp_less(read(x), &raised));
        let each = [store(&scores.at, power), update(&state.plain, Binary::Add, read(&scores.at))];
        let row = [
            vec![Stmt::Alloc(raised.buffer), Stmt::Alloc(scale.buffer)],
            store(&raised, read(&state.maximum)),
            self.unrolled(&columns, update(&raised, Binary::Max, read(&scores.at))),
            self.across_lanes(Binary::Max, &raised, &[]),
            store(&scale, rescale),
            store(&state.maximum, read(&raised)),
            update(&state.plain, Binary::Mul, read(&scale)),
            self.unrolled(&[sums.over, sums.lane], update(&sums.at, Binary::Mul, read(&scale))),
            self.unrolled(&columns, each.concat()),
        ];
        self.unrolled(&state.counters(), row.concat())
    }

    /// Adds the products of the exponentials with a panel of weights.
    fn weigh(&mut self, scores: &Sums, weights: &Source, state: &State) -> Vec<Stmt> {
        let step = self.counter("terms", self.extent(scores.over) / 2);
        let left = self.left_fragments(self.buffer(weights.panel.buffer).dtype, scores);
        // Two neighbouring tiles of accumulators hold the elements of one left tile, in its order.
        let first = self.moved(&self.moved(&scores.at, scores.half, 0), scores.lane, 0);
        let from = self.moved(&first, scores.over, Index::from(step) * 2);
        let round = Stmt::Move { to: left.clone(), from, count: LEFT, streamed: false };
        let product = self.multiply_by(
            &state.weighted,
            &left,
            weights,
            &state.lane,
            Index::from(step) * DEPTH,
        );
        let body =
            [vec![Stmt::Alloc(left.buffer)], self.unrolled(&[scores.down], vec![round]), product];
        self.unrolled(&[step], body.concat())
    }

    /// Joins a value of the lanes that share a row, so that all of them have the result.
    fn across_lanes(&mut self, op: Binary, value: &Access, counters: &[Var]) -> Vec<Stmt> {
        let other = self.registers("other", &[]);
        let mut body = vec![Stmt::Alloc(other.buffer)];
        for mask in (0..ROW_LANES.ilog2()).map(|bit| 1 << bit) {
            body.push(Stmt::Shuffle { to: other.clone(), from: value.clone(), mask });
            body.extend(store(value, Expr::binary(op, read(&other), read(value))));
        }
        self.unrolled(counters, body)
    }
}

/// `expr` with a product in the place of each division, so that a reciprocal serves many elements.
pub fn by_reciprocals(mut expr: Expr<Access>) -> Expr<Access> {
    expr.rewrite(&mut |node| {
        if let Expr::Binary(Binary::Div, x) = node
            && !has_acc(&x[1])
        {
            let reciprocal = Expr::binary(Binary::Div, Expr::Const(1.0), x[1].clone());
            *node = Expr::binary(Binary::Mul, x[0].clone(), reciprocal);
        }
    });
    expr
}
