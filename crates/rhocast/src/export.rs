//! Source files that stand alone.

use rhocast_derive::{Pins, TileScale};
use rhocast_emit::c::{self, Isa};
use rhocast_emit::grid::Export;
use rhocast_emit::triton;
use rhocast_onf::tiled::Tiled;

use crate::form::{Form, Wanted, only_predicted};
use crate::target::for_triton;
use crate::{ArrayInfo, Derivation, Error, Result, Target};

/// The threads of the plain loops that a GPU's main program checks against. The host that runs it
/// is not known, and too many cost little.
const REFERENCE_THREADS: i64 = 16;

impl Derivation {
    /// Source text that stands alone. With `main` it is a program that checks and times the kernel.
    ///
    /// For a GPU's language, a derivation for a CPU is made again for a built-in GPU, which the
    /// first comment names. What the target cannot express is an error.
    pub fn try_emit(&self, target: Target, main: bool) -> Result<String> {
        let this = self.in_language(target)?;
        match (this.form(), target.dialect()) {
            (Form::Cores(onf), _) => {
                let heading = format!("{}, derived for {}", this.title(), this.setting());
                let reference = main.then(|| this.scalar(1));
                let (reference, machine) = (reference.as_ref(), &this.0.machine);
                let isa = Isa::of(machine.isa(), machine.0.shape().vector_bytes);
                Ok(match this.cpu_target().and_then(|cpu| cpu.command()) {
                    Some(cc) => c::standalone_for(&cc, onf, isa, &heading, reference),
                    None => c::standalone(onf, isa, &heading, reference),
                })
            }
            (Form::Grid(grid), Some(dialect)) => {
                let (machine, heading) = (&this.0.machine, this.heading(target));
                let reference = main.then(|| this.scalar(REFERENCE_THREADS));
                let export = Export {
                    dialect,
                    heading: &heading,
                    architecture: machine.isa(),
                    lanes: machine.0.gpu().map_or(1, |shape| shape.lanes),
                    reference: reference.as_ref(),
                };
                rhocast_emit::grid::standalone(grid, export).map_err(Error::input)
            }
            (Form::Tiled(tiled), _) => Ok(this.module(tiled, &[], main)),
            _ => Err(only_predicted()),
        }
    }

    /// As [`Derivation::try_emit`], but an error becomes source that fails with its message.
    pub fn emit(&self, target: Target, main: bool) -> String {
        self.try_emit(target, main).unwrap_or_else(|why| match (target, why.to_string()) {
            (Target::Triton, why) => {
                format!("raise ImportError({:?})\n", why.replace(char::is_control, " "))
            }
            (_, why) => format!("#error {why:?}\n"),
        })
    }

    /// The twin of [`Target::Triton`]'s module in which Triton's autotuner chooses among tiles and
    /// numbers of warps around the derived ones. Racing the two gives the autotuner's ε.
    pub fn emit_autotuned(&self, main: bool) -> Result<String> {
        let this = self.in_language(Target::Triton)?;
        let (Form::Tiled(tiled), Some(shape)) = (this.form(), this.0.machine.0.gpu()) else {
            return Err(only_predicted());
        };
        let (realization, numerics) = (&this.0.realization, this.0.numerics);
        let wanted = Wanted { dnf: this.dnf(), realization, numerics, pins: Pins::default() };
        let shape = for_triton(shape, &this.0.machine);
        let rival = |scale| wanted.in_tiles(&shape, scale).map(|(tiled, _)| tiled);
        Ok(this.module(tiled, &[rival(TileScale::Half)?, rival(TileScale::Double)?], main))
    }

    fn module(&self, tiled: &Tiled, rivals: &[Tiled], main: bool) -> String {
        let (heading, reference) =
            (self.heading(Target::Triton), main.then(|| self.scalar(REFERENCE_THREADS)));
        let shapes: Vec<Vec<usize>> =
            self.arrays().iter().map(|array| array.shape.clone()).collect();
        let export = triton::Export {
            heading: &heading,
            shapes: &shapes,
            rivals,
            reference: reference.as_ref(),
        };
        triton::standalone(tiled, export)
    }

    /// The same kernel, derived for what a language reaches.
    fn in_language(&self, target: Target) -> Result<Derivation> {
        let is_c = target == Target::C && matches!(self.form(), Form::Cores(_));
        if is_c || self.0.options.target == Some(target) {
            return Ok(self.clone());
        }
        let (instance, options) = (self.0.instance.clone(), self.0.options.clone().target(target));
        Derivation::new(&self.0.kernel, instance, self.0.machine.clone(), &options)
    }

    /// The first lines of a file for a GPU.
    fn heading(&self, target: Target) -> String {
        let arrays: String = self.arrays().iter().map(declaration).collect();
        format!("{} in {target}, derived for {}\n\n{arrays}", self.title(), self.machine_and_form())
    }
}

/// A line such as `  A: f16[64, 32]`. In C, all types of 16 bits look the same.
fn declaration(array: &ArrayInfo) -> String {
    format!("  {}: {}{:?}\n", array.name, array.dtype, array.shape)
}
