//! One pass over the terms of a tuple whose folds read short products, as in FlashAttention.
//!
//! For each block of terms a warp computes its rows of the products, and adds what each fold makes of them.
//! A fold with an axis of its own is a product again. No element of a short product leaves its registers.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::{Fold, FoldOp};
use rhocast_algebra::expr::Binary;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::tiled::{Access, Layout, Panel, Stmt};

use super::build::{Builder, TILE_THREADS, set};
use super::matrix::LEAST_SIDE;
use super::occupancy::{shared_for, values_for};
use super::sides::{Sides, Tile};
use super::tables::{Control, power_above, read};
use super::terms::{LINE_HALVES, Terms, matrix_elements};
use super::tuples::Tuple;
use super::work::Work;
use crate::graph::{Node, has_acc, replace, with_acc};
use crate::target::{ceil_div, round_up};

/// The registers of a thread for each tile of rows, beside its accumulators: the fragments of a factor, and
/// the maxima, sums and scales of its rows.
const ROW_REGISTERS: i64 = 20;

/// The sizes of a pass.
#[derive(Clone, Copy)]
pub struct Sizes {
    warps: i64,
    /// The rows of a block.
    pub rows: i64,
    /// The terms that it takes at a time.
    terms: i64,
    registers: i64,
}

/// A fold of a tuple, with the tile that it adds to.
struct Member {
    /// Its value and its result are along the lanes, as is the second factor of a step with a `column`.
    node: Node<Access>,
    op: FoldOp,
    /// Its term, or with a column the first factor of that.
    term: Expr<Access>,
    weight: Option<(Expr<Access>, Var)>,
    valid: Vec<Index>,
    sum: Access,
}

/// A short product: what stands for it, its two factors, and the variable of their terms.
type Product = (Expr<Access>, [Expr<Access>; 2], Var);

impl Builder<'_> {
    /// A side of a product in whole tiles.
    fn padded(&self, side: i64) -> i64 {
        if self.freedom.compiler.is_some() {
            power_above(side).max(LEAST_SIDE)
        } else {
            round_up(side, LEAST_SIDE)
        }
    }

    /// The most rows, and then the most terms, that registers and shared memory hold while every core has a
    /// block. There are so many batches of so many rows, with products of these depths and folds of these widths.
    pub fn pass_sizes(
        &self,
        [batches, all_rows]: [i64; 2],
        [depths, widths]: [&[i64]; 2],
        dtype: DType,
    ) -> Option<Sizes> {
        let (unit, pins, stages) = (self.freedom.unit, self.freedom.pins, self.most_stages(2));
        let most_warps = self.threads_for(TILE_THREADS) / unit.lanes;
        let low = power_above(all_rows).clamp(unit.rows, unit.rows * most_warps.max(1));
        let fills = all_rows > low
            && batches.saturating_mul(ceil_div(all_rows, 2 * low)) >= self.shape.cores;
        let [depths, widths] =
            [depths, widths].map(|sides| Vec::from_iter(sides.iter().map(|it| self.padded(*it))));
        // With so many rows, the most terms from `least` on with which so many blocks share a core.
        let sized = |rows: i64, least: i64, blocks: i64| {
            let warps =
                (rows / unit.rows).min(most_warps << u32::from(self.freedom.compiler.is_some()));
            let halved = std::iter::successors(Some(pins.block.unwrap_or(LINE_HALVES)), |terms| {
                Some(terms / 2)
            });
            let least = pins.block.unwrap_or(least).max(LEAST_SIDE);
            halved.take_while(|terms| *terms >= least).find_map(|terms| {
                let sums = widths.iter().sum::<i64>() + terms * depths.len() as i64;
                let registers =
                    rows / warps / unit.rows * (sums * unit.rows / unit.lanes + ROW_REGISTERS);
                let panels = |sides: &[i64], other| {
                    sides.iter().map(|it| matrix_elements(*it, other)).sum::<i64>()
                };
                let elements = panels(&depths, rows)
                    + stages * (panels(&depths, terms) + panels(&widths, terms));
                let fits = registers <= values_for(self.shape, warps * unit.lanes)
                    && elements * dtype.bytes() <= shared_for(self.shape, blocks.max(1));
                fits.then_some(Sizes { warps, rows, terms, registers })
            })
        };
        let high = self.scaled(if fills && dtype != self.compute { 2 * low } else { low });
        let [high, low] =
            [high, low.min(high)].map(|rows| pins.rows.unwrap_or(rows).max(unit.rows));
        // Each scheduler of a core should have a warp, if not two.
        let filling = most_warps * unit.rows / low;
        let mut wishes = [2 * filling, filling, 1]
            .into_iter()
            .filter(|_| most_warps > 0 && self.shape.features.shuffle);
        wishes.find_map(|blocks| {
            sized(high, 2 * LEAST_SIDE, blocks).or_else(|| sized(low, LEAST_SIDE, blocks))
        })
    }

    /// The schedule of a tuple, given the work of its products and its folds. Only the folds that are `kept` are stored.
    pub fn pass(
        &mut self,
        title: &str,
        tuple: &Tuple,
        [products, folds]: [&[Work]; 2],
        kept: &[bool],
    ) -> Vec<Stmt> {
        let (Some((sizes, dtype)), unit) = (tuple.pass, self.freedom.unit) else {
            unreachable!("it has products")
        };
        let Sizes { warps, rows, terms, registers } = sizes;
        let decision = format!(
            "one pass in {dtype}: {warps} warps have {} rows each, and take {terms} terms at a time",
            rows / warps
        );
        let because = "numerics are relaxed, the folds read their products a block at a time, and vector.registers \
                       holds their accumulators";
        let rule = if tuple.maximum.is_some() { "online softmax" } else { "pass" };
        self.reasons.add(title, rule, decision, because);
        for (field, pin) in [
            ("rows", self.freedom.pins.rows == Some(rows)),
            ("block", self.freedom.pins.block.is_some()),
        ] {
            if pin {
                self.pinned(
                    title,
                    format!("{field} of {}", if field == "rows" { rows } else { terms }),
                );
            }
        }
        self.draft.approximate = true;
        self.keeps(registers + self.shape.registers / 8);
        let threads = self.take_threads(
            (warps * unit.lanes).max(self.freedom.compiler.map_or(1, |_| TILE_THREADS)),
        );
        self.multiplies(dtype, threads, (registers - ROW_REGISTERS) * warps * unit.lanes);
        let lead = Work { region: Vec::new(), ..folds[0].clone() };
        let sides = Sides::new(&tuple.axes, &tuple.rows, &[]).at_least(self, [rows, 1]);
        sides.each_tile(self, (&lead, [rows, 1]), |b, tile| {
            let Some(fold) = &tile.part.node.fold else { return Vec::new() };
            let (row, terms) = (tile.lanes[0], Terms::new(b, &fold.axes, &tile.lanes, terms));
            let mut pass = Pass {
                tile,
                row,
                terms,
                dtype,
                sides: BTreeMap::new(),
                products: Vec::new(),
                members: Vec::new(),
                maximum: None,
            };
            let mut body = Vec::new();
            products.iter().for_each(|work| pass.add_product(b, work));
            for (work, (array, column)) in folds.iter().zip(&tuple.folds) {
                pass.maximum =
                    pass.maximum.or((Some(*array) == tuple.maximum).then_some(pass.members.len()));
                pass.add_member(b, &mut body, work, *column);
            }

            body.extend(pass.all_terms(b));
            body.extend(pass.finish(b, kept));
            let columns = pass
                .sides
                .values()
                .filter(|var| pass.members.iter().any(|it| it.sum.offset.uses(**var)));
            let others =
                [pass.terms.within].into_iter().chain(columns.copied()).map(|var| (var, 1, 2));
            let lanes = Vec::from_iter([(row, warps, 2)].into_iter().chain(others));
            b.tile(&lanes, Layout::Matrix(unit), body)
        })
    }
}

/// The part of a tuple that a block has.
struct Pass<'t> {
    tile: &'t Tile,
    row: Var,
    terms: Terms,
    dtype: DType,
    /// One variable for all depths and widths of a size, so that factors that are alike share their panel.
    sides: BTreeMap<i64, Var>,
    products: Vec<Product>,
    members: Vec<Member>,
    /// The member against which others take their exponentials.
    maximum: Option<usize>,
}

impl Pass<'_> {
    /// The variable for a depth or a width, and the condition for it to lie inside `axis`.
    fn side(&mut self, b: &mut Builder, axis: Var) -> (Var, Vec<Index>) {
        let size = b.padded(b.extent(axis));
        let var = *self.sides.entry(size).or_insert_with(|| b.tables.counter(b.name(axis), size));
        (var, vec![-Index::from(var) + b.vars[axis].max])
    }

    fn add_product(&mut self, b: &mut Builder, Work { node, .. }: &Work) {
        let Some(Fold { axes, step, .. }) = &node.fold else { return };
        let (depth, inside) = self.side(b, axes[0].var);
        let factors = [0, 1].map(|at| {
            b.or_zero(
                inside.clone(),
                b.put(&self.tile.own(b, &step.operands()[at]), axes[0].var, depth),
            )
        });
        self.products.push((self.tile.own(b, &read(&node.out)), factors, depth));
    }

    fn add_member(
        &mut self,
        b: &mut Builder,
        body: &mut Vec<Stmt>,
        work: &Work,
        column: Option<Var>,
    ) {
        let (mut work, mut valid) =
            (work.with(&self.tile.place, &b.vars), self.tile.part.valid.clone());
        let side = column.map(|axis| (axis, self.side(b, axis)));
        if let Some((axis, (var, inside))) = &side {
            work = work.with(&[(*axis, (*var).into())], &b.vars);
            valid.extend(inside.clone());
        }
        let Some(fold) = &work.node.fold else { return };
        let weight = side
            .map(|(_, (var, inside))| (b.or_zero(inside, fold.step.operands()[1].clone()), var));
        let term = by_reciprocals(if weight.is_some() {
            fold.step.operands()[0].clone()
        } else {
            fold.term()
        });
        let lanes =
            Vec::from_iter([self.row].into_iter().chain(weight.iter().map(|(_, var)| *var)));
        let (op, mut start) = (fold.op, fold.op.start());
        if self.maximum == Some(self.members.len()) && work.node.value != Expr::Acc {
            start = b.guard(&valid, with_acc(&work.node.value, &start), op.start());
        }
        let sum = b.computed(body, format!("{}_acc", work.name), &lanes, start);
        self.members.push(Member { node: work.node, op, term, weight, valid, sum });
    }

    /// The loop over the blocks of terms, inside the one step that fills the panels of the rows.
    fn all_terms(&self, b: &mut Builder) -> Vec<Stmt> {
        let (terms, valid, stages) = (&self.terms, &self.tile.part.valid, b.most_stages(2));
        let mut body = b.pipeline((0.into(), 1.into()), 1, |b, _| {
            let left = |(_, [left, _], depth): &Product| {
                let value = b.or_zero(valid.clone(), left.clone());
                b.matrix_panel(value, [self.row, *depth], self.dtype, 1)
            };
            let rows: Vec<Panel> = self.products.iter().map(left).collect();
            let blocks = b.pipeline(terms.blocks(), stages, |b, block| {
                let (mut panels, mut body, mut scores) =
                    (Vec::<Panel>::new(), Vec::new(), Vec::new());
                let mut panel =
                    |b: &mut Builder, value: &Expr<Access>, side: Var| {
                        let value = terms.operand(b, value, Vec::new(), block);
                        let is_same = |it: &Panel| it.value == value && it.axes.contains(&side);
                        let at = panels.iter().position(is_same).unwrap_or(panels.len());
                        panels.extend((at == panels.len()).then(|| {
                            b.matrix_panel(value, [side, terms.within], self.dtype, stages)
                        }));
                        panels[at].at.clone()
                    };
                for ((_, [_, right], depth), left) in self.products.iter().zip(&rows) {
                    let lanes = [self.row, terms.within];
                    let sum = b.computed(&mut body, "products", &lanes, Expr::Const(0.0));
                    body.push(Stmt::Dot {
                        sum: sum.clone(),
                        left: left.at.clone(),
                        right: panel(b, right, *depth),
                        term: *depth,
                    });
                    scores.push(sum);
                }
                for (member, from) in
                    self.members.iter().zip(self.block_terms(b, &mut body, &scores, block))
                {
                    match (from, &member.weight) {
                        (Some(left), Some((weight, column))) => {
                            let right = panel(b, weight, *column);
                            body.extend(self.weigh(b, &member.sum, [left, right]));
                        }
                        (Some(from), None) => body.push(Stmt::Join {
                            to: member.sum.clone(),
                            from,
                            op: member.op,
                            through: None,
                        }),
                        (None, _) => {}
                    }
                }
                (panels, body)
            });
            (rows, blocks)
        });
        for member in &self.members {
            let Some((weight, _)) = &member.weight else { continue };
            body.extend(b.again_if_nan((terms, valid), &member.sum, |b, term| {
                self.one_term(b, (member, weight), term)
            }));
        }
        body
    }

    /// Adds the product of a tile and a panel to `sum`. In the compute type its terms are a run of their own.
    fn weigh(&self, b: &mut Builder, sum: &Access, [left, right]: [Access; 2]) -> Vec<Stmt> {
        let (mut body, term) = (Vec::new(), self.terms.within);
        if self.dtype != b.compute {
            return vec![Stmt::Dot { sum: sum.clone(), left, right, term }];
        }
        let run = b.computed(&mut body, "run", &rhocast_onf::tiled::lanes(sum), Expr::Const(0.0));
        body.push(Stmt::Dot { sum: run.clone(), left, right, term });
        [body, set(sum, Expr::binary(Binary::Add, read(&run), read(sum)))].concat()
    }

    /// A member's term at `term`, where these tiles hold the products.
    fn placed(
        &self,
        b: &Builder,
        member: &Member,
        scores: &[Access],
        term: &Index,
    ) -> Expr<Access> {
        let mut value = member.term.clone();
        self.products
            .iter()
            .zip(scores)
            .for_each(|((element, ..), tile)| replace(&mut value, element, &read(tile)));
        if let Some(maximum) = self.maximum.map(|at| &self.members[at]) {
            // With the least finite number for −∞, a row with no terms sums to 0 and not to NaN.
            replace(&mut value, &read(&maximum.node.out), &floor(b, &maximum.sum));
        }
        self.terms.place(b, &value, term)
    }

    /// A tile of each member's terms in a block, but for the maximum's. That is raised, and the sums that are
    /// taken against it are rescaled by as much.
    fn block_terms(
        &self,
        b: &mut Builder,
        body: &mut Vec<Stmt>,
        scores: &[Access],
        block: &Index,
    ) -> Vec<Option<Access>> {
        let (lanes, term) = ([self.row, self.terms.within], self.terms.of(block));
        let mut values =
            Vec::from_iter(self.members.iter().map(|it| self.placed(b, it, scores, &term)));
        // A tile of `value`, with `blank` for the terms that a row does not have.
        let masked = |b: &mut Builder,
                      body: &mut Vec<Stmt>,
                      name: &str,
                      value: Expr<Access>,
                      blank: Expr<Access>| {
            let reads_memory = value.reads().iter().any(|from| !b.is_register(from));

            let dtype = b.type_of(&value);
            let tile = b.registers(name, dtype, &lanes);
            if !reads_memory {
                let blanked = set(&tile, b.guard(&self.terms.has(&term), read(&tile), blank));
                body.extend(
                    [set(&tile, value), b.choose(&self.terms.is_whole(block), Vec::new(), blanked)]
                        .concat(),
                );
                return tile;
            }
            let exists = self.tile.part.valid.clone();
            let versions = [exists.clone(), [exists, self.terms.has(&term)].concat()];
            let [whole, edge] =
                versions.map(|all| set(&tile, b.guard(&all, value.clone(), blank.clone())));
            body.extend(b.choose(&self.terms.is_whole(block), whole, edge));
            tile
        };
        let mut powers = None;
        if let Some((at, maximum)) = self.maximum.map(|at| (at, &self.members[at].sum)) {
            let score = std::mem::replace(&mut values[at], Expr::Const(0.0));
            let scores = masked(b, body, "scores", score.clone(), FoldOp::Max.start());
            let before = b.computed(body, "before", &[self.row], read(maximum));
            body.push(Stmt::Join {
                to: maximum.clone(),
                from: scores.clone(),
                op: FoldOp::Max,
                through: None,
            });
            let least = b.computed(body, "floor", &[self.row], floor(b, maximum));
            let scale =
                b.computed(body, "scale", &[self.row], Expr::exp_less(read(&before), read(&least)));
            let own =
                b.computed(body, "powers", &lanes, Expr::exp_less(read(&scores), read(&least)));
            for (member, value) in
                self.members.iter().zip(&mut values).filter(|(_, it)| it.reads().contains(&maximum))
            {
                replace(value, &Expr::exp_less(score.clone(), floor(b, maximum)), &read(&own));
                body.extend(set(
                    &member.sum,
                    Expr::binary(Binary::Mul, read(&scale), read(&member.sum)),
                ));
            }
            powers = Some(own);
        }
        b.name_repeats(&mut values, |b, value| masked(b, body, "part", value, Expr::Const(0.0)));
        let tile = |(at, (member, value)): (usize, (&Member, Expr<Access>))| match &powers {
            _ if Some(at) == self.maximum => None,
            Some(own) if value == read(own) => Some(own.clone()),
            _ => Some(masked(b, body, "terms", value, member.op.start())),
        };
        self.members.iter().zip(values).enumerate().map(tile).collect()
    }

    /// One step of a member by its definition, against the final maximum.
    fn one_term(
        &self,
        b: &mut Builder,
        (member, weight): (&Member, &Expr<Access>),
        term: &Index,
    ) -> Vec<Stmt> {
        let (mut body, mut scores) = (Vec::new(), Vec::new());
        for (_, factors, depth) in &self.products {
            let (sum, name) =
                (b.computed(&mut body, "product", &[self.row], Expr::Const(0.0)), b.name(*depth));
            body.extend(b.serial(name, (0.into(), b.extent(*depth).into()), |b, at| {
                let [left, right] =
                    factors.each_ref().map(|it| b.put(&self.terms.place(b, it, term), *depth, &at));
                set(&sum, Expr::Fma(Box::new([left, right, read(&sum)])))
            }));
            scores.push(sum);
        }
        let left =
            b.computed(&mut body, "term", &[self.row], self.placed(b, member, &scores, term));
        let operands = [read(&left), self.terms.place(b, weight, term), read(&member.sum)];
        [body, set(&member.sum, Expr::Fma(Box::new(operands)))].concat()
    }

    /// Gives each member its value, which may read those before it, and stores those that are kept.
    fn finish(&self, b: &mut Builder, kept: &[bool]) -> Vec<Stmt> {
        let mut body = Vec::new();
        for (Member { node, valid, sum, weight, .. }, is_kept) in self.members.iter().zip(kept) {
            let mut value = with_acc(&by_reciprocals(node.value.clone()), &read(sum));
            self.members
                .iter()
                .take_while(|it| it.sum != *sum)
                .for_each(|it| replace(&mut value, &read(&it.node.out), &read(&it.sum)));
            let mut own = Vec::new();
            if weight.is_none() && value != read(sum) && b.type_of(&value) == b.compute {
                own = set(sum, std::mem::replace(&mut value, read(sum)));
            }
            own.extend(is_kept.then(|| Stmt::Set { to: node.out.clone(), value }));
            body.extend(b.when(valid, own));
        }
        body
    }
}

/// A maximum, or the least finite number if that is more.
fn floor(b: &Builder, maximum: &Access) -> Expr<Access> {
    Expr::binary(Binary::Max, read(maximum), Expr::Const(-b.compute.greatest()))
}

/// `expr` with a product in the place of each division, so that a reciprocal serves many elements.
fn by_reciprocals(mut expr: Expr<Access>) -> Expr<Access> {
    expr.rewrite(&mut |node| {
        if let Expr::Binary(Binary::Div, x) = node
            && !has_acc(&x[1])
            && x[0] != Expr::Const(1.0)
        {
            let reciprocal = Expr::binary(Binary::Div, Expr::Const(1.0), x[1].clone());
            *node = Expr::binary(Binary::Mul, x[0].clone(), reciprocal);
        }
    });
    expr
}
