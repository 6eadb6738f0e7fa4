//! The excluded levers: choices that rhocast pins, left to the compiler or to the run.

use rhocast_device::Compiler;
use rhocast_emit::c::{Levers, Schedule};

use crate::{Error, Result};

/// Tasks for each thread under a dynamic schedule. Fewer could not even out the load, and more
/// would cut into the reuse of each.
const TASKS_PER_THREAD: i64 = 4;

/// `-ffast-math` by its parts. The whole would link code that turns off gradual underflow for the
/// process, and so for the baseline too.
const FAST_MATH: &[&str] = &[
    "-fno-signed-zeros",
    "-fno-trapping-math",
    "-fassociative-math",
    "-freciprocal-math",
    "-ffinite-math-only",
    "-ffp-contract=fast",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lever {
    AutoVectorize,
    FastMath,
    OmpSimd,
    Dynamic,
    Guided,
}

crate::spelled!(Lever is "a lever": AutoVectorize = "auto-vectorize", FastMath = "fast-math",
    OmpSimd = "omp-simd", Dynamic = "dynamic", Guided = "guided");

impl Lever {
    /// Whether the compiler may then reorder or fuse operations.
    pub fn changes_bits(self) -> bool {
        matches!(self, Lever::FastMath | Lever::OmpSimd)
    }

    pub fn is_schedule(self) -> bool {
        matches!(self, Lever::Dynamic | Lever::Guided)
    }

    /// The workers to derive loops for, if `threads` are to run them.
    pub fn workers(levers: &[Lever], threads: i64) -> i64 {
        let scheduled = threads > 1 && levers.iter().any(|lever| lever.is_schedule());
        threads * if scheduled { TASKS_PER_THREAD } else { 1 }
    }

    /// What `levers` change in the source.
    pub fn in_source(levers: &[Lever], threads: i64) -> Levers {
        let schedule = levers.iter().rfind(|lever| lever.is_schedule());
        Levers {
            unpinned: levers.iter().any(|lever| !lever.is_schedule()),
            simd: levers.contains(&Lever::OmpSimd),
            schedule: schedule.map(|lever| Schedule { threads, guided: *lever == Lever::Guided }),
        }
    }

    /// The user's compiler, with the flags that `levers` change.
    pub fn compiler(levers: &[Lever]) -> Result<Compiler> {
        let pull = |compiler: Compiler, lever: &Lever| match lever {
            Lever::AutoVectorize => compiler
                .without_flags(&["-fno-tree-vectorize", "-fno-tree-slp-vectorize"])
                .with_flags(&["-O3"]),
            Lever::FastMath => compiler.with_flags(FAST_MATH),
            // gcc ignores the mark where its vectorizer is turned off by name.
            Lever::OmpSimd => {
                compiler.without_flags(&["-fno-tree-vectorize"]).with_flags(&["-fopenmp-simd"])
            }
            Lever::Dynamic | Lever::Guided => compiler,
        };
        Ok(levers.iter().fold(Compiler::find().map_err(Error::from_device)?, pull))
    }
}
