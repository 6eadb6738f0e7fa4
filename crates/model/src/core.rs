//! A machine's fields as the ports and the latency of each instruction.

use rhocast_algebra::DType;
use rhocast_codegen::{Target, Unit};
use rhocast_machine::{CacheKey, Field, Key, PortKind, PortSets, Shape};

use crate::Bound;
use crate::rates::Fields;

/// Where the ports of each group start among the bits of a set. The vector ports come first.
const DIVIDER: u32 = PortSets::MOST_PORTS;
const LOADS: u32 = DIVIDER + 1;
const STORES: u32 = LOADS + 4;
const INTEGERS: u32 = STORES + 4;
pub(crate) const PORTS: usize = INTEGERS as usize + 8;

/// What a load into a vector register takes beyond one of an integer, on the cores of Intel and AMD.
const FLOAT_LOAD_CYCLES: f64 = 3.0;
/// How many times as many instructions they fetch in a cycle as they issue. A taken branch ends that cycle's.
const FETCHED_FOR_ISSUED: f64 = 4.0 / 3.0;
/// The most that a fixed shuffle across 32 bytes takes on them.
const NARROW_PERMUTE_CYCLES: f64 = 3.0;

/// What an instruction takes: one of some ports for so many cycles, and the cycles until its result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Class {
    pub ports: u32,
    pub cycles: f64,
    pub latency: f64,
}

impl Class {
    /// Whether it waits in the scheduler of the ports that compute with floats.
    pub fn is_vector(&self) -> bool {
        self.ports & set(0, LOADS) != 0
    }
}

/// One kind of instruction, with the cycles from one to the next on whole vectors and on elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    ports: u32,
    pub whole: f64,
    scalar: f64,
    latency: f64,
}

impl Kind {
    /// For this fraction of a vector. A unit that is narrower than a vector takes it in pieces.
    fn interval(self, width: f64) -> f64 {
        (self.whole * width).max(self.scalar.min(self.whole))
    }

    fn every(self, interval: f64) -> Class {
        let Kind { ports, latency, .. } = self;
        Class { ports, cycles: interval * f64::from(ports.count_ones()), latency }
    }
}

/// A load or a store, and the cycles from one to the next if they span two lines or have a mask.
#[derive(Clone, Copy, Debug)]
struct Memop {
    plain: Kind,
    split: f64,
    masked: f64,
}

/// The arithmetic whose own rate a person gave. That rate goes before a stated peak.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Declared {
    pub adds: bool,
    pub scalar_adds: bool,
    pub scalar_fmas: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Core {
    /// What instructions are selected for.
    pub target: Target,
    pub vector_bytes: i64,
    pub line: i64,
    /// The bytes of a vector that a load takes at once.
    pub piece: i64,
    /// Instructions on floats that may wait for their operands, and instructions of any kind in flight.
    pub window: usize,
    pub reorder: usize,
    /// Stores in flight.
    pub store_queue: usize,
    /// The cycles from the last FMA before a burst of stores to the first after it.
    pub store_stall: f64,
    /// Cycles of the front end: for an instruction, for a taken branch, and for one that was not foreseen.
    pub issue: f64,
    branch: f64,
    pub mispredict: f64,
    /// Slots of issue that a taken branch leaves empty.
    loop_slots: f64,
    /// The iterations up to which the end of a loop is foreseen.
    pub history: f64,
    /// From a store's value to that of a load which reads it.
    pub forward_latency: f64,
    /// The cycles of the load ports that a cycle of storing vectors takes too.
    pub shared_by_stores: f64,
    /// What a store that spans two lines holds all else up by on average, since some span two pages.
    pub paged: f64,
    pub declared: Declared,
    pub fma: Kind,
    /// By [`PortKind`].
    vector: [Kind; 8],
    multiply_latency: f64,
    lookup: Kind,
    divide: Kind,
    root: Kind,
    integer: Kind,
    load: Memop,
    store: Memop,
}

/// So many ports from the `first` on.
fn set(first: u32, count: u32) -> u32 {
    ((1 << count) - 1) << first
}

/// The ports that it takes to start an instruction every so many cycles, up to the `most`.
fn count(interval: f64, most: u32) -> u32 {
    PortSets::to_start(interval.recip()).min(most)
}

impl Core {
    /// The ports that add or multiply, over those that multiply.
    pub fn with_adders(&self) -> f64 {
        let either = self.fma.ports | self.vector[PortKind::Add as usize].ports;
        f64::from(either.count_ones()) / f64::from(self.fma.ports.count_ones())
    }

    /// `fma` is the cycles from one FMA to the next.
    pub fn new(read: &Fields, shape: &Shape, compute: DType, fma: f64) -> Core {
        let [divides, scalar_divides, roots, scalar_roots] = match compute {
            DType::F64 => {
                [Key::DividesF64, Key::ScalarDividesF64, Key::RootsF64, Key::ScalarRootsF64]
            }
            _ => [Key::DividesF32, Key::ScalarDividesF32, Key::RootsF32, Key::ScalarRootsF32],
        };
        let divider = |whole: f64, scalar: Key, latency: f64| Kind {
            ports: set(DIVIDER, 1),
            whole,
            scalar: read.each(scalar, whole.recip()),
            latency,
        };
        let latency = read.or(Key::DivideLatency, 3.0 * shape.fma_latency as f64);
        let (divide, root) = (read.each(divides, 0.2), read.each(roots, 0.15));
        let memop = |[plain, scalar, split, masked]: [Key; 4], usual: f64, first, latency| {
            let whole = read.each(plain, usual);
            let scalar = read.each(scalar, whole.recip());
            let [split, masked] = [split, masked].map(|key| read.each(key, 0.5 / whole));
            let ports = set(first, count(whole.min(scalar), 4));
            Memop { plain: Kind { ports, whole, scalar, latency }, split, masked }
        };
        let first = read.or(Key::Cache(0, CacheKey::Latency), 5.0) + FLOAT_LOAD_CYCLES;
        let load = memop(
            [Key::Loads, Key::ScalarLoads, Key::SplitLoads, Key::MaskedLoads],
            2.0,
            LOADS,
            first,
        );
        let store = memop(
            [Key::Stores, Key::ScalarStores, Key::SplitStores, Key::MaskedStores],
            1.0,
            STORES,
            0.0,
        );
        let paged =
            read.machine.number(Key::PageStores).map_or(0.0, |rate| rate.recip() - store.split);
        let pieces = (load.plain.whole / load.plain.scalar + 0.25).floor().max(1.0);
        let (integer, vector) = (read.each(Key::IntegerOps, 4.0), vector_kinds(read, shape, fma));
        let [adds, scalar_adds, scalar_fmas] = [Key::Adds, Key::ScalarAdds, Key::ScalarFmas]
            .map(|key| read.machine.get(key).is_some_and(Field::was_set));
        let permute = vector[PortKind::Permute as usize];
        let lookup = read.machine.number(Key::Lookups).map_or(0.0, f64::recip).max(permute.whole);
        Core {
            target: Target::of_machine(read.machine.isa(), shape.vector_bytes, shape.registers),
            vector_bytes: shape.vector_bytes,
            line: shape.caches[0].line,
            piece: (shape.vector_bytes / pieces as i64).max(1),
            window: (read.or(Key::Window, 64.0).round() as usize).max(1),
            reorder: read.or(Key::Reorder, 256.0).round() as usize,
            store_queue: read.or(Key::StoreQueue, 64.0).round() as usize,
            store_stall: read.machine.number(Key::StoreStall).unwrap_or(0.0),
            issue: read.each(Key::Issue, 2.0 * shape.fma_ports as f64 + 1.0),
            branch: read.each(Key::Branches, 1.0),
            mispredict: read.or(Key::Mispredict, 16.0),
            loop_slots: read.or(Key::LoopSlots, 0.0),
            history: read.or(Key::History, 128.0),
            forward_latency: read.or(Key::ForwardLatency, 10.0),
            shared_by_stores: 1.0 - read.or(Key::LoadStoreOverlap, 1.0),
            paged: paged.max(0.0) / (shape.page_bytes / shape.caches[0].line).max(1) as f64,
            declared: Declared { adds, scalar_adds, scalar_fmas },
            fma: vector[PortKind::Fma as usize],
            vector,
            multiply_latency: read.or(Key::MultiplyLatency, shape.fma_latency as f64),
            lookup: Kind { whole: lookup, ..permute },
            divide: divider(divide, scalar_divides, latency),
            root: divider(root, scalar_roots, latency * root / divide),
            integer: Kind {
                ports: set(INTEGERS, count(integer, 8)),
                whole: integer,
                scalar: integer,
                latency: 1.0,
            },
            load,
            store,
        }
    }

    /// That of an instruction on this fraction of a vector, without its access to memory.
    pub fn class(&self, unit: Unit, width: f64) -> Class {
        let of = |kind: PortKind| self.vector[kind as usize];
        let kind = match unit {
            Unit::Rename | Unit::Load | Unit::Store | Unit::Prefetch | Unit::Call => {
                return Class::default();
            }
            Unit::Integer | Unit::Test => self.integer,
            Unit::Fma => self.fma,
            Unit::Multiply => Kind { latency: self.multiply_latency, ..self.fma },
            Unit::Add => of(PortKind::Add),
            Unit::Extreme => of(PortKind::Max),
            Unit::Compare => of(PortKind::Compare),
            Unit::Logic => of(PortKind::Logic),
            Unit::Shift => of(PortKind::Shift),
            Unit::Shuffle => of(PortKind::Shuffle),
            Unit::Permute if width * self.vector_bytes as f64 <= 32.0 => Kind {
                latency: of(PortKind::Permute).latency.min(NARROW_PERMUTE_CYCLES),
                ..of(PortKind::Permute)
            },
            Unit::Permute => of(PortKind::Permute),
            Unit::Lookup => self.lookup,
            Unit::Divide => self.divide,
            Unit::Root => self.root,
        };
        kind.every(kind.interval(width))
    }

    /// That of a load, which spans two lines in the fraction `split` of its executions.
    pub fn load(&self, width: f64, split: f64, masked: bool) -> Class {
        self.load.class(width, split, masked)
    }

    /// The same for a store. One that `adjoins` the last shares its way into the cache.
    pub fn store(&self, width: f64, split: f64, masked: bool, adjoins: bool) -> Class {
        if adjoins {
            self.store.class(width, 0.0, masked)
        } else {
            self.store.class(1.0, split, masked)
        }
    }

    /// The cycles that a taken branch adds to the fetching of so many instructions since the last.
    pub fn jump(&self, instructions: usize) -> f64 {
        let (count, width) = (instructions as f64, (FETCHED_FOR_ISSUED / self.issue).ceil());
        let fetching = self.branch + (count / width).ceil() - 1.0;
        (fetching - count * self.issue).max(self.loop_slots * self.issue)
    }

    /// So many cycles of all the load ports.
    pub fn loading(&self, cycles: f64) -> Class {
        self.load.plain.every(cycles)
    }

    /// What binds code that keeps these ports busy.
    pub fn bound(&self, ports: u32) -> Bound {
        let is_of = |kind: PortKind| ports == self.vector[kind as usize].ports;
        match ports.trailing_zeros() {
            INTEGERS.. => Bound::Issue,
            STORES.. => Bound::Stores,
            LOADS.. => Bound::Loads,
            DIVIDER.. => Bound::Divider,
            _ if is_of(PortKind::Fma) => Bound::Fma,
            _ if is_of(PortKind::Add) || is_of(PortKind::Logic) => Bound::Arithmetic,
            _ if is_of(PortKind::Shuffle) || is_of(PortKind::Permute) => Bound::Shuffles,
            _ => Bound::Arithmetic,
        }
    }
}

impl Memop {
    fn class(self, width: f64, split: f64, masked: bool) -> Class {
        let whole = if masked { self.masked } else { self.plain.interval(width) };
        self.plain.every(whole + split * (self.split - self.plain.whole).max(0.0))
    }
}

/// Where a machine does not give the sets of ports, FMAs take the first ones and the other kinds the last.
fn vector_kinds(read: &Fields, shape: &Shape, fma: f64) -> [Kind; 8] {
    let (ports, latency) = (shape.fma_ports as f64, shape.fma_latency as f64);
    // A machine that was given more FMA ports has at least that many vector ports.
    let logic = read.each(Key::VectorOps, ports + 1.0).min(fma);
    let narrow = read.each(Key::ScalarOps, logic.recip()) / logic;
    let (add, add_latency) = (read.each(Key::Adds, ports), read.or(Key::AddLatency, latency));
    let (scalar_add, quick) =
        (read.each(Key::ScalarAdds, add.recip()), read.or(Key::LogicLatency, 1.0));
    let (known, all) = (read.machine.port_sets(), count(logic, DIVIDER));
    let kind = |kind: PortKind, whole: f64, scalar: Option<f64>, latency: f64| {
        let own = count(whole, all);
        let ports = match known.0[kind as usize] {
            0 => set(if kind == PortKind::Fma { 0 } else { all - own }, own),
            ports => ports.into(),
        };
        Kind { ports, whole, scalar: scalar.unwrap_or(whole * narrow), latency }
    };
    // A kind with no rate of its own is as quick on each of its ports as logic is.
    let unrated = |kind: PortKind| match known.0[kind as usize].count_ones() {
        0 => add,
        own => logic * f64::from(all) / f64::from(own),
    };
    [
        kind(PortKind::Logic, logic, None, quick),
        kind(PortKind::Fma, fma, Some(read.each(Key::ScalarFmas, fma.recip())), latency),
        kind(PortKind::Add, add, Some(scalar_add), add_latency),
        kind(
            PortKind::Max,
            unrated(PortKind::Max).max(add),
            Some(scalar_add),
            read.or(Key::MaxLatency, latency),
        ),
        kind(
            PortKind::Compare,
            unrated(PortKind::Compare),
            None,
            read.or(Key::CompareLatency, latency),
        ),
        kind(PortKind::Shift, unrated(PortKind::Shift), None, quick),
        kind(PortKind::Shuffle, read.each(Key::Shuffles, 1.0), None, quick),
        kind(
            PortKind::Permute,
            read.each(Key::Permutes, 1.0),
            None,
            read.or(Key::PermuteLatency, 3.0),
        ),
    ]
}
