//! The answer of `predict`, with which those of `run` and `explain` start.

use indexmap::IndexMap;
use rhocast_derive::Reason;
use rhocast_model::gpu::LaunchCost;
use serde::{Serialize, Serializer};

use crate::{ArrayInfo, Derivation, Part, Prediction};

/// A problem and its prediction. It serializes as `rhocast predict --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    kernel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<rhocast_loops::Translation>,
    sizes: IndexMap<String, i64>,
    integers: IndexMap<String, i64>,
    arrays: Vec<ArrayInfo>,
    machine: String,
    realization: &'static str,
    numerics: &'static str,
    threads: Option<usize>,
    flops: Whole,
    /// What the model says.
    pub predicted: Prediction,
    breakdown: Breakdown,
    #[serde(flatten)]
    launched: Option<Launched>,
}

#[derive(Clone, Debug, Serialize)]
struct Breakdown {
    parts: Vec<Part>,
    overhead_s: f64,
    arrays: Vec<Traffic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launches: Option<Vec<LaunchCost>>,
}

#[derive(Clone, Debug, Serialize)]
struct Traffic {
    name: String,
    #[serde(serialize_with = "traffic")]
    traffic_bytes: Vec<f64>,
}

#[derive(Clone, Debug, Serialize)]
struct Launched {
    launch: &'static str,
    /// C_d: the decisions that are directives to the device, which no compiler is left to make.
    directives: Vec<Directive>,
}

#[derive(Clone, Debug, Serialize)]
struct Directive {
    subject: String,
    kind: &'static str,
    value: String,
}

/// Exact up to 64 bits, which is what readers of JSON take.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum Whole {
    Exact(u64),
    Rounded(f64),
}

impl Derivation {
    /// The problem with its prediction, to be serialized.
    pub fn summary(&self) -> Summary {
        let (predicted, cost) = (self.predict(), self.cost());
        let arrays = cost.model.arrays.iter();
        let arrays =
            arrays.map(|it| Traffic { name: it.name.clone(), traffic_bytes: it.bytes.clone() });
        let rules = &self.reasons()[self.instance().rescalings.len()..];
        Summary {
            kernel: self.kernel().name().into(),
            source: self.kernel().origin().map(|it| it.translation.clone()),
            sizes: self.sizes().map(|(name, value)| (name.into(), value)).collect(),
            integers: self.integers().iter().map(|it| (it.name.clone(), it.assumed())).collect(),
            arrays: self.arrays().into(),
            machine: self.machine().name().into(),
            realization: self.options().realization.name(),
            numerics: self.numerics().name(),
            threads: Some(self.threads()).filter(|threads| *threads > 0 || cost.launches.is_none()),
            flops: whole(predicted.flops),
            breakdown: Breakdown {
                parts: predicted.parts.clone(),
                overhead_s: predicted.overhead_s,
                arrays: arrays.collect(),
                launches: cost.launches.as_ref().map(|launches| launches.each.clone()),
            },
            launched: cost.launches.as_ref().map(|_| Launched {
                launch: self.options().launch.name(),
                directives: rules.iter().filter_map(directive).collect(),
            }),
            predicted,
        }
    }
}

fn directive(reason: &Reason) -> Option<Directive> {
    let kind = match reason.rule {
        "matrix" | "tile" | "stream" | "transpose" | "vector" | "pass" | "online softmax" => {
            "width"
        }
        "occupancy" | "placement" => reason.rule,
        _ => return None,
    };
    Some(Directive { subject: reason.subject.clone(), kind, value: reason.decision.clone() })
}

fn whole(count: u128) -> Whole {
    u64::try_from(count).map_or(Whole::Rounded(count as f64), Whole::Exact)
}

/// Each item under the name of its cache, from `L1` on.
pub fn levels<T>(items: impl IntoIterator<Item = T>) -> IndexMap<String, T> {
    (1..).map(|level| format!("L{level}")).zip(items).collect()
}

/// L1 to L3 are always there, and null where the machine lacks them.
pub(super) fn traffic<S: Serializer>(bytes: &[f64], to: S) -> Result<S::Ok, S::Error> {
    let level = |at: usize| bytes.get(at).map(|bytes| whole(bytes.round() as u128));
    levels((0..bytes.len().max(3)).map(level)).serialize(to)
}
