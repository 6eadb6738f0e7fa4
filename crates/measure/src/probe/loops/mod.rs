//! The loops that the probe times. Each one keeps a single resource of the machine busy.

#![allow(unsafe_code, reason = "only machine code says exactly which instructions are timed")]

mod generated;
mod portable;
#[cfg(target_arch = "riscv64")]
mod riscv;
#[cfg(target_arch = "x86_64")]
mod x86;

use rhocast_codegen::{Format, Unit};

/// A loop that stays in the core and its first cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Op {
    /// Integer additions, each waiting for the last: one in a cycle.
    Cycle,
    /// Instructions that only the front end holds back.
    Issue,
    /// A loop of so many iterations of four instructions, as one operation.
    Loop(u16),
    /// An iteration of one of the [`SHORT_LOOPS`].
    ShortLoops,
    /// Branches of which a random half are taken.
    RandomBranch,
    /// Instructions that do not wait for each other.
    Free(Unit, Format),
    /// The same with so many of each of two units in turn.
    Mix([(Unit, u8); 2], Format),
    /// Instructions on vectors, each waiting for the last. A store has a load after it, and a
    /// comparison an operation on bits.
    Chain(Unit),
    /// Chains of [`CHAIN`] FMAs, which overlap only as far as the core has room for them and for
    /// what comes after each.
    Chains(Filler),
    /// Loads or stores.
    Access(Unit, Access),
    /// Two loads and a store.
    LoadStore,
    /// The FMAs of a product's tile and then so many stores of its sums, as one operation.
    Tile(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Filler {
    None,
    /// [`Filler::IDLE`] instructions that need no port.
    Idle,
    Store,
}

impl Filler {
    pub(super) const IDLE: usize = 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Vector,
    Scalar,
    Masked,
    /// Of a vector that spans two lines, or two pages.
    Split,
    Paged,
}

impl Op {
    pub(super) const FMA_F32: Op = Op::Free(Unit::Fma, Format::VectorF32);
    pub(super) const FMA_F64: Op = Op::Free(Unit::Fma, Format::VectorF64);
    pub(super) const FMA_CHAIN: Op = Op::Chain(Unit::Fma);
}

/// Over twice what a large scheduler holds.
pub(super) const CHAIN: usize = 300;
/// The instructions of some loops, with a comparison and its branch as one.
pub(super) const SHORT_LOOPS: [usize; 8] = [9, 11, 14, 16, 19, 22, 27, 33];
/// The instructions for each line of [`Pass::Sparse`].
const SPARSE_INSTRUCTIONS: usize = 64;

/// A way to pass over memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pass {
    Read,
    /// Reads the four quarters side by side.
    Streams,
    /// Reads sixteen parts side by side.
    Many,
    /// Reads every line once, in columns of a matrix whose rows have [`ROW_BYTES`].
    Strided,
    /// The same, with [`SPARSE_INSTRUCTIONS`] for each line.
    Sparse,
    /// Reads with rows so long that a column falls into one set of L1.
    Conflicting,
    /// The same with stores.
    ConflictingStores,
    /// Reads, and multiplies each vector this many times.
    Busy(u8),
    /// Reads each vector and the two that start at its next elements, as a stencil does.
    Contested,
    /// Reads each vector and stores it back.
    Update,
    /// Copies the first half to the second.
    Copy,
    /// Stores without reading the line first.
    Nontemporal,
    /// Copies with such stores.
    NontemporalCopy,
}

/// A pass covers a multiple of this many bytes.
pub(super) const GRANULE: usize = 1024;
/// And no more than an instruction can reach from its pointer.
const MOST_BYTES: usize = 1 << 30;
/// A multiple of the bytes in one way of most first caches.
const CONFLICTING_ROW_BYTES: usize = 4096;
/// The lines of a strided pass are taken to have this many bytes.
pub(super) const LINE_BYTES: usize = 64;
/// An odd number of lines, to use all sets, and over half a page, so no prefetcher sees a stream.
const ROW_BYTES: usize = 33 * LINE_BYTES;
/// As the rows of a large matrix are. Some TLBs keep neighbouring pages in one entry.
pub(super) const PAGES_APART: usize = 5;

/// Runs `op` for some rounds, and returns the operations. `None` if this processor cannot.
pub(super) fn run(op: Op, rounds: u64) -> Option<u64> {
    let count = generated::run(op, rounds);
    #[cfg(target_arch = "x86_64")]
    let count = count.or_else(|| x86::run(op, rounds));
    #[cfg(target_arch = "riscv64")]
    let count = count.or_else(|| riscv::run(op, rounds));
    count.or_else(|| portable::run(op, rounds))
}

/// Passes some times over line-aligned `bytes`, and returns the sum of those covered. `None` if it cannot.
pub(super) fn pass(kind: Pass, bytes: &mut [u8], times: usize) -> Option<usize> {
    let whole = (bytes.len() - bytes.len() % GRANULE).min(MOST_BYTES);
    let bytes = &mut bytes[..whole];
    generated::pass(kind, bytes, times)
        .or_else(|| (0..times).map(|_| portable::pass(kind, bytes)).sum())
}

/// Reads so many lines, `stride` bytes apart, some times over. Returns the number of reads.
pub(super) fn apart(bytes: &[u8], stride: usize, count: usize, times: usize) -> usize {
    let lines = || bytes.iter().step_by(stride).take(count);
    (0..times).for_each(|_| _ = std::hint::black_box(lines().fold(0, |all, byte| all | byte)));
    lines().len() * times
}

#[cfg(test)]
mod tests {
    use rhocast_device::Buffer;

    use super::*;

    #[test]
    fn passes_keep_to_their_bytes_and_do_what_they_say() {
        let once = |kind, bytes: &mut [u8]| pass(kind, bytes, 1);
        for pass in [once, portable::pass] {
            let before: Vec<u8> = (0..5 * GRANULE).map(|n| (n % 251) as u8).collect();
            let mut buffer = Buffer::copy_of(&before).unwrap();
            for kind in [Pass::Read, Pass::Streams, Pass::Update] {
                assert_eq!(pass(kind, &mut buffer[..4 * GRANULE]), Some(4 * GRANULE));
                assert_eq!(buffer[..], before);
            }
            pass(Pass::Copy, &mut buffer[..4 * GRANULE]);
            assert_eq!(buffer[2 * GRANULE..4 * GRANULE], before[..2 * GRANULE]);
            pass(Pass::Nontemporal, &mut buffer[..4 * GRANULE]);
            assert_eq!(buffer[4 * GRANULE..], before[4 * GRANULE..]);
        }
    }

    #[test]
    fn every_processor_has_the_loops_that_a_shape_needs() {
        for op in [Op::Cycle, Op::FMA_F32, Op::FMA_F64, Op::FMA_CHAIN] {
            let once = portable::run(op, 1).unwrap();
            assert_eq!(portable::run(op, 3), Some(3 * once));
        }
    }
}
