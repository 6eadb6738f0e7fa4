//! How many blocks a core holds at once, and so how many registers a thread has.

use rhocast_machine::GpuShape;
use rhocast_onf::tiled::Launch;

use crate::reason::{Reasons, bytes};

/// The registers of a thread that hold addresses, counters and values on their way.
pub const SPARE_REGISTERS: i64 = 48;
/// A thread gets registers in multiples of this.
const REGISTER_GRAIN: i64 = 8;
/// The shared memory that a driver keeps for itself with each block.
const RESERVED_BYTES: i64 = 1024;

pub struct Occupancy {
    pub resident: i64,
    pub registers: i64,
    /// The field that allows no more blocks.
    limit: &'static str,
}

impl Occupancy {
    /// That of blocks whose threads each keep `values` registers of values, unless a `cap` allows fewer.
    pub fn of(
        shape: &GpuShape,
        threads: i64,
        (values, cap): (i64, Option<i64>),
        shared: i64,
    ) -> Occupancy {
        let needed = (values + SPARE_REGISTERS).min(cap.unwrap_or(shape.registers));
        let limits = [
            (shape.core_blocks, "gpu.core_blocks"),
            (shape.core_threads / threads, "gpu.core_threads"),
            (shape.core_registers / (threads * needed), "gpu.core_registers"),
            (if shared > 0 { blocks_with(shape, shared) } else { i64::MAX }, "gpu.core_shared"),
        ];
        let (resident, limit) =
            limits.into_iter().min_by_key(|(blocks, _)| *blocks).unwrap_or((1, ""));
        let resident = resident.max(1);
        let share = shape.core_registers / (threads * resident);
        let registers = (share - share % REGISTER_GRAIN).clamp(1, shape.registers);
        Occupancy { resident, registers, limit }
    }

    pub fn explain(&self, launch: &Launch, shared: i64, reasons: &mut Reasons) {
        let Launch { title, blocks, threads, .. } = launch;
        let Occupancy { resident, registers, limit } = self;
        let decision = format!(
            "{blocks} blocks of {threads} threads, at most {resident} on a core, with {registers} \
             registers a thread and {} of shared memory a block",
            bytes(shared)
        );
        reasons.add(title, "occupancy", decision, format!("{limit} allows no more"));
    }
}

/// The blocks that a core has shared memory for.
fn blocks_with(shape: &GpuShape, shared: i64) -> i64 {
    shape.core_shared / (shared + RESERVED_BYTES)
}

/// The most shared memory with which a core holds so many blocks.
pub fn shared_for(shape: &GpuShape, blocks: i64) -> i64 {
    let share = shape.core_shared / blocks;
    (share - RESERVED_BYTES).max(share / 2).min(shape.block_shared)
}

/// The registers for values that each thread can have, if a core holds this many threads.
pub fn values_for(shape: &GpuShape, threads: i64) -> i64 {
    let all = (shape.core_registers / threads).min(shape.registers);
    (all - SPARE_REGISTERS).max(all / 4)
}
