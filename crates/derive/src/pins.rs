//! Numbers that the user fixes in place of a rule's. They change the time, and never a bit.

use rhocast_machine::GpuShape;

use crate::{Error, Reason};

/// The largest number that can be pinned.
const MOST: i64 = 1 << 24;

/// Each field is left to its rule if it is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    /// The rows and the vectors of every Cartesian register pack.
    pub pack: Option<(i64, i64)>,
    /// The steps in a block of every fold that reuses its operands.
    pub block: Option<i64>,
    /// The rows in a block of every fused group, along its last carried axis that is cut.
    pub rows: Option<i64>,
    /// The workers of every phase that has as many blocks, however little work that leaves them. On a GPU,
    /// the threads of every block.
    pub threads: Option<i64>,
}

/// The rule's name in the record of a pin that took effect. Its decision starts with the field.
pub(crate) const PINNED: &str = "pinned";

impl Pins {
    /// Refuses what no kernel can have on a machine with so many registers.
    pub(crate) fn check(&self, registers: i64) -> Result<(), Error> {
        if !self.numbers().all(|n| (1..=MOST).contains(&n)) {
            return Err(Error::Pin(format!("a pinned number must be from 1 to {MOST}")));
        }
        match self.pack.map(|(m, v)| (m, v, m * v + m.min(v) + 1)) {
            Some((m, v, needed)) if needed > registers => Err(Error::Pin(format!(
                "a pack of {m}x{v} needs {needed} registers, and vector.registers is {registers}"
            ))),
            _ => Ok(()),
        }
    }

    fn numbers(&self) -> impl Iterator<Item = i64> {
        let sides = self.pack.into_iter().flat_map(|(m, v)| [m, v]);
        sides.chain(self.block).chain(self.rows).chain(self.threads)
    }

    /// Refuses what no kernel can have on a GPU.
    pub(crate) fn check_on_gpu(&self, shape: &GpuShape) -> Result<(), Error> {
        self.check(shape.registers)?;
        if let Some(odd) = self.numbers().find(|n| n.count_ones() > 1) {
            return Err(Error::Pin(format!(
                "on a GPU a pinned number must be a power of two, and {odd} is none"
            )));
        }
        let (least, most) = (shape.lanes, shape.block_threads);
        match self.threads.filter(|threads| !(least..=most).contains(threads)) {
            Some(threads) => Err(Error::Pin(format!(
                "a block cannot have {threads} threads: gpu.lanes is {least}, and gpu.block_threads {most}"
            ))),
            None => Ok(()),
        }
    }

    /// Refuses a pin that no stage took.
    pub(crate) fn check_taken(&self, reasons: &[Reason]) -> Result<(), Error> {
        let wanted = [
            (self.pack.is_some(), "pack", "no stage has a Cartesian register pack that it fits"),
            (self.block.is_some(), "block", "no fold reuses its operands"),
            (self.rows.is_some(), "rows", "no stages are fused"),
        ];
        let taken =
            |field| reasons.iter().any(|r| r.rule == PINNED && r.decision.starts_with(field));
        match wanted.into_iter().find(|(given, field, _)| *given && !taken(*field)) {
            Some((_, field, cause)) => {
                Err(Error::Pin(format!("`{field}` cannot be pinned: {cause}")))
            }
            None => Ok(()),
        }
    }
}

/// The record of a pin that a stage took.
pub(crate) fn note(decision: String) -> (&'static str, String, String) {
    (PINNED, decision, "a directive says so, in place of the rule".into())
}
