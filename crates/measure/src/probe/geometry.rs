//! The caches' sizes and ways: what the system reports, checked against the latency of loads.
//!
//! The shape must not change from probe to probe, so a report stands unless the measurement
//! contradicts it by more than noise can. Noise only ever adds latency, so each figure here is the
//! least of its samples.

use rhocast_device::Error;
use rhocast_device::host::ReportedCache;
use rhocast_machine::{Assumption, CacheKey, Field, Key, MAX_CACHES, Source, Value};

use super::chase::Chain;

/// The line and the size of L1 that are assumed where none is reported.
const LINE_BYTES: u64 = 64;
const L1_BYTES: u64 = 32 << 10;
/// The largest working set of the ladder. Larger caches are shared, so no core sees their size.
const LADDER_BYTES: u64 = 12 << 20;
/// Lines this far apart use one set of an L1 for every 4 KiB in a way. Then as many fit as the cache
/// has pages.
const PAGE_STRIDE: u64 = 4 << 10;
/// Lines this far apart use a single set of any L1. Then as many fit as it has ways.
const WAY_STRIDE: u64 = 16 << 10;
/// The most conflicting lines that are tried: enough for an L1 of 128 KiB.
const MOST_LINES: u64 = 36;
/// Each level is at least 2.5 times slower than the one before, and a miss in the first TLB adds
/// less than the level's own latency. So twice the latency means another level.
const NEXT_LEVEL: f64 = 2.0;
/// One line too many for a set makes at least every fourth load miss, under any replacement.
const CONFLICT: f64 = 1.4;
/// Sizes of L1 differ by a factor of 1.5 or more, and the conflict test is exact to a line or two.
const L1_DOUBT: f64 = 1.4;
/// The knee of an outer cache is blurred by page placement, and halved by a busy sibling thread.
const OUTER_DOUBT: f64 = 4.0;

/// The chains, each with the least time for a load so far.
pub(super) struct Survey {
    ladder: Vec<(u64, Chain)>,
    conflicts: [Vec<Chain>; 2],
    pub(super) latencies: Latencies,
    /// The shortest cycle meanwhile, at which those least times were taken.
    pub(super) cycle_s: f64,
}

/// Seconds for a load.
#[derive(Debug)]
pub(super) struct Latencies {
    /// For each size of working set, smallest first.
    ladder: Vec<(u64, f64)>,
    /// For 1, 2, 3... lines that are [`PAGE_STRIDE`] apart, and then [`WAY_STRIDE`] apart.
    conflicts: [Vec<f64>; 2],
}

impl Survey {
    pub(super) fn new() -> Result<Survey, Error> {
        let rung =
            |bytes| Ok((bytes, Chain::new((bytes / LINE_BYTES) as usize, LINE_BYTES as usize)?));
        let ladder: Vec<_> = super::ladder(LADDER_BYTES).map(rung).collect::<Result<_, Error>>()?;
        let apart = |stride| -> Result<Vec<_>, Error> {
            (1..=MOST_LINES).map(|lines| Chain::new(lines as usize, stride as usize)).collect()
        };
        let latencies = Latencies {
            ladder: ladder.iter().map(|(bytes, _)| (*bytes, f64::INFINITY)).collect(),
            conflicts: [(); 2].map(|()| vec![f64::INFINITY; MOST_LINES as usize]),
        };
        let conflicts = [apart(PAGE_STRIDE)?, apart(WAY_STRIDE)?];
        Ok(Survey { ladder, conflicts, latencies, cycle_s: f64::INFINITY })
    }

    /// Times every chain once more.
    pub(super) fn round(&mut self) {
        self.cycle_s = self.cycle_s.min(super::gauge::reading(1).cycle_s);
        let chains =
            self.ladder.iter().map(|(_, chain)| chain).chain(self.conflicts.iter().flatten());
        let Latencies { ladder, conflicts } = &mut self.latencies;
        let least = ladder.iter_mut().map(|(_, time)| time).chain(conflicts.iter_mut().flatten());
        least.zip(chains).for_each(|(least, chain)| *least = least.min(chain.time()));
    }
}

impl Latencies {
    /// The same for any working set.
    #[cfg(test)]
    pub(super) fn flat(seconds: f64) -> Latencies {
        Latencies { ladder: vec![(0, seconds)], conflicts: Default::default() }
    }

    /// The latency of the largest working set that is not above `bytes`.
    pub(super) fn at(&self, bytes: u64) -> f64 {
        self.ladder.iter().rfind(|(size, _)| *size <= bytes).unwrap_or(&self.ladder[0]).1
    }

    /// The largest working set that each level holds, as far as the ladder reaches.
    fn knees(&self) -> Vec<u64> {
        let mut knees = Vec::new();
        let mut plateau = Some(self.ladder[0].1);
        while let Some(latency) = plateau
            && let Some(last) = self.ladder.iter().rposition(|rung| rung.1 < NEXT_LEVEL * latency)
            && last + 1 < self.ladder.len()
        {
            knees.push(self.ladder[last].0);
            // Three rungs on, nearly every load misses this level.
            plateau = self.ladder.get(last + 3).map(|rung| rung.1);
        }
        knees
    }

    /// The size and the ways of L1, unless it has more lines to a set than were tried.
    fn first_cache(&self) -> Option<(u64, u64)> {
        let fit = |times: &Vec<f64>| {
            let hit = times.iter().copied().fold(f64::INFINITY, f64::min);
            let lines = times.iter().rposition(|time| *time < CONFLICT * hit)? + 1;
            (lines < times.len()).then_some(lines as u64)
        };
        Some((fit(&self.conflicts[0])? * PAGE_STRIDE, fit(&self.conflicts[1])?))
    }

    /// The size, ways, line and sharing of each cache.
    pub(super) fn check(&self, reported: &[ReportedCache]) -> Vec<(Key, Field)> {
        let knees = self.knees();
        let levels = if reported.is_empty() { knees.len().clamp(1, 2) } else { reported.len() };
        let level = |level: usize| {
            let (report, knee) = (reported.get(level), knees.get(level).copied());
            let told = report.and_then(|cache| cache.size);
            let (size, ways) = match level {
                0 => self.check_first(told.map(|size| (size, report.and_then(|c| c.ways))), knee),
                1 => (check_second(told, knee), None),
                _ => (Found::Unchecked, None),
            };
            let ways = ways.unwrap_or(Found::Unchecked);
            let first = |assumed| (level == 0).then_some(assumed);
            let fields = [
                (CacheKey::Size, size, told, Some(assumed_size(reported, level))),
                (CacheKey::Ways, ways, report.and_then(|cache| cache.ways), first(8)),
                (CacheKey::Line, Found::Unchecked, report.and_then(|c| c.line), first(LINE_BYTES)),
                (CacheKey::SharedBy, Found::Unchecked, report.and_then(|c| c.shared_by), None),
            ];
            fields.into_iter().filter_map(move |(key, found, reported, assumed)| {
                let key = Key::Cache(level, key);
                Some((key, found.field(key, reported, assumed)?))
            })
        };
        (0..levels.min(MAX_CACHES)).flat_map(level).collect()
    }

    /// The conflict test overrules the reported size and ways only if the ladder agrees.
    fn check_first(
        &self,
        report: Option<(u64, Option<u64>)>,
        knee: Option<u64>,
    ) -> (Found, Option<Found>) {
        let Some(((size, ways), knee)) = self.first_cache().zip(knee) else {
            return (
                knee.filter(|_| report.is_none()).map_or(Found::Unchecked, Found::Other),
                None,
            );
        };
        let Some((told, told_ways)) = report else {
            return (Found::Other(size), Some(Found::Other(ways)));
        };
        if factor(size, told) >= L1_DOUBT {
            let sure = factor(knee, size) < factor(knee, told);
            let size = if sure { Found::Other(size) } else { Found::Unchecked };
            return (size, sure.then_some(Found::Other(ways)));
        }
        // Conflicts in the TLB can hide ways, but nothing makes more of them appear.
        let ways = match told_ways {
            Some(told) if factor(ways, told) < L1_DOUBT => Found::Same,
            Some(told) if ways < told => Found::Unchecked,
            _ => Found::Other(ways),
        };
        (Found::Same, Some(ways))
    }
}

/// For a level of which nothing tells the size: that of a common L1, or else the power of two at
/// the geometric mean of its neighbours.
fn assumed_size(reported: &[ReportedCache], level: usize) -> u64 {
    let Some(inner) = level.checked_sub(1) else { return L1_BYTES };
    let inner = reported.get(inner).and_then(|cache| cache.size);
    let inner = inner.unwrap_or_else(|| assumed_size(reported, level - 1));
    let outer = reported.iter().skip(level + 1).find_map(|cache| cache.size).unwrap_or(inner);
    1 << (inner.ilog2() + outer.ilog2()).div_euclid(2)
}

fn check_second(report: Option<u64>, knee: Option<u64>) -> Found {
    match (report, knee) {
        (_, None) => Found::Unchecked,
        (Some(told), Some(knee)) if factor(knee, told) <= OUTER_DOUBT => Found::Same,
        // The knee is within one rung of the size, and a power of two is on every second rung.
        (_, Some(knee)) => Found::Other(if knee.is_power_of_two() { knee } else { knee / 3 * 4 }),
    }
}

/// How many times the larger is the smaller.
fn factor(a: u64, b: u64) -> f64 {
    a.max(b) as f64 / a.min(b) as f64
}

/// What a measurement says about a reported figure.
#[derive(Clone, Copy)]
enum Found {
    Unchecked,
    Same,
    Other(u64),
}

impl Found {
    fn field(self, key: Key, reported: Option<u64>, assumed: Option<u64>) -> Option<Field> {
        let field = |n: u64, source| Field::new(key.nearest(n as f64), source);
        Some(match (self, reported) {
            (Found::Other(n), Some(told)) => {
                let told = key.format(&Value::Whole(told as i64));
                field(n, Source::Measured).noting(format!("the system reports {told}"))
            }
            (Found::Other(n), None) => field(n, Source::Measured),
            (Found::Same, Some(n)) => field(n, Source::Queried).noting("measurement agrees"),
            (_, Some(n)) => field(n, Source::Queried),
            (_, None) => Field::assumed(key.nearest(assumed? as f64), Assumption::Unreported),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const K: u64 = 1024;

    /// What a machine with these caches would show, with each way of L1 one page.
    fn latencies(l1: u64, l2: u64) -> Latencies {
        let cycles =
            |bytes| [(l1, 4.0), (l2, 13.0)].iter().find(|c| bytes <= c.0).map_or(46.0, |c| c.1);
        let conflicts: Vec<_> = (1..=MOST_LINES).map(|lines| cycles(lines * PAGE_STRIDE)).collect();
        Latencies {
            ladder: crate::probe::ladder(LADDER_BYTES)
                .map(|bytes| (bytes, cycles(bytes)))
                .collect(),
            conflicts: [conflicts.clone(), conflicts],
        }
    }

    /// The size and ways of L1 and the size of L2, and how many of them are from measurement.
    fn checked(latencies: &Latencies, report: &[(u64, u64)]) -> ([u64; 3], usize) {
        let cache = |&(size, ways)| ReportedCache {
            size: Some(size),
            ways: Some(ways),
            ..ReportedCache::default()
        };
        let fields = latencies.check(&report.iter().map(cache).collect::<Vec<_>>());
        let keys = [(0, CacheKey::Size), (0, CacheKey::Ways), (1, CacheKey::Size)];
        let found = keys.map(|(level, key)| {
            &fields.iter().find(|(at, _)| *at == Key::Cache(level, key)).unwrap().1
        });
        let measured = found.iter().filter(|field| field.source == Source::Measured).count();
        (found.map(|field| field.value.number().unwrap() as u64), measured)
    }

    #[test]
    fn a_made_up_report_is_overruled() {
        let real = latencies(48 * K, 1024 * K);
        let truth = [48 * K, 12, 1024 * K];
        assert_eq!(checked(&real, &[(32 * K, 8), (8192 * K, 16)]), (truth, 3));
        assert_eq!(checked(&real, &[(48 * K, 2), (1024 * K, 16)]), (truth, 1));
        assert_eq!(checked(&real, &[]), (truth, 3));
    }

    #[test]
    fn a_level_with_no_report_is_measured_or_assumed_and_those_behind_it_stay() {
        let sizes = |latencies: Latencies, report: [Option<u64>; 3]| {
            let fields = latencies
                .check(&report.map(|size| ReportedCache { size, ..ReportedCache::default() }));
            let sizes =
                fields.into_iter().filter(|(key, _)| matches!(key, Key::Cache(_, CacheKey::Size)));
            sizes
                .map(|(_, field)| (field.value.number().unwrap() as u64 / K, field.source))
                .collect::<Vec<_>>()
        };
        let (first, third) = ((32, Source::Queried), (32 * K, Source::Queried));
        let gap = [Some(32 * K), None, Some(32 * K * K)];
        assert_eq!(sizes(latencies(32 * K, 512 * K), gap), [first, (512, Source::Measured), third]);
        assert_eq!(sizes(latencies(32 * K, u64::MAX), gap), [first, (K, Source::Declared), third]);
        assert_eq!(
            sizes(latencies(48 * K, 512 * K), [None, Some(512 * K), gap[2]]),
            [(48, Source::Measured), (512, Source::Queried), third]
        );
    }

    #[test]
    fn a_neighbour_that_takes_half_of_each_cache_does_not_change_the_shape() {
        let report = [(32 * K, 8), (512 * K, 8)];
        let mut disturbed = latencies(16 * K, 192 * K);
        disturbed.conflicts = latencies(28 * K, 512 * K).conflicts;
        disturbed.conflicts[0][2] = 100.0;
        assert_eq!(checked(&disturbed, &report), ([32 * K, 8, 512 * K], 0));
    }
}
