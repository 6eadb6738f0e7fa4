//! From samples to fields. This also says which tests there are: those that it asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use rhocast_machine::{Cache, CacheKey, Field, Key, Source};

use super::bench::{Cores, Test};
use super::edge::{CONTRAST, Edge, Point};
use super::geometry::Latencies;
use super::loops::{
    FILLED_CHAIN, FILLERS, LINE_BYTES, Op, PAGES_APART, PLAIN_LOOP, Pass, SHORT_CHAIN, SHORT_LOOPS,
    WINDOW_CHAIN,
};
use crate::consistency::least_bandwidth;
use crate::timing::{dispersion, quantile};

const CYCLE: Test = Test::Op(Op::Cycle, Cores::One);

/// Loops whose operations in a cycle are a field.
const THROUGHPUTS: [(Key, Op); 25] = [
    (Key::IntegerOps, Op::Integer),
    (Key::Branches, Op::Branch),
    (Key::ScalarOps, Op::ScalarMixed),
    (Key::ScalarFmas, Op::ScalarFma),
    (Key::ScalarAdds, Op::ScalarAdd),
    (Key::ScalarDividesF32, Op::ScalarDivideF32),
    (Key::ScalarDividesF64, Op::ScalarDivideF64),
    (Key::ScalarRootsF32, Op::ScalarRootF32),
    (Key::ScalarRootsF64, Op::ScalarRootF64),
    (Key::ScalarLoads, Op::ScalarLoad),
    (Key::ScalarStores, Op::ScalarStore),
    (Key::Adds, Op::Add),
    (Key::Shuffles, Op::Shuffle),
    (Key::Permutes, Op::Permute),
    (Key::DividesF32, Op::DivideF32),
    (Key::DividesF64, Op::DivideF64),
    (Key::RootsF32, Op::RootF32),
    (Key::RootsF64, Op::RootF64),
    (Key::Loads, Op::Load),
    (Key::SplitLoads, Op::SplitLoad),
    (Key::MaskedLoads, Op::MaskedLoad),
    (Key::Stores, Op::Store),
    (Key::SplitStores, Op::SplitStore),
    (Key::PageStores, Op::PageStore),
    (Key::MaskedStores, Op::MaskedStore),
];

/// Loops whose cycles for an operation are a field.
const LATENCIES: [(Key, Op); 5] = [
    (Key::MaxLatency, Op::MaxChain),
    (Key::PermuteLatency, Op::PermuteChain),
    (Key::AddLatency, Op::AddChain),
    (Key::DivideLatency, Op::DivideChain),
    (Key::ForwardLatency, Op::ForwardChain),
];

const CACHE_PASSES: [(CacheKey, Pass, Cores); 11] = [
    (CacheKey::CoreCopy, Pass::Copy, Cores::One),
    (CacheKey::SplitBandwidth, Pass::SplitStores, Cores::One),
    (CacheKey::SparseBandwidth, Pass::Sparse, Cores::One),
    (CacheKey::Prefetched, Pass::Prefetched, Cores::One),
    (CacheKey::StridedUpdate, Pass::StridedUpdate, Cores::One),
    (CacheKey::CoreBandwidth, Pass::Read, Cores::One),
    (CacheKey::StreamsBandwidth, Pass::Streams, Cores::One),
    (CacheKey::StridedBandwidth, Pass::Strided, Cores::One),
    (CacheKey::ConflictBandwidth, Pass::Conflicting, Cores::One),
    (CacheKey::CoreUpdate, Pass::Update, Cores::One),
    (CacheKey::Bandwidth, Pass::Read, Cores::All),
];

const MEMORY_PASSES: [(Key, Pass, Cores); 17] = [
    (Key::SplitBandwidth, Pass::SplitStores, Cores::One),
    (Key::PrefetchedBandwidth, Pass::Prefetched, Cores::One),
    (Key::SparseBandwidth, Pass::Sparse, Cores::One),
    (Key::ManyBandwidth, Pass::Many, Cores::One),
    (Key::ConflictBandwidth, Pass::Conflicting, Cores::One),
    (Key::RunsBandwidth, Pass::Runs, Cores::One),
    (Key::CoreBandwidth, Pass::Read, Cores::One),
    (Key::StreamsBandwidth, Pass::Streams, Cores::One),
    (Key::StridedBandwidth, Pass::Strided, Cores::One),
    (Key::Bandwidth, Pass::Streams, Cores::All),
    (Key::CoreUpdate, Pass::Update, Cores::One),
    (Key::StridedUpdate, Pass::StridedUpdate, Cores::One),
    (Key::Update, Pass::Update, Cores::All),
    (Key::Copy, Pass::Copy, Cores::All),
    (Key::CoreNontemporal, Pass::Nontemporal, Cores::One),
    (Key::CoreNontemporalCopy, Pass::NontemporalCopy, Cores::One),
    (Key::Nontemporal, Pass::Nontemporal, Cores::All),
];

/// The fraction of the samples that is taken to be undisturbed.
const QUIET: f64 = 0.25;
/// A sample this many times slower than the quick ones was preempted. A sibling thread can only halve a rate.
const PREEMPTED: f64 = 2.5;

/// Bytes in a second that the other cores of a busy host bring into a shared cache. A working set is
/// left alone for as long as they would take to fill it.
const USUAL_INTRUSION: f64 = 3e10;

/// Pages that no last TLB is too small for, and that none has room for.
const PAGES: (usize, usize) = (512, 16384);

/// Every sample of every test, in the order of the rounds.
pub(super) type Samples = BTreeMap<Test, Vec<f64>>;

/// What is known before any rate is.
pub(super) struct Layout {
    pub cores: usize,
    pub vector_bytes: u64,
    pub caches: Vec<Cache>,
    /// The largest working set that there is memory for.
    pub most_bytes: usize,
    pub page_bytes: usize,
    pub latencies: Latencies,
    /// The seconds of a cycle while those were taken.
    pub shortest_cycle_s: f64,
}

impl Layout {
    /// The tests of one round, in order.
    pub(super) fn tests(&self) -> Vec<Test> {
        Reader::read(self, None).asked
    }

    /// The tests from which these rates come.
    pub(super) fn tests_of(&self, keys: &[Key]) -> Vec<Test> {
        let reader = Reader::read(self, None);
        let behind = |test: &Test| keys.iter().any(|key| reader.behind.contains(&(*key, *test)));
        reader.asked.iter().copied().filter(|test| *test != CYCLE && behind(test)).collect()
    }

    /// The rates that the samples show.
    pub(super) fn fields(&self, samples: &Samples) -> Vec<(Key, Field)> {
        Reader::read(self, Some(samples)).fields
    }

    /// Whether a test stays in a core and its own caches, and so takes the same cycles at any clock.
    pub(super) fn follows_clock(&self, test: Test) -> bool {
        let own = self.caches.iter().take(2).map(|cache| cache.size as usize).max();
        match test {
            Test::Op(..) | Test::Fork(_) => true,
            Test::Cached(_, bytes, _) => own.is_some_and(|size| bytes <= size),
            _ => false,
        }
    }

    /// Bytes for each core that are well outside the level before, and well inside this one.
    pub(super) fn working_set(&self, level: usize, cores: Cores) -> usize {
        let cache = self.caches[level];
        let sharers = if cores == Cores::All { cache.shared_by.min(self.cores as i64) } else { 1 };
        let half = cache.size / sharers / 2;
        let bytes =
            level.checked_sub(1).map_or(half, |inner| half.min(4 * self.caches[inner].size));
        (bytes as usize).clamp(4096, self.most_bytes)
    }
}

struct Reader<'a> {
    layout: &'a Layout,
    samples: Option<&'a Samples>,
    asked: Vec<Test>,
    /// The tests that were read since the last field, and those that came before each field.
    latest: Vec<Test>,
    behind: Vec<(Key, Test)>,
    fields: Vec<(Key, Field)>,
}

impl<'a> Reader<'a> {
    fn read(layout: &'a Layout, samples: Option<&'a Samples>) -> Self {
        let (asked, latest, behind, fields) = Default::default();
        let mut reader = Reader { layout, samples, asked, latest, behind, fields };
        reader.core();
        reader.peaks();
        (0..layout.caches.len()).for_each(|level| reader.cache(level));
        reader.memory();
        reader.tlb();
        reader
    }

    fn samples(&mut self, test: Test) -> Option<&'a [f64]> {
        // One core is all of them.
        let test = match test {
            _ if self.layout.cores > 1 => test,
            Test::Op(op, _) => Test::Op(op, Cores::One),
            Test::Cached(kind, bytes, _) => Test::Cached(kind, bytes, Cores::One),
            Test::Uncached(kind, _) => Test::Uncached(kind, Cores::One),
            Test::Fork(_) | Test::Exchange(_) => return None,
            Test::Kept(..) | Test::Lost | Test::Apart(..) | Test::Latency | Test::Rested => test,
        };
        if !self.asked.contains(&test) {
            self.asked.push(test);
        }
        self.latest.push(test);
        self.samples?.get(&test).map(Vec::as_slice)
    }

    fn seconds(&mut self, test: Test) -> Option<f64> {
        self.samples(test).map(typical)
    }

    /// Units of work in a second, on all the cores that took part.
    fn rate(&mut self, test: Test) -> Option<f64> {
        let count = if test.cores() == Cores::All { self.layout.cores } else { 1 };
        Some(count as f64 / self.seconds(test)?)
    }

    /// The cycles that an operation usually takes.
    fn cycles(&mut self, op: Op) -> Option<f64> {
        let [cycle, own] = [CYCLE, Test::Op(op, Cores::One)].map(|test| self.seconds(test));
        Some(own? / cycle?)
    }

    /// Its cycles in the quietest moments: the core's own figure, whatever else runs on it.
    fn quiet_cycles(&mut self, op: Op) -> Option<f64> {
        let [cycle, own] = [CYCLE, Test::Op(op, Cores::One)].map(|test| self.samples(test));
        Some(quantile(own?, QUIET) / quantile(cycle?, 0.5))
    }

    fn put(&mut self, key: Key, number: Option<f64>) {
        self.behind.extend(self.latest.drain(..).map(|test| (key, test)));
        self.fields.extend(measured(key, number));
    }

    fn core(&mut self) {
        let clock = self.rate(CYCLE);
        self.put(Key::Clock, clock);
        let boost = self.seconds(Test::Rested).map(|cycle| cycle.recip() - 1.0);
        self.put(Key::Boost, boost);
        let [each, latency] = [Op::FmaF32, Op::FmaChain].map(|op| self.quiet_cycles(op));
        // Noise and throttling can hide part of a port, but never show one too many.
        self.put(Key::FmaPorts, each.map(|cycles| (1.0 / cycles - 0.25).ceil()));
        self.put(Key::FmaLatency, latency);
        let (short, each) = (self.cycles(Op::ShortLoops), self.cycles(Op::Issue));
        self.put(Key::LoopSlots, short.zip(each).map(|(a, b)| (a / b - SHORT_LOOPS) / 2.0));
        let rounding = self.cycles(Op::PlainLoop).zip(each).map(|(cycles, each)| {
            let (least, whole) = (PLAIN_LOOP * each, (PLAIN_LOOP / each.recip().round()).ceil());
            if whole > least { (cycles - least) / (whole - least) } else { 0.0 }
        });
        self.put(Key::LoopRounding, rounding);
        let random = self.cycles(Op::RandomBranch);
        self.put(Key::Mispredict, random.map(|cycles| 2.0 * cycles));
        for (key, op) in LATENCIES {
            let cycles = self.cycles(op);
            self.put(key, cycles);
        }
        for (key, op) in THROUGHPUTS {
            let cycles = self.cycles(op);
            self.put(key, cycles.map(f64::recip));
        }
        let mixes = [Op::Mixed, Op::Logic].map(|op| self.cycles(op));
        self.put(Key::VectorOps, mixes.into_iter().flatten().reduce(f64::min).map(f64::recip));
        // A long chain overlaps with the next only at its end: once the rest of it fits in the
        // scheduler, or, among fillers, in all that is in flight.
        for (key, op, length) in [
            (Key::Window, Op::LongChains, WINDOW_CHAIN),
            (Key::Reorder, Op::FilledChains, FILLED_CHAIN * (FILLERS + 1)),
        ] {
            let (alone, overlapped) = (self.cycles(Op::FmaChain), self.cycles(op));
            self.put(key, alone.zip(overlapped).map(|(a, b)| length as f64 * (1.0 - b / a)));
        }
        let overlap = self.chain_overlap();
        self.put(Key::ChainOverlap, overlap);
        let [both, load, store] = [Op::LoadStore, Op::Load, Op::Store].map(|op| self.cycles(op));
        let overlap = both.zip(load.zip(store)).map(|(both, (a, b))| hidden(2.0 * a, b, both));
        self.put(Key::LoadStoreOverlap, overlap);
    }

    /// An instruction waits for half of its chain on average, and the scheduler holds only so many.
    fn chain_overlap(&mut self) -> Option<f64> {
        let ops = [Op::ShortChains, Op::LongChains, Op::FmaChain, Op::FmaF32];
        let [both, long, latency, busy] = ops.map(|op| self.cycles(op));
        let window = WINDOW_CHAIN as f64 * (1.0 - long? / latency?);
        let waiting = latency? * (SHORT_CHAIN as f64 / 2.0 / window).min(1.0);
        Some(hidden(busy?, waiting, both?))
    }

    fn peaks(&mut self) {
        for (key, op, element, cores) in [
            (Key::CorePeakF32, Op::FmaF32, 4, Cores::One),
            (Key::CorePeakF64, Op::FmaF64, 8, Cores::One),
            (Key::PeakF32, Op::FmaF32, 4, Cores::All),
            (Key::PeakF64, Op::FmaF64, 8, Cores::All),
        ] {
            let flops = (2 * self.layout.vector_bytes / element) as f64;
            let fmas = self.rate(Test::Op(op, cores));
            self.put(key, fmas.map(|fmas| fmas * flops));
        }
        let tests = [Test::Op(Op::FmaF32, Cores::One), Test::Uncached(Pass::Read, Cores::One)];
        let dispersions = tests.map(|test| self.samples(test).map(dispersion));
        self.put(Key::Noise, dispersions.into_iter().flatten().reduce(f64::max));
        let [all, one] = [Cores::All, Cores::One].map(|cores| self.seconds(Test::Fork(cores)));
        self.put(Key::Fork, all.zip(one).map(|(all, one)| all - one));
        let bytes = self.layout.working_set(1.min(self.layout.caches.len() - 1), Cores::One);
        let exchange = self.seconds(Test::Exchange(bytes));
        self.put(Key::Exchange, exchange.map(f64::recip));
    }

    fn cache(&mut self, level: usize) {
        let layout = self.layout;
        for (key, kind, cores) in CACHE_PASSES {
            let bytes = match (kind, level) {
                // With fewer rows, L1 would keep a good part of a column.
                (Pass::Conflicting, 1) => self.layout.caches[1].size as usize / 2,
                _ => self.layout.working_set(level, cores),
            };
            let rate = self.rate(Test::Cached(kind, bytes, cores));
            self.put(Key::Cache(level, key), rate);
        }
        let bytes = self.layout.working_set(level, Cores::One);
        let multiplies: &[u8] = [&[1][..], &[2], &[2, 8, 16]][level.min(2)];
        let overlap =
            self.overlap(multiplies, hidden, |kind| Test::Cached(kind, bytes, Cores::One));
        self.put(Key::Cache(level, CacheKey::Overlap), overlap);
        let mut contested = |bytes| self.seconds(Test::Cached(Pass::Contested, bytes, Cores::One));
        let [here, first] = [bytes, layout.working_set(0, Cores::One)].map(&mut contested);
        let added = here.zip(first).zip(self.seconds(CYCLE)).filter(|_| level > 0);
        let fill = added.map(|((here, first), cycle)| (here - first) * LINE_BYTES as f64 / cycle);
        self.put(Key::Cache(level, CacheKey::Fill), fill);
        let latency = self.layout.latencies.at(bytes as u64);
        self.put(Key::Cache(level, CacheKey::Latency), Some(latency / layout.shortest_cycle_s));
        // L1 is indexed within a page and replaces the oldest line, so its edge is its size.
        if level > 0 {
            self.edge(level);
        }
        if level == 1 {
            self.period(level);
        }
    }

    /// Lines that are a way apart meet in one set, unless the cache hashes its addresses or a
    /// hypervisor scatters the pages. Then they come as quickly as lines that are a page apart.
    fn period(&mut self, level: usize) -> Option<()> {
        let (cache, page) = (self.layout.caches[level], self.layout.page_bytes);
        let (way, lines) = ((cache.size / cache.ways) as usize, 4 * cache.ways as usize);
        let [far, near] = [way, page].map(|stride| self.seconds(Test::Apart(stride, lines)));
        let period = if far? > 2.0 * near? { way } else { page.min(way) };
        self.put(Key::Cache(level, CacheKey::Period), Some(period as f64));
        Some(())
    }

    /// That of reading and multiplying in one pass, with the number of `multiplies` that take most
    /// nearly as long as the reading. `solve` takes the times of multiplying, of reading and of both.
    fn overlap(
        &mut self,
        multiplies: &[u8],
        solve: fn(f64, f64, f64) -> f64,
        test: impl Fn(Pass) -> Test,
    ) -> Option<f64> {
        let both: Vec<_> = multiplies.iter().map(|n| self.seconds(test(Pass::Busy(*n)))).collect();
        let tests = [test(Pass::Read), Test::Op(Op::FmaF32, Cores::One)];
        let [reading, each] = tests.map(|test| self.seconds(test));
        let (reading, each) = (reading?, each? / self.layout.vector_bytes as f64);
        let all = multiplies.iter().map(|n| each * f64::from(*n)).zip(both);
        let apart = |computing: f64| (computing / reading).ln().abs();
        let (computing, both) = all.min_by(|a, b| apart(a.0).total_cmp(&apart(b.0)))?;
        Some(solve(computing, reading, both?))
    }

    /// Where reading slows from this level's speed to the next one's, in multiples of its size.
    fn edge(&mut self, level: usize) -> Option<()> {
        let layout = self.layout;
        let (size, inside) =
            (layout.caches[level].size as usize, layout.working_set(level, Cores::One));
        let sizes = super::ladder((3 * size).min(layout.most_bytes) as u64).map(|n| n as usize);
        let sizes: Vec<usize> = [inside].into_iter().chain(sizes.filter(|n| *n > inside)).collect();
        let edge = match level + 1 == layout.caches.len() {
            true => self.last_edge(level, &sizes)?,
            false => self.inner_edge(level, &sizes)?,
        };
        self.put(Key::Cache(level, CacheKey::Holds), Some(edge.holds / size as f64));
        self.put(Key::Cache(level, CacheKey::Overflows), Some(edge.overflows / size as f64));
        Some(())
    }

    fn inner_edge(&mut self, level: usize, sizes: &[usize]) -> Option<Edge> {
        let read = |bytes: &usize| self.seconds(Test::Cached(Pass::Read, *bytes, Cores::One));
        let times: Vec<Option<f64>> = sizes.iter().map(read).collect();
        let layout = self.layout;
        let next = layout.working_set(level + 1, Cores::One);
        let mut miss = self.seconds(Test::Cached(Pass::Read, next, Cores::One))?;
        let mut times: Vec<f64> = times.into_iter().collect::<Option<_>>()?;
        if miss < CONTRAST * times[0] {
            // Prefetchers hide the edge from a stream, but not from dependent loads.
            times = sizes.iter().map(|bytes| layout.latencies.at(*bytes as u64)).collect();
            miss = layout.latencies.at(4 * layout.caches[level].size as u64);
        }
        Edge::of(&curve(sizes, &times, miss)?)
    }

    /// Other cores and guests fill the last cache too, so a line lasts only for some time. A stream
    /// may be nearly as quick from memory, so single loads tell which lines are still there.
    fn last_edge(&mut self, level: usize, sizes: &[usize]) -> Option<Edge> {
        let pause = self.layout.caches[level].size as f64 / USUAL_INTRUSION;
        let small = sizes[sizes.len().min(3) - 1];
        let loads: Vec<_> =
            sizes.iter().map(|n| self.seconds(Test::Kept(*n, Duration::ZERO))).collect();
        let reads = [
            Test::Cached(Pass::Read, sizes[0], Cores::One),
            Test::Uncached(Pass::Read, Cores::One),
        ];
        let [near, far] = reads.map(|test| self.seconds(test));
        let [paused, miss] = [Test::Kept(small, Duration::from_secs_f64(pause)), Test::Lost]
            .map(|test| self.seconds(test));
        let loads: Vec<f64> = loads.into_iter().collect::<Option<_>>()?;
        let (hit, miss, near, far) = (loads[0], miss?, near?, far?);
        let timed = |point: Point, pause: f64| {
            let each = near + (far - near) * point.missed.clamp(0.0, 1.0);
            Point { seconds: point.bytes * each + pause, ..point }
        };
        let curve: Vec<Point> =
            curve(sizes, &loads, miss)?.into_iter().map(|p| timed(p, 0.0)).collect();
        let edge = Edge::intruded(&curve, timed(point(small, paused?, (hit, miss)), pause))?;
        self.put(Key::Cache(level, CacheKey::Intrusion), Some(edge.intrusion));
        Some(edge)
    }

    fn memory(&mut self) {
        for (key, kind, cores) in MEMORY_PASSES {
            let rate = self.rate(Test::Uncached(kind, cores));
            self.put(key, rate);
        }
        if !self.fields.iter().any(|(key, _)| *key == Key::Bandwidth) {
            let alone = self.rate(Test::Uncached(Pass::Streams, Cores::One));
            self.fields.extend(alone.map(|rate| (Key::Bandwidth, least_bandwidth(rate))));
        }
        let overlap =
            self.overlap(&[8, 16, 32], hidden_by_memory, |kind| Test::Uncached(kind, Cores::One));
        self.put(Key::Overlap, overlap);
        let prefetched =
            |kind| if kind == Pass::Read { Pass::Prefetched } else { Pass::PrefetchedBusy };
        let overlap =
            self.overlap(&[16], hidden, |kind| Test::Uncached(prefetched(kind), Cores::One));
        self.put(Key::PrefetchedOverlap, overlap);
        let latency = self.seconds(Test::Latency);
        self.put(Key::Latency, latency);
    }

    /// A TLB of T entries hits T / n of n cycled pages. Two counts above T give T and a miss's cost.
    fn tlb(&mut self) -> Option<()> {
        let most = self.layout.most_bytes / self.layout.page_bytes / (PAGES_APART + 1);
        let (few, many) = (PAGES.0, PAGES.1.min(most));
        // Each line is in the next set of the caches.
        let stride = PAGES_APART * self.layout.page_bytes + LINE_BYTES;
        let [hit, some, all] = [few, many / 4, many].map(|n| self.seconds(Test::Apart(stride, n)));
        let (cycle, some, all) = (self.seconds(CYCLE)?, some? - hit?, all? - hit?);
        let miss = (4.0 * all - some) / 3.0;
        let pages = many as f64 * (1.0 - all / miss);
        self.put(Key::TlbPages, (miss > cycle).then_some(pages.max(few as f64).round()));
        self.put(Key::TlbMiss, Some(miss / cycle));
        Some(())
    }
}

/// A working set that takes this `time` for a byte, between the times of a hit and of a miss.
fn point(bytes: usize, time: f64, (hit, miss): (f64, f64)) -> Point {
    Point { bytes: bytes as f64, seconds: 0.0, missed: (time - hit) / (miss - hit) }
}

/// The same for each of the sizes, of which the first always hits, unless a miss hardly shows.
fn curve(sizes: &[usize], times: &[f64], miss: f64) -> Option<Vec<Point>> {
    let points =
        sizes.iter().zip(times).map(|(bytes, time)| point(*bytes, *time, (times[0], miss)));
    (miss > CONTRAST * times[0]).then(|| points.collect())
}

/// Solves `both = long + (1 − overlap) · short² / long`.
fn hidden(a: f64, b: f64, both: f64) -> f64 {
    let (long, short) = (a.max(b), a.min(b));
    1.0 - (both - long) * long / (short * short)
}

/// The same, but what is not hidden of computing that is quicker than memory counts in full.
fn hidden_by_memory(core: f64, memory: f64, both: f64) -> f64 {
    if core < memory { 1.0 - (both - memory) / core } else { hidden(core, memory, both) }
}

pub(super) fn measured(key: Key, number: Option<f64>) -> Option<(Key, Field)> {
    let number = number.filter(|number| number.is_finite())?;
    Some(key.entry(number, Source::Measured))
}

/// The mean without the highest and the lowest tenth. A kernel is timed over long windows, which
/// average what short samples show one by one, but no preemption of a sample should count.
pub(super) fn typical(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let kept = &sorted[sorted.len() / 10..sorted.len() - sorted.len() / 10];
    let limit = PREEMPTED * quantile(kept, 0.25);
    let kept: Vec<f64> = kept.iter().copied().filter(|sample| *sample <= limit).collect();
    kept.iter().sum::<f64>() / kept.len() as f64
}
