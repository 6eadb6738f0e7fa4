//! What was found.

use std::ops::Index;

use serde::{Serialize, Serializer};

use crate::{Counts, Kind};

/// An execution unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The lanes of a vector, or of a warp.
    Vector,
    /// The fused multiply-add, of any width.
    Fma,
    /// Tensor cores, AMX, SME, MFMA, XMX and their kin.
    Matrix,
}

impl Unit {
    /// Every unit, in the order of its number.
    pub const ALL: [Unit; 3] = [Unit::Vector, Unit::Fma, Unit::Matrix];

    /// As in a machine's `units`.
    pub fn name(self) -> &'static str {
        ["vector", "fma", "matrix"][self as usize]
    }
}

/// What is known of one unit. The default is that nothing is.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whether the code reaches it.
    pub reached: Option<bool>,
    /// From 0 to 1: its fraction of the arithmetic instructions, or of the cycles that a profiler saw.
    pub degree: Option<f64>,
    /// `profiler`, `disassembly` or `construction`. An instruction in a binary may never run.
    pub evidence: Option<&'static str>,
    /// For a CPU's vector unit: the widest register that its arithmetic uses. SVE and V fix none.
    #[serde(skip)]
    pub width_bits: Option<u16>,
    /// The proof, or the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// For a derived kernel: what would reach it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// What is known of each unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Units {
    /// Arithmetic in the lanes of a vector, or of a warp.
    #[serde(serialize_with = "with_width")]
    pub vector: Finding,
    /// Fused multiply-adds, of any width.
    pub fma: Finding,
    /// Tensor cores, AMX, SME, MFMA, XMX and their kin.
    pub matrix: Finding,
}

/// Only the vector unit has a width.
fn with_width<S: Serializer>(unit: &Finding, to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Vector<'a> {
        #[serde(flatten)]
        unit: &'a Finding,
        width_bits: Option<u16>,
    }
    Vector { unit, width_bits: unit.width_bits }.serialize(to)
}

#[doc(hidden)]
impl Units {
    /// For code with so much of each kind of arithmetic: that of the instructions in `counts`, or
    /// without them, that which its source asks for.
    pub fn of(counts: Option<&Counts>, amount: impl Fn(Kind) -> f64) -> Units {
        let all: f64 = Kind::ALL.map(&amount).iter().sum();
        Units::from_fn(|unit| {
            let kinds = Kind::ALL.into_iter().filter(|kind| kind.reaches(unit));
            let own: f64 = kinds.map(&amount).sum();
            Finding {
                reached: Some(own > 0.0),
                degree: Some(if own > 0.0 { own / all } else { 0.0 }),
                evidence: Some(if counts.is_some() { "disassembly" } else { "construction" }),
                width_bits: counts.filter(|_| unit == Unit::Vector).and_then(|own| own.vector_bits),
                ..Finding::default()
            }
        })
    }

    pub fn each(&self) -> [(Unit, &Finding); 3] {
        Unit::ALL.map(|unit| (unit, &self[unit]))
    }

    pub fn each_mut(&mut self) -> [&mut Finding; 3] {
        [&mut self.vector, &mut self.fma, &mut self.matrix]
    }

    pub(crate) fn from_fn(finding: impl FnMut(Unit) -> Finding) -> Units {
        let [vector, fma, matrix] = Unit::ALL.map(finding);
        Units { vector, fma, matrix }
    }

    /// The same for code of which a part went unread: what was not seen is unknown.
    pub(crate) fn doubted(&self) -> Units {
        Units::from_fn(|unit| match self[unit].reached {
            Some(true) => self[unit].clone(),
            _ => Finding { width_bits: self[unit].width_bits, ..Finding::default() },
        })
    }
}

impl Index<Unit> for Units {
    type Output = Finding;
    fn index(&self, unit: Unit) -> &Finding {
        [&self.vector, &self.fma, &self.matrix][unit as usize]
    }
}

/// A function, a kernel, or one launch in a profile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name.
    pub name: String,
    /// Such as `x86-64` or `sm_90`, if it is known.
    pub architecture: Option<String>,
    /// What it reaches.
    pub units: Units,
    #[doc(hidden)]
    #[serde(rename = "instructions")]
    pub counts: Option<Counts>,
}

/// What a file reaches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// Over all of `functions`.
    pub units: Units,
    /// The sum of their instructions. A profile has none.
    pub counts: Option<Counts>,
    /// Those that were asked for, in the order of the file.
    pub functions: Vec<Function>,
    /// All that the file holds code for, read or not. PTX is such as `compute_80`.
    pub architectures: Vec<String>,
    /// Whether it runs on [`crate::Options::isa`], if that is known.
    pub runs: Option<bool>,
    /// If it does not, though its architecture is right: a function, and what that needs.
    pub lack: Option<String>,
    /// What went unread, and other reasons for doubt.
    pub warnings: Vec<String>,
}
