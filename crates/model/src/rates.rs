//! A machine's fields as the costs that the model adds up, all in cycles of one core.
//!
//! A rate that the machine lacks is taken to be as on common cores, and counted in
//! [`Rates::assumed`], which widens the interval.

use std::cell::Cell;

use rhocast_algebra::DType;
use rhocast_machine::{CacheKey, Key, Machine, Shape};

use crate::core::Core;
use crate::limits::Limit;
use crate::traffic::Level;

/// The instructions for each line in the probe behind `memory.core_sparse`.
const PROBED_INSTRUCTIONS: f64 = 64.0;
/// The seconds of a load from memory on common machines.
const USUAL_LATENCY_S: f64 = 1e-7;

/// Cycles for one core to have one line from a cache beyond L1, or from memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryLevel {
    /// In a single stream, in one of four, and in one of sixteen.
    pub streams: [f64; 3],
    /// Apart from its neighbours.
    pub strided: f64,
    /// In the same set of L1 as the lines before it: to read it, and to write it back as well.
    pub conflicting: [f64; 2],
    /// What writing it back adds.
    pub dirty: f64,
    /// What it takes from the load ports.
    pub fill: f64,
    /// What a load waits for it beyond a hit in L1, if nothing foresaw it.
    pub latency: f64,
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
    /// Those by which it holds up the lines that one core reads meanwhile.
    pub nontemporal_amid: f64,
    /// How many times slower a core computes when all cores do.
    pub all_core_slowdown: f64,
    /// Cycles that a loop loses until the prefetchers have picked up its streams from memory.
    pub startup: f64,
    /// Cycles to have a line that another core wrote.
    pub exchange: f64,
    /// The pages that the TLB holds, and those from which every one misses.
    pub tlb: (f64, f64),
    pub tlb_miss: f64,
    /// The fraction of the computing during which the prefetchers go on reading memory.
    pub overlap: f64,
    /// The fraction of the time in which a core is shared, and its quiet interval in cycles.
    pub sharing: (f64, f64),
    /// The dispersion of the clock.
    pub drift: f64,
    /// The fraction by which loads slow down while a core is shared.
    pub contention: f64,
    pub fork: f64,
    pub noise: f64,
    /// The fraction of the rates that the machine did not give.
    pub assumed: f64,
}

/// Reads fields, and counts those that are missing.
pub(crate) struct Fields<'a> {
    pub machine: &'a Machine,
    asked: Cell<u32>,
    missing: Cell<u32>,
}

impl Fields<'_> {
    pub fn or(&self, key: Key, usual: f64) -> f64 {
        let number = self.machine.number(key);
        self.asked.set(self.asked.get() + 1);
        self.missing.set(self.missing.get() + u32::from(number.is_none()));
        number.unwrap_or(usual)
    }

    pub fn each(&self, key: Key, usual_per_cycle: f64) -> f64 {
        self.or(key, usual_per_cycle).recip()
    }
}

impl Rates {
    pub fn new(machine: &Machine, compute: DType) -> Rates {
        let read = Fields { machine, asked: Cell::new(0), missing: Cell::new(0) };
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
        let core = Core::new(&read, &shape, compute, fma_flops * clock / peak);
        let memory_levels: Vec<_> = caches.chain([memory(&read, &shape, &core, clock)]).collect();
        let all_nontemporal = read.or(Key::Nontemporal, read.or(Key::Bandwidth, 1.0));
        let nontemporal = per_line(read.or(Key::CoreNontemporal, all_nontemporal));
        let pages = machine.number(Key::TlbPages).unwrap_or(f64::INFINITY);
        let reading = memory_levels[memory_levels.len() - 1].streams[0];
        let amid = machine.number(Key::NontemporalCopy).map(|both| 2.0 * per_line(both) - reading);
        Rates {
            nontemporal_amid: amid.unwrap_or(nontemporal).max(0.0).min(nontemporal),
            tlb: (pages, pages * machine.number(Key::TlbOverflows).unwrap_or(f64::INFINITY)),
            tlb_miss: machine.number(Key::TlbMiss).unwrap_or(0.0),
            core,
            lanes: fma_flops / 2.0,
            limits: Limit::all(machine, compute),
            levels: (0..shape.caches.len()).map(|at| Level::new(machine, &shape, at)).collect(),
            memory_levels,
            startup: read.or(Key::Startup, 0.0) * clock,
            exchange: machine.number(Key::Exchange).map_or(0.0, per_line),
            contention: machine.number(Key::Contention).unwrap_or(0.0),
            nontemporal: (nontemporal, cores * per_line(all_nontemporal)),
            all_core_slowdown: share.map_or(1.0, |share| (peak / share).max(1.0)),
            overlap: read.or(Key::Overlap, 0.75),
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

fn cache(read: &Fields, shape: &Shape, level: usize, clock: f64) -> MemoryLevel {
    let key = |key| Key::Cache(level, key);
    let per_line = |bandwidth: f64| shape.caches[0].line as f64 * clock / bandwidth;
    let cycles = |rate, usual: f64| per_line(read.or(key(rate), per_line(usual)));
    // Commonly L2 gives half a line in a cycle, and each further level half of that.
    let share =
        read.machine.number(key(CacheKey::Bandwidth)).map(|all| per_line(all / shape.cores as f64));
    let single = cycles(CacheKey::CoreBandwidth, share.unwrap_or(f64::from(1 << level)));
    let (streamed, conflicting) =
        (cycles(CacheKey::StreamsBandwidth, single), cycles(CacheKey::ConflictBandwidth, single));
    let dirty = (cycles(CacheKey::CoreUpdate, 1.5 * single) - single).max(0.0);
    let slowdown = share.map_or(1.0, |share| (share / single).max(1.0));
    let latency =
        |level: usize| read.or(Key::Cache(level, CacheKey::Latency), 5.0 * 3f64.powi(level as i32));
    MemoryLevel {
        streams: [single, streamed, streamed],
        strided: cycles(CacheKey::StridedBandwidth, single),
        conflicting: [conflicting, cycles(CacheKey::ConflictStores, 2.0 * conflicting)],
        dirty,
        fill: read.or(key(CacheKey::Fill), 0.0),
        latency: (latency(level) - latency(0)).max(0.0),
        all_cores: (single * slowdown, dirty * slowdown),
    }
}

fn memory(read: &Fields, shape: &Shape, core: &Core, clock: f64) -> MemoryLevel {
    let per_line = |bandwidth: f64| shape.caches[0].line as f64 * clock / bandwidth;
    let cycles = |key, usual: f64| per_line(read.or(key, per_line(usual)));
    let all = per_line(read.or(Key::Bandwidth, 1.0));
    let single = cycles(Key::CoreBandwidth, all);
    let streamed = cycles(Key::StreamsBandwidth, single);
    let dirty = |update, read_only: f64| (cycles(update, 2.0 * read_only) - read_only).max(0.0);
    let (cores, conflicting) = (shape.cores as f64, cycles(Key::ConflictBandwidth, 2.0 * single));
    // The reorder buffer holds so many of the probe's loads, which all wait at once.
    let in_flight = (core.reorder as f64 / PROBED_INSTRUCTIONS).max(1.0);
    let latency = read.machine.number(Key::Latency).unwrap_or(USUAL_LATENCY_S) * clock;
    let last = Key::Cache(shape.caches.len() - 1, CacheKey::Fill);
    MemoryLevel {
        streams: [single, streamed, cycles(Key::ManyBandwidth, streamed)],
        strided: cycles(Key::StridedBandwidth, 2.0 * single),
        conflicting: [conflicting, conflicting + dirty(Key::CoreUpdate, single)],
        dirty: dirty(Key::CoreUpdate, single),
        fill: read.machine.number(last).unwrap_or(0.0),
        latency: in_flight * cycles(Key::SparseBandwidth, latency.max(1.0) / in_flight),
        all_cores: (cores * all, cores * dirty(Key::Update, all)),
    }
}
