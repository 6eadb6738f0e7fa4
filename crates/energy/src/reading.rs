//! The figures of all domains, and their total.

use std::fmt;

use indexmap::IndexMap;

use crate::Warning;
use crate::judge::judge;
use crate::trace::Trace;

/// How a figure was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// From the growth of an energy counter.
    Counter,
    /// From readings of the power.
    Polled,
}

/// What one domain drew. What is not known is `None`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Figure {
    /// Such as `package-0` or `gpu 1`.
    pub name: String,
    /// Whether it belongs in the total, which a part of another domain does not.
    pub counted: bool,
    /// The mean over all the time.
    pub power_w: Option<f64>,
    /// The mean under confirmed load.
    pub active_power_w: Option<f64>,
    /// The energy over all the time.
    pub energy_j: Option<f64>,
    /// That time.
    #[serde(skip)]
    pub duration_s: Option<f64>,
    /// Where the power and the energy are from.
    pub method: Option<Method>,
    /// Its sustained power limit.
    pub limit_w: Option<f64>,
    /// The mean of a GPU's utilization as a fraction, or of the number of busy cores.
    #[serde(skip)]
    pub load: Option<f64>,
    /// The number of samples.
    pub samples: usize,
    /// The number of those under confirmed load.
    pub loaded_samples: Option<usize>,
}

/// A warning, with the domains that it is about. With none, it is about the whole reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    /// Their names.
    pub domains: Vec<String>,
    /// The warning.
    pub warning: Warning,
}

/// What a meter or a log shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// One for each domain.
    pub figures: Vec<Figure>,
    /// The reasons to doubt them, or to have none.
    pub doubts: Vec<Doubt>,
}

impl Reading {
    pub(crate) fn of(traces: &[Trace], general: impl IntoIterator<Item = Warning>) -> Reading {
        // Domains with the same warning share a doubt. A warning has floats, so its text is the key.
        let mut doubts = IndexMap::new();
        let mut doubt = |domain: Option<&String>, warning: Warning| {
            let entry = doubts.entry(format!("{warning:?}"));
            entry.or_insert(Doubt { domains: Vec::new(), warning }).domains.extend(domain.cloned());
        };
        let mut reading = Reading::default();
        general.into_iter().for_each(|warning| doubt(None, warning));
        for trace in traces {
            let (figure, mut warnings) = judge(trace);
            // What is wrong with a part does not touch the total.
            if let Some(beside) = trace.domain.beside.clone() {
                warnings = vec![Warning::NotAdded { beside }];
            }
            warnings.into_iter().for_each(|warning| doubt(Some(&figure.name), warning));
            reading.figures.push(figure);
        }
        if reading.power_w().is_some() {
            let lacking = reading.counted().filter(|figure| figure.power_w.is_none());
            lacking.for_each(|figure| doubt(Some(&figure.name), Warning::LeftOut));
        }
        Reading { doubts: doubts.into_values().collect(), ..reading }
    }

    /// The figures that belong in the total.
    pub fn counted(&self) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(|figure| figure.counted)
    }

    fn total(&self, of: fn(&Figure) -> Option<f64>) -> Option<f64> {
        self.counted().filter_map(of).reduce(|sum, each| sum + each)
    }

    /// The sum of the devices' mean powers.
    pub fn power_w(&self) -> Option<f64> {
        self.total(|figure| figure.power_w)
    }

    /// The same, unless some device has no figure.
    pub fn whole_power_w(&self) -> Option<f64> {
        self.power_w().filter(|_| self.counted().all(|figure| figure.power_w.is_some()))
    }

    /// The sum of the powers under load, over the devices that were under load.
    pub fn active_power_w(&self) -> Option<f64> {
        self.total(|figure| figure.active_power_w)
    }

    /// The sum of the devices' energies.
    pub fn energy_j(&self) -> Option<f64> {
        self.total(|figure| figure.energy_j)
    }

    /// The longest time that a device was watched.
    pub fn duration_s(&self) -> Option<f64> {
        self.counted().filter_map(|figure| figure.duration_s).reduce(f64::max)
    }

    /// The sum of the sustained power limits, if every device has one.
    pub fn limit_w(&self) -> Option<f64> {
        let limits = self.counted().map(|figure| figure.limit_w);
        limits.sum::<Option<f64>>().filter(|watts| *watts > 0.0)
    }

    /// `counter`, `polled`, or `mixed` if the devices differ.
    pub fn method(&self) -> Option<&'static str> {
        let mut methods = self.counted().filter_map(|figure| figure.method);
        let first = methods.next()?;
        Some(if methods.all(|method| method == first) { first.name() } else { "mixed" })
    }

    /// Whether there is a total with nothing against it. A wrap that was undone is nothing.
    pub fn is_sound(&self) -> bool {
        let harmless = |doubt: &Doubt| matches!(doubt.warning, Warning::Wrapped { .. });
        self.whole_power_w().is_some() && self.doubts.iter().all(harmless)
    }
}

impl Method {
    /// Its name for programs.
    pub fn name(self) -> &'static str {
        match self {
            Method::Counter => "counter",
            Method::Polled => "polled",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Method::Counter => "energy counter",
            Method::Polled => "polled power",
        })
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.domains.is_empty() {
            true => self.warning.fmt(f),
            false => write!(f, "{}: {}", self.domains.join(", "), self.warning),
        }
    }
}
