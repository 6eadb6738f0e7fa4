//! A serial fold as outer products. Each thread has a Cartesian pack of the results of its block's tile, in
//! any semiring and with any term. The operands pass through shared memory, where the language names that.

use rhocast_algebra::dnf::Fold;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, BufferId, Layout, Stmt};

use super::access::WRITTEN_OPERATIONS;
use super::build::{BLOCK_THREADS, Builder, TILE_THREADS, set};
use super::occupancy::values_for;
use super::runs::{Runs, Starts, registers_per_sum};
use super::sides::{LEAST_REUSE, Sides, Tile};
use super::tables::{Control, SECTOR_BYTES, power_above, power_below, read};
use super::terms::{HELD_ELEMENTS, Terms, inner_terms};
use super::work::Work;
use crate::graph::{has_acc, with_acc};
use crate::target::operations;

/// The most results of a thread. With 8 by 8, a load from shared memory feeds sixteen operations.
const LARGEST_PACK: i64 = 64;
/// A tile shrinks to give every core one, but not below so many results for each thread.
const SMALLEST_PACK: i64 = 8;
/// The bytes of a row of an operand that a block of terms has: two sectors.
const DEPTH_BYTES: i64 = 2 * SECTOR_BYTES;
/// A fold that reuses nothing repays its barriers from this many terms.
const LEAST_RELAYED_TERMS: i64 = 64;
/// The most operands that are copied.
const MOST_PANELS: usize = 8;
/// The elements by which the rows of a panel are set apart. Two threads that store a vector each down its
/// columns then reach different halves of the banks.
const SKEW: i64 = 4;
/// A read of this buffer stands for the operand whose position is its offset.
const PLACEHOLDER: BufferId = BufferId(u32::MAX);

/// A step with placeholders, and the operands that they stand for, each with its side if it has one.
struct Split {
    rest: Expr<Access>,
    operands: Vec<(Expr<Access>, Option<usize>)>,
}

struct Plan {
    sides: Sides,
    threads: i64,
    /// The rows and the columns of a thread.
    pack: [i64; 2],
    depth: i64,
}

fn pitch(side: i64) -> i64 {
    side + SKEW * i64::from(side > SKEW)
}

impl Builder<'_> {
    pub fn outer_products(&mut self, work: &Work, fold: &Fold<Access>) -> Option<Vec<Stmt>> {
        let may_pack = self.freedom.derived && self.threads_for(TILE_THREADS) > 1;
        (may_pack && fold.order.strands == 1 && inner_terms(&fold.axes).is_some()).then_some(())?;
        let sides = Sides::of(self, work);
        let split = self.split(work, &sides, &fold.step);
        (1..=MOST_PANELS).contains(&split.operands.len()).then_some(())?;
        let plan = match self.is_product(work) && work.node.terms(&self.vars) >= LEAST_REUSE {
            true => self.plan_product((work, fold), sides, &split)?,
            false => self.plan_relay((work, fold), sides, &split)?,
        };
        let ([rows, columns], sizes) = (plan.pack, plan.sides.sizes());
        let held = (sizes.iter().sum::<i64>() * plan.depth / plan.threads).min(2 * HELD_ELEMENTS);
        let values = (registers_per_sum(fold) * rows * columns + 2 * (rows + columns) + held)
            * self.words_of(fold);
        self.keeps(
            values + self.registers_for(&fold.step, 1).max(self.registers_for(&work.node.value, 1)),
        );
        self.take_threads(plan.threads);
        Some(plan.sides.each_tile(self, (work, sizes), |b, tile| {
            let body = b.fold_tile(tile, &plan, &split);
            let lanes = [0, 1].map(|at| {
                let width = plan.pack[at].min(VECTOR_BYTES / b.compute.bytes());
                (tile.lanes[at], sizes[at] / plan.pack[at], width)
            });
            b.tile(&lanes, Layout::Outer, body)
        }))
    }

    /// The registers that an accumulator of a fold takes.
    fn words_of(&self, fold: &Fold<Access>) -> i64 {
        self.words().max(fold.op.dtype(self.compute).bytes() / 4)
    }

    /// Whether operands pass through panels. A compiler that places the threads could not index those.
    pub fn has_panels(&self) -> bool {
        self.shape.block_shared > 0 && self.freedom.compiler.is_none()
    }

    /// The largest tile whose pack fits the registers, and of which there is one for every core.
    fn plan_product(
        &mut self,
        (work, fold): (&Work, &Fold<Access>),
        sides: Sides,
        split: &Split,
    ) -> Option<Plan> {
        let (threads, vector) =
            (self.threads_for(TILE_THREADS), VECTOR_BYTES / self.compute.bytes());
        let cost = operations(&split.rest).max(operations(&work.node.value) / 8).max(1);
        // The accumulators and their totals leave a thread as many values again as one set of them.
        let by_registers = values_for(self.shape, 2 * threads)
            / ((1 + registers_per_sum(fold)) * self.words_of(fold));
        let largest = if self.freedom.single_row {
            LARGEST_PACK.isqrt()
        } else {
            LARGEST_PACK / if self.has_panels() { 1 } else { 2 }
        };
        let most = power_below(largest.min(by_registers).min(WRITTEN_OPERATIONS / cost));
        let pinned = self.freedom.pins.pack.map(|(rows, vectors)| [rows, vectors * vector]);
        let fits = |sides: &Sides| self.deepest(work, (sides, split), LEAST_REUSE).is_some();
        let sides = match pinned {
            Some([rows, columns]) => {
                let over = 1 << threads.ilog2().div_ceil(2);
                sides.at_least(self, [threads / over * rows, over * columns])
            }
            None => sides.grown(self, [threads * SMALLEST_PACK.min(most), threads * most], fits),
        };
        let is_short =
            !self.has_panels() || self.lacks_registers(work, fold, sides.area() / threads, threads);
        let wanted = DEPTH_BYTES / self.compute.bytes() / if is_short { 2 } else { 1 };
        let depth =
            self.deepest(work, (&sides, split), self.freedom.pins.block.unwrap_or(wanted))?;
        let threads = self.threads_for(threads.min(sides.area()));
        let ([rows, columns], each) = (sides.sizes(), (sides.area() / threads).max(1));
        let wanted = match () {
            () if self.freedom.single_row => each,
            () if self.has_panels() => 1 << each.ilog2().div_ceil(2),
            () => vector.min(each),
        };
        let down = (each / wanted.min(columns)).min(rows);
        let pack = pinned.unwrap_or([down, each / down]);
        self.note_pins(&work.name, depth);
        let how = if self.has_panels() { "through shared memory" } else { "from the caches" };
        let parts =
            format!("a block has {}, and a thread {} × {}", sides.show(self), pack[0], pack[1]);
        let decision = format!("{parts}; {depth} terms at a time, {how}");
        let because = format!(
            "vector.registers allows a pack of {most}, and a larger tile would leave cores idle"
        );
        self.reasons.add(&work.name, "tile", decision, because);
        Some(Plan { sides, threads, pack, depth })
    }

    /// Records the pins that a product has taken, whose blocks have so many terms.
    pub fn note_pins(&mut self, name: &str, depth: i64) {
        if let Some((rows, vectors)) = self.freedom.pins.pack {
            self.pinned(name, format!("pack of {rows}x{vectors}"));
        }
        if self.freedom.pins.block == Some(depth) {
            self.pinned(name, format!("block of {depth} terms"));
        }
    }

    /// Whether a thread lacks the registers for a whole block of terms on its way: the totals of runs
    /// take many, the masks of ranges that differ take more, and an element that is widened takes two.
    fn lacks_registers(&self, work: &Work, fold: &Fold<Access>, pack: i64, threads: i64) -> bool {
        registers_per_sum(fold) > 1
            && 2 * registers_per_sum(fold) * pack * self.words()
                > values_for(self.shape, 2 * threads)
            && work.node.bounds().flat_map(Index::vars).any(|var| work.node.axes.contains(&var))
            && fold.step.reads().iter().any(|from| self.buffer(from).dtype != self.compute)
    }

    /// The plan for a long fold with too few results to keep loads in flight, or whose loads would
    /// not coalesce. All threads load, and a few of them fold.
    fn plan_relay(
        &mut self,
        (work, fold): (&Work, &Fold<Access>),
        sides: Sides,
        split: &Split,
    ) -> Option<Plan> {
        let (node, inner) = (&work.node, fold.axes.last()?.var);
        let largest = self.largest_read(&fold.step, &node.all_axes())?;
        let is_scattered = self.stride_of(&largest.offset, inner) == 1
            && self.extent(inner) * self.compute.bytes() > SECTOR_BYTES
            && node.axes.iter().any(|axis| largest.offset.uses(*axis))
            && self.contiguous_axis(largest, &node.axes).is_none();
        let (results, threads) = (node.elements(&self.vars), self.threads_for(BLOCK_THREADS));
        let are_few = results.saturating_mul(4) <= self.available_blocks() * threads
            && self.is_global(largest);
        (self.has_panels()
            && node.terms(&self.vars) >= LEAST_RELAYED_TERMS
            && (are_few || is_scattered))
            .then_some(())?;
        let sector = if sides.lies_along_rows() { SECTOR_BYTES / self.compute.bytes() } else { 1 };
        let most = (results / self.available_blocks()).max(sector).min(threads);
        let sides = sides.grown(self, [most, most], |_| true);
        let held = power_below(HELD_ELEMENTS / self.words() * threads / sides.area());
        let depth = self.deepest(work, (&sides, split), held)?;
        let decision =
            format!("{threads} threads load {depth} terms at a time for {} results", sides.area());
        let because = match are_few {
            true => {
                "the fold is serial, and has too few results to keep the cores' loads in flight"
            }
            false => {
                "the fold is serial along its operand, which neighbours could not read together"
            }
        };
        self.reasons.add(&work.name, "relay", decision, because);
        Some(Plan { sides, threads, pack: [1, 1], depth })
    }

    /// A block computes with one panel while it loads the next.
    fn stages(&self, work: &Work, depth: i64) -> i64 {
        if depth < work.node.terms(&self.vars) { 2 } else { 1 }
    }

    /// The most terms, up to `wanted`, whose panels fit in shared memory.
    fn deepest(&self, work: &Work, (sides, split): (&Sides, &Split), wanted: i64) -> Option<i64> {
        let bytes = |depth: i64| -> i64 {
            let each = split.operands.iter().map(|(value, side)| {
                let elements = self.stages(work, depth)
                    * depth
                    * pitch(side.map_or(1, |at| sides.sizes()[at]));
                elements * self.type_of(value).bytes() + VECTOR_BYTES
            });
            each.sum()
        };
        let depths = std::iter::successors(
            Some(wanted.min(power_above(work.node.terms(&self.vars)))),
            |it| Some(it / 2),
        );
        depths
            .take_while(|depth| *depth > 1)
            .find(|depth| !self.has_panels() || bytes(*depth) <= self.shared_room())
    }

    /// Replaces the largest parts of a step that vary by term and on one side at most by placeholders.
    fn split(&self, work: &Work, sides: &Sides, step: &Expr<Access>) -> Split {
        let (folded, mut rest, mut operands) = (work.node.fold_axes(), step.clone(), Vec::new());
        let mut pending = vec![(&mut rest, false)];
        while let Some((expr, guarded)) = pending.pop() {
            let along = |axes: &[Var]| axes.iter().any(|axis| expr.uses(*axis));
            let moved = sides.vars().map(|side| along(&side));
            if has_acc(expr) || moved == [true, true] {
                let guarded = guarded || matches!(expr, Expr::Guard(..));
                pending.extend(expr.operands_mut().iter_mut().map(|operand| (operand, guarded)));
            } else if along(&folded) && !expr.reads().is_empty() {
                let operand = (
                    if guarded { self.kept_inside(expr) } else { expr.clone() },
                    moved.iter().position(|it| *it),
                );
                let at =
                    operands.iter().position(|known| *known == operand).unwrap_or(operands.len());
                operands.extend((at == operands.len()).then_some(operand));
                *expr = Expr::Read(Access { buffer: PLACEHOLDER, offset: (at as i64).into() });
            }
        }
        Split { rest, operands }
    }

    fn fold_tile(
        &mut self,
        tile: &Tile,
        &Plan { pack, depth, .. }: &Plan,
        split: &Split,
    ) -> Vec<Stmt> {
        let (Work { name, node, valid, .. }, mut body) = (&tile.part, Vec::new());
        let Some(fold) = &node.fold else { return body };
        let (terms, rest) = (
            Terms::new(self, &fold.axes, &tile.lanes, depth).skipping(self),
            tile.own(self, &split.rest),
        );
        let sums = self.computed(&mut body, format!("{name}_acc"), &tile.lanes, fold.op.start());
        let runs = Runs::new(self, &mut body, fold, &sums);
        let starts = fold.order.runs.first().map(|finest| Starts::of(fold, finest));
        let is_aligned = starts.is_none_or(|starts| starts.are_multiples_of(depth));
        let cost = (operations(&rest) * pack[0] * pack[1]).max(1);
        let unroll = power_below(2 * WRITTEN_OPERATIONS / cost).min(depth).min(HELD_ELEMENTS);
        let exists = if rest.reads().iter().any(|from| from.buffer != PLACEHOLDER) {
            &valid[..]
        } else {
            &[]
        };
        let (one, stages) = (self.counter("one", 1), self.stages(&tile.part, depth));
        body.extend(self.pipeline(terms.blocks(), stages, |b, block| {
            let (mut panels, mut operands, first) = (Vec::new(), Vec::new(), block.clone() * depth);
            for (value, side) in &split.operands {
                let lane = side.map_or(one, |at| tile.lanes[at]);
                let mut value =
                    terms.operand(b, &tile.own(b, value), tile.valid_along(lane), block);
                if b.has_panels() {
                    let layout = (b.type_of(&value), pitch(b.extent(lane)));
                    let panel = b.panel(value, [terms.within, lane], layout, stages);
                    value = read(&panel.at);
                    panels.push(panel);
                }
                operands.push((value, lane));
            }
            // One term of every result, where `all` holds.
            let term = |b: &mut Self, at: Index, all: &[Index]| {
                let mut body = Vec::new();
                let load = |(value, lane): &(Expr<Access>, Var)| {
                    b.computed(&mut body, "operand", &[*lane], b.put(value, terms.within, &at))
                };
                let loaded: Vec<Access> = operands.iter().map(load).collect();
                let step = terms.place(b, &rest, &(first.clone() + &at));
                let step = b.guard(&[exists, all].concat(), step, Expr::Acc);
                let step = step.map_reads(&mut |from| {
                    read(if from.buffer == PLACEHOLDER {
                        &loaded[from.offset.constant() as usize]
                    } else {
                        from
                    })
                });
                [body, set(&sums, with_acc(&step, &read(&sums)))].concat()
            };
            let join = |b: &Self, at: &Index| {
                if is_aligned { Vec::new() } else { runs.before(b, fold, &(first.clone() + at), 0) }
            };
            let whole = b.serial("round", (0.into(), (depth / unroll).into()), |b, round| {
                let at = b.counter("term", unroll);
                let body = term(b, round.clone() * unroll + at, &[]);
                [join(b, &(round * unroll)), b.unrolled(&[at], body)].concat()
            });
            // A run that starts inside a round needs the block to go term by term.
            let uneven = starts.filter(|starts| !starts.are_multiples_of(unroll));
            let mut is_whole = terms.is_whole(block);
            is_whole.extend(
                uneven.map(|starts| starts.since(first.clone() + (depth - 1)) - (depth - 1)),
            );
            let range = (
                (terms.some.0.clone() - &first).greater(0),
                (terms.some.1.clone() - &first).lesser(depth),
            );
            let edge = b.serial("term", range, |b, at| {
                let own =
                    if terms.is_ragged() { terms.has(&(first.clone() + &at)) } else { Vec::new() };
                [join(b, &at), term(b, at, &own)].concat()
            });
            let early = if is_aligned { runs.before(b, fold, &first, 0) } else { Vec::new() };
            (panels, [early, b.choose(&is_whole, whole, edge)].concat())
        }));
        [body, runs.finish, self.when(valid, set(&node.out, with_acc(&node.value, &read(&sums))))]
            .concat()
    }
}
