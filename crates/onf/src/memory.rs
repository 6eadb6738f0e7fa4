//! The interpreter's memory. Each element knows who stored it and who has touched it.

use std::collections::HashMap;
use std::ops::Range;

use crate::fault::{Fault, FaultKind};
use crate::form::{Buffer, BufferId, Onf, Space};

/// One of several that run at the same time: a worker of a phase, or a lane of a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Actor {
    /// Counts the phases, or the vectors, from 1.
    pub round: u32,
    /// Which one it is in that round.
    pub number: u32,
}

/// Who has touched an element in the latest round that did.
#[derive(Clone, Copy, Default)]
pub struct Touches {
    first: Actor,
    by_several: bool,
    written: bool,
}

impl Touches {
    /// Records a touch, and tells whether several now touch what one of them writes.
    pub fn race(&mut self, actor: Actor, writes: bool) -> bool {
        if self.first.round != actor.round {
            *self = Touches { first: actor, ..Touches::default() };
        }
        self.by_several |= self.first != actor;
        self.written |= writes;
        self.by_several && self.written
    }
}

/// An element, or a part of one.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub value: f64,
    /// The buffer through which the value was stored.
    pub owner: Option<BufferId>,
    /// Whether the kernel stored the value, and not the caller.
    pub stored: bool,
    /// By workers, or by the blocks of a grid.
    pub workers: Touches,
    /// By the lanes of a vector, or by the threads of a block.
    pub lanes: Touches,
}

/// So many cells, with each of `inputs` at the start of the buffer at its position.
pub fn first_cells(count: usize, inputs: &[Vec<f64>], start: impl Fn(usize) -> usize) -> Vec<Cell> {
    let mut cells = vec![Cell::default(); count];
    for (id, input) in inputs.iter().enumerate() {
        for (cell, value) in cells[start(id)..].iter_mut().zip(input) {
            (cell.value, cell.owner) = (*value, Some(BufferId(id as u32)));
        }
    }
    cells
}

/// The elements of one of the caller's arrays, which starts with `cells`, at the end of a call.
pub fn contents<S>(array: &Buffer<S>, cells: &[Cell], is_result: bool) -> Result<Vec<f64>, Fault> {
    let cells = &cells[..array.len as usize];
    match (0..).zip(cells).find(|(_, cell)| is_result && !cell.stored) {
        Some((at, _)) => Err(fault(array, FaultKind::Unwritten, at, "is never stored")),
        None => Ok(cells.iter().map(|cell| cell.value).collect()),
    }
}

/// Checks that a buffer has this element.
pub fn check_range<S>(buffer: &Buffer<S>, offset: i64) -> Result<(), Fault> {
    if !(0..buffer.len).contains(&offset) {
        let what = format!("is outside its {} elements", buffer.len);
        return Err(fault(buffer, FaultKind::OutOfRange, offset, &what));
    }
    Ok(())
}

/// An element that was read and had no value: its buffer, its offset, and the buffer that had its place.
type Missing = (BufferId, i64, Option<BufferId>);

/// Every buffer of one call. Scratch buffers lie at their offsets, so they may overlap.
pub struct Memory<'a> {
    /// The worker that runs.
    worker: Actor,
    /// The lane that runs, inside a lane loop.
    pub lane: Option<Actor>,
    /// The first element with no value that was read since the last store.
    missing: Option<Missing>,
    /// For the cells that have no value because two buffers overlap, the read at which that began.
    overlaps: HashMap<usize, Missing>,
    onf: &'a Onf,
    cells: Vec<Cell>,
    /// For each buffer, its first cell.
    starts: Vec<usize>,
    /// The cells of the running worker's scratch.
    private: Range<usize>,
}

impl<'a> Memory<'a> {
    /// The memory at the start of a call, with `inputs` in the first buffers.
    pub fn new(onf: &'a Onf, inputs: &[Vec<f64>]) -> Memory<'a> {
        let in_scratch = onf
            .buffers
            .iter()
            .filter(|it| matches!(it.space, Space::Shared { .. } | Space::Private { .. }));
        let unit =
            in_scratch.map(|buffer| buffer.dtype.bytes()).fold(onf.compute.bytes(), i64::min);
        let cells = |bytes: i64| (bytes / unit) as usize;
        let scratch = onf.scratch();
        let private = cells(scratch.shared)..cells(scratch.shared + scratch.private);
        let mut end = private.end;
        let starts = onf.buffers.iter().map(|buffer| match buffer.space {
            Space::Shared { offset } => cells(offset),
            Space::Private { offset } => private.start + cells(offset),
            Space::Argument { .. } | Space::Register { .. } => {
                end += buffer.len as usize;
                end - buffer.len as usize
            }
        });
        let starts: Vec<usize> = starts.collect();
        let cells = first_cells(end, inputs, |id| starts[id]);
        let (worker, overlaps) = Default::default();
        Memory { worker, lane: None, missing: None, overlaps, onf, cells, starts, private }
    }

    /// An element as an index loads it, which it may do ahead of its use, and so with no checks.
    pub fn peek(&self, id: BufferId, offset: i64) -> f64 {
        let offset = offset.min(self.onf[id].len - 1).max(0);
        self.cells.get(self.starts[id.0 as usize] + offset as usize).map_or(0.0, |cell| cell.value)
    }

    /// Sets an element as the caller of a phase does.
    pub fn poke(&mut self, id: BufferId, offset: i64, value: f64) {
        self.cells[self.starts[id.0 as usize] + offset as usize] =
            Cell { value, owner: Some(id), ..Cell::default() };
    }

    /// Starts a worker, with nothing in its scratch.
    pub fn start_worker(&mut self, worker: Actor) {
        self.worker = worker;
        self.cells[self.private.clone()].fill(Cell::default());
    }

    /// Takes the values out of these elements of a register buffer.
    pub fn forget(&mut self, id: BufferId, elements: Range<i64>) {
        let start = self.starts[id.0 as usize];
        self.cells[start..][elements.start as usize..elements.end as usize].fill(Cell::default());
    }

    /// Reads an element for the next [`Memory::store`].
    pub fn load(&mut self, id: BufferId, offset: i64) -> Result<f64, Fault> {
        let Cell { value, owner, .. } = *self.touch(id, offset, false)?;
        if owner != Some(id) {
            let cause = self
                .overlaps
                .get(&(self.starts[id.0 as usize] + offset as usize))
                .filter(|_| owner.is_none());
            self.missing = self.missing.or(cause.copied()).or(Some((id, offset, owner)));
        }
        Ok(value)
    }

    /// Rounds a value to the buffer's type and stores it.
    ///
    /// Spare lanes, and the results of a tile that nothing needs, compute with whatever they find. So what
    /// is made from an element with no value has none, and that is a fault only where it reaches the caller.
    pub fn store(&mut self, id: BufferId, offset: i64, value: f64) -> Result<(), Fault> {
        let (buffer, missing) = (&self.onf[id], self.missing.take());
        if let Some((from, at, owner)) = missing
            && matches!(buffer.space, Space::Argument { .. })
        {
            if let Some(owner) = owner {
                let what = format!("is read, but holds a value of {}", self.onf[owner].name);
                return Err(fault(&self.onf[from], FaultKind::Overlap, at, &what));
            }
            let what = format!("has no value, but {}[{offset}] is made from it", buffer.name);
            return Err(fault(&self.onf[from], FaultKind::Uninitialised, at, &what));
        }
        let cell = self.touch(id, offset, true)?;
        cell.value = buffer.dtype.round(value);
        (cell.owner, cell.stored) = (missing.is_none().then_some(id), true);
        let place = self.starts[id.0 as usize] + offset as usize;
        match missing {
            Some(cause @ (.., Some(_))) => self.overlaps.insert(place, cause),
            Some(_) => self.overlaps.remove(&place),
            None => None,
        };
        Ok(())
    }

    /// The elements of one of the caller's arrays at the end of the call.
    pub fn contents(&self, id: BufferId) -> Result<Vec<f64>, Fault> {
        let is_result = self.onf[id].space == Space::Argument { written: true };
        let cells = &self.cells[self.starts[id.0 as usize]..];
        // A program may update only a part of an `inout`.
        let own = &cells[..self.onf[id].len as usize];
        let is_kept = (self.onf.status.is_some() || own.iter().all(|cell| !cell.stored))
            && own.iter().all(|cell| cell.owner.is_some());
        contents(&self.onf[id], cells, is_result && !is_kept)
    }

    fn touch(&mut self, id: BufferId, offset: i64, writes: bool) -> Result<&mut Cell, Fault> {
        let onf = self.onf;
        check_range(&onf[id], offset)?;
        let cell = &mut self.cells[self.starts[id.0 as usize] + offset as usize];
        let race = |what| Err(fault(&onf[id], FaultKind::Race, offset, what));
        if cell.workers.race(self.worker, writes) {
            return race("is written by one worker and touched by another");
        }
        if self.lane.is_some_and(|lane| cell.lanes.race(lane, writes)) {
            return race("is written by one lane and touched by another");
        }
        Ok(cell)
    }
}

#[cold]
pub fn fault<S>(buffer: &Buffer<S>, kind: FaultKind, offset: i64, what: &str) -> Fault {
    Fault::new(kind, format!("{}[{offset}] {what}", buffer.name))
}
