//! Which compiler a name stands for.

use std::str::FromStr;

use crate::Error;
use crate::text::{among, base_name, is_known, shown};

/// A family of compilers that read their flags alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compiler {
    /// `gcc`, `g++` and `gfortran`.
    Gcc,
    /// `clang` and `flang`, and AMD's `hipcc` and `amdclang`.
    Clang,
    /// `icx`, `icpx` and `ifx`, and the classic `icc` and `ifort`.
    Intel,
    /// NVIDIA's `nvcc`.
    Nvcc,
    /// NVIDIA's `nvc`, `nvc++` and `nvfortran`, once PGI's.
    Nvhpc,
}

use Compiler::{Clang, Gcc, Intel, Nvcc, Nvhpc};

const TOOLCHAINS: [(&str, Compiler); 5] =
    [("gcc", Gcc), ("clang", Clang), ("intel", Intel), ("nvcc", Nvcc), ("nvhpc", Nvhpc)];

const NAMES: [(&str, &[Compiler]); 6] = [
    ("gcc g++ gfortran g77", &[Gcc]),
    (
        "clang clang++ flang flang-new hipcc hipfc amdclang amdclang++ amdflang armclang \
         armclang++ armflang craycc crayCC craycxx",
        &[Clang],
    ),
    (
        "icx icpx ifx icc icpc ifort dpcpp icx-cc mpiicc mpiicpc mpiifort mpiicx mpiicpx mpiifx",
        &[Intel],
    ),
    ("nvcc nvcc_wrapper", &[Nvcc]),
    ("nvc nvc++ nvfortran pgcc pgc++ pgCC pgf77 pgf90 pgf95 pgfortran", &[Nvhpc]),
    ("c++", &[Gcc, Clang]),
];

/// Names that hide the family. On a Cray, `cc` is whichever compiler a module has chosen.
const WRAPPERS: &str = "cc CC ftn f77 f90 f95 c89 c99 mpicc mpiCC mpicxx mpic++ mpif77 mpif90 \
    mpif08 mpifort mpifc oshcc h5cc h5pcc h5fc h5pfc h5c++";

/// Compilers for which there are no rules.
pub const FOREIGN: &str = "xlc xlC xlc++ xlc_r xlC_r xlf xlf90 xlf95 xlf2003 xlf_r xlf90_r cl icl \
    crayftn fcc FCC frt nagfor lfortran suncc sunCC sunf77 sunf90 sunf95 acpp syclcc";

/// Endings of the names of variables that hold a compiler.
const VARIABLES: [&str; 9] = ["CC", "CXX", "FC", "F77", "F90", "F95", "FTN", "FORT", "COMPILER"];

/// Parts of the names of Fortran's compilers, and of the variables that hold them.
const FORTRAN_PARTS: [&str; 10] =
    ["fort", "flang", "ifx", "ftn", "fc", "f77", "g77", "f9", "f08", "xlf"];

pub fn is_for_fortran(program: &str) -> bool {
    let name = shown(base_name(program)).to_ascii_lowercase();
    FORTRAN_PARTS.iter().any(|part| name.contains(part))
}

/// What is known of the program that compiles.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    /// The families that it may be of. If it has none, it may be of any.
    pub families: &'static [Compiler],
    pub version: Option<u32>,
}

impl Driver {
    pub const UNKNOWN: Driver = Driver { families: &[], version: None };

    /// Sees through folders, target triples and versions: `/opt/bin/aarch64-linux-gnu-gcc-14`.
    pub fn named(path: &str) -> Option<Driver> {
        let name = base_name(path);
        let name = name.strip_suffix(".exe").unwrap_or(name);
        if !is_known(name) {
            let name = shown(name);
            let stem = name.trim_end_matches([')', '}']).to_ascii_uppercase();
            let plain = name.split('-').find_map(Driver::plain);
            let tool =
                || ["gcc", "g++", "gfortran", "clang"].into_iter().find(|t| name.ends_with(t));
            let variable = VARIABLES.iter().any(|end| stem.ends_with(end));
            return plain
                .or_else(|| Driver::plain(tool()?))
                .or(variable.then_some(Driver::UNKNOWN));
        }
        if matches!(path, "/usr/bin/cc" | "/bin/cc") {
            return Driver::plain("c++");
        }
        Driver::plain(name).or_else(|| {
            let name = name.trim_end_matches("-posix").trim_end_matches("-win32");
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let version = name[stem.len()..].split('.').next()?.parse().ok();
            let stem = stem.trim_end_matches('-').trim_end_matches("-mp");
            // Debian has `mpicc.openmpi`.
            let tool = stem.rsplit('-').next()?.trim_end_matches(".openmpi");
            let driver =
                Driver::plain(stem).or_else(|| Driver::plain(tool.trim_end_matches(".mpich")));
            Some(Driver { version, ..driver? })
        })
    }

    fn plain(name: &str) -> Option<Driver> {
        let known = NAMES.iter().find(|(names, _)| among(names, name));
        let known = known.map(|(_, families)| Driver { families, version: None });
        known.or_else(|| (among(WRAPPERS, name) || among(FOREIGN, name)).then_some(Driver::UNKNOWN))
    }

    pub fn of(compiler: Compiler) -> Driver {
        let families = NAMES.iter().map(|(_, families)| *families).find(|all| *all == [compiler]);
        Driver { families: families.unwrap_or_default(), version: None }
    }
}

impl Compiler {
    /// Its name in the table of rules.
    pub(crate) fn toolchain(self) -> &'static str {
        TOOLCHAINS[self as usize].0
    }
}

impl FromStr for Compiler {
    type Err = Error;
    /// Takes the name of a family, or of any compiler in it.
    fn from_str(name: &str) -> Result<Compiler, Error> {
        match Driver::named(name).map(|driver| driver.families) {
            Some([family]) => Ok(*family),
            _ => Error::choose("family of compilers", &TOOLCHAINS, name),
        }
    }
}
