//! How well the accesses of a warp suit the banks of shared memory and the sectors of the device's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Access, Buffer, Space};

/// The threads of a warp, and the banks of shared memory.
const LANES: usize = 32;
/// The width of a bank.
const BANK_BYTES: i64 = 4;
/// The least that is moved from or to the device's memory.
const SECTOR_BYTES: i64 = 32;

/// Counts over all the accesses of a call, for warps of 32 threads and 32 banks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// The cycles of shared memory that are lost to conflicts between banks.
    pub conflicts: i64,
    /// The bytes of the device's memory that warps ask for.
    pub asked_bytes: i64,
    /// Those that they ask for with 16 bytes to a thread.
    pub vector_bytes: i64,
    /// The bytes of the whole sectors that hold them.
    pub sector_bytes: i64,
}

/// One access of a statement, by a warp or by the part of one that shared memory serves at once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    access: *const Access,
    threads: usize,
    shared: bool,
    width: i64,
}

/// A census, and the requests of the statement that runs, each with its threads' first bytes.
#[derive(Default)]
pub struct Tally {
    pub census: Census,
    requests: BTreeMap<Request, BTreeSet<i64>>,
}

impl Tally {
    /// Records that a thread touches `count` elements from `offset` on.
    pub fn touch(
        &mut self,
        access: &Access,
        buffer: &Buffer,
        thread: usize,
        offset: i64,
        count: i64,
    ) {
        let (shared, width) =
            (matches!(buffer.space, Space::Shared { .. }), count * buffer.dtype.bytes());
        let together = if shared { LANES / (width / BANK_BYTES).max(1) as usize } else { LANES };
        if buffer.space != Space::Register {
            let request = Request { access, threads: thread / together, shared, width };
            self.requests.entry(request).or_default().insert(offset * buffer.dtype.bytes());
        }
    }

    /// Counts the requests of a statement that all threads have run.
    pub fn close(&mut self) {
        for (Request { shared, width, .. }, starts) in std::mem::take(&mut self.requests) {
            let units = |size: i64| -> BTreeSet<i64> {
                starts.iter().flat_map(|start| start / size..=(start + width - 1) / size).collect()
            };
            if shared {
                let mut banks = [0; LANES];
                units(BANK_BYTES).iter().for_each(|word| banks[*word as usize % LANES] += 1);
                self.census.conflicts += banks.into_iter().max().unwrap_or(1) - 1;
            } else {
                let asked = starts.len() as i64 * width;
                self.census.asked_bytes += asked;
                self.census.vector_bytes += if width == super::VECTOR_BYTES { asked } else { 0 };
                self.census.sector_bytes += units(SECTOR_BYTES).len() as i64 * SECTOR_BYTES;
            }
        }
    }
}
