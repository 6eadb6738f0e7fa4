//! Taking one sample of one rate.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rhocast_codegen::{Format, Unit};
use rhocast_device::{Buffer, CAN_FLUSH, Error, flush, parallel};

use super::chase::{self, Random};
use super::gauge;
use super::loops::{self, Access, GRANULE, Op, Pass};

/// Rounds of an in-core loop in a sample: 10 to 200 µs, so that a core is often free for all of it.
const ROUNDS: u64 = 2000;
/// Rounds of a loop of FMAs: about 1 ms. A core holds its wide units back until its supply of power
/// has caught up, which takes some hundred microseconds.
pub(super) const HEAVY_ROUNDS: u64 = 120_000;
/// After this long with those units idle, a core has raised its clock again.
const REST: Duration = Duration::from_millis(4);
/// The fewest bytes that a sample passes over in a cache.
const CACHED_BYTES: usize = 4 << 20;
/// The bytes that a core passes over in a sample of main memory.
const UNCACHED_BYTES: usize = 16 << 20;
/// Passes before a sample in a cache. Caches that guard against scans keep a line only on its return.
const WARMING_PASSES: usize = 10;
/// The same for lines that have to displace others which were in use.
const COLD_PASSES: usize = 100;
/// The fewest bytes in those passes, which outlast the waking of the wide load units, and the most.
const WARMING_BYTES: (usize, usize) = (32 << 20, 256 << 20);
/// Seconds of work on all cores before they are timed. The system, and a hypervisor under it, first
/// wake a thread near its waker, and move it to a core of its own only when both stay busy.
const SETTLING_S: f64 = 0.02;
/// A sample of all cores counts only if they ran side by side for this fraction of it.
const TOGETHER: f64 = 0.8;
/// Reads in a sample of lines that lie far apart.
const APART_READS: usize = 16 << 10;
/// Forks in a sample.
const FORKS: u32 = 40;
/// Rounds of work for each worker of a fork: about 2 µs. With none, the caller would do all of it.
const FORK_ROUNDS: u64 = 128;

/// One rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    /// Seconds for one operation on each core.
    Op(Op, Cores),
    /// Seconds for one byte on each core, with a working set of so many bytes for each.
    Cached(Pass, usize, Cores),
    /// Seconds for one byte of a working set of so many, which one core has read again and again, and
    /// then left alone for a while.
    Kept(usize, Duration),
    /// Seconds for one byte of main memory on each core.
    Uncached(Pass, Cores),
    /// Seconds for one read, of lines that are so many bytes apart, and so many.
    Apart(usize, usize),
    /// Seconds for one byte of so many that were just flushed.
    Flushed(Pass, usize),
    /// Seconds for one load from main memory.
    Latency,
    /// The length of a cycle after a rest from arithmetic on vectors, over that amid it.
    Rested,
    /// Seconds to start a short job on each core, and to wait for all of them.
    Fork(Cores),
    /// Seconds for each core to update one byte of so many that another core wrote last.
    Exchange(usize),
}

impl Test {
    pub(super) fn cores(self) -> Cores {
        match self {
            Test::Op(_, cores)
            | Test::Cached(_, _, cores)
            | Test::Uncached(_, cores)
            | Test::Fork(cores) => cores,
            Test::Kept(..) | Test::Flushed(..) | Test::Apart(..) | Test::Latency | Test::Rested => {
                Cores::One
            }
            Test::Exchange(_) => Cores::All,
        }
    }

    /// The samples that the round with this number takes.
    pub(super) fn repeats(self, round: usize) -> usize {
        match self {
            Test::Op(Op::Mix(..), _) => 1,
            Test::Op(..) | Test::Fork(_) | Test::Flushed(..) => 4,
            Test::Cached(_, bytes, _) if bytes <= CACHED_BYTES => 4,
            // The far end of a large cache would take most of the probe's time.
            Test::Kept(bytes, _) if bytes > WARMING_BYTES.1 / 4 => {
                usize::from(round.is_multiple_of(3))
            }
            Test::Uncached(..) => 2,
            _ => 1,
        }
    }
}

impl Op {
    /// Whether it fills the wide units for floats, of which a core wakes some only when they are busy.
    fn is_heavy(self) -> bool {
        use Format::{VectorF32, VectorF64};
        match self {
            Op::Free(unit, VectorF32 | VectorF64) => !matches!(unit, Unit::Divide | Unit::Root),
            Op::Mix(_, format) => format == VectorF32,
            Op::Tile(_) => true,
            _ => false,
        }
    }

    /// The rounds of a sample.
    fn rounds(self) -> u64 {
        match self {
            Op::FMA_F32 | Op::FMA_F64 => 4 * ROUNDS,
            Op::Chains(_) | Op::Tile(_) | Op::Access(_, Access::Paged) => ROUNDS / 8,
            Op::Loop(trips) => 32 * ROUNDS / u64::from(trips),
            _ => ROUNDS,
        }
    }
}

/// How many cores run a test at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cores {
    One,
    All,
}

/// Memory that is much larger than the caches, and the place in it that was used longest ago.
pub(super) struct Bench {
    memory: Buffer,
    cores: usize,
    /// Where the last stretch ended, for one core and for all.
    cursors: [usize; 2],
    /// How far the shares have moved on from core to core.
    turn: usize,
    /// The working set of the last sample in a cache.
    warm: (Cores, usize),
    last: Option<Test>,
    random: Random,
}

impl Bench {
    pub(super) fn new(bytes: usize, cores: usize) -> Result<Bench, Error> {
        let memory = Buffer::on_huge_pages(bytes.max(cores * GRANULE))?;
        let mut bench = Bench {
            memory,
            cores,
            cursors: [0; 2],
            turn: 0,
            warm: (Cores::One, 0),
            last: None,
            random: Random::default(),
        };
        // Until it is written, every page is the one page of zeros. Each core writes its own share,
        // so that the share lies on that core's node.
        bench.on(Cores::All, |share| {
            share.fill(1);
            None
        });
        Ok(bench)
    }

    /// The most bytes that each core can have.
    pub(super) fn share(&self, cores: Cores) -> usize {
        self.memory.len() / self.count(cores) / GRANULE * GRANULE
    }

    fn count(&self, cores: Cores) -> usize {
        if cores == Cores::All { self.cores } else { 1 }
    }

    /// Keeps every core busy for a while.
    pub(super) fn settle(&mut self) {
        let start = Instant::now();
        while self.cores > 1 && start.elapsed().as_secs_f64() < SETTLING_S {
            self.on(Cores::All, |_| loops::run(Op::FMA_F32, HEAVY_ROUNDS).map(|n| n as usize));
        }
    }

    /// One sample, unless this processor has no loop for the test, or the cores were not free.
    pub(super) fn sample(&mut self, test: Test) -> Option<f64> {
        let last = self.last.replace(test);
        let again = last == Some(test);
        match test {
            Test::Op(op, cores) => {
                let rounds = op.rounds();
                // Beside a longer sample, the start of the helpers is nothing.
                let rounds = if cores == Cores::All { 4 * rounds } else { rounds };
                let is_awake =
                    matches!(last, Some(Test::Op(op, same)) if op.is_heavy() && same == cores);
                let warming =
                    if op.is_heavy() && !is_awake { 2 * HEAVY_ROUNDS } else { rounds / 8 };
                self.on(cores, |_| loops::run(op, warming).map(|n| n as usize));
                self.on(cores, |_| loops::run(op, rounds).map(|n| n as usize))
            }
            Test::Cached(kind, bytes, cores) => {
                let count = CACHED_BYTES.div_ceil(bytes);
                let warming = if again { 1 } else { self.warming(bytes, cores) };
                self.passes(kind, (bytes, cores), warming);
                self.passes(
                    kind,
                    (bytes, cores),
                    if cores == Cores::All { 2 * count } else { count },
                )
            }
            Test::Kept(bytes, pause) => {
                let warming = self.warming(bytes, Cores::One).max(2);
                self.passes(Pass::Read, (bytes, Cores::One), warming);
                spin(pause);
                self.passes(Pass::Read, (bytes, Cores::One), 1)
            }
            Test::Uncached(kind, cores) => {
                // The first pass leaves the caches as full of dirty lines as the second will.
                self.uncached(kind, cores);
                self.uncached(kind, cores)
            }
            Test::Apart(stride, count) => {
                let times = APART_READS.div_ceil(count);
                let reads = |share: &mut [u8]| Some(loops::apart(share, stride, count, times));
                self.on(Cores::One, reads);
                self.on(Cores::One, reads);
                self.on(Cores::One, reads)
            }
            Test::Flushed(kind, bytes) => {
                self.passes(kind, (bytes, Cores::One), 1).filter(|_| CAN_FLUSH)?;
                flush(&[&self.memory[..bytes]], 1);
                let start = Instant::now();
                loops::pass(kind, &mut self.memory[..bytes], 1)
                    .map(|read| start.elapsed().as_secs_f64() / read as f64)
            }
            Test::Latency => Some(chase::time_scattered(&self.memory, &mut self.random)),
            Test::Rested => rested(),
            Test::Fork(cores) => self.fork(cores),
            Test::Exchange(bytes) => self.exchange(bytes),
        }
    }

    /// Hands the shares to and fro, and times the last pass.
    fn exchange(&mut self, bytes: usize) -> Option<f64> {
        let mut seconds = None;
        for turn in [0, 1, 0, 1, 0] {
            self.turn = turn;
            seconds = self.on(Cores::All, |share| {
                let bytes = bytes.min(share.len());
                loops::pass(Pass::Update, &mut share[..bytes], 1)
            });
        }
        seconds
    }

    /// The passes that bring a working set into the caches: fewer if the last sample left it there.
    fn warming(&mut self, bytes: usize, cores: Cores) -> usize {
        let known = self.warm.0 == cores && 2 * self.warm.1 >= bytes;
        self.warm = (cores, bytes);
        let passes = if known { WARMING_PASSES } else { COLD_PASSES };
        (passes * bytes).clamp(WARMING_BYTES.0, WARMING_BYTES.1).div_ceil(bytes)
    }

    fn passes(&mut self, kind: Pass, (bytes, cores): (usize, Cores), count: usize) -> Option<f64> {
        self.on(cores, |share| {
            let bytes = bytes.min(share.len());
            loops::pass(kind, &mut share[..bytes], count)
        })
    }

    /// The stretch of each core's share that was used longest ago. The working sets of the caches
    /// are in its first quarter.
    fn stretch(&mut self, cores: Cores) -> Range<usize> {
        let share = self.share(cores);
        let (first, cursor) = (share / 4 / GRANULE * GRANULE, &mut self.cursors[cores as usize]);
        let bytes = UNCACHED_BYTES.min(share - first);
        let start = if *cursor + bytes > share { first } else { first.max(*cursor) };
        *cursor = start + bytes;
        start..*cursor
    }

    fn uncached(&mut self, kind: Pass, cores: Cores) -> Option<f64> {
        let stretch = self.stretch(cores);
        self.on(cores, |share| loops::pass(kind, &mut share[stretch.clone()], 1))
    }

    fn fork(&self, cores: Cores) -> Option<f64> {
        thread_local!(static JOBS: Cell<u32> = const { Cell::new(0) });
        let job = |_| {
            JOBS.set(JOBS.get().wrapping_add(1));
            loops::run(Op::Cycle, FORK_ROUNDS);
        };
        let batch = || {
            JOBS.set(0);
            let start = Instant::now();
            (0..FORKS).for_each(|_| parallel(self.count(cores), &job));
            start.elapsed().as_secs_f64() / f64::from(FORKS)
        };
        batch();
        let (seconds, own_jobs) = (batch(), JOBS.get());
        // The caller takes back the jobs of helpers that have no core.
        (f64::from(FORKS) >= TOGETHER * f64::from(own_jobs)).then_some(seconds)
    }

    /// Runs `work` on each core's share at once. Returns the seconds for each unit of work that
    /// one core says it did, unless some core began only when another was nearly done.
    pub(super) fn on(
        &mut self,
        cores: Cores,
        work: impl Fn(&mut [u8]) -> Option<usize> + Sync,
    ) -> Option<f64> {
        let (count, share, turn) = (self.count(cores), self.share(cores), self.turn);
        let shares = self.memory.chunks_exact_mut(share).take(count);
        let shares: Vec<_> = shares.map(|share| Mutex::new((share, None))).collect();
        let start = Instant::now();
        parallel(count, &|core| {
            if let Ok(mut slot) = shares[(core + turn) % count].lock() {
                let began = start.elapsed().as_secs_f64();
                slot.1 = work(slot.0).map(|units| (units, began));
            }
        });
        let seconds = start.elapsed().as_secs_f64();
        let done: Vec<_> = shares.iter().map(|slot| slot.lock().ok()?.1).collect::<Option<_>>()?;
        let together =
            count == 1 || done.iter().all(|(_, began)| seconds - began >= TOGETHER * seconds);
        let (units, _) = done[0];
        (together && units > 0).then(|| seconds / units as f64)
    }
}

fn rested() -> Option<f64> {
    loops::run(Op::FMA_F32, 2 * HEAVY_ROUNDS)?;
    let amid = gauge::reading(1).cycle_s;
    spin(REST);
    Some(gauge::reading(1).cycle_s / amid)
}

/// Waits without giving up the core.
fn spin(pause: Duration) {
    let start = Instant::now();
    while start.elapsed() < pause {}
}
