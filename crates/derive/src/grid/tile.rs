//! A serial fold whose operands pass through shared memory. Each thread has a Cartesian pack of
//! the results of its block's tile, in any semiring and with any term.

use rhocast_algebra::dnf::Fold;
use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, BufferId, Stmt, VECTOR_BYTES};

use super::build::{BLOCK_THREADS, Builder, SECTOR_BYTES, power_above, power_below, read, store};
use super::elementwise::WRITTEN_OPERATIONS;
use super::occupancy::values_for;
use super::panel::{HELD_ELEMENTS, Operand, Panel, Terms, inner_terms, panel_size};
use super::runs::{Runs, Starts, registers_per_sum};
use super::sides::{Sides, Tile};
use super::work::Work;
use crate::graph::{has_acc, with_acc};
use crate::target::operations;

/// The threads of a block that computes a tile. Several such blocks fit a core with the largest pack.
pub const TILE_THREADS: i64 = 128;
/// The most results of a thread. With 8 by 8, a load from shared memory feeds sixteen operations.
const LARGEST_PACK: i64 = 64;
/// A tile shrinks to give every core one, but not below so many results for each thread.
const SMALLEST_PACK: i64 = 8;
/// Shared memory pays if each element of both operands is read this often.
const LEAST_REUSE: i64 = 4;
/// The bytes of a row of an operand that a block of terms has: two sectors.
const DEPTH_BYTES: i64 = 2 * SECTOR_BYTES;
/// A fold that reuses nothing repays its barriers from this many terms.
const LEAST_RELAYED_TERMS: i64 = 64;
/// The most operands that are copied.
const MOST_PANELS: usize = 8;
/// A block computes with one panel while it loads the next.
const STAGES: i64 = 2;
/// A read of this buffer stands for the operand whose position is its offset.
const PLACEHOLDER: BufferId = BufferId(u32::MAX);

/// A step with placeholders, and the operands that they stand for.
type Split = (Expr<Access>, Vec<Expr<Access>>);

struct Plan {
    sides: Sides,
    threads: i64,
    /// The rows and the columns of a thread.
    pack: [i64; 2],
    depth: i64,
    stages: i64,
}

/// The counters of a thread's results along one side: `(group · threads + thread) · width + lane`.
struct Share {
    group: Var,
    lane: Var,
    position: Index,
}

impl Builder<'_> {
    /// Whether two operands of a fold each serve several results that the other varies along.
    pub fn is_product(&self, work: &Work) -> bool {
        let sides = work.node.fold.as_ref().map(|fold| Sides::of(self, work, fold));
        sides.is_some_and(|sides| sides.extents(self).iter().all(|extent| *extent >= LEAST_REUSE))
    }

    pub fn tile(&mut self, work: &Work, fold: &Fold<Access>) -> Option<Vec<Stmt>> {
        (fold.order.strands == 1 && inner_terms(&fold.axes).is_some()).then_some(())?;
        let plan = match self.is_product(work) && work.node.terms(&self.vars) >= LEAST_REUSE {
            true => self.plan_product(work, fold)?,
            false => self.plan_relay(work, fold)?,
        };
        let [rows, columns] = plan.pack;
        let held = (plan.sides.sizes().iter().sum::<i64>() * plan.depth / plan.threads)
            .min(2 * HELD_ELEMENTS);
        let values =
            (registers_per_sum(fold) * rows * columns + 2 * (rows + columns) + held) * self.words();

        self.keeps(
            values + self.registers_for(&fold.step, 1).max(self.registers_for(&work.node.value, 1)),
        );
        let thread = self.thread(plan.threads);
        let (rest, operands) = self.operands(&Tile::whole(work, &plan.sides), &fold.step);
        Some(plan.sides.each_tile(self, work, |b, tile| {
            let operands = operands.iter().map(|operand| tile.own(b, operand)).collect();
            b.compute_tile(tile, &plan, &thread, (tile.own(b, &rest), operands))
        }))
    }

    /// The largest tile whose pack fits the registers, and of which there is one for every core.
    fn plan_product(&mut self, work: &Work, fold: &Fold<Access>) -> Option<Plan> {
        let threads = self.threads_for(TILE_THREADS);
        let mut sides = Sides::of(self, work, fold);
        let (rest, _) = self.operands(&Tile::whole(work, &sides), &fold.step);
        let cost = operations(&rest).max(operations(&work.node.value) / 8).max(1);
        // The accumulators and their totals leave a thread as many values again as one set of them.
        let by_registers =
            values_for(self.shape, 2 * threads) / ((1 + registers_per_sum(fold)) * self.words());
        let mut most = power_below(LARGEST_PACK.min(by_registers).min(WRITTEN_OPERATIONS / cost));
        if self.freedom.single_row {
            most = most.min(LARGEST_PACK.isqrt());
        }
        while let Some(larger) = sides.doubled(self) {
            let fills = larger.tiles(self) >= self.blocks_on_offer()
                || larger.area() <= threads * SMALLEST_PACK;
            if larger.area() > threads * most
                || !fills
                || self.deepest(work, &larger, LEAST_REUSE).is_none()
            {
                break;
            }
            sides = larger;
        }
        let lacks_registers = self.lacks_registers(work, fold, sides.area() / threads, threads);
        let bytes = if lacks_registers { DEPTH_BYTES / 2 } else { DEPTH_BYTES };
        let (depth, stages) = self.deepest(work, &sides, bytes / self.compute.bytes())?;
        let threads = self.threads_for(threads.min(sides.area()));
        let ([rows, columns], pack) = (sides.sizes(), (sides.area() / threads).max(1));
        let wanted = if self.freedom.single_row { pack } else { 1 << pack.ilog2().div_ceil(2) };
        let down = (pack / wanted.min(columns)).min(rows);
        let decision = format!(
            "a block has {}, and a thread {down} × {}; {depth} terms at a time in {stages} buffers",
            sides.show(self),
            pack / down
        );
        let because = format!(
            "vector.registers allows a pack of {most}, gpu.block_shared holds the panels, and a larger tile \
             would leave cores idle"
        );
        self.reasons.add(&work.name, "tile", decision, because);
        Some(Plan { sides, threads, pack: [down, pack / down], depth, stages })
    }

    /// Whether a thread lacks the registers for a whole block of terms on its way: the totals of runs
    /// take many, the masks of ranges that differ take more, and an element that is widened takes two.
    fn lacks_registers(&self, work: &Work, fold: &Fold<Access>, pack: i64, threads: i64) -> bool {
        let ends = fold.axes.iter().flat_map(|axis| [&axis.start, &axis.stop]);
        let is_widened = |from: &&Access| self.buffer(from.buffer).dtype != self.compute;
        registers_per_sum(fold) > 1
            && 2 * registers_per_sum(fold) * pack * self.words()
                > values_for(self.shape, 2 * threads)
            && ends.flat_map(Index::vars).any(|var| work.node.axes.contains(&var))
            && fold.step.reads().iter().any(is_widened)
    }

    /// The plan for a long fold with too few results to keep loads in flight, or whose loads would
    /// not coalesce. All threads load, and a few of them fold.
    fn plan_relay(&mut self, work: &Work, fold: &Fold<Access>) -> Option<Plan> {
        let (node, inner) = (&work.node, work.inner_axis()?.var);
        let largest = self.largest_read(&fold.step, &node.all_axes())?;
        let scattered = self.stride_of(&largest.offset, inner) == 1
            && self.extent(inner) * self.compute.bytes() > SECTOR_BYTES
            && node.axes.iter().any(|axis| largest.offset.uses(*axis))
            && self.contiguous_axis(largest, &node.axes).is_none();
        let (results, threads) = (node.elements(&self.vars), self.threads_for(BLOCK_THREADS));
        let few = results.saturating_mul(4) <= self.blocks_on_offer() * threads
            && self.is_global(largest);
        (node.terms(&self.vars) >= LEAST_RELAYED_TERMS && (few || scattered)).then_some(())?;

        let mut sides = Sides::of(self, work, fold);
        let sector = if sides.lies_along_rows() { SECTOR_BYTES / self.compute.bytes() } else { 1 };
        let most = (results / self.blocks_on_offer()).max(sector).min(threads);
        while let Some(larger) = sides.doubled(self).filter(|larger| larger.area() <= most) {
            sides = larger;
        }
        let wanted = power_below(HELD_ELEMENTS / self.words() * threads / sides.area());
        let (depth, stages) = self.deepest(work, &sides, wanted)?;
        let decision =
            format!("{threads} threads load {depth} terms at a time for {} results", sides.area());
        let because = match few {
            true => {
                "the fold is serial, and has too few results to keep the cores' loads in flight"
            }
            false => {
                "the fold is serial along its operand, which neighbours could not read together"
            }
        };
        self.reasons.add(&work.name, "relay", decision, because);
        Some(Plan { sides, threads, pack: [1, 1], depth, stages })
    }

    /// The most terms, up to `wanted`, whose panels fit in shared memory, and the slots that they need.
    fn deepest(&self, work: &Work, sides: &Sides, wanted: i64) -> Option<(i64, i64)> {
        let (_, operands) =
            self.operands(&Tile::whole(work, sides), &work.node.fold.as_ref()?.step);
        (1..=MOST_PANELS).contains(&operands.len()).then_some(())?;
        let terms = work.node.terms(&self.vars);
        let depths =
            std::iter::successors(Some(wanted.min(power_above(terms))), |depth| Some(depth / 2));
        let mut with_stages = depths
            .take_while(|depth| *depth > 1)
            .map(|depth| (depth, if depth < terms { STAGES } else { 1 }));
        with_stages.find(|(depth, stages)| {
            let bytes = operands.iter().map(|operand| {
                let along =
                    sides.rows.iter().chain(&sides.columns).filter(|(axis, _)| operand.uses(*axis));
                let (_, slot) =
                    panel_size(along.map(|(_, size)| size).product(), *depth, false, false);
                stages * slot * self.compute.bytes() + VECTOR_BYTES
            });
            bytes.sum::<i64>() <= self.shared_room()
        })
    }

    /// Replaces the largest parts of a step that vary by term and on one side at most by placeholders.
    fn operands(&self, tile: &Tile, step: &Expr<Access>) -> Split {
        let (folded, mut rest, mut operands) =
            (tile.part.node.fold_axes(), step.clone(), Vec::new());
        let mut pending = vec![(&mut rest, false)];
        while let Some((expr, guarded)) = pending.pop() {
            let along = |axes: &[Var]| axes.iter().any(|axis| expr.uses(*axis));
            if has_acc(expr) || (along(&tile.rows) && along(&tile.columns)) {
                let guarded = guarded || matches!(expr, Expr::Guard(..));
                pending.extend(expr.operands_mut().iter_mut().map(|operand| (operand, guarded)));
            } else if along(&folded) && !expr.reads().is_empty() {
                let operand = if guarded { self.kept_inside(expr) } else { expr.clone() };
                let at =
                    operands.iter().position(|known| *known == operand).unwrap_or(operands.len());
                operands.extend((at == operands.len()).then_some(operand));
                *expr = Expr::Read(Access { buffer: PLACEHOLDER, offset: (at as i64).into() });
            }
        }
        (rest, operands)
    }

    fn compute_tile(
        &mut self,
        tile: &Tile,
        plan: &Plan,
        thread: &Index,
        (rest, operands): Split,
    ) -> Vec<Stmt> {
        let Some(fold) = &tile.part.node.fold else { return Vec::new() };
        let terms = Terms::new(self, &fold.axes, &tile.locals(), plan.depth);
        let panels: Vec<Panel> = operands
            .into_iter()
            .map(|value| self.panel(tile, value, &terms, plan.stages))
            .collect();

        let mut body = Vec::new();
        let ([row, column], owners) = self.shares(&mut body, tile, plan.pack, thread);
        let (counters, place) = (
            [row.group, row.lane, column.group, column.lane],
            tile.at(self, &row.position, &column.position),
        );
        let placed = by_pairs(&place);
        let mine = tile.part.with(&place, &self.vars);
        let sums = self.registers(format!("{}_acc", mine.name), &counters);
        body.extend(self.start(&sums, &counters, fold.op.identity()));
        let runs = Runs::new(self, fold, &sums, &counters);
        let starts = fold.order.runs.first().map(|finest| Starts::of(fold, finest));
        let is_aligned = starts.is_none_or(|starts| starts.are_multiples_of(plan.depth));
        body.extend(runs.start.clone());

        let cost = (operations(&rest) * plan.pack[0] * plan.pack[1]).max(1);
        let unroll = power_below(2 * WRITTEN_OPERATIONS / cost).min(plan.depth).min(HELD_ELEMENTS);
        let reads_memory = rest.reads().iter().any(|from| from.buffer != PLACEHOLDER);
        let exists = if reads_memory { mine.valid.clone() } else { Vec::new() };
        body.extend(self.pipeline(
            &terms,
            &panels.iter().collect::<Vec<_>>(),
            plan.stages,
            |b, block| match is_aligned {
                true => runs.before(b, fold, &(block.clone() * plan.depth), 0),
                false => Vec::new(),
            },
            |b, block, slot| {
                // One term of every result, where `all` holds.
                let term = |b: &mut Self, term: Index, all: &[Index]| {
                    let (mut body, mut loaded) = (Vec::new(), Vec::new());
                    for panel in &panels {
                        let element =
                            b.put(&read(&panel.element(b, slot, &terms)), terms.within, &term);
                        let mut element = element.substitute(&placed, &b.vars);
                        for Share { group, lane, .. } in [&row, &column] {
                            let (loads, registers) = b.gather(&element, (&[*group], *lane), &[]);
                            body.extend(loads);
                            element = registers;
                        }
                        loaded.push(element);
                    }
                    let step = Expr::guard(
                        [&exists, all].concat(),
                        terms.place(b, &rest, block),
                        Expr::Acc,
                    );
                    let step = b.put(&step.substitute(&placed, &b.vars), terms.within, term);
                    let step = step.map_reads(&mut |from| match from.buffer {
                        PLACEHOLDER => loaded[from.offset.constant() as usize].clone(),
                        _ => read(from),
                    });
                    body.extend(b.unrolled(&counters, store(&sums, with_acc(&step, &read(&sums)))));
                    body
                };
                let first = block.clone() * plan.depth;
                let join = |b: &Self, at: &Index| match is_aligned {
                    true => Vec::new(),
                    false => runs.before(b, fold, &(first.clone() + at), 0),
                };
                let whole =
                    b.serial("round", (0.into(), (plan.depth / unroll).into()), |b, round| {
                        let at = b.counter("term", unroll);
                        let body = term(b, round.clone() * unroll + at, &[]);
                        [join(b, &(round * unroll)), b.unrolled(&[at], body)].concat()
                    });
                // A run that starts inside a round needs the block to go term by term.
                let mut is_whole = terms.is_whole(block);
                let uneven = starts.filter(|starts| !starts.are_multiples_of(unroll));
                let last = plan.depth - 1;
                is_whole.extend(uneven.map(|starts| starts.since(first.clone() + last) - last));
                let range = (
                    (terms.some.0.clone() - &first).greater(0),
                    (terms.some.1.clone() - &first).lesser(plan.depth),
                );
                let own =
                    if terms.is_ragged() { terms.lies_in(&terms.own(), block) } else { Vec::new() };
                let edge =
                    b.serial("term", range, |b, at| [join(b, &at), term(b, at, &own)].concat());
                b.when(&owners, b.choose(&is_whole, whole, edge))
            },
        ));
        body.extend(runs.finish);

        let value = with_acc(&mine.node.value, &read(&sums));
        let stores = self.assign(&mine.node.out, &value, column.lane, &mine.valid);
        body.extend(self.when(&owners, self.unrolled(&counters[..3], stores)));
        body
    }

    fn panel(&mut self, tile: &Tile, value: Expr<Access>, terms: &Terms, stages: i64) -> Panel {
        let axes: Vec<Var> = tile.locals().into_iter().filter(|axis| value.uses(*axis)).collect();
        // A result skips the terms that it does not have, so their operands may be anything.
        let (value, range) = match terms.is_ragged() {
            true => (self.kept_inside(&value), terms.declared(self)),
            false => (value, terms.some.clone()),
        };
        let operand = Operand { value, valid: tile.valid_along(&axes), axes, range };
        Panel::new(self, operand, terms, stages, None)
    }

    /// A thread's rows and columns, and the condition that it has any. Neighbours differ in their
    /// rows and pairs in their columns, so that half a warp reads either panel in one cycle.
    fn shares(
        &mut self,
        body: &mut Vec<Stmt>,
        tile: &Tile,
        pack: [i64; 2],
        thread: &Index,
    ) -> ([Share; 2], [Index; 1]) {
        let [down, over] = [self.count(&tile.rows) / pack[0], self.count(&tile.columns) / pack[1]];
        let pair = down.min(2);
        let row = (thread.div_floor(pair * over) * pair + thread.modulo(pair)).modulo(down);
        let sides = [
            ("row", row, down, pack[0]),
            ("column", thread.div_floor(pair).modulo(over), over, pack[1]),
        ];
        let shares = sides.map(|(name, own, threads, pack)| {
            let width = pack.min(VECTOR_BYTES / self.compute.bytes());
            let (group, lane) =
                (self.counter(format!("{name}s"), pack / width), self.counter(name, width));
            let own = self.named(body, format!("my_{name}"), own);
            Share { group, lane, position: (Index::from(group) * threads + own) * width + lane }
        });
        (shares, [-thread.clone() + (down * over - 1)])
    }
}
