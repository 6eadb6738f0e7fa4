//! The summary of a launch of our own code, from its ONF.

mod coalescing;
mod flight;

mod walk;

use rhocast_algebra::DType;
use rhocast_machine::GpuShape;
use rhocast_onf::BufferId;
use rhocast_onf::grid::{Buffer, Grid, Launch};

use super::price::Work;
use super::rates::Rates;
use walk::{Counts, Walker};

/// Where the tasks that stand for the inner ones lie among them. Each has its mirror image too.
const SAMPLED_TASKS: [f64; 2] = [0.1459, 0.382];
/// Cycles from one instruction of a warp to its next: half of them wait four for an operand.
const INSTRUCTION_CYCLES: f64 = 2.0;
/// Cycles until the last warp has reached a barrier, or a shuffle has answered.
const EXCHANGE_CYCLES: f64 = 25.0;
/// A block within this factor of the mean is not longer, but only no tail.
const EVEN: f64 = 1.25;

/// What the mean block of a launch does, which no rate changes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Walked {
    blocks: f64,
    /// The same, with each step of a grid-stride loop counted.
    tasks: f64,
    threads: f64,
    resident: f64,
    longest: f64,
    compute: DType,
    counts: Counts,
    pub arrays: Vec<ArrayUse>,
    /// The bytes of all buffers of the call.
    footprint: f64,
    /// Whether a compiler chooses the instructions of its products, and so has those of whole blocks.
    is_tiled: bool,
}

/// How a launch uses one buffer in the device's memory. Bytes are those of all its blocks.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ArrayUse {
    pub buffer: BufferId,
    pub name: String,
    size: f64,
    pub read: f64,
    written: f64,
    /// What is left of `read` once the blocks of each wave share their lines.
    by_waves: f64,
    /// Whether blocks read the very same elements.
    is_shared: bool,
}

impl ArrayUse {
    /// No use yet.
    fn of(id: BufferId, buffer: &Buffer) -> ArrayUse {
        let (name, size) = (buffer.name.clone(), buffer.bytes() as f64);
        ArrayUse {
            buffer: id,
            name,
            size,
            read: 0.0,
            written: 0.0,
            by_waves: 0.0,
            is_shared: false,
        }
    }
}

impl Walked {
    pub fn new(
        grid: &Grid,
        launch: &Launch,
        shape: &GpuShape,
        values: &[i64],
        is_tiled: bool,
    ) -> Walked {
        let resident = if is_tiled { launch.resident } else { resident(grid, launch, shape) };
        let mut walker = Walker::new(grid, launch, shape, resident * shape.cores, values);
        let (mut counts, mut most) = (Counts::default(), 0f64);
        let tasks = walker.tasks();
        for (at, count) in sampled(tasks, walker.do_tasks_differ()) {
            let task = walker.task(at, count);
            counts.add(&task, count / launch.blocks as f64);
            most = most.max(task.instructions);
        }
        // A block's other tasks are as long as the mean one.
        let trips = tasks as f64 / launch.blocks as f64;
        let longest = most / counts.instructions + (trips.ceil() - 1.0) / trips;
        Walked {
            blocks: launch.blocks as f64,
            tasks: tasks as f64,
            threads: (launch.threads as f64 / shape.lanes as f64).ceil() * shape.lanes as f64,
            resident: resident as f64,
            longest: if longest > EVEN { longest } else { 1.0 },
            compute: grid.compute,
            arrays: walker.arrays(),
            footprint: grid.memory_bytes() as f64,
            is_tiled,
            counts,
        }
    }

    pub fn words(&self) -> String {
        format!("blocks of {} threads", self.threads)
    }

    pub fn work(&self, rates: &Rates) -> Work {
        let (counts, threads) = (&self.counts, self.threads);
        let matrix = counts.matrix_type.and_then(|dtype| Some((dtype, rates.matrix_peak(dtype)?)));
        let mut work = Work::of(self.blocks, self.compute, rates.l2_rate);
        (work.resident, work.longest) = (self.resident, self.longest);
        // Our code is taken to use a unit no better than a vendor's does.
        (work.slots, work.fma_efficiency) = (threads * counts.slots, rates.tuning.fma.min(1.0));
        match matrix {
            Some((dtype, peak)) => {
                (work.dtype, work.matrix_flops) = (dtype, threads * counts.matrix_flops);
                work.matrix_rate = (peak * rates.tuning.matrix.min(1.0)).min(if self.is_tiled {
                    peak
                } else {
                    rates.warp_matrix_peak
                });
            }
            None => work.slots += threads * counts.matrix_flops / 2.0,
        }
        work.instructions = threads * counts.instructions;
        work.shared_bytes = threads * counts.shared_bytes;
        let cycles = INSTRUCTION_CYCLES * counts.instructions + EXCHANGE_CYCLES * counts.exchanges;
        let covered_s = INSTRUCTION_CYCLES * counts.covering / rates.clock;
        let waiting_s = (counts.round_trips * rates.tuning.latency - covered_s).max(0.0);
        work.serial_s = waiting_s + cycles / rates.clock;
        for array in &self.arrays {
            work.read_bytes += array.read / self.blocks;
            work.written_bytes += array.written / self.blocks;
            work.memory_read += self.memory_read(array, rates);
            work.memory_written += array.written.min(array.size) * rates.evicted(self.footprint);
        }
        work
    }

    /// An array comes from memory once if the call's buffers outgrow L2, and again if it has left
    /// L2 before the next wave or the next pass of a block.
    pub fn memory_read(&self, array: &ArrayUse, rates: &Rates) -> f64 {
        let once = array.by_waves.min(array.size);
        let running = (rates.cores * self.resident).min(self.blocks) / self.tasks;
        let between = if array.is_shared { once } else { running * once };
        once * rates.evicted(self.footprint) + (array.by_waves - once) * rates.evicted(between)
    }
}

/// Some tasks, each with the number that it stands for. The mirror image of a task is so along
/// every axis that its number is made of, so a pair has just the mean work of any triangle.
fn sampled(tasks: i64, differ: bool) -> Vec<(i64, f64)> {
    let (inner, samples) = (tasks as f64 - 2.0, 2.0 * SAMPLED_TASKS.len() as f64);
    if !differ {
        return vec![(0, tasks as f64)];
    } else if inner <= samples {
        return (0..tasks).map(|at| (at, 1.0)).collect();
    }
    let between = SAMPLED_TASKS.map(|fraction| (1 + (fraction * inner) as i64, inner / samples));
    let pair = |(at, count): (i64, f64)| [(at, count), (tasks - 1 - at, count)];
    [(0, 1.0)].into_iter().chain(between).flat_map(pair).collect()
}

/// The blocks that a core holds: those that the launch leaves registers for, within its other limits.
fn resident(grid: &Grid, launch: &Launch, shape: &GpuShape) -> i64 {
    let by_shared = shape.core_shared.checked_div(grid.shared_bytes(launch)).unwrap_or(i64::MAX);
    let by_registers = shape.core_registers / (launch.registers * launch.threads).max(1);
    by_registers
        .min(by_shared)
        .min(shape.core_threads / launch.threads)
        .min(shape.core_blocks)
        .max(1)
}
