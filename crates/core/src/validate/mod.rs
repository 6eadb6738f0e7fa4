//! Predicted against measured, over a suite that a seed draws or over a table of timings.

mod case;
mod draw;
mod errors;
mod fit;
pub mod measurements;
mod rounds;
mod sizes;
mod summary;
pub mod table;
mod terms;

use std::collections::BTreeMap;
use std::path::Path;

use rhocast_machine::Key;
use rhocast_measure::{LOCAL, median, quantile};

use crate::{Device, Error, ErrorKind, Machine, Options, Result};
pub use case::Case;
use case::Spec;
pub use errors::Errors;
use measurements::{Defaults, Table};
pub use summary::{Row, ValidationSummary};
pub use terms::{Nest, TermError, Terms};

/// The machine was disturbed if reference loops differ by this fraction, or as many samples are set aside.
const DISTURBED: f64 = 0.10;
/// A reference loop that is this far from the probe's figure shows another machine than it did.
const STALE: f64 = 0.07;
/// The family of the cases whose arrays and scratch fit in the L2 caches of their threads.
const FITTING: &str = "in L1 or L2";
/// The most cases and rounds of a suite.
const MAX_COUNT: usize = 10_000;

/// Which cases [`Suite::run`] draws, and how it measures them.
#[derive(Clone, Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Suite {
    /// It decides the kernels, their sizes, types, realizations and threads.
    pub seed: u64,
    /// How many cases there are.
    pub cases: usize,
    /// How often each is timed.
    pub rounds: usize,
    /// The cases' predicted times spread evenly, by their logarithm, from 1 µs to this.
    pub longest_s: f64,
    /// Kernels to draw from beside the built-in ones and generated einsums, as [`crate::Kernel::new`]
    /// takes them.
    pub kernels: Vec<String>,
    /// Whether each call finds its arrays in no cache.
    pub cold: bool,
    /// Where the cases run.
    #[serde(skip)]
    pub device: Device,
}

/// What a validation found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validation {
    /// The cases, in the order of the draw or of the table.
    pub cases: Vec<Case>,
    /// For each round, the rate of a loop of FMAs as a fraction of the machine's `peak.core_f32`.
    pub reference: Vec<f64>,
    /// Reasons to doubt it, as sentences.
    pub warnings: Vec<String>,
}

impl Suite {
    /// 120 cases of up to a second, in 5 rounds. That takes two or three minutes.
    pub fn new(seed: u64) -> Suite {
        Suite {
            seed,
            cases: 120,
            rounds: 5,
            longest_s: 1.0,
            kernels: Vec::new(),
            cold: false,
            device: Device::Cpu,
        }
    }

    /// Draws the cases, predicts all of them for `machine`, and only then verifies and times them here.
    /// `progress` is told the fraction that is done, and says whether to go on.
    pub fn run(
        &self,
        machine: &Machine,
        progress: &mut dyn FnMut(f64, &'static str) -> bool,
    ) -> Result<Validation> {
        let progress = &mut stoppable(progress);
        self.check()?;
        let device = self.device.backend().about(1)?.notes;
        progress(0.0, "predicting")?;
        let (mut cases, derivations): (Vec<_>, Vec<_>) =
            draw::cases(self, machine, device.lacks_f64)?.into_iter().unzip();
        let rates = rounds::measure(&mut cases, &derivations, self.rounds, progress)?;
        for (case, derivation) in cases.iter_mut().zip(&derivations) {
            case.error_at_clock = case.at_clock(derivation);
        }
        let probed = machine.0.number(Key::CorePeakF32);
        let reference: Vec<f64> = rates.iter().filter_map(|rate| Some(rate / probed?)).collect();
        let mut validation = Validation { cases, warnings: doubts(&reference), reference };
        validation.warnings.extend(device.artifact);
        let Errors { disturbed, median_with_disturbed, .. } = validation.errors();
        if disturbed > DISTURBED {
            let never = validation.cases.iter().filter(|case| case.samples_s.is_empty()).count();
            validation.warnings.push(format!(
                "the machine was disturbed: {:.0}% of the samples shared a core with something \
                 else and were set aside, and {never} of the cases have no others; with them the \
                 median error is {:.1}%",
                100.0 * disturbed,
                100.0 * median_with_disturbed
            ));
        }
        Ok(validation)
    }

    fn check(&self) -> Result<()> {
        for (name, count) in [("cases", self.cases), ("rounds", self.rounds)] {
            if !(1..=MAX_COUNT).contains(&count) {
                return Err(Error::input(format!(
                    "the number of {name} must be from 1 to {MAX_COUNT}, and is {count}"
                )));
            }
        }
        if !(draw::SHORTEST_S..=60.0).contains(&self.longest_s) {
            return Err(Error::input(format!(
                "the longest case must take from 1e-6 to 60 seconds, and not {}",
                self.longest_s
            )));
        }
        Ok(())
    }
}

fn stoppable(
    progress: &mut dyn FnMut(f64, &'static str) -> bool,
) -> impl FnMut(f64, &'static str) -> Result<()> {
    let stopped = || Error::new(ErrorKind::Check, "the validation was stopped");
    move |done, activity| progress(done, activity).then_some(()).ok_or_else(stopped)
}

fn doubts(reference: &[f64]) -> Vec<String> {
    if reference.is_empty() {
        return Vec::new();
    }
    let mut doubts = Vec::new();
    let range = quantile(reference, 1.0) / quantile(reference, 0.0) - 1.0;
    if range > DISTURBED {
        doubts.push(format!(
            "the machine was disturbed: a reference loop changed by {:.0}% between rounds; \
             run again when nothing else uses it",
            100.0 * range
        ));
    }
    let change = median(reference) - 1.0;
    if change.abs() > STALE {
        doubts.push(format!(
            "the probe is stale: a reference loop ran {:.0}% {} than it found; run `rhocast probe`",
            100.0 * change.abs(),
            if change > 0.0 { "faster" } else { "slower" }
        ));
    }
    doubts
}

impl Validation {
    /// Predicts each row of a CSV file of timings, and runs nothing. `machine` is asked for the
    /// machine that a row names, or with `None` for that of the rows that name none.
    pub fn from_table(
        path: impl AsRef<Path>,
        machine: &mut dyn FnMut(Option<&str>) -> Result<Machine>,
    ) -> Result<Validation> {
        Table::read(&[path])?.validate(&Defaults::default(), None, machine)
    }

    /// The same, where `machine` takes the rows that name it or none, and all the rows of a table
    /// about one machine.
    pub fn from_table_on(path: impl AsRef<Path>, machine: &Machine) -> Result<Validation> {
        let open = &mut |name: Option<&str>| name.map_or_else(Machine::local, Machine::open);
        Table::read(&[path])?.validate(&Defaults::default(), Some(machine), open)
    }

    /// The same, where `options` open the machines, and `machine` names the one that the user gave.
    #[doc(hidden)]
    pub fn from_table_with(
        path: &Path,
        defaults: &Defaults,
        machine: Option<&str>,
        options: &Options,
    ) -> Result<Validation> {
        let (table, gave) = (Table::read(&[path])?, machine.map(|name| options.open_machine(name)));
        let open = &mut |name: Option<&str>| options.open_machine(name.unwrap_or(LOCAL));
        table.validate(defaults, gave.transpose()?.as_ref(), open)
    }

    /// The errors of the cases that have the same key, for each key.
    fn grouped<'a>(&'a self, key: fn(&'a Case) -> Option<&'a str>) -> Vec<(&'a str, Errors)> {
        let mut groups = BTreeMap::<&str, Vec<&Case>>::new();
        for (key, case) in self.cases.iter().filter_map(|case| Some((key(case)?, case))) {
            groups.entry(key).or_default().push(case);
        }
        groups.into_iter().map(|(key, cases)| (key, Errors::of(&cases))).collect()
    }

    /// The errors of all cases.
    pub fn errors(&self) -> Errors {
        Errors::of(&self.cases.iter().collect::<Vec<_>>())
    }

    /// The errors by kind of kernel, by realization, by threads and by size, for the families that have cases.
    pub fn families(&self) -> Vec<(&'static str, Errors)> {
        let names = ["built-in", "file", "einsum", "derived", "single-row", "scalar", "library"];
        let family = |name: &'static str| {
            let threads = |case: &Case| match (case.launch, case.threads) {
                (Some(_), _) => "",
                (None, 1) => "one thread",
                (None, _) => "threads",
            };
            let belongs = |case: &&Case| {
                let fit = if case.fits_l2 { FITTING } else { "" };
                [case.family, case.realization.name(), threads(case), fit].contains(&name)
            };
            let cases: Vec<&Case> = self.cases.iter().filter(belongs).collect();
            (!cases.is_empty()).then(|| (name, Errors::of(&cases)))
        };
        names.into_iter().chain(["one thread", "threads", FITTING]).filter_map(family).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::doubts;

    #[test]
    fn the_reference_loop_tells_a_disturbance_from_a_stale_probe() {
        assert_eq!(doubts(&[0.98, 1.03, 1.0]), [""; 0]);
        let [disturbed] = &doubts(&[1.0, 0.8, 1.0])[..] else { panic!() };
        assert!(disturbed.contains("disturbed") && disturbed.contains("25%"));
        let [stale] = &doubts(&[0.8, 0.81, 0.8])[..] else { panic!() };
        assert!(stale.contains("stale") && stale.contains("20% slower"));
    }
}
