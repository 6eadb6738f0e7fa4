//! What a split is asked for.

use std::path::PathBuf;

use rhocast_core::files::arguments::{self, InputFile};
use rhocast_core::{Error, Kernel, Options, Realization, Result};

use crate::partition::Goal;

/// How a kernel is to be shared out. By default: along the best axis, to finish soonest.
#[derive(Clone, Debug, Default)]
pub struct Split {
    pub(crate) axis: Option<String>,
    pub(crate) granule: Option<i64>,
    #[doc(hidden)]
    pub objective: Objective,
    pub(crate) deadline_s: Option<f64>,
    pub(crate) seed: u64,
    inputs: Vec<PathBuf>,
}

/// What a plan makes least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objective {
    /// The time at which the last share ends.
    #[default]
    Time,
    /// The energy of all shares.
    Energy,
}

rhocast_core::spelled!(Objective is "an objective": Time = "time", Energy = "energy");

impl Split {
    /// The defaults.
    pub fn new() -> Split {
        Split::default()
    }

    /// Cuts this axis, by the name of its index or of its size.
    #[must_use]
    pub fn axis(self, axis: impl Into<String>) -> Split {
        Split { axis: Some(axis.into()), ..self }
    }

    /// Starts each share at a multiple of so many steps.
    #[must_use]
    pub fn granule(self, steps: i64) -> Split {
        Split { granule: Some(steps), ..self }
    }

    /// Chooses what to make least.
    #[must_use]
    pub fn objective(self, objective: Objective) -> Split {
        Split { objective, ..self }
    }

    /// Refuses a plan that takes longer than so many seconds.
    #[must_use]
    pub fn deadline(self, time_s: f64) -> Split {
        Split { deadline_s: Some(time_s), ..self }
    }

    /// Gives the seed of the inputs, which are generated if no file is given.
    #[must_use]
    pub fn seed(self, seed: u64) -> Split {
        Split { seed, ..self }
    }

    /// Adds an input as `[NAME=]FILE`, which is a `.npy` or a `.safetensors` file. Its shape gives sizes.
    #[must_use]
    pub fn input(mut self, file: impl Into<PathBuf>) -> Split {
        self.inputs.push(file.into());
        self
    }

    pub(crate) fn goal(&self) -> Goal {
        match self.objective {
            Objective::Time => Goal::Time,
            Objective::Energy => {
                Goal::Energy { deadline_s: self.deadline_s.unwrap_or(f64::INFINITY) }
            }
        }
    }

    /// The same axis and granule, for the soonest finish.
    pub(crate) fn for_time(&self) -> Split {
        Split { objective: Objective::Time, deadline_s: None, ..self.clone() }
    }

    /// The kernel with the constants that `options` give it, the input files, and `options` with
    /// their shapes.
    pub(crate) fn open(
        &self,
        kernel: &Kernel,
        options: &Options,
    ) -> Result<(Kernel, Vec<InputFile>, Options)> {
        if let Some(granule) = self.granule.filter(|granule| *granule < 1) {
            return Err(Error::input(format!("a granule has at least 1 step, and not {granule}")));
        }
        if let Some(time_s) = self.deadline_s.filter(|time_s| time_s.is_nan() || *time_s <= 0.0) {
            return Err(Error::input(format!("a deadline is more than 0 s, and not {time_s}")));
        }
        if !options.pins.is_empty()
            || matches!(&options.realization, Realization::Scalar(order) if !order.is_empty())
        {
            return Err(Error::input("a split takes no pins and no order of loops"));
        }
        let mut options = options.clone();
        let kernel = kernel.with_constants(&mut options)?;
        let files = arguments::inputs(&kernel.0, &kernel.respelled(&self.inputs))?;
        // A plan holds only the kernel's text, so a Fortran matrix would be read and written transposed.
        if kernel.reverses_dimensions() {
            kernel.require_own_text("a split of Fortran's arrays of several dimensions")?;
        }
        let options = options.with_files(&files);
        Ok((kernel, files, options))
    }
}
