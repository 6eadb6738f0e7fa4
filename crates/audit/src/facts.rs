//! What builds and job scripts tell about the sources that are audited with them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashMap;

use crate::text::{Place, Text};
use crate::{Compiler, MacroSetting};

/// Different ways of compiling one source that are told apart. A source with more is also read as
/// if nothing were known.
const MOST_BUILDS: usize = 4;

/// How a command compiles a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// Not known if any part of the command is unresolved.
    pub compiler: Option<Compiler>,
    /// Whether the command is the record of a build. That of a script or a Makefile may be only one
    /// of the ways in which the source is built.
    pub recorded: bool,
    pub openmp: bool,
    pub openmp_simd: bool,
    pub openacc: bool,
    pub unfused: bool,
    /// Whether Clang would fuse in spite of a pragma.
    pub ignores_contract_pragma: bool,
    /// What the flags say of a Fortran file, in place of its extension.
    pub preprocessed: Option<bool>,
    pub fixed_form: Option<bool>,
    pub preamble: Preamble,
}

/// What the preprocessor knows before the first line of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preamble {
    /// In order.
    pub macros: Vec<MacroSetting>,
    /// Those of `-I`.
    pub folders: Vec<PathBuf>,
    /// Whether the command is known to define no other macro.
    pub complete: bool,
}

#[derive(Default)]
pub struct Facts {
    /// Has a key for each source of the audit, by its absolute path.
    pub builds: HashMap<PathBuf, Vec<(Build, Place)>>,
    /// Whether any build was recorded, in a database or a log.
    pub has_record: bool,
    /// Whether any build turns OpenMP or OpenACC on, or may.
    pub may_be_parallel: bool,
    /// The rule of each `OMP_SCHEDULE` under which a program runs, with its place, or that there
    /// was none.
    pub schedules: BTreeSet<Option<(&'static str, Place)>>,
    /// The lowest `OMP_THREAD_LIMIT`.
    pub thread_limit: Option<(u64, Place)>,
    pub ordered_reductions: bool,
    /// The names of Triton's kernels, each with whether it has an autotuner.
    pub kernels: BTreeSet<(String, bool)>,
    /// The launches without `num_stages` of kernels from other files, each with the kernel's name.
    pub imported_launches: Vec<(String, Text)>,
    /// The collectives that each launch forces, if it forces any.
    pub forced: BTreeSet<(BTreeSet<String>, Place)>,
}

impl Facts {
    pub fn add_build(&mut self, source: &PathBuf, build: &Build, place: Place) {
        let Some(builds) = self.builds.get_mut(source) else { return };
        let build = if builds.len() < MOST_BUILDS { build } else { &Build::default() };
        if builds.iter().all(|(known, _)| known != build) {
            builds.push((build.clone(), place));
        }
    }
}
