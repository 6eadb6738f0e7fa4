//! The time of one call: warm up, size the windows by duration, and take their median.

use std::fmt;
use std::time::Instant;

/// Windows are noisy if their [`dispersion`] exceeds this.
const NOISY: f64 = 0.10;
/// Windows have not converged if their halves differ by more than this, and do not overlap.
const DRIFTING: f64 = 0.05;
/// With fewer windows than this, one outlier is the median, and no dispersion can be seen.
const FEWEST_WINDOWS: usize = 3;
/// The most calls in a window. It keeps a clock that stands still from holding the caller for good.
const MOST_CALLS: u64 = 1 << 30;
/// The most slices in a window, for the same reason.
const MOST_SLICES: u64 = 1 << 12;

/// Seconds that may go into windows which are set aside because a core was shared.
const SET_ASIDE_S: f64 = 1.5;

/// The length of a slice: much less than a quiet interval, much more than a reading of the gauge.
const SLICE_S: f64 = 1e-4;
/// Fewer free slices than this in a window may be only the ends of shared ones.
const FEWEST_SLICES: usize = 4;

/// A source of time.
pub trait Clock {
    /// Seconds since some fixed moment.
    fn now(&self) -> f64;
}

impl Clock for Instant {
    fn now(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }
}

/// How long to measure. The default takes about 0.4 s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Protocol {
    /// Seconds of calls that are not counted, while caches fill and the clock settles.
    pub warm_up_s: f64,
    /// The least length of a window. A window holds whole calls.
    pub window_s: f64,
    /// The number of windows. Calls that are longer than a window get fewer.
    pub windows: usize,
    /// A call that is longer than this is timed only once.
    pub patience_s: f64,
}

impl Default for Protocol {
    fn default() -> Protocol {
        Protocol { warm_up_s: 0.08, window_s: 0.02, windows: 15, patience_s: 2.0 }
    }
}

/// What a measurement found.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    /// Seconds for one call: the median of the samples.
    pub time_s: f64,
    /// Seconds for one call in each window, in the order in which they were taken.
    pub samples_s: Vec<f64>,
    /// The calls in each window.
    pub calls: u64,
    /// Reasons to doubt it.
    pub warnings: Vec<Warning>,
}

/// A reason to doubt a time. It prints as the fault and then what to do.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// The windows disagree.
    Noisy {
        /// Their interquartile range over their median.
        dispersion: f64,
    },
    /// The time was still changing.
    NotConverged {
        /// The change from the earlier half of the windows to the later, as a fraction of the earlier.
        drift: f64,
    },
    /// Something else ran on the other hardware thread of a core for nearly all the time.
    SharedCore,
    /// The call was too slow to repeat.
    TimedOnce,
}

/// The time of one call in slices of a window, by whether the cores were free at both their ends.
#[derive(Clone, Debug, Default)]
pub struct Slices {
    /// Those on free cores.
    pub free: Vec<f64>,
    /// The others.
    pub shared: Vec<f64>,
}

impl Slices {
    /// The calls in a slice, if each takes about so long.
    pub fn calls(each_s: f64) -> u64 {
        ((SLICE_S / each_s).ceil() as u64).clamp(1, MOST_CALLS)
    }

    /// Takes slices until there are `enough`.
    pub fn take(
        mut slice: impl FnMut() -> f64,
        mut is_free: impl FnMut() -> bool,
        enough: impl Fn(&Slices) -> bool,
    ) -> Slices {
        let (mut slices, mut was_free) = (Slices::default(), is_free());
        loop {
            let (sample, now_free) = (slice(), is_free());
            if was_free && now_free { &mut slices.free } else { &mut slices.shared }.push(sample);
            if enough(&slices) {
                return slices;
            }
            was_free = now_free;
        }
    }

    /// The time of one call, and whether that is on free cores. If it is not, it is that of the
    /// least disturbed slices: sharing only ever adds time.
    pub fn time(&self) -> (f64, bool) {
        let free = self.free.len() >= FEWEST_SLICES.min(self.shared.len());
        (if free { median(&self.free) } else { quantile(&self.shared, 0.1) }, free)
    }
}

impl Protocol {
    /// Times `call`, which runs at least twice. Only the slices of a window on free cores count.
    pub fn time(
        &self,
        clock: &impl Clock,
        mut call: impl FnMut(),
        mut is_free: impl FnMut() -> bool,
    ) -> Timing {
        let mut window = |calls: u64| {
            let start = clock.now();
            (0..calls).for_each(|_| call());
            (clock.now() - start) / calls as f64
        };
        let estimate = self.warm_up(&mut window);
        let each = Slices::calls(estimate);
        let count =
            ((self.window_s / (estimate * each as f64)).ceil() as u64).clamp(1, MOST_SLICES);
        let calls = count * each;
        // The first call may have been slow only because it was cold, so the windows judge anew.
        let (mut samples_s, mut shared) = (Vec::new(), Vec::new());
        loop {
            let full = |slices: &Slices| slices.free.len() + slices.shared.len() >= count as usize;
            let (sample, free) = Slices::take(|| window(each), &mut is_free, full).time();
            if free { &mut samples_s } else { &mut shared }.push(sample);
            let given_up = shared.iter().sum::<f64>() * calls as f64 > SET_ASIDE_S;
            if given_up || (!samples_s.is_empty() && !self.wants_more(&samples_s)) {
                break;
            }
        }
        let warnings = if samples_s.len() < FEWEST_WINDOWS && !shared.is_empty() {
            samples_s.extend(shared);
            vec![Warning::SharedCore]
        } else {
            judge(&samples_s)
        };
        Timing { time_s: median(&samples_s), warnings, samples_s, calls }
    }

    /// Times calls that each need time to be prepared. `call` gives the seconds of the call alone.
    pub fn time_singly<E>(
        &self,
        clock: &impl Clock,
        mut call: impl FnMut() -> Result<f64, E>,
        mut is_free: impl FnMut() -> bool,
    ) -> Result<Timing, E> {
        let (mut samples_s, mut calls, start) = (Vec::new(), 0, clock.now());
        let (mut failure, end) =
            (None, start + self.warm_up_s + self.window_s * self.windows as f64);
        while samples_s.is_empty()
            || (self.wants_more(&samples_s)
                && (clock.now() < end || samples_s.len() < FEWEST_WINDOWS))
        {
            let until = clock.now() + self.window_s;
            let one = || call().map_err(|error| failure = Some(error)).unwrap_or(f64::MAX);
            let slices = Slices::take(one, &mut is_free, |_| clock.now() >= until);
            failure.take().map_or(Ok(()), Err)?;
            calls = (slices.free.len() + slices.shared.len()) as u64;
            samples_s.push(slices.time().0);
        }
        Ok(Timing { time_s: median(&samples_s), warnings: judge(&samples_s), samples_s, calls })
    }

    /// Times calls of which only whole windows can be timed. `window` gives the seconds for one of so
    /// many calls, and nothing more is asked of it once it has failed.
    pub fn time_windows<E>(
        &self,
        mut window: impl FnMut(u64) -> Result<f64, E>,
    ) -> Result<Timing, E> {
        let mut outcome = Ok(());
        // A failure takes for ever, which ends the warm-up and the windows.
        let mut window = |calls| {
            let taken =
                outcome.is_ok().then(|| window(calls).map_err(|error| outcome = Err(error)));
            taken.and_then(Result::ok).unwrap_or(f64::MAX)
        };
        let calls =
            ((self.window_s / self.warm_up(&mut window)).ceil() as u64).clamp(1, MOST_CALLS);
        let mut samples_s = vec![window(calls)];
        while self.wants_more(&samples_s) {
            samples_s.push(window(calls));
        }
        let (time_s, warnings) = (median(&samples_s), judge(&samples_s));
        outcome.map(|()| Timing { time_s, samples_s, calls, warnings })
    }

    /// Runs ever longer windows, and returns the least time for one call in any of them.
    fn warm_up(&self, window: &mut impl FnMut(u64) -> f64) -> f64 {
        let mut spent = window(1);
        let (mut calls, mut least) = (1, spent);
        // The first call alone pays for page faults and for starting threads, so if it was short
        // enough to repeat, it is never the only one.
        let mut only_cold = spent < self.window_s * self.windows as f64;
        while (spent < self.warm_up_s || only_cold) && calls < MOST_CALLS {
            let remaining = ((self.warm_up_s - spent) / least).ceil() as u64;
            calls = remaining.clamp(1, 2 * calls);
            let each = window(calls);
            (spent, least, only_cold) = (spent + each * calls as f64, least.min(each), false);
        }
        least
    }

    fn wants_more(&self, samples: &[f64]) -> bool {
        let each = median(samples);
        let affordable = (self.window_s * self.windows as f64 / each).round() as usize;
        each <= self.patience_s && samples.len() < affordable.max(FEWEST_WINDOWS).min(self.windows)
    }
}

fn judge(samples: &[f64]) -> Vec<Warning> {
    if samples.len() == 1 {
        return vec![Warning::TimedOnce];
    }
    let half = samples.len() / 2;
    let (early, late) = (&samples[..half], &samples[samples.len() - half..]);
    let drift = median(late) / median(early) - 1.0;
    let below = |a, b| quantile(a, 0.75) < quantile(b, 0.25);
    let apart = half >= FEWEST_WINDOWS && (below(early, late) || below(late, early));
    match dispersion(samples) {
        _ if apart && drift.abs() > DRIFTING => vec![Warning::NotConverged { drift }],
        dispersion if dispersion > NOISY => vec![Warning::Noisy { dispersion }],
        _ => Vec::new(),
    }
}

/// The value below which this fraction of the values lie, interpolated. There is at least one value.
pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let at = fraction * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
    low + (high - low) * at.fract()
}

/// The middle of at least one value.
pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The interquartile range over the median.
pub(crate) fn dispersion(values: &[f64]) -> f64 {
    (quantile(values, 0.75) - quantile(values, 0.25)) / median(values)
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Warning::Noisy { dispersion } => write!(
                f,
                "the timing is noisy: its samples spread over {:.0}%; \
                 run again when nothing else uses this machine",
                dispersion * 100.0
            ),
            Warning::NotConverged { drift } => write!(
                f,
                "the timing had not converged: it changed by {:+.0}% meanwhile; \
                 run again, and if it recurs look for other load or for throttling",
                drift * 100.0
            ),
            Warning::SharedCore => write!(
                f,
                "something else ran on the same core throughout, as on a shared host, and \
                 predictions are for a free one; run again later"
            ),
            Warning::TimedOnce => write!(
                f,
                "the kernel is so slow that it was timed only once; run again to see the spread"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    impl Clock for Cell<f64> {
        fn now(&self) -> f64 {
            self.get()
        }
    }

    /// Times a call whose length depends on when it starts. Also gives the seconds and calls spent.
    fn run(length: impl Fn(f64) -> f64) -> (Timing, f64, u64) {
        let (clock, mut calls) = (Cell::new(0.0), 0);
        let call = || {
            calls += 1;
            clock.set(clock.get() + length(clock.get()));
        };
        let timing = Protocol::default().time(&clock, call, || true);
        (timing, clock.get(), calls)
    }

    #[test]
    fn a_cold_first_call_changes_neither_the_time_nor_the_windows() {
        for cold in [1e-6, 1e-3, 0.1] {
            let (timing, spent, _) = run(|now| if now == 0.0 { cold } else { 1e-6 });
            assert!((timing.time_s / 1e-6 - 1.0).abs() < 1e-6);
            assert!((19_990..20_210).contains(&timing.calls));
            assert_eq!((timing.samples_s.len(), timing.warnings), (15, vec![]));
            assert!((0.37..0.41).contains(&spent), "{spent}");
        }
    }

    #[test]
    fn windows_on_a_shared_core_count_only_if_there_are_no_others() {
        for (shared_until, time_s, warnings) in
            [(1.0, 1e-4, vec![]), (9.0, 2e-4, vec![Warning::SharedCore])]
        {
            let clock = Cell::new(0.0);
            let is_free = || clock.get() > shared_until;
            let call = || clock.set(clock.get() + if is_free() { 1e-4 } else { 2e-4 });
            let timing = Protocol::default().time(&clock, call, is_free);
            assert!((timing.time_s / time_s - 1.0).abs() < 1e-6 && clock.get() < 2.0);
            assert_eq!(timing.warnings, warnings);
        }
    }

    #[test]
    fn a_slow_start_that_twenty_calls_would_report_is_waited_out_or_named() {
        let call = |slow_s| move |now| if now < slow_s { 5.114e-3 } else { 3.969e-3 };
        let (timing, ..) = run(call(20.0 * 5.114e-3));
        assert!((timing.time_s / 3.969e-3 - 1.0).abs() < 1e-6 && timing.warnings.is_empty());
        let warnings = run(call(0.25)).0.warnings;
        assert!(matches!(warnings[..], [Warning::NotConverged { .. }]), "{warnings:?}");
    }

    #[test]
    fn slow_calls_are_few() {
        assert_eq!(run(|_| 0.05).2, 8);
        assert_eq!(run(|_| 1.0).2, 4);
        let (timing, _, calls) = run(|_| 10.0);
        assert_eq!((timing.time_s, calls, timing.warnings), (10.0, 2, vec![Warning::TimedOnce]));
    }

    #[test]
    fn drift_and_noise_are_told_apart() {
        let drifting = run(|now| 1e-4 * (1.0 + now)).0.warnings;
        assert!(matches!(drifting[..], [Warning::NotConverged { drift }] if drift > 0.1));
        let noisy = run(|now| if now % 0.07 < 0.035 { 1e-4 } else { 2e-4 }).0.warnings;
        assert!(matches!(noisy[..], [Warning::Noisy { .. }]), "{noisy:?}");
        let interrupted = run(|now| if (0.2..0.2001).contains(&now) { 0.01 } else { 1e-4 }).0;
        assert_eq!(interrupted.warnings, []);
    }
}
