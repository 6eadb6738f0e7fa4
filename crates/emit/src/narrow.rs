//! How much of a GPU each language can use. Code is derived for that much, and no more.

use rhocast_machine::{Features, GpuShape, Key, Machine, MatrixUnit};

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

/// Triton uses the matrix units of NVIDIA's GPUs from sm_80 on, and those of all other makers. Its least product
/// of tiles is that of the first unit that we know. It joins lanes and fills panels with whatever the machine has.
pub fn for_triton(shape: GpuShape, machine: &Machine) -> GpuShape {
    let (unit, is_listed) =
        (MatrixUnit::ALL[0], machine.list(Key::Units).iter().any(|unit| unit == "matrix"));
    let has_unit = shape.features.matrix == Some(unit) || (is_listed && !machine.is_nvidia());
    GpuShape {
        features: Features { shuffle: true, async_copy: true, matrix: has_unit.then_some(unit) },
        ..shape
    }
}
