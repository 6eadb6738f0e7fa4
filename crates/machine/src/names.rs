//! The fields whose words the program interprets, and the words that it knows.
//!
//! A setting is held to them. A file is not, since it may describe what only a later release knows.

use crate::{Key, MatrixUnit, Value};

const CPU_SETS: [&str; 9] =
    ["sse2", "avx", "avx2", "avx512", "neon", "sve", "sve2", "rvv", "generic"];
const INTEL_GPUS: [&str; 8] = ["gen9", "gen11", "xe-lp", "xe-hp", "xe-hpg", "pvc", "xe2", "xe3"];
const UNITS: [&str; 3] = ["vector", "fma", "matrix"];
const FEATURES: [&str; 4] =
    ["shuffle", "cp.async", MatrixUnit::ALL[0].name, MatrixUnit::ALL[1].name];

impl Key {
    /// The value as the program spells it, unless it has a word that means nothing in this field.
    pub(crate) fn spelt(self, value: Value) -> Result<Value, String> {
        let unknown = |word: &str, known: String| {
            format!("{} cannot be `{word}`; there are {known}", self.path())
        };
        let among = |known: &[&str], words: &[String]| {
            let find = |word: &String| match known.iter().find(|k| k.eq_ignore_ascii_case(word)) {
                Some(found) => Ok(found.to_string()),
                None => Err(unknown(word, known.join(", "))),
            };
            words.iter().map(find).collect::<Result<_, _>>().map(Value::List)
        };
        match (self, &value) {
            (Key::Units, Value::List(words)) => among(&UNITS, words),
            (Key::GpuFeatures, Value::List(words)) => among(&FEATURES, words),
            (Key::Isa, Value::Text(word)) => match word.to_ascii_lowercase() {
                name if is_isa(&name) => Ok(Value::Text(name)),
                _ => {
                    let (cpus, intel) = (CPU_SETS.join(", "), INTEL_GPUS.join(", "));
                    let gpus = "NVIDIA's such as sm_90, AMD's such as gfx90a, and Intel's";
                    Err(unknown(word, format!("{cpus}; and for GPUs {gpus} {intel}")))
                }
            },
            _ => Ok(value),
        }
    }
}

fn is_isa(name: &str) -> bool {
    let is_number = |text: &str, digits: [usize; 2], radix| {
        digits.contains(&text.len())
            && text.starts_with(|c: char| c.is_ascii_digit())
            && text.chars().all(|c| c.is_digit(radix))
    };
    match (name.strip_prefix("sm_"), name.strip_prefix("gfx")) {
        (Some(chip), _) => is_number(chip.strip_suffix(['a', 'f']).unwrap_or(chip), [2, 3], 10),
        // Options such as `:xnack-` may follow.
        (_, Some(chip)) => is_number(chip.split(':').next().unwrap_or(chip), [3, 4], 16),
        _ => CPU_SETS.contains(&name) || INTEL_GPUS.contains(&name),
    }
}
