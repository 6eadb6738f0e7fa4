//! Array kernels that are derived from a machine's shape, with no search, and whose cost is known
//! before they run.
//!
//! A [`Kernel`] says what to compute. With [`Options`] it gives a [`Derivation`]: loops for given
//! sizes on one [`Machine`], which can be predicted, explained and emitted without a compiler.
//! Compiling those gives a [`Compiled`] kernel to call on slices, and [`Derivation::run`] times and
//! verifies one.
//!
//! ```no_run
//! use rhocast::{Kernel, Options};
//!
//! let options = Options::new().size("i", 2).size("j", 2).size("k", 3);
//! let derivation = Kernel::new("ik,kj->ij")?.derive(&options)?;
//! println!("one call will take {:.1e} s", derivation.predict().time_s);
//!
//! let a = [1f32, 2., 3., 4., 5., 6.];
//! let b = [1f32, 0., 0., 1., 1., 1.];
//! let mut c = [0f32; 4];
//! derivation.compile()?.call(&[&a, &b], &mut [&mut c], &[])?;
//! assert_eq!(c, [4., 5., 10., 11.]);
//! # Ok::<(), rhocast::Error>(())
//! ```
//!
//! The first use on a machine probes it, which takes seconds. The probe's findings and what a C compiler
//! makes are kept in the folder that `RHOCAST_HOME` names, by default in the platform's folders for
//! data and for caches. On x86-64 with AVX2 no compiler is needed, and elsewhere `CC` names it.
//!
//! The default feature `cli` is the command line. A library does without it: `default-features = false`.

#[cfg(feature = "cli")]
pub use rhocast_cli::command;
pub use rhocast_core::{
    About, Advice, Array, ArrayInfo, Audit, AuditReport, Case, Changes, Comparison, Compiled,
    DType, Derivation, Device, DeviceArray, Element, Energy, Error, ErrorKind, Errors, F8, Figure,
    Finding, FunctionReach, IntegerInfo, Kernel, Launch, Machine, Measured, Nest, Numerics,
    Options, Original, Parameter, Part, PowerSource, Prediction, Reach, Realization, Result, Role,
    Roof, Roofline, Round, Run, Setup, Skipped, Suite, Summary, Target, TermError, Terms,
    Transfers, UnitReach, Units, Validation, Verdict, Verification, Whose,
};
pub use rhocast_ensemble::{Ensemble, Merged, Objective, Plan, Share, Split, Worked};
pub use rhocast_report::{Report, Sweep};
