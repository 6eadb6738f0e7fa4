//! Machine shapes: invented tiny ones, on which every tail and block shows at small sizes, and
//! ones like real processors.

use fastrand::Rng;
use rhocast_machine::{Cache, Features, GpuShape, MatrixUnit, Shape};

const KIB: i64 = 1024;

/// Any shape. Most are tiny.
pub fn generate(rng: &mut Rng) -> Shape {
    match rng.u8(..10) {
        0 | 1 => avx2(),
        2 => avx512(),
        3 => neon(),
        _ => invented(rng),
    }
}

/// One shape for each common width of vector.
pub fn real() -> [Shape; 3] {
    [avx2(), avx512(), neon()]
}

/// Sixteen registers of 32 bytes.
pub fn avx2() -> Shape {
    four_cores(32, 16, 2, 64, &[(32 * KIB, 8), (512 * KIB, 8), (32 * KIB * KIB, 16)])
}

/// Thirty-two registers of 64 bytes.
pub fn avx512() -> Shape {
    four_cores(64, 32, 2, 64, &[(48 * KIB, 12), (2 * KIB * KIB, 16), (60 * KIB * KIB, 15)])
}

/// Thirty-two registers of 16 bytes, and two large caches.
pub fn neon() -> Shape {
    four_cores(16, 32, 4, 128, &[(128 * KIB, 8), (12 * KIB * KIB, 12)])
}

/// Two lanes of f32, a 256-byte cache and three cores.
pub fn tiny() -> Shape {
    let caches = [256, 1024].map(|size| Cache { size, ways: 2, line: 16, shared_by: 1 }).into();
    Shape { cores: 3, page_bytes: 256, caches, ..four_cores(8, 8, 1, 16, &[]) }
}

fn four_cores(
    vector_bytes: i64,
    registers: i64,
    fma_ports: i64,
    line: i64,
    caches: &[(i64, i64)],
) -> Shape {
    let cores = 4;
    let level = |(at, &(size, ways))| Cache {
        size,
        ways,
        line,
        shared_by: if at + 1 == caches.len() { cores } else { 1 },
    };
    let caches = caches.iter().enumerate().map(level).collect();
    Shape { cores, vector_bytes, registers, fma_latency: 4, fma_ports, page_bytes: 4 * KIB, caches }
}

fn invented(rng: &mut Rng) -> Shape {
    let mut pick = |choices: &[i64]| choices[rng.usize(..choices.len())];
    let (cores, line) = (pick(&[1, 2, 3, 3, 5]), pick(&[8, 16, 32, 64]));
    let mut size = pick(&[256, 256, 512, 1536]);
    let caches = (0..pick(&[1, 2, 3])).map(|level| {
        size *= if level == 0 { 1 } else { pick(&[2, 4, 8]) };
        let shared_by = if level == 0 { 1 } else { pick(&[1, cores]) };
        Cache { size, ways: pick(&[1, 2, 4]), line, shared_by }
    });
    Shape {
        caches: caches.collect(),
        cores,
        vector_bytes: pick(&[8, 8, 16, 16, 32, 64]),
        registers: pick(&[4, 5, 7, 8, 12, 16, 32]),
        fma_latency: pick(&[1, 2, 4, 6]),
        fma_ports: pick(&[1, 2]),
        page_bytes: pick(&[256, 4 * KIB]),
    }
}

/// A GPU like an A100, with every feature.
pub fn gpu() -> GpuShape {
    GpuShape {
        cores: 108,
        lanes: 32,
        block_threads: 1024,
        core_threads: 2048,
        core_blocks: 32,
        registers: 255,
        core_registers: 64 * KIB,
        block_shared: 163 * KIB,
        core_shared: 164 * KIB,
        banks: 32,
        cache_bytes: 40 * KIB * KIB,
        features: Features { shuffle: true, async_copy: true, matrix: Some(MatrixUnit::ALL[0]) },
    }
}

/// Any GPU. Most are tiny, and have few cores, so that small problems fill them.
pub fn generate_gpu(rng: &mut Rng) -> GpuShape {
    let mut pick = |choices: &[i64]| choices[rng.usize(..choices.len())];
    let cores = pick(&[1, 1, 2, 3, 108]);
    if pick(&[0, 0, 1]) == 1 {
        return GpuShape { cores, ..gpu() };
    }
    let lanes = pick(&[1, 2, 4, 8, 32, 64]);
    let block_threads = lanes * pick(&[1, 2, 4, 6]);
    let (core_threads, registers) = (block_threads * pick(&[1, 2, 4]), pick(&[32, 64, 128, 255]));
    let block_shared = pick(&[0, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB]);
    GpuShape {
        cores,
        lanes,
        block_threads,
        core_threads,
        core_blocks: pick(&[1, 4, 32]),
        registers,
        core_registers: block_threads * registers * pick(&[1, 2]),
        block_shared,
        core_shared: block_shared * pick(&[1, 2]),
        banks: pick(&[4, 16, 32]),
        cache_bytes: pick(&[256, 4 * KIB, 4 * KIB * KIB]),
        features: Features {
            shuffle: pick(&[0, 1]) == 1,
            async_copy: pick(&[0, 1]) == 1,
            matrix: Some(MatrixUnit::ALL[pick(&[0, 0, 1]) as usize])
                .filter(|unit| unit.lanes == lanes),
        },
    }
}
