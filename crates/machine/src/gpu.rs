//! The integers that code for a GPU is derived from.

use crate::{Key, Machine};

/// All that a derivation may know about a machine whose cores run blocks of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuShape {
    /// Streaming multiprocessors, compute units or Xe cores.
    pub cores: i64,
    /// The threads of a warp: a power of two.
    pub lanes: i64,
    /// The most threads in one block.
    pub block_threads: i64,
    /// The most threads that a core holds at once.
    pub core_threads: i64,
    /// The most blocks that a core holds at once.
    pub core_blocks: i64,
    /// The 4-byte registers that one thread can name.
    pub registers: i64,
    /// The 4-byte registers of all the threads of a core.
    pub core_registers: i64,
    /// M_d: the most bytes of shared memory that one block can have. With none, the threads of a
    /// block never wait for each other.
    pub block_shared: i64,
    /// The bytes of shared memory of all the blocks of a core.
    pub core_shared: i64,
    /// The 4-byte banks of shared memory: a power of two.
    pub banks: i64,
    /// The bytes of the last level of cache.
    pub cache_bytes: i64,
    /// The instructions that derived code may use.
    pub features: Features,
}

/// The entries of `gpu.features` that a derivation knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// `shuffle`: the threads of a warp exchange registers.
    pub shuffle: bool,
    /// `cp.async`: shared memory is filled in the background, past the registers.
    pub async_copy: bool,
    /// The first of [`MatrixUnit::ALL`] that is listed.
    pub matrix: Option<MatrixUnit>,
}

/// An instruction with which a warp adds the product of two tiles of 16-bit factors to a tile of f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixUnit {
    /// Its entry in `gpu.features`.
    pub name: &'static str,
    /// The threads that share its tiles.
    pub lanes: i64,
    /// The rows of the sum.
    pub rows: i64,
    /// Its columns.
    pub columns: i64,
    /// The terms that one instruction adds to each of its elements.
    pub depth: i64,
    /// Whether it takes bf16 as well as f16.
    pub has_bf16: bool,
    /// The compute capability from which NVIDIA's GPUs have it.
    pub since: u32,
}

impl MatrixUnit {
    /// The units that code is derived for, the fastest first.
    pub const ALL: [MatrixUnit; 2] = {
        let (lanes, rows, columns) = (32, 16, 8);
        [
            MatrixUnit {
                name: "mma.m16n8k16",
                lanes,
                rows,
                columns,
                depth: 16,
                has_bf16: true,
                since: 80,
            },
            MatrixUnit {
                name: "mma.m16n8k8",
                lanes,
                rows,
                columns,
                depth: 8,
                has_bf16: false,
                since: 75,
            },
        ]
    };
}

impl Machine {
    /// Whether its cores run blocks of threads.
    pub fn is_gpu(&self) -> bool {
        self.get(Key::GpuLanes).is_some()
    }

    /// Whether a probe measured the bandwidth of memory, or else that of the caches. A CPU's probe
    /// measures all its rates or none, and a fit may scale a GPU's rate of memory.
    pub fn has_measured_bandwidth(&self, of_memory: bool) -> bool {
        let measured = |key| self.get_from(key, crate::Source::Measured).is_some();
        match (self.is_gpu(), of_memory) {
            (false, _) => measured(Key::PeakF32),
            (true, false) => measured(Key::Cache(1, crate::CacheKey::Bandwidth)),
            (true, true) => measured(Key::Bandwidth) && self.get(Key::MemoryEfficiency).is_none(),
        }
    }

    /// Its instruction set, if that is known.
    pub fn isa(&self) -> Option<&str> {
        let crate::Value::Text(isa) = &self.get(Key::Isa)?.value else { return None };
        Some(isa)
    }

    /// Whether it is one of NVIDIA's GPUs.
    pub fn is_nvidia(&self) -> bool {
        self.isa().is_some_and(|isa| isa.starts_with("sm_"))
    }

    /// What a derivation may read, if this is a GPU: a machine whose `gpu.lanes` is known. A limit
    /// that is unknown is the least that OpenCL's desktop devices have, or that of one block.
    pub fn gpu(&self) -> Option<GpuShape> {
        let lanes = self.whole(Key::GpuLanes)?;
        let shape = self.shape();
        let or = |key, default| self.whole(key).unwrap_or(default);
        let (block_threads, block_shared) =
            (or(Key::GpuBlockThreads, 256), or(Key::GpuBlockShared, 32 << 10));
        let core_threads = or(Key::GpuCoreThreads, block_threads);
        let core_shared = or(Key::GpuCoreShared, block_shared);
        let has = |name: &str| self.list(Key::GpuFeatures).iter().any(|entry| entry == name);
        Some(GpuShape {
            cores: shape.cores,
            lanes,
            block_threads: block_threads.min(core_threads),
            core_threads,
            core_blocks: or(Key::GpuCoreBlocks, (core_threads / lanes).max(1)),
            registers: shape.registers,
            core_registers: or(Key::GpuCoreRegisters, core_threads * shape.registers),
            block_shared: block_shared.min(core_shared),
            core_shared,
            banks: or(Key::GpuBanks, 32),
            cache_bytes: shape.caches.last().map_or(0, |cache| cache.size),
            features: Features {
                shuffle: has("shuffle"),
                async_copy: has("cp.async"),
                matrix: MatrixUnit::ALL
                    .into_iter()
                    .find(|unit| has(unit.name) && unit.lanes == lanes),
            },
        })
    }
}
