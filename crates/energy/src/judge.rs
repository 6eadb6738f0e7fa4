//! From a trace to a figure, past every guard.

use crate::trace::{Sample, Trace, UPDATES, longest_step_s, mean, median};
use crate::{Figure, Method, Warning};

/// A mean may exceed the power limit by this factor, since a controller overshoots.
const OVERSHOOT: f64 = 1.1;
/// One reading this many times the limit is a glitch, and no burst.
const GLITCH: f64 = 2.0;
/// Two methods agree within this fraction, or within so many watts.
const AGREEMENT: (f64, f64) = (0.05, 2.0);
/// A counter below this fraction of the polled power has lost energy, which polling cannot make up.
const LOSSY: f64 = 0.8;
/// A counter that has moved is dead only after standing still for so many seconds.
const STILL_S: f64 = 1.0;
/// With less than this fraction of the samples under load, the mean is not the work's.
const MOSTLY: f64 = 0.9;

/// What one method makes of a trace.
#[derive(Clone, Copy)]
struct Estimate {
    method: Method,
    power_w: f64,
    active_w: Option<f64>,
}

/// From one sample with some value to the next.
struct Step {
    seconds: f64,
    from: f64,
    to: f64,
    /// Whether each sample after its start had load. Utilization looks back.
    loaded: bool,
}

struct Judge<'a> {
    trace: &'a Trace,
    /// A longer step is a pause.
    longest_s: f64,
    warnings: Vec<Warning>,
}

pub(crate) fn judge(trace: &Trace) -> (Figure, Vec<Warning>) {
    let Trace { domain, samples, .. } = trace;
    let mut judge = Judge { trace, longest_s: f64::INFINITY, warnings: Vec::new() };
    let duration_s = judge.duration();
    let counter = judge.counter();
    let polled = judge.is_ever_awake().then(|| judge.polled()).flatten();
    let counter = counter.filter(|counter| polled.is_none_or(|by| judge.holds(counter, &by)));
    let best = counter.or(polled);
    let loaded_samples = best.and_then(|_| judge.load());
    let figure = Figure {
        name: domain.name.clone(),
        counted: domain.beside.is_none(),
        power_w: best.map(|best| best.power_w),
        active_power_w: [counter, polled].into_iter().flatten().find_map(|by| by.active_w),
        energy_j: match duration_s {
            Some(seconds) => best.map(|best| best.power_w * seconds),
            None => growth(samples),
        },
        duration_s,
        method: best.map(|best| best.method),
        limit_w: domain.sustained_w,
        load: mean(samples.iter().filter_map(|sample| sample.load)),
        samples: samples.len(),
        loaded_samples,
    };
    (figure, judge.warnings)
}

/// All that a counter gained, if it never fell. That takes no times.
fn growth(samples: &[Sample]) -> Option<f64> {
    let counts: Vec<f64> = samples.iter().filter_map(|sample| sample.counter_j).collect();
    Some(counts.last()? - counts.first()?).filter(|joules| *joules > 0.0 && counts.is_sorted())
}

fn seconds<'a>(steps: impl IntoIterator<Item = &'a Step>) -> f64 {
    steps.into_iter().map(|step| step.seconds).sum()
}

impl Judge<'_> {
    fn is_loaded(&self, sample: &Sample) -> bool {
        sample.load.is_some_and(|load| load >= self.trace.domain.loaded)
    }

    /// The steps between the samples that have a value, without the pauses.
    fn steps(&self, value: impl Fn(&Sample) -> Option<f64>) -> Vec<Step> {
        let (mut steps, mut last, mut loaded) = (Vec::new(), None, true);
        for sample in &self.trace.samples {
            loaded &= self.is_loaded(sample);
            let Some((end, to)) = sample.time_s.zip(value(sample)) else { continue };
            if let Some((start, from)) = last.replace((end, to)) {
                steps.push(Step { seconds: end - start, from, to, loaded });
            }
            loaded = true;
        }
        steps.retain(|step| step.seconds <= self.longest_s);
        steps
    }

    /// While a device is suspended it counts as drawing nothing. That alone makes no figure.
    fn is_ever_awake(&mut self) -> bool {
        let samples = self.trace.samples.len();
        let suspended = self.trace.samples.iter().filter(|sample| sample.is_suspended).count();
        self.warnings.extend((suspended > 0).then_some(Warning::Suspended { suspended, samples }));
        suspended < samples
    }

    /// Whether the counter's figure stands against that of the polled power.
    fn holds(&mut self, counter: &Estimate, polled: &Estimate) -> bool {
        let (counter_w, polled_w) = (counter.power_w, polled.power_w);
        // A mean of the last moments misses half of their change at one end of the window.
        let steps = self.steps(|sample| sample.power_w);
        let powers = || steps.iter().flat_map(|step| [step.from, step.to]);
        let swing_w = powers().fold(0.0, f64::max) - powers().fold(polled_w, f64::min);
        let lag_w = swing_w * self.trace.domain.smoothing_s / 2.0 / seconds(&steps);
        let slack_w = (AGREEMENT.0 * counter_w).max(AGREEMENT.1) + lag_w.max(0.0);
        if (counter_w - polled_w).abs() <= slack_w {
            return true;
        }
        let is_lossy = counter_w < LOSSY * polled_w && steps.len() as f64 >= UPDATES;
        self.warnings.push(match is_lossy {
            true => Warning::CounterTooLow { counter_w, polled_w },
            false => Warning::MethodsDisagree { counter_w, polled_w },
        });
        !is_lossy
    }

    /// The time that the trace covers. This also finds its pauses.
    fn duration(&mut self) -> Option<f64> {
        let all = self.steps(|_| Some(0.0));
        let usual = median(all.iter().map(|step| step.seconds).filter(|seconds| *seconds > 0.0));
        let Some(usual) = usual else {
            self.warnings.push(Warning::NoTime);
            return None;
        };
        if self.trace.recorded {
            self.longest_s = longest_step_s(usual);
        }
        let (kept, pauses): (Vec<_>, Vec<_>) =
            all.iter().partition(|step| step.seconds <= self.longest_s);
        if !pauses.is_empty() {
            self.warnings.push(Warning::Gap { paused_s: seconds(pauses) });
        }
        Some(seconds(kept))
    }

    fn counter(&mut self) -> Option<Estimate> {
        let steps = self.steps(|sample| sample.counter_j);
        let window_s = Some(seconds(&steps)).filter(|seconds| *seconds > 0.0)?;
        let needed_s = self.needed(&steps)?;

        // A fall that would mean more than half the range in one step is a reset.
        let range = self.trace.domain.range_j;
        let gain = |step: &Step| match step.to - step.from {
            gain @ 0.0.. => Some(gain),
            fall => range.map(|range| range + fall).filter(|gain| (0.0..-fall).contains(gain)),
        };
        let falls = || steps.iter().filter(|step| step.to < step.from);
        let wraps = falls().filter_map(gain).count();
        let resets = falls().count() - wraps;
        self.warnings.extend((wraps > 0).then_some(Warning::Wrapped { times: wraps }));
        self.warnings.extend((resets > 0).then_some(Warning::CounterReset { times: resets }));

        let power = |only_loaded: bool, least_s: f64| {
            let chosen = steps.iter().filter(|step| step.loaded || !only_loaded);
            let known = chosen.filter_map(|step| Some((gain(step)?, step.seconds)));
            let (joules, seconds) = known.fold((0.0, 0.0), |(a, b), (j, s)| (a + j, b + s));
            (seconds > least_s).then(|| joules / seconds)
        };
        let (power_w, active_w) = (power(false, 0.0)?, power(true, needed_s));
        let estimate = self.within_limit(Estimate { method: Method::Counter, power_w, active_w });
        if window_s < needed_s {
            self.warnings.push(Warning::WindowTooShort { window_s, needed_s });
            return None;
        }
        estimate
    }

    /// The window that the counter needs, unless it is dead. It may be slower than its kind.
    fn needed(&mut self, steps: &[Step]) -> Option<f64> {
        let intervals = steps.split_inclusive(|step| step.to != step.from);
        let (moved, still): (Vec<_>, Vec<_>) = intervals
            .partition(|interval| interval.last().is_some_and(|step| step.to != step.from));
        let still_s = seconds(still.into_iter().flatten());
        // Only a counter that was seen to stand between its updates shows their period.
        let usual = |of: fn(&[Step]) -> f64| median(moved.iter().map(|interval| of(interval)));
        let interval_s = usual(|interval| seconds(interval));
        let shown = interval_s.filter(|_| usual(|interval| interval.len() as f64) > Some(1.0));
        let needed_s = UPDATES * self.trace.domain.period_s.max(shown.unwrap_or(0.0));
        let patience_s = interval_s.map_or(0.0, |usual| (UPDATES * usual).max(STILL_S));
        if still_s >= needed_s.max(patience_s) {
            self.warnings.push(Warning::DeadCounter { still_s });
            return None;
        }
        Some(needed_s)
    }

    fn polled(&mut self) -> Option<Estimate> {
        let Trace { domain, samples, recorded } = self.trace;
        let most = GLITCH * domain.limit_w.unwrap_or(f64::INFINITY);
        let highest = samples.iter().filter_map(|sample| sample.power_w).reduce(f64::max)?;
        if let Some(limit_w) = domain.limit_w.filter(|_| highest > most) {
            let method = Method::Polled;
            self.warnings.push(Warning::AboveLimit { method, power_w: highest, limit_w });
        }
        let power = |sample: &Sample| sample.power_w.filter(|watts| *watts <= most);
        let steps = self.steps(power);
        let (window_s, needed_s) = (seconds(&steps), UPDATES * domain.period_s);
        let joules: f64 = steps.iter().map(|step| step.seconds * (step.from + step.to) / 2.0).sum();
        let power_w = match window_s > 0.0 {
            true => joules / window_s,
            false => mean(samples.iter().filter_map(power))?,
        };
        let count = samples.iter().filter_map(power).count();
        let is_short = |warning: &Warning| matches!(warning, Warning::WindowTooShort { .. });
        if *recorded && (count as f64) < UPDATES {
            self.warnings.push(Warning::FewSamples { count });
        } else if window_s > 0.0 && window_s < needed_s && !self.warnings.iter().any(is_short) {
            self.warnings.push(Warning::WindowTooShort { window_s, needed_s });
        }
        let active_w = mean(self.under_load(domain.smoothing_s).filter_map(power))
            .or_else(|| mean(self.under_load(0.0).filter_map(power)));
        self.within_limit(Estimate { method: Method::Polled, power_w, active_w })
    }

    /// The samples under load, without those in the first `settle_s` after one that was not.
    fn under_load(&self, settle_s: f64) -> impl Iterator<Item = &Sample> {
        let mut idle_s = None;
        self.trace.samples.iter().filter(move |sample| {
            if !self.is_loaded(sample) {
                idle_s = sample.time_s;
                return false;
            }
            sample.time_s.zip(idle_s).is_none_or(|(now_s, idle_s)| now_s - idle_s >= settle_s)
        })
    }

    fn within_limit(&mut self, estimate: Estimate) -> Option<Estimate> {
        let Estimate { method, power_w, active_w } = estimate;
        let power_w = power_w.max(active_w.unwrap_or(0.0));
        match self.trace.domain.limit_w {
            Some(limit_w) if power_w > OVERSHOOT * limit_w => {
                self.warnings.push(Warning::AboveLimit { method, power_w, limit_w });
                None
            }
            _ => Some(estimate),
        }
    }

    /// The number of samples under load, if any says so.
    fn load(&mut self) -> Option<usize> {
        let told = || self.trace.samples.iter().filter(|sample| sample.load.is_some());
        let (samples, loaded) = (told().count(), told().filter(|s| self.is_loaded(s)).count());
        self.warnings.extend(match loaded {
            _ if samples == 0 => Some(Warning::LoadUnknown),
            0 => Some(Warning::DeviceIdle),
            _ if (loaded as f64) < MOSTLY * samples as f64 => {
                Some(Warning::PartlyIdle { loaded, samples })
            }
            _ => None,
        });
        (samples > 0).then_some(loaded)
    }
}
