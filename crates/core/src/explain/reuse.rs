//! Reuse distances, their growth with the sizes, and the roofline.

use indexmap::IndexMap;
use rhocast_model::growth::Growth;
use serde::Serialize;

use crate::kernel::STRUCTURAL;
use crate::prediction::levels;
use crate::text::{self, BOLD};
use crate::{Derivation, Roofline};

/// Growth takes dozens of derivations, and the totals of a longer kernel tell little about any stage.
const MOST_GROWN_STAGES: usize = 100;

/// What is about growth is `None` if no size is large, or if the kernel is long or refuses equal sizes.
#[derive(Serialize)]
pub struct Reuse {
    /// The sizes that grow together.
    n: Option<Vec<String>>,
    arrays: Vec<Distances>,
    ranges: Option<IndexMap<String, Vec<Range>>>,
    /// At the given sizes, with the temporaries.
    #[serde(skip)]
    buffers: Vec<rhocast_model::Reuse>,
}

#[derive(Serialize)]
struct Distances {
    name: String,
    temporal: Distance,
    spatial: Distance,
}

#[derive(Serialize)]
struct Distance {
    lines: Option<f64>,
    formula: Option<String>,
    outgrows: Option<IndexMap<String, Option<i64>>>,
}

#[derive(Serialize)]
struct Range {
    from_n: i64,
    flops_per_byte: String,
    bytes: IndexMap<String, String>,
}

fn buffers(derivation: &Derivation) -> Option<Vec<rhocast_model::Reuse>> {
    Some(derivation.form().cpu()?.reuse(derivation))
}

/// Derives the kernel again on one thread, with each of `names` at n.
fn grown(derivation: &Derivation, names: &[String], n: i64) -> Option<Derivation> {
    let (kernel, mut options) =
        (derivation.kernel(), derivation.options().clone().dense().threads(1));
    let was_read = kernel.0.is_einsum() && !options.bindings.inputs.is_empty();
    let bindings = &mut options.bindings;
    bindings.dtype =
        bindings.dtype.or_else(|| was_read.then(|| derivation.dnf().arrays[0].declared));
    bindings.inputs.clear();
    let size = |(name, own): (&str, i64)| {
        (name.into(), if names.iter().any(|it| it == name) { n } else { own })
    };
    bindings.values = derivation.sizes().map(size).collect();
    kernel.derive(&options.machine(derivation.machine().clone())).ok()
}

impl Reuse {
    pub fn of(derivation: &Derivation) -> Reuse {
        let large = derivation.sizes().filter(|(_, value)| *value > STRUCTURAL);
        let names: Vec<String> = large.map(|(name, _)| name.into()).collect();
        let (own, arrays) = (buffers(derivation), derivation.arrays());
        let at = |n| {
            grown(derivation, &names, n).and_then(|it| Some((it.flops() as f64, buffers(&it)?)))
        };
        let is_short = derivation.dnf().stages.len() <= MOST_GROWN_STAGES;
        let growth = own.as_ref().filter(|_| is_short && !names.is_empty()).and_then(|_| {
            let element_bytes = derivation.dnf().compute.bytes();
            Growth::of(&derivation.machine().0.shape(), element_bytes, arrays.len(), &at)
        });
        let (growth, buffers) = (growth.as_ref(), own.unwrap_or_default());
        let distances = |(at, array): (usize, &crate::ArrayInfo)| {
            let own = buffers.iter().find(|reuse| reuse.buffer.0 as usize == at);
            let [temporal, spatial] = [0, 1].map(|kind| {
                let grown = growth.map(|growth| &growth.distances[at][kind]);
                Distance {
                    lines: own.and_then(|own| [own.temporal, own.spatial][kind]),
                    formula: grown.and_then(|it| it.formula.as_ref()).map(ToString::to_string),
                    outgrows: grown.map(|it| levels(it.outgrows.clone())),
                }
            });
            Distances { name: array.name.clone(), temporal, spatial }
        };
        let range = |range: &rhocast_model::growth::Range| Range {
            from_n: range.from,
            flops_per_byte: range.intensity.clone(),
            bytes: arrays.iter().map(|array| array.name.clone()).zip(range.bytes.clone()).collect(),
        };
        Reuse {
            n: growth.map(|_| names.clone()),
            arrays: arrays.iter().enumerate().map(distances).collect(),
            ranges: growth
                .map(|it| levels(it.ranges.iter().map(|own| own.iter().map(range).collect()))),
            buffers,
        }
    }

    /// The lines between the use of a buffer's element and that of its neighbour.
    pub fn spatial(&self, buffer: rhocast_onf::BufferId) -> Option<f64> {
        self.buffers.iter().find(|reuse| reuse.buffer == buffer)?.spatial
    }

    /// Each buffer's distances at the given sizes, beside its traffic.
    pub fn traffic(&self, derivation: &Derivation) -> String {
        let model = &derivation.cost().model;
        let lines =
            |distance: Option<f64>| distance.map_or("none".into(), |lines| format!("{lines:.0}"));
        let row = |start: [String; 3], bytes: &[f64]| {
            start.into_iter().chain(bytes.iter().copied().map(text::bytes)).collect::<Vec<_>>()
        };
        let header = ["array", "temporal", "spatial"].map(String::from).into_iter();
        let mut rows = vec![header.chain(levels(&model.traffic_bytes).into_keys()).collect()];
        for array in &model.arrays {
            let own = self.buffers.iter().find(|reuse| reuse.buffer == array.buffer);
            let [temporal, spatial] =
                own.map_or([None; 2], |own| [own.temporal, own.spatial]).map(lines);
            rows.push(row([array.name.clone(), temporal, spatial], &array.bytes));
        }
        rows.push(row(["in all", "", ""].map(String::from), &model.traffic_bytes));
        text::table("  ", &rows)
    }

    /// Where each distance outgrows each cache, and the traffic in between.
    pub fn growth(&self) -> String {
        let Some((names, ranges)) = self.n.as_ref().zip(self.ranges.as_ref()) else {
            return String::new();
        };
        let levels = ranges.keys().map(|level| format!("outgrows {level}"));
        let mut rows: Vec<Vec<String>> = vec![
            ["array", "reuse", "distance"].map(String::from).into_iter().chain(levels).collect(),
        ];
        for Distances { name, temporal, spatial } in &self.arrays {
            for (kind, Distance { formula, outgrows, .. }) in
                [("temporal", temporal), ("spatial", spatial)]
            {
                let limits = || outgrows.iter().flat_map(IndexMap::values);
                let sign = if formula.is_some() { '=' } else { '≈' };
                let at = |n: &Option<i64>| {
                    n.map_or("never".into(), |n| format!("n {sign} {}", text::grouped(n)))
                };
                if formula.is_some() || limits().any(Option::is_some) {
                    let start =
                        [name, kind, formula.as_deref().unwrap_or("no formula")].map(String::from);
                    rows.push(start.into_iter().chain(limits().map(at)).collect());
                }
            }
        }
        let mut traffic = vec![["into", "from n", "FLOP/byte", "bytes"].map(String::from)];
        for (level, ranges) in ranges {
            traffic.extend(ranges.iter().map(|Range { from_n, flops_per_byte, bytes }| {
                let bytes =
                    Vec::from_iter(bytes.iter().map(|(name, bytes)| format!("{name} {bytes}")));
                [level.clone(), text::grouped(*from_n), flops_per_byte.clone(), bytes.join(", ")]
            }));
        }
        let sizes = names.join(" = ");
        let setting =
            format!("With {sizes} = n, for a cold call on one thread, by capacity alone.");
        let distances =
            if rows.len() > 1 { text::table("  ", &rows) + "\n" } else { String::new() };
        format!("{}\n{distances}{}", text::wrap("  ", &setting), text::table("  ", &traffic))
    }
}

pub fn roofline(roofline: &Roofline) -> String {
    let flops = |rate| text::prefixed(rate, "FLOP/s");
    let mut rows =
        vec![["from", "bandwidth", "ridge", "FLOP/byte", "attainable"].map(String::from)];
    rows.extend(roofline.roofs.iter().map(|roof| {
        [
            roof.source.clone(),
            text::prefixed(roof.bandwidth, "B/s"),
            text::digits(roof.ridge),
            roof.intensity.map_or("no traffic".into(), text::digits),
            flops(roof.attainable),
        ]
    }));
    let gain = roofline.gain_over_scalar.map(|gain| {
        format!(
            " That is at most {BOLD}{}×{BOLD:#} the scalar code's modelled rate.",
            text::digits(gain)
        )
    });
    let modelled = roofline.roofs.iter().filter(|roof| !roof.measured).map(|roof| &*roof.source);
    let caveat = match modelled.collect::<Vec<_>>().join(" or ") {
        _ if roofline.emulated => " These ceilings are artifacts of the emulator.".into(),
        levels if levels.is_empty() => levels,
        levels => format!(" No bandwidth of {levels} here is a measured one."),
    };
    let summary = format!(
        "The peak is {}, and {} is attainable.{}{caveat}",
        flops(roofline.peak),
        flops(roofline.attainable),
        gain.unwrap_or_default()
    );
    format!("{}\n{}", text::table("  ", &rows), text::wrap("  ", &summary))
}
