//! Measuring this machine, with no privileges, no counters and no compiler.
//!
//! The clock drifts and other processes intrude, so no test is timed in one stretch. A round takes
//! one short sample of every test, and rounds repeat until the time is up. Samples during
//! which a core was shared are dropped, and rates that contradict others are sampled again.

mod bench;
mod chase;
mod core;
mod edge;
mod energy;
mod gauge;
mod geometry;
mod loops;
mod ports;
mod rates;
mod sampling;

use std::time::Instant;

use rhocast_device::host;
use rhocast_machine::{Cache, CacheKey, Field, Key, Machine, Source, Value};

use crate::{Error, LOCAL, consistency};
use bench::{Bench, Cores, Test};
pub use gauge::Gauge;
use geometry::Survey;
use rates::Layout;
use sampling::Rounds;

/// Seconds after its start at which the probe ends its check of the caches.
const SURVEY_END_S: f64 = 0.8;
/// Seconds after its start at which a quick probe ends, and a thorough one.
const END_S: (f64, f64) = (12.0, 60.0);
/// Seconds for each repeat of the rates that contradict others.
const REPEAT_S: f64 = 0.8;
/// Main memory is measured on this many times what all caches hold,
const CACHE_MULTIPLE: u64 = 12;
/// but on no more bytes than this, and no more than a quarter of what is available.
const MOST_BYTES: u64 = 4 << 30;
/// Nor on fewer than this, since a hypervisor may hide the last cache.
const FEWEST_BYTES: u64 = 256 << 20;

/// A rate rests on at least this many samples.
const FEWEST_SAMPLES: usize = 3;

/// How far a probe has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// From 0 to 1. A probe reports both ends.
    pub fraction: f64,
    /// What it is doing, in a few words.
    pub activity: &'static str,
}

/// How long a probe samples. Both find the same shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Within 15 seconds.
    Quick,
    /// For a minute.
    Thorough,
}

/// One short sample of the rate that a probe keeps as `peak.core_f32`.
pub fn reference_flops() -> f64 {
    let sample = || {
        let start = Instant::now();
        let fmas = loops::run(loops::Op::FMA_F32, bench::HEAVY_ROUNDS).unwrap_or(0);
        fmas as f64 / start.elapsed().as_secs_f64()
    };
    sample();
    sample() * (2 * host::isa().vector_bytes / 4) as f64
}

/// Measures this machine. Rates that were disturbed throughout may still contradict each other.
pub(crate) fn probe(effort: Effort, progress: &mut dyn FnMut(Progress)) -> Result<Machine, Error> {
    progress(Progress { fraction: 0.0, activity: "checking the caches" });
    let end_s = if effort == Effort::Quick { END_S.0 } else { END_S.1 };
    let mut schedule = Schedule { start: Instant::now(), end_s, progress };
    let mut survey = Survey::new()?;
    schedule.repeat("checking the caches", SURVEY_END_S, || survey.round());
    let mut fields = queried();
    fields.extend(survey.latencies.check(&host::caches()));

    let (cores, caches) = (host::usable_cores(), caches(&fields));
    let mut bench = Bench::new(memory_bytes(&caches, cores), cores)?;
    let layout = Layout {
        cores,
        vector_bytes: host::isa().vector_bytes,
        caches,
        most_bytes: bench.share(Cores::One),
        page_bytes: host::page_bytes() as usize,
        latencies: survey.latencies,
        shortest_cycle_s: survey.cycle_s,
    };
    fields.extend(energy::fields(&mut bench, &layout));
    let (tests, mut rounds, start) = (layout.tests(), Rounds::default(), schedule.start);
    schedule.repeat("measuring rates", end_s, || rounds.take(&mut bench, &tests, cores, start));
    let machine =
        |rounds: &Rounds| Machine::new(LOCAL, [fields.clone(), sampled(rounds, &layout)].concat());
    let mut end_s = end_s;
    let machine = consistency::settle(machine(&rounds)?, |found, doubted| {
        let tests = layout.tests_of(doubted);
        end_s += REPEAT_S;
        let again = || rounds.take(&mut bench, &tests, cores, start);
        schedule.repeat("repeating what was disturbed", end_s, again);
        rounds.doubted.extend(tests);
        *found = machine(&rounds)?;
        Ok(())
    })?;
    (schedule.progress)(Progress { fraction: 1.0, activity: "done" });
    Ok(machine)
}

/// The fields that the rounds so far show.
fn sampled(rounds: &Rounds, layout: &Layout) -> Vec<(Key, Field)> {
    let log = &rounds.log;
    let (sharing, quiet_interval) = log.sharing().unzip();
    let loads = rounds.gauged(Test::Op(
        loops::Op::Access(rhocast_codegen::Unit::Load, loops::Access::Vector),
        Cores::One,
    ));
    let gauged = [
        (Key::Drift, Some(log.drift())),
        (Key::Issue, log.issue()),
        (Key::Sharing, sharing),
        (Key::QuietInterval, quiet_interval.flatten()),
        (Key::Contention, log.contention(&loads)),
    ];
    let gauged = gauged.into_iter().filter_map(|(key, number)| rates::measured(key, number));
    gauged.chain(layout.fields(&rounds.undisturbed(layout))).collect()
}

struct Schedule<'a> {
    start: Instant,
    end_s: f64,
    progress: &'a mut dyn FnMut(Progress),
}

impl Schedule<'_> {
    /// Runs a round, and then more for as long as another would end in time.
    fn repeat(&mut self, activity: &'static str, end_s: f64, mut round: impl FnMut()) {
        loop {
            let before = self.start.elapsed().as_secs_f64();
            round();
            let now = self.start.elapsed().as_secs_f64();
            (self.progress)(Progress { fraction: (now / self.end_s).min(0.99), activity });
            if now + (now - before) > end_s {
                return;
            }
        }
    }
}

/// What the system tells, but for the caches.
fn queried() -> Vec<(Key, Field)> {
    let isa = host::isa();
    let units = [("vector", true), ("fma", isa.fma), ("matrix", isa.matrix)];
    let units = units.iter().filter(|(_, exists)| *exists).map(|(name, _)| name.to_string());
    let names = [
        (Key::Model, Value::Text(host::processor().name)),
        (Key::Isa, Value::Text(isa.name.to_owned())),
        (Key::Units, Value::List(units.collect())),
    ];
    let numbers = [
        (Key::Cores, host::usable_cores() as u64),
        (Key::VectorWidth, isa.vector_bytes),
        (Key::Registers, isa.registers),
        (Key::Page, host::page_bytes()),
    ];
    let capacity = host::memory().map(|memory| (Key::Capacity, memory.capacity));
    let numbers = numbers.into_iter().chain(capacity).map(|(key, n)| (key, key.nearest(n as f64)));
    let values = names.into_iter().chain(numbers);
    values.map(|(key, value)| (key, Field::new(value, Source::Queried))).collect()
}

/// The size, ways and sharing of each cache, which is all that choosing working sets takes.
fn caches(fields: &[(Key, Field)]) -> Vec<Cache> {
    let cache = |level| {
        let field = |key| fields.iter().find(|(at, _)| *at == Key::Cache(level, key));
        let whole = |key| Some(field(key)?.1.value.number()? as i64);
        let shared_by = whole(CacheKey::SharedBy).unwrap_or(1);
        let ways = whole(CacheKey::Ways).unwrap_or(1);
        Some(Cache { size: whole(CacheKey::Size)?, shared_by, ways, line: 1 })
    };
    (0..).map_while(cache).collect()
}

fn memory_bytes(caches: &[Cache], cores: usize) -> usize {
    let all = |cache: &Cache| cache.size as u64 * (cores as u64).div_ceil(cache.shared_by as u64);
    let wanted = CACHE_MULTIPLE * caches.iter().map(all).sum::<u64>();
    let spare = host::memory().map(|memory| memory.available.unwrap_or(memory.capacity) / 4);
    wanted.clamp(FEWEST_BYTES, MOST_BYTES).min(spare.unwrap_or(u64::MAX)).max(1 << 20) as usize
}

/// 4 KiB, 6 KiB, 8 KiB, 12 KiB and so on, up to `most` bytes.
fn ladder(most: u64) -> impl Iterator<Item = u64> {
    half_octaves(4096..=most)
}

/// Those of 2, 3, 4, 6, 8, 12 and so on that are in a range.
fn half_octaves(range: std::ops::RangeInclusive<u64>) -> impl Iterator<Item = u64> {
    (0..62).flat_map(|power| [2 << power, 3 << power]).filter(move |step| range.contains(step))
}
