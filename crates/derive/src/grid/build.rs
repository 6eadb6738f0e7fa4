//! The tables of a grid while it is built, and the launch that is being written.

use std::collections::BTreeSet;

use rhocast_algebra::index::{gamma, indices, product};
use rhocast_algebra::{DType, Expr, Index, Var, Vars};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::{Access, Buffer, BufferId, Launch, Space, Stmt, VECTOR_BYTES};

use super::occupancy::Occupancy;
use crate::reason::Reasons;
use crate::target::{ceil_div, round_up};

/// The threads of a block: enough warps for each scheduler of a core, and few enough that several
/// blocks share the core and hide each other's barriers.
pub const BLOCK_THREADS: i64 = 256;
/// The bytes of a register.
pub const WORD_BYTES: i64 = 4;
/// The bytes that the device's memory moves at once, at the least.
pub const SECTOR_BYTES: i64 = 32;
/// The most blocks of a launch. Beyond that, each takes several steps.
const MOST_BLOCKS: i64 = 1 << 30;

/// What the realization allows.
#[derive(Clone, Copy)]
pub struct Freedom {
    /// Whether a thread may have several elements, and work with other threads.
    pub derived: bool,
    /// Whether register packs have one row.
    pub single_row: bool,
    /// The type of a matrix unit's operands, if one may be used.
    pub matrix: Option<DType>,
}

/// What the schedules of a launch have settled so far.
#[derive(Default)]
struct Draft {
    thread: Option<Var>,
    block: Option<Var>,
    /// The registers that the most demanding schedule needs.
    registers: i64,
    approximate: bool,
}

/// A grid-stride loop: the steps that one block takes.
pub struct Trips {
    trip: Var,
    count: Index,
    /// The step at hand.
    pub step: Index,
}

pub struct Builder<'a> {
    pub shape: &'a GpuShape,
    pub freedom: Freedom,
    pub compute: DType,
    pub vars: Vars,
    pub buffers: Vec<Buffer>,
    pub reasons: Reasons,
    /// The first byte of shared memory that a schedule may take.
    pub shared_from: i64,
    /// The buffers that the stage at hand touches once, and for the last time.
    pub streamed: BTreeSet<BufferId>,
    /// The scratch of which each block has a part to itself, and the elements of one.
    pub parts: Vec<(BufferId, i64)>,
    draft: Draft,
}

impl<'a> Builder<'a> {
    pub fn new(
        shape: &'a GpuShape,
        freedom: Freedom,
        compute: DType,
        vars: Vars,
        reasons: Reasons,
    ) -> Self {
        let (buffers, streamed, parts, draft) = Default::default();
        Builder {
            shape,
            freedom,
            compute,
            vars,
            buffers,
            reasons,
            shared_from: 0,
            streamed,
            parts,
            draft,
        }
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }

    pub fn add_buffer(
        &mut self,
        name: impl Into<String>,
        dtype: DType,
        len: i64,
        space: Space,
    ) -> BufferId {
        self.buffers.push(Buffer { name: name.into(), dtype, len, space });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// Shared memory that lasts as long as the stage at hand.
    pub fn shared(&mut self, name: impl Into<String>, dtype: DType, len: i64) -> BufferId {
        let offset = self.shared_from;
        self.shared_from += round_up(len * dtype.bytes(), VECTOR_BYTES);
        self.add_buffer(name, dtype, len, Space::Shared { offset })
    }

    /// The bytes of shared memory that the stage at hand can still take.
    pub fn shared_room(&self) -> i64 {
        if self.freedom.derived { self.shape.block_shared - self.shared_from } else { 0 }
    }

    /// One register for each value of these counters, and the one that they select.
    pub fn registers(&mut self, name: impl Into<String>, counters: &[Var]) -> Access {
        self.registers_of(name, self.compute, counters)
    }

    pub fn registers_of(
        &mut self,
        name: impl Into<String>,
        dtype: DType,
        counters: &[Var],
    ) -> Access {
        let buffer = self.add_buffer(name, dtype, self.count(counters), Space::Register);
        let offset = gamma(&indices(counters), &self.vars.extents(counters));
        Access { buffer, offset: offset.simplify(&self.vars) }
    }

    /// Allocates registers, with `value` for all values of these counters.
    pub fn start(&self, registers: &Access, counters: &[Var], value: f64) -> Vec<Stmt> {
        let fill = self.unrolled(counters, store(registers, Expr::Const(value)));
        [vec![Stmt::Alloc(registers.buffer)], fill].concat()
    }

    pub fn is_register(&self, access: &Access) -> bool {
        self.buffer(access.buffer).space == Space::Register
    }

    pub fn is_global(&self, access: &Access) -> bool {
        matches!(self.buffer(access.buffer).space, Space::Argument { .. } | Space::Global { .. })
    }

    /// The elements of the widest access to a buffer.
    pub fn vector_of(&self, access: &Access) -> i64 {
        VECTOR_BYTES / self.buffer(access.buffer).dtype.bytes()
    }

    /// The registers that one value takes.
    pub fn words(&self) -> i64 {
        self.compute.bytes() / WORD_BYTES
    }

    /// A new variable with the values `0..count`.
    pub fn counter(&mut self, name: impl Into<String>, count: i64) -> Var {
        self.vars.add(name, 0, count - 1)
    }

    pub fn extent(&self, var: Var) -> i64 {
        self.vars.extent(var)
    }

    pub fn count(&self, vars: &[Var]) -> i64 {
        product(vars.iter().map(|var| self.extent(*var)))
    }

    pub fn name(&self, var: Var) -> String {
        self.vars[var].name.clone()
    }

    /// `value`, through a name that `body` gives it unless it is as short as one.
    pub fn named(&mut self, body: &mut Vec<Stmt>, name: impl Into<String>, value: Index) -> Index {
        let value = value.simplify(&self.vars);
        if value.as_constant().is_some() || value.as_var().is_some() {
            return value;
        }
        let (least, most) = value.range(&self.vars);
        let var = self.vars.add(name, least, most);
        body.push(Stmt::Let { var, value });
        var.into()
    }

    /// `access` with a variable replaced.
    pub fn moved(&self, access: &Access, var: Var, value: impl Into<Index>) -> Access {
        Access { offset: access.offset.with(var, &value.into()).simplify(&self.vars), ..*access }
    }

    /// `expr` with a variable replaced.
    pub fn put(&self, expr: &Expr<Access>, var: Var, value: impl Into<Index>) -> Expr<Access> {
        let value = value.into();
        expr.substitute(&|v| (v == var).then(|| value.clone()), &self.vars)
    }

    /// `body` written out for each value of these counters.
    pub fn unrolled(&self, counters: &[Var], body: Vec<Stmt>) -> Vec<Stmt> {
        counters.iter().rev().filter(|var| self.extent(**var) > 1).fold(body, |body, var| {
            let stop = self.extent(*var).into();
            vec![Stmt::For { var: *var, start: 0.into(), stop, unrolled: true, body }]
        })
    }

    /// A loop over `start..stop`. There is none if the ranges show it to be empty, or to have one step.
    pub fn serial(
        &mut self,
        name: impl Into<String>,
        (start, stop): (Index, Index),
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (start, stop) = (start.simplify(&self.vars), stop.simplify(&self.vars));
        match (stop.clone() - &start).range(&self.vars) {
            (_, ..=0) => return Vec::new(),
            (1, 1) => return body(self, start),
            _ => {}
        }
        let var = self.vars.add(name, start.range(&self.vars).0, stop.range(&self.vars).1 - 1);
        let body = body(self, var.into());
        if self.extent(var) == 1 {
            return self.when(&[stop - start - 1], body);
        }
        vec![Stmt::For { var, start, stop, unrolled: false, body }]
    }

    /// `then` where none of `all` is negative.
    pub fn when(&self, all: &[Index], then: Vec<Stmt>) -> Vec<Stmt> {
        self.choose(all, then, Vec::new())
    }

    /// `then` where none of `all` is negative, and `otherwise` elsewhere.
    pub fn choose(&self, all: &[Index], then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Vec<Stmt> {
        match self.undecided(all) {
            None => otherwise,
            Some(all) if all.is_empty() || (then.is_empty() && otherwise.is_empty()) => then,
            Some(all) => vec![Stmt::If { all, then, otherwise }],
        }
    }

    /// The conditions that the ranges leave open, or `None` if one of them never holds.
    pub fn undecided(&self, all: &[Index]) -> Option<Vec<Index>> {
        let mut open = Vec::new();
        for condition in all.iter().map(|condition| condition.simplify(&self.vars)) {
            match condition.range(&self.vars) {
                (_, ..0) => return None,
                (..0, _) if !open.contains(&condition) => open.push(condition),
                _ => {}
            }
        }
        Some(open)
    }

    /// The threads that a block has, or would get if a schedule asked for `wanted`: a power of two.
    pub fn threads_for(&self, wanted: i64) -> i64 {
        let most = power_below(self.shape.block_threads);
        let granted = || power_above(wanted).max(self.shape.lanes).min(most);
        self.draft.thread.map_or_else(granted, |thread| self.extent(thread))
    }

    /// The thread's number. The first schedule of a launch decides how many there are.
    pub fn thread(&mut self, wanted: i64) -> Index {
        let threads = self.threads_for(wanted);
        let vars = &mut self.vars;
        let var = *self.draft.thread.get_or_insert_with(|| vars.add("thread", 0, threads - 1));
        Index::from(var).simplify(&self.vars)
    }

    /// The blocks that share the work at hand, if there is enough: those that fill the device, or one.
    pub fn blocks_on_offer(&self) -> i64 {
        if self.is_in_block() { 1 } else { self.shape.cores }
    }

    /// The threads that the work at hand can keep busy. Half of a core's hide its latency.
    pub fn threads_on_offer(&self) -> i64 {
        match self.is_in_block() {
            true => self.threads_for(BLOCK_THREADS),
            false => self.shape.cores * ceil_div(self.shape.core_threads, 2),
        }
    }

    /// Whether the work at hand is that of one block.
    pub fn is_in_block(&self) -> bool {
        self.draft.block.is_some()
    }

    /// The number of the block that runs the work at hand.
    pub fn block(&self) -> Index {
        self.draft.block.map_or(0.into(), |block| Index::from(block).simplify(&self.vars))
    }

    /// Runs `body` for each of so many steps, which a whole block takes together. The outermost
    /// steps of a launch are its blocks, and any others are a loop.
    pub fn each_step(
        &mut self,
        steps: i64,
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        if self.is_in_block() {
            return self.serial("step", (0.into(), steps.into()), body);
        }
        let (trips, _) = self.start_blocks(MOST_BLOCKS, steps);
        let body = body(self, trips.step.clone());
        self.end_blocks(trips, body)
    }

    /// Gives the steps of a launch to at most `most` blocks, cyclically. Also returns how many.
    pub fn start_blocks(&mut self, most: i64, steps: i64) -> (Trips, i64) {
        let blocks = most.min(steps).min(MOST_BLOCKS);
        self.draft.block = Some(self.counter("block", blocks));
        let (trip, block) = (self.counter("turn", ceil_div(steps, blocks)), self.block());
        let step = (Index::from(trip) * blocks + &block).simplify(&self.vars);
        (
            Trips { trip, count: (-block + steps).div_ceil(blocks).simplify(&self.vars), step },
            blocks,
        )
    }

    /// The grid-stride loop around `body`.
    pub fn end_blocks(&self, Trips { trip, count, .. }: Trips, body: Vec<Stmt>) -> Vec<Stmt> {
        match self.extent(trip) {
            1 => body,
            _ => vec![Stmt::For { var: trip, start: 0.into(), stop: count, unrolled: false, body }],
        }
    }

    /// A barrier if the block may go on to use the same shared memory again.
    pub fn barrier_if_more(&self, was_in_block: bool, steps: i64) -> Option<Stmt> {
        (was_in_block || steps > MOST_BLOCKS).then_some(Stmt::Barrier)
    }

    /// Records that a thread keeps so many registers of values at once.
    pub fn keeps(&mut self, registers: i64) {
        self.draft.registers = self.draft.registers.max(registers);
    }

    pub fn allow_approximation(&mut self) {
        self.draft.approximate = true;
    }

    /// Makes a launch of what the schedules have written since the last one.
    pub fn launch(&mut self, title: String, body: Vec<Stmt>) -> Launch {
        let Draft { thread, block, registers, approximate } = std::mem::take(&mut self.draft);
        let [thread, block] =
            [thread, block].map(|var| var.unwrap_or_else(|| self.counter("one", 1)));
        let (blocks, threads) = (self.extent(block), self.extent(thread));
        let mut launch = Launch {
            title,
            block,
            blocks,
            thread,
            threads,
            resident: 1,
            registers,
            approximate,
            body,
        };
        let shared = launch.shared_bytes(&self.buffers);
        let occupancy = Occupancy::of(self.shape, threads, registers, shared);
        occupancy.explain(&launch, shared, &mut self.reasons);
        (launch.resident, launch.registers) = (occupancy.resident, occupancy.registers);
        self.shared_from = 0;
        launch
    }
}

/// The least power of two that is not below `n`.
pub fn power_above(n: i64) -> i64 {
    (n.clamp(1, 1 << 62) as u64).next_power_of_two() as i64
}

/// The greatest power of two that is not above `n`, and at least 1.
pub fn power_below(n: i64) -> i64 {
    1 << n.max(1).ilog2()
}

pub fn store(to: &Access, value: Expr<Access>) -> Vec<Stmt> {
    vec![Stmt::Store { to: to.clone(), value }]
}

pub fn read(from: &Access) -> Expr<Access> {
    Expr::Read(from.clone())
}
