//! The library: from a kernel to its derivation, its prediction, and a verified, timed run.
//!
//! The crate `rhocast` exports the stable part of it, and the rest serves the crates in between.
//! The modules are in layers, from the bottom up: each uses only those of earlier groups.

#![allow(missing_docs, reason = "only what the crate `rhocast` exports is read as documentation")]

pub mod error;
mod frontend;
mod spelled;

mod audit;
pub mod device;
mod dtype;
mod energy;

pub mod memo;
mod signature;
pub mod value;

mod array;
pub mod files;

pub mod machine;

pub mod options;

pub mod kernel;

pub mod derivation;

pub mod backend;
pub mod prediction;

pub mod explain;
pub mod reach;

pub mod run;

pub mod validate;

pub use rhocast_measure::paired::{Comparison, Round};
pub use rhocast_model::PowerSource;
pub use rhocast_text as text;

pub use array::{Array, DeviceArray};
pub use audit::{Audit, AuditReport, Changes, Finding, Skipped, Verdict, Whose};
pub use backend::{About, Compiled, Transfers};
pub use derivation::Derivation;
pub use device::{Device, Launch};
pub use dtype::{DType, Element, F8};
pub use energy::{Energy, Figure};
pub use error::{Error, ErrorKind, Result};
pub use frontend::Frontend;
pub use kernel::Kernel;
pub use machine::Machine;
pub use options::{Numerics, Options, Realization, Target};
pub use prediction::{Advice, Part, Prediction, Roof, Roofline, Summary};
pub use reach::{FunctionReach, Reach, UnitReach, Units};
pub use run::{Measured, Original, Run, Setup, Verification};
pub use signature::{ArrayInfo, IntegerInfo, Parameter, Role};
pub use validate::{Case, Errors, Nest, Suite, TermError, Terms, Validation};
