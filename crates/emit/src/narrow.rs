//! How much of a GPU each language can use. Code is derived for that much, and no more.

use rhocast_machine::{Features, GpuShape, Key, Machine};

use crate::grid::Dialect;

/// The shared memory that a kernel may declare on NVIDIA's devices. More is only had through CUDA.
const DECLARED_SHARED_BYTES: i64 = 48 << 10;

impl Dialect {
    /// The `shape` of a machine, without what this dialect cannot express.
    pub fn narrow(self, mut shape: GpuShape, machine: &Machine) -> GpuShape {
        let shuffle = shape.features.shuffle && shape.lanes <= self.shuffle_lanes();
        let has_ptx = self == Dialect::Cuda && shape.lanes == self.shuffle_lanes();
        let features = if has_ptx { shape.features } else { Features::default() };
        shape.features = Features { shuffle, ..features };
        if self.is_offload() {
            shape.block_shared = 0;
        } else if self != Dialect::Cuda && machine.is_nvidia() {
            shape.block_shared = shape.block_shared.min(DECLARED_SHARED_BYTES);
        }
        shape
    }
}

/// Triton uses the matrix units of NVIDIA's GPUs from sm_80 on, and those of all other makers.
pub fn for_triton(mut shape: GpuShape, machine: &Machine) -> GpuShape {
    let has_unit = machine.list(Key::Units).iter().any(|unit| unit == "matrix");
    shape.features.matrix |= has_unit && !machine.is_nvidia();
    shape
}
