//! RAPL, the energy counters of Intel's and AMD's processors, through powercap.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::{Found, Source, bound, entries, micros, number, text};
use crate::trace::{Domain, Sample, Trace, median};

/// The constraints of a zone: long term, short term and peak.
const CONSTRAINTS: usize = 3;
/// The load is told over at least so many of the system's ticks, of 10 ms each.
const TICKS: f64 = 8.0;

struct Zone {
    counter: PathBuf,
    stat: PathBuf,
    /// Busy ticks of all cores, and ticks of the clock, at the last few reads.
    ticks: VecDeque<(f64, f64)>,
}

/// The zones are `intel-rapl:N` and their parts `intel-rapl:N:M`. `intel-rapl-mmio` shows the same
/// packages again, and the zone `psys` holds them all.
pub(crate) fn rapl(root: &Path, found: &mut Found) {
    let folder = root.join("sys/class/powercap");
    for (id, zone) in entries(&folder) {
        let Some(place) = id.strip_prefix("intel-rapl:") else { continue };
        let Some(name) = text(&zone.join("name")) else { continue };
        let is_package = name.starts_with("package") && !place.contains(':');
        let name = match place.split_once(':') {
            Some((top, _)) => {
                let parent = text(&folder.join(format!("intel-rapl:{top}/name")));
                format!("{}/{name}", parent.as_deref().unwrap_or(top))
            }
            None => name,
        };
        // Nothing is lacking if a part cannot be read.
        let notes = if is_package { &mut *found } else { &mut Found::default() };
        let mut counter = notes.readable([zone.join("energy_uj")], |file| number(file).map(drop));
        let Some(counter) = counter.pop() else { continue };
        let enforced = text(&zone.join("enabled")).as_deref() != Some("0");
        let limit =
            |at| bound(&zone.join(format!("constraint_{at}_power_limit_uw"))).filter(|_| enforced);
        let domain = Domain {
            range_j: bound(&zone.join("max_energy_range_uj")),
            sustained_w: limit(0),
            limit_w: (0..CONSTRAINTS).filter_map(limit).reduce(f64::max),
            ..Domain::rapl(name, is_package)
        };
        let stat = root.join("proc/stat");
        found.sensors.push((domain, Box::new(Zone { counter, stat, ticks: VecDeque::new() })));
    }
}

/// Where a package has several dies, each has a zone `package-N-die-M`. Some processors count each
/// die, and others show the package's one counter in all of them. Only the counts tell which.
pub(crate) fn drop_mirrors(traces: &mut Vec<Trace>) {
    let place = |trace: &Trace| {
        let (package, die) = trace.domain.name.split_once("-die-")?;
        Some((package.to_owned(), die.split_once('/').map(|(_, part)| part.to_owned())))
    };
    for trace in std::mem::take(traces) {
        let is_first = |first: &Trace| place(first) == place(&trace) && is_same(first, &trace);
        if place(&trace).is_none() || !traces.iter().any(is_first) {
            traces.push(trace);
        }
    }
}

/// Whether two counters mostly differ by no more than one gains between the reads of the two.
fn is_same(a: &Trace, b: &Trace) -> bool {
    let point = |sample: &Sample| sample.time_s.zip(sample.counter_j);
    let points: Vec<_> = a.samples.iter().filter_map(point).collect();
    let rate = |pair: &[(f64, f64)]| (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0);
    let watts = median(points.windows(2).map(rate).filter(|watts| *watts > 0.0)).unwrap_or(0.0);
    let excess = |(one, other)| {
        let ((one_s, one_j), (other_s, other_j)) = (point(one)?, point(other)?);
        Some((one_j - other_j).abs() - watts * ((one_s - other_s).abs() + 2.0 * a.domain.period_s))
    };
    median(a.samples.iter().zip(&b.samples).filter_map(excess)).is_some_and(|joules| joules <= 0.0)
}

impl Zone {
    /// The number of busy cores of late, in the whole machine.
    fn load(&mut self) -> Option<f64> {
        let stat = text(&self.stat)?;
        let cores = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
        let fields = stat.lines().next()?.split_whitespace().skip(1).map_while(|n| n.parse().ok());
        let [user, nice, system, idle, waiting, hard, soft, stolen, ..] =
            fields.collect::<Vec<f64>>()[..]
        else {
            return None;
        };
        let busy = user + nice + system + hard + soft;
        let clock = (busy + idle + waiting + stolen) / cores.max(1) as f64;
        self.ticks.push_back((busy, clock));
        while self.ticks.get(1).is_some_and(|(_, then)| clock - then >= TICKS) {
            self.ticks.pop_front();
        }
        let (was_busy, then) = self.ticks[0];
        (clock - then >= TICKS).then(|| (busy - was_busy) / (clock - then))
    }
}

impl Source for Zone {
    fn read(&mut self) -> Sample {
        // The counter comes last, next to the reading of the clock.
        let load = self.load();
        Sample { counter_j: micros(&self.counter), load, ..Sample::default() }
    }
}
