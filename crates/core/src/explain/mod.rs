//! A derivation and its prediction, for people.

mod code;
pub mod gpu;
mod loops;
mod reuse;

use rhocast_derive::Reason;
use serde::Serialize;

use crate::text::{self, BOLD};
use crate::{
    Advice, ArrayInfo, Derivation, IntegerInfo, PowerSource, Prediction, Role, Roofline, Summary,
};

/// The answer of `explain`.
#[derive(Serialize)]
pub struct Explanation<'a> {
    #[serde(flatten)]
    summary: Summary,
    contractions: &'a [String],
    dnf: String,
    onf: String,
    reasons: &'a [Reason],
    code: Option<code::MachineCode>,
    reuse: reuse::Reuse,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_written: Option<loops::AsWritten>,
    roofline: Roofline,
    #[serde(skip)]
    derivation: &'a Derivation,
}

impl Derivation {
    /// For people: both normal forms, the reason for each number in them, and the model's account.
    pub fn explain(&self) -> String {
        text::plain(&Explanation::of(self).text())
    }
}

impl<'a> Explanation<'a> {
    pub fn of(derivation: &'a Derivation) -> Explanation<'a> {
        Explanation {
            summary: derivation.summary(),
            contractions: &derivation.instance().contractions,
            dnf: derivation.dnf().to_string(),
            onf: derivation.form().to_string(),
            reasons: derivation.reasons(),
            code: code::MachineCode::of(derivation),
            reuse: reuse::Reuse::of(derivation),
            as_written: loops::AsWritten::of(derivation),
            roofline: derivation.roofline(),
            derivation,
        }
    }

    /// The whole explanation, with its headings in bold.
    pub fn text(&self) -> String {
        let (derivation, prediction) = (self.derivation, &self.summary.predicted);
        let summary = [problem_rows(derivation), prediction_rows(derivation, prediction)].concat();
        let (time, traffic) = match derivation.cost().launches {
            Some(_) => (
                "Time: modelled",
                ("Traffic: modelled bytes that are read", gpu::traffic(derivation)),
            ),
            None => (
                "Time: modelled, on the slowest thread",
                (
                    "Traffic: reuse distances in lines, and bytes read into each cache",
                    self.reuse.traffic(derivation),
                ),
            ),
        };
        let written = self.as_written.as_ref();
        let sections = [
            ("Advice", advice(prediction)),
            (
                "As written: what the order of the source's loops costs",
                written.map(|it| it.diagnosis(derivation)).unwrap_or_default(),
            ),
            (
                "Loops: what became of each, and the kernel that they make",
                loops::decisions(derivation),
            ),
            ("Order of contractions", text::code("  ", &self.contractions.join("\n"))),
            ("DNF: what is computed, on any machine", text::code("  ", &self.dnf)),
            ("ONF: the loops for this machine", text::code("  ", &self.onf)),
            ("Why: the rule behind each number", reasons(derivation)),
            (
                "Machine code: the inner loops",
                self.code.as_ref().map_or(String::new(), code::MachineCode::text),
            ),
            ("Launches: how the blocks lie on the cores", gpu::launches(derivation)),
            (time, times(prediction)),
            traffic,
            (
                "Traffic of the loops as they are written, on one thread",
                written.map(loops::AsWritten::traffic).unwrap_or_default(),
            ),
            ("Growth: where the traffic changes", self.reuse.growth()),
            (
                "Growth of the loops as they are written",
                written.map(loops::AsWritten::growth).unwrap_or_default(),
            ),
            (
                "Roofline: the machine's ceilings, and modelled traffic",
                reuse::roofline(&self.roofline),
            ),
        ];
        let time = text::seconds(prediction.time_s);
        let start = format!("{BOLD}{time} predicted{BOLD:#}\n\n{}", text::table("  ", &summary));
        let shown = sections.into_iter().filter(|(_, body)| !body.is_empty());
        shown.fold(start, |text, (title, body)| format!("{text}\n{BOLD}{title}{BOLD:#}\n\n{body}"))
    }
}

fn reasons(derivation: &Derivation) -> String {
    let mut text = String::new();
    for group in derivation.reasons().chunk_by(|a, b| a.subject == b.subject) {
        text += &text::wrap("  ", &format!("{BOLD}{}{BOLD:#}", group[0].subject));
        for reason in group {
            text += &text::wrap("    ", &format!("{}: {}", reason.rule, reason.decision));
            text += &text::wrap("      because ", &reason.because);
        }
    }
    text
}

/// What costs far more than necessary, and what to write instead.
pub fn advice(prediction: &Prediction) -> String {
    let each =
        |it: &Advice| text::wrap("  ", &it.message) + &text::code("    ", &it.spelling.join("\n"));
    prediction.advice.iter().map(each).collect()
}

/// Where the time goes.
pub fn times(model: &Prediction) -> String {
    let mut rows = vec![["time", "computing", "moving data", "part"].map(String::from)];
    rows.extend(model.parts.iter().map(|part| {
        let [time, core, transfer] = [part.time_s, part.core_s, part.transfer_s].map(text::seconds);
        [time, core, transfer, format!("{}; bound by {}", part.title, part.bound)]
    }));
    let overhead = overhead(model).into();
    rows.push([text::seconds(model.overhead_s), String::new(), String::new(), overhead]);
    text::table("  ", &rows)
}

/// What the time outside the parts is spent on.
pub fn overhead(model: &Prediction) -> &'static str {
    if model.reached.is_some() { "launching" } else { "calling, forking and joining" }
}

/// What was asked for.
pub fn problem_rows(derivation: &Derivation) -> Vec<[String; 2]> {
    let list = |results: bool| {
        let show = |array: &ArrayInfo| {
            let inout = if array.role == Role::InOut { "inout " } else { "" };
            format!("{}: {inout}{}", array.name, array.dtype.with_shape(&array.shape))
        };
        let arrays = derivation.arrays().iter().filter(|a| (a.role == Role::Output) == results);
        arrays.map(show).collect::<Vec<_>>().join(", ")
    };
    let sides = [list(false), list(true)];
    let arrays = if sides[1].is_empty() { sides[0].clone() } else { sides.join(" -> ") };
    let integer = |integer: &IntegerInfo| match integer.value {
        Some(value) => format!(", with {}={value}", integer.name),
        None => format!(", with {} at its greatest, {}", integer.name, integer.range.end()),
    };
    let integers: String = derivation.integers().iter().map(integer).collect();
    let rows = vec![
        ["kernel".into(), derivation.title() + &integers],
        ["arrays".into(), arrays.trim_start().into()],
        ["derived for".into(), derivation.setting()],
    ];
    [rows, loops::rows(derivation)].concat()
}

/// What it will cost.
pub fn prediction_rows(derivation: &Derivation, prediction: &Prediction) -> Vec<[String; 2]> {
    let [time, low, high] =
        [prediction.time_s, prediction.time_low_s, prediction.time_high_s].map(text::seconds);
    let mut memory = text::bytes(prediction.memory_bytes as f64);
    if let Some(usable) = derivation.usable_memory() {
        let relation = if prediction.fits == Some(false) { ", more than the" } else { " of the" };
        memory += &format!("{relation} machine's {}", text::bytes(usable as f64));
    }
    let level = |(level, bytes): (usize, &f64)| format!("{} into L{level}", text::bytes(*bytes));
    let traffic: Vec<String> = (1..).zip(&prediction.traffic_bytes).map(level).collect();
    let modelled = if prediction.emulated { "; modelled" } else { "" };
    let power = match prediction.power_w.zip(prediction.energy_j).zip(prediction.power_source) {
        Some(((watts, joules), source)) => {
            format!("{}, {}, {}", text::watts(watts), text::joules(joules), power_words(source))
        }
        None => "unknown".into(),
    };
    let caches = match prediction.cold {
        true => "cold: the arrays are in memory, and in no cache",
        false => "warm: the call follows one on the same arrays",
    };
    let rows = vec![
        ["work".into(), text::prefixed(prediction.flops as f64, "FLOP")],
        ["memory".into(), memory],
        ["caches".into(), caches.into()],
        ["traffic".into(), traffic.join(", ") + modelled],
        ["power".into(), power],
        [
            "predicted".into(),
            format!("{time} (90%: {low} to {high}), bound by {}", prediction.bound),
        ],
    ];
    let least = prediction.least_s.map(|least_s| {
        [
            "lower bound".into(),
            format!(
                "{}, for the needed arithmetic and the compulsory bytes",
                text::seconds(least_s)
            ),
        ]
    });
    [rows, Vec::from_iter(least), Vec::from_iter(assumed_row(prediction)), gpu::rows(prediction)]
        .concat()
}

/// What the data was taken to be, if the time depends on it.
pub fn assumed_row(prediction: &Prediction) -> Option<[String; 2]> {
    (!prediction.assumed.is_empty()).then(|| ["assumed".into(), prediction.assumed.join("; ")])
}

/// Where a predicted power is from.
pub fn power_words(source: PowerSource) -> &'static str {
    match source {
        PowerSource::Measured => "as an earlier run of this realization measured",
        PowerSource::Modelled => "modelled from the machine's energy terms",
        _ => "at the machine's declared power",
    }
}
