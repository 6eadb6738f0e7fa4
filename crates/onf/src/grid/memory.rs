//! The memory of a GPU in the interpreter. Each element knows who stored it and who has touched it.

use std::ops::Range;

use rhocast_algebra::DType;
use rhocast_algebra::eval::Scope;
use rhocast_algebra::index::Load;
use rhocast_algebra::{Expr, Index};

use super::{Access, Buffer, BufferId, Space, Statement};
use crate::fault::{Fault, FaultKind};
use crate::launches::Launches;
use crate::memory::{Actor, Cell, check_range, contents, fault, first_cells};

/// A number, or `None` for what was never stored and for all that is made from that. Threads past
/// the edge of a tile compute with whatever they find, which is a fault only in a result.
pub type Value = Option<f64>;

/// Every buffer of one call.
pub struct Memory<'a> {
    buffers: &'a [Buffer],
    compute: DType,
    /// The block that runs.
    block: Actor,
    /// Counts the stretches between barriers, in which no thread may touch what another writes.
    stretch: u32,
    /// Tells apart the tiles of a block, which all run as thread 0.
    pub tile: u32,
    cells: Vec<Cell>,
    /// For each buffer in memory, its first cell and the cells of an element.
    places: Vec<(usize, usize)>,
    /// The cells of the running block's shared memory.
    shared: Range<usize>,
    /// For each buffer of registers, the elements of one thread after those of another.
    registers: Vec<Vec<Value>>,
}

impl<'a> Memory<'a> {
    /// The memory at the start of a call, with `inputs` in the first buffers.
    pub fn new<S: Statement>(grid: &'a Launches<S>, inputs: &[Vec<f64>]) -> Memory<'a> {
        // Scratch is kept in cells of its narrowest type, since buffers of any two types may overlap.
        let in_scratch = grid.buffers[grid.arguments().len()..].iter();
        let unit =
            in_scratch.map(|buffer| buffer.dtype.bytes()).fold(grid.compute.bytes(), i64::min);
        let cells = |bytes: i64| (bytes / unit) as usize;
        let most = grid.launches.iter().map(|launch| grid.shared_bytes(launch)).max();
        let scratch = cells(grid.scratch_bytes());
        let shared = scratch..scratch + cells(most.unwrap_or(0));
        let mut end = shared.end;
        let places = grid.buffers.iter().map(|buffer| match buffer.space {
            Space::Global { offset } => (cells(offset), cells(buffer.dtype.bytes())),
            Space::Shared { offset } => (scratch + cells(offset), cells(buffer.dtype.bytes())),
            Space::Argument { .. } | Space::Register => {
                end += buffer.len as usize;
                (end - buffer.len as usize, 1)
            }
        });
        let places: Vec<_> = places.collect();
        let cells = first_cells(end, inputs, |id| places[id].0);
        let registers = vec![Vec::new(); grid.buffers.len()];
        let (buffers, compute) = (&grid.buffers[..], grid.compute);
        Memory {
            buffers,
            compute,
            block: Actor::default(),
            stretch: 0,
            tile: 0,
            cells,
            places,
            shared,
            registers,
        }
    }

    /// Starts a block, with nothing in its shared memory.
    pub fn start_block(&mut self, block: Actor) {
        self.block = block;
        self.cells[self.shared.clone()].fill(Cell::default());
        self.barrier();
    }

    pub fn barrier(&mut self) {
        self.stretch += 1;
    }

    /// The value of an index. It may load an element ahead of its use, and so does with no checks.
    pub fn index(&self, index: &Index, place: &[i64]) -> i64 {
        index.eval_on(place, &|load, at| self.peek(BufferId(load.array), at))
    }

    /// Whether no index is negative.
    pub fn holds(&self, all: &[Index], place: &[i64]) -> bool {
        all.iter().all(|index| self.index(index, place) >= 0)
    }

    pub fn peek(&self, id: BufferId, offset: i64) -> i64 {
        let (start, width) = self.places[id.0 as usize];
        let offset = offset.min(self[id].len - 1).max(0) as usize;
        self.cells.get(start + offset * width).map_or(0, |cell| DType::of_slot(cell.value))
    }

    /// The value of an expression for a thread. `seen` is told of each element that it reads.
    pub fn value(
        &mut self,
        expr: &Expr<Access>,
        (place, thread): (&[i64], usize),
        mut seen: impl FnMut(&Access, i64),
    ) -> Result<Value, Fault> {
        let (compute, memory, mut is_known) = (self.compute, std::cell::RefCell::new(self), true);
        let data = |load: &Load, at| memory.borrow().peek(BufferId(load.array), at);
        let mut load = |from: &Access| {
            let offset = from.offset.eval_on(place, &data);
            seen(from, offset);
            let value = memory.borrow_mut().load(from.buffer, offset, thread)?;
            is_known &= value.is_some();
            Ok::<_, Fault>(value.unwrap_or(0.0))
        };
        let number = Scope { compute, place, acc: f64::NAN, data: &data }.value(expr, &mut load)?;
        Ok(is_known.then_some(number))
    }

    /// Gives a thread registers with no values.
    pub fn allocate(&mut self, id: BufferId, thread: usize) {
        let (len, all) = (self[id].len as usize, &mut self.registers[id.0 as usize]);
        all.resize(all.len().max((thread + 1) * len), None);
        all[thread * len..][..len].fill(None);
    }

    pub fn load(&mut self, id: BufferId, offset: i64, thread: usize) -> Result<Value, Fault> {
        if let Some(register) = self.register(id, offset, thread)? {
            return Ok(*register);
        }
        let cells = self.touch(id, offset, thread, false)?;
        Ok(cells.iter().all(|cell| cell.owner == Some(id)).then_some(cells[0].value))
    }

    /// Rounds a value to the buffer's type and stores it.
    pub fn store(
        &mut self,
        id: BufferId,
        offset: i64,
        thread: usize,
        value: Value,
    ) -> Result<(), Fault> {
        let buffer = &self.buffers[id.0 as usize];
        let value = value.map(|number| buffer.dtype.round(number));
        if let Some(register) = self.register(id, offset, thread)? {
            *register = value;
            return Ok(());
        }
        if value.is_none() && matches!(buffer.space, Space::Argument { .. }) {
            let what = "is made from an element that has no value";
            return Err(fault(&self[id], FaultKind::Uninitialised, offset, what));
        }
        for cell in self.touch(id, offset, thread, true)? {
            (cell.value, cell.owner, cell.stored) = (value.unwrap_or(0.0), value.map(|_| id), true);
        }
        Ok(())
    }

    /// The elements of one of the caller's arrays at the end of the call.
    pub fn contents(&self, id: BufferId, was_given: bool) -> Result<Vec<f64>, Fault> {
        contents(&self[id], &self.cells[self.places[id.0 as usize].0..], !was_given)
    }

    /// Checks that an element exists, and gives it if it is a register.
    fn register(
        &mut self,
        id: BufferId,
        offset: i64,
        thread: usize,
    ) -> Result<Option<&mut Value>, Fault> {
        let len = self[id].len;
        check_range(&self[id], offset)?;
        Ok(self.registers[id.0 as usize].get_mut(thread * len as usize + offset as usize))
    }

    fn touch(
        &mut self,
        id: BufferId,
        offset: i64,
        thread: usize,
        writes: bool,
    ) -> Result<&mut [Cell], Fault> {
        let (start, width) = self.places[id.0 as usize];
        let cells = &mut self.cells[start + offset as usize * width..][..width];
        let thread = Actor { round: self.stretch, number: self.tile + thread as u32 };
        let race = |what| Err(fault(&self.buffers[id.0 as usize], FaultKind::Race, offset, what));
        for cell in cells.iter_mut() {
            if cell.workers.race(self.block, writes) {
                return race("is written by one block and touched by another");
            }
            if cell.lanes.race(thread, writes) {
                return race("is written by one thread and touched by another, with no barrier");
            }
        }
        Ok(cells)
    }
}

impl std::ops::Index<BufferId> for Memory<'_> {
    type Output = Buffer;

    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}
