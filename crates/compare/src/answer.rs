//! What every comparison says: its verdict, its rounds, its hashes and its environment.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use rhocast_core::{Comparison, Error, ErrorKind, Round, Verification, text};
use rhocast_device::{Compiler, host};
use rhocast_measure::median;
use rhocast_measure::paired::Protocol;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::hashes::Hashed;

/// If A's time in some round is further than this fraction from its median, noise can hide a difference.
const NOISY: f64 = 0.2;

/// It serializes as `rhocast compare --json`, and reads that back.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Compared {
    /// A sweep has none, unless some other point could be timed.
    #[serde(flatten, serialize_with = "or_nulls")]
    pub comparison: Option<Comparison>,
    #[serde(flatten)]
    pub sides: Option<Sides>,
    #[serde(flatten)]
    pub swept: Option<Sweep>,
    #[serde(skip_deserializing)]
    hashes: Vec<Hashed>,
    pub environment: Option<Environment>,
    pub warnings: Vec<String>,
    /// A check that failed, although there are times to show.
    #[serde(skip)]
    pub failure: Option<Error>,
}

#[derive(Serialize, Deserialize)]
pub struct Sides {
    pub verdict: String,
    protocol: Protocol,
    pub a: Entry,
    pub b: Entry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_timed: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Entry {
    Kernel {
        /// Its own, as they were given.
        options: String,
        kernel: String,
        machine: String,
        device: String,
        realization: String,
        threads: usize,
        levers: Vec<String>,
        flags: Option<Vec<String>>,
        time_s: f64,
        setup_s: f64,
        #[serde(skip_deserializing)]
        verified: Box<Verification>,
    },
    Command {
        command: String,
        time_s: f64,
        output_sha256: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub kernel: String,
    pub sweep: Swept,
    #[serde(skip_deserializing)]
    pub verified: Verification,
}

#[derive(Serialize, Deserialize)]
pub struct Swept {
    pub field: String,
    pub fastest_other: Option<String>,
    pub derived_over_best: Option<f64>,
    pub plateau: Vec<String>,
    /// The entry that would pin the fastest other point, if that is shown to be faster.
    pub directive: Option<String>,
    pub points: Vec<Point>,
}

#[derive(Serialize, Deserialize)]
pub struct Point {
    pub value: String,
    /// `timed`, `derived`, `skipped` or `crashed`.
    pub status: String,
    pub reason: Option<String>,
    /// Its time against the derived point's.
    pub epsilon: Option<f64>,
    pub rounds: Vec<Round>,
    #[serde(skip)]
    pub raced: Option<Comparison>,
}

/// What a reader needs to repeat a comparison. What the system does not tell is `None`.
#[derive(Serialize, Deserialize)]
pub struct Environment {
    rhocast: String,
    unix_time_s: Option<u64>,
    os: String,
    os_release: Option<String>,
    arch: String,
    processor: String,
    cores: usize,
    governor: Option<String>,
    load_average: Option<f64>,
    compiler: Option<String>,
    compiler_version: Option<String>,
}

fn or_nulls<S: Serializer>(comparison: &Option<Comparison>, to: S) -> Result<S::Ok, S::Error> {
    if let Some(comparison) = comparison {
        return comparison.serialize(to);
    }
    let mut map = to.serialize_map(None)?;
    ["epsilon", "epsilon_low", "epsilon_high"]
        .iter()
        .try_for_each(|key| map.serialize_entry(key, &()))?;
    map.serialize_entry("rounds", &[(); 0]).and_then(|()| map.end())
}

impl Compared {
    pub(crate) fn of_sides(
        raced: Comparison,
        protocol: Protocol,
        [a, b]: [Entry; 2],
        seed: Option<u64>,
        self_timed: Option<bool>,
    ) -> Compared {
        let verdict = match raced {
            Comparison { difference_shown: false, .. } => "no difference shown",
            Comparison { epsilon: 0.0.., .. } => "B is slower",
            _ => "B is faster",
        };
        let times: Vec<f64> = raced.rounds.iter().map(|round| median(&round.a_samples_s)).collect();
        let usual = median(&times);
        let moved = times.iter().map(|time| (time / usual - 1.0).abs()).fold(0.0, f64::max);
        let noisy = (!raced.difference_shown && moved > NOISY).then(|| {
            format!(
                "A's own time moved by {} between rounds, which can hide a difference; run again \
                 when nothing else uses this machine",
                text::percent(moved)
            )
        });
        let sides = Some(Sides { verdict: verdict.into(), protocol, a, b, seed, self_timed });
        Compared {
            comparison: Some(raced),
            sides,
            warnings: Vec::from_iter(noisy),
            ..Compared::default()
        }
    }

    /// Hashes the files again, and adds them and the environment.
    pub(crate) fn finish(
        mut self,
        mut hashes: Vec<Hashed>,
        compiler: Option<Compiler>,
    ) -> Compared {
        hashes.iter_mut().for_each(Hashed::again);
        for changed in hashes.iter().filter(|file| file.has_changed()) {
            let message = format!("{} changed during the comparison", changed.file);
            if changed.kind == "argument" {
                self.warnings
                    .push(message + "; if it is an input, the rounds did not do the same work");
            } else {
                let hint = "the rounds may not have timed the same code; run it again";
                self.failure = Some(Error::new(ErrorKind::Check, message).hint(hint));
            }
        }
        self.warnings.dedup();
        let told = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let environment = Environment {
            rhocast: env!("CARGO_PKG_VERSION").into(),
            unix_time_s: SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .ok()
                .map(|time| time.as_secs()),
            os: std::env::consts::OS.into(),
            os_release: told("/proc/sys/kernel/osrelease"),
            arch: std::env::consts::ARCH.into(),
            processor: host::processor().name,
            cores: host::usable_cores(),
            governor: told("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            load_average: told("/proc/loadavg")
                .and_then(|text| text.split(' ').next()?.parse().ok()),
            compiler: compiler.as_ref().map(|compiler| compiler.command().into()),
            compiler_version: compiler.as_ref().and_then(Compiler::version),
        };
        Compared { hashes, environment: Some(environment), ..self }
    }
}
