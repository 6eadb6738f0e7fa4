//! The launch that is being written, and the statements over tiles that every schedule is made of.

use std::collections::BTreeMap;

use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::VECTOR_BYTES;
use rhocast_onf::tiled::{Access, BufferId, Lane, Launch, Layout, Space, Stmt};

use super::occupancy::Occupancy;
use super::tables::{Control, Tables, power_above, power_below, read, writes};
use super::{Freedom, TileScale};
use crate::graph::{has_acc, replace};
use crate::pins;
use crate::reason::Reasons;
use crate::target::{ceil_div, operations, round_up};

/// The threads of a block: enough warps for each scheduler of a core, and few enough that several
/// blocks share the core and hide each other's barriers.
pub const BLOCK_THREADS: i64 = 256;
/// The threads of a block that computes a product. Several such blocks fit a core with the largest pack.
pub const TILE_THREADS: i64 = 128;
/// The most blocks of a launch, and the most threads where a compiler places them. Beyond that, each block
/// takes several steps.
const MOST_BLOCKS: i64 = 1 << 30;

pub struct Builder<'a> {
    pub tables: Tables,
    pub shape: &'a GpuShape,
    pub freedom: Freedom,
    pub reasons: Reasons,
    /// The coarsest type to which the factors of a product may have been rounded.
    pub factors: Option<DType>,
    /// The first byte of shared memory that a schedule may take.
    pub shared_from: i64,
    /// The scratch of which each block has a part to itself, and the elements of one.
    pub parts: BTreeMap<BufferId, i64>,
    pub draft: Draft,
}

writes!(Builder<'_>, tiled);

/// What the schedules of a launch have settled so far.
#[derive(Default)]
pub struct Draft {
    threads: Option<i64>,
    block: Option<Var>,
    /// The registers that the most demanding schedule needs.
    registers: i64,
    /// The most that a compiler which places the threads may give each.
    pub cap: Option<i64>,
    pub approximate: bool,
    pub streamed: Vec<BufferId>,
}

impl Builder<'_> {
    /// Shared memory that lasts as long as the stage at hand.
    pub fn shared(&mut self, name: impl Into<String>, dtype: DType, len: i64) -> BufferId {
        let offset = self.shared_from;
        self.shared_from += round_up(len * dtype.bytes(), VECTOR_BYTES);
        self.add_buffer(name, dtype, len, Space::Shared { offset })
    }

    /// The bytes of shared memory that the stage at hand can still take.
    pub fn shared_room(&self) -> i64 {
        let has_company = self.freedom.derived && self.threads_for(TILE_THREADS) > 1;
        if has_company { self.shape.block_shared - self.shared_from } else { 0 }
    }

    /// The threads that a block has, or would get if a schedule asked for `wanted`: a power of two.
    pub fn threads_for(&self, wanted: i64) -> i64 {
        let granted =
            power_above(wanted).max(self.shape.lanes).min(power_below(self.shape.block_threads));
        self.draft.threads.or(self.freedom.pins.threads).unwrap_or(granted)
    }

    /// The same, for good. The first schedule of a launch decides.
    pub fn take_threads(&mut self, wanted: i64) -> i64 {
        let threads = if wanted == 0 { 1 } else { self.threads_for(wanted) };
        *self.draft.threads.get_or_insert(threads)
    }

    /// The size of a tile for which the rules give `size`.
    pub fn scaled(&self, size: i64) -> i64 {
        match self.freedom.compiler {
            Some(TileScale::Half) => (size / 2).max(1),
            Some(TileScale::Double) => size * 2,
            _ => size,
        }
    }

    /// The blocks that share the work at hand, if there is enough: those that fill the device, or one.
    pub fn available_blocks(&self) -> i64 {
        if self.is_in_block() { 1 } else { self.shape.cores }
    }

    /// The threads that the work at hand can keep busy. Half of a core's hide its latency.
    pub fn available_threads(&self) -> i64 {
        match self.is_in_block() {
            true => self.threads_for(BLOCK_THREADS),
            false => self.shape.cores * ceil_div(self.shape.core_threads, 2),
        }
    }

    /// Whether the work at hand is that of one block.
    pub fn is_in_block(&self) -> bool {
        self.draft.block.is_some()
    }

    /// The number of the block that runs the work at hand, and how many there are.
    pub fn block(&self) -> (Index, i64) {
        self.draft
            .block
            .map_or((0.into(), 1), |var| (Index::from(var).simplify(&self.vars), self.extent(var)))
    }

    /// Runs `body` for each of so many steps, which a whole block takes together. The outermost steps of a
    /// launch go to its blocks, and any others are a loop.
    pub fn each_step(
        &mut self,
        steps: i64,
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (own, step) = self.cyclic_schedule(steps, i64::MAX);
        self.serial("step", (0.into(), own), |b, trip| body(b, step(trip)))
    }

    /// Gives so many steps to at most `most` blocks, cyclically. Returns how many a block has, and
    /// the function that gives the step for each of its trips.
    pub fn cyclic_schedule(
        &mut self,
        steps: i64,
        most: i64,
    ) -> (Index, impl Fn(Index) -> Index + use<>) {
        let (mut block, mut blocks) = (Index::default(), 1);
        if !self.is_in_block() {
            let limit = MOST_BLOCKS / self.freedom.compiler.map_or(1, |_| self.shape.block_threads);
            self.draft.block = Some(self.counter("block", steps.min(most).min(limit)));
            (block, blocks) = self.block();
        }
        ((-block.clone() + steps).div_ceil(blocks), move |trip| trip * blocks + &block)
    }

    /// A barrier if the block may go on to use the same shared memory again, after one of so many steps.
    pub fn barrier_if_more(&self, was_in_block: bool, steps: i64) -> Option<Stmt> {
        (self.shape.block_shared > 0 && (was_in_block || steps > self.block().1))
            .then_some(Stmt::Barrier)
    }

    /// Records that a thread keeps so many registers of values at once.
    pub fn keeps(&mut self, registers: i64) {
        self.draft.registers = self.draft.registers.max(registers);
    }

    /// Records that a stage has taken a pin.
    pub fn pinned(&mut self, subject: &str, decision: String) {
        let (rule, decision, because) = pins::note(decision);
        self.reasons.add(subject, rule, decision, because);
    }

    /// Makes a launch of what the schedules have written since the last one.
    pub fn launch(&mut self, title: String, counters: Vec<Var>, body: Vec<Stmt>) -> Launch {
        let Draft { threads, block, registers, cap, approximate, streamed } =
            std::mem::take(&mut self.draft);
        let (block, threads) =
            (block.unwrap_or_else(|| self.counter("block", 1)), threads.unwrap_or(1));
        let (blocks, thread, resident) = (self.extent(block), self.counter("thread", threads), 1);
        let mut launch = Launch {
            title,
            counters,
            block,
            blocks,
            thread,
            threads,
            resident,
            registers,
            approximate,
            streamed,
            body,
        };
        let shared = launch.shared_bytes(&self.buffers);
        let mut occupancy = Occupancy::of(self.shape, threads, (registers, cap), shared);
        if self.freedom.compiler.is_some() {
            occupancy.registers = cap.unwrap_or(self.shape.registers);
        }
        occupancy.explain(&launch, shared, &mut self.reasons);
        (launch.resident, launch.registers, self.shared_from) =
            (occupancy.resident, occupancy.registers, 0);
        launch
    }

    /// Statements over these lanes, each with its threads and its width.
    pub fn tile(&self, lanes: &[(Var, i64, i64)], layout: Layout, body: Vec<Stmt>) -> Vec<Stmt> {
        let several = lanes.iter().filter(|(var, ..)| self.extent(*var) > 1);
        let lanes = several.map(|&(var, threads, width)| Lane { var, threads, width }).collect();
        vec![Stmt::Tile { lanes, layout, body }]
    }

    /// A new tile along some lanes, to which `body` gives this value.
    pub fn computed(
        &mut self,
        body: &mut Vec<Stmt>,
        name: impl Into<String>,
        lanes: &[Var],
        value: Expr<Access>,
    ) -> Access {
        let dtype = self.type_of(&value);
        let to = self.registers(name, dtype, lanes);
        body.extend(set(&to, value));
        to
    }

    /// Lets `define` make a tile of each value that some expressions would compute twice, and reads that.
    pub fn name_repeats(
        &mut self,
        exprs: &mut [Expr<Access>],
        mut define: impl FnMut(&mut Self, Expr<Access>) -> Access,
    ) {
        fn find<'e>(
            expr: &'e Expr<Access>,
            seen: &mut Vec<&'e Expr<Access>>,
            twice: &mut Vec<Expr<Access>>,
        ) {
            if seen.contains(&expr) {
                return twice.push(expr.clone());
            }
            seen.extend(
                (operations(expr) > 0 && !has_acc(expr) && !expr.reads().is_empty())
                    .then_some(expr),
            );
            if !matches!(expr, Expr::Guard(..)) {
                expr.operands().iter().for_each(|operand| find(operand, seen, twice));
            }
        }
        let (mut seen, mut twice) = (Vec::new(), Vec::new());
        exprs.iter().for_each(|expr| find(expr, &mut seen, &mut twice));
        twice.sort_by_key(|expr| std::cmp::Reverse(expr.size()));
        while let Some(value) = twice.pop() {
            twice.retain(|other| *other != value);
            let tile = read(&define(self, value.clone()));
            exprs.iter_mut().chain(&mut twice).for_each(|expr| replace(expr, &value, &tile));
        }
    }

    /// `expr` with a guard on each read that keeps it inside its buffer, or its block's part of
    /// that, for where the stage itself would not evaluate it.
    pub fn kept_inside(&self, expr: &Expr<Access>) -> Expr<Access> {
        let mut safe = expr.map_reads(&mut |from| {
            let (offset, len) = match self.parts.get(&from.buffer) {
                Some(len) => (from.offset.clone() - self.block().0 * *len, *len),
                None => (from.offset.clone(), self.buffer(from).len),
            };
            self.or_zero(vec![offset.clone(), -offset + (len - 1)], read(from))
        });
        safe.simplify(&self.vars);
        safe
    }

    /// `value` where none of `all` is negative, and zero elsewhere, with one guard if it can be.
    pub fn or_zero(&self, all: Vec<Index>, value: Expr<Access>) -> Expr<Access> {
        match value {
            Expr::Guard(more, branches) if is_zero(&branches[1]) => {
                let [value, _] = *branches;
                self.or_zero([all, more].concat(), value)
            }
            value => self.guard(&all, value, Expr::Const(0.0)),
        }
    }

    /// `then` where none of `all` is negative, and `otherwise` elsewhere.
    pub fn guard(
        &self,
        all: &[Index],
        then: Expr<Access>,
        otherwise: Expr<Access>,
    ) -> Expr<Access> {
        match self.undecided(all) {
            Some(open) => Expr::guard(open, then, otherwise),
            None => otherwise,
        }
    }
}

pub fn set(to: &Access, value: Expr<Access>) -> Vec<Stmt> {
    vec![Stmt::Set { to: to.clone(), value }]
}

/// Whether it is the zero that a masked load gives, which has no sign.
pub fn is_zero<R>(expr: &Expr<R>) -> bool {
    matches!(expr, Expr::Const(number) if number.to_bits() == 0)
}
