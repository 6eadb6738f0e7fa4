//! The plan file: a problem, the devices, and the share of each. It is JSON.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::members::{MOST_DEVICES, Member};

const FORMAT: &str = "rhocast plan";
const VERSION: u64 = 1;

/// All that a worker and the merge need, besides the inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What the results of its shares carry. It stays when shares are planned anew.
    pub id: String,
    /// What is computed.
    pub problem: Problem,
    /// Who may take part. Devices are numbered through these, from 0.
    pub members: Vec<Member>,
    /// The machine file of each member, by the member's `machine`.
    pub machines: BTreeMap<String, String>,
    /// The devices that are lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<usize>,
    /// In the order of the axis, which they cover.
    pub shares: Vec<Share>,
}

/// A kernel at given sizes, with its inputs, and how it is cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The kernel's text, or its einsum string.
    pub kernel: String,
    /// Which of the two it is.
    pub is_einsum: bool,
    /// Every size and run-time integer.
    pub values: Vec<(String, i64)>,
    /// The element type that was given to every array.
    pub dtype: Option<String>,
    /// `exact` or `relaxed`.
    pub numerics: String,
    /// How a GPU's calls are launched.
    pub launch: String,
    /// The seed of the inputs that no file gives.
    pub seed: u64,
    /// The arguments, in order.
    pub inputs: Vec<Input>,
    /// Nothing, if the kernel is not cut.
    pub axis: Option<Axis>,
    /// A hash of the normal form and of the cut. Versions of rhocast that differ in it cannot mix.
    pub form: String,
}

/// An argument of the kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// Its name in the kernel.
    pub name: String,
    /// The type of its elements, in the kernel.
    pub dtype: String,
    /// Its extents.
    pub shape: Vec<usize>,
    /// Nothing, if it is generated from the seed.
    pub file: Option<InputFile>,
}

/// Where an input was when the plan was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    /// Its path from the plan's folder, and its absolute path.
    pub paths: Vec<String>,
    /// Its name inside a file of several.
    pub array: Option<String>,
    /// Of its elements as the kernel sees them: row-major, little-endian and of the kernel's type.
    pub sha256: String,
}

/// The axis that is cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// Its name.
    pub name: String,
    /// Its position among the kernel's cuts.
    pub cut: usize,
    /// Its length.
    pub extent: i64,
    /// Each share starts at a multiple of this.
    pub granule: i64,
}

/// A stretch of the axis on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// What `--share` and a rank choose it by.
    pub number: usize,
    /// The number of its device.
    pub device: usize,
    /// Its first step.
    pub start: i64,
    /// Its steps.
    pub count: i64,
    /// The predicted time.
    pub time_s: f64,
    /// The predicted energy.
    pub energy_j: Option<f64>,
    /// The predicted memory.
    pub memory_bytes: u64,
    /// What the device has.
    pub room_bytes: Option<u64>,
    /// Whether the predictions lie between those of other shares.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interpolated: bool,
    /// The hash of each slice that it reads of a file, by the input's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub slices: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Versioned<'a> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    plan: &'a Plan,
}

#[derive(Deserialize)]
struct Heading {
    format: Option<String>,
    version: Option<u64>,
}

impl Plan {
    /// Reads the text of a plan file, and checks that its parts agree.
    pub fn read(text: &str) -> Result<Plan, String> {
        let damaged = |why: &dyn std::fmt::Display| format!("the plan is damaged: {why}");
        match serde_json::from_str::<Heading>(text) {
            Ok(Heading { format: Some(format), version }) if format == FORMAT => match version {
                Some(VERSION) => {}
                Some(other) => {
                    return Err(format!(
                        "it is a plan of version {other}, and this rhocast reads version {VERSION}"
                    ));
                }
                None => return Err(damaged(&"it has no version")),
            },
            Err(error) if text.contains(FORMAT) => return Err(damaged(&error)),
            _ => return Err("it is not a plan; `rhocast split ... -o FILE` writes one".into()),
        }
        let plan: Plan = serde_json::from_str(text).map_err(|error| damaged(&error))?;
        plan.check().map_err(|why| damaged(&why)).map(|()| plan)
    }

    /// The text of its file.
    pub fn to_json(&self) -> String {
        let versioned = Versioned { format: FORMAT, version: VERSION, plan: self };
        serde_json::to_string_pretty(&versioned).expect("every key is a string") + "\n"
    }

    /// Gives it the id of its problem and its shares. Where the inputs lie plays no part in that.
    pub fn identify(&mut self) {
        let mut problem = self.problem.clone();
        problem
            .inputs
            .iter_mut()
            .flat_map(|input| &mut input.file)
            .for_each(|file| file.paths.clear());
        let shares: Vec<_> = self.shares.iter().map(|s| (s.device, s.start, s.count)).collect();
        let text = serde_json::to_vec(&(problem, &self.members, shares));
        self.id = sha256(&text.expect("every key is a string"))[..16].into();
    }

    /// For each device, the position of its member and its own among that member's.
    pub fn devices(&self) -> Vec<(usize, usize)> {
        let own = |(at, member): (usize, &Member)| (0..member.count).map(move |index| (at, index));
        self.members.iter().enumerate().flat_map(own).collect()
    }

    /// The shares by their numbers.
    pub fn numbered(&self) -> HashMap<usize, &Share> {
        self.shares.iter().map(|share| (share.number, share)).collect()
    }

    fn check(&self) -> Result<(), String> {
        let devices =
            self.members.iter().fold(0usize, |sum, member| sum.saturating_add(member.count));
        if devices > MOST_DEVICES {
            return Err(format!("it has more than {MOST_DEVICES} devices"));
        }
        for member in &self.members {
            member.check()?;
            if !self.machines.contains_key(&member.machine) {
                return Err(format!("it lacks the machine {:?}", member.machine));
            }
        }
        let (extent, granule) =
            self.problem.axis.as_ref().map_or((1, 1), |axis| (axis.extent, axis.granule));
        let (mut reached, mut numbers) = (0i64, BTreeSet::new());
        for Share { number, device, start, count, slices, .. } in &self.shares {
            if *start != reached || *count < 1 || granule < 1 || start % granule != 0 {
                return Err(format!(
                    "share {number} does not follow the one before it, in whole granules"
                ));
            }
            if *device >= devices || *number > u32::MAX as usize || !numbers.insert(number) {
                return Err(format!("share {number} has no device, or no number of its own"));
            }
            if !slices
                .values()
                .all(|hash| hash.len() == 64 && hash.bytes().all(|c| c.is_ascii_hexdigit()))
            {
                return Err(format!("share {number} has a hash that is none"));
            }
            reached = reached.saturating_add(*count);
        }
        if reached == extent && reached > 0 {
            Ok(())
        } else {
            Err("its shares do not cover the axis".into())
        }
    }
}

/// SHA-256, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
