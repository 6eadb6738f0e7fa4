//! Instructions, counted by what they compute.

use std::collections::BTreeMap;

use crate::fit::Extension;
use crate::{Unit, Units};

/// If a greater fraction of the instructions than this could not be decoded, a unit that was not
/// seen is unknown. A few are the tables that assembly programmers keep among their code.
const UNDECODED_FRACTION: f64 = 0.01;

/// A kind of arithmetic. Moves, shuffles, logic and conversions are none, and neither is arithmetic
/// on single integers, which is mostly for addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// On one float, and not fused.
    Scalar,
    /// A fused multiply-add of one float.
    ScalarFma,
    /// On floats in the lanes of a vector or of a warp, and not fused.
    Vector,
    /// A fused multiply-add in such lanes.
    VectorFma,
    /// On integers that are packed in a vector.
    Integer,
    /// Short dot products that are added to the lanes of a vector, as by VNNI.
    Dot,
    /// A product of matrices.
    Matrix,
}

impl Kind {
    /// Every kind, in the order of its number.
    pub const ALL: [Kind; 7] = {
        use Kind::*;
        [Scalar, ScalarFma, Vector, VectorFma, Integer, Dot, Matrix]
    };

    /// Whether an instruction of this kind reaches the unit.
    pub fn reaches(self, unit: Unit) -> bool {
        match unit {
            Unit::Vector => !matches!(self, Kind::Scalar | Kind::ScalarFma | Kind::Matrix),
            Unit::Fma => matches!(self, Kind::ScalarFma | Kind::VectorFma | Kind::Dot),
            Unit::Matrix => self == Kind::Matrix,
        }
    }

    /// The kind of an operation on floats.
    pub fn float(vector: bool, fused: bool) -> Kind {
        match (vector, fused) {
            (false, false) => Kind::Scalar,
            (false, true) => Kind::ScalarFma,
            (true, false) => Kind::Vector,
            (true, true) => Kind::VectorFma,
        }
    }
}

/// The instructions in some code. Each counts once, however often it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// All of them, arithmetic or not.
    pub instructions: u64,
    /// Those that the decoder did not know.
    pub undecoded: u64,
    /// The bits of the widest register that vector arithmetic uses, where the instructions fix them.
    pub vector_bits: Option<u16>,
    /// The latest extension that any of them belongs to.
    pub(crate) extension: Option<Extension>,
    /// Whether one of them asks an x86 processor what it has.
    pub(crate) has_cpuid: bool,
    kinds: [u64; Kind::ALL.len()],
    opcodes: BTreeMap<(Kind, String), u64>,
}

/// The totals for each unit, and the opcodes of matrix instructions and of dot products.
impl serde::Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let opcodes = [Kind::Matrix, Kind::Dot].into_iter().flat_map(|kind| self.opcodes(kind));
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("all", &self.instructions)?;
        map.serialize_entry("arithmetic", &self.arithmetic())?;
        for unit in Unit::ALL {
            map.serialize_entry(unit.name(), &self.reaching(unit))?;
        }
        map.serialize_entry("opcodes", &BTreeMap::from_iter(opcodes))?;
        map.end()
    }
}

impl Counts {
    /// Those of one kind.
    pub fn of(&self, kind: Kind) -> u64 {
        self.kinds[kind as usize]
    }

    /// Those of [`Kind::Matrix`], of [`Kind::Dot`] or of [`Kind::VectorFma`], by name.
    pub fn opcodes(&self, kind: Kind) -> impl Iterator<Item = (&str, u64)> {
        let own = self.opcodes.iter().filter(move |((own, _), _)| *own == kind);
        own.map(|((_, name), count)| (name.as_str(), *count))
    }

    /// Those that reach a unit.
    pub fn reaching(&self, unit: Unit) -> u64 {
        Kind::ALL.into_iter().filter(|kind| kind.reaches(unit)).map(|kind| self.of(kind)).sum()
    }

    /// Those of any kind.
    pub fn arithmetic(&self) -> u64 {
        self.kinds.iter().sum()
    }

    /// Adds the instructions of other code.
    pub fn merge(&mut self, other: &Counts) {
        self.instructions += other.instructions;
        self.undecoded += other.undecoded;
        self.has_cpuid |= other.has_cpuid;
        self.uses(other.extension, other.vector_bits);
        self.kinds.iter_mut().zip(other.kinds).for_each(|(sum, count)| *sum += count);
        for (name, count) in &other.opcodes {
            *self.opcodes.entry(name.clone()).or_default() += count;
        }
    }

    pub(crate) fn add(&mut self, mnemonic: &str, kind: Option<Kind>) {
        self.instructions += 1;
        self.has_cpuid |= mnemonic == "cpuid";
        let Some(kind) = kind else { return };
        self.kinds[kind as usize] += 1;
        if matches!(kind, Kind::Matrix | Kind::Dot | Kind::VectorFma) {
            *self.opcodes.entry((kind, mnemonic.into())).or_default() += 1;
        }
    }

    /// Notes an instruction's extension, and the width of its arithmetic.
    pub(crate) fn uses(&mut self, extension: Option<Extension>, vector_bits: Option<u16>) {
        self.extension = self.extension.max(extension);
        self.vector_bits = self.vector_bits.max(vector_bits);
    }

    pub(crate) fn add_undecoded(&mut self) {
        self.instructions += 1;
        self.undecoded += 1;
    }

    /// Whether so many went undecoded that a unit may hide among them.
    pub(crate) fn is_doubtful(&self) -> bool {
        self.undecoded as f64 > UNDECODED_FRACTION * self.instructions as f64
    }

    pub(crate) fn units(&self) -> Units {
        let units = Units::of(Some(self), |kind| self.of(kind) as f64);
        if self.is_doubtful() { units.doubted() } else { units }
    }
}
