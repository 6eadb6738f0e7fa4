//! One launch of a kernel, with its metrics as numbers.

use rhocast_text::Notation;

/// The threads of a warp.
pub const WARP: f64 = 32.0;

#[derive(Debug, Default)]
pub struct Launch {
    pub name: String,
    pub architecture: Option<String>,
    /// The sizes of its grid and of a block.
    pub blocks: Option<f64>,
    pub block_threads: Option<f64>,
    /// Whether rocprof wrote it.
    pub is_amd: bool,
    /// What looks damaged in its rows.
    pub doubt: Option<String>,
    /// Each metric's name, unit and value as they were printed, until [`read_values`] has them all.
    printed: Vec<[String; 3]>,
    pub metrics: Vec<Metric>,
}

#[derive(Debug)]
pub struct Metric {
    /// As it was printed.
    pub name: String,
    /// The same in lower case, with `_` for all that is neither a letter nor a digit. So a label
    /// such as `SM: Pipe Tensor Cycles Active` reads like the metric that it stands for.
    pub key: String,
    /// A percentage as a fraction, a time in seconds, or a count.
    pub value: f64,
    pub is_fraction: bool,
}

/// Turns the printed values into numbers. All are in the locale of whoever ran the profiler.
pub fn read_values(launches: &mut [Launch]) {
    let printed = launches.iter().flat_map(|launch| &launch.printed);
    let notation = Notation::of(printed.map(|[.., value]| value.as_str()));
    for launch in launches {
        for [name, unit, value] in std::mem::take(&mut launch.printed) {
            launch.read(&name, &unit, value.trim_end_matches(['%', ' ']), notation);
        }
    }
}

impl Launch {
    pub fn named(name: &str) -> Launch {
        Launch { name: name.into(), ..Launch::default() }
    }

    /// Keeps a metric if it has a value, which `n/a` is not.
    pub fn add(&mut self, name: &str, unit: &str, value: &str) {
        if value.starts_with(|c: char| c.is_ascii_digit()) {
            self.printed.push([name, unit, value].map(String::from));
        }
    }

    fn read(&mut self, name: &str, unit: &str, value: &str, notation: Notation) {
        let key = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let is_fraction = unit == "%" || key.contains("_pct");
        let is_whole =
            !is_fraction && !is_time(&key) && scale(unit) == 1.0 && !key.ends_with("_avg");
        // The profilers print no fraction of three digits, so a mark that is in doubt groups thousands.
        let fraction = notation.read(value).ok().filter(|_| !is_whole);
        let Some(number) = fraction.or_else(|| notation.count(value).ok()) else { return };
        let value = if is_fraction { number / 100.0 } else { number * scale(unit) };
        match key.as_str() {
            "grid_size" | "launch__grid_size" => self.blocks = Some(value),
            "block_size" | "launch__block_size" => self.block_threads = Some(value),
            _ => {}
        }
        self.metrics.push(Metric { name: crate::names::printable(name), key, value, is_fraction });
    }

    /// From such as `8.0`.
    pub fn set_capability(&mut self, text: &str) {
        let digits = text.trim().replace(['.', ','], "");
        let number = digits.parse::<u16>().ok().map(|n| if n < 20 { n * 10 } else { n });
        self.architecture = number.map(|number| format!("sm_{number}"));
    }

    pub fn seconds(&self) -> Option<f64> {
        self.value(is_time)
    }

    pub fn cycles(&self) -> Option<f64> {
        self.value(|key| key == "elapsed_cycles" || key == "sm__cycles_elapsed_avg")
    }

    fn value(&self, is_it: fn(&str) -> bool) -> Option<f64> {
        self.metrics.iter().find(|metric| is_it(&metric.key)).map(|metric| metric.value)
    }

    pub fn warps(&self) -> Option<f64> {
        Some(self.blocks? * (self.block_threads? / WARP).ceil())
    }
}

fn is_time(key: &str) -> bool {
    key == "duration" || key == "gpu__time_duration_sum"
}

/// The product of extents such as `(128, 1, 1)`.
pub fn volume(text: &str) -> Option<f64> {
    let extents = text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',');
    extents.map(|extent| extent.trim().parse::<u32>().ok().map(f64::from)).product()
}

/// ncu picks a prefix for each value anew.
fn scale(unit: &str) -> f64 {
    match unit {
        "nsecond" | "ns" => 1e-9,
        "usecond" | "us" => 1e-6,
        "msecond" | "ms" => 1e-3,
        "Kinst" => 1e3,
        "Minst" => 1e6,
        "Ginst" => 1e9,
        _ => 1.0,
    }
}
