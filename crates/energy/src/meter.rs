//! Watching the sensors while something runs.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::sensor::{self, Found, Source};
use crate::trace::{Sample, Trace, UPDATES};
use crate::{Doubt, Reading, Warning};

/// Seconds between two polls: a fifth of a GPU's update, and far less than any counter takes to wrap.
const POLL_S: f64 = 0.02;
/// After each so many polls they come half as often, so that a command of days takes little memory,
const POLLS: usize = 1 << 13;
/// until they are this many seconds apart.
const SLOWEST_POLL_S: f64 = 2.0;
/// The busy cores beyond the work's own that are taken for noise.
const SPARE_CORES: f64 = 0.75;

/// Some sensors, and what they have shown since the last reading.
pub struct Meter {
    sources: Vec<Box<dyn Source>>,
    traces: Vec<Trace>,
    lacks: Vec<Warning>,
}

/// The folder that holds `sys` and `proc`.
fn root() -> PathBuf {
    let root = std::env::var_os("RHOCAST_SENSOR_ROOT").filter(|root| !root.is_empty());
    root.map_or("/".into(), PathBuf::from)
}

/// A name for the host whose sensors these are. Its containers have the same, whatever they are called.
pub fn host() -> Option<String> {
    let files = [root().join("proc/sys/kernel/random/boot_id"), "/proc/sys/kernel/hostname".into()];
    files.iter().find_map(|file| std::fs::read_to_string(file).ok())
}

/// The library that the user names in place of the driver's.
fn chosen_nvml() -> Option<OsString> {
    std::env::var_os("RHOCAST_NVML").filter(|path| !path.is_empty())
}

impl Meter {
    /// Every sensor of this machine.
    pub fn all() -> Meter {
        Meter::under(&root(), chosen_nvml().as_deref())
    }

    /// Every sensor in the folders `sys` and `proc` of `root`, and those of an NVML library, which
    /// by default is the driver's.
    pub fn under(root: &Path, nvml: Option<&OsStr>) -> Meter {
        let mut found = Found::default();
        sensor::rapl(root, &mut found);
        sensor::hwmon(root, &mut found);
        sensor::nvml(nvml, None, &mut found);
        Meter::new(found)
    }

    /// The GPU at this address on the bus, such as `0000:3b:00.0`, and nothing else.
    pub fn gpu(address: &str) -> Meter {
        let mut found = Found::default();
        sensor::hwmon(&root(), &mut found);
        found
            .sensors
            .retain(|(domain, _)| domain.name.ends_with(address) && domain.beside.is_none());
        if found.sensors.is_empty() {
            sensor::nvml(chosen_nvml().as_deref(), Some(address), &mut found);
        }
        // What keeps other GPUs from being read says nothing about this one.
        if !found.sensors.is_empty() {
            found.lacks.clear();
        }
        Meter::new(found)
    }

    /// The packages of this machine's processor, and nothing else.
    pub fn processor() -> Meter {
        Meter::processor_under(&root())
    }

    /// The same, from the folders `sys` and `proc` of `root`.
    pub fn processor_under(root: &Path) -> Meter {
        let mut found = Found::default();
        sensor::rapl(root, &mut found);
        found.sensors.retain(|(domain, _)| domain.beside.is_none());
        // Some of the packages would pass for all.
        if !found.lacks.is_empty() {
            found.sensors.clear();
        }
        Meter::new(found)
    }

    fn new(Found { sensors, mut lacks }: Found) -> Meter {
        if sensors.is_empty() && lacks.is_empty() {
            lacks.push(Warning::NoSensor);
        }
        let trace = |domain| Trace { domain, samples: Vec::new(), recorded: false };
        let (traces, sources) =
            sensors.into_iter().map(|(domain, source)| (trace(domain), source)).unzip();
        Meter { sources, traces, lacks }
    }

    /// The names of the domains that it reads.
    pub fn domains(&self) -> impl Iterator<Item = &str> {
        self.traces.iter().map(|trace| trace.domain.name.as_str())
    }

    /// Why it reads no others.
    pub fn lacks(&self) -> &[Warning] {
        &self.lacks
    }

    /// Why it has no sensor at all, if so.
    pub fn lack(&self) -> Option<&Warning> {
        self.lacks.first().filter(|_| self.sources.is_empty())
    }

    /// Reads each sensor. `now` gives the time in seconds.
    pub fn poll(&mut self, now: impl Fn() -> f64) {
        for (source, trace) in self.sources.iter_mut().zip(&mut self.traces) {
            let mut sample = source.read();
            if trace.samples.is_empty() {
                sample.counter_j = sample.counter_j.or_else(|| source.counter_at_end());
            }
            trace.samples.push(Sample { time_s: Some(now()), ..sample });
        }
    }

    /// What the polls since the last reading show. It ends the window, so it follows a poll at once.
    pub fn reading(&mut self) -> Reading {
        let mut traces = Vec::new();
        for (source, trace) in self.sources.iter_mut().zip(&mut self.traces) {
            let mut samples = std::mem::take(&mut trace.samples);
            if let [_, .., last] = &mut samples[..] {
                last.counter_j = last.counter_j.or_else(|| source.counter_at_end());
            }
            traces.push(Trace { samples, ..trace.clone() });
        }
        sensor::drop_mirrors(&mut traces);
        Reading::of(&traces, self.lacks.iter().cloned())
    }

    /// Polls on a thread of its own while `work` runs once.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> (T, Reading) {
        let start = Instant::now();
        let now = || start.elapsed().as_secs_f64();
        self.poll(now);
        let result = std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            let meter = &mut *self;
            scope.spawn(move || {
                for polls in 0.. {
                    let wait_s = (POLL_S * ((polls / POLLS) as f64).exp2()).min(SLOWEST_POLL_S);
                    let woken = ended.recv_timeout(Duration::from_secs_f64(wait_s));
                    meter.poll(now);
                    if woken != Err(RecvTimeoutError::Timeout) {
                        break;
                    }
                }
            });
            work()
        });
        (result, self.reading())
    }

    /// Repeats `work`, which keeps so many `cores` busy, and polls in between. The window is as long
    /// as the sensors need, within `window_s`; if one proves slower than its kind, there is another.
    pub fn sustain(
        &mut self,
        (least_s, most_s): (f64, f64),
        cores: usize,
        now: impl Fn() -> f64,
        mut work: impl FnMut(),
    ) -> Reading {
        /// A window is this much longer than needed, since a period is seen only to within a poll.
        const MARGIN: f64 = 1.5;
        let periods = self.traces.iter().map(|trace| UPDATES * trace.domain.period_s);
        let mut window_s = periods.fold(least_s, f64::max).min(most_s);
        let mut reading = loop {
            self.poll(&now);
            let start = now();
            let mut polled = start;
            while polled - start < window_s {
                while now() - polled < POLL_S {
                    work();
                }
                self.poll(&now);
                polled = now();
            }
            let reading = self.reading();
            let needed = reading.doubts.iter().filter_map(|doubt| match doubt.warning {
                Warning::WindowTooShort { needed_s, .. } => Some(needed_s),
                _ => None,
            });
            match needed.reduce(f64::max) {
                Some(needed_s) if needed_s <= most_s && window_s < most_s => {
                    window_s = (MARGIN * needed_s.max(window_s)).min(most_s);
                }
                _ => break reading,
            }
        };
        // The caller knows its own load. What it cannot know is that of others.
        reading.doubts.retain(|doubt| {
            use Warning::{DeviceIdle, LoadUnknown, PartlyIdle};
            !matches!(doubt.warning, DeviceIdle | LoadUnknown | PartlyIdle { .. })
        });
        let busy = reading.counted().filter_map(|figure| figure.load).fold(0.0, f64::max);
        if busy > cores as f64 + SPARE_CORES {
            let warning = Warning::OtherLoad { cores: busy - cores as f64 };
            reading.doubts.push(Doubt { domains: Vec::new(), warning });
        }
        reading
    }
}
