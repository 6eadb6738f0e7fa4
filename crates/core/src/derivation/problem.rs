//! A kernel whose sizes and input files have been checked. No machine is needed for that.

use std::path::PathBuf;

use rhocast_algebra::Instance;

use crate::files::arguments::{self, InputFile};
use crate::options::Observed;
use crate::{ArrayInfo, Derivation, Kernel, Options, Result};

#[derive(Clone)]
pub struct Problem {
    pub kernel: Kernel,
    /// With the shapes of the inputs.
    pub options: Options,
    pub instance: Instance,
    pub inputs: Vec<InputFile>,
}

impl Problem {
    /// Each of `inputs` is `[NAME=]FILE`. Only their headers are read, and the bounds that a
    /// prediction depends on.
    pub fn new(kernel: Kernel, mut options: Options, inputs: &[PathBuf]) -> Result<Problem> {
        let kernel = kernel.with_constants(&mut options)?;
        let mut inputs = arguments::inputs(&kernel.0, &kernel.respelled(inputs))?;
        let (kernel, mut options, mut instance) = kernel.arranged(&options, &mut inputs)?;
        let arrays = ArrayInfo::all(&instance.dnf);
        for array in Observed::wanted(&instance.dnf).into_iter().map(|at| &arrays[at]) {
            let Some(file) = inputs.iter().find(|file| file.name == array.name) else { continue };
            let observed =
                file.load(array)?.read(|all| Observed::of(&array.name, array.dtype, all))?;
            options.observed.extend(observed.inspect(|it| it.refine(&mut instance.dnf)));
        }
        Ok(Problem { instance, kernel, options, inputs })
    }

    /// The text of a kernel at the sizes that the options and the inputs give. Without inputs, a
    /// function's sizes may stay open, and nothing is then proved of its subscripts.
    pub fn source(kernel: &Kernel, mut options: Options, inputs: &[PathBuf]) -> Result<String> {
        let kernel = kernel.with_constants(&mut options)?;
        match Problem::new(kernel.clone(), options.clone(), inputs) {
            Ok(it) => it.kernel.source(&it.options, Some(&it.instance)),
            Err(_) if inputs.is_empty() && kernel.has_open_sizes(&options) => {
                kernel.source(&options, None)
            }
            Err(error) => Err(error),
        }
    }

    /// The machine is probed now, if it is `local` and new.
    pub fn derive(&self) -> Result<Derivation> {
        let machine = self.options.chosen_machine()?;
        Derivation::new(&self.kernel, self.instance.clone(), machine, &self.options)
    }

    /// Refuses to write `what` from the user's data mixed with random values.
    pub fn check_complete(&self, what: &str) -> Result<()> {
        let mut missing = arguments::missing(&self.kernel.0, &self.inputs);
        missing.retain(|name| !self.kernel.may_start_as_zeros(name));
        arguments::check_complete(&missing, what)
    }
}
