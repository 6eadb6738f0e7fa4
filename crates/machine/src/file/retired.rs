//! The fields of version 1 that no prediction reads. A file that has them opens without them.

use crate::MAX_CACHES;

const PATHS: [&str; 7] = [
    "core.loop_rounding",
    "core.chain_overlap",
    "memory.core_runs",
    "memory.core_prefetched",
    "memory.core_strided_update",
    "memory.core_split_stores",
    "memory.prefetched_overlap",
];

const OF_CACHES: [&str; 6] = [
    "core_copy",
    "core_strided_update",
    "core_split_stores",
    "core_sparse",
    "core_prefetched",
    "overlap",
];

fn paths() -> impl Iterator<Item = String> {
    let of_cache = |level| OF_CACHES.map(|name| format!("cache.L{level}.{name}"));
    PATHS.map(String::from).into_iter().chain((1..=MAX_CACHES).flat_map(of_cache))
}

/// Whether a stored file may have this path, although no machine has.
pub fn is_retired(path: &str) -> bool {
    paths().any(|retired| retired.eq_ignore_ascii_case(path))
}
