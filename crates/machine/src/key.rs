//! Every field of a machine: its path, what it may hold and what it means.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Realized;
use crate::quantity::Unit;

/// The most levels of cache that a machine may have.
pub const MAX_CACHES: usize = 4;

/// What a field may hold. The ranges are wide enough for any machine, real or invented, and narrow
/// enough that arithmetic on the fields neither overflows nor divides by zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    List,
    Whole(Unit, i64, i64),
    PowerOfTwo(Unit, i64, i64),
    Real(Unit, f64, f64),
}

use Kind::{List, PowerOfTwo, Real, Text, Whole};

const BANDWIDTH: Kind = Real(Unit::BytesPerSecond, 1.0, 1e18);
const FLOPS: Kind = Real(Unit::Flops, 1.0, 1e21);
const DELAY: Kind = Real(Unit::Seconds, 0.0, 10.0);
const PER_CYCLE: Kind = Real(Unit::PerCycle, 1e-4, 1e3);
const FRACTION: Kind = Real(Unit::Fraction, 0.0, 1.0);
const RATIO: Kind = Real(Unit::Fraction, 1e-4, 1e3);
const WATTS: Kind = Real(Unit::Watts, 0.0, 1e7);
const JOULES: Kind = Real(Unit::Joules, 0.0, 1.0);
const CYCLES: Kind = Real(Unit::Cycles, 0.0, 1e5);

macro_rules! keys {
    ($(#[$doc:meta])* $name:ident { $($key:ident $path:literal $kind:expr, $about:literal;)* }
     $($extra:tt)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $about] $key,)*
            $($extra)*
        }

        impl $name {
            const TABLE: &[($name, &str, Kind, &str)] = &[$(($name::$key, $path, $kind, $about)),*];

            fn row(self) -> (&'static str, Kind, &'static str) {
                let row = Self::TABLE.iter().find(|row| row.0 == self);
                row.map(|row| (row.1, row.2, row.3)).expect("every plain key is in its table")
            }
        }
    };
}

keys! {
    /// One field of a machine.
    Key {
        Model "model" Text, "the processor's name";
        Isa "isa" Text, "the vector instruction set";
        Cores "cores" Whole(Unit::Count, 1, 4096), "physical cores that may be used";
        Clock "clock" Real(Unit::Hertz, 1e3, 1e12), "of one core under load";
        Boost "boost" FRACTION, "by which the clock rises with no arithmetic on vectors";
        Noise "noise" FRACTION, "dispersion of repeated timings";
        Drift "drift" FRACTION, "dispersion of the clock from moment to moment";
        Sharing "sharing" FRACTION, "the fraction of the time in which something else runs on a core";
        QuietInterval "spell" DELAY, "the quiet interval: how long a core stays unshared";
        Contention "contention" FRACTION, "by which loads slow down while a core is shared";
        Power "power" Real(Unit::Watts, 1e-3, 1e7), "P: draw under load, of any kernel that has no measured one";
        Units "units" List, "X: execution units that exist";
        Directives "directives" List, "C: admissible directives in force";
        Limits "limits" List, "directives that crashed in a sweep";

        EmulatorVersion "emulator.version" Text, "the emulator whose artifacts the rates are";
        EmulatorCpu "emulator.cpu" Text, "the CPU that it played";
        EmulatorHost "emulator.host" Text, "the processor that it ran on";
        EmulatorVlen "emulator.vlen" PowerOfTwo(Unit::Count, 64, 1 << 16), "VLEN: the bits of a vector register";
        EmulatorLmul "emulator.lmul" PowerOfTwo(Unit::Count, 1, 8), "LMUL: the registers in each vector that was timed";
        EmulatorDtype "emulator.dtype" List, "the types whose peaks were timed";

        VectorWidth "vector.width" PowerOfTwo(Unit::Bytes, 8, 256), "of one register";
        Registers "vector.registers" Whole(Unit::Count, 4, 256), "that code can name";
        FmaLatency "fma.latency" Whole(Unit::Cycles, 1, 64), "until a result can be used";
        FmaPorts "fma.ports" Whole(Unit::Count, 1, 16), "vector FMAs started in a cycle";

        GpuLanes "gpu.lanes" PowerOfTwo(Unit::Count, 1, 128), "threads of a warp, which run in step";
        GpuBlockThreads "gpu.block_threads" Whole(Unit::Count, 1, 1 << 16), "the most in one block";
        GpuCoreThreads "gpu.core_threads" Whole(Unit::Count, 1, 1 << 16), "the most that a core holds at once";
        GpuCoreBlocks "gpu.core_blocks" Whole(Unit::Count, 1, 1 << 10), "the most that a core holds at once";
        GpuCoreRegisters "gpu.core_registers" Whole(Unit::Count, 16, 1 << 24), "of 4 bytes, for all the threads of a core";
        GpuBlockShared "gpu.block_shared" Whole(Unit::Bytes, 0, 1 << 30), "M_d: the most shared memory of one block";
        GpuCoreShared "gpu.core_shared" Whole(Unit::Bytes, 0, 1 << 30), "shared memory for all the blocks of a core";
        GpuBanks "gpu.banks" PowerOfTwo(Unit::Count, 1, 128), "of shared memory, each 4 bytes wide";
        GpuFeatures "gpu.features" List, "instructions that derived code may use";

        Issue "core.issue" PER_CYCLE, "instructions of any kind";
        Branches "core.branches" PER_CYCLE, "taken branches";
        LoopSlots "core.loop_slots" Real(Unit::Count, 0.0, 1e3), "of issue, that the end of a loop leaves empty";
        Mispredict "core.mispredict" CYCLES, "lost by a mispredicted branch";
        History "core.history" Real(Unit::Count, 0.0, 1e9), "iterations up to which the end of a loop is predicted";
        Window "core.window" Real(Unit::Count, 0.0, 1e5), "instructions that may wait for operands";
        Reorder "core.reorder" Real(Unit::Count, 1.0, 1e5), "instructions of any kind in flight";
        StoreStall "core.store_stall" Real(Unit::Cycles, 0.0, 1e4), "that FMAs lose to a burst of stores, as at the end of a tile";
        StoreQueue "core.store_queue" Real(Unit::Count, 1.0, 1e5), "vector stores in flight";
        Ports "core.ports" List, "the ports to which each kind of vector instruction can go";
        VectorOps "core.vector_ops" PER_CYCLE, "vector instructions of all kinds together";
        Adds "core.adds" PER_CYCLE, "vector additions";
        Shuffles "core.shuffles" PER_CYCLE, "shuffles within 16 bytes";
        Permutes "core.permutes" PER_CYCLE, "shuffles across a vector";
        Lookups "core.lookups" PER_CYCLE, "shuffles across a vector, in the order that a register gives";
        DividesF32 "core.divides_f32" PER_CYCLE, "vector divisions";
        DividesF64 "core.divides_f64" PER_CYCLE, "vector divisions";
        RootsF32 "core.roots_f32" PER_CYCLE, "vector square roots";
        RootsF64 "core.roots_f64" PER_CYCLE, "vector square roots";
        Loads "core.loads" PER_CYCLE, "vector loads";
        SplitLoads "core.split_loads" PER_CYCLE, "vector loads that span two lines";
        MaskedLoads "core.masked_loads" PER_CYCLE, "loads of part of a vector";
        Stores "core.stores" PER_CYCLE, "vector stores";
        SplitStores "core.split_stores" PER_CYCLE, "vector stores that span two lines";
        PageStores "core.page_stores" PER_CYCLE, "vector stores that span two pages";
        MaskedStores "core.masked_stores" PER_CYCLE, "stores of part of a vector";
        LoadStoreOverlap "core.load_store_overlap" FRACTION, "the fraction of storing that loading as long hides";
        AddLatency "core.add_latency" CYCLES, "of a vector addition";
        MultiplyLatency "core.multiply_latency" CYCLES, "of a vector multiplication";
        LogicLatency "core.logic_latency" CYCLES, "of an operation on a vector's bits";
        CompareLatency "core.compare_latency" CYCLES, "of a comparison of vectors";
        MaxLatency "core.max_latency" CYCLES, "of a vector maximum";
        PermuteLatency "core.permute_latency" CYCLES, "of a shuffle across a vector";
        DivideLatency "core.divide_latency" CYCLES, "of a vector division";
        ForwardLatency "core.forward_latency" CYCLES, "from a store to a load of the same vector";

        IntegerOps "scalar.integer_ops" PER_CYCLE, "integer additions";
        ScalarOps "scalar.ops" PER_CYCLE, "floating-point instructions of all kinds together";
        ScalarFmas "scalar.fmas" PER_CYCLE, "FMAs of one element";
        ScalarAdds "scalar.adds" PER_CYCLE, "additions of one element";
        ScalarDividesF32 "scalar.divides_f32" PER_CYCLE, "divisions of one element";
        ScalarDividesF64 "scalar.divides_f64" PER_CYCLE, "divisions of one element";
        ScalarRootsF32 "scalar.roots_f32" PER_CYCLE, "square roots of one element";
        ScalarRootsF64 "scalar.roots_f64" PER_CYCLE, "square roots of one element";
        ScalarLoads "scalar.loads" PER_CYCLE, "loads of one element";
        ScalarStores "scalar.stores" PER_CYCLE, "stores of one element";

        PeakF32 "peak.f32" FLOPS, "all cores";
        PeakF64 "peak.f64" FLOPS, "all cores";
        PeakF16 "peak.f16" FLOPS, "all cores, in half-precision units";
        PeakBf16 "peak.bf16" FLOPS, "all cores, in half-precision units";
        PeakF8 "peak.f8" FLOPS, "all cores, in matrix units";
        PeakI8 "peak.i8" FLOPS, "all cores, in matrix units";
        PeakI4 "peak.i4" FLOPS, "all cores, in matrix units";
        MatrixPeakF32 "peak.matrix_f32" FLOPS, "all cores, in matrix units";
        MatrixPeakF64 "peak.matrix_f64" FLOPS, "all cores, in matrix units";
        CorePeakF32 "peak.core_f32" FLOPS, "one core";
        CorePeakF64 "peak.core_f64" FLOPS, "one core";

        Capacity "memory.capacity" Whole(Unit::Bytes, 1, 1 << 60), "M_cap: all that may be used";
        Reservation "memory.reservation" FRACTION, "R: the fraction that a program cannot have";
        LargestPass "memory.largest_pass" Whole(Unit::Bytes, 0, 1 << 60), "the most that a program was seen to have";
        SmallestFailure "memory.smallest_failure" Whole(Unit::Bytes, 0, 1 << 60), "the least that it could not have";
        Page "memory.page" PowerOfTwo(Unit::Bytes, 64, 1 << 30), "the size of a page";
        Bandwidth "memory.bandwidth" BANDWIDTH, "reading, all cores";
        CoreBandwidth "memory.core_bandwidth" BANDWIDTH, "reading, one core";
        StreamsBandwidth "memory.core_streams" BANDWIDTH, "reading four arrays at once, one core";
        ManyBandwidth "memory.core_many" BANDWIDTH, "reading sixteen arrays at once, one core";
        StridedBandwidth "memory.core_strided" BANDWIDTH, "reading lines that lie apart, one core";
        SparseBandwidth "memory.core_sparse" BANDWIDTH, "reading lines that lie apart with 64 instructions for each, one core";
        ConflictBandwidth "memory.core_conflicting" BANDWIDTH, "reading lines that share a set of L1, one core";
        CoreUpdate "memory.core_update" BANDWIDTH, "reading and writing back, one core";
        Update "memory.update" BANDWIDTH, "reading and writing back, all cores";
        NontemporalCopy "memory.core_bypass_copy" BANDWIDTH, "bytes read and written by a non-temporal copy, one core";
        CoreNontemporal "memory.core_bypass" BANDWIDTH, "non-temporal stores, one core";
        Nontemporal "memory.bypass" BANDWIDTH, "non-temporal stores, all cores";
        Copy "memory.copy" BANDWIDTH, "bytes read and written by a copy, all cores";
        MemoryEfficiency "memory.efficiency" RATIO, "the fraction of memory.bandwidth that a kernel reaches";
        Overlap "memory.overlap" FRACTION, "the fraction of arithmetic that reading as long hides";
        Startup "memory.startup" DELAY, "that a stream loses until the prefetchers have picked it up";
        Latency "memory.latency" DELAY, "of a load that was not prefetched";

        TlbPages "tlb.pages" Real(Unit::Count, 1.0, 1e9), "of large arrays, that the last TLB holds";
        TlbOverflows "tlb.spills" RATIO, "from this many times those pages, every one misses";
        TlbMiss "tlb.miss" CYCLES, "that a miss adds, among many at once";

        Fork "threads.fork" DELAY, "to start and join all workers";
        Exchange "threads.exchange" BANDWIDTH, "updating lines that another core wrote, each core";

        LaunchStream "launch.stream" DELAY, "of an empty kernel, among many back to back";
        LaunchGraph "launch.graph" DELAY, "of an empty kernel, replayed from a graph";
        LaunchEager "launch.eager" DELAY, "of one call from a framework, between two events";

        LibraryFma "library.fma" RATIO, "the fraction of the FMA units' peak that a vendor's product reaches";
        LibraryMatrix "library.matrix" RATIO, "the same in the matrix units";
        LibraryFeed "library.feed" Real(Unit::Count, 0.01, 1e4), "bytes in a cycle at which its tiles reach a core";
        LibraryLeastSide "library.least_side" Real(Unit::Count, 1.0, 1e3), "of a tile in a batch of f32 or f64 products";
        LibraryPass "library.pass" DELAY, "that a block waits between passes over a long row";
        LibraryFused "library.fused" RATIO, "the fraction of the matrix units' peak that fused attention reaches";
        LibraryExposed "library.exposed" Real(Unit::Fraction, 0.0, 1e3), "the time that its softmax adds, over that of the softmax's arithmetic";
        LibrarySetup "library.setup" DELAY, "of the small launches that prepare it";
        LibraryBlock "library.block" DELAY, "to start and end one of its blocks";
        LibraryShortBlock "library.short_block" DELAY, "the same for single queries";
        LibraryPacking "library.packing" FRACTION, "how far heads that share their keys also share tiles";
        LibraryRegroup "library.regroup" DELAY, "to copy single queries so that they do";
        LibraryError "library.error" Real(Unit::Fraction, 0.0, 1e3), "that nine in ten of the fitted timings stay within";

        IdlePower "energy.idle" WATTS, "drawn with nothing running";
        PowerLimit "energy.limit" Real(Unit::Watts, 1e-3, 1e7), "the most that is drawn for good";
        CorePower "energy.core" WATTS, "that each busy core adds";
        VectorEnergy "energy.vector_op" JOULES, "of an operation on a whole vector";
        ScalarEnergy "energy.scalar_op" JOULES, "of an operation on one element";
        FmaEnergy "energy.fma" JOULES, "of an f32 FLOP in the FMA units";
        MatrixEnergy "energy.matrix" JOULES, "of an f16 FLOP in the matrix units";
        FusedPower "energy.fused" WATTS, "the least that the cores add while all run a library's attention";
        L1Energy "energy.L1" JOULES, "of a byte that is loaded or stored";
        L2Energy "energy.L2" JOULES, "that a byte from L2 adds";
        L3Energy "energy.L3" JOULES, "that a byte from L3 adds";
        L4Energy "energy.L4" JOULES, "that a byte from L4 adds";
        MemoryEnergy "energy.memory" JOULES, "that a byte from memory adds";
    }
    /// A field of the cache at this position: 0 for L1.
    Cache(usize, CacheKey),
    /// A field of one realization at one precision.
    Realized(Realized, RealizedKey),
}

keys! {
    /// One field of a realization at a precision.
    RealizedKey {
        Reservation "reservation" FRACTION, "R: the fraction of memory that it cannot have";
        LargestPass "largest_pass" Whole(Unit::Bytes, 0, 1 << 60), "the most that it was seen to have";
        SmallestFailure "smallest_failure" Whole(Unit::Bytes, 0, 1 << 60), "the least that it could not have";
        Power "power" Real(Unit::Watts, 1e-3, 1e7), "P: its draw under load";
        Reached "reached" FRACTION, "the fraction of its cycles in which a matrix unit works";
        Directives "directives" List, "C: its admissible directives";
        Limits "limits" List, "directives that it could not run with";
    }
}

keys! {
    /// One field of a cache.
    CacheKey {
        Size "size" Whole(Unit::Bytes, 16, 1 << 40), "of one instance";
        Ways "ways" Whole(Unit::Count, 1, 1 << 20), "lines in a set";
        Line "line" PowerOfTwo(Unit::Bytes, 8, 4096), "the unit of transfer";
        SharedBy "shared_by" Whole(Unit::Count, 1, 4096), "cores that share an instance";
        Bandwidth "bandwidth" BANDWIDTH, "reading, all cores";
        CoreBandwidth "core_bandwidth" BANDWIDTH, "reading, one core";
        StreamsBandwidth "core_streams" BANDWIDTH, "reading four arrays at once, one core";
        StridedBandwidth "core_strided" BANDWIDTH, "reading lines that lie apart, one core";
        ConflictBandwidth "core_conflicting" BANDWIDTH, "reading lines that share a set of L1, one core";
        ConflictStores "core_conflicting_stores" BANDWIDTH, "storing to such lines, one core";
        CoreUpdate "core_update" BANDWIDTH, "reading and writing back, one core";
        Fill "fill" CYCLES, "for which a line from here keeps loads out of L1";
        Period "period" Whole(Unit::Bytes, 8, 1 << 40), "lines of large arrays that are this far apart meet in one set";
        Holds "holds" RATIO, "up to this many times its size, a working set always hits";
        Overflows "spills" RATIO, "from this many times its size, a working set always misses";
        Intrusion "intrusion" Real(Unit::BytesPerSecond, 0.0, 1e18), "with which others fill it meanwhile";
        Latency "latency" CYCLES, "of a load that was not prefetched";
    }
}

/// Every field, by its path in lower case.
static PATHS: LazyLock<HashMap<String, Key>> = LazyLock::new(|| {
    Key::all(MAX_CACHES).map(|key| (key.path().to_ascii_lowercase(), key)).collect()
});

impl Key {
    /// The energy of a byte at each level of cache, L1 first.
    pub const CACHE_ENERGIES: [Key; MAX_CACHES] =
        [Key::L1Energy, Key::L2Energy, Key::L3Energy, Key::L4Energy];

    /// The fields without which nothing can be derived or predicted.
    pub(crate) const REQUIRED: [Key; 11] = [
        Key::Cores,
        Key::Clock,
        Key::VectorWidth,
        Key::Registers,
        Key::FmaLatency,
        Key::FmaPorts,
        Key::Page,
        Key::Bandwidth,
        Key::Cache(0, CacheKey::Size),
        Key::Cache(0, CacheKey::Ways),
        Key::Cache(0, CacheKey::Line),
    ];

    /// Every field of a machine with this many levels of cache, in the order in which they are shown.
    pub fn all(caches: usize) -> impl Iterator<Item = Key> {
        let memory = Key::TABLE.iter().position(|row| row.0 == Key::Capacity).unwrap_or(0);
        let (before, after) = Key::TABLE.split_at(memory);
        let levels = (0..caches)
            .flat_map(|level| CacheKey::TABLE.iter().map(move |row| Key::Cache(level, row.0)));
        let realized = Realized::all()
            .flat_map(|pair| RealizedKey::TABLE.iter().map(move |row| Key::Realized(pair, row.0)));
        let (before, after) = (before.iter().map(|row| row.0), after.iter().map(|row| row.0));
        before.chain(levels).chain(after).chain(realized)
    }

    /// The field at a path, in any letter case.
    pub fn at(path: &str) -> Option<Key> {
        PATHS.get(&path.to_ascii_lowercase()).copied()
    }

    /// Whether a path names a group of fields, in any letter case.
    pub(crate) fn is_group(path: &str) -> bool {
        let prefix = format!("{}.", path.to_ascii_lowercase());
        PATHS.keys().any(|known| known.starts_with(&prefix))
    }

    /// Its path, such as `cache.L1.size`.
    pub fn path(self) -> String {
        match self {
            Key::Cache(level, key) => format!("cache.L{}.{}", level + 1, key.row().0),
            Key::Realized(pair, key) => format!("{}.{}", pair.path(), key.row().0),
            _ => self.row().0.to_owned(),
        }
    }

    /// What it means, in a few words that follow its path.
    pub fn about(self) -> &'static str {
        self.last_row().2
    }

    /// The unit of its value, if that is a number.
    pub fn unit(self) -> Option<Unit> {
        match self.kind() {
            Text | List => None,
            Whole(unit, ..) | PowerOfTwo(unit, ..) | Real(unit, ..) => Some(unit),
        }
    }

    pub(crate) fn kind(self) -> Kind {
        self.last_row().1
    }

    fn last_row(self) -> (&'static str, Kind, &'static str) {
        match self {
            Key::Cache(_, key) => key.row(),
            Key::Realized(_, key) => key.row(),
            _ => self.row(),
        }
    }
}
