//! A machine's fields as the costs that the model adds up, all in cycles of one core.
//!
//! A rate that the machine lacks is taken to be as on common cores, and counted in
//! [`Rates::assumed`], which widens the interval.

use std::cell::Cell;

use rhocast_algebra::DType;
use rhocast_codegen::Target;
use rhocast_machine::{CacheKey, Field, Key, Machine, Shape};

use crate::limits::Limit;
use crate::traffic::Level;

/// The instructions for each line in the probe behind `memory.core_sparse`.
const PROBED_INSTRUCTIONS: f64 = 64.0;
const USUAL_OVERLAP: f64 = 0.75;
const USUAL_LATENCY_S: f64 = 1e-7;

/// Cycles of a port for one instruction, and latencies.
#[derive(Clone, Debug)]
pub(crate) struct Core {
    /// What instructions are selected for.
    pub target: Target,
    pub vector_bytes: i64,
    pub line: i64,
    /// The bytes of a vector that a load takes at once.
    pub piece: i64,
    /// Instructions that may wait for their operands.
    pub window: f64,
    /// Instructions of any kind in flight.
    pub reorder: f64,
    /// How far loads and stores overlap, as in [`together`].
    pub load_store: f64,
    /// The same of the busiest port's work and the waiting along chains.
    pub chains: f64,
    /// The fraction of a less busy resource's work that the busiest one hides.
    pub overlap: f64,
    pub issue: f64,
    pub branch: f64,
    /// Slots of issue that the end of a loop leaves empty.
    pub loop_slots: f64,
    /// The fraction of its last cycle that an iteration leaves empty as well.
    pub loop_rounding: f64,
    pub mispredict: f64,
    pub integer: f64,
    pub fma: Port,
    pub add: Port,
    pub vector_op: Port,
    pub shuffle: Port,
    pub permute: Port,
    pub divide: Port,
    pub root: Port,
    pub load: Memop,
    pub store: Memop,
    /// What a store that spans two lines holds all else up by on average, since some span two pages.
    pub paged: f64,
    pub fma_latency: f64,
    pub add_latency: f64,
    pub max_latency: f64,
    pub permute_latency: f64,
    pub divide_latency: f64,
    pub load_latency: f64,
    pub forward_latency: f64,
    pub declared: Declared,
}

/// The arithmetic whose own rate a person gave. That rate goes before a stated peak.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Declared {
    pub adds: bool,
    pub scalar_adds: bool,
    pub scalar_fmas: bool,
}

/// Cycles of a port for an instruction on a whole vector, and on one element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Port {
    pub whole: f64,
    pub scalar: f64,
}

impl Port {
    /// For this fraction of a vector. A unit that is narrower than a vector takes it in pieces.
    pub fn cycles(self, width: f64) -> f64 {
        (self.whole * width).max(self.scalar.min(self.whole))
    }
}

/// Cycles of a port for a load or a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memop {
    pub plain: Port,
    pub split: f64,
    pub masked: f64,
}

/// Cycles for one core to load one line from a cache beyond L1, or from memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryLevel {
    /// In a single stream.
    pub single: f64,
    /// In one of four streams.
    pub streamed: f64,
    /// In one of sixteen.
    pub many: f64,
    /// Apart from its neighbours.
    pub strided: f64,
    /// The same, for each instruction between two such lines that fills the core's window.
    pub sparse: f64,
    /// For a store that spans it and its neighbour, if neither was prefetched.
    pub split: f64,
    /// With software prefetch.
    pub prefetched: f64,
    /// In the same set of L1 as the lines before it.
    pub conflicting: f64,
    /// How far this overlaps with computing, as in [`together`].
    pub overlap: f64,
    /// What it takes from the ports of L1.
    pub fill: f64,
    /// What writing it back adds, in a stream and apart.
    pub dirty: (f64, f64),
    /// For a line read, and added for a line written back, when every core is at it.
    pub all_cores: (f64, f64),
}

pub(crate) struct Rates {
    pub shape: Shape,
    /// Cycles in a second.
    pub clock: f64,
    /// The fraction by which that rises in a call with no arithmetic on vectors.
    pub boost: f64,
    pub core: Core,
    /// The elements of a vector.
    pub lanes: f64,
    /// The ceilings that the machine states, which are in a second.
    pub limits: Vec<Limit>,
    pub levels: Vec<Level>,
    /// L2 first and memory last: entry n serves the misses of cache n.
    pub memory_levels: Vec<MemoryLevel>,
    /// Cycles for a line that is stored non-temporally, by one core and when every core does.
    pub nontemporal: (f64, f64),
    /// How many times slower a core computes when all cores do.
    pub all_core_slowdown: f64,
    /// Cycles until the first lines of new runs have come from memory.
    pub restart: f64,
    /// Cycles for a line that is prefetched from memory in a short run.
    pub in_runs: f64,
    /// How far reading L2 and writing back to it overlap.
    pub write_overlap: Option<f64>,
    /// Cycles to have a line that another core wrote.
    pub exchange: f64,
    /// How far reads and non-temporal stores overlap.
    pub nontemporal_overlap: f64,
    /// Lines in up to this many sets of L1 come as slowly as those in one.
    pub conflict_sets: f64,
    /// The pages that the TLB holds, and the cycles of a miss.
    pub tlb: (f64, f64),
    /// How far prefetching from memory and computing overlap.
    pub prefetch_overlap: f64,
    /// The fraction of the time in which a core is shared, and its quiet interval in cycles.
    pub sharing: (f64, f64),
    /// The dispersion of the clock.
    pub drift: f64,
    /// The fraction by which that slows loads.
    pub contention: f64,
    pub fork: f64,
    pub noise: f64,
    /// The fraction of the rates that the machine did not give.
    pub assumed: f64,
}

/// Reads fields, and counts those that are missing.
struct Reader<'a> {
    machine: &'a Machine,
    asked: Cell<u32>,
    missing: Cell<u32>,
}

impl Reader<'_> {
    fn or(&self, key: Key, usual: f64) -> f64 {
        let number = self.machine.number(key);
        self.asked.set(self.asked.get() + 1);
        self.missing.set(self.missing.get() + u32::from(number.is_none()));
        number.unwrap_or(usual)
    }

    fn each(&self, key: Key, usual_per_cycle: f64) -> f64 {
        self.or(key, usual_per_cycle).recip()
    }
}

impl Rates {
    pub fn new(machine: &Machine, compute: DType) -> Rates {
        let read = Reader { machine, asked: Cell::new(0), missing: Cell::new(0) };
        let (shape, clock) = (machine.shape(), read.or(Key::Clock, 1.0));
        let cores = shape.cores as f64;
        let (all, one) = match compute {
            DType::F64 => (Key::PeakF64, Key::CorePeakF64),
            _ => (Key::PeakF32, Key::CorePeakF32),
        };
        let fma_flops = 2.0 * (shape.vector_bytes / compute.bytes()) as f64;
        let share = machine.number(all).map(|peak| peak / cores);
        let peak = read.or(one, share.unwrap_or(fma_flops * shape.fma_ports as f64 * clock));
        let per_line = |bandwidth: f64| shape.caches[0].line as f64 * clock / bandwidth;
        let caches = (1..shape.caches.len()).map(|level| cache(&read, &shape, level, clock));
        let memory = memory(&read, &shape, clock);
        let memory_levels: Vec<_> = caches.chain([memory]).collect();
        let all_nontemporal = read.or(Key::Nontemporal, read.or(Key::Bandwidth, 1.0));
        let nontemporal = per_line(read.or(Key::CoreNontemporal, all_nontemporal));
        let copy = machine.number(Key::CoreNontemporalCopy).map(|both| 2.0 * per_line(both));
        let second = machine.number(Key::Cache(1, CacheKey::Latency));
        Rates {
            nontemporal_overlap: copy.map_or(0.0, |both| hidden(nontemporal, memory.single, both)),
            // A set waits for one line at a time.
            conflict_sets: second
                .map_or(1.0, |cycles| (cycles / memory_levels[0].conflicting).max(1.0)),
            tlb: machine
                .number(Key::TlbPages)
                .zip(machine.number(Key::TlbMiss))
                .unwrap_or((f64::INFINITY, 0.0)),
            core: core(&read, &shape, compute, fma_flops * clock / peak),
            lanes: fma_flops / 2.0,
            limits: Limit::all(machine, compute),
            levels: (0..shape.caches.len()).map(|at| Level::new(machine, &shape, at)).collect(),
            write_overlap: machine.number(Key::Cache(1, CacheKey::CoreCopy)).map(|both| {
                let MemoryLevel { single, dirty, .. } = memory_levels[0];
                hidden(2.0 * single, single + dirty.0, 2.0 * per_line(both))
            }),
            memory_levels,
            restart: machine.number(Key::Latency).unwrap_or(USUAL_LATENCY_S) * clock,
            in_runs: machine.number(Key::RunsBandwidth).map_or(memory.strided, per_line),
            exchange: machine.number(Key::Exchange).map_or(0.0, per_line),
            contention: machine.number(Key::Contention).unwrap_or(0.0),
            nontemporal: (nontemporal, cores * per_line(all_nontemporal)),
            all_core_slowdown: share.map_or(1.0, |share| (peak / share).max(1.0)),
            prefetch_overlap: machine.number(Key::PrefetchedOverlap).unwrap_or(memory.overlap),
            sharing: (
                machine.number(Key::Sharing).unwrap_or(0.0),
                machine.number(Key::QuietInterval).map_or(f64::INFINITY, |seconds| seconds * clock),
            ),
            boost: machine.number(Key::Boost).unwrap_or(0.0),
            drift: machine.number(Key::Drift).unwrap_or(0.0),
            fork: machine.number(Key::Fork).unwrap_or(1e-6) * clock,
            noise: machine.number(Key::Noise).unwrap_or(0.05),
            assumed: f64::from(read.missing.get()) / f64::from(read.asked.get()),
            clock,
            shape,
        }
    }

    /// How far `workers` are from one core towards all of them: from 0 to 1.
    pub fn occupancy(&self, workers: i64) -> f64 {
        (workers.min(self.shape.cores) - 1) as f64 / (self.shape.cores - 1).max(1) as f64
    }
}

fn core(read: &Reader, shape: &Shape, compute: DType, fma: f64) -> Core {
    let (ports, latency) = (shape.fma_ports as f64, shape.fma_latency as f64);
    let [divides, scalar_divides, roots, scalar_roots] = match compute {
        DType::F64 => [Key::DividesF64, Key::ScalarDividesF64, Key::RootsF64, Key::ScalarRootsF64],
        _ => [Key::DividesF32, Key::ScalarDividesF32, Key::RootsF32, Key::ScalarRootsF32],
    };
    let port = |whole: f64, scalar: Key| Port { whole, scalar: read.each(scalar, whole.recip()) };
    let memop = |[plain, scalar, split, masked]: [Key; 4], usual: f64| {
        let plain = read.or(plain, usual);
        let [split, masked] = [split, masked].map(|key| read.each(key, plain / 2.0));
        Memop { plain: port(plain.recip(), scalar), split, masked }
    };
    let load = memop([Key::Loads, Key::ScalarLoads, Key::SplitLoads, Key::MaskedLoads], 2.0);
    let store = memop([Key::Stores, Key::ScalarStores, Key::SplitStores, Key::MaskedStores], 1.0);
    let lines_in_page = (shape.page_bytes / shape.caches[0].line).max(1) as f64;
    let paged = read.machine.number(Key::PageStores).map_or(0.0, |rate| rate.recip() - store.split);
    let load_store = read.or(Key::LoadStoreOverlap, 1.0);
    let pieces = (load.plain.whole / load.plain.scalar + 0.25).floor().max(1.0);
    // A machine that was given more FMA ports has at least that many vector ports.
    let vector_op = port(read.each(Key::VectorOps, ports + 1.0).min(fma), Key::ScalarOps);
    let alike = |whole: f64| Port { whole, scalar: whole * vector_op.scalar / vector_op.whole };
    let [adds, scalar_adds, scalar_fmas] = [Key::Adds, Key::ScalarAdds, Key::ScalarFmas]
        .map(|key| read.machine.get(key).is_some_and(Field::was_set));
    Core {
        declared: Declared { adds, scalar_adds, scalar_fmas },
        target: Target::of_machine(read.machine.isa(), shape.vector_bytes, shape.registers),
        vector_bytes: shape.vector_bytes,
        line: shape.caches[0].line,
        piece: (shape.vector_bytes / pieces as i64).max(1),
        window: read.or(Key::Window, 64.0),
        overlap: read.or(Key::Cache(0, CacheKey::Overlap), USUAL_OVERLAP),
        reorder: read.or(Key::Reorder, 256.0),
        load_store,
        chains: read.machine.number(Key::ChainOverlap).unwrap_or(load_store),
        issue: read.each(Key::Issue, 2.0 * ports + 1.0),
        branch: read.each(Key::Branches, 1.0),
        loop_slots: read.or(Key::LoopSlots, 0.0),
        loop_rounding: read.machine.number(Key::LoopRounding).unwrap_or(0.0),
        integer: read.each(Key::IntegerOps, 4.0),
        mispredict: read.or(Key::Mispredict, 16.0),
        fma: port(fma, Key::ScalarFmas),
        add: port(read.each(Key::Adds, ports), Key::ScalarAdds),
        vector_op,
        shuffle: alike(read.each(Key::Shuffles, 1.0)),
        permute: alike(read.each(Key::Permutes, 1.0)),
        divide: port(read.each(divides, 0.2), scalar_divides),
        root: port(read.each(roots, 0.15), scalar_roots),
        load,
        store,
        paged: paged.max(0.0) / lines_in_page,
        forward_latency: read.or(Key::ForwardLatency, 10.0),
        max_latency: read.or(Key::MaxLatency, latency),
        permute_latency: read.or(Key::PermuteLatency, 3.0),
        fma_latency: latency,
        add_latency: read.or(Key::AddLatency, latency),
        divide_latency: read.or(Key::DivideLatency, 3.0 * latency),
        load_latency: read.or(Key::Cache(0, CacheKey::Latency), 5.0),
    }
}

fn cache(read: &Reader, shape: &Shape, level: usize, clock: f64) -> MemoryLevel {
    let key = |key| Key::Cache(level, key);
    let cores = shape.cores as f64;
    // Commonly L2 gives half a line in a cycle, and each further level half of that.
    let usual = shape.caches[0].line as f64 * clock / (1 << level) as f64;
    let share = read.machine.number(key(CacheKey::Bandwidth)).map(|all| all / cores);
    let single = read.or(key(CacheKey::CoreBandwidth), share.unwrap_or(usual));
    let per_line = |bandwidth: f64| shape.caches[0].line as f64 * clock / bandwidth;
    let dirty = per_line(read.or(key(CacheKey::CoreUpdate), single / 1.5)) - per_line(single);
    let strided = read.or(key(CacheKey::StridedBandwidth), single);
    let updated = read.or(key(CacheKey::StridedUpdate), strided);
    let given = |rate| read.machine.number(key(rate)).map_or(0.0, per_line);
    let slowdown = share.map_or(1.0, |share| (single / share).max(1.0));
    MemoryLevel {
        single: per_line(single),
        streamed: per_line(read.or(key(CacheKey::StreamsBandwidth), single)),
        many: per_line(read.or(key(CacheKey::StreamsBandwidth), single)),
        strided: per_line(strided),
        sparse: given(CacheKey::SparseBandwidth) / PROBED_INSTRUCTIONS,
        split: 2.0 * given(CacheKey::SplitBandwidth),
        prefetched: given(CacheKey::Prefetched).max(per_line(single)),
        conflicting: per_line(read.or(key(CacheKey::ConflictBandwidth), single)),
        overlap: read.or(key(CacheKey::Overlap), USUAL_OVERLAP),
        fill: read.or(key(CacheKey::Fill), 0.0),
        dirty: (dirty.max(0.0), (per_line(updated) - per_line(strided)).max(dirty).max(0.0)),
        all_cores: (per_line(single) * slowdown, dirty.max(0.0) * slowdown),
    }
}

fn memory(read: &Reader, shape: &Shape, clock: f64) -> MemoryLevel {
    let per_line = |bandwidth: f64| shape.caches[0].line as f64 * clock / bandwidth;
    let all = read.or(Key::Bandwidth, 1.0);
    let single = read.or(Key::CoreBandwidth, all);
    let strided = read.or(Key::StridedBandwidth, single / 2.0);
    let dirty = |update, read_only: f64| {
        (per_line(read.or(update, read_only / 2.0)) - per_line(read_only)).max(0.0)
    };
    let given = |key| read.machine.number(key).map_or(0.0, per_line);
    let cores = shape.cores as f64;
    MemoryLevel {
        single: per_line(single),
        streamed: per_line(read.or(Key::StreamsBandwidth, single)),
        many: per_line(read.or(Key::ManyBandwidth, read.or(Key::StreamsBandwidth, single))),
        strided: per_line(strided),
        sparse: given(Key::SparseBandwidth) / PROBED_INSTRUCTIONS,
        split: 2.0 * given(Key::SplitBandwidth),
        prefetched: per_line(read.machine.number(Key::PrefetchedBandwidth).unwrap_or(single)),
        conflicting: per_line(read.or(Key::ConflictBandwidth, single / 2.0)),
        overlap: read.or(Key::Overlap, USUAL_OVERLAP),
        fill: read
            .machine
            .number(Key::Cache(shape.caches.len() - 1, CacheKey::Fill))
            .unwrap_or(0.0),
        dirty: (dirty(Key::CoreUpdate, single), dirty(Key::StridedUpdate, strided)),
        all_cores: (cores * per_line(all), cores * dirty(Key::Update, all)),
    }
}

/// The overlap at which two activities take the time `both` side by side.
pub(crate) fn hidden(a: f64, b: f64, both: f64) -> f64 {
    let (long, short) = (a.max(b), a.min(b));
    (1.0 - (both - long) * long / (short * short)).clamp(0.0, 1.0)
}

/// The time of computing while reading caches. Lines that have time to spare arrive before their use,
/// so caches that are quicker than the core add only (1 − overlap) · caches⁴/core³. Otherwise it is
/// [`together`].
pub(crate) fn with_caches(core: f64, caches: f64, overlap: f64) -> f64 {
    let spare = if caches < core { (caches / core).powi(2) } else { 1.0 };
    together(core, caches, 1.0 - (1.0 - overlap) * spare)
}

/// The same for computing and reading memory. Instructions that wait for a line keep the core from
/// asking for the next, so what is not hidden of the shorter computing counts in full.
pub(crate) fn with_memory(core: f64, memory: f64, overlap: f64) -> f64 {
    if core < memory { memory + (1.0 - overlap) * core } else { together(core, memory, overlap) }
}

/// The time of two concurrent activities: a ⊕ b = a + (1 − overlap) · b²/a, for a ≥ b. If they are
/// equal, the fraction `overlap` of the second is hidden. A much shorter one fits into the gaps of the
/// other.
pub(crate) fn together(a: f64, b: f64, overlap: f64) -> f64 {
    let (long, short) = (a.max(b), a.min(b));
    if short > 0.0 { long + (1.0 - overlap) * short * (short / long) } else { long }
}
