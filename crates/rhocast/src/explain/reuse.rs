//! Reuse distances and the roofline, for people and as JSON.

use serde_json::{Value, json};

use super::growth::{Distance, Growth};
use crate::text::{self, BOLD};
use crate::{Derivation, Roofline};

const KINDS: [&str; 2] = ["temporal", "spatial"];

fn level_name(level: usize) -> String {
    format!("L{}", level + 1)
}

/// Each buffer's distances at the given sizes, beside its traffic.
pub fn traffic(derivation: &Derivation) -> String {
    let (model, reuse) = (derivation.model(), derivation.reuse());
    let lines =
        |distance: Option<f64>| distance.map_or("none".into(), |lines| format!("{lines:.0}"));
    let row = |start: [String; 3], bytes: &[f64]| {
        start.into_iter().chain(bytes.iter().copied().map(text::bytes)).collect::<Vec<_>>()
    };
    let levels = (0..model.traffic_bytes.len()).map(level_name);
    let mut rows =
        vec![["array", KINDS[0], KINDS[1]].map(String::from).into_iter().chain(levels).collect()];
    for array in &model.arrays {
        let own = reuse.iter().find(|reuse| reuse.buffer == array.buffer);
        let [temporal, spatial] =
            own.map_or([None; 2], |own| [own.temporal, own.spatial]).map(lines);
        rows.push(row([array.name.clone(), temporal, spatial], &array.bytes));
    }
    rows.push(row(["in all", "", ""].map(String::from), &model.traffic_bytes));
    text::table("  ", &rows)
}

pub fn growth(derivation: &Derivation, growth: Option<&Growth>) -> String {
    let Some(Growth { names, distances, ranges }) = growth else { return String::new() };
    let arrays = || derivation.arrays().iter().map(|array| array.name.clone());
    let levels = (0..ranges.len()).map(|level| format!("outgrows {}", level_name(level)));
    let mut rows: Vec<Vec<String>> =
        vec![["array", "reuse", "distance"].map(String::from).into_iter().chain(levels).collect()];
    for (name, both) in arrays().zip(distances) {
        for (kind, Distance { formula, outgrows }) in KINDS.into_iter().zip(both) {
            if formula.is_none() && outgrows.iter().all(Option::is_none) {
                continue;
            }
            let sign = if formula.is_some() { '=' } else { '≈' };
            let at = |n: &Option<i64>| {
                n.map_or("never".into(), |n| format!("n {sign} {}", text::grouped(n)))
            };
            let formula = formula.as_ref().map_or("no formula".into(), ToString::to_string);
            rows.push(
                [name.clone(), kind.into(), formula]
                    .into_iter()
                    .chain(outgrows.iter().map(at))
                    .collect(),
            );
        }
    }
    let header = ["into", "from n", "FLOP/byte"].map(String::from);
    let mut traffic: Vec<Vec<String>> = vec![header.into()];
    traffic[0].push("bytes".into());
    for (level, ranges) in ranges.iter().enumerate() {
        traffic.extend(ranges.iter().map(|range| {
            let bytes = arrays().zip(&range.bytes).map(|(name, bytes)| format!("{name} {bytes}"));
            let bytes = bytes.collect::<Vec<_>>().join(", ");
            vec![level_name(level), text::grouped(range.from), range.intensity.clone(), bytes]
        }));
    }
    let setting = format!(
        "With {} = n, for a cold call on one thread, by capacity alone.",
        names.join(" = ")
    );
    let distances = if rows.len() > 1 { text::table("  ", &rows) + "\n" } else { String::new() };
    format!("{}\n{distances}{}", text::wrap("  ", &setting), text::table("  ", &traffic))
}

pub fn json(derivation: &Derivation, growth: Option<&Growth>) -> Value {
    let reuse = derivation.reuse();
    let array = |(at, array): (usize, &crate::ArrayInfo)| {
        let own = reuse.iter().find(|reuse| reuse.buffer.0 as usize == at);
        let lines = own.map_or([None; 2], |own| [own.temporal, own.spatial]);
        let mut json = json!({"name": array.name});
        for (kind, name) in KINDS.into_iter().enumerate() {
            let distance = growth.map(|growth| &growth.distances[at][kind]);
            let outgrows = |distance: &Distance| {
                (0..).map(level_name).zip(distance.outgrows.clone()).collect::<Value>()
            };
            json[name] = json!({
                "lines": lines[kind],
                "formula": distance.and_then(|d| d.formula.as_ref()).map(ToString::to_string),
                "outgrows": distance.map(outgrows),
            });
        }
        json
    };
    let range = |range: &super::growth::Range| {
        let names = derivation.arrays().iter().map(|array| array.name.as_str());
        json!({
            "from_n": range.from,
            "flops_per_byte": range.intensity,
            "bytes": names.zip(range.bytes.clone()).collect::<Value>(),
        })
    };
    let ranges = |growth: &Growth| {
        let levels = growth.ranges.iter().map(|ranges| ranges.iter().map(range).collect::<Value>());
        (0..).map(level_name).zip(levels).collect::<Value>()
    };
    json!({
        "n": growth.map(|growth| &growth.names),
        "arrays": derivation.arrays().iter().enumerate().map(array).collect::<Value>(),
        "ranges": growth.map(ranges),
    })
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

pub fn roofline_json(roofline: &Roofline) -> Value {
    let roof = |roof: &crate::Roof| {
        json!({
            "source": roof.source,
            "bandwidth": roof.bandwidth,
            "measured": roof.measured,
            "ridge": roof.ridge,
            "intensity": roof.intensity,
            "attainable": roof.attainable,
        })
    };
    json!({
        "peak": roofline.peak,
        "emulated": roofline.emulated,
        "attainable": roofline.attainable,
        "gain_over_scalar": roofline.gain_over_scalar,
        "roofs": roofline.roofs.iter().map(roof).collect::<Value>(),
    })
}
