//! Loops for the cores of a CPU.

use std::fmt;

use rhocast_codegen::{self as codegen, ENTRY, Program};
use rhocast_derive::{self as derive, Reason};
use rhocast_device::qemu::{Family, Target};
use rhocast_emit::c::{self, Isa};
use rhocast_machine::Shape;
use rhocast_measure::LOCAL;
use rhocast_model::Call;
use rhocast_model::trips::{self, Work};
use rhocast_onf::{Onf, SCRATCH_ALIGN};

use super::{Cost, Form, Wanted};
use crate::options::Lever;
use crate::{ArrayInfo, Derivation, Error, IntegerInfo, Machine, Realization, Result, text};

#[derive(Debug, PartialEq)]
pub struct Cpu {
    pub onf: Onf,
    /// The threads on offer.
    offered: i64,
}

pub(super) fn derive(wanted: &Wanted, machine: &Machine) -> Result<(Cpu, Vec<Reason>)> {
    let shape = machine.0.shape();
    let offered = wanted.options.threads.map_or(shape.cores, |threads| threads as i64);
    let threads = Lever::workers(&wanted.options.levers, offered);
    let options = derive::Options { threads, realization: wanted.realization()? };
    let derived = derive::derive_pinned(wanted.dnf, &shape, &options, wanted.pins);
    derived.map(|it| (Cpu { onf: it.onf, offered }, it.reasons)).map_err(Error::input)
}

impl Cpu {
    /// The threads that run a phase of so many workers, which a dynamic schedule takes as tasks.
    pub(crate) fn launched(&self, of: &Derivation, workers: i64) -> usize {
        let scheduled = of.options().levers.iter().any(|lever| lever.is_schedule());
        (if scheduled { workers.min(self.offered) } else { workers }) as usize
    }

    /// The C that is compiled for a call through a C compiler.
    pub fn source(&self, of: &Derivation) -> String {
        c::module(&self.onf, Lever::in_source(&of.options().levers, self.offered))
    }

    /// The instruction set of our own code for the machine, unless that is of another family.
    pub(crate) fn own_isa(of: &Derivation) -> Option<codegen::Isa> {
        let machine = &of.machine().0;
        let Shape { vector_bytes, registers, .. } = machine.shape();
        codegen::Isa::of_machine(machine.isa(), vector_bytes, registers)
    }

    /// Our own machine code for the machine, unless that is of another family or the options ask for C.
    pub fn program(&self, of: &Derivation) -> Option<Program> {
        let is_own = !of.options().asks_for_c() && of.options().device.family().is_none();
        Some(codegen::compile(&self.onf, Cpu::own_isa(of).filter(|_| is_own)?))
    }

    fn assembly(&self, of: &Derivation, heading: String, main: bool) -> Result<String> {
        if main {
            let c = of.options().frontend().option("target", "c");
            return Err(Error::input("assembly comes with no program around it")
                .hint(format!("{c} has one, and `rhocast run` checks and times this code")));
        }
        let program = self.program(of).ok_or_else(|| {
            let (name, isa) = (of.machine().name(), of.machine().0.isa().unwrap_or("emulated"));
            Error::input(format!(
                "target `asm` is for x86-64 with AVX2 or AVX-512, and {name} is {isa}"
            ))
        })?;
        let list =
            |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
        let array = |it: &ArrayInfo| format!("{}: {}", it.name, it.dtype.with_shape(&it.shape));
        let integer = |it: &IntegerInfo| format!("{} in {:?}", it.name, it.range);
        let flat = self.onf.flattened();
        let workers = flat.phases.iter().map(|phase| phase.workers.to_string());
        let calls = if self.onf.status.is_none() {
            "Call it for each worker of phase 0, in any order or at once, then for those of phase 1, \
             and so on."
        } else {
            "Call it for each worker of phase p, from 0. With int64_t *s = scratch, first set \
             s[0] = p + 1 and s[1] = 0. Then s[0] is the next p, unless s[1] says that a check has \
             failed."
        };
        Ok(program.assembly(&[
            format!("{heading}. It needs {}.", program.isa().name()),
            format!("void {ENTRY}(int32_t phase, int32_t worker, void *const *arrays, const int64_t *integers, char *scratch)"),
            calls.into(),
            format!("Workers in each phase: {}", list(workers.collect())),
            format!("Arrays: {}", list(of.arrays().iter().map(array).collect())),
            format!("Integers: {}", list(of.integers().iter().map(integer).collect())),
            format!("Scratch: {} bytes, aligned to {SCRATCH_ALIGN}", self.scratch_bytes()),
            format!("Stack: {} bytes", program.stack_bytes()),
        ]))
    }

    /// The [`Cpu::target`], unless the code is loaded into this process.
    pub(crate) fn foreign_target(of: &Derivation) -> Option<Target> {
        Cpu::target(of).filter(|cpu| of.options().device.family().is_some() || !cpu.is_host())
    }

    /// The CPU of the device if that is emulated, or else of the machine if it has NEON or V. Only a
    /// machine of that family ties the code to a length of vectors. Under a shape of another family, a
    /// vector takes a group of registers.
    pub(crate) fn target(of: &Derivation) -> Option<Target> {
        let machine = &of.machine().0;
        let own = machine.isa().and_then(Family::of_isa);
        Some(match of.options().device.family().or(own)? {
            family if Some(family) == own => {
                Target::with_vectors(family, machine.shape().vector_bytes as u64)
            }
            family => Target::any(family),
        })
    }

    /// The reuse distances of each buffer. Those of the plain loop nest leave out the joins of its
    /// runs, which come once in hundreds of terms and would hide the distances' formulas.
    pub(crate) fn reuse(&self, of: &Derivation) -> Vec<rhocast_model::Reuse> {
        let plain = matches!(of.options().realization, Realization::Scalar(_)).then(|| {
            let mut dnf = of.dnf().clone();
            let folds = dnf.stages.iter_mut().flat_map(|stage| &mut stage.fold);
            folds.for_each(|fold| fold.order.runs.clear());
            let wanted = Wanted { dnf: &dnf, options: of.options(), pins: Default::default() };
            derive(&wanted, of.machine()).ok()
        });
        let cpu = plain.as_ref().and_then(Option::as_ref).map_or(self, |(cpu, _)| cpu);
        rhocast_model::reuse(&cpu.onf, &of.machine().0, &of.integer_values())
    }
}

impl Form for Cpu {
    fn memory_bytes(&self) -> i64 {
        rhocast_model::memory_bytes(&self.onf)
    }

    fn scratch_bytes(&self) -> i64 {
        self.onf.scratch().total
    }

    fn usable_memory(&self, of: &Derivation) -> Option<i64> {
        of.machine().0.usable_memory()
    }

    fn threads(&self, of: &Derivation) -> usize {
        self.launched(of, self.onf.workers())
    }

    fn setting(&self, of: &Derivation) -> String {
        let emulated = of.options().device.family().filter(|_| of.machine().name() == LOCAL);
        let machine = emulated.map_or(of.machine().name().into(), |family| family.emulator());
        format!("{} of {}", text::count(of.threads(), "thread"), of.machine_and_form(&machine))
    }

    fn cost(&self, of: &Derivation) -> Cost {
        let (machine, flops) = (of.machine(), of.flops() as f64);
        let (cold, between) = (of.options().cold, &of.options().between);
        let call = Call { integers: &of.integer_values(), flops, cold, between };
        let model = rhocast_model::predict_at(&self.onf, &machine.0, call);
        Cost { model, basis: machine.emulated_basis(), launches: None }
    }

    fn emit(&self, of: &Derivation, main: bool, _: bool) -> Result<String> {
        let heading = format!("{}, derived for {}", of.title(), of.setting());
        if of.options().target == Some(crate::Target::Asm) {
            return self.assembly(of, heading, main);
        }
        let (reference, machine) = (main.then(|| of.scalar(1)), &of.machine().0);
        let isa = Isa::of(machine.isa(), machine.shape().vector_bytes);
        Ok(match Cpu::target(of).and_then(|cpu| cpu.command()) {
            Some(cc) => c::standalone_for(&cc, &self.onf, isa, &heading, reference.as_ref()),
            None => c::standalone(&self.onf, isa, &heading, reference.as_ref()),
        })
    }

    fn trips(&self, integers: &[i64]) -> Result<Vec<Work>> {
        Ok(trips::of_phases(&self.onf, integers))
    }

    fn matrix_obstacle(&self, _: &Derivation) -> Option<(String, &'static str)> {
        let why = "rhocast derives no code for a CPU's matrix unit, such as AMX";
        Some((why.into(), "the vendor's library, on f16 or bf16"))
    }

    fn refusal(&self, of: &Derivation) -> Error {
        let (machine, device) = (of.machine().name(), of.options().device);
        Error::input(format!(
            "the machine {machine} is a CPU, and its code does not run on {device}"
        ))
        .hint("name a GPU's machine, or none for the device's own")
    }

    fn cpu(&self) -> Option<&Cpu> {
        Some(self)
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.onf.fmt(f)
    }
}
