//! What was found.

use std::ops::Index;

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

/// What a finding rests on, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The counters of a run.
    Profiler,
    /// The instructions of the compiled code, which may never run.
    Disassembly,
    /// What the source can and cannot ask for.
    Construction,
}

impl Evidence {
    /// In lower case.
    pub fn name(self) -> &'static str {
        ["profiler", "disassembly", "construction"][self as usize]
    }
}

/// What is known of one unit. The default is that nothing is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// Whether the code reaches it.
    pub reached: Option<bool>,
    /// From 0 to 1: its part of the arithmetic instructions, or of the cycles that a profiler saw.
    pub degree: Option<f64>,
    /// What that rests on.
    pub evidence: Option<Evidence>,
    /// From a profile: the metric that was read, or that is missing.
    pub note: Option<String>,
}

/// A finding for each unit.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the fields are the variants of `Unit`")]
pub struct Units {
    pub vector: Finding,
    pub fma: Finding,
    pub matrix: Finding,
}

impl Units {
    /// For code with so much of each kind of arithmetic.
    pub fn of(evidence: Evidence, amount: impl Fn(Kind) -> f64) -> Units {
        let all: f64 = Kind::ALL.map(&amount).iter().sum();
        Units::each(|unit| {
            let kinds = Kind::ALL.into_iter().filter(|kind| kind.reaches(unit));
            let own: f64 = kinds.map(&amount).sum();
            let degree = Some(if own > 0.0 { own / all } else { 0.0 });
            Finding { reached: Some(own > 0.0), degree, evidence: Some(evidence), note: None }
        })
    }

    pub(crate) fn each(finding: impl FnMut(Unit) -> Finding) -> Units {
        let [vector, fma, matrix] = Unit::ALL.map(finding);
        Units { vector, fma, matrix }
    }

    /// The same for code of which a part went unread: what was not seen is unknown.
    pub(crate) fn doubted(&self) -> Units {
        Units::each(|unit| match self[unit].reached {
            Some(true) => self[unit].clone(),
            _ => Finding::default(),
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
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// Its demangled name.
    pub name: String,
    /// Such as `x86-64` or `sm_90`, if it is known.
    pub architecture: Option<String>,
    /// What it reaches.
    pub units: Units,
    /// Its instructions. A profile has none.
    pub counts: Option<Counts>,
}

/// What a file reaches.
#[derive(Clone, Debug, PartialEq)]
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
