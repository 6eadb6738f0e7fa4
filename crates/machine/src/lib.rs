//! Machine shapes, rates and their file format. Nothing here knows a kernel.
//!
//! A [`Machine`] is a table from [`Key`]s to [`Field`]s, each with its source. `key.rs` declares
//! every field once, with its path, unit and range, and selection, `--set` and the file format all
//! follow from that. A derivation sees only [`Machine::shape`].

mod builtin;
mod cores;
mod error;
mod file;
mod fit;
mod gpu;
mod key;
mod machine;
mod names;
mod ports;
mod power;
mod psi;
mod quantity;
mod realized;
mod scope;
mod set;
mod shape;
mod value;

pub use error::Error;
pub use file::{Earlier, is_retired};
pub use gpu::{Features, GpuShape, MatrixUnit};
pub use key::{CacheKey, Key, MAX_CACHES, RealizedKey};
pub use machine::Machine;
pub use ports::{PortKind, PortSets};
pub use power::{MeasuredPower, PowerKey};
pub use psi::Selection;
pub use quantity::{Unit, parse_bytes, parse_count, parse_integer, parse_seconds};
pub use realized::Realized;
pub use shape::{Cache, Shape};
pub use value::{Assumption, Field, Source, Value};
