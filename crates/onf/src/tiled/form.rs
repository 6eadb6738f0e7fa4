//! The statements over tiles.
//!
//! A block computes with *tiles*: buffers in [`Space::Register`](super::Space), whose offset is row-major in
//! some *lanes*. A statement does its work for all values of its lanes at once. Layouts say which thread
//! has which elements, and never change a result.

use rhocast_algebra::dnf::FoldOp;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_machine::MatrixUnit;

use crate::launches::{self, Access, BufferId, Statement};

/// A kernel as launches of blocks that compute with tiles.
pub type Tiled = launches::Launches<Stmt>;
/// One of those.
pub type Launch = launches::Launch<Stmt>;

/// A statement. One that is *collective* stands under no loop or condition that uses a lane.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Runs `body` for each `var` in `start..stop`, which may be empty.
    For {
        /// The counter.
        var: Var,
        /// Its first value, which uses no lane.
        start: Index,
        /// One past its last value. If it uses lanes, the elements that have no more steps are idle.
        stop: Index,
        /// Whether it is written out, and so has constant bounds.
        unrolled: bool,
        /// The body.
        body: Vec<Stmt>,
    },
    /// Chooses between two versions.
    If {
        /// The condition: none of these is negative. If they use lanes, the other elements are idle.
        all: Vec<Index>,
        /// Runs if it holds.
        then: Vec<Stmt>,
        /// Runs if it does not. There is none if the condition uses lanes.
        otherwise: Vec<Stmt>,
    },
    /// Runs statements that change only tiles, at least for the elements of a tile that are NaN. They
    /// give the other elements values that are as good. It is taken to be rare.
    IfNan {
        /// The tile.
        tile: Access,
        /// The statements. None is collective.
        body: Vec<Stmt>,
    },
    /// A title for people, and a scope.
    Part {
        /// The title.
        title: String,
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
    /// Collective. After it, a block sees all that it has stored.
    Barrier,
    /// Gives lanes, and tiles along them, to `body`. It stands inside no other.
    Tile {
        /// The lanes, in the order that tiles have them.
        lanes: Vec<Lane>,
        /// How they lie among the threads.
        layout: Layout,
        /// The statements.
        body: Vec<Stmt>,
    },
    /// Rounds values to the type of a tile or of some memory, and stores them there.
    Set {
        /// Where. A tile has all the lanes that the statement and the conditions around it use.
        to: Access,
        /// What. It may read tiles, panels and memory.
        value: Expr<Access>,
    },
    /// Collective. Folds the last lane of a tile.
    ///
    /// In [`Layout::Matrix`] the order is free, and the result joins what `to` holds. Inside a pipeline,
    /// such a sum may only be scaled. Elsewhere the lane is joined by halving, as strands are, and the
    /// result replaces what `to` holds.
    Join {
        /// A tile with the other lanes.
        to: Access,
        /// The tile.
        from: Access,
        /// The operator.
        op: FoldOp,
        /// Shared memory with room for `from`, on a machine whose threads have no shuffles.
        through: Option<Access>,
    },
    /// Collective. Adds the product of two factors to a tile. The order and the rounding of that sum are free.
    Dot {
        /// Rows by columns, in f32.
        sum: Access,
        /// A panel along the rows and `term`, or a tile of rows by terms, which is rounded as `right` is.
        left: Access,
        /// A panel along `term` and the columns.
        right: Access,
        /// What it sums over: a lane, or a variable of this statement alone.
        term: Var,
    },
    /// Collective. A loop whose steps each start by filling some panels, from memory that it does not write.
    Pipeline {
        /// The counter.
        var: Var,
        /// Its first value.
        start: Index,
        /// One past its last value.
        stop: Index,
        /// The steps whose panels exist at once, so that later ones are on their way while one is used.
        stages: i64,
        /// The panels.
        panels: Vec<Panel>,
        /// The body.
        body: Vec<Stmt>,
    },
}

/// An axis of some tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Its variable, which counts from 0.
    pub var: Var,
    /// The threads that share it out, or in [`Layout::Matrix`] the warps. The bounds of a loop use only
    /// lanes of which a thread has one element.
    pub threads: i64,
    /// The neighbouring elements that a thread has. Beyond those of all threads, the pattern repeats.
    pub width: i64,
}

/// How the lanes of a tile lie among the threads of a block. Threads that are left over are idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Neighbouring threads lie along the last lane.
    Rows,
    /// For an outer product of two lanes: neighbours differ in their rows and pairs in their columns, so that
    /// half a warp reads either operand from shared memory in one cycle.
    Outer,
    /// As the sums of a matrix unit lie. The first lane has the rows, and each of the others has columns.
    Matrix(MatrixUnit),
}

/// A matrix in shared memory, which all the threads of a block fill together.
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    /// The element at these two variables: `row · pitch + column`. Its buffer has room for every stage.
    pub at: Access,
    /// The row and the column, which count from 0.
    pub axes: [Var; 2],
    /// That element. It uses no lane but these two.
    pub value: Expr<Access>,
}

/// The variables of a tile or a panel, outermost first.
pub fn lanes(tile: &Access) -> Vec<Var> {
    let mut lanes = tile.offset.vars();
    lanes.sort_by_key(|lane| std::cmp::Reverse(tile.offset.stride(*lane)));
    lanes
}

impl Stmt {
    /// Those of `all` that it uses itself, or that these conditions around it do.
    pub fn frame(&self, all: &[Lane], conditions: &[Index]) -> Vec<Var> {
        let indices: Vec<&Index> = self.indices().into_iter().chain(conditions).collect();
        all.iter()
            .map(|lane| lane.var)
            .filter(|var| indices.iter().any(|it| it.uses(*var)))
            .collect()
    }

    /// The tiles that the statements of a [`Stmt::Tile`] write, where `is_tile` tells those from memory.
    pub fn tiles(body: &[Stmt], is_tile: impl Fn(BufferId) -> bool) -> Vec<&Access> {
        let mut all: Vec<&Access> = Vec::new();
        Stmt::visit(body, &mut |stmt| match stmt {
            Stmt::Set { to, .. } | Stmt::Join { to, .. }
                if is_tile(to.buffer) && !all.contains(&to) =>
            {
                all.push(to)
            }
            _ => {}
        });
        all
    }

    /// Whether all the elements of a tile must reach it together.
    pub fn is_collective(&self) -> bool {
        matches!(self, Stmt::Barrier | Stmt::Join { .. } | Stmt::Dot { .. } | Stmt::Pipeline { .. })
    }

    fn values(&self) -> Vec<&Expr<Access>> {
        match self {
            Stmt::Set { value, .. } => vec![value],
            Stmt::Pipeline { panels, .. } => panels.iter().map(|panel| &panel.value).collect(),
            _ => Vec::new(),
        }
    }
}

impl Statement for Stmt {
    fn bodies(&self) -> [&[Stmt]; 2] {
        match self {
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            Stmt::For { body, .. }
            | Stmt::IfNan { body, .. }
            | Stmt::Part { body, .. }
            | Stmt::Tile { body, .. }
            | Stmt::Pipeline { body, .. } => [body, &[]],
            _ => [&[], &[]],
        }
    }

    fn accesses(&self) -> Vec<&Access> {
        let mut all = match self {
            Stmt::Set { to, .. } => vec![to],
            Stmt::Join { to, from, through, .. } => [to, from].into_iter().chain(through).collect(),
            Stmt::Dot { sum, left, right, .. } => vec![sum, left, right],
            Stmt::Pipeline { panels, .. } => panels.iter().map(|panel| &panel.at).collect(),
            _ => Vec::new(),
        };
        all.extend(self.values().into_iter().flat_map(Expr::reads));
        all
    }

    fn indices(&self) -> Vec<&Index> {
        let mut all = match self {
            Stmt::For { start, stop, .. } | Stmt::Pipeline { start, stop, .. } => vec![start, stop],
            Stmt::If { all, .. } => all.iter().collect(),
            Stmt::Let { value, .. } => vec![value],
            Stmt::Set { to, .. } => vec![&to.offset],
            _ => Vec::new(),
        };
        self.values().iter().for_each(|it| it.visit(&mut |node| all.extend(node.own_indices())));
        all
    }
}
