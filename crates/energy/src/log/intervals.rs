//! A processor's energy over one interval after another, as turbostat and `perf stat` give it.

use crate::trace::{Domain, Sample, Trace};

/// What a domain drew in an interval. Of the three amounts, any two give the third.
#[derive(Clone, Copy, Default)]
pub(super) struct Interval {
    pub seconds: Option<f64>,
    pub joules: Option<f64>,
    pub watts: Option<f64>,
    pub load: Option<f64>,
}

/// The counter that would have shown these intervals. With no times, it has only the amount given.
pub(super) fn trace(domain: Domain, intervals: &[Interval]) -> Trace {
    let is_timed = intervals.iter().all(|interval| interval.seconds.is_some());
    let mut last =
        Sample { time_s: is_timed.then_some(0.0), counter_j: Some(0.0), ..Sample::default() };
    let mut samples = vec![last];
    for interval in intervals {
        let seconds = interval.seconds.filter(|_| is_timed);
        let joules = interval.joules.or(interval.watts.zip(seconds).map(|(w, s)| w * s));
        let after = |before: Option<f64>, gain: Option<f64>| Some(before? + gain?);
        last = Sample {
            time_s: after(last.time_s, seconds),
            counter_j: after(last.counter_j, joules),
            power_w: interval.watts.filter(|_| !is_timed),
            load: interval.load,
            is_suspended: false,
        };
        samples.push(last);
    }
    if last.counter_j.is_none() {
        samples.remove(0);
    }
    Trace { domain, samples, recorded: false }
}
