//! The loops that the probe times. Each one keeps a single resource of the machine busy.

#![allow(unsafe_code, reason = "only assembly says exactly which instructions are timed")]

mod portable;
#[cfg(target_arch = "riscv64")]
mod riscv;
#[cfg(target_arch = "x86_64")]
mod x86;

/// A loop that stays in the core and its first cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Op {
    /// Integer additions, each waiting for the last: one in a cycle.
    Cycle,
    /// Instructions that need no port.
    Issue,
    /// A loop with nothing in it.
    Branch,
    /// Two loops of [`SHORT_LOOPS`] instructions in all, which need no port.
    ShortLoops,
    /// A loop of [`PLAIN_LOOP`] instructions that index, load, add and store.
    PlainLoop,
    Integer,
    /// Branches of which a random half are taken.
    RandomBranch,
    FmaF32,
    FmaF64,
    FmaChain,
    /// Chains of [`WINDOW_CHAIN`] FMAs, which overlap only as far as the core's window reaches.
    LongChains,
    /// Chains of [`SHORT_CHAIN`], of which about as many fit in the scheduler as keep the ports busy.
    ShortChains,
    /// Chains of [`FILLED_CHAIN`], with [`FILLERS`] instructions that need no port after each FMA.
    FilledChains,
    /// Two loads and a store.
    LoadStore,
    /// FMAs and additions in turn.
    Mixed,
    Logic,
    Add,
    AddChain,
    Shuffle,
    Permute,
    DivideF32,
    DivideF64,
    DivideChain,
    RootF32,
    RootF64,
    Load,
    SplitLoad,
    MaskedLoad,
    Store,
    /// Stores that span two lines, and do not adjoin.
    SplitStore,
    PageStore,
    MaskedStore,
    /// Stores and loads of one vector, each waiting for the last.
    ForwardChain,
    MaxChain,
    PermuteChain,
    ScalarMixed,
    ScalarFma,
    ScalarAdd,
    ScalarDivideF32,
    ScalarDivideF64,
    ScalarRootF32,
    ScalarRootF64,
    ScalarLoad,
    ScalarStore,
}

/// The length of a chain in [`Op::LongChains`]: over twice what a large scheduler holds.
pub(super) const WINDOW_CHAIN: u64 = 300;
/// That in [`Op::FilledChains`], which with its fillers is longer than all that a core has in flight.
pub(super) const FILLED_CHAIN: u64 = 120;
pub(super) const SHORT_CHAIN: u64 = 24;

pub(super) const FILLERS: u64 = 6;
/// Loops of 8 and of 11 instructions: no width of issue divides both.
pub(super) const SHORT_LOOPS: f64 = 19.0;
/// With the comparison and its branch as one.
pub(super) const PLAIN_LOOP: f64 = 8.0;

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
    /// The same, with 64 instructions for each line.
    Sparse,
    /// Reads as `Strided` does, and stores each line back.
    StridedUpdate,
    /// Stores across each pair of lines, in the order of `Strided`.
    SplitStores,
    /// Reads with rows so long that a column falls into one set of L1.
    Conflicting,
    /// Reads runs of [`RUN_BYTES`] down the columns of a matrix, and prefetches later ones.
    Runs,
    /// Reads, and prefetches what comes 32 KiB later.
    Prefetched,
    /// Reads, and multiplies each vector this many times: 1, 2, 8, 16 or 32.
    Busy(u8),
    /// The same as `Busy(16)`, and prefetches.
    PrefetchedBusy,
    /// Reads, and loads three more times for each vector from a line that stays in L1.
    Contested,
    /// Reads each vector and stores it back.
    Update,
    /// Copies the first half to the second.
    Copy,
    /// Stores without reading the line first.
    Nontemporal,
    /// Copies the first half to the second with such stores.
    NontemporalCopy,
}

/// A pass covers a multiple of this many bytes.
pub(super) const GRANULE: usize = 1024;
/// Long enough for a prefetcher to find, and too short for it to get far ahead.
pub(super) const RUN_BYTES: usize = 1024;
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
    #[cfg(target_arch = "x86_64")]
    if let Some(set) = x86::Set::detect() {
        return Some(set.run(op, rounds));
    }
    #[cfg(target_arch = "riscv64")]
    if let Some(count) = riscv::run(op, rounds) {
        return Some(count);
    }
    portable::run(op, rounds)
}

/// Passes once over line-aligned `bytes`, and returns those covered. `None` if it cannot.
pub(super) fn pass(kind: Pass, bytes: &mut [u8]) -> Option<usize> {
    let whole = bytes.len() - bytes.len() % GRANULE;
    let bytes = &mut bytes[..whole];
    match kind {
        Pass::Strided => return Some(portable::strided::<ROW_BYTES>(bytes, || ())),
        Pass::StridedUpdate => return Some(portable::strided_update(bytes)),
        #[cfg(target_arch = "x86_64")]
        Pass::Sparse => return Some(portable::strided::<ROW_BYTES>(bytes, x86::fill)),
        #[cfg(target_arch = "x86_64")]
        Pass::Runs => return Some(portable::runs(bytes, x86::prefetch)),
        Pass::SplitStores => return Some(portable::split_stores(bytes)),
        Pass::Many => return Some(portable::many(bytes)),
        Pass::Conflicting => return Some(portable::strided::<CONFLICTING_ROW_BYTES>(bytes, || ())),
        _ => {}
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(set) = x86::Set::detect() {
        set.pass(kind, bytes);
        return Some(whole);
    }
    portable::pass(kind, bytes).map(|()| whole)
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
        let portably = |kind, bytes: &mut [u8]| portable::pass(kind, bytes).map(|()| bytes.len());
        for pass in [pass, portably] {
            let before: Vec<u8> = (0..5 * GRANULE).map(|n| (n % 251) as u8).collect();
            let mut buffer = Buffer::copy_of(&before).unwrap();
            for kind in [Pass::Read, Pass::Streams, Pass::Update] {
                assert_eq!(pass(kind, &mut buffer[..4 * GRANULE]), Some(4 * GRANULE));
                assert_eq!(buffer[..], before);
            }
            pass(Pass::Copy, &mut buffer[..4 * GRANULE]);
            assert_eq!(buffer[2 * GRANULE..4 * GRANULE], before[..2 * GRANULE]);
            pass(Pass::NontemporalCopy, &mut buffer[..4 * GRANULE]);
            assert_eq!(buffer[2 * GRANULE..4 * GRANULE], before[..2 * GRANULE]);
            pass(Pass::Nontemporal, &mut buffer[..4 * GRANULE]);
            assert_eq!(buffer[4 * GRANULE..], before[4 * GRANULE..]);
        }
    }

    #[test]
    fn every_processor_has_the_loops_that_a_shape_needs() {
        for op in [Op::Cycle, Op::FmaF32, Op::FmaF64, Op::FmaChain] {
            let once = portable::run(op, 1).unwrap();
            assert_eq!(portable::run(op, 3), Some(3 * once));
        }
    }
}
