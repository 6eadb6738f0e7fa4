//! Runs a grid with the threads of a block in step, and reports whatever a GPU would leave undefined.
//!
//! A matrix unit adds its terms in order here, and `approximate` changes nothing.

use std::collections::VecDeque;

use rhocast_algebra::{Index, Var};

use super::census::{Census, Tally};
use super::matrix::{self, LANES, SIDE};
use super::memory::{Memory, Value};
use super::verify::verify;
use super::{Access, BufferId, Grid, Space, Stmt};
use crate::fault::{Fault, FaultKind};
use crate::launches::{Arguments, Outcome, call};
use crate::memory::fault;

/// The caller's arrays after a call, or the check that fails. The arguments and the result are those of
/// [`rhocast_algebra::eval::evaluate`]. The grid is verified first.
pub fn interpret(grid: &Grid, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Outcome, Fault> {
    run(grid, (inputs, integers), &mut None)
}

/// Interprets a call, and counts its accesses to memory.
pub fn census(grid: &Grid, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Census, Fault> {
    let mut tally = Some(Tally::default());
    run(grid, (inputs, integers), &mut tally).map(|_| tally.unwrap_or_default().census)
}

fn run(grid: &Grid, arguments: Arguments, tally: &mut Option<Tally>) -> Result<Outcome, Fault> {
    verify(grid)?;
    call(grid, arguments, |launch, memory, place| {
        let all: Vec<usize> = (0..launch.threads as usize).collect();
        let threads = vec![Thread { place, ..Thread::default() }; all.len()];
        let mut block = Interpreter { grid, memory, threads, tally };
        all.iter().try_for_each(|t| block.set(*t, launch.thread, *t as i64))?;
        block.body(&launch.body, &all)
    })
}

/// An element that is on its way to shared memory.
type PendingCopy = (BufferId, i64, Value);

#[derive(Clone, Default)]
struct Thread {
    place: Vec<i64>,
    /// The async copies since the last batch was closed.
    open: Vec<PendingCopy>,
    batches: VecDeque<Vec<PendingCopy>>,
}

struct Interpreter<'a, 'm> {
    grid: &'a Grid,
    memory: &'a mut Memory<'m>,
    threads: Vec<Thread>,
    tally: &'a mut Option<Tally>,
}

impl Interpreter<'_, '_> {
    fn body(&mut self, body: &[Stmt], active: &[usize]) -> Result<(), Fault> {
        body.iter().filter(|_| !active.is_empty()).try_for_each(|stmt| self.stmt(stmt, active))
    }

    fn stmt(&mut self, stmt: &Stmt, active: &[usize]) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, body, .. } => {
                let range = |t: &usize| (*t, self.index(start, *t)..self.index(stop, *t));
                let mut ranges: Vec<_> = active.iter().map(range).collect();
                loop {
                    let mut going = Vec::with_capacity(ranges.len());
                    for (thread, range) in &mut ranges {
                        if let Some(at) = range.next() {
                            self.set(*thread, *var, at)?;
                            going.push(*thread);
                        }
                    }
                    if going.is_empty() {
                        return Ok(());
                    }
                    self.body(body, &going)?;
                }
            }
            Stmt::If { all, then, otherwise } => {
                let (yes, no): (Vec<usize>, Vec<usize>) =
                    active.iter().partition(|t| self.memory.holds(all, &self.threads[**t].place));
                self.body(then, &yes)?;
                self.body(otherwise, &no)
            }
            Stmt::IfNan { value, body } => {
                let values = self.read_each(value, active, 1)?.into_iter().zip(active);
                let taken = values.filter(|(value, _)| value[0].is_none_or(f64::is_nan));
                self.body(body, &taken.map(|(_, t)| *t).collect::<Vec<_>>())
            }
            Stmt::Part { title, body } => self.body(body, active).map_err(|f| f.inside(title)),
            _ if stmt.is_collective() && active.len() < self.threads.len() => {
                let what = format!("only {} threads reach a collective statement", active.len());
                Err(Fault::new(FaultKind::Divergence, what))
            }
            _ => {
                if stmt.is_collective() {
                    self.collective(stmt, active)?;
                } else {
                    for &t in active {
                        self.own(stmt, t).map_err(|fault| fault.inside(format!("thread {t}")))?;
                    }
                }
                self.tally.iter_mut().for_each(Tally::close);
                Ok(())
            }
        }
    }

    /// A statement that a thread runs by itself.
    fn own(&mut self, stmt: &Stmt, t: usize) -> Result<(), Fault> {
        match stmt {
            Stmt::Let { var, value } => self.set(t, *var, self.index(value, t))?,
            Stmt::Alloc(buffer) => self.memory.allocate(*buffer, t),
            Stmt::Store { to, value } => {
                let Interpreter { grid, memory, threads, tally } = self;
                let seen = |from: &Access, offset| {
                    tally
                        .iter_mut()
                        .for_each(|it| it.touch(from, &grid[from.buffer], t, offset, 1));
                };
                let value = memory.value(value, (&threads[t].place, t), seen)?;
                self.write(to, t, &[value])?;
            }
            Stmt::Move { to, from, count, .. } => {
                let values = self.read(from, t, *count)?;
                self.write(to, t, &values)?;
            }
            Stmt::AsyncCopy { to, from, count, all } => {
                let values = match self.memory.holds(all, &self.threads[t].place) {
                    true => self.read(from, t, *count)?,
                    false => vec![Some(0.0); *count as usize],
                };
                self.write(to, t, &vec![None; values.len()])?;
                let elements = (self.index(&to.offset, t)..).zip(values);
                self.threads[t].open.extend(elements.map(|(at, value)| (to.buffer, at, value)));
            }
            Stmt::Commit => {
                let batch = std::mem::take(&mut self.threads[t].open);
                self.threads[t].batches.push_back(batch);
            }
            Stmt::Wait(pending) => {
                let batches = &mut self.threads[t].batches;
                let done = batches.len().saturating_sub(*pending as usize);
                for (buffer, offset, value) in batches.drain(..done).flatten() {
                    self.memory.store(buffer, offset, t, value)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn collective(&mut self, stmt: &Stmt, all: &[usize]) -> Result<(), Fault> {
        let mut warps = all.chunks(LANES as usize);
        match stmt {
            Stmt::Shuffle { to, from, mask } => {
                let values = self.read_each(from, all, 1)?;
                all.iter().try_for_each(|t| self.write(to, *t, &values[t ^ *mask as usize]))
            }
            Stmt::MatrixLoad { to, from, count, transposed } => warps.try_for_each(|warp| {
                let rows = self.read_each(from, &warp[..(count * SIDE) as usize], SIDE)?;
                (0..).zip(warp).try_for_each(|(lane, t)| {
                    let element = |e: i64| {
                        let [row, column] = at(SIDE, lane, e % 2);
                        let [row, column] = if *transposed { [column, row] } else { [row, column] };
                        rows[(e / 2 * SIDE) as usize + row][column]
                    };
                    self.write(to, *t, &(0..2 * count).map(element).collect::<Vec<_>>())
                })
            }),
            Stmt::Mma { unit, sum, left, right } => warps.try_for_each(|warp| {
                let [lefts, rights, sums] = matrix::elements(unit);
                let a = tile(unit.rows, &self.read_each(left, warp, lefts)?);
                let b = tile(unit.columns, &self.read_each(right, warp, rights)?);
                (0..).zip(warp).try_for_each(|(lane, t)| {
                    let add = |(e, sum): (i64, Value)| {
                        let [row, column] = at(unit.rows, lane, e);
                        a[row].iter().zip(&b[column]).try_fold(sum?, |sum, (a, b)| {
                            Some(f64::from(((*a)? as f32).mul_add((*b)? as f32, sum as f32)))
                        })
                    };
                    let sums: Vec<_> = (0..).zip(self.read(sum, *t, sums)?).map(add).collect();
                    self.write(sum, *t, &sums)
                })
            }),
            _ => {
                self.memory.barrier();
                Ok(())
            }
        }
    }

    fn read_each(
        &mut self,
        from: &Access,
        threads: &[usize],
        count: i64,
    ) -> Result<Vec<Vec<Value>>, Fault> {
        threads.iter().map(|t| self.read(from, *t, count)).collect()
    }

    fn read(&mut self, from: &Access, t: usize, count: i64) -> Result<Vec<Value>, Fault> {
        let first = self.first(from, t, count)?;
        (first..first + count).map(|at| self.memory.load(from.buffer, at, t)).collect()
    }

    fn write(&mut self, to: &Access, t: usize, values: &[Value]) -> Result<(), Fault> {
        let first = self.first(to, t, values.len() as i64)?;
        (first..)
            .zip(values)
            .try_for_each(|(at, value)| self.memory.store(to.buffer, at, t, *value))
    }

    /// The offset of one access of `count` elements.
    fn first(&mut self, access: &Access, t: usize, count: i64) -> Result<i64, Fault> {
        let (buffer, offset) = (&self.grid[access.buffer], self.index(&access.offset, t));
        let unit = match buffer.space {
            Space::Register if buffer.dtype.bytes() > 2 => 1,
            Space::Register => 2,
            _ => count,
        };
        if offset % unit != 0 {
            let what = format!("is not at a multiple of {unit}");
            return Err(fault(&self.grid[access.buffer], FaultKind::Misaligned, offset, &what));
        }
        self.tally.iter_mut().for_each(|tally| tally.touch(access, buffer, t, offset, count));
        Ok(offset)
    }

    fn index(&self, index: &Index, t: usize) -> i64 {
        self.memory.index(index, &self.threads[t].place)
    }

    fn set(&mut self, t: usize, var: Var, value: i64) -> Result<(), Fault> {
        crate::interpret::set(&self.grid.vars, &mut self.threads[t].place, var, value)
    }
}

/// Where a lane's element lies in a tile of so many rows.
fn at(rows: i64, lane: i64, element: i64) -> [usize; 2] {
    matrix::place(rows, &lane.into(), &element.into()).map(|index| index.constant() as usize)
}

/// The tile of which each lane holds a fragment, with the terms along its rows.
fn tile(rows: i64, fragments: &[Vec<Value>]) -> Vec<Vec<Value>> {
    let depth = fragments.iter().map(Vec::len).sum::<usize>() / rows as usize;
    let mut tile = vec![vec![None; depth]; rows as usize];
    for (lane, fragment) in (0..).zip(fragments) {
        for (element, value) in (0..).zip(fragment) {
            let [row, term] = at(rows, lane, element);
            tile[row][term] = *value;
        }
    }
    tile
}
