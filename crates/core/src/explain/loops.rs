//! The function that a kernel was read from: what became of its loops, and what they cost as they are written.

use indexmap::IndexMap;
use serde::Serialize;

use super::reuse::Reuse;
use crate::prediction::levels;
use crate::{Derivation, Realization, text};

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

    /// Its table, and for each cache how its traffic compares with that of the `derived` code.
    pub fn traffic(&self, derived: &Derivation) -> String {
        let both = self.traffic_bytes.iter().zip(&derived.cost().model.traffic_bytes);
        let level = |((name, written), derived): ((&String, &f64), &f64)| {
            format!("{name} {} against {}", text::bytes(*written), text::bytes(*derived))
        };
        let words =
            format!("As written, and as derived: {}.", Vec::from_iter(both.map(level)).join(", "));
        format!("{}\n{}", self.reuse.traffic(&self.derivation), text::wrap("  ", &words))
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
