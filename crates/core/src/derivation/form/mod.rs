//! A derived kernel's ONF, and all that depends on whether its machine is a CPU or a GPU.

mod cpu;
mod gpu;

use std::fmt;

use rhocast_algebra::Dnf;
use rhocast_derive::{self as derive, Pins, Reason};
use rhocast_model::gpu::{Call, LaunchCost};
use rhocast_model::trips::Work;
use rhocast_onf::grid::Grid;

use crate::options::only_predicted;
use crate::{Derivation, Error, IntegerInfo, Machine, Options, Realization, Result, Target, text};
pub use cpu::Cpu;

/// An ONF. It prints as its listing. `of` is always the derivation that holds it.
pub trait Form: fmt::Debug + fmt::Display + Send + Sync {
    /// The bytes of all arrays and scratch. They saturate.
    fn memory_bytes(&self) -> i64;
    /// The bytes of scratch that a call needs, in the memory where it runs.
    fn scratch_bytes(&self) -> i64;
    fn usable_memory(&self, of: &Derivation) -> Option<i64>;
    fn threads(&self, of: &Derivation) -> usize;
    fn setting(&self, of: &Derivation) -> String;
    fn cost(&self, of: &Derivation) -> Cost;
    /// Source text in the language of the options.
    fn emit(&self, of: &Derivation, main: bool, autotuned: bool) -> Result<String>;
    /// The arithmetic of each function of the code.
    fn trips(&self, integers: &[i64]) -> Result<Vec<Work>>;
    /// Why no code for this machine uses its matrix unit, if none does, and what would.
    fn matrix_obstacle(&self, of: &Derivation) -> Option<(String, &'static str)>;
    /// The error of a device that cannot load it.
    fn refusal(&self, of: &Derivation) -> Error;

    /// The loops, if they are for the cores of a CPU.
    fn cpu(&self) -> Option<&Cpu> {
        None
    }

    /// The launches, if they are of blocks of threads.
    fn grid(&self) -> Option<&Grid> {
        None
    }

    /// The launches as the model of a GPU sees them.
    fn launches(&self, _of: &Derivation) -> Option<Call> {
        None
    }
}

/// The model's whole account of a call.
#[derive(Debug)]
pub struct Cost {
    pub model: rhocast_model::Prediction,
    /// What it rests on, unless that is a real CPU's probe.
    pub basis: Option<String>,
    pub launches: Option<Launches>,
}

/// What only the model of a GPU tells.
#[derive(Debug)]
pub struct Launches {
    pub each: Vec<LaunchCost>,
    /// The fraction of the time in which the matrix units would work at their peak.
    pub reached: f64,
    /// Each field that the machine lacks, with the machine that lends it.
    pub borrowed: Vec<(String, Option<String>)>,
}

/// What a derivation is told besides the machine.
pub(super) struct Wanted<'a> {
    pub dnf: &'a Dnf,
    pub options: &'a Options,
    pub pins: Pins,
}

type Derived = (Box<dyn Form>, Vec<Reason>);

impl Wanted<'_> {
    pub fn derive(&self, machine: &Machine, integers: &[IntegerInfo]) -> Result<Derived> {
        match machine.0.gpu() {
            Some(shape) => {
                self.options.require_warm(&format!("the GPU {}", machine.name()))?;
                gpu::derive(self, shape, machine, integers)
            }
            None => cpu::derive(self, machine).map(|(cpu, why)| (Box::new(cpu) as _, why)),
        }
    }

    fn realization(&self) -> Result<derive::Realization> {
        Ok(match self.options.realization.clone() {
            Realization::Derived => derive::Realization::Derived,
            Realization::SingleRow => derive::Realization::SingleRow,
            Realization::Scalar(order) => derive::Realization::Scalar { order },
            Realization::Library => return Err(only_predicted()),
        })
    }
}

/// The machine that a language's code is derived for, if this one was asked for.
pub(super) fn suited(machine: Machine, target: Option<Target>) -> Result<Machine> {
    match (target.map(Target::usual_gpu), machine.0.is_gpu()) {
        (Some(Some(usual)), false) => Machine::open(usual),
        (Some(None), true) => {
            let for_gpus = Target::NAMES
                .iter()
                .filter(|name| name.parse().is_ok_and(|it: Target| it.usual_gpu().is_some()));
            let (others, name) = (text::list(for_gpus), target.map_or("", Target::name));
            Err(Error::input(format!(
                "target `{name}` is for CPUs, and {} is a GPU",
                machine.name()
            ))
            .hint(format!("the targets for a GPU are {others}")))
        }
        _ => Ok(machine),
    }
}
