//! Runs the form over tiles one element at a time, and reports whatever a GPU would leave undefined.
//!
//! The statements of one tile count as one thread, so two tiles race unless a barrier parts them. Free
//! orders are taken in order, and `approximate` changes nothing.

use rhocast_algebra::dnf::FoldOp;
use rhocast_algebra::{Expr, Index, Var};

use super::{Access, Lane, Layout, Space, Stmt, Tiled, lanes, verify};
use crate::fault::Fault;
use crate::grid::memory::{Memory, Value};
use crate::interpret::set;
use crate::launches::{Outcome, call};

/// The caller's arrays after a call, or the check that fails. The arguments and the result are those of
/// [`rhocast_algebra::eval::evaluate`]. The form is verified first.
pub fn interpret(tiled: &Tiled, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Outcome, Fault> {
    verify(tiled)?;
    call(tiled, (inputs, integers), |launch, memory, place| {
        let (lanes, layout, conditions) = (&[][..], Layout::Rows, Vec::new());
        Interpreter { tiled, memory, place, lanes, layout, conditions }.body(&launch.body)
    })
}

struct Interpreter<'a, 'm> {
    tiled: &'a Tiled,
    memory: &'a mut Memory<'m>,
    place: Vec<i64>,
    lanes: &'a [Lane],
    layout: Layout,
    /// An element is idle where one of these is negative.
    conditions: Vec<Index>,
}

impl<'a> Interpreter<'a, '_> {
    fn body(&mut self, body: &'a [Stmt]) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, body, .. } => {
                let frame = stmt.frame(self.lanes, &self.conditions);
                let stops = self.each(&frame, |it| Ok(it.index(stop)))?;
                (self.index(start)..stops.into_iter().max().unwrap_or(i64::MIN)).try_for_each(
                    |at| {
                        set(&self.tiled.vars, &mut self.place, *var, at)?;
                        self.under(&[stop.clone() - 1 - *var], body, &[])
                    },
                )
            }
            Stmt::If { all, then, otherwise } => self.under(all, then, otherwise),
            Stmt::IfNan { tile, body } => {
                let values = self.each(&lanes(tile), |it| it.read(tile))?;
                self.body(if values.iter().any(|it| it.is_none_or(f64::is_nan)) {
                    body
                } else {
                    &[]
                })
            }
            Stmt::Part { title, body } => self.body(body).map_err(|fault| fault.inside(title)),
            Stmt::Let { var, value } => {
                let value = self.index(value);
                set(&self.tiled.vars, &mut self.place, *var, value)
            }
            Stmt::Barrier => {
                self.memory.barrier();
                Ok(())
            }
            Stmt::Tile { lanes, layout, body } => {
                (self.lanes, self.layout) = (lanes, *layout);
                self.memory.tile += 1;
                let tiles = Stmt::tiles(body, |id| self.tiled[id].space == Space::Register);
                tiles.iter().for_each(|tile| self.memory.allocate(tile.buffer, 0));
                self.body(body).map(|()| self.lanes = &[])
            }
            Stmt::Set { to, value } => {
                self.fill(to, &stmt.frame(self.lanes, &self.conditions), |it| it.value(value))
            }
            Stmt::Join { to, from, op, .. } => {
                self.fill(to, &lanes(to), |it| it.join(to, from, *op))
            }
            Stmt::Dot { sum, left, right, term } => self.fill(sum, &lanes(sum), |it| {
                let dtype = it.tiled[right.buffer].dtype;
                let pairs = it.each(&[*term], |it| Ok(it.read(left)?.zip(it.read(right)?)))?;
                let step = |sum: f64, (a, b)| {
                    f64::from((dtype.round(a) as f32).mul_add(b as f32, sum as f32))
                };
                Ok(pairs.into_iter().fold(it.read(sum)?, |sum, pair| Some(step(sum?, pair?))))
            }),
            Stmt::Pipeline { var, start, stop, panels, body, .. } => {
                (self.index(start)..self.index(stop)).try_for_each(|at| {
                    set(&self.tiled.vars, &mut self.place, *var, at)?;
                    for panel in panels {
                        self.fill(&panel.at, &panel.axes, |it| it.value(&panel.value))?;
                    }
                    self.body(body)
                })
            }
        }
    }

    /// Runs `then` for the elements at which none of `all` is negative.
    fn under(
        &mut self,
        all: &[Index],
        then: &'a [Stmt],
        otherwise: &'a [Stmt],
    ) -> Result<(), Fault> {
        let (along, uniform): (Vec<Index>, Vec<Index>) =
            all.iter().cloned().partition(|it| self.lanes.iter().any(|lane| it.uses(lane.var)));
        let (outer, holds) = (self.conditions.len(), self.memory.holds(&uniform, &self.place));
        self.conditions.extend(along);
        self.body(if holds { then } else { otherwise }).map(|()| self.conditions.truncate(outer))
    }

    fn join(&mut self, to: &Access, from: &Access, op: FoldOp) -> Result<Value, Fault> {
        let compute = self.tiled.compute;
        let joined =
            |a: Value, b: Value| Some(rhocast_algebra::eval::binary(compute, op.binary(), a?, b?));
        let mut values = self.each(&lanes(from)[lanes(to).len()..], |it| it.read(from))?;
        if let Layout::Matrix(_) = self.layout {
            return Ok(values
                .into_iter()
                .fold(self.read(to)?, |total, value| joined(value, total)));
        }
        while values.len() > 1 {
            let high = values.split_off(values.len() / 2);
            values = high.into_iter().zip(values).map(|(high, low)| joined(high, low)).collect();
        }
        Ok(values[0])
    }

    /// Stores a value for each element that is not idle, once all have been computed.
    fn fill(
        &mut self,
        to: &Access,
        frame: &[Var],
        value: impl Fn(&mut Self) -> Result<Value, Fault>,
    ) -> Result<(), Fault> {
        let elements = self.each(frame, |it| Ok((it.index(&to.offset), value(it)?)))?;
        elements.into_iter().try_for_each(|(at, value)| self.memory.store(to.buffer, at, 0, value))
    }

    /// What `f` gives for each element along some lanes that is not idle.
    fn each<T>(
        &mut self,
        frame: &[Var],
        f: impl Fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let (extents, mut all) = (self.tiled.vars.extents(frame), Vec::new());
        for mut number in 0..extents.iter().product() {
            for (var, extent) in frame.iter().zip(&extents).rev() {
                (self.place[var.0 as usize], number) = (number % extent, number / extent);
            }
            if self.memory.holds(&self.conditions, &self.place) {
                all.push(f(self)?);
            }
        }
        Ok(all)
    }

    fn value(&mut self, expr: &Expr<Access>) -> Result<Value, Fault> {
        self.memory.value(expr, (&self.place, 0), |_, _| {})
    }

    fn read(&mut self, from: &Access) -> Result<Value, Fault> {
        self.memory.load(from.buffer, self.index(&from.offset), 0)
    }

    fn index(&self, index: &Index) -> i64 {
        self.memory.index(index, &self.place)
    }
}
