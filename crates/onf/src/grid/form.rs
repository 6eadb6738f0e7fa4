//! The statements of a GPU's threads.
//!
//! Every thread of every block runs the same body, and the threads of a block work together.

use rhocast_algebra::{Expr, Index, Var};
use rhocast_machine::MatrixUnit;

use crate::launches::{self, Access, BufferId, Statement};

/// A kernel as launches of blocks of threads.
pub type Grid = launches::Launches<Stmt>;
/// One of those.
pub type Launch = launches::Launch<Stmt>;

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
    /// One side is registers of the type that the elements are held as. The other is memory, where the elements take at
    /// most [`super::VECTOR_BYTES`], or else `to` is a fragment. Its offset is a multiple of `count`.
    Move {
        /// The first element that is written.
        to: Access,
        /// The first element that is read.
        from: Access,
        /// A power of two, from 2.
        count: i64,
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
        /// The instruction.
        unit: MatrixUnit,
        /// The first of a thread's accumulators, which are f32.
        sum: Access,
        /// The first of its elements of the left tile, at an even offset.
        left: Access,
        /// The first of its elements of the right tile, at an even offset.
        right: Access,
    },
}

impl Statement for Stmt {
    fn bodies(&self) -> [&[Stmt]; 2] {
        match self {
            Stmt::For { body, .. } | Stmt::IfNan { body, .. } | Stmt::Part { body, .. } => {
                [body, &[]]
            }
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            _ => [&[], &[]],
        }
    }

    fn accesses(&self) -> Vec<&Access> {
        match self {
            Stmt::Store { to, value } => [to].into_iter().chain(value.reads()).collect(),
            Stmt::Move { to, from, .. }
            | Stmt::AsyncCopy { to, from, .. }
            | Stmt::Shuffle { to, from, .. }
            | Stmt::MatrixLoad { to, from, .. } => vec![to, from],
            Stmt::Mma { sum, left, right, .. } => vec![sum, left, right],
            _ => Vec::new(),
        }
    }

    fn indices(&self) -> Vec<&Index> {
        let mut all: Vec<&Index> = self.accesses().into_iter().map(|it| &it.offset).collect();
        match self {
            Stmt::For { start, stop, .. } => all.extend([start, stop]),
            Stmt::If { all: own, .. } | Stmt::AsyncCopy { all: own, .. } => all.extend(own),
            Stmt::Let { value, .. } => all.push(value),
            Stmt::Store { value, .. } => value.visit(&mut |node| all.extend(node.own_indices())),
            _ => {}
        }
        all
    }
}

impl Stmt {
    /// Whether all the threads of a block must reach it together.
    pub fn is_collective(&self) -> bool {
        use Stmt::{Barrier, MatrixLoad, Mma, Shuffle};
        matches!(self, Barrier | Shuffle { .. } | MatrixLoad { .. } | Mma { .. })
    }
}
