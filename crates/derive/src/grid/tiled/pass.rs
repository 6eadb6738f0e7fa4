//! Flash attention over tiles: one pass computes a product, a maximum and its sums.

use rhocast_algebra::dnf::{ArrayId, FoldOp};
use rhocast_algebra::expr::{Binary, Compare};
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::tiled::{Access, Stmt, lanes};

use super::product::{GROUP_ROWS, SIDE, Terms};
use super::writer::{Scope, Span, WARPS, Writer};
use crate::graph::{Node, with_acc};
use crate::grid::attend::by_reciprocals;
use crate::grid::build::{power_above, read};
use crate::grid::matrix::factors;
use crate::grid::online::{Online, node_of, placed};
use crate::grid::sides::{Sides, at_position, locals};
use crate::grid::work::{Piece, restrict};
use crate::target::ceil_div;

/// The most terms of a block.
const MOST_TERMS: i64 = 64;

/// The lanes of a pass.
#[derive(Clone, Copy)]
struct Lanes {
    row: Var,
    term: Var,
    /// The terms of the first product, and the columns of the second.
    depth: Var,
    column: Var,
}

/// What a block keeps of its rows.
struct State {
    maximum: Access,
    plain: Access,
    weighted: Access,
    /// A NaN in the rows that have had one, if the maximum itself is stored.
    lost: Option<Access>,
}

impl Writer<'_> {
    pub fn pass(&mut self, title: &str, family: &Online) -> Vec<Stmt> {
        self.try_pass(title, family).expect("a family has its stages")
    }

    fn try_pass(&mut self, title: &str, family: &Online) -> Option<Vec<Stmt>> {
        let (graph, dtype) = (self.graph, self.b.freedom.matrix?);
        let maximum = node_of(graph, family.maximum)?;
        let product = placed(graph, node_of(graph, family.product)?, &family.element);
        let batch: Vec<Var> =
            maximum.axes.iter().copied().filter(|axis| !family.rows.contains(axis)).collect();
        let inner = product.fold.as_ref()?.axes[0].var;
        let [depth, width] =
            [inner, family.width].map(|axis| power_above(self.b.extent(axis)).max(SIDE));
        let counts = [self.b.count(&batch), self.b.count(&family.rows)];
        let [rows, terms] = self.pass_sizes(counts, [depth, width], dtype);
        let warps = self.warps((rows / SIDE * 32 / self.b.shape.lanes).clamp(WARPS, 2 * WARPS));
        let decision = format!(
            "one pass in {dtype}: {warps} warps have {rows} rows, and take {terms} terms at a time"
        );
        let because = "numerics are relaxed, the stages are a product, its maximum and sums of \
                       exponentials, and gpu.block_shared holds their factors";
        self.b.reasons.add(title, "online softmax", decision, because);
        self.approximate = true;
        self.share_core(rows * (width + terms));

        let sides = Sides::of_rows(&family.rows, &batch).at_least(&self.b, rows);
        let sizes = [("row", rows), ("term", terms), ("depth", depth), ("column", width)];
        let [row, term, depth, column] = sizes.map(|(name, size)| self.b.counter(name, size));
        let steps = sides.tiles(&self.b);
        Some(self.each_step(steps, i64::MAX, |w, step| {
            // Under a causal mask the last rows have the most terms, so they start first.
            let (mut body, [batch, rows, _]) =
                w.named(|b, lets| sides.pieces(b, lets, &(-step + (steps - 1))));
            let (own, pieces) = (locals(&w.b, &rows), [batch, rows].concat());
            let mut exists = restrict(&mut maximum.clone(), &pieces, &w.b.vars);
            exists.extend(own.is_empty().then(|| -Index::from(row)));
            let place = at_position(&w.b, &own, &row.into());
            let scope = Scope { lanes: vec![row], place, ..Scope::of(own, &exists) };
            let lanes = Lanes { row, term, depth, column };
            let state = w.attend(&mut body, family, &pieces, (lanes, dtype), &scope);
            w.finish(
                &mut body,
                family,
                &pieces,
                (&state.expect("a family has its folds"), column),
                &scope,
            );
            body
        }))
    }

    /// The rows of a group of warps, or of two if every core still has a block, and the most terms
    /// with which the three factors fit in shared memory.
    fn pass_sizes(
        &self,
        [batches, all_rows]: [i64; 2],
        [depth, width]: [i64; 2],
        dtype: DType,
    ) -> [i64; 2] {
        let fills =
            batches.saturating_mul(ceil_div(all_rows, 2 * GROUP_ROWS)) >= self.b.shape.cores;
        let rows =
            self.scaled(if fills && dtype != self.b.compute { 2 * GROUP_ROWS } else { GROUP_ROWS });
        let (mut rows, mut terms) = (rows.min(power_above(all_rows)).max(SIDE), MOST_TERMS);
        let bytes = |rows: i64, terms: i64| {
            (rows * (depth + terms) + terms * (depth + width)) * dtype.bytes()
        };
        while bytes(rows, terms) > self.b.shape.block_shared && rows.max(terms) > SIDE {
            if rows > 2 * terms || terms == SIDE { rows /= 2 } else { terms /= 2 }
        }
        [rows, terms]
    }

    /// The part of a stage that lies in the block's pieces.
    fn part(&self, array: ArrayId, pieces: &[Piece]) -> Option<Node> {
        let mut node = node_of(self.graph, array)?.clone();
        restrict(&mut node, pieces, &self.b.vars);
        Some(node)
    }

    fn attend(
        &mut self,
        body: &mut Vec<Stmt>,
        family: &Online,
        pieces: &[Piece],
        (Lanes { row, term, depth, column }, dtype): (Lanes, DType),
        scope: &Scope,
    ) -> Option<State> {
        let ([product, maximum], _) = family.folds(self.graph, pieces, &self.b.vars)?;
        let flat = |expr| self.storage.flat(&self.b, expr);
        let (inner, outer) = (product.fold.as_ref()?, maximum.fold.as_ref()?);
        let (axis, [x, y]) = (&outer.axes[0], factors(inner)?);
        let [query, key] = if y.uses(axis.var) { [x, y] } else { [y, x] }.map(|factor| {
            let value = self.b.put(&flat(factor), inner.axes[0].var, depth);
            Expr::guard(inner.axes[0].within(&depth.into()).into(), value, Expr::Const(0.0))
        });
        let weight = self.b.put(&flat(&product.value), family.width, column);
        let weight = Expr::guard(
            vec![-Index::from(column) + self.b.vars[family.width].max],
            weight,
            Expr::Const(0.0),
        );
        let score = by_reciprocals(flat(&outer.step));

        let is_stored = self.storage.find(&self.b, &maximum.out).is_some();
        let state = State {
            maximum: self.filled(body, "maximum", &[row], f64::NEG_INFINITY),
            plain: self.filled(body, "total", &[row], 0.0),
            weighted: self.filled(body, "weighted", &[row, column], 0.0),
            lost: is_stored.then(|| self.filled(body, "lost", &[row], 0.0)),
        };
        let query = self.tile(body, ("query", dtype), &query, &scope.with_lanes(&[row, depth]));
        body.extend(self.blocks_of_terms(axis, term, scope, |w, terms| {
            let (mut body, at) = (Vec::new(), |w: &Self, expr| w.b.put(expr, axis.var, &terms.at));
            let right = w.factor(
                &mut body,
                ("key", dtype),
                at(w, &key),
                (terms, false),
                &scope.with_lanes(&[depth, term]),
            );
            let sum = w.filled(&mut body, "products", &[row, term], 0.0);
            body.push(Stmt::Dot { sum: sum.clone(), left: query.clone(), right });
            let score = with_acc(&at(w, &score), &read(&sum));
            let left = w.exponentiate(
                &mut body,
                (score, terms),
                (&state, dtype),
                &scope.with_lanes(&[row, term]),
            );
            let right = w.factor(
                &mut body,
                ("weight", dtype),
                at(w, &weight),
                (terms, false),
                &scope.with_lanes(&[term, column]),
            );
            w.weigh(&mut body, [left, right], &state.weighted, scope);
            body
        }));

        // A product of tiles masks by factors of zero, which make a NaN of a masked infinity.
        let Span { origin, steps, is_ragged, .. } = self.span(axis, true, scope);
        if is_ragged {
            let mut again = vec![Stmt::Set { to: state.weighted.clone(), value: Expr::Const(0.0) }];
            again.extend(self.serial(self.b.name(axis.var), (0.into(), steps), |w, step| {
                let (mut body, term) = (Vec::new(), origin + step);
                let [key, score, weight] =
                    [&key, &score, &weight].map(|x| w.b.put(x, axis.var, &term));
                let own =
                    |value, otherwise| Expr::guard(axis.within(&term).into(), value, otherwise);
                let terms = own(Expr::binary(Binary::Mul, read(&query), key), Expr::Const(0.0));
                let compute = w.b.compute;
                let terms =
                    w.tile(&mut body, ("terms", compute), &terms, &scope.with_lanes(&[row, depth]));
                let product = w.joined(&mut body, "product", &terms, FoldOp::Sum, false);
                let power = w.b.exp_less(with_acc(&score, &read(&product)), &state.maximum);
                let sum = read(&state.weighted);
                let step = own(Expr::Fma(Box::new([power, weight, sum.clone()])), sum);
                w.set(&mut body, &state.weighted, &step, &scope.with_lanes(&[row, column]));
                body
            }));
            body.push(Stmt::IfNan { tile: state.weighted.clone(), body: again });
        }
        Some(state)
    }

    /// Adds the product of two tiles to `sum`. In the compute type its terms are a run of their own.
    fn weigh(
        &mut self,
        body: &mut Vec<Stmt>,
        [left, right]: [Access; 2],
        sum: &Access,
        scope: &Scope,
    ) {
        if self.b.buffer(left.buffer).dtype != self.b.compute {
            return body.push(Stmt::Dot { sum: sum.clone(), left, right });
        }
        let run = self.filled(body, "run", &lanes(sum), 0.0);
        body.push(Stmt::Dot { sum: run.clone(), left, right });
        self.set(body, sum, &Expr::binary(Binary::Add, read(&run), read(sum)), scope);
    }

    /// Raises the maxima, rescales the sums by as much, and gives exp(score − maximum) in `dtype`.
    fn exponentiate(
        &mut self,
        body: &mut Vec<Stmt>,
        (score, terms): (Expr<Access>, &Terms),
        (state, dtype): (&State, DType),
        scope: &Scope,
    ) -> Access {
        let (compute, rows) = (self.b.compute, scope.with_lanes(&scope.lanes[..1]));
        let score = Expr::guard(terms.own.clone(), score, Expr::Const(f64::NEG_INFINITY));
        let scores = self.tile(body, ("scores", compute), &score, scope);
        if let Some(lost) = &state.lost {
            let only_nan = Expr::Select(
                Compare::Equal,
                Box::new([read(&scores), read(&scores), Expr::Const(0.0), read(&scores)]),
            );
            let nans = self.tile(body, ("nans", compute), &only_nan, scope);
            let found = self.joined(body, "found", &nans, FoldOp::Sum, false);
            self.set(body, lost, &Expr::binary(Binary::Add, read(lost), read(&found)), &rows);
        }
        let greatest = self.joined(body, "greatest", &scores, FoldOp::Max, false);
        let raised = Expr::binary(Binary::Max, read(&greatest), read(&state.maximum));
        // Rows of −∞ then sum to 0 and not to NaN.
        let floor = Expr::binary(Binary::Max, raised.clone(), Expr::Const(-compute.greatest()));
        let floor = self.tile(body, ("floor", compute), &floor, &rows);
        let exp_less = |tile| Expr::exp_less(read(tile), read(&floor));
        let rescale = self.tile(body, ("rescale", compute), &exp_less(&state.maximum), &rows);
        self.set(body, &state.maximum, &raised, &rows);
        let powers = self.tile(body, ("powers", compute), &exp_less(&scores), scope);
        let sum = self.joined(body, "row_sum", &powers, FoldOp::Sum, false);
        let plain = Expr::Fma(Box::new([read(&state.plain), read(&rescale), read(&sum)]));
        self.set(body, &state.plain, &plain, &rows);
        self.set(
            body,
            &state.weighted,
            &Expr::binary(Binary::Mul, read(&state.weighted), read(&rescale)),
            &rows,
        );
        if dtype == compute {
            powers
        } else {
            self.tile(body, ("rounded", dtype), &read(&powers), scope)
        }
    }

    /// Stores what other stages read.
    fn finish(
        &mut self,
        body: &mut Vec<Stmt>,
        family: &Online,
        pieces: &[Piece],
        (state, column): (&State, Var),
        scope: &Scope,
    ) {
        if let Some(lost) = &state.lost {
            self.set(
                body,
                &state.maximum,
                &Expr::binary(Binary::Add, read(&state.maximum), read(lost)),
                scope,
            );
        }
        let own = [(Some(family.maximum), &state.maximum), (family.plain, &state.plain)];
        let value_of = |w: &Self, node: &Node, sum| w.storage.finished(&w.b, node, sum, &own);
        for (array, tile) in own {
            let Some(node) = array.and_then(|array| self.part(array, pieces)) else { continue };
            if node.value != Expr::Acc {
                self.set(body, tile, &value_of(self, &node, tile), scope);
            }
            if let Some(out) = self.storage.find(&self.b, &node.out) {
                self.store(body, &out, &read(tile), scope);
            }
        }
        if let Some(node) = self.part(family.weighted, pieces)
            && let Some(out) = self.storage.find(&self.b, &node.out)
        {
            let mut scope = scope.with_lanes(&[scope.lanes[0], column]);
            scope.exists.push(-Index::from(column) + self.b.vars[family.width].max);
            let value = self.b.put(&value_of(self, &node, &state.weighted), family.width, column);
            self.store(body, &self.b.moved(&out, family.width, column), &value, &scope);
        }
    }
}
