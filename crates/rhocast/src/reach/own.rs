//! What a derived kernel reaches: the instructions of its compiled code, weighted by trip counts.

use std::fs;
use std::ops::Add;

use rhocast_device::Cache;
use rhocast_device::gpu::Nvrtc;
use rhocast_emit::grid::Dialect;
use rhocast_onf::grid::Grid;
use rhocast_reach::{self as reach, Counts, Evidence, Kind, Unit};

use super::trips::{self, Amounts, Work};
use super::{Reach, Units, proof, read, reasons};
use crate::error::describe;
use crate::form::Form;
use crate::load::Code;
use crate::{Compiled, Derivation, Device, Error, ErrorKind, Result, Target};

impl Derivation {
    /// The units that the compiled code reaches, and for each that it does not, why and what would.
    ///
    /// Nothing is run. The code is compiled with a C compiler for the machine's kind of CPU, or for
    /// one of NVIDIA's GPUs with NVRTC, and needs no device. For other GPUs the evidence is the
    /// source's construction. Of a vendor's library, nothing is known.
    pub fn reach(&self) -> Result<Reach> {
        match self.form() {
            Form::Cores(onf) => match self.cpu_target().filter(|target| !target.is_host()) {
                Some(target) => of_cores(self, self.image(onf, target)?.bytes()),
                None => self.compile()?.reach(),
            },
            Form::Library(_) => Ok(of_library(self)),
            Form::Tiled(_) => Err(Error::input(
                "only Triton's compiler knows which instructions a module becomes",
            )
            .hint("call it once, and give reach the .cubin or .hsaco files in ~/.triton/cache")),
            Form::Grid(grid) => {
                let works = trips::of_launches(grid, &self.integer_values());
                match cubin(self, grid)? {
                    Some(cubin) => weighted(self, &cubin, &works),
                    None => Ok(explained(self, by_construction(&works), &works)),
                }
            }
        }
    }
}

impl Compiled {
    /// As [`Derivation::reach`], for the code that is loaded.
    pub fn reach(&self) -> Result<Reach> {
        let derivation = self.derivation();
        if let Code::Emulated(kernel) = &self.code {
            return of_cores(derivation, kernel.image().bytes());
        }
        let Some(path) = self.object() else { return derivation.reach() };
        let object = fs::read(path).map_err(|error| {
            Error::new(ErrorKind::Environment, describe(&error)).at(path.display())
        })?;
        let mut reach = of_cores(derivation, &object)?;
        let (machine, host) = (&derivation.0.machine, rhocast_device::host::isa().name);
        if let Some(isa) = machine.isa().filter(|isa| *isa != host) {
            let name = machine.name();
            reach
                .warnings
                .push(format!("{name} is {isa}, and the code was compiled for this host's {host}"));
        }
        Ok(reach)
    }
}

fn of_cores(derivation: &Derivation, code: &[u8]) -> Result<Reach> {
    weighted(derivation, code, &trips::of_phases(&derivation.onf(), &derivation.integer_values()))
}

/// What CUDA would load, unless the code goes through OpenCL, whose drivers compile it themselves.
fn cubin(derivation: &Derivation, grid: &Grid) -> Result<Option<Vec<u8>>> {
    let (device, machine) = (derivation.0.options.device, &derivation.0.machine);
    let source = || rhocast_emit::grid::module(grid, Dialect::Cuda).map_err(Error::input);
    let number =
        machine.isa().and_then(|isa| isa.strip_prefix("sm_")?.trim_end_matches('a').parse().ok());
    if derivation.0.options.target.is_some_and(|target| target != Target::Cuda) {
        return Ok(None);
    }
    let cache = Cache::in_home();
    let image = match (device, number) {
        (Device::Cpu, Some(number)) => {
            let source = source()?;
            Nvrtc::find().and_then(|nvrtc| Ok(Some(nvrtc.image(&cache, &source, number)?.0)))
        }
        (Device::Cuda(_), _) => match device.gpu()? {
            Some(gpu) => gpu.load(&cache, &source()?).map(|module| module.image().map(Vec::from)),
            None => Ok(None),
        },
        _ => Ok(None),
    };
    image.map_err(Error::from_device)
}

fn weighted(derivation: &Derivation, code: &[u8], works: &[Work]) -> Result<Reach> {
    if works.is_empty() {
        return Ok(explained(derivation, by_construction(works), works));
    }
    let mut report = read(code, &reach::Options::default())?;
    let is_read = report.units.matrix.reached.is_some();
    report.warnings.retain(|_| !is_read);
    report.functions.retain(|function| function.counts.iter().any(|own| own.arithmetic() > 0));
    let mut all = Amounts::default();
    for function in &mut report.functions {
        let work = number(&function.name).and_then(|at| works.get(at).copied());
        let work = work.unwrap_or_else(|| total(works));
        let run = function.counts.as_ref().map(|own| as_run(own, work)).unwrap_or_default();
        function.units = reach::Units::of(Evidence::Disassembly, |kind| run[kind]);
        all = all + run;
    }
    if is_read {
        report.units = reach::Units::of(Evidence::Disassembly, |kind| all[kind]);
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
fn as_run(counts: &Counts, Work { written, run }: Work) -> Amounts {
    Amounts::of(|kind| {
        let compiled = counts.of(kind) as f64;
        match written[kind] {
            0.0 => compiled * (run.sum() / written.sum().max(1.0)).max(1.0),
            own => compiled.min(own) * (run[kind] / own).max(1.0),
        }
    })
}

/// The source writes out every FMA and every product of matrices, and lets nothing else be fused.
fn by_construction(works: &[Work]) -> Reach {
    let run = total(works).run;
    let amount = |kind| if kind == Kind::Integer { 0.0 } else { run[kind] };
    unread(reach::Units::of(Evidence::Construction, amount))
}

/// There is no code to read, and what the model assumes of a library is no evidence.
fn of_library(derivation: &Derivation) -> Reach {
    let mut reach = unread(reach::Units::default());
    let uses = derivation.forecast().is_some_and(|forecast| forecast.reached > 0.0);
    let assumed = if uses { "uses it" } else { "does not use it" };
    let why = "rhocast has no code of a vendor's library";
    for found in reach.units.each_mut() {
        found.why = Some(why.into());
    }
    reach.units.matrix.why = Some(format!("{why}; its prediction assumes that it {assumed}"));
    reach.warnings.push(format!(
        "the library realization is only predicted. To know what a library reaches, read its file \
         or a profile of it: rhocast reach LIBRARY.so --machine {}",
        derivation.0.machine.name()
    ));
    reach
}

fn unread(units: reach::Units) -> Reach {
    Reach {
        units: Units::of(units, None),
        functions: Vec::new(),
        architectures: Vec::new(),
        runs_on_machine: None,
        warnings: Vec::new(),
        lack: None,
        counts: None,
    }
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
