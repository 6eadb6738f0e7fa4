//! What a derived kernel reaches: the instructions of its compiled code, weighted by trip counts.

use std::fs;
use std::ops::Add;

use rhocast_codegen::{Program, Symbol};
use rhocast_emit::grid::Dialect;
use rhocast_model::trips::{self, Amounts, Work};
use rhocast_reach::{self as reach, Counts, Kind, Unit};

use super::{Reach, Units, proof, read, reasons};
use crate::backend::{self, Object};
use crate::derivation::form::Cpu;
use crate::error::describe;
use crate::{Compiled, Derivation, Error, ErrorKind, Realization, Result, Target};

impl Derivation {
    /// The units that the compiled code reaches, and for each that it does not, why and what would.
    ///
    /// Nothing is run, and no device is needed. For x86-64 the code is rhocast's own. For another CPU
    /// it is compiled with a C compiler, and for one of NVIDIA's GPUs with NVRTC. For other GPUs the
    /// evidence is the source's construction. Of a vendor's library, nothing is known.
    pub fn reach(&self) -> Result<Reach> {
        let options = self.options();
        if options.realization == Realization::Library {
            return Ok(of_library(self));
        }
        let works = self.form().trips(&self.integer_values())?;
        if let Some(program) = self.form().cpu().and_then(|cpu| cpu.program(self)) {
            return of_program(self, &program, &works);
        }
        let is_cuda = options.target.is_none_or(|target| target == Target::Cuda);
        let code = match (self.form().cpu(), self.form().grid().filter(|_| is_cuda)) {
            (Some(cpu), _) => {
                let Some(target) = Cpu::foreign_target(self) else {
                    return self.compile()?.reach();
                };
                Some(backend::image(self, cpu, target)?.bytes().into())
            }
            (_, Some(grid)) => {
                let source =
                    || rhocast_emit::grid::module(grid, Dialect::Cuda).map_err(Error::input);
                options.device.backend().cubin(self, &source)?
            }
            _ => None,
        };
        weighted(self, code, &works, &[])
    }
}

impl Compiled {
    /// As [`Derivation::reach`], for the code that is loaded.
    pub fn reach(&self) -> Result<Reach> {
        let derivation = self.derivation();
        let Some(object) = self.code.object() else { return derivation.reach() };
        let works = derivation.form().trips(&derivation.integer_values())?;
        let mut reach = match object {
            Object::Own(program) => of_program(derivation, program, &works)?,
            Object::Shared(path) => {
                let unread =
                    |error| Error::new(ErrorKind::Environment, describe(&error)).at(path.display());
                weighted(derivation, Some(fs::read(path).map_err(unread)?), &works, &[])?
            }
        };
        let (machine, host) = (derivation.machine(), rhocast_device::host::isa().name);
        let wanted = Cpu::own_isa(derivation);
        let is_as_wanted = matches!(object, Object::Own(program) if Some(program.isa()) == wanted);
        if let Some(isa) = machine.0.isa().filter(|isa| *isa != host && !is_as_wanted) {
            let name = machine.name();
            reach
                .warnings
                .push(format!("{name} is {isa}, and the code was compiled for this host's {host}"));
        }
        Ok(reach)
    }
}

fn of_program(derivation: &Derivation, program: &Program, works: &[Work]) -> Result<Reach> {
    weighted(derivation, Some(program.assembly(&[]).into()), works, program.symbols())
}

/// Of the `symbols`, one that stages share runs once for each, with the mean trips of all phases.
fn weighted(
    derivation: &Derivation,
    code: Option<Vec<u8>>,
    works: &[Work],
    symbols: &[Symbol],
) -> Result<Reach> {
    let Some(code) = code.filter(|_| !works.is_empty()) else {
        return Ok(explained(derivation, by_construction(works), works));
    };
    let mut report = read(&code, &reach::Options::default())?;
    let is_read = report.units.matrix.reached.is_some();
    report.warnings.retain(|_| !is_read);
    report.functions.retain(|function| function.counts.iter().any(|own| own.arithmetic() > 0));
    let mut all = [0.0; Kind::ALL.len()];
    for function in &mut report.functions {
        let callers = symbols.iter().find(|it| it.name == function.name).and_then(|it| it.callers);
        let work = number(&function.name)
            .filter(|_| callers.is_none())
            .and_then(|at| works.get(at).copied());
        let (work, times) = (work.unwrap_or_else(|| total(works)), callers.unwrap_or(1) as f64);
        let run =
            |kind| function.counts.as_ref().map_or(0.0, |own| times * as_run(own, work, kind));
        Kind::ALL.into_iter().for_each(|kind| all[kind as usize] += run(kind));
        function.units = Units::of(function.counts.as_ref(), run);
    }
    if is_read {
        report.units = Units::of(report.counts.as_ref(), |kind| all[kind as usize]);
    }
    Ok(explained(derivation, Reach::of(report), works))
}

/// The phase or the launch of a function such as `rc_phase2.constprop.0` or `rhocast_2`.
fn number(name: &str) -> Option<usize> {
    let name = name.split('.').next()?;
    name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}

fn total(works: &[Work]) -> Work {
    works.iter().copied().fold(Work::default(), Add::add)
}

/// How often a function's instructions run. Each has the mean trips of the ONF's operations of its
/// kind, and at least one. Where the compiler has copied a loop, the copies share its trips. A kind
/// that only the compiler chose has the mean trips of all operations.
fn as_run(counts: &Counts, Work { written, run }: Work, kind: Kind) -> f64 {
    let compiled = counts.of(kind) as f64;
    match amount(written, kind) {
        0.0 => compiled * (run.sum() / written.sum().max(1.0)).max(1.0),
        own => compiled.min(own) * (amount(run, kind) / own).max(1.0),
    }
}

/// How much of an ONF's arithmetic becomes instructions of this kind.
pub(super) fn amount(amounts: Amounts, kind: Kind) -> f64 {
    amounts[match kind {
        Kind::Scalar => trips::Kind::Scalar,
        Kind::ScalarFma => trips::Kind::ScalarFma,
        Kind::Vector => trips::Kind::Vector,
        Kind::VectorFma => trips::Kind::VectorFma,
        Kind::Integer => trips::Kind::VectorInteger,
        Kind::Matrix => trips::Kind::Matrix,
        Kind::Dot => return 0.0,
    }]
}

/// The source writes out every FMA and every product of matrices, and lets nothing else be fused.
fn by_construction(works: &[Work]) -> Reach {
    let run = total(works).run;
    let amount = |kind| if kind == Kind::Integer { 0.0 } else { amount(run, kind) };
    unread(Units::of(None, amount))
}

/// There is no code to read, and what the model assumes of a library is no evidence.
fn of_library(derivation: &Derivation) -> Reach {
    let mut reach = unread(Units::default());
    let uses = derivation.predict().reached > Some(0.0);
    let assumed = if uses { "uses it" } else { "does not use it" };
    let why = "rhocast has no code of a vendor's library";
    for found in reach.units.each_mut() {
        found.why = Some(why.into());
    }
    reach.units.matrix.why = Some(format!("{why}; its prediction assumes that it {assumed}"));
    reach.warnings.push(format!(
        "the library realization is only predicted. To know what a library reaches, read its file \
         or a profile of it: rhocast reach LIBRARY.so --machine {}",
        derivation.machine().name()
    ));
    reach
}

fn unread(units: Units) -> Reach {
    Reach::of(reach::Report { units, ..Default::default() })
}

fn explained(derivation: &Derivation, mut reach: Reach, works: &[Work]) -> Reach {
    let written = total(works).written;
    for (unit, found) in Unit::ALL.into_iter().zip(reach.units.each_mut()) {
        match (found.reached, &reach.counts) {
            (Some(true), Some(counts)) => {
                found.why = Some(format!("before weighting, {}", proof(unit, counts)))
            }
            (Some(true), None) => {
                found.why = Some("the source asks for it; a driver compiles that".into())
            }
            (Some(false), _) => {
                let reasons::Reason { why, fix } = reasons::of(derivation, unit, written);
                (found.why, found.fix) = (Some(why), fix);
            }
            (None, _) => {}
        }
    }
    reach
}
