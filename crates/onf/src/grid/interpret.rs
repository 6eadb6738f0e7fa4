//! Runs a grid with the threads of a block in step, and reports whatever a GPU would leave undefined.
//!
//! A matrix unit adds its terms in order here, and `approximate` changes nothing.

use std::collections::VecDeque;

use rhocast_algebra::eval::{Scope, holds};
use rhocast_algebra::{Index, Var};

use super::census::{Census, Tally};
use super::form::{Access, BufferId, Grid, Launch, Space, Stmt};
use super::matrix::{self, DEPTH, LANES, ROWS, SIDE};
use super::memory::{Memory, Value};
use super::verify::verify;
use crate::fault::{Fault, FaultKind};
use crate::memory::{Actor, fault};

/// The caller's arrays after a call. The arguments and the result are those of
/// [`rhocast_algebra::eval::evaluate`]. The grid is verified first.
pub fn interpret(
    grid: &Grid,
    inputs: &[Vec<f64>],
    integers: &[i64],
) -> Result<Vec<Vec<f64>>, Fault> {
    let memory = run(grid, inputs, integers, None)?.memory;
    (0..grid.arguments().len() as u32).map(|id| memory.contents(BufferId(id))).collect()
}

/// Interprets a call, and counts its accesses to memory.
pub fn census(grid: &Grid, inputs: &[Vec<f64>], integers: &[i64]) -> Result<Census, Fault> {
    Ok(run(grid, inputs, integers, Some(Tally::default()))?.tally.unwrap_or_default().census)
}

fn run<'a>(
    grid: &'a Grid,
    inputs: &[Vec<f64>],
    integers: &[i64],
    tally: Option<Tally>,
) -> Result<Interpreter<'a>, Fault> {
    verify(grid)?;
    let fits = grid.arguments().iter().enumerate().all(|(at, buffer)| match inputs.get(at) {
        Some(input) => input.len() as i64 == buffer.len,
        None => buffer.space == Space::Argument { written: true },
    });
    if !fits || inputs.len() > grid.arguments().len() || integers.len() != grid.integers.len() {
        let what = format!("the arguments do not fit {}", grid.name);
        return Err(Fault::new(FaultKind::Arguments, what));
    }
    let memory = Memory::new(grid, inputs);
    let mut machine = Interpreter { grid, memory, threads: Vec::new(), tally };
    for (round, launch) in (1..).zip(&grid.launches) {
        for block in 0..launch.blocks {
            machine.memory.start_block(Actor { round, number: block as u32 });
            let done = machine.block(launch, block, integers);
            done.map_err(|fault| fault.inside(format!("launch {}, block {block}", round - 1)))?;
        }
    }
    Ok(machine)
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

struct Interpreter<'a> {
    grid: &'a Grid,
    memory: Memory<'a>,
    threads: Vec<Thread>,
    tally: Option<Tally>,
}

impl Interpreter<'_> {
    fn block(&mut self, launch: &Launch, block: i64, integers: &[i64]) -> Result<(), Fault> {
        let all: Vec<usize> = (0..launch.threads as usize).collect();
        let thread = Thread { place: vec![0; self.grid.vars.len()], ..Thread::default() };
        self.threads = vec![thread; all.len()];
        for &thread in &all {
            let given = self.grid.integers.iter().copied().zip(integers.iter().copied());
            for (var, value) in given.chain([(launch.block, block), (launch.thread, thread as i64)])
            {
                self.set(thread, var, value)?;
            }
        }
        self.body(&launch.body, &all)
    }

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
                    active.iter().partition(|t| holds(all, &self.threads[**t].place));
                self.body(then, &yes)?;
                self.body(otherwise, &no)
            }
            Stmt::IfNan { value, body } => {
                let values = self.read_each(value, active, 1)?.into_iter().zip(active);
                let taken = values.filter(|(value, _)| value[0].is_some_and(f64::is_nan));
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
                let (place, mut known) = (&threads[t].place[..], true);
                let mut load = |from: &Access| {
                    let offset = from.offset.eval(place);
                    tally
                        .iter_mut()
                        .for_each(|tally| tally.touch(from, &grid[from.buffer], t, offset, 1));
                    let value = memory.load(from.buffer, offset, t)?;
                    known &= value.is_some();
                    Ok::<_, Fault>(value.unwrap_or(0.0))
                };
                let scope = Scope { compute: grid.compute, place, acc: f64::NAN, data: &|_, _| 0 };
                let number = scope.value(value, &mut load)?;
                self.write(to, t, &[known.then_some(number)])?;
            }
            Stmt::Move { to, from, count, .. } => {
                let values = self.read(from, t, *count)?;
                self.write(to, t, &values)?;
            }
            Stmt::AsyncCopy { to, from, count, all } => {
                let values = match holds(all, &self.threads[t].place) {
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
                        let [row, column] = at(matrix::within, lane, e);
                        let [row, column] = if *transposed { [column, row] } else { [row, column] };
                        rows[(e / 2 * SIDE) as usize + row][column]
                    };
                    self.write(to, *t, &(0..2 * count).map(element).collect::<Vec<_>>())
                })
            }),
            Stmt::Mma { sum, left, right } => warps.try_for_each(|warp| {
                let a = tile(matrix::left, &self.read_each(left, warp, matrix::LEFT)?);
                let b = tile(matrix::right, &self.read_each(right, warp, matrix::RIGHT)?);
                (0..).zip(warp).try_for_each(|(lane, t)| {
                    let add = |(e, sum): (i64, Value)| {
                        let [row, column] = at(matrix::sum, lane, e);
                        a[row].iter().zip(b[column]).try_fold(sum?, |sum, (a, b)| {
                            Some(f64::from(((*a)? as f32).mul_add(b? as f32, sum as f32)))
                        })
                    };
                    let sums: Vec<_> =
                        (0..).zip(self.read(sum, *t, matrix::SUM)?).map(add).collect();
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
            Space::Register if buffer.dtype == self.grid.compute => 1,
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
        index.eval(&self.threads[t].place)
    }

    fn set(&mut self, t: usize, var: Var, value: i64) -> Result<(), Fault> {
        crate::interpret::set(&self.grid.vars, &mut self.threads[t].place, var, value)
    }
}

type Layout = fn(&Index, &Index) -> [Index; 2];

/// Where a lane's element lies in its tile.
fn at(layout: Layout, lane: i64, element: i64) -> [usize; 2] {
    layout(&lane.into(), &element.into()).map(|index| index.constant() as usize)
}

/// The tile of which each lane holds a fragment, with the terms along its rows.
fn tile(layout: Layout, fragments: &[Vec<Value>]) -> [[Value; DEPTH as usize]; ROWS as usize] {
    let mut tile = [[None; DEPTH as usize]; ROWS as usize];
    for (lane, fragment) in (0..).zip(fragments) {
        for (element, value) in (0..).zip(fragment) {
            let [row, term] = at(layout, lane, element);
            tile[row][term] = *value;
        }
    }
    tile
}
