//! What the two levels of a GPU's ONF share: all but their statements.
//!
//! A derivation gives statements over tiles ([`crate::tiled`]), and a lowering turns those into the
//! statements of threads ([`crate::grid`]). Both have the indices and expressions of the ONF for a CPU.

mod call;
mod list;

use rhocast_algebra::{DType, Index, Var, Vars};

pub(crate) use call::{Arguments, Outcome, call};

use crate::fault::{Fault, FaultKind};
pub use crate::form::{Access, BufferId};
use crate::verify::require;

/// The widest access of one thread. Every buffer in memory starts at a multiple of it.
pub const VECTOR_BYTES: i64 = 16;

/// A kernel as launches of blocks, whose statements are of type `S`.
#[derive(Clone, Debug, PartialEq)]
pub struct Launches<S> {
    /// The kernel's name.
    pub name: String,
    /// The type of all real arithmetic.
    pub compute: DType,
    /// Every counter, lane, named index, block and thread number, and run-time integer.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// The caller's arrays, in the order of the DNF's, and then all other buffers.
    pub buffers: Vec<Buffer>,
    /// How many of the caller's arrays hold values before a call. They come first.
    pub inputs: usize,
    /// The launches. There may be none.
    pub launches: Vec<Launch<S>>,
    /// What the host does. Each launch starts when the one before has ended.
    pub steps: Vec<Step>,
    /// Four words at the start of the scratch, if the host must look at them. The first is for
    /// [`Step::Exit`]. The second is 0 until a check fails, and then the others say where.
    pub status: Option<BufferId>,
    /// The type of the factors in its products of tiles, if it has any.
    pub factors: Option<DType>,
}

/// What the host does.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Starts the launch at this position.
    Launch(usize),
    /// Runs `body` for each value of a counter, from 0 to the end of its variable's range.
    Repeat {
        /// The counter. A launch takes one for each depth of these loops, after the run-time integers.
        counter: Var,
        /// The steps that it is expected to take, since an exit may end it before.
        trips: Index,
        /// The body.
        body: Vec<Step>,
    },
    /// Waits, and ends the loop around it if the first word of the status is 0 or a check has failed.
    Exit,
}

/// A flat array.
pub type Buffer = crate::form::Buffer<Space>;

/// Where a buffer lives. Buffers that are not in use at the same time may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The caller's, in the device's memory.
    Argument {
        /// Whether the kernel stores to it.
        written: bool,
    },
    /// Scratch in the device's memory.
    Global {
        /// Bytes from the start of the scratch.
        offset: i64,
    },
    /// Shared memory, of which each block has its own.
    Shared {
        /// Bytes from the start of the block's shared memory.
        offset: i64,
    },
    /// A tile, or the registers of each thread. The offsets of the latter use only the counters of unrolled
    /// loops. Registers of f16 or bf16 are fragments of a matrix: they hold two elements each, the first in
    /// the low half, and no expression names them.
    Register,
}

/// Blocks that run in any order. None of them touches what another one writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch<S> {
    /// For people: the stages that it computes.
    pub title: String,
    /// The counters of the host's loops around it, outermost first.
    pub counters: Vec<Var>,
    /// The block's number, in `0..blocks`.
    pub block: Var,
    /// How many blocks there are: at least 1, and below 2³¹.
    pub blocks: i64,
    /// The thread's number within its block, in `0..threads`. A warp is a run of such numbers. No
    /// statement over tiles uses it.
    pub thread: Var,
    /// How many threads a block has.
    pub threads: i64,
    /// The occupancy cap: the blocks that one core is meant to hold at once.
    pub resident: i64,
    /// The 4-byte registers that a thread may use, so that a core does hold as many.
    pub registers: i64,
    /// Whether `exp` may be the special function unit's, and `max` may give either of two zeros.
    /// Only relaxed numerics allow it.
    pub approximate: bool,
    /// The buffers whose vectors it touches only once, so that caches drop them first.
    pub streamed: Vec<BufferId>,
    /// What each block runs.
    pub body: Vec<S>,
}

/// A statement of either level.
pub trait Statement: Sized {
    /// The lists of statements that stand directly inside it.
    fn bodies(&self) -> [&[Self]; 2];

    /// What it touches itself. What it writes comes first.
    fn accesses(&self) -> Vec<&Access>;

    /// The indices that it evaluates itself.
    fn indices(&self) -> Vec<&Index>;

    /// Calls `f` on every statement of `body`, at any depth, outer ones first.
    fn visit<'a>(body: &'a [Self], f: &mut impl FnMut(&'a Self)) {
        for stmt in body {
            f(stmt);
            stmt.bodies().into_iter().for_each(|inner| Self::visit(inner, f));
        }
    }

    /// Whether `test` holds for some statement of `body`, at any depth.
    fn any(body: &[Self], test: &impl Fn(&Self) -> bool) -> bool {
        body.iter().any(|it| test(it) || it.bodies().iter().any(|inner| Self::any(inner, test)))
    }
}

impl<S: Statement> Launches<S> {
    /// The same launches with other statements.
    pub fn with_bodies<T>(&self, mut body: impl FnMut(&Launch<S>) -> Vec<T>) -> Launches<T> {
        let launch = |it: &Launch<S>| {
            let Launch { block, blocks, thread, threads, resident, registers, approximate, .. } =
                *it;
            Launch {
                title: it.title.clone(),
                counters: it.counters.clone(),
                block,
                blocks,
                thread,
                threads,
                resident,
                registers,
                approximate,
                streamed: it.streamed.clone(),
                body: body(it),
            }
        };
        let Launches { compute, inputs, status, factors, .. } = *self;
        Launches {
            name: self.name.clone(),
            compute,
            vars: self.vars.clone(),
            integers: self.integers.clone(),
            buffers: self.buffers.clone(),
            inputs,
            launches: self.launches.iter().map(launch).collect(),
            steps: self.steps.clone(),
            status,
            factors,
        }
    }

    /// The caller's arrays.
    pub fn arguments(&self) -> &[Buffer] {
        let is_argument = |buffer: &&Buffer| matches!(buffer.space, Space::Argument { .. });
        &self.buffers[..self.buffers.iter().take_while(is_argument).count()]
    }

    /// The bytes of scratch that a call needs in the device's memory. They saturate.
    pub fn scratch_bytes(&self) -> i64 {
        let end = |buffer: &Buffer| match buffer.space {
            Space::Global { offset } => offset.saturating_add(buffer.bytes()),
            _ => 0,
        };
        self.buffers.iter().map(end).max().unwrap_or(0)
    }

    /// The bytes of the caller's arrays and the scratch. They saturate.
    pub fn memory_bytes(&self) -> i64 {
        self.arguments().iter().map(Buffer::bytes).fold(self.scratch_bytes(), i64::saturating_add)
    }

    /// The bytes of shared memory that each block of a launch needs.
    pub fn shared_bytes(&self, launch: &Launch<S>) -> i64 {
        launch.shared_bytes(&self.buffers)
    }

    /// Whether it computes in f64, or at least adds in it.
    pub fn needs_f64(&self) -> bool {
        self.compute == DType::F64 || self.buffers.iter().any(|buffer| buffer.dtype == DType::F64)
    }

    /// The counters that every launch takes: one for each depth of the host's loops.
    pub fn counters(&self) -> usize {
        self.launches.iter().map(|launch| launch.counters.len()).max().unwrap_or(0)
    }

    /// Checks all but the statements, and gives each launch to `check` with the variables that a block has.
    pub(crate) fn verify_each(
        &self,
        check: impl Fn(&Launch<S>, &[Var]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for Buffer { name, space, .. } in &self.buffers[self.arguments().len()..] {
            require!(!matches!(space, Space::Argument { .. }), "{name} follows other buffers");
            if let Space::Global { offset } | Space::Shared { offset } = space {
                require!(
                    *offset >= 0 && offset % VECTOR_BYTES == 0,
                    "{name} starts at byte {offset}"
                );
            }
        }
        let is_first = |status: BufferId| self[status].space == Space::Global { offset: 0 };
        require!(self.status.is_none_or(is_first), "the status is not at the start of the scratch");
        for (number, launch @ Launch { blocks, threads, .. }) in self.launches.iter().enumerate() {
            let fits = (1..1 << 31).contains(blocks) && *threads >= 1;
            require!(fits, "there are {blocks} blocks of {threads} threads");
            let given = [&self.integers[..], &launch.counters, &[launch.block]].concat();
            check(launch, &given).map_err(|fault| fault.inside(format!("launch {number}")))?;
        }
        Ok(())
    }
}

impl<S: Statement> Launch<S> {
    /// The buffers that it touches, or that its indices load from, in order.
    pub fn buffers(&self) -> Vec<BufferId> {
        let mut ids = Vec::new();
        S::visit(&self.body, &mut |stmt| {
            let loads = stmt.indices().into_iter().flat_map(Index::loads);
            ids.extend(loads.map(|load| BufferId(load.array)));
            ids.extend(stmt.accesses().iter().map(|access| access.buffer));
        });
        ids.sort();
        ids.dedup();
        ids
    }

    /// The bytes of shared memory that each of its blocks needs, where these are the buffers.
    pub fn shared_bytes(&self, buffers: &[Buffer]) -> i64 {
        let end = |buffer: &Buffer| match buffer.space {
            Space::Shared { offset } => offset + buffer.bytes(),
            _ => 0,
        };
        self.buffers().iter().map(|id| end(&buffers[id.0 as usize])).max().unwrap_or(0)
    }
}

impl<S> std::ops::Index<BufferId> for Launches<S> {
    type Output = Buffer;

    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}
