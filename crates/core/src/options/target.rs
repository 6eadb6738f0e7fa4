//! The languages that a kernel can be emitted in.

use std::fmt;

use rhocast_emit::grid::Dialect;

use crate::{Device, Error};

/// A language that a kernel can be emitted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// C with the vector extensions of gcc and clang.
    C,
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

crate::spelled!(Target is "a target": C = "c", Cuda = "cuda", Hip = "hip", OpenCl = "opencl",
    OpenMp = "openmp", OpenAcc = "openacc", Triton = "triton");

#[doc(hidden)]
impl Target {
    pub fn dialect(self) -> Option<Dialect> {
        match self {
            Target::C | Target::Triton => None,
            Target::Cuda => Some(Dialect::Cuda),
            Target::Hip => Some(Dialect::Hip),
            Target::OpenCl => Some(Dialect::OpenCl),
            Target::OpenMp => Some(Dialect::OpenMp),
            Target::OpenAcc => Some(Dialect::OpenAcc),
        }
    }

    /// The built-in machine that it is derived for where no GPU was named. Code for the first GPU
    /// with all that a language offers also runs on the later ones.
    pub fn usual_gpu(self) -> Option<&'static str> {
        match self {
            Target::C => None,
            Target::Hip => Some("mi100"),
            _ => Some("a100"),
        }
    }

    /// What a machine keeps its power and its reservation under.
    pub(crate) fn realization(self) -> &'static str {
        match self {
            Target::C | Target::Cuda | Target::Hip | Target::OpenCl => "derived",
            _ => self.name(),
        }
    }

    /// Whether rhocast itself runs this language on a device.
    pub fn runs_on(self, device: Device) -> bool {
        self != Target::Triton && self.dialect() == device.dialect()
    }

    pub(crate) fn only_emitted(self) -> Error {
        let name = self.name();
        Error::input(format!("target `{name}` does not run on this device"))
            .hint(format!("`rhocast emit --target {name} --main` writes a program that runs it"))
    }
}

/// As its makers write it.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dialect() {
            Some(dialect) => dialect.fmt(f),
            None if *self == Target::Triton => f.write_str("Triton"),
            None => f.write_str("C"),
        }
    }
}
