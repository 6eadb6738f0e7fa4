//! The answers of `split`, `work` and `merge`. They serialize as those commands' JSON, and read it back.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::launch::rank::format_list;
use crate::{Merged, Plan, Share, Worked};

#[derive(Serialize, Deserialize)]
pub struct PlanSummary {
    pub axis: Option<String>,
    pub time_s: f64,
    pub energy_j: Option<f64>,
    pub shares: Vec<Share>,
    pub extent: Option<i64>,
    pub granule: Option<i64>,
    pub sizes: IndexMap<String, i64>,
    pub numerics: String,
    /// `replan` has none.
    #[serde(flatten)]
    pub rivals: Option<Rivals>,
}

/// What a plan is compared with, and what its split had to give up.
#[derive(Serialize, Deserialize)]
pub struct Rivals {
    pub equal_time_s: Option<f64>,
    single: Option<Single>,
    pub left_out: Vec<Idle>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Single {
    machine: String,
    time_s: f64,
}

/// The devices of one machine that have no share.
#[derive(Serialize, Deserialize)]
pub struct Idle {
    pub machine: String,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct WorkSummary {
    #[serde(flatten)]
    pub share: Share,
    predicted: Cost,
    pub measured: Cost,
    ran_on: String,
    file: String,
    #[serde(default)]
    verified: Check,
    warnings: Vec<String>,
    /// A merge leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    was_done: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct MergeSummary {
    pub axis: Option<String>,
    pub numerics: String,
    predicted: Cost,
    measured: Cost,
    #[serde(default)]
    verified: Check,
    pub shares: Vec<WorkSummary>,
    /// Those of the shares, each once, and then the merge's own.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Cost {
    pub time_s: Option<f64>,
    energy_j: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warm: Option<bool>,
}

#[derive(Default, Serialize, Deserialize)]
struct Check {
    ok: Option<bool>,
}

impl PlanSummary {
    pub fn of(plan: &Plan) -> PlanSummary {
        let (problem, members, devices) =
            (&plan.file.problem, &plan.file.members, plan.file.devices());
        let mut idle: Vec<usize> = members.iter().map(|member| member.count).collect();
        // After a `replan`, a device may have several shares.
        let busy = BTreeSet::from_iter(plan.file.shares.iter().map(|share| share.device));
        busy.into_iter().for_each(|device| idle[devices[device].0] -= 1);
        let mut counts = IndexMap::<String, usize>::new();
        for (member, idle) in members.iter().zip(idle).filter(|(_, idle)| *idle > 0) {
            *counts.entry(member.label().into()).or_default() += idle;
        }
        PlanSummary {
            axis: plan.axis().map(String::from),
            time_s: plan.time_s(),
            energy_j: plan.energy_j(),
            shares: plan.shares(),
            extent: problem.axis.as_ref().map(|axis| axis.extent),
            granule: problem.axis.as_ref().map(|axis| axis.granule),
            sizes: problem.values.iter().cloned().collect(),
            numerics: problem.numerics.clone(),
            rivals: Some(Rivals {
                equal_time_s: plan.equal_time_s(),
                single: plan.single().map(|(name, time_s)| Single { machine: name.into(), time_s }),
                left_out: counts
                    .into_iter()
                    .map(|(machine, count)| Idle { machine, count })
                    .collect(),
                warnings: plan.warnings().into(),
            }),
        }
    }
}

impl WorkSummary {
    pub fn of(worked: &Worked) -> WorkSummary {
        let Worked { share, time_s, energy_j, .. } = worked;
        WorkSummary {
            share: share.clone(),
            predicted: Cost { time_s: Some(share.time_s), energy_j: share.energy_j, warm: None },
            measured: Cost { time_s: *time_s, energy_j: *energy_j, warm: Some(worked.is_warm) },
            ran_on: worked.ran_on.clone(),
            file: worked.file.to_string_lossy().into(),
            verified: Check { ok: worked.verified },
            warnings: worked.warnings.clone(),
            was_done: Some(worked.was_done),
        }
    }
}

impl MergeSummary {
    pub fn of(plan: &Plan, merged: &Merged) -> MergeSummary {
        let mut said = IndexMap::<&String, Vec<usize>>::new();
        for Worked { share, warnings, .. } in &merged.shares {
            warnings.iter().for_each(|own| said.entry(own).or_default().push(share.number));
        }
        let said =
            said.iter().map(|(what, shares)| format!("share {}: {what}", format_list(shares)));
        let share = |worked| WorkSummary { was_done: None, ..WorkSummary::of(worked) };
        MergeSummary {
            axis: plan.axis().map(String::from),
            numerics: plan.numerics().name().into(),
            predicted: Cost { time_s: Some(plan.time_s()), energy_j: plan.energy_j(), warm: None },
            measured: Cost { time_s: merged.time_s, energy_j: merged.energy_j, warm: None },
            verified: Check { ok: merged.verified },
            shares: merged.shares.iter().map(share).collect(),
            warnings: said.chain(merged.warnings.iter().cloned()).collect(),
        }
    }
}
