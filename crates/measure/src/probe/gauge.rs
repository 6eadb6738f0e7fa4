//! Telling whether something else runs on a core's other hardware thread.
//!
//! On a shared host that comes and goes within milliseconds, and slows code by up to half. It shows
//! sharply in a loop of empty instructions, which alone fills every slot of the front end.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rhocast_device::parallel;
use rhocast_machine::{Key, Machine};

use super::loops::{self, Op};
use crate::consistency::measured;
use crate::timing::{dispersion, quantile};

/// Rounds of each loop in a reading: about 4 µs.
const ROUNDS: u64 = 300;
/// Rounds before that, which bring the loop into the core's cache of decoded instructions.
const WARMING_ROUNDS: u64 = 30;
/// A core is its caller's alone if it issues this fraction of the instructions that it can.
pub(super) const FREE: f64 = 0.95;
/// A thread that has not joined a reading after this long has no core.
const PATIENCE: Duration = Duration::from_micros(300);
/// The fraction of a probe's readings that may be higher than a free core's, by chance.
const FLUKES: f64 = 0.01;
/// The seconds between the two ends of a stretch, from which the length of a quiet interval is told.
const STRETCH_S: (f64, f64) = (0.005, 0.02);
/// The moments of a probe that stand for its clock.
const MOMENTS: usize = 1000;

/// Tells undisturbed timings from others, without looking at them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    /// Instructions in a cycle of a free core. Without it, every core counts as free.
    issue: Option<f64>,
    cores: usize,
}

impl Gauge {
    /// For this host, of which `machine` is the probe.
    pub fn of(machine: &Machine) -> Gauge {
        let issue = measured(machine, Key::Issue);
        Gauge { issue, cores: machine.shape().cores as usize }
    }

    /// Whether each of so many threads has a core to itself at this moment.
    pub fn is_free(self, threads: usize) -> bool {
        self.issue.is_none() || self.read(threads).0
    }

    /// The same, and the clock at this moment in hertz.
    pub fn read(self, threads: usize) -> (bool, f64) {
        let Reading { issue, cycle_s } = reading(threads.min(self.cores).max(1));
        (self.issue.is_none_or(|free| issue >= FREE * free), cycle_s.recip())
    }
}

/// The slowest of some threads at one moment.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// Instructions in a cycle. Infinite if there is no such loop.
    pub issue: f64,
    pub cycle_s: f64,
}

pub(super) fn reading(threads: usize) -> Reading {
    let slowest = Mutex::new(Reading { issue: f64::INFINITY, cycle_s: f64::MIN_POSITIVE });
    let (joined, start) = (AtomicUsize::new(0), Instant::now());
    parallel(threads, &|_| {
        joined.fetch_add(1, Relaxed);
        while joined.load(Relaxed) < threads && start.elapsed() < PATIENCE {}
        let seconds = |op| {
            let start = Instant::now();
            loops::run(op, ROUNDS).map(|count| start.elapsed().as_secs_f64() / count as f64)
        };
        let together = joined.load(Relaxed) == threads;
        // Warm the loops: a miss in the instruction cache looks like a shared front end.
        [Op::Cycle, Op::Issue].into_iter().for_each(|op| _ = loops::run(op, WARMING_ROUNDS));
        // An interrupt in a cycle's loop would make the core seem free, and falls into one at most.
        if let ([Some(before), each, Some(after)], Ok(mut slowest)) =
            ([Op::Cycle, Op::Issue, Op::Cycle].map(seconds), slowest.lock())
        {
            let cycle_s = before.min(after);
            let issue = each.map(|each| if together { cycle_s / each } else { 0.0 });
            slowest.issue = slowest.issue.min(issue.unwrap_or(f64::INFINITY));
            slowest.cycle_s = slowest.cycle_s.max(cycle_s);
        }
    });
    slowest.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// The readings of one core during a probe, each with its time in seconds.
#[derive(Default)]
pub(super) struct Log(pub Vec<(f64, Reading)>);

impl Log {
    /// The seconds of a cycle at even steps of time, from the shortest to the longest.
    fn cycles_s(&self) -> Vec<f64> {
        let (first, last) = (self.0[0].0, self.0[self.0.len() - 1].0);
        let at = |step: usize| {
            let time = first + (last - first) * step as f64 / MOMENTS as f64;
            self.0[self.0.partition_point(|(then, _)| *then < time)].1.cycle_s
        };
        let mut all: Vec<f64> = (0..MOMENTS).map(at).collect();
        all.sort_by(f64::total_cmp);
        all
    }

    /// The seconds of a cycle as they usually are: the mean of the middle half.
    pub(super) fn cycle_s(&self) -> f64 {
        self.cycles_s()[MOMENTS / 4..][..MOMENTS / 2].iter().sum::<f64>() / (MOMENTS / 2) as f64
    }

    /// The range of that half, as a fraction of its median.
    pub(super) fn drift(&self) -> f64 {
        dispersion(&self.cycles_s())
    }

    /// The reading of a free core: the middle of those near the highest.
    pub(super) fn issue(&self) -> Option<f64> {
        let mut all: Vec<f64> = self.0.iter().map(|(_, reading)| reading.issue).collect();
        all.retain(|reading| reading.is_finite());
        let high = (!all.is_empty()).then(|| quantile(&all, 1.0 - FLUKES))?;
        all.retain(|reading| *reading >= FREE * high);
        Some(quantile(&all, 0.5))
    }

    /// For each reading, the fraction of its moment in which the front end was halved.
    fn shared(&self) -> Option<Vec<(f64, f64)>> {
        let issue = self.issue()?;
        Some(self.0.iter().map(|(time, reading)| (*time, halved(reading.issue, issue))).collect())
    }

    /// A loop's slowdown with the front end halved, as a fraction, from its times and readings.
    pub(super) fn contention(&self, samples: &[(f64, f64)]) -> Option<f64> {
        let issue = self.issue()?;
        let among = |wanted: fn(f64) -> bool| {
            let kept = samples.iter().filter(|(_, reading)| wanted(halved(*reading, issue)));
            let times: Vec<f64> = kept.map(|(time, _)| *time).collect();
            (times.len() >= super::FEWEST_SAMPLES).then(|| quantile(&times, 0.5))
        };
        Some(among(|f| f > 0.5)? / among(|f| f == 0.0)? - 1.0)
    }

    /// The fraction f of the time in which the core was shared, and the quiet interval q: a stretch
    /// of t seconds with free ends is shared for the fraction f · t / (t + q).
    pub(super) fn sharing(&self) -> Option<(f64, Option<f64>)> {
        let shared = self.shared()?;
        let mean = |of: &[(f64, f64)]| {
            let steps = || of.windows(2).map(|w| (w[1].0 - w[0].0, (w[0].1 + w[1].1) / 2.0));
            steps().map(|(time, f)| time * f).sum::<f64>() / (of[of.len() - 1].0 - of[0].0)
        };
        let (mut lengths, mut sum) = (0.0, 0.0);
        let mut stretches = 0.0;
        for (at, (start, _)) in shared.iter().enumerate().filter(|(_, (_, f))| *f == 0.0) {
            let end = shared.partition_point(|(time, _)| *time < start + STRETCH_S.0);
            if let Some((time, 0.0)) = shared.get(end).filter(|(t, _)| *t < start + STRETCH_S.1) {
                (lengths, sum) = (lengths + time - start, sum + mean(&shared[at..=end]));
                stretches += 1.0;
            }
        }
        let all = mean(&shared);
        Some((all, (sum > 0.0).then(|| lengths / stretches * (all * stretches / sum - 1.0))))
    }
}

/// The fraction of a reading's moment in which the front end was halved.
fn halved(reading: f64, issue: f64) -> f64 {
    if reading < FREE * issue { (2.0 - 2.0 * reading / issue).min(1.0) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(issue: f64) -> Reading {
        Reading { issue, cycle_s: 1.0 }
    }

    #[test]
    fn a_log_tells_the_free_rate_and_how_long_it_lasts() {
        let log = |quiet: usize| {
            let reading = |at: usize| if (at / quiet).is_multiple_of(4) { 6.0 } else { 3.0 };
            let mut log = Log((0..20_000).map(|at| (at as f64 * 1e-4, of(reading(at)))).collect());
            log.0[77].1 = of(9.0);
            log
        };
        assert_eq!(log(14).issue(), Some(6.0));
        let [(f, brief), (_, long)] = [14, 1000].map(|quiet| log(quiet).sharing().unwrap());
        assert!((f - 0.75).abs() < 0.01 && brief.unwrap() < 0.002, "{f} {brief:?}");
        assert_eq!(long, None);
        let loads = [(1.0, 6.0), (1.25, 3.0), (9.0, 5.0)].repeat(3);
        assert_eq!(log(14).contention(&loads), Some(0.25));
        assert_eq!(log(14).contention(&loads[..6]), None);
        assert_eq!(Log(vec![(0.0, of(f64::INFINITY))]).sharing(), None);
    }

    #[test]
    fn the_usual_clock_goes_by_time_and_not_by_the_number_of_readings() {
        let many = (0..1000).map(|at| (f64::from(at) * 1e-3, Reading { issue: 6.0, cycle_s: 2.0 }));
        let log = Log(many.chain((1..10).map(|at| (f64::from(at), of(6.0)))).collect());
        assert_eq!((log.cycle_s(), log.drift()), (1.0, 0.0));
    }
}
