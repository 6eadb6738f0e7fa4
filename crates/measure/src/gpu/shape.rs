//! A GPU's shape, from what its driver tells.

use rhocast_device::gpu::About;
use rhocast_machine::{Assumption, CacheKey, Field, Key, Machine, MatrixUnit, Source, Value};

/// What stands in where OpenCL does not tell. Desktop GPUs of all three vendors have at least these.
const ASSUMED: [(Key, u64); 5] = [
    (Key::GpuLanes, 32),
    (Key::Registers, 128),
    (Key::GpuCoreThreads, 1024),
    (Key::GpuCoreRegisters, 1 << 16),
    (Key::Clock, 1_000_000_000),
];
/// The compute capability from which there are `cp.async` and `mma.m16n8k16`.
const AMPERE: u32 = 80;

/// A machine must have a bandwidth, and no driver tells it.
const ASSUMED_BANDWIDTH: f64 = 1e12;

/// The machine of a device that is not measured. Code derived for it is that for the probed one,
/// and predictions for it mean nothing.
pub fn unprobed(about: &About) -> Result<Machine, rhocast_machine::Error> {
    let bandwidth = Field::assumed(Key::Bandwidth.nearest(ASSUMED_BANDWIDTH), Assumption::Untold);
    Machine::new("unprobed", fields(about).into_iter().chain([(Key::Bandwidth, bandwidth)]))
}

pub(super) fn fields(about: &About) -> Vec<(Key, Field)> {
    let queried = |key: Key, n: u64| key.entry(n as f64, Source::Queried);
    let shared = about.core_shared.unwrap_or(about.block_shared);
    let told = [
        (Key::Cores, Some(about.cores)),
        (Key::Clock, about.clock_hz.map(|hertz| hertz as u64)),
        (Key::Registers, about.registers),
        (Key::GpuLanes, about.lanes),
        (Key::GpuBlockThreads, Some(about.block_threads)),
        (Key::GpuCoreThreads, about.core_threads),
        (Key::GpuCoreBlocks, about.core_blocks),
        (Key::GpuCoreRegisters, about.core_registers),
        (Key::GpuBlockShared, Some(about.block_shared)),
        (Key::GpuCoreShared, about.core_shared),
        (Key::GpuBanks, about.banks),
        (Key::Cache(1, CacheKey::Size), last_cache(about)),
        (Key::Cache(1, CacheKey::SharedBy), last_cache(about).map(|_| about.cores)),
        (Key::Capacity, Some(about.capacity)),
    ];
    let mut fields: Vec<_> =
        told.into_iter().filter_map(|(key, n)| Some(queried(key, n?))).collect();
    for (key, n) in ASSUMED {
        if fields.iter().all(|(known, _)| *known != key) {
            fields.push((key, Field::assumed(key.nearest(n as f64), Assumption::Untold)));
        }
    }
    let lanes = about.lanes.unwrap_or(ASSUMED[0].1);
    for (key, n, note) in [
        (Key::VectorWidth, 4 * lanes, "a warp of f32"),
        (Key::Cache(0, CacheKey::Size), shared.max(1 << 10), "its shared memory"),
    ] {
        let (key, field) = queried(key, n);
        fields.push((key, field.noting(note)));
    }
    fields.extend(names(about).map(|(key, value)| (key, Field::new(value, Source::Queried))));
    fields
}

/// The cache that all cores share. Some OpenCL drivers tell of a core's own in its place.
pub(super) fn last_cache(about: &About) -> Option<u64> {
    about.cache_bytes.filter(|bytes| *bytes > about.core_shared.unwrap_or(about.block_shared))
}

fn names(about: &About) -> impl Iterator<Item = (Key, Value)> {
    let those = |all: &[(&str, bool)]| {
        Value::List(all.iter().filter(|(_, has)| *has).map(|(name, _)| name.to_string()).collect())
    };
    let recent = about.capability.is_some_and(|capability| capability >= AMPERE);
    let unit = MatrixUnit::ALL
        .into_iter()
        .find(|unit| about.has_matrix && about.capability >= Some(unit.since));
    let mut features = vec![("shuffle", about.capability.is_some()), ("cp.async", recent)];
    features.extend(unit.map(|unit| (unit.name, true)));
    let kind = if about.is_cpu { ", a CPU under OpenCL" } else { "" };
    let names = [
        (Key::Model, Value::Text(format!("{}{kind}", about.name))),
        (Key::Units, those(&[("vector", true), ("fma", true), ("matrix", about.has_matrix)])),
        (Key::GpuFeatures, those(&features)),
    ];
    names.into_iter().chain(about.architecture.clone().map(|set| (Key::Isa, Value::Text(set))))
}
