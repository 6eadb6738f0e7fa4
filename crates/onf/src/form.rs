//! The whole type of the ONF.
//!
//! Its meaning is that of running every loop in order, one scalar at a time. Levels and spaces say
//! how a machine is to run it, and never change a result.

use rhocast_algebra::expr::Located;
use rhocast_algebra::{DType, Expr, Index, Var, Vars};

/// A kernel as loops.
#[derive(Clone, Debug, PartialEq)]
pub struct Onf {
    /// The kernel's name.
    pub name: String,
    /// The type of all arithmetic.
    pub compute: DType,
    /// Every loop counter, worker number and run-time integer.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// The caller's arrays, in the order of the DNF's, and then all other buffers.
    pub buffers: Vec<Buffer>,
    /// Each phase starts when every worker has finished the one before.
    pub phases: Vec<Phase>,
    /// For a program: the words at the start of the scratch in which it tells its caller which phase is
    /// next, and which check has failed. The caller stops at the end of a phase in which one has.
    pub status: Option<BufferId>,
}

/// A position in [`Onf::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

/// A flat array, in a space of type `S`. No two buffers that are in use at the same time overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer<S = Space> {
    /// For people only. It need not be unique.
    pub name: String,
    /// The type of the elements. Registers have the type that values are held as.
    pub dtype: DType,
    /// The number of elements.
    pub len: i64,
    /// Where it lives.
    pub space: S,
}

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The caller's, aligned only for its elements.
    Argument {
        /// Whether the kernel stores to it.
        written: bool,
    },
    /// Scratch that all workers see.
    Shared {
        /// Bytes from the start of the shared scratch.
        offset: i64,
    },
    /// Scratch of which each worker has its own. It does not outlive a phase.
    Private {
        /// Bytes from the start of the worker's scratch.
        offset: i64,
    },
    /// Registers, alive inside a [`Stmt::Alloc`]. Element `e` is lane `e % lanes` of register
    /// `e / lanes`. Offsets use only the counters of unrolled and lane loops.
    Register {
        /// Elements in one register: 1 for scalars.
        lanes: i64,
    },
}

/// Work that workers do at the same time. None of them touches what another one writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// The worker's number, in `0..workers`.
    pub worker: Var,
    /// How many workers take part.
    pub workers: i64,
    /// What each one runs.
    pub body: Vec<Stmt>,
}

/// A statement.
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
        /// The part of the machine that runs the iterations.
        level: Level,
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
    /// Gives a register buffer, with no values yet, to `body`.
    Alloc {
        /// The buffer.
        buffer: BufferId,
        /// Its scope.
        body: Vec<Stmt>,
    },
    /// Rounds a value to the buffer's type and stores it.
    Store {
        /// Where.
        to: Access,
        /// What.
        value: Expr<Access>,
        /// Whether it is non-temporal: it skips the caches, and does not read the line. It may land
        /// as late as the end of its outermost part, so that part stores no other value there.
        nontemporal: bool,
    },
    /// Prefetches the line that holds an element. It has no effect, and may be out of range.
    Prefetch(Access),
    /// Ends the loop in whose body it stands, unless none of these is negative.
    Exit(Vec<Index>),
    /// Starts workers from a phase of one, and waits for them. Only loops and branches are around it.
    Fork(Phase),
    /// A title for people, over the statements that compute one stage or pack one operand.
    Part {
        /// The title.
        title: String,
        /// The statements.
        body: Vec<Stmt>,
    },
}

/// The part of a machine that runs a loop's iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// One after another.
    Serial,
    /// The same, where an iteration may well read what the one before it stored.
    Steps,
    /// Written out. Both bounds are constants.
    Unrolled,
    /// The lanes of one vector of this width, from lane 0 to a constant `stop`.
    ///
    /// The body is one store, and no lane reads what another writes. In memory, an offset with
    /// stride 0 in the counter is a broadcast, with stride 1 a vector access, with stride −1 a
    /// reversed one, and any other is one access a lane. A guard that uses the counter is a mask.
    /// Registers are stored to whole, and reading them out of lane order is a shuffle.
    Lanes(i64),
}

/// One element of a buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    /// The buffer.
    pub buffer: BufferId,
    /// Elements from its start.
    pub offset: Index,
}

/// Scratch starts at a multiple of this many bytes, and so does each worker's part of it.
pub const SCRATCH_ALIGN: i64 = 4096;

/// The scratch of one call: the shared part, and after it one private part for each worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    /// Bytes that all workers share.
    pub shared: i64,
    /// Bytes of each worker.
    pub private: i64,
    /// Bytes in all.
    pub total: i64,
}

impl Level {
    /// Whether its iterations stay a loop.
    pub fn is_serial(self) -> bool {
        matches!(self, Level::Serial | Level::Steps)
    }
}

impl Phase {
    /// Its workers, or those of its widest fork.
    pub fn most_workers(&self) -> i64 {
        let mut most = self.workers;
        Stmt::visit(&self.body, &mut |stmt| {
            if let Stmt::Fork(phase) = stmt {
                most = most.max(phase.workers);
            }
        });
        most
    }
}

impl Onf {
    /// The most workers that a phase uses.
    pub fn workers(&self) -> i64 {
        self.phases.iter().map(Phase::most_workers).max().unwrap_or(1)
    }

    /// The scratch that a call needs. The sizes saturate.
    pub fn scratch(&self) -> Scratch {
        let (mut shared, mut private) = (0, 0);
        for buffer in &self.buffers {
            let (part, offset) = match buffer.space {
                Space::Shared { offset } => (&mut shared, offset),
                Space::Private { offset } => (&mut private, offset),
                _ => continue,
            };
            let end = offset.saturating_add(buffer.bytes()).saturating_add(SCRATCH_ALIGN - 1);
            *part = (end - end % SCRATCH_ALIGN).max(*part);
        }
        Scratch {
            shared,
            private,
            total: private.saturating_mul(self.workers()).saturating_add(shared),
        }
    }
}

impl<S> Buffer<S> {
    /// Its size, which saturates.
    pub fn bytes(&self) -> i64 {
        self.len.saturating_mul(self.dtype.bytes())
    }
}

impl std::ops::Index<BufferId> for Onf {
    type Output = Buffer;
    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}

impl Located for Access {
    fn indices(&self) -> &[Index] {
        std::slice::from_ref(&self.offset)
    }
    fn indices_mut(&mut self) -> &mut [Index] {
        std::slice::from_mut(&mut self.offset)
    }
}
