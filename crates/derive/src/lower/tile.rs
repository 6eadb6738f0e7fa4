//! One tile: its elements as unrolled loops around lanes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rhocast_algebra::expr::Unary;
use rhocast_algebra::index::{Side, product};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, BufferId, Space, Stmt};

use super::build::{Builder, alloc, at, lanes, unrolled};
use super::interior::{choice, versions};
use super::interleave::interleaved;
use super::nest::Nest;
use super::prefetch::{issue_now, prefetch_streams};
use crate::plan::Plan;
use crate::target::ceil_div;

/// The results of further functions would only wait on the stack, so those are computed where they are used.
const MOST_FUNCTIONS_FIRST: usize = 16;

/// The values that an axis has in a tile.
#[derive(Clone, Debug)]
pub(super) struct Cell {
    pub start: Index,
    pub count: i64,
}

pub(super) type Cells = BTreeMap<Var, Cell>;

/// A bound on `index` over a tile.
pub(super) fn over_cells(index: &Index, side: Side, cells: &Cells) -> Index {
    cells.iter().fold(index.clone(), |bound, (axis, cell)| {
        bound.bound(side, *axis, &cell.start, &(cell.start.clone() + (cell.count - 1)))
    })
}

/// The counters that run over a tile.
pub(super) struct Grid {
    /// The unrolled loops, outermost first, each with its count.
    pub loops: Vec<(Var, i64)>,
    /// The counter of the vectors, among `loops`.
    pub vector: Var,
    pub lane: Var,
    pub width: i64,
    /// The elements along the lanes.
    active: i64,
    /// The counter of each axis that does not lie along the lanes.
    pub rows: BTreeMap<Var, Var>,
    /// The value of each axis.
    position: BTreeMap<Var, Index>,
}

impl Grid {
    pub fn new(builder: &mut Builder, cells: &Cells, along: Option<Var>, width: i64) -> Grid {
        let active = along.map_or(1, |axis| cells[&axis].count);
        let vector = builder.vars.add("v", 0, ceil_div(active, width) - 1);
        let lane = builder.vars.add("l", 0, width - 1);
        let mut grid = Grid {
            loops: Vec::new(),
            vector,
            lane,
            width,
            active,
            rows: BTreeMap::new(),
            position: BTreeMap::new(),
        };
        for (axis, cell) in cells {
            let within = if Some(*axis) == along {
                Index::from(vector) * width + lane
            } else {
                let row = builder.counter(*axis, "_row", cell.count);
                grid.loops.push((row, cell.count));
                grid.rows.insert(*axis, row);
                row.into()
            };
            grid.position.insert(*axis, cell.start.clone() + within);
        }
        grid.loops.push((vector, ceil_div(active, width)));
        // What the inner loop loads stays in registers throughout, so the shorter loop goes inside.
        grid.loops.sort_by_key(|(_, count)| Reverse(*count));
        grid
    }

    /// The registers that hold one value for each element.
    pub fn registers(&self) -> i64 {
        product(self.loops.iter().map(|(_, count)| *count))
    }

    /// The register of the current element.
    pub fn register(&self) -> Index {
        self.loops.iter().fold(Index::from(0), |number, (var, count)| number * *count + *var)
    }

    /// The current element's offset in such registers.
    pub fn slot(&self) -> Index {
        self.register() * self.width + self.lane
    }

    pub fn place(&self, index: &Index) -> Index {
        index.substitute(&|var| self.position.get(&var).cloned())
    }

    pub fn place_access(&self, access: &Access) -> Access {
        at(access.buffer, self.place(&access.offset))
    }

    pub fn place_expr(&self, expr: &Expr<Access>, builder: &Builder) -> Expr<Access> {
        expr.substitute(&|var| self.position.get(&var).cloned(), &builder.vars)
    }

    /// Not negative in the lanes that hold an element, if some do not.
    pub fn in_use(&self) -> Option<Index> {
        (self.active % self.width != 0).then(|| {
            Index::from(self.active - 1) - Index::from(self.vector) * self.width - self.lane
        })
    }

    /// A placed expression that is safe to evaluate in the spare lanes too.
    pub fn masked(&self, mut expr: Expr<Access>, builder: &Builder) -> Expr<Access> {
        let Some(in_use) = self.in_use() else { return expr };
        let unsafe_in_spare_lanes = match &expr {
            Expr::Read(read) => match builder.buffer(read.buffer).space {
                Space::Register { .. } => false,
                Space::Private { .. } => !matches!(read.offset.stride(self.lane), Some(0 | 1)),
                _ => read.offset.uses(self.lane),
            },
            Expr::Guard(..) => expr.uses(self.lane),
            _ => false,
        };
        if unsafe_in_spare_lanes {
            return Expr::guard(vec![in_use], expr, Expr::Const(0.0));
        }
        for operand in expr.operands_mut() {
            *operand = self.masked(std::mem::replace(operand, Expr::Acc), builder);
        }
        expr
    }

    /// `body` for each register, but for the counter `except`, whose loop is inside it.
    pub fn around(&self, except: Option<Var>, builder: &Builder, body: Vec<Stmt>) -> Vec<Stmt> {
        let loops = self.loops.iter().filter(|(var, _)| Some(*var) != except);
        loops.rfold(body, |body, (var, count)| unrolled(*var, *count, &builder.vars, body))
    }

    /// A store in every lane of every register.
    pub fn each(&self, builder: &Builder, to: &Access, value: &Expr<Access>) -> Vec<Stmt> {
        let store = builder.store(to, value, false);
        self.around(None, builder, lanes(self.lane, self.width, self.width, store))
    }

    /// Computes each function of `expr` for all registers at once, so that their latencies overlap.
    fn functions_first(
        &self,
        expr: &mut Expr<Access>,
        builder: &mut Builder,
        buffers: &mut Vec<BufferId>,
        body: &mut Vec<Stmt>,
    ) {
        if matches!(expr, Expr::Guard(..)) || self.registers() == 1 || !expr.uses(self.lane) {
            return;
        }
        expr.operands_mut()
            .iter_mut()
            .for_each(|operand| self.functions_first(operand, builder, buffers, body));
        if let Expr::Unary(Unary::Math(function), _) = expr
            && buffers.len() < MOST_FUNCTIONS_FIRST
        {
            let held = at(
                builder.registers(
                    function.name(),
                    builder.target.compute,
                    self.registers(),
                    self.width,
                ),
                self.slot(),
            );
            buffers.push(held.buffer);
            let value = std::mem::replace(expr, Expr::Read(held.clone()));
            body.extend(self.each(builder, &held, &self.masked(value, builder)));
        }
    }

    /// A store to memory for each element, row by row. With `padded`, spare lanes are stored too.
    pub fn store(
        &self,
        builder: &Builder,
        to: &Access,
        value: &Expr<Access>,
        padded: bool,
        nontemporal: bool,
    ) -> Vec<Stmt> {
        let (whole, spare) = (self.active / self.width, self.active % self.width);
        // A padded row goes on past the last element, wherever the layout would put the next one.
        let first = to.offset.with(self.vector, &0.into()).with(self.lane, &0.into());
        let row = at(to.buffer, first + Index::from(self.vector) * self.width + self.lane);
        let to = if padded { &row } else { to };
        let vectors = |count: i64, value: &Expr<Access>| {
            let store =
                lanes(self.lane, self.width, self.width, builder.store(to, value, nontemporal));
            unrolled(self.vector, count, &builder.vars, store)
        };
        let row = if padded || spare == 0 {
            vectors(ceil_div(self.active, self.width), &self.masked(value.clone(), builder))
        } else {
            let last = |var| (var == self.vector).then(|| whole.into());
            let store = builder.store(
                &at(to.buffer, to.offset.substitute(&last)),
                &value.substitute(&last, &builder.vars),
                nontemporal,
            );
            [vectors(whole, value), lanes(self.lane, self.width, spare, store)].concat()
        };
        self.around(Some(self.vector), builder, row)
    }
}

impl Nest {
    /// The statements of one tile, in several versions if it has guards that most tiles can do without.
    pub fn tile(&self, builder: &mut Builder, plan: &Plan, cells: &Cells) -> Vec<Stmt> {
        let (mut body, prefetches) = issue_now(&self.prefetches, self.job.fold.is_some(), builder);
        body.extend(prefetch_streams(plan, cells, builder));
        let edge = Nest { prefetches, ..self.clone() };
        let versions = versions(&self.job, (cells, plan.tile.lane), &builder.vars);
        body.extend(choice(&self.job, versions, builder, |builder, job| {
            Nest { job, ..edge.clone() }.version(builder, plan, cells)
        }));
        body
    }

    fn version(&self, builder: &mut Builder, plan: &Plan, cells: &Cells) -> Vec<Stmt> {
        match (&self.job.fold, plan.tile.lane.zip(plan.tile.transpose)) {
            (Some(fold), _) if fold.order.strands > 1 => self.stranded(builder, plan, cells, fold),
            (Some(fold), _) => self.serial_fold(builder, plan, cells, fold),
            (None, Some((lane, along))) => self.transposed(builder, plan, cells, lane, along),
            (None, None) => {
                let grid = Grid::new(builder, cells, plan.tile.lane, plan.tile.width);
                let mut value = grid.place_expr(&self.job.value, builder);
                let (mut buffers, mut body) = (Vec::new(), Vec::new());
                grid.functions_first(&mut value, builder, &mut buffers, &mut body);
                if plan.nontemporal && grid.rows.values().all(|row| builder.vars.extent(*row) == 1)
                {
                    let held = at(
                        builder.registers(
                            "held",
                            builder.dtype(&Expr::Read(self.job.out.clone())),
                            grid.registers(),
                            grid.width,
                        ),
                        grid.slot(),
                    );
                    buffers.push(held.buffer);
                    body.extend(grid.each(builder, &held, &grid.masked(value, builder)));
                    value = Expr::Read(held);
                }
                body.extend(self.store(builder, plan, &grid, &value));
                alloc(&buffers, body)
            }
        }
    }

    /// Stores a placed value as the results of a tile.
    pub fn store(
        &self,
        builder: &mut Builder,
        plan: &Plan,
        grid: &Grid,
        value: &Expr<Access>,
    ) -> Vec<Stmt> {
        let padded = self.padded.is_some() && self.padded == plan.tile.lane;
        let to = grid.place_access(&self.job.out);
        interleaved(builder, grid, &to, value, plan.nontemporal)
            .unwrap_or_else(|| grid.store(builder, &to, value, padded, plan.nontemporal))
    }
}
