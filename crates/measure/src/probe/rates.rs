//! From samples to fields. This also says which tests there are: those that it asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use rhocast_machine::{Cache, CacheKey, Field, Key, Source};

use super::bench::{Cores, Test};
use super::edge::{CONTRAST, Edge, Point};
use super::geometry::Latencies;
use super::loops::{LINE_BYTES, Op, PAGES_APART, Pass};
use crate::consistency::least_bandwidth;
use crate::timing::{dispersion, quantile};

pub(super) const CYCLE: Test = Test::Op(Op::Cycle, Cores::One);

/// L1 has only the first two, since the core's fields tell how it loads and stores.
const CACHE_PASSES: [(CacheKey, Pass, Cores); 7] = [
    (CacheKey::CoreBandwidth, Pass::Read, Cores::One),
    (CacheKey::Bandwidth, Pass::Read, Cores::All),
    (CacheKey::StreamsBandwidth, Pass::Streams, Cores::One),
    (CacheKey::StridedBandwidth, Pass::Strided, Cores::One),
    (CacheKey::CoreUpdate, Pass::Update, Cores::One),
    (CacheKey::ConflictBandwidth, Pass::Conflicting, Cores::One),
    (CacheKey::ConflictStores, Pass::ConflictingStores, Cores::One),
];

const MEMORY_PASSES: [(Key, Pass, Cores); 13] = [
    (Key::SparseBandwidth, Pass::Sparse, Cores::One),
    (Key::ManyBandwidth, Pass::Many, Cores::One),
    (Key::ConflictBandwidth, Pass::Conflicting, Cores::One),
    (Key::CoreBandwidth, Pass::Read, Cores::One),
    (Key::StreamsBandwidth, Pass::Streams, Cores::One),
    (Key::StridedBandwidth, Pass::Strided, Cores::One),
    (Key::Bandwidth, Pass::Streams, Cores::All),
    (Key::CoreUpdate, Pass::Update, Cores::One),
    (Key::Update, Pass::Update, Cores::All),
    (Key::Copy, Pass::Copy, Cores::All),
    (Key::CoreNontemporal, Pass::Nontemporal, Cores::One),
    (Key::NontemporalCopy, Pass::NontemporalCopy, Cores::One),
    (Key::Nontemporal, Pass::Nontemporal, Cores::All),
];

/// The multiplications of each vector that is read, among which one takes about as long as memory.
const MULTIPLIES: [u8; 3] = [8, 16, 32];

/// The fraction of the samples that is taken to be undisturbed.
const QUIET: f64 = 0.25;
/// A sample this many times slower than the quick ones was preempted. A sibling thread can only halve a rate.
const PREEMPTED: f64 = 2.5;

/// Bytes in a second that the other cores of a busy host bring into a shared cache. A working set is
/// left alone for as long as they would take to fill it.
const USUAL_INTRUSION: f64 = 3e10;

/// Within so many bytes, a stream has come to its full rate.
const STARTING_BYTES: usize = 32 << 10;

/// Pages that no last TLB is too small for, and that none has room for.
const PAGES: (u64, u64) = (512, 16384);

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

pub(super) struct Reader<'a> {
    layout: &'a Layout,
    samples: Option<&'a Samples>,
    asked: Vec<Test>,
    /// The tests that were read since the last field, and those that came before each field.
    latest: Vec<Test>,
    behind: Vec<(Key, Test)>,
    pub fields: Vec<(Key, Field)>,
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
            Test::Kept(..) | Test::Flushed(..) | Test::Apart(..) | Test::Latency | Test::Rested => {
                test
            }
        };
        if !self.asked.contains(&test) {
            self.asked.push(test);
        }
        self.latest.push(test);
        self.samples?.get(&test).map(Vec::as_slice)
    }

    pub(super) fn seconds(&mut self, test: Test) -> Option<f64> {
        self.samples(test).map(typical)
    }

    /// Units of work in a second, on all the cores that took part.
    pub(super) fn rate(&mut self, test: Test) -> Option<f64> {
        let count = if test.cores() == Cores::All { self.layout.cores } else { 1 };
        Some(count as f64 / self.seconds(test)?)
    }

    /// The cycles that an operation usually takes.
    pub(super) fn cycles(&mut self, op: Op) -> Option<f64> {
        let [cycle, own] = [CYCLE, Test::Op(op, Cores::One)].map(|test| self.seconds(test));
        Some(own? / cycle?)
    }

    /// Its cycles in the quietest moments: the core's own figure, whatever else runs on it.
    pub(super) fn quiet_cycles(&mut self, op: Op) -> Option<f64> {
        let [cycle, own] = [CYCLE, Test::Op(op, Cores::One)].map(|test| self.samples(test));
        Some(quantile(own?, QUIET) / quantile(cycle?, 0.5))
    }

    pub(super) fn put(&mut self, key: Key, number: Option<f64>) {
        self.behind.extend(self.latest.drain(..).map(|test| (key, test)));
        self.fields.extend(measured(key, number));
    }

    fn peaks(&mut self) {
        for (key, op, element, cores) in [
            (Key::CorePeakF32, Op::FMA_F32, 4, Cores::One),
            (Key::CorePeakF64, Op::FMA_F64, 8, Cores::One),
            (Key::PeakF32, Op::FMA_F32, 4, Cores::All),
            (Key::PeakF64, Op::FMA_F64, 8, Cores::All),
        ] {
            let flops = (2 * self.layout.vector_bytes / element) as f64;
            let fmas = self.rate(Test::Op(op, cores));
            self.put(key, fmas.map(|fmas| fmas * flops));
        }
        let tests = [Test::Op(Op::FMA_F32, Cores::One), Test::Uncached(Pass::Read, Cores::One)];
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
        for (key, kind, cores) in
            CACHE_PASSES.into_iter().take(if level == 0 { 2 } else { usize::MAX })
        {
            let bytes = match (kind, level) {
                // With fewer rows, L1 would keep a good part of a column.
                (Pass::Conflicting | Pass::ConflictingStores, 1) => {
                    self.layout.caches[1].size as usize / 2
                }
                _ => self.layout.working_set(level, cores),
            };
            let rate = self.rate(Test::Cached(kind, bytes, cores));
            self.put(Key::Cache(level, key), rate);
        }
        let bytes = self.layout.working_set(level, Cores::One);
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

    /// Solves T = memory + (1 − overlap) · core, for the pass with the most multiplications that
    /// take no longer than its reading, or else the fewest. It is 1 if T hardly exceeds `core`.
    fn overlap(&mut self) -> Option<f64> {
        let both = MULTIPLIES.map(|n| self.seconds(Test::Uncached(Pass::Busy(n), Cores::One)));
        let tests = [Test::Uncached(Pass::Read, Cores::One), Test::Op(Op::FMA_F32, Cores::One)];
        let [memory, each] = tests.map(|test| self.seconds(test));
        let (memory, each) = (memory?, each? / self.layout.vector_bytes as f64);
        let cores = MULTIPLIES.map(|n| each * f64::from(n));
        let at = cores.iter().rposition(|core| *core <= memory).unwrap_or(0);
        let (core, both) = (cores[at], both[at]?);
        let is_hidden = core > memory && both < CONTRAST.sqrt() * core;
        Some(if is_hidden { 1.0 } else { 1.0 - (both - memory) / core })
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
        let layout = self.layout;
        // Other load on the next level would move the edge.
        let mut read = |bytes: usize| {
            self.samples(Test::Cached(Pass::Read, bytes, Cores::One))
                .map(|all| quantile(all, QUIET))
        };
        let times: Vec<Option<f64>> = sizes.iter().map(|bytes| read(*bytes)).collect();
        let mut miss = read(layout.working_set(level + 1, Cores::One))?;
        let mut times: Vec<f64> = times.into_iter().collect::<Option<_>>()?;
        if miss < CONTRAST * times[0] {
            // Prefetchers hide the edge from a stream, but not from dependent loads.
            times = sizes.iter().map(|bytes| layout.latencies.at(*bytes as u64)).collect();
            miss = layout.latencies.at(4 * layout.caches[level].size as u64);
        }
        Edge::of(&curve(sizes, &times, miss)?)
    }

    /// Other cores and guests fill the last cache too, so a line lasts only for some time.
    fn last_edge(&mut self, level: usize, sizes: &[usize]) -> Option<Edge> {
        let pause = self.layout.caches[level].size as f64 / USUAL_INTRUSION;
        let small = sizes[sizes.len().min(3) - 1];
        let reads: Vec<_> =
            sizes.iter().map(|n| self.seconds(Test::Kept(*n, Duration::ZERO))).collect();
        let [paused, miss] = [
            Test::Kept(small, Duration::from_secs_f64(pause)),
            Test::Uncached(Pass::Read, Cores::One),
        ]
        .map(|test| self.seconds(test));
        let reads: Vec<f64> = reads.into_iter().collect::<Option<_>>()?;
        let (hit, miss) = (reads[0], miss?);
        let timed = |point: Point, pause: f64| {
            let each = hit + (miss - hit) * point.missed.clamp(0.0, 1.0);
            Point { seconds: point.bytes * each + pause, ..point }
        };
        let curve: Vec<Point> =
            curve(sizes, &reads, miss)?.into_iter().map(|p| timed(p, 0.0)).collect();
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
        let overlap = self.overlap();
        self.put(Key::Overlap, overlap);
        let busy = Pass::Busy(MULTIPLIES[0]);
        let [first, later] =
            [Test::Flushed(busy, STARTING_BYTES), Test::Uncached(busy, Cores::One)]
                .map(|test| self.seconds(test));
        self.put(
            Key::Startup,
            first.zip(later).map(|(first, later)| (first - later) * STARTING_BYTES as f64),
        );
        let latency = self.seconds(Test::Latency);
        self.put(Key::Latency, latency);
    }

    /// Where reading one line of each page slows down, and by how much in the end.
    fn tlb(&mut self) -> Option<()> {
        let most = self.layout.most_bytes / self.layout.page_bytes / (PAGES_APART + 1);
        let counts = super::half_octaves(PAGES.0..=PAGES.1.min(most as u64));
        let counts: Vec<usize> = counts.map(|count| count as usize).collect();
        // Each line is in the next set of the caches.
        let stride = PAGES_APART * self.layout.page_bytes + LINE_BYTES;
        let times: Vec<_> = counts.iter().map(|n| self.seconds(Test::Apart(stride, *n))).collect();
        let (cycle, times) =
            (self.seconds(CYCLE)?, times.into_iter().collect::<Option<Vec<f64>>>()?);
        let miss = *times.last()? - times[0];
        self.put(Key::TlbMiss, Some(miss / cycle));
        let edge = Edge::of(&curve(&counts, &times, times[0] + miss).filter(|_| miss > cycle)?)?;
        self.put(Key::TlbPages, Some(edge.holds.round()));
        self.put(Key::TlbOverflows, Some(edge.overflows / edge.holds));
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
