//! Array kernels that are derived from a machine's shape, with no search, and whose cost is known
//! before they run.
//!
//! A [`Kernel`] says what to compute. With [`Options`] it gives a [`Derivation`]: loops for given
//! sizes on one [`Machine`], which can be predicted, explained and emitted without a compiler.
//! Compiling those gives a [`Compiled`] kernel to call on slices.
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
//! The first use on a machine probes it, which takes seconds. The probe's findings and all compiled
//! code are kept in the folder that `RHOCAST_HOME` names, by default in the platform's folders for
//! data and for caches. `CC` names the C compiler.

mod array;
mod audit;
mod call;
mod ceiling;
mod cli;
mod compare;
mod compiled;
mod csv;
mod derivation;
mod device;
mod directive;
mod dtype;
mod emulated;
mod ensemble;
mod error;
mod explain;
mod export;
mod files;
mod forecast;
mod form;
mod generate;
mod kernel;
mod lever;
mod load;
mod machine;
mod options;
mod power;
mod prediction;
mod reach;
mod report;
mod roofline;
mod sweep;
mod target;
mod text;
mod validate;

pub use array::{Array, DeviceArray};
pub use audit::{Audit, AuditReport, Changes, Finding, Skipped, Verdict, Whose};
pub use cli::command;
pub use compare::{Comparison, Round};
pub use compiled::Compiled;
pub use derivation::{ArrayInfo, Derivation, IntegerInfo};
pub use device::{Device, Launch};
pub use dtype::{DType, Element};
pub use ensemble::{Ensemble, Merged, Objective, Plan, Share, Split, Worked};
pub use error::{Error, ErrorKind, Result};
pub use kernel::{Kernel, Parameter, Role};
pub use machine::Machine;
pub use options::{Numerics, Options, Realization};
pub use power::PowerSource;
pub use prediction::{Part, Prediction};
pub use reach::{FunctionReach, Reach, UnitReach, Units};
pub use report::{Report, Sweep};
pub use roofline::{Roof, Roofline};
pub use target::Target;
pub use validate::{Case, Errors, Suite, Validation};
