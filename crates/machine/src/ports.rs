//! `core.ports`: which vector instructions compete for the same ports of a core.

use strum::{EnumCount, IntoEnumIterator, VariantNames};

use crate::{Key, Machine, Value};

/// Vector instructions that have their own set of ports.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    EnumCount,
    VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[allow(missing_docs, reason = "the names say it")]
pub enum PortKind {
    Logic,
    Fma,
    Add,
    Max,
    Compare,
    Shift,
    Shuffle,
    Permute,
}

/// For each [`PortKind`], a bit for each of its ports, or none if they are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortSets(pub [u16; PortKind::COUNT]);

impl PortSets {
    /// A port's number is one digit.
    pub const MOST_PORTS: u32 = 10;

    /// The ports that it takes to start so many instructions in a cycle. Noise and throttling can hide
    /// a fraction of a port, but never show one too many.
    pub fn to_start(rate: f64) -> u32 {
        ((rate - 0.25).ceil() as u32).max(1)
    }

    /// Reads entries such as `fma:01`.
    pub(crate) fn parse(entries: &[String]) -> Result<PortSets, String> {
        let mut sets = PortSets::default();
        for entry in entries {
            let read = entry.split_once(':').and_then(|(kind, ports)| {
                let add = |set, port: char| Some(set | 1 << port.to_digit(Self::MOST_PORTS)?);
                Some((
                    kind.trim().parse::<PortKind>().ok()?,
                    ports.trim().chars().try_fold(0, add)?,
                ))
            });
            let (kind, set) = read.filter(|(_, set)| *set != 0).ok_or_else(|| {
                format!(
                    "core.ports cannot have `{entry}`; write a kind and the digits of its ports, as \
                     in `fma:01`, where the kinds are {}",
                    PortKind::VARIANTS.join(", ")
                )
            })?;
            sets.0[kind as usize] |= set;
        }
        Ok(sets)
    }

    /// The value of the field.
    pub fn value(self) -> Value {
        let entry = |(kind, set): (PortKind, u16)| {
            let ports = (0..Self::MOST_PORTS).filter(|port| set >> port & 1 == 1);
            (set != 0).then(|| ports.fold(format!("{kind}:"), |text, port| format!("{text}{port}")))
        };
        Value::List(PortKind::iter().zip(self.0).filter_map(entry).collect())
    }
}

impl Machine {
    /// What `core.ports` says.
    pub fn port_sets(&self) -> PortSets {
        PortSets::parse(self.list(Key::Ports)).expect("a machine's fields are checked")
    }
}
