//! The whole type of the ONF over tiles.
//!
//! It has the buffers and launches of a [`crate::grid`], but no threads. A block computes with
//! *tiles*: buffers in [`Space::Register`], whose offset is row-major in some *lanes*. A lane is a
//! variable that nothing binds, and its extent is a power of two. A statement does its work for all
//! values of its lanes at once.

use rhocast_algebra::dnf::FoldOp;
use rhocast_algebra::{DType, Expr, Index, Var, Vars};

pub use crate::grid::{Access, Buffer, BufferId, Space};

/// A kernel as launches of blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Tiled {
    /// The kernel's name.
    pub name: String,
    /// The type of all arithmetic, and of all scratch.
    pub compute: DType,
    /// Every counter, lane, named index, block number and run-time integer.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// How many of the caller's arrays hold values before a call. They come first.
    pub inputs: usize,
    /// The caller's arrays, in the order of the DNF's, and then scratch and tiles.
    pub buffers: Vec<Buffer>,
    /// Each launch starts when the one before has ended. There may be none.
    pub launches: Vec<Launch>,
}

/// Blocks that run in any order. None of them uses what another one writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// For people: the stages that it computes.
    pub title: String,
    /// The block's number, in `0..blocks`.
    pub block: Var,
    /// How many blocks there are.
    pub blocks: i64,
    /// The warps of a block: a power of two.
    pub warps: i64,
    /// The most registers that a thread may have, where that lets another block share the core.
    pub registers: Option<i64>,
    /// Whether `exp` may be the special function unit's. Only relaxed numerics allow it.
    pub approximate: bool,
    /// What each block runs.
    pub body: Vec<Stmt>,
}

/// A statement. A tile holds nothing before a statement writes all of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Runs `body` for each `var` in `start..stop`, which may be empty and uses no lane.
    For {
        /// The counter.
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
    /// Runs statements if some element of a tile is a NaN. It is taken to be rare.
    IfNan {
        /// The tile.
        tile: Access,
        /// The statements.
        body: Vec<Stmt>,
    },
    /// Names an index that uses no lane, for the rest of the list that holds this statement.
    Let {
        /// The name. Its range holds the value.
        var: Var,
        /// The value.
        value: Index,
    },
    /// Fills a tile from memory of the same type.
    Load {
        /// The tile.
        to: Access,
        /// The elements. They use all of its lanes, and no others.
        from: Access,
        /// Where one of these is negative, the tile gets 0, and `from` may be out of range.
        all: Vec<Index>,
    },
    /// Rounds values to a tile's type.
    Set {
        /// The tile.
        to: Access,
        /// It reads only tiles, and uses no lanes but those of `to`. A guard evaluates both sides.
        value: Expr<Access>,
    },
    /// Adds the product of two tiles to a third. The order and the rounding of that sum are free.
    Dot {
        /// Rows by columns, in f32.
        sum: Access,
        /// Rows by terms.
        left: Access,
        /// Terms by columns, in the same type.
        right: Access,
    },
    /// Folds the last lane of a tile.
    Join {
        /// A tile with the other lanes.
        to: Access,
        /// The tile.
        from: Access,
        /// The operator.
        op: FoldOp,
        /// Whether it joins by halving, as strands do. If not, the order is free, the operator is
        /// a sum or a maximum, and a maximum may ignore a NaN.
        ordered: bool,
    },
    /// Rounds values to the type of some memory, and stores them.
    Store {
        /// Where.
        to: Access,
        /// It reads only tiles.
        value: Expr<Access>,
        /// All the lanes that the statement uses, in the order that its tiles have them.
        lanes: Vec<Var>,
        /// Nothing is stored where one of these is negative.
        all: Vec<Index>,
    },
    /// After it, a block sees all that it has stored.
    Barrier,
}

impl Tiled {
    /// The caller's arrays.
    pub fn arguments(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().filter(|buffer| matches!(buffer.space, Space::Argument { .. }))
    }

    /// The bytes of scratch that a call needs in the device's memory. They saturate.
    pub fn scratch_bytes(&self) -> i64 {
        crate::grid::scratch_bytes(&self.buffers)
    }

    /// The bytes of the caller's arrays and the scratch. They saturate.
    pub fn memory_bytes(&self) -> i64 {
        self.arguments().map(Buffer::bytes).fold(self.scratch_bytes(), i64::saturating_add)
    }

    /// The type of the factors of its products of tiles, if it has any.
    pub fn factor_type(&self) -> Option<DType> {
        let mut found = None;
        for launch in &self.launches {
            Stmt::visit(&launch.body, &mut |stmt| {
                if let Stmt::Dot { left, .. } = stmt {
                    found = Some(self[left.buffer].dtype);
                }
            });
        }
        found
    }
}

/// The lanes of a tile, outermost first.
pub fn lanes(tile: &Access) -> Vec<Var> {
    let mut lanes = tile.offset.vars();
    lanes.sort_by_key(|lane| std::cmp::Reverse(tile.offset.stride(*lane)));
    lanes
}

impl Stmt {
    /// Calls `f` on every statement of `body`, at any depth, outer ones first.
    pub fn visit<'a>(body: &'a [Stmt], f: &mut impl FnMut(&'a Stmt)) {
        for stmt in body {
            f(stmt);
            if let Stmt::For { body, .. } | Stmt::IfNan { body, .. } = stmt {
                Stmt::visit(body, f);
            }
        }
    }
}

impl std::ops::Index<BufferId> for Tiled {
    type Output = Buffer;
    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}
