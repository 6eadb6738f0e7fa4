//! The whole type of the ONF for a GPU.
//!
//! It has the indices, expressions and accesses of the ONF for a CPU. What differs is that every
//! thread of every block runs the same body, and that the threads of a block work together.

use rhocast_algebra::{DType, Expr, Index, Var, Vars};

pub use crate::form::{Access, BufferId};

/// The widest access of one thread. Every buffer in memory starts at a multiple of it.
pub const VECTOR_BYTES: i64 = 16;

/// A kernel as launches of blocks of threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// The kernel's name.
    pub name: String,
    /// The type of all arithmetic.
    pub compute: DType,
    /// Every counter, named index, block and thread number, and run-time integer.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// The caller's arrays, in the order of the DNF's, and then all other buffers.
    pub buffers: Vec<Buffer>,
    /// Each launch starts when the one before has ended. There may be none.
    pub launches: Vec<Launch>,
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
    /// Registers, of which each thread has its own, from a [`Stmt::Alloc`] on. Offsets use only
    /// the counters of unrolled loops. Registers of f16 or bf16 are fragments of a matrix: they hold
    /// two elements each, the first in the low half, and no [`Stmt::Store`] or read names them.
    Register,
}

/// Blocks that run in any order. None of them touches what another one writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// For people: the stages that it computes.
    pub title: String,
    /// The block's number, in `0..blocks`.
    pub block: Var,
    /// How many blocks there are: at least 1, and below 2³¹.
    pub blocks: i64,
    /// The thread's number within its block, in `0..threads`. A warp is a run of such numbers.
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
    /// What each thread runs.
    pub body: Vec<Stmt>,
}

/// A statement. One that is *collective* is reached by all the threads of a block together.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Runs `body` for each `var` in `start..stop`, which may be empty.
    For {
        /// The counter. Loops that are not nested in each other may share one.
        var: Var,
        /// Its first value.
        start: Index,
        /// One past its last value.
        stop: Index,
        /// Whether it is written out, and so has constant bounds.
        unrolled: bool,
        /// The body.
        body: Vec<Stmt>,
    },
    /// Chooses between two versions.
    If {
        /// The condition: none of these is negative.
        all: Vec<Index>,
        /// Runs if it holds.
        then: Vec<Stmt>,
        /// Runs if it does not.
        otherwise: Vec<Stmt>,
    },
    /// Runs statements in those threads whose register holds a NaN. It is taken to be rare.
    IfNan {
        /// The register.
        value: Access,
        /// The statements.
        body: Vec<Stmt>,
    },
    /// A title for people, and a scope.
    Part {
        /// The title.
        title: String,
        /// The statements.
        body: Vec<Stmt>,
    },
    /// Names an index for the rest of the list that holds this statement.
    Let {
        /// The name. Its range holds the value.
        var: Var,
        /// The value.
        value: Index,
    },
    /// Gives registers, with no values yet, to the rest of the list that holds this statement.
    Alloc(BufferId),
    /// Rounds a value to the buffer's type and stores it.
    Store {
        /// Where.
        to: Access,
        /// What.
        value: Expr<Access>,
    },
    /// Copies neighbouring elements in one access, and converts them to the type of `to`.
    ///
    /// One side is registers of the compute type. The other is memory, where the elements take at
    /// most [`VECTOR_BYTES`], or else `to` is a fragment. Its offset is a multiple of `count`.
    Move {
        /// The first element that is written.
        to: Access,
        /// The first element that is read.
        from: Access,
        /// A power of two, from 2.
        count: i64,
        /// Whether the device's memory is touched only this once, so that caches drop it first.
        streamed: bool,
    },
    /// Starts an async copy of 4, 8 or 16 bytes from the device's memory to shared memory of the
    /// same type. It is done only after a [`Stmt::Wait`]. Both offsets are multiples of `count`.
    AsyncCopy {
        /// The first element that is written.
        to: Access,
        /// The first element that is read.
        from: Access,
        /// The number of elements.
        count: i64,
        /// If one of these is negative, zeros are written, and `from` may be out of range.
        all: Vec<Index>,
    },
    /// Closes a batch: the async copies that this thread has started since the last one, if any.
    Commit,
    /// Waits until all of this thread's batches are done, but for so many of the latest.
    Wait(i64),
    /// Collective. After it, each thread sees all that the others of its block have written, in
    /// shared memory and in the device's.
    Barrier,
    /// Collective. Gives each thread a register of another thread of its warp.
    Shuffle {
        /// The register that is written.
        to: Access,
        /// The register that is read.
        from: Access,
        /// The other thread's number is this one's with these bits flipped.
        mask: i64,
    },
    /// Collective. Each warp loads 8 × 8 matrices from shared memory, as [`super::matrix`] lays out.
    MatrixLoad {
        /// The first of the `2 · count` elements that a thread gets.
        to: Access,
        /// The row of 8 elements that this thread names, at a multiple of 8.
        from: Access,
        /// The number of matrices: 1, 2 or 4.
        count: i64,
        /// Whether each one is transposed on the way.
        transposed: bool,
    },
    /// Collective. Each warp adds the product of two tiles to a third, as [`super::matrix`] lays
    /// out. The order and the rounding of that sum are the hardware's.
    Mma {
        /// The first of a thread's 4 accumulators, which are f32.
        sum: Access,
        /// The first of its 8 elements of the left tile, at an even offset.
        left: Access,
        /// The first of its 4 elements of the right tile, at an even offset.
        right: Access,
    },
}

impl Grid {
    /// The caller's arrays.
    pub fn arguments(&self) -> &[Buffer] {
        let is_argument = |buffer: &&Buffer| matches!(buffer.space, Space::Argument { .. });
        &self.buffers[..self.buffers.iter().take_while(is_argument).count()]
    }

    /// The type of the factors that it gives the matrix unit, if it uses that.
    pub fn matrix_type(&self) -> Option<DType> {
        let is_fragment = |b: &&Buffer| b.space == Space::Register && b.dtype != self.compute;
        self.buffers.iter().find(is_fragment).map(|fragment| fragment.dtype)
    }

    /// The bytes of scratch that a call needs in the device's memory. They saturate.
    pub fn scratch_bytes(&self) -> i64 {
        scratch_bytes(&self.buffers)
    }

    /// The bytes of shared memory that each block of a launch needs.
    pub fn shared_bytes(&self, launch: &Launch) -> i64 {
        launch.shared_bytes(&self.buffers)
    }
}

/// The end of the scratch that these buffers take in the device's memory. It saturates.
pub fn scratch_bytes(buffers: &[Buffer]) -> i64 {
    let end = |buffer: &Buffer| match buffer.space {
        Space::Global { offset } => offset.saturating_add(buffer.bytes()),
        _ => 0,
    };
    buffers.iter().map(end).max().unwrap_or(0)
}

impl Launch {
    /// The buffers that it touches, in order.
    pub fn buffers(&self) -> Vec<BufferId> {
        let mut ids = Vec::new();
        Stmt::visit(&self.body, &mut |stmt| ids.extend(stmt.accesses().iter().map(|a| a.buffer)));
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

impl Stmt {
    /// Calls `f` on every statement of `body`, at any depth, outer ones first.
    pub fn visit<'a>(body: &'a [Stmt], f: &mut impl FnMut(&'a Stmt)) {
        for stmt in body {
            f(stmt);
            match stmt {
                Stmt::For { body, .. } | Stmt::IfNan { body, .. } | Stmt::Part { body, .. } => {
                    Stmt::visit(body, f)
                }
                Stmt::If { then, otherwise, .. } => {
                    Stmt::visit(then, f);
                    Stmt::visit(otherwise, f);
                }
                _ => {}
            }
        }
    }

    /// What this statement itself touches. What it writes comes first.
    pub fn accesses(&self) -> Vec<&Access> {
        match self {
            Stmt::Store { to, value } => [to].into_iter().chain(value.reads()).collect(),
            Stmt::Move { to, from, .. }
            | Stmt::AsyncCopy { to, from, .. }
            | Stmt::Shuffle { to, from, .. }
            | Stmt::MatrixLoad { to, from, .. } => vec![to, from],
            Stmt::Mma { sum, left, right } => vec![sum, left, right],
            _ => Vec::new(),
        }
    }

    /// Whether all the threads of a block must reach it together.
    pub fn is_collective(&self) -> bool {
        use Stmt::{Barrier, MatrixLoad, Mma, Shuffle};
        matches!(self, Barrier | Shuffle { .. } | MatrixLoad { .. } | Mma { .. })
    }
}

impl std::ops::Index<BufferId> for Grid {
    type Output = Buffer;
    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}
