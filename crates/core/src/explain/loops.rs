//! The function that a kernel was read from: what became of its loops, and what they cost as they are written.

use indexmap::IndexMap;
use serde::Serialize;

use super::reuse::Reuse;
use crate::prediction::levels;
use crate::{Derivation, Realization, text};

/// An array is named if the derived code saves this fraction of a cache's traffic on it.
const WASTED: f64 = 0.2;

/// The loops in the source's own order, as plain scalar code on one thread.
#[derive(Serialize)]
pub struct AsWritten {
    reuse: Reuse,
    traffic_bytes: IndexMap<String, f64>,
    #[serde(skip)]
    derivation: Derivation,
}

impl AsWritten {
    pub fn of(derived: &Derivation) -> Option<AsWritten> {
        let options = derived.options().clone().unpinned().machine(derived.machine().clone());
        let kernel = derived.form().cpu().and(derived.kernel().as_written())?;
        let derivation =
            kernel.derive(&options.threads(1).realization(Realization::Scalar(Vec::new()))).ok()?;
        let traffic_bytes =
            levels(derivation.cost().model.traffic_bytes.iter().map(|bytes| bytes.round()));
        Some(AsWritten { reuse: Reuse::of(&derivation), traffic_bytes, derivation })
    }

    /// Which arrays it moves more often than the `derived` code does and why, and then the totals.
    pub fn diagnosis(&self, derived: &Derivation) -> String {
        let (model, cache) = (&derived.cost().model, derived.machine().0.shape().caches[0]);
        let (mut strided, mut repeated, mut uncached) = (Vec::new(), Vec::new(), Vec::new());
        let own = &self.derivation.cost().model;
        for array in &own.arrays {
            // An array that has non-temporal stores, or is never stored, has no traffic.
            let ours = model.arrays.iter().find(|it| it.name == array.name);
            let is_wasteful = |level: usize| {
                array.bytes[level] - ours.map_or(0.0, |it| it.bytes[level])
                    > WASTED * own.traffic_bytes[level]
                    && own.traffic_bytes[level] > (1.0 + WASTED) * model.traffic_bytes[level]
            };
            if (0..array.bytes.len()).any(is_wasteful) {
                let lines = self.reuse.spatial(array.buffer).unwrap_or(0.0);
                let is_strided = lines > (cache.size / cache.line) as f64;
                match ours {
                    _ if is_strided => strided.push(&array.name),
                    Some(_) => repeated.push(&array.name),
                    None => uncached.push(&array.name),
                }
            }
        }
        let mut sentences = Vec::new();
        if !strided.is_empty() {
            sentences.push(format!(
                "The innermost loop does not follow the order of {} in memory, so a line leaves L1 before its next element is used.",
                text::list(strided)
            ));
        }
        if !repeated.is_empty() {
            sentences.push(format!(
                "Lines of {} leave a cache before the loops come back to them. The derived code uses them more often while they are there.",
                text::list(repeated)
            ));
        }
        if !uncached.is_empty() {
            let names = text::list(uncached);
            sentences.push(format!("The derived code keeps {names} out of the caches."));
        }
        if sentences.is_empty() {
            sentences.push("The derived code saves little traffic. Any gain is from vectors, registers and threads.".into());
        }
        let both = self.traffic_bytes.iter().zip(&model.traffic_bytes);
        let level = |((name, written), derived): ((&String, &f64), &f64)| {
            format!("{name} {} against {}", text::bytes(*written), text::bytes(*derived))
        };
        let levels = Vec::from_iter(both.map(level)).join(", ");
        sentences.push(format!("Modelled traffic as written, and as derived: {levels}."));
        text::wrap("  ", &sentences.join(" "))
    }

    pub fn traffic(&self) -> String {
        self.reuse.traffic(&self.derivation)
    }

    pub fn growth(&self) -> String {
        self.reuse.growth()
    }
}

/// What became of each loop, and then the kernel.
pub fn decisions(derivation: &Derivation) -> String {
    let Some(origin) = derivation.kernel().origin() else { return String::new() };
    let row =
        |it: &rhocast_loops::Decision| [it.line.to_string(), it.counter.clone(), it.words.clone()];
    let rows = [["line", "loop", "becomes"].map(String::from)]
        .into_iter()
        .chain(origin.translation.loops.iter().map(row));
    format!(
        "{}\n{}",
        text::table("  ", &Vec::from_iter(rows)),
        text::code("  ", &origin.translation.text)
    )
}

/// Where the kernel departs from the letter of its source.
pub fn rows(derivation: &Derivation) -> Vec<[String; 2]> {
    let Some(origin) = derivation.kernel().origin() else { return Vec::new() };
    let (sums, arrays) = (&origin.translation.reordered, &origin.translation.assumed_disjoint);
    let constants =
        origin.fit.constants.iter().map(|(name, value)| format!(", with {name}={value}"));
    let file = origin
        .function
        .files()
        .next()
        .map(|file| file.display().to_string() + &constants.collect::<String>());
    let keep = derivation.options().frontend().option("keep-order", "");
    let rows = [
        ("read from", file),
        (
            "reordered",
            (!sums.is_empty()).then(|| {
                format!(
                    "the terms of {}; {} keeps the source's order",
                    text::list(sums),
                    keep.trim()
                )
            }),
        ),
        (
            "overlap",
            (!arrays.is_empty()).then(|| {
                format!(
                    "{} are taken not to overlap, which the source does not promise",
                    text::list(arrays)
                )
            }),
        ),
    ];
    rows.into_iter().filter_map(|(label, words)| Some([label.into(), words?])).collect()
}
