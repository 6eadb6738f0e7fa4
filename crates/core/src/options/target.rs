//! The languages that a kernel can be emitted in.

use std::fmt;

use rhocast_emit::grid::Dialect;

use crate::{Device, Error, Options, Result};

/// Set to `c`, it stands for that target wherever a call on the CPU names none.
pub(crate) const TARGET_VARIABLE: &str = "RHOCAST_TARGET";

/// A language that a kernel can be emitted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// C with the vector extensions of gcc and clang.
    C,
    /// rhocast's own machine code for x86-64, as text for the GNU assembler.
    Asm,
    /// CUDA C++, for nvcc or NVRTC.
    Cuda,
    /// HIP, for hipcc or clang.
    Hip,
    /// OpenCL C 1.2, in a file that is also its host program in C.
    OpenCl,
    /// C with OpenMP's target regions.
    OpenMp,
    /// C with OpenACC's parallel regions.
    OpenAcc,
    /// A Python module of Triton kernels, for PyTorch's tensors.
    Triton,
}

crate::spelled!(Target is "a target": C = "c", Asm = "asm", Cuda = "cuda", Hip = "hip", OpenCl = "opencl",
    OpenMp = "openmp", OpenAcc = "openacc", Triton = "triton");

#[doc(hidden)]
impl Target {
    pub fn dialect(self) -> Option<Dialect> {
        match self {
            Target::C | Target::Asm | Target::Triton => None,
            Target::Cuda => Some(Dialect::Cuda),
            Target::Hip => Some(Dialect::Hip),
            Target::OpenCl => Some(Dialect::OpenCl),
            Target::OpenMp => Some(Dialect::OpenMp),
            Target::OpenAcc => Some(Dialect::OpenAcc),
        }
    }

    /// Whether its files have entry points that a C header can declare.
    pub fn has_header(self) -> bool {
        !matches!(self, Target::Asm | Target::Triton)
    }

    /// The built-in machine that it is derived for where no GPU was named. Code for the first GPU
    /// with all that a language offers also runs on the later ones.
    pub fn usual_gpu(self) -> Option<&'static str> {
        match self {
            Target::C | Target::Asm => None,
            Target::Hip => Some("mi100"),
            _ => Some("a100"),
        }
    }

    /// What a machine keeps its power and its reservation under.
    pub(crate) fn realization(self) -> &'static str {
        match self {
            Target::C | Target::Asm | Target::Cuda | Target::Hip | Target::OpenCl => "derived",
            _ => self.name(),
        }
    }

    /// Whether rhocast itself runs this language on a device.
    pub fn runs_on(self, device: Device) -> bool {
        match self {
            Target::Triton => false,
            Target::Asm => device == Device::default(),
            _ => self.dialect() == device.dialect(),
        }
    }

    pub(crate) fn only_emitted(self) -> Error {
        let name = self.name();
        let error = Error::input(format!("target `{name}` does not run on this device"));
        match self {
            Target::Asm => error.hint("it is for the cpu"),
            _ => error.hint(format!(
                "`rhocast emit --target {name} --main` writes a program that runs it"
            )),
        }
    }
}

/// The target that the environment names, if it names one.
pub(crate) fn target_in_environment() -> Result<Option<Target>> {
    let named = std::env::var_os(TARGET_VARIABLE).unwrap_or_default();
    match [Target::C, Target::Asm].into_iter().find(|it| named.eq_ignore_ascii_case(it.name())) {
        None if !named.is_empty() => {
            Err(Error::input(format!("{TARGET_VARIABLE} is {named:?}, and can only be c or asm")))
        }
        target => Ok(target),
    }
}

impl Options {
    /// Whether code for a CPU goes through a C compiler even where rhocast could make it.
    pub(crate) fn asks_for_c(&self) -> bool {
        let target = self.target.or_else(|| target_in_environment().ok().flatten());
        !self.levers.is_empty() || target == Some(Target::C)
    }
}

/// As its makers write it.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dialect() {
            Some(dialect) => dialect.fmt(f),
            None if *self == Target::Triton => f.write_str("Triton"),
            None if *self == Target::Asm => f.write_str("assembly"),
            None => f.write_str("C"),
        }
    }
}
