//! The lowering from tiles to threads. It decides no size and no order.
//!
//! Each lane becomes an index in the thread's number and two counters, as its layout says. A tile is then
//! one register for each value of its lanes' counters, and a statement is written out along those.

mod join;
mod multiply;
mod pipeline;
mod vector;

use std::collections::BTreeMap;

use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::{gamma, indices};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::matrix::{self, ROW_LANES, SIDE};
use rhocast_onf::grid::{Access, BufferId, Grid, Stmt};
use rhocast_onf::tiled::{self, Lane, Layout, Tiled, lanes};

use super::tables::{Control, Tables, read, writes};

struct Lowering<'a> {
    tables: Tables,
    shape: &'a GpuShape,
    thread: Index,
    threads: i64,
    tile: Tile,
}

writes!(Lowering<'_>, grid);

/// What is known inside a [`tiled::Stmt::Tile`].
#[derive(Default)]
struct Tile {
    lanes: Vec<Placed>,
    layout: Option<Layout>,
    /// The thread's number in its warp, under a matrix unit's layout.
    in_warp: Index,
    /// Not negative in the threads that have elements.
    is_busy: Index,
    /// The register of each tile that the counters select.
    registers: BTreeMap<BufferId, Access>,
    /// The first element of each panel's present stage.
    slots: BTreeMap<BufferId, Index>,
    /// The conditions around the statement at hand that differ among a thread's elements.
    pending: Vec<Index>,
    /// The sums of which each thread has a part, until the pipeline ends.
    partial: Vec<(Access, Binary)>,
}

/// A lane among the threads.
#[derive(Clone)]
struct Placed {
    var: Var,
    /// A thread's vectors, and the elements of one.
    counters: [Var; 2],
    position: Index,
    /// The threads that share it out, and which of them this is.
    threads: i64,
    own: Index,
    /// The first position of the thread's warp, under a matrix unit's layout.
    first: Index,
}

/// The launches of `tiled` as statements of threads.
pub fn lower(tiled: &Tiled, shape: &GpuShape) -> Grid {
    let tables =
        Tables { compute: tiled.compute, vars: tiled.vars.clone(), buffers: tiled.buffers.clone() };
    let mut it = Lowering { tables, shape, thread: 0.into(), threads: 1, tile: Tile::default() };
    let grid = tiled.with_bodies(|launch| {
        (it.thread, it.threads) = (Index::from(launch.thread).simplify(&it.vars), launch.threads);
        it.body(&launch.body)
    });
    Grid { vars: it.tables.vars, buffers: it.tables.buffers, ..grid }
}

fn store(to: &Access, value: Expr<Access>) -> Vec<Stmt> {
    vec![Stmt::Store { to: to.clone(), value }]
}

impl Lowering<'_> {
    fn body(&mut self, body: &[tiled::Stmt]) -> Vec<Stmt> {
        body.iter().flat_map(|stmt| self.stmt(stmt)).collect()
    }

    fn stmt(&mut self, stmt: &tiled::Stmt) -> Vec<Stmt> {
        match stmt {
            tiled::Stmt::For { var, unrolled: true, body, .. }
                if self.tile.layout == Some(Layout::Rows) =>
            {
                self.loads_ahead(*var, body)
            }
            tiled::Stmt::For { var, start, stop, unrolled, body } => {
                let range = (start.clone(), self.index(stop));
                vec![Self::repeat(*var, range, *unrolled, self.body(body))]
            }
            tiled::Stmt::If { all, then, otherwise } => {
                let (mut all, outer) =
                    (Vec::from_iter(all.iter().map(|it| self.index(it))), self.tile.pending.len());
                let counters =
                    Vec::from_iter(self.tile.lanes.iter().flat_map(|lane| lane.counters));
                if let Some(vector) = counters.last() {
                    all = <[_; 2]>::from(self.by_lane(&all, *vector)).concat();
                }
                self.tile
                    .pending
                    .extend(all.extract_if(.., |it| counters.iter().any(|var| it.uses(*var))));
                let [then, otherwise] = [then, otherwise].map(|body| self.body(body));
                self.tile.pending.truncate(outer);
                self.choose(&all, then, otherwise)
            }
            tiled::Stmt::IfNan { tile, body } => {
                let (compute, counters) = (self.compute, self.counters(&lanes(tile)));
                let value = self.registers("any_nan", compute, &[]);
                let add =
                    store(&value, Expr::binary(Binary::Add, self.value(&read(tile)), read(&value)));
                let start = [
                    vec![Stmt::Alloc(value.buffer)],
                    store(&value, Expr::Const(0.0)),
                    self.unrolled(&counters, add),
                ];
                [start.concat(), vec![Stmt::IfNan { value, body: self.body(body) }]].concat()
            }
            tiled::Stmt::Part { title, body } => {
                vec![Stmt::Part { title: title.clone(), body: self.body(body) }]
            }
            tiled::Stmt::Let { var, value } => vec![Self::define(*var, value.clone())],
            tiled::Stmt::Barrier => Vec::from_iter((self.threads > 1).then_some(Stmt::Barrier)),
            tiled::Stmt::Tile { lanes, layout, body } => {
                let mut all = self.enter(lanes, *layout, body);
                all.extend(self.body(body));
                self.tile = Tile::default();
                all
            }
            tiled::Stmt::Set { to, value } => self.set(to, value),
            tiled::Stmt::Join { to, from, op, through } => {
                self.join(to, from, op.binary(), through.as_ref())
            }
            tiled::Stmt::Dot { sum, left, right, term } => self.multiply(sum, [left, right], *term),
            tiled::Stmt::Pipeline { var, start, stop, stages, panels, body } => {
                self.pipeline((*var, start, stop), (panels, *stages), body)
            }
        }
    }

    /// Lays out some lanes, and gives the registers of the tiles in `body`.
    fn enter(&mut self, lanes: &[Lane], layout: Layout, body: &[tiled::Stmt]) -> Vec<Stmt> {
        let (mut all, thread) = (Vec::new(), self.thread.clone());
        let warp = if let Layout::Matrix(unit) = layout { unit.lanes } else { 1 };
        let (in_warp, number) =
            (self.named(&mut all, "lane", thread.modulo(warp)), thread.div_floor(warp));
        let mut later: i64 = lanes.iter().map(|lane| lane.threads).product();
        self.tile = Tile {
            layout: Some(layout),
            in_warp,
            is_busy: -number.clone() + (later - 1),
            ..Tile::default()
        };
        for (at, &Lane { var, threads, width }) in lanes.iter().enumerate() {
            later /= threads;
            let own = match (layout, lanes) {
                (Layout::Outer, [rows, columns]) => {
                    let (pair, over) = (rows.threads.min(2), columns.threads);
                    [
                        number.div_floor(pair * over) * pair + number.modulo(pair),
                        number.div_floor(pair),
                    ][at]
                        .clone()
                }
                _ => number.div_floor(later),
            };
            let (name, each) = (self.name(var), self.extent(var) / threads);
            let own = self.named(&mut all, format!("my_{name}"), own.modulo(threads));
            let (first, mut counters) = (own.clone() * each, [each / width, width]);
            if let Layout::Matrix(unit) = layout {
                counters = if at == 0 {
                    [each / unit.rows, unit.rows / SIDE]
                } else {
                    [each / unit.columns, 2]
                };
            }
            let counters =
                [self.counter(format!("{name}s"), counters[0]), self.counter(name, counters[1])];
            let [outer, inner] = counters.map(Index::from);
            let position = match layout {
                Layout::Matrix(unit) if at == 0 => {
                    outer * unit.rows
                        + &matrix::place(unit.rows, &self.tile.in_warp, &(inner * 2))[0]
                        + &first
                }
                Layout::Matrix(unit) => {
                    outer * unit.columns
                        + &matrix::place(unit.rows, &self.tile.in_warp, &inner)[1]
                        + &first
                }
                _ => (outer * threads + &own) * width + inner,
            };
            self.tile.lanes.push(Placed { var, counters, position, threads, own, first });
        }
        let is_tile = |id: BufferId| self.is_register(&Access { buffer: id, offset: 0.into() });
        for tile in tiled::Stmt::tiles(body, is_tile) {
            // Vectors lie together, and so do the sums of one instruction of a matrix unit.
            let own =
                Vec::from_iter(tiled::lanes(tile).into_iter().map(|var| self.lane(var).counters));
            let counters = Vec::from_iter(
                [0, 1].into_iter().flat_map(|level| own.iter().map(move |it| it[level])),
            );
            let offset =
                gamma(&indices(&counters), &self.vars.extents(&counters)).simplify(&self.vars);
            self.tables.buffers[tile.buffer.0 as usize].len = self.count(&counters);
            self.tile.registers.insert(tile.buffer, Access { buffer: tile.buffer, offset });
            all.push(Stmt::Alloc(tile.buffer));
        }
        all
    }

    fn lane(&self, var: Var) -> &Placed {
        self.tile.lanes.iter().find(|lane| lane.var == var).expect("it is a lane of this tile")
    }

    /// The counters of some lanes, in the order in which a statement takes their elements.
    fn counters(&self, lanes: &[Var]) -> Vec<Var> {
        lanes.iter().flat_map(|var| self.lane(*var).counters).collect()
    }

    /// An index for the element that the counters select.
    fn index(&self, index: &Index) -> Index {
        let position =
            |var| Some(self.tile.lanes.iter().find(|lane| lane.var == var)?.position.clone());
        index.substitute(&position).simplify(&self.vars)
    }

    fn access(&self, access: &Access) -> Access {
        let own = self.tile.registers.get(&access.buffer).cloned();
        own.unwrap_or_else(|| Access { offset: self.index(&access.offset), ..*access })
    }

    /// The same of an expression.
    fn value(&self, expr: &Expr<Access>) -> Expr<Access> {
        let mut value =
            expr.map_reads(&mut |from| read(self.tile.registers.get(&from.buffer).unwrap_or(from)));
        value.map_indices(&mut |index| self.index(index));
        value.simplify(&self.vars);
        value
    }

    fn set(&mut self, to: &Access, value: &Expr<Access>) -> Vec<Stmt> {
        let (target, mut value, pending) =
            (self.access(to), self.value(value), self.tile.pending.clone());
        value.edit_reads(&mut |from| {
            from.offset = from.offset.clone()
                + self.tile.slots.get(&from.buffer).cloned().unwrap_or_default();
        });
        let is_used = |lane: &&Placed| {
            to.offset.uses(lane.var)
                || pending.iter().any(|it| lane.counters.iter().any(|var| it.uses(*var)))
        };
        let (own, others): (Vec<&Placed>, Vec<&Placed>) = self.tile.lanes.iter().partition(is_used);
        // Of the threads that have the same element, the first stores it.
        let mut is_first = Vec::from_iter(others.iter().map(|lane| -lane.own.clone()));
        is_first.push(self.tile.is_busy.clone());
        is_first.extend((own.len() < 2).then(|| -self.tile.in_warp.modulo(ROW_LANES)));
        let mut counters = Vec::from_iter(own.iter().flat_map(|lane| lane.counters));
        let vector = counters.pop().unwrap_or_else(|| self.counter("one", 1));
        if !self.is_register(to) {
            let stores = self.store_vectors(&target, &value, (&counters, vector), &pending);
            return self.when(&is_first, stores);
        } else if !pending.is_empty() || matches!(value, Expr::Read(_) | Expr::Guard(..)) {
            let each = self.assign(&target, &value, vector, &pending);
            return self.unrolled(&counters, each);
        }
        let loads =
            self.gather(std::slice::from_mut(&mut value), (&counters, vector), None, |_, _| true);
        [loads, self.unrolled(&[&counters[..], &[vector]].concat(), store(&target, value))].concat()
    }

    /// A loop that is written out, after all the vectors that its steps load from the device's memory.
    fn loads_ahead(&mut self, var: Var, body: &[tiled::Stmt]) -> Vec<Stmt> {
        let parts = |stmt: &tiled::Stmt| match stmt {
            tiled::Stmt::Set { to, value } if self.is_register(to) => {
                Some((to.clone(), self.value(value)))
            }
            _ => None,
        };
        let sets: Option<(Vec<Access>, Vec<_>)> = body.iter().map(parts).collect();
        let mut counters = Vec::from_iter(
            [var].into_iter().chain(self.tile.lanes.iter().flat_map(|lane| lane.counters)),
        );
        let (Some((targets, mut values)), true, Some(vector)) =
            (sets, self.tile.pending.is_empty(), counters.pop_if(|last| *last != var))
        else {
            let body = self.body(body);
            return self.unrolled(&[var], body);
        };
        let loads = self.gather(&mut values, (&counters, vector), None, Tables::is_global);
        let steps =
            targets.iter().zip(&values).flat_map(|(to, value)| self.set(to, value)).collect();
        [loads, self.unrolled(&[var], steps)].concat()
    }
}
